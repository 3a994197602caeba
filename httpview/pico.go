package httpview

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"

	"github.com/labstack/echo/v4"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/httpview/internal/pico"
	"github.com/picokafka/picokafka/storage/batch"
)

const (
	headerKafkaTopic     = "Pico-Kafka-Topic"
	headerKey            = "Pico-Key"
	headerMatchSeq       = "Pico-Match-Seq"
	headerPartition      = "Pico-Partition"
	headerPartitions     = "Pico-Partitions"
	headerRetentionBytes = "Pico-Retention-Bytes"
	headerRetentionMs    = "Pico-Retention-Ms"
	headerTimestamp      = "Pico-Timestamp"
	headerTrimSeq        = "Pico-Trim-Seq"
)

var (
	picoWords = &words{
		start: "Pico-Start-Seq", next: "Pico-Next-Seq", upToDate: "Pico-Up-To-Date", closed: "Pico-Closed", cursor: "Pico-Cursor",
		ttl: "Pico-TTL", expiresAt: "Pico-Expires-At", schema: "Pico-Schema", schemaValidate: "Pico-Schema-Validate",
		writerID: "Pico-Producer-Id", writerEpoch: "Pico-Producer-Epoch", writerSeq: "Pico-Producer-Seq",
		expectedSeq: "Pico-Expected-Seq", receivedSeq: "Pico-Received-Seq",
		seqName: "seq", formatSeq: func(seq int64) string { return strconv.FormatInt(seq, 10) },
	}
	picoReplyHeaders = append(picoWords.replyHeaders(),
		picoWords.start, headerTimestamp, headerKafkaTopic, headerPartition, headerPartitions, headerRetentionMs, headerRetentionBytes)

	picoCreateOptions = options{headers: []string{
		picoWords.ttl, picoWords.expiresAt, picoWords.closed, headerKafkaTopic, headerPartitions, headerRetentionMs, headerRetentionBytes,
		picoWords.schema, picoWords.schemaValidate,
	}}
	picoAppendOptions = options{params: []string{"partition"}, headers: []string{
		headerKey, headerMatchSeq, headerTrimSeq, picoWords.closed, picoWords.writerID, picoWords.writerEpoch, picoWords.writerSeq,
	}}
	picoTrimOptions = options{headers: []string{headerTrimSeq}}
	picoReadOptions = options{params: []string{"partition", "seq", "count", "bytes", "format", "live", "cursor", "decode"}}
)

func (h *streams) picoRoutes() []route {
	return []route{
		{http.MethodPut, "/*", onStream(access.Create), picoCreateOptions, h.picoCreate},
		{http.MethodPost, "/*", onPost, picoAppendOptions, h.picoAppend},
		{http.MethodGet, "/*", onStream(access.Read), picoReadOptions, h.router.routed(h.picoRead)},
		{http.MethodHead, "/*", onStream(access.Head), describeOptions, h.router.routed(h.picoDescribe)},
	}
}

func (h *streams) picoCreate(c call) error {
	spec, err := c.picoSpec()
	if err != nil {
		return err
	}
	if c.hasBody() {
		return badRequest("PUT creates a stream and takes no body; append with POST")
	}
	t, status, err := h.create(c, spec)
	if err != nil {
		return err
	}
	if status == http.StatusCreated {
		c.setHeader(echo.HeaderLocation, c.ownPath())
	}
	c.setPicoSettings(t)
	return c.NoContent(status)
}

// hasBody spoils a body that it finds.
func (c call) hasBody() bool {
	n, err := io.CopyN(io.Discard, c.Request().Body, 1)
	return n > 0 || !errors.Is(err, io.EOF)
}

func (c call) picoSpec() (broker.StreamSpec, error) {
	spec, err := c.streamSpec()
	partitions, partitionsErr := c.positive(headerPartitions, broker.MaxPartitions)
	ms, msErr := c.positive(headerRetentionMs, math.MaxInt64)
	size, sizeErr := c.positive(headerRetentionBytes, math.MaxInt64)
	spec.Partitions, spec.RetentionMs, spec.RetentionBytes, spec.KafkaName = int32(partitions), ms, size, c.header(headerKafkaTopic)
	return spec, cmp.Or(err, partitionsErr, msErr, sizeErr)
}

