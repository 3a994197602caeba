package broker_test

import (
	"context"
	"encoding/binary"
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
	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/batch"
	"github.com/picokafka/picokafka/storage/codec"
	"github.com/picokafka/picokafka/storage/metalog/metalogtest"
	"github.com/picokafka/picokafka/storage/objstore/storetest"
)

const txnTimeout = time.Minute

// producer is a transactional client of a site, which turns to one node as its coordinator.
type producer struct {
	broker.TxnProducer
	s   *site
	via int32
}

func (s *site) producer(via int32, id string, addsImplicitly bool) *producer {
	s.t.Helper()
	given, err := s.Node(via).InitTxn(s.t.Context(), broker.TxnProducer{TransactionalID: id, ID: -1, Epoch: -1}, txnTimeout)
	must(s.t, err)
	return &producer{broker.TxnProducer{TransactionalID: id, ID: given.ID, Epoch: given.Epoch, AddsImplicitly: addsImplicitly}, s, via}
}

func (s *site) atOwner(via, index int32) broker.Partition {
	return s.partition(s.owner(via, index), index)
}

func (p *producer) send(partition broker.Partition, value string) error {
	ack, err := partition.AppendTxnRecords(p.s.t.Context(), p.TxnProducer, []batch.Record{{Value: []byte(value)}})
	if err != nil {
		return err
	}
	return ack.Wait(p.s.t.Context())
}

func (p *producer) write(index int32, value string) {
	p.s.t.Helper()
	if !p.AddsImplicitly {
		must(p.s.t, p.s.Node(p.via).AddToTxn(p.s.t.Context(), p.TxnProducer, p.s.partition(p.via, index)))
	}
	must(p.s.t, p.send(p.s.atOwner(p.via, index), value))
}

func (p *producer) decide(commit bool) error {
	next, err := p.s.Node(p.via).EndTxn(p.s.t.Context(), p.TxnProducer, commit)
	if err == nil {
		p.ID, p.Epoch = next.ID, next.Epoch
	}
	return err
}

func (p *producer) phase() state.TxnPhase {
	p.s.t.Helper()
	t, _, err := p.s.Node(p.via).DescribeTxn(p.s.t.Context(), p.TransactionalID)
	must(p.s.t, err)
	return t.Phase
}

func (p *producer) awaitMarkers() {
	p.s.t.Helper()
	p.s.Await("the markers", func() bool { return p.phase().Idle() })
}

func (p *producer) end(commit bool) {
	p.s.t.Helper()
	must(p.s.t, p.decide(commit))
	p.awaitMarkers()
}

// wantCommitted checks what a reader of committed records sees, and how many offsets it cannot see yet.
func (s *site) wantCommitted(via, index int32, unstable int64, want ...string) {
	s.t.Helper()
	var records storage.Records
	defer records.Release()
	bounds, err := s.atOwner(via, index).Read(s.t.Context(), 0, storage.ReadLimit{MaxBytes: 64 << 20, Committed: true}, &records)
	must(s.t, err)
	var got []string
	hidden := records.Hidden()
	for b, err := range batch.All(records.Slices...) {
		if must(s.t, err); !hidden(b) {
			must(s.t, b.Each(func(r batch.Record) bool {
				got = append(got, strings.TrimRight(string(r.Value), "."))
				return true
			}))
		}
	}
	if got = slices.DeleteFunc(got, func(value string) bool { return value == "" }); !slices.Equal(got, want) || bounds.End-bounds.Stable != unstable {
		s.t.Errorf("partition %d shows %q with %+v; want %q with %d unstable", index, got, bounds, want, unstable)
	}
}

func wantIs(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func inBothProtocols(t *testing.T, nodes int32, test func(*site, *producer)) {
	for name, addsImplicitly := range map[string]bool{"explicit": false, "implicit": true} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, nodes, func(s *site) { test(s, s.producer(1, "t", addsImplicitly)) })
		})
	}
}

