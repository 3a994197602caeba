package classic

import (
	"bytes"
	"fmt"
	"time"
)

// Assignment is the leader's word on one member's share.
type Assignment struct {
	MemberID string
	Bytes    []byte
}

// SyncRequest asks for the caller's assignment. The leader's brings everyone's.
type SyncRequest struct {
	Caller
	// ProtocolType and Protocol, if not nil, must be the group's.
	ProtocolType, Protocol *string
	Assignments            []Assignment
}

// SyncResult is a member's share of a generation.
type SyncResult struct {
	ProtocolType string
	Protocol     string
	Assignment   []byte
}

// Sync handles a SyncGroup request. Its Reply may come at once or later.
func (g *Group) Sync(call Call, req SyncRequest) {
	if err := g.sync(call, &req); err != nil {
		g.reply(Reply{Ticket: call.Ticket, Err: err})
	}
}

func (g *Group) sync(call Call, req *SyncRequest) error {
	m, err := g.current(req.Caller)
	switch {
	case err != nil:
		return err
	case !req.Expects(g.protocolType, g.protocol):
		return ErrInconsistentProtocol
	case g.state == Preparing:
		return ErrRebalancing
	}
	m.owesSync = false
	if g.state == Stable {
		g.touch(call.Now, m)
		g.reply(Reply{Ticket: call.Ticket, Sync: g.syncResult(m)})
		return nil
	}
	// A generation has one assignment: a leader that repeats itself waits for
	// its first to be saved.
	if m.ID == g.leader && g.assignedIn == 0 {
		if err := g.assign(call, req.Assignments); err != nil {
			g.rebalance(call.Now, "the assignment was refused")
			return err
		}
	}
	g.answerSync(call.Now, m, SyncResult{}, ErrRebalancing)
	m.syncing = call.Ticket
	if g.assignedIn != 0 {
		g.awaitSave(call.Now)
	}
	return nil
}

// Expects reports whether the request names this protocol, if it names any.
func (r *SyncRequest) Expects(protocolType, protocol string) bool {
	return (r.ProtocolType == nil || *r.ProtocolType == protocolType) && (r.Protocol == nil || *r.Protocol == protocol)
}

// assign takes all of the leader's assignments or none. Those for strangers are
// dropped, and a member that is left out gets an empty one.
func (g *Group) assign(call Call, assignments []Assignment) error {
	shares, growth := make(map[*member][]byte, g.Size()), 0
	for _, m := range g.roster.members {
		growth -= len(m.Assignment)
	}
	for _, a := range assignments {
		if len(a.Bytes) > MaxAssignmentBytes {
			return fmt.Errorf("%w: an assignment of %d bytes, limit %d", ErrTooLarge, len(a.Bytes), MaxAssignmentBytes)
		}
		if m := g.roster.byID[a.MemberID]; m != nil {
			growth += len(a.Bytes) - len(shares[m])
			shares[m] = a.Bytes
		}
	}
	if err := g.checkGrowth(call, growth); err != nil {
		return err
	}
	for _, m := range g.roster.members {
		g.roster.assign(m, bytes.Clone(shares[m]))
	}
	g.assignedIn = g.save()
	return nil
}

func (g *Group) syncResult(m *member) SyncResult {
	return SyncResult{ProtocolType: g.protocolType, Protocol: g.protocol, Assignment: m.Assignment}
}

// stabilize hands out the assignment, which is now durable.
func (g *Group) stabilize(now time.Time) {
	g.state = Stable
	for _, m := range g.roster.members {
		g.answerSync(now, m, g.syncResult(m), nil)
	}
}
