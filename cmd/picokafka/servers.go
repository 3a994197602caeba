package main

import (
	"context"
	"io"
	"log/slog"
	"net"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/metrics"
	"github.com/picokafka/picokafka/groups"
	"github.com/picokafka/picokafka/httpview"
	"github.com/picokafka/picokafka/kprotocol"
)

type server interface {
	Serve(net.Listener) error
	Shutdown(context.Context) error
}

// newServers returns one for each endpoint, by flag.
func (n *node) newServers(coordinator *groups.Coordinator) map[string]server {
	f, servers := n.flags, map[string]server{}
	parts := metrics.Node{Broker: n.broker, Serving: n.serving.Load, Certs: n.certs}
	for _, e := range f.endpoints() {
		switch e.flag {
		case kafkaFlag:
			config := kprotocol.Config{MaxRequestBytes: int(f.KafkaMaxRequestSize), MaxConnections: n.connections.maxClients, RequireLogin: e.needsTokens, Logger: n.logger}
			config.Observe, config.ObserveError = n.metrics.Kafka()
			kafka := kprotocol.NewServer(n.broker, coordinator, config)
			servers[e.flag], parts.KafkaConnections = kafka, kafka.Connections
		case adminFlag:
			write := func(w io.Writer, groups *httpview.GroupFigures) error { return n.metrics.Write(w, parts, groups) }
			servers[e.flag] = httpview.NewAdminServer(n.broker, httpview.AdminConfig{
				Groups: coordinator, Serving: n.serving.Load, Origins: f.CORSOrigins,
				Edge: n.observed(n.edge(e), "admin"), Metrics: httpview.Metrics{Write: write}, Logger: n.logger,
			})
		default:
			edge := n.observed(n.edge(e), "streams")
			edge.DialPeer, edge.MaxHTTP2Requests = n.connections.clients.Dial, f.MaxConnections
			servers[e.flag] = httpview.NewStreamServer(n.broker, httpview.Config{
				MaxRequestBytes: int(f.MaxRequestSize), MaxChunkBytes: int(f.MaxChunkSize),
				Protocol: httpview.Protocol(f.Protocol), Forward: f.Routing == "local", Origins: f.CORSOrigins, Edge: edge,
				LongPollTimeout: f.LongPollTimeoutSec.duration(), SSEMaxDuration: f.SSEMaxDurationSec.duration(), Logger: n.logger,
			})
		}
	}
	return servers
}

// observed has a listener's requests counted, and at the debug level logged. The log has no URL, which may hold a token.
func (n *node) observed(edge httpview.Edge, listener string) httpview.Edge {
	count := n.metrics.HTTP(listener)
	if edge.Observe = count; n.logger.Enabled(context.Background(), slog.LevelDebug) {
		edge.Observe = func(s httpview.Served) {
			count(s)
			n.logger.Debug("answered an HTTP request", "listener", listener, "method", s.Method, "route", s.Route, "status", s.Status, "took", s.Took)
		}
	}
	return edge
}
