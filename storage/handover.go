package storage

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/picokafka/picokafka/storage/catalog"
)

const (
	// MaxMoves is the most streams that one command moves.
	MaxMoves = 20_000
	// maxHold is how long appends wait for a hand-over. They hold up the rest of
	// their connection, so if it takes longer they are refused at once.
	maxHold = time.Second
)

// errLeaving sends an append out of the stream's lock to wait for a hand-over.
var errLeaving = errors.New("the stream is being handed over")

// freeze is the streams that take no appends, because they are being handed over.
type freeze struct {
	streams map[catalog.StreamID]bool
	over    context.Context // Ends with the hand-over, or after maxHold.
}

// checkFreeze is called under the stream's lock.
func (e *Engine) checkFreeze(id catalog.StreamID) error {
	switch f := e.frozen.Load(); {
	case f == nil || !f.streams[id]:
		return nil
	case f.over.Err() != nil:
		return ErrNotOwner
	default:
		return errLeaving
	}
}

// awaitThaw holds an append until its client can be told the new owner.
func (e *Engine) awaitThaw(ctx context.Context) error {
	if f := e.frozen.Load(); f != nil {
		select {
		case <-f.over.Done():
		case <-ctx.Done():
			return ErrNotOwner
		}
	}
	return nil
}

// runHandOvers completes the moves of this node's streams until ctx ends.
func (e *Engine) runHandOvers(ctx context.Context) {
	for ctx.Err() == nil {
		changed := e.meta.Changed()
		if len(e.leaving()) == 0 {
			_ = await(ctx, changed)
		} else if err := e.handOver(ctx); err != nil && ctx.Err() == nil {
			e.stop(err)
		}
	}
}

// leaving returns up to MaxMoves of this node's streams that are to move.
func (e *Engine) leaving() map[catalog.StreamID]bool {
	var ids map[catalog.StreamID]bool
	view := e.meta.Catalog()
	for id := range view.Moves() {
		if stored, _ := view.Stream(id); stored.Owner != e.id.Session.Node {
			continue
		}
		if ids == nil {
			ids = map[catalog.StreamID]bool{}
		}
		if ids[id] = true; len(ids) == MaxMoves {
			break
		}
	}
	return ids
}

// handOver leaves its streams frozen if it fails, since its command may yet be applied.
func (e *Engine) handOver(ctx context.Context) error {
	// Appends go on during this flush, so that the one they wait for is small.
	if _, err := e.flushStreams(ctx, e.leaving()); err != nil {
		return err
	}
	over, end := context.WithTimeout(ctx, maxHold)
	defer end()
	f := &freeze{streams: e.leaving(), over: over}
	e.frozen.Store(f)
	ends, err := e.flushStreams(ctx, f.streams)
	if err != nil {
		return err
	}
	// Commands apply in order, so once one attempt has, none is still to come.
	if err := e.commit(ctx, catalog.HandOver{Ends: ends}, func(*catalog.Catalog) bool { return false }); err != nil {
		return err
	}
	e.frozen.Store(nil)
	e.Wake(slices.Collect(maps.Keys(f.streams))...)
	return nil
}

// flushStreams returns where the streams end now, once that is in the catalog.
func (e *Engine) flushStreams(ctx context.Context, ids map[catalog.StreamID]bool) ([]catalog.Mark, error) {
	ends, unflushed := make([]catalog.Mark, 0, len(ids)), false
	for id := range ids {
		next, closing := int64(0), false
		_, bounds, err := e.inspect(id, func(_ Bounds, _ catalog.Stream, s *stream) { next, closing = s.next, s.closing })
		if errors.Is(err, ErrNoStream) {
			continue
		} else if err != nil {
			return nil, err
		}
		stored, _ := e.meta.Catalog().Stream(id)
		end := max(next, bounds.End)
		ends, unflushed = append(ends, catalog.Mark{Stream: id, Offset: end}), unflushed || end > stored.End || closing && !stored.Closed
	}
	if !unflushed {
		return ends, nil
	}
	for position := e.journal.cut(); ; {
		changed := e.meta.Changed()
		if session, _ := e.meta.Catalog().Session(e.id.Session); session.Position >= position {
			return ends, nil
		}
		if err := await(ctx, changed); err != nil {
			return nil, err
		}
	}
}
