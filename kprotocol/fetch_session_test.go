package kprotocol

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/picokafka/picokafka/broker"
)

// sessionClient keeps the id and the epoch of a fetch session on one topic.
type sessionClient struct {
	*client
	topic     *broker.Topic
	id, epoch int32
}

// openSession starts at offset 0 of the first partitions, and returns the answer too.
func (s *testServer) openSession(t testing.TB, topic *broker.Topic, partitions int) (*sessionClient, string) {
	t.Helper()
	c := &sessionClient{client: s.dial(t), topic: topic}
	req := fetchRequest(topic, make([]int64, partitions)...)
	req.SessionEpoch = openSession
	resp := call[*kmsg.FetchResponse](c.client, req)
	c.id, c.epoch = resp.SessionID, 1
	return c, c.summary(resp)
}

// next makes the next request, which sets the offsets of some partitions.
func (c *sessionClient) next(offsets map[int32]int64, forget ...int32) *kmsg.FetchRequest {
	req := fetchRequest(c.topic)
	req.SessionID, req.SessionEpoch = c.id, c.epoch
	c.epoch++
	for index, offset := range offsets {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = index, offset, 1<<20
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, p)
	}
	req.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: c.topic.Name, TopicID: c.topic.ID, Partitions: forget}}
	return req
}

func (c *sessionClient) sendWaiting(offsets map[int32]int64) {
	req := c.next(offsets)
	req.MaxWaitMillis = 40_000
	c.send(req)
}

// summary tells of each partition its start, its end and its batches, or its error.
func (c *sessionClient) summary(resp *kmsg.FetchResponse) string {
	var parts []string
	if resp.ErrorCode != 0 {
		parts = append(parts, kerr.TypedErrorForCode(resp.ErrorCode).Message)
	}
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			if p.ErrorCode != 0 {
				parts = append(parts, fmt.Sprintf("%d:%s", p.Partition, kerr.TypedErrorForCode(p.ErrorCode).Message))
			} else {
				parts = append(parts, fmt.Sprintf("%d:%d-%d+%d", p.Partition, p.LogStartOffset, p.HighWatermark, countBatches(c.t, p.RecordBatches)))
			}
		}
	}
	return strings.Join(parts, " ")
}

func (c *sessionClient) wantReceived(want string) {
	c.t.Helper()
	wantSame(c.t, "answer", c.summary(receive[*kmsg.FetchResponse](c.client)), want)
}

func (c *sessionClient) want(req *kmsg.FetchRequest, want string) {
	c.t.Helper()
	c.send(req)
	c.wantReceived(want)
}

func (c *client) produceTo(topic string, index int32) {
	c.t.Helper()
	req := produceRequest(topic, batchOf("a"))
	req.Topics[0].Partitions[0].Partition = index
	c.send(req)
	wantCode(c.t, c.produced().ErrorCode, nil)
}

func TestSessionAnswersWithWhatChanged(t *testing.T) {
	s := startServer(t)
	producer := s.dial(t)
	c, first := s.openSession(t, s.createTopic(t, "t", 4), 3)
	wantSame(t, "the first answer is whole", first, "0:0-0+0 1:0-0+0 2:0-0+0")
	c.want(c.next(nil), "")

	producer.produceTo("t", 1)
	c.want(c.next(nil), "1:0-1+1")
	c.want(c.next(nil), "1:0-1+1") // Until the client moves on.
	c.want(c.next(map[int32]int64{1: 1}), "")
	c.want(c.next(map[int32]int64{3: 0}), "3:0-0+0")

	trim := deleteRecordsRequest("t", 1)
	trim.Topics[0].Partitions[0].Partition = 1
	call[kmsg.Response](producer, trim)
	c.want(c.next(nil), "1:1-1+0")

	c.want(c.next(map[int32]int64{2: 9}), "2:OFFSET_OUT_OF_RANGE")
	c.want(c.next(nil), "2:OFFSET_OUT_OF_RANGE")
	c.want(c.next(map[int32]int64{2: 0}), "2:0-0+0")

	producer.produceTo("t", 0)
	c.want(c.next(nil, 0), "")
	c.want(c.next(map[int32]int64{0: 0}), "0:0-1+1")

	wantSame(t, "id once emptied", call[*kmsg.FetchResponse](c.client, c.next(nil, 0, 1, 2, 3)).SessionID, 0)
	c.want(c.next(nil), "FETCH_SESSION_ID_NOT_FOUND")
}

