package storage

import (
	"context"

	"github.com/picokafka/picokafka/storage/catalog"
)

// follow acts on what other nodes commit, until ctx ends: it stops a session
// that is fenced, and wakes the readers of deleted streams.
func (e *Engine) follow(ctx context.Context) {
	for deleted := uint64(0); ; {
		changed := e.meta.Changed()
		view := e.meta.Catalog()
		if err := view.CheckLive(e.id.Session); err != nil {
			e.stop(err)
			return
		}
		if view.DeletedStreams() != deleted {
			deleted = view.DeletedStreams()
			e.watchers.wakeIf(func(id catalog.StreamID) bool {
				_, exists := view.Stream(id)
				return !exists
			})
		}
		if await(ctx, changed) != nil {
			return
		}
	}
}

func await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
