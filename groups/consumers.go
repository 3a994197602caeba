package groups

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/picokafka/picokafka/groups/internal/classic"
	"github.com/picokafka/picokafka/groups/internal/consumer"
	"github.com/picokafka/picokafka/groups/internal/record"
)

// The requests and results of the consumer rebalance protocol (KIP-848).
type (
	// ConsumerRequest is a member's heartbeat, with which it also joins and leaves.
	ConsumerRequest = consumer.Request
	// ConsumerResult tells a member its epoch and partitions.
	ConsumerResult = consumer.Result
	// Partition names a topic's partition by topic id.
	Partition = consumer.Partition
)

// ConsumerHeartbeat keeps a member of a consumer group alive and takes it a step
// towards its share. It answers once all that it tells the member is durable. A
// join turns a classic group of consumers into a consumer group.
func (c *Coordinator) ConsumerHeartbeat(ctx context.Context, groupID string, req ConsumerRequest) (_ ConsumerResult, err error) {
	defer func() { c.warnOfLimit(groupID, err) }()
	if groupID == "" {
		return ConsumerResult{}, fmt.Errorf("%w: the group id is empty", ErrInvalidHeartbeat)
	}
	if err := cmp.Or(checkGroup(ctx, groupID), req.Check()); err != nil {
		return ConsumerResult{}, err
	}
	if err := c.checkSubscription(ctx, req.Topics); err != nil {
		return ConsumerResult{}, err
	}
	sight := sightOf(ctx)
	s, pattern, err := c.lockWithPattern(ctx, groupID, &req, sight)
	if err != nil {
		return ConsumerResult{}, err
	}
	defer s.mu.Unlock()
	g := s.groups[groupID]
	if req.Epoch == consumer.JoinEpoch {
		if g, err = s.admit(groupID); err != nil {
			return ConsumerResult{}, err
		}
	} else if g == nil || g.consumers == nil {
		return ConsumerResult{}, errNoConsumerGroup
	}
	result, err := s.consumerHeartbeat(g, req, sight, pattern)
	if err = s.conclude(ctx, g, result.MemberID, err); err != nil {
		return ConsumerResult{}, err
	}
	return result, nil
}

var errNoConsumerGroup = fmt.Errorf("%w: no consumer group has this id", ErrNoGroup)

// lockWithPattern is lockGroup, and compiles the request's regular expression if
// the group has not. That visits every topic, so it is done without the lock,
// and by one member at a time, after which the others need not.
func (c *Coordinator) lockWithPattern(ctx context.Context, groupID string, req *ConsumerRequest, sight consumer.Sight) (*shard, *consumer.Pattern, error) {
	var needed consumer.Selector
	lacksPattern := func(s *shard) (lacks bool) {
		var consumers *consumer.Group
		if g := s.groups[groupID]; g != nil {
			consumers = g.consumers
		}
		needed, lacks = consumers.Lacks(req, sight)
		return lacks
	}
	s, err := c.lockGroup(ctx, groupID)
	if err != nil || !lacksPattern(s) {
		return s, nil, err
	}
	s.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, storageTimeout)
	defer cancel()
	select {
	case s.compiling <- struct{}{}:
		defer func(turn chan struct{}) { <-turn }(s.compiling)
	case <-ctx.Done():
		return nil, nil, unavailable(ctx.Err())
	}
	if s, err = c.lockGroup(ctx, groupID); err != nil || !lacksPattern(s) {
		return s, nil, err
	}
	s.mu.Unlock()
	pattern, err := consumer.Compile(ctx, needed, c.host.topics())
	if errors.Is(err, ErrInvalidPattern) {
		return nil, nil, err
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%w: trying the regular expression on all topics: %s", ErrUnavailable, err.Error())
	}
	compiled := needed
	if s, err = c.lockGroup(ctx, groupID); err == nil && lacksPattern(s) && needed != compiled {
		s.mu.Unlock()
		return nil, nil, fmt.Errorf("%w: the member's regular expression changed during its heartbeat", ErrUnavailable)
	}
	return s, pattern, err
}

