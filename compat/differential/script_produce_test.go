//go:build realtools

package differential

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var produceScripts = []script{
	{"produce", produceRecords},
	{"acks", produceWithAcks},
	{"old-formats", produceOldFormats},
	{"codecs", produceCompressed},
	{"bad-batches", produceBadBatches},
	{"topic-rules", produceUnderTopicRules},
	{"idempotence", produceIdempotently},
	{"sequences", produceOddSequences},
}

func produceRecords(c *client) {
	a, b := c.createTopic("a", 2), c.createTopic("b", 1)
	c.do("values", produce(a, 0, newBatch(0, "one", "two")))
	c.do("keys, nulls and headers", produce(a, 0, batchOf(10,
		kmsg.Record{Key: []byte("k"), Headers: []kmsg.Header{{Key: "h", Value: []byte("v")}, {Key: "h"}, {Value: []byte{}}}},
		kmsg.Record{OffsetDelta: 1, Key: []byte{}, Value: []byte{}})))
	c.do("a leader epoch", produce(a, 0, newBatch(20, "three").with(func(b *batch) { b.PartitionLeaderEpoch = 7 })))
	c.do("no largest time", produce(a, 0, newBatch(30, "four", "five").with(func(b *batch) { b.MaxTimestamp = -1 })))
	c.do("no time", produce(a, 0, newBatch(0, "six").with(func(b *batch) { b.FirstTimestamp, b.MaxTimestamp = -1, -1 })))
	c.do("a missing partition", produce(a, 2, newBatch(0, "x")))
	c.do("a negative partition", produce(a, -1, newBatch(0, "x")))
	c.do("a missing topic", produce(c.name("missing"), 0, newBatch(0, "x")))
	c.do("a bad name", produce(c.name("a b"), 0, newBatch(0, "x")))
	c.do("good and bad partitions", edit(produce(b, 0, newBatch(40, "seven")), func(r *kmsg.ProduceRequest) {
		good, bad := newBatch(50, "eight").seal(), newBatch(0).seal()
		r.Topics = append(r.Topics, kmsg.ProduceRequestTopic{Topic: a, Partitions: []kmsg.ProduceRequestTopicPartition{
			{Partition: 1, Records: good}, {Partition: 5, Records: good}, {Partition: 0, Records: bad},
		}})
	}))
	c.do("read them", fetch(partition{a, 0, 0}, partition{a, 1, 0}, partition{b, 0, 0}))
}

func produceWithAcks(c *client) {
	topic := c.createTopic("t", 1)
	withAcks := func(acks int16, index int32) kmsg.Request {
		return edit(produce(topic, index, newBatch(0, "a")), func(r *kmsg.ProduceRequest) { r.Acks = acks })
	}
	c.do("the leader's", withAcks(1, 0))
	c.do("two", withAcks(2, 0))
	c.do("minus two", withAcks(-2, 0))
	c.do("none, with an error", withAcks(0, 9))
	// The next reply on that connection must be the next request's.
	c.idle = append(c.idle, c.start(withAcks(0, 0)).conn)
	c.doUntil("the end after none", listOffsets(partition{topic, 0, latest}), func(reply kmsg.Response) bool {
		return reply.(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0].Offset > 1
	})
}

func produceOldFormats(c *client) {
	topic := c.createTopic("t", 1)
	message := kmsg.MessageV1{Magic: 1, Timestamp: origin, Value: []byte("a value that makes it as long as a batch's header")}
	raw := message.AppendTo(nil)
	binary.BigEndian.PutUint32(raw[batchLengthAt:], uint32(len(raw)-batchEpochAt))
	c.do("a message of format 1", produceBytes(topic, 0, raw))
	for version := range int16(firstBatchProduce) {
		c.doAt(version, "a version from before record batches", produceBytes(topic, 0, raw))
	}
	c.do("the end", listOffsets(partition{topic, 0, latest}))
}

func (c *client) compressed(codec kgo.CompressionCodec, b batch) batch {
	compressor, err := kgo.DefaultCompressor(codec)
	if err != nil {
		c.stopf("compress: %w", err)
	}
	records, kind := compressor.Compress(new(bytes.Buffer), b.Records)
	b.Records, b.Attributes = records, b.Attributes|int16(kind)
	return b
}

func produceCompressed(c *client) {
	topic := c.createTopic("t", 2)
	for i, codec := range []kgo.CompressionCodec{kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression()} {
		c.do("a codec", produce(topic, 0, c.compressed(codec, newBatch(int64(10*i), "one", "two", strings.Repeat("three", 50)))))
	}
	c.do("read them", fetch(partition{topic, 0, 0}))
	c.do("a time inside one", listOffsets(partition{topic, 0, origin + 11}))
	zstd := produce(topic, 1, c.compressed(kgo.ZstdCompression(), newBatch(0, "four")))
	c.do("zstd", zstd)
	c.since(kmsg.Produce, 7)
	c.do("zstd where it is allowed", zstd)
	c.do("read zstd", fetch(partition{topic, 1, 0}))
}

