//go:build realtools

package compat

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/picokafka/picokafka/compat/launch"
)

// adminTool returns a function that runs a tool and gives the words of its output.
// Some tools report a failure and still exit 0, so callers check what is printed.
func adminTool(t *testing.T, addr string, tool launch.Tool) func(args ...string) string {
	return func(args ...string) string {
		t.Helper()
		return words(run(t, java(t, addr, tool, args...)))
	}
}

// expectToolFails runs a tool that must exit with an error, and name the cause on either of its outputs.
func expectToolFails(t *testing.T, addr string, tool launch.Tool, cause string, args ...string) {
	t.Helper()
	out, err := launch.Run(deadline(t), java(t, addr, tool, args...))
	if err == nil {
		t.Fatalf("%q succeeded:\n%s", args, out)
	}
	expectContains(t, "the tool's error", out+err.Error(), cause)
}

func TestJavaTopicsTool(t *testing.T) {
	t.Parallel()
	addr, topic := startBroker(t), uniqueName(t)
	topics := adminTool(t, addr, launch.Topics)

	expectContains(t, "creation", topics("--create", "--topic", topic, "--config", "retention.ms=3600000"), "Created topic")
	expectToolFails(t, addr, launch.Topics, "already exists", "--create", "--topic", topic)
	topics("--alter", "--topic", topic, "--partitions", "3")
	expectContains(t, "description", topics("--describe", "--topic", topic),
		"PartitionCount: 3", "retention.ms=3600000", "Partition: 2 Leader: 1 Replicas: 1 Isr: 1")
	expectEqual(t, "unhealthy partitions", topics("--describe", "--topic", topic,
		"--under-replicated-partitions", "--unavailable-partitions", "--under-min-isr-partitions"), "")
	expectContains(t, "list", topics("--list"), topic)
	topics("--delete", "--topic", topic)
	eventually(t, "the topic is gone", func() bool { return describeTopic(t, addr, topic).Err != nil })
}

func TestJavaConfigsTool(t *testing.T) {
	t.Parallel()
	addr := startBroker(t)
	topic, configs := createTopic(t, addr, 1, "retention.ms=3600000"), adminTool(t, addr, launch.Configs)

	expectContains(t, "change", configs("--alter", "--topic", topic,
		"--add-config", "cleanup.policy=[compact,delete]", "--delete-config", "retention.ms"), "Completed updating config")
	expectToolFails(t, addr, launch.Configs, "retention.days", "--alter", "--topic", topic, "--add-config", "retention.days=1")
	overrides := configs("--describe", "--topic", topic)
	expectContains(t, "overrides", overrides, "cleanup.policy=compact,delete")
	expectEqual(t, "the deleted override is shown", strings.Contains(overrides, "retention.ms"), false)
	expectContains(t, "all configs", configs("--describe", "--topic", topic, "--all"), " retention.ms=604800000")
	expectContains(t, "the broker's configs", configs("--describe", "--broker", "1", "--all"), "auto.create.topics.enable=true")
}

func TestJavaOffsetTools(t *testing.T) {
	t.Parallel()
	addr, origin := startBroker(t), time.Now().UnixMilli()
	topic, getOffsets := createTopic(t, addr, 1), adminTool(t, addr, launch.GetOffsets)
	expectOffset := func(at string, want int) {
		t.Helper()
		expectEqual(t, "offset at "+at, getOffsets("--topic", topic, "--time", at), fmt.Sprintf("%s:0:%d", topic, want))
	}
	records := sampleRecords(topic, "a", 5)
	for i, elapsed := range []int64{0, 10, 20, 90, 40} {
		records[i].Timestamp = time.UnixMilli(origin + elapsed)
	}
	produce(t, addr, records, kgo.ProducerBatchCompression(kgo.GzipCompression()))

	expectOffset(fmt.Sprint(origin+11), 2)
	expectOffset("max-timestamp", 3)
	expectOffset("latest", 5)
	cut := filepath.Join(t.TempDir(), "cut.json")
	check(t, os.WriteFile(cut, fmt.Appendf(nil, `{"version":1,"partitions":[{"topic":%q,"partition":0,"offset":1}]}`, topic), 0o600))
	expectContains(t, "deletion", adminTool(t, addr, launch.DeleteRecords)("--offset-json-file", cut), "low_watermark: 1")
	expectOffset("earliest", 1)
}

func TestJavaLogDirsTool(t *testing.T) {
	t.Parallel()
	addr := startBroker(t)
	topic := createTopic(t, addr, 2)
	sent := produce(t, addr, sampleRecords(topic, "a", 100), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()))

	printed := lines(run(t, java(t, addr, launch.LogDirs, "--describe", "--topic-list", topic)))
	var report struct {
		Brokers []struct {
			LogDirs []struct {
				Partitions []struct {
					Partition string
					Size      int
				}
			}
		}
	}
	check(t, json.Unmarshal([]byte(printed[len(printed)-1]), &report))
	sizes := map[string]int{}
	for _, partition := range report.Brokers[0].LogDirs[0].Partitions {
		sizes[partition.Partition] = partition.Size
	}
	values := len(sent) * len(sent[0].Value)
	if len(sizes) != 2 || sizes[topic+"-0"] < values || sizes[topic+"-0"] > 2*values || sizes[topic+"-1"] != 0 {
		t.Fatalf("sizes after %d bytes of values in partition 0: %v", values, sizes)
	}
}

