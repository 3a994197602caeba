package storage

import (
	"context"

	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/internal/dataobject"
)

const maxForgetsPerCommand = 1000

// deleteDeadObjects removes the bytes first and the catalog's entry second, so
// that a crash in between leaves nothing unaccounted for.
func (e *Engine) deleteDeadObjects(ctx context.Context) error {
	for {
		view, diedBy := e.meta.Catalog(), e.meta.Now().Add(-e.limits.DeleteGrace).UnixMilli()
		var deleted catalog.Forget
		for id, since := range view.DeadObjects() {
			if since > diedBy {
				continue
			}
			object, _ := view.Object(id)
			if err := e.bucket.Delete(ctx, dataobject.Key(object.Name)); err != nil {
				return err
			}
			if deleted.Objects = append(deleted.Objects, id); len(deleted.Objects) == maxForgetsPerCommand {
				break
			}
		}
		if len(deleted.Objects) == 0 {
			return nil
		}
		if err := e.meta.Propose(ctx, deleted); err != nil {
			return err
		}
	}
}

// orphanSweeper removes what ended sessions wrote and never committed.
type orphanSweeper struct {
	engine *Engine
	swept  map[catalog.SessionID]bool
}

func (s *orphanSweeper) pending(view *catalog.Catalog) (sessions []catalog.SessionID) {
	for session := range view.Sessions() {
		if session.State != catalog.Live && !s.swept[session.ID] {
			sessions = append(sessions, session.ID)
		}
	}
	return sessions
}

// sweep deletes a key only if one view shows both that its session can commit
// no more and that the key is not among its objects.
func (s *orphanSweeper) sweep(ctx context.Context) error {
	e := s.engine
	if len(s.pending(e.meta.Catalog())) == 0 {
		return nil
	}
	// To an older database, the only copy of some records looks like an orphan.
	if err := e.checkMarks(ctx); err != nil {
		return err
	}
	view, known := e.meta.Catalog(), map[string]bool{}
	for _, object := range view.Objects() {
		known[dataobject.Key(object.Name)] = true
	}
	for _, session := range s.pending(view) {
		keys, err := e.bucket.List(ctx, dataobject.Dir(session))
		for i := 0; i < len(keys) && err == nil; i++ {
			if !known[keys[i]] {
				err = e.bucket.Delete(ctx, keys[i])
			}
		}
		if err != nil {
			return err
		}
		s.swept[session] = true
	}
	return nil
}
