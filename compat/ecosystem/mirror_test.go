//go:build realtools

package ecosystem

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/picokafka/picokafka/compat/launch"
)

// TestMigrationWithMirrorMaker follows docs/migrating.md.
func TestMigrationWithMirrorMaker(t *testing.T) {
	t.Parallel()
	jars := fetch(t, launch.ConnectBundle)
	m := startMigration(t)
	createTopic(t, m.fromAdmin, "orders", 3, "retention.ms=86400000", "max.message.bytes=2000000")
	createTopic(t, m.fromAdmin, "profiles", 1, "cleanup.policy=compact", "min.compaction.lag.ms=86400000")
	m.write(t, "orders", "aborted", kgo.TryAbort)
	m.write(t, "orders", "early", kgo.TryCommit)
	m.commitAtEnd(t, "slow", "orders")
	m.write(t, "profiles", "early", kgo.TryCommit)
	m.commitAtEnd(t, "connect-archive", "orders")

	config := m.documentedConfig(t)
	killed := background(t, "the first MirrorMaker", jars.Command(launch.MirrorMaker, config))
	m.expectCopied(t, "orders")
	m.expectCopied(t, "profiles")
	eventually(t, func(ctx context.Context) error { return m.showsNoLag(ctx, "slow", "orders") })

	// Its successor knows only the positions that picokafka has kept.
	m.write(t, "profiles", "at-the-kill", kgo.TryCommit)
	killed.Kill()
	mirrorMaker := background(t, "the second MirrorMaker", jars.Command(launch.MirrorMaker, config))
	m.expectCopied(t, "profiles")

	// The old cluster goes on changing during the copy.
	createTopic(t, m.fromAdmin, "refunds", 2)
	_, err := m.fromAdmin.UpdatePartitions(deadline(t), 4, "orders")
	check(t, err)
	_, err = m.fromAdmin.AlterTopicConfigs(deadline(t), []kadm.AlterConfig{{Name: "retention.ms", Value: new("172800000")}}, "orders")
	check(t, err)
	m.awaitPartitions(t, "orders", 4)
	m.write(t, "refunds", "late", kgo.TryCommit)
	m.write(t, "orders", "late", kgo.TryCommit)
	m.commitAtEnd(t, "billing", "orders")
	m.expectCopied(t, "refunds")
	m.expectCopied(t, "orders")

	eventually(t, func(ctx context.Context) error { return m.showsNoLag(ctx, "billing", "orders") })
	stopJVM(t, mirrorMaker)
	m.expectNothingElseMoved(t)

	fresh := sampleRecords("orders", "fresh", 4)
	check(t, newClient(t, m.to, kgo.RecordPartitioner(kgo.ManualPartitioner())).ProduceSync(deadline(t), fresh...).FirstErr())
	want := sorted(describeEach(fresh, key))
	check(t, sameList("what billing reads", sorted(resume(t, m.to, "billing", "orders", want)), want))
	// This fails if any is missed.
	resume(t, m.to, "slow", "orders", slices.Concat(describeEach(sampleRecords("orders", "late", 4), key), want))
}

// migration is an Apache Kafka and the picokafka that replaces it.
type migration struct {
	from, to           string
	fromAdmin, toAdmin *kadm.Client
	committed          map[string]int // Records, by topic.
}

func startMigration(t *testing.T) *migration {
	t.Helper()
	kafka, err := launch.StartQuickKafka(deadline(t), t.TempDir(), "offsets.topic.num.partitions=1", "transaction.state.log.num.partitions=1")
	check(t, err)
	watch(t, "Apache Kafka", kafka.Process)
	from, to := kafka.Addr, startNode(t).KafkaAddr
	return &migration{from: from, to: to, fromAdmin: newAdmin(t, from), toAdmin: newAdmin(t, to), committed: map[string]int{}}
}

// quickStart spares MirrorMaker two searches of its class path for plugins.
const quickStart = "plugin.discovery = service_load\npicokafka.plugin.discovery = service_load\n"

// documentedConfig returns a file with the configuration that the manual gives, but for its addresses.
func (m *migration) documentedConfig(t *testing.T) string {
	t.Helper()
	root, err := launch.ModuleRoot()
	check(t, err)
	page, err := os.ReadFile(filepath.Join(root, "docs", "migrating.md"))
	check(t, err)
	_, rest, _ := strings.Cut(string(page), "```properties\n")
	config, _, _ := strings.Cut(rest, "```")
	for documented, actual := range map[string]string{"kafka.example.com:9092": m.from, "127.0.0.1:9092": m.to, "127.0.0.1:8083": freeAddr(t)} {
		check(t, equal("mentions of "+documented, strings.Count(config, documented), 1))
		config = strings.Replace(config, documented, actual, 1)
	}
	return writeFile(t, "mm2.properties", config+quickStart)
}

