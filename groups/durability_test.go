package groups

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picokafka/picokafka/groups/internal/record"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/batch"
	"github.com/picokafka/picokafka/storage/codec"
)

func TestACommitIsAnsweredAndVisibleOnlyOnceDurable(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		r.fake.set(holdAppends)
		first, second := r.beginCommit("g", at("a", 0, 1)), r.beginCommit("g", at("a", 0, 2))
		r.wantWaiting(first, second)
		r.wantOffsets("g", "")
		r.wantListing("")

		r.fake.land(1)
		r.want(<-first, nil)
		r.wantWaiting(second)
		r.wantOffsets("g", "a0=1")

		r.fake.land(1)
		r.want(<-second, nil)
		r.wantOffsets("g", "a0=2")
	})
}

func TestWritesDoNotWaitForEachOther(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.fake.set(holdAppends)
		var commits []<-chan error
		for i := range 200 { // More groups than partitions.
			commits = append(commits, r.beginCommit(fmt.Sprint(i), at("a", 0, 1)))
		}
		if got := r.fake.flights(); got != len(commits) {
			t.Fatalf("%d of %d commits reached the log", got, len(commits))
		}
		r.fake.heal()
		for _, done := range commits {
			r.want(<-done, nil)
		}
	})
}

func TestHeartbeatsDoNotWaitForAFullLog(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		member, full := r.form("g", consumerOf("a")), make(chan struct{})
		r.fake.set(func(f *faults) { f.full = full })
		commit := begin(func() error { return r.commit("g", member, at("a", 0, 1)) })
		r.want(r.Heartbeat(t.Context(), "g", member), nil)
		r.wantWaiting(commit)
		close(full)
		r.want(<-commit, nil)
	})
}

func TestASessionDoesNotRunWhileItsCommitWaits(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		req := consumerOf("a")
		req.SessionTimeout = storageTimeout - 2*time.Second
		member := r.form("g", req)
		r.fake.set(holdAppends)
		r.want(r.commit("g", member, at("a", 0, 1)), ErrUnknownOutcome)
		pass(req.SessionTimeout - time.Second)
		r.wantListing("g:Stable")
		pass(time.Second)
		r.wantListing("g:Empty")
	})
}

func TestAnAssignmentIsHandedOutOnlyOnceDurable(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		member := r.join("g", consumerOf("a"))
		r.fake.set(holdAppends)
		r.want(r.sync("g", member), ErrNotSaved)
		retry := begin(func() error { return r.sync("g", member) })
		r.wantWaiting(retry)
		r.wantListing("g:CompletingRebalance")
		r.fake.land(1)
		r.want(<-retry, nil)
		r.wantListing("g:Stable")
	})
}

func TestACommitWhoseCallerGaveUpStillTakesEffect(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		r.fake.set(holdAppends)
		r.want(r.commit("g", outsider, at("a", 0, 1)), ErrUnknownOutcome)
		r.fake.land(1)
		synctest.Wait()
		r.wantOffsets("g", "a0=1")
	})
}

func TestAWriteOfUnknownOutcomeThatLandsLate(t *testing.T) {
	lose := func(r *rig) {
		r.want(r.commit("g", outsider, at("a", 0, 1)), nil)
		r.fake.set(holdAppends)
		commit := r.beginCommit("g", at("a", 0, 2))
		r.fake.loseOutcomes()
		r.want(<-commit, ErrUnknownOutcome)
		r.wantOffsets("g", "a0=1")
	}
	t.Run("is found by the next read", func(t *testing.T) {
		simulate(t, func(_ *testing.T, r *rig) {
			lose(r)
			r.fake.land(1)
			r.wantOffsets("g", "a0=2")
		})
	})
	t.Run("is found by a write behind it", func(t *testing.T) {
		simulate(t, func(_ *testing.T, r *rig) {
			lose(r)
			commit := r.beginCommit("g", at("a", 1, 3))
			r.fake.land(2)
			r.want(<-commit, ErrUnknownOutcome)
			r.wantOffsets("g", "a0=2 a1=3")
		})
	})
}

