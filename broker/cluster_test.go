package broker_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/brokertest"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/batch"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/metalog/metalogtest"
	"github.com/picokafka/picokafka/storage/objstore/storetest"
	"github.com/picokafka/picokafka/storage/vfs"
	"github.com/picokafka/picokafka/storage/wal/filewal"
	"github.com/picokafka/picokafka/storage/wal/objwal"
)

// site is a cluster with a topic, and what was acknowledged in it.
type site struct {
	*brokertest.Cluster
	t     *testing.T
	topic *broker.Topic
	acked [][]string // By partition, then offset.
}

// inCluster runs test under a fake clock.
func inCluster(t *testing.T, nodes int32, test func(*site), options ...brokertest.Option) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := &site{Cluster: brokertest.NewCluster(t, nodes, options...), t: t, acked: make([][]string, 6)}
		var err error
		if s.topic, err = s.Node(1).CreateTopic(t.Context(), broker.TopicSpec{Name: "orders", Partitions: 6}); err != nil {
			t.Fatal(err)
		}
		test(s)
	})
}

func (s *site) partition(node, index int32) broker.Partition {
	s.t.Helper()
	p, err := s.Node(node).Locate(s.t.Context(), s.topic, index)
	if err != nil {
		s.t.Fatal(err)
	}
	return p
}

func (s *site) appendBatch(node, index int32, raw []byte) (storage.Ack, error) {
	s.t.Helper()
	p := s.partition(node, index)
	return p.Append(s.t.Context(), p.Check(s.t.Context(), raw))
}

// owner returns the partition's owner as the node sees it.
func (s *site) owner(node, index int32) int32 {
	owner, _ := s.partition(node, index).Leader()
	return owner
}

// ownedBy returns one of the node's partitions.
func (s *site) ownedBy(node int32) int32 {
	s.t.Helper()
	for index := range s.topic.Partitions() {
		if s.owner(node, index) == node {
			return index
		}
	}
	s.t.Fatalf("node %d owns no partition", node)
	return -1
}

func write(ctx context.Context, p broker.Partition, value string) (int64, error) {
	ack, err := p.AppendRecords(ctx, []batch.Record{{Value: []byte(value)}})
	if err != nil {
		return -1, err
	}
	return ack.BaseOffset, ack.Wait(ctx)
}

// writeAll adds a record to each partition, at the owner that the node names.
func (s *site) writeAll(via int32) {
	s.t.Helper()
	for index := range s.topic.Partitions() {
		value := fmt.Sprint(index, "/", len(s.acked[index]))
		if offset, err := write(s.t.Context(), s.partition(s.owner(via, index), index), value); err != nil || offset != int64(len(s.acked[index])) {
			s.t.Fatalf("writing %s: offset %d, %v", value, offset, err)
		}
		s.acked[index] = append(s.acked[index], value)
	}
}

func (s *site) read(via, index int32) (values []string) {
	s.t.Helper()
	var records storage.Records
	defer records.Release()
	if _, err := s.partition(s.owner(via, index), index).Read(s.t.Context(), 0, storage.ReadLimit{MaxBytes: 64 << 20}, &records); err != nil {
		s.t.Fatal(err)
	}
	for b, err := range batch.All(records.Slices...) {
		if err == nil {
			err = b.Each(func(r batch.Record) bool {
				values = append(values, string(r.Value))
				return true
			})
		}
		if err != nil {
			s.t.Fatal(err)
		}
	}
	return values
}

// check holds every partition to what was acknowledged, and sees that it takes more.
func (s *site) check(via int32) {
	s.t.Helper()
	s.writeAll(via)
	for index, want := range s.acked {
		if got := s.read(via, int32(index)); !slices.Equal(got, want) {
			s.t.Errorf("partition %d holds %q, want %q", index, got, want)
		}
	}
}

func (s *site) status(via, node int32) broker.NodeStatus {
	for _, status := range s.Node(via).NodeStatuses() {
		if status.ID == node {
			return status
		}
	}
	return broker.NodeStatus{}
}

func (s *site) awaitGone(via, node int32) {
	s.t.Helper()
	s.Await("the failover", func() bool {
		status := s.status(via, node)
		return status.State == broker.NodeStopped && status.Streams == 0
	})
}

