package compat

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// quickGroups takes the waiting out of both rebalance protocols.
var quickGroups = []string{"--group-initial-rebalance-delay-ms=0", "--group-consumer-heartbeat-interval-ms=50"}

// startQuickBroker is startBroker for tests of the consumer protocol.
func startQuickBroker(t *testing.T) string {
	t.Helper()
	if *reference {
		return referenceRun.Addr
	}
	return startNode(t, quickGroups...).KafkaAddr
}

// joinAsConsumer is join with the consumer protocol of KIP-848.
func (g *group) joinAsConsumer(t *testing.T, opts ...kgo.Opt) *member {
	t.Helper()
	return g.join(t, append(opts, kgo.ServerSideBalancer())...)
}

// describeStable waits until the group is a stable consumer group. franz-go would fall back to a classic one in silence.
func (g *group) describeStable(t *testing.T) (found kadm.DescribedConsumerGroup) {
	t.Helper()
	eventually(t, "the consumer group is stable", func() bool {
		described, err := g.admin.DescribeConsumerGroups(deadline(t), g.name)
		found = described[g.name]
		return err == nil && found.State == "Stable"
	})
	return found
}

func (g *group) partitionsOf(m *member) string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return fmt.Sprint(slices.Sorted(maps.Keys(m.owned)))
}

func TestAConsumerGroupRebalancesAndResumes(t *testing.T) {
	t.Parallel()
	addr := startQuickBroker(t)
	for assignor, balancer := range map[string]kgo.GroupBalancer{"uniform": kgo.StickyBalancer(), "range": kgo.RangeBalancer()} {
		t.Run(assignor, func(t *testing.T) {
			g, balancer := newGroup(t, addr), kgo.Balancers(balancer)
			first := g.joinAsConsumer(t, balancer)
			g.expectProgress(t)
			expectEqual(t, "assignor", g.describeStable(t).AssignorName, assignor)

			second := g.joinAsConsumer(t, balancer)
			g.awaitShares(t, first, second)
			expectEqual(t, "partitions revoked", g.revoked(first), groupPartitions/2)
			g.expectProgress(t)

			third := g.joinAsConsumer(t, balancer)
			g.awaitShares(t, first, second, third)
			g.expectProgress(t)
			if assignor == "range" {
				expectSameLines(t, []string{g.partitionsOf(first), g.partitionsOf(second), g.partitionsOf(third)}, []string{"[0 1]", "[2 3]", "[4 5]"})
			} else {
				expectEqual(t, "partitions revoked", g.revoked(first)+g.revoked(second), groupPartitions/2+groupPartitions/3)
			}

			first.leave()
			g.awaitShares(t, second, third)
			g.expectProgress(t)

			second.leave()
			third.leave()
			g.feed(t)
			g.joinAsConsumer(t, balancer)
			g.expectProgress(t)
		})
	}
}

func TestARegularExpressionPicksUpANewTopic(t *testing.T) {
	t.Parallel()
	g := newGroup(t, startQuickBroker(t))
	expression := regexp.QuoteMeta(g.name) + "(-new)?"
	consumer := newClient(t, g.addr, impatient(
		kgo.ConsumerGroup(g.name), kgo.ServerSideBalancer(), kgo.ConsumeRegex(), kgo.ConsumeTopics("^"+expression+"$"),
	)...)
	g.feed(t)
	expectSameRecords(t, poll(t, consumer, len(g.sent)), g.sent)

	_, err := g.admin.CreateTopics(deadline(t), 2, -1, nil, g.name+"-newer", g.name+"-new")
	check(t, err)
	produce(t, g.addr, sampleRecords(g.name+"-newer", "unread", 10))
	sent := produce(t, g.addr, sampleRecords(g.name+"-new", "read", 10))
	expectSameRecords(t, poll(t, consumer, len(sent)), sent)

	described := g.describeStable(t).Members[0]
	expectContains(t, "the subscription", *described.SubscribedTopicRegex, expression)
	expectSameLines(t, described.Assignment.Topics(), []string{g.name, g.name + "-new"})
}