// gate holds one node's requests of some kind to the bucket while it is shut.
type gate struct {
	node   atomic.Int32
	opened chan struct{}
}

func (g *gate) on(op storetest.Op, prefix string) brokertest.Option {
	return bucketFaults(func(node int32, seen storetest.Op, key string) storetest.Fault {
		if node == g.node.Load() && seen == op && strings.HasPrefix(key, prefix) {
			<-g.opened
		}
		return storetest.NoFault
	})
}

func (g *gate) shut(node int32) {
	g.opened = make(chan struct{})
	g.node.Store(node)
}

func (g *gate) open() {
	g.node.Store(0)
	close(g.opened)
}

func TestTransactionSpansNodesAndAnyNodeCoordinates(t *testing.T) {
	inBothProtocols(t, 3, func(s *site, p *producer) {
		for i, value := range []string{"first", "aborted", "third"} {
			for index := range s.topic.Partitions() {
				p.via = 1 + index%3
				p.write(index, value)
			}
			must(s.t, p.decide(i != 1))
		}
		p.write(0, "open")
		for index := range s.topic.Partitions() {
			s.wantCommitted(1, index, int64(max(0, 1-index)), "first", "third")
		}
	})
}

func TestNewProducerAbortsAndFencesTheOld(t *testing.T) {
	inBothProtocols(t, 2, func(s *site, old *producer) {
		old.write(0, "abandoned")
		p := s.producer(2, "t", old.AddsImplicitly)
		p.write(0, "new")
		wantIs(s.t, "a late batch", old.send(s.atOwner(1, 0), "late"), storage.ErrProducerFenced)
		wantIs(s.t, "a late batch elsewhere", old.send(s.atOwner(1, 1), "late"), storage.ErrProducerFenced)
		wantIs(s.t, "a late commit", old.decide(true), storage.ErrProducerFenced)
		wantIs(s.t, "a late abort", old.decide(false), storage.ErrProducerFenced)
		_, err := s.Node(1).InitTxn(s.t.Context(), old.TxnProducer, txnTimeout)
		wantIs(s.t, "a late InitTxn", err, storage.ErrProducerFenced)
		p.end(true)
		s.wantCommitted(1, 0, 0, "new")
	})
}

func TestFencedProducerCannotReturnWhileTheNewOneWaits(t *testing.T) {
	var wal gate
	inCluster(t, 1, func(s *site) {
		old := s.producer(1, "t", true)
		old.write(0, "abandoned")
		wal.shut(1)
		_, err := s.Node(1).InitTxn(s.t.Context(), broker.TxnProducer{TransactionalID: "t", ID: -1, Epoch: -1}, txnTimeout)
		wantIs(s.t, "the new producer", err, broker.ErrTxnBusy)
		wal.open()
		old.awaitMarkers()
		for _, commit := range []bool{true, false} {
			_, err = s.Node(1).EndTxn(s.t.Context(), old.TxnProducer, commit)
			wantIs(s.t, fmt.Sprint("EndTxn with commit ", commit), err, storage.ErrProducerFenced)
		}
		_, err = s.Node(1).InitTxn(s.t.Context(), old.TxnProducer, txnTimeout)
		wantIs(s.t, "InitTxn", err, storage.ErrProducerFenced)
	}, wal.on(storetest.PutIfAbsent, "wal/"))
}

