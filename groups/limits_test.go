package groups

import (
	"bytes"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/picokafka/picokafka/broker"
)

func TestEachPartitionOfACommitFailsAlone(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		largest, larger := at("a", 0, 1), at("a", 1, 2)
		largest.Metadata, larger.Metadata = strings.Repeat("x", maxOffsetMetadataBytes), strings.Repeat("x", maxOffsetMetadataBytes+1)
		errs := r.Commit(t.Context(), "g", CommitRequest{Caller: outsider, Offsets: []OffsetCommit{
			largest, larger, at("a", 3, 3), at("a", 4, 4), at("a", -1, 5), at("c", 0, 6),
		}})
		for i, want := range []error{nil, ErrMetadataTooLarge, nil, broker.ErrNoPartition, broker.ErrNoPartition, broker.ErrNoTopic} {
			r.want(errs[i], want)
		}
		r.wantOffsets("g", "a0=1 a3=3")

		r.want(r.commit("g", outsider, slices.Repeat([]OffsetCommit{largest}, maxCommitBytes/maxOffsetMetadataBytes)...), ErrCommitTooLarge)
	})
}

func TestGroupIDs(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		longest := strings.Repeat("g", maxGroupIDBytes)
		r.want(r.commit(longest, outsider, at("a", 0, 1)), nil)
		r.want(r.commit(longest+"g", outsider, at("a", 0, 1)), ErrInvalidGroupID)
		_, err := r.Find(t.Context(), longest+"g")
		r.want(err, ErrInvalidGroupID)

		r.want(r.commit("", outsider, at("a", 0, 1)), nil)
		r.want(<-r.beginJoin(t.Context(), "", consumerOf("a")), ErrInvalidGroupID)
	})
}

func TestTooManyGroups(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		var log bytes.Buffer
		r.Close()
		r.Coordinator = start(r.fake, Config{MaxGroups: 2, Logger: slog.New(slog.NewTextHandler(&log, nil))})

		// Refused requests leave no group behind.
		r.want(<-r.beginJoin(t.Context(), "x", JoinRequest{}), ErrSessionTimeout)
		r.want(r.commit("y", Caller{MemberID: "m", Generation: 1}, at("a", 0, 1)), ErrNoGroup)
		r.want(r.Heartbeat(t.Context(), "z", outsider), ErrUnknownMember)

		r.form("g", consumerOf("a"))
		r.want(r.commit("h", outsider, at("a", 0, 1)), nil)
		r.want(r.commit("i", outsider, at("a", 0, 1)), ErrTooManyGroups)
		r.want(<-r.beginJoin(t.Context(), "i", consumerOf("a")), ErrTooManyGroups)
		if strings.Count(log.String(), "limit is 2") != 1 {
			t.Fatalf("want one warning that names the limit, got:\n%s", &log)
		}
		r.want(r.commit("h", outsider, at("a", 0, 2)), nil)
		r.want(r.Delete(t.Context(), "h")[0], nil)
		r.form("i", consumerOf("a"))

		// A lower limit loses no group.
		r.close()
		r.Coordinator = start(r.fake, Config{MaxGroups: 1})
		r.wantListing("g:Stable i:Stable")
	})
}

func TestMemberMemoryIsSharedByAllGroups(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		member := r.form("g", consumerOf("a"))
		r.memberBytes.limit = int(r.memberBytes.used.Load())
		r.want(<-r.beginJoin(t.Context(), "h", consumerOf("a")), ErrNoRoom)
		r.want(r.leave("g", member), nil)
		r.form("h", consumerOf("a"))
	})
}

func TestWhenOffsetMemoryIsFullOldOffsetsStillAdvance(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		r.offsetBytes.limit = offsetOverhead
		r.want(r.commit("g", outsider, at("a", 0, 1)), nil)
		r.want(r.commit("g", outsider, at("a", 1, 1)), ErrCommitTooLarge)
		r.want(r.commit("g", outsider, at("a", 0, 2)), nil)
	})
}

func TestAFullQueuePushesBack(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.queuedBytes.limit = 1
		r.fake.set(holdAppends)
		first := r.beginCommit("g", at("a", 0, 1))
		r.want(r.commit("g", outsider, at("a", 0, 2)), ErrUnavailable)
		r.want(r.Delete(t.Context(), "g")[0], ErrUnavailable)
		r.fake.heal()
		r.want(<-first, nil)
		r.want(r.commit("g", outsider, at("a", 0, 3)), nil)
	})
}
