package groups

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/picokafka/picokafka/groups/internal/classic"
)

// The requests and results of the classic rebalance protocol.
type (
	// Caller is who a request claims to come from.
	Caller = classic.Caller
	// Protocol is one way in which a member can work.
	Protocol = classic.Protocol
	// JoinRequest asks for a place in the next generation.
	JoinRequest = classic.JoinRequest
	// JoinResult describes a generation to one of its members.
	JoinResult = classic.JoinResult
	// Assignment is the leader's word on one member's share.
	Assignment = classic.Assignment
	// SyncRequest asks for the caller's assignment.
	SyncRequest = classic.SyncRequest
	// SyncResult is a member's share of a generation.
	SyncResult = classic.SyncResult
)

// Join adds a member to a group, or brings it into the next generation, and
// waits until that generation begins. ErrMemberIDRequired comes with the id.
func (c *Coordinator) Join(ctx context.Context, groupID string, req JoinRequest) (_ JoinResult, err error) {
	defer func() { c.warnOfLimit(groupID, err) }()
	if err := cmp.Or(requireGroupID(groupID), req.Check()); err != nil {
		return JoinResult{}, err
	}
	s, g, err := c.lockMembers(ctx, groupID, createGroup)
	if err != nil {
		return JoinResult{}, err
	}
	return s.join(ctx, g, req)
}

// join lets go of the lock.
func (s *shard) join(ctx context.Context, g *group, req JoinRequest) (result JoinResult, err error) {
	if g.consumers != nil && g.consumers.Deserted() && req.MemberID == "" {
		g.consumers, g.loggedGeneration = nil, 0 // An empty group takes the type of whoever comes.
	}
	if g.consumers == nil {
		reply := s.converse(ctx, g, func(call classic.Call) { g.members.Join(call, req) })
		return reply.Join, reply.Err
	}
	defer s.mu.Unlock()
	if g.consumers.Deserted() {
		return JoinResult{}, ErrUnknownMember
	}
	if err = s.checkBacklog(g, req.MemberID); err == nil {
		result, err = g.consumers.Join(s.consumerCall(sightOf(ctx)), req)
	}
	return result, s.conclude(ctx, g, result.MemberID, err)
}

// Sync waits until the assignment is durable and returns the caller's share.
func (c *Coordinator) Sync(ctx context.Context, groupID string, req SyncRequest) (SyncResult, error) {
	s, g, err := c.lockMembers(ctx, groupID, findGroup)
	if errors.Is(err, ErrLoading) {
		return SyncResult{}, ErrRebalancing // Clients expect ErrLoading from a join, but not here.
	}
	if err != nil {
		return SyncResult{}, err
	}
	if g.consumers == nil {
		reply := s.converse(ctx, g, func(call classic.Call) { g.members.Sync(call, req) })
		c.warnOfLimit(groupID, reply.Err)
		return reply.Sync, reply.Err
	}
	defer s.mu.Unlock()
	result, err := g.consumers.Sync(s.consumerCall(sightOf(ctx)), req)
	return result, s.conclude(ctx, g, req.MemberID, err)
}

// Heartbeat keeps a member's session alive. ErrRebalancing tells it to join again.
func (c *Coordinator) Heartbeat(ctx context.Context, groupID string, caller Caller) error {
	s, g, err := c.lockMembers(ctx, groupID, findGroup)
	if errors.Is(err, ErrLoading) {
		return nil // Clients do not expect it here, and sessions start only once loaded.
	}
	if err != nil {
		return err
	}
	defer s.mu.Unlock()
	defer s.setTimer(g) // It only moves deadlines: there is nothing else to settle.
	return g.live().Heartbeat(time.Now(), caller)
}

// Leave removes members and returns an error, or nil, for each. A static member
// may be named by its instance id alone. If that changes what is stored, Leave
// waits until it is durable.
func (c *Coordinator) Leave(ctx context.Context, groupID string, leavers []Caller) ([]error, error) {
	s, g, err := c.lockMembers(ctx, groupID, findGroup)
	if errors.Is(err, ErrUnknownMember) {
		return classic.New(&c.protocol).Leave(time.Now(), leavers), nil
	}
	if err != nil {
		return nil, err
	}
	earlier := g.saving
	errs := g.live().Leave(time.Now(), leavers)
	s.settle(g)
	saving := g.saving
	s.mu.Unlock()
	if saving != earlier {
		return errs, s.await(ctx, saving)
	}
	return errs, nil
}

// lookup is how a request comes by its group.
type lookup func(s *shard, id string) (*group, error)

func createGroup(s *shard, id string) (*group, error) { return s.admit(id) }

func findGroup(s *shard, id string) (*group, error) {
	if g := s.groups[id]; g != nil {
		return g, nil
	}
	return nil, ErrUnknownMember
}

// lockMembers returns a group with its shard locked.
func (c *Coordinator) lockMembers(ctx context.Context, groupID string, find lookup) (*shard, *group, error) {
	if err := requireGroupID(groupID); err != nil {
		return nil, nil, err
	}
	s, err := c.lockGroup(ctx, groupID)
	if err != nil {
		return nil, nil, err
	}
	g, err := find(s, groupID)
	if err != nil {
		s.mu.Unlock()
		return nil, nil, err
	}
	return s, g, nil
}

// converse makes a request of the classic protocol, lets go of the lock, and
// waits for the reply.
func (s *shard) converse(ctx context.Context, g *group, request func(classic.Call)) classic.Reply {
	s.ticket++
	ticket, replied := s.ticket, make(chan classic.Reply, 1)
	if g.waiters == nil {
		g.waiters = map[classic.Ticket]chan<- classic.Reply{}
	}
	g.waiters[ticket] = replied
	request(classic.Call{Now: time.Now(), Ticket: ticket, Room: s.c.memberBytes.room()})
	s.settle(g)
	s.mu.Unlock()

	select {
	case reply := <-replied:
		return reply
	case <-s.ctx.Done():
		return classic.Reply{Err: s.whyDropped()}
	case <-ctx.Done():
		return s.abandon(g, ticket, replied, ctx.Err())
	}
}

// abandon stops waiting for a ticket, unless its reply has come.
func (s *shard) abandon(g *group, ticket classic.Ticket, replied <-chan classic.Reply, cause error) classic.Reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(replied) > 0 {
		return <-replied
	}
	if s.holds(g) {
		g.members.Abandon(time.Now(), ticket)
		s.settle(g)
	}
	return classic.Reply{Err: unavailable(cause)}
}
