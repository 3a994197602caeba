package groups

import (
	"errors"
	"math"
	"testing"
	"time"
)

// skip lets d pass, most of it with the coordinator down, and ends on a sweep.
func (r *rig) skip(d time.Duration) {
	r.restartAfter(d - sweepInterval)
	pass(sweepInterval)
}

const day = 24 * time.Hour

func TestAStandaloneOffsetExpiresAWeekAfterItsCommit(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.want(r.commit("g", outsider, at("a", 0, 1)), nil)
		r.skip(day)
		r.want(r.commit("g", outsider, at("a", 1, 2)), nil)
		r.skip(6*day - sweepInterval)
		r.wantOffsets("g", "a0=1 a1=2")
		pass(sweepInterval)
		r.wantOffsets("g", "a1=2")
		r.skip(day)
		r.wantListing("")
		if kept := r.fake.compact(); kept != 0 {
			t.Fatalf("%d records outlive the group", kept)
		}
	})
}

func TestOffsetsExpireAWeekAfterTheirGroupEmpties(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		member := r.form("g", consumerOf("a"))
		r.want(r.commit("g", member, at("a", 0, 1), at("b", 0, 2)), nil)
		r.skip(30 * day)
		r.wantOffsets("g", "a0=1") // No member reads b.

		r.want(r.leave("g", member), nil)
		r.skip(7*day - sweepInterval)
		r.wantOffsets("g", "a0=1")
		pass(sweepInterval)
		r.wantListing("")
		if kept := r.fake.compact(); kept != 0 {
			t.Fatalf("%d records outlive the group", kept)
		}
	})
}

func TestALiveGroupOfAnotherTypeKeepsItsOffsets(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		req := consumerOf()
		req.ProtocolType = "connect"
		r.want(r.commit("g", r.form("g", req), at("a", 0, 1)), nil)
		r.skip(30 * day)
		r.wantOffsets("g", "a0=1")
		_, err := r.DeleteOffsets(t.Context(), "g", []TopicPartition{{"a", 0}})
		r.want(err, ErrNotEmpty)
	})
}

func TestOldClientsChooseTheirOwnTimes(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		backdated := at("a", 0, 1)
		backdated.TimeMs = time.Now().Add(-6 * day).UnixMilli()
		for _, req := range []CommitRequest{
			{Caller: outsider, Offsets: []OffsetCommit{backdated}},
			{Caller: outsider, Offsets: []OffsetCommit{at("a", 1, 2)}, RetentionMs: time.Hour.Milliseconds()},
			{Caller: outsider, Offsets: []OffsetCommit{at("a", 2, 3)}, RetentionMs: math.MaxInt64},
		} {
			r.want(errors.Join(r.Commit(t.Context(), "g", req)...), nil)
		}
		r.skip(time.Hour)
		r.wantOffsets("g", "a0=1 a2=3")
		r.skip(day)
		r.wantOffsets("g", "a2=3")
		r.skip(1000 * day)
		r.wantOffsets("g", "a2=3")
	})
}

func TestExpirySparesACommitThatIsNotYetDurable(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		r.want(r.commit("g", outsider, at("a", 0, 1)), nil)
		r.restartAfter(8 * day)
		pass(sweepInterval - time.Second)
		r.fake.set(holdAppends)
		commit := r.beginCommit("g", at("a", 0, 2))
		pass(time.Second)
		r.fake.heal()
		r.want(<-commit, nil)
		pass(time.Second)
		r.wantOffsets("g", "a0=2")
	})
}

func TestADeletedTopicsOffsetsAreRemoved(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.want(r.commit("g", outsider, at("a", 0, 1), at("b", 0, 2)), nil)
		r.fake.deleteTopic("b")
		r.fake.set(func(f *faults) { f.metadataErr = errInjected })
		r.want(r.commit("g", outsider, at("b", 0, 3)), ErrUnavailable)
		r.fake.heal()
		r.wantOffsets("g", "a0=1")
		pass(sweepInterval)
		if kept := r.fake.compact(); kept != 1 {
			t.Fatalf("%d records remain", kept)
		}
	})
}

func TestMembersThatDiedWithTheBrokerExpireUnasked(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		r.form("g", consumerOf("a"))
		r.restartAfter(0)
		pass(testSession)
		r.wantListing("g:Empty")
		pass(emptyGroupRetention - sweepInterval)
		r.wantListing("g:Empty")
		pass(sweepInterval)
		r.wantListing("")
	})
}

func TestStoredTimesComeFromTheClustersClock(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		r.fake.set(func(f *faults) { f.skew = 30 * day })
		r.want(r.commit("standalone", outsider, at("a", 0, 1)), nil)
		member := r.form("g", consumerOf("a"))
		r.want(r.commit("g", member, at("a", 0, 1)), nil)
		r.skip(day)
		r.want(r.leave("g", member), nil)
		r.skip(6*day - sweepInterval)
		r.wantListing("g:Empty standalone:Empty")
		r.skip(day)
		r.wantListing("g:Empty")
		pass(sweepInterval)
		r.wantListing("")
	})
}