func TestMarkersThatKeepFailingHoldUpNoOthers(t *testing.T) {
	var unreadable atomic.Bool
	inCluster(t, 2, func(s *site) {
		p, bad, good := s.producer(1, "t", true), s.ownedBy(1), s.ownedBy(2)
		p.write(bad, "first")
		p.end(true)
		unreadable.Store(true) // So node 2 cannot load the partition's producers, as it tries to on the move.
		s.Move(s.topic, bad, 2)
		stuck := make([]*producer, broker.MaxMarking)
		var ending sync.WaitGroup
		for i := range stuck {
			ending.Go(func() {
				stuck[i] = s.producer(1, fmt.Sprint(i), false)
				err := s.Node(1).AddToTxn(s.t.Context(), stuck[i].TxnProducer, s.partition(1, bad))
				wantIs(s.t, "aborting", errors.Join(err, stuck[i].decide(false)), nil)
			})
		}
		ending.Wait()
		time.Sleep(time.Second)

		p.write(good, "second")
		p.end(true)
		if s.wantCommitted(1, good, 0, "second"); stuck[0].phase() != state.TxnAborting {
			s.t.Fatal("the fault has no effect")
		}
		unreadable.Store(false)
		for _, p := range stuck {
			p.awaitMarkers()
		}
	}, bucketFaults(func(_ int32, op storetest.Op, key string) storetest.Fault {
		if unreadable.Load() && op == storetest.ReadAt && strings.HasPrefix(key, "data/") {
			return storetest.DropRequest
		}
		return storetest.NoFault
	}))
}

func TestOpenTransactionSurvivesRestartMoveAndFailover(t *testing.T) {
	inBothProtocols(t, 3, func(s *site, p *producer) {
		index := s.ownedBy(2)
		p.write(index, "aborted")
		p.end(false)
		p.write(index, "a")
		s.Kill(2)
		s.Start(2)
		s.AwaitBalance()
		p.write(index, "b")
		s.Move(s.topic, index, 3)
		p.write(index, "c")
		s.Kill(3)
		s.awaitGone(1, 3)
		s.wantCommitted(1, index, 3)
		p.end(true)
		s.wantCommitted(1, index, 0, "a", "b", "c")
	})
}

func TestNewOwnerInheritsMarkers(t *testing.T) {
	inBothProtocols(t, 2, func(s *site, p *producer) {
		index := s.ownedBy(2)
		p.write(index, "decided")
		s.Kill(2)
		must(s.t, p.decide(true))
		began := time.Now()
		err := s.Node(1).AddToTxn(s.t.Context(), p.TxnProducer, s.partition(1, index))
		if wantIs(s.t, "the next transaction", err, broker.ErrTxnBusy); time.Since(began) != time.Second {
			s.t.Errorf("it waited for %v", time.Since(began))
		}
		p.awaitMarkers()
		s.wantCommitted(1, index, 0, "decided")
	})
}

func TestMarkerThatWasNotReportedIsWrittenAgain(t *testing.T) {
	inBothProtocols(t, 2, func(s *site, p *producer) {
		index := s.ownedBy(2)
		p.write(index, "aborted")
		s.Link(2).SetPlan(func(method string) metalogtest.Fault {
			if method == "Append" {
				return metalogtest.LoseRequest
			}
			return metalogtest.None
		})
		must(s.t, p.decide(false))
		s.Await("the marker", func() bool { return len(s.read(2, index)) == 2 })
		s.Kill(2)
		p.awaitMarkers()
		p.write(index, "next")
		if s.wantCommitted(1, index, 1); len(s.read(1, index)) != 4 {
			s.t.Errorf("the partition holds %q", s.read(1, index))
		}
		p.end(true)
		s.wantCommitted(1, index, 0, "next")
	})
}

func TestMarkerIsReportedOnlyOnceDurable(t *testing.T) {
	var wal gate
	inCluster(t, 2, func(s *site) {
		p, index := s.producer(1, "t", true), s.ownedBy(2)
		p.write(index, "value")
		wal.shut(2)
		must(s.t, p.decide(true))
		time.Sleep(time.Second)
		if s.wantCommitted(1, index, 1); p.phase() != state.TxnCommitting {
			s.t.Errorf("the transaction is in phase %d", p.phase())
		}
		wal.open()
		p.awaitMarkers()
	}, wal.on(storetest.PutIfAbsent, "wal/"))
}