func (h *streams) picoDescribe(c call) error {
	t, err := h.describe(c)
	if err != nil {
		return err
	}
	c.setPicoSettings(t)
	return c.NoContent(http.StatusOK)
}

func (c call) setPicoSettings(t *broker.Topic) {
	s := settingsOf(t)
	setNumber(c, headerPartitions, int64(s.Partitions))
	if s.KafkaTopic != nil {
		c.setHeader(headerKafkaTopic, *s.KafkaTopic)
	}
	if s.RetentionMs != nil {
		setNumber(c, headerRetentionMs, *s.RetentionMs)
	}
	if s.RetentionBytes != nil {
		setNumber(c, headerRetentionBytes, *s.RetentionBytes)
	}
}

func (h *streams) picoAppend(c call) error {
	if c.header(headerTrimSeq) != "" {
		return h.picoTrim(c)
	}
	terms, err := c.writeTerms()
	if err != nil {
		return err
	}
	if terms.IfNext, err = c.optionalNumber(headerMatchSeq); err != nil {
		return err
	}
	stored, err := h.write(c, h.appends.picoBody(c, mediaType(c.header(echo.HeaderContentType)), h.router.mayForward(c)), terms)
	if stored == nil {
		return err
	}
	setNumber(c, headerPartition, int64(stored.index))
	if stored.hasRecords() { // Clients know a duplicate by their absence.
		c.setStart(stored.BaseOffset)
		setNumber(c, headerTimestamp, stored.AppendTime)
	}
	return c.NoContent(http.StatusOK)
}

func (h *streams) picoTrim(c call) error {
	before, err := number(headerTrimSeq, c.header(headerTrimSeq), 0)
	if err != nil {
		return err
	}
	if c.hasBody() || picoTrimOptions.checkHeaders(c.Request()) != nil {
		return badRequest("%s takes no body and no other Pico- header: append in a request of its own", headerTrimSeq)
	}
	return h.router.serve(c, nil, func() error {
		ref, err := h.onePartition(c)
		if err != nil {
			return err
		}
		partition, err := h.router.own(ref.topic, ref.index)
		if err != nil {
			return err
		}
		bounds, err := partition.Bounds()
		if err != nil {
			return err
		}
		ctx, cancel := c.withTimeout()
		defer cancel()
		if bounds, err = partition.Trim(ctx, min(before, bounds.End)); err != nil {
			return err
		}
		c.setStart(bounds.Start)
		c.setPlace(place{next: bounds.End, closed: bounds.Closed})
		return c.NoContent(http.StatusOK)
	})
}

// picoBody takes a body of the given media type. With keepIntact it can still
// be forwarded once it has been decoded.
func (in *intake) picoBody(c call, form string, keepIntact bool) *recordsBody {
	b := &recordsBody{requestBody: requestBody{intake: in, c: c}}
	key := c.header(headerKey)
	if form != pico.BinaryType && form != pico.JSONType {
		b.heapBytes = func(size int) int { return size } // The broker builds a batch of about the same size.
		b.decode = func(data []byte, streamType string) ([]batch.Record, error) {
			return oneRecord(key, data, streamType), nil
		}
		return b
	}
	decodeBatch, copies := pico.DecodeBinary, 1
	switch {
	case form == pico.JSONType && keepIntact:
		copies++
		decodeBatch = func(body []byte) ([]batch.Record, error) { return pico.DecodeJSON(bytes.Clone(body)) }
	case form == pico.JSONType:
		decodeBatch = pico.DecodeJSON
	}
	b.heapBytes = func(size int) int { return copies*size + pico.DecodeBytes(size) }
	b.decode = func(data []byte, _ string) ([]batch.Record, error) {
		if key != "" {
			return nil, badRequest("header %s is for a single record; in a batch each record has its own key", headerKey)
		}
		records, err := decodeBatch(data)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", errBadBatch, err)
		}
		return records, nil
	}
	return b
}

func oneRecord(key string, value []byte, streamType string) []batch.Record {
	record := batch.Record{Value: value}
	if key != "" {
		record.Key = []byte(key)
	}
	if isJSON(streamType) {
		record.Value = pico.TrimBOM(value)
	}
	return []batch.Record{record}
}
