//go:build realtools

package differential

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var consumerScripts = []script{
	{"consumer-rebalance", rebalanceConsumers},
	{"consumer-refusals", refuseConsumers},
	{"consumer-uniform", assignUniformly},
	{"consumer-topics", followTopics},
	{"consumer-regex", subscribeByRegex},
	{"consumer-static", returnStaticConsumer},
	{"consumer-offsets", commitAsConsumer},
	{"consumer-migration", migrateFromClassic},
	{"consumer-takeover", takeOverEmptyGroups},
}

// Member epochs with a meaning of their own.
const (
	joinEpoch        = 0
	leaveEpoch       = -1
	staticLeaveEpoch = -2
)

type heartbeat = kmsg.ConsumerGroupHeartbeatRequest

// consumer is a client of the group protocol of KIP-848.
type consumer struct {
	c         *client
	group, id string
	instance  *string
	assignor  *string
	topics    []string
	regex     *string
	epoch     int32
	assigned  []kmsg.ConsumerGroupHeartbeatRequestTopic
}

// consumer asks for the range assignor, whose result is defined. Many results are uniform.
func (c *client) consumer(group, id string, topics ...string) *consumer {
	return &consumer{c: c, group: group, id: id, assignor: new("range"), topics: append([]string{}, topics...)}
}

// bare is a heartbeat that says that nothing has changed.
func (m *consumer) bare(epoch int32) *heartbeat {
	return &heartbeat{Group: m.group, MemberID: m.id, MemberEpoch: epoch, InstanceID: m.instance, RebalanceTimeoutMillis: -1}
}

func (m *consumer) joinRequest() *heartbeat {
	req := m.bare(joinEpoch)
	req.RebalanceTimeoutMillis, req.ServerAssignor, req.Topics = sessionMillis, m.assignor, []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	req.SubscribedTopicNames, req.SubscribedTopicRegex = m.topics, m.regex
	return req
}

// owning is a heartbeat that acknowledges the last assignment.
func (m *consumer) owning(epoch int32) *heartbeat {
	req := m.bare(epoch)
	req.Topics = append([]kmsg.ConsumerGroupHeartbeatRequestTopic{}, m.assigned...)
	return req
}

func (m *consumer) adopt(response kmsg.Response) {
	reply := response.(*kmsg.ConsumerGroupHeartbeatResponse)
	if reply.ErrorCode != 0 {
		return
	}
	m.epoch = reply.MemberEpoch
	if reply.MemberID != nil {
		m.id = *reply.MemberID
	}
	if reply.Assignment != nil {
		m.assigned = nil
		for _, topic := range reply.Assignment.Topics {
			m.assigned = append(m.assigned, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: topic.TopicID, Partitions: slices.Sorted(slices.Values(topic.Partitions))})
		}
	}
}

func (m *consumer) send(step string, req *heartbeat) { m.adopt(m.c.do(step, req)) }

func (m *consumer) join()        { m.send("join", m.joinRequest()) }
func (m *consumer) beat()        { m.send("a heartbeat", m.bare(m.epoch)) }
func (m *consumer) acknowledge() { m.send("acknowledge", m.owning(m.epoch)) }
func (m *consumer) leave()       { m.send("leave", m.bare(leaveEpoch)) }

func (m *consumer) subscribe(topics ...string) {
	m.topics = append([]string{}, topics...)
	m.send("subscribe", edit(m.bare(m.epoch), func(r *heartbeat) { r.SubscribedTopicNames = m.topics }))
}

// awaitAssignment sends heartbeats until one brings an assignment.
func (m *consumer) awaitAssignment() {
	m.adopt(m.c.doUntil("a new assignment", m.bare(m.epoch), func(reply kmsg.Response) bool {
		return outcomeOf(reply).failed || reply.(*kmsg.ConsumerGroupHeartbeatResponse).Assignment != nil
	}))
}

func (m *consumer) commit(epoch int32, offsets ...partition) *kmsg.OffsetCommitRequest {
	return (&member{group: m.group, id: m.id, instance: m.instance, generation: epoch}).commit(offsets...)
}

func describeConsumers(groups ...string) *kmsg.ConsumerGroupDescribeRequest {
	return &kmsg.ConsumerGroupDescribeRequest{Groups: groups}
}

// converge gives the members enough turns to revoke, and then to take, what has moved.
func converge(members ...*consumer) {
	for range 2 {
		for _, m := range members {
			m.beat()
			m.acknowledge()
		}
	}
	members[0].c.do("describe", describeConsumers(members[0].group))
}

