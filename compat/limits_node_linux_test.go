package compat

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/picokafka/picokafka/compat/launch"
)

// memoryCap is a node's RLIMIT_DATA, which counts all that it maps for writing, touched or not. Past it the node dies.
const memoryCap = 1 << 30

// plainBinaryPath has no race detector, whose shadow memory would not fit under any cap.
var plainBinaryPath = sync.OnceValues(func() (string, error) {
	if !raceBuild() {
		return binaryPath()
	}
	dir := filepath.Join(scratch, "plain")
	if err := os.Mkdir(dir, 0o755); err != nil {
		return "", err
	}
	return launch.BuildPico(context.Background(), dir, false)
})

// cappedNode runs under memoryCap, and has a stream that well-behaved clients use.
type cappedNode struct {
	*node
	acknowledged []*kgo.Record
}

const bystander = "bystander"

// startCapped starts n under memoryCap, and under more options of ulimit if any are given.
func startCapped(t *testing.T, n *node, ulimits ...string) *cappedNode {
	t.Helper()
	var err error
	n.Binary, err = plainBinaryPath()
	check(t, err)
	script := `exec "$@"`
	for _, limit := range append(ulimits, fmt.Sprint("-d ", memoryCap>>10)) {
		script = "ulimit " + limit + " && " + script
	}
	n.Wrapper = []string{"sh", "-c", script, "sh"}
	n.Env = append(n.Env, "GOMAXPROCS=2") // Some of its memory goes with the cores.
	n.start(t)
	limits, err := os.ReadFile(fmt.Sprintf("/proc/%d/limits", n.PID()))
	check(t, err)
	expectContains(t, "the node's limits", strings.Join(strings.Fields(string(limits)), " "), fmt.Sprint("Max data size ", memoryCap))
	call(t, http.MethodPut, n.url("/"+bystander), "").expect(t, http.StatusCreated)
	return &cappedNode{node: n}
}

// callPatiently retries as a 503 asks.
func callPatiently(t *testing.T, method, url, body string) (r reply) {
	t.Helper()
	eventually(t, "the node takes "+method+" "+url, func() bool {
		r = call(t, method, url, body)
		return r.status != http.StatusServiceUnavailable
	})
	return r.expect(t, http.StatusOK)
}

// expectServing has new clients of both protocols write and read records that need shared memory.
func (n *cappedNode) expectServing(t *testing.T) {
	t.Helper()
	value := func() string { return fmt.Sprintf("%-*d", 20<<10, len(n.acknowledged)) }
	overKafka := []*kgo.Record{{Topic: bystander, Value: []byte(value())}}
	n.acknowledged = append(n.acknowledged, produce(t, n.KafkaAddr, overKafka, impatient(kgo.ProducerBatchCompression(kgo.NoCompression()))...)...)
	stored := callPatiently(t, http.MethodPost, n.url("/"+bystander), value())
	overHTTP := httpRecord{Seq: stored.number(t, "Pico-Start-Seq"), Timestamp: stored.number(t, "Pico-Timestamp"), Body: new(value())}
	n.acknowledged = append(n.acknowledged, overHTTP.asKafka(0))
	n.expectReadable(t)
}

func (n *cappedNode) expectReadable(t *testing.T) {
	t.Helper()
	expectTopic(t, n.KafkaAddr, bystander, n.acknowledged)
	last := n.acknowledged[len(n.acknowledged)-1]
	read := callPatiently(t, http.MethodGet, n.url(fmt.Sprintf("/%s?format=raw&seq=%d", bystander, last.Offset)), "")
	expectEqual(t, "the last record over HTTP", quote([]byte(read.body)), quote(last.Value))
	call(t, http.MethodGet, n.AdminURL("/ready"), "").expect(t, http.StatusOK)
}

// expectSurvival bounds the peak RSS so far, and finds all that was acknowledged after kill -9.
func (n *cappedNode) expectSurvival(t *testing.T, peakBytes int64) {
	t.Helper()
	usage, err := n.Usage()
	check(t, err)
	t.Logf("peak RSS: %d MiB", usage.PeakRSSBytes>>20)
	if usage.PeakRSSBytes > peakBytes {
		t.Errorf("peak RSS is %d MiB, want at most %d", usage.PeakRSSBytes>>20, peakBytes>>20)
	}
	n.crash(t)
	n.start(t)
	n.expectReadable(t)
}
