package metalog

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"time"
)

// flight is the one row that a Log has sent and not yet resolved.
type flight struct {
	stamp     stamp
	proposals []*proposal
}

// Propose appends command to the log, sharing a commit with concurrent calls.
// Once it is applied and published, Propose returns what Machine.Apply did.
//
// If ctx ends or the Log stops first, the error wraps ErrUnavailable when the
// command was never sent, and ErrUnknownOutcome when it was. The outcome is
// also unknown if this Log skipped the command's row by loading a snapshot.
// Propose does not keep command.
func (l *Log) Propose(ctx context.Context, command []byte) error {
	if len(command) > MaxCommandBytes {
		return fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, len(command), MaxCommandBytes)
	}
	// This wait needs no watch on Done: a stop returns the whole budget.
	p, err := l.queue.add(ctx, command)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	select {
	case result := <-p.result:
		return result
	case <-ctx.Done():
	case <-l.Done():
	}
	cause := cmp.Or(l.Err(), ctx.Err())
	if l.queue.withdraw(p) {
		return fmt.Errorf("%w: %w", ErrUnavailable, cause)
	}
	select {
	case result := <-p.result:
		return result
	default:
		return fmt.Errorf("%w: %w", ErrUnknownOutcome, cause)
	}
}

// commitLoop sends one row at a time. Proposals gather while it waits, and
// that is all the batching there is: an idle Log commits at once.
func (l *Log) commitLoop() {
	for serial := uint64(1); l.Err() == nil; serial++ {
		select {
		case <-l.Done():
		case <-l.queue.ready:
			runtime.Gosched() // On busy cores, proposers that are ready to run then share this row.
			s := stamp{writer: l.self, serial: serial, seen: l.AppliedIndex()}
			if proposals, row := l.queue.take(s); len(proposals) > 0 {
				l.commit(&flight{stamp: s, proposals: proposals}, row)
			}
		}
	}
}

// commit sends row until it is known to be in the log, or the Log stops.
func (l *Log) commit(f *flight, row []byte) {
	l.inFlight.Store(f)
	began := time.Now()
	stopped := l.retry("append", func(ctx context.Context) error {
		appendErr := l.db.Append(ctx, NewID(), row)
		if appendErr != nil {
			l.counters.commitErrors.Add(1)
		}
		if isFatal(appendErr) {
			return appendErr
		}
		// Read back even after an error: only the reply may have been lost.
		if err := l.retry("read", l.CatchUp); err != nil || l.inFlight.Load() == nil {
			return err
		}
		return appendErr
	})
	l.counters.commits.Observe(time.Since(began))
	if !l.inFlight.CompareAndSwap(f, nil) {
		return // The follower has answered.
	}
	unknown := fmt.Errorf("%w: it was stored, but this node skipped its row", ErrUnknownOutcome)
	if stopped != nil {
		unknown = fmt.Errorf("%w: %w", ErrUnknownOutcome, stopped)
	}
	for _, p := range f.proposals {
		l.queue.finish(p, unknown)
	}
}

// answer hands out the results of a published row, if it is the one in flight.
func (l *Log) answer(s stamp, results []error) {
	f := l.inFlight.Load()
	if f == nil || f.stamp != s || !l.inFlight.CompareAndSwap(f, nil) {
		return
	}
	for i, p := range f.proposals {
		l.queue.finish(p, results[i])
	}
}
