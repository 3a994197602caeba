// Package kprotocol serves the Kafka wire protocol. Its handlers translate
// between requests and the broker or the group coordinator, and hold no rules
// of their own.
//
// Invariants:
//   - A connection's requests take effect, and are answered, in arrival order.
//     Only Produce overlaps: later batches are enqueued while earlier ones wait
//     to be durable. Any other request starts once all before it are answered.
//   - After a batch is turned away for a passing reason, nothing more is
//     appended from that connection, so a retry cannot be overtaken.
//   - A frame is reserved whole before it is read, and walked before it is
//     decoded. A small request needs no memory that another connection can hold.
//   - A client that stalls with a frame or a Fetch response loses its connection,
//     and so that memory, within about a second once others wait for it.
//   - Only Produce sees the memory a frame was read into, and keeps none of it.
//   - A bad frame or a panic ends its own connection and no other.
//   - Where a login is required, no handler runs and no shared memory is taken
//     before it. From then on each context of the connection has its principal,
//     and no request is served once the node knows that its token has ended.
//   - No log line or error repeats a username, a password or a SASL message.
package kprotocol

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/groups"
)

// acceptPause spaces out attempts to accept while file descriptors are short.
const acceptPause = 50 * time.Millisecond

// Config holds a server's settings. The zero value gives the defaults.
type Config struct {
	// MaxRequestBytes limits one request. The default is 100 MiB, as in Kafka.
	MaxRequestBytes int
	// MaxConnections is what DescribeConfigs tells. Holding to it is the listener's job.
	MaxConnections int
	Logger         *slog.Logger
	// RequireLogin admits only clients that log in with a token, by SASL.
	RequireLogin bool
	// Observe, unless nil, is told of each request once it is answered, with the time
	// since its header was read. A Produce that wants no answer counts once it is durable.
	Observe func(api string, took time.Duration)
	// ObserveError, unless nil, is told Kafka's name for each code that an error is
	// mapped to. Both are called from many goroutines, and must not block.
	ObserveError func(code string)
}

// Server answers Kafka clients on behalf of one broker.
type Server struct {
	broker           *broker.Broker
	groups           *groups.Coordinator
	log              *slog.Logger
	apis             apiTable
	maxRequestBytes  int
	maxMetadataBytes int
	memory           *memory
	sessions         *sessionCache
	maxConnections   int
	open             atomic.Int64 // Connections.
	requireLogin     bool
	lobby            lobby
	observer         observer

	accepting     context.Context // Ends when Shutdown begins.
	stopAccepting context.CancelFunc
	alive         context.Context // Ends when Shutdown stops waiting.
	cutAll        context.CancelFunc

	mu          sync.Mutex // Orders new connections with stopAccepting.
	connections sync.WaitGroup
}

// NewServer returns a server that listens nowhere yet.
func NewServer(b *broker.Broker, g *groups.Coordinator, config Config) *Server {
	s := &Server{
		broker:           b,
		groups:           g,
		log:              throttled(cmp.Or(config.Logger, slog.Default())),
		apis:             newAPITable(),
		maxRequestBytes:  cmp.Or(config.MaxRequestBytes, defaultMaxRequestBytes),
		maxMetadataBytes: maxMetadataBytes,
		sessions:         newSessionCache(b),
		maxConnections:   cmp.Or(config.MaxConnections, math.MaxInt32),
		requireLogin:     config.RequireLogin,
		lobby:            lobby{size: maxLoggingIn},
		observer:         observer{config.Observe, config.ObserveError},
	}
	s.memory = newMemory(s.maxRequestBytes)
	s.alive, s.cutAll = context.WithCancel(context.Background())
	s.accepting, s.stopAccepting = context.WithCancel(s.alive)
	return s
}

// Serve accepts connections until Shutdown, and then returns nil. It closes
// the listener. That may return a *tls.Conn, whose handshake must be over.
func (s *Server) Serve(listener net.Listener) error {
	closeListener := func() { _ = listener.Close() }
	defer closeListener()
	defer context.AfterFunc(s.accepting, closeListener)()
	for {
		socket, err := listener.Accept()
		switch {
		case err == nil:
			s.admit(socket)
		case s.accepting.Err() != nil:
			return nil //nolint:nilerr // Shutdown closed the listener.
		case isTemporary(err):
			s.log.Warn("cannot accept a Kafka connection", "err", err)
			time.Sleep(acceptPause)
		default:
			return fmt.Errorf("accepting Kafka connections: %w", err)
		}
	}
}

func isTemporary(err error) bool {
	var temporary interface{ Temporary() bool }
	return errors.As(err, &temporary) && temporary.Temporary()
}

func (s *Server) admit(socket net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.accepting.Err() != nil {
		_ = beneathTLS(socket).Close()
		return
	}
	s.open.Add(1)
	s.connections.Go(func() {
		defer s.open.Add(-1)
		newConn(s, socket).serve()
	})
}

// Connections counts those that are open, logged in or not.
func (s *Server) Connections() int { return int(s.open.Load()) }

// Shutdown stops reading requests, ends waiting fetches and joins, and answers
// what is in flight. If ctx ends first, it cuts the remaining connections and
// returns ctx's error. Either way no handler is running when it returns.
func (s *Server) Shutdown(ctx context.Context) error {
	s.mu.Lock()
	s.stopAccepting()
	s.mu.Unlock()

	spare := context.AfterFunc(ctx, s.cutAll)
	s.connections.Wait()
	inTime := spare()
	s.cutAll()
	s.sessions.close()
	s.memory.pool.Close()
	if !inTime {
		return ctx.Err()
	}
	return nil
}
