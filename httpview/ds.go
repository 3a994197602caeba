package httpview

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/labstack/echo/v4"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/httpview/internal/ds"
	"github.com/picokafka/picokafka/httpview/internal/pico"
	"github.com/picokafka/picokafka/storage/batch"
)

const (
	headerForkedFrom    = "Stream-Forked-From"
	headerForkOffset    = "Stream-Fork-Offset"
	headerForkSubOffset = "Stream-Fork-Sub-Offset"
	headerSSEEncoding   = "Stream-SSE-Data-Encoding"
	headerStreamSeq     = "Stream-Seq"

	forkAtEnd = -1
)

var (
	dsWords = &words{
		next: "Stream-Next-Offset", upToDate: "Stream-Up-To-Date", closed: "Stream-Closed", cursor: "Stream-Cursor",
		ttl: "Stream-TTL", expiresAt: "Stream-Expires-At", schema: "Stream-Schema", schemaValidate: "Stream-Schema-Validate",
		writerID: "Producer-Id", writerEpoch: "Producer-Epoch", writerSeq: "Producer-Seq",
		expectedSeq: "Producer-Expected-Seq", receivedSeq: "Producer-Received-Seq",
		seqName: "offset", formatSeq: ds.Offset,
		tellsGone: true, cachesPolls: true, awaitsFirstSeq: true,
	}
	dsReplyHeaders = append(dsWords.replyHeaders(), headerSSEEncoding)

	dsCreateOptions = options{headers: []string{
		dsWords.ttl, dsWords.expiresAt, dsWords.closed, dsWords.schema, dsWords.schemaValidate, headerForkedFrom, headerForkOffset, headerForkSubOffset,
	}}
	dsAppendOptions = options{params: []string{"partition"}, headers: []string{
		headerStreamSeq, dsWords.closed, dsWords.writerID, dsWords.writerEpoch, dsWords.writerSeq,
	}}
	dsReadOptions = options{params: []string{"partition", "offset", "live", "cursor", "decode"}}
)

func (h *streams) dsRoutes() []route {
	return []route{
		{http.MethodPut, "/*", onStream(access.Create), dsCreateOptions, h.dsCreate},
		{http.MethodPost, "/*", onPost, dsAppendOptions, h.dsAppend},
		{http.MethodGet, "/*", onStream(access.Read), dsReadOptions, h.router.routed(h.dsRead)},
		{http.MethodHead, "/*", onStream(access.Head), describeOptions, h.router.routed(h.dsDescribe)},
	}
}

func (h *streams) dsCreate(c call) error {
	spec, err := c.streamSpec()
	if err = cmp.Or(err, c.checkEncoding()); err != nil {
		return err
	}
	parent, fork, err := c.forkPoint()
	if err != nil {
		return err
	}
	c.Response().Before(func() {
		if c.Response().Status == http.StatusCreated { // Also when the parent's owner answers, which would name itself.
			c.setHeader(echo.HeaderLocation, h.scheme(c)+"://"+c.Request().Host+c.ownPath())
		}
	})
	body := h.appends.dsBody(c, true)
	defer body.release()
	return h.router.serve(c, &body.requestBody, func() error {
		streamType := spec.ContentType
		if spec.Fork = fork; fork != nil {
			if fork.Parent, err = h.ownParent(c, parent); err != nil {
				return err
			}
			streamType = cmp.Or(streamType, fork.Parent.ContentType)
		}
		data, err := body.receive()
		if err == nil && len(data) > 0 {
			spec.Records, err = dsRecords(data, streamType)
		}
		if err != nil {
			return err
		}
		_, status, err := h.create(c, spec)
		if err != nil {
			return err
		}
		return c.NoContent(status)
	})
}

// scheme is https if the client came over TLS, to this node or to a proxy that says so.
func (h *streams) scheme(c call) string {
	if h.overTLS {
		return "https"
	}
	return c.Scheme()
}

