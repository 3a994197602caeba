package kprotocol

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/storage"
)

func TestFetchAtEveryVersion(t *testing.T) {
	s := startServer(t)
	topic := s.createTopic(t, "t", 2)
	c := s.dial(t)
	small, large := batchOf("a", "b"), batchOfSize(100_000)
	c.produce("t", small)
	c.produce("t", large)
	for api, version := s.apis[kmsg.Fetch], int16(4); api.supports(version); version++ {
		req := fetchRequest(topic, 1, 0)
		req.Version = version
		got := c.fetch(req)
		wantCode(t, got[0].ErrorCode, nil)
		wantSame(t, "high watermark", got[0].HighWatermark, 3)
		wantSame(t, "last stable offset", got[0].LastStableOffset, 3)
		wantSame(t, "bytes", len(got[0].RecordBatches), len(small)+len(large))
		const placedBytes = 16 // The base offset, the length and the leader epoch.
		wantSame(t, "stored as sent", bytes.HasSuffix(got[0].RecordBatches, large[placedBytes:]), true)
		wantSame(t, "an empty partition is not null", got[1].RecordBatches != nil && len(got[1].RecordBatches) == 0, true)
	}
}

func TestFetchByteLimits(t *testing.T) {
	s := startServer(t)
	topic := s.createTopic(t, "t", 3)
	raw := batchOfSize(1000)
	size := int32(len(raw))
	for range 3 {
		s.dial(t).produce("t", raw, raw, raw)
	}
	for _, tc := range []struct {
		name                string
		total, perPartition int32
		offsets             []int64
		want                []int
	}{
		{"room for all", 9 * size, 3 * size, []int64{0, 0, 0}, []int{3, 3, 3}},
		{"partition limit", 9 * size, 3*size - 1, []int64{0, 2, 0}, []int{2, 1, 2}},
		{"total limit", 5*size - 1, 3 * size, []int64{0, 0, 0}, []int{3, 1, 0}},
		{"first batch beats the partition limit", 9 * size, 1, []int64{0, 0, 0}, []int{1, 0, 0}},
		{"first batch beats the total limit", 0, 3 * size, []int64{3, 0, 0}, []int{0, 1, 0}},
		{"negative limits", -1, -1, []int64{0, 0, 0}, []int{1, 0, 0}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			req := fetchRequest(topic, tc.offsets...)
			req.MaxBytes = tc.total
			for i := range req.Topics[0].Partitions {
				req.Topics[0].Partitions[i].PartitionMaxBytes = tc.perPartition
			}
			for i, p := range s.dial(t).fetch(req) {
				wantSame(t, "batches", countBatches(t, p.RecordBatches), tc.want[i])
				wantSame(t, "high watermark", p.HighWatermark, 3)
			}
		})
	}
}

func leaderEpoch(t *testing.T, s *testServer, topic *broker.Topic) int32 {
	partition, err := s.broker.Partition(topic, 0)
	must(t, err)
	_, epoch := partition.Leader()
	return epoch
}

func TestFetchErrorsDoNotWait(t *testing.T) {
	type partition = kmsg.FetchRequestTopicPartition
	for _, tc := range []struct {
		name string
		edit func(r *kmsg.FetchRequest, p *partition, epoch int32)
		want *kerr.Error
	}{
		{"beyond the end", func(_ *kmsg.FetchRequest, p *partition, _ int32) { p.FetchOffset = 1 }, kerr.OffsetOutOfRange},
		{"negative offset", func(_ *kmsg.FetchRequest, p *partition, _ int32) { p.FetchOffset = -1 }, kerr.OffsetOutOfRange},
		{"no partition", func(_ *kmsg.FetchRequest, p *partition, _ int32) { p.Partition = 9 }, kerr.UnknownTopicOrPartition},
		{"newer epoch", func(_ *kmsg.FetchRequest, p *partition, epoch int32) { p.CurrentLeaderEpoch = epoch + 1 }, kerr.UnknownLeaderEpoch},
		{"older epoch", func(_ *kmsg.FetchRequest, p *partition, epoch int32) { p.CurrentLeaderEpoch = epoch - 1 }, kerr.FencedLeaderEpoch},
		{"unknown id", func(r *kmsg.FetchRequest, _ *partition, _ int32) { r.Topics[0].TopicID[0]++ }, kerr.UnknownTopicID},
		{"unknown name", func(r *kmsg.FetchRequest, _ *partition, _ int32) { r.Version, r.Topics[0].Topic = 12, "absent" }, kerr.UnknownTopicOrPartition},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, topic := restartedWithTopic(t, overPipes)
				req, start := waitingFetch(topic, 0, 0), time.Now()
				tc.edit(req, &req.Topics[0].Partitions[1], leaderEpoch(t, s, topic))
				got := s.dial(t).fetch(req)[1]
				wantCode(t, got.ErrorCode, tc.want)
				wantSame(t, "waited", time.Since(start) > time.Second, false)
				wantSame(t, "records are not null", got.RecordBatches != nil, true)
			})
		})
	}
}

