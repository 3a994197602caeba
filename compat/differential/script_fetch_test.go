//go:build realtools

package differential

import (
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var fetchScripts = []script{
	{"fetch", fetchRecords},
	{"fetch-limits", fetchWithinLimits},
	{"fetch-waits", fetchAndWait},
	{"leader-epochs", checkLeaderEpochs},
	{"sessions", fetchInSession},
	{"session-errors", misuseSessions},
	{"session-limits", fetchInSessionWithinLimits},
	{"list-offsets", lookUpOffsets},
	{"delete-records", deleteRecordsAndRead},
}

// filled creates a topic in which each partition has three batches of two records, and returns a batch's size.
func (c *client) filled(short string, partitions int32) (topic string, batchBytes int32) {
	topic = c.createTopic(short, partitions)
	for index := range partitions {
		for i := range int64(3) {
			c.do("produce", produce(topic, index, newBatch(10*i, "a", "b")))
		}
	}
	return topic, int32(len(newBatch(0, "a", "b").seal()))
}

func limited(req *kmsg.FetchRequest, responseBytes, partitionBytes int32) *kmsg.FetchRequest {
	req.MaxBytes = responseBytes
	for _, topic := range req.Topics {
		for i := range topic.Partitions {
			topic.Partitions[i].PartitionMaxBytes = partitionBytes
		}
	}
	return req
}

// patiently makes a fetch wait for longer than the suite does.
func patiently(req *kmsg.FetchRequest, minBytes int32) *kmsg.FetchRequest {
	req.MinBytes, req.MaxWaitMillis = minBytes, int32(2*patience.Milliseconds())
	return req
}

func fetchRecords(c *client) {
	topic, _ := c.filled("t", 2)
	empty := c.createTopic("empty", 1)
	for _, offset := range []int64{0, 3, 5, 6, 7, -1, math.MaxInt64} {
		c.do("from an offset", fetch(partition{topic, 0, offset}))
		c.do("committed, from an offset", fetchCommitted(partition{topic, 0, offset}))
	}
	c.do("an empty partition", fetch(partition{empty, 0, 0}))
	c.do("in the order asked", fetch(partition{topic, 1, 4}, partition{topic, 0, 4}, partition{empty, 0, 0}))
	c.do("a topic in two places", fetch(partition{topic, 1, 4}, partition{empty, 0, 0}, partition{topic, 0, 4}))
	c.do("a partition twice", fetch(partition{topic, 0, 4}, partition{topic, 0, 4}))
	c.do("a missing partition", fetch(partition{topic, 2, 0}))
	c.do("a missing topic", fetch(partition{c.name("missing"), 0, 0}))
	c.do("good and bad partitions", fetch(partition{topic, 7, 0}, partition{topic, 0, 4}, partition{topic, 1, 9}))
	c.do("no partitions", fetch())
	c.do("from a rack", edit(fetch(partition{topic, 0, 4}), func(r *kmsg.FetchRequest) { r.Rack = "east" }))
	c.do("an unknown isolation level", edit(fetch(partition{topic, 0, 4}), func(r *kmsg.FetchRequest) { r.IsolationLevel = 2 }))
}

func fetchWithinLimits(c *client) {
	topic, size := c.filled("t", 2)
	both := func(first int64) *kmsg.FetchRequest { return fetch(partition{topic, 0, first}, partition{topic, 1, 0}) }
	c.do("one batch of each", limited(both(0), 9*size, size))
	c.do("two batches of each", limited(both(0), 9*size, 2*size))
	c.do("room for part of a batch", limited(both(0), 9*size, 2*size-1))
	c.do("a partition limit below a batch", limited(both(0), 9*size, 1))
	c.do("a partition limit of 0", limited(both(0), 9*size, 0))
	c.do("a response limit below a batch", limited(both(0), 1, 9*size))
	c.do("a response limit of 0", limited(both(0), 0, 9*size))
	c.do("a response limit in the second partition", limited(both(0), 4*size, 9*size))
	c.do("the first partition is at its end", limited(both(6), 1, 1))
	c.do("the first partition fails", limited(both(7), 1, 1))
	c.do("a negative limit", limited(fetch(partition{topic, 0, 0}), 9*size, -1))
}

func fetchAndWait(c *client) {
	topic, size := c.filled("t", 1)
	c.do("enough is there", patiently(fetch(partition{topic, 0, 0}), 3*size))
	c.do("a missing partition ends the wait", patiently(fetch(partition{topic, 9, 0}), 1))
	c.do("so does one bad offset", patiently(fetch(partition{c.createTopic("empty", 1), 0, 0}, partition{topic, 0, 7}), 1))
	c.do("nothing to wait for", patiently(fetch(), 1))
	c.do("no bytes are needed", patiently(fetch(partition{topic, 0, 6}), 0))
	c.do("the time runs out", edit(fetch(partition{topic, 0, 4}), func(r *kmsg.FetchRequest) { r.MinBytes, r.MaxWaitMillis = 2*size, 20 }))
	waiting := c.start(patiently(fetch(partition{topic, 0, 6}), 2*size))
	c.do("half of what it waits for", produce(topic, 0, newBatch(30, "c", "d")))
	c.do("the other half", produce(topic, 0, newBatch(40, "e", "f")))
	waiting.finish("woken by records")
}

func checkLeaderEpochs(c *client) {
	topic, _ := c.filled("t", 1)
	empty := c.createTopic("empty", 1)
	endOf := func(current int32, asked partition) kmsg.Request {
		return &kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
			Topic:      asked.topic,
			Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{Partition: asked.index, CurrentLeaderEpoch: current, LeaderEpoch: int32(asked.at)}},
		}}}
	}
	c.do("the present epoch", endOf(0, partition{topic, 0, 0}))
	c.do("without a check", endOf(-1, partition{topic, 0, 0}))
	c.do("a future epoch", endOf(0, partition{topic, 0, 1}))
	c.do("no epoch", endOf(0, partition{topic, 0, -1}))
	c.do("an empty partition", endOf(0, partition{empty, 0, 0}))
	c.do("a missing partition", endOf(0, partition{topic, 1, 0}))
	c.do("a missing topic", endOf(0, partition{c.name("missing"), 0, 0}))
	c.since(kmsg.Fetch, 9)
	c.since(kmsg.ListOffsets, 4)
	for _, current := range []int32{0, 1, -2} {
		c.do("a client's epoch", endOf(current, partition{topic, 0, 0}))
		c.do("a client's epoch", edit(fetch(partition{topic, 0, 4}), func(r *kmsg.FetchRequest) { r.Topics[0].Partitions[0].CurrentLeaderEpoch = current }))
		c.do("a client's epoch", edit(listOffsets(partition{topic, 0, latest}), func(r *kmsg.ListOffsetsRequest) { r.Topics[0].Partitions[0].CurrentLeaderEpoch = current }))
	}
	c.since(kmsg.Fetch, 12)
	after := func(epoch int32, offset int64) kmsg.Request {
		return edit(fetch(partition{topic, 0, offset}), func(r *kmsg.FetchRequest) { r.Topics[0].Partitions[0].LastFetchedEpoch = epoch })
	}
	c.do("after a batch of this epoch", after(0, 4))
	c.do("after a batch of this epoch, past the end", after(0, 9))
	c.do("after a batch of a future epoch", after(3, 4))
}

