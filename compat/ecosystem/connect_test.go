//go:build realtools

package ecosystem

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"
)

const connectScope = `{
	"audiences": ["kafka"], "ops": ["read", "append", "create"],
	"streams": [{"prefix": "/connect-"}, {"exact": "/lines"}, {"prefix": "/held-by-"}, {"prefix": "/shop."}],
	"consumerGroups": [{"exact": "workers"}, {"exact": "connect-sink"}],
	"transactionalIds": [{"exact": "connect-cluster-workers"}, {"prefix": "workers-"}]
}`

// TestConnectExactlyOnce takes one cluster through its stages in order, since workers are slow to start.
// A file and a database change at every stage, and each change must arrive once. The workers log in
// over TLS, with a token for nothing but their own topics, groups and transactional ids.
func TestConnectExactlyOnce(t *testing.T) {
	t.Parallel()
	node, db := startSecuredNode(t), startShop(t)
	properties := []string{"exactly.once.source.support=enabled", "consumer.isolation.level=read_committed"}
	for _, setting := range javaLogin(node, "SCRAM-SHA-512", "connect", issueToken(t, node, "connect", connectScope)) {
		properties = append(properties, setting, "producer."+setting, "consumer."+setting, "admin."+setting)
	}
	c := newConnect(t, node.KafkaAddr, properties...)
	c.addWorkers(t, 2)
	files := startFileCopy(t, c, node.KafkaAddr, exactlyOnce)
	c.configure(t, "shop", db.connector().with(exactlyOnce))
	connectors := []string{"source", "sink", "shop"}

	stage := func(name string, run func(t *testing.T)) {
		passed := t.Run(name, func(t *testing.T) {
			run(t)
			c.awaitTasks(t, connectors...)
			files.expectCopied(t, name)
			db.expectCaptured(t, node)
		})
		if !passed {
			t.FailNow()
		}
	}
	stage("two workers", func(t *testing.T) {
		eventually(t, func(context.Context) error {
			workerOf := c.awaitTasks(t, connectors...)
			return equal("all tasks share a worker", workerOf["source"] == workerOf["sink"] && workerOf["sink"] == workerOf["shop"], false)
		})
	})
	stage("a worker killed", func(t *testing.T) {
		held := holdTransaction(t, c, node.KafkaAddr, "held-by-worker")
		connectors = append(connectors, held.name)
		c.remove(c.awaitTasks(t, connectors...)[held.name]).Kill()
		db.change(t)
		// The survivor must fence the dead task, and then writes its lines a second time.
		readUncommitted(t, node.KafkaAddr, held.name).atLeast(t, 2*len(held.lines))
		held.expectCommittedOnce(t)
	})
	stage("the broker killed", func(t *testing.T) {
		held := holdTransaction(t, c, node.KafkaAddr, "held-by-broker")
		connectors = append(connectors, held.name)
		node.Kill()
		db.change(t)
		startAgain(c.owner, node)
		held.expectCommittedOnce(t)
	})
	stage("everything restarted", func(t *testing.T) {
		stopJVM(t, c.remove(c.workerIDs()[0]))
		check(t, node.Terminate(deadline(t)))
		db.change(t)
		startAgain(c.owner, node)
		// A new worker knows only what the broker has kept.
		c.addWorkers(t, 1)
		files.awaitOffsets(t)
	})
}

// TestConnectAtLeastOnce is Connect in its default mode, which uses no transactions.
func TestConnectAtLeastOnce(t *testing.T) {
	t.Parallel()
	node := startNode(t)
	c := newConnect(t, node.KafkaAddr)
	c.addWorkers(t, 1)
	files := startFileCopy(t, c, node.KafkaAddr, nil)
	files.expectCopied(t, "before")
	node.Kill()
	startAgain(t, node)
	files.expectCopied(t, "after")
}

var exactlyOnce = connectorConfig{"exactly.once.support": "required"}

func fileSource(path, topic string) connectorConfig {
	return connectorConfig{"connector.class": "FileStreamSource", "file": path, "topic": topic}
}

