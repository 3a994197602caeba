package main

import (
	"net"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/connlimit"
	"github.com/picokafka/picokafka/httpview"
)

// connections bounds those of the Kafka and stream listeners together. The admin
// listener has its own, so that probes and operators get through to a crowded node.
type connections struct {
	maxClients     int
	clients, admin *connlimit.Limit
}

func (n *node) limitConnections() error {
	const openFiles = "set by ulimit -n"
	clients, admin, err := connlimit.Shares(n.flags.MaxConnections)
	setBy := "--max-connections"
	if clients < n.flags.MaxConnections {
		setBy = openFiles
	}
	n.connections = connections{clients, connlimit.New(clients, setBy, n.logger), connlimit.New(admin, openFiles, n.logger)}
	return err
}

// limited is an endpoint's listener, within its limit. A refusal comes before any TLS handshake, and so has no words there.
func (n *node) limited(e endpoint) net.Listener {
	limit, refusal := n.connections.clients, httpview.Unavailable
	if e.flag == adminFlag {
		limit = n.connections.admin
	}
	if e.flag == kafkaFlag || n.flags.servesTLS() {
		refusal = nil
	}
	return limit.Listen(n.listeners[e.flag], refusal)
}
