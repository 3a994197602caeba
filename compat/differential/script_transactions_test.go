//go:build realtools

package differential

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var transactionScripts = slices.Concat(
	inBothProtocols("commit", commitAndAbort),
	inBothProtocols("isolation", isolateReaders),
	inBothProtocols("fencing", fenceProducers),
	inBothProtocols("late", refuseLateRequests),
	inBothProtocols("timeout", abortAtTimeout),
	inBothProtocols("offsets", commitOffsetsInTransactions),
	inBothProtocols("members", checkMembersInTransactions),
	[]script{
		{"txn-init", initTransactionalIDs},
		{"txn-add", addToTransactions},
		{"txn-listing", listTransactions},
		{"txn-markers", abortAsOperator},
	})

// The last versions before those of KIP-890's second part.
var lastExplicit = map[kmsg.Key]int16{kmsg.Produce: 11, kmsg.EndTxn: 4, kmsg.TxnOffsetCommit: 4}

// useProtocol picks a protocol. In the implicit one a write adds its partition, and each end raises the epoch.
func (c *client) useProtocol(implicit bool) {
	c.upTo(kmsg.AddPartitionsToTxn, 3) // Later versions are for brokers.
	for key, last := range lastExplicit {
		if implicit {
			c.since(key, last+1)
		} else {
			c.upTo(key, last)
		}
	}
}

func inBothProtocols(name string, play func(*client)) []script {
	return []script{
		{"txn1-" + name, func(c *client) { c.useProtocol(false); play(c) }},
		{"txn2-" + name, func(c *client) { c.useProtocol(true); play(c) }},
	}
}

// settled reports a reply that does not just ask to be tried again.
func settled(reply kmsg.Response) bool {
	return !slices.ContainsFunc(errorCodes(reply), func(code int16) bool {
		return code == kerr.ConcurrentTransactions.Code || code == kerr.CoordinatorLoadInProgress.Code
	})
}

// transactor is a transactional producer.
type transactor struct {
	c             *client
	name          string
	id            int64
	epoch         int16
	timeoutMillis int32
	sequences     map[partition]int32
}

func (c *client) transactor(short string) *transactor {
	p := &transactor{c: c, name: c.name(short), timeoutMillis: 600_000}
	p.init()
	return p
}

func (p *transactor) implicit() bool { return p.c.version(kmsg.EndTxn) > lastExplicit[kmsg.EndTxn] }

// like returns a copy of the producer with a change.
func (p *transactor) like(change func(*transactor)) *transactor { return edit(new(*p), change) }

func (p *transactor) initRequest(id int64, epoch int16) *kmsg.InitProducerIDRequest {
	return &kmsg.InitProducerIDRequest{TransactionalID: &p.name, TransactionTimeoutMillis: p.timeoutMillis, ProducerID: id, ProducerEpoch: epoch}
}

func (p *transactor) init() { p.initFrom("init", -1, -1) }

func (p *transactor) initFrom(step string, id int64, epoch int16) {
	if reply := p.c.doUntil(step, p.initRequest(id, epoch), settled).(*kmsg.InitProducerIDResponse); reply.ErrorCode == 0 {
		p.id, p.epoch, p.sequences = reply.ProducerID, reply.ProducerEpoch, map[partition]int32{}
	}
}

func (p *transactor) addRequest(partitions ...partition) *kmsg.AddPartitionsToTxnRequest {
	req := &kmsg.AddPartitionsToTxnRequest{TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch}
	eachTopic(partitions, func(topic string, run []partition) {
		req.Topics = append(req.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: topic, Partitions: indexes(run)})
	})
	return req
}

func (p *transactor) produceRequest(topic string, index int32, values ...string) *kmsg.ProduceRequest {
	b := newBatch(0, values...).from(p.id, p.epoch, p.sequences[partition{topic, index, 0}])
	b.Attributes = transactionalBit
	return edit(produce(topic, index, b), func(r *kmsg.ProduceRequest) { r.TransactionID = &p.name })
}

// produce sends a batch without adding its partition.
func (p *transactor) produce(step, topic string, index int32, values ...string) {
	if reply := p.c.doUntil(step, p.produceRequest(topic, index, values...), settled); !outcomeOf(reply).failed {
		p.sequences[partition{topic, index, 0}] += int32(len(values))
	}
}

// write sends a batch as the protocol asks.
func (p *transactor) write(topic string, index int32, values ...string) {
	if !p.implicit() {
		p.c.doUntil("add a partition", p.addRequest(partition{topic, index, 0}), settled)
	}
	p.produce("write", topic, index, values...)
}

