//go:build realtools

package differential

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var classicScripts = []script{
	{"classic-rebalance", rebalanceClassic},
	{"classic-refusals", refuseClassic},
	{"classic-protocols", chooseProtocol},
	{"classic-static", returnStatic},
	{"classic-timeout", evictAtRebalanceTimeout},
	{"classic-listing", listClassic},
}

// sessionMillis outlasts any run, so that no member expires by chance.
const sessionMillis = 20 * 60_000

// member is a client of the classic group protocol.
type member struct {
	c               *client
	group, nickname string
	id              string
	instance        *string
	generation      int32
	kind            string
	protocols       []string
	metadata        []byte
	rebalanceMillis int32
}

func (c *client) member(group, nickname string, topics ...string) *member {
	subscription := kmsg.ConsumerMemberMetadata{Topics: topics}
	return &member{
		c: c, group: group, nickname: nickname, kind: "consumer", protocols: []string{"range"},
		metadata: subscription.AppendTo(nil), rebalanceMillis: sessionMillis,
	}
}

// like returns a copy of the member with a change.
func (m *member) like(change func(*member)) *member { return edit(new(*m), change) }

func (m *member) joinRequest() *kmsg.JoinGroupRequest {
	req := &kmsg.JoinGroupRequest{
		Group: m.group, MemberID: m.id, InstanceID: m.instance, ProtocolType: m.kind,
		SessionTimeoutMillis: sessionMillis, RebalanceTimeoutMillis: m.rebalanceMillis,
	}
	for _, name := range m.protocols {
		req.Protocols = append(req.Protocols, kmsg.JoinGroupRequestProtocol{Name: name, Metadata: m.metadata})
	}
	return req
}

// startJoin first gets a member id, where the version asks for that.
func (m *member) startJoin() *call {
	if m.id == "" && m.instance == nil && m.c.version(kmsg.JoinGroup) >= 4 {
		m.id = m.c.do(m.nickname+" asks for an id", m.joinRequest()).(*kmsg.JoinGroupResponse).MemberID
	}
	return m.c.start(m.joinRequest())
}

func (m *member) finishJoin(joining *call) {
	if reply := joining.finish(m.nickname + " joins").(*kmsg.JoinGroupResponse); reply.ErrorCode == 0 {
		m.id, m.generation = reply.MemberID, reply.Generation
	}
}

func (m *member) join() { m.finishJoin(m.startJoin()) }

func (m *member) joinAlone() {
	m.join()
	m.c.do(m.nickname+" assigns", m.sync(m))
}

// sync is a SyncGroup that gives each of the members its nickname.
func (m *member) sync(members ...*member) *kmsg.SyncGroupRequest {
	req := &kmsg.SyncGroupRequest{Group: m.group, Generation: m.generation, MemberID: m.id, InstanceID: m.instance, ProtocolType: &m.kind, Protocol: &m.protocols[0]}
	for _, to := range members {
		req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: to.id, MemberAssignment: []byte(to.nickname)})
	}
	return req
}

func (m *member) heartbeat() *kmsg.HeartbeatRequest {
	return &kmsg.HeartbeatRequest{Group: m.group, Generation: m.generation, MemberID: m.id, InstanceID: m.instance}
}

func (m *member) leave(others ...*member) *kmsg.LeaveGroupRequest {
	req := &kmsg.LeaveGroupRequest{Group: m.group, MemberID: m.id}
	for _, who := range append([]*member{m}, others...) {
		req.Members = append(req.Members, kmsg.LeaveGroupRequestMember{MemberID: who.id, InstanceID: who.instance})
	}
	return req
}

func (m *member) commit(offsets ...partition) *kmsg.OffsetCommitRequest {
	req := offsetCommit(m.group, offsets...)
	req.Generation, req.MemberID, req.InstanceID = m.generation, m.id, m.instance
	return req
}

// awaitGroup waits for the effect of a request that is still in flight.
func (c *client) awaitGroup(group, state string, members int) {
	c.await(group+" to be "+state, func() bool {
		described := c.quietly(describeGroups(group)).(*kmsg.DescribeGroupsResponse).Groups[0]
		return described.State == state && len(described.Members) == members
	})
}

// admit takes a group that has only its leader to the point where the leader must assign to the newcomer too.
func (m *member) admit(newcomer *member) {
	joining := newcomer.startJoin()
	m.c.awaitGroup(m.group, "PreparingRebalance", 2)
	m.join()
	newcomer.finishJoin(joining)
}

