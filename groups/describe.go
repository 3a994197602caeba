package groups

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/groups/internal/classic"
	"github.com/picokafka/picokafka/groups/internal/consumer"
)

type (
	// Description is a classic group as tools see it.
	Description = classic.Description
	// ConsumerDescription is a consumer group as tools see it.
	ConsumerDescription = consumer.Description
	// TopicShare is some partitions of one topic.
	TopicShare = consumer.TopicShare
)

// State is Kafka's name for the phase of a group of either type.
type State string

func (s State) String() string { return string(s) }

// Type is Kafka's name for the rebalance protocol that a group is using.
type Type string

// The types of group.
const (
	ClassicType  Type = "classic"  // JoinGroup and SyncGroup, or only offsets
	ConsumerType Type = "consumer" // KIP-848
)

// Dead is the state in the Description of what is not a classic group.
const Dead = classic.Dead

// Summary is a group's line in a listing.
type Summary struct {
	ID           string
	Type         Type
	ProtocolType string // "" if the group has only ever kept offsets
	State        State
}

// Describe returns a classic group's state and members. As in Kafka, a consumer
// group is described as Dead, like one that does not exist.
func (c *Coordinator) Describe(ctx context.Context, groupID string) (Description, error) {
	s, err := c.lockCurrent(ctx, groupID)
	if err != nil {
		return Description{}, err
	}
	return c.censor(ctx, s.describe(groupID)), nil
}

// describe lets go of the lock.
func (s *shard) describe(groupID string) Description {
	defer s.mu.Unlock()
	if g := s.groups[groupID]; g != nil && g.exists() && g.consumers == nil {
		return g.members.Describe()
	}
	return Description{State: Dead}
}

// DescribeConsumers returns a consumer group's state and members, or ErrNoGroup
// for a classic group too.
func (c *Coordinator) DescribeConsumers(ctx context.Context, groupID string) (ConsumerDescription, error) {
	if err := requireGroupID(groupID); err != nil {
		return ConsumerDescription{}, err
	}
	s, err := c.lockGroup(ctx, groupID)
	if err != nil {
		return ConsumerDescription{}, err
	}
	defer s.mu.Unlock()
	if g := s.groups[groupID]; g != nil && g.consumers != nil {
		return c.censorConsumers(ctx, g.consumers.Describe(seenTopics{c.host.topics(), ctx})), nil
	}
	return ConsumerDescription{}, errNoConsumerGroup
}

// AssignedPartitions reads the assignment of a classic member whose protocol type
// is "consumer". It gives no topic ids, and nothing for bytes of another format.
func AssignedPartitions(assignment []byte) []TopicShare {
	if shares, _, err := consumer.ReadAssignment(assignment); err == nil {
		return shares
	}
	return nil
}

// List returns the groups that this node coordinates and the caller may use, by id.
func (c *Coordinator) List(ctx context.Context) ([]Summary, error) {
	ctx, cancel := context.WithTimeout(ctx, storageTimeout)
	defer cancel()
	foreign := false
	for index := range c.slots {
		_, err := c.open(int32(index)) // Starts any loads side by side. The next loop has the errors.
		foreign = foreign || err != nil
	}
	if foreign {
		c.host.CatchUpOnOwners(ctx) // Else no node might list a partition that has just moved.
	}
	var summaries []Summary
	for index := range c.slots {
		s, err := c.lock(ctx, int32(index))
		if errors.Is(err, ErrNotCoordinator) && c.Err() == nil {
			continue // Another node lists them.
		}
		if err != nil {
			return nil, err
		}
		for _, g := range s.groups {
			if g.exists() {
				summaries = append(summaries, g.summary())
			}
		}
		s.mu.Unlock()
	}
	caller := access.From(ctx)
	summaries = slices.DeleteFunc(summaries, func(s Summary) bool { return caller.CheckGroup(s.ID) != nil })
	slices.SortFunc(summaries, func(a, b Summary) int { return cmp.Compare(a.ID, b.ID) })
	return summaries, nil
}

func (g *group) summary() Summary {
	if g.consumers != nil {
		return Summary{ID: g.id, Type: ConsumerType, ProtocolType: classic.ConsumerType, State: State(g.consumers.State())}
	}
	return Summary{ID: g.id, Type: ClassicType, ProtocolType: g.members.ProtocolType(), State: State(g.members.State().String())}
}