func TestBusyPartitionsOfASessionTakeTurns(t *testing.T) {
	s := startServer(t)
	c, _ := s.openSession(t, s.createTopic(t, "t", 3), 3)
	c.produce("t", batchOf("a"), batchOf("b"), batchOf("c"))
	for _, want := range []string{"0:0-1+1 1:0-1+0 2:0-1+0", "1:0-1+1", "2:0-1+1", "0:0-1+1"} {
		req := c.next(nil)
		req.MaxBytes = 1
		c.want(req, want)
	}
}

func TestFailedPartitionOfASessionKeepsItsTurn(t *testing.T) {
	s := startServer(t)
	c, _ := s.openSession(t, s.createTopic(t, "t", 2), 2)
	c.want(c.next(map[int32]int64{0: 1}), "0:OFFSET_OUT_OF_RANGE")
	c.produce("t", batchOf("a"), batchOf("b"))
	c.want(c.next(map[int32]int64{0: 0}), "0:0-1+1 1:0-1+1")
}

func TestFailingPartitionsStarveNoOtherWithoutMemory(t *testing.T) {
	const last = freeSessionPartitions
	s := startServer(t)
	c, _ := s.openSession(t, s.createTopic(t, "t", last+1), last+1)
	beyond := map[int32]int64{}
	for index := range int32(last) {
		beyond[index] = 9
	}
	c.fetch(c.next(beyond))
	c.produceTo("t", last)
	all, err := s.memory.waiting.reserve(t.Context(), waitingBudget)
	must(t, err)
	defer all.release()
	answered := func(p kmsg.FetchResponseTopicPartition) bool { return p.Partition == last }
	wantSame(t, "the last is read", slices.ContainsFunc(append(c.fetch(c.next(nil)), c.fetch(c.next(nil))...), answered), true)
}

func TestSessionRefusals(t *testing.T) {
	s := startServer(t)
	topic := s.createTopic(t, "t", 1)
	for _, tc := range []struct {
		name        string
		edit        func(*kmsg.FetchRequest)
		want, after string
	}{
		{"unknown id", func(r *kmsg.FetchRequest) { r.SessionID = -5 }, "FETCH_SESSION_ID_NOT_FOUND", ""},
		{"wrong epoch", func(r *kmsg.FetchRequest) { r.SessionEpoch++ }, "INVALID_FETCH_SESSION_EPOCH", ""},
		{"names after ids", func(r *kmsg.FetchRequest) { r.Version = 12 }, "FETCH_SESSION_TOPIC_ID_ERROR", ""},
		{"closed", func(r *kmsg.FetchRequest) { r.SessionEpoch = closeSession }, "", "FETCH_SESSION_ID_NOT_FOUND"},
		{"replaced", func(r *kmsg.FetchRequest) { r.SessionEpoch = openSession }, "", "FETCH_SESSION_ID_NOT_FOUND"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c, _ := s.openSession(t, topic, 1)
			good := c.next(nil)
			bad := *good
			tc.edit(&bad)
			c.want(&bad, tc.want)
			c.want(good, tc.after)
		})
	}
}

func TestSessionEpochWrapsToOne(t *testing.T) {
	s := startServer(t)
	c, _ := s.openSession(t, s.createTopic(t, "t", 1), 1)
	s.sessions.mu.Lock()
	s.sessions.byID[c.id].epoch, c.epoch = math.MaxInt32, math.MaxInt32
	s.sessions.mu.Unlock()
	c.want(c.next(nil), "")
	c.epoch = 1
	c.want(c.next(nil), "")
}

func TestSessionByNameFollowsARecreatedTopic(t *testing.T) {
	s := startServer(t)
	c := &sessionClient{client: s.dial(t), topic: s.createTopic(t, "t", 1)}
	byName := func(offsets map[int32]int64, waitMillis int32) *kmsg.FetchRequest {
		req := c.next(offsets)
		req.Version, req.MaxWaitMillis = 12, waitMillis
		return req
	}
	c.id = call[*kmsg.FetchResponse](c.client, byName(map[int32]int64{0: 0}, 0)).SessionID
	must(t, s.broker.DeleteTopic(t.Context(), c.topic))
	c.want(byName(nil, 40_000), "0:UNKNOWN_TOPIC_OR_PARTITION")
	s.createTopic(t, "t", 1)
	c.want(byName(nil, 0), "0:0-0+0")
	c.produceTo("t", 0)
	c.want(byName(nil, 0), "0:0-1+1")
}

