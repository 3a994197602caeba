package httpview

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/storage"
)

const (
	maxForwards     = 4096
	maxLiveForwards = 8192
	// forwardTimeout is the longest silence of an owner: it outlasts the owner's
	// own waits for memory, for room in the WAL and for the write.
	forwardTimeout = memoryTimeout + 2*brokerTimeout + 5*time.Second

	relayBytes     = 16 << 10
	liveRelayBytes = 4 << 10
)

// unforwardedHeaders concern one connection, or are this node's to judge.
var unforwardedHeaders = []string{
	"Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection", "Te", "Trailer",
	"Transfer-Encoding", "Upgrade", "Expect", "Origin", headerPeer,
}

var errOwnerSilent = errors.New("it took too long")

// forward has peer answer the request. live is how long peer may keep it waiting.
func (r *router) forward(c call, peer state.Node, body *requestBody, live time.Duration) error {
	data, err := body.receive()
	if err != nil {
		return err
	}
	slots := r.forwardSlots
	if live > 0 {
		slots = r.liveForwardSlots
	}
	if !slots.TryAcquire(1) {
		return unavailable("the node forwards as many requests as it can; try again")
	}
	defer slots.Release(1)

	ctx, cancel := r.whileRunning(c.Request().Context(), peer)
	defer cancel(nil)
	silence := time.AfterFunc(live+forwardTimeout, func() { cancel(errOwnerSilent) })
	defer silence.Stop()
	if live > 0 {
		defer context.AfterFunc(r.stopping, func() { cancel(errors.New("this node is stopping")) })()
	}

	lent := &lentBody{rest: data}
	defer lent.takeBack()
	resp, err := r.deliver(ctx, c.Request(), peer, lent)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusMisdirectedRequest {
		return misdirectedError{unavailable("node %d, at %s, says that it is not the owner", peer.ID, r.address(peer))}
	}
	copyHeaders(c.Response().Header(), resp.Header)
	c.Response().WriteHeader(resp.StatusCode)
	if resp.Header.Get(echo.HeaderContentType) == eventStreamType {
		return relayEvents(c, resp.Body)
	}
	return relay(c, resp.Body, func() { silence.Reset(forwardTimeout) })
}

// deliver returns a misdirectedError only if peer cannot have acted on the
// request, or if acting on it twice does no harm.
func (r *router) deliver(ctx context.Context, original *http.Request, peer state.Node, body *lentBody) (*http.Response, error) {
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	req, err := r.newRequest(ctx, peer, original.Method, original.URL.EscapedPath(), nil)
	if err != nil {
		return nil, err
	}
	req.URL.RawQuery = original.URL.RawQuery
	copyHeaders(req.Header, original.Header)
	if size := len(body.rest); size > 0 {
		req.Body, req.ContentLength = io.NopCloser(body), int64(size)
	}
	resp, err := r.transport.RoundTrip(req)
	if err == nil {
		return resp, nil
	}
	if sentWhole := body.takeBack(); sentWhole && connected.Load() && !isRead(req.Method) {
		return nil, fmt.Errorf("%w: the owner, node %d, did not answer: %w", storage.ErrUnknownOutcome, peer.ID, err)
	}
	failure := unavailable("the owner, node %d, cannot be reached: %v", peer.ID, err)
	if errors.Is(context.Cause(ctx), errOwnerSilent) {
		return nil, failure
	}
	return nil, misdirectedError{failure}
}

// lentBody is a request's memory in the hands of the transport, which may go on
// reading a body after it has returned.
type lentBody struct {
	mu    sync.Mutex
	rest  []byte
	taken bool
}

func (b *lentBody) Read(into []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case len(b.rest) == 0:
		return 0, io.EOF
	case b.taken:
		return 0, io.ErrClosedPipe
	}
	n := copy(into, b.rest)
	b.rest = b.rest[n:]
	return n, nil
}

// takeBack ends all reading, and reports whether everything was read.
func (b *lentBody) takeBack() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.taken = true
	return len(b.rest) == 0
}

func copyHeaders(to, from http.Header) {
	dropped := slices.Clone(unforwardedHeaders)
	for name := range strings.SplitSeq(from.Get("Connection"), ",") {
		dropped = append(dropped, http.CanonicalHeaderKey(strings.TrimSpace(name)))
	}
	for name, values := range from {
		if !slices.Contains(dropped, name) {
			to[name] = values
		}
	}
}

func relay(c call, body io.Reader, progress func()) error {
	w := &pacedWriter{pace: pace{start: time.Now()}, c: c}
	return eachPiece(body, relayBytes, func(piece []byte) error {
		progress()
		_, err := w.Write(piece)
		return err
	})
}

func relayEvents(c call, body io.Reader) error {
	err := eachPiece(body, liveRelayBytes, func(piece []byte) error {
		setWriteDeadline(c, time.Now().Add(stallTimeout))
		if _, err := c.Response().Write(piece); err != nil {
			return err
		}
		return flush(c)
	})
	setWriteDeadline(c, time.Now().Add(stallTimeout))
	return err
}

func eachPiece(body io.Reader, size int, use func(piece []byte) error) error {
	if body == http.NoBody {
		return nil
	}
	for piece := make([]byte, size); ; {
		n, err := body.Read(piece)
		if n > 0 {
			if err := use(piece[:n]); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}
