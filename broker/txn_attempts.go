package broker

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/catalog"
)

const (
	pauseForMove  = 20 * time.Millisecond
	pauseForFault = time.Second
)

// markAttempts says whose markers may be written now. Those that failed get only
// half the places, so that a damaged stream holds up no transaction but its own.
type markAttempts struct {
	logger  *slog.Logger
	running map[string]bool
	failed  map[string]markFailure
	now     time.Time // As of the last review.
}

type markFailure struct {
	number  uint64 // Of the transaction.
	retryAt time.Time
	logged  bool
}

type markOutcome struct {
	txn *state.Txn
	err error
}

func newMarkAttempts(logger *slog.Logger) *markAttempts {
	return &markAttempts{logger: logger, running: map[string]bool{}, failed: map[string]markFailure{}}
}

// review forgets the failures of transactions that are over. It returns a
// channel that fires when the next pause ends, or nil.
func (a *markAttempts) review(view *state.View) <-chan time.Time {
	a.now = time.Now()
	var next time.Time
	for id, failure := range a.failed {
		if t := view.Txn(id); t == nil || !t.Phase.Ending() || t.Number != failure.number {
			delete(a.failed, id)
		} else if failure.retryAt.After(a.now) && (next.IsZero() || failure.retryAt.Before(next)) {
			next = failure.retryAt
		}
	}
	if next.IsZero() {
		return nil
	}
	return time.After(next.Sub(a.now))
}

func (a *markAttempts) mayStart(t *state.Txn) bool {
	places := maxMarking
	failure, failed := a.failed[t.ID]
	if failed {
		places /= 2
	}
	return len(a.running) < places && !a.running[t.ID] && !failure.retryAt.After(a.now)
}

func (a *markAttempts) start(t *state.Txn) { a.running[t.ID] = true }

func (a *markAttempts) finish(o markOutcome) {
	id := o.txn.ID
	delete(a.running, id)
	failure := markFailure{number: o.txn.Number, retryAt: time.Now().Add(pauseForFault), logged: a.failed[id].logged}
	switch {
	case o.err == nil:
		delete(a.failed, id)
		return
	case errors.Is(o.err, errMarked), errors.Is(o.err, catalog.ErrStale), errors.Is(o.err, storage.ErrNotOwner), errors.Is(o.err, storage.ErrNoStream):
		failure.retryAt = time.Now().Add(pauseForMove)
	case !failure.logged && !errors.Is(o.err, context.Canceled):
		a.logger.Warn("a transaction's markers failed and will be retried", "transactional_id", id, "err", o.err)
		failure.logged = true
	}
	a.failed[id] = failure
}
