package storage

import (
	"context"
	"fmt"

	"github.com/picokafka/picokafka/storage/batch"
	"github.com/picokafka/picokafka/storage/catalog"
)

// Bounds is the readable part of a stream.
type Bounds struct {
	Start int64
	End   int64 // Everything below it is durable.
	// Stable is the last stable offset: the first of the oldest open transaction,
	// or else End. It is never below Start.
	Stable int64
	Epoch  int32
	Closed bool // End is final.
}

// ReadLimit bounds one read.
type ReadLimit struct {
	MaxBytes int
	// AtLeastOne lets the first batch exceed MaxBytes.
	AtLeastOne bool
	// Committed stops below the last stable offset, and lists aborted transactions.
	Committed bool
}

// cursor is a read in progress.
type cursor struct {
	stream        catalog.StreamID
	began, offset int64
	end           int64     // Of what may be read.
	limit         ReadLimit // What is left of it.
	full          bool
	awaited       int64  // Past the last marker of the transactions listed as aborted.
	taken         Volume // Without markers.
}

// see sets where the read ends.
func (c *cursor) see(bounds Bounds) {
	if c.end = bounds.End; c.limit.Committed {
		c.end = bounds.Stable
	}
}

func (c *cursor) done() bool { return c.full || c.offset >= c.end }

// take moves the cursor past b, if b is within the limit.
func (c *cursor) take(b batch.Batch) bool {
	if b.BaseOffset() >= c.end || len(b) > c.limit.MaxBytes && !c.limit.AtLeastOne {
		c.full = true
		return false
	}
	c.offset, c.limit.MaxBytes, c.limit.AtLeastOne = b.NextOffset(), c.limit.MaxBytes-len(b), false
	c.full = c.limit.MaxBytes < batch.HeaderSize
	if !b.IsControl() {
		c.taken.Bytes, c.taken.Records = c.taken.Bytes+uint64(len(b)), c.taken.Records+uint64(b.Count())
	}
	return true
}

// inspect calls fn with the stream's state in memory, locked, if it has any.
// The view that it returns holds every batch that is not in that state.
func (e *Engine) inspect(id catalog.StreamID, fn func(Bounds, catalog.Stream, *stream)) (*catalog.Catalog, Bounds, error) {
	s := e.streams.lock(id)
	if s != nil {
		defer s.mu.Unlock()
	}
	// Loaded second: a batch leaves memory only after its flush is in the view.
	view := e.meta.Catalog()
	stored, err := e.owned(view, id)
	if err != nil {
		return nil, Bounds{}, err
	}
	// Stopping empties memory of batches that no view holds yet.
	if e.ctx.Err() != nil {
		return nil, Bounds{}, unavailable(context.Cause(e.ctx))
	}
	bounds := Bounds{Start: stored.Start, End: stored.End, Stable: max(stored.Start, stored.StableBelow(stored.End)), Epoch: view.Epoch(stored), Closed: stored.Closed}
	// State from an earlier epoch lacks what other owners have added since.
	if s != nil && s.epoch == bounds.Epoch {
		bounds.Closed = s.closed.Load()
		bounds.End = s.end.Load()
		bounds.Stable = max(stored.Start, s.stableBelow(bounds.End, stored))
		fn(bounds, stored, s)
	}
	return view, bounds, nil
}

// Bounds returns the stream's bounds. It does no I/O.
func (e *Engine) Bounds(id catalog.StreamID) (Bounds, error) {
	_, bounds, err := e.inspect(id, func(Bounds, catalog.Stream, *stream) {})
	return bounds, err
}

// Read adds whole batches to into, from the one that holds offset. It does not
// wait for new ones. The bounds are valid with ErrOutOfRange too, and after any
// error into is as it was.
func (e *Engine) Read(ctx context.Context, id catalog.StreamID, offset int64, limit ReadLimit, into *Records) (Bounds, error) {
	c := cursor{stream: id, began: offset, offset: offset, limit: limit, full: limit.MaxBytes < batch.HeaderSize && !limit.AtLeastOne}
	defer e.countRead(&c, into)
	var reported Bounds
	for {
		bounds, err := e.readOnce(ctx, &c, into)
		switch {
		case err != nil && c.offset == offset:
			return bounds, err
		case err != nil:
			// What was read is good. The next read starts at the fault, and reports it.
			if bounds.End < c.offset {
				bounds = reported
			}
			return bounds, nil
		case c.done():
			return bounds, nil
		}
		reported = bounds
	}
}

func (e *Engine) countRead(c *cursor, into *Records) {
	if c.taken.Bytes > 0 && !e.meta.IsInternal(c.stream) {
		into.served, into.counter = Volume{into.served.Bytes + c.taken.Bytes, into.served.Records + c.taken.Records}, &e.counters.read
	}
}

// readOnce reads from the tail cache or else from data objects.
func (e *Engine) readOnce(ctx context.Context, c *cursor, into *Records) (Bounds, error) {
	from, inTail := c.offset, abortsInTail{}
	view, bounds, err := e.inspect(c.stream, func(bounds Bounds, stored catalog.Stream, s *stream) {
		if c.see(bounds); c.limit.Committed && s.markers != nil {
			inTail = s.markers.aborted
		}
		// The tail cache may still hold what compaction has removed.
		if from < max(bounds.Start, stored.Cleaned.Offset) {
			return
		}
		mustCopy := e.tail.overdrawn()
		for _, kept := range s.seek(from) {
			if c.done() || !c.take(kept.batch) {
				break
			}
			into.add(kept.batch, kept.chunk, mustCopy)
		}
	})
	switch c.see(bounds); {
	case err != nil:
		return bounds, err
	case from < bounds.Start || from > bounds.End:
		return bounds, fmt.Errorf("%w: %d is not between %d and %d", ErrOutOfRange, from, bounds.Start, bounds.End)
	case c.offset > from:
		e.counters.tailHits.Add(1)
		c.listFromTail(inTail, from, from, into)
		return bounds, nil
	case c.done():
		return bounds, nil
	}
	if e.counters.tailMisses.Add(1); c.limit.Committed {
		return bounds, e.readCommittedObjects(ctx, view, c, inTail, into)
	}
	return bounds, e.readObjects(ctx, view, c, into)
}
