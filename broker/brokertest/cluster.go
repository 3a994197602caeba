package brokertest

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/storage/metalog/metalogtest"
	"github.com/picokafka/picokafka/storage/vfs"
	"github.com/picokafka/picokafka/storage/wal/objwal"
)

const (
	heartbeatInterval = 50 * time.Millisecond
	// NodeTimeout is long enough that a busy machine fences no healthy node.
	NodeTimeout = 3 * time.Second
	maxWait     = time.Minute
)

// Cluster is nodes that share a database, a bucket and an object WAL in memory.
// Its methods are for the test's own goroutine.
type Cluster struct {
	t       testing.TB
	base    broker.Config
	options []Option
	hub     *metalogtest.Hub
	nodes   map[int32]*broker.Broker
	links   map[int32]*metalogtest.Link
}

// NewCluster starts nodes 1 to n, and returns once they are balanced. The
// options are applied at each start, with the node's id in place.
func NewCluster(t testing.TB, n int32, options ...Option) *Cluster {
	t.Helper()
	c := &Cluster{t: t, base: Config(t, WithFS(vfs.NewMem())), options: options, nodes: map[int32]*broker.Broker{}, links: map[int32]*metalogtest.Link{}}
	c.hub = metalogtest.NewHub(c.base.DB)
	for id := range n {
		c.Start(id + 1)
	}
	c.AwaitBalance()
	return c
}

// Config returns what Start would open, on a new link to the database.
func (c *Cluster) Config(id int32) broker.Config {
	cfg := c.base
	cfg.Node.ID, cfg.Node.KafkaAddress, cfg.Node.HTTPAddress = id, fmt.Sprint("127.0.0.1:", 9091+id), fmt.Sprint("http://127.0.0.1:", 4436+id)
	cfg.DB, cfg.WAL = c.hub.Connect(), objwal.New(cfg.Bucket, objwal.Config{})
	cfg.HeartbeatInterval, cfg.NodeTimeout = heartbeatInterval, NodeTimeout
	for _, option := range c.options {
		option(c.t, &cfg)
	}
	return cfg
}

// Start starts a node, or a new process of it. It is killed when the test ends.
func (c *Cluster) Start(id int32) *broker.Broker {
	c.t.Helper()
	cfg := c.Config(id)
	b, err := broker.Open(c.t.Context(), cfg)
	if err != nil {
		c.t.Fatal(err)
	}
	link, _ := cfg.DB.(*metalogtest.Link)
	c.nodes[id], c.links[id] = b, link
	c.t.Cleanup(func() { kill(b, link) })
	return b
}

// Node returns the node's latest process.
func (c *Cluster) Node(id int32) *broker.Broker { return c.nodes[id] }

// Link returns that process's connection to the database, for faults.
func (c *Cluster) Link(id int32) *metalogtest.Link { return c.links[id] }

// Stop hands the node's streams over and closes it.
func (c *Cluster) Stop(id int32) {
	c.t.Helper()
	if err := c.nodes[id].Leave(c.t.Context()); err != nil {
		c.t.Fatal(err)
	}
	c.Close(id)
}

// Close ends the node with the streams that it has, and returns once the others have seen that.
func (c *Cluster) Close(id int32) {
	c.t.Helper()
	if err := c.nodes[id].Close(c.t.Context()); err != nil {
		c.t.Fatal(err)
	}
	c.catchUp()
}

// Kill ends the node with no word to the database, so that its peers must take it over.
func (c *Cluster) Kill(id int32) { kill(c.nodes[id], c.links[id]) }

func kill(b *broker.Broker, link *metalogtest.Link) {
	if link != nil {
		link.SetPlan(func(string) metalogtest.Fault { return metalogtest.LoseRequest })
	}
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = b.Close(ctx)
}

// Move transfers a partition, and returns once every running node has seen it arrive.
func (c *Cluster) Move(topic *broker.Topic, index, to int32) {
	c.t.Helper()
	p, err := c.nodes[to].Locate(c.t.Context(), topic, index)
	if err != nil {
		c.t.Fatal(err)
	}
	c.MovePartition(p, to)
}

// MovePartition is Move for any partition of a running node, a hidden one too.
func (c *Cluster) MovePartition(p broker.Partition, to int32) {
	c.t.Helper()
	if err := p.Transfer(c.t.Context(), to); err != nil {
		c.t.Fatal(err)
	}
	c.Await("the move", func() bool {
		owner, _ := p.Leader()
		return owner == to
	})
}

// AwaitBalance returns once no rebalancing is due or under way.
func (c *Cluster) AwaitBalance() {
	c.t.Helper()
	c.catchUp()
	c.Await("the rebalancing", func() bool {
		for _, b := range c.running() {
			if b.Rebalancing() {
				return false
			}
		}
		return true
	})
}

// Await returns once done holds and the running nodes have then caught up.
func (c *Cluster) Await(what string, done func() bool) {
	c.t.Helper()
	for began := time.Now(); !done(); time.Sleep(time.Millisecond) {
		if time.Since(began) > maxWait {
			c.t.Fatalf("gave up waiting for %s", what)
		}
	}
	c.catchUp()
}

func (c *Cluster) catchUp() {
	for _, b := range c.running() {
		_ = b.CatchUp(c.t.Context()) // The test may have cut it off.
	}
}

func (c *Cluster) running() (nodes []*broker.Broker) {
	for _, b := range c.nodes {
		select {
		case <-b.Done():
		default:
			nodes = append(nodes, b)
		}
	}
	return nodes
}
