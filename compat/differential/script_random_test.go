//go:build realtools

package differential

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var randomScripts = []randomScript{
	{"random-log", randomLog},
	{"random-admin", randomAdmin},
	{"random-session", randomSession},
	{"random-classic", randomClassic},
	{"random-consumers", randomConsumers},
	{"random-txn1", func(c *client, d dice) { c.useProtocol(false); randomTransactions(c, d) }},
	{"random-txn2", func(c *client, d dice) { c.useProtocol(true); randomTransactions(c, d) }},
}

// dice gives both runs of a script the same draws.
type dice struct{ *rand.Rand }

func newDice(seed uint64) dice { return dice{rand.New(rand.NewPCG(seed, 0x9e3779b97f4a7c15))} }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func pick[T any](d dice, from ...T) T { return from[d.IntN(len(from))] }

// play makes a number of moves. A move that is listed twice is twice as likely.
func (d dice) play(times int, moves ...func()) {
	for range times {
		pick(d, moves...)()
	}
}

// some returns a part of the items, in their order.
func some[T any](d dice, items ...T) []T {
	return slices.DeleteFunc(slices.Clone(items), func(T) bool { return d.oneIn(2) })
}

// batch has up to four records of any size, whose times are in any order.
func (d dice) batch() batch {
	records := make([]kmsg.Record, 1+d.IntN(4))
	for i := range records {
		records[i] = kmsg.Record{OffsetDelta: int32(i), TimestampDelta64: d.Int64N(50), Value: []byte(strings.Repeat("v", d.IntN(40)))}
	}
	return batchOf(d.Int64N(200), records...)
}

func randomLog(c *client, d dice) {
	const partitions = 2
	topic := c.createTopic("t", partitions)
	var ends [partitions]int64
	near := func() partition { // An offset in the log, or just outside.
		index := d.Int32N(partitions)
		return partition{topic, index, d.Int64N(ends[index]+3) - 1}
	}
	send := func(step string, index int32, b batch) bool {
		if d.oneIn(3) {
			b = c.compressed(pick(d, kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression()), b)
		}
		reply := c.do(step, produce(topic, index, b)).(*kmsg.ProduceResponse).Topics[0].Partitions[0]
		appended := reply.ErrorCode == 0 && reply.BaseOffset == ends[index]
		if appended {
			ends[index] += int64(b.NumRecords)
		}
		return appended
	}
	type writer struct {
		index int32
		sent  []batch
	}
	var writers []*writer
	for i := range int32(3) {
		w := &writer{i % partitions, []batch{d.batch().from(c.newProducerID(), 0, 0)}}
		send("a producer's first", w.index, w.sent[0])
		writers = append(writers, w)
	}
	idempotent := func() {
		w := pick(d, writers...)
		last := w.sent[len(w.sent)-1]
		epoch, sequence := max(0, last.ProducerEpoch+pick[int16](d, 0, 0, 0, 0, 0, 1, -1)), last.FirstSequence+last.NumRecords
		b := d.batch().from(last.ProducerID, epoch, pick(d, sequence, sequence, sequence, sequence, sequence+1, 0))
		if send("an idempotent batch", w.index, b) {
			w.sent = append(w.sent, b)
		}
	}
	d.play(80, idempotent, idempotent, idempotent,
		func() { send("a plain batch", d.Int32N(partitions), d.batch()) },
		func() { w := pick(d, writers...); send("a retry", w.index, pick(d, w.sent...)) },
		func() { c.do("fetch", limited(pick(d, fetch, fetchCommitted)(near()), d.Int32N(900), d.Int32N(900))) },
		func() {
			c.do("look up a time", listOffsets(partition{topic, d.Int32N(partitions), origin + d.Int64N(260)}))
		},
		func() {
			c.do("look up an end", listOffsets(partition{topic, d.Int32N(partitions), pick[int64](d, latest, earliest)}))
		},
		func() {
			if p := near(); d.oneIn(3) {
				c.do("delete records", deleteRecords(partition{topic, p.index, p.at / 2}))
			}
		},
		func() { c.do("the producers", describeProducers(near())) },
	)
}