func TestAMemberThatLandedLateUnderAClassicGroupNeverComesBack(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.fake.set(holdAppends)
		late := begin(func() error {
			_, err := r.ConsumerHeartbeat(t.Context(), "g", joining("late", "a"))
			return err
		})
		synctest.Wait()
		r.fake.loseOutcomes()
		r.want(<-late, ErrUnavailable)
		member := r.join("g", consumerOf("a"))
		synced := begin(func() error { return r.sync("g", member) })
		synctest.Wait()
		r.fake.heal()
		r.want(<-synced, ErrUnavailable)
		r.listing()
		pass(time.Hour)

		r.enter("g", joining("new", "a"))
		r.fake.compact()
		r.restartAfter(0)
		if members := r.describeConsumers("g").Members; len(members) != 1 {
			t.Fatalf("want the new member alone, got %+v", members)
		}
	})
}

func TestAFailedAppendLosesNothingThatWasAcknowledged(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		member := r.form("g", consumerOf("a"))
		r.want(r.commit("g", member, at("a", 0, 1)), nil)
		r.fake.set(func(f *faults) { f.appendErr = storage.ErrUnavailable })
		r.want(r.commit("g", member, at("a", 0, 2)), ErrUnknownOutcome)
		r.want(r.Heartbeat(t.Context(), "g", member), nil)
		r.wantOffsets("g", "a0=1")
	})
}

func TestADeletionCoversCommitsThatAreNotYetDurable(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.want(r.commit("g", outsider, at("a", 0, 1)), nil)
		r.fake.set(holdAppends)
		before := r.beginCommit("g", at("a", 1, 2))
		deletion := begin(func() error { return r.Delete(t.Context(), "g")[0] })
		after := r.beginCommit("g", at("a", 2, 3))
		r.fake.heal()
		r.want(errors.Join(<-before, <-deletion, <-after), nil)
		r.wantOffsets("g", "a2=3")
		r.restartAfter(0)
		r.wantOffsets("g", "a2=3")
	})
}

func TestMembershipWritesDoNotPileUpBehindAFullLog(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		req, full := consumerOf("a"), make(chan struct{})
		req.InstanceID = "one"
		r.form("g", req)
		r.fake.set(func(f *faults) { f.full = full })
		var last <-chan error
		for range 100 {
			last = r.beginJoin(t.Context(), "g", req)
		}
		if queued, limit := r.queuedBytes.used.Load(), 3*r.memberBytes.used.Load(); queued > limit {
			t.Fatalf("%d bytes are queued, more than %d", queued, limit)
		}
		close(full)
		r.want(<-last, nil)
	})
}

func TestOffsetReadsCatchUpFirst(t *testing.T) {
	for name, read := range map[string]func(*rig) error{
		"some": func(r *rig) error { _, err := r.position("g", TopicPartition{"a", 0}); return err },
		"all":  func(r *rig) error { _, err := r.AllOffsets(r.t.Context(), "g"); return err },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(_ *testing.T, r *rig) {
				r.want(r.commit("g", outsider, at("a", 0, 1)), nil)
				r.fake.set(func(f *faults) { f.metadataErr = errInjected })
				r.want(read(r), ErrLoading)
				r.fake.set(func(f *faults) { *f = faults{onCatchUp: func(f *faults) { f.owner = 1 }} })
				r.want(read(r), ErrNotCoordinator)
			})
		})
	}
}

func TestAPartitionMovesAwayAndBack(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		member := r.form("g", consumerOf("a"))
		waiting := r.beginJoin(t.Context(), "g", consumerOf("a"))

		r.fake.set(func(f *faults) { f.owner, f.epoch = 1, 1 })
		r.want(r.Heartbeat(t.Context(), "g", member), ErrNotCoordinator)
		r.want(<-waiting, ErrNotCoordinator)
		r.wantListing("")
		if node, err := r.Find(t.Context(), "g"); err != nil || node.ID != 1 {
			t.Fatalf("found %v, %v", node, err)
		}

		r.fake.set(func(f *faults) { f.owner, f.epoch = 0, 2 })
		r.want(r.Heartbeat(t.Context(), "g", member), nil)

		// A new epoch is a new shard even if the time away went unseen.
		waiting = r.beginJoin(t.Context(), "g", consumerOf("a"))
		r.fake.set(func(f *faults) { f.epoch = 4 })
		r.want(r.Heartbeat(t.Context(), "g", member), nil)
		r.want(<-waiting, ErrNotCoordinator)
	})
}

