package groups

import (
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/brokertest"
	"github.com/picokafka/picokafka/storage/metalog/metalogtest"
)

// fleet is three real brokers in fake time, each with a coordinator. They have
// topic a, and node 1 starts with group g.
type fleet struct {
	*brokertest.Cluster
	t    *testing.T
	rigs map[int32]*rig
}

func simulateFleet(t *testing.T, test func(*testing.T, *fleet)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fleet{Cluster: brokertest.NewCluster(t, 3), t: t, rigs: map[int32]*rig{}}
		createTopic(t, f.Node(1), "a", 4)
		for id := int32(1); id <= 3; id++ {
			f.rigs[id] = &rig{Coordinator: New(f.Node(id), Config{}), t: t}
			defer f.rigs[id].close()
		}
		f.moveTo(1)
		test(t, f)
	})
}

func (f *fleet) moveTo(id int32) *rig {
	f.t.Helper()
	f.MovePartition(f.Node(id).GroupPartition(PartitionOf("g")), id)
	return f.rigs[id]
}

// successor waits until a peer has taken the group from a node that is silent.
func (f *fleet) successor(of int32) (id int32, _ *rig) {
	f.t.Helper()
	f.Await("the failover", func() bool {
		id, _ = f.Node(of%3 + 1).GroupPartition(PartitionOf("g")).Leader()
		return id != of
	})
	return id, f.rigs[id]
}

func TestAClassicGroupMovesWithoutARebalance(t *testing.T) {
	simulateFleet(t, func(t *testing.T, f *fleet) {
		r := f.rigs[1]
		member := r.form("g", consumerOf("a"))
		r.want(r.commit("g", member, at("a", 0, 0)), nil)
		for offset, id := range []int32{2, 1, 3, 1} {
			former := r
			r = f.moveTo(id)
			r.want(former.Heartbeat(t.Context(), "g", member), ErrNotCoordinator)
			r.want(former.commit("g", member, at("a", 0, 99)), ErrNotCoordinator)
			former.wantListing("")
			if node, err := former.Find(t.Context(), "g"); err != nil || node.ID != id {
				t.Fatalf("the former coordinator names node %d, %v", node.ID, err)
			}
			r.want(r.Heartbeat(t.Context(), "g", member), nil)
			r.wantOffsets("g", fmt.Sprint("a0=", offset))
			r.want(r.commit("g", member, at("a", 0, int64(offset)+1)), nil)
		}
	})
}

func TestAConsumerGroupRebalancesAcrossMovesAndAFailover(t *testing.T) {
	simulateFleet(t, func(t *testing.T, f *fleet) {
		r := f.rigs[1]
		x, y := r.enter("g", joining("x", "a")), r.enter("g", joining("y", "a"))
		for _, step := range []struct {
			move   func() *rig
			member *reader
			want   string
		}{
			{func() *rig { return f.moveTo(2) }, x, "x:a[0 1] y:"},
			{func() *rig { return f.moveTo(1) }, y, "x:a[0 1] y:"}, // x has not yet released them.
			{func() *rig { f.Kill(1); _, r := f.successor(1); return r }, x, "x:a[0 1] y:"},
		} {
			before := r.describeConsumers("g")
			r = step.move()
			if after := r.describeConsumers("g"); !reflect.DeepEqual(before, after) {
				t.Fatalf("was %+v, is %+v", before, after)
			}
			r.beat(step.member)
			r.wantShares("g", step.want)
		}
		r.beat(y)
		r.wantShares("g", "x:a[0 1] y:a[2 3]")
	})
}