func (s *site) wantStreams(via int32, want ...int64) {
	s.t.Helper()
	var got []int64
	for _, status := range s.Node(via).NodeStatuses() {
		got = append(got, status.Streams)
	}
	if !slices.Equal(got, want) {
		s.t.Errorf("nodes own %v streams, want %v", got, want)
	}
}

func (s *site) wantAllServing(nodes int32) {
	s.t.Helper()
	for id := int32(1); id <= nodes; id++ {
		if err := s.Node(id).Err(); err != nil || s.status(1, id).State != broker.NodeServing {
			s.t.Errorf("node %d is %s: %v", id, s.status(1, id).State, err)
		}
	}
}

func loseAll(string) metalogtest.Fault { return metalogtest.LoseRequest }

// onFiles puts every node's WAL on one file system.
func onFiles() brokertest.Option {
	var shared *filewal.Store
	return brokertest.WithConfig(func(cfg *broker.Config) {
		if shared == nil {
			shared = ownFiles(cfg)
		}
		cfg.WAL = shared
	})
}

// bucketFaults gives each node a way to the bucket, which also holds the WAL, that fault may break.
func bucketFaults(fault func(node int32, op storetest.Op, key string) storetest.Fault) brokertest.Option {
	return brokertest.WithConfig(func(cfg *broker.Config) {
		node := cfg.Node.ID
		cfg.Bucket = storetest.Wrap(cfg.Bucket, func(_ context.Context, op storetest.Op, key string) storetest.Fault { return fault(node, op, key) })
		cfg.WAL = objwal.New(cfg.Bucket, objwal.Config{})
	})
}

func TestFailover(t *testing.T) {
	for name, options := range map[string]func() []brokertest.Option{
		"object WAL": func() []brokertest.Option { return nil },
		"file WAL":   func() []brokertest.Option { return []brokertest.Option{onFiles()} },
	} {
		for victim, survivor := range map[int32]int32{1: 2, 3: 1} { // Node 1 runs maintenance.
			t.Run(fmt.Sprint(name, " of node ", victim), func(t *testing.T) {
				inCluster(t, 3, func(s *site) {
					s.writeAll(1)
					index := s.ownedBy(victim)
					_, before := s.partition(survivor, index).Leader()
					s.Kill(victim)
					s.awaitGone(survivor, victim)
					if _, after := s.partition(survivor, index).Leader(); after != before+1 {
						s.t.Errorf("the epoch went from %d to %d", before, after)
					}
					if nodes := s.Node(survivor).Nodes(); len(nodes) != 2 {
						s.t.Errorf("clients are told of %v", nodes)
					}
					s.check(survivor)
					s.Start(victim)
					s.AwaitBalance()
					s.check(victim)
					if got := s.status(survivor, victim).Streams; got != 23 {
						s.t.Errorf("the node got %d of 70 streams back", got)
					}
				}, options()...)
			})
		}
	}
}

func TestNodeCutOffFromTheDatabaseAcknowledgesNothingAfterItsTakeover(t *testing.T) {
	for _, idle := range []bool{false, true} {
		t.Run(fmt.Sprint("idle ", idle), func(t *testing.T) {
			inCluster(t, 3, func(s *site) {
				s.writeAll(1)
				zombie := s.partition(3, s.ownedBy(3))
				s.Link(3).SetPlan(loseAll)
				s.awaitGone(1, 3)
				if !idle {
					if _, err := write(s.t.Context(), zombie, "late"); err == nil {
						s.t.Error("a fenced node acknowledged a record")
					}
				}
				<-s.Node(3).Done() // An idle one finds the seal by probing.
				s.check(1)
			})
		})
	}
}

func TestDatabaseOutageFencesNobody(t *testing.T) {
	inCluster(t, 3, func(s *site) {
		s.writeAll(1)
		index := s.ownedBy(2)
		p := s.partition(2, index)
		for id := range int32(3) {
			s.Link(id + 1).SetPlan(loseAll)
		}
		time.Sleep(10 * brokertest.NodeTimeout)
		if _, err := write(s.t.Context(), p, "meanwhile"); err != nil {
			s.t.Errorf("an owner stopped serving: %v", err)
		}
		s.acked[index] = append(s.acked[index], "meanwhile")
		// Nodes do not all reconnect at once.
		for id := range int32(3) {
			s.Link(id + 1).SetPlan(nil)
			time.Sleep(brokertest.NodeTimeout * 3 / 4)
		}
		s.wantAllServing(3)
		s.check(1)
	})
}

