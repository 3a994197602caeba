package storage

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/picokafka/picokafka/storage/buffer"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
	"github.com/picokafka/picokafka/storage/wal"
)

const maxCheckpointReads = 128

// recovery moves a fenced session's WAL into data objects, one group at a
// time, with the code that the session itself would have flushed it with.
type recovery struct {
	engine  *Engine
	session catalog.SessionID
	pool    *buffer.Pool
	group   *group
	streams map[catalog.StreamID]*stream // Those in group.
	tracked map[catalog.StreamID]*stream // Those whose checkpoints its flush advances.
}

// recover starts again whenever another node, at the same work, has got ahead of it.
func (e *Engine) recover(ctx context.Context, id catalog.SessionID, claim wal.Claim) error {
	session, _ := e.meta.Catalog().Session(id)
	for session.State != catalog.Retired {
		from, err := session.Position, e.replay(ctx, session, claim)
		if err == nil {
			break
		}
		if session, err = e.latest(ctx, id, err); session.State != catalog.Retired && session.Position == from {
			return err
		}
	}
	return nil
}

func (e *Engine) replay(ctx context.Context, session catalog.Session, claim wal.Claim) error {
	id := session.ID
	r := &recovery{engine: e, session: id, pool: buffer.NewPool(int(e.journal.flushBytes)), group: &group{first: session.Position}}
	defer r.pool.Close()
	defer r.startGroup()
	r.startGroup()
	err := claim.Replay(ctx, session.Position, func(payload []byte) error { return r.addFrame(ctx, payload) })
	if err == nil {
		err = r.flush(ctx)
	}
	if err == nil {
		err = e.commitRetire(ctx, id)
	}
	if err != nil {
		return fmt.Errorf("recovering session %s: %w", id, err)
	}
	e.logger.Info("recovered the WAL", "session", id.String(), "frames", r.group.first-session.Position)
	return nil
}

func (r *recovery) startGroup() {
	for _, f := range r.group.frames {
		f.chunk.Release()
	}
	r.group, r.streams, r.tracked = &group{first: r.group.next()}, map[catalog.StreamID]*stream{}, map[catalog.StreamID]*stream{}
}

func (r *recovery) addFrame(ctx context.Context, payload []byte) error {
	f := &frame{group: r.group, chunk: r.pool.Get(len(payload))}
	copy(f.chunk.B, payload)
	r.group.frames = append(r.group.frames, f)
	view := r.engine.meta.Catalog()
	for rest := f.chunk.B; len(rest) > 0; {
		id, e, after, err := nextEntry(rest)
		if err != nil {
			return err
		}
		if stored, exists := view.Stream(id); exists {
			if e.stream, err = r.continueStream(id, stored, e); err != nil {
				return err
			}
			f.list(e)
		}
		rest = after
	}
	if r.group.weight() < r.engine.journal.flushBytes && r.group.entries < maxGroupEntries {
		return nil
	}
	return r.flush(ctx)
}

// continueStream checks that e comes next in its stream.
func (r *recovery) continueStream(id catalog.StreamID, stored catalog.Stream, e entry) (*stream, error) {
	s, b := r.streams[id], e.batch
	if s == nil {
		s = &stream{id: id, next: stored.End}
		r.streams[id] = s
	}
	if b.BaseOffset() != s.next {
		return nil, fmt.Errorf("%w: stream %d ends at offset %d, but the WAL continues it at %d", codec.ErrCorrupt, id, s.next, b.BaseOffset())
	}
	s.next = b.NextOffset()
	if e.hasState() && r.tracked[id] == nil {
		r.tracked[id] = s
		r.group.stateBytes += int64(stored.Checkpoint.Span.Len)
	}
	return s, nil
}

// loadCheckpoints reads side by side, since each may be in another object.
func (r *recovery) loadCheckpoints(ctx context.Context) error {
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(maxCheckpointReads)
	for id, s := range r.tracked {
		reads.Go(func() error {
			loaded, err := r.engine.readCheckpoint(ctx, id)
			s.checkpoint = loaded.data
			return err
		})
	}
	return reads.Wait()
}

func (r *recovery) flush(ctx context.Context) error {
	if len(r.group.frames) == 0 {
		return nil
	}
	defer r.startGroup()
	if err := r.loadCheckpoints(ctx); err != nil {
		return err
	}
	f, err := r.engine.prepareFlush(r.session, r.group)
	if err != nil {
		return err
	}
	object, err := r.engine.store(ctx, f)
	if err != nil {
		return err
	}
	return r.engine.commitFlush(ctx, f, object)
}
