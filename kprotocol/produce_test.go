package kprotocol

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/brokertest"
	"github.com/picokafka/picokafka/storage"
)

func TestProduceAtEveryVersion(t *testing.T) {
	s := startServer(t)
	topic := s.createTopic(t, "t", 1)
	c := s.dial(t)
	for version := range s.apis[kmsg.Produce].maxVersion + 1 {
		req := produceRequest("t", batchOf("a", "b"))
		req.Version, req.Acks, req.Topics[0].TopicID = version, 1-2*(version%2), topic.ID
		c.send(req)
		c.wantProducedAt(2 * int64(version))
	}
}

func TestProduceRefusals(t *testing.T) {
	s := startServer(t)
	s.createTopic(t, "t", 1, "max.message.bytes", "1000")
	c := s.dial(t)
	withBatch := func(raw []byte) func(*kmsg.ProduceRequest) {
		return func(req *kmsg.ProduceRequest) { req.Topics[0].Partitions[0].Records = raw }
	}
	withHeader := func(edit func(*kmsg.RecordBatch)) func(*kmsg.ProduceRequest) {
		return withBatch(edited(batchOf("a"), edit))
	}
	damaged := batchOf("a")
	damaged[len(damaged)-2]++
	for _, tc := range []struct {
		name string
		edit func(*kmsg.ProduceRequest)
		want *kerr.Error
	}{
		{"acks 2", func(r *kmsg.ProduceRequest) { r.Acks = 2 }, kerr.InvalidRequiredAcks},
		{"acks -2", func(r *kmsg.ProduceRequest) { r.Acks = -2 }, kerr.InvalidRequiredAcks},
		{"no topic", func(r *kmsg.ProduceRequest) { r.Topics[0].Topic = "absent" }, kerr.UnknownTopicOrPartition},
		{"no partition", func(r *kmsg.ProduceRequest) { r.Topics[0].Partitions[0].Partition = 1 }, kerr.UnknownTopicOrPartition},
		{"negative partition", func(r *kmsg.ProduceRequest) { r.Topics[0].Partitions[0].Partition = -1 }, kerr.UnknownTopicOrPartition},
		{"null records", withBatch(nil), kerr.InvalidRecord},
		{"two batches", withBatch(slices.Concat(batchOf("a"), batchOf("b"))), kerr.InvalidRecord},
		{"bad checksum", withBatch(damaged), kerr.CorruptMessage},
		{"too large", withBatch(batchOfSize(1000)), kerr.MessageTooLarge},
		{"far future", withBatch(batchAt(1<<50, "a")), kerr.InvalidTimestamp},
		{"old format", withHeader(func(b *kmsg.RecordBatch) { b.Magic = 1 }), kerr.InvalidRecord},
		{"a base offset", withHeader(func(b *kmsg.RecordBatch) { b.FirstOffset = 5 }), kerr.InvalidRecord},
		{"unknown id", func(r *kmsg.ProduceRequest) { r.Version, r.Topics[0].TopicID = 13, [16]byte{1} }, kerr.UnknownTopicID},
		{"unknown codec", withHeader(func(b *kmsg.RecordBatch) { b.Attributes = 7 }), kerr.UnsupportedCompressionType},
		{"transactional", withHeader(func(b *kmsg.RecordBatch) {
			b.Attributes, b.ProducerID, b.ProducerEpoch, b.FirstSequence = 0x10, 1, 0, 0
		}), kerr.TransactionalIDAuthorizationFailed},
		{"zstd at v6", func(r *kmsg.ProduceRequest) {
			r.Version = 6
			withHeader(func(b *kmsg.RecordBatch) { b.Attributes = 4 })(r)
		}, kerr.UnsupportedCompressionType},
	} {
		t.Run(tc.name, func(t *testing.T) {
			req := produceRequest("t", batchOf("a"))
			tc.edit(req)
			result := call[*kmsg.ProduceResponse](s.dial(t), req).Topics[0].Partitions[0]
			wantCode(t, result.ErrorCode, tc.want)
			wantSame(t, "base offset", result.BaseOffset, -1)
		})
	}
	c.wantEnd("t", 0)
}

func TestProducePartitionsFailAlone(t *testing.T) {
	s := startServer(t)
	s.createTopic(t, "t", 2, "message.timestamp.type", "LogAppendTime")
	results := call[*kmsg.ProduceResponse](s.dial(t), produceRequest("t", nil, batchOf("a"))).Topics[0].Partitions
	wantCode(t, results[0].ErrorCode, kerr.InvalidRecord)
	wantCode(t, results[1].ErrorCode, nil)
	wantSame(t, "has an append time", results[1].LogAppendTime > 1000, true)
	wantSame(t, "log start", results[1].LogStartOffset, 0)
}

