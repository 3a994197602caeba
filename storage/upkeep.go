package storage

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
)

// chore is a piece of upkeep. It may be cut short anywhere, and run again.
type chore struct {
	name string
	run  func(context.Context) error
}

// startChores starts all that a session does unasked, and returns what ends it
// and waits. Upkeep has two loops, so that a long rewrite does not hold up what frees space.
func (e *Engine) startChores() (stop func()) {
	ctx, cancel := context.WithCancel(e.ctx)
	sweeper := &orphanSweeper{engine: e, swept: map[catalog.SessionID]bool{}}
	t := &tidier{engine: e, damaged: map[catalog.ObjectID]bool{}, fruitless: map[int]map[catalog.ObjectID]bool{}}
	var loops sync.WaitGroup
	loops.Go(func() { e.follow(ctx) })
	loops.Go(func() { e.runHandOvers(ctx) })
	loops.Go(func() { e.easeMoves(ctx) })
	loops.Go(func() {
		e.runChores(ctx, chore{"marking progress", e.updateMark},
			e.shared("retention", e.expire), e.shared("deletion", e.deleteDeadObjects), e.shared("orphan sweep", sweeper.sweep))
	})
	loops.Go(func() { e.runChores(ctx, e.shared("compaction", t.compact), e.shared("merging", t.merge)) })
	return func() {
		cancel()
		loops.Wait()
	}
}

// shared is a chore that one node does for the whole cluster.
func (e *Engine) shared(name string, run func(context.Context) error) chore {
	return chore{name, func(ctx context.Context) error {
		if !e.meta.Maintains() {
			return nil
		}
		return run(ctx)
	}}
}

func (e *Engine) runChores(ctx context.Context, chores ...chore) {
	for tick := time.Tick(e.limits.UpkeepInterval); ; {
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
		e.blocks.Expire()
		// A policy that has since been changed must not delete anything.
		if e.meta.CatchUp(ctx) != nil {
			continue
		}
		for _, chore := range chores {
			switch err := chore.run(ctx); {
			case ctx.Err() != nil:
				return
			case err == nil, errors.Is(err, catalog.ErrStale), errors.Is(err, errMoved):
			case errors.Is(err, codec.ErrCorrupt):
				e.logger.Error("upkeep met damaged data, and leaves it as it is", "chore", chore.name, "err", err)
			case isFatal(err):
				e.stop(err)
			default:
				e.logger.Warn("upkeep failed and will run again", "chore", chore.name, "err", err)
			}
		}
	}
}

// tidier rewrites objects. It is used by one goroutine.
type tidier struct {
	engine *Engine
	// damaged objects are left out, so that one does not stop all upkeep.
	damaged map[catalog.ObjectID]bool
	// fruitless is, for each tier of size, the objects last found not worth merging. Finding out scans all extents.
	fruitless map[int]map[catalog.ObjectID]bool
	lastScrub time.Time
}
