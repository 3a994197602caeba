//go:build realtools

package browser

import (
	"bufio"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/picokafka/picokafka/compat/launch"
)

// patience is how long any one wait may take.
const patience = 90 * time.Second

//go:embed testdata/tabs.mjs
var tabsScript string

func check(t *testing.T, err error) {
	t.Helper()
	if missing := errors.Is(err, exec.ErrNotFound) || errors.Is(err, launch.ErrNoWebTools); missing && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func deadline(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), patience)
	t.Cleanup(cancel)
	return ctx
}

// eventually polls until fault returns nothing.
func eventually(t *testing.T, fault func() string) {
	t.Helper()
	for ctx := deadline(t); ; time.Sleep(50 * time.Millisecond) {
		if found := fault(); found == "" {
			return
		} else if ctx.Err() != nil {
			t.Fatal("gave up waiting: ", found)
		}
	}
}

func run(t *testing.T, input, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Stdin = strings.NewReader(input)
	out, err := launch.Run(deadline(t), cmd)
	check(t, err)
	return out
}

func hasRaceDetector() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// build returns picokafka and the example, which have the race detector if the test has.
func build(t *testing.T) (picokafka, example string) {
	race, dir := hasRaceDetector(), t.TempDir()
	picokafka, err := launch.BuildPico(t.Context(), dir, race)
	check(t, err)
	example = filepath.Join(dir, "chat")
	_, err = launch.Run(t.Context(), exec.Command("go", "build", fmt.Sprintf("-race=%t", race), "-o", example, "../../docs/examples/chat"))
	check(t, err)
	return picokafka, example
}

// startExample returns the address that it tells the person to open.
func startExample(t *testing.T, example string, flags ...string) (process *launch.Process, url string) {
	t.Helper()
	process, err := launch.Start(exec.Command(example, append(flags, "-listen", "127.0.0.1:0")...))
	check(t, err)
	t.Cleanup(func() {
		defer process.Kill()
		check(t, process.Terminate(deadline(t)))
	})
	eventually(t, func() string {
		if url = regexp.MustCompile(`http://\S+ `).FindString(process.Stdout()); url == "" {
			return "the example printed no address: " + process.Stderr()
		}
		return ""
	})
	return process, strings.TrimSpace(url)
}

// chromium is the process of a script in testdata.
type chromium struct {
	commands io.Writer
	replies  *bufio.Reader
}

func startChromium(t *testing.T, script string) *chromium {
	t.Helper()
	path, err := exec.LookPath("chromium")
	check(t, err)
	cmd, err := launch.WebScript(script, path)
	check(t, err)
	cmd.Stderr = t.Output()
	commands, err := cmd.StdinPipe()
	check(t, err)
	replies, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() {
		commands.Close() // The script then closes the browser, as it does if this process dies.
		defer time.AfterFunc(patience, func() { _ = cmd.Process.Kill() }).Stop()
		check(t, cmd.Wait())
	})
	return &chromium{commands, bufio.NewReader(replies)}
}

// tab belongs to one person.
type tab struct {
	*chromium
	t    *testing.T
	name string
}

// view is what a tab shows. A message is "seq name: text".
type view struct {
	Title, Status, Outbox, Total, Focus string
	Rooms, Messages                     []string
	// Faults are the uncaught errors and dialogs of all tabs.
	Faults []string
}

// command has the script carry out one line, and fails the test if it cannot.
func command[Result any](t *testing.T, c *chromium, words ...string) Result {
	t.Helper()
	check(t, json.NewEncoder(c.commands).Encode(words))
	line, err := c.replies.ReadBytes('\n')
	check(t, err)
	var reply struct {
		Result Result
		Error  string
	}
	check(t, json.Unmarshal(line, &reply))
	if reply.Error != "" {
		t.Fatalf("%.200q: %s", words, reply.Error)
	}
	return reply.Result
}

func (b tab) do(action string, args ...string) view {
	b.t.Helper()
	v := command[view](b.t, b.chromium, append([]string{action, b.name}, args...)...)
	if len(v.Faults) > 0 {
		b.t.Fatalf("%s, %s: %q", b.name, action, v.Faults)
	}
	return v
}

func (b tab) await(what string, holds func(view) bool) {
	b.t.Helper()
	eventually(b.t, func() string {
		if v := b.do("view"); !holds(v) {
			return fmt.Sprintf("%s should see %s, and sees %+v", b.name, what, v)
		}
		return ""
	})
}

// awaitMessages also waits until the tab is live and has nothing left to send.
func (b tab) awaitMessages(want []string) {
	b.t.Helper()
	b.await(fmt.Sprintf("%q", want), func(v view) bool { return slices.Equal(v.Messages, want) && v.Status == "Live" && v.Outbox == "" })
}

// reach presses a key until the focus is on an element with this id, or whose text starts so.
func (b tab) reach(key, target string) {
	b.t.Helper()
	for range 20 {
		if strings.HasPrefix(b.do("view").Focus, target) {
			return
		}
		b.do("press", key)
	}
	b.t.Fatalf("%s does not lead to %s", key, target)
}

func (b tab) enter(text string) {
	b.t.Helper()
	b.do("write", text)
	b.do("press", "Enter")
}

// join opens the page and gives the person's name.
func (c *chromium) join(t *testing.T, name, url string) tab {
	t.Helper()
	b := tab{c, t, name}
	b.do("open", url)
	b.reach("Shift+Tab", "name")
	b.do("write", name) // A field that Tab reaches has its text selected.
	b.reach("Tab", "text")
	return b
}
