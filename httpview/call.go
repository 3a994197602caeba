package httpview

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/labstack/echo/v4"

	"github.com/picokafka/picokafka/broker"
)

// call is a request whose options have been checked.
type call struct {
	echo.Context
	mount
	query url.Values
}

func (c call) header(name string) string { return c.Request().Header.Get(name) }

func (c call) setHeader(name, value string) { c.Response().Header().Set(name, value) }

// withTimeout bounds a step that waits for the broker.
func (c call) withTimeout() (context.Context, context.CancelFunc) {
	return withLazyTimeout(c.Request().Context(), brokerTimeout)
}

func (c call) catchUp(b *broker.Broker) error {
	ctx, cancel := c.withTimeout()
	defer cancel()
	return b.CatchUp(ctx)
}

// ownMount is for the node's own paths, which use pico's words where they need any.
func ownMount(in entrance) mount { return mount{words: picoWords, entrance: in} }

// route is a method and a path below a mount.
type route struct {
	method, path string
	rule         rule
	options      options
	handle       func(call) error
}

func (s *Server) add(m mount, routes ...route) {
	for _, r := range routes {
		s.routes.Add(r.method, m.prefix+r.path, func(e echo.Context) error {
			return s.door.admit(e, m.entrance, func() error { return r.serve(e, m) })
		})
	}
}

func (r route) serve(e echo.Context, m mount) error {
	if err := r.options.checkHeaders(e.Request()); err != nil {
		return err
	}
	query, err := r.options.parseQuery(e.Request())
	if err != nil {
		return err
	}
	c := call{Context: e, mount: m, query: query}
	if c.principal() != nil {
		if err := r.rule(c); err != nil {
			return err
		}
	}
	return r.handle(c)
}

// isReserved reports whether path is kept for the node's own routes.
func isReserved(path string) bool { return strings.HasPrefix(path, "/_") }

// streamName is the request's path below its mount, and under the token's prefix if it has one.
func (c call) streamName() (string, error) {
	name, err := c.nameIn(c.Request().URL)
	return c.principal().Resolve(name), err
}

// nameIn decodes a path once. The broker judges the rest.
func (m mount) nameIn(u *url.URL) (string, error) {
	switch name := strings.TrimPrefix(u.Path, m.prefix); {
	case name == "/" || !strings.HasPrefix(name, "/"):
		return "", badRequest("the path must name a stream, as %s/orders does", m.prefix)
	case isReserved(name):
		return "", badRequest("names that start with /_ are reserved")
	case !utf8.ValidString(name):
		return "", badRequest("the path is not UTF-8 once decoded")
	case strings.Contains(strings.ToUpper(u.RawPath), "%2F"):
		return "", badRequest("a stream's name cannot hold %%2F, which would be confused with /")
	default:
		return name, nil
	}
}

// ownPath is the request's path in its plainest spelling.
func (c call) ownPath() string { return (&url.URL{Path: c.Request().URL.Path}).EscapedPath() }

func (h *streams) topic(c call) (*broker.Topic, error) {
	name, err := c.streamName()
	if err != nil {
		return nil, err
	}
	ctx, cancel := c.withTimeout()
	defer cancel()
	t, err := h.broker.TopicByPath(ctx, name)
	if c.words.tellsGone && errors.Is(err, broker.ErrGone) {
		return nil, refuse(http.StatusGone, "gone", "the stream is deleted, and its forks still use its records")
	}
	return t, err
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

// onePartition is target for a request that cannot do without a partition.
func (h *streams) onePartition(c call) (partitionRef, error) {
	t, index, err := h.target(c)
	if err == nil && index == noPartition {
		err = errChoosePartition(t)
	}
	return partitionRef{t, index}, err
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