func (p *transactor) endRequest(commit bool) *kmsg.EndTxnRequest {
	return &kmsg.EndTxnRequest{TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Commit: commit}
}

func (p *transactor) end(step string, commit bool) {
	if reply := p.c.do(step, p.endRequest(commit)).(*kmsg.EndTxnResponse); reply.ErrorCode == 0 && reply.Version > lastExplicit[kmsg.EndTxn] {
		p.id, p.epoch, p.sequences = reply.ProducerID, reply.ProducerEpoch, map[partition]int32{}
	}
}

func (p *transactor) commit()   { p.end("commit", true) }
func (p *transactor) abort()    { p.end("abort", false) }
func (p *transactor) describe() { p.c.do("describe the transaction", describeTransactions(p.name)) }

func (p *transactor) addGroupRequest(group string) *kmsg.AddOffsetsToTxnRequest {
	return &kmsg.AddOffsetsToTxnRequest{TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Group: group}
}

func (p *transactor) addGroup(group string) {
	if !p.implicit() {
		p.c.doUntil("add a group", p.addGroupRequest(group), settled)
	}
}

// offsetsRequest commits for a member, which has only a group if the offsets come from outside.
func (p *transactor) offsetsRequest(m *member, offsets ...partition) *kmsg.TxnOffsetCommitRequest {
	req := &kmsg.TxnOffsetCommitRequest{
		TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch,
		Group: m.group, Generation: m.generation, MemberID: m.id, InstanceID: m.instance,
	}
	eachTopic(offsets, func(topic string, run []partition) {
		item := kmsg.TxnOffsetCommitRequestTopic{Topic: topic}
		for _, o := range run {
			item.Partitions = append(item.Partitions, kmsg.TxnOffsetCommitRequestTopicPartition{Partition: o.index, Offset: o.at, LeaderEpoch: -1})
		}
		req.Topics = append(req.Topics, item)
	})
	return req
}

func outside(group string) *member { return &member{group: group, generation: -1} }

// inspect reads a partition at both isolation levels.
func (c *client) inspect(topic string, index int32) {
	c.do("read all", fetch(partition{topic, index, 0}))
	c.do("read committed", fetchCommitted(partition{topic, index, 0}))
	c.do("the producers", describeProducers(partition{topic, index, 0}))
}

func commitAndAbort(c *client) {
	topic, p := c.createTopic("t", 2), c.transactor("p")
	p.describe()
	p.write(topic, 0, "a", "b")
	retry := p.produceRequest(topic, 0, "c")
	p.produce("write more", topic, 0, "c")
	c.do("a retry", retry)
	p.write(topic, 1, "d")
	p.describe()
	c.inspect(topic, 0)
	ended := *p
	p.commit()
	c.do("commit again", ended.endRequest(true))
	c.do("abort what was committed", ended.endRequest(false))
	p.describe()
	c.inspect(topic, 0)

	p.write(topic, 1, "e")
	c.do("a gap", p.like(func(p *transactor) { p.sequences = map[partition]int32{{topic, 1, 0}: 9} }).produceRequest(topic, 1, "f"))
	c.do("a plain batch inside a transaction", produce(topic, 1, newBatch(0, "f").from(p.id, p.epoch, p.sequences[partition{topic, 1, 0}])))
	p.produce("a missing partition", topic, 2, "f")
	ended = *p
	p.abort()
	c.do("abort again", ended.endRequest(false))
	c.do("commit what was aborted", ended.endRequest(true))
	p.describe()
	c.inspect(topic, 1)
	p.end("commit nothing", true)
	p.end("abort nothing", false)
	p.describe()

	doomed := c.createTopic("doomed", 1)
	p.write(doomed, 0, "g")
	p.write(topic, 0, "h")
	c.do("delete a topic of the transaction", deleteTopics(doomed))
	p.commit()
	p.describe()
	c.inspect(topic, 0)
}

