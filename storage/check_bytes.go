package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"golang.org/x/sync/semaphore"

	"github.com/picokafka/picokafka/storage/batch"
	"github.com/picokafka/picokafka/storage/buffer"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
	"github.com/picokafka/picokafka/storage/internal/dataobject"
	"github.com/picokafka/picokafka/storage/internal/producers"
	"github.com/picokafka/picokafka/storage/objstore"
)

// objectCheck is the check of one object, with all that points into it.
type objectCheck struct {
	catalog.Object
	id          catalog.ObjectID
	extents     []catalog.Extent
	checkpoints map[catalog.StreamID]catalog.Span

	reader *spanReader
	faults []error
	losses []Loss
}

// part is a span of an object, what its bytes must satisfy, and what is lost without them.
type part struct {
	name  string
	span  catalog.Span
	loss  Loss
	parse func(data []byte) error
}

// verify notes damage in o, and returns any other failure. The lists lie together
// after the blocks, so reading them first takes few requests.
func (o *objectCheck) verify(ctx context.Context, view *catalog.Catalog) error {
	if o.Format != dataobject.Format {
		return fmt.Errorf("version %d: %w", o.Format, codec.ErrVersion)
	}
	var trailer, blocks []part
	for _, x := range o.extents {
		whole := lossOf(view, x, x.Start, x.End)
		addBlocks := func(list []byte) error {
			err := dataobject.BlockList(list).Check(x, o.Object)
			if err == nil {
				blocks = append(blocks, blocksOf(x, list, whole.Start)...)
			}
			return err
		}
		if x.Indexed {
			trailer = append(trailer, part{"block list", x.Span, whole, addBlocks})
		} else if err := addBlocks(dataobject.ListOf(x)); err != nil {
			return err
		}
		if x.Aborts.Span.Len > 0 {
			trailer = append(trailer, part{"list of aborted transactions", x.Aborts.Span, whole, func([]byte) error { return nil }})
		}
	}
	for id, span := range o.checkpoints {
		trailer = append(trailer, part{"checkpoint", span, Loss{Stream: id, Producers: true}, func(data []byte) error {
			_, err := producers.Restore(data)
			return err
		}})
	}
	if err := o.verifyParts(ctx, trailer); err != nil {
		return err
	}
	if err := o.verifyParts(ctx, blocks); err != nil {
		return err
	}
	return o.verifyDirectory(ctx)
}

// blocksOf returns the blocks of an extent that hold offsets from start on.
func blocksOf(x catalog.Extent, list dataobject.BlockList, start int64) (blocks []part) {
	for i := list.Find(start); i < list.Len(); i++ {
		block := list.At(i)
		blocks = append(blocks, part{"block", block.Span, Loss{Stream: x.Stream, Start: start, End: block.End}, func(data []byte) error {
			return verifyBatches(data, block.End)
		}})
		start = block.End
	}
	return blocks
}

func verifyBatches(block []byte, end int64) error {
	next := int64(math.MinInt64)
	for b, err := range batch.All(block) {
		switch {
		case err != nil:
			return err
		case !b.Intact():
			return fmt.Errorf("the batch at offset %d fails its own checksum", b.BaseOffset())
		case b.BaseOffset() < next:
			return fmt.Errorf("the batch at offset %d follows one that ends at %d", b.BaseOffset(), next)
		}
		next = b.NextOffset()
	}
	if next != end {
		return fmt.Errorf("its batches end at offset %d, not %d", next, end)
	}
	return nil
}

// verifyParts reads parts that lie close together in one request.
func (o *objectCheck) verifyParts(ctx context.Context, parts []part) error {
	slices.SortFunc(parts, func(a, b part) int { return cmp.Compare(a.span.Pos, b.span.Pos) })
	for len(parts) > 0 {
		n, pos := 1, int64(parts[0].span.Pos)
		for n < len(parts) && int64(parts[n].span.Pos)-parts[n-1].end() <= maxGapBytes && parts[n].end()-pos <= checkRequestBytes {
			n++
		}
		if err := o.verifyNear(ctx, parts[:n]); err != nil {
			return err
		}
		parts = parts[n:]
	}
	return nil
}

func (p part) end() int64 { return int64(p.span.Pos) + int64(p.span.Len) }

func (o *objectCheck) verifyNear(ctx context.Context, near []part) error {
	pos, end := int64(near[0].span.Pos), slices.MaxFunc(near, func(a, b part) int { return cmp.Compare(a.end(), b.end()) }).end()
	err := o.reader.read(ctx, pos, end, func(data []byte) error {
		for _, p := range near {
			own, err := data[int64(p.span.Pos)-pos:][:p.span.Len], errChecksum
			if codec.Checksum(0, own) == p.span.Sum {
				err = p.parse(own)
			}
			if errors.Is(err, codec.ErrVersion) {
				return err
			} else if err != nil {
				o.lose(p, err)
			}
		}
		return nil
	})
	switch {
	case !errors.Is(err, io.ErrUnexpectedEOF):
		return err
	case len(near) == 1:
		o.lose(near[0], errCutShort)
		return nil
	}
	// Halving finds where the object ends, and so which parts are left.
	if err := o.verifyNear(ctx, near[:len(near)/2]); err != nil {
		return err
	}
	return o.verifyNear(ctx, near[len(near)/2:])
}

var (
	errChecksum = errors.New("checksum mismatch")
	errCutShort = errors.New("the object is cut short")
)

func (o *objectCheck) lose(p part, cause error) {
	o.faults = append(o.faults, fmt.Errorf("the %s at byte %d: %w", p.name, p.span.Pos, cause))
	o.losses = append(o.losses, p.loss)
}

// verifyDirectory costs no records if it fails, since a node reads by the catalog alone.
func (o *objectCheck) verifyDirectory(ctx context.Context) error {
	var pos int64
	var fault error
	footerAt := int64(o.Size) - dataobject.FooterBytes
	err := o.reader.read(ctx, footerAt, int64(o.Size), func(footer []byte) error {
		pos, fault = dataobject.FindDirectory(footer, footerAt)
		return nil
	})
	if err == nil && fault == nil {
		err = o.reader.read(ctx, pos, footerAt, func(directory []byte) error {
			fault = dataobject.CheckDirectory(directory)
			return nil
		})
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		fault, err = errCutShort, nil
	}
	if fault != nil {
		o.faults = append(o.faults, fmt.Errorf("the directory at its end: %w", fault))
	}
	return err
}

// spanReader reads one object, within memory that it shares with others.
type spanReader struct {
	bucket  objstore.Store
	key     string
	pool    *buffer.Pool
	memory  *semaphore.Weighted
	shortAt int64 // The object is known to end before this.
}

// read calls use with the bytes from pos up to end, which are valid only during the call.
func (r *spanReader) read(ctx context.Context, pos, end int64, use func([]byte) error) error {
	if end >= r.shortAt {
		return io.ErrUnexpectedEOF
	}
	weight := min(end-pos, checkMemoryBytes)
	if err := r.memory.Acquire(ctx, weight); err != nil {
		return err
	}
	defer r.memory.Release(weight)
	buf := r.pool.Get(int(end - pos))
	defer buf.Release()
	err := r.bucket.ReadAt(ctx, r.key, pos, buf.B)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		r.shortAt = end
	}
	if err != nil {
		return err
	}
	return use(buf.B)
}
