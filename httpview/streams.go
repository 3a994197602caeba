package httpview

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/labstack/echo/v4"
	"golang.org/x/sync/semaphore"

	"github.com/picokafka/picokafka/broker"
)

const (
	defaultMaxRequestBytes = 32 << 20
	defaultMaxChunkBytes   = 64 << 10
	// brokerTimeout is the longest that one step of a request waits for the broker.
	brokerTimeout = 30 * time.Second
)

// Config sets a stream server's limits. Zero values take the defaults.
type Config struct {
	MaxRequestBytes int // The largest body; 32 MiB by default.
	MaxChunkBytes   int // The size of a read that names none; 64 KiB by default.
	// LongPollTimeout is how long a long poll waits for records; 25 s by default.
	LongPollTimeout time.Duration
	// SSEMaxDuration is how long server-sent events go on; 55 s by default.
	SSEMaxDuration time.Duration
	// Forward passes a request for a stream of another node on to that node.
	// Otherwise the client is redirected.
	Forward bool
	Origins Origins
	Logger  *slog.Logger
}

// streams holds the handlers of the pico protocol.
type streams struct {
	broker *broker.Broker
	router *router

	appends       *intake
	maxChunkBytes int
	readMemory    *budget

	longPollTimeout, sseMaxDuration time.Duration
	liveReads                       *semaphore.Weighted
}

// NewStreamServer serves b's streams in the pico protocol.
func NewStreamServer(b *broker.Broker, config Config) *Server {
	log := orDiscard(config.Logger)
	s := newServer(b, httpAddress, config.Origins, log)
	h := &streams{
		broker: b,
		router: newRouter(s, config.Forward),
		appends: &intake{
			maxBytes:   cmp.Or(config.MaxRequestBytes, defaultMaxRequestBytes),
			flag:       "--max-request-size",
			memory:     newBudget(appendBudgetBytes, s.buffers).withSmallBudget(),
			peerMemory: newBudget(peerBudgetBytes, s.buffers).withSmallBudget(),
			peekMemory: newBudget(peekBudgetBytes, s.buffers),
		},
		maxChunkBytes:   cmp.Or(config.MaxChunkBytes, defaultMaxChunkBytes),
		readMemory:      newBudget(readBudgetBytes, s.buffers).withSmallBudget(),
		longPollTimeout: cmp.Or(config.LongPollTimeout, defaultLongPollTimeout),
		sseMaxDuration:  cmp.Or(config.SSEMaxDuration, defaultSSEMaxDuration),
		liveReads:       semaphore.NewWeighted(maxLiveReads),
	}
	s.routes.HTTPErrorHandler = errorHandler(log, writePicoProblem)
	s.routes.Match([]string{http.MethodGet, http.MethodHead}, "/", route(listOptions, h.list))
	s.routes.PUT("/*", route(createOptions, h.create))
	s.routes.POST("/*", route(appendOptions, h.append))
	s.routes.GET("/*", route(readOptions, h.router.routed(h.read)))
	s.routes.HEAD("/*", route(describeOptions, h.router.routed(h.describe)))
	s.routes.DELETE("/*", route(options{}, h.delete))
	return s
}

// call is a request whose options have been checked.
type call struct {
	echo.Context
	query url.Values
}

func (c call) header(name string) string { return c.Request().Header.Get(name) }

// withTimeout bounds a step that waits for the broker.
func (c call) withTimeout() (context.Context, context.CancelFunc) {
	return context.WithTimeout(c.Request().Context(), brokerTimeout)
}

func (c call) catchUp(b *broker.Broker) error {
	ctx, cancel := c.withTimeout()
	defer cancel()
	return b.CatchUp(ctx)
}

func route(understood options, handle func(call) error) echo.HandlerFunc {
	return func(c echo.Context) error {
		if err := understood.checkHeaders(c.Request()); err != nil {
			return err
		}
		query, err := understood.parseQuery(c.Request())
		if err != nil {
			return err
		}
		return handle(call{Context: c, query: query})
	}
}

// isReserved reports whether path is kept for the node's own routes.
func isReserved(path string) bool { return strings.HasPrefix(path, "/_") }

// streamName is the request's path, decoded once. The broker judges the rest.
func (c call) streamName() (string, error) {
	switch u := c.Request().URL; {
	case u.Path == "/":
		return "", badRequest("the path must name a stream, as /orders does")
	case isReserved(u.Path):
		return "", badRequest("paths that start with /_ are reserved")
	case !utf8.ValidString(u.Path):
		return "", badRequest("the path is not UTF-8 once decoded")
	case strings.Contains(strings.ToUpper(u.RawPath), "%2F"):
		return "", badRequest("a stream's name cannot hold %%2F, which would be confused with /")
	default:
		return u.Path, nil
	}
}

func (h *streams) topic(c call) (*broker.Topic, error) {
	name, err := c.streamName()
	if err != nil {
		return nil, err
	}
	ctx, cancel := c.withTimeout()
	defer cancel()
	return h.broker.TopicByPath(ctx, name)
}