// sampleRecords returns records for each partition, with headers, times in the past and some tombstones.
func sampleRecords(topic, label string, partitions int) []*kgo.Record {
	var records []*kgo.Record
	for i, key := range numbered(label, 100*partitions) {
		record := &kgo.Record{
			Topic:     topic,
			Partition: int32(i % partitions),
			Key:       []byte(key),
			Headers:   []kgo.RecordHeader{{Key: "label", Value: []byte(label)}},
			Timestamp: time.Now().Add(-time.Hour + time.Duration(i)*time.Second),
		}
		if i%7 != 0 {
			record.Value = []byte("value of " + key)
		}
		records = append(records, record)
	}
	return records
}

// write adds a transaction of sample records to a topic of the old cluster.
func (m *migration) write(t *testing.T, topic, label string, ending kgo.TransactionEndTry) {
	t.Helper()
	records := sampleRecords(topic, label, len(settledEnds(t, m.fromAdmin, topic)))
	producer := newClient(t, m.from, kgo.TransactionalID(topic+label), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	check(t, producer.BeginTransaction())
	check(t, producer.ProduceSync(deadline(t), records...).FirstErr())
	check(t, producer.EndTransaction(deadline(t), ending))
	if ending == kgo.TryCommit {
		m.committed[topic] += len(records)
	}
}

// commitAtEnd gives a group of the old cluster the offsets of a consumer that has read everything.
func (m *migration) commitAtEnd(t *testing.T, group, topic string) {
	t.Helper()
	var offsets kadm.Offsets
	for partition, end := range settledEnds(t, m.fromAdmin, topic) {
		offsets.AddOffset(topic, int32(partition), end, -1)
	}
	eventually(t, func(ctx context.Context) error { return m.fromAdmin.CommitAllOffsets(ctx, group, offsets) })
}

// awaitPartitions waits until the old cluster serves the partitions that it was asked for.
func (m *migration) awaitPartitions(t *testing.T, topic string, n int) {
	t.Helper()
	eventually(t, func(ctx context.Context) error {
		ends, err := listOffsets(ctx, m.fromAdmin.ListEndOffsets, topic)
		return errors.Join(err, equal("partitions of "+topic, len(ends), n))
	})
}

// expectCopied waits until a topic has the same records and configs in both clusters.
func (m *migration) expectCopied(t *testing.T, topic string) {
	t.Helper()
	contents := func(seeds string) []string {
		records := readCommitted(t, seeds, topic).all(t, m.committed[topic])
		slices.SortStableFunc(records, func(a, b *kgo.Record) int { return cmp.Compare(a.Partition, b.Partition) })
		return describeEach(records, func(r *kgo.Record) string {
			return fmt.Sprintf("%d %s=%s null:%t %s %d", r.Partition, r.Key, r.Value, r.Value == nil, r.Headers, r.Timestamp.UnixMilli())
		})
	}
	check(t, sameList("records of "+topic, contents(m.to), contents(m.from)))
	eventually(t, func(ctx context.Context) error {
		want, fromErr := topicOverrides(ctx, m.fromAdmin, topic)
		got, toErr := topicOverrides(ctx, m.toAdmin, topic)
		return errors.Join(fromErr, toErr, equal("configs of "+topic, fmt.Sprint(got), fmt.Sprint(want)))
	})
}

// showsNoLag is the manual's condition for switching over: only a commit marker is left in each partition.
func (m *migration) showsNoLag(ctx context.Context, group, topic string) error {
	ends, err := listOffsets(ctx, m.toAdmin.ListEndOffsets, topic)
	if err != nil {
		return err
	}
	offsets, err := m.toAdmin.FetchOffsets(ctx, group)
	for partition, end := range ends {
		err = errors.Join(err, equal(fmt.Sprint("lag of partition ", partition), end-offsets[topic][int32(partition)].At, 1))
	}
	return err
}

// expectNothingElseMoved holds the manual to what it says of MirrorMaker's own topics and of the groups that it leaves out.
func (m *migration) expectNothingElseMoved(t *testing.T) {
	t.Helper()
	original, err := m.fromAdmin.ListTopics(deadline(t))
	check(t, err)
	check(t, equal("topics on Kafka", fmt.Sprint(original.Names()), "[orders profiles refunds]"))
	copied, err := m.toAdmin.ListTopics(deadline(t))
	check(t, err)
	kept := slices.DeleteFunc(copied.Names(), func(name string) bool { return name == "heartbeats" || strings.HasSuffix(name, ".internal") })
	check(t, sameList("topics on picokafka", kept, original.Names()))
	offsets, err := m.toAdmin.FetchOffsets(deadline(t), "connect-archive")
	check(t, errors.Join(err, equal("topics of a sink's group", len(offsets), 0)))
}

// resume consumes in a group until each of the keys has come, and returns every key that it read.
func resume(t *testing.T, seeds, group, topic string, keys []string) []string {
	t.Helper()
	r := &reader{topic: topic, client: newClient(t, seeds, kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic)), next: map[int32]int64{}}
	defer r.client.Close()
	r.until(t, func() error {
		read := describeEach(r.records, key)
		if i := slices.IndexFunc(keys, func(key string) bool { return !slices.Contains(read, key) }); i >= 0 {
			return fmt.Errorf("group %s has not read %s", group, keys[i])
		}
		return nil
	})
	return describeEach(r.records, key)
}

func key(r *kgo.Record) string { return string(r.Key) }
