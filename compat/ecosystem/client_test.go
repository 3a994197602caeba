//go:build realtools

package ecosystem

import (
	"context"
	"fmt"
	"slices"
	"testing"
)

// groupProtocols holds the settings that choose each protocol.
var groupProtocols = map[string]string{"classic": "", "consumer": " group.protocol=consumer"}

// inGroup returns the settings of a consumer that has no offsets yet and must not miss what came before it.
func inGroup(group, protocol string) string {
	return "auto.offset.reset=earliest group.id=" + group + groupProtocols[protocol]
}

func TestJavaClientProducesConsumesAndResumes(t *testing.T) {
	t.Parallel()
	node := startNode(t)
	java := startJavaClient(t, node.KafkaAddr)
	java.do(t, "create", "orders", "6")
	_, err := java.ask(t, "create", "orders", "6")
	check(t, equal("creating it again", fmt.Sprint(err), "TopicExistsException"))
	java.do(t, "producer", "p")

	var sent []string
	for _, round := range []string{"first", "resumed"} {
		values := numbered(round, 1000)
		java.send(t, "p", "orders", values)
		sent = append(sent, values...)
		for protocol := range groupProtocols {
			member := protocol + "-" + round
			java.do(t, "join", member, "orders", inGroup(protocol, protocol))
			java.expectConsumed(t, values, member)
			java.do(t, "leave", member)
		}
		// The producer lives through this, and the groups' offsets must.
		node.Kill()
		startAgain(t, node)
	}
	stored := readCommitted(t, node.KafkaAddr, "orders").all(t, len(sent))
	check(t, sameList("stored values", sorted(describeEach(stored, value)), sorted(sent)))
}

// TestJavaGroupChangesProtocolWhileItConsumes replaces a group's members one at a time, as a rolling deployment does.
func TestJavaGroupChangesProtocolWhileItConsumes(t *testing.T) {
	t.Parallel()
	java := startJavaClient(t, startNode(t).KafkaAddr)
	java.do(t, "create", "orders", "6")
	java.do(t, "producer", "p")

	var members, sent []string
	feed := func() {
		values := numbered(fmt.Sprint("from-", len(sent)), 30)
		java.send(t, "p", "orders", values)
		sent = append(sent, values...)
	}
	awaitGroup := func(want string) {
		t.Helper()
		eventually(t, func(context.Context) error {
			feed()
			return java.groupIs(t, "billing", want)
		})
	}
	// An old member leaves only once the new one has its share. Otherwise, in Kafka too, the change
	// back to a classic group fences a member that has yet to rejoin, and what it read is read again.
	for _, step := range []struct{ joins, protocol, joined, leaves, left string }{
		{"a", "classic", "Classic Stable a:classic:6", "", ""},
		{"b", "classic", "Classic Stable a:classic:3 b:classic:3", "", ""},
		{"c", "consumer", "Consumer Stable a:classic:2 b:classic:2 c:consumer:2", "a", "Consumer Stable b:classic:3 c:consumer:3"},
		{"d", "consumer", "Consumer Stable b:classic:2 c:consumer:2 d:consumer:2", "b", "Consumer Stable c:consumer:3 d:consumer:3"},
		{"e", "classic", "Consumer Stable c:consumer:2 d:consumer:2 e:classic:2", "c", "Consumer Stable d:consumer:3 e:classic:3"},
		{"f", "classic", "Consumer Stable d:consumer:2 e:classic:2 f:classic:2", "d", "Classic Stable e:classic:3 f:classic:3"},
	} {
		java.do(t, "join", step.joins, "orders", inGroup("billing", step.protocol))
		members = append(members, step.joins)
		awaitGroup(step.joined)
		if step.leaves != "" {
			java.do(t, "leave", step.leaves)
			awaitGroup(step.left)
		}
		feed()
		java.expectConsumed(t, sent, members...)
		if len(java.consumed(step.joins)) == 0 {
			t.Fatalf("member %s was given no records", step.joins)
		}
	}
	java.do(t, "leave", "e")
	java.do(t, "leave", "f")
	java.expectConsumed(t, sent, members...)
}

func (c *javaClient) startTransactionalProducer(t *testing.T, name, id string) {
	t.Helper()
	c.do(t, "producer", name, "transactional.id="+id)
	c.do(t, "init", name)
}

func TestJavaTransactionsCommitAbortAndFence(t *testing.T) {
	t.Parallel()
	node := startNode(t)
	java := startJavaClient(t, node.KafkaAddr)
	java.do(t, "create", "payments", "3")
	write := func(producer, label string) []string {
		values := numbered(label, 50)
		java.do(t, "begin", producer)
		java.send(t, producer, "payments", values)
		return values
	}

	java.startTransactionalProducer(t, "old", "teller")
	first := write("old", "first")
	java.do(t, "commit", "old")
	aborted := write("old", "aborted")
	java.do(t, "abort", "old")
	fenced := write("old", "fenced")
	java.startTransactionalProducer(t, "new", "teller")
	_, err := java.ask(t, "commit", "old")
	check(t, equal("the old producer's commit", fmt.Sprint(err), "ProducerFencedException"))
	last := write("new", "last")
	node.Kill()
	startAgain(t, node)
	java.do(t, "commit", "new")

	java.do(t, "join", "strict", "payments", inGroup("strict", "classic"), "isolation.level=read_committed")
	java.do(t, "join", "lax", "payments", inGroup("lax", "classic"))
	java.expectConsumed(t, slices.Concat(first, last), "strict")
	java.expectConsumed(t, slices.Concat(first, aborted, fenced, last), "lax")
}

func TestJavaTransactionsCarryGroupOffsets(t *testing.T) {
	t.Parallel()
	addr := startNode(t).KafkaAddr
	java, values := startJavaClient(t, addr), numbered("value", 100)
	java.do(t, "create", "input", "1")
	java.do(t, "producer", "p")
	java.send(t, "p", "input", values)

	for protocol := range groupProtocols {
		t.Run(protocol, func(t *testing.T) {
			name := protocol // Of the group, the producer and its topic.
			java.do(t, "create", name, "3")
			java.startTransactionalProducer(t, name, name)
			// Each relay is a new member, which starts from the offsets of the last committed transaction.
			for _, ending := range []string{"commit", "abort", "commit"} {
				java.do(t, "begin", name)
				java.do(t, "relay", name, "input", name, "50", inGroup(name, protocol), "enable.auto.commit=false")
				java.do(t, ending, name)
			}
			relayed := readCommitted(t, addr, name).all(t, len(values))
			check(t, sameList("relayed values", sorted(describeEach(relayed, value)), sorted(values)))
		})
	}
}