func TestProduceNamesTheBadRecord(t *testing.T) {
	s := startServer(t)
	s.createTopic(t, "t", 1, "cleanup.policy", "compact")
	c := s.dial(t)
	c.send(produceRequest("t", batchOf("keyless")))
	result := c.produced()
	wantCode(t, result.ErrorCode, kerr.InvalidRecord)
	if len(result.ErrorRecords) != 1 || result.ErrorRecords[0].RelativeOffset != 0 || result.ErrorMessage == nil || result.LogStartOffset != 0 {
		t.Fatalf("got %+v", result)
	}
}

func TestIdempotentProducer(t *testing.T) {
	s := startServer(t)
	s.createTopic(t, "t", 1)
	c := s.dial(t)
	id := call[*kmsg.InitProducerIDResponse](c, kmsg.NewPtrInitProducerIDRequest()).ProducerID
	for _, step := range []struct {
		epoch    int16
		sequence int32
		offset   int64
		want     *kerr.Error
	}{
		{0, 0, 0, nil},
		{0, 1, 1, nil},
		{0, 0, 0, nil},
		{0, 3, -1, kerr.OutOfOrderSequenceNumber},
		{1, 0, 2, nil},
		{0, 2, -1, kerr.InvalidProducerEpoch},
	} {
		c.send(produceRequest("t", edited(batchOf("a"), func(b *kmsg.RecordBatch) {
			b.ProducerID, b.ProducerEpoch, b.FirstSequence = id, step.epoch, step.sequence
		})))
		result := c.produced()
		wantCode(t, result.ErrorCode, step.want)
		wantSame(t, "offset", result.BaseOffset, step.offset)
	}
}

// Apache Kafka 4.4 allows it too, whether or not the partition has had a record.
func TestAnUnknownProducerMayStartAtAnySequence(t *testing.T) {
	s := startServer(t)
	s.createTopic(t, "t", 1)
	c := s.dial(t)
	for id := range int64(2) {
		c.send(produceRequest("t", edited(batchOf("a"), func(b *kmsg.RecordBatch) { b.ProducerID, b.ProducerEpoch, b.FirstSequence = id, 0, 5 })))
		c.wantProducedAt(id)
	}
}

func TestInitProducerID(t *testing.T) {
	s := startServer(t)
	seen := map[int64]bool{}
	for _, tc := range []struct {
		name string
		req  kmsg.InitProducerIDRequest
		want *kerr.Error
	}{
		{"oldest", kmsg.InitProducerIDRequest{}, nil},
		{"newest", kmsg.InitProducerIDRequest{Version: 5, ProducerID: -1, ProducerEpoch: -1}, nil},
		{"again", kmsg.InitProducerIDRequest{Version: 5, ProducerID: 4, ProducerEpoch: 2}, nil},
		{"id without epoch", kmsg.InitProducerIDRequest{Version: 5, ProducerID: 4, ProducerEpoch: -1}, kerr.InvalidRequest},
		{"empty transactional id", kmsg.InitProducerIDRequest{TransactionalID: new("")}, kerr.InvalidRequest},
		{"transactional, with no timeout", kmsg.InitProducerIDRequest{TransactionalID: new("x")}, kerr.InvalidTransactionTimeout},
	} {
		t.Run(tc.name, func(t *testing.T) {
			resp := call[*kmsg.InitProducerIDResponse](s.dial(t), &tc.req)
			wantCode(t, resp.ErrorCode, tc.want)
			wantSame(t, "has a new id", resp.ProducerID >= 0 && !seen[resp.ProducerID] && resp.ProducerEpoch == 0, tc.want == nil)
			seen[resp.ProducerID] = true
		})
	}
}

func unacknowledged(req *kmsg.ProduceRequest) *kmsg.ProduceRequest {
	req.Acks = 0
	return req
}

func TestAcksZeroIsSilentUntilItFails(t *testing.T) {
	s := startServer(t)
	s.createTopic(t, "t", 1)
	c := s.dial(t)
	c.send(unacknowledged(produceRequest("t", batchOf("a"))))
	c.wantEnd("t", 1)
	c.send(produceRequest("t", batchOf("b")), unacknowledged(produceRequest("t", nil)), produceRequest("t", batchOf("c")))
	c.wantProducedAt(1)
	c.wantClosed()
	s.dial(t).wantEnd("t", 2)
}

