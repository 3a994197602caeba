package classic

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"time"
)

// JoinRequest asks for a place in the next generation.
type JoinRequest struct {
	MemberID   string // "" on a first join
	InstanceID string // "" unless the member is static
	ClientID   string
	ClientHost string
	Reason     string // the client's own words, for the log

	SessionTimeout   time.Duration
	RebalanceTimeout time.Duration // if not positive, the session timeout
	ProtocolType     string
	Protocols        []Protocol

	// TwoStep says that the client understands ErrMemberIDRequired.
	TwoStep bool
	// CanSkipAssignment says that the client understands JoinResult.SkipAssignment.
	CanSkipAssignment bool
}

// JoinResult describes a generation to one of its members. With
// ErrMemberIDRequired it holds MemberID alone.
type JoinResult struct {
	MemberID     string
	Generation   int32
	ProtocolType string
	Protocol     string
	Leader       string
	// SkipAssignment tells a returning leader that the assignment stands.
	SkipAssignment bool
	// Members is empty except for the leader.
	Members []MemberSummary
}

// Join handles a JoinGroup request. Its Reply may come at once or later.
func (g *Group) Join(call Call, req JoinRequest) {
	if err := g.join(call, &req); err != nil {
		g.reply(Reply{Ticket: call.Ticket, Err: err})
	}
}

func (g *Group) join(call Call, req *JoinRequest) error {
	if err := req.Check(); err != nil {
		return err
	}
	_, pending := g.roster.pending[req.MemberID]
	switch {
	case req.MemberID != "" && g.Deserted():
		return ErrUnknownMember
	case !g.accepts(req):
		return ErrInconsistentProtocol
	case pending && req.InstanceID == "":
		return g.admit(call, req, req.MemberID)
	case req.MemberID != "":
		return g.rejoin(call, req)
	case g.roster.byInstance[req.InstanceID] != nil:
		return g.replaceStatic(call, req)
	case req.InstanceID == "" && req.TwoStep:
		return g.offerID(call, req)
	default:
		return g.admit(call, req, g.newMemberID(req))
	}
}

func (g *Group) accepts(req *JoinRequest) bool {
	if g.state == Empty {
		return req.ProtocolType != "" && len(req.Protocols) > 0
	}
	return req.ProtocolType == g.protocolType && slices.ContainsFunc(req.Protocols, g.roster.shared)
}

func (g *Group) newMemberID(req *JoinRequest) string {
	if req.InstanceID != "" {
		return shorten(req.InstanceID) + "-" + g.config.NewID()
	}
	return shorten(req.ClientID) + "-" + g.config.NewID()
}

// offerID names a client before it becomes a member, so that its retries do not
// each add one.
func (g *Group) offerID(call Call, req *JoinRequest) error {
	if err := g.checkSeat(); err != nil {
		return err
	}
	if len(g.roster.pending) >= MaxPendingIDs {
		return fmt.Errorf("%w: %d member ids are handed out and unused", ErrGroupFull, MaxPendingIDs)
	}
	id := g.newMemberID(req)
	if err := g.checkGrowth(call, pendingSize(id)); err != nil {
		return err
	}
	g.roster.addPending(id, g.schedule(call.Now.Add(req.SessionTimeout)))
	g.reply(Reply{Ticket: call.Ticket, Err: ErrMemberIDRequired, Join: JoinResult{MemberID: id}})
	return nil
}

func (g *Group) checkSeat() error {
	if g.Size() >= MaxMembers {
		return fmt.Errorf("%w: it has %d members", ErrGroupFull, MaxMembers)
	}
	return nil
}

func (g *Group) admit(call Call, req *JoinRequest, id string) error {
	// A refused client must not hold up the rebalance with its pending id.
	g.roster.dropPending(id)
	defer g.endJoinIfReady(call.Now)

	if err := g.checkSeat(); err != nil {
		return err
	}
	details := req.Member(strings.Clone(id))
	if err := g.checkGrowth(call, details.size()); err != nil {
		return err
	}
	if g.state == Empty {
		g.protocolType = strings.Clone(req.ProtocolType)
	}
	m := g.roster.add(details)
	m.newcomer = true
	g.newcomers = true
	g.roster.setJoining(m, call.Ticket)
	g.rebalance(call.Now, req.cause(m.ID+" joined"))
	return nil
}

