package groups

import (
	"errors"
	"testing"
	"time"

	"github.com/picokafka/picokafka/broker"
)

func (r *rig) commitAs(producer broker.TxnProducer, group string, caller Caller, offsets ...OffsetCommit) error {
	return errors.Join(r.CommitInTransaction(r.t.Context(), group, producer, CommitRequest{Caller: caller, Offsets: offsets})...)
}

func (r *rig) stage(producerID int64, offsets ...OffsetCommit) {
	r.t.Helper()
	r.want(r.commitAs(broker.TxnProducer{ID: producerID}, "g", outsider, offsets...), nil)
}

// wantStable checks partition 0 of a.
func (r *rig) wantStable(offset int64, wantErr error) {
	r.t.Helper()
	if got, err := r.position("g", TopicPartition{"a", 0}); got.Offset != offset || !errors.Is(err, wantErr) {
		r.t.Fatalf("got %d, %v; want %d, %v", got.Offset, err, offset, wantErr)
	}
}

func TestOffsetsInTransactions(t *testing.T) {
	const unstable = -2
	type step func(*rig)
	stage := func(producer, offset int64) step { return func(r *rig) { r.stage(producer, at("a", 0, offset)) } }
	plain := func(offset int64) step {
		return func(r *rig) { r.want(r.commit("g", outsider, at("a", 0, offset)), nil) }
	}
	commit := func(producer int64) step { return func(r *rig) { r.fake.mark("g", producer, true) } }
	abort := func(producer int64) step { return func(r *rig) { r.fake.mark("g", producer, false) } }
	deleteGroup := func(r *rig) { r.want(r.Delete(r.t.Context(), "g")[0], nil) }

	for name, tc := range map[string]struct {
		steps []step
		want  int64
	}{
		"open":                         {[]step{plain(1), stage(7, 2)}, unstable},
		"committed":                    {[]step{plain(1), stage(7, 2), commit(7)}, 2},
		"aborted":                      {[]step{plain(1), stage(7, 2), abort(7)}, 1},
		"aborted, and another commits": {[]step{stage(7, 2), abort(7), commit(7)}, -1},
		"staged twice":                 {[]step{stage(7, 2), stage(7, 3), commit(7)}, 3},
		"another producer's marker":    {[]step{stage(7, 2), commit(8)}, unstable},
		"one of two has ended":         {[]step{stage(7, 2), stage(8, 3), commit(8)}, unstable},
		"markers in order":             {[]step{stage(7, 2), stage(8, 3), commit(7), commit(8)}, 3},
		"markers out of order":         {[]step{stage(7, 2), stage(8, 3), commit(8), commit(7)}, 3},
		"the later aborts":             {[]step{stage(7, 2), stage(8, 3), abort(8), commit(7)}, 2},
		"a plain commit comes later":   {[]step{stage(7, 2), plain(3), commit(7)}, 3},
		"and is overtaken again":       {[]step{stage(7, 2), plain(3), stage(7, 4), commit(7)}, 4},
		"the group is deleted":         {[]step{stage(7, 2), deleteGroup, commit(7)}, -1},
	} {
		for variant, between := range map[string]step{
			"live":      func(*rig) {},
			"reloaded":  func(r *rig) { r.restartAfter(0) },
			"compacted": func(r *rig) { r.close(); r.fake.compact(); r.restartAfter(0) },
		} {
			t.Run(name+"/"+variant, func(t *testing.T) {
				simulate(t, func(_ *testing.T, r *rig) {
					for _, do := range tc.steps {
						do(r)
						between(r)
					}
					if tc.want == unstable {
						r.wantStable(-1, ErrUnstable)
					} else {
						r.wantStable(tc.want, nil)
					}
				})
			})
		}
	}
}

func TestAnOpenTransactionHidesOnlyItsOwnOffsets(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		r.want(r.commit("g", outsider, at("a", 0, 1), at("a", 1, 1)), nil)
		r.stage(7, at("a", 1, 2), at("a", 2, 2))
		r.wantStable(1, nil)
		r.wantOffsets("g", "a0=1 a1=1") // To a reader that does not ask for stable ones.
		r.fake.mark("g", 7, true)
		r.wantOffsets("g", "a0=1 a1=2 a2=2")
	})
}

