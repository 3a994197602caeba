package httpview

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picokafka/picokafka/storage/stall"
)

// In this file time is fake, so sleeping only moves the clock.

// ask sends a request on a connection of its own, and reads nothing.
func (n *node) ask(request string) {
	conn := must(n.dial())
	n.t.Cleanup(func() { _ = conn.Close() })
	must(io.WriteString(conn, request+" HTTP/1.1\r\nHost: localhost\r\n\r\n"))
}

func TestStalledReadersGiveWayToOneThatWaits(t *testing.T) {
	const readers = (readBudgetBytes + smallBudgetBytes) / (defaultMaxChunkBytes + pageFramingBytes + writeBufferBytes)
	for _, query := range []string{"", "?live=sse"} {
		inFakeTime(t, setup{}, func(t *testing.T, n *node) {
			n.fill("/a", strings.Repeat("x", 16<<10))
			for range readers {
				n.ask("GET /a" + query)
			}
			time.Sleep(stallTimeout/2 + time.Millisecond)
			began := time.Now()
			n.do("GET /a", "").want(200)
			if waited := time.Since(began); waited == 0 || waited > stall.Period {
				t.Fatalf("behind readers of /a%s, a read waited %v", query, waited)
			}
		})
	}
}

func TestStalledHTTP2StreamsGiveWayAndSpareTheirConnection(t *testing.T) {
	inFakeTime(t, setup{http2: true}, func(t *testing.T, n *node) {
		n.fill("/a", strings.Repeat("x", 256<<10))
		events := must(n.client.Do(request("GET /a?live=sse&seq=now", nil))) //nolint:bodyclose // The linter cannot see through must.
		defer events.Body.Close()
		for range 2 * readBudgetBytes / maxPageBytes {
			defer must(n.client.Do(request("GET /a?bytes=0", nil))).Body.Close() //nolint:bodyclose // Likewise.
		}
		if _, err := io.ReadAll(events.Body); err != nil {
			t.Fatalf("events on the same connection: %v", err)
		}
	})
}

func TestStalledUploadsGiveWayToOneThatWaits(t *testing.T) {
	onBothInFakeTime(t, func(_ *testing.T, n *node) {
		n.fill("/a")
		var stalled []<-chan reply
		for range appendBudgetBytes / (2 * defaultMaxRequestBytes) {
			_, done := n.upload("/a", defaultMaxRequestBytes)
			stalled = append(stalled, done)
			time.Sleep(time.Millisecond)
		}
		n.do("POST /a", strings.Repeat("x", smallShareBytes)).want(200, "Pico-Start-Seq: 0")
		(<-stalled[0]).wantError(408, "request_timeout", "stalled")
	})
}

func TestTheRegistrysAnswersComeFromABudget(t *testing.T) {
	schema := fmt.Sprintf(`{"description":"%s"}`, strings.Repeat("x", 100<<10))
	for _, path := range []string{"/_schemas/s", "/_registry/schemas", "/_registry/schemas/ids/1", "/_registry/schemas/ids/1/schema"} {
		inFakeTime(t, setup{}, func(t *testing.T, n *node) {
			n.do("PUT /_schemas/s", schema, "Content-Type: application/schema+json").want(204)
			for range 2 * maxAnswerBuilders {
				n.ask("GET " + path)
			}
			if !n.holdsMemory() {
				t.Fatalf("unread answers to %s hold no share", path)
			}
			if body := n.do("GET "+path, "").want(200).body; !json.Valid([]byte(body)) || len(body) < len(schema) {
				t.Fatalf("%s gave %.100s", path, body)
			}
		})
	}
}

func TestLargeHeadsShareABudget(t *testing.T) {
	onBothInFakeTime(t, func(t *testing.T, n *node) {
		large := "Cookie: " + strings.Repeat("x", 32<<10)
		n.fill("/a", strings.Repeat("line\n", 100_000))
		n.do("GET /a", "", large).want(200)
		if synctest.Wait(); !n.server.heads.memory.TryAcquire(headBudgetBytes) {
			t.Fatal("an idle connection holds part of the budget")
		}
		for range 100 {
			n.do("HEAD /a", "").want(200)
		}
		if r := n.do("GET /a", "", large); r.status != http.StatusServiceUnavailable || !strings.Contains(r.body, "memory for headers") {
			t.Fatalf("got %d %s", r.status, r.body)
		}
		n.server.heads.memory.Release(headBudgetBytes)
		n.do("GET /a", "", large).want(200)
	})
}

func TestHTTP2RequestsAreCounted(t *testing.T) {
	inFakeTime(t, setup{http2: true, config: Config{Edge: Edge{MaxHTTP2Requests: 1}}}, func(_ *testing.T, n *node) {
		n.fill("/a")
		synctest.Wait()
		poll := n.begin(request("GET /a?live=long-poll", nil))
		synctest.Wait()
		n.do("POST /a", "x").wantError(503, "unavailable", "limit of 1 HTTP/2 requests")
		(<-poll).want(204)
		synctest.Wait()
		n.do("POST /a", "x").want(200, "Pico-Start-Seq: 0")
	})
}
