package compat

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// txnProtocol is one of the two ways in which clients run transactions.
type txnProtocol struct {
	name string
	// implicit is KIP-890's second part: a write adds its partition, and each transaction has its own epoch.
	implicit bool
	versions *kversion.Versions
}

var txnProtocols = []txnProtocol{{"explicit", false, kversion.V3_7_0()}, {"implicit", true, kversion.Stable()}}

func inBothTxnProtocols(t *testing.T, test func(*testing.T, txnProtocol)) {
	t.Parallel()
	for _, protocol := range txnProtocols {
		t.Run(protocol.name, func(t *testing.T) {
			t.Parallel()
			test(t, protocol)
		})
	}
}

// transactor is a transactional producer. Its transactional id is its topic's name.
type transactor struct {
	*kgo.Client
	topic string
}

func (p txnProtocol) transactor(t *testing.T, addr, topic string, opts ...kgo.Opt) transactor {
	t.Helper()
	opts = append([]kgo.Opt{
		kgo.TransactionalID(topic), kgo.TransactionTimeout(10 * time.Minute), kgo.MaxVersions(p.versions), kgo.RecordPartitioner(kgo.ManualPartitioner()),
	}, opts...)
	return transactor{newClient(t, addr, impatient(opts...)...), topic}
}

// send writes the value to each of two partitions.
func (w transactor) send(t *testing.T, value string) error {
	return w.ProduceSync(deadline(t),
		&kgo.Record{Topic: w.topic, Partition: 0, Value: []byte(value)}, &kgo.Record{Topic: w.topic, Partition: 1, Value: []byte(value)},
	).FirstErr()
}

func (w transactor) open(t *testing.T, value string) {
	t.Helper()
	check(t, w.BeginTransaction())
	check(t, w.send(t, value))
}

func (w transactor) end(t *testing.T, how kgo.TransactionEndTry) {
	t.Helper()
	check(t, w.EndTransaction(deadline(t), how))
}

func sumOfEnds(ends kadm.ListedOffsets, err error) (sum int64, ok bool) {
	ends.Each(func(end kadm.ListedOffset) { sum += end.Offset })
	return sum, err == nil && ends.Error() == nil
}

// awaitUnstable waits until n offsets of the topic lie at or above its last stable ones, and returns those.
func awaitUnstable(t *testing.T, admin *kadm.Client, topic string, n int64) (stable kadm.ListedOffsets) {
	t.Helper()
	eventually(t, fmt.Sprintf("%d offsets are not stable", n), func() bool {
		var err error
		stable, err = admin.ListCommittedOffsets(deadline(t), topic)
		below, ok := sumOfEnds(stable, err)
		all, okToo := sumOfEnds(admin.ListEndOffsets(deadline(t), topic))
		return ok && okToo && all-below == n
	})
	return stable
}

// readStable returns what a new reader of committed records gets below the given
// offsets. Each partition must be empty there, or end in a marker.
func readStable(t *testing.T, addr, topic string, stable kadm.ListedOffsets) (records []*kgo.Record) {
	t.Helper()
	reader := newClient(t, addr, impatient(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())...)
	defer reader.Close()
	left, _ := sumOfEnds(stable, nil)
	for next := map[int32]int64{}; left > 0; {
		for _, r := range poll(t, reader, 1) {
			left, next[r.Partition] = left-(r.Offset+1-next[r.Partition]), r.Offset+1
			if !r.Attrs.IsControl() {
				records = append(records, r)
			}
		}
	}
	return records
}

// expectCommitted checks that both partitions show just these values, and have as many open records.
func expectCommitted(t *testing.T, addr, topic string, open int64, values ...string) {
	t.Helper()
	var got [2][]string
	for _, r := range readStable(t, addr, topic, awaitUnstable(t, newAdmin(t, addr), topic, 2*open)) {
		got[r.Partition] = append(got[r.Partition], string(r.Value))
	}
	expectEqual(t, "committed values", fmt.Sprint(got), fmt.Sprint([2][]string{values, values}))
}

func expectOneOf(t *testing.T, what string, got error, wants ...error) {
	t.Helper()
	for _, want := range wants {
		if errors.Is(got, want) {
			return
		}
	}
	t.Fatalf("%s: got %v, want one of %v", what, got, wants)
}