func isolateReaders(c *client) {
	c.since(kmsg.ListOffsets, 2)
	topic, p, q := c.createTopic("t", 1), c.transactor("p"), c.transactor("q")
	ends := func() {
		c.do("the end", listOffsets(partition{topic, 0, latest}))
		c.do("the stable end", listCommitted(partition{topic, 0, latest}))
		c.do("a time among committed records", listCommitted(partition{topic, 0, origin + 100}))
		c.do("read committed", fetchCommitted(partition{topic, 0, 0}))
	}
	c.do("a plain batch", produce(topic, 0, newBatch(0, "0")))
	p.write(topic, 0, "1")
	q.write(topic, 0, "2")
	c.do("a plain batch", produce(topic, 0, newBatch(100, "3")))
	ends()
	c.do("read committed above the stable end", fetchCommitted(partition{topic, 0, 3}))
	q.abort()
	q.write(topic, 0, "5")
	ends()
	waiting := c.start(patiently(fetchCommitted(partition{topic, 0, 1}), 1))
	p.abort()
	waiting.finish("woken by a marker")
	ends()
	q.commit()
	ends()
	for offset := range int64(9) {
		c.do("one batch, with what was aborted around it", limited(fetchCommitted(partition{topic, 0, offset}), 1, 1))
	}
	p.write(topic, 0, "8", "9")
	c.do("delete into an open transaction", deleteRecords(partition{topic, 0, 9}))
	c.do("read committed after that", fetchCommitted(partition{topic, 0, 9}))
	p.abort()
	c.do("read what was aborted before the start", fetchCommitted(partition{topic, 0, 9}))
}

// tryEverything sends each request of a transaction for a producer that should have no say.
func (p *transactor) tryEverything(who, topic string) {
	c, group := p.c, p.c.name("g")
	c.do(who+" adds a partition", p.addRequest(partition{topic, 0, 0}))
	c.do(who+" writes where it wrote", p.produceRequest(topic, 0, "x"))
	c.do(who+" writes elsewhere", p.produceRequest(topic, 1, "x"))
	c.do(who+" adds a group", p.addGroupRequest(group))
	c.do(who+" commits offsets", p.offsetsRequest(outside(group), partition{topic, 0, 1}))
	c.do(who+" commits", p.endRequest(true))
	c.do(who+" aborts", p.endRequest(false))
}

func fenceProducers(c *client) {
	topic, zombie := c.createTopic("t", 2), c.transactor("p")
	zombie.write(topic, 0, "a")
	p := c.transactor("p")
	p.describe()
	c.inspect(topic, 0)
	zombie.tryEverything("the zombie", topic)
	p.write(topic, 0, "b")
	zombie.tryEverything("in the next transaction, the zombie", topic)
	p.like(func(p *transactor) { p.epoch++ }).tryEverything("a future epoch", topic)
	p.like(func(p *transactor) { p.id = strangerID }).tryEverything("another producer id", topic)
	p.like(func(p *transactor) { p.name, p.id = c.name("unknown"), strangerID }).tryEverything("an unknown transactional id", topic)
	p.commit()
	c.inspect(topic, 0)
	c.inspect(topic, 1)
	c.since(kmsg.InitProducerID, 3)
	c.do("the zombie asks for an epoch", zombie.initRequest(zombie.id, zombie.epoch))
	p.write(topic, 0, "c")
	c.do("the zombie asks for an epoch during a transaction", zombie.initRequest(zombie.id, zombie.epoch))
}

// refuseLateRequests delivers requests of a transaction after its end.
func refuseLateRequests(c *client) {
	topic, p := c.createTopic("t", 4), c.transactor("p")
	first := p.produceRequest(topic, 0, "a")
	p.write(topic, 0, "a")
	late := *p
	lateWrite := late.produceRequest(topic, 0, "b")
	p.commit()
	c.do("a late retry", first)
	c.do("a late write", lateWrite)
	c.do("a late write elsewhere", late.produceRequest(topic, 1, "b"))
	c.do("late offsets", late.offsetsRequest(outside(c.name("g")), partition{topic, 0, 1}))
	p.describe()
	p.write(topic, 2, "c")
	c.do("a late write during the next", lateWrite)
	c.do("a late commit during the next", late.endRequest(true))
	p.describe()
	p.abort()
	p.like(func(p *transactor) { p.sequences = map[partition]int32{{topic, 3, 0}: 5} }).write(topic, 3, "in mid-sequence")
	p.describe()
	for index := range int32(4) {
		c.inspect(topic, index)
	}
}

func abortAtTimeout(c *client) {
	topic, p := c.createTopic("t", 2), &transactor{c: c, name: c.name("p"), timeoutMillis: 1}
	p.init()
	if p.implicit() {
		// The timeout may come between adding and writing, so the reply is a matter of chance.
		c.quietly(p.offsetsRequest(outside(c.name("g")), partition{topic, 0, 1}))
	} else {
		c.do("add a partition", p.addRequest(partition{topic, 0, 0}))
	}
	c.awaitTransaction(p.name, func(state string) bool { return state == "CompleteAbort" })
	p.describe()
	c.inspect(topic, 0)
	p.tryEverything("the expired producer", topic)
	c.since(kmsg.InitProducerID, 3)
	p.timeoutMillis = 600_000
	p.initFrom("it asks for an epoch", p.id, p.epoch)
	p.describe()
}

