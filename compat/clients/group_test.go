//go:build realtools

package clients

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/picokafka/picokafka/compat/launch"
)

// group is a consumer group with a topic of its own.
type group struct {
	name    string
	kip848  bool
	topic   *topic
	writer  *kgo.Client
	sent    []*kgo.Record
	started []*launch.Process // Every member so far, those that have left included.
}

func newGroup(t *testing.T, c *cluster, kip848 bool) *group {
	t.Helper()
	topic := c.createTopic(t)
	return &group{name: uniqueName(), kip848: kip848, topic: topic, writer: topic.writer(t)}
}

// expectRebalancesAndResumes takes the group through a join, a leave and a fresh
// start. Between them, its members must print each record once.
func (g *group) expectRebalancesAndResumes(t *testing.T, consumer program) {
	g.feed(t, "a")
	first := g.join(t, consumer)
	g.expectCaughtUp(t)

	second := g.join(t, consumer)
	g.awaitMembers(t, 2)
	g.feed(t, "b")
	g.expectCaughtUp(t)
	if got, want := strings.Count(second.Stdout(), "\n"), len(sample("b"))/2; got != want {
		t.Fatalf("the second member printed %d records, want %d", got, want)
	}

	check(t, first.Terminate(deadline(t)))
	g.awaitMembers(t, 1)
	g.feed(t, "c")
	g.expectCaughtUp(t)

	check(t, second.Terminate(deadline(t)))
	g.awaitMembers(t, 0)
	g.feed(t, "d")
	g.join(t, consumer)
	g.expectCaughtUp(t)
}

func (g *group) feed(t *testing.T, label string) {
	t.Helper()
	g.sent = append(g.sent, write(t, g.writer, sample(label))...)
}

func (g *group) join(t *testing.T, consumer program) *launch.Process {
	t.Helper()
	member := background(t, consumer.command())
	g.started = append(g.started, member)
	return member
}

func (g *group) expectCaughtUp(t *testing.T) {
	t.Helper()
	expectSameLines(t, "printed records", g.awaitCaughtUp(t), asLines(g.sent))
}

// awaitCaughtUp returns what the members have printed, once all that was sent is printed and committed.
func (g *group) awaitCaughtUp(t *testing.T) (printed string) {
	t.Helper()
	eventually(t, fmt.Sprintf("%d records are printed and committed", len(g.sent)), func() bool {
		if newest := g.started[len(g.started)-1]; !newest.Running() {
			t.Fatal("a member ended by itself")
		}
		printed = ""
		for _, member := range g.started {
			printed += member.Stdout()
		}
		return strings.Count(distinct(printed), "\n") >= len(g.sent) && maps.Equal(g.topic.committed(t, g.name), after(g.sent))
	})
	return printed
}

// awaitMembers waits until the group has settled with n members, who hold equal shares of the topic.
func (g *group) awaitMembers(t *testing.T, n int) {
	t.Helper()
	wantState, wantShares := "Empty", []int(nil)
	if n > 0 {
		wantState, wantShares = "Stable", slices.Repeat([]int{partitions / n}, n)
	}
	describe, ctx := g.describeClassic, deadline(t)
	if g.kip848 {
		describe = g.describe848
	}
	eventually(t, fmt.Sprintf("the group is %s with %d members", wantState, n), func() bool {
		state, shares := describe(ctx)
		return state == wantState && slices.Equal(shares, wantShares)
	})
}

// describeClassic returns the group's state, if it can be had, and how many partitions each member holds.
func (g *group) describeClassic(ctx context.Context) (state string, shares []int) {
	described, err := g.topic.admin.DescribeGroups(ctx, g.name)
	if err != nil {
		return "", nil
	}
	for _, member := range described[g.name].Members {
		var share int
		if assigned, ok := member.Assigned.AsConsumer(); ok && len(assigned.Topics) == 1 {
			share = len(assigned.Topics[0].Partitions)
		}
		shares = append(shares, share)
	}
	return described[g.name].State, shares
}

// describe848 finds no classic group, so it also shows which protocol the members speak.
func (g *group) describe848(ctx context.Context) (state string, shares []int) {
	described, err := g.topic.admin.DescribeConsumerGroups(ctx, g.name)
	if err != nil {
		return "", nil
	}
	for _, member := range described[g.name].Members {
		shares = append(shares, len(member.Assignment[g.topic.name]))
	}
	return described[g.name].State, shares
}
