package storage

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/picokafka/picokafka/storage/buffer"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
	"github.com/picokafka/picokafka/storage/internal/blockcache"
	"github.com/picokafka/picokafka/storage/internal/dataobject"
)

const (
	// maxGapBytes is the most unwanted bytes that are read to save a request.
	maxGapBytes      = 128 << 10
	maxScanRequests  = 32
	maxSpansPerRound = 16384
)

// scanner reads for upkeep: in few large requests, within a memory bound, and
// around the block cache, which belongs to consumers.
type scanner struct {
	engine *Engine
	pool   *buffer.Pool
	// roundBytes is held at a time, and as much again by requests under way.
	roundBytes int64
	damaged    map[catalog.ObjectID]bool
}

// source is an extent to be read, from an offset on.
type source struct {
	extent catalog.Extent
	from   int64
	joins  bool // It may share a section with the source before it.
	apart  bool // It must not share an object with the source before it.
}

// scanned is one block of a source.
type scanned struct {
	*source
	block dataobject.Block
	first bool
	// What the extent has after this block.
	restBytes   uint32
	restMaxTime int64
}

func (b scanned) key() blockcache.Key {
	return blockcache.Key{Object: b.extent.Object, Span: b.block.Span}
}

// scan calls fn with each block of the sources, in order.
func (s *scanner) scan(ctx context.Context, sources iter.Seq[source], fn func(scanned, []byte) error) error {
	for some := range rounds(sources, s.roundBytes, func(src source) uint32 { return src.extent.Bytes }) {
		blocks, err := s.listBlocks(ctx, some)
		if err == nil {
			err = loadEach(ctx, s, slices.Values(blocks), scanned.key, fn)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *scanner) listBlocks(ctx context.Context, sources []source) ([]scanned, error) {
	lists := map[*source]dataobject.BlockList{}
	var indexed []*source
	for i := range sources {
		if sources[i].extent.Indexed {
			indexed = append(indexed, &sources[i])
		}
	}
	listKey := func(src *source) blockcache.Key {
		return blockcache.Key{Object: src.extent.Object, Span: src.extent.Span}
	}
	err := loadEach(ctx, s, slices.Values(indexed), listKey, func(src *source, data []byte) error {
		id := src.extent.Object
		object, exists := s.engine.meta.Catalog().Object(id)
		if !exists {
			return errMoved
		}
		lists[src] = slices.Clone(data)
		if err := lists[src].Check(src.extent, object); err != nil {
			s.damaged[id] = true
			return &damageError{err, id}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	var blocks []scanned
	for i := range sources {
		src := &sources[i]
		list := lists[src]
		if !src.extent.Indexed {
			list = dataobject.ListOf(src.extent)
		}
		first, mark := list.Find(max(src.from, src.extent.Start)), len(blocks)
		restBytes, restMaxTime := uint32(0), int64(math.MinInt64)
		for n := list.Len() - 1; n >= first; n-- {
			block := list.At(n)
			blocks = append(blocks, scanned{src, block, n == first, restBytes, restMaxTime})
			restBytes, restMaxTime = restBytes+block.Span.Len, max(restMaxTime, block.MaxTime)
		}
		slices.Reverse(blocks[mark:])
	}
	return blocks, nil
}

// rounds splits items into runs of at most maxBytes, or of one larger item.
// Each run is valid until the next.
func rounds[T any](items iter.Seq[T], maxBytes int64, size func(T) uint32) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		var round []T
		bytes := int64(0)
		for item := range items {
			if bytes += int64(size(item)); len(round) == maxSpansPerRound || bytes > maxBytes && len(round) > 0 {
				if !yield(round) {
					return
				}
				round, bytes = round[:0], int64(size(item))
			}
			round = append(round, item)
		}
		if len(round) > 0 {
			yield(round)
		}
	}
}

// loadEach calls fn, in order, with each item and the checked bytes that it
// points to, which are valid only during the call.
func loadEach[T any](ctx context.Context, s *scanner, items iter.Seq[T], keyOf func(T) blockcache.Key, fn func(T, []byte) error) error {
	for round := range rounds(items, s.roundBytes, func(item T) uint32 { return keyOf(item).Span.Len }) {
		spans, total := make([]wanted, len(round)), 0
		for i, item := range round {
			spans[i] = wanted{Key: keyOf(item), at: total}
			total += int(spans[i].Span.Len)
		}
		buf := s.pool.Get(max(total, int(s.roundBytes)))
		err := s.load(ctx, slices.Clone(spans), buf.B)
		for i := 0; i < len(round) && err == nil; i++ {
			err = fn(round[i], spans[i].in(buf.B))
		}
		if buf.Release(); err != nil {
			return err
		}
	}
	return nil
}

// wanted is a span, and its place in a round's buffer.
type wanted struct {
	blockcache.Key
	at int
}

func (w wanted) in(round []byte) []byte { return round[w.at:][:w.Span.Len] }
func (w wanted) end() int64             { return int64(w.Span.Pos) + int64(w.Span.Len) }

// load reads spans that lie close together in one request, and several requests at once.
func (s *scanner) load(ctx context.Context, spans []wanted, round []byte) error {
	slices.SortFunc(spans, func(a, b wanted) int {
		return cmp.Or(cmp.Compare(a.Object, b.Object), cmp.Compare(a.Span.Pos, b.Span.Pos))
	})
	requests, requestCtx := errgroup.WithContext(ctx)
	requests.SetLimit(maxScanRequests)
	memory := semaphore.NewWeighted(s.roundBytes)
	for len(spans) > 0 {
		n, pos := 1, int64(spans[0].Span.Pos)
		for n < len(spans) && spans[n].Object == spans[0].Object &&
			int64(spans[n].Span.Pos)-spans[n-1].end() <= maxGapBytes && spans[n].end()-pos <= s.roundBytes/4 {
			n++
		}
		near := spans[:n]
		weight := min(near[n-1].end()-pos, s.roundBytes)
		if memory.Acquire(requestCtx, weight) != nil {
			break
		}
		requests.Go(func() error {
			defer memory.Release(weight)
			return s.request(requestCtx, near, round)
		})
		spans = spans[n:]
	}
	err := requests.Wait()
	if damage, ok := errors.AsType[*damageError](err); ok {
		s.damaged[damage.object] = true
	}
	return cmp.Or(err, ctx.Err())
}

// damageError says which object an ErrCorrupt is about.
type damageError struct {
	error
	object catalog.ObjectID
}

func (d *damageError) Unwrap() error { return d.error }

func (s *scanner) request(ctx context.Context, near []wanted, round []byte) error {
	first := near[0]
	buf := s.pool.Get(int(near[len(near)-1].end()) - int(first.Span.Pos))
	defer buf.Release()
	err := s.engine.readObject(ctx, first.Object, func(key string) error {
		return s.engine.bucket.ReadAt(ctx, key, int64(first.Span.Pos), buf.B)
	})
	for i := 0; i < len(near) && err == nil; i++ {
		data := near[i].in(round)
		copy(data, buf.B[near[i].Span.Pos-first.Span.Pos:])
		err = s.engine.verify(near[i].Key, data)
	}
	if errors.Is(err, codec.ErrCorrupt) {
		return &damageError{err, first.Object}
	}
	return err
}
