//go:build realtools

package clients

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/picokafka/picokafka/compat/launch"
)

// runKcatScenarios needs no driver. kcat has no command that creates a topic or puts offsets in a transaction.
func runKcatScenarios(t *testing.T, c *cluster) {
	path, err := exec.LookPath("kcat")
	need(t, err)
	kcat := program{args: []string{path, "-b", c.seeds[0], "-K", "="}}

	var all subtests
	all.start(t, "produce", func(t *testing.T) {
		topic := c.createTopic(t)
		expectProduces(t, topic, kcat.with("-P", "-t", topic.name))
	})
	all.start(t, "group", func(t *testing.T) {
		g := newGroup(t, c, false)
		g.expectRebalancesAndResumes(t, kcat.with("-u", "-X", "auto.offset.reset=earliest", "-G", g.name, g.topic.name))
	})
	all.start(t, "transactions", func(t *testing.T) { expectKcatTransacts(t, c.createTopic(t), kcat) })
	all.Wait()
}

// kcat commits at the end of its input, and aborts on SIGTERM. If it is killed, its successor aborts.
func expectKcatTransacts(t *testing.T, topic *topic, kcat program) {
	producer := kcat.with("-P", "-t", topic.name, "-X", "transactional.id="+uniqueName(),
		"-m", fmt.Sprint(patience.Seconds())) // For each step of a transaction.
	first, last := asLines(sample("a")), asLines(sample("d"))
	run(t, producer.command(), first)

	aborting, input := beginKcatTransaction(t, topic, producer, "b")
	aborting.RequestStop()
	check(t, input.Close())
	check(t, aborting.Wait(deadline(t)))

	abandoning, _ := beginKcatTransaction(t, topic, producer, "c")
	abandoning.Kill()

	run(t, producer.command(), last)
	expectSameLines(t, "committed records", asLines(topic.read(t, kgo.ReadCommitted())), first+last)
	expectSameLines(t, "what kcat reads", run(t, kcat.command("-C", "-t", topic.name, "-e"), ""), first+last)
}

// beginKcatTransaction returns a kcat whose records are in the log, and the input on which it waits for more.
func beginKcatTransaction(t *testing.T, topic *topic, producer program, label string) (*launch.Process, io.Closer) {
	t.Helper()
	const records = 64
	before := topic.settle(t).sum()
	stdin, input, err := os.Pipe()
	check(t, err)
	defer stdin.Close()
	t.Cleanup(func() { input.Close() })
	cmd := producer.command()
	cmd.Stdin = stdin
	process := background(t, cmd)
	for i := range records {
		// 64 bytes, so that the input fills the blocks in which kcat reads. It would hold back a part of one.
		_, err := fmt.Fprintf(input, "%s-%02d=%058d\n", label, i, i)
		check(t, err)
	}
	ctx := deadline(t)
	eventually(t, "the open transaction has its records", func() bool {
		return listed(topic.admin.ListEndOffsets(ctx, topic.name)).sum() == before+records
	})
	return process, input
}
