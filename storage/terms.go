package storage

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/picokafka/picokafka/storage/batch"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/internal/producers"
)

// MaxNoteText is the length in bytes of the longest writer id and the longest sequence.
const MaxNoteText = producers.MaxNoteText

const (
	// maxTurnWait is how long a writer's request waits for the one that it overtook.
	maxTurnWait = 500 * time.Millisecond
	// maxOvertaken is how many it may have overtaken: more than a connection has in flight.
	maxOvertaken = 1024
)

type (
	// Writer is a producer that names itself, and numbers its requests.
	Writer = producers.Writer
	// Note is what is stored with a batch, in the same WAL entry.
	Note = producers.Note
)

// RefusalError is an error that says what in the stream stands against an append.
// That state is durable by the time it is returned.
type RefusalError struct {
	Reason error
	Next   int64 // The stream's end.
	Closed bool
	Writer Writer // The last request of the append's writer, or none if there is none.

	outcome *outcome // Of the stream's last batch.
	// turn, if set, is closed once the request that this one overtook is enqueued.
	turn *turn
}

func (r *RefusalError) Error() string { return r.Reason.Error() }
func (r *RefusalError) Unwrap() error { return r.Reason }

// checkTerms holds an append to the stream's state. It reports a repeat if what
// the append asks for has been done. The stream's producers are loaded if there is a note.
func (e *Engine) checkTerms(s *stream, b batch.Batch, opts *AppendOptions, now int64) (repeat bool, err error) {
	note, last := opts.Note, Writer{}
	if note.Writer.ID != "" {
		last = s.producers.Writer(note.Writer.ID, now)
		repeat, err = note.Writer.Follows(last)
	}
	switch {
	case repeat || err != nil:
	case s.closing && b.IsControl():
		repeat = true // No transaction is open in a closed stream, so the marker has nothing to end.
	case s.closing && note.Close && note.Writer.ID == "" && b.Count() == 0 && opts.Fault == nil:
		repeat = true
	case s.closing:
		err = ErrClosed
	case opts.IfNext != nil && *opts.IfNext != s.next:
		err = fmt.Errorf("%w: it is %d, not %d", ErrMismatch, s.next, *opts.IfNext)
	case opts.Fault != nil:
		return false, opts.Fault
	case note != Note{}:
		err = s.producers.CheckSequence(note.Sequence)
		if _, anyOpen := s.producers.FirstOpen(); anyOpen && note.Close {
			err = ErrCloseInTransaction
		}
	}
	if err == nil {
		return repeat, nil
	}
	refusal := &RefusalError{Reason: err, Next: s.next, Closed: s.closing, Writer: last, outcome: s.lastOutcome()}
	if mayHaveOvertaken(note.Writer, last, err) && !s.closing {
		refusal.turn = e.turns.join(turnKey{s.id, Writer{ID: note.Writer.ID, Epoch: note.Writer.Epoch, Seq: note.Writer.Seq - 1}})
	}
	return false, refusal
}

func mayHaveOvertaken(w, last Writer, reason error) bool {
	return errors.Is(reason, ErrWriterStart) && w.Seq <= maxOvertaken || errors.Is(reason, ErrWriterGap) && w.Seq-last.Seq <= maxOvertaken
}

// lastOutcome is settled once all that the stream has taken is durable.
func (s *stream) lastOutcome() *outcome {
	if s.newest == nil {
		return alreadyDurable
	}
	return s.newest
}

// settle returns nil if the append should be tried again, and otherwise the
// refusal, once no crash can undo its reason.
func (e *Engine) settle(ctx context.Context, r *RefusalError, patientUntil time.Time) error {
	if r.turn != nil {
		timer := time.NewTimer(time.Until(patientUntil))
		defer timer.Stop()
		defer e.turns.leave(r.turn)
		select {
		case <-r.turn.come:
			return nil
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	if err := (Ack{outcome: r.outcome}).Wait(ctx); err != nil {
		// It is an earlier write whose outcome is unknown. This one was not stored.
		return fmt.Errorf("%w: the stream's earlier writes are not durable yet", ErrUnavailable)
	}
	return r
}

// turns lets requests that a server's goroutines have put out of order wait for one another.
type turns struct {
	mu      sync.Mutex
	awaited map[turnKey]*turn
}

// turnKey is a writer's request.
type turnKey struct {
	stream  catalog.StreamID
	request Writer
}

type turn struct {
	key     turnKey
	come    chan struct{}
	waiters int
}

func (t *turns) join(key turnKey) *turn {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.awaited == nil {
		t.awaited = map[turnKey]*turn{}
	}
	if t.awaited[key] == nil {
		t.awaited[key] = &turn{key: key, come: make(chan struct{})}
	}
	t.awaited[key].waiters++
	return t.awaited[key]
}

func (t *turns) leave(left *turn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if left.waiters--; left.waiters == 0 && t.awaited[left.key] == left {
		delete(t.awaited, left.key)
	}
}

// pass wakes those who wait for a request that has been enqueued.
func (t *turns) pass(key turnKey) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if next := t.awaited[key]; next != nil {
		close(next.come)
		delete(t.awaited, key)
	}
}
