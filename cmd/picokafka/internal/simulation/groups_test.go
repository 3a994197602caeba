package simulation

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	workersGroup     = "workers"
	sessionTimeout   = 6 * time.Second
	rebalanceTimeout = time.Second
)

var (
	rejoin       = []*kerr.Error{kerr.UnknownMemberID, kerr.IllegalGeneration, kerr.RebalanceInProgress, kerr.MemberIDRequired}
	allPositions = []position{{workersGroup, 0}, {workersGroup, 1}, {group: oldTxnID}, {group: newTxnID}}
)

func (c *client) coordinatorOf(group string) int32 {
	if c.strays() {
		return c.anyNode()
	}
	if c.coordinators[group] > 0 {
		return c.coordinators[group]
	}
	node := c.anyNode()
	if reply := ask[*kmsg.FindCoordinatorResponse](c, node, 3, &kmsg.FindCoordinatorRequest{CoordinatorKey: group}); reply != nil && reply.ErrorCode == 0 {
		node = reply.NodeID
	}
	c.coordinators[group] = node
	return node
}

// member is in the workers' group, by the classic protocol.
type member struct {
	*client
	id         string
	generation int32
}

// workInGroup commits rising offsets of its own partition, and goes on a while after it should have rejoined.
func workInGroup(ctx context.Context, c *client, index int32) {
	m, joined, own := &member{client: c}, false, position{workersGroup, index}
	for value := int64(1); c.rest(ctx); value++ {
		switch roll := c.dice.below(100); {
		case !joined:
			joined = m.join()
		case roll < 3:
			joined, m.id = false, "" // As a restarted consumer would.
		case roll < 32:
			c.fetchOffset(pick(c.dice, allPositions...))
		case roll < 52:
			joined = !m.isRebalancing() || c.dice.percent(30)
		default:
			m.commit(own, value)
		}
	}
}

// watchOffsets asks any node, and so also one that no longer coordinates the group and does not know it.
func watchOffsets(ctx context.Context, c *client) {
	for sleep(ctx, c.dice.upTo(200*time.Millisecond)) {
		c.coordinators[workersGroup] = c.anyNode()
		c.fetchOffset(position{workersGroup, int32(c.dice.below(2))})
	}
}

func (m *member) judge(node int32, what string, code int16) bool {
	if code == kerr.UnknownMemberID.Code {
		m.id = ""
	}
	ok := m.client.judge(node, what, code, rejoin...)
	if !ok && kerr.TypedErrorForCode(code).Retriable {
		doubt(m.client, m.coordinators, workersGroup)
	}
	return ok
}

func (m *member) join() bool {
	node := m.coordinatorOf(workersGroup)
	joined := ask[*kmsg.JoinGroupResponse](m.client, node, 5, &kmsg.JoinGroupRequest{
		Group: workersGroup, MemberID: m.id, ProtocolType: "simulated", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "plan"}},
		SessionTimeoutMillis: int32(sessionTimeout.Milliseconds()), RebalanceTimeoutMillis: int32(rebalanceTimeout.Milliseconds()),
	})
	if joined == nil {
		return m.judge(node, "join", noAnswer)
	}
	if m.id = joined.MemberID; !m.judge(node, fmt.Sprint("join generation ", joined.Generation), joined.ErrorCode) {
		return false
	}
	m.generation = joined.Generation
	request, plan := &kmsg.SyncGroupRequest{Group: workersGroup, MemberID: m.id, Generation: m.generation}, fmt.Append(nil, m.name, "@", m.now())
	for _, peer := range joined.Members {
		request.GroupAssignment = append(request.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: peer.MemberID, MemberAssignment: plan})
	}
	synced := ask[*kmsg.SyncGroupResponse](m.client, node, 3, request)
	if synced == nil {
		return m.judge(node, "sync", noAnswer)
	}
	if !m.judge(node, fmt.Sprintf("sync plan %q", synced.MemberAssignment), synced.ErrorCode) {
		return false
	}
	keep(m.history, &m.assignments, assignment{m.generation, string(synced.MemberAssignment), m.now()})
	return true
}

func (m *member) isRebalancing() bool {
	node, code := m.coordinatorOf(workersGroup), noAnswer
	if reply := ask[*kmsg.HeartbeatResponse](m.client, node, 3, &kmsg.HeartbeatRequest{Group: workersGroup, MemberID: m.id, Generation: m.generation}); reply != nil {
		code = reply.ErrorCode
	}
	return !m.judge(node, "heartbeat", code) && !kerr.TypedErrorForCode(code).Retriable
}

func (m *member) commit(at position, value int64) {
	commit := &offsetCommit{attempt: m.begin(), position: at, value: value, generation: m.generation}
	keep(m.history, &m.commits, commit)
	node, code := m.coordinatorOf(workersGroup), noAnswer
	if reply := ask[*kmsg.OffsetCommitResponse](m.client, node, 8, &kmsg.OffsetCommitRequest{
		Group: workersGroup, MemberID: m.id, Generation: m.generation,
		Topics: []kmsg.OffsetCommitRequestTopic{{Topic: kept[0].topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Partition: at.index, Offset: value}}}},
	}); reply != nil {
		code = reply.Topics[0].Partitions[0].ErrorCode
	}
	if m.judge(node, fmt.Sprint("commit the offset ", value, " in generation ", m.generation), code) {
		commit.acked = m.now()
		m.count(offsetStored)
	} else {
		commit.doubted = kerr.TypedErrorForCode(code).Retriable
	}
}

func (c *client) fetchOffset(at position) bool {
	node := c.coordinatorOf(at.group)
	f, code := offsetFetch{position: at, begun: c.now()}, noAnswer
	if reply := ask[*kmsg.OffsetFetchResponse](c, node, 7, &kmsg.OffsetFetchRequest{
		Group: at.group, RequireStable: true, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: kept[0].topic, Partitions: []int32{at.index}}},
	}); reply != nil {
		if code = reply.ErrorCode; code == 0 {
			code, f.value = reply.Topics[0].Partitions[0].ErrorCode, reply.Topics[0].Partitions[0].Offset
		}
	}
	if !c.judge(node, fmt.Sprint("fetch the offset of ", at, ": ", f.value), code) {
		doubt(c, c.coordinators, at.group)
		return false
	}
	f.ended = c.now()
	keep(c.history, &c.fetches, f)
	return true
}
