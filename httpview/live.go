package httpview

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/storage"
)

const (
	liveLongPoll = "long-poll"
	liveSSE      = "sse"

	defaultLongPollTimeout = 25 * time.Second
	defaultSSEMaxDuration  = 55 * time.Second

	// renewalsPerTTL is how often a waiting reader says that its stream is in use.
	renewalsPerTTL = 3

	cursorPeriod    = 20 * time.Second
	maxCursorJitter = 60
)

// tail is a live read. Between pages it holds no memory from any budget.
type tail struct {
	*streams
	c         call
	partition broker.Partition
	req       readRequest // Its seq moves on with each page.
	watcher   *storage.Watcher
	expiry    *time.Timer
	renewals  <-chan time.Time // Nil unless the stream has a TTL.
}

// readLive is GET with the live parameter.
func (h *streams) readLive(c call, partition broker.Partition, req readRequest) error {
	ctx, end := context.WithCancelCause(c.Request().Context())
	defer end(nil)
	defer h.broker.OnLapse(c.principal(), end)()
	c.SetRequest(c.Request().WithContext(ctx))
	t := &tail{streams: h, c: c, partition: partition, req: req, watcher: h.broker.Watch(partition), expiry: time.NewTimer(h.longestWait(req.live))}
	defer t.watcher.Close()
	defer t.expiry.Stop()
	if expiry := req.topic.Expiry(); expiry.Kind == broker.ExpiresIdle {
		t.renewals = time.Tick(time.Duration(expiry.Ms) * time.Millisecond / renewalsPerTTL)
		if err := t.renew(); err != nil {
			return err
		}
	}
	if req.live == liveSSE {
		return t.sendEvents()
	}
	return t.poll()
}

func (h *streams) longestWait(live string) time.Duration {
	switch live {
	case liveLongPoll:
		return h.longPollTimeout
	case liveSSE:
		return h.sseMaxDuration
	default:
		return 0
	}
}

func (t *tail) renew() error {
	ctx, cancel := t.c.withTimeout()
	defer cancel()
	return t.broker.Renew(ctx, t.req.topic)
}

// await reports whether to read again. It waits only at the stream's end.
func (t *tail) await(atEnd bool) bool {
	stopping, request := t.router.stopping, t.c.Request().Context()
	select {
	case <-t.expiry.C:
		return false
	default:
	}
	if !atEnd || stopping.Err() != nil {
		return request.Err() == nil && stopping.Err() == nil
	}
	select {
	case <-t.watcher.C:
		return true
	case <-t.renewals:
		return t.renew() == nil
	case <-t.expiry.C:
	case <-stopping.Done():
	case <-request.Done():
	}
	return false
}

// poll answers with the first page that has records, or else with 204.
func (t *tail) poll() error {
	cacheable := t.c.words.cachesPolls && t.req.seq != seqNow
	for first := true; ; first = false {
		p, err := t.c.readPage(t.readMemory, t.partition, t.req)
		if !first && errors.Is(err, storage.ErrNotOwner) {
			// A redirect would repeat seq=now, and skip what the new owner has taken since.
			return t.endPoll(place{next: t.req.seq})
		}
		if err != nil {
			return err
		}
		if p.Count() > 0 {
			t.setCursor()
			return t.c.sendPage(p, cacheable)
		}
		p.memory.release()
		t.req.seq = p.next
		if at := p.place(); at.closed || !t.await(at.upToDate) {
			return t.endPoll(at)
		}
	}
}

func (t *tail) endPoll(at place) error {
	t.c.setPlace(at)
	t.setCursor()
	return t.c.NoContent(http.StatusNoContent)
}

func (t *tail) setCursor() {
	setNumber(t.c, t.c.words.cursor, nextCursor(t.c.query.Get("cursor"), time.Now()))
}

// nextCursor is above the client's, so that no cache has seen the next poll's URL.
func nextCursor(previous string, now time.Time) int64 {
	cursor := cursorAt(now)
	if given, err := strconv.ParseInt(previous, 10, 63); err == nil && given >= cursor {
		return given + 1 + rand.Int64N(maxCursorJitter)
	}
	return cursor
}

func cursorAt(now time.Time) int64 { return now.UnixMilli() / cursorPeriod.Milliseconds() }
