package consumer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/picokafka/picokafka/groups/internal/classic"
)

// The epochs with a meaning of their own.
const (
	JoinEpoch  = 0
	LeaveEpoch = -1
	// AwayEpoch is that of a static member which has stopped. It keeps its
	// partitions, for a successor, until its session ends.
	AwayEpoch = -2
)

// Request is a heartbeat. What is nil or empty is as it was in the last one.
type Request struct {
	MemberID   string // may be "" in a join, to be given one
	Epoch      int32
	InstanceID string
	RackID     string
	ClientID   string
	ClientHost string

	RebalanceTimeout time.Duration // negative if unchanged
	Topics           []string      // empty but not nil for none
	Pattern          *string       // "" for none
	Assignor         *string
	Owned            Owned
}

// Result answers a heartbeat.
type Result struct {
	MemberID string
	Epoch    int32
	// Assigned is what the member may read, sorted, or nil if it knows that.
	Assigned []Partition
}

// Check refuses a request that no group could accept.
func (r *Request) Check() error {
	var fault string
	switch joining := r.Epoch == JoinEpoch; {
	case r.Epoch < AwayEpoch:
		fault = fmt.Sprintf("%d is not a member epoch", r.Epoch)
	case r.Epoch == AwayEpoch && r.InstanceID == "":
		fault = "only a member with an instance id can leave for a while"
	case r.MemberID == "" && !joining && r.Epoch != AwayEpoch:
		fault = "the member id is empty"
	case joining && r.RebalanceTimeout < 0:
		fault = "a join must give the rebalance timeout"
	case joining && !r.Owned.within(nil):
		fault = "a join must give an empty list of owned partitions"
	case joining && r.Topics == nil && r.Pattern == nil:
		fault = "a join must give topic names or a regular expression"
	}
	if fault != "" {
		return fmt.Errorf("%w: %s", ErrInvalidRequest, fault)
	}
	if r.Assignor != nil && assignors[*r.Assignor] == nil {
		return fmt.Errorf("%w: %.64q is neither %s nor %s", ErrUnknownAssignor, *r.Assignor, uniformAssignor, rangeAssignor)
	}
	return cmp.Or(checkNames(r.MemberID, r.InstanceID, r.RackID), checkNames(r.Topics...))
}

// full reports a request that says everything, as after an error.
func (r *Request) full() bool {
	return r.RebalanceTimeout >= 0 && (r.Topics != nil || r.Pattern != nil) && r.Owned.Known
}

// ConsumerHeartbeat handles a request that has passed Check. If Lacks
// reports a Selector for it, pattern must be made from that.
func (g *Group) ConsumerHeartbeat(call Call, req Request, pattern *Pattern) (Result, error) {
	if req.Epoch < JoinEpoch {
		return Result{MemberID: req.MemberID, Epoch: req.Epoch}, g.depart(&req)
	}
	if req.MemberID == "" {
		req.MemberID = g.config.NewID()
	}
	m, err := g.sender(&req)
	if err != nil {
		return Result{}, err
	}
	next := req.applyTo(successor(m, req.MemberID))
	next.Sight = call.Sight
	resubscribed := m != nil && !m.sameSubscription(&next)
	if m, err = g.enrol(call, m, next, pattern); err != nil {
		return Result{}, err
	}
	g.retarget(call)
	changed := g.reconcile(call.Now, m, req.Owned)
	if resubscribed && len(m.Revoking) > 0 {
		changed = g.revokeUnsubscribed(call.Topics, m) || changed
	}
	if len(m.Revoking) == 0 {
		m.owesBy = time.Time{} // It may have been a classic member.
	}
	result := Result{MemberID: m.ID, Epoch: m.Epoch}
	if changed || req.full() {
		result.Assigned = call.visible(m.Assigned)
	}
	return result, nil
}

// Lacks returns the Selector that a heartbeat needs, unless the group, which may be nil,
// has it compiled. One with no expression needs one if its member's token has changed.
func (g *Group) Lacks(req *Request, sight Sight) (needed Selector, lacks bool) {
	needed.Sight = sight
	if req.Pattern != nil {
		needed.Expression = *req.Pattern
	} else if g != nil {
		if m, _ := g.sender(req); m != nil {
			needed.Expression = m.Pattern
		}
	}
	return needed, req.Epoch >= JoinEpoch && needed.Expression != "" && (g == nil || !g.knows(needed))
}