// session is a client's side of a fetch session.
type session struct {
	c         *client
	id, epoch int32
}

func (c *client) openSession(req *kmsg.FetchRequest) *session {
	c.since(kmsg.Fetch, 7)
	s := &session{c: c}
	s.id = s.next("open a session", req).SessionID
	return s
}

func (s *session) in(req *kmsg.FetchRequest, epoch int32) *kmsg.FetchRequest {
	req.SessionID, req.SessionEpoch = s.id, epoch
	return req
}

func (s *session) next(step string, req *kmsg.FetchRequest) *kmsg.FetchResponse {
	s.epoch++
	return s.c.do(step, s.in(req, s.epoch-1)).(*kmsg.FetchResponse)
}

func (s *session) close() { s.c.do("close the session", s.in(fetch(), -1)) }

func forgetting(req *kmsg.FetchRequest, topic string, partitions ...int32) *kmsg.FetchRequest {
	req.ForgottenTopics = append(req.ForgottenTopics, kmsg.FetchRequestForgottenTopic{Topic: topic, Partitions: partitions})
	return req
}

func fetchInSession(c *client) {
	topic, doomed := c.createTopic("t", 3), c.createTopic("doomed", 1)
	c.do("produce", produce(topic, 0, newBatch(0, "a", "b")))
	s := c.openSession(fetch(partition{topic, 0, 0}, partition{topic, 1, 0}))
	s.next("the offset has not moved", fetch())
	s.next("the offset has moved", fetch(partition{topic, 0, 2}))
	s.next("nothing is new", fetch())
	c.do("produce", produce(topic, 1, newBatch(0, "c")))
	s.next("new records", fetch())
	s.next("add an empty partition", fetch(partition{topic, 1, 1}, partition{topic, 2, 0}))
	c.do("move a start", deleteRecords(partition{topic, 0, 1}))
	s.next("a new start", fetch())
	s.next("forget a partition", forgetting(fetch(), topic, 1, 9))
	c.do("produce", produce(topic, 1, newBatch(0, "d")))
	s.next("it stays forgotten", fetch())
	s.next("add and forget at once", forgetting(fetch(partition{topic, 1, 0}), topic, 1))
	s.next("a bad offset", fetch(partition{topic, 0, 9}))
	s.next("the error is repeated", fetch())
	s.next("a good offset again", fetch(partition{topic, 0, 2}))
	s.next("add missing partitions", fetch(partition{topic, 3, 0}, partition{c.name("missing"), 0, 0}))
	c.do("grow", createPartitions(topic, 4))
	s.next("one exists now", forgetting(fetch(partition{doomed, 0, 0}), c.name("missing"), 0))
	c.do("delete a topic", deleteTopics(doomed))
	s.next("a deleted topic", fetch())
	s.next("forget it", forgetting(fetch(), doomed, 0))

	waiting := c.start(patiently(s.in(fetch(), s.epoch), 1))
	c.do("produce", produce(topic, 2, newBatch(0, "e")))
	waiting.finish("woken by records")
	s.epoch++
	s.next("forget all", forgetting(fetch(), topic, 0, 2, 3))
	s.next("an empty session is gone", fetch())
}