func commitOffsetsInTransactions(c *client) {
	topic, p, q, group := c.createTopic("t", 3), c.transactor("p"), c.transactor("q"), c.name("g")
	read := func() {
		all := []partition{{topic, 0, 0}, {topic, 1, 0}, {topic, 2, 0}}
		c.do("read offsets", offsetFetch(group, all...))
		c.section(func() {
			c.since(kmsg.OffsetFetch, 7)
			c.do("read stable offsets", edit(offsetFetch(group, all...), func(r *kmsg.OffsetFetchRequest) { r.RequireStable = true }))
			c.do("read all stable offsets", edit(offsetFetch(group), func(r *kmsg.OffsetFetchRequest) { r.RequireStable = true }))
		})
	}
	send := func(p *transactor, offsets ...partition) {
		p.addGroup(group)
		c.doUntil("send offsets", p.offsetsRequest(outside(group), offsets...), settled)
	}
	c.do("a plain commit", offsetCommit(group, partition{topic, 0, 1}, partition{topic, 2, 1}))
	send(p, partition{topic, 0, 2}, partition{topic, 1, 2}, partition{topic, 7, 2}, partition{c.name("missing"), 0, 2})
	c.do("describe a transaction with offsets", describeTransactions(p.name))
	read()
	p.abort()
	read()
	send(p, partition{topic, 0, 3}, partition{topic, 1, 3}, partition{topic, 2, 3})
	send(q, partition{topic, 1, 4})
	c.do("a plain commit in between", offsetCommit(group, partition{topic, 0, 5}))
	q.commit()
	read()
	p.commit()
	read()
	send(p, partition{topic, 0, 6}, partition{topic, 1, 6})
	c.do("delete a pending offset", offsetDelete(group, partition{topic, 1, 0}))
	p.commit()
	read()
	send(p, partition{topic, 0, 7})
	p.init()
	read()
	send(p, partition{topic, 0, 8})
	c.do("delete the group", deleteGroups(group))
	p.commit()
	read()
}

func checkMembersInTransactions(c *client) {
	c.since(kmsg.TxnOffsetCommit, 3)
	c.since(kmsg.JoinGroup, 5)
	topic, p := c.createTopic("t", 1), c.transactor("p")
	try := func(kind string, m *member) {
		p.addGroup(m.group)
		for _, tc := range []struct {
			step   string
			change func(*member)
		}{
			{"as it is", func(*member) {}},
			{"a generation ahead", func(m *member) { m.generation++ }},
			{"a generation behind", func(m *member) { m.generation-- }},
			{"no generation", func(m *member) { m.generation = -1 }},
			{"a stranger", func(m *member) { m.id, m.instance = "stranger", nil }},
			{"another's instance", func(m *member) { m.id = "stranger" }},
			{"from outside", func(m *member) { m.id, m.instance, m.generation = "", nil, -1 }},
		} {
			c.doUntil(kind+", "+tc.step, p.offsetsRequest(m.like(tc.change), partition{topic, 0, int64(len(c.exchanges))}), settled)
		}
		p.commit()
		c.do("read the offset", offsetFetch(m.group, partition{topic, 0, 0}))
	}
	try("a missing group", &member{group: c.name("missing"), id: "a", generation: 2})
	old := c.member(c.name("classic"), "a", topic)
	old.instance = new("host-a")
	old.join()
	try("a classic member before its sync", old)
	fresh := c.consumer(c.name("consumer"), "a", topic)
	fresh.instance = new("host-a")
	fresh.join()
	try("a consumer", &member{group: fresh.group, id: fresh.id, instance: fresh.instance, generation: fresh.epoch})
}

