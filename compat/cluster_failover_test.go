//go:build realtools

package compat

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/compat/launch"
)

func TestAClusterOutlivesItsProcesses(t *testing.T) {
	inParallel(t).sideBySide(t, sharedWALs, func(t *testing.T, s *site) {
		s.startTrio(t).underTraffic(t,
			step{"kill -9 of the node that runs maintenance", func(t *testing.T, w *traffic) { w.killAndReplace(t, w.maintainer(t)) }},
			step{"kill -9 of another, and a transfer to it before anyone knows", killAndTransferToIt},
			step{"kill -9 of the coordinator", func(t *testing.T, w *traffic) { w.killAndReplace(t, w.coordinator(t, w.topic)) }},
			step{"kill -9 and a start within the timeout", killAndStartAtOnce},
			step{"kill -9 of a successor in the middle of a recovery", killASuccessor},
			step{"SIGSTOP past the timeout", pausePastTheTimeout},
			step{"a second process with a live id", startANamesake},
		)
	})
}

// involve makes sure that a node leads a partition of the traffic, and returns one.
func (w *traffic) involve(t *testing.T, p *peer) (partition int32) {
	t.Helper()
	w.awaitBalance(t)
	for partition, l := range p.leaders(t, w.topic) {
		if l.node == p.id {
			return int32(partition)
		}
	}
	w.transfer(t, w.topic, p.id, p) // Each node has a partition of its own to take.
	return p.id
}

// killAndReplace starts the node again only when the others have shown that they do without it.
func (w *traffic) killAndReplace(t *testing.T, victim *peer) {
	t.Helper()
	w.involve(t, victim)
	w.surge(t)
	victim.crash(t)
	w.awaitTakeover(t, w.topic)
	w.advance(t)
	w.start(t, victim)
}

// killAndTransferToIt may find the transfer accepted. The partition must then come back with the node's own.
func killAndTransferToIt(t *testing.T, w *traffic) {
	maintainer := w.maintainer(t)
	victim := w.other(maintainer)
	w.involve(t, victim)
	partition := w.involve(t, maintainer)
	w.surge(t)
	victim.crash(t)
	if answer := maintainer.requestTransfer(t, w.topic, partition, victim.id); answer.status != http.StatusBadRequest {
		answer.expect(t, http.StatusAccepted)
	}
	w.awaitTakeover(t, w.topic)
	w.awaitBalance(t)
	w.advance(t)
	w.start(t, victim)
}

func killAndStartAtOnce(t *testing.T, w *traffic) {
	victim := w.coordinator(t, w.topic)
	w.involve(t, victim)
	w.surge(t)
	victim.crash(t)
	w.start(t, victim)
}

// killASuccessor keeps every data object from being committed: the bucket stores it, and its
// node never hears so. A survivor that has stored a record that was only in the victim's
// WAL has therefore fenced the victim and replayed that WAL, and cannot have finished.
func killASuccessor(t *testing.T, w *traffic) {
	victim := w.other(w.maintainer(t))
	partition := w.involve(t, victim)
	var uploaders sync.Map // By key.
	for _, p := range w.peers {
		t.Cleanup(func() { p.toS3.SetFault(nil) })
		p.toS3.SetFault(func(req launch.S3Request) launch.Fault {
			if req.Class != launch.DataKey || req.Method != http.MethodPut || strings.HasSuffix(req.Key, "/probe") {
				return launch.NoFault
			}
			if p == victim {
				return launch.DropRequest
			}
			uploaders.Store(req.Key, p)
			return launch.DropReply
		})
	}
	marker := []byte(rand.Text())
	w.producer.settle(w.producer.client.ProduceSync(deadline(t), &kgo.Record{Partition: partition, Value: marker}).First())
	expectEqual(t, "the leader that took the marker", victim.leaders(t, w.topic)[partition].node, victim.id)
	w.surge(t)
	victim.crash(t)

	var successor *peer
	w.trio.await(t, "a survivor uploads the victim's records", func() bool {
		for key, p := range uploaders.Range {
			if data, err := w.object(t, key.(string)); err == nil {
				uploaders.Delete(key)
				if bytes.Contains(data, marker) {
					successor = p.(*peer)
				}
			}
		}
		return successor != nil
	})
	last := w.other(successor)
	expectEqual(t, "the victim's state in the middle of its recovery", successor.nodes(t)[victim.id].State, "fenced")
	successor.crash(t)
	for _, p := range w.peers {
		p.toS3.SetFault(nil)
	}
	w.awaitTakeover(t, w.topic)
	expectEqual(t, "partitions led by the last node", countLedBy(last.leaders(t, w.topic), last.id), trafficPartitions)
	w.advance(t)
	w.start(t, victim, successor)
}

func (s *site) object(t *testing.T, key string) ([]byte, error) {
	object, err := s.client.GetObject(deadline(t), &s3.GetObjectInput{Bucket: &s.bucket, Key: &key}, withoutChecksums)
	if err != nil {
		return nil, err
	}
	defer object.Body.Close()
	return io.ReadAll(object.Body)
}