func TestLateMarkerCannotEndTheNextTransaction(t *testing.T) {
	var checkpoints gate
	inCluster(t, 2, func(s *site) {
		p, index := s.producer(1, "t", false), s.ownedBy(1)
		p.write(index, "first")
		checkpoints.shut(2)
		s.Move(s.topic, index, 2)
		must(s.t, p.decide(true))
		if synctest.Wait(); p.phase().Idle() {
			s.t.Fatal("node 2's marker is not waiting for the stream's producers")
		}
		s.Move(s.topic, index, 1)
		p.write(index, "second")
		s.Move(s.topic, index, 2)
		checkpoints.open()
		time.Sleep(time.Second)
		s.wantCommitted(1, index, 1, "first")
		p.end(false)
		s.wantCommitted(1, index, 0, "first")
	}, checkpoints.on(storetest.ReadAt, "data/"))
}

func TestLateBatchCannotHangATransaction(t *testing.T) {
	var flushes gate
	smallCache := brokertest.WithConfig(func(cfg *broker.Config) { cfg.Limits.TailCacheBytes = storage.MinCacheBytes })
	inCluster(t, 1, func(s *site) {
		p, large := s.producer(1, "t", false), strings.Repeat(".", storage.MinCacheBytes/2)
		flushes.shut(1)
		p.write(0, "in time"+large)
		late := make(chan error)
		go func() { late <- p.send(s.partition(1, 0), "late"+large) }()
		synctest.Wait() // The batch waits for memory, and markers have their own.
		_, err := s.Node(1).EndTxn(s.t.Context(), p.TxnProducer, true)
		must(s.t, err)
		p.awaitMarkers()
		flushes.open()
		wantIs(s.t, "the late batch", <-late, broker.ErrNotInTxn)
		s.wantCommitted(1, 0, 0, "in time")
	}, flushes.on(storetest.Put, "data/"), smallCache)
}

func TestDeletingAStreamCountsAsItsReport(t *testing.T) {
	for _, deleteFirst := range []bool{true, false} {
		var wal gate
		inCluster(t, 2, func(s *site) {
			p := s.producer(1, "t", true)
			p.write(s.ownedBy(2), "value")
			wal.shut(2)
			defer wal.open()
			steps := []func() error{func() error { return p.decide(true) }, func() error { return s.Node(1).DeleteTopic(s.t.Context(), s.topic) }}
			if deleteFirst {
				slices.Reverse(steps)
			}
			if must(s.t, errors.Join(steps[0](), steps[1]())); p.phase() != state.TxnCommitted {
				s.t.Errorf("the transaction is in phase %d", p.phase())
			}
		}, wal.on(storetest.PutIfAbsent, "wal/"))
	}
}

func TestAbandonedTransactionAbortsAtItsTimeoutAcrossARestart(t *testing.T) {
	inBothProtocols(t, 1, func(s *site, p *producer) {
		began := time.Now()
		p.write(0, "abandoned")
		time.Sleep(txnTimeout / 2)
		p.write(1, "abandoned")
		s.Kill(1)
		s.Start(1)
		time.Sleep(time.Until(began.Add(txnTimeout)))
		s.wantCommitted(1, 0, 1)
		time.Sleep(2 * time.Second)
		s.wantCommitted(1, 0, 0)
		s.wantCommitted(1, 1, 0)
		wantIs(s.t, "a late batch", p.send(s.partition(1, 0), "late"), storage.ErrProducerFenced)
		if err := p.decide(true); err == nil {
			s.t.Error("it was committed after its timeout")
		}
	})
}