func rebalanceConsumers(c *client) {
	topic, group := c.createTopic("t", 3), c.name("g")
	a, b := c.consumer(group, "a", topic), c.consumer(group, "b", topic)
	look := func() {
		c.do("describe", describeConsumers(group))
		c.list("list", &kmsg.ListGroupsRequest{})
	}
	a.send("join from a rack", edit(a.joinRequest(), func(r *heartbeat) { r.RackID = new("east") }))
	look()
	a.acknowledge()
	a.beat()
	b.join()
	look()
	holding := a.owning(a.epoch)
	a.beat()
	a.send("a still holds all", holding)
	b.beat()
	look()
	a.acknowledge()
	a.send("a missed the reply", a.owning(a.epoch-1))
	b.beat()
	b.acknowledge()
	a.send("all fields again", edit(a.joinRequest(), func(r *heartbeat) { r.MemberEpoch, r.Topics = a.epoch, a.assigned }))
	c.do("with operations", &kmsg.ConsumerGroupDescribeRequest{Groups: []string{group, c.name("missing")}, IncludeAuthorizedOperations: true})
	c.do("describe as classic", describeGroups(group))
	c.list("by type and state", &kmsg.ListGroupsRequest{TypesFilter: []string{"Consumer"}, StatesFilter: []string{"stable"}})
	c.do("delete a live group", deleteGroups(group))
	b.join() // As after being fenced.
	a.leave()
	look()
	converge(b)
	b.leave()
	look()
	c.do("delete the group", deleteGroups(group))
	look()
}

func refuseConsumers(c *client) {
	topic, group := c.createTopic("t", 2), c.name("g")
	a := c.consumer(group, "a", topic)
	c.do("a heartbeat to a missing group", a.bare(1))
	c.do("a leave from a missing group", a.bare(leaveEpoch))
	for _, tc := range []struct {
		step   string
		change func(*heartbeat)
	}{
		{"no group", func(r *heartbeat) { r.Group = "" }},
		{"a blank group", func(r *heartbeat) { r.Group = " " }},
		{"an empty instance id", func(r *heartbeat) { r.InstanceID = new("") }},
		{"an empty rack", func(r *heartbeat) { r.RackID = new("") }},
		{"no rebalance timeout", func(r *heartbeat) { r.RebalanceTimeoutMillis = -1 }},
		{"no subscription", func(r *heartbeat) { r.SubscribedTopicNames = nil }},
		{"null partitions", func(r *heartbeat) { r.Topics = nil }},
		{"owned partitions", func(r *heartbeat) {
			r.Topics = append(r.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: c.topicID(topic), Partitions: []int32{0}})
		}},
		{"an unknown assignor", func(r *heartbeat) { r.ServerAssignor = new("fair") }},
		{"a static leave without an instance", func(r *heartbeat) { r.MemberEpoch = staticLeaveEpoch }},
		{"an epoch below -2", func(r *heartbeat) { r.MemberEpoch = -3 }},
	} {
		c.do("a join with "+tc.step, edit(a.joinRequest(), tc.change))
	}
	c.do("none of that made a group", describeConsumers(group))
	c.do("describe no name", describeConsumers(""))
	a.join()
	a.acknowledge()
	c.do("a group twice", describeConsumers(group, group))
	stranger := c.consumer(group, "stranger")
	c.do("a stranger's heartbeat", stranger.bare(a.epoch))
	c.do("a stranger's leave", stranger.bare(leaveEpoch))
	c.do("a heartbeat without an id", c.consumer(group, "").bare(a.epoch))
	c.do("an epoch ahead", a.bare(a.epoch+1))
	before := *a
	a.subscribe(topic, c.createTopic("more", 1))
	c.do("the last epoch, without partitions", a.bare(before.epoch))
	c.do("the last epoch, with partitions that it has", before.owning(before.epoch))
	before.assigned = []kmsg.ConsumerGroupHeartbeatRequestTopic{{TopicID: c.topicID(topic), Partitions: []int32{7}}}
	c.do("the last epoch, with others", before.owning(before.epoch))
	c.do("a join without an id", c.consumer(c.name("unnamed"), "", topic).joinRequest())
}

// assignUniformly has subscriptions for which one assignment alone is even.
func assignUniformly(c *client) {
	x, y, group := c.createTopic("x", 2), c.createTopic("y", 2), c.name("g")
	a, b := c.consumer(group, "a", x, y), c.consumer(group, "b", y)
	a.assignor, b.assignor = nil, new("uniform")
	a.join()
	converge(a)
	b.join()
	converge(a, b)
	b.subscribe(x)
	converge(b, a)
	b.subscribe()
	converge(b, a)
}