func (g *Group) rejoin(call Call, req *JoinRequest) error {
	m, err := g.roster.find(req.MemberID, req.InstanceID)
	if err != nil {
		return err
	}
	details := req.Member(m.ID)
	details.InstanceID, details.Assignment = m.InstanceID, m.Assignment

	// An unchanged member has only missed its reply. But a stable group's
	// leader rejoins because it sees a reason to assign again.
	settled := g.state == Completing || g.state == Stable && m.ID != g.leader
	if settled && sameProtocols(m.Protocols, details.Protocols) {
		g.touch(call.Now, m)
		g.reply(Reply{Ticket: call.Ticket, Join: g.joinResult(m)})
		return nil
	}
	if err := g.checkGrowth(call, details.size()-m.size()); err != nil {
		return err
	}
	g.failWaits(call.Now, m, ErrRebalancing)
	g.roster.update(m, details)
	g.roster.setJoining(m, call.Ticket)
	g.rebalance(call.Now, req.cause(m.ID+" rejoined"))
	return nil
}

// replaceStatic gives a restarted static member its predecessor's place under
// a new id, which fences the predecessor.
func (g *Group) replaceStatic(call Call, req *JoinRequest) error {
	m := g.roster.byInstance[req.InstanceID]
	details := req.Member(g.newMemberID(req))
	details.Assignment = m.Assignment
	if err := g.checkGrowth(call, details.size()-m.size()); err != nil {
		return err
	}
	formerLeader := g.leader
	if g.leader == m.ID {
		g.leader = details.ID
	}
	g.failWaits(call.Now, m, ErrFencedInstance)
	g.roster.update(m, details)
	g.roster.setJoining(m, call.Ticket)

	// In Completing the leader is assigning to the old id, so it must start again.
	if g.state != Stable || g.roster.electProtocol() != g.protocol {
		g.rebalance(call.Now, req.cause(m.ID+" returned"))
		return nil
	}
	m.heldResult = g.joinResult(m)
	if req.CanSkipAssignment {
		m.heldResult.SkipAssignment = m.ID == g.leader
	} else {
		// An older client would compute an assignment that nobody receives,
		// so it is not told that it leads.
		m.heldResult.Leader, m.heldResult.Members = formerLeader, nil
	}
	m.returnedIn = g.save()
	g.awaitSave(call.Now)
	return nil
}

func (g *Group) joinResult(m *member) JoinResult {
	result := JoinResult{
		MemberID:     m.ID,
		Generation:   g.generation,
		ProtocolType: g.protocolType,
		Protocol:     g.protocol,
		Leader:       g.leader,
	}
	if m.ID == g.leader {
		result.Members = g.summaries()
		for i, m := range g.roster.members {
			result.Members[i].Metadata = m.metadata(g.protocol)
		}
	}
	return result
}

// Member copies what a group keeps of the request.
func (r *JoinRequest) Member(id string) Member {
	m := Member{
		ID:               id,
		InstanceID:       strings.Clone(r.InstanceID),
		ClientID:         strings.Clone(r.ClientID),
		ClientHost:       strings.Clone(r.ClientHost),
		SessionTimeout:   r.SessionTimeout,
		RebalanceTimeout: r.RebalanceTimeout,
	}
	if m.RebalanceTimeout <= 0 {
		m.RebalanceTimeout = m.SessionTimeout
	}
	for _, p := range r.Protocols {
		if !slices.ContainsFunc(m.Protocols, func(kept Protocol) bool { return kept.Name == p.Name }) {
			m.Protocols = append(m.Protocols, Protocol{Name: strings.Clone(p.Name), Metadata: bytes.Clone(p.Metadata)})
		}
	}
	return m
}

func (r *JoinRequest) cause(event string) string {
	if r.Reason == "" {
		return event
	}
	return event + ": " + shorten(r.Reason)
}

// shorten returns valid UTF-8, which a client can send back unchanged.
func shorten(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxQuotedBytes)], "")
}
