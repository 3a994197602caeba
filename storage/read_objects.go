package storage

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/picokafka/picokafka/storage/batch"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
	"github.com/picokafka/picokafka/storage/internal/blockcache"
	"github.com/picokafka/picokafka/storage/internal/dataobject"
	"github.com/picokafka/picokafka/storage/internal/producers"
)

// bulkReadBytes is the size of read that marks a consumer catching up. Any other
// reader must first use what was read ahead for it.
const bulkReadBytes = 512 << 10

// readObjects advances c through the stream's extents in view.
func (e *Engine) readObjects(ctx context.Context, view *catalog.Catalog, c *cursor, into *Records) error {
	from, window, missed := c.offset, int64(max(c.limit.MaxBytes, 1)), false
	wholeShare := e.limits.BlockCacheBytes + e.limits.TailCacheBytes // The cache holds each reader to its share.
	if window >= bulkReadBytes {
		window = wholeShare
	}
	var blockErr error
	read := func(key blockcache.Key, _ dataobject.Block) bool {
		if !e.blocks.Has(cacheKey(view, key)) {
			// Ask for the rest before waiting for the first of it.
			missed = true
			e.readAhead(view, c.stream, c.offset, window)
		}
		var block cachedSpan
		if block, blockErr = e.span(ctx, view, key); blockErr == nil {
			if block.wasAhead && !missed {
				window = wholeShare
			}
			blockErr = e.takeBatches(block, c, into)
			block.buf.Release()
		}
		return blockErr == nil && !c.full
	}
	var err error
	for x := range view.Extents(c.stream, c.offset) {
		if x.Indexed && !e.blocks.Has(cacheKey(view, blockcache.Key{Object: x.Object, Span: x.Span})) {
			e.readAhead(view, c.stream, c.offset, window) // The next extents' lists then come with this one.
		}
		if more, listErr := e.eachBlockOf(ctx, view, x, c.offset, read); !more {
			err = cmp.Or(listErr, blockErr)
			break
		}
	}
	switch {
	case errors.Is(err, errMoved):
		return nil // The caller looks again, in a newer view.
	case err != nil:
		return err
	case c.offset == from && !c.full:
		return fmt.Errorf("%w: no extent of stream %d holds offset %d", codec.ErrCorrupt, c.stream, from)
	}
	e.readAhead(view, c.stream, c.offset, window)
	return nil
}

// takeBatches adds what c wants of one block, as a single slice. What c has passed is added after an error too.
func (e *Engine) takeBatches(block cachedSpan, c *cursor, into *Records) (damage error) {
	start, end := 0, 0
	for b, err := range batch.All(block.data) {
		if err != nil {
			damage = fmt.Errorf("a block of stream %d: %w", c.stream, err)
			break
		}
		if b.NextOffset() <= c.offset {
			start += len(b)
		} else if c.full || !c.take(b) {
			break
		}
		end += len(b)
	}
	if start < end {
		into.add(block.data[start:end:end], block.buf, e.blocks.Overdrawn())
	}
	return damage
}

// eachBlockOf calls fn with the extent's blocks that reach past offset, and
// reports whether it accepted them all.
func (e *Engine) eachBlockOf(ctx context.Context, view *catalog.Catalog, x catalog.Extent, offset int64,
	fn func(blockcache.Key, dataobject.Block) bool,
) (more bool, err error) {
	if !x.Indexed {
		return eachListed(x, dataobject.ListOf(x), offset, fn), nil
	}
	list, err := e.span(ctx, view, blockcache.Key{Object: x.Object, Span: x.Span})
	if err != nil {
		return false, err
	}
	defer list.buf.Release()
	if err := checkList(view, x, list.data); err != nil {
		return false, err
	}
	return eachListed(x, list.data, offset, fn), nil
}

func checkList(view *catalog.Catalog, x catalog.Extent, list dataobject.BlockList) error {
	object, _ := view.Object(x.Object)
	return list.Check(x, object)
}

func eachListed(x catalog.Extent, list dataobject.BlockList, offset int64, fn func(blockcache.Key, dataobject.Block) bool) (more bool) {
	// A rewrite may have taken over the first blocks of the list.
	for i := list.Find(max(offset, x.Start)); i < list.Len(); i++ {
		if block := list.At(i); !fn(blockcache.Key{Object: x.Object, Span: block.Span}, block) {
			return false
		}
	}
	return true
}

// readCheckpoint returns the stream's stored producer state.
func (e *Engine) readCheckpoint(ctx context.Context, id catalog.StreamID) (checkpoint, error) {
	for {
		view := e.meta.Catalog()
		stored, _ := view.Stream(id)
		at := stored.Checkpoint
		if at.Object == 0 {
			return checkpoint{}, nil
		}
		found, err := e.span(ctx, view, blockcache.Key{Object: at.Object, Span: at.Span})
		if errors.Is(err, errMoved) {
			continue
		} else if err != nil {
			return checkpoint{}, err
		}
		loaded := checkpoint{at: at, data: bytes.Clone(found.data)}
		found.buf.Release()
		if err = producers.CheckVersion(loaded.data); err != nil {
			err = fmt.Errorf("stream %d: %w", id, err)
			e.stop(err)
		}
		return loaded, err
	}
}