func TestRequestsSentBeforeAHangUpTakeEffect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startServer(t, overPipes)
		s.createTopic(t, "t", 1)
		c := s.dial(t)
		c.send(unacknowledged(produceRequest("t", batchOf("a"))), unacknowledged(produceRequest("t", batchOf("b"))))
		c.close()
		synctest.Wait()
		s.dial(t).wantEnd("t", 2)
	})
}

func TestProduceIsPipelined(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, onDisk := newSlowDisk()
		s := startServer(t, overPipes, onDisk)
		s.createTopic(t, "t", 1)
		c, other := s.dial(t), s.dial(t)
		resume := disk.hold(t)
		for _, size := range []int{10, 100_000, 10, 20_000} {
			c.send(produceRequest("t", batchOfSize(size)))
		}
		c.send(produceRequest("absent", batchOf("a")), listOffsetsRequest(9, "t", latestOffset))
		c.wantSilence()
		wantSame(t, "pooled bytes held while waiting", s.memory.pool.InUse(), 0)
		wantSame(t, "frame budget is free", isFree(s.memory.produceFrames), true)
		other.wantEnd("t", 0)
		other.send(produceRequest("t", batchOf("a")))
		other.wantSilence()

		resume()
		other.wantProducedAt(4) // So all four had their offsets before the first was durable.
		for offset := range int64(4) {
			c.wantProducedAt(offset)
		}
		wantCode(t, c.produced().ErrorCode, kerr.UnknownTopicOrPartition)
		end := receive[*kmsg.ListOffsetsResponse](c).Topics[0].Partitions[0].Offset
		wantSame(t, "a later request sees the batches", end >= 4, true)
	})
}

func TestPendingProducesAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, onDisk := newSlowDisk()
		s := startServer(t, overPipes, onDisk)
		s.createTopic(t, "t", 1)
		c, other := s.dial(t), s.dial(t)
		resume := disk.hold(t)
		const sent = 3 * maxPendingProduces
		c.writeAside(c.encode(slices.Repeat([]kmsg.Request{produceRequest("t", batchOfSize(2*readBufferBytes))}, sent)...))
		synctest.Wait()
		wantSame(t, "pooled bytes held while the queue is full", s.memory.pool.InUse(), 0)
		other.send(produceRequest("t", batchOf("a")))
		synctest.Wait()
		resume()
		const enqueued = maxPendingProduces + 2 // One is being answered, and one waits for a place.
		other.wantProducedAt(enqueued)
		for i := range int64(sent) {
			if i < enqueued {
				c.wantProducedAt(i)
			} else {
				c.wantProducedAt(i + 1)
			}
		}
	})
}

func TestSlowWriteIsReportedAsUnknown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, onDisk := newSlowDisk()
		s := startServer(t, overPipes, onDisk)
		s.createTopic(t, "t", 1)
		c := s.dial(t)
		resume := disk.hold(t)
		c.send(produceRequest("t", batchOf("a")))
		wantCode(t, c.produced().ErrorCode, kerr.RequestTimedOut)
		resume()
		synctest.Wait()
		c.wantEnd("t", 1)
	})
}

func TestBatchTurnedAwayIsNotOvertaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, onDisk := newSlowDisk()
		smallCache := brokertest.WithConfig(func(c *broker.Config) { c.Limits.TailCacheBytes = storage.MinCacheBytes })
		s := startServer(t, overPipes, onDisk, withBroker(smallCache))
		s.createTopic(t, "t", 1)
		c := s.dial(t)
		resume := disk.hold(t)
		c.send(produceRequest("t", batchOfSize(600_000)))
		// The second batch finds no room in time. The small ones behind it would fit.
		blocked := produceRequest("t", batchOfSize(600_000), batchOf("a"))
		blocked.TimeoutMillis, blocked.Topics[0].Partitions[1].Partition = 2000, 0
		c.writeAside(c.encode(blocked, produceRequest("t", batchOf("b"))))
		time.Sleep(3 * time.Second)
		resume()

		c.wantProducedAt(0)
		for _, result := range receive[*kmsg.ProduceResponse](c).Topics[0].Partitions {
			wantCode(t, result.ErrorCode, kerr.KafkaStorageError)
		}
		c.wantClosed()
		s.dial(t).wantEnd("t", 1)
	})
}
