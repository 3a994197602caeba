//go:build realtools

package clients

import (
	"bytes"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestClients(t *testing.T) {
	t.Parallel()
	onEachCluster(t, func(t *testing.T, c *cluster) {
		var all subtests
		for _, client := range clients {
			all.start(t, client.name, func(t *testing.T) { runScenarios(t, c, client) })
		}
		all.start(t, "kcat", func(t *testing.T) { runKcatScenarios(t, c) })
		all.Wait()
	})
}

func runScenarios(t *testing.T, c *cluster, client client) {
	driver, err := client.find()
	need(t, err)
	driver = driver.with(c.seeds[0]) // It must find the other nodes by itself.

	var all subtests
	all.start(t, "create-and-produce", func(t *testing.T) {
		topic := c.nameTopic(t)
		run(t, driver.command("create", topic.name, strconv.Itoa(partitions)), "")
		topic.settle(t)
		expectProduces(t, topic, driver.with("produce", topic.name))
	})
	all.start(t, "group", func(t *testing.T) {
		g := newGroup(t, c, client.kip848)
		g.expectRebalancesAndResumes(t, driver.with("consume", g.topic.name, g.name))
	})
	if client.transactions {
		all.start(t, "transactions", func(t *testing.T) { expectCopiesExactlyOnce(t, c, driver) })
	}
	all.Wait()
}

// expectProduces runs a producer twice, and wants each record stored once and each partition in order.
func expectProduces(t *testing.T, topic *topic, producer program) {
	t.Helper()
	var sent string
	for _, label := range []string{"a", "b"} {
		input := asLines(sample(label))
		run(t, producer.command(), input)
		sent += input
		// kafka-go's default is to ask for no acknowledgement.
		eventually(t, "the records are stored", func() bool { return topic.settle(t).sum() >= strings.Count(sent, "\n") })
	}
	stored := topic.read(t, kgo.ReadUncommitted())
	expectSameLines(t, "stored records", asLines(stored), sent)
	lastKey := map[int32][]byte{}
	for _, r := range stored {
		if bytes.Compare(r.Key, lastKey[r.Partition]) < 0 {
			t.Fatalf("partition %d has %s after %s", r.Partition, r.Key, lastKey[r.Partition])
		}
		lastKey[r.Partition] = r.Key
	}
	if len(lastKey) != partitions {
		t.Fatalf("only %d of %d partitions were written to", len(lastKey), partitions)
	}
}

// expectCopiesExactlyOnce has a driver copy a topic that holds aborted records, in three
// runs with one transactional id. Each starts from the offsets that the one before left.
func expectCopiesExactlyOnce(t *testing.T, c *cluster, driver program) {
	source, target, group := c.createTopic(t), c.createTopic(t), uniqueName()
	writer := source.writer(t, kgo.TransactionalID(uniqueName()))
	var uncopied, copied, attempted []*kgo.Record

	feed := func(label string) {
		transact(t, writer, sample(label+"-aborted"), kgo.TryAbort)
		uncopied = append(uncopied, transact(t, writer, sample(label), kgo.TryCommit)...)
	}
	copyWith := func(outcomes ...string) {
		t.Helper()
		run(t, driver.with("copy", source.name, target.name, group, strconv.Itoa(len(uncopied))).command(outcomes...), "")
		attempted = append(attempted, slices.Repeat(uncopied, len(outcomes))...)
		if slices.Contains(outcomes, "commit") {
			copied, uncopied = append(copied, uncopied...), nil
		}
		expectSameLines(t, "all records", asLines(target.read(t, kgo.ReadUncommitted())), asLines(attempted))
		expectSameLines(t, "committed records", asLines(target.read(t, kgo.ReadCommitted())), asLines(copied))
		// A client may or may not count the marker that follows a partition's last record.
		got, want := source.committed(t, group), after(copied)
		if !maps.EqualFunc(got, want, func(got, want int64) bool { return got == want || got == want+1 }) {
			t.Fatalf("after %v the group's offsets are %v, want %v", outcomes, got, want)
		}
	}

	feed("a")
	copyWith("abort")
	copyWith("abort", "commit")
	feed("b")
	copyWith("commit")
}

// transact writes records in one transaction, and returns them with their offsets.
func transact(t *testing.T, writer *kgo.Client, records []*kgo.Record, outcome kgo.TransactionEndTry) []*kgo.Record {
	t.Helper()
	check(t, writer.BeginTransaction())
	write(t, writer, records)
	check(t, writer.EndTransaction(deadline(t), outcome))
	return records
}
