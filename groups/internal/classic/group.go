// Package classic is Kafka's classic rebalance protocol (JoinGroup, SyncGroup,
// Heartbeat, LeaveGroup) for one group, as a pure state machine. The caller
// supplies the time and fresh ids, and after each call delivers the Output and
// arranges for Tick to run at Wake.
//
//	          join                 all joined, or timeout
//	Empty -----------> Preparing -------------------------> Completing
//	  ^                 |  ^  ^     join, leave, expiry       |   |
//	  +-----------------+  |  +-------------------------------+   | the assignment
//	    no member left     |        join, leave, expiry           v is saved
//	                       +---------------------------------- Stable
//
// Invariants:
//   - Every ticket gets exactly one Reply.
//   - An assignment, or the new id of a static member that returns without a
//     rebalance, is handed out only after Saved has confirmed a Snapshot that
//     holds it. An id given in a rebalance is saved with the assignment.
//   - All members share at least one protocol, and an instance id names at most
//     one member.
//   - A member is waiting for a reply, or its session is running. Every wait
//     ends at a deadline.
//   - Request bytes are copied on the way in and never changed afterwards, so
//     replies and snapshots share them.
package classic

import (
	"slices"
	"time"
)

// State is the phase of a group.
type State uint8

// The states of a group. Dead describes a group that does not exist.
const (
	Empty State = iota
	Preparing
	Completing
	Stable
	Dead
)

// String returns Kafka's name for the state.
func (s State) String() string {
	return [...]string{"Empty", "PreparingRebalance", "CompletingRebalance", "Stable", "Dead"}[s]
}

// Config is what all groups have in common.
type Config struct {
	// InitialDelay is how long an empty group waits for more members.
	InitialDelay time.Duration
	// SaveTimeout is how long a reply waits for Saved before it is ErrNotSaved.
	SaveTimeout time.Duration
	// NewID returns a string that it has never returned before.
	NewID func() string
}

// Ticket pairs a Join or a Sync with its Reply. It is never zero.
type Ticket uint64

// Call is the context of one Join or Sync.
type Call struct {
	Now    time.Time
	Ticket Ticket
	// Room is how much Bytes may grow.
	Room int
}

// Caller is who a request claims to come from.
type Caller struct {
	MemberID   string
	InstanceID string // "" unless the member is static
	Generation int32
}

// Anonymous reports a caller that does not claim to be a member.
func (c Caller) Anonymous() bool { return c.Generation < 0 && c.MemberID == "" && c.InstanceID == "" }

// Reply answers a Join or a Sync.
type Reply struct {
	Ticket Ticket
	Err    error
	Join   JoinResult
	Sync   SyncResult
}

// Output is the work that calls have left for the caller.
type Output struct {
	Replies []Reply
	// Save, if not nil, is to be made durable and then confirmed with Saved.
	// It supersedes every earlier one.
	Save   *Snapshot
	Serial uint64
	// Cause says what began the rebalance that led to Save.
	Cause string
}

// Group is the membership of one group. It is not safe for concurrent use.
type Group struct {
	config *Config

	state        State
	generation   int32
	protocolType string
	protocol     string // chosen for this generation
	leader       string
	emptySince   time.Time
	cause        string // of the latest rebalance

	roster roster

	// phaseEnd is when the join phase ends, or by when members must have synced.
	phaseEnd time.Time
	// gatherEnd is set in the join phase of a group that was empty. Each
	// newcomer puts phaseEnd off, but never past it.
	gatherEnd time.Time
	newcomers bool

	serial     uint64    // of the latest snapshot
	assignedIn uint64    // the snapshot that holds this generation's assignment, or 0
	saveBy     time.Time // when replies that wait for Saved give up

	wake   time.Time // no deadline is earlier
	output Output
}

// New returns an empty group at generation 0.
func New(config *Config) *Group { return &Group{config: config} }

// State returns the group's phase.
func (g *Group) State() State { return g.state }

// ProtocolType returns the kind of client in the group, or "" if none ever joined.
func (g *Group) ProtocolType() string { return g.protocolType }

// Size returns the number of members.
func (g *Group) Size() int { return len(g.roster.members) }

// Deserted reports whether the group has no member and expects none.
func (g *Group) Deserted() bool { return g.Size() == 0 && len(g.roster.pending) == 0 }

// Bytes returns the memory that members and pending ids take.
func (g *Group) Bytes() int { return g.roster.bytes }

// TakeOutput returns the work gathered since it was last called.
func (g *Group) TakeOutput() Output {
	output := g.output
	g.output = Output{}
	return output
}

