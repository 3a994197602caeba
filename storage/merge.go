package storage

import (
	"context"
	"iter"
	"maps"
	"math/bits"
	"time"

	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/internal/blockcache"
)

const (
	// fanIn runs of like size become one, so a byte is copied once for each
	// eightfold growth of the data around it.
	fanInBits = 3
	fanIn     = 1 << fanInBits
	// Runs below tierUnit times fanIn are all of like size.
	tierUnit = 32 << 10
)

// merge rewrites whole objects: small ones into larger, and any whose records
// have partly been deleted.
func (t *tidier) merge(ctx context.Context) error {
	view := t.engine.meta.Catalog()
	chosen := t.choose(view)
	if len(chosen) == 0 {
		return nil
	}
	r := t.newRewriter()
	defer r.close()
	if err := r.copyExtents(ctx, t.sourcesIn(view, chosen), nil); err != nil {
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

// run is the objects of one flush or one rewrite that could still be improved on.
type run struct {
	objects []catalog.ObjectID
	bytes   uint64
}

func (t *tidier) choose(view *catalog.Catalog) map[catalog.ObjectID]bool {
	chosen, runs := map[catalog.ObjectID]bool{}, map[catalog.ObjectName]run{}
	// Deleted records in objects that are still mostly alive are not worth the
	// space, but must go in the end. So they get a fixed, small rate.
	scrubBytes := int64(0)
	if time.Since(t.lastScrub) >= t.engine.limits.DeleteGrace {
		scrubBytes = 2 * t.objectBytes()
	}
	for id, object := range view.Objects() {
		switch {
		case object.Refs == 0 || t.damaged[id]:
		case object.LiveBytes < uint64(object.Payload/2):
			chosen[id] = true
		case object.Holed && scrubBytes > 0:
			chosen[id], scrubBytes, t.lastScrub = true, scrubBytes-int64(object.LiveBytes), time.Now()
		case !t.isSettled(object):
			name := catalog.ObjectName{Session: object.Name.Session, Serial: object.Run}
			runs[name] = run{append(runs[name].objects, id), runs[name].bytes + object.LiveBytes}
		}
	}
	tiers := map[int][]run{}
	for _, r := range runs {
		tier := bits.Len64(r.bytes/tierUnit>>1) / fanInBits
		tiers[tier] = append(tiers[tier], r)
	}
	for _, alike := range tiers {
		for i := 0; i < len(alike) && len(alike) >= fanIn; i++ {
			for _, id := range alike[i].objects {
				chosen[id] = true
			}
		}
	}
	return chosen
}

// isSettled reports whether an object and its extents are large enough to be left alone.
func (t *tidier) isSettled(object catalog.Object) bool {
	const extentsInFullObject = 64
	full := t.objectBytes()
	return int64(object.LiveBytes) >= full/2 && int64(object.LiveBytes/uint64(object.Refs)) >= full/extentsInFullObject
}

// sourcesIn yields the extents in the chosen objects, by stream and offset.
func (t *tidier) sourcesIn(view *catalog.Catalog, chosen map[catalog.ObjectID]bool) iter.Seq[source] {
	policies := maps.Collect(t.engine.meta.Policies())
	return func(yield func(source) bool) {
		wasLarge := false
		for extents := range byStream(view.AllExtents(), func(x catalog.Extent) bool { return chosen[x.Object] }) {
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

// byStream groups the wanted extents. Each group is valid until the next.
func byStream(extents iter.Seq[catalog.Extent], want func(catalog.Extent) bool) iter.Seq[[]catalog.Extent] {
	return func(yield func([]catalog.Extent) bool) {
		var group []catalog.Extent
		for x := range extents {
			if !want(x) {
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
