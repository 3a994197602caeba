package simulation

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/storage/objstore"
)

// audit needs a calm cluster to take writes and end its transactions, and then reads all that it holds.
func (c *client) audit() {
	by := newProducer(-1, -1)
	for _, p := range allPartitions {
		// A write that is acknowledged also finds the owner, whose answers are then not stale.
		if p != compacted && !c.persist(fmt.Sprint("write to ", p), func() bool { return len(c.send([]outgoing{c.newBatch(by, p, nil)})) == 0 }) {
			return
		}
		var b bounds
		if !c.persist(fmt.Sprint("see the transactions of ", p, " end"), func() (stable bool) { b, stable = c.stableBounds(p); return stable }) {
			return
		}
		keep(c.history, &c.bounds, b)
		for _, committedOnly := range []bool{false, true} {
			for next := b.start; next < b.end; {
				if !c.persist(fmt.Sprint("read ", p, " from ", next), func() bool {
					from := next
					next, _ = c.fetch(read{partition: p, from: from, committedOnly: committedOnly}, 1<<20)
					return next > from
				}) {
					return
				}
			}
		}
	}
	for _, at := range allPositions {
		c.persist(fmt.Sprint("fetch the offset of ", at), func() bool { return c.fetchOffset(at) })
	}
	for _, id := range []string{oldTxnID, newTxnID} {
		c.persist("start "+id+" again", func() bool { return c.initProducer(&id) != nil })
	}
}

// checkStores runs what `picokafka check` does, beside the nodes.
func (w *world) checkStores() {
	cfg := broker.CheckConfig{DB: w.database, Bucket: w.bucket}
	var err error
	if w.shape.DataOnDisk {
		cfg.Bucket, err = objstore.OpenDir(w.disk, dataDir)
	}
	if err == nil {
		_, err = broker.Check(w.life, cfg)
	}
	if err != nil {
		w.history.violate("the stores are not sound: %v", err)
	}
}

// stableBounds fails while a transaction is open in p.
func (c *client) stableBounds(p partition) (b bounds, ok bool) {
	const earliest, latest = -2, -1
	b = bounds{partition: p, audited: true, begun: c.now()}
	node, ok := c.ownerOf(p), true
	offsetAt := func(timestamp int64, isolation int8) int64 {
		reply := ask[*kmsg.ListOffsetsResponse](c, node, 7, &kmsg.ListOffsetsRequest{ReplicaID: -1, IsolationLevel: isolation, Topics: []kmsg.ListOffsetsRequestTopic{{
			Topic: p.topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: p.index, CurrentLeaderEpoch: -1, Timestamp: timestamp}},
		}}})
		if reply == nil || !c.judge(node, fmt.Sprint("list the offsets of ", p), reply.Topics[0].Partitions[0].ErrorCode) {
			delete(c.owners, p)
			ok = false
			return noOffset
		}
		return reply.Topics[0].Partitions[0].Offset
	}
	b.start, b.end = offsetAt(earliest, 0), offsetAt(latest, 0)
	stable := offsetAt(latest, 1)
	b.time, b.ended = time.Now(), c.now()
	return b, ok && stable >= b.end
}