func TestALoadThatIsSlowOrFailsIsRetriable(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		member, slow := r.form("g", consumerOf("a")), make(chan struct{})
		r.fake.set(func(f *faults) { f.slowReads, f.readErr = slow, codec.ErrCorrupt })
		r.restartAfter(0)
		r.want(r.Heartbeat(t.Context(), "g", member), nil)
		r.want(r.sync("g", member), ErrRebalancing)
		_, err := r.List(t.Context())
		r.want(err, ErrLoading)

		close(slow)
		r.want(r.Heartbeat(t.Context(), "g", member), ErrUnavailable)
		r.fake.heal()
		r.want(r.Heartbeat(t.Context(), "g", member), ErrUnavailable)
		pass(reloadPause)
		r.want(r.Heartbeat(t.Context(), "g", member), nil)
		r.want(r.Err(), nil)
	})
}

func TestARecordFromANewerReleaseStopsTheCoordinator(t *testing.T) {
	key, _ := (&record.Record{Kind: record.KindMembership, Group: "g", Tombstone: true}).Encode()
	transactional := batch.Build(nil, 0, []batch.Record{{Key: key}})
	transactional[22] |= 0x10 // The low byte of the attributes.
	for name, stored := range map[string]batch.Batch{
		"value version":            batch.Build(nil, 0, []batch.Record{{Key: key, Value: codec.Seal(200, nil)}}),
		"a group in a transaction": transactional,
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(_ *testing.T, r *rig) {
				r.fake.logs[PartitionOf("g")] = []batch.Batch{stored}
				r.restartAfter(0)
				r.want(r.commit("g", outsider, at("a", 0, 1)), ErrNotCoordinator)
				<-r.Done()
				r.want(r.Err(), codec.ErrVersion)
			})
		})
	}
}

func TestWritesOfAnOldEpochDoNotFollowThoseOfTheNew(t *testing.T) {
	t.Run("those not yet appended are refused", func(t *testing.T) {
		simulate(t, func(_ *testing.T, r *rig) {
			full := make(chan struct{})
			r.fake.set(func(f *faults) { f.full = full })
			sent, queued := r.beginCommit("g", at("a", 0, 1)), r.beginCommit("g", at("a", 0, 2))
			r.fake.set(func(f *faults) { f.epoch++ })
			close(full)
			r.want(<-sent, ErrNotCoordinator)
			r.want(<-queued, ErrNotCoordinator)
			r.wantOffsets("g", "")
		})
	})
	t.Run("one that is being sent is waited for", func(t *testing.T) {
		simulate(t, func(_ *testing.T, r *rig) {
			full := make(chan struct{})
			r.fake.set(func(f *faults) { f.full, f.deaf = full, true })
			older := r.beginCommit("g", at("a", 0, 1))
			r.fake.set(func(f *faults) { *f = faults{epoch: 1} })
			newer := r.beginCommit("g", at("a", 0, 2))
			close(full)
			r.want(<-older, nil)
			r.want(<-newer, nil)
			synctest.Wait()
			r.wantOffsets("g", "a0=2")
		})
	})
}

func TestAJoinBehindADeletionStartsANewGroup(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.want(r.leave("g", r.form("g", consumerOf("a"))), nil)
		r.fake.set(holdAppends)
		deletion := begin(func() error { return r.Delete(t.Context(), "g")[0] })
		member := r.join("g", consumerOf("a"))
		r.fake.heal()
		r.want(errors.Join(<-deletion, r.sync("g", member)), nil)
		if member.Generation != 1 {
			t.Fatalf("it starts at generation %d", member.Generation)
		}
		r.restartAfter(0)
		r.want(r.Heartbeat(t.Context(), "g", member), nil)
	})
}

