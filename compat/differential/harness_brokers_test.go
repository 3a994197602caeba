//go:build realtools

package differential

import (
	"context"
	"crypto/rand"
	"flag"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/compat/launch"
)

var runningKafka = flag.String("kafka", "", "the address of a running Kafka to use")

// startTimeout allows for Maven's first download.
const startTimeout = 10 * time.Minute

// kafkaProperties take out delays. They change when Kafka acts, and not what it does.
var kafkaProperties = []string{
	"group.initial.rebalance.delay.ms=0",
	"group.consumer.assignment.interval.ms=0",
	"group.consumer.assignor.offload.enable=false",
	"offsets.topic.num.partitions=1",
	"transaction.state.log.num.partitions=1",
	"transaction.abort.timed.out.transaction.cleanup.interval.ms=200",
}

// broker is one side of the comparison.
type broker struct {
	name, addr string
	versions   versionRanges
	// lags marks Kafka, which applies a change of metadata after its reply. picokafka is given no such time.
	lags bool
	// verifying makes transactional writes take turns. Kafka checks those that arrive together in one
	// request to their coordinator, and words each refusal for the version of the first.
	verifying sync.Mutex
}

// pair is the two brokers of a run.
type pair struct {
	kafka, pico *broker
	// prefix starts every name. It keeps the runs against one Kafka apart.
	prefix string
}

func startBrokers(t *testing.T) *pair {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), startTimeout)
	defer cancel()
	p := &pair{kafka: &broker{name: "Kafka", addr: *runningKafka, lags: true}, pico: &broker{name: "picokafka"}}
	if p.kafka.addr == "" {
		p.kafka.addr = startKafka(ctx, t)
	} else {
		p.prefix = strings.ToLower(rand.Text()[:6]) + "-"
	}
	var clusterID string
	prepare(t, p.kafka, func(c *client) {
		clusterID = *c.quietly(metadata()).(*kmsg.MetadataResponse).ClusterID
	})
	p.pico.addr = startPico(ctx, t, "--cluster-id="+clusterID, "--group-initial-rebalance-delay-ms=0")
	prepare(t, p.pico, func(*client) {})
	return p
}

func startKafka(ctx context.Context, t *testing.T) string {
	t.Helper()
	for _, program := range []string{"java", "mvn"} {
		if _, err := exec.LookPath(program); err != nil && os.Getenv("CI") != "true" {
			t.Skip(err)
		}
	}
	kafka, err := launch.StartQuickKafka(ctx, t.TempDir(), kafkaProperties...)
	check(t, err)
	t.Cleanup(kafka.Kill)
	return kafka.Addr
}

func startPico(ctx context.Context, t *testing.T, flags ...string) string {
	t.Helper()
	dir := t.TempDir()
	binary, err := launch.BuildPico(ctx, dir, false)
	check(t, err)
	pico, err := launch.NewPico(binary, dir, flags...)
	check(t, err)
	check(t, pico.Start(ctx))
	t.Cleanup(func() {
		select {
		case <-pico.Done():
			t.Errorf("picokafka exited: %v", pico.Wait(context.Background()))
		default:
			pico.Kill()
		}
	})
	return pico.KafkaAddr
}

// prepare learns a broker's versions, waits until its coordinators serve, and then calls more.
func prepare(t *testing.T, b *broker, more func(*client)) {
	t.Helper()
	run := play(b, setting{choose: newest}, func(c *client) {
		b.versions = rangesOf(c.send(kmsg.NewPtrApiVersionsRequest(), 0).wait().(*kmsg.ApiVersionsResponse))
		c.versions = b.versions
		c.awaitCoordinators()
		more(c)
	})
	if run.err != nil {
		t.Fatalf("prepare %s: %v", b.name, run.err)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
