//go:build realtools

package compat

import (
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/picokafka/picokafka/compat/launch"
)

func TestAClusterGrowsAndShrinks(t *testing.T) {
	inParallel(t).sideBySide(t, sharedWALs, func(t *testing.T, s *site) {
		c := s.newTrio(t)
		c.start(t, c.peer(1))
		c.underTraffic(t,
			step{"from one node to three", growToThree},
			step{"transfers", transferEachPartition},
			step{"a rolling restart", restartInTurn},
			step{"back to one", shrinkToOne},
		)
	})
}

func growToThree(t *testing.T, w *traffic) {
	for _, p := range w.peers[1:] {
		w.surge(t)
		w.start(t, p)
		w.awaitBalance(t)
		if countLedBy(w.other(p).leaders(t, w.topic), p.id) == 0 {
			t.Fatalf("node %d was given no partition of the only topic", p.id)
		}
		w.advance(t)
	}
}

func transferEachPartition(t *testing.T, w *traffic) {
	for partition, before := range w.other().leaders(t, w.topic) {
		to := w.other(w.peer(before.node))
		w.surge(t)
		w.transfer(t, w.topic, int32(partition), to)
		if after := to.leaders(t, w.topic)[partition]; after.epoch <= before.epoch {
			t.Fatalf("partition %d went from %v to %v, with no rise in its epoch", partition, before, after)
		}
	}
}

// leave is SIGTERM. The node must hand its streams over itself, and leave nothing to a recovery.
func (w *traffic) leave(t *testing.T, p *peer) {
	t.Helper()
	w.involve(t, p)
	w.surge(t)
	p.stop(t)
	asked := w.other()
	w.trio.await(t, "the node is seen to have stopped", func() bool {
		state := asked.nodes(t)[p.id].State
		if state == "silent" || state == "fenced" {
			t.Fatalf("after a clean stop, node %d is %s", p.id, state)
		}
		return state == "stopped"
	})
	if leaders := asked.leaders(t, w.topic); countLedBy(leaders, p.id)+countLedBy(leaders, -1) > 0 {
		t.Fatalf("node %d has stopped, and the leaders are %v", p.id, leaders)
	}
}

func restartInTurn(t *testing.T, w *traffic) {
	for _, p := range w.peers {
		w.leave(t, p)
		w.start(t, p)
		w.advance(t)
	}
}

// shrinkToOne keeps another node than the one that the cluster began with.
func shrinkToOne(t *testing.T, w *traffic) {
	for _, p := range w.peers[:clusterSize-1] {
		w.leave(t, p)
		w.advance(t)
	}
}

// quietUpkeep leaves the bucket to flushes, which follow each write within moments.
var quietUpkeep = []string{"--wal-upload-interval-ms=100", "--upkeep-interval-sec=3600"}

func TestTransfersAndRemovals(t *testing.T) {
	c := inParallel(t).newSite(t, walInDataBucket).startTrio(t, quietUpkeep...)
	topic := createTopic(t, c.other().KafkaAddr, 1)
	var sent []*kgo.Record
	for range 16 {
		sent = append(sent, &kgo.Record{Topic: topic, Value: noise(512 << 10)})
	}
	produce(t, c.other().KafkaAddr, sent, kgo.ProducerBatchCompression(kgo.NoCompression()))
	c.awaitBalance(t)

	t.Run("a transfer copies no data", func(t *testing.T) { expectNoCopy(t, c, topic) })
	expectTopic(t, c.other().KafkaAddr, topic, sent)

	gone := c.peer(3)
	c.transfer(t, topic, 0, c.peer(1))
	t.Run("a node that runs is not removed", func(t *testing.T) {
		c.other().administer(t, http.MethodDelete, "/admin/nodes/3", "").expect(t, http.StatusConflict)
		c.other().administer(t, http.MethodDelete, "/admin/nodes/9", "").expect(t, http.StatusNotFound)
	})
	t.Run("a transfer to an unknown node", func(t *testing.T) { expectRefusedTransfer(t, c, topic, 9) })
	gone.crash(t)
	for _, p := range c.live() {
		c.await(t, "the node has been taken over", func() bool { return p.nodes(t)[gone.id].Streams == 0 })
	}
	t.Run("a transfer to a dead node", func(t *testing.T) { expectRefusedTransfer(t, c, topic, gone.id) })
	t.Run("a dead node is removed", func(t *testing.T) {
		c.other().administer(t, http.MethodDelete, "/admin/nodes/3", "").expect(t, http.StatusNoContent)
		for _, p := range c.live() {
			c.await(t, "the node is no longer listed", func() bool { return len(p.nodes(t)) == clusterSize-1 })
		}
		expectRefusedTransfer(t, c, topic, gone.id)
	})
	t.Run("its id can be used again", func(t *testing.T) {
		c.start(t, gone)
		c.awaitBalance(t)
		c.transfer(t, topic, 0, gone)
		expectTopic(t, gone.KafkaAddr, topic, sent)
	})
}

func expectNoCopy(t *testing.T, c *trio, topic string) {
	moveOn := func() { c.transfer(t, topic, 0, c.other(c.peer(c.other().leaders(t, topic)[0].node))) }
	moveOn() // Flushes what was still in the WAL.
	keys := c.dataKeys(t)
	var dataRequests, bytesSent atomic.Int64
	for _, p := range c.peers {
		defer p.toS3.SetFault(nil)
		p.toS3.SetFault(func(req launch.S3Request) launch.Fault {
			if bytesSent.Add(max(req.Bytes, 0)); req.Class == launch.DataKey {
				dataRequests.Add(1)
			}
			return launch.NoFault
		})
	}
	moveOn()
	moveOn()
	expectEqual(t, "requests for data objects", dataRequests.Load(), 0)
	if n := bytesSent.Load(); n > 4<<10 {
		t.Fatalf("%d bytes were sent to the bucket", n)
	}
	expectSameLines(t, c.dataKeys(t), keys)
}

func expectRefusedTransfer(t *testing.T, c *trio, topic string, to int32) {
	t.Helper()
	c.awaitBalance(t)
	head := func() int64 { return query[int64](t, c.site, "SELECT idx FROM pico_head")[0] }
	for _, p := range c.live() {
		leaders, before := p.leaders(t, topic), head()
		refusal := p.requestTransfer(t, topic, 0, to)
		if !slices.Contains([]int{http.StatusBadRequest, http.StatusNotFound, http.StatusConflict}, refusal.status) {
			t.Fatalf("got status %d: %s", refusal.status, refusal.body)
		}
		expectContains(t, "the reason", refusal.body, "node", fmt.Sprint(to))
		expectEqual(t, "pending transfers", len(p.cluster(t).Pending), 0)
		expectEqual(t, "the leader", p.leaders(t, topic)[0], leaders[0])
		expectEqual(t, "the head of the metadata log", head(), before)
	}
}
