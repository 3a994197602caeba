package storage

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/picokafka/picokafka/storage/batch"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
	"github.com/picokafka/picokafka/storage/internal/keymap"
	"github.com/picokafka/picokafka/storage/internal/producers"
)

// maxTombstoneMs stands for "for ever", and leaves room for arithmetic on times.
const maxTombstoneMs = 1 << 52

// compact runs key compaction on every stream that is due for it.
func (t *tidier) compact(ctx context.Context) error {
	r := t.newRewriter()
	defer r.close()
	for id, policy := range t.engine.meta.Policies() {
		if !policy.Compact {
			continue
		}
		if end, due := t.dueForCompaction(id, policy); due {
			if err := t.compactStream(ctx, r, id, policy, end); err != nil {
				return err
			}
		}
	}
	return r.commit(ctx)
}

// dueForCompaction also returns the offset below which records are old enough
// for it, and in no open transaction.
func (t *tidier) dueForCompaction(id catalog.StreamID, p Policy) (end int64, due bool) {
	view, now := t.engine.meta.Catalog(), t.engine.meta.Now().UnixMilli()
	stream, _ := view.Stream(id)
	end = max(stream.Cleaned.Offset, stream.Start)
	stable := stream.StableBelow(stream.End)
	var dirty, total, waited int64
	for x := range view.Extents(id, stream.Start) {
		if t.damaged[x.Object] || t.damaged[stream.Checkpoint.Object] {
			return 0, false
		}
		if min(x.End, stable) > end {
			if p.MinLagMs > 0 && now-x.Age.Newest < p.MinLagMs {
				break
			}
			end, dirty, waited = min(x.End, stable), dirty+int64(x.Bytes), max(waited, now-x.Age.Oldest)
		}
		total += int64(x.Bytes)
	}
	worthwhile := float64(dirty) >= p.DirtyRatio*float64(total) && (dirty >= p.SettleBytes || waited >= p.SettleMs)
	tombstonesDue := stream.Cleaned.Horizon != 0 && stream.Cleaned.Horizon <= now
	return end, dirty > 0 && (worthwhile || waited >= p.MaxLagMs) || tombstonesDue
}

// compactStream works in rounds, each as far as its keys fit in memory.
func (t *tidier) compactStream(ctx context.Context, r *rewriter, id catalog.StreamID, policy Policy, end int64) error {
	for {
		reached, err := t.compactRound(ctx, r, id, policy, end)
		if err != nil || reached >= end {
			return err
		}
		// The next round reads what this one wrote.
		if err := r.commit(ctx); err != nil {
			return err
		}
	}
}

// compactRound rewrites the stream from its start, in order. So by the time a
// tombstone gets its horizon, the records that it deletes are gone for good.
func (t *tidier) compactRound(ctx context.Context, r *rewriter, id catalog.StreamID, policy Policy, end int64) (reached int64, err error) {
	view := t.engine.meta.Catalog()
	stream, _ := view.Stream(id)
	from := max(stream.Cleaned.Offset, stream.Start)
	extentsIn := func(from, end int64) []catalog.Extent {
		return slices.DeleteFunc(slices.Collect(view.Extents(id, from)), func(x catalog.Extent) bool { return x.Start >= end })
	}
	memory := r.pool.Get(int(min(keymap.BytesFor(max(end-from, 1)), t.engine.limits.UpkeepBytes/4)))
	defer memory.Release()
	c := cleaner{
		keys: keymap.New(memory.B), end: max(from, end), now: t.engine.meta.Now().UnixMilli(), tombstoneMs: min(policy.TombstoneMs, maxTombstoneMs),
		isAborted: t.abortsIn(ctx, view, id), unmarked: map[int64]bool{},
	}
	if err := c.gatherKeys(ctx, r.scanner, planJoins(extentsIn(from, end), from, 0, Policy{}), from); err != nil {
		return 0, err
	}
	// Retention may have taken extents during a long scan.
	view = t.engine.meta.Catalog()
	stream, _ = view.Stream(id)
	c.isAborted = t.abortsIn(ctx, view, id)
	loaded, err := t.engine.readCheckpoint(ctx, id)
	if errors.Is(err, codec.ErrCorrupt) {
		t.damaged[stream.Checkpoint.Object] = true
	}
	if err == nil {
		c.producers, err = producers.Restore(loaded.data)
	}
	if err == nil {
		err = r.copyExtents(ctx, slices.Values(planJoins(extentsIn(stream.Start, c.end), stream.Start, c.end, policy)), c.filter)
	}
	if err != nil {
		return 0, err
	}
	r.cleaned = append(r.cleaned, catalog.CleanedStream{Stream: id, Cleaned: catalog.Cleaned{Offset: c.end, Horizon: c.horizon}})
	return c.end, nil
}

