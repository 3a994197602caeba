package httpview

import (
	"cmp"
	"log/slog"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/picokafka/picokafka/broker"
)

const (
	defaultMaxRequestBytes = 32 << 20
	defaultMaxChunkBytes   = 64 << 10
	// brokerTimeout is the longest that one step of a request waits for the broker.
	brokerTimeout = 30 * time.Second
)

// Config sets a stream server's limits. Zero values take the defaults.
type Config struct {
	// Protocol is served at /. Each is also under a prefix of its own.
	Protocol        Protocol
	MaxRequestBytes int // The largest body; 32 MiB by default.
	MaxChunkBytes   int // The size of a read that names none; 64 KiB by default.
	// LongPollTimeout is how long a long poll waits for records; 25 s by default.
	LongPollTimeout time.Duration
	// SSEMaxDuration is how long server-sent events go on; 55 s by default.
	SSEMaxDuration time.Duration
	// Forward passes a request for a stream of another node on to that node.
	// Otherwise the client is redirected.
	Forward bool
	Origins Origins
	Logger  *slog.Logger
}

// streams holds the handlers of both protocols.
type streams struct {
	broker *broker.Broker
	router *router

	appends       *intake
	maxChunkBytes int
	readMemory    *budget

	longPollTimeout, sseMaxDuration time.Duration
	liveReads                       *semaphore.Weighted
	feeds                           *feeds
}

// NewStreamServer serves b's streams in both protocols.
func NewStreamServer(b *broker.Broker, config Config) *Server {
	log := orDiscard(config.Logger)
	s := newServer(b, httpAddress, config.Origins, log)
	h := &streams{
		broker: b,
		router: newRouter(s, config.Forward),
		appends: &intake{
			broker:     b,
			maxBytes:   cmp.Or(config.MaxRequestBytes, defaultMaxRequestBytes),
			flag:       "--max-request-size",
			memory:     newBudget(appendBudgetBytes, s.buffers).withSmallBudget(),
			peerMemory: newBudget(peerBudgetBytes, s.buffers).withSmallBudget(),
			peekMemory: newBudget(peekBudgetBytes, s.buffers),
		},
		maxChunkBytes:   cmp.Or(config.MaxChunkBytes, defaultMaxChunkBytes),
		readMemory:      newBudget(readBudgetBytes, s.buffers).withSmallBudget(),
		longPollTimeout: cmp.Or(config.LongPollTimeout, defaultLongPollTimeout),
		sseMaxDuration:  cmp.Or(config.SSEMaxDuration, defaultSSEMaxDuration),
		liveReads:       semaphore.NewWeighted(maxLiveReads),
		feeds:           newFeeds(newBudget(feedBudgetBytes, s.buffers)),
	}
	s.routes.HTTPErrorHandler = errorHandler(log, writeStreamProblem)
	for prefix, protocol := range map[string]Protocol{"": cmp.Or(config.Protocol, Pico), picoPrefix: Pico, dsPrefix: DurableStreams} {
		words, routes := h.routes(protocol)
		s.add(mount{prefix, words}, routes)
	}
	s.add(mount{settingsPrefix, picoWords}, h.settingsRoutes())
	s.routes.GET(openAPIPath, route(options{}, serveOpenAPI))
	s.add(mount{schemasPrefix, picoWords}, h.schemaRoutes())
	h.addRegistry(s.routes, log)
	return s
}

// streamRoute is a route below a mount.
type streamRoute struct {
	method, path string
	options      options
	handle       func(call) error
}

func (s *Server) add(m mount, routes []streamRoute) {
	for _, r := range routes {
		s.routes.Add(r.method, m.prefix+r.path, m.route(r.options, r.handle))
	}
}

func (h *streams) routes(protocol Protocol) (*words, []streamRoute) {
	shared := []streamRoute{
		{http.MethodGet, "/", listOptions, h.list},
		{http.MethodHead, "/", listOptions, h.list},
		{http.MethodDelete, "/*", options{}, h.delete},
	}
	if protocol == DurableStreams {
		return dsWords, append(shared, h.dsRoutes()...)
	}
	return picoWords, append(shared, h.picoRoutes()...)
}
