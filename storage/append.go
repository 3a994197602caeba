package storage

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/picokafka/picokafka/storage/batch"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/internal/producers"
)

// Stamp says whose clock a batch's time comes from.
type Stamp byte

const (
	// KeepTime leaves the client's times.
	KeepTime Stamp = iota
	// StampNow sets the node's time, as Kafka's LogAppendTime does.
	StampNow
	// StampRising is StampNow, but always later than the stream's last stamp.
	StampRising
)

// AppendOptions are the choices of one append.
type AppendOptions struct {
	Stamp Stamp
	// System draws on a budget that clients' records cannot exhaust.
	System bool
	// Epoch, if set, is the only epoch of the stream at which to append.
	Epoch *int32
	// FromZero refuses a sequence other than 0 from a producer that the stream does not know.
	FromZero bool
	// Admit, if set, may refuse the batch. It runs under the stream's lock, and must not block.
	Admit func() error
	// IfNext, if set, is the only offset at which to append.
	IfNext *int64
	Note   Note
	// Fault refuses the batch, unless it is a repeat or the stream is closed or at
	// another offset. So a retry is acknowledged though the rules have changed since.
	Fault error
}

// Ack is a batch that has its offsets, and may not be durable yet.
type Ack struct {
	BaseOffset, NextOffset int64
	AppendTime             int64 // -1 unless the batch was stamped.
	StartOffset            int64 // The stream's.
	// Duplicate says that nothing was written. For a Kafka producer's batch the
	// offsets are those of the original, and otherwise both are the stream's end.
	Duplicate bool
	Closed    bool  // The stream is, once Wait returns nil.
	WriterSeq int64 // The highest of the note's writer.

	outcome *outcome
}

// outcome is the fate of a frame.
type outcome struct {
	done chan struct{}
	err  error
}

// alreadyDurable stands for frames that have been flushed and forgotten.
var alreadyDurable = func() *outcome {
	o := &outcome{done: make(chan struct{})}
	close(o.done)
	return o
}()

// Done is closed once Wait would not block.
func (a Ack) Done() <-chan struct{} { return a.outcome.done }

// Wait returns nil once the batch is durable and readable. Any error is ErrUnknownOutcome.
func (a Ack) Wait(ctx context.Context) error {
	if !a.outcome.isKnown() { // Many batches of a request share one frame.
		select {
		case <-a.outcome.done:
		case <-ctx.Done():
		}
	}
	if !a.outcome.isKnown() {
		return fmt.Errorf("%w: %w", ErrUnknownOutcome, ctx.Err())
	}
	return a.outcome.err
}

func (o *outcome) isKnown() bool {
	select {
	case <-o.done:
		return true
	default:
		return false
	}
}

// errNeedCheckpoint sends an append out of the stream's lock to read its checkpoint.
var errNeedCheckpoint = errors.New("the checkpoint is not loaded")

// Append gives a valid batch or a marker its offsets and enqueues a copy of it. It may
// change b's header. It blocks only for memory, to load producer state, for a
// hand-over and before a RefusalError, and after an error nothing was stored.
func (e *Engine) Append(ctx context.Context, id catalog.StreamID, b batch.Batch, opts AppendOptions) (Ack, error) {
	if len(b) > MaxBatchBytes {
		return Ack{}, fmt.Errorf("%w: %d bytes, and the limit is %d", batch.ErrTooLarge, len(b), MaxBatchBytes)
	}
	if max(len(opts.Note.Writer.ID), len(opts.Note.Sequence)) > MaxNoteText {
		return Ack{}, fmt.Errorf("%w: a producer id or a sequence has at most %d bytes", batch.ErrInvalid, MaxNoteText)
	}
	var loaded checkpoint
	var patientUntil time.Time
	note := encodeNote(opts.Note)
	for {
		// Producer state takes a few times its stored size, and stays until the batch is flushed.
		room, err := e.journal.reserve(ctx, e.ctx, len(b)+4*(len(note)+len(loaded.data)), opts.System)
		if err != nil {
			return Ack{}, unavailable(err)
		}
		e.tail.makeRoom(len(b), e.journal.chunkBytes)
		ack, err := e.enqueue(id, b, note, &opts, room, loaded)
		if err != nil || ack.Duplicate {
			e.journal.unreserve(room)
		}
		switch refusal, refused := errors.AsType[*RefusalError](err); {
		case refused:
			if patientUntil.IsZero() {
				patientUntil = time.Now().Add(maxTurnWait)
			}
			err = e.settle(ctx, refusal, patientUntil)
		case errors.Is(err, errNeedCheckpoint):
			loaded, err = e.readCheckpoint(ctx, id)
		case errors.Is(err, errLeaving):
			err = e.awaitThaw(ctx)
		default:
			return ack, err
		}
		if err != nil {
			return Ack{}, err
		}
	}
}

// Hurry says that a client can send no more until it is answered. A large frame
// is then written without waiting out the WAL's batch interval.
func (e *Engine) Hurry() {
	if e.journal.tuning.BatchInterval > 0 {
		e.journal.hurry()
	}
}

