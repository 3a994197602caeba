package storage

import (
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/internal/blockcache"
	"github.com/picokafka/picokafka/storage/internal/dataobject"
)

// maxBlocksAhead bounds the work of planning one read-ahead.
const maxBlocksAhead = 256

// Prefetch starts to load what a Read would need, and does not wait. With it, a
// client of many streams waits for the bucket once and not once for each.
func (e *Engine) Prefetch(id catalog.StreamID, offset int64, maxBytes int) {
	inMemory := false
	view, _, err := e.inspect(id, func(_ Bounds, stored catalog.Stream, s *stream) {
		inMemory = offset >= stored.Cleaned.Offset && s.seek(offset) != nil
	})
	if err == nil && !inMemory {
		e.readAhead(view, id, offset, int64(maxBytes))
	}
}

// PrefetchProducers starts to load what an idempotent Append would need, and does
// not wait. After a move, a client of many streams then waits for the bucket once.
func (e *Engine) PrefetchProducers(id catalog.StreamID) {
	if s := e.streams.lock(id); s != nil {
		loaded := s.producers != nil
		if s.mu.Unlock(); loaded {
			return
		}
	}
	view := e.meta.Catalog()
	if stored, err := e.owned(view, id); err == nil {
		e.prefetchCheckpoint(view, id, stored.Checkpoint)
	}
}

func (e *Engine) prefetchCheckpoint(view *catalog.Catalog, id catalog.StreamID, at catalog.Checkpoint) {
	if at.Object != 0 {
		e.blocks.ReadAhead(id, []blockcache.Key{cacheKey(view, blockcache.Key{Object: at.Object, Span: at.Span})})
	}
}

// readAhead asks the cache for the blocks that hold the next window bytes from
// offset. It never waits: for an extent whose block list is not here yet it asks
// for the list, and a later call finds it.
func (e *Engine) readAhead(view *catalog.Catalog, id catalog.StreamID, offset, window int64) {
	var lists, blocks []blockcache.Key
	want := func(key blockcache.Key, _ dataobject.Block) bool {
		blocks, window = append(blocks, cacheKey(view, key)), window-int64(key.Span.Len)
		return window > 0 && len(blocks) < maxBlocksAhead
	}
	for x := range view.Extents(id, offset) {
		if window <= 0 || len(lists)+len(blocks) >= maxBlocksAhead {
			break
		}
		key := blockcache.Key{Object: x.Object, Span: x.Span}
		if !x.Indexed {
			want(key, dataobject.Block{})
			continue
		}
		holder := cacheKey(view, key)
		buf := e.blocks.Peek(holder)
		if buf == nil {
			lists, window = append(lists, holder), window-int64(x.Bytes)
			continue
		}
		list, err := e.cut(key, holder, buf)
		if err != nil {
			break // The read that gets there reports it.
		}
		if checkList(view, x, list) == nil {
			eachListed(x, list, offset, want)
		}
		buf.Release()
	}
	e.blocks.ReadAhead(id, append(lists, blocks...))
}
