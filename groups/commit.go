package groups

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/groups/internal/consumer"
	"github.com/picokafka/picokafka/groups/internal/record"
)

// TopicPartition names a partition as Kafka clients do.
type TopicPartition struct {
	Topic     string
	Partition int32
}

// Position is how far a group has read a partition.
type Position struct {
	Offset      int64
	LeaderEpoch int32 // -1 if unknown
	Metadata    string
}

// OffsetCommit is one partition's part of a commit.
type OffsetCommit struct {
	TopicPartition
	// TopicID, unless zero, names the topic in place of Topic.
	TopicID [16]byte
	Position
	// TimeMs, if positive, is the commit's time in place of the present.
	TimeMs int64
}

// CommitRequest stores positions for a group. A caller outside the group, such
// as a standalone consumer or an admin tool, has generation -1.
type CommitRequest struct {
	Caller
	Offsets []OffsetCommit
	// RetentionMs, if positive, replaces the usual retention for these offsets.
	RetentionMs int64
	// Old marks a request from before members had epochs, which only classic members may send.
	Old bool
}

// Commit stores offsets and returns an error, or nil, for each. Those that are
// valid are stored together, and are durable and visible when nil is returned.
func (c *Coordinator) Commit(ctx context.Context, groupID string, req CommitRequest) []error {
	return c.commitValid(ctx, groupID, req, func(ctx context.Context, s *shard, g *group, records []record.Record) error {
		if err := s.admitCommit(g, &req, records, false); err != nil {
			return err
		}
		w := s.submit(g, records)
		return s.waitFor(g, req.MemberID, func() error { return s.await(ctx, w) })
	})
}

// storer puts a commit's records in the log. It is called with the shard locked.
type storer func(ctx context.Context, s *shard, g *group, records []record.Record) error

// commitValid hands those of the request's offsets that are valid to store.
func (c *Coordinator) commitValid(ctx context.Context, groupID string, req CommitRequest, store storer) []error {
	if err := access.From(ctx).CheckGroup(groupID); err != nil {
		return slices.Repeat([]error{err}, len(req.Offsets))
	}
	ctx, cancel := context.WithTimeout(ctx, storageTimeout)
	defer cancel()
	var (
		errs    = make([]error, len(req.Offsets))
		records = make([]record.Record, 0, len(req.Offsets))
		topics  = c.newResolver()
		nowMs   = c.host.Now().UnixMilli()
	)
	for i, o := range req.Offsets {
		partition, err := topics.partition(ctx, o.TopicPartition, o.TopicID)
		if err == nil && len(o.Metadata) > maxOffsetMetadataBytes {
			err = errMetadataLimit
		}
		if errs[i] = err; err == nil {
			records = append(records, record.Record{Kind: record.KindOffset, Partition: partition, Offset: o.stored(nowMs, req.RetentionMs)})
		}
	}
	if len(records) == 0 {
		return errs
	}
	if err := c.commit(ctx, groupID, req.Caller, records, store); err != nil {
		c.warnOfLimit(groupID, err)
		fillBlanks(errs, err)
	}
	return errs
}

var errMetadataLimit = fmt.Errorf("%w: the limit is %d bytes", ErrMetadataTooLarge, maxOffsetMetadataBytes)

func fillBlanks(errs []error, err error) {
	for i := range errs {
		if errs[i] == nil {
			errs[i] = err
		}
	}
}

func (o *OffsetCommit) stored(nowMs, retentionMs int64) record.Offset {
	stored := record.Offset{Offset: o.Offset, LeaderEpoch: o.LeaderEpoch, Metadata: strings.Clone(o.Metadata), CommittedMs: nowMs}
	if o.TimeMs > 0 {
		stored.CommittedMs = o.TimeMs
	}
	if retentionMs > 0 {
		stored.ExpiresMs = nowMs + min(retentionMs, math.MaxInt64-nowMs)
	}
	return stored
}

func (c *Coordinator) commit(ctx context.Context, groupID string, caller Caller, records []record.Record, store storer) error {
	s, err := c.lockGroup(ctx, groupID)
	if err != nil {
		return err
	}
	defer s.mu.Unlock()
	if s.groups[groupID] == nil && caller.Generation >= 0 {
		return ErrNoGroup
	}
	g, err := s.admit(groupID)
	if err != nil {
		return err
	}
	for i := range records {
		records[i].Group = g.id
	}
	if err = store(ctx, s, g, records); s.holds(g) {
		s.settle(g)
	}
	return err
}

// admitCommit decides whether the caller may commit, and whether there is room.
func (s *shard) admitCommit(g *group, req *CommitRequest, records []record.Record, transactional bool) error {
	if err := g.admitCommitter(req, records, transactional); err != nil {
		return err
	}
	size, growth := 0, 0
	for i := range records {
		r := &records[i]
		size += recordSize(r)
		growth += offsetSize(r.Offset)
		if old, ok := g.offsets[r.Partition]; ok {
			growth -= offsetSize(old)
		}
	}
	if size > maxCommitBytes {
		return fmt.Errorf("%w: it takes %d bytes, limit %d", ErrCommitTooLarge, size, maxCommitBytes)
	}
	if growth > 0 && growth > s.c.offsetBytes.room() {
		return fmt.Errorf("%w: this node's offsets are at their limit of %d bytes", ErrCommitTooLarge, s.c.offsetBytes.limit)
	}
	return s.checkQueue()
}

func (g *group) admitCommitter(req *CommitRequest, records []record.Record, transactional bool) error {
	switch {
	case g.consumers != nil:
		partitions := make([]record.Partition, len(records))
		for i := range records {
			partitions[i] = records[i].Partition
		}
		return g.consumers.AdmitCommit(consumer.Commit{Caller: req.Caller, Partitions: partitions, Transactional: transactional, Old: req.Old})
	case transactional:
		return g.members.AdmitTransaction(req.Caller)
	}
	return g.members.AdmitCommit(time.Now(), req.Caller)
}