func TestMembersOutliveASlowStop(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		member := r.form("g", consumerOf("a"))
		r.fake.set(holdAppends)
		commit := begin(func() error { return r.commit("g", member, at("a", 0, 1)) })
		r.StopTimers()
		r.fake.heal()
		r.want(<-commit, nil)
		pass(2 * testSession)
		r.restartAfter(0)
		r.want(r.Heartbeat(t.Context(), "g", member), nil)
		r.wantOffsets("g", "a0=1")
	})
}

func TestCloseEndsEveryWait(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.form("g", consumerOf("a"))
		r.fake.set(func(f *faults) { f.full = make(chan struct{}) })
		join, commit := r.beginJoin(t.Context(), "g", consumerOf("a")), r.beginCommit("h", at("a", 0, 1))
		r.Close()
		r.want(<-join, ErrNotCoordinator)
		r.want(<-commit, ErrUnknownOutcome)
		_, err := r.List(t.Context())
		r.want(err, ErrNotCoordinator)
		r.want(r.Err(), ErrClosed)
	})
}

func TestANewcomerThatHangsUpIsForgotten(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.protocol.InitialDelay = 3 * time.Second
		ctx, hangUp := context.WithCancel(t.Context())
		gone, stays := r.beginJoin(ctx, "g", consumerOf("a")), r.beginJoin(t.Context(), "g", consumerOf("a"))
		hangUp()
		r.want(<-gone, ErrUnavailable)
		r.want(<-stays, nil)
		if d, err := r.Describe(t.Context(), "g"); err != nil || len(d.Members) != 1 {
			t.Fatalf("got %+v, %v", d, err)
		}
	})
}

func TestAReloadWaitsForTheWritesOfTheShardBeforeIt(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		r.fake.set(holdAppends)
		first := r.beginCommit("g", at("a", 0, 1))
		r.fake.set(func(f *faults) { f.appendErr = storage.ErrUnavailable })
		r.want(r.commit("g", outsider, at("a", 1, 2)), ErrUnknownOutcome)
		r.want(<-first, ErrUnknownOutcome)
		r.fake.set(func(f *faults) { f.appendErr = nil })
		next := r.beginCommit("g", at("a", 2, 3))
		r.fake.heal()
		r.want(<-next, nil)
		r.wantOffsets("g", "a0=1 a2=3")
	})
}

func TestAPartitionThatLeavesEndsItsWaitsAtOnce(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.form("g", consumerOf("a"))
		member := r.join("h", consumerOf("a"))
		r.fake.set(holdAppends)
		join, sync := r.beginJoin(t.Context(), "g", consumerOf("a")), begin(func() error { return r.sync("h", member) })
		commit := r.beginCommit("i", at("a", 0, 1))
		r.fake.announce(1, 1)
		if len(join) == 0 || len(sync) == 0 {
			t.Fatal("a join or a sync is still waiting")
		}
		r.want(<-join, ErrNotCoordinator)
		r.want(<-sync, ErrNotCoordinator)
		r.fake.heal()
		r.want(<-commit, nil) // It was appended, so it went along.
	})
}

func TestAPartitionThatArrivesRunsItsTimersUnasked(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		req := consumerOf("a")
		req.SessionTimeout = sweepInterval / 4
		r.form("g", req)
		r.fake.announce(1, 1)
		r.fake.announce(0, 2)
		pass(req.SessionTimeout)
		r.wantListing("g:Empty")
	})
}

func TestNotCoordinatorCatchesUpFirst(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		member := r.form("g", consumerOf("a"))
		r.fake.announce(1, 1)
		r.fake.set(func(f *faults) { f.onCatchUp = func(f *faults) { f.owner, f.epoch = 0, 2 } })
		r.want(r.Heartbeat(t.Context(), "g", member), nil)
		r.fake.announce(1, 1)
		r.wantListing("g:Stable")
	})
}
