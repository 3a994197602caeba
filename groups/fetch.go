package groups

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/picokafka/picokafka/groups/internal/consumer"
	"github.com/picokafka/picokafka/groups/internal/record"
)

// CommittedOffset is a group's position in one partition.
type CommittedOffset struct {
	TopicPartition
	TopicID [16]byte
	Position
	// Err is ErrUnstable, or says that there is no such topic or partition, or that
	// the caller may not see it. The offset is then -1, as it is where the group has none.
	Err error
}

// WantedOffset names a partition, by its topic's id unless that is zero.
type WantedOffset struct {
	TopicPartition
	TopicID [16]byte
}

// FetchRequest asks for a group's positions.
type FetchRequest struct {
	// All asks for every position that the group has, in place of Partitions.
	All        bool
	Partitions []WantedOffset
	// Member, unless nil, must be in the group at this epoch, if that is a consumer group.
	Member *Caller
	// RequireStable withholds a position that an open transaction may change.
	RequireStable bool
}

var noPosition = Position{Offset: -1, LeaderEpoch: -1}

// Fetch returns durable positions: one for each of the partitions asked for, or
// all by topic and partition. A group that does not exist has none.
func (c *Coordinator) Fetch(ctx context.Context, groupID string, req FetchRequest) (_ []CommittedOffset, err error) {
	defer func() { err = asLoading(err) }()
	ctx, cancel := context.WithTimeout(ctx, storageTimeout)
	defer cancel()
	// A node that has lost the group's partition and not yet heard of it would
	// answer with old offsets, and the consumer would go back.
	topics := c.newResolver()
	if err := checkGroup(ctx, groupID); err != nil {
		return nil, err
	}
	if err := topics.catchUp(ctx); err != nil {
		return nil, err
	}
	offsets := make([]CommittedOffset, len(req.Partitions))
	for i, wanted := range req.Partitions {
		key, err := topics.known(ctx, wanted.TopicPartition, wanted.TopicID, 0)
		offsets[i] = CommittedOffset{TopicPartition: wanted.TopicPartition, TopicID: key.TopicID, Position: noPosition, Err: err}
	}
	if offsets, err = c.fetch(ctx, groupID, &req, offsets); err != nil || !req.All {
		return offsets, err
	}
	return named(offsets, seenTopics{c.host.topics(), ctx}), nil
}

// AllOffsets returns all of the group's durable positions, by topic and partition.
func (c *Coordinator) AllOffsets(ctx context.Context, groupID string) ([]CommittedOffset, error) {
	return c.Fetch(ctx, groupID, FetchRequest{All: true})
}

// fetch fills in the positions of offsets, or adds all without their topics' names.
func (c *Coordinator) fetch(ctx context.Context, groupID string, req *FetchRequest, offsets []CommittedOffset) ([]CommittedOffset, error) {
	s, err := c.lockCurrent(ctx, groupID)
	if err != nil {
		return nil, err
	}
	defer s.mu.Unlock()
	g := s.groups[groupID]
	if g == nil {
		return offsets, nil
	}
	if req.Member != nil && g.consumers != nil {
		if err := g.consumers.AdmitFetch(*req.Member); err != nil {
			return nil, err
		}
	}
	if req.All {
		for key := range g.offsets {
			offsets = append(offsets, CommittedOffset{TopicPartition: TopicPartition{Partition: key.Index}, TopicID: key.TopicID, Position: noPosition})
		}
	}
	for i := range offsets {
		o := &offsets[i]
		key := record.Partition{TopicID: o.TopicID, Index: o.Partition}
		if req.RequireStable && g.unstable(key) {
			o.Err = ErrUnstable
		} else if stored, ok := g.offsets[key]; ok {
			o.Position = Position{Offset: stored.Offset, LeaderEpoch: stored.LeaderEpoch, Metadata: stored.Metadata}
		}
	}
	return offsets, nil
}

// named returns offsets sorted and with their topics' names, but for deleted topics.
func named(offsets []CommittedOffset, topics consumer.Topics) []CommittedOffset {
	kept := offsets[:0]
	for _, o := range offsets {
		if topic, ok := topics.ByID(o.TopicID); ok {
			o.Topic = topic.Name
			kept = append(kept, o)
		}
	}
	slices.SortFunc(kept, func(a, b CommittedOffset) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	return kept
}

// asLoading replaces ErrUnavailable in a read of offsets. Java 3.x consumers
// throw on its code there, but retry while a group loads.
func asLoading(err error) error {
	if errors.Is(err, ErrUnavailable) {
		return fmt.Errorf("%w: %s", ErrLoading, err.Error())
	}
	return err
}