// fileCopy is a file source and a file sink, joined by a topic that the source's producer creates.
type fileCopy struct {
	connect  *connect
	topic    *reader
	from, to string
	written  []string
}

func startFileCopy(t *testing.T, c *connect, seeds string, sourceSettings connectorConfig) *fileCopy {
	t.Helper()
	const topic = "lines"
	f := &fileCopy{connect: c, topic: readCommitted(t, seeds, topic), from: writeFile(t, "from", ""), to: writeFile(t, "to", "")}
	c.configure(t, "source", fileSource(f.from, topic).with(sourceSettings))
	c.configure(t, "sink", connectorConfig{"connector.class": "FileStreamSink", "file": f.to, "topics": topic})
	return f
}

// expectCopied adds lines to the source's file, and waits until they are in the sink's and both offsets are stored.
func (f *fileCopy) expectCopied(t *testing.T, label string) {
	t.Helper()
	copiedBefore, added := len(readLines(t, f.to)), numbered(label, 1000)
	file, err := os.OpenFile(f.from, os.O_WRONLY|os.O_APPEND, 0)
	check(t, err)
	defer file.Close()
	_, err = file.WriteString(asText(added))
	check(t, err)
	f.written = append(f.written, added...)

	check(t, sameList("lines in the topic", describeEach(f.topic.all(t, len(f.written)), value), f.written))
	f.awaitOffsets(t)
	// A sink may repeat what it has not yet committed, but nothing from an earlier call.
	check(t, sameList("new lines in the sink's file", withoutRepeats(readLines(t, f.to)[copiedBefore:]), added))
}

// awaitOffsets waits until Connect's stored offsets say that every line was read and written.
func (f *fileCopy) awaitOffsets(t *testing.T) {
	t.Helper()
	lastLine := f.topic.records[len(f.topic.records)-1].Offset
	eventually(t, func(ctx context.Context) error {
		position, err := f.connect.storedOffset(ctx, "source", "position")
		if err != nil {
			return err
		}
		return equal("the source's position", position, int64(len(asText(f.written))))
	})
	eventually(t, func(ctx context.Context) error {
		offset, err := f.connect.storedOffset(ctx, "sink", "kafka_offset")
		if err != nil {
			return err
		}
		return equal("the sink's offset", offset, lastLine+1)
	})
}

// heldSource is a file source that has written its lines in a transaction, and does not commit it.
type heldSource struct {
	connect *connect
	seeds   string
	name    string // Of the connector and of its topic.
	config  connectorConfig
	lines   []string
}

func holdTransaction(t *testing.T, c *connect, seeds, name string) heldSource {
	t.Helper()
	held := heldSource{connect: c, seeds: seeds, name: name, lines: numbered(name, 100)}
	held.config = fileSource(writeFile(c.owner, name, asText(held.lines)), name).with(exactlyOnce)
	c.configure(t, name, held.config.with(connectorConfig{
		"transaction.boundary":             "interval",
		"transaction.boundary.interval.ms": "900000",
		// Longer than a test waits, so that a timeout cannot stand in for fencing.
		"producer.override.transaction.timeout.ms": "900000",
	}))
	readUncommitted(t, seeds, name).atLeast(t, len(held.lines))
	stable, err := listOffsets(deadline(t), newAdmin(t, seeds).ListCommittedOffsets, name)
	check(t, err)
	check(t, equal("stable offset inside the transaction", stable[0], 0))
	return held
}

// expectCommittedOnce lets the source commit.
func (h heldSource) expectCommittedOnce(t *testing.T) {
	t.Helper()
	h.connect.configure(t, h.name, h.config)
	committed := readCommitted(t, h.seeds, h.name).all(t, len(h.lines))
	check(t, sameList("committed lines", describeEach(committed, value), h.lines))
}

func asText(lines []string) string { return strings.Join(lines, "\n") + "\n" }

func readLines(t *testing.T, path string) []string {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	return lines(string(text))
}

// withoutRepeats keeps the first of equal items.
func withoutRepeats(items []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(items, func(item string) bool {
		repeat := seen[item]
		seen[item] = true
		return repeat
	})
}