func TestStalledStorage(t *testing.T) {
	for name, tc := range map[string]struct {
		cut    func(node int32, key string) bool
		fenced bool
	}{
		"one node's WAL":    {func(node int32, key string) bool { return node == 1 && strings.HasPrefix(key, "wal/") }, true},
		"one node's bucket": {func(node int32, key string) bool { return node == 1 && !strings.HasPrefix(key, "wal/") }, true},
		"everyone's WAL":    {func(_ int32, key string) bool { return strings.HasPrefix(key, "wal/") }, false},
		"everyone's bucket": {func(_ int32, key string) bool { return !strings.HasPrefix(key, "wal/") }, false},
	} {
		t.Run(name, func(t *testing.T) {
			var down atomic.Bool
			faults := bucketFaults(func(node int32, op storetest.Op, key string) storetest.Fault {
				// Reads work, so a peer could claim the WAL if it wrongly wanted to.
				if down.Load() && (op == storetest.Put || op == storetest.PutIfAbsent) && tc.cut(node, key) {
					return storetest.DropRequest
				}
				return storetest.NoFault
			})
			flushing := brokertest.WithConfig(func(cfg *broker.Config) { cfg.Limits.FlushInterval = time.Second })
			inCluster(t, 3, func(s *site) {
				s.writeAll(1)
				down.Store(true)
				index := s.ownedBy(1)
				if _, err := s.partition(1, index).AppendRecords(s.t.Context(), []batch.Record{{Value: []byte("stuck")}}); err != nil {
					s.t.Fatal(err)
				}
				time.Sleep(10 * brokertest.NodeTimeout)
				down.Store(false)
				time.Sleep(brokertest.NodeTimeout)
				if got := errors.Is(s.Node(1).Err(), catalog.ErrFenced); got != tc.fenced {
					s.t.Fatalf("node 1 stopped with %v", s.Node(1).Err())
				}
				if got := s.read(2, index); len(got) > 1 {
					s.acked[index] = append(s.acked[index], "stuck")
				}
				s.check(2)
			}, faults, flushing)
		})
	}
}

func TestSuccessorDiesInTheMiddleOfARecovery(t *testing.T) {
	var armed atomic.Bool
	var objects atomic.Int32
	faults := bucketFaults(func(node int32, op storetest.Op, key string) storetest.Fault {
		if armed.Load() && node == 1 && op == storetest.Put && strings.HasPrefix(key, "data/") && objects.Add(1) > 1 {
			return storetest.DropRequest
		}
		return storetest.NoFault
	})
	// Node 1 commits each frame of a WAL that it replays apart.
	smallSteps := brokertest.WithConfig(func(cfg *broker.Config) {
		if cfg.Node.ID == 1 {
			cfg.Limits.FlushBytes = 1
		}
	})
	inCluster(t, 3, func(s *site) {
		s.writeAll(1)
		s.writeAll(1)
		synctest.Wait()
		armed.Store(true)
		s.Kill(3)
		s.Await("a second object", func() bool { return objects.Load() > 1 })
		if state := s.status(2, 3).State; state != broker.NodeFenced {
			s.t.Fatalf("node 3 is %s", state)
		}
		s.Kill(1)
		s.awaitGone(2, 3)
		s.awaitGone(2, 1)
		s.check(2)
	}, faults, smallSteps)
}

func TestRestartWhileAPeerRecoversTheSameWAL(t *testing.T) {
	var armed, held atomic.Bool
	var gate chan struct{}
	faults := bucketFaults(func(node int32, op storetest.Op, key string) storetest.Fault {
		if armed.Load() && node == 1 && op == storetest.Put && strings.HasPrefix(key, "data/") {
			held.Store(true)
			<-gate
		}
		return storetest.NoFault
	})
	inCluster(t, 2, func(s *site) {
		gate = make(chan struct{})
		s.writeAll(1)
		armed.Store(true)
		s.Kill(2)
		s.Await("the peer's upload", held.Load)
		s.Start(2)
		s.writeAll(2)
		close(gate)
		time.Sleep(brokertest.NodeTimeout)
		s.wantAllServing(2)
		s.check(1)
	}, faults)
}

