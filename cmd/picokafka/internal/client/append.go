package client

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"math"
	"net/http"
	"strconv"
)

const (
	binaryBatchType    = "application/vnd.picomq.batch"
	binaryBatchVersion = 1
	jsonType           = "application/json"

	// MaxBatchRecords is the most that a node takes in one append.
	MaxBatchRecords = 1 << 16
)

// Ack is where an append went. Start is empty in Durable Streams, and after a retry of what was stored already.
type Ack struct{ Start, Next string }

// Writer appends to one stream, a request at a time.
type Writer struct {
	stream      *Stream
	contentType string
	// A producer's id and seq let the node know a retry. id is empty for a writer that is none.
	id  string
	seq int64
}

// Writer returns a writer that never sends again what may have been stored. contentType is the stream's.
func (s *Stream) Writer(contentType string) *Writer {
	return &Writer{stream: s, contentType: contentType}
}

// Producer returns a writer whose retries are stored once. On a stream with several partitions one must
// have been chosen, since each remembers its own producers.
func (s *Stream) Producer(contentType string) *Writer {
	return &Writer{stream: s, contentType: contentType, id: newProducerID()}
}

func newProducerID() string { return "cli-" + rand.Text() }

// CheckBatch says why one request cannot hold so many records.
func (w *Writer) CheckBatch(records int) error {
	if records > 1 && w.stream.Protocol == DS && MediaType(w.contentType) != jsonType {
		return errors.New("--batch must be 1: Durable Streams keeps the records of a request apart only on a stream of type application/json")
	}
	return nil
}

// Append stores all the values or none. After ErrUnknownOutcome a producer must not be used again.
func (w *Writer) Append(ctx context.Context, values [][]byte) (Ack, error) {
	r := w.stream.request(http.MethodPost)
	switch {
	case w.stream.Protocol == Pico:
		r.header.Set("Content-Type", binaryBatchType)
		r.body = encodeBatch(values)
	case MediaType(w.contentType) == jsonType: // The node takes one array apart, so a value that is an array stays whole.
		r.header.Set("Content-Type", w.contentType)
		r.body = bytes.Join([][]byte{[]byte("["), bytes.Join(values, []byte(",")), []byte("]")}, nil)
	default:
		r.header.Set("Content-Type", w.contentType)
		r.body = values[0]
	}
	got, err := w.send(ctx, r)
	if w.seq > 0 && w.mayBeForgotten(err) {
		// A node forgets a producer that has been idle for long. Nothing is in doubt, so a new one can go on.
		w.id, w.seq = newProducerID(), 0
		got, err = w.send(ctx, r)
	}
	if err != nil {
		return Ack{}, err
	}
	ack := Ack{Start: got.header.Get("Pico-Start-Seq"), Next: w.stream.nextOf(got)}
	if ack.Next == "" {
		return Ack{}, errNotANode
	}
	if w.id != "" {
		w.seq++
	}
	return ack, nil
}

// mayBeForgotten knows how each protocol answers a producer that it has not seen start. pico's 400 has other causes too.
func (w *Writer) mayBeForgotten(err error) bool {
	if refusal, _ := errors.AsType[*RefusalError](err); Refused(err, http.StatusConflict) {
		return refusal.header.Get("Producer-Expected-Seq") == "0"
	}
	return Refused(err, http.StatusBadRequest)
}

func (w *Writer) send(ctx context.Context, r *request) (*reply, error) {
	if r.once = w.id == ""; !r.once {
		prefix := w.stream.name("Pico-Producer-", "Producer-")
		r.header.Set(prefix+"Id", w.id)
		r.header.Set(prefix+"Epoch", "0")
		r.header.Set(prefix+"Seq", strconv.FormatInt(w.seq, 10))
	}
	return w.stream.send(ctx, r)
}

// encodeBatch gives each record a value, and no key or headers.
func encodeBatch(values [][]byte) []byte {
	const batchOverhead, recordOverhead, noKey = 5, 12, math.MaxUint32
	size := batchOverhead
	for _, value := range values {
		size += recordOverhead + len(value)
	}
	body := binary.BigEndian.AppendUint32(append(make([]byte, 0, size), binaryBatchVersion), uint32(len(values)))
	for _, value := range values {
		body = binary.BigEndian.AppendUint32(body, noKey)
		body = binary.BigEndian.AppendUint32(body, 0)
		body = append(binary.BigEndian.AppendUint32(body, uint32(len(value))), value...)
	}
	return body
}
