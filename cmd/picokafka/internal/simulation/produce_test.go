package simulation

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const idHeader = "id"

// producer is an identity under which batches are numbered.
type producer struct {
	id        int64
	epoch     int16
	txnID     *string
	version   int16 // Of Produce, which picks the transaction protocol.
	sequences map[partition]int32
	last      map[partition]*record
}

func newProducer(id int64, epoch int16) *producer {
	return &producer{id: id, epoch: epoch, version: 11, sequences: map[partition]int32{}, last: map[partition]*record{}}
}

// outgoing is a batch, which a retry sends unchanged.
type outgoing struct {
	records []*record
	request *kmsg.ProduceRequest
}

// newRecords adds one to three to the history.
func (c *client) newRecords(p partition, t *txn, after *record) (batch []*record) {
	for range 1 + c.dice.below(3) {
		c.serial++
		r := &record{
			attempt: c.begin(), id: fmt.Sprint(c.name, ".", c.serial), partition: p, time: time.Now(),
			offset: noOffset, mustBeAt: noOffset, after: after, txn: t,
		}
		size := pick(c.dice, 20, 20, 20, 20, 20, 400, 400, 5000) // The last spans blocks, and so can be torn.
		if c.world.shape.LargeBatches && p == expiring && c.dice.percent(5) {
			size = 250 << 10
		}
		r.value = bytes.Repeat([]byte(r.id), 1+size/len(r.id))
		if p == compacted {
			if r.key = fmt.Sprint("key-", c.dice.below(12)); c.dice.percent(15) {
				r.value = nil
			}
		}
		c.addRecord(r)
		batch, after = append(batch, r), r
	}
	return batch
}

func (c *client) newBatch(by *producer, p partition, t *txn) outgoing {
	records := c.newRecords(p, t, by.last[p])
	batch := kmsg.RecordBatch{
		Magic: 2, LastOffsetDelta: int32(len(records) - 1), NumRecords: int32(len(records)), FirstTimestamp: time.Now().UnixMilli(),
		MaxTimestamp: time.Now().UnixMilli(), ProducerID: by.id, ProducerEpoch: by.epoch, FirstSequence: -1,
	}
	if by.id >= 0 {
		batch.FirstSequence, by.last[p] = by.sequences[p], records[len(records)-1]
		by.sequences[p] += batch.NumRecords
	}
	if t != nil {
		batch.Attributes = 1 << 4
	}
	for i, r := range records {
		wire := kmsg.Record{OffsetDelta: int32(i), Value: r.value, Headers: []kmsg.Header{{Key: idHeader, Value: []byte(r.id)}}}
		if r.key != "" {
			wire.Key = []byte(r.key)
		}
		wire.Length = int32(len(wire.AppendTo(nil)) - 1)
		batch.Records = wire.AppendTo(batch.Records)
	}
	encoded := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(encoded[8:], uint32(len(encoded)-12))
	binary.BigEndian.PutUint32(encoded[17:], crc32.Checksum(encoded[21:], crc32.MakeTable(crc32.Castagnoli)))
	return outgoing{records, &kmsg.ProduceRequest{
		Version: by.version, TransactionID: by.txnID, Acks: -1, TimeoutMillis: 1500,
		Topics: []kmsg.ProduceRequestTopic{{Topic: p.topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: p.index, Records: encoded}}}},
	}}
}

// send pipelines one partition's batches once, and returns those that were not acknowledged.
func (c *client) send(batches []outgoing, expected ...*kerr.Error) (left []outgoing) {
	p := batches[0].records[0].partition
	var requests []kmsg.Request
	for _, b := range batches {
		requests = append(requests, b.request)
	}
	node := c.ownerOf(p)
	replies := c.pipeline(node, requests...)
	for i, b := range batches {
		code, offset := noAnswer, int64(noOffset)
		if i < len(replies) {
			answer := replies[i].(*kmsg.ProduceResponse).Topics[0].Partitions[0]
			code, offset = answer.ErrorCode, answer.BaseOffset
		}
		if c.judge(node, fmt.Sprintf("produce %d from %s to %v at %d", len(b.records), b.records[0].id, p, offset), code, expected...) {
			c.acknowledge(b.records, offset)
			continue
		}
		for _, r := range b.records {
			r.doubted = r.doubted || isInDoubt(code)
		}
		left, expected = append(left, b), append(expected, kerr.OutOfOrderSequenceNumber)
	}
	if len(left) > 0 {
		doubt(c, c.owners, p)
	}
	return left
}

// initProducer returns nil if it failed. It takes nil for a producer without transactions.
func (c *client) initProducer(txnID *string) *producer {
	node := c.anyNode()
	reply := ask[*kmsg.InitProducerIDResponse](c, node, 4, &kmsg.InitProducerIDRequest{
		TransactionalID: txnID, TransactionTimeoutMillis: int32(txnTimeout.Milliseconds()), ProducerID: -1, ProducerEpoch: -1,
	})
	if reply == nil || !c.judge(node, fmt.Sprint("start as producer ", reply.ProducerID, "/", reply.ProducerEpoch), reply.ErrorCode, kerr.ConcurrentTransactions) {
		return nil
	}
	by := newProducer(reply.ProducerID, reply.ProducerEpoch)
	by.txnID = txnID
	return by
}

// produceIdempotently keeps up to five batches in flight, and repeats them until each is acknowledged.
func produceIdempotently(ctx context.Context, c *client) {
	var by *producer
	for c.rest(ctx) {
		if by == nil {
			by = c.initProducer(nil)
			continue
		}
		var batches []outgoing
		p := pick(c.dice, kafkaPartitions...)
		for range pick(c.dice, 1, 2, 5) {
			batches = append(batches, c.newBatch(by, p, nil))
		}
		if !c.persist("produce", func() bool { batches = c.send(batches); return len(batches) == 0 }) {
			return
		}
	}
}

// produceOnce never retries, so a batch that was refused must not be in the log.
func produceOnce(ctx context.Context, c *client) {
	for by := newProducer(-1, -1); c.rest(ctx); {
		c.send([]outgoing{c.newBatch(by, pick(c.dice, kept[0], kept[1], expiring), nil)})
	}
}
