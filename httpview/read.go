package httpview

import (
	"bufio"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/httpview/internal/pico"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/batch"
)

const (
	// pageFramingBytes is a page's room for offsets, times and lengths. It is
	// what bounds a page of empty records.
	pageFramingBytes = 128 << 10

	seqNow   = -1
	seqStart = -2
)

// pageFormat is a way to make a page the body of a response.
type pageFormat struct {
	name        string
	contentType string // Or "" for the stream's own.
	write       func(*pico.Page, *bufio.Writer)
}

// readRequest is a GET in either protocol, with defaults and caps applied.
type readRequest struct {
	partitionRef
	seq        int64 // Or seqNow or seqStart.
	maxRecords int64
	maxBytes   int
	live       string
	format     pageFormat
	events     eventFormat
	decoding   decoding
	keep       func(batch.Record) bool // Nil keeps all.
}

// newRead returns a request with the defaults, for a protocol to complete.
func (h *streams) newRead(c call) (readRequest, error) {
	decoding, err := h.decoding(c)
	req := readRequest{decoding: decoding, live: c.query.Get("live"), maxRecords: math.MaxInt64, maxBytes: h.maxChunkBytes}
	if req.live != "" && req.live != liveLongPoll && req.live != liveSSE {
		return req, badRequest("live must be %s or %s, and is %.40q", liveLongPoll, liveSSE, req.live)
	}
	return req, err
}

func (h *streams) read(c call, req readRequest) error {
	partition, err := h.router.own(req.topic, req.index)
	if away, ok := errors.AsType[*awayError](err); ok {
		away.live = h.longestWait(req.live)
	}
	if err != nil {
		return err
	}
	if req.live != "" {
		return h.readLive(c, partition, req)
	}
	p, err := c.readPage(h.readMemory, partition, req)
	if err != nil {
		return err
	}
	return c.sendPage(p, req.seq != seqNow) // A stored answer about "now" would be wrong.
}

// readPage returns a page whose memory the caller must release.
func (c call) readPage(memory *budget, partition broker.Partition, req readRequest) (*page, error) {
	ctx, cancel := c.withTimeout()
	defer cancel()
	p, err := readPage(ctx, memory, partition, req)
	if outside, ok := errors.AsType[*outOfRangeError](err); ok {
		if req.seq == seqStart {
			return nil, unavailable("the stream was trimmed during the read; try again")
		}
		return nil, c.refuseSeq(req.seq, outside.bounds)
	}
	return p, err
}

// sendPage releases p.
func (c call) sendPage(p *page, cacheable bool) error {
	defer p.memory.release()
	c.setPlace(p.place())
	if cacheable && c.setCacheHeaders(p) {
		return c.NoContent(http.StatusNotModified)
	}
	format := p.req.format
	return send(c, p.memory, cmp.Or(format.contentType, p.req.topic.ContentType), func(w *bufio.Writer) { format.write(p.Page, w) })
}

func (c call) refuseSeq(seq int64, bounds storage.Bounds) error {
	name, show := c.words.seqName, c.words.formatSeq
	if seq < bounds.Start {
		c.setStart(bounds.Start)
		return refuse(http.StatusGone, "gone", "%s %s is before the stream's start, %s", name, show(seq), show(bounds.Start))
	}
	c.setPlace(place{next: bounds.End})
	p := badRequest("%s %s is past the stream's end, %s", name, show(seq), show(bounds.End))
	p.NextSeq = &bounds.End
	return p
}

// etag changes with anything that a client could learn from the page. The topic's
// id tells a stream from a deleted one of the same name, and the count tells a
// page from what compaction has left of it.
func (p *page) etag() string {
	req, closed := p.req, ""
	if p.place().closed {
		closed = ":c"
	}
	identity := fmt.Appendf(nil, "%s:%s:%x:%d:%d", req.topic.Path, req.format.name+req.decoding.tag(), req.topic.ID, req.index, p.Count())
	if !p.upToDate() {
		identity = append(identity, '+') // A 304 cannot take a stored up-to-date header away.
	}
	return fmt.Sprintf(`"%s:%020d:%020d%s"`, base64.StdEncoding.EncodeToString(identity), p.start, p.next, closed)
}

// setCacheHeaders reports whether the client already has this page.
func (c call) setCacheHeaders(p *page) (unchanged bool) {
	etag, audience := p.etag(), "public"
	if c.header(echo.HeaderAuthorization) != "" || c.query.Has(paramToken) {
		audience = "private"
	}
	c.setHeader(headerETag, etag)
	c.setHeader(echo.HeaderCacheControl, audience+", max-age=60, stale-while-revalidate=300")
	for tag := range strings.SplitSeq(c.header(headerIfNoneMatch), ",") {
		if tag = strings.TrimSpace(tag); tag == "*" || strings.TrimPrefix(tag, "W/") == etag {
			return true
		}
	}
	return false
}
