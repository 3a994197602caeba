package broker

import (
	"context"
	"errors"
	"fmt"

	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/batch"
)

// The lengths in bytes of the longest texts in a Write.
const (
	MaxWriterIDBytes = storage.MaxNoteText
	MaxSequenceBytes = storage.MaxNoteText
)

var errNoRecords = fmt.Errorf("%w: there are no records", batch.ErrInvalid)

// Writer is a producer that names itself, and numbers its requests. One with no ID is none.
type Writer = storage.Writer

// Write is an append with terms. It is stored whole or not at all.
type Write struct {
	Records []batch.Record // There may be none if it closes.
	// Close makes the records the partition's last.
	Close bool
	// IfNext, if set, is the only offset at which to append.
	IfNext *int64
	Writer Writer
	// Sequence, unless empty, must sort after that of every earlier Write to the partition.
	Sequence string
	// Fault is what the caller found wrong with the request, to be reported in its turn.
	Fault error
}

// Write enqueues the records as one batch, as AppendRecords does. It checks the
// writer, that the partition is open, IfNext, the fault and the records, and the
// sequence, in that order. What the partition's state refuses is a *storage.RefusalError.
func (p Partition) Write(ctx context.Context, w Write) (storage.Ack, error) {
	if err := w.authorize(ctx, p.topic); err != nil {
		return storage.Ack{}, err
	}
	if err := errors.Join(CheckWritable(p.topic), p.broker.Renew(ctx, p.topic)); err != nil {
		return storage.Ack{}, err
	}
	options := storage.AppendOptions{
		Stamp: storage.StampRising, Epoch: p.epoch, IfNext: w.IfNext, Fault: w.Fault,
		Note: storage.Note{Writer: w.Writer, Sequence: w.Sequence, Close: w.Close},
	}
	var b batch.Batch
	switch {
	case w.Fault != nil:
	case len(w.Records) > 0:
		buf := p.broker.builds.Get(min(batch.BuiltSize(w.Records), p.maxBatchBytes()))
		defer buf.Release()
		b, options.Fault = p.build(ctx, buf.B, w.Records)
	case !w.Close:
		options.Fault = errNoRecords
	}
	if b == nil {
		b = batch.Build(nil, 0, nil)
	}
	return p.enqueue(ctx, b, options)
}
