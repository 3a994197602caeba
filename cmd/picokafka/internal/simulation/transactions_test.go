package simulation

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// Each transactional id commits offsets to a group of the same name.
	oldTxnID = "txn-old"
	newTxnID = "txn-kip890"

	txnTimeout = 2 * time.Second
	// txnTries is how often a request is sent before its transaction is given up.
	txnTries = 4
)

// A timeout, or an InitProducerId that comes late, can fence a producer at any step.
var txnEnded = []*kerr.Error{kerr.ProducerFenced, kerr.InvalidProducerEpoch, kerr.InvalidTxnState, kerr.TransactionAbortable, kerr.ConcurrentTransactions}

// transaction is one in progress.
type transaction struct {
	*client
	*txn
	by *producer
	// troubled says that some request failed, and may yet arrive.
	troubled bool
}

// transact commits, aborts and abandons transactions, in the protocol that the client's name says.
func transact(ctx context.Context, c *client) {
	var by *producer
	for number := int64(1); c.rest(ctx); number++ {
		if by == nil {
			if by = c.initProducer(&c.name); by == nil {
				continue
			}
		}
		t := &transaction{client: c, by: by, txn: &txn{attempt: attempt{begun: never, acked: never}, name: fmt.Sprint(c.name, "#", number)}}
		if t.isKIP890() {
			by.version = 12
		}
		// The first partition keeps its records, so it shows how the transaction ended.
		ok := t.write(pick(c.dice, kept...))
		for range c.dice.below(3) {
			ok = ok && t.write(pick(c.dice, kafkaPartitions...))
		}
		if scratch := c.world.scratch.Load(); c.dice.percent(20) && scratch != nil {
			ok = ok && t.write(partition{topic: *scratch}, kerr.UnknownTopicOrPartition, kerr.OperationNotAttempted)
		}
		if c.dice.percent(50) {
			ok = ok && t.commitOffset(number)
		}
		if c.dice.percent(5) {
			sleep(ctx, c.dice.upTo(2*txnTimeout))
		}
		// In the old protocol a late request counts for the next transaction, unless the epoch has risen.
		if !t.finish(ok) || t.troubled && !t.isKIP890() {
			by = nil
		}
		if c.dice.percent(50) {
			c.fetchOffset(position{group: c.name})
		}
	}
}

func (t *transaction) isKIP890() bool { return t.client.name == newTxnID }

func (t *transaction) version(old, kip890 int16) int16 {
	if t.isKIP890() {
		return kip890
	}
	return old
}

func (t *transaction) try(step func() bool) bool {
	for range txnTries {
		if step() {
			return true
		}
		t.troubled = true
		time.Sleep(t.dice.upTo(200 * time.Millisecond))
	}
	return false
}

func (t *transaction) write(p partition, expected ...*kerr.Error) bool {
	expected = append(expected, txnEnded...)
	if !t.isKIP890() && !t.try(func() bool { return t.addPartition(p, expected) }) {
		return false
	}
	batch := []outgoing{t.newBatch(t.by, p, t.txn)}
	return t.try(func() bool { return len(t.send(batch, expected...)) == 0 })
}

func (t *transaction) addPartition(p partition, expected []*kerr.Error) bool {
	node := t.anyNode()
	reply := ask[*kmsg.AddPartitionsToTxnResponse](t.client, node, 3, &kmsg.AddPartitionsToTxnRequest{
		TransactionalID: *t.by.txnID, ProducerID: t.by.id, ProducerEpoch: t.by.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: p.topic, Partitions: []int32{p.index}}},
	})
	return reply != nil && t.judge(node, fmt.Sprint("add ", p, " to ", t.txn.name), reply.Topics[0].Partitions[0].ErrorCode, expected...)
}

func (t *transaction) commitOffset(value int64) bool {
	group := t.client.name
	if !t.isKIP890() && !t.try(func() bool {
		node := t.anyNode()
		reply := ask[*kmsg.AddOffsetsToTxnResponse](t.client, node, 3, &kmsg.AddOffsetsToTxnRequest{
			TransactionalID: *t.by.txnID, ProducerID: t.by.id, ProducerEpoch: t.by.epoch, Group: group,
		})
		return reply != nil && t.judge(node, "add offsets to "+t.txn.name, reply.ErrorCode, txnEnded...)
	}) {
		return false
	}
	commit := &offsetCommit{attempt: t.begin(), position: position{group: group}, value: value, txn: t.txn}
	keep(t.history, &t.commits, commit)
	return t.try(func() bool {
		node := t.coordinatorOf(group)
		reply := ask[*kmsg.TxnOffsetCommitResponse](t.client, node, t.version(4, 5), &kmsg.TxnOffsetCommitRequest{
			TransactionalID: *t.by.txnID, ProducerID: t.by.id, ProducerEpoch: t.by.epoch, Group: group, Generation: -1,
			Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: kept[0].topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: value}}}},
		})
		if reply == nil || !t.judge(node, "commit the offset of "+t.txn.name, reply.Topics[0].Partitions[0].ErrorCode, txnEnded...) {
			doubt(t.client, t.coordinators, group)
			return false
		}
		commit.acked = t.now()
		return true
	})
}

// finish reports whether the producer may go on.
func (t *transaction) finish(mayCommit bool) bool {
	switch roll := t.dice.below(100); {
	case roll < 5:
		return false // Abandoned, to its timeout or to the next producer.
	case roll < 15:
		// A batch that its abort overtakes must neither be shown nor hold readers up.
		late := []outgoing{t.newBatch(t.by, pick(t.dice, kept...), t.txn)}
		if !t.end(false) {
			return false
		}
		time.Sleep(t.dice.upTo(200 * time.Millisecond))
		t.send(late, append(txnEnded, kerr.OutOfOrderSequenceNumber)...)
		return t.isKIP890()
	default:
		return t.end(mayCommit && roll >= 30)
	}
}

func (t *transaction) end(commit bool) bool {
	if commit {
		t.attempt = t.begin()
	}
	return t.try(func() bool {
		node, code := t.anyNode(), noAnswer
		reply := ask[*kmsg.EndTxnResponse](t.client, node, t.version(4, 5), &kmsg.EndTxnRequest{
			TransactionalID: *t.by.txnID, ProducerID: t.by.id, ProducerEpoch: t.by.epoch, Commit: commit,
		})
		if reply != nil {
			code = reply.ErrorCode
		}
		if !t.judge(node, fmt.Sprint("end ", t.txn.name, ", commit ", commit), code, txnEnded...) {
			// The coordinator's APIs have no code for a timeout, so any on which a client retries leaves doubt.
			t.doubted = t.doubted || commit && kerr.TypedErrorForCode(code).Retriable
			return false
		}
		if commit {
			t.acked = t.now()
			t.count(committed)
		}
		if t.isKIP890() {
			t.by.id, t.by.epoch, t.by.sequences = reply.ProducerID, reply.ProducerEpoch, map[partition]int32{}
		}
		return true
	})
}
