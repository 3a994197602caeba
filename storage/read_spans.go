package storage

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/picokafka/picokafka/storage/buffer"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
	"github.com/picokafka/picokafka/storage/internal/blockcache"
	"github.com/picokafka/picokafka/storage/internal/dataobject"
	"github.com/picokafka/picokafka/storage/objstore"
)

// Small spans are read a page at a time. An object keeps the small blocks, lists
// and checkpoints of neighbouring streams side by side, so a client of a thousand
// quiet partitions waits for a few requests and not for a thousand. Pages overlap,
// so that each small span lies whole in one.
const (
	pageStride     = 112 << 10
	smallSpanBytes = 16 << 10
)

// errMoved means that an object died after the reader loaded its view.
var errMoved = errors.New("the object has been deleted")

// cachedSpan is checked bytes of an object. Its user must release buf.
type cachedSpan struct {
	data     []byte
	buf      *buffer.Buffer
	wasAhead bool
}

// cacheKey returns what the cache holds key's bytes in: themselves, or their page.
func cacheKey(view *catalog.Catalog, key blockcache.Key) blockcache.Key {
	if key.Span.Len > smallSpanBytes {
		return key
	}
	object, _ := view.Object(key.Object)
	pos := key.Span.Pos / pageStride * pageStride
	return blockcache.Key{Object: key.Object, Span: catalog.Span{Pos: pos, Len: min(pageStride+smallSpanBytes, object.Size-pos)}, Unchecked: true}
}

// span reads through the cache, and sorts the ways that can fail.
func (e *Engine) span(ctx context.Context, view *catalog.Catalog, key blockcache.Key) (cachedSpan, error) {
	holder := cacheKey(view, key)
	buf, wasAhead, err := e.blocks.Get(ctx, holder)
	if errors.Is(err, errMoved) || isFatal(err) {
		return cachedSpan{}, err
	} else if err != nil {
		return cachedSpan{}, unavailable(err)
	}
	data, err := e.cut(key, holder, buf)
	return cachedSpan{data, buf, wasAhead}, err
}

// cut returns key's checked bytes out of those of holder, or releases buf.
func (e *Engine) cut(key, holder blockcache.Key, buf *buffer.Buffer) ([]byte, error) {
	data := buf.B[key.Span.Pos-holder.Span.Pos:][:key.Span.Len]
	if holder.Unchecked {
		if err := e.verify(key, data); err != nil {
			e.blocks.Drop(holder) // The damage may have happened on the way.
			buf.Release()
			return nil, err
		}
	}
	return data, nil
}

// fetchBlocks is the cache's way to the bucket.
func (e *Engine) fetchBlocks(ctx context.Context, keys []blockcache.Key, data [][]byte) error {
	var sums []uint32
	err := e.readObject(ctx, keys[0].Object, func(name string) (err error) {
		sums, err = objstore.ReadAndSum(ctx, e.bucket, name, int64(keys[0].Span.Pos), data...)
		return err
	})
	for i := 0; i < len(keys) && err == nil; i++ {
		if !keys[i].Unchecked {
			err = e.verifySum(keys[i], sums[i])
		}
	}
	return err
}

// readObject calls read with the key of an object, and sorts the ways that can fail.
func (e *Engine) readObject(ctx context.Context, id catalog.ObjectID, read func(key string) error) error {
	object, ok := e.meta.Catalog().Object(id)
	if !ok {
		return errMoved
	}
	key := dataobject.Key(object.Name)
	if object.Format != dataobject.Format {
		err := fmt.Errorf("%s: version %d: %w", e.bucket.Locate(key), object.Format, codec.ErrVersion)
		e.stop(err)
		return err
	}
	err := e.bucketOutage.watch(func() error { return read(key) })
	if errors.Is(err, objstore.ErrNotFound) {
		if err := e.meta.CatchUp(ctx); err != nil {
			return err
		}
		if e.meta.Catalog().IsDead(id) {
			return errMoved
		}
	}
	return damagedIfGone(err)
}

// damagedIfGone is for the error of a read of bytes that the catalog points to.
func damagedIfGone(err error) error {
	if errors.Is(err, objstore.ErrNotFound) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w: %w", codec.ErrCorrupt, err)
	}
	return err
}

func (e *Engine) verify(key blockcache.Key, data []byte) error {
	return e.verifySum(key, codec.Checksum(0, data))
}

func (e *Engine) verifySum(key blockcache.Key, sum uint32) error {
	if sum == key.Span.Sum {
		return nil
	}
	object, _ := e.meta.Catalog().Object(key.Object)
	return fmt.Errorf("%w: %s: checksum mismatch in the %d bytes at %d",
		codec.ErrCorrupt, e.bucket.Locate(dataobject.Key(object.Name)), key.Span.Len, key.Span.Pos)
}
