package httpview

import (
	"cmp"
	"log/slog"
	"net/http"
	"time"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/access"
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
	Edge    Edge
	Logger  *slog.Logger
}

// streams holds the handlers of both protocols.
type streams struct {
	broker  *broker.Broker
	router  *router
	overTLS bool

	appends       *intake
	maxChunkBytes int
	readMemory    *budget

	longPollTimeout, sseMaxDuration time.Duration
	feeds                           *feeds
}

// NewStreamServer serves b's streams in both protocols.
func NewStreamServer(b *broker.Broker, config Config) *Server {
	log := orDiscard(config.Logger)
	s := newServer(b, httpAddress, config.Origins, config.Edge, log)
	h := &streams{
		broker:  b,
		router:  newRouter(s, config.Forward),
		overTLS: config.Edge.TLS,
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
		feeds:           newFeeds(newBudget(feedBudgetBytes, s.buffers)),
	}
	s.routes.HTTPErrorHandler = errorHandler(log, writeStreamProblem)
	for prefix, protocol := range map[string]Protocol{"": cmp.Or(config.Protocol, Pico), picoPrefix: Pico, dsPrefix: DurableStreams} {
		m, routes := mount{prefix, picoWords, picoEntrance}, h.picoRoutes()
		if protocol == DurableStreams {
			m, routes = mount{prefix, dsWords, dsEntrance}, h.dsRoutes()
		}
		s.add(m, append(h.sharedRoutes(), routes...)...)
	}
	s.add(mount{settingsPrefix, picoWords, adminEntrance}, h.settingsRoutes()...)
	s.add(mount{schemasPrefix, picoWords, adminEntrance}, h.schemaRoutes()...)
	s.add(ownMount(openEntrance), s.positionsRoute(), route{http.MethodGet, openAPIPath, anyToken, options{}, serveOpenAPI})
	h.addRegistry(s, log)
	return s
}

// sharedRoutes are the same in both protocols.
func (h *streams) sharedRoutes() []route {
	return []route{
		{http.MethodGet, "/", onListedPrefix, listOptions, h.list},
		{http.MethodHead, "/", onListedPrefix, listOptions, h.list},
		{http.MethodDelete, "/*", onStream(access.Delete), options{}, h.delete},
	}
}