// pausePastTheTimeout leaves an append of each protocol in the sleeper's sockets, to be read as it wakes.
func pausePastTheTimeout(t *testing.T, w *traffic) {
	sleeper := w.maintainer(t)
	w.involve(t, sleeper)
	probe := createTopic(t, sleeper.KafkaAddr, 1)
	w.transfer(t, probe, 0, sleeper)
	overKafka, overHTTP := dial(t, sleeper.KafkaAddr), dial(t, sleeper.HTTPAddr)
	_, err := overKafka.produce(t, probe, seal(newBatch("before")))
	check(t, err)
	w.surge(t)

	resume := sleeper.pause(t)
	w.awaitTakeover(t, w.topic)
	w.awaitTakeover(t, probe)
	w.advance(t)
	stale := produceRequest(probe, seal(newBatch("stale")))
	overKafka.send(t, stale)
	post, err := http.NewRequest(http.MethodPost, sleeper.url("/"+probe), strings.NewReader("stale"))
	check(t, err)
	check(t, post.Write(overHTTP))
	resume()
	sleeper.expectEvicted(t)

	expectNoAcknowledgement(t, overKafka, stale)
	if resp, err := http.ReadResponse(bufio.NewReader(overHTTP), post); err == nil {
		resp.Body.Close()
		if resp.StatusCode < http.StatusMultipleChoices {
			t.Fatalf("the woken node answered an append with %s", resp.Status)
		}
	}
	stored := readTopic(t, w.other().KafkaAddr, probe)
	expectSameLines(t, describeEach(stored, func(r *kgo.Record) string { return string(r.Value) }), []string{"before"})
	w.start(t, sleeper)
}

// expectNoAcknowledgement reads what a node that has ended left on a connection: nothing, or a refusal.
func expectNoAcknowledgement(t *testing.T, conn *wire, req *kmsg.ProduceRequest) {
	t.Helper()
	const headerBytes = 9        // Size, correlation id, and no tagged fields.
	frame, _ := io.ReadAll(conn) // A reset is no acknowledgement either.
	if resp := req.ResponseKind(); len(frame) > 0 {
		check(t, resp.ReadFrom(frame[headerBytes:]))
		if offset, err := produceResult(resp); err == nil {
			t.Fatalf("the woken node acknowledged a record at offset %d", offset)
		}
	}
}

// startANamesake lets each of two processes with one id fence the other.
func startANamesake(t *testing.T, w *traffic) {
	first := w.coordinator(t, w.topic)
	w.involve(t, first)
	second := w.newPeer(t, first.id)
	w.surge(t)
	first.running = false
	second.start(t)
	first.expectEvicted(t)
	w.advance(t)

	w.surge(t)
	w.start(t, first)
	second.expectEvicted(t)
}

func TestAClusterOnASharedFolder(t *testing.T) {
	inParallel(t).newSite(t, walInFiles).startTrio(t).underTraffic(t,
		step{"kill -9", func(t *testing.T, w *traffic) { w.killAndReplace(t, w.maintainer(t)) }},
		step{"kill -9 of a successor in the middle of a recovery", killASuccessor},
		step{"a paused node keeps its lock, and so its streams", pauseWithTheLockHeld},
		step{"a rolling restart", restartInTurn},
	)
}

func pauseWithTheLockHeld(t *testing.T, w *traffic) {
	sleeper := w.maintainer(t)
	w.involve(t, sleeper)
	before, session := sleeper.leaders(t, w.topic), sleeper.nodes(t)[sleeper.id]
	w.surge(t)
	resume := sleeper.pause(t)
	asked := w.other()
	w.trio.await(t, "the node is seen to be silent", func() bool { return asked.nodes(t)[sleeper.id].State == "silent" })
	w.outlast(t, func() {
		for partition, l := range asked.leaders(t, w.topic) {
			if l.node >= 0 && l != before[partition] {
				t.Fatalf("partition %d went from %v to %v", partition, before[partition], l)
			}
		}
	})
	w.awaitWrites(t, func(partition int) bool { return before[partition].node != sleeper.id })
	resume()
	w.advance(t)
	w.trio.await(t, "the same session serves again", func() bool {
		now := asked.nodes(t)[sleeper.id]
		return now.State == "serving" && now.Epoch == session.Epoch
	})
}

func TestAWALThatNoPeerCanReachIsNotGivenUpUnasked(t *testing.T) {
	c := inParallel(t).newSite(t, walInFiles).newTrio(t, "--wal=file://./wal", "--wal-upload-interval-ms=0")
	victim, survivor := c.peer(1), c.peer(2)
	c.start(t, victim, survivor)
	topic := createTopic(t, survivor.KafkaAddr, 1)
	c.awaitBalance(t)
	dieWithRecords := func(label string) []*kgo.Record {
		c.transfer(t, topic, 0, victim)
		sent := produce(t, victim.KafkaAddr, sampleRecords(topic, label, 10))
		victim.crash(t)
		c.await(t, "the partition has no leader", func() bool { return survivor.leaders(t, topic)[0].node < 0 })
		return sent
	}

	kept := dieWithRecords("kept")
	survivor.administer(t, http.MethodDelete, "/admin/nodes/1", "").expect(t, http.StatusConflict)
	c.start(t, victim)
	c.awaitBalance(t)
	expectTopic(t, survivor.KafkaAddr, topic, kept)

	dieWithRecords("given up")
	survivor.administer(t, http.MethodDelete, "/admin/nodes/1?discardWal=true", "").expect(t, http.StatusNoContent)
	c.awaitTakeover(t, topic)
	expectTopic(t, survivor.KafkaAddr, topic, append(kept, produce(t, survivor.KafkaAddr, sampleRecords(topic, "later", 10))...))
}