func TestACoordinatorThatIsCutOffAcknowledgesAndShowsNothingOnceReplaced(t *testing.T) {
	simulateFleet(t, func(t *testing.T, f *fleet) {
		stale := f.rigs[1]
		x := stale.enter("g", joining("x", "a"))
		f.Link(1).SetPlan(func(string) metalogtest.Fault { return metalogtest.LoseRequest })
		stale.want(stale.commit("g", x.caller(), at("a", 0, 1)), nil) // It needs no database.
		_, r := f.successor(1)
		r.wantOffsets("g", "a0=1")
		r.want(r.commit("g", x.caller(), at("a", 0, 3)), nil)

		if offsets, err := stale.AllOffsets(t.Context(), "g"); err == nil {
			t.Fatalf("it shows %v", offsets)
		}
		if y := (&reader{"g", joining("y", "a")}); y.beat(t.Context(), stale.Coordinator) == nil {
			t.Fatal("it let a member join")
		}
		if stale.commit("g", x.caller(), at("a", 0, 2)) == nil {
			t.Fatal("it acknowledged a commit")
		}
		r.wantOffsets("g", "a0=3")
	})
}

func TestAReplacedNodeLogsNoErrorForItsGroups(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		c := brokertest.NewCluster(t, 1)
		replaced := New(c.Node(1), Config{Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelError}))})
		synctest.Wait()
		c.Start(1)
		time.Sleep(time.Minute)
		replaced.Close()
		if log.Len() > 0 {
			t.Fatalf("it logged %.500s", log.String())
		}
	})
}

func TestOffsetsInATransactionFollowTheirGroup(t *testing.T) {
	for name, tc := range map[string]struct {
		commit bool
		want   int64
	}{"committed": {true, 2}, "aborted": {false, 1}} {
		t.Run(name, func(t *testing.T) {
			simulateFleet(t, func(t *testing.T, f *fleet) {
				r, producer := f.rigs[1], broker.TxnProducer{TransactionalID: "p", ID: -1, Epoch: -1, AddsImplicitly: true}
				named, err := f.Node(1).InitTxn(t.Context(), producer, time.Minute)
				r.want(err, nil)
				producer.ID, producer.Epoch = named.ID, named.Epoch
				r.want(r.commit("g", outsider, at("a", 0, 1)), nil)
				r.want(r.commitAs(producer, "g", outsider, at("a", 0, 2)), nil)

				f.moveTo(2).wantStable(-1, ErrUnstable)
				f.Kill(2) // The marker is left to its successor.
				_, err = f.Node(1).EndTxn(t.Context(), producer, tc.commit)
				r.want(err, nil)
				id, r := f.successor(2)
				f.Await("the marker", func() bool {
					_, err := r.position("g", TopicPartition{"a", 0})
					return !errors.Is(err, ErrUnstable)
				})
				r.wantStable(tc.want, nil)
				f.moveTo(4-id).wantStable(tc.want, nil)
			})
		})
	}
}

func TestNoOffsetGoesBackWhileItsGroupKeepsMoving(t *testing.T) {
	simulateFleet(t, func(t *testing.T, f *fleet) {
		member := f.rigs[1].form("g", consumerOf("a"))
		var acknowledged [4]atomic.Int64
		var stop atomic.Bool
		var clients sync.WaitGroup
		defer clients.Wait()
		defer stop.Store(true)
		for partition := range int32(len(acknowledged)) {
			clients.Go(func() {
				for last := &acknowledged[partition]; !stop.Load(); time.Sleep(time.Duration(partition+1) * time.Millisecond) {
					for _, r := range f.rigs { // Clients with stale metadata ask every node.
						got, err := r.position("g", TopicPartition{"a", partition})
						if err == nil && max(got.Offset, 0) < last.Load() {
							t.Errorf("partition %d went back from %d to %d", partition, last.Load(), got.Offset)
						}
						switch err := r.commit("g", member, at("a", partition, last.Load()+1)); {
						case err == nil:
							last.Add(1)
						case !errors.Is(err, ErrNotCoordinator):
							t.Errorf("a planned move gave %v", err)
						}
					}
				}
			})
		}
		for move := range int32(12) {
			f.moveTo(move%3 + 1)
			goal := acknowledged[0].Load() + 2
			f.Await("more commits", func() bool { return acknowledged[0].Load() >= goal })
		}
	})
}