const noPartition = -1

// target is the request's topic and its partitionIndex.
func (h *streams) target(c call) (*broker.Topic, int32, error) {
	t, err := h.topic(c)
	if err != nil {
		return nil, 0, err
	}
	if asked, _ := number("partition", c.query.Get("partition"), noPartition); asked >= int64(t.Partitions()) {
		// Another node may have added it.
		if t, err = h.currentTopic(c); err != nil {
			return nil, 0, err
		}
	}
	index, err := c.partitionIndex(t)
	return t, index, err
}

// currentTopic is topic after catching up.
func (h *streams) currentTopic(c call) (*broker.Topic, error) {
	if _, err := c.streamName(); err != nil {
		return nil, err
	}
	if err := c.catchUp(h.broker); err != nil {
		return nil, err
	}
	return h.topic(c)
}

// partitionIndex is the partition that the request names, or the only one, or noPartition.
func (c call) partitionIndex(t *broker.Topic) (int32, error) {
	index, err := number("partition", c.query.Get("partition"), noPartition)
	switch {
	case err != nil:
		return 0, err
	case index >= int64(t.Partitions()):
		return 0, badRequest("there is no partition %d: the stream's last is %d", index, t.Partitions()-1)
	case t.Partitions() == 1:
		return 0, nil
	}
	return int32(index), nil
}

func errChoosePartition(t *broker.Topic) error {
	return badRequest("the stream has %d partitions: choose one with ?partition=0 to %d", t.Partitions(), t.Partitions()-1)
}

var createOptions = options{headers: []string{headerKafkaTopic, headerPartitions}}

// create is PUT.
func (h *streams) create(c call) error {
	spec, err := c.streamSpec()
	if err != nil {
		return err
	}
	if n, err := io.CopyN(io.Discard, c.Request().Body, 1); n > 0 || !errors.Is(err, io.EOF) {
		return badRequest("PUT creates a stream and takes no body; append with POST")
	}
	ctx, cancel := c.withTimeout()
	defer cancel()
	t, created, err := h.broker.CreateStream(ctx, spec)
	if err != nil {
		return err
	}
	c.setStreamHeaders(t)
	if t.Partitions() == 1 {
		var at position
		if !created {
			at = h.router.newSurvey().positions(ctx, []partitionRef{{t, 0}})[0]
		}
		if at.known() {
			c.setSeqs(at.Start, at.End)
		}
	}
	if !created {
		return c.NoContent(http.StatusOK)
	}
	c.Response().Header().Set(echo.HeaderLocation, (&url.URL{Path: t.Path}).EscapedPath())
	return c.NoContent(http.StatusCreated)
}

func (c call) streamSpec() (spec broker.StreamSpec, err error) {
	if spec.Path, err = c.streamName(); err != nil {
		return spec, err
	}
	spec.ContentType = c.header(echo.HeaderContentType)
	if err := checkContentType(spec.ContentType); err != nil {
		return spec, err
	}
	partitions, err := number(headerPartitions, c.header(headerPartitions), 1)
	if err != nil {
		return spec, err
	}
	if partitions < 1 || partitions > broker.MaxPartitions {
		return spec, badRequest("%s must be from 1 to %d, and is %d", headerPartitions, broker.MaxPartitions, partitions)
	}
	spec.Partitions, spec.KafkaName = int32(partitions), c.header(headerKafkaTopic)
	return spec, nil
}

var describeOptions = options{params: []string{"partition"}}

// describe is HEAD.
func (h *streams) describe(c call) error {
	t, index, err := h.target(c)
	if err == nil && index == noPartition {
		// No owner is asked, so nothing else would show that this node is behind.
		h.router.catchUpBriefly(c)
		t, index, err = h.target(c)
	}
	if err != nil {
		return err
	}
	if index != noPartition {
		partition, err := h.router.own(t, index)
		if err != nil {
			return err
		}
		bounds, err := partition.Bounds()
		if err != nil {
			return err
		}
		c.setSeqs(bounds.Start, bounds.End)
	}
	c.setStreamHeaders(t)
	return c.NoContent(http.StatusOK)
}

func (c call) setSeqs(start, next int64) {
	setNumber(c, headerStartSeq, start)
	setNumber(c, headerNextSeq, next)
}

func (c call) setStreamHeaders(t *broker.Topic) {
	setNumber(c, headerPartitions, int64(t.Partitions()))
	c.Response().Header().Set(echo.HeaderContentType, t.ContentType)
	if t.Name != "" {
		c.Response().Header().Set(headerKafkaTopic, t.Name)
	}
}

// delete is DELETE.
func (h *streams) delete(c call) error {
	t, err := h.currentTopic(c)
	if err != nil {
		return err
	}
	ctx, cancel := c.withTimeout()
	defer cancel()
	if err := h.broker.DeleteTopic(ctx, t); err != nil {
		return err
	}
	return c.NoContent(http.StatusNoContent)
}
