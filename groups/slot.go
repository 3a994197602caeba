package groups

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// slot holds the latest shard of one partition. Its lock comes before a shard's.
type slot struct {
	mu    sync.Mutex
	shard *shard // nil before first use
}

func (sl *slot) close() {
	sl.mu.Lock()
	s := sl.shard
	sl.mu.Unlock()
	if s != nil {
		s.drop(errStopped)
		s.tasks.Wait()
	}
}

var errStopped = fmt.Errorf("%w: it is stopping", ErrNotCoordinator)

// followOwners loads a partition as soon as it arrives, so that its members
// expire even if none of them calls, and drops one as soon as it leaves, so that
// those who wait on it look for the new coordinator.
func (c *Coordinator) followOwners() {
	type leader struct{ node, epoch int32 }
	var seen [len(c.slots)]leader
	for first := true; ; first = false {
		changed := c.host.Changed()
		for index := range int32(len(seen)) {
			var now leader
			if now.node, now.epoch = c.host.log(index).Leader(); first || now != seen[index] {
				seen[index] = now
				_, _ = c.open(index) // A load that fails is tried again at the next use or sweep.
			}
		}
		select {
		case <-changed:
		case <-c.ctx.Done():
			return
		}
	}
}

// lockGroup returns the shard of a group, loaded and locked.
func (c *Coordinator) lockGroup(ctx context.Context, groupID string) (*shard, error) {
	return c.forGroup(ctx, groupID, c.lock)
}

// lockCurrent is lockGroup, and waits until all that is durable is applied. A
// shard learns only by reading that a transaction has ended.
func (c *Coordinator) lockCurrent(ctx context.Context, groupID string) (*shard, error) {
	return c.forGroup(ctx, groupID, c.lockAtEnd)
}

// forGroup locks a group's partition. It catches up before it says that another
// node has it: the client may know of a move sooner than this node.
func (c *Coordinator) forGroup(ctx context.Context, groupID string, lock func(context.Context, int32) (*shard, error)) (*shard, error) {
	if err := checkGroup(ctx, groupID); err != nil {
		return nil, err
	}
	s, err := lock(ctx, PartitionOf(groupID))
	if errors.Is(err, ErrNotCoordinator) && c.ctx.Err() == nil {
		c.host.CatchUpOnOwners(ctx)
		return lock(ctx, PartitionOf(groupID))
	}
	return s, err
}

// lock returns the shard of a partition, loaded and locked.
func (c *Coordinator) lock(ctx context.Context, index int32) (*shard, error) {
	s, err := c.openLoaded(ctx, index)
	if err != nil {
		return nil, err
	}
	return s, s.lockAt(ctx, 0)
}

// lockAtEnd is lock, with the log applied up to its durable end.
func (c *Coordinator) lockAtEnd(ctx context.Context, index int32) (*shard, error) {
	for first := true; ; first = false {
		s, err := c.openLoaded(ctx, index)
		if err != nil {
			return nil, err
		}
		bounds, err := s.log.Bounds()
		if err != nil {
			s.drop(err)
		}
		if err = s.lockAt(ctx, bounds.End); !first || !errors.Is(context.Cause(s.ctx), errForeignRecords) || err == nil {
			return s, err
		}
	}
}

// lockAt takes the lock once the log is applied up to offset, or fails without it.
func (s *shard) lockAt(ctx context.Context, offset int64) error {
	s.mu.Lock()
	err := s.awaitOffset(ctx, offset)
	if err != nil {
		s.mu.Unlock()
	}
	return err
}

func (c *Coordinator) openLoaded(ctx context.Context, index int32) (*shard, error) {
	s, err := c.open(index)
	if err != nil {
		return nil, err
	}
	return s, s.awaitLoad(ctx)
}

// open returns the partition's shard for its present epoch, which may be
// loading or have just failed to.
func (c *Coordinator) open(index int32) (*shard, error) {
	sl, log := &c.slots[index], c.host.log(index)
	sl.mu.Lock()
	defer sl.mu.Unlock()
	if c.ctx.Err() != nil {
		return nil, errStopped
	}
	owner, epoch := log.Leader()
	previous := sl.shard
	if previous != nil {
		if owner == c.host.NodeID() && epoch == previous.epoch && previous.usable() {
			return previous, nil
		}
		previous.drop(ErrNotCoordinator) // A stop ends its context, and leaves its groups.
	}
	if owner != c.host.NodeID() {
		return nil, ErrNotCoordinator
	}
	s := newShard(c, index, epoch, log)
	s.tasks.Go(func() { s.load(previous) })
	sl.shard = s
	return s, nil
}

// usable reports whether calls should go to s and not to a fresh load.
func (s *shard) usable() bool {
	if s.ctx.Err() == nil {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Now().Before(s.reloadAt)
}

func (s *shard) awaitLoad(ctx context.Context) error {
	select {
	case <-s.loaded:
		return nil
	default:
	}
	ctx, cancel := context.WithTimeout(ctx, storageTimeout)
	defer cancel()
	select {
	case <-s.loaded:
		return nil
	case <-ctx.Done():
		return ErrLoading
	}
}