func TestFetchWaits(t *testing.T) {
	type scene struct {
		*testServer
		topic              *broker.Topic
		consumer, producer *client
	}
	for name, test := range map[string]func(*testing.T, scene){
		"for a record on any partition": func(t *testing.T, s scene) {
			s.consumer.send(waitingFetch(s.topic, 0, 0))
			s.consumer.wantSilence()
			s.producer.produce("t", batchOf("a"))
			wantSame(t, "batches", countBatches(t, s.consumer.fetched()[0].RecordBatches), 1)
		},
		"for min bytes, holding no records": func(t *testing.T, s scene) {
			req := waitingFetch(s.topic, 0, 0)
			req.MinBytes = 1500
			s.consumer.send(req)
			s.producer.produce("t", batchOfSize(1000))
			s.consumer.wantSilence()
			s.wantMemoryFree(t)
			s.producer.produce("t", batchOfSize(1000))
			wantSame(t, "batches", countBatches(t, s.consumer.fetched()[0].RecordBatches), 2)
		},
		"not for min bytes that whole batches cannot reach": func(t *testing.T, s scene) {
			s.producer.produce("t", batchOfSize(1000))
			s.producer.produce("t", batchOfSize(1000))
			req := waitingFetch(s.topic, 0)
			req.MinBytes, req.Topics[0].Partitions[0].PartitionMaxBytes = 1500, 1500
			wantSame(t, "batches", countBatches(t, s.consumer.fetch(req)[0].RecordBatches), 1)
		},
		"until max wait, then gives what there is": func(t *testing.T, s scene) {
			s.producer.produce("t", batchOf("a"))
			req := waitingFetch(s.topic, 0)
			req.MinBytes, req.MaxWaitMillis = 1500, 500
			s.consumer.send(req)
			time.Sleep(499 * time.Millisecond)
			s.consumer.wantSilence()
			wantSame(t, "batches", countBatches(t, s.consumer.fetched()[0].RecordBatches), 1)
		},
		"until the topic is deleted": func(t *testing.T, s scene) {
			s.consumer.send(waitingFetch(s.topic, 0))
			s.consumer.wantSilence()
			must(t, s.broker.DeleteTopic(t.Context(), s.topic))
			wantCode(t, s.consumer.fetched()[0].ErrorCode, kerr.UnknownTopicID)
		},
		"ahead of later requests": func(t *testing.T, s scene) {
			s.consumer.send(waitingFetch(s.topic, 0), produceRequest("t", batchOf("later")))
			s.consumer.wantSilence()
			s.producer.produce("t", batchOf("a"))
			wantSame(t, "batches", countBatches(t, s.consumer.fetched()[0].RecordBatches), 1)
			s.consumer.wantProducedAt(1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := startServer(t, overPipes)
				start := time.Now()
				test(t, scene{s, s.createTopic(t, "t", 2), s.dial(t), s.dial(t)})
				wantSame(t, "sat out the long wait", time.Since(start) > 10*time.Second, false)
			})
		})
	}
}

func TestStalledReadersShrinkResponsesAndTimeOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startServer(t, overPipes, withServer(func(s *Server) { s.memory.records = newBudget(2 << 20) }))
		topic := s.createTopic(t, "t", 1)
		c := s.dial(t)
		for range 20 {
			c.produce("t", batchOfSize(100_000))
		}
		stalled := s.dial(t)
		stalled.send(fetchRequest(topic, 0))
		synctest.Wait()
		wantSame(t, "batches beside one stalled reader", countBatches(t, c.fetch(fetchRequest(topic, 0))[0].RecordBatches), 5)

		time.Sleep(3 * stallTimeout)
		stalled.wantClosed()
		s.wantMemoryFree(t)

		all, _ := s.memory.records.tryReserve(s.memory.records.size)
		defer all.release()
		starved := c.fetch(fetchRequest(topic, 0))[0]
		wantCode(t, starved.ErrorCode, nil)
		wantSame(t, "bytes with the budget spent", len(starved.RecordBatches), 0)
		wantSame(t, "high watermark", starved.HighWatermark, 20)
	})
}

func TestBatchLargerThanItsShareQueuesForMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startServer(t, overPipes, withServer(func(s *Server) { s.memory.records = newBudget(1 << 20) }))
		topic := s.createTopic(t, "t", 1)
		first, second := s.dial(t), s.dial(t)
		first.produce("t", batchOfSize(700_000))
		first.send(fetchRequest(topic, 0))
		synctest.Wait()
		second.send(fetchRequest(topic, 0))
		second.wantSilence()
		for _, c := range []*client{first, second} {
			wantSame(t, "batches", countBatches(t, c.fetched()[0].RecordBatches), 1)
		}
	})
}

