//go:build realtools

package clients

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/picokafka/picokafka/compat/launch"
)

// patience is how long any one wait may take.
const patience = 2 * time.Minute

var (
	runningKafka = flag.String("kafka", "", "use the Apache Kafka at these comma-separated addresses, and not picokafka")

	scratch string // Holds the binaries.
)

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "clients-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(scratch)
	m.Run()
}

// brokerBinary has no race detector: the clients' own timeouts leave no room for it on a small machine.
var brokerBinary = sync.OnceValues(func() (string, error) {
	return launch.BuildPico(context.Background(), scratch, false)
})

// cluster is the brokers that a test's clients share.
type cluster struct {
	seeds []string
	urls  []string // Of each node's streams. Apache Kafka has none.
}

// onEachCluster runs test on one node and on three, side by side.
func onEachCluster(t *testing.T, test func(*testing.T, *cluster)) {
	if *runningKafka != "" {
		t.Run("kafka", func(t *testing.T) { test(t, &cluster{seeds: strings.Split(*runningKafka, ",")}) })
		return
	}
	binary, err := brokerBinary()
	check(t, err)
	var both subtests
	both.start(t, "one-node", func(t *testing.T) { test(t, startNode(t, binary)) })
	both.start(t, "three-nodes", func(t *testing.T) {
		// No node fails here, so none may be taken for dead because the machine is busy.
		test(t, clusterOf(startThreeNodes(t, binary, "--node-timeout-sec=60").Nodes...))
	})
	both.Wait()
}

// subtests run all at once. They mostly wait, and t.Parallel would allow only one for each core.
type subtests struct{ sync.WaitGroup }

func (s *subtests) start(t *testing.T, name string, test func(*testing.T)) {
	s.Go(func() { t.Run(name, test) })
}

func startNode(t *testing.T, binary string) *cluster {
	t.Helper()
	node, err := launch.NewPico(binary, t.TempDir())
	check(t, err)
	check(t, node.Start(deadline(t)))
	t.Cleanup(func() { expectCleanStop(t, node) })
	return clusterOf(node)
}

func clusterOf(nodes ...*launch.Pico) *cluster {
	c := &cluster{}
	for _, node := range nodes {
		c.seeds, c.urls = append(c.seeds, node.KafkaAddr), append(c.urls, "http://"+node.HTTPAddr)
	}
	return c
}

func startThreeNodes(t *testing.T, binary string, flags ...string) *launch.PicoCluster {
	t.Helper()
	nodes, err := launch.StartCluster(deadline(t), launch.ClusterConfig{Binary: binary, Dir: t.TempDir(), Flags: flags}, 3)
	need(t, err)
	t.Cleanup(func() {
		defer nodes.Close()
		expectCleanStop(t, nodes.Nodes...)
	})
	for _, node := range nodes.Nodes {
		admin := clusterOf(node).admin(t)
		eventually(t, node.KafkaAddr+" knows all three nodes", func() bool {
			brokers, err := admin.ListBrokers(t.Context())
			return err == nil && len(brokers) == 3
		})
	}
	return nodes
}

// expectCleanStop wants nodes that are still running, have logged no panic, and exit 0 on SIGTERM.
func expectCleanStop(t *testing.T, nodes ...*launch.Pico) {
	t.Helper()
	for _, node := range nodes {
		if !node.Running() {
			t.Errorf("the node at %s ended by itself", node.KafkaAddr)
		}
		node.RequestStop()
	}
	for _, node := range nodes {
		if err := node.Wait(deadline(t)); err != nil {
			t.Error(err)
		}
		node.Kill()
		if strings.Contains(node.Stderr(), "panic") {
			t.Errorf("the node at %s logged a panic", node.KafkaAddr)
		}
		if t.Failed() {
			t.Logf("log of the node at %s:\n%s", node.KafkaAddr, node.Stderr())
		}
	}
}

// errNotInstalled is a client that is missing, or not at its pinned version.
var errNotInstalled = errors.New("run .ci/install-clients")

// need skips the test if err is that of a missing tool. In CI that is a failure, like any other error.
func need(t *testing.T, err error) {
	t.Helper()
	if (errors.Is(err, exec.ErrNotFound) || errors.Is(err, errNotInstalled)) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	check(t, err)
}

// installed returns the folder into which .ci/install-clients has put what a file under drivers/ pins.
func installed(pins string) (string, error) {
	root, err := launch.ModuleRoot()
	if err != nil {
		return "", err
	}
	want, err := os.ReadFile(filepath.Join("drivers", pins))
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, ".tools", "clients", filepath.Dir(pins))
	got, err := os.ReadFile(filepath.Join(dir, "pins"))
	if errors.Is(err, fs.ErrNotExist) || (err == nil && string(got) != string(want)) {
		return "", fmt.Errorf("what %s pins is not installed: %w", pins, errNotInstalled)
	}
	return dir, err
}

func goCommand(args ...string) *exec.Cmd {
	cmd := exec.Command("go", args...)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	return cmd
}

// run feeds input to a program that must succeed, and returns its standard output.
func run(t *testing.T, cmd *exec.Cmd, input string) string {
	t.Helper()
	cmd.Stdin = strings.NewReader(input)
	out, err := launch.Run(deadline(t), cmd)
	check(t, err)
	return out
}

// background starts a program that is killed when the test ends.
func background(t *testing.T, cmd *exec.Cmd) *launch.Process {
	t.Helper()
	process, err := launch.Start(cmd)
	check(t, err)
	t.Cleanup(func() {
		process.Kill()
		if t.Failed() {
			t.Logf("standard error of %s:\n%s", cmd, process.Stderr())
		}
	})
	return process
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
	ctx, tick := deadline(t), time.Tick(100*time.Millisecond)
	for !holds() {
		select {
		case <-tick:
		case <-ctx.Done():
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// uniqueName names a topic or group, since -kafka may point at a broker that has seen these tests before.
func uniqueName() string { return "clients-" + strings.ToLower(rand.Text()[:12]) }