func produceBadBatches(c *client) {
	good := newBatch(0, "first", "second")
	sealed, zipped := good.seal(), c.compressed(kgo.GzipCompression(), good)
	changed := func(change func(*batch)) []byte { return good.with(change).seal() }
	cases := []struct {
		step    string
		records []byte
	}{
		{"no bytes", []byte{}},
		{"a wrong checksum", bytes.Replace(sealed, []byte("first"), []byte("firsT"), 1)},
		{"part of a header", sealed[:20]},
		{"cut short", sealed[:len(sealed)-1]},
		{"two batches", slices.Concat(sealed, sealed)},
		{"bytes after the batch", slices.Concat(sealed, []byte{1, 2, 3})},
		{"a length below a header's", slices.Concat(sealed[:batchLengthAt], []byte{0, 0, 0, 3}, sealed[batchEpochAt:])},
		{"no records", newBatch(0).seal()},
		{"an unknown format", changed(func(b *batch) { b.Magic = 3 })},
		{"a count against the offset range", changed(func(b *batch) { b.LastOffsetDelta++ })},
		{"fewer records than counted", changed(func(b *batch) { b.LastOffsetDelta++; b.NumRecords++ })},
		{"more records than counted", changed(func(b *batch) { b.LastOffsetDelta--; b.NumRecords-- })},
		{"a record cut short", changed(func(b *batch) { b.Records = b.Records[:len(b.Records)-2] })},
		{"wrong offset deltas", batchOf(0, kmsg.Record{OffsetDelta: 1}, kmsg.Record{OffsetDelta: 0}).seal()},
		{"a base offset", changed(func(b *batch) { b.FirstOffset = 5 })},
		{"a control batch", changed(func(b *batch) { b.Attributes = controlBit })},
		{"dated as by a broker", changed(func(b *batch) { b.Attributes = logAppendTimeBit })},
		{"an unknown codec", changed(func(b *batch) { b.Attributes = 6 })},
		{"gzip that is not", changed(func(b *batch) { b.Attributes = zipped.Attributes })},
		{"gzip with fewer records than counted", zipped.with(func(b *batch) { b.LastOffsetDelta++; b.NumRecords++ }).seal()},
		{"a producer without a sequence", good.from(strangerID, 0, -1).seal()},
		{"transactional without an id", good.from(strangerID, 0, 0).with(func(b *batch) { b.Attributes = transactionalBit }).seal()},
		{"above the default size", newBatch(0, strings.Repeat("x", 1<<20)).seal()},
	}
	topic := c.createTopic("t", 1)
	for _, tc := range cases {
		reply := c.do(tc.step, produceBytes(topic, 0, tc.records))
		if reply != nil && !outcomeOf(reply).failed {
			c.replaceTopic(topic) // The other broker may have refused it.
		}
	}
	c.do("nothing was stored", fetch(partition{topic, 0, 0}))
}

// replaceTopic empties a topic of one partition, unseen by the comparison.
func (c *client) replaceTopic(topic string) {
	name := c.names.topic(c.topicID(topic))
	for _, req := range []kmsg.Request{deleteTopics(topic), createTopics(newTopic(topic, 1))} {
		c.settle(req, c.quietly(req))
	}
	c.names.topics[c.topicID(topic)] = name
}

func produceUnderTopicRules(c *client) {
	fits := newBatch(0, strings.Repeat("x", 30))
	small := c.createTopic("small", 1, "max.message.bytes=98")
	c.do("just within the size", produce(small, 0, fits))
	c.do("a byte above the size", produce(small, 0, newBatch(0, strings.Repeat("x", 31))))
	c.do("within it once compressed", produce(small, 0, c.compressed(kgo.SnappyCompression(), newBatch(0, strings.Repeat("x", 200)))))
	c.do("raise the size", changeConfigs(small, setConfig, "max.message.bytes=99"))
	c.do("within the new size", produce(small, 0, newBatch(0, strings.Repeat("x", 31))))

	compacted := c.createTopic("compacted", 1, "cleanup.policy=compact")
	c.do("keys", produce(compacted, 0, newBatch(0, "a=1", "=2")))
	c.do("records without keys", produce(compacted, 0, newBatch(0, "a=1", "2", "3")))

	const day = 24 * 3600 * 1000
	bounded := c.createTopic("bounded", 1, "message.timestamp.before.max.ms=86400000")
	c.do("a time within bounds", produce(bounded, 0, fits))
	c.do("a time too far back", produce(bounded, 0, newBatch(-2*day, "a")))
	c.do("a time too far ahead", produce(bounded, 0, newBatch(2*day, "a")))

	dated := c.createTopic("dated", 1, "message.timestamp.type=LogAppendTime")
	c.do("dated by the broker", produce(dated, 0, newBatch(2*day, "a", "b")))
	c.do("compressed and dated", produce(dated, 0, c.compressed(kgo.GzipCompression(), newBatch(0, "c", "d"))))
	idempotent := produce(dated, 0, newBatch(0, "e").from(c.newProducerID(), 0, 0))
	c.do("idempotent and dated", idempotent)
	c.do("a retry of a dated batch", idempotent)
	c.do("read them", fetch(partition{dated, 0, 0}))
	c.do("look one up", listOffsets(partition{dated, 0, origin + 1}))

	c.do("too few replicas in sync", produce(c.createTopic("replicated", 1, "min.insync.replicas=2"), 0, fits))
}

