package httpview

import (
	"bufio"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/httpview/internal/pico"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/batch"
)

const (
	// maxPageBytes caps the bytes parameter, unless the default page is larger.
	maxPageBytes = 4 << 20
	// pageFramingBytes is a page's room for offsets, times and lengths. It is
	// what bounds a page of empty records.
	pageFramingBytes = 128 << 10

	seqNow   = -1
	seqStart = -2
)

var readOptions = options{params: []string{"partition", "seq", "count", "bytes", "format", "live", "cursor"}}

// readFormats gives each format's content type, or "" for the stream's own.
var readFormats = map[string]struct {
	contentType string
	write       func(*pico.Page, *bufio.Writer)
}{
	"json":   {echo.MIMEApplicationJSON, (*pico.Page).WriteJSON},
	"binary": {pico.BinaryType, (*pico.Page).WriteBinary},
	"raw":    {"", (*pico.Page).WriteRaw},
}

// readRequest is a GET's parameters, with defaults and caps applied.
type readRequest struct {
	topic      *broker.Topic
	partition  int32
	seq        int64 // Or seqNow or seqStart.
	maxRecords int64
	maxBytes   int
	format     string
	live       string
	keep       func(batch.Record) bool // Nil keeps all.
}

// read is GET.
func (h *streams) read(c call) error {
	req, err := h.parseRead(c)
	if err != nil {
		return err
	}
	partition, err := h.router.own(req.topic, req.partition)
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
	defer p.memory.release()
	c.setPosition(p.next, p.upToDate())
	if c.setCacheHeaders(req, p) {
		return c.NoContent(http.StatusNotModified)
	}
	return c.sendPage(p)
}

// readPage returns a page whose memory the caller must release.
func (c call) readPage(memory *budget, partition broker.Partition, req readRequest) (*page, error) {
	ctx, cancel := c.withTimeout()
	defer cancel()
	p, err := readPage(ctx, memory, partition, req)
	if outside, ok := errors.AsType[*outOfRangeError](err); ok {
		return nil, c.refuseSeq(req.seq, outside.bounds)
	}
	return p, err
}

func (c call) setPosition(next int64, upToDate bool) {
	setNumber(c, headerNextSeq, next)
	if upToDate {
		c.Response().Header().Set(headerUpToDate, "true")
	}
}

func (c call) sendPage(p *page) error {
	format := readFormats[p.req.format]
	return send(c, cmp.Or(format.contentType, p.req.topic.ContentType), func(w *bufio.Writer) { format.write(p.Page, w) })
}

func (h *streams) parseRead(c call) (req readRequest, err error) {
	switch req.live = c.query.Get("live"); req.live {
	case "", liveLongPoll:
		err = h.parsePageShape(c.query, &req)
	case liveSSE:
		err = h.parsePageShape(nil, &req)
	default:
		err = badRequest("live must be %s or %s, and is %.40q", liveLongPoll, liveSSE, req.live)
	}
	if err != nil {
		return req, err
	}
	if req.seq, err = c.startSeq(); err != nil {
		return req, err
	}
	if req.topic, req.partition, err = h.target(c); err == nil && req.partition == noPartition {
		err = errChoosePartition(req.topic)
	}
	return req, err
}

func (h *streams) parsePageShape(query url.Values, req *readRequest) error {
	if req.format = cmp.Or(query.Get("format"), "json"); readFormats[req.format].write == nil {
		return badRequest("format must be json, binary or raw, and is %.40q", req.format)
	}
	count, err := number("count", query.Get("count"), 0)
	if err != nil {
		return err
	}
	bytes, err := number("bytes", query.Get("bytes"), int64(h.maxChunkBytes))
	req.maxRecords = cmp.Or(count, math.MaxInt64)
	req.maxBytes = int(min(cmp.Or(bytes, math.MaxInt64), int64(max(h.maxChunkBytes, maxPageBytes))))
	return err
}

func (c call) startSeq() (int64, error) {
	name, text := "seq", c.query.Get("seq")
	if text == "" {
		name, text = headerLastEventID, c.header(headerLastEventID)
	}
	if text == "" {
		return 0, nil
	}
	if text == "now" {
		return seqNow, nil
	}
	seq, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, badRequest(`%s must be a number or "now", and is %.40q`, name, text)
	}
	return max(seq, 0), nil
}

func (c call) refuseSeq(seq int64, bounds storage.Bounds) error {
	if seq < bounds.Start {
		setNumber(c, headerStartSeq, bounds.Start)
		return refuse(http.StatusGone, "gone", "seq %d is before the stream's start, %d", seq, bounds.Start)
	}
	p := badRequest("seq %d is past the stream's end, %d", seq, bounds.End)
	p.NextSeq = &bounds.End
	return p
}

// setCacheHeaders reports whether the client already has this page.
func (c call) setCacheHeaders(req readRequest, p *page) (unchanged bool) {
	// The topic's id tells a stream from a deleted one of the same name, and the
	// count tells a page from what compaction has left of it.
	identity := fmt.Appendf(nil, "%s:%s:%x:%d:%d", req.topic.Path, req.format, req.topic.ID, req.partition, p.Count())
	etag := fmt.Sprintf(`"%s:%020d:%020d"`, base64.StdEncoding.EncodeToString(identity), p.start, p.next)
	header := c.Response().Header()
	header.Set("ETag", etag)
	if c.query.Get("seq") == "" {
		header.Set(echo.HeaderVary, echo.HeaderOrigin+", "+headerLastEventID)
	}
	if req.seq != seqNow { // A stored answer about "now" would be wrong.
		audience := "public"
		if c.header(echo.HeaderAuthorization) != "" {
			audience = "private"
		}
		header.Set(echo.HeaderCacheControl, audience+", max-age=60, stale-while-revalidate=300")
	}
	for tag := range strings.SplitSeq(c.header("If-None-Match"), ",") {
		if tag = strings.TrimSpace(tag); tag == "*" || strings.TrimPrefix(tag, "W/") == etag {
			return true
		}
	}
	return false
}
