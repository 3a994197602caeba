//go:build realtools

package web

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/picokafka/picokafka/compat/launch"
)

const (
	patience = 5 * time.Minute

	conformanceCases  = 332
	subscriptionCases = 6
)

func TestDurableStreams(t *testing.T) {
	dir := workspace(t)
	base := startNode(t, "--protocol", "ds", "--long-poll-timeout-sec", "1", "--cors-origins", "*")
	t.Run("conformance", func(t *testing.T) { expectConformance(t, dir, base) })
	for _, live := range []string{"long-poll", "sse"} {
		t.Run("client with "+live, func(t *testing.T) {
			const messages = 300
			got, err := launch.Run(deadline(t), node(dir, "client.js", base+"/client/"+live, live, strconv.Itoa(messages)))
			check(t, err)
			var want strings.Builder
			for n := range messages {
				fmt.Fprintf(&want, "{\"n\":%d}\n", n)
			}
			if got != want.String() {
				t.Fatalf("the tail did not get messages 0 to %d once each and in order:\n%s", messages-1, got)
			}
		})
	}
}

func expectConformance(t *testing.T, dir, base string) {
	// A case's limit of 5 s would test the machine's speed.
	vitest := node(dir, "node_modules/vitest/vitest.mjs", "run", "--no-cache", "--testTimeout=60000", "--reporter=json", "--outputFile=report.json")
	vitest.Env = append(vitest.Env, "PICOKAFKA_URL="+base)
	_, runErr := launch.Run(deadline(t), vitest)
	text, err := os.ReadFile(filepath.Join(dir, "report.json"))
	if err != nil {
		t.Fatal(err, runErr)
	}
	var report struct {
		TestResults []struct {
			AssertionResults []struct {
				FullName, Status string
				FailureMessages  []string
			}
		}
	}
	check(t, json.Unmarshal(text, &report))
	passed, leftOff := 0, 0
	for _, file := range report.TestResults {
		for _, result := range file.AssertionResults {
			switch {
			case result.Status == "passed":
				passed++
			case result.Status == "skipped" && strings.Contains(result.FullName, "Reserved subscription APIs"):
				leftOff++
			default:
				t.Errorf("%s: %s\n%.600s", result.Status, result.FullName, strings.Join(result.FailureMessages, "\n"))
			}
		}
	}
	if passed != conformanceCases || leftOff != subscriptionCases {
		t.Fatalf("%d cases passed and %d on subscriptions were left off; want %d and %d", passed, leftOff, conformanceCases, subscriptionCases)
	}
	check(t, runErr)
}

// workspace returns a folder with the scripts and, since ES modules ignore NODE_PATH, a link to the packages.
func workspace(t *testing.T) string {
	t.Helper()
	root, err := launch.ModuleRoot()
	check(t, err)
	tools := filepath.Join(root, ".tools", "web")
	pinned, err := os.ReadFile("node/package-lock.json")
	check(t, err)
	installed, _ := os.ReadFile(filepath.Join(tools, "pins"))
	if _, err := exec.LookPath("node"); err != nil || !bytes.Equal(installed, pinned) {
		missing := t.Skip
		if os.Getenv("CI") == "true" {
			missing = t.Fatal
		}
		missing("this needs node, and the packages that .ci/install-web installs")
	}
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS("node")))
	check(t, os.Symlink(filepath.Join(tools, "node_modules"), filepath.Join(dir, "node_modules")))
	return dir
}

// node gets none of the user's environment, so no proxy of theirs applies.
func node(dir string, args ...string) *exec.Cmd {
	cmd := exec.Command("node", args...)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir}
	return cmd
}

// startNode returns the URL of a node that must stop cleanly when the test ends.
func startNode(t *testing.T, flags ...string) string {
	t.Helper()
	info, ok := debug.ReadBuildInfo()
	race := ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	binary, err := launch.BuildPico(t.Context(), t.TempDir(), race)
	check(t, err)
	pico, err := launch.NewPico(binary, t.TempDir(), flags...)
	check(t, err)
	pico.Env = []string{"GORACE=halt_on_error=1 atexit_sleep_ms=0"}
	check(t, pico.Start(deadline(t)))
	t.Cleanup(func() {
		defer pico.Kill()
		if err := pico.Terminate(deadline(t)); err != nil || strings.Contains(pico.Stderr(), "panic") || t.Failed() {
			t.Errorf("the node ended with %v, and logged:\n%s", err, pico.Stderr())
		}
	})
	return "http://" + pico.HTTPAddr
}

// deadline returns a context for one wait. Unlike t.Context, it still works during clean-up.
func deadline(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), patience)
	t.Cleanup(cancel)
	return ctx
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
