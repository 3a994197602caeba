package httpview

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/storage"
)

const (
	liveLongPoll = "long-poll"
	liveSSE      = "sse"

	eventStreamType = "text/event-stream"

	defaultLongPollTimeout = 25 * time.Second
	defaultSSEMaxDuration  = 55 * time.Second
	maxLiveReads           = 65536

	cursorPeriod    = 20 * time.Second
	maxCursorJitter = 60
)

// tail is a live read. Between pages it holds no memory from any budget.
type tail struct {
	c         call
	memory    *budget
	partition broker.Partition
	req       readRequest // Its seq moves on with each page.
	watcher   *storage.Watcher
	expiry    *time.Timer
	stopping  <-chan struct{}
}

// readLive is GET with the live parameter.
func (h *streams) readLive(c call, partition broker.Partition, req readRequest) error {
	if !h.liveReads.TryAcquire(1) {
		return unavailable("the node has its limit of %d live reads; try again", maxLiveReads)
	}
	defer h.liveReads.Release(1)
	t := &tail{
		c: c, memory: h.readMemory, partition: partition, req: req,
		watcher: h.broker.Watch(partition), expiry: time.NewTimer(h.longestWait(req.live)), stopping: h.router.stopping.Done(),
	}
	defer t.watcher.Close()
	defer t.expiry.Stop()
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

// nextPage returns a page whose memory the caller must release.
func (t *tail) nextPage() (*page, error) {
	p, err := t.c.readPage(t.memory, t.partition, t.req)
	if err == nil {
		t.req.seq = p.next
	}
	return p, err
}

// await reports whether to read again. It waits only at the stream's end.
func (t *tail) await(upToDate bool) bool {
	select {
	case <-t.expiry.C:
		return false
	case <-t.stopping:
		return false
	default:
	}
	if !upToDate {
		return t.c.Request().Context().Err() == nil
	}
	select {
	case <-t.watcher.C:
		return true
	case <-t.expiry.C:
	case <-t.stopping:
	case <-t.c.Request().Context().Done():
	}
	return false
}

// poll answers with the first page that has records, or else with 204.
func (t *tail) poll() error {
	for first := true; ; first = false {
		p, err := t.nextPage()
		if !first && errors.Is(err, storage.ErrNotOwner) {
			// A redirect would repeat seq=now, and skip what the new owner has taken since.
			t.setPollHeaders(false)
			return t.c.NoContent(http.StatusNoContent)
		}
		if err != nil {
			return err
		}
		if p.Count() > 0 {
			return t.answerPoll(p)
		}
		p.memory.release()
		if upToDate := p.upToDate(); !t.await(upToDate) {
			t.setPollHeaders(upToDate)
			return t.c.NoContent(http.StatusNoContent)
		}
	}
}

func (t *tail) answerPoll(p *page) error {
	defer p.memory.release()
	t.setPollHeaders(p.upToDate())
	return t.c.sendPage(p)
}

func (t *tail) setPollHeaders(upToDate bool) {
	t.c.setPosition(t.req.seq, upToDate)
	setNumber(t.c, headerCursor, nextCursor(t.c.query.Get("cursor"), time.Now()))
}

// nextCursor is above the client's, so that no cache has seen the next poll's URL.
func nextCursor(previous string, now time.Time) int64 {
	cursor := now.UnixMilli() / cursorPeriod.Milliseconds()
	if given, err := strconv.ParseInt(previous, 10, 63); err == nil && given >= cursor {
		return given + 1 + rand.Int64N(maxCursorJitter)
	}
	return cursor
}

// sendEvents sends pages as server-sent events until the read's time is up.
func (t *tail) sendEvents() error {
	p, err := t.nextPage()
	if err != nil {
		return err
	}
	header := t.c.Response().Header()
	header.Set(echo.HeaderContentType, eventStreamType)
	header.Set(echo.HeaderCacheControl, "no-cache")
	header.Set("X-Accel-Buffering", "no") // Or nginx would hold events back.
	for {
		upToDate := p.upToDate()
		if err := t.sendPageAsEvents(p); err != nil {
			return err
		}
		if !t.await(upToDate) {
			break
		}
		if p, err = t.nextPage(); err != nil {
			break // The protocol has no event for it. The client connects again, and is told why.
		}
	}
	setWriteDeadline(t.c, time.Now().Add(stallTimeout))
	return nil
}

// sendPageAsEvents releases p. JSON escapes every line break, so no record can end its event.
func (t *tail) sendPageAsEvents(p *page) error {
	defer p.memory.release()
	if t.c.Response().Committed && p.next == p.start {
		return nil
	}
	err := writeBody(t.c, func(w *bufio.Writer) {
		if p.Count() > 0 {
			fmt.Fprintf(w, "event: data\nid: %d\ndata:", p.next)
			p.WriteJSON(w)
			fmt.Fprint(w, "\n\n")
		}
		fmt.Fprintf(w, "event: control\nid: %d\ndata:{\"next_seq\":%[1]d,\"up_to_date\":%t}\n\n", p.next, p.upToDate())
	})
	if err != nil {
		return err
	}
	return flush(t.c)
}
