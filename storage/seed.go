package storage

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/picokafka/picokafka/storage/batch"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/internal/dataobject"
)

const (
	// maxForkCopyBytes is the most that a fork copies and does not share.
	maxForkCopyBytes = maxFlushBytes
	// maxUnflushedCopyBytes of a parent's newest records are copied. For more, it is flushed first.
	maxUnflushedCopyBytes = 1 << 20
	forkReadBytes         = 1 << 20
)

// Birth is what a new stream is to hold.
type Birth struct {
	// Parent, unless zero, is a stream of this node's whose records below Offset come first.
	// Offset must be between its start and its last stable offset.
	Parent catalog.StreamID
	Offset int64
	// Batches follow. They are valid, have no producer, and get their offsets and times here.
	Batches []batch.Batch
}

// Sow stores what a new stream needs, and calls create with the seed that makes
// the stream of it in one command. It begins again if create rejects the seed as stale.
func (e *Engine) Sow(ctx context.Context, birth Birth, create func(catalog.Seed) error) error {
	for {
		if err := e.sowOnce(ctx, birth, create); !errors.Is(err, catalog.ErrStale) {
			return err
		}
	}
}

func (e *Engine) sowOnce(ctx context.Context, birth Birth, create func(catalog.Seed) error) error {
	plan, err := e.planFork(ctx, birth.Parent, birth.Offset)
	if err != nil {
		return err
	}
	if weight := min(plan.bytes, e.limits.UpkeepBytes); weight > 0 {
		if err := e.seeding.Acquire(ctx, weight); err != nil {
			return unavailable(err)
		}
		defer e.seeding.Release(weight)
	}
	now := e.meta.Now().UnixMilli()
	piece := dataobject.Piece{Start: plan.shared, Age: catalog.Age{Oldest: now, Newest: now}}
	if piece.Batches, err = e.copyForFork(ctx, plan); err != nil {
		return err
	}
	next := birth.Offset
	for _, b := range birth.Batches {
		piece.Stamp = max(now, plan.stamp+1, piece.Stamp+1)
		b.StampAppendTime(piece.Stamp)
		b.Place(next, plan.epoch)
		piece.Batches, next = append(piece.Batches, b), b.NextOffset()
	}
	seed := catalog.Seed{Parent: birth.Parent, Shared: plan.shared}
	if len(piece.Batches) == 0 {
		return create(seed)
	}
	piece.Stamp = max(piece.Stamp, plan.stamp)
	serial, layout := e.objectSerial.Add(1), dataobject.Pack([]dataobject.Piece{piece})
	key := dataobject.Key(catalog.ObjectName{Session: e.id.Session, Serial: serial})
	if err := e.put(ctx, key, layout); err != nil {
		return unavailable(err)
	}
	seed.Object = layout.Describe(serial, serial)
	if err = create(seed); err != nil && !errors.Is(err, ErrUnknownOutcome) && !errors.Is(err, ErrUnavailable) {
		// Only a definite rejection frees the key. If this fails, the orphan sweep has it.
		_ = e.bucket.Delete(ctx, key)
	}
	return err
}

// forkPlan says which of a parent's offsets a fork shares, and which it copies.
type forkPlan struct {
	parent      catalog.StreamID
	shared, end int64
	bytes       int64 // At most this many are copied.
	// undone are aborted transactions whose markers lie beyond end. Nothing in
	// the fork would say that they were aborted, so their records are left out.
	undone abortedSet
	stamp  int64
	epoch  int32
}

func (e *Engine) planFork(ctx context.Context, parent catalog.StreamID, end int64) (forkPlan, error) {
	plan := forkPlan{parent: parent, end: end, undone: abortedSet{}}
	if parent == 0 {
		return plan, nil
	}
	view, bounds, err := e.inspect(parent, func(_ Bounds, stored catalog.Stream, s *stream) {
		plan.stamp = s.stamp
		for _, kept := range s.seek(stored.End) {
			if kept.batch.BaseOffset() >= end {
				break
			}
			plan.bytes += int64(len(kept.batch))
		}
	})
	switch {
	case err != nil:
		return plan, err
	case end < bounds.Start || end > bounds.Stable:
		return plan, fmt.Errorf("%w: %d is not between %d and %d", ErrOutOfRange, end, bounds.Start, bounds.Stable)
	case plan.bytes > maxUnflushedCopyBytes:
		if _, err := e.flushStreams(ctx, map[catalog.StreamID]bool{parent: true}); err != nil {
			return plan, unavailable(err)
		}
		return e.planFork(ctx, parent, end)
	}
	stored, _ := view.Stream(parent)
	plan.shared, plan.epoch, plan.stamp = bounds.Start, bounds.Epoch, max(plan.stamp, stored.Stamp)
	sharedUpTo, err := e.findUndone(ctx, &plan, bounds.Start)
	for x := range view.Extents(parent, bounds.Start) {
		if x.End <= sharedUpTo {
			plan.shared = x.End
		} else if x.Start < end {
			plan.bytes += int64(x.Bytes)
		}
	}
	if err == nil && plan.bytes > maxForkCopyBytes {
		err = fmt.Errorf("%w: a fork at offset %d would copy %d bytes, and the limit is %d", batch.ErrTooLarge, end, plan.bytes, maxForkCopyBytes)
	}
	return plan, err
}

// findUndone fills in the plan's, and returns the offset from which they have records.
func (e *Engine) findUndone(ctx context.Context, plan *forkPlan, start int64) (first int64, err error) {
	if first = plan.end; first == start {
		return first, nil
	}
	var last Records
	defer last.Discard()
	_, err = e.Read(ctx, plan.parent, plan.end-1, ReadLimit{AtLeastOne: true, Committed: true}, &last)
	for _, a := range last.Aborted {
		if a.FirstOffset < plan.end && a.LastOffset >= plan.end {
			plan.undone.add(a)
			first = min(first, a.FirstOffset)
		}
	}
	return first, err
}

// copyForFork returns batches that cover the offsets that the plan does not share.
func (e *Engine) copyForFork(ctx context.Context, plan forkPlan) (copies []batch.Batch, err error) {
	var read Records
	defer read.Discard()
	for next := plan.shared; next < plan.end; read.Discard() {
		if _, err := e.Read(ctx, plan.parent, next, ReadLimit{MaxBytes: forkReadBytes, AtLeastOne: true}, &read); err != nil {
			return nil, err
		}
		for _, data := range read.Slices {
			for b, err := range batch.All(data) {
				if err == nil && next < plan.end {
					b, err = plan.copyOf(b)
					copies = append(copies, b)
				}
				if err != nil {
					return nil, err
				}
				next = b.NextOffset()
			}
		}
	}
	return copies, nil
}

func (p forkPlan) copyOf(b batch.Batch) (batch.Batch, error) {
	switch {
	case b.BaseOffset() >= p.end:
		return batch.Gap(p.end, b.LeaderEpoch()), nil
	case p.undone.holds(b):
		b = b.Emptied()
	}
	if b.NextOffset() > p.end {
		return b.Below(p.end)
	}
	return bytes.Clone(b), nil
}
