package groups

import (
	"context"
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

// lockGroup returns the shard of a group, loaded and locked.
func (c *Coordinator) lockGroup(ctx context.Context, groupID string) (*shard, error) {
	if err := checkGroupID(groupID); err != nil {
		return nil, err
	}
	return c.lock(ctx, PartitionOf(groupID))
}

// lock returns the shard of a partition, loaded and locked.
func (c *Coordinator) lock(ctx context.Context, index int32) (*shard, error) {
	s, err := c.open(index)
	if err != nil {
		return nil, err
	}
	if err := s.awaitLoad(ctx); err != nil {
		return nil, err
	}
	s.mu.Lock()
	if s.ctx.Err() != nil {
		s.mu.Unlock()
		return nil, s.whyDropped()
	}
	return s, nil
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
		if owner != c.host.NodeID() || epoch != previous.epoch {
			previous.drop(ErrNotCoordinator)
		} else if previous.usable() {
			return previous, nil
		}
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
	// Read before locking: an end that is out of date can only be too low.
	bounds, err := s.log.Bounds()
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil && s.ready && !s.writing && bounds.End > s.next {
		s.dropLocked(errForeignRecords)
	}
	return s.ctx.Err() == nil || time.Now().Before(s.reloadAt)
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
