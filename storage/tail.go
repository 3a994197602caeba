package storage

import (
	"sync"
	"sync/atomic"

	"github.com/picokafka/picokafka/storage/buffer"
)

// tailCache owns the memory of frames. It keeps those that have been flushed
// until new ones need the room, so that a reader a little behind stays in memory.
type tailCache struct {
	capacity int64
	pool     *buffer.Pool
	streams  *streamTable
	entries  atomic.Int64

	mu      sync.Mutex
	flushed []*frame // Oldest first.
}

func newTailCache(capacity int64, streams *streamTable) *tailCache {
	return &tailCache{capacity: capacity, pool: buffer.NewPool(int(capacity / 8)), streams: streams}
}

func (c *tailCache) used() int64 {
	return c.pool.InUse() + c.entries.Load()*entryOverheadBytes + c.streams.stateBytes.Load()
}

// spare is what read-ahead may borrow. The rest of the free room gives it time
// to repay if appends begin.
func (c *tailCache) spare() int64 { return max(c.capacity-c.used(), 0) * 2 / 3 }

// overdrawn reports whether readers hold so many evicted chunks that further
// ones should take copies.
func (c *tailCache) overdrawn() bool { return c.pool.InUse() > c.capacity+c.capacity/4 }

// keep takes over frames whose flush is in the catalog.
func (c *tailCache) keep(frames []*frame) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range frames {
		f.group = nil // Or one frame would keep all of its group's entries alive.
	}
	c.flushed = append(c.flushed, frames...)
}

// makeRoom evicts flushed frames until a batch fits, even in a new chunk. The
// caller holds no stream's lock.
func (c *tailCache) makeRoom(batchBytes, chunkBytes int) {
	limit := c.capacity - int64(max(batchBytes, chunkBytes))
	if c.used() <= limit {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.flushed) > 0 && c.used() > limit {
		c.evict(c.flushed[0])
		c.flushed[0], c.flushed = nil, c.flushed[1:]
	}
}

// drop empties the cache for good, with the frames that were never flushed.
func (c *tailCache) drop(unflushed []*frame) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range append(c.flushed, unflushed...) {
		c.evict(f)
	}
	c.flushed = nil
	c.pool.Close()
}

// evict takes the oldest frame out of its streams' tails.
func (c *tailCache) evict(f *frame) {
	for _, entry := range f.entries {
		s := entry.stream
		s.mu.Lock()
		s.tail[0], s.tail = cached{}, s.tail[1:]
		c.streams.unlock(s)
	}
	c.entries.Add(-int64(len(f.entries)))
	f.chunk.Release()
}