func followTopics(c *client) {
	topic, group := c.createTopic("t", 1), c.name("g")
	a := c.consumer(group, "a", topic, c.name("later"))
	a.join()
	for _, change := range []kmsg.Request{
		createTopics(newTopic(c.name("later"), 2)), createPartitions(topic, 2), deleteTopics(topic), createTopics(newTopic(topic, 1)),
	} {
		a.acknowledge()
		c.do("change a topic", change)
		a.awaitAssignment()
		c.do("describe", describeConsumers(group))
	}
}

func subscribeByRegex(c *client) {
	c.since(kmsg.ConsumerGroupHeartbeat, 1)
	named := c.createTopic("named", 1)
	c.createTopic("log-a", 2)
	c.createTopic("log-a-old", 1)
	a := c.consumer(c.name("g"), "a", named)
	for _, bad := range []string{"[", `(?=x)`} {
		c.do("a bad expression", edit(a.joinRequest(), func(r *heartbeat) { r.SubscribedTopicRegex = &bad }))
	}
	a.regex = new(c.name("log-[a-z]"))
	// Kafka resolves an expression in the background, and counts that as a change of its own.
	a.adopt(c.quietly(a.joinRequest()))
	c.await("the matching topic", func() bool {
		a.adopt(c.quietly(a.owning(a.epoch)))
		return len(a.assigned) == 2
	})
	c.do("describe after an expression", describeConsumers(a.group))
	c.do("delete offsets", offsetDelete(a.group, partition{c.name("log-a"), 0, 0}, partition{c.name("log-a-old"), 0, 0}))
}

func returnStaticConsumer(c *client) {
	topic, group := c.createTopic("t", 2), c.name("g")
	a, b, successor := c.consumer(group, "a", topic), c.consumer(group, "b", topic), c.consumer(group, "a2", topic)
	a.instance, b.instance, successor.instance = new("host-a"), new("host-b"), new("host-a")
	a.join()
	b.join()
	converge(a, b)
	c.do("the instance is in use", successor.joinRequest())
	c.do("a heartbeat under its name", successor.bare(a.epoch))
	c.do("a leave under its name", successor.bare(staticLeaveEpoch))
	c.do("an unknown instance", edit(a.bare(a.epoch), func(r *heartbeat) { r.InstanceID = new("host-z") }))
	c.do("leave for a while without the instance, as franz-go does", edit(a.bare(staticLeaveEpoch), func(r *heartbeat) { r.InstanceID = nil }))
	c.do("leave for a while", a.bare(staticLeaveEpoch))
	c.do("describe", describeConsumers(group))
	c.do("a heartbeat after that", a.bare(a.epoch))
	b.beat()
	successor.join()
	c.do("the old id", a.bare(a.epoch))
	converge(successor, b)
	successor.leave()
	converge(b)
	c.since(kmsg.LeaveGroup, 3)
	c.do("remove by instance", (&member{group: group, instance: b.instance}).leave(&member{instance: new("host-z")}))
	c.do("describe", describeConsumers(group))
}

func commitAsConsumer(c *client) {
	topic, unread, group := c.createTopic("t", 1), c.createTopic("unread", 1), c.name("g")
	a, stranger := c.consumer(group, "a", topic), c.consumer(group, "stranger")
	a.join()
	first := a.epoch
	a.subscribe(topic, c.createTopic("more", 1))
	a.acknowledge()
	c.do("commit", a.commit(a.epoch, partition{topic, 0, 1}))
	c.since(kmsg.OffsetCommit, 9)
	c.since(kmsg.OffsetFetch, 9)
	c.do("commit, to a partition of another too", a.commit(a.epoch, partition{topic, 0, 2}, partition{unread, 0, 2}))
	c.do("an epoch ahead", a.commit(a.epoch+1, partition{topic, 0, 3}))
	c.do("an old epoch, in which it had the partition", a.commit(first, partition{topic, 0, 4}))
	c.do("an old epoch, in which it had not", a.commit(first, partition{c.name("more"), 0, 5}))
	c.do("an old epoch, and another's partition", a.commit(first, partition{topic, 0, 6}, partition{unread, 0, 6}))
	c.do("a stranger", stranger.commit(a.epoch, partition{topic, 0, 7}))
	c.do("from outside", offsetCommit(group, partition{topic, 0, 8}))
	c.do("to a missing group", c.consumer(c.name("missing"), "a").commit(1, partition{topic, 0, 9}))
	as := func(id string, epoch int32) kmsg.Request {
		return edit(offsetFetch(group), func(r *kmsg.OffsetFetchRequest) { r.Groups[0].MemberID, r.Groups[0].MemberEpoch = &id, epoch })
	}
	c.do("read as the member", as(a.id, a.epoch))
	c.do("read at an old epoch", as(a.id, first))
	c.do("read as a stranger", as(stranger.id, a.epoch))
	c.do("delete offsets", offsetDelete(group, partition{topic, 0, 0}, partition{unread, 0, 0}))
	a.leave()
	c.do("from outside, once it is empty", offsetCommit(group, partition{topic, 0, 10}))
	c.do("read from outside", offsetFetch(group))
}