// sender returns the member that req comes from or replaces, or nil for a newcomer.
func (g *Group) sender(req *Request) (*member, error) {
	if req.Epoch == JoinEpoch {
		m := g.roster.byInstance[req.InstanceID]
		if m != nil && m.ID != req.MemberID && m.Epoch != AwayEpoch && !m.IsClassic() {
			return nil, ErrUnreleasedInstance
		}
		return g.predecessor(req.MemberID, req.InstanceID)
	}
	m, err := g.roster.find(req.MemberID, req.InstanceID)
	if err != nil {
		return nil, err
	}
	missedReply := req.Epoch < m.Epoch && req.Epoch == m.PreviousEpoch && req.Owned.within(m.Assigned)
	if req.Epoch != m.Epoch && !missedReply {
		return nil, fmt.Errorf("%w: its epoch is %d, not %d", ErrFencedEpoch, m.Epoch, req.Epoch)
	}
	return m, nil
}

// predecessor returns the member whose place a joiner takes, if there is one.
func (g *Group) predecessor(memberID, instanceID string) (*member, error) {
	byID, byInstance := g.roster.byID[memberID], g.roster.byInstance[instanceID]
	if byID != nil && byInstance != nil && byID != byInstance {
		return nil, classic.ErrFencedInstance
	}
	return cmp.Or(byInstance, byID), nil
}

// successor returns the details that a sender with this id starts from.
func successor(m *member, id string) Member {
	if m == nil {
		return Member{ID: strings.Clone(id)}
	}
	next := m.Member
	if next.ID != id || next.Epoch == AwayEpoch {
		next.ID, next.Epoch, next.PreviousEpoch = strings.Clone(id), JoinEpoch, JoinEpoch
	}
	return next
}

func (r *Request) applyTo(m Member) Member {
	setText(&m.InstanceID, cmp.Or(r.InstanceID, m.InstanceID))
	setText(&m.RackID, cmp.Or(r.RackID, m.RackID))
	setText(&m.ClientID, r.ClientID)
	setText(&m.ClientHost, r.ClientHost)
	if r.RebalanceTimeout >= 0 {
		m.RebalanceTimeout = r.RebalanceTimeout
	}
	if r.Topics != nil {
		m.Topics = sortedCopy(r.Topics)
	}
	if r.Pattern != nil {
		setText(&m.Pattern, *r.Pattern)
	}
	if r.Assignor != nil {
		setText(&m.Assignor, *r.Assignor)
	}
	m.Protocols, m.SessionTimeout = nil, 0
	return m
}

// setText copies text only if it is new.
func setText(field *string, text string) {
	if *field != text {
		*field = strings.Clone(text)
	}
}

func sortedCopy(names []string) []string {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	copies := make([]string, len(names))
	for i, name := range names {
		copies[i] = strings.Clone(name)
	}
	return copies
}

// enrol puts next in the place of m, which may be nil, and restarts its session.
func (g *Group) enrol(call Call, m *member, next Member, pattern *Pattern) (*member, error) {
	if m != nil && m.sameDetails(&next) {
		g.touch(call.Now, m)
		return m, nil
	}
	before := &Member{}
	if m != nil {
		before = &m.Member
	}
	resubscribed, assignor := !before.sameSubscription(&next), g.assignor()
	err := g.checkRoom(call, m, &next, pattern)
	if err == nil && resubscribed {
		err = checkSubscription(call.Topics, next.Topics)
	}
	if err == nil && next.Pattern != "" && !g.knows(next.Selector()) {
		err = pattern.check(call.Topics)
	}
	if err != nil {
		return nil, err
	}
	event := " changed its subscription"
	if m == nil {
		m, event = g.roster.add(next, pattern), " joined"
		g.markChanged(m.ID)
	} else {
		g.update(m, next, pattern)
	}
	if resubscribed || assignor != g.assignor() {
		g.raiseEpoch(m.ID + event)
	}
	g.touch(call.Now, m)
	return m, nil
}

func (g *Group) depart(req *Request) error {
	m, err := g.roster.find(req.MemberID, req.InstanceID)
	if err != nil {
		return err
	}
	if req.Epoch == LeaveEpoch {
		g.evict([]*member{m}, "left")
		return nil
	}
	// It has stopped reading. Its successor starts from epoch 0.
	kept := slices.Clone(m.Assigned)
	for i := range kept {
		kept[i].Since = JoinEpoch
	}
	g.setHeld(m, kept, nil)
	m.Epoch, m.owesBy = AwayEpoch, time.Time{}
	return nil
}
