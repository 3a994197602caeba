package storage

import (
	"context"
	"errors"
	"sort"

	"github.com/picokafka/picokafka/storage/batch"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
	"github.com/picokafka/picokafka/storage/internal/blockcache"
	"github.com/picokafka/picokafka/storage/internal/dataobject"
)

// Aborted is a transaction whose records a reader of committed ones must skip.
type Aborted = batch.Aborted

// readCommittedObjects is readObjects that lists the aborted transactions too.
// A client skips a listed producer's batches until it meets the marker, and
// compaction may remove that. So list and batches come from one view, and a read
// that waits for a marker does not go on in another.
func (e *Engine) readCommittedObjects(ctx context.Context, view *catalog.Catalog, c *cursor, inTail abortsInTail, into *Records) error {
	if c.awaited > c.offset {
		c.full = true
		return nil
	}
	before, size := *c, into.size()
	readErr := e.readObjects(ctx, view, c, into)
	if c.offset == before.offset {
		return readErr
	}
	err := e.eachAborted(ctx, view, c.stream, before.offset, c.offset, func(a Aborted) { c.list(a, before.offset, into) })
	if err != nil {
		*c = before
		if into.truncate(size); errors.Is(err, errMoved) {
			return nil // The caller looks again, in a newer view.
		}
		return err
	}
	stored, _ := view.Stream(c.stream)
	c.listFromTail(inTail, before.offset, stored.End, into)
	return readErr
}

// listFromTail lists for the offsets read since from, by the tail's markers at or after markersFrom.
func (c *cursor) listFromTail(inTail abortsInTail, from, markersFrom int64, into *Records) {
	for a := range inTail.list.From(markersFrom).BegunBefore(c.offset, inTail.longest) {
		c.list(a, from, into)
	}
}

// list adds a transaction that overlaps the offsets read since from, unless it
// overlaps those read before as well, and so is listed already.
func (c *cursor) list(a Aborted, from int64, into *Records) {
	if from == c.began || a.FirstOffset >= from {
		into.Aborted, c.awaited = append(into.Aborted, a), max(c.awaited, a.LastOffset+1)
	}
}

// eachAborted calls fn with the aborted transactions that overlap the offsets
// from up to end, and whose markers are in the view's extents.
func (e *Engine) eachAborted(ctx context.Context, view *catalog.Catalog, id catalog.StreamID, from, end int64, fn func(Aborted)) error {
	stored, _ := view.Stream(id)
	for x := range view.Extents(id, from) {
		if x.Start-stored.LongestAbort >= end {
			break
		}
		if x.Aborts.Span.Len == 0 || x.Aborts.From >= end {
			continue
		}
		list, err := e.span(ctx, view, blockcache.Key{Object: x.Object, Span: x.Aborts.Span})
		if errors.Is(err, codec.ErrCorrupt) {
			return &damageError{err, x.Object}
		} else if err != nil {
			return err
		}
		// A rewrite may have taken over the first markers of the list.
		for a := range dataobject.AbortList(list.data).From(max(from, x.Start)).BegunBefore(end, stored.LongestAbort) {
			fn(a)
		}
		list.buf.Release()
	}
	return nil
}

// abortedSet is aborted transactions by producer, each one's in order.
type abortedSet map[int64][]Aborted

func (s abortedSet) add(a Aborted) { s[a.ProducerID] = append(s[a.ProducerID], a) }

// holds reports whether b is part of one of them.
func (s abortedSet) holds(b batch.Batch) bool {
	if !b.IsTransactional() {
		return false
	}
	list, offset := s[b.ProducerID()], b.BaseOffset()
	i := sort.Search(len(list), func(i int) bool { return list[i].LastOffset >= offset })
	return i < len(list) && list[i].FirstOffset <= offset
}

// Hidden returns a test for the batches that a reader of committed records
// skips: markers, and those of Aborted. r must hold reads of one stream.
func (r *Records) Hidden() func(batch.Batch) bool {
	aborted := abortedSet{}
	for _, a := range r.Aborted {
		aborted.add(a)
	}
	return func(b batch.Batch) bool { return b.IsControl() || aborted.holds(b) }
}
