package httpview

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// eventReader is an open response of server-sent events.
type eventReader struct {
	t     *testing.T
	lines *bufio.Reader
}

func (n *node) listen(target string, headers ...string) eventReader {
	n.t.Helper()
	resp := must(n.client.Do(request("GET "+target, nil, headers...))) //nolint:bodyclose // Closed with the test.
	n.t.Cleanup(func() { resp.Body.Close() })
	reply{t: n.t, line: target, status: resp.StatusCode, header: resp.Header}.want(200, "Content-Type: text/event-stream", "Cache-Control: no-cache", "ETag:")
	return eventReader{n.t, bufio.NewReader(resp.Body)}
}

var timestamps = regexp.MustCompile(`"timestamp":\d+,`)

func (r reply) wantRecords(records string) {
	r.t.Helper()
	r.body = timestamps.ReplaceAllString(r.body, "")
	r.wantBody(records)
}

func (e eventReader) want(name string, id int, data string) {
	e.t.Helper()
	var got string
	for !strings.HasSuffix(got, "\n\n") {
		line, err := e.lines.ReadString('\n')
		if err != nil {
			e.t.Fatalf("after %q: %v", got+line, err)
		}
		got += timestamps.ReplaceAllString(line, "")
	}
	if want := "event: " + name + "\nid: " + strconv.Itoa(id) + "\ndata:" + data + "\n\n"; got != want {
		e.t.Fatalf("got %q; want %q", got, want)
	}
}

func (e eventReader) wantControl(next int, upToDate bool) {
	e.t.Helper()
	e.want("control", next, `{"next_seq":`+strconv.Itoa(next)+`,"up_to_date":`+strconv.FormatBool(upToDate)+`}`)
}

func (e eventReader) wantEnd() {
	e.t.Helper()
	if rest, err := io.ReadAll(e.lines); len(rest) > 0 || err != nil {
		e.t.Fatalf("got %q, %v; want a clean end", rest, err)
	}
}

func wantElapsed(t *testing.T, since time.Time, want time.Duration) {
	t.Helper()
	if got := time.Since(since); got != want {
		t.Fatalf("it took %v of fake time; want %v", got, want)
	}
}

func TestLongPollWaitsForRecordsOrItsTimeout(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, http2 bool) {
		inFakeTime(t, setup{http2: http2, config: Config{LongPollTimeout: 5 * time.Minute}}, func(t *testing.T, n *node) {
			n.fill("/a", "one")
			n.do("GET /a?live=long-poll&format=raw", "").want(200, "Pico-Next-Seq: 1", "Pico-Up-To-Date: true", "ETag:", "Cache-Control: no-store").wantBody("one")

			polled := n.begin(request("GET /a?live=long-poll&seq=now", nil))
			synctest.Wait()
			if held := n.server.buffers.InUse(); held != 0 {
				t.Fatalf("a waiting reader holds %d bytes", held)
			}
			n.do("POST /a", "two").want(200)
			(<-polled).want(200, "Pico-Next-Seq: 2").wantRecords(`[{"seq":1,"body":"two"}]`)

			began := time.Now()
			timedOut := n.do("GET /a?live=long-poll&seq=2", "").want(204, "Pico-Next-Seq: 2", "Pico-Up-To-Date: true")
			wantElapsed(t, began, 5*time.Minute)
			timedOut.want(204, "Pico-Cursor: "+strconv.FormatInt(time.Now().UnixMilli()/20000, 10))
		})
	})
}

func TestCursorAlwaysRises(t *testing.T) {
	now := time.UnixMilli(20000 * 1000)
	for given, want := range map[string][2]int64{
		"": {1000, 1000}, "999": {1000, 1000}, "x": {1000, 1000}, "9223372036854775807": {1000, 1000},
		"1000": {1001, 1060}, "5000": {5001, 5060},
	} {
		if got := nextCursor(given, now); got < want[0] || got > want[1] {
			t.Errorf("after %q: got %d; want %v", given, got, want)
		}
	}
}

func TestEventsGoFromHistoryToTheTailAndEndOnTime(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, http2 bool) {
		inFakeTime(t, setup{http2: http2, config: Config{MaxChunkBytes: 3, SSEMaxDuration: 10 * time.Minute}}, func(t *testing.T, n *node) {
			n.fill("/a", "one", "two")
			began := time.Now()
			events := n.listen("/a?live=sse&format=xml&count=x")
			events.want("data", 1, `[{"seq":0,"body":"one"}]`)
			events.wantControl(1, false)
			events.want("data", 2, `[{"seq":1,"body":"two"}]`)
			events.wantControl(2, true)

			time.Sleep(5 * time.Minute)
			if held := n.server.buffers.InUse(); held != 0 {
				t.Fatalf("an idle reader holds %d bytes", held)
			}
			n.do("POST /a", "x\n\nevent: control\rid: 9\r\n\r\n").want(200)
			events.want("data", 3, `[{"seq":2,"body":"x\n\nevent: control\rid: 9\r\n\r\n"}]`)
			events.wantControl(3, true)
			events.wantEnd()
			wantElapsed(t, began, 10*time.Minute)

			n.listen("/a?live=sse", "Last-Event-ID: 3").wantControl(3, true)
		})
	})
}

func TestLiveReadsAreRefusedLikeOthers(t *testing.T) {
	n := start(t, setup{})
	n.fill("/a", "one")
	n.do("GET /a?live=yes", "").wantBadRequest("long-poll or sse")
	n.do("GET /a?live=sse&seq=2", "").wantBadRequest("past the stream's end")
	n.do("GET /a?live=long-poll&seq=2", "").wantBadRequest("past the stream's end")
	n.do("GET /b?live=sse", "").want(404).wantBody("")
	n.do("GET /b?live=long-poll", "").wantError(404, "not_found", "")
	n.do("GET /?live=sse", "").wantBadRequest("live")
}

func TestLiveReadsEndWithTheirStreamOrTheServer(t *testing.T) {
	for name, tc := range map[string]struct {
		end    func(*node)
		status int
	}{
		"delete":   {func(n *node) { n.do("DELETE /a", "").want(204) }, http.StatusNotFound},
		"shutdown": {func(n *node) { _ = n.server.Shutdown(context.Background()) }, http.StatusNoContent},
	} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, setup{}, func(t *testing.T, n *node) {
				n.fill("/a")
				events := n.listen("/a?live=sse")
				events.wantControl(0, true)
				polled := n.begin(request("GET /a?live=long-poll", nil))
				synctest.Wait()
				began := time.Now()
				go tc.end(n)
				events.wantEnd()
				(<-polled).want(tc.status)
				wantElapsed(t, began, 0)
				synctest.Wait()
			})
		})
	}
}

func TestStalledEventReaderIsCutAndGivesBackItsPage(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, http2 bool) {
		inFakeTime(t, setup{http2: http2, config: Config{SSEMaxDuration: time.Hour}}, func(t *testing.T, n *node) {
			n.fill("/a")
			events := n.listen("/a?live=sse")
			for range 50 {
				n.do("POST /a", strings.Repeat("x", 60<<10)).want(200)
			}
			synctest.Wait()
			if held := n.server.buffers.InUse(); held == 0 || held > 256<<10 {
				t.Fatalf("the reader holds %d bytes; want one page", held)
			}
			time.Sleep(stallTimeout + time.Second)
			if held := n.server.buffers.InUse(); held != 0 {
				t.Fatalf("the reader still holds %d bytes", held)
			}
			if _, err := io.ReadAll(events.lines); err == nil {
				t.Fatal("the response ended as if it were whole")
			}
		})
	})
}
