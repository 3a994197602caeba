package consumer

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/picokafka/picokafka/groups/internal/classic"
)

// Join handles a classic member's JoinGroup. The member waits for nobody and
// never leads. Its generation is its epoch.
func (g *Group) Join(call Call, req classic.JoinRequest) (classic.JoinResult, error) {
	if err := cmp.Or(req.Check(), checkNames(req.MemberID)); err != nil {
		return classic.JoinResult{}, err
	}
	shared := func(p classic.Protocol) bool { return g.roster.protocols[p.Name] == g.roster.classics }
	if req.ProtocolType != classic.ConsumerType || !slices.ContainsFunc(req.Protocols, shared) {
		return classic.JoinResult{}, classic.ErrInconsistentProtocol
	}
	id := req.MemberID
	if id == "" {
		if id = g.config.NewID(); req.TwoStep && req.InstanceID == "" {
			return classic.JoinResult{MemberID: id}, classic.ErrMemberIDRequired
		}
	} else if req.InstanceID != "" {
		if _, err := g.roster.find(id, req.InstanceID); err != nil {
			return classic.JoinResult{}, err
		}
	}
	m, err := g.predecessor(id, req.InstanceID)
	if err != nil {
		return classic.JoinResult{}, err
	}
	next, owned, err := adopt(successor(m, id), req.Member(id))
	if err != nil {
		return classic.JoinResult{}, fmt.Errorf("%w: its subscription: %w", classic.ErrInconsistentProtocol, err)
	}
	next.Sight = call.Sight
	if m, err = g.enrol(call, m, next, nil); err != nil {
		return classic.JoinResult{}, err
	}
	g.retarget(call)
	g.reconcile(call.Now, m, Owned{Known: true, Partitions: identify(call.Topics, owned)})
	g.expect(call.Now, m) // To sync.
	return classic.JoinResult{MemberID: m.ID, Generation: m.Epoch, ProtocolType: classic.ConsumerType, Protocol: m.Protocols[0].Name}, nil
}

// adopt gives m the details of a classic member, and returns what that owns.
func adopt(m Member, from classic.Member) (Member, []TopicShare, error) {
	s, err := readSubscription(from.Protocols[0].Metadata)
	m.InstanceID, m.RackID = cmp.Or(from.InstanceID, m.InstanceID), cmp.Or(s.rack, m.RackID)
	m.ClientID, m.ClientHost = from.ClientID, from.ClientHost
	m.RebalanceTimeout, m.SessionTimeout, m.Protocols = from.RebalanceTimeout, from.SessionTimeout, from.Protocols
	m.Topics, m.Pattern, m.Assignor = sortedCopy(s.topics), "", ""
	return m, s.owned, err
}

// Sync handles a classic member's SyncGroup.
func (g *Group) Sync(call Call, req classic.SyncRequest) (classic.SyncResult, error) {
	m, err := g.currentClassic(req.Caller)
	switch {
	case err != nil:
		return classic.SyncResult{}, err
	case !req.Expects(classic.ConsumerType, m.Protocols[0].Name):
		return classic.SyncResult{}, classic.ErrInconsistentProtocol
	case m.Epoch < g.header.TargetEpoch && len(m.Revoking) == 0:
		return classic.SyncResult{}, g.recall(call.Now, m)
	}
	g.touch(call.Now, m)
	m.owesBy = time.Time{}
	return classic.SyncResult{ProtocolType: classic.ConsumerType, Protocol: m.Protocols[0].Name, Assignment: m.assignment(call)}, nil
}

// Heartbeat keeps a classic member's session alive, and tells it to join again
// whenever that would take it closer to its target.
func (g *Group) Heartbeat(now time.Time, caller classic.Caller) error {
	m, err := g.currentClassic(caller)
	if err != nil {
		return err
	}
	g.touch(now, m)
	if m.Epoch < g.header.Epoch || len(m.Revoking) > 0 || !g.reconciled(m) && len(g.freeFor(m)) > 0 {
		return g.recall(now, m)
	}
	return nil
}

// recall tells m to join again, which it must do in time.
func (g *Group) recall(now time.Time, m *member) error {
	if m.owesBy.IsZero() {
		g.expect(now, m)
	}
	return classic.ErrRebalancing
}

func (g *Group) currentClassic(caller classic.Caller) (*member, error) {
	m, err := g.roster.find(caller.MemberID, caller.InstanceID)
	switch {
	case err != nil:
		return nil, err
	case !m.IsClassic():
		return nil, classic.ErrUnknownMember
	case caller.Generation != m.Epoch:
		return nil, classic.ErrIllegalGeneration
	}
	return m, nil
}

// assignment is in the version of the member's own subscription.
func (m *member) assignment(call Call) []byte {
	r := reader{rest: m.Protocols[0].Metadata}
	return writeAssignment(r.version(), byTopic(call.Topics, call.visible(m.Assigned)))
}
