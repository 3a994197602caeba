package compat

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const plainText = "Content-Type: text/plain"

// exchange is a request such as "POST /a", and what its reply must have. "Name: " is a header that must be absent.
type exchange struct {
	line, body string
	headers    []string
	status     int
	want       []string
	wantBody   string
}

func with(headers ...string) []string { return headers }

func asProducer(prefix string, epoch, seq int) []string {
	return with(plainText, prefix+"Producer-Id: p", fmt.Sprint(prefix, "Producer-Epoch: ", epoch), fmt.Sprint(prefix, "Producer-Seq: ", seq))
}

func dsOffset(seq int64) string { return fmt.Sprintf("%020d", seq) }

// converse follows redirects, and asks again while the stream is unavailable.
func (n *node) converse(t *testing.T, exchanges ...exchange) {
	t.Helper()
	for _, e := range exchanges {
		method, path, _ := strings.Cut(e.line, " ")
		var got reply
		eventually(t, e.line+" is answered", func() bool {
			got = call(t, method, n.url(path), e.body, e.headers...)
			return got.status != http.StatusServiceUnavailable
		})
		what := fmt.Sprintf("%s %q, answered with %q", e.line, e.headers, got.body)
		expectEqual(t, what+": status", got.status, e.status)
		for _, header := range e.want {
			name, value, _ := strings.Cut(header, ": ")
			expectEqual(t, what+": "+name, got.header.Get(name), value)
		}
		if e.wantBody != "" {
			expectEqual(t, what+": body", got.body, e.wantBody)
		}
	}
}

// stateTopics are the Kafka names of the streams of plantState, but for the one that it deletes.
var stateTopics = []string{"closed", "born", "producer", "sequence", "idle", "dated", "fork", "cut"}

// plantState gives streams each kind of state that is not a record.
var plantState = []exchange{
	{line: "PUT /closed", status: 201},
	{line: "POST /closed", body: "last", headers: with("Pico-Closed: true"), status: 200},
	{line: "PUT /_ds/born", body: "all", headers: with(plainText, "Stream-Closed: true"), status: 201},

	{line: "PUT /producer", headers: with(plainText), status: 201},
	{line: "POST /producer", body: "a", headers: asProducer("Pico-", 3, 0), status: 200},
	{line: "POST /_ds/producer", body: "b", headers: asProducer("", 3, 1), status: 200},
	{line: "POST /producer", headers: with("Pico-Trim-Seq: 1"), status: 200},

	{line: "PUT /_ds/sequence", headers: with(plainText), status: 201},
	{line: "POST /_ds/sequence", body: "a", headers: with(plainText, "Stream-Seq: m"), status: 204},

	{line: "PUT /idle", headers: with("Pico-TTL: 3600"), status: 201},
	{line: "PUT /dated", headers: with("Pico-Expires-At: 2999-01-01T00:00:00Z"), status: 201},

	{line: "PUT /_ds/parent", body: "one ", headers: with(plainText), status: 201},
	{line: "POST /_ds/parent", body: "two ", headers: with(plainText), status: 204},
	{line: "PUT /_ds/fork", headers: with("Stream-Forked-From: /parent"), status: 201},
	{line: "PUT /_ds/cut", headers: with("Stream-Forked-From: /parent", "Stream-Fork-Offset: "+dsOffset(1), "Stream-Fork-Sub-Offset: 2"), status: 201},
	{line: "POST /_ds/parent", body: "not inherited", headers: with(plainText), status: 204},
	{line: "POST /_ds/fork", body: "own", headers: with(plainText), status: 204},
	{line: "DELETE /parent", status: 204},
}

// probeState changes nothing, so it can be repeated.
var probeState = []exchange{
	{line: "POST /closed", body: "x", status: 409, want: with("Pico-Closed: true", "Pico-Next-Seq: 1")},
	{line: "GET /_ds/closed", status: 200, want: with("Stream-Closed: true"), wantBody: "last"},
	{line: "GET /_ds/born", status: 200, want: with("Stream-Closed: true"), wantBody: "all"},

	{line: "POST /producer", body: "b", headers: asProducer("Pico-", 3, 1), status: 200, want: with("Pico-Start-Seq: ", "Pico-Producer-Seq: 1")},
	{line: "POST /_ds/producer", body: "x", headers: asProducer("", 3, 3), status: 409, want: with("Producer-Expected-Seq: 2")},
	{line: "POST /_ds/producer", body: "x", headers: asProducer("", 2, 0), status: 403, want: with("Producer-Epoch: 3")},
	{line: "HEAD /producer", status: 200, want: with("Pico-Start-Seq: 1", "Pico-Next-Seq: 2")},

	{line: "POST /_ds/sequence", body: "x", headers: with(plainText, "Stream-Seq: m"), status: 409},

	{line: "HEAD /idle", status: 200, want: with("Pico-TTL: 3600")},
	{line: "HEAD /_ds/dated", status: 200, want: with("Stream-Expires-At: 2999-01-01T00:00:00Z")},

	{line: "GET /_ds/fork", status: 200, wantBody: "one two own"},
	{line: "GET /_ds/cut", status: 200, wantBody: "one tw"},
	{line: "GET /_ds/parent", status: 410},
}

// useState shows that what refuses the wrong writes still takes the right ones.
var useState = []exchange{
	{line: "POST /producer", body: "c", headers: asProducer("Pico-", 3, 2), status: 200, want: with("Pico-Start-Seq: 2")},
	{line: "POST /_ds/sequence", body: "b", headers: with(plainText, "Stream-Seq: n"), status: 204},
	{line: "POST /_ds/cut", body: "ice", headers: with(plainText), status: 204},
	{line: "GET /_ds/cut", status: 200, wantBody: "one twice"},
}

func (n *node) expectState(t *testing.T) {
	t.Helper()
	n.converse(t, probeState...)
	values := describeEach(readTopic(t, n.KafkaAddr, "fork"), func(r *kgo.Record) string { return fmt.Sprint(r.Offset, "=", string(r.Value)) })
	expectSameLines(t, values, []string{"0=one ", "1=two ", "2=own"})
}

// plantMortals makes streams that must expire, whatever happens to their node meanwhile.
func (n *node) plantMortals(t *testing.T) (awaitExpiry func(*node)) {
	t.Helper()
	n.converse(t,
		exchange{line: "PUT /mortal/idle", headers: with("Pico-TTL: 2"), status: 201},
		exchange{line: "PUT /mortal/dated", headers: with("Pico-Expires-At: " + time.Now().Add(2*time.Second).Format(time.RFC3339Nano)), status: 201},
	)
	return func(n *node) {
		pollEvery(t, 100*time.Millisecond, "the streams have expired", func() bool {
			return strings.HasPrefix(call(t, http.MethodGet, n.url("/?prefix=/mortal/"), "").body, `{"streams":[]`)
		})
		n.converse(t, exchange{line: "HEAD /mortal/idle", status: 404}, exchange{line: "PUT /mortal/dated", status: 201})
	}
}

func TestHTTPStateSurvivesKills(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.converse(t, plantState...)
	n.expectState(t)
	awaitExpiry := n.plantMortals(t)
	for range 2 { // The first start finds the state in the WAL, and the second in the bucket.
		n.crash(t)
		n.start(t)
		n.expectState(t)
	}
	n.converse(t, useState...)
	awaitExpiry(n)
}