func TestTxnCommitsAndAborts(t *testing.T) {
	inBothTxnProtocols(t, func(t *testing.T, protocol txnProtocol) {
		addr := startBroker(t)
		topic := createTopic(t, addr, 2)
		w := protocol.transactor(t, addr, topic)
		for i, value := range []string{"first", "aborted", "third"} {
			w.open(t, value)
			w.end(t, i != 1)
		}
		w.open(t, "open")
		expectCommitted(t, addr, topic, 1, "first", "third")
		uncommitted := poll(t, newClient(t, addr, kgo.ConsumeTopics(topic)), 8)
		expectEqual(t, "records for a reader of all", len(uncommitted), 8)

		_, epoch, err := w.ProducerID(deadline(t))
		check(t, err)
		expectEqual(t, "each transaction had an epoch of its own", epoch == 3, protocol.implicit)
		w.end(t, kgo.TryCommit)
		expectCommitted(t, addr, topic, 0, "first", "third", "open")
	})
}

func TestTxnOfANewProducerFencesTheOld(t *testing.T) {
	inBothTxnProtocols(t, func(t *testing.T, protocol txnProtocol) {
		addr := startBroker(t)
		topic := createTopic(t, addr, 2)
		writing, ending, last := protocol.transactor(t, addr, topic), protocol.transactor(t, addr, topic), protocol.transactor(t, addr, topic)
		writing.open(t, "abandoned")
		ending.open(t, "abandoned too")
		expectError(t, "a fenced write", writing.send(t, "late"), kerr.InvalidProducerEpoch)
		last.open(t, "new")
		expectError(t, "a fenced commit", ending.EndTransaction(deadline(t), kgo.TryCommit), kerr.ProducerFenced)
		expectCommitted(t, addr, topic, 1)
		last.end(t, kgo.TryCommit)
		expectCommitted(t, addr, topic, 0, "new")
	})
}

func TestTxnIgnoresLateRequests(t *testing.T) {
	inBothTxnProtocols(t, func(t *testing.T, protocol txnProtocol) {
		addr := startBroker(t)
		topic := createTopic(t, addr, 2)
		w, conn := protocol.transactor(t, addr, topic), dial(t, addr)
		w.open(t, "aborted")
		id, epoch, err := w.ProducerID(deadline(t))
		check(t, err)
		w.end(t, kgo.TryAbort)
		expectCommitted(t, addr, topic, 0)

		b := newBatch("late")
		b.Attributes, b.ProducerID, b.ProducerEpoch, b.FirstSequence = 0x10, id, epoch, 1
		write, want := produceRequest(topic, seal(b)), kerr.InvalidTxnState
		if write.TransactionID, write.TimeoutMillis = &topic, 30_000; protocol.implicit {
			write.Version, want = 12, kerr.InvalidProducerEpoch
		}
		_, err = produceResult(conn.roundTrip(t, write))
		expectError(t, "a late batch", err, want)
		expectCommitted(t, addr, topic, 0)

		w.open(t, "next")
		if protocol.implicit { // The older protocol cannot tell this from an abort of the next.
			abort := &kmsg.EndTxnRequest{Version: 5, TransactionalID: topic, ProducerID: id, ProducerEpoch: epoch}
			expectError(t, "a late abort", kerr.ErrorForCode(conn.roundTrip(t, abort).(*kmsg.EndTxnResponse).ErrorCode), kerr.ProducerFenced)
		}
		w.end(t, kgo.TryCommit)
		expectCommitted(t, addr, topic, 0, "next")
	})
}

func TestTxnOutlastsAKillUntilItsTimeout(t *testing.T) {
	inBothTxnProtocols(t, func(t *testing.T, protocol txnProtocol) {
		n := startNode(t)
		topic := createTopic(t, n.KafkaAddr, 2)
		patient := protocol.transactor(t, n.KafkaAddr, topic)
		abandoned := protocol.transactor(t, n.KafkaAddr, topic, kgo.TransactionalID("abandoned"), kgo.TransactionTimeout(5*time.Second))
		patient.open(t, "before")
		abandoned.open(t, "abandoned")
		n.crash(t)
		n.start(t)
		check(t, patient.send(t, "after"))
		patient.end(t, kgo.TryCommit)
		expectCommitted(t, n.KafkaAddr, topic, 0, "before", "after")
		expectOneOf(t, "a commit after the timeout", abandoned.EndTransaction(deadline(t), kgo.TryCommit), kerr.ProducerFenced, kerr.InvalidTxnState)

		n.stop(t)
		n.start(t)
		expectCommitted(t, n.KafkaAddr, topic, 0, "before", "after")
	})
}
