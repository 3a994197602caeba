package broker_test

import (
	"context"
	"encoding/binary"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/brokertest"
	"github.com/picokafka/picokafka/storage/batch"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
	"github.com/picokafka/picokafka/storage/metalog/metalogtest"
	"github.com/picokafka/picokafka/storage/objstore/storetest"
	"github.com/picokafka/picokafka/storage/wal/objwal"
)

// dataHook lets hook delay or fail each node's requests for data objects.
func dataHook(hook func(ctx context.Context, node int32, op storetest.Op) storetest.Fault) brokertest.Option {
	return brokertest.WithConfig(func(cfg *broker.Config) {
		node := cfg.Node.ID
		cfg.Bucket = storetest.Wrap(cfg.Bucket, func(ctx context.Context, op storetest.Op, key string) storetest.Fault {
			if !strings.HasPrefix(key, "data/") {
				return storetest.NoFault
			}
			return hook(ctx, node, op)
		})
		cfg.WAL = objwal.New(cfg.Bucket, objwal.Config{})
	})
}

func TestNodeThatNeverFinishesStartingLosesItsStreams(t *testing.T) {
	// One start that hangs, and a supervisor that starts the node again within each timeout.
	for name, lifetime := range map[string]time.Duration{"stuck": time.Hour, "crash loop": brokertest.NodeTimeout / 2} {
		t.Run(name, func(t *testing.T) {
			noUploads := dataHook(func(_ context.Context, node int32, op storetest.Op) storetest.Fault {
				if node == 2 && op == storetest.Put {
					return storetest.DropRequest
				}
				return storetest.NoFault
			})
			inCluster(t, 2, func(s *site) {
				s.writeAll(1)
				s.Kill(2)
				ctx, cancel := context.WithTimeout(s.t.Context(), 10*brokertest.NodeTimeout)
				defer cancel()
				for ctx.Err() == nil && s.status(1, 2).Streams > 0 {
					ctx, cancel := context.WithTimeout(ctx, lifetime)
					b, err := broker.Open(ctx, s.Config(2))
					if cancel(); err == nil {
						must(s.t, b.Close(s.t.Context()))
					}
					time.Sleep(brokertest.NodeTimeout / 10)
				}
				if status := s.status(1, 2); status.Streams > 0 {
					s.t.Fatalf("node 2 is %s, and still has %d streams", status.State, status.Streams)
				}
				s.check(1)
			}, noUploads)
		})
	}
}

func TestLongRecoveryThatAdvancesIsLeftToFinish(t *testing.T) {
	var slow atomic.Bool
	slowUploads := dataHook(func(_ context.Context, node int32, op storetest.Op) storetest.Fault {
		if slow.Load() && node == 2 && op == storetest.Put {
			time.Sleep(2 * brokertest.NodeTimeout)
		}
		return storetest.NoFault
	})
	inCluster(t, 2, func(s *site) {
		s.writeAll(1)
		s.writeAll(1)
		s.Kill(2)
		slow.Store(true)
		cfg := s.Config(2)
		cfg.Limits.FlushBytes = 1 // An object for each frame.
		b, err := broker.Open(s.t.Context(), cfg)
		must(s.t, err)
		must(s.t, b.Close(s.t.Context()))
	}, slowUploads)
}

func TestBucketThatHangsCountsAsAStall(t *testing.T) {
	var down atomic.Bool
	hanging := dataHook(func(ctx context.Context, node int32, _ storetest.Op) storetest.Fault {
		if down.Load() && node == 2 {
			<-ctx.Done()
			return storetest.DropRequest
		}
		return storetest.NoFault
	})
	flushing := brokertest.WithConfig(func(cfg *broker.Config) {
		cfg.Limits.FlushInterval = time.Second
		cfg.HeartbeatInterval = time.Second
	})
	inCluster(t, 2, func(s *site) {
		down.Store(true)
		s.writeAll(1)
		time.Sleep(4 * brokertest.NodeTimeout)
		if err := s.Node(2).Err(); !errors.Is(err, catalog.ErrFenced) {
			s.t.Fatalf("node 2 stopped with %v", err)
		}
		s.check(1)
	}, hanging, flushing)
}

