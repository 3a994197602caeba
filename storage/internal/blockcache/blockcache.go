// Package blockcache keeps blocks read from data objects, in pooled buffers
// that readers can write to a socket without a copy.
//
// Invariants:
//   - A block is fetched once, however many wait for it. One who gives up does
//     not fail the others, and a failure is not cached.
//   - Blocks held and blocks being fetched together stay within the capacity,
//     but for a single block that is larger than that, and for a loan.
//   - Blocks read ahead take at most three quarters of the capacity and the
//     loan, in equal shares among their readers, and outlast blocks that have
//     been read already. Nothing else uses the loan, so it ends with the reading.
package blockcache

import (
	"container/list"
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/picokafka/picokafka/storage/buffer"
	"github.com/picokafka/picokafka/storage/catalog"
)

const (
	// entryBytes is what the cache's own record of a block is charged.
	entryBytes = 384
	// maxFetches is how many requests may be under way, for waiting readers and again for read-ahead.
	maxFetches = 128
)

// Key names a block.
type Key struct {
	Object catalog.ObjectID
	Span   catalog.Span
	// Unchecked says that Span has no checksum: its reader checks what it uses.
	Unchecked bool
}

// Fetch fills data with blocks that lie end to end in one object, and checks them.
type Fetch func(ctx context.Context, keys []Key, data [][]byte) error

type entry struct {
	key    Key
	cost   int64
	buf    *buffer.Buffer // The cache holds a reference while the entry is in its map.
	ready  chan struct{}
	err    error
	shared bool // Its request fetches other blocks too.

	element *list.Element    // In Cache.ahead if reader is set, else in Cache.recent once fetched.
	reader  catalog.StreamID // For whom it was read ahead, until it is read.
	since   time.Time
	fetched bool
}

// Cache is safe for concurrent use.
type Cache struct {
	fetch    Fetch
	capacity int64
	loan     func() int64
	pool     *buffer.Pool
	fetching *semaphore.Weighted // For readers that wait.
	ctx      context.Context
	cancel   context.CancelFunc
	fetchers sync.WaitGroup

	mu         sync.Mutex
	entries    map[Key]*entry
	bytes      int64
	recent     list.List // Least recently used first.
	ahead      list.List // Oldest first.
	aheadBytes int64
	aheadFor   map[catalog.StreamID]int64
	// Requests that read ahead, which count until they end even if their blocks no longer do.
	aheadFetches    int
	aheadFetchBytes int64

	hits, misses uint64
}

// New returns a cache of capacity bytes. Reading ahead may also borrow as many as loan returns.
func New(capacity int64, loan func() int64, fetch Fetch) *Cache {
	c := &Cache{
		fetch: fetch, capacity: capacity, loan: loan, pool: buffer.NewPool(int(capacity / 4)),
		fetching: semaphore.NewWeighted(capacity / 4),
		entries:  map[Key]*entry{}, aheadFor: map[catalog.StreamID]int64{},
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c
}

// Get returns the block with a reference that the caller must release, and
// whether it had been read ahead.
func (c *Cache) Get(ctx context.Context, key Key) (buf *buffer.Buffer, wasAhead bool, err error) {
	c.mu.Lock()
	e := c.entries[key]
	if e == nil {
		c.mu.Unlock()
		if err := c.fetching.Acquire(ctx, c.weight(key)); err != nil {
			return nil, false, err
		}
		release := func() { c.fetching.Release(c.weight(key)) }
		c.mu.Lock()
		if c.entries[key] == nil && c.ctx.Err() == nil {
			c.start([]Key{key}, 0, release)
		} else {
			release()
		}
		if e = c.entries[key]; e == nil {
			c.mu.Unlock()
			return nil, false, c.ctx.Err()
		}
	}
	wasAhead = e.reader != 0
	e.buf.Retain()
	repays := c.borrowed() > 0
	if c.touch(e); repays {
		c.makeRoom()
	}
	fetched := e.fetched
	if fetched {
		c.hits++
	} else {
		c.misses++
	}
	c.mu.Unlock()
	if fetched {
		return e.buf, wasAhead, nil // Even to a caller that is out of time.
	}

	select {
	case <-e.ready:
	case <-ctx.Done():
		e.buf.Release()
		return nil, false, ctx.Err()
	}
	if e.err == nil {
		return e.buf, wasAhead, nil
	}
	if e.buf.Release(); e.shared {
		return c.Get(ctx, key) // The fault may lie in another block of that request.
	}
	return nil, false, e.err
}

// Peek is Get for a block that is here already, and otherwise returns nil.
func (c *Cache) Peek(key Key) *buffer.Buffer {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[key]
	if e == nil || !e.fetched {
		return nil
	}
	c.touch(e)
	e.buf.Retain()
	return e.buf
}

// Drop forgets a block that its reader found to be bad.
func (c *Cache) Drop(key Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[key]; e != nil && e.fetched {
		c.remove(e)
	}
}

// Has reports whether the block is here or on its way.
func (c *Cache) Has(key Key) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.entries[key] != nil
}

