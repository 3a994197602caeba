package storage

import (
	"context"
	"iter"
	"maps"

	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/internal/blockcache"
)

// merge rewrites whole objects: small ones into larger, and any whose records
// have partly been deleted.
func (t *tidier) merge(ctx context.Context) error {
	chosen := t.choose(t.engine.meta.Catalog())
	if len(chosen) == 0 {
		return nil
	}
	r := t.newRewriter()
	defer r.close()
	if err := r.copyExtents(ctx, t.sourcesIn(chosen), nil); err != nil {
		return err
	}
	type pointer struct {
		stream catalog.StreamID
		at     catalog.Checkpoint
	}
	// A flush since has replaced many checkpoints, which need no copy.
	checkpoints := func(yield func(pointer) bool) {
		for id, stream := range t.engine.meta.Catalog().Streams() {
			if chosen[stream.Checkpoint.Object] && !yield(pointer{id, stream.Checkpoint}) {
				return
			}
		}
	}
	err := loadEach(ctx, r.scanner, checkpoints,
		func(p pointer) blockcache.Key { return blockcache.Key{Object: p.at.Object, Span: p.at.Span} },
		func(p pointer, data []byte) error { return r.copyCheckpoint(ctx, p.stream, p.at, data) })
	if err != nil {
		return err
	}
	return r.commit(ctx)
}

// sourcesIn yields the extents in the chosen objects, by stream and offset.
func (t *tidier) sourcesIn(chosen map[catalog.ObjectID]bool) iter.Seq[source] {
	policies := maps.Collect(t.engine.meta.Policies())
	return func(yield func(source) bool) {
		wasLarge := false
		for view, extents := range t.streamsIn(chosen) {
			id, bytes := extents[0].Stream, int64(0)
			for _, x := range extents {
				bytes += int64(x.Bytes)
			}
			stream, _ := view.Stream(id)
			sources := planJoins(extents, stream.Start, stream.Cleaned.Offset, policies[id])
			// A large stream gets objects of its own, which die whole when it is trimmed.
			isLarge := bytes >= t.objectBytes()/2
			sources[0].apart, wasLarge = isLarge || wasLarge, isLarge
			for _, src := range sources {
				if !yield(src) {
					return
				}
			}
		}
	}
}

// streamsIn yields each stream's extents in the objects, and the view that they are from. It moves
// on to newer views, since an old one would keep a copy of all that the merge has replaced.
func (t *tidier) streamsIn(objects map[catalog.ObjectID]bool) iter.Seq2[*catalog.Catalog, []catalog.Extent] {
	return func(yield func(*catalog.Catalog, []catalog.Extent) bool) {
		for next, outdated := catalog.StreamID(0), true; outdated; {
			view := t.engine.meta.Catalog()
			outdated = false
			for extents := range byStream(view.ExtentsFrom(next), objects) {
				if next = extents[0].Stream + 1; !yield(view, extents) {
					return
				}
				if outdated = view != t.engine.meta.Catalog(); outdated {
					break
				}
			}
		}
	}
}

// byStream groups the extents that lie in the objects. Each group is valid until the next.
func byStream(extents iter.Seq[catalog.Extent], objects map[catalog.ObjectID]bool) iter.Seq[[]catalog.Extent] {
	return func(yield func([]catalog.Extent) bool) {
		var group []catalog.Extent
		for x := range extents {
			if !objects[x.Object] {
				continue
			}
			if len(group) > 0 && group[0].Stream != x.Stream {
				if !yield(group) {
					return
				}
				group = group[:0]
			}
			group = append(group, x)
		}
		if len(group) > 0 {
			yield(group)
		}
	}
}

// planJoins decides which of a stream's extents become one. Compacted records
// stay apart from the rest, at cleaned, so that their shares can be told.
func planJoins(extents []catalog.Extent, start, cleaned int64, policy Policy) []source {
	sources := make([]source, len(extents))
	var age catalog.Age
	bytes := int64(0)
	for i, x := range extents {
		age, bytes = age.Join(x.Age), bytes+int64(x.Bytes)
		joins := i > 0 && extents[i-1].End == x.Start && x.Start != cleaned && policy.mayJoin(age, bytes)
		if !joins {
			age, bytes = x.Age, int64(x.Bytes)
		}
		sources[i] = source{extent: x, from: start, joins: joins}
	}
	return sources
}
