package compat

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/compat/launch"
)

func TestTheAdvertisedAddressIsWhatClientsAreTold(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--kafka-advertise=broker.invalid:1234")
	broker := dial(t, n.KafkaAddr).roundTrip(t, kmsg.NewPtrMetadataRequest()).(*kmsg.MetadataResponse).Brokers[0]
	expectEqual(t, "host", broker.Host, "broker.invalid")
	expectEqual(t, "port", broker.Port, 1234)
}

// The listener that is turned off is given a taken port, which it would fail to bind.
func TestListenersCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	withoutKafka := startNode(t, "--no-kafka", "--kafka-listen", occupy(t))
	call(t, http.MethodPut, withoutKafka.url("/a"), "").expect(t, http.StatusCreated)

	withoutAdmin := newNode(t, "--no-admin", "--admin-listen", occupy(t))
	process, err := launch.Start(withoutAdmin.Command())
	check(t, err)
	withoutAdmin.Process, withoutAdmin.running = process, true
	eventually(t, "the Kafka port is open", func() bool {
		conn, err := net.Dial("tcp", withoutAdmin.KafkaAddr)
		return err == nil && conn.Close() == nil
	})
	dial(t, withoutAdmin.KafkaAddr).expectAlive(t)
}

func TestAutoCreationCanBeSetAndTurnedOff(t *testing.T) {
	t.Parallel()
	ask := func(n *node) error {
		req := kmsg.NewPtrMetadataRequest()
		req.Version, req.AllowAutoTopicCreation, req.Topics = 8, true, []kmsg.MetadataRequestTopic{{Topic: new("t")}}
		return kerr.ErrorForCode(dial(t, n.KafkaAddr).roundTrip(t, req).(*kmsg.MetadataResponse).Topics[0].ErrorCode)
	}
	wide := startNode(t, "--default-partitions=4")
	check(t, ask(wide))
	expectEqual(t, "partitions", countPartitions(t, wide.KafkaAddr, "t"), 4)
	expectError(t, "with auto-creation off", ask(startNode(t, "--no-auto-create-topics")), kerr.UnknownTopicOrPartition)
}

func TestDataGoesWhereTheFlagsSay(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--meta-url=sqlite:m/meta.db", "--storage=-2@file://./bucket", "--wal=file://./log")
	topic := createTopic(t, n.KafkaAddr, 1)
	sent := produceOneByOne(t, n.KafkaAddr, topic, 1)
	n.crash(t)
	n.fileHolding(t, "log/wal/*/*.wal", sent[0].Value)
	n.start(t)
	expectTopic(t, n.KafkaAddr, topic, sent)
	n.stop(t)
	n.fileHolding(t, "bucket/data/*/*", sent[0].Value)
	expectEqual(t, "folders", strings.ReplaceAll(strings.Join(n.files(t, "*"), " "), n.Dir, ""), "/bucket /log /m")
}

func TestAnEpochThatDoesNotRiseIsRefused(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--node-epoch=10")
	n.stop(t)
	n.Flags = []string{"--node-epoch=9"}
	n.expectRefusal(t, "epoch")
	n.Flags = []string{"--node-epoch=11"}
	n.start(t)
}

func TestADrainingNodeIsNotReadyButStillServes(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shutdown-drain-sec=600")
	n.RequestStop()
	eventually(t, "/ready fails", func() bool {
		return call(t, http.MethodGet, "http://"+n.AdminAddr+"/ready", "").status == http.StatusServiceUnavailable
	})
	topic := createTopic(t, n.KafkaAddr, 1)
	expectTopic(t, n.KafkaAddr, topic, produceOneByOne(t, n.KafkaAddr, topic, 1))
	n.crash(t)
}

type logEvent struct{ Time, Level, Msg, Err, Route, Took string }

func parseJSONLog(t *testing.T, log string) map[string]logEvent {
	t.Helper()
	byMessage := map[string]logEvent{}
	for line := range strings.Lines(log) {
		var event logEvent
		if err := json.Unmarshal([]byte(line), &event); err != nil || event.Time == "" || event.Level == "" {
			t.Fatalf("%v: this line is not an event: %s", err, line)
		}
		byMessage[event.Msg] = event
	}
	return byMessage
}

func TestEveryLineOfAJSONLogIsAnEvent(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--log-format=json", "--log-level=debug")
	second, err := launch.Start(n.Command())
	check(t, err)
	defer second.Kill()
	expectContains(t, "the second process", fmt.Sprint(second.Wait(deadline(t))), "exit status 1")
	expectContains(t, "its reason", parseJSONLog(t, second.Stderr())["stopped by a failure"].Err, "--meta-url")

	n.stop(t)
	events := parseJSONLog(t, n.Stderr())
	expectEqual(t, "level of the start", events["serving"].Level, "INFO")
	expectEqual(t, "route of the probe", events["answered an HTTP request"].Route, "/ready")

	n.Flags = []string{"--log-level=warn"}
	n.start(t)
	n.stop(t)
	expectEqual(t, "a quiet run's log", n.Stderr(), "")
}
