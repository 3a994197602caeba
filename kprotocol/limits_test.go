package kprotocol

import (
	"context"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/brokertest"
	"github.com/picokafka/picokafka/storage/codec"
	"github.com/picokafka/picokafka/storage/objstore"
)

func TestLongResponsesAreBuiltInTurn(t *testing.T) {
	for name, req := range map[string]kmsg.Request{
		"configs":         describeConfigsRequest(kmsg.ConfigResourceTypeTopic, "t"),
		"groups":          &kmsg.DescribeGroupsRequest{Groups: []string{"g"}},
		"all sizes":       &kmsg.DescribeLogDirsRequest{},
		"a page":          &kmsg.DescribeTopicPartitionsRequest{},
		"resources":       &kmsg.ListConfigResourcesRequest{Version: 1},
		"all topics":      metadataRequest(12),
		"all offsets, v7": &kmsg.OffsetFetchRequest{Version: 7, Group: "g"},
		"all offsets, v8": &kmsg.OffsetFetchRequest{Version: 8, Groups: []kmsg.OffsetFetchRequestGroup{{Group: "g"}}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := startServer(t, overPipes)
				s.createTopic(t, "t", 1)
				c := s.dial(t)
				turns, _ := s.memory.builders.tryReserve(maxBuilders)
				defer turns.release()
				call[kmsg.Response](c, metadataRequest(12, "t"))
				c.send(req)
				c.wantSilence()
				turns.release()
				synctest.Wait()
				wantSame(t, "an unread response holds no turn", isFree(s.memory.builders), true)
				receive[kmsg.Response](c)
			})
		})
	}
}

func TestNewPartitionsOfARequestAreLimited(t *testing.T) {
	s := startServer(t)
	c := s.dial(t)
	s.createTopic(t, "a", 1)
	s.createTopic(t, "b", 1)
	for extra, want := range []*kerr.Error{nil, kerr.PolicyViolation} {
		first, second := newTopic("c"), newTopic("d")
		first.NumPartitions = int32(maxNewPartitions - 1 + extra)
		create := &kmsg.CreateTopicsRequest{Version: 7, ValidateOnly: want == nil, Topics: []kmsg.CreateTopicsRequestTopic{first, second}}
		for _, got := range call[*kmsg.CreateTopicsResponse](c, create).Topics {
			wantCode(t, got.ErrorCode, want)
		}
		grow := &kmsg.CreatePartitionsRequest{Version: 3, ValidateOnly: want == nil, Topics: []kmsg.CreatePartitionsRequestTopic{
			{Topic: "a", Count: maxNewPartitions}, {Topic: "b", Count: int32(2 + extra)},
		}}
		for _, got := range call[*kmsg.CreatePartitionsResponse](c, grow).Topics {
			wantCode(t, got.ErrorCode, want)
		}
	}
	wantSame(t, "partitions of refused topics", s.partitionsOf(t, "b")+s.partitionsOf(t, "d"), 1)
}

func TestResponseLargerThanTheBudgetIsSent(t *testing.T) {
	s := startServer(t, withServer(func(s *Server) { s.memory.responses = newBudget(allowanceBytes) }))
	s.createTopic(t, "wide", 5000)
	resp := call[*kmsg.DescribeLogDirsResponse](s.dial(t), &kmsg.DescribeLogDirsRequest{})
	wantSame(t, "partitions", len(resp.Dirs[0].Topics[0].Partitions), 5000)
}

func TestRepeatedPartitionIsFetchedOnceFromItsLastMention(t *testing.T) {
	s := startServer(t)
	req, c := fetchRequest(s.createTopic(t, "t", 2), 0, 0, 1), s.dial(t)
	req.Topics[0].Partitions[2].Partition = 0
	c.produce("t", batchOf("a"))
	c.produce("t", batchOf("b"))
	got := c.fetch(req)
	wantSame(t, "partitions", len(got), 2)
	wantSame(t, "batches", countBatches(t, got[0].RecordBatches), 1)
}

func TestRepeatedPartitionIsWatchedOnce(t *testing.T) {
	s := startServer(t)
	a, b := s.broker.GroupPartition(0), s.broker.GroupPartition(1)
	for range 2 {
		watcher := s.broker.Watch(a, b, a, a, b)
		defer watcher.Close()
		wantSame(t, "links", reflect.ValueOf(watcher).Elem().FieldByName("links").Len(), 2)
	}
}

func TestSenderFarBehindThePaceLosesItsMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startServer(t, overPipes)
		c := s.dial(t)
		c.write(encodeRequest(produceRequest("t", batchOfSize(1<<20)), 1)[:2*readBufferBytes])
		time.Sleep(stallTimeout - time.Second)
		c.write([]byte{0})
		wantSame(t, "memory is free at first", isFree(s.memory.produceFrames), false)
		time.Sleep(2 * time.Second)
		s.wantMemoryFree(t)
		c.wantClosed()
	})
}

// badBucket answers ranged reads with read.
type badBucket struct {
	objstore.Store
	read func(context.Context) error
}

func (b badBucket) ReadAt(ctx context.Context, _ string, _ int64, _ ...[]byte) error {
	return b.read(ctx)
}

// restartedOnBadBucket has raw flushed to the first of topic "t"'s two partitions.
func restartedOnBadBucket(t *testing.T, raw []byte, read func(context.Context) error) (*testServer, *broker.Topic) {
	config := brokertest.Config(t)
	earlier, err := broker.Open(t.Context(), config)
	must(t, err)
	topic, err := earlier.CreateTopic(t.Context(), broker.TopicSpec{Name: "t", Partitions: 2})
	must(t, err)
	partition, err := earlier.Partition(topic, 0)
	must(t, err)
	ack, err := partition.Append(t.Context(), partition.Check(t.Context(), raw))
	must(t, err)
	must(t, ack.Wait(t.Context()))
	must(t, earlier.Close(t.Context()))
	return startServer(t, overPipes, withBroker(brokertest.WithConfig(func(c *broker.Config) {
		c.DB, c.Bucket, c.WAL = config.DB, badBucket{config.Bucket, read}, config.WAL
	}))), topic
}

func TestHangingReadSparesOtherPartitions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, topic := restartedOnBadBucket(t, batchOf("a"), func(ctx context.Context) error {
			<-ctx.Done()
			return ctx.Err()
		})
		c, start := s.dial(t), time.Now()
		c.produce("t", batchOf("b"), batchOf("c"))
		got := c.fetch(waitingFetch(topic, 0, 0))
		wantCode(t, got[0].ErrorCode, kerr.KafkaStorageError)
		wantSame(t, "batches", countBatches(t, got[1].RecordBatches), 1)
		wantSame(t, "answered in time", time.Since(start) < fetchReadTimeout+time.Second, true)
	})
}

func TestDamageClosesTheProducersConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sequenced := func(n int32) []byte {
			return edited(batchOf("a"), func(b *kmsg.RecordBatch) { b.ProducerID, b.ProducerEpoch, b.FirstSequence = 1, 0, n })
		}
		s, _ := restartedOnBadBucket(t, sequenced(0), func(context.Context) error { return codec.ErrCorrupt })
		c := s.dial(t)
		for _, got := range call[*kmsg.ProduceResponse](c, produceRequest("t", sequenced(1), batchOf("b"))).Topics[0].Partitions {
			wantCode(t, got.ErrorCode, kerr.KafkaStorageError)
		}
		c.wantClosed()
	})
}
