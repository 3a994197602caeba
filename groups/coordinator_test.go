package groups

import (
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"golang.org/x/sync/errgroup"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/brokertest"
)

// overBroker returns a rig over a real broker that has topic a.
func overBroker(t testing.TB) (*rig, *broker.Broker) {
	b := brokertest.New(t)
	createTopic(t, b, "a", 4)
	r := &rig{Coordinator: New(b, Config{}), t: t}
	t.Cleanup(r.close)
	return r, b
}

func TestARestartCausesNoRebalance(t *testing.T) {
	r, _ := overBroker(t)
	req := consumerOf("a")
	req.InstanceID, req.ClientID, req.ClientHost = "one", "client", "/127.0.0.1"
	member := r.form("g", req)
	commit := OffsetCommit{TopicPartition: TopicPartition{"a", 1}, Position: Position{Offset: 7, LeaderEpoch: 3, Metadata: "note"}}
	r.want(r.commit("g", member, commit), nil)
	before, err := r.Describe(t.Context(), "g")
	r.want(err, nil)

	r.restartAfter(0)
	r.want(r.Heartbeat(t.Context(), "g", member), nil)
	if after, err := r.Describe(t.Context(), "g"); err != nil || !reflect.DeepEqual(before, after) {
		t.Fatalf("was %+v, is %+v, %v", before, after, err)
	}
	for tp, want := range map[TopicPartition]Position{{"a", 0}: noPosition, {"a", 1}: commit.Position, {"a", 9}: noPosition, {"none", 0}: noPosition} {
		if got, err := r.position("g", tp); got != want {
			t.Fatalf("got %v, %v for %v", got, err, tp)
		}
	}

	r.want(r.leave("g", member), nil)
	r.restartAfter(0)
	r.wantListing("g:Empty")
}

func TestANamesakeTopicStartsWithoutOffsets(t *testing.T) {
	r, b := overBroker(t)
	old := createTopic(t, b, "b", 1)
	r.want(r.commit("g", outsider, at("a", 0, 1), at("b", 0, 2)), nil)
	r.want(b.DeleteTopic(t.Context(), old), nil)
	createTopic(t, b, "b", 1)
	r.wantOffsets("g", "a0=1")
	if got, err := r.position("g", TopicPartition{"b", 0}); err != nil || got != noPosition {
		t.Fatalf("got %v, %v", got, err)
	}
	r.want(r.commit("g", outsider, at("b", 0, 3)), nil)
	r.restartAfter(0)
	r.wantOffsets("g", "a0=1 b0=3")
}

func TestDeletion(t *testing.T) {
	r, b := overBroker(t)
	createTopic(t, b, "b", 1)
	member := r.form("g", consumerOf("a"))
	r.want(r.commit("g", member, at("a", 0, 1), at("b", 0, 2)), nil)

	errs, err := r.DeleteOffsets(t.Context(), "g", []TopicPartition{{"a", 0}, {"b", 0}, {"c", 0}})
	r.want(err, nil)
	for i, want := range []error{ErrSubscribed, nil, broker.ErrNoTopic} {
		r.want(errs[i], want)
	}
	r.wantOffsets("g", "a0=1")
	r.want(r.Delete(t.Context(), "g")[0], ErrNotEmpty)

	r.want(r.commit("standalone", outsider, at("a", 0, 1)), nil)
	_, err = r.DeleteOffsets(t.Context(), "standalone", []TopicPartition{{"a", 0}})
	r.want(err, nil)
	r.want(r.leave("g", member), nil)
	r.want(errors.Join(r.Delete(t.Context(), "g", "standalone")...), nil)
	r.want(r.Delete(t.Context(), "g")[0], ErrNoGroup)
	r.restartAfter(0)
	r.wantListing("")
	if reborn := r.form("g", consumerOf("a")); reborn.Generation != 1 {
		t.Fatalf("a new group starts at generation %d", reborn.Generation)
	}
	r.wantOffsets("g", "")
}