func TestSecondProcessFencesTheFirst(t *testing.T) {
	inCluster(t, 2, func(s *site) {
		s.writeAll(1)
		first := s.Node(2)
		time.Sleep(time.Second)
		s.Start(2)
		if <-first.Done(); !errors.Is(first.Err(), catalog.ErrFenced) {
			s.t.Errorf("the first stopped with %v", first.Err())
		}
		s.check(1)
	})
}

func TestYoungerNodeTakesOverWhatTheOldestCannotReach(t *testing.T) {
	shared := onFiles()
	inCluster(t, 3, func(s *site) {
		s.writeAll(1)
		s.Kill(3)
		s.awaitGone(1, 3)
		s.check(1)
	}, func(t testing.TB, cfg *broker.Config) {
		if cfg.WAL = ownFiles(cfg); cfg.Node.ID != 1 {
			shared(t, cfg)
		}
	})
}

func TestLockedWALKeepsItsStreamsUntilTheNodeIsBack(t *testing.T) {
	inCluster(t, 2, func(s *site) {
		s.writeAll(1)
		s.Link(2).SetPlan(loseAll)
		time.Sleep(5 * brokertest.NodeTimeout)
		if err := s.Node(1).RemoveNode(s.t.Context(), 2, true); !errors.Is(err, broker.ErrNodeInUse) {
			s.t.Errorf("removing a node that holds its lock: %v", err)
		}
		if _, err := s.Node(1).CreateTopic(s.t.Context(), broker.TopicSpec{Name: "new", Partitions: 10}); err != nil {
			s.t.Fatal(err)
		}
		s.wantStreams(1, 45, 35)
		if _, running := s.Node(1).Peer(2); running {
			s.t.Error("clients are still sent to the silent node")
		}
		s.Link(2).SetPlan(nil)
		time.Sleep(brokertest.NodeTimeout)
		s.wantAllServing(2)
		s.wantStreams(1, 40, 40)
		s.check(1)
	}, onFiles())
}

func TestRemoveNode(t *testing.T) {
	inCluster(t, 3, func(s *site) {
		ctx := s.t.Context()
		s.writeAll(1)
		for node, want := range map[int32]error{1: broker.ErrNodeInUse, 2: broker.ErrNodeInUse, 9: broker.ErrNoNode} {
			if err := s.Node(1).RemoveNode(ctx, node, true); !errors.Is(err, want) {
				s.t.Errorf("removing node %d: %v", node, err)
			}
		}
		s.Stop(2)
		if err := s.Node(1).RemoveNode(ctx, 2, false); err != nil {
			s.t.Fatal(err)
		}
		lost := s.ownedBy(3)
		if _, err := write(ctx, s.partition(3, lost), "only on its disk"); err != nil {
			s.t.Fatal(err)
		}
		s.Kill(3)
		time.Sleep(2 * brokertest.NodeTimeout)
		if err := s.Node(1).RemoveNode(ctx, 3, false); !errors.Is(err, broker.ErrNodeInUse) || s.owner(1, lost) != 3 {
			s.t.Fatalf("a WAL was given up unasked: %v", err)
		}
		if err := s.Node(1).RemoveNode(ctx, 3, true); err != nil {
			s.t.Fatal(err)
		}
		s.wantStreams(1, 70)
		if _, err := write(ctx, s.partition(1, lost), "more"); err != nil {
			s.t.Error(err)
		}
	}, brokertest.WithConfig(func(cfg *broker.Config) { cfg.WAL = ownFiles(cfg) }))
}

