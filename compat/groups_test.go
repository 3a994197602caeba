package compat

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const groupPartitions = 6

// group is a consumer group with a topic of the same name, and an account of what its members were given.
type group struct {
	addr, name string
	admin      *kadm.Client
	sent       []*kgo.Record

	mu       sync.Mutex
	received []*kgo.Record
	members  []*member
	shared   []int32 // Partitions that a member was given while another had them.
}

// member is a franz-go client that polls until it leaves. Its group's mutex guards the fields.
type member struct {
	client  *kgo.Client
	leave   func()
	owned   map[int32]bool
	revoked int   // How many partitions were ever taken from it.
	err     error // The last that a poll returned.
}

func newGroup(t *testing.T, addr string) *group {
	t.Helper()
	return &group{addr: addr, name: createTopic(t, addr, groupPartitions), admin: newAdmin(t, addr)}
}

func (g *group) join(t *testing.T, opts ...kgo.Opt) *member {
	t.Helper()
	m := &member{owned: map[int32]bool{}}
	g.mu.Lock()
	g.members = append(g.members, m)
	g.mu.Unlock()
	assign := func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
		g.mu.Lock()
		defer g.mu.Unlock()
		for _, p := range partitions[g.name] {
			if slices.ContainsFunc(g.members, func(other *member) bool { return other != m && other.owned[p] }) {
				g.shared = append(g.shared, p)
			}
			m.owned[p] = true
		}
	}
	revoke := func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
		g.mu.Lock()
		defer g.mu.Unlock()
		for _, p := range partitions[g.name] {
			delete(m.owned, p)
			m.revoked++
		}
	}
	m.client = newClient(t, g.addr, slices.Concat(opts, impatient(
		kgo.ConsumerGroup(g.name), kgo.ConsumeTopics(g.name),
		kgo.HeartbeatInterval(100*time.Millisecond), kgo.AutoCommitInterval(100*time.Millisecond), kgo.FetchMaxWait(200*time.Millisecond),
		kgo.OnPartitionsAssigned(assign), kgo.OnPartitionsRevoked(revoke), kgo.OnPartitionsLost(revoke),
	))...)
	var polling sync.WaitGroup
	polling.Go(func() { g.pollUntilClosed(m) })
	m.leave = func() {
		m.client.Close()
		polling.Wait()
	}
	t.Cleanup(m.leave)
	return m
}

func (g *group) pollUntilClosed(m *member) {
	for {
		fetches := m.client.PollFetches(context.Background())
		if fetches.IsClientClosed() {
			return
		}
		g.mu.Lock()
		g.received = append(g.received, fetches.Records()...)
		if err := fetches.Err(); err != nil {
			m.err = err
		}
		g.mu.Unlock()
	}
}

// await waits for a condition on the members.
func (g *group) await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	eventually(t, what, func() bool {
		g.mu.Lock()
		defer g.mu.Unlock()
		return holds()
	})
}

// awaitShares waits until the members hold equal shares of the topic, and no partition has two owners.
func (g *group) awaitShares(t *testing.T, members ...*member) {
	t.Helper()
	g.await(t, fmt.Sprintf("%d members share the topic", len(members)), func() bool {
		owned := map[int32]bool{}
		for _, m := range members {
			if len(m.owned) != groupPartitions/len(members) {
				return false
			}
			for p := range m.owned {
				owned[p] = true
			}
		}
		return len(owned) == groupPartitions
	})
}

func (g *group) revoked(m *member) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return m.revoked
}

func (g *group) feed(t *testing.T) {
	t.Helper()
	g.sent = append(g.sent, produce(t, g.addr, sampleRecords(g.name, fmt.Sprint(len(g.sent)), 120))...)
}

// expectProgress feeds the topic and waits until it is all committed. Every record so far must have come once,
// and no partition may ever have had two owners.
func (g *group) expectProgress(t *testing.T) {
	t.Helper()
	g.feed(t)
	eventually(t, "the group has committed every record", func() bool { return committed(t, g.admin, g.name) == len(g.sent) })
	g.mu.Lock()
	defer g.mu.Unlock()
	expectSameRecords(t, g.received, g.sent)
	expectEqual(t, "partitions that had two owners", fmt.Sprint(g.shared), "[]")
}

// committed adds up a group's offsets. It is -1 while the coordinator does not answer.
func committed(t *testing.T, admin *kadm.Client, group string) int {
	offsets, err := admin.FetchOffsets(deadline(t), group)
	if err != nil {
		return -1
	}
	var total int
	offsets.Each(func(o kadm.OffsetResponse) { total += int(o.At) })
	return total
}

