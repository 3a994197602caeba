package blockcache

import (
	"time"

	"github.com/picokafka/picokafka/storage/catalog"
)

const (
	// aheadLifetime is how long a block that was read ahead waits for its reader.
	aheadLifetime = 10 * time.Second
	// maxRequestBytes is the most that one request reads ahead.
	maxRequestBytes = 8 << 20
)

// ReadAhead starts to fetch, in order, as many of the blocks as the reader's
// share allows. Neighbours share a request, and wait until there is room for a
// whole one.
func (c *Cache) ReadAhead(reader catalog.StreamID, keys []Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.expire()
	limit, readers := c.ownAhead()+c.loan(), int64(len(c.aheadFor))
	if c.aheadFor[reader] == 0 {
		readers++
	}
	// The shares leave a little room, or a newcomer could never start.
	share := 4 * limit / (4*readers + 1)
	for len(keys) > 0 && c.aheadFetches < maxFetches && c.ctx.Err() == nil {
		if c.entries[keys[0]] != nil {
			keys = keys[1:]
			continue
		}
		n, bytes := c.neighbours(keys, min(share/4, maxRequestBytes))
		if had := c.aheadFor[reader]; max(c.aheadBytes, c.aheadFetchBytes)+bytes > limit || had > 0 && had+bytes > share {
			return
		}
		done := func() { c.aheadFetches, c.aheadFetchBytes = c.aheadFetches-1, c.aheadFetchBytes-bytes }
		c.start(keys[:n], reader, done)
		c.aheadFetches, c.aheadFetchBytes = c.aheadFetches+1, c.aheadFetchBytes+bytes
		keys = keys[n:]
	}
}

// ownAhead is how much may be read ahead with no loan.
func (c *Cache) ownAhead() int64 { return c.capacity * 3 / 4 }

func (c *Cache) borrowed() int64 { return max(c.aheadBytes-c.ownAhead(), 0) }

// Expire gives up on readers that have not come for their blocks.
func (c *Cache) Expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.expire()
}

func (c *Cache) expire() {
	for c.ahead.Len() > 0 && time.Since(entryOf(c.ahead.Front()).since) > aheadLifetime {
		c.touch(entryOf(c.ahead.Front()))
		c.makeRoom()
	}
}

// neighbours counts the first keys, at least one, that one request can fetch.
func (c *Cache) neighbours(keys []Key, maxBytes int64) (n int, bytes int64) {
	for n, bytes = 1, cost(keys[0]); n < len(keys); n++ {
		last, next := keys[n-1], keys[n]
		if next.Object != last.Object || next.Span.Pos != last.Span.Pos+last.Span.Len || c.entries[next] != nil || bytes+cost(next) > maxBytes {
			break
		}
		bytes += cost(next)
	}
	return n, bytes
}
