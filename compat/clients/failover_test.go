//go:build realtools

package clients

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
)

// Each client has one member, whose coordinator also leads some of its partitions.
// That node is killed, and later comes back and is handed a share again.
func TestConsumersOutliveANode(t *testing.T) {
	if *runningKafka != "" {
		t.Skip("needs nodes of its own")
	}
	t.Parallel()
	binary, err := brokerBinary()
	check(t, err)
	const victim = 3 // Not the drivers' seed.
	nodes := startThreeNodes(t, binary)
	c := clusterOf(nodes.Nodes...)

	groups := map[string]*group{}
	for _, client := range clients {
		driver, err := client.find()
		need(t, err)
		g := newGroup(t, c, client.kip848)
		g.nameForCoordinator(t, victim)
		g.join(t, driver.with(c.seeds[0], "consume", g.topic.name, g.name))
		groups[client.name] = g
	}
	// A record whose commit was lost with the node may be printed again, but no committed one.
	expectProgress := func(stage, label string) {
		var all subtests
		for name, g := range groups {
			all.start(t, stage+"/"+name, func(t *testing.T) {
				earlier := g.started[0].Stdout()
				g.feed(t, label)
				fresh := strings.TrimPrefix(g.awaitCaughtUp(t), earlier)
				expectSameLines(t, "printed records", distinct(fresh), asLines(sample(label)))
			})
		}
		all.Wait()
	}

	expectProgress("before", "a")
	admin := c.admin(t)
	awaitLeadership(t, admin, victim)
	nodes.Node(victim).Kill()
	expectProgress("killed", "b")
	check(t, nodes.Node(victim).Start(deadline(t)))
	awaitLeadership(t, admin, victim)
	expectProgress("back", "c")
}

// nameForCoordinator renames a group that has no members yet, so that a node coordinates it.
func (g *group) nameForCoordinator(t *testing.T, node int32) {
	t.Helper()
	ctx := deadline(t)
	eventually(t, fmt.Sprint("a group is found for node ", node), func() bool {
		g.name = uniqueName()
		return g.topic.admin.FindGroupCoordinators(ctx, g.name)[g.name].NodeID == node
	})
}

// awaitLeadership waits until a node leads a partition of some topic.
func awaitLeadership(t *testing.T, admin *kadm.Client, node int32) {
	t.Helper()
	ctx := deadline(t)
	eventually(t, fmt.Sprintf("node %d leads a partition", node), func() (leads bool) {
		topics, err := admin.ListTopics(ctx)
		topics.EachPartition(func(p kadm.PartitionDetail) { leads = leads || p.Leader == node })
		return err == nil && leads
	})
}