func rebalanceClassic(c *client) {
	topic, group := c.createTopic("t", 1), c.name("g")
	a, b := c.member(group, "a", topic), c.member(group, "b", topic)
	probe := func(state string) {
		c.do("describe while "+state, describeGroups(group))
		for _, m := range []*member{a, a.like(func(m *member) { m.generation-- }), a.like(func(m *member) { m.id = "stranger" })} {
			c.do("a heartbeat while "+state, m.heartbeat())
			c.do("a commit while "+state, m.commit(partition{topic, 0, int64(len(c.exchanges))}))
		}
		c.do("a commit from outside while "+state, offsetCommit(group, partition{topic, 0, 0}))
		c.do("the offset while "+state, offsetFetch(group, partition{topic, 0, 0}))
	}
	a.join()
	probe("completing")
	c.do("a assigns", a.sync(a))
	probe("stable")
	c.do("a syncs again", a.sync())

	joining := b.startJoin()
	c.awaitGroup(group, "PreparingRebalance", 2)
	probe("preparing")
	c.do("a sync while preparing", a.sync(a))
	a.join()
	b.finishJoin(joining)
	b.join() // Unchanged, so it is told the same again.
	syncing := c.start(b.sync())
	c.do("a assigns to b alone", a.sync(b))
	syncing.finish("b gets its assignment")
	b.join()
	probe("stable with two")

	joining = a.startJoin()
	c.awaitGroup(group, "PreparingRebalance", 2)
	c.do("b leaves", b.leave())
	a.finishJoin(joining)
	c.do("b leaves again", b.leave())
	c.do("a leaves", a.leave())
	probe("empty")
	c.member(group, "c", topic).join()
}

func refuseClassic(c *client) {
	group := c.name("g")
	a := c.member(group, "a")
	stranger := a.like(func(m *member) { m.id, m.generation = "stranger", 1 })
	everyRequest := func(of string, m *member) {
		c.do("a join "+of, m.joinRequest())
		c.do("a sync "+of, m.sync())
		c.do("a heartbeat "+of, m.heartbeat())
		c.do("a leave "+of, m.leave())
	}
	everyRequest("to a missing group", stranger)
	everyRequest("to no group", stranger.like(func(m *member) { m.group = "" }))
	for _, millis := range []int32{5999, 1_800_001} {
		c.do("a bad session timeout", edit(a.joinRequest(), func(r *kmsg.JoinGroupRequest) { r.SessionTimeoutMillis = millis }))
	}
	c.do("no protocol type", a.like(func(m *member) { m.kind = "" }).joinRequest())
	c.do("no protocols", a.like(func(m *member) { m.protocols = nil }).joinRequest())
	a.join()
	c.do("a sync of another generation", a.like(func(m *member) { m.generation++ }).sync())
	c.section(func() {
		c.since(kmsg.SyncGroup, 5)
		c.do("a sync of another type", a.like(func(m *member) { m.kind = "connect" }).sync())
		c.do("a sync of another protocol", a.like(func(m *member) { m.protocols = []string{"sticky"} }).sync())
		c.do("a sync that names no protocol", edit(a.sync(a), func(r *kmsg.SyncGroupRequest) { r.ProtocolType, r.Protocol = nil, nil }))
	})
	c.do("a assigns to a stranger too", a.sync(a, stranger))
	everyRequest("of a stranger", stranger)
	c.do("a join of another type", a.like(func(m *member) { m.id, m.kind = "", "connect" }).joinRequest())
	c.do("a join with another protocol", a.like(func(m *member) { m.id, m.protocols = "", []string{"sticky"} }).joinRequest())
	c.do("a heartbeat without an id", a.like(func(m *member) { m.id = "" }).heartbeat())

	c.since(kmsg.JoinGroup, 4)
	a.joinAlone()
	pending := c.member(group, "pending")
	pending.id = c.do("ask for an id", pending.joinRequest()).(*kmsg.JoinGroupResponse).MemberID
	c.do("a heartbeat before joining", pending.heartbeat())
	c.do("a leave before joining", pending.leave())
	c.do("a join after that", pending.joinRequest())
	c.do("a is undisturbed", a.heartbeat())
	c.since(kmsg.LeaveGroup, 3)
	c.do("nobody leaves", &kmsg.LeaveGroupRequest{Group: group})
	c.do("several leave, one twice", stranger.leave(a, a))
}