func (s *shard) consumerCall(sight consumer.Sight) consumer.Call {
	return consumer.Call{Now: time.Now(), Topics: s.c.host.topics(), Sight: sight, Room: s.c.memberBytes.room(), Overdue: overdueAfter(matchTimePerCall)}
}

func overdueAfter(d time.Duration) func() bool {
	deadline := time.Now().Add(d)
	return func() bool { return time.Until(deadline) <= 0 }
}

func (s *shard) consumerHeartbeat(g *group, req ConsumerRequest, sight consumer.Sight, pattern *consumer.Pattern) (ConsumerResult, error) {
	if err := s.checkBacklog(g, req.MemberID); err != nil {
		return ConsumerResult{}, err
	}
	call := s.consumerCall(sight)
	if g.consumers != nil {
		return g.consumers.ConsumerHeartbeat(call, req, pattern)
	}
	upgraded, err := consumer.Upgrade(&s.c.consumerProtocol, call, g.members.Snapshot())
	if err != nil {
		return ConsumerResult{}, err
	}
	result, err := upgraded.ConsumerHeartbeat(call, req, pattern)
	if err == nil {
		g.members.Dissolve(call.Now)
		s.deliver(g)
		g.members, g.consumers, g.loggedGeneration = classic.New(&s.c.protocol), upgraded, 0
	}
	return result, err
}

// checkBacklog keeps a consumer group from adding more than one change to a full
// queue. The member that is turned away has still shown that it is alive.
func (s *shard) checkBacklog(g *group, memberID string) error {
	if g.saving == nil {
		return nil
	}
	err := s.checkQueue()
	if err != nil {
		g.live().Hold(memberID)(time.Now())
	}
	return err
}

// conclude settles a request to a consumer group and, unless it was refused,
// waits until the group is durable as the member is about to see it.
func (s *shard) conclude(ctx context.Context, g *group, memberID string, refusal error) error {
	s.settle(g)
	w := g.saving
	if refusal != nil || w == nil {
		return refusal
	}
	err := s.waitFor(g, memberID, func() error { return s.await(ctx, w) })
	switch {
	case !errors.Is(err, ErrUnknownOutcome):
		return err
	case s.ctx.Err() != nil:
		return s.whyDropped()
	}
	return ErrNotSaved // The member asks again, whatever the outcome.
}

// saveConsumers queues what has changed in a consumer group as one write. A
// group that is left with classic members alone becomes a classic group.
func (s *shard) saveConsumers(g *group) {
	if g.consumers.AllClassic() {
		s.downgrade(g)
		return
	}
	changes, changed := g.consumers.TakeChanges()
	if !changed {
		return
	}
	emptySince, records := s.noteEmptiness(g), memberTombstones(g, changes.Removed)
	for i := range changes.Members {
		m := &changes.Members[i]
		records = append(records, record.Record{Kind: record.KindMember, Group: g.id, MemberID: m.ID, Member: m})
	}
	if changes.Header != nil {
		stored := &record.ConsumerGroup{Header: *changes.Header, EmptySince: emptySince}
		records = append(records, record.Record{Kind: record.KindMembership, Group: g.id, Consumers: stored})
		if changes.Cause != "" {
			s.logRebalance(g, stored.TargetEpoch, changes.Cause)
		}
	}
	if changes.LeftOut > 0 {
		s.c.logger.Warn("a group's newest topics are not assigned: it has too many partitions",
			"group", g.id, "topics", changes.LeftOut, "limit", consumer.MaxPartitions)
	}
	g.saving = s.submit(g, records)
}

func (s *shard) downgrade(g *group) {
	snapshot, stored := g.consumers.Downgrade(s.c.host.topics())
	g.members, g.consumers = classic.Restore(&s.c.protocol, time.Now(), snapshot), nil
	g.saving = s.submit(g, append(memberTombstones(g, stored), record.Record{Kind: record.KindMembership, Group: g.id, Membership: snapshot}))
}

func memberTombstones(g *group, ids []string) []record.Record {
	records := make([]record.Record, len(ids))
	for i, id := range ids {
		records[i] = record.Record{Kind: record.KindMember, Group: g.id, MemberID: id, Tombstone: true}
	}
	return records
}