func TestJavaGroupsTool(t *testing.T) {
	t.Parallel()
	for protocol, assignor := range map[string]string{"Classic": "range", "Consumer": "uniform"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			addr := startBroker(t)
			name, groups := createTopic(t, addr, 1), adminTool(t, addr, launch.ConsumerGroups)
			sent := produce(t, addr, sampleRecords(name, "a", 10))
			inGroup := []string{"--group", name, "--command-property", "group.protocol=" + protocol}

			expectSameLines(t, lines(run(t, javaConsumer(t, addr, name, append(inGroup, "--max-messages", "4")...))), describeEach(sent[:4], keyValue))
			expectContains(t, "partition, offset, end and lag", groups("--describe", "--group", name), name+" 0 4 10 6")
			expectContains(t, "reset", groups("--reset-offsets", "--group", name, "--topic", name, "--shift-by", "4", "--execute"), name+" 0 8")

			member := background(t, javaConsumer(t, addr, name, inGroup...))
			eventually(t, "the member has read the rest", func() bool { return len(lines(member.Stdout())) >= 2 })
			expectSameLines(t, lines(member.Stdout()), describeEach(sent[8:], keyValue))
			expectContains(t, "list", groups("--list", "--type", "--state"), name+" "+protocol+" Stable")
			expectContains(t, "state", groups("--describe", "--group", name, "--state"), assignor+" Stable 1")
			expectContains(t, "members", groups("--describe", "--group", name, "--members", "--verbose"), "console-consumer 1", name+":0")
			expectContains(t, "deletion of a live group", groups("--delete", "--group", name), "GroupNotEmptyException")

			member.RequestStop()
			<-member.Done()
			expectContains(t, "deletion of offsets", groups("--delete-offsets", "--group", name, "--topic", name), name+" 0 Successful")
			expectContains(t, "deletion", groups("--delete", "--group", name), "was successful")
		})
	}
}

func TestJavaTransactionsTool(t *testing.T) {
	t.Parallel()
	addr := startBroker(t)
	name, transactions := createTopic(t, addr, 1), adminTool(t, addr, launch.Transactions)
	produce(t, addr, sampleRecords(name, "plain", 7))
	producer := newClient(t, addr, kgo.TransactionalID(name), kgo.TransactionTimeout(15*time.Minute))
	check(t, producer.BeginTransaction())
	check(t, producer.ProduceSync(deadline(t), sampleRecords(name, "open", 3)...).FirstErr())
	id, epoch, err := producer.ProducerID(deadline(t))
	check(t, err)

	expectContains(t, "list", transactions("list"), fmt.Sprintf("%s 1 %d Ongoing", name, id))
	expectContains(t, "description", transactions("describe", "--transactional-id", name),
		fmt.Sprintf("1 %s %d %d Ongoing 900000 ", name, id, epoch), name+"-0")
	producers := lines(run(t, java(t, addr, launch.Transactions, "describe-producers", "--topic", name, "--partition", "0")))
	expectSameLines(t, columns(producers, fmt.Sprint(id), 1, 3, 5), []string{fmt.Sprint(epoch, " 2 7")}) // Epoch, sequence and start offset.
	// Every open transaction is overdue at a limit of 0, but its coordinator knows this one.
	hanging := run(t, java(t, addr, launch.Transactions, "find-hanging", "--topic", name, "--max-transaction-timeout", "0"))
	expectEqual(t, "lines of hanging transactions, with their header", len(lines(hanging)), 1)

	transactions("forceTerminateTransaction", "--transactionalId", name)
	admin := newAdmin(t, addr)
	eventually(t, "the transaction has ended", func() bool {
		stable, err := admin.ListCommittedOffsets(deadline(t), name)
		return err == nil && stable[name][0].Offset == 11
	})
	if producer.EndTransaction(deadline(t), kgo.TryCommit) == nil {
		t.Fatal("the terminated transaction could commit")
	}
}

// columns returns some columns of each row of a table that starts with first.
func columns(rows []string, first string, indexes ...int) (picked []string) {
	for _, row := range rows {
		if fields := strings.Fields(row); len(fields) > 0 && fields[0] == first {
			var cells []string
			for _, i := range indexes {
				cells = append(cells, fields[i])
			}
			picked = append(picked, strings.Join(cells, " "))
		}
	}
	return picked
}

func TestJavaClusterTools(t *testing.T) {
	t.Parallel()
	addr := startBroker(t)
	cluster, err := newAdmin(t, addr).BrokerMetadata(deadline(t))
	check(t, err)
	expectEqual(t, "cluster id", adminTool(t, addr, launch.Cluster)("cluster-id"), "Cluster ID: "+cluster.Cluster)
	expectContains(t, "versions", adminTool(t, addr, launch.BrokerAPIVersions)(), addr, "Fetch(1): 4 to ")
}
