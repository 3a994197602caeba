//go:build realtools

package ecosystem

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/picokafka/picokafka/compat/launch"
)

const (
	// patience is how long any one wait may take. It may hold the start of a JVM on a busy machine.
	patience     = 2 * time.Minute
	pollInterval = 100 * time.Millisecond
	// logTailBytes is how much of each program's log a failed test shows.
	logTailBytes = 16 << 10
	// defaultParallel exceeds the cores of a small machine, since these tests mostly wait for timeouts.
	defaultParallel = "4"
)

// scratch holds the binary and the compiled Java programs.
var scratch string

func TestMain(m *testing.M) {
	code, err := runTests(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(code)
}

func runTests(m *testing.M) (code int, err error) {
	if err := flag.Set("test.parallel", defaultParallel); err != nil {
		return 1, err
	}
	if scratch, err = os.MkdirTemp("", "ecosystem-"); err != nil {
		return 1, err
	}
	defer os.RemoveAll(scratch)
	return m.Run(), nil
}

// buildBroker leaves out the race detector, which would starve the JVMs.
var buildBroker = sync.OnceValues(func() (string, error) {
	return launch.BuildPico(context.Background(), scratch, false)
})

// brokerFlags spares each new group a wait of three seconds.
var brokerFlags = []string{"--group-initial-rebalance-delay-ms=0"}

// startNode starts a single picokafka that belongs to the test.
func startNode(t *testing.T) *launch.Pico {
	t.Helper()
	node := newNode(t)
	startAgain(t, node)
	return node
}

func newNode(t *testing.T) *launch.Pico {
	t.Helper()
	binary, err := buildBroker()
	check(t, err)
	node, err := launch.NewPico(binary, t.TempDir(), brokerFlags...)
	check(t, err)
	return node
}

// startAgain starts a node that is not running. This run of it ends with the test.
func startAgain(t *testing.T, node *launch.Pico) {
	t.Helper()
	check(t, node.Start(deadline(t)))
	watchBroker(t, "picokafka", node.Process)
}

// startCluster starts n nodes on a Postgres of their own.
func startCluster(t *testing.T, n int) *launch.PicoCluster {
	t.Helper()
	binary, err := buildBroker()
	check(t, err)
	cluster, err := launch.StartCluster(deadline(t), launch.ClusterConfig{Binary: binary, Dir: t.TempDir(), Flags: brokerFlags}, n)
	need(t, err)
	t.Cleanup(cluster.Close)
	for i, node := range cluster.Nodes {
		watchBroker(t, fmt.Sprint("node ", i+1), node.Process)
	}
	return cluster
}

// watchBroker is watch, and also finds a panic that the broker recovered from, which a JVM would only retry.
func watchBroker(t *testing.T, name string, process *launch.Process) {
	watch(t, name, process)
	t.Cleanup(func() {
		if strings.Contains(process.Stderr(), "panic") {
			t.Errorf("%s logged a panic", name)
		}
	})
}

// stackFrames are the lines of a Java stack trace, which would crowd out the messages.
var stackFrames = regexp.MustCompile(`(?m)^\t(at|\.\.\.) .*\n`)

// watch kills a process when the test ends, and shows the end of its log if the test failed.
func watch(t *testing.T, name string, process *launch.Process) {
	t.Cleanup(func() {
		process.Kill()
		if t.Failed() {
			log := stackFrames.ReplaceAllString(process.Stderr(), "")
			t.Logf("log of %s:\n%s", name, log[max(0, len(log)-logTailBytes):])
		}
	})
}

// background starts a program that ends with the test.
func background(t *testing.T, name string, cmd *exec.Cmd) *launch.Process {
	t.Helper()
	process, err := launch.Start(cmd)
	check(t, err)
	watch(t, name, process)
	return process
}

// stopJVM sends SIGTERM and waits for the shutdown hooks, after which a JVM exits with 128 plus the signal.
func stopJVM(t *testing.T, process *launch.Process) {
	t.Helper()
	if err := process.Terminate(deadline(t)); err != nil {
		if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 143 {
			t.Fatal(err)
		}
	}
}

// need skips the test if err says that a program is missing. In CI that is a failure, like any other error.
func need(t *testing.T, err error) {
	t.Helper()
	if errors.Is(err, exec.ErrNotFound) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	check(t, err)
}

func fetch(t *testing.T, bundle launch.Bundle) launch.Jars {
	t.Helper()
	_, err := exec.LookPath("java")
	need(t, err)
	jars, err := bundle.Fetch(t.Context())
	need(t, err)
	return jars
}

// compileOnce returns a function that gives a program of testdata/, and builds it the first time.
func compileOnce(bundle launch.Bundle, source string) func(*testing.T) launch.Program {
	compile := sync.OnceValues(func() (launch.Program, error) {
		jars, err := bundle.Fetch(context.Background())
		if err != nil {
			return launch.Program{}, err
		}
		return jars.Compile(context.Background(), filepath.Join("testdata", source), scratch)
	})
	return func(t *testing.T) launch.Program {
		t.Helper()
		program, err := compile()
		need(t, err)
		return program
	}
}

func freeAddr(t *testing.T) string {
	t.Helper()
	addrs, err := launch.FreeAddrs(1)
	check(t, err)
	return addrs[0]
}

// writeFile returns the path of a new file.
func writeFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// deadline returns a context for one wait.
func deadline(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// eventually polls until attempt returns nil, and otherwise fails with its last error.
func eventually(t *testing.T, attempt func(ctx context.Context) error) {
	t.Helper()
	ctx := deadline(t)
	tick := time.NewTicker(pollInterval)
	defer tick.Stop()
	for err := attempt(ctx); err != nil; err = attempt(ctx) {
		select {
		case <-tick.C:
		case <-ctx.Done():
			t.Fatalf("gave up waiting: %v", err)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// equal returns an error that shows both values, if they differ.
func equal[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s: got %v, want %v", what, got, want)
	}
	return nil
}

// sameList returns an error that shows the first difference, if there is one.
func sameList(what string, got, want []string) error {
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			return fmt.Errorf("%s: item %d is %q, want %q (got %d items, want %d)", what, i, got[i], want[i], len(got), len(want))
		}
	}
	return equal("number of "+what, len(got), len(want))
}

// numbered returns label-0 to label-(n-1).
func numbered(label string, n int) []string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf("%s-%d", label, i)
	}
	return items
}

// lines returns the complete lines of a text that may still be growing.
func lines(text string) []string {
	all := strings.Split(text, "\n")
	return all[:len(all)-1]
}