func TestAPartitionIsUnstableFromTheMomentACommitIsAdmitted(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		member, slow := r.form("g", consumerOf("a")), make(chan struct{})
		r.fake.set(func(f *faults) { f.slowProducers = slow })
		commit := begin(func() error { return r.commitAs(broker.TxnProducer{ID: 7}, "g", member, at("a", 0, 1)) })
		r.want(r.leave("g", member), nil) // Nor does a slow producer hold up other writes.
		r.wantStable(-1, ErrUnstable)
		close(slow)
		r.want(<-commit, nil)
		r.wantStable(-1, ErrUnstable)
	})
}

func TestARefusedProducerLeavesNothingBehind(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.form("h", consumerOf("a"))
		r.fake.set(func(f *faults) { f.producerErr = errInjected })
		r.want(r.commitAs(broker.TxnProducer{ID: 7}, "g", outsider, at("a", 0, 1)), errInjected)
		r.wantStable(-1, nil)
		if groups := r.groupCount.used.Load(); groups != 1 {
			t.Fatalf("there are %d groups", groups)
		}
	})
}

func TestWhoMayCommitInATransaction(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		callers := map[string]Caller{"classic": r.join("classic", consumerOf("a")), "consumer": r.enter("consumer", joining("x", "a")).caller()}
		for group, stale := range map[string]error{"classic": ErrIllegalGeneration, "consumer": ErrStaleEpoch} {
			member := callers[group]
			for caller, want := range map[Caller]error{
				member:   nil,
				outsider: nil,
				{MemberID: member.MemberID, Generation: member.Generation - 1}: stale,
				{MemberID: "stranger", Generation: member.Generation}:          ErrUnknownMember,
			} {
				r.want(r.commitAs(broker.TxnProducer{ID: 7}, group, caller, at("a", 0, 1)), want)
			}
		}
	})
}

func TestExpiryAndTransactions(t *testing.T) {
	t.Run("an open one keeps its group", func(t *testing.T) {
		simulate(t, func(_ *testing.T, r *rig) {
			r.want(r.commit("g", outsider, at("a", 0, 1)), nil)
			r.restartAfter(8 * day)
			r.stage(7, at("a", 0, 2))
			pass(2 * sweepInterval)
			r.fake.mark("g", 7, true)
			pass(2 * sweepInterval)
			r.wantStable(2, nil)
		})
	})
	t.Run("a tombstone that is queued goes first", func(t *testing.T) {
		simulate(t, func(_ *testing.T, r *rig) {
			other, full := sharingAPartitionWith("g"), make(chan struct{})
			r.want(r.commit("g", outsider, at("a", 0, 1)), nil)
			r.restartAfter(8 * day)
			pass(sweepInterval - time.Second)
			r.fake.set(func(f *faults) { f.full = full })
			blocker := r.beginCommit(other, at("a", 0, 1))
			pass(time.Second)
			r.fake.set(func(f *faults) { f.full = nil })
			commit := begin(func() error { return r.commitAs(broker.TxnProducer{ID: 7}, "g", outsider, at("a", 0, 2)) })
			close(full)
			r.want(errors.Join(<-blocker, <-commit), nil)
			r.fake.mark("g", 7, true)
			r.wantStable(2, nil)
		})
	})
}

// The reloaded shard never knew of the commit, and has let a new owner of the
// partition read the offset before it.
func TestACommitInATransactionThatOutlivesItsShardIsNotAcknowledged(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		member, slow := r.form("g", consumerOf("a")), make(chan struct{})
		r.fake.set(func(f *faults) { f.slowProducers = slow })
		commit := begin(func() error { return r.commitAs(broker.TxnProducer{ID: 7}, "g", member, at("a", 0, 1)) })
		r.fake.set(func(f *faults) { f.appendErr = errInjected })
		r.want(r.commit("g", member, at("a", 1, 1)), ErrUnknownOutcome)
		r.fake.heal()
		r.want(r.leave("g", member), nil)
		r.wantStable(-1, nil)
		close(slow)
		r.want(<-commit, ErrUnknownOutcome)
		r.want(r.commitAs(broker.TxnProducer{ID: 7}, "g", member, at("a", 0, 1)), ErrUnknownMember)
	})
}

func TestOpenTransactionsCannotHoldAnyAmountOfOffsets(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		r.offsetBytes.limit, r.pendingBytes.limit = offsetOverhead, offsetOverhead
		r.want(r.commit("g", outsider, at("a", 0, 1)), nil)
		r.stage(7, at("a", 0, 2))
		r.want(r.commitAs(broker.TxnProducer{ID: 8}, "g", outsider, at("a", 0, 3)), ErrUnavailable)
		r.fake.mark("g", 7, true)
		r.wantStable(2, nil)
		r.stage(8, at("a", 0, 3))
	})
}