func chooseProtocol(c *client) {
	a, b := c.member(c.name("g"), "a"), c.member(c.name("g"), "b")
	a.kind, a.protocols, a.metadata = "connect", []string{"sessioned", "compatible", "default"}, []byte("opaque")
	b.kind, b.protocols, b.metadata = "connect", []string{"eager", "compatible", "default"}, []byte{}
	a.joinAlone()
	a.admit(b)
	c.do("a assigns", edit(a.sync(a, b), func(r *kmsg.SyncGroupRequest) { r.Protocol = new("compatible") }))
	c.do("describe", describeGroups(a.group))
	c.do("b drops what is shared", b.like(func(m *member) { m.protocols = []string{"eager"} }).joinRequest())
	b.protocols, b.metadata = []string{"default"}, []byte("changed")
	a.admit(b)
	c.do("describe", describeGroups(a.group))
}

func returnStatic(c *client) {
	c.since(kmsg.JoinGroup, 5)
	c.since(kmsg.SyncGroup, 3)
	c.since(kmsg.Heartbeat, 3)
	c.since(kmsg.LeaveGroup, 3)
	c.since(kmsg.OffsetCommit, 7)
	c.since(kmsg.DescribeGroups, 4)
	topic, group := c.createTopic("t", 1), c.name("g")
	a, b := c.member(group, "a", topic), c.member(group, "b", topic)
	a.instance, b.instance = new("host-a"), new("host-b")
	a.joinAlone()
	a.admit(b)
	c.do("a assigns", a.sync(a, b))
	for _, m := range []*member{b, a} {
		old := *m
		m.id = ""
		m.join()
		c.do("it has its old assignment", m.sync())
		c.do("a join with the old id", old.joinRequest())
		c.do("a sync with the old id", old.sync())
		c.do("a heartbeat with the old id", old.heartbeat())
		c.do("a commit with the old id", old.commit(partition{topic, 0, 1}))
		c.do("a leave with the old id", old.leave())
	}
	c.do("describe", describeGroups(group))
	unknown := a.like(func(m *member) { m.instance = new("host-z") })
	c.do("a heartbeat from an unknown instance", unknown.heartbeat())
	c.do("a join from an unknown instance", unknown.joinRequest())
	c.do("a heartbeat without the instance", a.like(func(m *member) { m.instance = nil }).heartbeat())
	c.do("remove by instance", b.like(func(m *member) { m.id = "" }).leave(unknown))
	c.do("a must rejoin", a.heartbeat())
	a.joinAlone()
}

func evictAtRebalanceTimeout(c *client) {
	c.since(kmsg.JoinGroup, 1)
	group := c.name("g")
	a, b := c.member(group, "a"), c.member(group, "b")
	a.rebalanceMillis, b.rebalanceMillis = 1, 1
	// So short a timeout also evicts whoever has not synced, and so the group ends up empty.
	a.join()
	c.awaitGroup(group, "Empty", 0)
	c.do("a was evicted", a.heartbeat())
	c.do("describe", describeGroups(group))
	b.join()
	c.doUntil("so is b", b.heartbeat(), func(reply kmsg.Response) bool {
		return reply.(*kmsg.HeartbeatResponse).ErrorCode == kerr.UnknownMemberID.Code
	})
}

func listClassic(c *client) {
	stable, completing, empty := c.member(c.name("stable"), "a"), c.member(c.name("completing"), "b"), c.member(c.name("empty"), "c")
	completing.kind = "connect"
	stable.joinAlone()
	completing.join()
	empty.joinAlone()
	c.do("c leaves", empty.leave())
	c.list("all", &kmsg.ListGroupsRequest{})
	c.list("by state", &kmsg.ListGroupsRequest{StatesFilter: []string{"Stable", "eMPTY", "Resting"}})
	c.list("by an unknown state", &kmsg.ListGroupsRequest{StatesFilter: []string{"Resting"}})
	c.list("by type", &kmsg.ListGroupsRequest{TypesFilter: []string{"CLASSIC"}})
	c.list("by another type", &kmsg.ListGroupsRequest{TypesFilter: []string{"consumer", "other"}})
	c.do("several", describeGroups(stable.group, c.name("missing"), empty.group))
	c.do("a group twice", describeGroups(stable.group, stable.group))
	c.do("no groups", describeGroups())
	c.do("with operations", &kmsg.DescribeGroupsRequest{Groups: []string{stable.group, c.name("missing")}, IncludeAuthorizedOperations: true})
}
