package storage

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/internal/dataobject"
	"github.com/picokafka/picokafka/storage/internal/producers"
	"github.com/picokafka/picokafka/storage/objstore"
	"github.com/picokafka/picokafka/storage/wal"
)

// adoptFromBytes is the mean batch size from which a WAL segment makes a good
// data object. Each batch in it is a block, and so a read, of its own.
const adoptFromBytes = 64 << 10

// flush is a durable group of a session's WAL on its way into one object.
type flush struct {
	session catalog.SessionID
	group   *group
	serial  uint64 // Of its object.
	pieces  []dataobject.Piece
	segment wal.Segment // To adopt, if it has a path.
}

// prepareFlush must be called for a session's groups in order, since each
// checkpoint builds on the one before.
func (e *Engine) prepareFlush(session catalog.SessionID, g *group) (f flush, err error) {
	f = flush{session: session, group: g, serial: e.objectSerial.Add(1)}
	if session == e.id.Session {
		if f.segment, err = e.borrowSegment(g); err != nil {
			return f, err
		}
	}
	f.pieces, err = gather(g, f.segment.FramePos)
	return f, err
}

// commitFlush must also be called in order.
func (e *Engine) commitFlush(ctx context.Context, f flush, object catalog.NewObject) error {
	cmd := catalog.Flush{Session: f.session, From: f.group.first, To: f.group.next(), Object: object}
	return e.commit(ctx, cmd, func(view *catalog.Catalog) bool {
		flushed, _ := view.Session(f.session)
		return flushed.Position == cmd.To
	})
}

// borrowSegment returns the group's WAL file if the bucket should adopt it,
// and otherwise a zero Segment.
func (e *Engine) borrowSegment(g *group) (wal.Segment, error) {
	lender, lends := e.log.(wal.Lender)
	_, links := e.bucket.(objstore.Linker)
	if !lends || !links || e.cannotAdopt.Load() || g.bytes < int64(max(g.entries, 1))*adoptFromBytes {
		return wal.Segment{}, nil
	}
	segment, err := lender.Lend(g.first, g.next())
	if err != nil && !isFatal(err) {
		e.logger.Warn("could not finish a WAL segment, so its records are copied", "err", err)
		return wal.Segment{}, nil
	}
	return segment, err
}

// gather sorts a group's batches by stream. Each checkpoint is the last one
// with these batches replayed onto it: the live state is already further on.
func gather(g *group, framePos []int64) ([]dataobject.Piece, error) {
	byStream := map[*stream][]entry{}
	for i, f := range g.frames {
		for _, entry := range f.entries {
			if framePos != nil {
				entry.pos += int(framePos[i])
			}
			byStream[entry.stream] = append(byStream[entry.stream], entry)
		}
	}
	streams := slices.SortedFunc(maps.Keys(byStream), func(a, b *stream) int { return cmp.Compare(a.id, b.id) })
	pieces := make([]dataobject.Piece, len(streams))
	for i, s := range streams {
		piece := &pieces[i]
		first := byStream[s][0]
		piece.Stream, piece.Start, piece.Age = s.id, first.batch.BaseOffset(), first.age()
		for _, entry := range byStream[s] {
			if piece.Closes = entry.closes; entry.closes && entry.batch.Count() == 0 {
				continue
			}
			piece.Age = piece.Age.Join(entry.age())
			piece.Batches = append(piece.Batches, entry.batch)
			if framePos != nil {
				piece.Positions = append(piece.Positions, int64(entry.pos))
			}
			if entry.batch.HasAppendTime() {
				piece.Stamp = max(piece.Stamp, entry.batch.MaxTime())
			}
		}
		if err := s.advanceCheckpoint(byStream[s], piece); err != nil {
			return nil, err
		}
	}
	return pieces, nil
}

// advanceCheckpoint gives the piece the new one, unless entries leave it as it was.
func (s *stream) advanceCheckpoint(entries []entry, piece *dataobject.Piece) error {
	if !slices.ContainsFunc(entries, entry.hasState) {
		return nil
	}
	table, err := producers.Restore(s.checkpoint)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if producers.Tracks(entry.batch) {
			table.Record(entry.batch, entry.arrived)
		}
		if entry.note != nil {
			note, err := entry.note.decode()
			if err != nil {
				return err
			}
			table.RecordNote(note, entry.batch.BaseOffset(), entry.arrived)
		}
	}
	s.checkpoint = table.Checkpoint(entries[len(entries)-1].arrived)
	piece.Checkpoint = s.checkpoint
	if first, anyOpen := table.FirstOpen(); anyOpen {
		piece.Unstable = first + 1
	}
	return nil
}

// store writes a flush's object: by adopting its segment, if it has one and the
// bucket can reach it, or else as a sorted copy.
func (e *Engine) store(ctx context.Context, f flush) (catalog.NewObject, error) {
	pieces, segment, serial := f.pieces, f.segment, f.serial
	key := dataobject.Key(catalog.ObjectName{Session: e.id.Session, Serial: serial})
	if linker, ok := e.bucket.(objstore.Linker); ok && segment.Path != "" {
		layout := dataobject.Index(pieces, segment.Size)
		err := linker.Link(ctx, key, segment.Path, segment.Size, layout.Trailer)
		if err == nil || isFatal(err) {
			return layout.Describe(serial, serial), err
		}
		e.cannotAdopt.Store(errors.Is(err, objstore.ErrCannotLink))
		e.logger.Info("the bucket could not adopt a WAL segment, so its records are copied", "err", err)
	}
	layout := dataobject.Pack(pieces)
	return layout.Describe(serial, serial), e.put(ctx, key, layout)
}

// put keeps to one key, so that an attempt which lands unseen leaves no orphan.
func (e *Engine) put(ctx context.Context, key string, layout dataobject.Layout) error {
	return e.retry(ctx, "writing a data object", func() error {
		return e.bucketOutage.watch(func() error { return e.bucket.Put(ctx, key, layout.Parts()...) })
	})
}
