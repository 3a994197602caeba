package storage

import (
	"context"
	"errors"
	"iter"

	"github.com/picokafka/picokafka/storage/batch"
	"github.com/picokafka/picokafka/storage/buffer"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/internal/dataobject"
)

// maxRewriteItems keeps a rewrite's command, and its bookkeeping, small.
const maxRewriteItems = 32768

// rewriter copies extents and checkpoints into new objects, and commits each as
// it fills. Merging, scrubbing and key compaction differ only in what they hand it.
type rewriter struct {
	*scanner
	objectBytes int
	run         uint64

	// The object being built.
	memory   []*buffer.Buffer
	free     []byte // The unused end of the last of memory.
	bytes    int
	items    int
	pieces   []dataobject.Piece
	replaces []catalog.Replaced
	cleaned  []catalog.CleanedStream

	open bool // The last piece takes further blocks.
	// dropped stands in for the last batch seen, if that was left out. A piece
	// ends with it, so extents stay contiguous and a reader can reach the end.
	dropped batch.Batch
	rest    catalog.Extent // What the last commit left of an extent that it cut.
}

// A filter returns the batch to keep in place of b, or nil for none.
type filter func(b batch.Batch) (batch.Batch, error)

// Upkeep's memory goes a third to the object being built, a third to reading,
// and a quarter to compaction's keys.
func (t *tidier) newRewriter() *rewriter {
	e := t.engine
	bound := e.limits.UpkeepBytes
	return &rewriter{
		scanner:     &scanner{engine: e, pool: buffer.NewPool(int(bound / 3)), roundBytes: bound / 6, damaged: t.damaged},
		objectBytes: int(t.objectBytes()),
	}
}

// objectBytes is the size of a full rewritten object.
func (t *tidier) objectBytes() int64 { return t.engine.limits.UpkeepBytes / 3 }

func (r *rewriter) close() {
	r.reset()
	r.pool.Close()
}

func (r *rewriter) reset() {
	for _, buf := range r.memory {
		buf.Release()
	}
	*r = rewriter{scanner: r.scanner, objectBytes: r.objectBytes, run: r.run, rest: r.rest}
}

// copyExtents rewrites the sources, through keep if it is not nil.
func (r *rewriter) copyExtents(ctx context.Context, sources iter.Seq[source], keep filter) error {
	err := r.scan(ctx, sources, func(b scanned, data []byte) error {
		if b.first && b.apart {
			if err := r.commit(ctx); err != nil {
				return err
			}
		}
		r.continuePiece(b)
		if err := r.copyBlock(b, data, keep); err != nil {
			return err
		}
		replaced := &r.replaces[len(r.replaces)-1]
		replaced.RestBytes, replaced.RestMaxTime = b.restBytes, b.restMaxTime
		r.rest, _ = replaced.Rest(b.block.End)
		return r.commitIfFull(ctx)
	})
	r.closePiece()
	return err
}

// continuePiece makes the last piece the one that b belongs in.
func (r *rewriter) continuePiece(b scanned) {
	x := b.extent
	if !b.first {
		if r.open {
			return
		}
		x = r.rest
	}
	if !r.open || !b.joins {
		r.closePiece()
		r.add(dataobject.Piece{Stream: x.Stream, Start: max(x.Start, b.from), Age: x.Age}, catalog.Replaced{})
		r.open = true
	}
	last := len(r.pieces) - 1
	r.pieces[last].Age = r.pieces[last].Age.Join(x.Age)
	r.replaces[last].Extents = append(r.replaces[last].Extents, x)
	r.items++
}

func (r *rewriter) add(piece dataobject.Piece, replaced catalog.Replaced) {
	r.pieces, r.replaces = append(r.pieces, piece), append(r.replaces, replaced)
}

func (r *rewriter) closePiece() {
	if r.dropped != nil {
		r.appendBatch(r.dropped)
	}
	r.open = false
}

func (r *rewriter) appendBatch(b batch.Batch) {
	piece := &r.pieces[len(r.pieces)-1]
	piece.Batches, r.dropped = append(piece.Batches, r.keep(b)), nil
}

func (r *rewriter) copyBlock(block scanned, data []byte, keep filter) error {
	for b, err := range batch.All(data) {
		if err != nil {
			return err
		}
		if b.NextOffset() <= block.from {
			continue
		}
		kept := b
		if keep != nil {
			if kept, err = keep(b); err != nil {
				return err
			}
		}
		if kept != nil {
			r.appendBatch(kept)
		} else {
			r.dropped = b.Emptied()
		}
	}
	return nil
}

// keep copies data into the object's memory.
func (r *rewriter) keep(data []byte) []byte {
	// Each batch also costs a slice in its piece and another in the layout.
	const sliceBytes = 64
	r.bytes += len(data) + sliceBytes
	if len(data) > len(r.free) {
		buf := r.pool.Get(max(len(data), r.objectBytes/4))
		r.memory, r.free = append(r.memory, buf), buf.B
	}
	kept := r.free[:len(data):len(data)]
	r.free = r.free[copy(kept, data):]
	return kept
}

// copyCheckpoint moves a stream's checkpoint, whose bytes are data.
func (r *rewriter) copyCheckpoint(ctx context.Context, id catalog.StreamID, from catalog.Checkpoint, data []byte) error {
	r.add(dataobject.Piece{Stream: id, Checkpoint: r.keep(data)}, catalog.Replaced{Checkpoint: from})
	r.items++
	return r.commitIfFull(ctx)
}

func (r *rewriter) commitIfFull(ctx context.Context) error {
	if r.bytes < r.objectBytes && r.items < maxRewriteItems {
		return nil
	}
	return r.commit(ctx)
}

// commit writes and commits the object being built, if there is anything to commit.
func (r *rewriter) commit(ctx context.Context) error {
	if len(r.pieces) == 0 && len(r.cleaned) == 0 {
		return nil
	}
	r.closePiece()
	defer r.reset()
	e := r.engine
	serial := e.objectSerial.Add(1)
	if r.run == 0 {
		r.run = serial
	}
	key, layout := dataobject.Key(catalog.ObjectName{Session: e.id.Session, Serial: serial}), dataobject.Pack(r.pieces)
	if len(r.pieces) > 0 {
		if err := e.put(ctx, key, layout); err != nil {
			return err
		}
	}
	cmd := catalog.Rewrite{Object: layout.Describe(serial, r.run), Replaces: r.replaces, Cleaned: r.cleaned}
	err := e.commit(ctx, cmd, func(view *catalog.Catalog) bool {
		session, _ := view.Session(e.id.Session)
		return session.Rewritten == serial
	})
	if errors.Is(err, catalog.ErrStale) {
		// Only a definite rejection frees the key. If this fails, the orphan sweep has it.
		_ = e.bucket.Delete(ctx, key)
	}
	return err
}
