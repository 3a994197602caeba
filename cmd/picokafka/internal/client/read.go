package client

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

// Positions that are not the node's own.
const (
	Oldest = ""
	Now    = "now"
)

// pollTimeout ends a long poll before it could count as a failure, however long the node would wait.
const pollTimeout = attemptTimeout - 5*time.Second

// Record is one value, and the position from which a read includes it.
//
// Durable Streams gives positions only to pages, and keeps values apart only if they are JSON.
// There a page of another type is one Record, and a page's records share its position.
type Record struct {
	Position string
	Value    []byte
}

// Page is one answer to a read.
type Page struct {
	Records          []Record
	Next             string
	UpToDate, Closed bool
}

// Reader reads one stream in order.
type Reader struct {
	stream *Stream
	// AsJSON makes each value the whole record, as pico's JSON has it.
	AsJSON bool
	// Decode asks for framed Avro, Protobuf and JSON Schema records as JSON.
	Decode       bool
	next, cursor string
}

// Reader starts at a position.
func (s *Stream) Reader(from string) *Reader { return &Reader{stream: s, next: from} }

// Read returns the page at a position.
func (s *Stream) Read(ctx context.Context, from string) (Page, error) {
	return s.Reader(from).Read(ctx)
}

// Read returns the next page at once, even if it is empty.
func (r *Reader) Read(ctx context.Context) (Page, error) {
	page, err := r.fetch(ctx, false)
	// Retention may move the start again meanwhile.
	for oldest := r.next == Oldest; oldest && Refused(err, http.StatusGone); page, err = r.fetch(ctx, false) {
		refusal, _ := errors.AsType[*RefusalError](err)
		start := refusal.header.Get("Pico-Start-Seq")
		if start == "" || start == r.next {
			break
		}
		r.next = start
	}
	return page, err
}

// Poll waits a while for records. It follows a Read, since a retry from Now would skip some.
func (r *Reader) Poll(ctx context.Context) (Page, error) {
	waiting, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	page, err := r.fetch(waiting, true)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return r.Read(ctx) // This tells a quiet stream from a node that hangs.
	}
	return page, err
}

func (r *Reader) fetch(ctx context.Context, live bool) (Page, error) {
	s := r.stream
	req := s.request(http.MethodGet)
	if r.Decode {
		req.query.Set("decode", "json")
	}
	if r.next != Oldest {
		req.query.Set(s.name("seq", "offset"), r.next)
	}
	if s.Protocol == Pico {
		req.query.Set("bytes", "0") // As much as the node allows.
		if !r.AsJSON {
			req.query.Set("format", "binary")
		}
	}
	if live {
		req.query.Set("live", "long-poll")
		if r.cursor != "" {
			req.query.Set("cursor", r.cursor)
		}
	}
	req.header.Set("Cache-Control", "no-cache")
	got, err := s.send(ctx, req)
	if err != nil {
		return Page{}, err
	}
	page := Page{Next: s.nextOf(got), UpToDate: got.flag(s.headerName("Up-To-Date")), Closed: got.flag(s.headerName("Closed"))}
	if page.Next == "" {
		return Page{}, errNotANode
	}
	if page.Records, err = r.decode(got); err != nil {
		return Page{}, fmt.Errorf("the page before %s is malformed: %w", page.Next, err)
	}
	page.UpToDate = page.UpToDate || page.Closed
	r.next, r.cursor = page.Next, got.header.Get(s.headerName("Cursor"))
	return page, nil
}

func (r *Reader) decode(got *reply) (records []Record, err error) {
	position := r.next
	if position == Oldest {
		position = "-1"
	}
	switch {
	case len(got.body) == 0:
		return nil, nil
	case r.stream.Protocol == Pico && !r.AsJSON:
		return decodeBatch(got.body)
	case MediaType(got.header.Get("Content-Type")) != jsonType:
		return []Record{{position, got.body}}, nil
	}
	var values []json.RawMessage
	err = json.Unmarshal(got.body, &values)
	for _, value := range values {
		records = append(records, Record{position, value})
	}
	return records, err
}

func decodeBatch(body []byte) (records []Record, err error) {
	if body[0] != binaryBatchVersion {
		return nil, fmt.Errorf("its version is %d", body[0])
	}
	in := batchInput{rest: body[1:]}
	for count := in.number(4); count > 0 && !in.short; count-- {
		seq := in.number(8)
		in.number(8) // The timestamp.
		in.bytes()   // The key.
		for headers := in.number(4); headers > 0 && !in.short; headers-- {
			in.bytes()
			in.bytes()
		}
		records = append(records, Record{strconv.FormatUint(seq, 10), in.bytes()})
	}
	if in.short || len(in.rest) > 0 {
		return nil, errors.New("its length does not match its records")
	}
	return records, nil
}

// batchInput gives zeros once it has run short.
type batchInput struct {
	rest  []byte
	short bool
}

func (in *batchInput) take(n int) (taken []byte) {
	if in.short = in.short || n > len(in.rest); !in.short {
		taken, in.rest = in.rest[:n], in.rest[n:]
	}
	return taken
}

func (in *batchInput) number(size int) uint64 {
	var padded [8]byte
	copy(padded[8-size:], in.take(size))
	return binary.BigEndian.Uint64(padded[:])
}

func (in *batchInput) bytes() []byte { return in.take(max(0, int(int32(in.number(4))))) }