func TestTransfersUnderLoadLoseAndRepeatNothing(t *testing.T) {
	// In real time, so that appends race with the freeze.
	s := &site{Cluster: brokertest.NewCluster(t, 3), t: t}
	var err error
	if s.topic, err = s.Node(1).CreateTopic(t.Context(), broker.TopicSpec{Name: "orders", Partitions: 1}); err != nil {
		t.Fatal(err)
	}
	var writers sync.WaitGroup
	var acked sync.Map
	var count atomic.Int64
	ctx, stop := context.WithCancel(t.Context())
	for writer := range 4 {
		handles := []broker.Partition{s.partition(1, 0), s.partition(2, 0), s.partition(3, 0)}
		writers.Go(func() {
			for i, at := 0, 0; ctx.Err() == nil; i++ {
				value := fmt.Sprint(writer, "/", i)
				switch offset, err := write(t.Context(), handles[at], value); {
				case errors.Is(err, storage.ErrNotOwner):
					at = (at + 1) % len(handles)
					time.Sleep(time.Millisecond)
				case err != nil:
					t.Error(err)
					return
				default:
					acked.Store(offset, value)
					count.Add(1)
				}
			}
		})
	}
	_, first := s.partition(1, 0).Leader()
	const moves = 12
	for range moves {
		seen := count.Load()
		s.Await("a write", func() bool { return count.Load() > seen })
		s.Move(s.topic, 0, s.owner(1, 0)%3+1)
	}
	stop()
	writers.Wait()
	values := s.read(1, 0)
	for offset, value := range values {
		if want, _ := acked.Load(int64(offset)); want != value {
			t.Fatalf("offset %d holds %s, but %v was acknowledged", offset, value, want)
		}
	}
	if _, epoch := s.partition(1, 0).Leader(); int64(len(values)) != count.Load() || epoch != first+moves {
		t.Errorf("%d of %d records at epoch %d", len(values), count.Load(), epoch)
	}
}

func TestStreamThatComesBackForgetsItsOldState(t *testing.T) {
	inCluster(t, 2, func(s *site) {
		index := s.ownedBy(1)
		_, epoch := s.partition(1, index).Leader()
		s.writeAll(1)
		s.Move(s.topic, index, 2)
		s.writeAll(1)
		s.Move(s.topic, index, 1)
		if bounds, err := s.partition(1, index).Bounds(); err != nil || bounds.End != 2 {
			s.t.Errorf("bounds %+v, %v", bounds, err)
		}
		if _, err := write(s.t.Context(), s.partition(1, index).AtEpoch(epoch), "stale"); !errors.Is(err, storage.ErrNotOwner) {
			s.t.Errorf("an append at the old epoch: %v", err)
		}
		stale := s.partition(1, index).AtEpoch(epoch)
		if _, err := stale.Append(s.t.Context(), stale.Check(s.t.Context(), sequenced(0))); !errors.Is(err, storage.ErrNotOwner) {
			s.t.Errorf("a client's batch at the old epoch: %v", err)
		}
		s.check(1)
	})
}

func TestAppendsWaitForAHandOverButNotForLong(t *testing.T) {
	inCluster(t, 2, func(s *site) {
		ctx, index := s.t.Context(), s.ownedBy(2)
		p := s.partition(2, index)
		s.Link(2).SetPlan(func(method string) metalogtest.Fault {
			if method == "Append" {
				return metalogtest.LandLate
			}
			return metalogtest.None
		})
		if err := s.partition(1, index).Transfer(ctx, 1); err != nil {
			s.t.Fatal(err)
		}
		synctest.Wait()
		// The hand-over may land at any time, so the stream must stay closed.
		for _, wait := range []time.Duration{time.Second, 0} {
			began := time.Now()
			if _, err := write(ctx, p, "refused"); !errors.Is(err, storage.ErrNotOwner) || time.Since(began) != wait {
				s.t.Errorf("%v after %v", err, time.Since(began))
			}
		}
		s.Link(2).SetPlan(nil)
		s.Await("the move", func() bool { return s.owner(1, index) == 1 })
		s.Move(s.topic, index, 2)
		s.writeAll(1)
		if _, err := s.Link(2).Land(ctx); err != nil {
			s.t.Fatal(err)
		}
		s.check(1)
	})
}

func TestRefusedTransfersChangeNothing(t *testing.T) {
	inCluster(t, 4, func(s *site) {
		s.Stop(3)
		s.Kill(4)
		time.Sleep(brokertest.NodeTimeout * 3 / 4)
		p := s.partition(1, s.ownedBy(1))
		for to, want := range map[int32]error{1: nil, 3: broker.ErrNodeDown, 4: broker.ErrNodeDown, 9: broker.ErrNoNode} {
			err := p.Transfer(s.t.Context(), to)
			if _, pending := p.MovingTo(); !errors.Is(err, want) || pending {
				s.t.Errorf("to node %d: %v, pending %t", to, err, pending)
			}
		}
	})
}