func (e *Engine) enqueue(id catalog.StreamID, b batch.Batch, note encodedNote, opts *AppendOptions, room reservation, loaded checkpoint) (Ack, error) {
	s, stored, err := e.lockToWrite(id)
	defer e.streams.unlock(s)
	if err != nil {
		return Ack{}, err
	}
	if err := opts.admit(s); err != nil {
		return Ack{}, err
	}
	now, stamp := e.meta.Now().UnixMilli(), opts.Stamp
	ack := Ack{BaseOffset: s.next, AppendTime: -1, StartOffset: stored.Start}
	if producers.Tracks(b) || note != nil {
		if err := s.loadProducers(stored, loaded); err != nil {
			return Ack{}, err
		}
		e.streams.countState(s)
	}
	if producers.Tracks(b) {
		var original *producers.Written
		if b.IsControl() {
			b, err = s.completeMarker(b, now)
		} else {
			original, err = s.producers.Check(b, now, opts.FromZero)
		}
		if err != nil {
			return Ack{}, err
		}
		if original != nil {
			return s.duplicate(ack, b, original, stamp), nil
		}
	}
	if repeat, err := e.checkTerms(s, b, opts, now); err != nil {
		return Ack{}, err
	} else if repeat {
		return s.repeat(ack, opts.Note.Writer, now), nil
	}
	if stamp != KeepTime && b.Count() > 0 {
		if ack.AppendTime = now; stamp == StampRising {
			ack.AppendTime = max(now, s.stamp+1)
		}
		b.StampAppendTime(ack.AppendTime)
	}
	b.Place(s.next, s.epoch)
	uptime := e.counters.uptime()
	kept, outcome, err := e.journal.add(entry{stream: s, batch: b, note: note, arrived: now, closes: opts.Note.Close, system: opts.System, enqueued: uptime}, room)
	if err != nil {
		return Ack{}, unavailable(err)
	}
	e.tail.entries.Add(1)
	s.rate.add(uptime, len(b))
	s.tail = append(s.tail, kept)
	if producers.Tracks(b) {
		s.record(b, now)
	}
	if note != nil {
		s.producers.RecordNote(opts.Note, s.next, now)
		s.closing, ack.Closed, ack.WriterSeq = opts.Note.Close, opts.Note.Close, opts.Note.Writer.Seq
		e.turns.pass(turnKey{id, opts.Note.Writer})
	}
	s.next, s.stamp, s.newest = b.NextOffset(), max(s.stamp, ack.AppendTime), outcome
	ack.NextOffset, ack.outcome = s.next, outcome
	return ack, nil
}

// admit applies the caller's own conditions, under the stream's lock.
func (o *AppendOptions) admit(s *stream) error {
	if o.Epoch != nil && *o.Epoch != s.epoch {
		return ErrNotOwner
	}
	if o.Admit != nil {
		return o.Admit()
	}
	return nil
}

// lockToWrite returns the stream's state for its present epoch. The caller must
// unlock it, after an error too.
func (e *Engine) lockToWrite(id catalog.StreamID) (*stream, catalog.Stream, error) {
	for {
		s := e.streams.lockOrLoad(id, e.meta)
		// Checked first: a view from before a freeze that has ended would still show this owner.
		if err := e.checkFreeze(id); err != nil {
			return s, catalog.Stream{}, err
		}
		view := e.meta.Catalog()
		stored, err := e.owned(view, id)
		if err != nil || s.epoch == view.Epoch(stored) {
			return s, stored, err
		}
		e.streams.drop(s)
		s.mu.Unlock()
	}
}

// duplicate answers a retry, but no sooner than its original is durable.
func (s *stream) duplicate(ack Ack, b batch.Batch, original *producers.Written, stamp Stamp) Ack {
	ack.BaseOffset, ack.NextOffset = original.BaseOffset, original.BaseOffset+int64(b.Count())
	ack.Duplicate, ack.outcome = true, alreadyDurable
	if ack.NextOffset > s.end.Load() {
		ack.outcome = s.newest
	}
	if stamp != KeepTime {
		ack.AppendTime = original.MaxTime
	}
	return ack
}

// repeat answers an append that asks for what has been done, but no sooner than that is durable.
func (s *stream) repeat(ack Ack, w Writer, now int64) Ack {
	ack.NextOffset, ack.Duplicate, ack.Closed, ack.outcome = s.next, true, s.closing, s.lastOutcome()
	ack.WriterSeq = s.producers.Writer(w.ID, now).Seq
	return ack
}

// checkpoint is a stream's stored producer state, and where it was read from.
type checkpoint struct {
	at   catalog.Checkpoint
	data []byte
}

func (s *stream) loadProducers(stored catalog.Stream, loaded checkpoint) error {
	if s.producers != nil {
		return nil
	}
	if loaded.at != stored.Checkpoint {
		return errNeedCheckpoint
	}
	table, err := producers.Restore(loaded.data)
	if err == nil {
		s.producers, s.checkpoint = &table, loaded.data
	}
	return err
}
