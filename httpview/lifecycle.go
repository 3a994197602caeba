package httpview

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/picokafka/picokafka/broker"
)

const maxTTLSeconds = int64(broker.MaxTTL / time.Second)

// streamSpec is what a PUT asks for in either protocol.
func (c call) streamSpec() (spec broker.StreamSpec, err error) {
	if spec.Path, err = c.streamName(); err != nil {
		return spec, err
	}
	spec.ContentType, spec.Closed = c.header(echo.HeaderContentType), c.flag(c.words.closed)
	spec.Binding = c.binding()
	spec.Expiry, err = c.expiry()
	return spec, cmp.Or(checkContentType(spec.ContentType), err)
}

func (c call) expiry() (none broker.Expiry, err error) {
	ttl, err := c.optionalNumber(c.words.ttl)
	switch deadline := c.header(c.words.expiresAt); {
	case err != nil:
		return none, err
	case ttl != nil && deadline != "":
		return none, badRequest("give %s or %s, not both", c.words.ttl, c.words.expiresAt)
	case ttl != nil && *ttl > maxTTLSeconds:
		return none, badRequest("%s is at most %d seconds, and is %d", c.words.ttl, maxTTLSeconds, *ttl)
	case ttl != nil:
		return broker.Expiry{Kind: broker.ExpiresIdle, Ms: *ttl * time.Second.Milliseconds()}, nil
	case deadline != "":
		at, err := time.Parse(time.RFC3339, strings.ToUpper(deadline))
		if err != nil || at.Unix() < 0 {
			return none, badRequest("%s must be a time since 1970 such as 2030-01-31T12:00:00Z (RFC 3339), and is %.40q", c.words.expiresAt, deadline)
		}
		return broker.Expiry{Kind: broker.ExpiresAt, Ms: at.UnixMilli()}, nil
	}
	return none, nil
}

// describeExpiry is the inverse of expiry.
func describeExpiry(expiry broker.Expiry) (ttlSeconds *int64, expiresAt string) {
	switch expiry.Kind {
	case broker.ExpiresIdle:
		return new(expiry.Ms / time.Second.Milliseconds()), ""
	case broker.ExpiresAt:
		return nil, strings.Replace(time.UnixMilli(expiry.Ms).UTC().Format("2006-01-02T15:04:05.000Z"), ".000Z", "Z", 1)
	default:
		return nil, ""
	}
}

// create makes the stream, or finds it as asked. It sets the headers that both protocols give.
func (h *streams) create(c call, spec broker.StreamSpec) (t *broker.Topic, status int, err error) {
	ctx, cancel := c.withTimeout()
	defer cancel()
	t, created, err := h.broker.CreateStream(ctx, spec)
	if err != nil {
		return nil, 0, err
	}
	at := position{End: int64(len(spec.Records)), Closed: spec.Closed}
	if !created || spec.Fork != nil {
		at = h.router.newSurvey().sums(ctx, []*broker.Topic{t})[0]
	}
	switch {
	case created:
		status = http.StatusCreated
	case !at.known():
		return nil, 0, unavailable("the stream exists, but only its owner knows if it is closed: %s", at.Unavailable)
	case at.Closed && !spec.Closed:
		return nil, 0, fmt.Errorf("%w, and is closed", broker.ErrTopicExists)
	case !at.Closed && spec.Closed:
		return nil, 0, fmt.Errorf("%w, and is not closed", broker.ErrTopicExists)
	default:
		status = http.StatusOK
	}
	c.setStreamHeaders(t)
	c.setFlag(c.words.closed, spec.Closed)
	if t.Partitions() == 1 && at.known() {
		c.setStart(at.Start)
		c.setPlace(place{next: at.End})
	}
	return t, status, nil
}

var describeOptions = options{params: []string{"partition"}}

// describe sets the headers of HEAD that both protocols give.
func (h *streams) describe(c call) (*broker.Topic, error) {
	t, index, err := h.target(c)
	if err == nil && index == noPartition {
		// No owner is asked, so nothing else would show that this node is behind.
		h.router.catchUpBriefly(c)
		t, index, err = h.target(c)
	}
	if err != nil {
		return nil, err
	}
	if index != noPartition {
		partition, err := h.router.own(t, index)
		if err != nil {
			return nil, err
		}
		bounds, err := partition.Bounds()
		if err != nil {
			return nil, err
		}
		c.setStart(bounds.Start)
		c.setPlace(place{next: bounds.End, closed: bounds.Closed})
	}
	c.setStreamHeaders(t)
	return t, nil
}

func (c call) setStreamHeaders(t *broker.Topic) {
	c.setHeader(echo.HeaderContentType, t.ContentType)
	c.setBinding(t.Config.Binding())
	if ttl, expiresAt := describeExpiry(t.Expiry()); ttl != nil {
		setNumber(c, c.words.ttl, *ttl)
	} else if expiresAt != "" {
		c.setHeader(c.words.expiresAt, expiresAt)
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
