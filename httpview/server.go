// Package httpview serves streams over HTTP in the pico and Durable Streams
// protocols, and the admin API on a listener of its own. What one protocol alone
// needs is in pico*.go or ds*.go.
//
// Invariants:
//   - Handlers only translate. Rules live in the broker, and its errors become
//     statuses in one place.
//   - Every route names its entrance and its rule. A token is judged before a body is
//     read or a request goes to another node, which judges the same token again.
//   - An append succeeds only once it is durable. A write whose outcome
//     is unknown is a 504, and a 4xx or 503 means that nothing was stored.
//   - A client is redirected only after this node has caught up with the metadata,
//     or the owner has confirmed. A request is forwarded at most one hop.
//   - An offset comes from its stream's owner, or is reported as not known.
//   - Readers see committed records only, and never a marker.
//   - An option that the broker cannot honour is refused, never ignored.
//   - A request's memory is reserved whole, from a fixed budget, before its body
//     is read or its page is filled. No client can hold it without making progress,
//     and one that stalls loses it within about a second once others wait for it.
package httpview

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/labstack/echo/v4"
	"golang.org/x/sync/semaphore"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/storage/buffer"
)

const (
	maxHeaderBytes = 64 << 10
	headerTimeout  = 10 * time.Second
	idleTimeout    = 2 * time.Minute

	http2MaxStreams  = 128
	http2StreamBytes = 64 << 10
	// http2ConnectionBytes exceeds all its streams' windows together. Otherwise
	// appends that wait for memory could use up the window of those that hold it.
	http2ConnectionBytes = (http2MaxStreams + 1) * http2StreamBytes

	idleBufferBytes = 48 << 20
)

// Server speaks HTTP/1.1, and HTTP/2 to clients that start with it, on one port.
type Server struct {
	http    *http.Server
	routes  *echo.Echo
	buffers *buffer.Pool
	heads   *heads
	peers   *peers
	origins Origins
	door    doorkeeper
	cancel  context.CancelFunc // Ends every request's context.
	// stopping ends when Shutdown begins, which would otherwise wait for live reads.
	stopping  context.Context
	beginStop context.CancelFunc

	// running is shared by the handlers, and taken for good by Shutdown.
	running *semaphore.Weighted
	stop    sync.Once
}

// newServer takes the address at which other nodes have the same listener.
func newServer(b *broker.Broker, address func(state.Node) string, origins Origins, edge Edge, log *slog.Logger) *Server {
	ctx, cancel := context.WithCancel(context.Background())
	s := &Server{running: semaphore.NewWeighted(math.MaxInt64), routes: echo.New(), buffers: buffer.NewPool(idleBufferBytes), origins: origins, door: doorkeeper{b, edge.RequireToken}, cancel: cancel}
	s.stopping, s.beginStop = context.WithCancel(ctx)
	s.peers = newPeers(ctx, b, address, edge)
	s.heads = newHeads(cmp.Or(edge.MaxHTTP2Requests, defaultMaxHTTP2Requests))
	s.routes.Use(edge.observe, limitWriteTime, origins.guard(edge), edge.checkHost, s.heads.limitHTTP2)

	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetUnencryptedHTTP2(true)
	s.http = &http.Server{
		Handler:           http.HandlerFunc(s.handle),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ConnContext:       withConn,
		ConnState:         meterNextHead,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		Protocols:         &protocols,
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       stallTimeout, // For bodies that no handler reads.
		IdleTimeout:       idleTimeout,
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams:          http2MaxStreams,
			MaxReadFrameSize:              http2StreamBytes,
			MaxReceiveBufferPerStream:     http2StreamBytes,
			MaxReceiveBufferPerConnection: http2ConnectionBytes,
			WriteByteTimeout:              stallTimeout,
		},
	}
	return s
}

func (s *Server) handle(w http.ResponseWriter, r *http.Request) {
	if !s.running.TryAcquire(1) {
		panic(http.ErrAbortHandler) // Its connection is closed already.
	}
	defer s.running.Release(1)
	if conn := connOf(r); conn != nil {
		conn.headIsRead(r)
	}
	s.routes.ServeHTTP(w, r)
}

// Serve answers requests on listener, which it closes. It returns nil after Shutdown.
// Bounding the number of connections is the listener's job.
func (s *Server) Serve(listener net.Listener) error {
	if err := s.http.Serve(meteredListener{listener, s.heads.memory}); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Shutdown stops accepting requests, ends live reads and answers the others in
// flight. When ctx ends it cuts the rest, and returns ctx's error. Afterwards
// nothing uses the broker.
func (s *Server) Shutdown(ctx context.Context) error {
	s.beginStop()
	err := s.http.Shutdown(ctx)
	s.stop.Do(func() {
		_ = s.http.Close() // Its only error is the listener's, which Shutdown has returned.
		s.cancel()
		_ = s.running.Acquire(context.WithoutCancel(ctx), math.MaxInt64)
		s.peers.close()
		s.buffers.Close()
	})
	return err
}

func orDiscard(log *slog.Logger) *slog.Logger {
	if log == nil {
		return slog.New(slog.DiscardHandler)
	}
	return log
}