func TestReadersWakeWhenTheirStreamGoes(t *testing.T) {
	inCluster(t, 2, func(s *site) {
		index := s.ownedBy(2)
		moved := s.Node(2).Watch(s.partition(2, index))
		defer moved.Close()
		s.Move(s.topic, index, 1)
		<-moved.C
		deleted := s.Node(1).Watch(s.partition(1, index))
		defer deleted.Close()
		if err := s.Node(2).DeleteTopic(s.t.Context(), s.topic); err != nil {
			s.t.Fatal(err)
		}
		select {
		case <-deleted.C:
		case <-time.After(time.Minute):
			s.t.Error("a delete on another node woke nobody")
		}
	})
}

func TestLocateCatchesUpBeforeItNamesAnotherOwner(t *testing.T) {
	inCluster(t, 2, func(s *site) {
		ctx, index := s.t.Context(), s.ownedBy(1)
		s.Link(2).SetPlan(func(method string) metalogtest.Fault {
			if method == "Notify" {
				return metalogtest.LoseRequest
			}
			return metalogtest.None
		})
		if err := s.partition(1, index).Transfer(ctx, 2); err != nil {
			s.t.Fatal(err)
		}
		if synctest.Wait(); s.owner(2, index) != 2 {
			s.t.Error("the new owner names the old one")
		}
		if err := s.Node(1).GrowTopic(ctx, s.topic, 7, false); err != nil {
			s.t.Fatal(err)
		}
		s.partition(2, 6)
	})
}

func TestGrowthSlotsAndCleanStops(t *testing.T) {
	inCluster(t, 1, func(s *site) {
		s.writeAll(1)
		s.Start(2)
		s.Start(3)
		s.AwaitBalance()
		s.wantStreams(1, 24, 23, 23)
		for node := range int32(3) {
			s.ownedBy(node + 1) // The topic is spread, and not only the count.
		}
		s.Move(s.topic, s.ownedBy(3), 1)
		time.Sleep(time.Minute)
		s.wantStreams(1, 25, 23, 22)
		if err := errors.Join(s.Node(3).SetSlots(s.t.Context(), 1, 0), s.Node(3).SetSlots(s.t.Context(), 2, 4)); err != nil {
			s.t.Fatal(err)
		}
		s.AwaitBalance()
		s.wantStreams(1, 0, 56, 14)
		s.writeAll(1)
		s.Stop(2)
		s.wantStreams(3, 0, 0, 70)
		s.Stop(3)
		s.check(1) // A node with no slots is better than none.
		s.Stop(1)
		s.Start(2)
		s.awaitGone(2, 1)
		s.check(2)
	})
}

func TestClocksAnHourApartExpireNothingEarly(t *testing.T) {
	skewed := brokertest.WithConfig(func(cfg *broker.Config) {
		skew := time.Duration(2-cfg.Node.ID) * time.Hour // The maintainer is ahead, and node 3 behind.
		cfg.Clock = func() time.Time { return time.Now().Add(skew) }
		cfg.Limits.FlushInterval = time.Second
		cfg.HeartbeatInterval = time.Second
	})
	inCluster(t, 3, func(s *site) {
		var err error
		spec := broker.TopicSpec{Name: "short", Partitions: 6, Configs: map[string]string{"retention.ms": "120000"}}
		if s.topic, err = s.Node(1).CreateTopic(s.t.Context(), spec); err != nil {
			s.t.Fatal(err)
		}
		s.writeAll(1)
		time.Sleep(time.Minute)
		s.wantAllServing(3)
		s.check(1)
		time.Sleep(3 * time.Minute)
		if bounds, err := s.partition(3, s.ownedBy(3)).Bounds(); err != nil || bounds.Start != 2 {
			s.t.Errorf("retention did not run: %+v, %v", bounds, err)
		}
	}, skewed)
}

func TestNodeWithAnotherClusterIDCannotJoin(t *testing.T) {
	inCluster(t, 1, func(s *site) {
		cfg := s.Config(2)
		cfg.Settings.ClusterID = "other"
		if _, err := broker.Open(s.t.Context(), cfg); err == nil || !strings.Contains(err.Error(), `node 1 runs with the cluster id "test"`) {
			s.t.Errorf("got %v", err)
		}
	})
}

func ownFiles(cfg *broker.Config) *filewal.Store {
	return filewal.New(vfs.NewMem(), "wal", filewal.DefaultTuning(), cfg.Logger)
}