// drawFetch returns a finished fetch and the same response as kmsg holds it.
func drawFetch(t *rapid.T, version int16) (*fetch, *kmsg.FetchResponse) {
	f := &fetch{req: &kmsg.FetchRequest{Version: version, IsolationLevel: rapid.Int8Range(0, 1).Draw(t, "isolation")}}
	f.errorCode = rapid.Int16Range(0, 1).Draw(t, "error")
	f.sessionID = rapid.Int32().Draw(t, "session")
	want := &kmsg.FetchResponse{Version: version, ErrorCode: f.errorCode, SessionID: f.sessionID}
	for i := range rapid.IntRange(0, 3).Draw(t, "topics") {
		to := kmsg.FetchResponseTopic{Topic: fmt.Sprint(i, rapid.StringN(0, 200, -1).Draw(t, "name")), TopicID: [16]byte{1, byte(i)}}
		for range rapid.IntRange(1, 3).Draw(t, "partitions") {
			to.Partitions = append(to.Partitions, drawPartition(t, f, fetchRef(version, to.Topic, to.TopicID)))
		}
		want.Topics = append(want.Topics, to)
	}
	if version >= firstFetchWithLeaderHints {
		for id := range rapid.Int32Range(0, 3).Draw(t, "endpoints") {
			node := broker.Node{ID: id, Host: rapid.StringN(0, 200, -1).Draw(t, "host"), Port: 9092}
			f.hints.endpoints = append(f.hints.endpoints, node)
			want.Brokers = append(want.Brokers, kmsg.FetchResponseBroker{NodeID: id, Host: node.Host, Port: node.Port})
		}
	}
	return f, want
}

func drawPartition(t *rapid.T, f *fetch, topic topicRef) kmsg.FetchResponseTopicPartition {
	want := kmsg.NewFetchResponseTopicPartition()
	want.Partition, want.RecordBatches, want.HighWatermark = rapid.Int32().Draw(t, "index"), []byte{}, -1
	p := fetchPartition{errorCode: rapid.SampledFrom([]int16{0, 0, 0, 1}).Draw(t, "error"), hint: noLeader}
	p.partitionRef = partitionRef{topic, want.Partition}
	if p.errorCode != 0 && f.req.Version >= firstFetchWithLeaderHints {
		p.hint = rapid.SampledFrom([]leader{noLeader, {0, 0}, {2, 7}}).Draw(t, "hint")
		want.CurrentLeader.LeaderID, want.CurrentLeader.LeaderEpoch = p.hint.node, p.hint.epoch
	}
	if want.ErrorCode = p.errorCode; p.errorCode == 0 {
		p.bounds = storage.Bounds{Start: rapid.Int64().Draw(t, "start"), End: rapid.Int64().Draw(t, "end"), Stable: rapid.Int64().Draw(t, "stable")}
		want.LogStartOffset, want.HighWatermark, want.LastStableOffset = p.bounds.Start, p.bounds.End, p.bounds.Stable
		if f.req.IsolationLevel == readCommitted {
			want.AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{}
			p.firstAborted = len(f.records.Aborted)
			for _, id := range rapid.SliceOfN(rapid.Int64(), 0, 2).Draw(t, "aborted") {
				f.records.Aborted = append(f.records.Aborted, storage.Aborted{ProducerID: id, FirstOffset: ^id})
				want.AbortedTransactions = append(want.AbortedTransactions, kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: id, FirstOffset: ^id})
			}
			p.endAborted = len(f.records.Aborted)
		}
		p.firstSlice = len(f.records.Slices)
		sizes := rapid.SampledFrom([]int{61, minSplicedBytes - 1, minSplicedBytes, 20_000})
		for _, size := range rapid.SliceOfN(sizes, 0, 4).Draw(t, "slices") {
			data := bytes.Repeat([]byte{byte(len(f.records.Slices))}, size)
			f.records.Slices, want.RecordBatches = append(f.records.Slices, data), append(want.RecordBatches, data...)
		}
		p.endSlice, p.bytes = len(f.records.Slices), len(want.RecordBatches)
	}
	f.partitions = append(f.partitions, p)
	return want
}

func TestFetchEncodingMatchesKmsgWithoutCopying(t *testing.T) {
	api := newAPITable()[kmsg.Fetch]
	var encoder fetchEncoder
	rapid.Check(t, func(t *rapid.T) {
		for version := api.minVersion; api.supports(version); version++ {
			f, resp := drawFetch(t, version)
			encoder.reset()
			parts := *encoder.encode(7, f)
			if got, want := slices.Concat(parts...), appendResponse(nil, 7, resp); !bytes.Equal(got, want) {
				t.Fatalf("v%d:\n got %x\nwant %x", version, got, want)
			}
			for _, data := range f.records.Slices {
				if len(data) >= minSplicedBytes && !slices.ContainsFunc(parts, func(part []byte) bool { return &part[0] == &data[0] }) {
					t.Fatalf("v%d: a slice of %d bytes was copied", version, len(data))
				}
			}
		}
	})
}
