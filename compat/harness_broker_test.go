package compat

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/picokafka/picokafka/compat/launch"
)

// patience is how long any one wait may take.
const patience = 90 * time.Second

var (
	reference = flag.Bool("reference", false, "run against Apache Kafka, and skip what only picokafka has")

	scratch      string        // Holds the binary, or the reference broker's data.
	referenceRun *launch.Kafka // Shared by all tests under -reference.
)

func TestMain(m *testing.M) {
	flag.Parse()
	code, err := runTests(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(code)
}

func runTests(m *testing.M) (code int, err error) {
	if scratch, err = os.MkdirTemp("", "compat-"); err != nil {
		return 1, err
	}
	defer os.RemoveAll(scratch)
	if *reference {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
		defer cancel()
		if referenceRun, err = launch.StartKafka(ctx, scratch, "group.initial.rebalance.delay.ms=0"); err != nil {
			return 1, err
		}
		defer referenceRun.Kill()
	}
	return m.Run(), nil
}

// raceBuild reports whether the tests, and so the broker too, are built with the race detector.
func raceBuild() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

var binaryPath = sync.OnceValues(func() (string, error) {
	binary, err := launch.BuildPico(context.Background(), scratch, raceBuild())
	if err != nil {
		fmt.Fprintln(os.Stderr, err) // Once, and not for every test.
		return "", errors.New("the broker did not build")
	}
	return binary, nil
})

// startBroker returns the Kafka address of a broker for a test that Apache Kafka must pass too.
func startBroker(t *testing.T) string {
	t.Helper()
	if *reference {
		return referenceRun.Addr
	}
	return startNode(t, "--group-initial-rebalance-delay-ms=0").KafkaAddr
}

// node is a picokafka that belongs to one test.
type node struct {
	*launch.Pico
	running bool
}

// newNode prepares a node without starting it. If it runs when the test ends, it must stop cleanly.
func newNode(t *testing.T, flags ...string) *node {
	t.Helper()
	if *reference {
		t.Skip("needs picokafka")
	}
	binary, err := binaryPath()
	check(t, err)
	pico, err := launch.NewPico(binary, t.TempDir(), flags...)
	check(t, err)
	pico.Env = []string{"GORACE=halt_on_error=1 atexit_sleep_ms=0"}
	n := &node{Pico: pico}
	t.Cleanup(func() {
		if n.running {
			n.stop(t)
		}
		if t.Failed() && n.Process != nil {
			t.Logf("log of the broker's last run:\n%s", n.Stderr())
		}
	})
	return n
}

func startNode(t *testing.T, flags ...string) *node {
	t.Helper()
	n := newNode(t, flags...)
	n.start(t)
	return n
}

func (n *node) start(t *testing.T) {
	t.Helper()
	check(t, n.Start(deadline(t)))
	n.running = true
}

// stop sends SIGTERM and expects exit status 0.
func (n *node) stop(t *testing.T) {
	t.Helper()
	n.running = false
	defer n.Kill()
	check(t, n.Terminate(deadline(t)))
	n.expectNoPanic(t)
}

// expectNoPanic finds a panic that the broker recovered from. To a client it is only a closed connection.
func (n *node) expectNoPanic(t *testing.T) {
	t.Helper()
	if strings.Contains(n.Stderr(), "panic") {
		t.Fatal("the broker logged a panic")
	}
}

// crash is kill -9 of a broker that was still alive.
func (n *node) crash(t *testing.T) {
	t.Helper()
	n.running = false
	select {
	case <-n.Done():
		t.Fatal("the broker ended by itself")
	default:
		n.Kill()
	}
	n.expectNoPanic(t)
}

// files returns the paths that match a pattern under the node's working directory.
func (n *node) files(t *testing.T, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(n.Dir, pattern))
	check(t, err)
	return paths
}

// deadline returns a context for one wait. Unlike t.Context, it still works during clean-up.
func deadline(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), patience)
	t.Cleanup(cancel)
	return ctx
}

// eventually polls until holds reports true.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	pollEvery(t, 10*time.Millisecond, what, holds)
}

func pollEvery(t *testing.T, interval time.Duration, what string, holds func() bool) {
	t.Helper()
	ctx := deadline(t)
	tick := time.NewTicker(interval)
	defer tick.Stop()
	for !holds() {
		select {
		case <-tick.C:
		case <-ctx.Done():
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func expectContains(t *testing.T, what, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Fatalf("%s lacks %q:\n%s", what, want, got)
		}
	}
}

// expectSameLines compares two collections of lines, in any order.
func expectSameLines(t *testing.T, got, want []string) {
	t.Helper()
	got, want = slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("got %d items, want %d; the first that differ:\n got %s\nwant %s", len(got), len(want), got[i], want[i])
		}
	}
	expectEqual(t, "number of items", len(got), len(want))
}

// awaitLog is for a running node, whose log comes through a pipe and so may trail its answers.
func (n *node) awaitLog(t *testing.T, text string, times int) {
	t.Helper()
	eventually(t, "the log has "+text, func() bool { return strings.Count(n.Stderr(), text) >= times })
	expectEqual(t, "lines with "+text, strings.Count(n.Stderr(), text), times)
}