func TestRefusalsCatchUpFirst(t *testing.T) {
	inBothProtocols(t, 2, func(s *site, p *producer) {
		index := s.ownedBy(2)
		partition := s.partition(2, index)
		s.Link(2).SetPlan(func(method string) metalogtest.Fault {
			if method == "Notify" {
				return metalogtest.LoseRequest
			}
			return metalogtest.None
		})
		p = s.producer(1, "unheard of", p.AddsImplicitly)
		if !p.AddsImplicitly {
			must(s.t, s.Node(1).AddToTxn(s.t.Context(), p.TxnProducer, s.partition(1, index)))
		}
		must(s.t, p.send(partition, "value"))

		p = s.producer(1, "nor this", p.AddsImplicitly)
		p.write(s.ownedBy(1), "value")
		p.via = 2
		must(s.t, p.decide(true))

		s.Link(2).SetPlan(loseAll)
		ctx, cancel := context.WithTimeout(s.t.Context(), time.Second)
		defer cancel()
		_, err := s.Node(2).EndTxn(ctx, broker.TxnProducer{TransactionalID: "unknown"}, true)
		wantIs(s.t, "with no database", err, storage.ErrUnavailable)
	})
}

func TestTransactionTakesThreeRowsHoweverManyPartitions(t *testing.T) {
	inCluster(t, 1, func(s *site) {
		p := s.producer(1, "t", true)
		var partitions []broker.Partition
		for index := range s.topic.Partitions() {
			partitions = append(partitions, s.partition(1, index))
		}
		before := s.Node(1).AppliedIndex()
		for range 2 {
			must(s.t, s.Node(1).AddToTxn(s.t.Context(), p.TxnProducer, partitions...))
			for _, partition := range partitions {
				must(s.t, p.send(partition, "value"))
			}
		}
		if p.end(true); s.Node(1).AppliedIndex() != before+3 {
			s.t.Errorf("it took %d rows", s.Node(1).AppliedIndex()-before)
		}
	})
}

// clientBatch is what a transactional Kafka client sends.
func clientBatch(from broker.TxnProducer, sequence int32) []byte {
	b := batch.Build(nil, time.Now().UnixMilli(), []batch.Record{{Value: fmt.Append(nil, sequence)}})
	b.Enlist(from.ID, from.Epoch)
	binary.BigEndian.PutUint32(b[53:], uint32(sequence))
	binary.BigEndian.PutUint32(b[17:], codec.Checksum(0, b[21:]))
	return b
}

func TestClientBatchesInATransaction(t *testing.T) {
	inCluster(t, 1, func(s *site) {
		p, other, partition := s.producer(1, "t", true), s.producer(1, "other", true), s.partition(1, 0)
		send := func(as broker.TxnProducer, raw []byte) error {
			_, err := partition.AppendFrom(s.t.Context(), as, partition.Check(s.t.Context(), raw))
			return err
		}
		_, err := s.appendBatch(1, 0, clientBatch(p.TxnProducer, 0))
		wantIs(s.t, "with no transactional id", err, broker.ErrTransactional)
		wantIs(s.t, "another's batch", send(other.TxnProducer, clientBatch(p.TxnProducer, 0)), broker.ErrWrongProducer)
		wantIs(s.t, "the second batch first", send(p.TxnProducer, clientBatch(p.TxnProducer, 1)), storage.ErrOutOfOrder)
		for _, sequence := range []int32{0, 1, 0} {
			must(s.t, send(p.TxnProducer, clientBatch(p.TxnProducer, sequence)))
		}
		p.end(true)
		s.wantCommitted(1, 0, 0, "0", "1")
	})
}

func TestOperatorAbortsTheWholeTransaction(t *testing.T) {
	inBothProtocols(t, 2, func(s *site, p *producer) {
		p.write(0, "aborted")
		p.write(1, "aborted")
		abort := func(epoch int16) error {
			return s.atOwner(1, 0).AbortTxn(s.t.Context(), state.Producer{ID: p.ID, Epoch: epoch})
		}
		wantIs(s.t, "at another epoch", abort(p.Epoch+1), storage.ErrProducerFenced)
		must(s.t, abort(p.Epoch))
		p.awaitMarkers()
		must(s.t, abort(p.Epoch))
		s.wantCommitted(1, 0, 0)
		s.wantCommitted(1, 1, 0)
		wantIs(s.t, "a late batch", p.send(s.atOwner(1, 0), "late"), storage.ErrProducerFenced)
	})
}

