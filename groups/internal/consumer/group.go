// Package consumer is Kafka's consumer rebalance protocol (KIP-848) for one
// group, as a pure state machine. The caller supplies the time, the topics and
// fresh ids. After each call it stores the Changes, and arranges for Tick to run
// at Wake. It sends a reply only once all Changes so far are durable.
//
// A change of members, subscriptions or topics raises the group's epoch, and an
// assignor then computes each member's target. A member reaches its target in
// heartbeats of its own: it gives up what it loses, moves to the new epoch, and
// gains partitions as others release them. Members that speak the classic
// protocol take the same steps in joins and syncs.
//
// Invariants:
//   - A partition is assigned to, or being revoked from, at most one member.
//   - A member moves to a new epoch only when it has released all that it loses.
//   - A member is given, and told of, only topics in its Sight.
//   - A refused request changes nothing.
//   - An instance id names at most one member, and all classic members share at
//     least one protocol.
//   - A Member's slices are replaced and never changed, so Changes share them.
//     Requests are copied on the way in.
package consumer

import (
	"maps"
	"slices"
	"time"

	"github.com/picokafka/picokafka/groups/internal/classic"
)

// State is the phase of a group, by Kafka's name.
type State string

// The states of a group.
const (
	Empty       State = "Empty"
	Assigning   State = "Assigning"   // the targets are out of date
	Reconciling State = "Reconciling" // a member has not reached its target
	Stable      State = "Stable"
)

// Config is what all groups have in common.
type Config struct {
	// SessionTimeout applies to all but classic members, which bring their own.
	SessionTimeout time.Duration
	// NewID returns a string that it has never returned before.
	NewID func() string
}

// Call is the context of a request that may change the assignment.
type Call struct {
	Now    time.Time
	Topics Topics
	// Sight is that of the member which calls.
	Sight Sight
	// Room is how much Bytes may grow.
	Room int
	// Overdue, unless nil, says when to leave the trying of regular expressions
	// on new topics to the next call.
	Overdue func() bool
}

// Header is what is stored about the group as a whole.
type Header struct {
	Epoch       int32
	TargetEpoch int32  // the epoch for which the targets were computed
	TopicsHash  uint64 // of the topics from which they were
}

// Changes is what calls have left to be stored, together or not at all.
type Changes struct {
	Header  *Header // nil if unchanged
	Members []Member
	Removed []string // member ids
	// Cause says what led to new targets, or is "" if there are none.
	Cause string
	// LeftOut counts subscribed topics that the new targets have no room for.
	LeftOut int
}

// Group is the membership of one group. It is not safe for concurrent use.
type Group struct {
	config *Config
	header Header
	roster roster
	cause  string // of the earliest epoch that has no targets yet

	assignAt  time.Time // the targets are not computed again before this
	refreshAt time.Time // nor the topics looked up
	wake      time.Time // no deadline is earlier

	stored  Header // as last put in Changes
	changed map[string]bool
	changes Changes
}

// New returns an empty group. Epochs start at 1, since 0 asks to join.
func New(config *Config) *Group {
	return &Group{config: config, header: Header{Epoch: 1, TargetEpoch: 1}}
}

// Restore returns the group that was stored, with each session starting at now.
// patterns must hold every Selector that the members subscribe to.
func Restore(config *Config, now time.Time, header Header, members []Member, patterns map[Selector]*Pattern) *Group {
	g := &Group{config: config, header: header, stored: header, cause: "a change before the group was loaded"}
	for _, details := range members {
		m := g.roster.add(details, patterns[details.Selector()])
		g.touch(now, m)
		if len(m.Revoking) > 0 {
			g.expect(now, m)
		}
	}
	return g
}

// State returns the group's phase.
func (g *Group) State() State {
	switch {
	case g.Deserted():
		return Empty
	case g.header.Epoch > g.header.TargetEpoch:
		return Assigning
	}
	for _, m := range g.roster.byID {
		if !g.reconciled(m) {
			return Reconciling
		}
	}
	return Stable
}

// Size returns the number of members.
func (g *Group) Size() int { return len(g.roster.byID) }

// Deserted reports whether the group has no members.
func (g *Group) Deserted() bool { return g.Size() == 0 }

// Bytes returns the memory that members, subscriptions and assignments take.
func (g *Group) Bytes() int { return g.roster.bytes() + g.roster.partitions*partitionOverhead }

// TakeChanges returns what has changed since it was last called, or false.
func (g *Group) TakeChanges() (Changes, bool) {
	if g.header == g.stored && len(g.changed) == 0 {
		return Changes{}, false
	}
	changes := g.changes
	if g.header != g.stored {
		changes.Header = new(g.header)
	}
	for _, id := range slices.Sorted(maps.Keys(g.changed)) {
		if m := g.roster.byID[id]; m != nil {
			changes.Members = append(changes.Members, m.Member)
		} else {
			changes.Removed = append(changes.Removed, id)
		}
	}
	g.stored, g.changed, g.changes = g.header, nil, Changes{}
	return changes, true
}

func (g *Group) markChanged(id string) {
	if g.changed == nil {
		g.changed = map[string]bool{}
	}
	g.changed[id] = true
}

// update gives m new details.
func (g *Group) update(m *member, details Member, pattern *Pattern) {
	g.markChanged(m.ID)
	g.roster.update(m, details, pattern)
	g.markChanged(m.ID)
}

// raiseEpoch puts the targets out of date.
func (g *Group) raiseEpoch(cause string) {
	if g.header.Epoch == g.header.TargetEpoch {
		g.cause = cause
	}
	g.header.Epoch++
}

// evict removes members, which frees their partitions at once.
func (g *Group) evict(members []*member, why string) {
	if len(members) == 0 {
		return
	}
	for _, m := range members {
		g.roster.remove(m)
		g.markChanged(m.ID)
	}
	g.raiseEpoch(members[0].ID + " " + why)
	if g.Deserted() {
		g.header.TargetEpoch, g.header.TopicsHash = g.header.Epoch, 0
		g.roster, g.changes.Cause = roster{}, g.cause // Maps never shrink.
		g.assignAt, g.refreshAt = time.Time{}, time.Time{}
	}
}

// Leave removes members of either protocol, and returns an error, or nil, for
// each. A static member may be named by its instance id alone.
func (g *Group) Leave(_ time.Time, leavers []classic.Caller) []error {
	errs := make([]error, len(leavers))
	var left []*member
	leaving := map[*member]bool{}
	for i, leaver := range leavers {
		if m := g.roster.byInstance[leaver.InstanceID]; m != nil && leaver.MemberID == "" {
			leaver.MemberID = m.ID
		}
		var m *member
		if m, errs[i] = g.roster.find(leaver.MemberID, leaver.InstanceID); m != nil && !leaving[m] {
			left, leaving[m] = append(left, m), true
		}
	}
	g.evict(left, "left")
	return errs
}