func TestStreamsAreReassignedBeforeTheSpentWALIsRemoved(t *testing.T) {
	var gate atomic.Pointer[chan struct{}]
	var deleted atomic.Bool
	slowDeletes := bucketFaults(func(_ int32, op storetest.Op, key string) storetest.Fault {
		if held := gate.Load(); held != nil && op == storetest.Delete && strings.HasPrefix(key, "wal/2/") {
			<-*held
			deleted.Store(true)
		}
		return storetest.NoFault
	})
	inCluster(t, 2, func(s *site) {
		s.writeAll(1)
		gate.Store(new(make(chan struct{})))
		s.Kill(2)
		time.Sleep(2 * brokertest.NodeTimeout)
		s.wantStreams(1, 70, 0)
		close(*gate.Load())
		s.Await("the removal", deleted.Load)
		s.check(1)
	}, slowDeletes)
}

// sequenced returns a batch of an idempotent producer.
func sequenced(sequence int32) []byte {
	b := batch.Build(nil, time.Now().UnixMilli(), []batch.Record{{Value: []byte("v")}})
	binary.BigEndian.PutUint64(b[43:], 7)
	binary.BigEndian.PutUint16(b[51:], 0)
	binary.BigEndian.PutUint32(b[53:], uint32(sequence))
	binary.BigEndian.PutUint32(b[17:], codec.Checksum(0, b[21:]))
	return b
}

func TestRecoveryReadsCheckpointsSideBySide(t *testing.T) {
	var first, last atomic.Pointer[time.Time]
	slowReads := dataHook(func(_ context.Context, node int32, op storetest.Op) storetest.Fault {
		if node == 1 && op == storetest.ReadAt {
			first.CompareAndSwap(nil, new(time.Now()))
			last.Store(new(time.Now()))
			time.Sleep(time.Second)
		}
		return storetest.NoFault
	})
	inCluster(t, 2, func(s *site) {
		must(s.t, s.Node(1).SetSlots(s.t.Context(), 1, 0))
		s.AwaitBalance()
		time.Sleep(7 * time.Millisecond) // Out of step with the flushes.
		send := func(via, index, sequence int32) (duplicate bool) {
			ack, err := s.appendBatch(via, index, sequenced(sequence))
			must(s.t, err)
			must(s.t, ack.Wait(s.t.Context()))
			return ack.Duplicate
		}
		for index := range s.topic.Partitions() {
			send(2, index, 0)
			time.Sleep(7 * time.Second) // A flush leaves the checkpoint in an object of its own.
		}
		for index := range s.topic.Partitions() {
			send(2, index, 1)
		}
		s.Kill(2)
		s.awaitGone(1, 2)
		if spread := last.Load().Sub(*first.Load()); spread > 0 {
			s.t.Errorf("the last read began %v after the first", spread)
		}
		for index := range s.topic.Partitions() {
			if !send(1, index, 0) || !send(1, index, 1) {
				s.t.Errorf("partition %d has forgotten its producer", index)
			}
		}
	}, slowReads, brokertest.WithConfig(func(cfg *broker.Config) {
		cfg.Limits.FlushInterval, cfg.Limits.UpkeepInterval = 5*time.Second, time.Hour
	}))
}

func TestNodeThatFaltersAsItJoinsStillGetsItsShare(t *testing.T) {
	inCluster(t, 2, func(s *site) {
		s.Link(2).SetPlan(func(method string) metalogtest.Fault {
			if method == "Beat" {
				return metalogtest.LoseRequest
			}
			return metalogtest.None
		})
		s.Await("the suspicion", func() bool { return s.status(1, 2).State == broker.NodeSilent })
		must(s.t, s.Node(1).SetSlots(s.t.Context(), 2, 4))
		time.Sleep(brokertest.NodeTimeout / 10)
		s.Link(2).SetPlan(nil)
		s.AwaitBalance()
		s.wantStreams(1, 14, 56)
	})
}