func TestAGroupRebalancesAndResumes(t *testing.T) {
	t.Parallel()
	addr := startBroker(t)
	for _, tc := range []struct {
		name        string
		balancer    kgo.GroupBalancer
		wantRevoked int // From the first member, when a second joins.
	}{
		{"eager", kgo.RangeBalancer(), groupPartitions},
		{"cooperative", kgo.CooperativeStickyBalancer(), groupPartitions / 2},
	} {
		t.Run(tc.name, func(t *testing.T) {
			g, balancer := newGroup(t, addr), kgo.Balancers(tc.balancer)
			first := g.join(t, balancer)
			g.expectProgress(t)

			second := g.join(t, balancer)
			g.awaitShares(t, first, second)
			expectEqual(t, "partitions revoked", g.revoked(first), tc.wantRevoked)
			g.expectProgress(t)

			third := g.join(t, balancer)
			g.awaitShares(t, first, second, third)
			g.expectProgress(t)

			first.leave()
			g.awaitShares(t, second, third)
			g.expectProgress(t)

			second.leave()
			third.leave()
			g.feed(t)
			g.join(t, balancer)
			g.expectProgress(t)
		})
	}
}

func TestAStaticMemberReturnsWithoutARebalance(t *testing.T) {
	t.Parallel()
	g, eager := newGroup(t, startBroker(t)), kgo.Balancers(kgo.RangeBalancer())
	staying := g.join(t, eager, kgo.InstanceID("staying"))
	g.awaitShares(t, staying)
	returning := g.join(t, eager, kgo.InstanceID("returning"))
	g.awaitShares(t, staying, returning)
	g.expectProgress(t)
	_, generation := staying.client.GroupMetadata()

	returning.leave()
	returning = g.join(t, eager, kgo.InstanceID("returning"))
	g.awaitShares(t, staying, returning)
	g.expectProgress(t)
	_, generationAfter := returning.client.GroupMetadata()
	expectEqual(t, "generation", generationAfter, generation)
}

func TestAStaticMemberFencesItsNamesake(t *testing.T) {
	t.Parallel()
	g := newGroup(t, startBroker(t))
	old := g.join(t, kgo.InstanceID("same"))
	g.awaitShares(t, old)
	g.join(t, kgo.InstanceID("same"))
	g.await(t, "the old member is fenced", func() bool { return errors.Is(old.err, kerr.FencedInstanceID) })
}

func TestASilentMemberIsEvicted(t *testing.T) {
	t.Parallel()
	g := newGroup(t, startBroker(t))
	// A static member does not say that it leaves.
	survivor, silent := g.join(t), g.join(t, kgo.InstanceID("silent"), kgo.SessionTimeout(6*time.Second))
	g.awaitShares(t, survivor, silent)
	g.expectProgress(t)
	silent.leave()
	g.awaitShares(t, survivor)
	g.expectProgress(t)
}

func TestAGroupLivesThroughBrokerRestarts(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--group-initial-rebalance-delay-ms=0")
	g := newGroup(t, n.KafkaAddr)
	first, second := g.join(t), g.join(t)
	g.awaitShares(t, first, second)
	g.expectProgress(t)
	for _, halt := range []func(*testing.T){n.crash, n.stop} {
		halt(t)
		n.start(t)
		g.expectProgress(t)
	}

	first.leave()
	second.leave()
	n.crash(t)
	n.start(t)
	g.join(t)
	g.expectProgress(t)
}

func TestAGroupResumesWithEveryDefault(t *testing.T) {
	t.Parallel()
	addr := startNode(t).KafkaAddr
	topic := createTopic(t, addr, groupPartitions)
	for _, label := range []string{"first", "second"} {
		sent := produce(t, addr, sampleRecords(topic, label, 100))
		consumer := newClient(t, addr, kgo.ConsumerGroup("g"), kgo.ConsumeTopics(topic))
		expectSameRecords(t, poll(t, consumer, len(sent)), sent)
		check(t, consumer.CommitUncommittedOffsets(deadline(t)))
		consumer.Close()
	}
}

func TestDescribeListAndDeleteAGroup(t *testing.T) {
	t.Parallel()
	g := newGroup(t, startBroker(t))
	m := g.join(t, kgo.ClientID("reader"))
	g.expectProgress(t)

	described, err := g.admin.DescribeGroups(deadline(t), g.name)
	check(t, errors.Join(err, described.Error()))
	found := described[g.name]
	expectEqual(t, "state and protocol", found.State+" "+found.Protocol, "Stable cooperative-sticky")
	expectEqual(t, "members", len(found.Members), 1)
	expectEqual(t, "client id", found.Members[0].ClientID, "reader")
	expectEqual(t, "assigned partitions", len(found.AssignedPartitions()[g.name]), groupPartitions)
	_, err = g.admin.DeleteGroup(deadline(t), g.name)
	expectError(t, "deleting a group in use", err, kerr.NonEmptyGroup)

	m.leave()
	listed, err := g.admin.ListGroups(deadline(t))
	check(t, err)
	expectEqual(t, "listed state", listed[g.name].State, "Empty")
	_, err = g.admin.DeleteGroup(deadline(t), g.name)
	check(t, err)
	listed, err = g.admin.ListGroups(deadline(t))
	check(t, err)
	expectEqual(t, "listed after deletion", slices.Contains(listed.Groups(), g.name), false)
}
