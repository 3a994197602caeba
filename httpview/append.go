package httpview

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/httpview/internal/pico"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/batch"
)

// maxWriterNumber is the largest epoch or seq of a producer: the largest that JavaScript holds exactly.
const maxWriterNumber = 1<<53 - 1

// writeTerms is what a POST asks for in either protocol, besides its records.
func (c call) writeTerms() (terms broker.Write, err error) {
	terms.Close = c.flag(c.words.closed)
	terms.Writer, err = c.writer()
	return terms, cmp.Or(c.checkEncoding(), err)
}

func (c call) checkEncoding() error {
	if encoding := c.header(echo.HeaderContentEncoding); encoding != "" && !strings.EqualFold(encoding, "identity") {
		return badRequest("header Content-Encoding is not supported: send the body as it is")
	}
	return nil
}

func (c call) writer() (none broker.Writer, err error) {
	w := c.words
	id := c.header(w.writerID)
	epoch, epochErr := c.optionalNumber(w.writerEpoch)
	seq, seqErr := c.optionalNumber(w.writerSeq)
	switch {
	case epochErr != nil || seqErr != nil:
		return none, cmp.Or(epochErr, seqErr)
	case id == "" && epoch == nil && seq == nil:
		return none, nil
	case id == "" || epoch == nil || seq == nil:
		return none, badRequest("give all of %s, %s and %s, or none", w.writerID, w.writerEpoch, w.writerSeq)
	case len(id) > broker.MaxWriterIDBytes:
		return none, badRequest("%s has at most %d bytes, not %d", w.writerID, broker.MaxWriterIDBytes, len(id))
	case max(*epoch, *seq) > maxWriterNumber:
		return none, badRequest("%s and %s must be below 2^53", w.writerEpoch, w.writerSeq)
	}
	return broker.Writer{ID: id, Epoch: *epoch, Seq: *seq}, nil
}

// write stores a POST, and sets the headers that both protocols give. It returns
// neither a result nor an error if the request went to another node.
func (h *streams) write(c call, body *recordsBody, terms broker.Write) (*appended, error) {
	stored, err := h.router.append(c, body, terms, func() (partitionRef, error) { return h.choosePartition(c, body, terms) })
	if refusal, ok := errors.AsType[*storage.RefusalError](err); ok {
		return nil, c.explain(refusal, terms)
	}
	if stored == nil {
		return nil, err
	}
	c.setPlace(place{next: stored.NextOffset, closed: stored.Closed})
	if terms.Writer.ID != "" {
		setNumber(c, c.words.writerEpoch, terms.Writer.Epoch)
		setNumber(c, c.words.writerSeq, stored.WriterSeq)
	}
	return stored, nil
}

func (h *streams) choosePartition(c call, body *recordsBody, terms broker.Write) (partitionRef, error) {
	if terms.Close || terms.IfNext != nil || terms.Writer.ID != "" || terms.Sequence != "" {
		return h.onePartition(c) // Each has its own state, so a retry must find the same one.
	}
	t, index, err := h.target(c)
	if err == nil && index == noPartition {
		if terms, err = body.addTo(terms, t); err == nil && terms.Fault == nil {
			index, err = h.broker.PickPartition(t, terms.Records)
		}
	}
	return partitionRef{t, index}, cmp.Or(err, terms.Fault)
}

// explain answers a write that the stream's state refused.
func (c call) explain(r *storage.RefusalError, asked broker.Write) error {
	c.setPlace(place{next: r.Next, closed: r.Closed})
	var p *problem
	switch isNew := r.Writer.ID == ""; {
	case errors.Is(r, storage.ErrClosed):
		p = refuse(http.StatusConflict, "closed", "the stream is closed")
	case errors.Is(r, storage.ErrMismatch):
		p = refuse(http.StatusPreconditionFailed, "match_failed", "the next seq is %d, not %d", r.Next, *asked.IfNext)
	case errors.Is(r, storage.ErrWriterFenced):
		setNumber(c, c.words.writerEpoch, r.Writer.Epoch)
		return refuse(http.StatusForbidden, "fenced", "the producer has gone on to epoch %d, and this is %d", r.Writer.Epoch, asked.Writer.Epoch)
	case errors.Is(r, storage.ErrWriterGap):
		return c.refuseGap(r.Writer.Seq+1, asked.Writer.Seq)
	case errors.Is(r, storage.ErrWriterStart) && isNew && c.words.awaitsFirstSeq:
		return c.refuseGap(0, asked.Writer.Seq)
	default:
		return r
	}
	p.NextSeq = &r.Next
	return p
}

func (c call) refuseGap(expected, received int64) error {
	setNumber(c, c.words.expectedSeq, expected)
	setNumber(c, c.words.receivedSeq, received)
	return refuse(http.StatusConflict, "sequence_gap", "the producer's next request is number %d, and this is %d", expected, received)
}

// appended is a durable write on this node.
type appended struct {
	storage.Ack
	partitionRef
}

func (a *appended) hasRecords() bool { return !a.Duplicate && a.NextOffset > a.BaseOffset }

// append stores body in the partition that choose names. It returns neither a
// result nor an error if the request went to another node, and has been answered.
func (r *router) append(c call, body *recordsBody, terms broker.Write, choose func() (partitionRef, error)) (*appended, error) {
	stored, err := r.enqueue(c, body, terms, choose)
	if stored == nil {
		return nil, err
	}
	ctx := c.Request().Context()
	if !endsBriefly(stored.Done()) {
		var cancel context.CancelFunc
		ctx, cancel = c.withTimeout()
		defer cancel()
	}
	if err := stored.Wait(ctx); err != nil {
		return nil, err
	}
	return stored, nil
}

// enqueue frees the request's memory when it returns, before the wait for durability.
func (r *router) enqueue(c call, body *recordsBody, terms broker.Write, choose func() (partitionRef, error)) (stored *appended, err error) {
	defer body.release()
	err = r.serve(c, &body.requestBody, func() error {
		ref, err := choose()
		if err != nil {
			return err
		}
		partition, err := r.own(ref.topic, ref.index)
		if err != nil {
			return err
		}
		write, err := body.addTo(terms, ref.topic)
		if err != nil {
			return err
		}
		ctx, cancel := c.withTimeout()
		defer cancel()
		ack, err := partition.Write(ctx, write)
		if err == nil {
			stored = &appended{ack, ref}
		}
		return err
	})
	return stored, err
}

// recordsBody is the body of an append.
type recordsBody struct {
	requestBody
	// decode gives the records for a stream of some type. It may overwrite data, so it runs once.
	decode  func(data []byte, streamType string) ([]batch.Record, error)
	records []batch.Record
	fault   error
}

func (b *recordsBody) release() {
	b.records = nil
	b.requestBody.release()
}

// addTo returns w with the body's records, or with what is wrong with them as its
// Fault: a producer's retry succeeds whatever it holds.
func (b *recordsBody) addTo(w broker.Write, t *broker.Topic) (broker.Write, error) {
	data, err := b.receive()
	if err != nil || len(data) == 0 && w.Close {
		return w, err
	}
	if len(data) == 0 {
		return w, badRequest("the body is empty, so there is nothing to append")
	}
	if b.records == nil && b.fault == nil {
		if b.records, b.fault = b.decode(data, t.ContentType); b.fault == nil {
			b.records, b.fault = b.transcode(t)
		}
	}
	if !w.Close || !errors.Is(b.fault, pico.ErrNoRecords) {
		w.Records, w.Fault = b.records, b.fault
	}
	return w, nil
}
