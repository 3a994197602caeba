package httpview

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/labstack/echo/v4"
	"golang.org/x/sync/semaphore"
)

// net/http holds a request's head, and over HTTP/2 the start of its body, before any
// handler can reserve memory. Each request may take headAllowanceBytes for that, and
// shares headBudgetBytes for the rest.
const (
	headAllowanceBytes = 16 << 10
	headBudgetBytes    = 128 << 20
	// A head is charged headGrowth times its size, and fieldBytes for each line.
	headGrowth = 2
	fieldBytes = 128

	headRefusalTimeout      = time.Second
	defaultMaxHTTP2Requests = 65536
)

var errNoHeadMemory = errors.New("the node's memory for headers and unread bodies is in use")

// Unavailable returns a whole HTTP/1.1 response, for a connection that is turned away before its request is read.
func Unavailable(reason error) []byte {
	const head = "HTTP/1.1 503 Service Unavailable\r\nContent-Type: application/json\r\nRetry-After: 1\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s"
	body, _ := json.Marshal(unavailable("%v; try again", reason)) // Strings always marshal.
	return fmt.Appendf(nil, head, len(body), body)
}

// heads bounds what requests hold outside their handlers.
type heads struct {
	memory           *semaphore.Weighted
	http2Requests    *semaphore.Weighted
	maxHTTP2Requests int
}

func newHeads(maxHTTP2Requests int) *heads {
	return &heads{semaphore.NewWeighted(headBudgetBytes), semaphore.NewWeighted(int64(maxHTTP2Requests)), maxHTTP2Requests}
}

// limitHTTP2 does for a request what its connection does over HTTP/1.1.
func (h *heads) limitHTTP2(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		r := c.Request()
		if r.ProtoMajor != 2 {
			return next(c)
		}
		if !h.http2Requests.TryAcquire(1) {
			_ = r.Body.Close() // Or the refusal would wait for its end.
			return unavailable("the node has its limit of %d HTTP/2 requests (--max-connections); try again", h.maxHTTP2Requests)
		}
		defer h.http2Requests.Release(1)
		if shared := http2Bytes(r) - headAllowanceBytes; shared > 0 {
			if !h.memory.TryAcquire(shared) {
				_ = r.Body.Close()
				return unavailable("%v; try again", errNoHeadMemory)
			}
			defer h.memory.Release(shared)
		}
		return next(c)
	}
}

func http2Bytes(r *http.Request) int64 {
	head := headGrowth * (len(r.RequestURI) + len(r.Host))
	for name, values := range r.Header {
		for _, value := range values {
			head += headGrowth*(len(name)+len(value)) + fieldBytes
		}
	}
	if r.ContentLength < 0 {
		return int64(head) + http2StreamBytes
	}
	return int64(head) + min(r.ContentLength, http2StreamBytes)
}

type meteredListener struct {
	net.Listener
	memory *semaphore.Weighted
}

func (l meteredListener) Accept() (net.Conn, error) {
	raw, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &meteredConn{Conn: raw, memory: l.memory}, nil
}

// meteredConn charges for what is read until a handler starts, and holds that until the
// request ends. It also hides TLS from net/http, which finds HTTP/2 by its preface.
type meteredConn struct {
	net.Conn
	memory *semaphore.Weighted

	mu       sync.Mutex
	paused   bool // While a handler runs, and once the connection is closed.
	isHTTP2  bool
	headCost int64
}

type connKey struct{}

func withConn(ctx context.Context, c net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, c)
}

// connOf is nil for a request that did not come through Serve.
func connOf(r *http.Request) *meteredConn {
	c, _ := r.Context().Value(connKey{}).(*meteredConn)
	return c
}

func (c *meteredConn) Read(into []byte) (int, error) {
	n, err := c.Conn.Read(into)
	if errors.Is(err, os.ErrDeadlineExceeded) && c.awaitsHead() {
		// net/http would call the part of a line that it has malformed, and no client retries a 400. A valid
		// request meets that if its pooled connection is first used just as headerTimeout ends.
		_ = c.Close()
		return n, err
	}
	if c.charge(into[:n]) {
		return n, err
	}
	// Closing over unread bytes would reset the answer away. If any of this fails, it just closes.
	_ = c.SetDeadline(time.Now().Add(headRefusalTimeout))
	_, _ = c.Write(Unavailable(errNoHeadMemory))
	_, _ = io.CopyN(io.Discard, c.Conn, maxHeaderBytes)
	_ = c.Close()
	return 0, &net.OpError{Op: "read", Err: errNoHeadMemory} // For this type, net/http adds no answer of its own.
}

func (c *meteredConn) awaitsHead() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.paused && !c.isHTTP2
}

func (c *meteredConn) charge(data []byte) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.paused || c.isHTTP2 {
		return true
	}
	cost := c.headCost + int64(headGrowth*len(data)+fieldBytes*bytes.Count(data, []byte{'\n'}))
	if more := cost - max(c.headCost, headAllowanceBytes); more > 0 && !c.memory.TryAcquire(more) {
		return false
	}
	c.headCost = cost
	return true
}

func (c *meteredConn) refund() {
	if shared := c.headCost - headAllowanceBytes; shared > 0 {
		c.memory.Release(shared)
	}
	c.headCost = 0
}

func (c *meteredConn) headIsRead(r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.paused, c.isHTTP2 = true, r.ProtoMajor == 2; c.isHTTP2 {
		c.refund()
	}
}

func meterNextHead(raw net.Conn, state http.ConnState) {
	if c, ok := raw.(*meteredConn); ok && state == http.StateIdle {
		c.restart(false)
	}
}

func (c *meteredConn) restart(paused bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refund()
	c.paused = paused
}

// CloseWrite lets net/http end an answer before it closes over unread bytes.
func (c *meteredConn) CloseWrite() error {
	if halves, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return halves.CloseWrite()
	}
	return nil
}

func (c *meteredConn) Close() error {
	c.restart(true)
	return c.Conn.Close()
}
