//go:build realtools

package compat

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/picokafka/picokafka/compat/launch"
)

// The timeout is twelve heartbeats, and long enough that a busy machine fences no healthy node.
const (
	heartbeatInterval = 250 * time.Millisecond
	nodeTimeout       = 3 * time.Second
	clusterSize       = 3
)

// clusterFlags make flushes, merges and deletions meet the faults.
var clusterFlags = []string{
	fmt.Sprint("--heartbeat-interval-sec=", heartbeatInterval.Seconds()), fmt.Sprint("--node-timeout-sec=", nodeTimeout.Seconds()),
	"--wal-upload-interval-ms=2000", "--upkeep-interval-sec=2", "--delete-grace-sec=2", "--group-initial-rebalance-delay-ms=0",
	fmt.Sprint("--shutdown-timeout-sec=", patience.Seconds()), // One commit can take many seconds on a busy disk.
}

// sideBySide runs a subtest for each WAL, all at once. They mostly wait, and t.Parallel would give each a core.
func (v *servers) sideBySide(t *testing.T, kinds []walKind, test func(*testing.T, *site)) {
	var running sync.WaitGroup
	for _, kind := range kinds {
		running.Go(func() { t.Run("WAL in "+string(kind), func(t *testing.T) { test(t, v.newSite(t, kind)) }) })
	}
	running.Wait()
}

var sharedWALs = []walKind{walInDataBucket, walInPostgres}

// trio is three nodes on one site. Their addresses never change.
type trio struct {
	*site
	peers []*peer // In order of id, from 1.
	flags []string
}

// peer is a node with ways of its own to S3 and to Postgres, so that it can be cut off alone.
type peer struct {
	*node
	id          int32
	toS3        *launch.Proxy
	toPostgres  *relay
	earlierLogs string
}

// newTrio prepares the nodes without starting them.
func (s *site) newTrio(t *testing.T, flags ...string) *trio {
	t.Helper()
	c := &trio{site: s, flags: slices.Concat(clusterFlags, flags)}
	for id := range int32(clusterSize) {
		c.peers = append(c.peers, c.newPeer(t, id+1))
	}
	return c
}

// startTrio starts the nodes at the same moment, on an empty database.
func (s *site) startTrio(t *testing.T, flags ...string) *trio {
	t.Helper()
	c := s.newTrio(t, flags...)
	c.start(t, c.peers...)
	return c
}

func (c *trio) newPeer(t *testing.T, id int32) *peer {
	t.Helper()
	p := &peer{id: id, toPostgres: startRelay(t, c.postgres.Addr)}
	var err error
	p.toS3, err = launch.StartProxy(c.minio.Addr, 0)
	check(t, err)
	t.Cleanup(p.toS3.Close)
	storage := strings.Replace(c.storage, c.proxy.Endpoint(), p.toS3.Endpoint(), 1)
	if c.wal == "" {
		storage += "&batchInterval=100&maxInflightUploadCount=3" // More would only queue up in a MinIO that is short of CPU.
	}
	p.node = c.newNode(t, slices.Concat([]string{
		fmt.Sprint("--node-id=", id), "--storage=" + storage,
		"--meta-url=" + p.toPostgres.Reroute(c.meta), "--wal=" + p.toPostgres.Reroute(c.wal),
	}, c.flags)...)
	t.Cleanup(func() {
		if t.Failed() && p.earlierLogs != "" {
			t.Logf("log of the earlier runs of node %d:\n%s", id, p.earlierLogs)
		}
	})
	return p
}

func (c *trio) peer(id int32) *peer { return c.peers[id-1] }

// live returns the nodes that ought to be running.
func (c *trio) live() []*peer {
	return slices.DeleteFunc(slices.Clone(c.peers), func(p *peer) bool { return !p.running })
}

// other returns a live node that is none of those given.
func (c *trio) other(not ...*peer) *peer {
	return slices.DeleteFunc(c.live(), func(p *peer) bool { return slices.Contains(not, p) })[0]
}

func (c *trio) kafkaAddrs() (addrs []string) {
	for _, p := range c.peers {
		addrs = append(addrs, p.KafkaAddr)
	}
	return addrs
}

// start returns once every live node knows of the new ones.
func (c *trio) start(t *testing.T, peers ...*peer) {
	t.Helper()
	ctx, errs := deadline(t), make([]error, len(peers))
	var starting sync.WaitGroup
	for i, p := range peers {
		if p.Process != nil {
			c.expectNoSecret(t, "the log", p.Stderr())
			p.earlierLogs += p.Stderr()
		}
		starting.Go(func() {
			// A start gives up on a bucket that is slow to answer, and a supervisor would try again.
			for errs[i] = p.Start(ctx); errs[i] != nil && strings.Contains(errs[i].Error(), "no answer within"); {
				errs[i] = p.Start(ctx)
			}
			p.running = errs[i] == nil
		})
	}
	starting.Wait()
	check(t, errors.Join(errs...))
	for _, asked := range c.live() {
		c.await(t, "the new nodes are known", func() bool {
			nodes := asked.nodes(t)
			return !slices.ContainsFunc(peers, func(p *peer) bool { return nodes[p.id].State != "serving" })
		})
	}
}

// await fails at once if a node has ended that should not have.
func (c *trio) await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	pollEvery(t, 100*time.Millisecond, what, func() bool {
		for _, p := range c.live() {
			if !p.Running() {
				t.Fatalf("node %d ended by itself, while waiting until %s", p.id, what)
			}
		}
		return holds()
	})
}

// outlast lets twice the node timeout pass, to show that something does not happen. It checks an invariant meanwhile.
func (c *trio) outlast(t *testing.T, invariant func()) {
	t.Helper()
	end := time.Now().Add(2 * nodeTimeout)
	c.await(t, "the node timeout has passed twice", func() bool {
		invariant()
		return time.Now().After(end)
	})
}

// pause is SIGSTOP. Until resume, the node does not count as live.
func (p *peer) pause(t *testing.T) (resume func()) {
	t.Helper()
	check(t, p.Pause())
	p.running = false
	t.Cleanup(func() {
		if t.Failed() {
			p.Kill()
		}
	})
	return func() {
		check(t, p.Resume())
		p.running = true
	}
}

// expectEvicted waits for the node to end by itself, with status 1 and one last line that says why.
func (p *peer) expectEvicted(t *testing.T) {
	t.Helper()
	p.running = false
	defer p.Kill()
	err := p.Wait(deadline(t))
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 {
		t.Fatalf("node %d: got %v, want exit status 1", p.id, err)
	}
	p.expectNoPanic(t)
	log := lines(p.Stderr())
	last := log[len(log)-1]
	if !strings.HasPrefix(last, "picokafka: ") || !strings.Contains(last, "fenced") && !strings.Contains(last, "taken over") {
		t.Fatalf("the last line of node %d does not say that it was fenced: %s", p.id, last)
	}
}

// step is one of several cases that follow each other on a cluster.
type step struct {
	name string
	run  func(*testing.T, *traffic)
}

// underTraffic stops at the first step that fails. After each, all traffic must flow again.
func (c *trio) underTraffic(t *testing.T, steps ...step) {
	t.Helper()
	w := c.startTraffic(t)
	for _, s := range steps {
		passed := t.Run(s.name, func(t *testing.T) {
			t.Log("begins at", time.Now().Format(time.StampMilli)) // For reading the nodes' logs.
			s.run(t, w)
			w.advance(t)
		})
		if !passed {
			t.FailNow()
		}
	}
	w.finish(t)
}