// Heartbeat keeps the caller's session alive, and tells it of a rebalance.
func (g *Group) Heartbeat(now time.Time, caller Caller) error {
	m, err := g.current(caller)
	if err != nil {
		return err
	}
	g.touch(now, m)
	if g.state == Preparing {
		return ErrRebalancing
	}
	return nil
}

// AdmitCommit decides whether caller may commit offsets. A member's commit
// counts as a heartbeat.
func (g *Group) AdmitCommit(now time.Time, caller Caller) error {
	if caller.Generation < 0 && g.state == Empty {
		return nil // A standalone consumer or an admin tool.
	}
	m, err := g.current(caller)
	if err != nil {
		return err
	}
	if g.state == Completing {
		return ErrRebalancing // It has the new generation but not its partitions.
	}
	g.touch(now, m)
	return nil
}

// AdmitTransaction decides whether caller may commit offsets in a transaction.
// Older producers do not know their consumer, and are fenced only as producers.
func (g *Group) AdmitTransaction(caller Caller) error {
	if caller.Anonymous() || caller.Generation < 0 && g.state == Empty {
		return nil
	}
	_, err := g.current(caller)
	return err
}

// Dissolve sends all who wait to join again. The group must not be used afterwards.
func (g *Group) Dissolve(now time.Time) {
	for _, m := range g.roster.members {
		g.failWaits(now, m, ErrRebalancing)
	}
}

// Hold suspends a member's session until release restarts it. The member's
// heartbeats may be queued behind the request that is waiting.
func (g *Group) Hold(memberID string) (release func(now time.Time)) {
	m := g.roster.byID[memberID]
	if m == nil {
		return func(time.Time) {}
	}
	m.holds++
	return func(now time.Time) {
		m.holds--
		g.touch(now, m)
	}
}

// Leave removes members and returns an error, or nil, for each. A static member
// may be named by its instance id alone. Generations are ignored.
func (g *Group) Leave(now time.Time, leavers []Caller) []error {
	errs := make([]error, len(leavers))
	var left []*member
	for i, leaver := range leavers {
		if g.roster.dropPending(leaver.MemberID) {
			continue
		}
		if m := g.roster.byInstance[leaver.InstanceID]; m != nil && leaver.MemberID == "" {
			leaver.MemberID = m.ID
		}
		var m *member
		if m, errs[i] = g.roster.find(leaver.MemberID, leaver.InstanceID); m != nil {
			g.evict(now, m)
			left = append(left, m)
		}
	}
	if len(left) > 0 {
		g.rebalance(now, left[0].ID+" left")
	} else {
		g.endJoinIfReady(now)
	}
	return errs
}

// Abandon tells the group that nobody waits for ticket any more. A client that
// hangs up before its first generation is forgotten, so that it is given no
// partitions. Any other member keeps its place until its session ends.
func (g *Group) Abandon(now time.Time, ticket Ticket) {
	i := slices.IndexFunc(g.roster.members, func(m *member) bool { return m.joining == ticket })
	if i >= 0 && g.roster.members[i].newcomer {
		g.evict(now, g.roster.members[i])
		g.endJoinIfReady(now)
	}
}

// current returns the member that caller names, if it is of this generation.
func (g *Group) current(caller Caller) (*member, error) {
	m, err := g.roster.find(caller.MemberID, caller.InstanceID)
	if err != nil {
		return nil, err
	}
	if caller.Generation != g.generation {
		return nil, ErrIllegalGeneration
	}
	return m, nil
}

func (g *Group) evict(now time.Time, m *member) {
	g.failWaits(now, m, ErrUnknownMember)
	g.roster.remove(m)
}

func (g *Group) reply(r Reply) { g.output.Replies = append(g.output.Replies, r) }

// answerJoin ends m's wait for a join, if it has one, and restarts its session.
func (g *Group) answerJoin(now time.Time, m *member, result JoinResult, err error) {
	if m.joining != 0 {
		g.reply(Reply{Ticket: m.joining, Join: result, Err: err})
		g.roster.setJoining(m, 0)
		g.touch(now, m)
	}
}

// answerSync ends m's wait for a sync, if it has one, and restarts its session.
func (g *Group) answerSync(now time.Time, m *member, result SyncResult, err error) {
	if m.syncing != 0 {
		g.reply(Reply{Ticket: m.syncing, Sync: result, Err: err})
		m.syncing = 0
		g.touch(now, m)
	}
}

func (g *Group) failWaits(now time.Time, m *member, err error) {
	g.answerJoin(now, m, JoinResult{}, err)
	g.answerSync(now, m, SyncResult{}, err)
}