// migrateFromClassic takes a live group to the new protocol and back.
func migrateFromClassic(c *client) {
	topic, group := c.createTopic("t", 2), c.name("g")
	c.since(kmsg.JoinGroup, 5)
	c.since(kmsg.SyncGroup, 3)
	old := c.member(group, "old")
	// The range assignor orders static members by instance, and others by an id that the broker draws.
	old.instance = new("host-a")
	owning := func(partitions ...int32) {
		subscription := kmsg.ConsumerMemberMetadata{Version: 1, Topics: []string{topic}}
		if len(partitions) > 0 {
			subscription.OwnedPartitions = []kmsg.ConsumerMemberMetadataOwnedPartition{{Topic: topic, Partitions: partitions}}
		}
		old.metadata = subscription.AppendTo(nil)
	}
	owning()
	old.join()
	all := kmsg.ConsumerMemberAssignment{Version: 1, Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: topic, Partitions: []int32{0, 1}}}}
	c.do("old assigns", edit(old.sync(old), func(r *kmsg.SyncGroupRequest) { r.GroupAssignment[0].MemberAssignment = all.AppendTo(nil) }))
	c.do("old commits", old.commit(partition{topic, 0, 1}))
	c.do("describe a classic group", describeConsumers(group))

	fresh := c.consumer(group, "fresh", topic)
	fresh.instance = new("host-b")
	fresh.join()
	look := func() {
		c.do("old's heartbeat", old.heartbeat())
		c.do("describe", describeConsumers(group))
		c.do("describe as classic", describeGroups(group))
		c.list("list", &kmsg.ListGroupsRequest{})
	}
	look()
	c.do("old commits before it rejoins", old.commit(partition{topic, 0, 2}))
	for _, owned := range [][]int32{{0, 1}, {0}} { // A cooperative client gives up a partition between two joins.
		owning(owned...)
		old.join()
		c.do("old syncs", old.sync())
		look()
	}
	converge(fresh)
	stale := old.like(func(m *member) { m.generation-- })
	c.do("a heartbeat of an old generation", stale.heartbeat())
	c.do("a sync of an old generation", stale.sync())
	c.do("a commit of a future generation", old.like(func(m *member) { m.generation++ }).commit(partition{topic, 0, 3}))
	c.do("a sync of another protocol", old.like(func(m *member) { m.protocols = []string{"sticky"} }).sync())
	c.do("a join with another protocol", old.like(func(m *member) { m.id, m.instance, m.protocols = "", nil, []string{"sticky"} }).joinRequest())
	c.do("a join of another type", old.like(func(m *member) { m.id, m.instance, m.kind = "", nil, "connect" }).joinRequest())
	c.do("a classic heartbeat for a new member", (&member{group: group, id: fresh.id, generation: fresh.epoch}).heartbeat())

	fresh.leave()
	look()
	old.joinAlone()
	c.do("the offset has lasted", offsetFetch(group, partition{topic, 0, 0}))
}

func takeOverEmptyGroups(c *client) {
	topic, group := c.createTopic("t", 1), c.name("g")
	c.do("commit", offsetCommit(group, partition{topic, 0, 1}))
	fresh, old := c.consumer(group, "fresh", topic), c.member(group, "old", topic)
	c.do("a heartbeat to a classic group", fresh.bare(1))
	fresh.join()
	fresh.leave()
	old.joinAlone()
	c.list("list", &kmsg.ListGroupsRequest{})
	c.do("a join to a group whose assignments are unreadable", fresh.joinRequest())
	c.do("old leaves", old.leave())
	fresh.join()
	c.do("the offset has lasted", offsetFetch(group, partition{topic, 0, 0}))

	worker := c.member(c.name("workers"), "w")
	worker.kind = "connect"
	worker.joinAlone()
	c.do("a join to a group of another type", c.consumer(worker.group, "fresh", topic).joinRequest())
}
