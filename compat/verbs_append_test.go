package compat

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/picokafka/picokafka/compat/launch"
)

// countingLines returns the numbers from first on, one to a line.
func countingLines(first, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintln(&text, first+i)
	}
	return text.String()
}

func TestAppendGetsTheSameRecordsFromWindowsFiles(t *testing.T) {
	t.Parallel()
	p := newPerson(t, startNode(t))
	const want = "{\"name\":\"Zoë 😀\"}\n[1,2]\n\"\"\n"
	saved, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.TrimSpace(strings.ReplaceAll(want, "\n", "\r\n\r\n")))
	check(t, err)
	for _, protocol := range []string{"pico", "ds"} {
		p.run(t, "", "create", protocol, "--content-type=application/json", "--protocol", protocol)
		p.run(t, saved, "--protocol", protocol, "append", protocol, "--batch=2")
		expectEqual(t, "records over pico", p.run(t, "", "read", protocol, "-o", "raw"), want)
		expectEqual(t, "records over ds", p.run(t, "", "read", protocol, "-o", "raw", "--protocol=ds"), want)
	}
}

func TestAppendSaysWhenThereIsNothingToAppend(t *testing.T) {
	t.Parallel()
	p := newPerson(t, startNode(t))
	p.run(t, "", "create", "/s")
	appender, err := p.try(t, "\uFEFF\r\n", "append", "/s")
	check(t, err)
	expectEqual(t, "notes", appender.Stderr(), "the input holds no records\n")
}

func TestAppendNamesTheLineThatIsTooLong(t *testing.T) {
	t.Parallel()
	const limit = 2 << 20
	p := newPerson(t, startNode(t, fmt.Sprint("--max-request-size=", limit)))
	long := strings.Repeat("x", limit-100) + "\n"
	for i, flags := range []string{"--batch=100", "--batch=100 --http2", "--protocol=ds"} {
		name := fmt.Sprint("/long-", i)
		p.run(t, "", "create", name)
		p.expectFailure(t, "a\n"+long+"b\n\nc\n"+strings.Repeat("y", 2*limit)+"\nd\n", append([]string{"append", name}, strings.Fields(flags)...),
			"line 6, of 4194304 bytes", fmt.Sprint(limit), "lines up to 5 are stored")
		if got := p.run(t, "", "read", name, "-o", "raw"); got != "a\n"+long+"b\nc\n" {
			t.Errorf("%s: the stream holds %d bytes: %.20q", flags, len(got), got)
		}
	}
}

// loseAnswers returns the URL of a way to n that loses the answers to two appends in three.
func loseAnswers(t *testing.T, n *node) string {
	var appends atomic.Int64
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: n.HTTPAddr})
	proxy.ModifyResponse = func(resp *http.Response) error {
		if resp.Request.Method != http.MethodPost || appends.Add(1)%3 == 0 {
			return nil
		}
		return errors.New("lost")
	}
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) {
		if appends.Load()%3 == 1 {
			panic(http.ErrAbortHandler)
		}
		w.WriteHeader(http.StatusGatewayTimeout)
	}
	server := httptest.NewServer(proxy)
	t.Cleanup(server.Close)
	return server.URL
}

func TestAppendStoresOnceWhatItSendsAgain(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	p, lossy := newPerson(t, n), loseAnswers(t, n)
	for _, protocol := range []string{"pico", "ds"} {
		p.run(t, "", "create", protocol, "--content-type=application/json")
		p.run(t, countingLines(0, 10), "append", protocol, "--batch=3", "--protocol", protocol, "--endpoint", lossy)
		expectEqual(t, "records", p.run(t, "", "read", protocol, "-o", "raw"), countingLines(0, 10))
	}
	p.expectFailure(t, "1\n2\n", []string{"append", "pico", "--retry-for=0s", "--endpoint", lossy}, "line 1", "may or may not have taken effect")
}