func TestSessionWaits(t *testing.T) {
	for name, end := range map[string]func(*testing.T, *testServer, *sessionClient){
		"for a record": func(t *testing.T, s *testServer, c *sessionClient) {
			s.dial(t).produceTo("t", 1)
			c.wantReceived("1:0-1+1")
		},
		"until the topic is deleted": func(t *testing.T, s *testServer, c *sessionClient) {
			must(t, s.broker.DeleteTopic(t.Context(), c.topic))
			c.wantReceived("0:UNKNOWN_TOPIC_ID 1:UNKNOWN_TOPIC_ID")
		},
		"alone, until another connection closes it": func(t *testing.T, s *testServer, c *sessionClient) {
			other := *c
			other.client = s.dial(t)
			other.want(other.next(nil), "INVALID_FETCH_SESSION_EPOCH")
			other.epoch = closeSession
			other.want(other.next(nil), "")
			c.wantReceived("")
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, start := startServer(t, overPipes), time.Now()
				c, _ := s.openSession(t, s.createTopic(t, "t", 2), 2)
				c.sendWaiting(nil)
				c.wantSilence()
				end(t, s, c)
				wantSame(t, "sat out the long wait", time.Since(start) > 10*time.Second, false)
			})
		})
	}
}

func TestIdleSessionHasNothingDue(t *testing.T) {
	s := startServer(t)
	c, _ := s.openSession(t, s.createTopic(t, "t", 500), 500)
	c.produceTo("t", 7)
	c.want(c.next(nil), "7:0-1+1")
	c.want(c.next(map[int32]int64{7: 1}), "")
	s.sessions.mu.Lock()
	defer s.sessions.mu.Unlock()
	wantSame(t, "partitions that the next fetch reads", len(s.sessions.byID[c.id].due), 0)
}

func TestSessionGoesOnInPartsWithoutMemory(t *testing.T) {
	const partitions = freeSessionPartitions + 10
	s := startServer(t)
	c, _ := s.openSession(t, s.createTopic(t, "t", partitions), partitions)
	c.produce("t", slices.Repeat([][]byte{batchOf("a")}, partitions)...)
	all, err := s.memory.waiting.reserve(t.Context(), waitingBudget)
	must(t, err)
	defer all.release()
	wantSame(t, "partitions", len(c.fetch(c.next(nil))), freeSessionPartitions)
	wantSame(t, "the next goes on with", c.fetch(c.next(nil))[0].Partition, freeSessionPartitions)
}

func TestSessionEviction(t *testing.T) {
	const wide = 4
	for _, tc := range []struct {
		name          string
		age, unused   time.Duration
		newcomer      int
		opens, remain bool
	}{
		{"a new session is safe", 0, 0, wide + 1, false, true},
		{"a larger one displaces one that is not new", sessionGrace + time.Second, 0, wide + 1, true, false},
		{"one of the same size does not", sessionGrace + time.Second, 0, wide, false, true},
		{"any displaces one out of use", 0, sessionGrace + time.Second, 1, true, false},
	} {
		for limit, shrink := range map[string]func(*Server){
			"count": func(s *Server) { s.sessions.maxCount = 1 },
			"bytes": func(s *Server) { s.sessions.maxBytes = sessionBytes + (wide+1)*sessionPartitionBytes },
		} {
			t.Run(tc.name+", by "+limit, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					s := startServer(t, overPipes, withServer(shrink))
					topic := s.createTopic(t, "t", wide+1)
					old, _ := s.openSession(t, topic, wide)
					time.Sleep(tc.age)
					old.want(old.next(nil), "")
					time.Sleep(tc.unused)
					newcomer, answer := s.openSession(t, topic, tc.newcomer)
					wantSame(t, "partitions answered", len(strings.Fields(answer)), tc.newcomer)
					wantSame(t, "opened", newcomer.id != 0, tc.opens)
					wantSame(t, "the old one remains", call[*kmsg.FetchResponse](old.client, old.next(nil)).ErrorCode == 0, tc.remain)
				})
			})
		}
	}
}

func TestSessionThatOutgrowsTheCacheEnds(t *testing.T) {
	s := startServer(t, withServer(func(s *Server) { s.sessions.maxBytes = sessionBytes + 2*sessionPartitionBytes }))
	c, _ := s.openSession(t, s.createTopic(t, "t", 3), 1)
	c.want(c.next(map[int32]int64{1: 0}), "1:0-0+0")
	c.want(c.next(map[int32]int64{2: 0}), "FETCH_SESSION_ID_NOT_FOUND")
	again, _ := s.openSession(t, c.topic, 2)
	wantSame(t, "its memory is free for another", again.id != 0, true)
}