func randomAdmin(c *client, d dice) {
	c.since(kmsg.Metadata, 4)
	c.since(kmsg.OffsetFetch, 2)
	topic := func() string { return c.name(pick(d, "a", "b")) }
	group := func() string { return c.name(pick(d, "g", "h")) }
	place := func() partition { return partition{topic(), d.Int32N(3), d.Int64N(100)} }
	configs := func() []string {
		return some(d, fmt.Sprint("segment.ms=", pick(d, 0, 60_000, 70_000, 80_000)), "cleanup.policy="+pick(d, "compact", "delete", "compact,delete"))
	}
	create := func() { c.do("create", createTopics(newTopic(topic(), 1+d.Int32N(2), configs()...))) }
	commit := func() { c.do("commit", offsetCommit(group(), place())) }
	c.createTopic("a", 2)
	c.createTopic("b", 1)
	d.play(50, create, create, commit, commit, commit,
		func() { c.do("delete", deleteTopics(topic())) },
		func() { c.do("grow", createPartitions(topic(), 1+d.Int32N(3))) },
		func() { c.do("replace configs", alterConfigs(topic(), configs()...)) },
		func() {
			c.do("change configs", changeConfigs(topic(), pick(d, setConfig, deleteConfig, appendConfig, subtractConfig), configs()...))
		},
		func() {
			c.do("describe configs", edit(describeConfigs(topic(), "segment.ms", "cleanup.policy"), withSynonyms))
		},
		func() { c.do("describe", metadata(topic())) },
		func() { c.do("produce", produce(topic(), d.Int32N(3), newBatch(0, "k=v"))) },
		func() { c.do("delete records", deleteRecords(partition{topic(), d.Int32N(3), latest})) },
		func() { c.do("read an offset", offsetFetch(group(), place())) },
		func() { c.do("read all offsets", offsetFetch(group())) },
		func() { c.do("delete an offset", offsetDelete(group(), place())) },
		func() { c.do("delete a group", deleteGroups(group())) },
		func() { c.list("list groups", &kmsg.ListGroupsRequest{}) },
	)
}

func randomSession(c *client, d dice) {
	const partitions = 4
	topic := c.createTopic("t", partitions+1)
	if d.oneIn(2) { // A session has either names or ids.
		c.upTo(kmsg.Fetch, 12)
	} else {
		c.since(kmsg.Fetch, 13)
	}
	// All batches have one size, so that limits fall between them. The last partition keeps the session alive.
	record := newBatch(0, "a")
	size := int32(len(record.seal()))
	s := c.openSession(fetch(partition{topic, partitions, 0}))
	var ends [partitions]int64
	write := func() {
		index := d.Int32N(partitions)
		c.do("produce", produce(topic, index, record))
		ends[index]++
	}
	read := func() {
		var moved []partition
		var forgotten []int32
		for index := range int32(partitions) {
			switch d.IntN(8) {
			case 0, 1:
				moved = append(moved, partition{topic, index, max(0, ends[index]+pick[int64](d, 0, 0, 0, -1, -2, 1))})
			case 2:
				forgotten = append(forgotten, index)
			}
		}
		s.next("fetch", forgetting(limited(fetch(moved...), size*pick[int32](d, 1, 2, 99), size*pick[int32](d, 1, 99)), topic, forgotten...))
	}
	d.play(60, write, read, read)
	s.close()
}