// pipeline is an append of counting lines, and a tail of what it writes.
type pipeline struct {
	input            io.WriteCloser
	appender, tailer *launch.Process
	lines            int
}

func (p *person) startPipeline(t *testing.T, stream string) *pipeline {
	t.Helper()
	w := &pipeline{tailer: p.start(t, p.command(p.binary, "tail", stream, "--follow", "--output=raw"))}
	eventually(t, "tail is waiting", func() bool { return strings.Contains(w.tailer.Stderr(), "waiting next=0") })
	cmd := p.command(p.binary, "append", stream, "--batch=2")
	var err error
	w.input, err = cmd.StdinPipe()
	check(t, err)
	w.appender = p.start(t, cmd)
	return w
}

// feed returns when some of the new lines have come through, and the others are on their way.
func (w *pipeline) feed(t *testing.T) {
	t.Helper()
	const count = 101
	before := w.lines
	_, err := io.WriteString(w.input, countingLines(w.lines, count))
	check(t, err)
	w.lines += count
	eventually(t, "new lines have come through", func() bool {
		if !w.appender.Running() || !w.tailer.Running() {
			t.Fatalf("append:\n%s\ntail:\n%s", w.appender.Stderr(), w.tailer.Stderr())
		}
		return strings.Count(w.tailer.Stdout(), "\n") > before
	})
}

func (w *pipeline) finish(t *testing.T, p *person, stream string) {
	t.Helper()
	want := countingLines(0, w.lines)
	eventually(t, "an unfinished batch has come through too", func() bool { return len(w.tailer.Stdout()) >= len(want) || !w.appender.Running() })
	check(t, w.input.Close())
	check(t, w.appender.Wait(deadline(t)))
	p.run(t, "", "close", stream)
	check(t, w.tailer.Wait(deadline(t)))
	expectEqual(t, "what tail printed", w.tailer.Stdout(), want)
	expectEqual(t, "the stream", p.run(t, "", "read", stream, "--output=raw"), want)
}

func TestAppendAndTailOutliveKillsOfTheirNode(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	p := newPerson(t, n)
	p.run(t, "", "create", "/s")
	w := p.startPipeline(t, "/s")
	for range 3 {
		w.feed(t)
		n.crash(t)
		n.start(t)
	}
	w.finish(t, p, "/s")
}

// A stream that is made anew knows no producer, like one that has forgotten an idle one.
func TestAppendGoesOnWhenTheNodeHasForgottenIt(t *testing.T) {
	t.Parallel()
	p := newPerson(t, startNode(t))
	for _, protocol := range []string{"pico", "ds"} {
		cmd := p.command(p.binary, "append", protocol, "--protocol", protocol)
		input, err := cmd.StdinPipe()
		check(t, err)
		p.run(t, "", "create", protocol)
		appender := p.start(t, cmd)
		fmt.Fprintln(input, "before")
		eventually(t, "the line is acknowledged", func() bool { return strings.Contains(appender.Stderr(), "next=") })
		p.run(t, "", "delete", protocol)
		p.run(t, "", "create", protocol)
		fmt.Fprintln(input, "after")
		check(t, input.Close())
		check(t, appender.Wait(deadline(t)))
		expectEqual(t, "records", p.run(t, "", "read", protocol), "0\tafter\n")
	}
}

func TestAppendStopsOnASignalWhileItsInputIsSilent(t *testing.T) {
	t.Parallel()
	p := newPerson(t, startNode(t))
	p.run(t, "", "create", "/s")
	w := p.startPipeline(t, "/s")
	_, err := io.WriteString(w.input, "only\n")
	check(t, err)
	eventually(t, "the line is acknowledged", func() bool { return strings.Contains(w.appender.Stderr(), "next=1") })
	expectContains(t, "append's end", fmt.Sprint(w.appender.Terminate(deadline(t))), "exit status 1", "lines up to 1 are stored")
	check(t, w.tailer.Terminate(deadline(t)))
}