// Figures returns the bytes held, and how often Get found its block here, and had to wait for it.
func (c *Cache) Figures() (bytes int64, hits, misses uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.bytes, c.hits, c.misses
}

// Overdrawn reports whether readers hold so many evicted blocks that further
// ones should take copies.
func (c *Cache) Overdrawn() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pool.InUse()-c.borrowed() > c.capacity+c.capacity/2
}

// Close ends the fetches and drops every block.
func (c *Cache) Close() {
	c.mu.Lock()
	c.cancel()
	c.mu.Unlock()
	c.fetchers.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.entries {
		c.remove(e)
	}
	c.pool.Close()
}

func cost(key Key) int64 { return int64(buffer.SizeFor(int(key.Span.Len))) + entryBytes }

// weight makes one semaphore bound both the bytes and the number of fetches.
func (c *Cache) weight(key Key) int64 {
	limit := c.capacity / 4
	return min(max(cost(key), limit/maxFetches), limit)
}

func entryOf(element *list.Element) *entry {
	e, _ := element.Value.(*entry)
	return e
}

// makeRoom evicts blocks that have been read, until the rest fit.
func (c *Cache) makeRoom() {
	for c.bytes-c.borrowed() > c.capacity && c.recent.Len() > 0 {
		c.remove(entryOf(c.recent.Front()))
	}
}

// start fetches blocks in one request, ahead of a reader if one is named, and
// then calls done under the lock.
func (c *Cache) start(keys []Key, reader catalog.StreamID, done func()) {
	entries, data := make([]*entry, len(keys)), make([][]byte, len(keys))
	for i, key := range keys {
		e := &entry{key: key, cost: cost(key), ready: make(chan struct{}), shared: len(keys) > 1}
		if c.bytes += e.cost; reader != 0 {
			e.reader, e.since, e.element = reader, time.Now(), c.ahead.PushBack(e)
			c.aheadBytes += e.cost
			c.aheadFor[reader] += e.cost
		}
		c.makeRoom()
		e.buf = c.pool.Get(int(key.Span.Len))
		c.entries[key], entries[i], data[i] = e, e, e.buf.B
	}
	c.fetchers.Go(func() {
		var warming sync.WaitGroup
		for _, e := range entries {
			if e.buf.IsFresh() { // Its first touch is then paid for while the request is on the way.
				warming.Go(e.buf.Populate)
			}
		}
		err := c.fetch(c.ctx, keys, data)
		warming.Wait()
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, e := range entries {
			if e.fetched, e.err = true, err; err != nil {
				c.remove(e)
			} else if e.reader == 0 {
				c.touch(e)
			}
			close(e.ready)
		}
		done()
	})
}

// touch makes e the most recently used block.
func (c *Cache) touch(e *entry) {
	if e.reader == 0 && e.element != nil {
		c.recent.MoveToBack(e.element)
		return
	}
	c.unlist(e)
	if e.fetched {
		e.element = c.recent.PushBack(e)
	}
}

func (c *Cache) unlist(e *entry) {
	switch {
	case e.reader != 0:
		c.ahead.Remove(e.element)
		c.aheadBytes -= e.cost
		if c.aheadFor[e.reader] -= e.cost; c.aheadFor[e.reader] == 0 {
			delete(c.aheadFor, e.reader)
		}
	case e.element != nil:
		c.recent.Remove(e.element)
	}
	e.reader, e.element = 0, nil
}

func (c *Cache) remove(e *entry) {
	c.unlist(e)
	delete(c.entries, e.key)
	c.bytes -= e.cost
	e.buf.Release()
}