// randomClassic changes a group's members at random, and probes it in each phase of each rebalance.
// The first member stays, because Kafka would draw the next leader from a hash table.
func randomClassic(c *client, d dice) {
	topic, group := c.createTopic("t", 1), c.name("g")
	members := []*member{c.member(group, "leader", topic)}
	members[0].joinAlone()
	known := slices.Clone(members)
	someone := func() *member {
		return pick(d, known...).like(func(m *member) { m.generation += pick[int32](d, 0, 0, 0, -1, 1) })
	}
	probe := func() {
		d.play(3,
			func() { c.do("a heartbeat", someone().heartbeat()) },
			func() { c.do("a commit", someone().commit(partition{topic, 0, d.Int64N(100)})) },
			func() { c.do("the offset", offsetFetch(group, partition{topic, 0, 0})) },
			func() { c.do("describe", describeGroups(group)) })
	}
	for round := range 6 {
		joining := map[*member]*call{}
		if i := d.IntN(len(members)); i > 0 && d.oneIn(2) {
			c.do("leave", members[i].leave())
			members = slices.Delete(members, i, i+1)
		} else {
			m := c.member(group, fmt.Sprint("m", round), topic)
			members, joining[m] = append(members, m), m.startJoin()
		}
		c.awaitGroup(group, "PreparingRebalance", len(members))
		probe()
		for _, m := range members {
			if joining[m] == nil {
				joining[m] = m.startJoin()
			}
		}
		for _, m := range members {
			m.finishJoin(joining[m])
		}
		known = append(known, members[len(members)-1])
		probe()
		c.do("the leader assigns", members[0].sync(some(d, members...)...))
		c.do("a sync", someone().sync())
		probe()
	}
}

func randomConsumers(c *client, d dice) {
	c.since(kmsg.OffsetCommit, 9)
	topics, group := []string{c.createTopic("x", 3), c.createTopic("y", 2)}, c.name("g")
	members := []*consumer{c.consumer(group, "a", topics...), c.consumer(group, "b", topics...), c.consumer(group, "c", topics[0])}
	members[0].join()
	present := func(act func(*consumer)) func() {
		return func() {
			if m := pick(d, members...); m.epoch > 0 {
				act(m)
			} else {
				m.join()
			}
		}
	}
	beat, acknowledge := present((*consumer).beat), present((*consumer).acknowledge)
	d.play(80, beat, beat, acknowledge, acknowledge, acknowledge,
		present((*consumer).leave),
		present(func(m *consumer) { m.subscribe(some(d, topics...)...) }),
		present(func(m *consumer) { m.send("another epoch", m.owning(max(1, m.epoch+pick[int32](d, -2, -1, 1)))) }),
		present(func(m *consumer) {
			c.do("commit", m.commit(m.epoch+pick[int32](d, 0, -1, 1), partition{pick(d, topics...), d.Int32N(2), d.Int64N(100)}))
		}),
		func() { c.do("describe", describeConsumers(group)) },
	)
}

// randomTransactions interleaves two producers, and lets earlier states of each speak up again.
func randomTransactions(c *client, d dice) {
	c.since(kmsg.OffsetFetch, 7)
	c.since(kmsg.ListOffsets, 2)
	topic, group := c.createTopic("t", 2), c.name("g")
	producers := []*transactor{c.transactor("p"), c.transactor("q")}
	var past []*transactor
	for index := range int32(2) {
		c.do("a plain batch", produce(topic, index, newBatch(0, "first")))
	}
	someone := func() *transactor {
		p := pick(d, producers...)
		past = append(past, p)
		if d.oneIn(6) {
			p = pick(d, past...)
		}
		past[len(past)-1] = p.like(func(p *transactor) {
			// Once Kafka has refused an old sequence outside a transaction, it refuses the right one of that epoch too.
			if p.implicit() {
				p.sequences = maps.Clone(p.sequences)
			}
		})
		return p
	}
	write := func() { someone().write(topic, d.Int32N(2), "v") }
	end := func() { someone().end("end", d.oneIn(2)) }
	d.play(70, write, write, write, write, end, end, end,
		func() { someone().produce("a write alone", topic, d.Int32N(2), "v") },
		func() {
			p := someone()
			p.addGroup(group)
			c.doUntil("send offsets", p.offsetsRequest(outside(group), partition{topic, d.Int32N(2), d.Int64N(100)}), settled)
		},
		func() {
			if p := pick(d, producers...); d.oneIn(2) {
				p.init()
			}
		},
		func() { pick(d, producers...).describe() },
		func() { c.do("read committed", fetchCommitted(partition{topic, d.Int32N(2), d.Int64N(4)})) },
		func() { c.do("the stable end", listCommitted(partition{topic, d.Int32N(2), latest})) },
		func() {
			c.do("read offsets", edit(offsetFetch(group), func(r *kmsg.OffsetFetchRequest) { r.RequireStable = d.oneIn(2) }))
		},
	)
	c.inspect(topic, 0)
	c.inspect(topic, 1)
}