func TestOperatorAbortsATransactionWhoseMarkerWasLost(t *testing.T) {
	inCluster(t, 2, func(s *site) {
		p, index := s.producer(1, "t", false), s.ownedBy(1)
		p.write(index, "stray")
		s.Move(s.topic, index, 2) // That flushes the record, so only the marker is on node 2's disk.
		p.end(false)
		s.Kill(2)
		time.Sleep(2 * brokertest.NodeTimeout)
		must(s.t, s.Node(1).RemoveNode(s.t.Context(), 2, true))
		s.wantCommitted(1, index, 1)

		abort := func(epoch int16) error {
			return s.partition(1, index).AbortTxn(s.t.Context(), state.Producer{ID: p.ID, Epoch: epoch})
		}
		wantIs(s.t, "at another epoch", abort(p.Epoch+1), storage.ErrProducerFenced)
		must(s.t, abort(p.Epoch))
		s.wantCommitted(1, index, 0)
	}, brokertest.WithConfig(func(cfg *broker.Config) { cfg.WAL = ownFiles(cfg) }))
}

func TestUnusedTransactionalIDExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ahead atomic.Int64
		b := brokertest.New(t, brokertest.WithConfig(func(cfg *broker.Config) {
			cfg.Clock = func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
		}))
		from := broker.TxnProducer{TransactionalID: "t", ID: -1, Epoch: -1}
		given, err := b.InitTxn(t.Context(), from, txnTimeout)
		must(t, err)
		ahead.Store(int64(broker.TxnIDExpiry - time.Minute))
		time.Sleep(time.Minute)
		_, _, err = b.DescribeTxn(t.Context(), "t")
		must(t, err)
		time.Sleep(2 * time.Second)
		_, _, err = b.DescribeTxn(t.Context(), "t")
		wantIs(t, "describing it", err, broker.ErrNoTxnID)
		from.ID, from.Epoch = given.ID, given.Epoch
		wantIs(t, "its producer", b.AddToTxn(t.Context(), from, b.GroupPartition(0)), broker.ErrWrongProducer)
	})
}

func TestTransactionLimits(t *testing.T) {
	b := brokertest.New(t)
	for _, tc := range []struct {
		idBytes int
		timeout time.Duration
		want    error
	}{
		{0, time.Second, broker.ErrInvalidTxnID},
		{1025, time.Second, broker.ErrInvalidTxnID},
		{1, 0, broker.ErrInvalidTxnTimeout},
		{1, broker.DefaultMaxTxnTimeout + time.Millisecond, broker.ErrInvalidTxnTimeout},
		{1, time.Millisecond, nil},
		{1024, broker.DefaultMaxTxnTimeout, nil},
	} {
		_, err := b.InitTxn(t.Context(), broker.TxnProducer{TransactionalID: strings.Repeat("x", tc.idBytes), ID: -1, Epoch: -1}, tc.timeout)
		wantIs(t, fmt.Sprint(tc.idBytes, " bytes and ", tc.timeout), err, tc.want)
	}
}

func TestEachTransactionalIDIsListedByOneNode(t *testing.T) {
	inCluster(t, 3, func(s *site) {
		for i := range 20 {
			s.producer(1, fmt.Sprint(i), true)
		}
		listed := 0
		for node := int32(1); node <= 3; node++ {
			txns, err := s.Node(node).CoordinatedTxns(s.t.Context())
			must(s.t, err)
			for txn := range txns {
				if named, err := s.Node(1).TransactionCoordinator(t.Context(), txn.ID); err != nil || named.ID != node {
					s.t.Errorf("node %d lists %q of node %d, %v", node, txn.ID, named.ID, err)
				}
				listed++
			}
		}
		if listed != 20 {
			s.t.Errorf("%d of 20 are listed", listed)
		}
	})
}
