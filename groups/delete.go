package groups

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/groups/internal/classic"
	"github.com/picokafka/picokafka/groups/internal/record"
)

// tombstonesPerWrite keeps the removal of any number of offsets within the size of a batch.
const tombstonesPerWrite = maxCommitBytes / (maxGroupIDBytes + offsetOverhead)

// Delete removes groups that have no members, with their offsets, and returns
// an error, or nil, for each. The deletions share their wait for the log.
func (c *Coordinator) Delete(ctx context.Context, groupIDs ...string) []error {
	ctx, cancel := context.WithTimeout(ctx, storageTimeout)
	defer cancel()
	var (
		errs   = make([]error, len(groupIDs))
		shards = make([]*shard, len(groupIDs))
		writes = make([]*write, len(groupIDs))
	)
	for i, id := range groupIDs {
		if errs[i] = access.From(ctx).CheckGroupChange(id); errs[i] != nil {
			continue
		}
		if shards[i], errs[i] = c.lockCurrent(ctx, id); errs[i] == nil {
			writes[i], errs[i] = shards[i].deleteIfEmpty(shards[i].groups[id])
			shards[i].mu.Unlock()
		}
	}
	for i, w := range writes {
		if w != nil {
			errs[i] = shards[i].await(ctx, w)
		}
	}
	return errs
}

func (s *shard) deleteIfEmpty(g *group) (*write, error) {
	switch {
	case g == nil:
		return nil, ErrNoGroup
	case g.live().Size() > 0:
		return nil, ErrNotEmpty
	}
	if err := s.checkQueue(); err != nil {
		return nil, err
	}
	return s.deleteGroup(g), nil
}

// deleteGroup queues a tombstone for each of the group's keys, and returns the
// last write. Whoever joins from now on starts a new group.
func (s *shard) deleteGroup(g *group) *write {
	doomed := map[record.Partition]record.Offset{}
	maps.Copy(doomed, g.offsets)
	for key := range g.pending {
		doomed[key] = record.Offset{} // Else a commit of its transaction would bring the group back.
	}
	for _, w := range s.unsettled {
		for i := 0; w.group == g && i < len(w.records); i++ {
			// Commits that are not yet visible will be by the time of the tombstones.
			if r := &w.records[i]; r.Kind == record.KindOffset {
				doomed[r.Partition] = r.Offset
			}
		}
	}
	last := record.Record{Kind: record.KindMembership, Group: g.id, Tombstone: true}
	w := s.bury(g, append(tombstones(g, slices.Collect(maps.Keys(doomed))), last))
	g.members, g.consumers, g.saving = classic.New(&s.c.protocol), nil, nil
	g.loggedGeneration, g.emptySince = 0, time.Time{}
	s.settle(g)
	return w
}

func tombstones(g *group, keys []record.Partition) []record.Record {
	records := make([]record.Record, len(keys))
	for i, key := range keys {
		records[i] = record.Record{Kind: record.KindOffset, Group: g.id, Partition: key, Tombstone: true}
	}
	return records
}

// bury queues tombstones and returns the last write, or nil if there are none.
func (s *shard) bury(g *group, records []record.Record) (last *write) {
	for chunk := range slices.Chunk(records, tombstonesPerWrite) {
		last = s.submit(g, chunk)
	}
	return last
}

// DeleteOffsets removes a group's positions in topics that none of its members
// reads. It returns an error, or nil, for each partition, or one for the group.
func (c *Coordinator) DeleteOffsets(ctx context.Context, groupID string, partitions []TopicPartition) ([]error, error) {
	if err := cmp.Or(access.From(ctx).CheckGroupChange(groupID), requireGroupID(groupID)); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, storageTimeout)
	defer cancel()
	var (
		errs   = make([]error, len(partitions))
		keys   = map[TopicPartition]record.Partition{}
		topics = c.newResolver()
	)
	for i, tp := range partitions {
		var key record.Partition
		if key, errs[i] = topics.partition(ctx, tp, [16]byte{}); errs[i] == nil {
			keys[tp] = key
		}
	}
	s, err := c.lockCurrent(ctx, groupID)
	if err != nil {
		return nil, err
	}
	w, subscribed, err := s.deleteOffsets(s.groups[groupID], keys)
	s.mu.Unlock()
	if w != nil {
		err = s.await(ctx, w)
	}
	if err != nil {
		return nil, err
	}
	for i, tp := range partitions {
		if errs[i] == nil && subscribed[tp.Topic] {
			errs[i] = ErrSubscribed
		}
	}
	return errs, nil
}

func (s *shard) deleteOffsets(g *group, keys map[TopicPartition]record.Partition) (w *write, subscribed map[string]bool, err error) {
	switch {
	case g == nil:
		return nil, nil, ErrNoGroup
	case g.members.State() != classic.Empty && g.members.ProtocolType() != classic.ConsumerType:
		return nil, nil, ErrNotEmpty
	}
	if err := s.checkQueue(); err != nil {
		return nil, nil, err
	}
	var topics []string
	for tp := range keys {
		topics = append(topics, tp.Topic)
	}
	subscribed = g.live().Subscribed(topics)
	var doomed []record.Partition
	for tp, key := range keys {
		if !subscribed[tp.Topic] {
			doomed = append(doomed, key)
		}
	}
	if !g.stored && g.saving == nil && g.live().Size() == 0 {
		// A group known only by its offsets outlives the last of them, so that
		// a tool can go on to delete it.
		s.submit(g, []record.Record{{Kind: record.KindMembership, Group: g.id, Membership: &classic.Snapshot{}}})
	}
	return s.bury(g, tombstones(g, doomed)), subscribed, nil
}