// cleaner is one round of compaction on one stream.
type cleaner struct {
	keys        *keymap.Map
	end         int64 // keys has the newest offset of each key that was written since the last round and below this.
	producers   producers.Table
	now         int64
	tombstoneMs int64
	horizon     int64 // The earliest among the tombstones and markers that stay.
	isAborted   abortTest
	unmarked    map[int64]bool // The producers whose transaction keeps records, until its marker.
}

var errKeysComplete = errors.New("no further key is wanted")

// gatherKeys fills keys from offset from on, and lowers end if they do not all fit.
func (c *cleaner) gatherKeys(ctx context.Context, s *scanner, sources []source, from int64) error {
	err := s.scan(ctx, slices.Values(sources), func(_ scanned, data []byte) error {
		for b, err := range batch.All(data) {
			if err == nil {
				err = c.putKeys(b, from)
			}
			if err != nil || b.NextOffset() >= c.end {
				return cmp.Or(err, errKeysComplete)
			}
		}
		return nil
	})
	if errors.Is(err, errKeysComplete) {
		return nil
	}
	return err
}

// putKeys passes over aborted records, which supersede nothing.
func (c *cleaner) putKeys(b batch.Batch, from int64) error {
	if aborted, err := c.isAborted(b); aborted || b.IsControl() || err != nil {
		return err
	}
	return b.Each(func(r batch.Record) bool {
		if r.Key != nil && r.Offset >= from && r.Offset < c.end && !c.keys.Put(r.Key, r.Offset) {
			c.end = r.Offset
		}
		return r.Offset < c.end
	})
}

func (c *cleaner) filter(b batch.Batch) (kept batch.Batch, err error) {
	if b.BaseOffset() >= c.end {
		return b, nil
	}
	aborted, err := c.isAborted(b)
	switch {
	case err != nil:
	case b.IsControl():
		kept, err = c.filterMarker(b)
	case !aborted:
		kept, err = c.filterRecords(b)
	}
	switch {
	case err != nil:
		return nil, err
	// Without the last, a reader could not get up to a transaction that is open.
	case kept == nil && (b.NextOffset() == c.end || c.producers.IsLast(b, c.now)):
		return b.Emptied(), nil
	case kept != nil && b.IsTransactional() && !b.IsControl():
		c.unmarked[b.ProducerID()] = true
	}
	return kept, nil
}

// filterRecords returns nil if none stays.
func (c *cleaner) filterRecords(b batch.Batch) (batch.Batch, error) {
	horizon := b.DeleteHorizon()
	expired := horizon != 0 && horizon <= c.now
	// A record with no key was written before the stream was compacted. Nothing supersedes it.
	stays := func(r batch.Record) bool {
		return r.Key == nil || c.keys.Get(r.Key) <= r.Offset && (r.Value != nil || !expired)
	}
	staying, tombstones := int32(0), false
	err := b.Each(func(r batch.Record) bool {
		if stays(r) {
			staying, tombstones = staying+1, tombstones || r.Key != nil && r.Value == nil
		}
		return true
	})
	if err != nil {
		return nil, err
	}
	newHorizon := int64(0)
	if tombstones && horizon == 0 && b.NextOffset() <= c.end {
		horizon = c.now + c.tombstoneMs
		newHorizon = horizon
	}
	if tombstones && horizon != 0 {
		c.horizon = min(cmp.Or(c.horizon, horizon), horizon)
	}
	switch {
	case staying == 0:
		return nil, nil
	case staying == b.Count() && newHorizon == 0:
		return b, nil
	}
	return b.Filter(stays, newHorizon)
}
