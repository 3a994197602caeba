package storage

import (
	"time"

	"golang.org/x/sync/errgroup"
)

// maxUploads is how many flushes may write their objects at once.
const maxUploads = 3

// runFlusher turns finished groups into data objects until the engine stops.
// Their objects are written side by side, and committed in order.
func (e *Engine) runFlusher() {
	var uploads errgroup.Group
	uploads.SetLimit(maxUploads)
	defer func() { _ = uploads.Wait() }() // Each has stopped the engine with its error.
	var tick <-chan time.Time
	if e.limits.FlushInterval > 0 {
		tick = time.Tick(e.limits.FlushInterval)
	}
	previous := make(chan struct{})
	close(previous)
	for g := e.awaitGroup(tick); g != nil; g = e.awaitGroup(tick) {
		f, err := e.prepareFlush(e.id.Session, g)
		if err != nil {
			e.stop(err)
			return
		}
		turn, done := previous, make(chan struct{})
		previous = done
		uploads.Go(func() error {
			defer close(done)
			err := e.finishFlush(f, turn)
			if err != nil {
				e.stop(err)
			}
			return err
		})
	}
}

// awaitGroup returns the next group to flush, or nil once the engine has stopped.
func (e *Engine) awaitGroup(tick <-chan time.Time) *group {
	for e.ctx.Err() == nil {
		if g := e.journal.takeGroup(); g != nil {
			return g
		}
		select {
		case <-e.journal.flushable:
		case <-tick:
			e.journal.cut()
		case <-e.ctx.Done():
		}
	}
	return nil
}

func (e *Engine) finishFlush(f flush, turn <-chan struct{}) error {
	began := time.Now()
	object, err := e.store(e.ctx, f)
	if err != nil {
		return err
	}
	if <-turn; e.ctx.Err() != nil {
		return e.ctx.Err()
	}
	if err := e.commitFlush(e.ctx, f, object); err != nil {
		return err
	}
	e.counters.flushes.Observe(time.Since(began))
	e.counters.flushedBytes.Add(uint64(f.group.bytes))
	e.tail.keep(f.group.frames)
	e.journal.markFlushed(f.group)
	err = e.log.Trim(e.ctx, f.group.next())
	if err != nil && !isFatal(err) && e.ctx.Err() == nil {
		e.logger.Warn("could not trim the WAL", "err", err)
		return nil
	}
	return err
}
