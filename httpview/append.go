package httpview

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/httpview/internal/pico"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/batch"
)

var appendOptions = options{headers: []string{headerKey}, params: []string{"partition"}}

// append is POST.
func (h *streams) append(c call) error {
	if encoding := c.header(echo.HeaderContentEncoding); encoding != "" && !strings.EqualFold(encoding, "identity") {
		return badRequest("header Content-Encoding is not supported: send the body as it is")
	}
	body := h.appends.recordsBody(c, mediaType(c.header(echo.HeaderContentType)), h.router.mayForward(c))
	stored, err := h.router.append(c, body, func() (partitionRef, error) {
		t, index, err := h.target(c)
		if err == nil && index == noPartition {
			index, err = h.pickPartition(t, body)
		}
		return partitionRef{t, index}, err
	})
	if stored == nil {
		return err
	}
	setNumber(c, headerPartition, int64(stored.index))
	setNumber(c, headerStartSeq, stored.BaseOffset)
	setNumber(c, headerNextSeq, stored.NextOffset)
	setNumber(c, headerTimestamp, stored.AppendTime)
	return c.NoContent(http.StatusOK)
}

func (h *streams) pickPartition(t *broker.Topic, body *recordsBody) (int32, error) {
	records, err := body.decode(t)
	if err != nil {
		return 0, err
	}
	return h.broker.PickPartition(t, records)
}

// appended is a durable append on this node.
type appended struct {
	storage.Ack
	index int32
}

// append stores body in the partition that choose names. It returns neither a
// result nor an error if the request went to another node, and has been answered.
func (r *router) append(c call, body *recordsBody, choose func() (partitionRef, error)) (*appended, error) {
	stored, err := r.enqueue(c, body, choose)
	if stored == nil {
		return nil, err
	}
	ctx, cancel := c.withTimeout()
	defer cancel()
	if err := stored.Wait(ctx); err != nil {
		return nil, err
	}
	return stored, nil
}

// enqueue frees the request's memory when it returns, before the wait for durability.
func (r *router) enqueue(c call, body *recordsBody, choose func() (partitionRef, error)) (stored *appended, err error) {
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
		records, err := body.decode(ref.topic)
		if err != nil {
			return err
		}
		ctx, cancel := c.withTimeout()
		defer cancel()
		ack, err := partition.AppendRecords(ctx, records)
		if err == nil {
			stored = &appended{ack, ref.index}
		}
		return err
	})
	return stored, err
}

// recordsBody is the body of an append.
type recordsBody struct {
	requestBody
	// decodeBatch is nil if the body is a single record.
	decodeBatch func(body []byte) ([]batch.Record, error)
	decoded     []batch.Record
}

// recordsBody takes a body of the given media type. With keepIntact it can still
// be forwarded once it has been decoded.
func (in *intake) recordsBody(c call, form string, keepIntact bool) *recordsBody {
	b := &recordsBody{requestBody: requestBody{intake: in, c: c}}
	copies := 1 // The broker builds a batch of about the same size.
	switch {
	case form == pico.BinaryType:
		b.decodeBatch = pico.DecodeBinary
	case form == pico.JSONType && keepIntact:
		copies++
		b.decodeBatch = func(body []byte) ([]batch.Record, error) { return pico.DecodeJSON(bytes.Clone(body)) }
	case form == pico.JSONType:
		b.decodeBatch = pico.DecodeJSON
	}
	b.heapBytes = func(size int) int {
		if b.decodeBatch == nil {
			return size
		}
		return copies*size + pico.DecodeBytes(size)
	}
	return b
}

func (b *recordsBody) release() {
	b.decoded = nil
	b.requestBody.release()
}

func (b *recordsBody) decode(t *broker.Topic) ([]batch.Record, error) {
	if b.decoded != nil {
		return b.decoded, nil
	}
	data, err := b.receive()
	if err != nil {
		return nil, err
	}
	if len(data) == 0 {
		return nil, badRequest("the body is empty, so there is nothing to append")
	}
	key := b.c.header(headerKey)
	if b.decodeBatch != nil {
		if key != "" {
			return nil, badRequest("header %s is for a single record; in a batch each record has its own key", headerKey)
		}
		if b.decoded, err = b.decodeBatch(data); err != nil {
			return nil, fmt.Errorf("%w: %w", errBadBatch, err)
		}
		return b.decoded, nil
	}
	record := batch.Record{Value: data}
	if key != "" {
		record.Key = []byte(key)
	}
	if mediaType(t.ContentType) == echo.MIMEApplicationJSON {
		record.Value = pico.TrimBOM(data)
	}
	return []batch.Record{record}, nil
}
