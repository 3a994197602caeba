package main

import (
	"context"
	"net"
	"slices"

	"github.com/picokafka/picokafka/httpview"
)

// isRemote reports whether a listener is bound beyond loopback.
func (n *node) isRemote(e endpoint) bool {
	address, _ := n.listeners[e.flag].Addr().(*net.TCPAddr)
	return !address.IP.IsLoopback()
}

// edge is how an HTTP listener faces its network.
func (n *node) edge(e endpoint) httpview.Edge {
	f := n.flags
	edge := httpview.Edge{RequireToken: e.needsTokens, TLS: f.servesTLS(), Hosts: slices.Clone(f.AllowedHosts.names)}
	for _, address := range []string{f.Listen, f.AdminListen, n.self.HTTPAddress, n.self.AdminAddress} {
		edge.Hosts = append(edge.Hosts, hostOf(address))
	}
	// A rebound page has no token, and a network knows a node by names that the node cannot guess.
	edge.AnyHost = f.AllowedHosts.all || len(f.AllowedHosts.names) == 0 && (e.needsTokens || n.isRemote(e))
	if n.certs != nil {
		edge.PeerTLS = n.certs.PeerConfig
	}
	return edge
}

// warnOfExposure logs the settings that work, but hardly as they were meant to.
func (n *node) warnOfExposure(ctx context.Context) {
	f := n.flags
	var guarded, open []string
	for _, e := range f.endpoints() {
		if !e.needsTokens {
			open = append(open, e.flag)
			continue
		}
		if guarded = append(guarded, e.flag); n.isRemote(e) && !f.servesTLS() {
			n.logger.Warn("tokens cross the network unencrypted: give --tls-certificate and --tls-key, unless a proxy ends TLS", "listener", e.flag)
		}
	}
	if len(guarded) > 0 && len(open) > 0 {
		n.logger.Warn("only one of --auth and --kafka-auth is required, so every stream can still be reached with no token", "open", open)
	}
	if len(guarded) > 0 && !n.hasTokens(ctx) {
		n.logger.Warn("tokens are required and the cluster has none, so every client is refused: give --auth-bootstrap-token-file")
	}
	if f.servesTLS() {
		n.warnOfUncoveredHosts()
	}
}

func (n *node) hasTokens(ctx context.Context) bool {
	for range n.broker.Tokens(ctx, "", "") {
		return true
	}
	return false
}

func (n *node) warnOfUncoveredHosts() {
	hosts := []string{hostOf(n.self.HTTPAddress), hostOf(n.self.AdminAddress), hostOf(n.self.KafkaAddress)}
	slices.Sort(hosts)
	for _, host := range slices.Compact(hosts) {
		if host != "" && !n.certs.Covers(host) {
			n.logger.Warn("the certificate is not valid for an advertised host, so clients and peers that are sent there will refuse it", "host", host)
		}
	}
}
