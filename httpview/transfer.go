package httpview

import (
	"bufio"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/picokafka/picokafka/storage/stall"
)

const (
	// A transfer is cut once it has made no progress for stallTimeout, or has
	// fallen that far behind minBytesPerSecond.
	stallTimeout      = 30 * time.Second
	minBytesPerSecond = 64 << 10

	drainTimeout     = 5 * time.Second
	writeBufferBytes = 64 << 10
)

// pace follows the transfer of one body.
type pace struct {
	start      time.Time
	movedBytes int
}

func (p *pace) deadline() time.Time {
	earned := time.Duration(p.movedBytes) * (time.Second / minBytesPerSecond)
	return p.start.Add(min(earned, time.Since(p.start)) + stallTimeout)
}

// Setting a deadline fails only on a connection that is closed, which the next
// read or write reports.

func setReadDeadline(c echo.Context, at time.Time) {
	_ = http.NewResponseController(c.Response()).SetReadDeadline(at)
}

func setWriteDeadline(c echo.Context, at time.Time) {
	_ = http.NewResponseController(c.Response()).SetWriteDeadline(at)
}

// watch ends a transfer that stalls with this memory while others wait for it, by a deadline
// in the past. An HTTP/2 connection that takes no bytes at all does not heed that, and is closed.
func (r reservation) watch(c echo.Context, queued time.Duration, setDeadline func(echo.Context, time.Time)) *stall.Watch {
	if r.budget == nil {
		return nil
	}
	request := c.Request()
	return r.budget.free.Watch(queued, func(again bool) {
		if !again {
			setDeadline(c, time.Unix(1, 0))
		} else if conn := connOf(request); conn != nil {
			go conn.Close() // Over TLS it may block.
		}
	})
}

// limitWriteTime starts the clock when a response begins, not with its request,
// which may have waited long for the broker.
func limitWriteTime(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		c.Response().Before(func() { setWriteDeadline(c, time.Now().Add(stallTimeout)) })
		return next(c)
	}
}

// drainHTTP2 gives the body of a refused request a moment to end. A stream that
// is still open gets reset, and curl 7 then reports that instead of the refusal.
func drainHTTP2(c echo.Context) {
	if r := c.Request(); r.ProtoMajor == 2 && r.ContentLength != 0 {
		setReadDeadline(c, time.Now().Add(drainTimeout))
		_, _ = io.Copy(io.Discard, r.Body)
	}
}

// pacedWriter writes a response in pieces, each with a deadline.
type pacedWriter struct {
	pace
	c     echo.Context
	watch *stall.Watch // May be nil.
}

func (w *pacedWriter) Write(data []byte) (written int, err error) {
	for written < len(data) && err == nil {
		var n int
		setWriteDeadline(w.c, w.deadline())
		n, err = w.c.Response().Write(data[written:min(written+writeBufferBytes, len(data))])
		written += n
		w.movedBytes += n
		w.watch.Moved(n)
	}
	return written, err
}

var writeBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, writeBufferBytes) }}

// send answers 200 with the body that write produces. held is the memory behind it, if any.
func send(c echo.Context, held reservation, contentType string, write func(*bufio.Writer)) error {
	c.Response().Header().Set(echo.HeaderContentType, contentType)
	c.Response().WriteHeader(http.StatusOK)
	return writeBody(c, held, write)
}

// writeBody adds what write produces to the response.
func writeBody(c echo.Context, held reservation, write func(*bufio.Writer)) error {
	watch := held.watch(c, 0, setWriteDeadline)
	defer watch.Stop()
	return writeBuffered(&pacedWriter{pace: pace{start: time.Now()}, c: c, watch: watch}, write)
}

func writeBuffered(to io.Writer, write func(*bufio.Writer)) error {
	w, _ := writeBuffers.Get().(*bufio.Writer)
	w.Reset(to)
	defer func() {
		w.Reset(nil)
		writeBuffers.Put(w)
	}()
	write(w)
	return w.Flush()
}

// flush sends what is buffered, and lets the response stay silent after that.
func flush(c echo.Context) error {
	// Echo's own Flush drops the error.
	err := http.NewResponseController(c.Response().Writer).Flush()
	if err == nil {
		setWriteDeadline(c, time.Time{}) // HTTP/2 enforces it even while nothing is written.
	}
	return err
}