// strangerID is a producer id that no broker has handed out.
const strangerID = 1 << 50

func (c *client) newProducerID() int64 {
	return c.doUntil("get a producer id", kmsg.NewPtrInitProducerIDRequest(), settled).(*kmsg.InitProducerIDResponse).ProducerID
}

func produceIdempotently(c *client) {
	topic, id, other := c.createTopic("t", 2), c.newProducerID(), c.newProducerID()
	send := func(step string, epoch int16, sequence int32, values ...string) {
		c.do(step, produce(topic, 0, newBatch(int64(sequence), values...).from(id, epoch, sequence)))
	}
	send("the first", 0, 0, "a", "b")
	send("a retry", 0, 0, "a", "b")
	send("a retry with other values", 0, 0, "x", "y")
	send("part of a batch again", 0, 0, "a")
	send("an overlap", 0, 1, "b", "c")
	send("a gap", 0, 3, "d")
	c.do("another producer", produce(topic, 0, newBatch(0, "z").from(other, 0, 0)))
	c.do("another partition", produce(topic, 1, newBatch(0, "a").from(id, 0, 0)))
	for sequence := range int32(5) {
		send("the next", 0, 2+sequence, "c")
	}
	send("a retry of the fifth from last", 0, 2, "c")
	send("a retry of the sixth from last", 0, 0, "a", "b")
	send("a new epoch that goes on counting", 1, 7, "e")
	send("a new epoch", 1, 0, "e")
	send("the old epoch", 0, 7, "f")
	send("a retry from the old epoch", 0, 6, "c")
	send("a much later epoch", 9, 0, "g")
	c.do("read them", fetch(partition{topic, 0, 0}))
	c.do("an id in place of the last", edit(kmsg.NewPtrInitProducerIDRequest(), func(r *kmsg.InitProducerIDRequest) { r.ProducerID, r.ProducerEpoch = id, 0 }))
	c.do("an id without an epoch", edit(kmsg.NewPtrInitProducerIDRequest(), func(r *kmsg.InitProducerIDRequest) { r.ProducerID = id }))
	c.do("the producers", describeProducers(partition{topic, 0, 0}, partition{topic, 1, 0}))
	c.do("missing partitions", describeProducers(partition{topic, 7, 0}, partition{c.name("missing"), 0, 0}, partition{c.name("a b"), 0, 0}))
}

func produceOddSequences(c *client) {
	topic, id, other := c.createTopic("t", 2), c.newProducerID(), c.newProducerID()
	c.do("an unknown producer in mid-sequence, in an empty log", produce(topic, 1, newBatch(0, "a").from(id, 0, 5)))
	c.do("a plain batch", produce(topic, 0, newBatch(0, "a")))
	c.do("an unknown producer in mid-sequence", produce(topic, 0, newBatch(0, "a").from(id, 3, math.MaxInt32-1)))
	c.do("a batch that wraps", produce(topic, 0, newBatch(0, "b", "c").from(id, 3, math.MaxInt32)))
	c.do("its retry", produce(topic, 0, newBatch(0, "b", "c").from(id, 3, math.MaxInt32)))
	c.do("after the wrap", produce(topic, 0, newBatch(0, "d").from(id, 3, 1)))
	c.do("an id that was never handed out", produce(topic, 0, newBatch(0, "e").from(strangerID, 0, 0)))
	c.do("another producer", produce(topic, 0, newBatch(0, "f").from(other, 0, 0)))
	c.do("delete their records", deleteRecords(partition{topic, 0, latest}))
	c.do("a retry of a deleted batch", produce(topic, 0, newBatch(0, "f").from(other, 0, 0)))
	c.do("a gap after deleted batches", produce(topic, 0, newBatch(0, "g").from(other, 0, 5)))
	c.do("the next after deleted batches", produce(topic, 0, newBatch(0, "g").from(other, 0, 1)))
}