// leaveForAWhile stops a static member. franz-go's own farewell lacks the instance id, so Kafka refuses it too.
func (g *group) leaveForAWhile(t *testing.T, m *member, instanceID string) {
	t.Helper()
	req := kmsg.NewPtrConsumerGroupHeartbeatRequest()
	req.Group, req.InstanceID, req.MemberEpoch = g.name, &instanceID, -2
	req.MemberID, _ = m.client.GroupMetadata()
	m.leave()
	resp, err := req.RequestWith(deadline(t), newClient(t, g.addr))
	check(t, err)
	check(t, kerr.ErrorForCode(resp.ErrorCode))
}

func TestAStaticConsumerKeepsItsPartitionsWhileItIsAway(t *testing.T) {
	t.Parallel()
	g := newGroup(t, startQuickBroker(t))
	staying, returning := g.joinAsConsumer(t, kgo.InstanceID("staying")), g.joinAsConsumer(t, kgo.InstanceID("returning"))
	g.awaitShares(t, staying, returning)
	g.expectProgress(t)
	epoch, partitions, revoked := g.describeStable(t).Epoch, g.partitionsOf(returning), g.revoked(staying)

	namesake := g.joinAsConsumer(t, kgo.InstanceID("returning"))
	g.await(t, "a namesake is refused", func() bool { return errors.Is(namesake.err, kerr.UnreleasedInstanceID) })
	namesake.leave()

	g.leaveForAWhile(t, returning, "returning")
	g.feed(t)
	returning = g.joinAsConsumer(t, kgo.InstanceID("returning"))
	g.expectProgress(t)
	expectEqual(t, "partitions", g.partitionsOf(returning), partitions)
	expectEqual(t, "group epoch", g.describeStable(t).Epoch, epoch)
	expectEqual(t, "partitions revoked from the other member", g.revoked(staying), revoked)
}

func TestASilentConsumerIsEvicted(t *testing.T) {
	t.Parallel()
	g := newGroup(t, startNode(t, append(slices.Clip(quickGroups), "--group-consumer-session-timeout-ms=5000")...).KafkaAddr)
	// A static member that stops keeps its place until its session ends.
	survivor, silent := g.joinAsConsumer(t), g.joinAsConsumer(t, kgo.InstanceID("silent"))
	g.awaitShares(t, survivor, silent)
	g.expectProgress(t)
	silent.leave()
	g.awaitShares(t, survivor)
	g.expectProgress(t)
}

func TestALiveGroupRollsToTheConsumerProtocolAndBack(t *testing.T) {
	t.Parallel()
	addr := startQuickBroker(t)
	for name, balancer := range map[string]kgo.GroupBalancer{"eager": kgo.RangeBalancer(), "cooperative": kgo.CooperativeStickyBalancer()} {
		t.Run(name, func(t *testing.T) {
			g, classic := newGroup(t, addr), kgo.Balancers(balancer)
			members := []*member{g.join(t, classic), g.join(t, classic)}
			g.awaitShares(t, members...)
			g.expectProgress(t)
			roll := func(join func() *member, wantType string) {
				for range members {
					members = append(members, join())
					g.awaitShares(t, members...)
					g.expectProgress(t)
					members[0].leave()
					members = members[1:]
					g.awaitShares(t, members...)
					g.expectProgress(t)
				}
				listed, err := g.admin.ListGroupsByType(deadline(t), []string{wantType})
				check(t, err)
				expectEqual(t, "listed as "+wantType, slices.Contains(listed.Groups(), g.name), true)
			}
			roll(func() *member { return g.joinAsConsumer(t) }, "consumer")
			roll(func() *member { return g.join(t, classic) }, "classic")
		})
	}
}

func TestAConsumerGroupLivesThroughBrokerRestarts(t *testing.T) {
	t.Parallel()
	n := startNode(t, quickGroups...)
	g := newGroup(t, n.KafkaAddr)
	first, second := g.joinAsConsumer(t), g.joinAsConsumer(t)
	g.awaitShares(t, first, second)
	g.expectProgress(t)
	epoch, revoked := g.describeStable(t).Epoch, g.revoked(first)+g.revoked(second)
	for _, halt := range []func(*testing.T){n.crash, n.stop} {
		halt(t)
		n.start(t)
		g.expectProgress(t)
		expectEqual(t, "group epoch", g.describeStable(t).Epoch, epoch)
		expectEqual(t, "partitions revoked", g.revoked(first)+g.revoked(second), revoked)
	}

	first.leave()
	second.leave()
	n.crash(t)
	n.start(t)
	g.joinAsConsumer(t)
	g.expectProgress(t)
}
