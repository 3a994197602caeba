//go:build realtools

package compat

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/picokafka/picokafka/compat/launch"
)

// startDemo runs the program behind `make cluster`, and returns once it has printed its guide.
func startDemo(t *testing.T) (demo *launch.Process, keyboard io.Writer) {
	t.Helper()
	picokafka, err := binaryPath()
	check(t, err)
	program := filepath.Join(t.TempDir(), "cluster")
	build := exec.Command("go", "build", "-o", program, "./launch/cmd/cluster")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	run(t, build)
	cmd := exec.Command(program, picokafka)
	keyboard, err = cmd.StdinPipe()
	check(t, err)
	demo = background(t, cmd)
	t.Cleanup(func() { _ = demo.Terminate(deadline(t)) }) // Unlike a kill, it leaves no files if the test fails.
	awaitOutput(t, demo, "Ctrl-C")
	return demo, keyboard
}

func awaitOutput(t *testing.T, p *launch.Process, text string) {
	t.Helper()
	eventually(t, "it prints "+text, func() bool { return strings.Contains(p.Stdout(), text) || !p.Running() })
	expectContains(t, "the output", p.Stdout(), text)
}

func TestMakeClusterDoesWhatItsGuideSays(t *testing.T) {
	needTools(t, "curl", "kcat")
	inParallel(t) // It starts servers of its own, but this knows what to do if they are not installed.
	demo, keyboard := startDemo(t)
	guide := demo.Stdout()

	var outputs []string
	for _, command := range regexp.MustCompile(`(?m)^  ([^# ].*)$`).FindAllStringSubmatch(guide, -1) {
		outputs = append(outputs, run(t, exec.Command("sh", "-c", command[1])))
	}
	expectEqual(t, "commands in the guide", len(outputs), 9)
	expectContains(t, "the first read", outputs[2], `"first"`)
	expectEqual(t, "kcat's read", outputs[3], "first\n")
	expectContains(t, "the read after the kill", outputs[8], `"first"`, `"second"`)

	awaitOutput(t, demo, "Node 3 has ended")
	fmt.Fprintln(keyboard)
	awaitOutput(t, demo, "Node 3 is back")

	// A terminal sends Ctrl-C to the children too. Those that get it from elsewhere must not matter.
	firstNode, err := strconv.Atoi(regexp.MustCompile(`(?m)^1 +(\d+)`).FindStringSubmatch(guide)[1])
	check(t, errors.Join(err, syscall.Kill(firstNode, syscall.SIGINT), syscall.Kill(demo.PID(), syscall.SIGINT)))
	check(t, demo.Wait(deadline(t)))
	for _, addr := range regexp.MustCompile(`127\.0\.0\.1:\d+`).FindAllString(guide, -1) {
		listener, err := net.Listen("tcp", addr) // Fails if the server is still there.
		check(t, err)
		listener.Close()
	}
	_, err = os.Stat(regexp.MustCompile(`log to (.*)/node-`).FindStringSubmatch(guide)[1])
	expectError(t, "the cluster's folder", err, os.ErrNotExist)
}