func TestAbandonedSessionsGoWhenAnotherOpens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startServer(t, overPipes)
		old, _ := s.openSession(t, s.createTopic(t, "t", 1), 1)
		time.Sleep(idleTimeout + time.Second)
		s.openSession(t, old.topic, 1)
		old.client = s.dial(t)
		old.want(old.next(nil), "FETCH_SESSION_ID_NOT_FOUND")
	})
}

func heap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // The second empties the pools.
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestSessionKeepsNoMoreOfARequestThanItIsChargedFor(t *testing.T) {
	const mentions, slack = 100_000, 256 << 10
	for name, index := range map[string]func(int32) int32{
		"partitions that are added and forgotten at once": func(i int32) int32 { return 1 + i },
		"one partition again and again":                   func(int32) int32 { return 1 },
	} {
		t.Run(name, func(t *testing.T) {
			s := startServer(t)
			c, _ := s.openSession(t, s.createTopic(t, "t", 1), 1)
			send := func() {
				req := c.next(nil, 1)
				for i := range int32(mentions) {
					p := kmsg.NewFetchRequestTopicPartition()
					p.Partition = index(i)
					req.Topics[0].Partitions = append(req.Topics[0].Partitions, p)
					req.ForgottenTopics[0].Partitions = append(req.ForgottenTopics[0].Partitions, index(i))
				}
				c.want(req, "")
				c.wantAlive()
			}
			send() // Fills the pool of frames.
			c, _ = s.openSession(t, c.topic, 1)
			charged := func() int {
				s.sessions.mu.Lock()
				defer s.sessions.mu.Unlock()
				return s.sessions.bytes
			}
			before := heap() - charged()
			send()
			if uncharged := heap() - charged() - before; uncharged > slack {
				t.Fatalf("the session keeps %d bytes beyond its charge", uncharged)
			}
		})
	}
}

func TestSessionIsChargedForItsMemory(t *testing.T) {
	const partitions = 20_000
	s := startServer(t)
	topic := s.createTopic(t, "t", partitions)
	before := heap()
	c, _ := s.openSession(t, topic, partitions)
	c.want(c.next(nil), "")
	if each := (heap() - before) / partitions; each > sessionPartitionBytes {
		t.Fatalf("a partition takes %d bytes, and is charged %d", each, sessionPartitionBytes)
	}
}

// A client that applies each answer to what it knew must know what a whole
// request would tell it.
func TestSessionTellsAsMuchAsWholeRequests(t *testing.T) {
	const partitions = 4
	s := startServer(t)
	topics := 0
	rapid.Check(t, func(r *rapid.T) {
		topics++
		c, _ := s.openSession(t, s.createTopic(t, fmt.Sprint("t", topics), partitions), 1)
		defer c.close()
		offsets, ends, known := map[int32]int64{0: 0}, map[int32]int64{}, map[int32]int64{0: 0}
		anyIndex := rapid.Int32Range(0, partitions-1)
		for range 20 {
			for _, index := range rapid.SliceOfN(anyIndex, 0, 2).Draw(r, "grown") {
				c.produceTo(c.topic.Name, index)
				ends[index]++
			}
			moved := map[int32]int64{}
			for _, index := range rapid.SliceOfN(anyIndex, 0, 2).Draw(r, "moved") {
				moved[index] = rapid.Int64Range(max(0, ends[index]-1), ends[index]).Draw(r, "offset")
				offsets[index] = moved[index]
			}
			forgotten := rapid.SliceOfN(rapid.Int32Range(1, partitions-1), 0, 1).Draw(r, "forgotten")
			for _, index := range forgotten {
				delete(offsets, index)
				delete(known, index)
			}
			batches := map[int32]int64{}
			for _, topic := range call[*kmsg.FetchResponse](c.client, c.next(moved, forgotten...)).Topics {
				for _, p := range topic.Partitions {
					known[p.Partition], batches[p.Partition] = p.HighWatermark, int64(countBatches(t, p.RecordBatches))
				}
			}
			for index, offset := range offsets {
				if known[index] != ends[index] || batches[index] != ends[index]-offset || len(known) != len(offsets) {
					r.Fatalf("at %v of %v, the client knows ends %v and got batches %v", offsets, ends, known, batches)
				}
			}
		}
	})
}
