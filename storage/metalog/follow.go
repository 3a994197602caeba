package metalog

import (
	"context"
	"fmt"
	"time"
)

// pageBytes is how much of the log one query reads, give or take a row.
const pageBytes = 1 << 20

// read is one pass to the head of the log, shared by all who asked for it
// before it began.
type read struct {
	done chan struct{}
	err  error
}

func newRead() *read { return &read{done: make(chan struct{})} }

// CatchUp returns once everything committed before the call, by any node, is
// published here. Its errors wrap ErrUnavailable.
func (l *Log) CatchUp(ctx context.Context) error {
	// A read already under way may have seen an older head, so join the next.
	r := l.nextRead.Load()
	signal(l.wake)
	var err error
	select {
	case <-r.done:
		err = r.err
	case <-ctx.Done():
		err = ctx.Err()
	case <-l.Done():
		err = l.Err()
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return nil
}

func (l *Log) followLoop() {
	for l.Err() == nil {
		select {
		case <-l.Done():
		case <-l.wake:
			r := l.nextRead.Swap(newRead())
			if err := l.readToHead(l.life); err != nil {
				r.err = l.named(err)
				l.counters.readErrors.Add(1)
			}
			if isFatal(r.err) {
				l.stop(r.err)
			}
			close(r.done)
		}
	}
}

func (l *Log) listenLoop(db SharedDB) {
	// Listen returns only errors, so this ends when the Log does.
	_ = l.retry("listen", func(ctx context.Context) error {
		return db.Listen(ctx, func() { signal(l.wake) })
	})
}

func (l *Log) pollLoop(interval time.Duration) {
	for l.Err() == nil {
		l.sleep(interval)
		signal(l.wake)
	}
}

// replay brings a new Log to the head.
func (l *Log) replay(ctx context.Context) error {
	head, err := l.db.Head(ctx)
	if err != nil {
		return err
	}
	l.identity, l.last = head.Identity, Position{ID: head.Identity}
	if head.Snapshot.Index > 0 {
		if err := l.reload(ctx); err != nil {
			return err
		}
	}
	if err := l.readToHead(ctx); err != nil {
		return err
	}
	l.machine.Publish()
	return nil
}

func (l *Log) readToHead(ctx context.Context) error {
	began := time.Now()
	head, err := l.db.Head(ctx)
	switch {
	case err != nil:
		return err
	case head.Identity != l.identity:
		return fmt.Errorf("%w: it belongs to another cluster", ErrDiverged)
	case head.Last.Index < l.last.Index:
		return fmt.Errorf("%w: its head went back from row %d to %d", ErrDiverged, l.last.Index, head.Last.Index)
	}
	l.counters.head.Store(head.Last.Index)
	l.schedule.observe(head.Snapshot)
	for l.last.Index < head.Last.Index {
		if err := l.readPage(ctx); err != nil {
			return err
		}
	}
	if l.last.Index == head.Last.Index && l.last.ID != head.Last.ID {
		return fmt.Errorf("%w: its head is not the row %d that was applied", ErrDiverged, l.last.Index)
	}
	l.counters.current.Store(&began)
	return nil
}

// readPage advances by at least one row, which the head has shown to exist.
func (l *Log) readPage(ctx context.Context) error {
	rows, err := l.db.Rows(ctx, l.last.Index, pageBytes)
	if err != nil {
		return err
	}
	if len(rows) == 0 {
		return l.reload(ctx)
	}
	for _, row := range rows {
		if row.Index != l.last.Index+1 {
			return l.reload(ctx)
		}
		if err := l.applyRow(row); err != nil {
			return fmt.Errorf("row %d: %w", row.Index, err)
		}
	}
	return nil
}

func (l *Log) applyRow(row Row) error {
	if row.Previous != l.last.ID {
		return fmt.Errorf("%w: it does not follow the row applied before it", ErrDiverged)
	}
	s, commands, err := decodeRow(row.Data)
	if err != nil {
		return err
	}
	l.schedule.count(row)
	if !l.writers.admit(s, row.Index) {
		l.advance(row.Position)
		return nil
	}
	results := make([]error, len(commands))
	for i, command := range commands {
		if results[i] = l.machine.Apply(command); isFatal(results[i]) {
			return results[i]
		}
	}
	if opened := l.life != nil; opened { // Until then nobody reads, and each view would cost copies of what changes next.
		l.machine.Publish()
	}
	l.advance(row.Position)
	if s.writer == l.self {
		l.answer(s, results)
		// Leaving it to the row's writer keeps a cluster from writing one each.
		l.snapshotIfDue()
	}
	return nil
}

func (l *Log) advance(to Position) {
	l.last = to
	l.applied.Store(to.Index)
}