func initTransactionalIDs(c *client) {
	c.useProtocol(false)
	topic, p := c.createTopic("t", 1), c.transactor("p")
	p.init()
	p.end("commit before any transaction", true)
	p.end("abort before any transaction", false)
	c.do("an empty id", p.like(func(p *transactor) { p.name = "" }).initRequest(-1, -1))
	for _, millis := range []int32{0, -1, 900_001, 900_000} {
		c.do("a timeout", p.like(func(p *transactor) { p.name, p.timeoutMillis = c.name("timed"), millis }).initRequest(-1, -1))
	}
	c.since(kmsg.InitProducerID, 3)
	before := *p
	p.initFrom("raise its own epoch", p.id, p.epoch)
	c.do("a retry of that", p.initRequest(before.id, before.epoch))
	c.do("an older epoch", p.initRequest(before.id, before.epoch-1))
	c.do("a future epoch", p.initRequest(p.id, p.epoch+1))
	c.do("another producer id", p.initRequest(strangerID, p.epoch))
	c.do("an id without an epoch", p.initRequest(p.id, -1))
	c.do("an epoch for an unknown transactional id", p.like(func(p *transactor) { p.name = c.name("unknown") }).initRequest(strangerID, 3))
	p.write(topic, 0, "a")
	p.initFrom("raise its own epoch in a transaction", p.id, p.epoch)
	p.describe()
	c.inspect(topic, 0)
}

func addToTransactions(c *client) {
	c.useProtocol(false)
	topic, p := c.createTopic("t", 3), c.transactor("p")
	p.produce("a write before any transaction", topic, 0, "a")
	c.do("offsets before any transaction", p.offsetsRequest(outside(c.name("g")), partition{topic, 0, 1}))
	c.do("good and missing partitions", p.addRequest(partition{topic, 0, 0}, partition{topic, 7, 0}, partition{c.name("missing"), 0, 0}))
	p.describe()
	c.do("an empty id", p.like(func(p *transactor) { p.name = "" }).addRequest(partition{topic, 0, 0}))
	c.do("an empty id", p.like(func(p *transactor) { p.name = "" }).addGroupRequest(c.name("g")))
	c.do("an empty id", p.like(func(p *transactor) { p.name = "" }).endRequest(true))
	c.do("add, one twice", p.addRequest(partition{topic, 1, 0}, partition{topic, 0, 0}, partition{topic, 1, 0}))
	c.do("add again", p.addRequest(partition{topic, 0, 0}))
	p.produce("a write to another partition", topic, 2, "a")
	c.do("offsets of a group that was not added", p.offsetsRequest(outside(c.name("g")), partition{topic, 0, 1}))
	p.describe()
	p.commit()
	c.inspect(topic, 0)
	c.do("add nothing", p.addRequest())
	p.describe()
}

func listTransactions(c *client) {
	c.useProtocol(false)
	topic, idle, open, done := c.createTopic("t", 1), c.transactor("idle"), c.transactor("open"), c.transactor("done")
	open.write(topic, 0, "a")
	done.write(topic, 0, "b")
	done.commit()
	list := func(step string, filter func(*kmsg.ListTransactionsRequest)) {
		c.list(step, edit(kmsg.NewPtrListTransactionsRequest(), filter))
	}
	type request = kmsg.ListTransactionsRequest
	list("all", func(*request) {})
	list("by state", func(r *request) { r.StateFilters = []string{"Ongoing", "Empty", "ongoing"} })
	list("by an unknown state", func(r *request) { r.StateFilters = []string{"Resting"} })
	list("by producer", func(r *request) { r.ProducerIDFilters = []int64{idle.id, done.id, strangerID} })
	list("by duration", func(r *request) { r.DurationFilterMillis = 3_600_000 })
	list("by pattern", func(r *request) { r.TransactionalIDPattern = new(c.name("(open|do)")) })
	list("by an empty pattern", func(r *request) { r.TransactionalIDPattern = new("") })
	list("by a bad pattern", func(r *request) { r.TransactionalIDPattern = new("[") })
	c.do("several", describeTransactions(open.name, c.name("missing"), "", idle.name, open.name))
}

// abortAsOperator does what `kafka-transactions abort` does.
func abortAsOperator(c *client) {
	c.useProtocol(false)
	topic, p := c.createTopic("t", 1), c.transactor("p")
	abort := func(topic string, index int32, epoch int16) kmsg.Request {
		return &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
			ProducerID: p.id, ProducerEpoch: epoch,
			Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: topic, Partitions: []int32{index}}},
		}}}
	}
	p.init()
	p.write(topic, 0, "a")
	c.do("a missing partition", abort(topic, 1, p.epoch))
	c.do("a missing topic", abort(c.name("missing"), 0, p.epoch))
	c.do("an older epoch", abort(topic, 0, p.epoch-1))
	c.do("the stable end", listCommitted(partition{topic, 0, latest}))
	c.do("abort", abort(topic, 0, p.epoch))
	c.since(kmsg.ListOffsets, 2)
	c.doUntil("the stable end moves", listCommitted(partition{topic, 0, latest}), func(reply kmsg.Response) bool {
		return reply.(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0].Offset > 0
	})
}
