//go:build realtools

package compat

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/picokafka/picokafka/compat/launch"
)

// javaTools is prepared against the broker of the first test that needs it.
var javaTools struct {
	sync.Once
	launch.Toolbox
	err error
}

func toolbox(t *testing.T, addr string) launch.Toolbox {
	t.Helper()
	needTools(t, "java", "mvn")
	javaTools.Do(func() {
		var jars launch.Jars
		if jars, javaTools.err = launch.FetchJars(t.Context()); javaTools.err == nil {
			javaTools.Toolbox, javaTools.err = jars.Toolbox(t.Context(), addr, scratch)
		}
	})
	check(t, javaTools.err)
	return javaTools.Toolbox
}

// java returns one of Kafka's console tools, pointed at addr.
func java(t *testing.T, addr string, tool launch.Tool, args ...string) *exec.Cmd {
	t.Helper()
	tools, server := toolbox(t, addr), []string{"--bootstrap-server", addr}
	if tool == launch.Transactions { // Alone in wanting the address before its subcommand.
		return tools.Command(tool, slices.Concat(server, args)...)
	}
	return tools.Command(tool, slices.Concat(args, server)...)
}

// javaProduce writes sample records with the console producer, which exits 0 even if it fails.
func javaProduce(t *testing.T, addr, topic, label string, n int, args ...string) []*kgo.Record {
	t.Helper()
	records := sampleRecords(topic, label, n)
	input := describeEach(records, func(r *kgo.Record) string { return "label:" + label + "\t" + keyValue(r) })
	run(t, java(t, addr, launch.ConsoleProducer, append(args, "--topic", topic,
		"--reader-property", "parse.headers=true", "--reader-property", "parse.key=true", "--reader-property", "key.separator==")...), input...)
	return records
}

func javaConsumer(t *testing.T, addr, topic string, args ...string) *exec.Cmd {
	t.Helper()
	return java(t, addr, launch.ConsoleConsumer, append(args, "--topic", topic, "--from-beginning",
		"--formatter-property", "print.key=true", "--formatter-property", "key.separator==")...)
}

// expectJavaReads reads a topic with both the console consumer and franz-go.
func expectJavaReads(t *testing.T, addr, topic string, want []*kgo.Record) []*kgo.Record {
	t.Helper()
	printed := run(t, javaConsumer(t, addr, topic, "--max-messages", fmt.Sprint(len(want))))
	expectSameLines(t, lines(printed), describeEach(want, keyValue))
	stored := readTopic(t, addr, topic)
	expectSameLines(t, describeEach(stored, content), describeEach(want, content))
	return stored
}

// words squeezes the padding out of a tool's tables.
func words(output string) string { return strings.Join(strings.Fields(output), " ") }

func TestJavaEveryCodecOnManyPartitions(t *testing.T) {
	t.Parallel()
	addr := startBroker(t)
	topic := createTopic(t, addr, 50)
	var sent []*kgo.Record
	for _, codec := range codecs {
		sent = append(sent, javaProduce(t, addr, topic, codec.name, 1000, "--compression-codec", codec.name)...)
	}
	for _, r := range expectJavaReads(t, addr, topic, sent) {
		expectEqual(t, "codec of "+string(r.Key), codecs[r.Attrs.CompressionType()].name, string(r.Headers[0].Value))
		if r.ProducerID < 0 {
			t.Fatalf("record %s has no producer id", r.Key)
		}
	}
}

func TestJavaEveryAcksSettingOnANewTopic(t *testing.T) {
	t.Parallel()
	addr, topic := startBroker(t), uniqueName(t)
	var sent []*kgo.Record
	for _, acks := range []string{"all", "1", "0"} {
		sent = append(sent, javaProduce(t, addr, topic, acks, 100, "--command-property", "acks="+acks)...)
	}
	expectJavaReads(t, addr, topic, sent)
}

func TestJavaGroupRebalancesAndResumes(t *testing.T) {
	t.Parallel()
	for protocol, settings := range map[string][]string{
		"range":              nil, // The default.
		"cooperative-sticky": {"--command-property", "partition.assignment.strategy=org.apache.kafka.clients.consumer.CooperativeStickyAssignor"},
	} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			g := newGroup(t, startBroker(t))
			expectToolRebalancesAndResumes(t, g, protocol, func() *exec.Cmd {
				return javaConsumer(t, g.addr, g.name, append(settings, "--group", g.name)...)
			})
		})
	}
}

func TestJavaConsumerLivesThroughAKill(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	g := newGroup(t, n.KafkaAddr)
	consumer := background(t, javaConsumer(t, g.addr, g.name, "--group", g.name))
	for range 2 {
		g.feed(t)
		eventually(t, "every record is committed", func() bool { return committed(t, g.admin, g.name) == len(g.sent) })
		n.crash(t)
		n.start(t)
	}
	expectSameLines(t, lines(consumer.Stdout()), describeEach(g.sent, keyValue))
}
