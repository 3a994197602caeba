package groups

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// The defaults of Config. The times are Kafka's.
const (
	defaultMaxGroups                 = 100_000
	defaultConsumerSessionTimeout    = 45 * time.Second
	defaultConsumerHeartbeatInterval = 5 * time.Second
)

// The limits of one group's membership are in internal/classic and internal/consumer.
const (
	maxGroupIDBytes        = 1024
	maxOffsetMetadataBytes = 4096
	// maxCommitBytes bounds one commit, which is stored as one batch.
	maxCommitBytes = 16 << 20

	// Totals for the node.
	maxMemberBytes  = 256 << 20
	maxOffsetBytes  = 256 << 20
	maxPendingBytes = 64 << 20 // offsets in open transactions
	maxQueuedBytes  = 64 << 20

	// offsetOverhead is charged for an offset, on top of its metadata.
	offsetOverhead = 96
	// partitionOverhead is charged for each partition of a member that is being written.
	partitionOverhead = 32

	// storageTimeout is how long a call waits for a load, a write or metadata.
	storageTimeout = 10 * time.Second
	// A call, which holds its partition's lock, and a load each spend this long
	// trying regular expressions on topics, and leave the rest to later heartbeats.
	matchTimePerCall = 10 * time.Millisecond
	matchTimePerLoad = time.Second
	// reloadPause is how long a failed load is remembered, so that retrying
	// clients do not keep a damaged log in constant replay.
	reloadPause = time.Second
)

// quota is a node-wide total. Shards check it without a common lock, so each
// may overshoot it by one request. What is loaded from the log is never refused.
type quota struct {
	limit int
	used  atomic.Int64
}

func (q *quota) add(n int) { q.used.Add(int64(n)) }
func (q *quota) room() int { return q.limit - int(q.used.Load()) }

func checkGroupID(id string) error {
	if len(id) > maxGroupIDBytes {
		return fmt.Errorf("%w: %d bytes, limit %d", ErrInvalidGroupID, len(id), maxGroupIDBytes)
	}
	return nil
}

// requireGroupID is for calls that refuse the empty id. Kafka lets a group of
// that name keep offsets, but not members.
func requireGroupID(id string) error {
	if id == "" {
		return fmt.Errorf("%w: it is empty", ErrInvalidGroupID)
	}
	return nil
}

// warnOfLimit logs, at most once a second, a refusal that is due to a limit.
// Group responses carry a code but no message, so the log has to name it.
func (c *Coordinator) warnOfLimit(groupID string, err error) {
	for _, limit := range []error{ErrTooManyGroups, ErrGroupFull, ErrTooLarge, ErrNoRoom, ErrCommitTooLarge, errPendingLimit} {
		if !errors.Is(err, limit) {
			continue
		}
		if now := time.Now().Unix(); c.warnedAt.Swap(now) != now {
			c.logger.Warn("a group request is over a limit", "group", groupID, "err", err)
		}
	}
}
