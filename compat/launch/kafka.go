package launch

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// serverJVM is the heap and collector that kafka-server-start.sh chooses.
var serverJVM = []string{
	"-Xms1g", "-Xmx1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35",
	"-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15", "-Djava.awt.headless=true",
}

// singleNode departs from Kafka's defaults only where one node must.
const singleNode = `process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://%[1]s,CONTROLLER://%[2]s
advertised.listeners=PLAINTEXT://%[1]s
controller.listener.names=CONTROLLER
controller.quorum.voters=1@%[2]s
log.dirs=log
offsets.topic.replication.factor=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
`

// Kafka is a real Apache Kafka, running as one KRaft node.
type Kafka struct {
	*Process // The latest run.
	Addr     string

	command func() *exec.Cmd
}

// StartKafka formats a new cluster in the empty folder dir and returns once it serves clients.
// Each property is a line of server.properties, such as "num.partitions=4".
func StartKafka(ctx context.Context, dir string, properties ...string) (*Kafka, error) {
	return startKafka(ctx, serverJVM, dir, properties)
}

// StartQuickKafka is StartKafka with a JVM that starts sooner and runs slower: for tests, never for measuring.
func StartQuickKafka(ctx context.Context, dir string, properties ...string) (*Kafka, error) {
	return startKafka(ctx, shortLivedJVM, dir, properties)
}

func startKafka(ctx context.Context, jvmFlags []string, dir string, properties []string) (*Kafka, error) {
	jars, err := FetchJars(ctx)
	if err != nil {
		return nil, err
	}
	addrs, err := FreeAddrs(2)
	if err != nil {
		return nil, err
	}
	const configFile = "server.properties"
	config := fmt.Sprintf(singleNode, addrs[0], addrs[1]) + strings.Join(properties, "\n")
	if err := os.WriteFile(filepath.Join(dir, configFile), []byte(config), 0o644); err != nil {
		return nil, err
	}
	clusterID := rand.Text()[:21] + "A" // Sixteen bytes in unpadded base64.
	format := jars.Command(storageTool, "format", "--cluster-id", clusterID, "--config", configFile)
	format.Dir = dir
	if _, err := Run(ctx, format); err != nil {
		return nil, fmt.Errorf("format Kafka's storage: %w", err)
	}
	k := &Kafka{Addr: addrs[0], command: func() *exec.Cmd {
		server := java(jvmFlags, jars.classPath(), string(serverStart), []string{configFile})
		server.Dir = dir
		return server
	}}
	if err := k.Start(ctx); err != nil {
		return nil, err
	}
	return k, nil
}

// Start runs a Kafka that has stopped, on the data that it has.
func (k *Kafka) Start(ctx context.Context) error {
	process, err := Start(k.command())
	if err != nil {
		return err
	}
	k.Process = process
	if err := process.await(ctx, func() bool { return listsBroker(ctx, k.Addr) }); err != nil {
		return fmt.Errorf("start Kafka: %w", err)
	}
	return nil
}

// listsBroker is Kafka's readiness: its port opens before the broker is registered.
func listsBroker(ctx context.Context, addr string) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.RetryBackoffFn(func(int) time.Duration { return 10 * pollInterval }))
	if err != nil {
		return false
	}
	defer client.Close()
	metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, client)
	return err == nil && len(metadata.Brokers) > 0
}
