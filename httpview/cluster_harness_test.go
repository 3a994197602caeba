package httpview

import (
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/brokertest"
	"github.com/picokafka/picokafka/groups"
	"github.com/picokafka/picokafka/storage/metalog/metalogtest"
)

// cluster is brokers whose two listeners are bound on loopback, and served when first used.
type cluster struct {
	*brokertest.Cluster
	t       *testing.T
	config  Config
	members map[int32]*member
}

type member struct {
	streamPort, adminPort net.Listener
	streams, admin        *node
	groups                *groups.Coordinator
}

func startCluster(t *testing.T, size int32, config Config, options ...brokertest.Option) *cluster {
	t.Helper()
	c := &cluster{t: t, config: config, members: map[int32]*member{}}
	for id := range size {
		m := &member{streamPort: must(net.Listen("tcp", "127.0.0.1:0")), adminPort: must(net.Listen("tcp", "127.0.0.1:0"))}
		t.Cleanup(func() { _, _ = m.streamPort.Close(), m.adminPort.Close() })
		c.members[id+1] = m
	}
	addresses := brokertest.WithConfig(func(cfg *broker.Config) {
		m := c.members[cfg.Node.ID]
		cfg.Node.HTTPAddress, cfg.Node.AdminAddress = "http://"+m.streamPort.Addr().String(), "http://"+m.adminPort.Addr().String()
	})
	c.Cluster = brokertest.NewCluster(t, size, append([]brokertest.Option{addresses}, options...)...)
	return c
}

// serveAll starts every listener.
func (c *cluster) serveAll() *cluster {
	for id := range c.members {
		c.streams(id)
		c.admin(id)
	}
	return c
}

func (c *cluster) streams(id int32) *node {
	m := c.members[id]
	if m.streams == nil {
		m.streams = serveOn(c.t, c.Node(id), NewStreamServer(c.Node(id), c.config), m.streamPort, false)
	}
	return m.streams
}

func (c *cluster) admin(id int32) *node {
	m := c.members[id]
	if m.admin == nil {
		m.groups = groups.New(c.Node(id), groups.Config{})
		c.t.Cleanup(m.groups.Close)
		server := NewAdminServer(c.Node(id), AdminConfig{Edge: c.config.Edge, Groups: m.groups, Serving: func() bool { return true }})
		m.admin = serveOn(c.t, c.Node(id), server, m.adminPort, false)
	}
	return m.admin
}

func (c *cluster) url(id int32) string { return "http://" + c.members[id].streamPort.Addr().String() }

// standIn serves handler in place of a node's stream listener.
func (c *cluster) standIn(id int32, handler http.HandlerFunc) {
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(c.members[id].streamPort) }()
	c.t.Cleanup(func() { _ = server.Close() })
}

// place creates a stream with one partition on each of owners.
func (c *cluster) place(path string, owners ...int32) *broker.Topic {
	c.t.Helper()
	topic, _, err := c.Node(1).CreateStream(c.t.Context(), broker.StreamSpec{Path: path, Partitions: int32(len(owners))})
	if err != nil {
		c.t.Fatal(err)
	}
	for index, owner := range owners {
		c.Move(topic, int32(index), owner)
	}
	return topic
}

// lose fails a node's calls of the database methods that are named.
func (c *cluster) lose(id int32, methods string) {
	c.Link(id).SetPlan(func(method string) metalogtest.Fault {
		if strings.Contains(" "+methods+" ", " "+method+" ") {
			return metalogtest.LoseRequest
		}
		return metalogtest.None
	})
}

// orphan stops a node while node 1, which cannot write metadata, leaves it its streams.
// Node 1 gets no notices either, so a test that counts on their speed fails every time.
func (c *cluster) orphan(id int32) {
	c.t.Helper()
	c.lose(1, "Append Notify")
	c.Close(id)
}

func (r reply) wantIn(parts ...string) reply {
	r.t.Helper()
	for _, part := range parts {
		if !strings.Contains(r.body, part) {
			r.t.Fatalf("%.100s: got %.2000s; want it to hold %s", r.line, r.body, part)
		}
	}
	return r
}
