package httpview

import (
	"bufio"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/picokafka/picokafka/storage"
)

const eventStreamType = "text/event-stream"

// eventFormat is a way to send pages as server-sent events. Readers whose formats are equal share what writeData gives.
type eventFormat interface {
	// prepare sets the format's own headers.
	prepare(c call)
	// writeData writes the event for a page that has records.
	writeData(w *bufio.Writer, p *page)
	// appendControl adds the event that follows each page.
	appendControl(b []byte, at place, cursor int64) []byte
}

// eventStream is a live read that answers with server-sent events.
type eventStream struct {
	*tail
	feed   *feed
	cursor int64

	told    place  // What the last control event said.
	control []byte // Its memory, which the next one uses again.
	// reachedEnd lets the reader take shared pages. Before, one that was at the
	// end a moment ago would call it up to date without a record that it has written.
	reachedEnd bool
}

// sendEvents sends pages until the stream is closed or the read's time is up.
func (t *tail) sendEvents() error {
	e := &eventStream{
		tail: t, feed: t.feeds.join(feedKey{t.req.topic.ID, t.req.index, t.req.events, t.req.decoding.asked, t.req.decoding.token()}),
		cursor: nextCursor(t.c.query.Get("cursor"), time.Now()),
	}
	defer e.feed.leave()
	for {
		bounds, err := t.partition.Bounds()
		var next eventPage
		if err == nil {
			next, err = e.nextPage(bounds)
		}
		if err != nil && !t.c.Response().Committed {
			return err
		}
		if err != nil {
			break // Neither protocol has an event for it. The client connects again, and is told why.
		}
		// A shared page may be older than bounds, whose wake-up has been used.
		atEnd := next.at.upToDate && next.at.next >= bounds.Stable && !bounds.Closed
		if err := e.send(next, atEnd); err != nil {
			return err
		}
		if next.at.closed || !t.await(atEnd) {
			break
		}
	}
	setWriteDeadline(t.c, time.Now().Add(stallTimeout))
	return nil
}

// eventPage is a reader's next step: a page of its own, a shared one, or just a place.
type eventPage struct {
	at     place
	own    *page
	shared *sharedPage
}

func (e *eventStream) nextPage(bounds storage.Bounds) (eventPage, error) {
	seq := resolveSeq(e.req.seq, bounds)
	if seq == bounds.Stable {
		return eventPage{at: place{seq, true, bounds.Closed}}, nil
	}
	read := func() (*page, error) { return e.c.readPage(e.readMemory, e.partition, e.req) }
	if e.reachedEnd && seq >= bounds.Start && seq < bounds.Stable {
		if shared := e.feed.take(seq, read); shared != nil {
			return eventPage{at: shared.at, shared: shared}, nil
		}
	}
	p, err := read()
	if err != nil {
		return eventPage{}, err
	}
	return eventPage{at: p.place(), own: p}, nil
}

// send releases next. Pages that are ready leave together, so a reader that is behind catches up in few writes.
func (e *eventStream) send(next eventPage, atEnd bool) error {
	first := !e.c.Response().Committed
	if first {
		e.c.setHeader(echo.HeaderContentType, eventStreamType)
		e.c.setHeader(echo.HeaderCacheControl, "no-cache")
		e.c.setHeader("X-Accel-Buffering", "no") // Or nginx would hold events back.
		e.req.events.prepare(e.c)
	}
	out := pacedWriter{pace: pace{start: time.Now()}, c: e.c}
	if err := e.sendData(&out, next); err != nil {
		return err
	}
	if first || next.at != e.told {
		e.control = e.req.events.appendControl(e.control[:0], next.at, max(e.cursor, cursorAt(out.start)))
		if _, err := out.Write(e.control); err != nil {
			return err
		}
	}
	e.told, e.req.seq, e.reachedEnd = next.at, next.at.next, e.reachedEnd || next.at.upToDate
	if next.shared != nil && !atEnd {
		return nil
	}
	return flush(e.c)
}

func (e *eventStream) sendData(out *pacedWriter, next eventPage) (err error) {
	switch {
	case next.shared != nil:
		defer e.feed.giveBack(next.shared)
		_, err = out.Write(next.shared.event.B)
	case next.own != nil:
		defer next.own.memory.release()
		if next.own.Count() > 0 {
			err = writeBody(e.c, next.own.memory, func(w *bufio.Writer) { e.req.events.writeData(w, next.own) })
		}
	}
	return err
}
