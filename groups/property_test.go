package groups

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/picokafka/picokafka/broker"
)

// TestMemoryEndsUpAsAReplayOfTheLog overlaps requests with every kind of fault.
// Once all is quiet, a restart must change nothing, nor must key compaction.
func TestMemoryEndsUpAsAReplayOfTheLog(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			r := newRig(t)
			defer r.close()
			r.fake.set(holdAppends)
			for step := range rapid.IntRange(1, 60).Draw(t, "steps") {
				group := rapid.SampledFrom(propertyGroups).Draw(t, "group")
				if rapid.Bool().Draw(t, "request") {
					begin(randomRequest(t, r, group, int64(step)))
				} else {
					randomFault(t, r)
				}
				synctest.Wait()
			}
			r.fake.heal()
			pass(time.Minute) // Every call ends, and every session.
			r.dump()          // Partitions load, and their sessions begin again.
			pass(time.Minute)

			live := r.dump()
			r.restartAfter(0)
			if replayed := r.dump(); replayed != live {
				t.Fatalf("memory held %s, the log holds %s", live, replayed)
			}
			r.fake.compact()
			r.restartAfter(0)
			if compacted := r.dump(); compacted != live {
				t.Fatalf("memory held %s, the compacted log holds %s", live, compacted)
			}
		})
	})
}

// The first two share a partition.
var propertyGroups = []string{"g", sharingAPartitionWith("g"), "h"}

func sharingAPartitionWith(group string) string {
	for i := 0; ; i++ {
		if other := fmt.Sprint(i); PartitionOf(other) == PartitionOf(group) {
			return other
		}
	}
}

func (r *rig) dump() string {
	text := r.listing()
	for _, group := range propertyGroups {
		text += fmt.Sprintf(" %s[%s]", group, r.offsets(group))
		for partition := range int32(3) {
			_, err := r.position(group, TopicPartition{"a", partition})
			text += fmt.Sprint(" ", err)
		}
	}
	return text
}

func randomRequest(t *rapid.T, r *rig, group string, offset int64) func() error {
	c, partition := r.Coordinator, rapid.Int32Range(0, 2).Draw(t, "partition")
	patience := rapid.SampledFrom([]time.Duration{time.Second, 20 * time.Second}).Draw(t, "patience")
	kind := rapid.SampledFrom([]string{"commit", "commit", "delete", "delete offsets", "consume", "consume and leave", "transact", "heartbeat"}).Draw(t, "kind")
	producer := broker.TxnProducer{ID: rapid.Int64Range(1, 2).Draw(t, "producer")}
	return func() error {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		commit := CommitRequest{Caller: outsider, Offsets: []OffsetCommit{at("a", partition, offset)}}
		switch kind {
		case "commit":
			return c.Commit(ctx, group, commit)[0]
		case "transact":
			return c.CommitInTransaction(ctx, group, producer, commit)[0]
		case "heartbeat":
			_, err := c.ConsumerHeartbeat(ctx, group, joining(fmt.Sprint(producer.ID), "a"))
			return err
		case "delete":
			return c.Delete(ctx, group)[0]
		case "delete offsets":
			_, err := c.DeleteOffsets(ctx, group, []TopicPartition{{"a", partition}})
			return err
		}
		req := consumerOf("a")
		req.SessionTimeout = 6 * time.Second
		joined, err := c.Join(ctx, group, req)
		commit.Caller = Caller{MemberID: joined.MemberID, Generation: joined.Generation}
		if err == nil {
			_, err = c.Sync(ctx, group, SyncRequest{Caller: commit.Caller})
			c.Commit(ctx, group, commit)
		}
		if kind == "consume and leave" {
			_, err = c.Leave(ctx, group, []Caller{commit.Caller})
		}
		return err
	}
}

func randomFault(t *rapid.T, r *rig) {
	switch rapid.SampledFrom([]string{"land", "land", "land", "wait", "lose", "refuse", "fill", "move", "mark"}).Draw(t, "fault") {
	case "land":
		r.fake.land(rapid.IntRange(1, 3).Draw(t, "appends"))
	case "wait":
		time.Sleep(4 * time.Second)
	case "lose":
		r.fake.loseOutcomes()
	case "refuse":
		r.fake.set(func(f *faults) {
			if f.appendErr == nil {
				f.appendErr = errInjected
			} else {
				f.appendErr = nil
			}
		})
	case "fill":
		if r.fake.get().full == nil {
			full := make(chan struct{})
			r.fake.set(func(f *faults) { f.full = full })
			time.AfterFunc(3*time.Second, func() {
				r.fake.set(func(f *faults) { f.full = nil })
				close(full)
			})
		}
	case "mark":
		r.fake.mark(rapid.SampledFrom(propertyGroups).Draw(t, "marked"), rapid.Int64Range(1, 2).Draw(t, "producer"), rapid.Bool().Draw(t, "commit"))
	case "move":
		r.fake.set(func(f *faults) { f.epoch++ })
	}
}
