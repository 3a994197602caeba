package storage

import (
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/picokafka/picokafka/storage/wal"
)

// runWriters writes frames to the WAL until the engine stops. Appends that
// arrive while every writer is busy gather in the open frame: that is the
// group commit.
func (e *Engine) runWriters() {
	var writers sync.WaitGroup
	var acknowledging sync.Mutex
	taking := make(chan struct{}, 1) // Held for long, which a fake clock cannot see through a mutex.
	for range e.journal.tuning.MaxInflight {
		writers.Go(func() {
			for {
				taking <- struct{}{}
				f := e.awaitFrame()
				<-taking
				if f == nil || !e.write(f) {
					return
				}
				acknowledging.Lock()
				e.acknowledge(e.journal.markWritten(f))
				acknowledging.Unlock()
			}
		})
	}
	writers.Wait()
	e.journal.abandon(context.Cause(e.ctx))
}

// awaitFrame returns the next frame that is due, or nil once the engine has stopped.
func (e *Engine) awaitFrame() *frame {
	for e.ctx.Err() == nil {
		if !e.journal.hasLargeFrame() {
			runtime.Gosched() // On busy cores, appends that are ready to run then share this write.
		}
		f, wait := e.journal.takeFrame()
		if f != nil {
			return f
		}
		var due <-chan time.Time
		if wait > 0 {
			due = time.After(wait)
		}
		select {
		case <-e.journal.writable:
		case <-due:
		case <-e.ctx.Done():
		}
	}
	return nil
}

// write makes f durable, or stops the engine: later frames hold later offsets,
// so there is no going on without it.
func (e *Engine) write(f *frame) bool {
	frame := wal.Frame{Serial: f.serial, Group: f.group.first, Data: f.data, Sum: f.checksum()}
	err := e.retry(e.ctx, "writing the WAL", func() error { return e.writeOnce(frame) })
	if err != nil {
		e.stop(err)
	}
	return err == nil
}

func (e *Engine) writeOnce(frame wal.Frame) error {
	c, began := &e.counters, e.counters.uptime()
	if err := e.log.Write(e.ctx, frame); err != nil {
		c.walWriteErrors.Add(1)
		return err
	}
	c.walWrites.Observe(c.uptime() - began)
	c.walBytes.Add(uint64(len(frame.Data)))
	return nil
}

// acknowledge makes frames readable first, so that a writer can read what it
// has been told is stored. That includes waking: a fetch session reads only what was woken.
func (e *Engine) acknowledge(frames []*frame) {
	for _, f := range frames {
		for _, entry := range f.entries {
			entry.stream.end.Store(entry.batch.NextOffset())
			if entry.closes {
				entry.stream.closed.Store(true)
			}
		}
		e.watchers.wakeReadersOf(f.entries)
		e.counters.countDurable(f)
		close(f.outcome.done)
	}
	e.journal.markAcknowledged(len(frames))
}