func TestAGroupWithMoreOffsetsThanFitOneWrite(t *testing.T) {
	r, b := overBroker(t)
	const partitions = 1000
	for i := range tombstonesPerWrite/partitions + 1 {
		topic := createTopic(t, b, fmt.Sprint("wide", i), partitions)
		offsets := make([]OffsetCommit, partitions)
		for p := range offsets {
			offsets[p] = at(topic.Name, int32(p), 1)
		}
		r.want(r.commit("g", outsider, offsets...), nil)
	}
	r.want(r.Delete(t.Context(), "g")[0], nil)
	r.wantListing("")
	r.restartAfter(0)
	r.wantListing("")
}

func TestConcurrentCommitsAreEachVisibleWhenAnswered(t *testing.T) {
	r, _ := overBroker(t)
	const commits = 50
	var clients errgroup.Group
	for client := range 32 {
		group, tp := fmt.Sprint(client/4), TopicPartition{"a", int32(client % 4)}
		clients.Go(func() error {
			for offset := range int64(commits) {
				if err := r.commit(group, outsider, at(tp.Topic, tp.Partition, offset)); err != nil {
					return err
				}
				if got, err := r.position(group, tp); err != nil || got.Offset != offset {
					return errors.Join(err, fmt.Errorf("committed %d, read %v", offset, got))
				}
			}
			return nil
		})
	}
	r.want(clients.Wait(), nil)
	r.restartAfter(0)
	r.wantOffsets("7", "a0=49 a1=49 a2=49 a3=49")
}

func TestIdleGroupsHaveNoGoroutines(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		before := runtime.NumGoroutine()
		for i := range 500 {
			r.form(fmt.Sprint(i), consumerOf("a"))
		}
		synctest.Wait()
		// The count takes in goroutines outside the simulation, and some on their way out.
		if added := runtime.NumGoroutine() - before; added >= broker.GroupPartitions/2 {
			t.Fatalf("%d goroutines were added", added)
		}
	})
}

func TestAStopDuringALookupLeavesNoGroupBehind(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		member := r.form("g", consumerOf("a"))
		r.fake.set(func(f *faults) { f.onLeader = func() { r.stop(ErrClosed) } })
		r.want(r.Heartbeat(t.Context(), "g", member), ErrNotCoordinator)
		r.close()
	})
}

func TestGroupsStayOnTheirPartitions(t *testing.T) {
	for group, want := range map[string]int32{"": 25, "g": 10, "console-consumer-1234": 29, "connect-cluster": 37} {
		if got := PartitionOf(group); got != want {
			t.Errorf("group %q moved from partition %d to %d", group, want, got)
		}
	}
}

func BenchmarkCommit(b *testing.B) {
	r, _ := overBroker(b)
	var clients atomic.Int32
	b.SetParallelism(32)
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		group := fmt.Sprint(clients.Add(1))
		for pb.Next() {
			if err := r.commit(group, outsider, at("a", 0, 1), at("a", 1, 1), at("a", 2, 1), at("a", 3, 1)); err != nil {
				b.Error(err)
			}
		}
	})
}

func BenchmarkHeartbeat(b *testing.B) {
	r, _ := overBroker(b)
	member := r.form("g", consumerOf("a"))
	b.ReportAllocs()
	for b.Loop() {
		if err := r.Heartbeat(b.Context(), "g", member); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkLoad replays a partition that holds 100,000 commits of four offsets.
func BenchmarkLoad(b *testing.B) {
	r, _ := overBroker(b)
	var clients errgroup.Group
	for range 100 {
		clients.Go(func() (err error) {
			for i := 0; i < 1000 && err == nil; i++ {
				err = r.commit("g", outsider, at("a", 0, 1), at("a", 1, 1), at("a", 2, 1), at("a", 3, 1))
			}
			return err
		})
	}
	r.want(clients.Wait(), nil)
	b.ReportAllocs()
	for b.Loop() {
		r.restartAfter(0)
		r.wantOffsets("g", "a0=1 a1=1 a2=1 a3=1")
	}
}