// forkPoint returns the parent's name and a spec that lacks the parent, or nil if no fork is asked for.
func (c call) forkPoint() (parent string, fork *broker.ForkSpec, err error) {
	from, offset := c.header(headerForkedFrom), c.header(headerForkOffset)
	if from == "" {
		if offset != "" || c.header(headerForkSubOffset) != "" {
			err = badRequest("%s and %s need %s", headerForkOffset, headerForkSubOffset, headerForkedFrom)
		}
		return "", nil, err
	}
	u, err := url.Parse(from)
	if err != nil || u.Scheme != "" || u.Host != "" || u.RawQuery != "" || u.Fragment != "" {
		return "", nil, badRequest("%s must be the path of a stream's URL, and is %.100q", headerForkedFrom, from)
	}
	if parent, err = (mount{prefix: dsPrefix}).nameIn(u); err != nil {
		return "", nil, badRequest("%s: %v", headerForkedFrom, err)
	}
	parent = c.principal().Resolve(parent)
	if err := c.principal().CheckStream(access.Read, parent); err != nil {
		return "", nil, err
	}
	fork = &broker.ForkSpec{Offset: forkAtEnd}
	if fork.SubOffset, err = number(headerForkSubOffset, c.header(headerForkSubOffset), 0); err != nil {
		return "", nil, err
	}
	if offset == offsetStart {
		fork.Offset = 0
	} else if offset != "" && offset != offsetNow {
		fork.Offset, err = parseOffset(headerForkOffset, offset)
	}
	return parent, fork, err
}

// ownParent finds the stream to fork, whose owner alone can do that.
func (h *streams) ownParent(c call, name string) (*broker.Topic, error) {
	ctx, cancel := c.withTimeout()
	defer cancel()
	t, err := h.broker.TopicByPath(ctx, name)
	switch {
	case errors.Is(err, broker.ErrGone):
		return nil, refuse(http.StatusConflict, "conflict", "%s: %q is deleted", headerForkedFrom, name)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", headerForkedFrom, err)
	}
	_, err = h.router.own(t, 0)
	return t, err
}

func (h *streams) dsDescribe(c call) error {
	if _, err := h.describe(c); err != nil {
		return err
	}
	return c.NoContent(http.StatusOK)
}

func (h *streams) dsAppend(c call) error {
	terms, err := c.writeTerms()
	if err != nil {
		return err
	}
	if terms.Sequence = c.header(headerStreamSeq); len(terms.Sequence) > broker.MaxSequenceBytes {
		return badRequest("%s has at most %d bytes, not %d", headerStreamSeq, broker.MaxSequenceBytes, len(terms.Sequence))
	}
	stored, err := h.write(c, h.appends.dsBody(c, isJSON(c.header(echo.HeaderContentType))), terms)
	if stored == nil {
		return err
	}
	if stored.topic.Partitions() > 1 {
		setNumber(c, headerPartition, int64(stored.index))
	}
	if terms.Writer.ID != "" && stored.hasRecords() { // A producer knows a duplicate by its 204.
		return c.NoContent(http.StatusOK)
	}
	return acknowledge(c)
}

func (in *intake) dsBody(c call, mayBeJSON bool) *recordsBody {
	b := &recordsBody{requestBody: requestBody{intake: in, c: c}}
	b.heapBytes = func(size int) int { // The broker builds a batch of about the same size.
		if mayBeJSON {
			return size + pico.DecodeBytes(size)
		}
		return size
	}
	b.decode = func(data []byte, streamType string) ([]batch.Record, error) {
		sent := c.header(echo.HeaderContentType)
		if sent == "" {
			return nil, badRequest("an append needs a Content-Type: the stream's is %s", streamType)
		}
		if mediaType(sent) != mediaType(streamType) {
			return nil, cmp.Or[error](checkContentType(sent),
				refuse(http.StatusConflict, "conflict", "the stream's Content-Type is %s, not %.100s", streamType, sent))
		}
		records, err := dsRecords(data, streamType)
		if err == nil && len(records) == 0 {
			err = badRequest("the array is empty, so there is nothing to append")
		}
		return records, err
	}
	return b
}

func dsRecords(data []byte, streamType string) ([]batch.Record, error) {
	if !isJSON(streamType) {
		return []batch.Record{{Value: data}}, nil
	}
	records, err := ds.DecodeJSON(data)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errBadBatch, err)
	}
	return records, nil
}
