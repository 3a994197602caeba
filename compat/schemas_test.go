package compat

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	orderSchema = `{"type":"record","name":"Order","fields":[{"name":"id","type":"long"},{"name":"note","type":"string"}]}`
	// An order in Confluent framing under the first schema id, and one whose note is cut short.
	goodOrder = "\x00\x00\x00\x00\x01" + "\x0e\x04hi"
	badOrder  = "\x00\x00\x00\x00\x01" + "\x0e\x04h"
)

// boundTopic puts orderSchema, and creates the test's topic to validate against it.
func (n *node) boundTopic(t *testing.T, partitions int32, configs ...string) string {
	t.Helper()
	call(t, http.MethodPut, n.url("/_schemas/order"), orderSchema, "Content-Type: application/avro").expect(t, http.StatusNoContent)
	return createTopic(t, n.KafkaAddr, partitions, append(configs, "pico.schema=order", "pico.schema.validate=true")...)
}

func TestABadRecordFailsItsBatchAndIsNamed(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	topic := n.boundTopic(t, 1)
	resp := dial(t, n.KafkaAddr).roundTrip(t, produceRequest(topic, seal(newBatch(goodOrder, goodOrder, badOrder, goodOrder))))
	_, err := produceResult(resp)
	expectError(t, "the batch", err, kerr.InvalidRecord)
	faults := resp.(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorRecords
	expectEqual(t, "record errors", len(faults), 1)
	expectEqual(t, "the index", faults[0].RelativeOffset, 2)
	expectContains(t, "the message", *faults[0].ErrorMessage, "field note")
	expectEqual(t, "stored records", countRecords(t, n.KafkaAddr, topic), 0)
}

func TestEachBatchOfARequestGetsItsOwnVerdict(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	const partitions = 8
	topic := n.boundTopic(t, partitions)
	req := produceRequest(topic, nil)
	req.Topics[0].Partitions = nil
	var want []error
	for index := range int32(partitions + 1) {
		value, verdict := goodOrder, error(nil)
		if index == partitions {
			verdict = kerr.UnknownTopicOrPartition
		} else if index%3 == 1 {
			value, verdict = badOrder, kerr.InvalidRecord
		}
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, kmsg.ProduceRequestTopicPartition{Partition: index, Records: seal(newBatch(value))})
		want = append(want, verdict)
	}
	for i, got := range dial(t, n.KafkaAddr).roundTrip(t, req).(*kmsg.ProduceResponse).Topics[0].Partitions {
		expectError(t, fmt.Sprint("partition ", i), kerr.ErrorForCode(got.ErrorCode), want[i])
	}
	expectEqual(t, "stored records", countRecords(t, n.KafkaAddr, topic), 5)
}

func TestCompressedBatchesAreCheckedInside(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	topic := n.boundTopic(t, 1)
	long := strings.Repeat("a", 1000)
	const head = "\x00\x00\x00\x00\x01" + "\x0e\xd0\x0f" // Up to the length of a note of 1,000 bytes.
	for index, codec := range codecs {
		client := newClient(t, n.KafkaAddr, kgo.ProducerBatchCompression(codec.franz), kgo.DefaultProduceTopic(topic))
		accepted := kgo.StringRecord(head + long)
		check(t, client.ProduceSync(deadline(t), accepted).FirstErr())
		expectCodec(t, []*kgo.Record{accepted}, index)
		expectError(t, codec.name, client.ProduceSync(deadline(t), kgo.StringRecord(head+long[1:])).FirstErr(), kerr.InvalidRecord)
	}
	expectEqual(t, "stored records", countRecords(t, n.KafkaAddr, topic), len(codecs))
}

func TestATombstonePassesOnlyOnACompactedTopic(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	for policy, want := range map[string]error{"compact": nil, "delete": kerr.InvalidRecord} {
		t.Run(policy, func(t *testing.T) {
			tombstone := &kgo.Record{Topic: n.boundTopic(t, 1, "cleanup.policy="+policy), Key: []byte("k")}
			expectError(t, "a tombstone", newClient(t, n.KafkaAddr).ProduceSync(deadline(t), tombstone).FirstErr(), want)
		})
	}
}

func TestABindingSetOverKafkaGuardsBothProtocolsAfterACrash(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	topic, admin := createTopic(t, n.KafkaAddr, 1), newAdmin(t, n.KafkaAddr)
	bind := func() error {
		altered, err := admin.AlterTopicConfigs(deadline(t), []kadm.AlterConfig{
			{Name: "pico.schema", Value: new("order")}, {Name: "pico.schema.validate", Value: new("true")},
		}, topic)
		check(t, err)
		return altered[0].Err
	}
	expectError(t, "binding to no schema", bind(), kerr.InvalidConfig)
	call(t, http.MethodPut, n.url("/_schemas/order"), orderSchema, "Content-Type: application/avro").expect(t, http.StatusNoContent)
	check(t, bind())
	n.crash(t)
	n.start(t)

	_, err := dial(t, n.KafkaAddr).produce(t, topic, seal(newBatch(badOrder)))
	expectError(t, "over Kafka", err, kerr.InvalidRecord)
	refusal := call(t, http.MethodPost, n.url("/"+topic), `{"id":7}`, "Content-Type: application/json").expect(t, http.StatusBadRequest)
	expectContains(t, "the refusal", refusal.body, "schema_violation", "field note")
	call(t, http.MethodPost, n.url("/"+topic), `{"id":7,"note":"hi"}`, "Content-Type: application/json").expect(t, http.StatusOK)
	expectSameLines(t, describeEach(readTopic(t, n.KafkaAddr, topic), content), []string{content(kgo.StringRecord(goodOrder))})
}

func TestSchemaRegistryNamesAFolderOfSchemaFiles(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	check(t, os.WriteFile(filepath.Join(folder, "order.avsc"), []byte(orderSchema), 0o600))
	n := startNode(t, fmt.Sprint("--schema-registry=file://", folder))
	eventually(t, "the file is imported", func() bool {
		return call(t, http.MethodGet, n.url("/_registry/subjects/order/versions/1"), "").status == http.StatusOK
	})
	call(t, http.MethodPut, n.url("/_schemas/count"), `{"type":"integer"}`, "Content-Type: application/schema+json").expect(t, http.StatusNoContent)
	written, err := os.ReadFile(filepath.Join(folder, "count.json"))
	check(t, err)
	expectEqual(t, "the file", string(written), `{"type":"integer"}`)
}