func misuseSessions(c *client) {
	topic := c.createTopic("t", 1)
	whole := func() *kmsg.FetchRequest { return fetch(partition{topic, 0, 0}) }
	s := c.openSession(whole())
	c.do("an epoch ahead", s.in(fetch(), 2))
	s.next("the right epoch", fetch())
	c.do("an epoch behind", s.in(fetch(), 1))
	c.do("a negative epoch", s.in(fetch(), -2))
	c.do("no session, with an epoch", (&session{}).in(whole(), 1))
	c.do("an unknown session", (&session{id: -5}).in(whole(), 1))
	c.do("close an unknown session", (&session{id: -5}).in(whole(), -1))
	c.do("a session of nothing", (&session{}).in(fetch(), 0))
	successor := &session{c: c, id: s.id}
	successor.id = successor.next("replace the session", whole()).SessionID
	s.next("the replaced session", fetch())
	if c.version(kmsg.Fetch) >= 13 {
		c.doAt(12, "names in a session of ids", successor.in(fetch(), 1))
	}
	c.do("close it and read", successor.in(whole(), -1))
	successor.next("the closed session", fetch())
}

// fetchInSessionWithinLimits shows that partitions take turns when a response has room for one.
func fetchInSessionWithinLimits(c *client) {
	topic, size := c.filled("t", 3)
	s := c.openSession(limited(fetch(partition{topic, 0, 0}, partition{topic, 1, 0}, partition{topic, 2, 0}), size, size))
	for range 5 {
		s.next("room for one batch", limited(fetch(), size, size))
	}
	s.next("a larger limit for one partition", limited(fetch(partition{topic, 1, 0}), 9*size, 2*size))
	s.close()
}

func lookUpOffsets(c *client) {
	topic := c.createTopic("t", 2)
	c.do("produce", produce(topic, 0, newBatch(100, "a", "b")))
	c.do("times out of order", produce(topic, 0, batchOf(200,
		kmsg.Record{TimestampDelta64: 50}, kmsg.Record{OffsetDelta: 1, TimestampDelta64: 90}, kmsg.Record{OffsetDelta: 2, TimestampDelta64: 90}, kmsg.Record{OffsetDelta: 3})))
	c.do("an earlier batch", produce(topic, 0, newBatch(150, "c")))
	for _, at := range []int64{latest, earliest, largestTime, earliestLocal, latestTiered, earliestNotTiered, -7, 0, origin + 101, origin + 150, origin + 251, origin + 291} {
		c.do("a time, in a full and an empty partition", listOffsets(partition{topic, 0, at}, partition{topic, 1, at}))
	}
	c.do("a missing partition", listOffsets(partition{topic, 2, latest}))
	c.do("a missing topic", listOffsets(partition{c.name("missing"), 0, latest}))
	c.do("a partition twice", listOffsets(partition{topic, 0, latest}, partition{topic, 0, earliest}, partition{topic, 1, latest}))
	c.do("no partitions", listOffsets())
	c.do("committed", listCommitted(partition{topic, 0, latest}))
}

func deleteRecordsAndRead(c *client) {
	topic, _ := c.filled("t", 1)
	read := func() {
		for _, at := range []int64{earliest, latest, origin} {
			c.do("look up an offset", listOffsets(partition{topic, 0, at}))
		}
		for _, offset := range []int64{2, 3, 6} {
			c.do("read", fetch(partition{topic, 0, offset}))
		}
	}
	c.do("nothing", deleteRecords(partition{topic, 0, 0}))
	c.do("into a batch", deleteRecords(partition{topic, 0, 3}))
	read()
	c.do("below the start", deleteRecords(partition{topic, 0, 1}))
	c.do("past the end", deleteRecords(partition{topic, 0, 7}))
	c.do("a negative offset", deleteRecords(partition{topic, 0, -2}))
	c.do("a missing partition", deleteRecords(partition{topic, 1, 0}))
	c.do("a missing topic", deleteRecords(partition{c.name("missing"), 0, 0}))
	c.do("all", deleteRecords(partition{topic, 0, latest}))
	read()
	c.do("produce after it", produce(topic, 0, newBatch(50, "c")))
	c.do("a compacted topic", deleteRecords(partition{c.createTopic("compacted", 1, "cleanup.policy=compact"), 0, 0}))
	c.do("compacted and deleted", deleteRecords(partition{c.createTopic("both", 1, "cleanup.policy=compact,delete"), 0, 0}))
}
