package httpview

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/brokertest"
	"github.com/picokafka/picokafka/groups"
)

// rawRequest has a line such as "GET /a", and headers that each end in a newline.
type rawRequest struct{ line, headers, body string }

const jsonHeader = "Content-Type: application/json\n"

// fuzzedStreams are there for each fuzzed request.
var fuzzedStreams = []rawRequest{{"PUT /t", "Pico-Partitions: 2\n", ""}, {"PUT /_ds/j", jsonHeader, `[{"a":1},2]`}}

var seedRequests = []rawRequest{
	{"PUT /n", "Pico-TTL: 60\nPico-Kafka-Topic: n\nPico-Retention-Ms: 5\nPico-Retention-Bytes: 9\nContent-Type: text/plain; a=b\n", ""},
	{"PUT /_ds/n", "Stream-Expires-At: 2999-01-01T00:00:00Z\nStream-Closed: true\n", "first"},
	{"PUT /_ds/f", "Stream-Forked-From: /j\nStream-Fork-Offset: 00000000000000000001\nStream-Fork-Sub-Offset: 1\n", ""},
	{"POST /t", "Pico-Key: k\nOrigin: http://localhost:3000\nAuthorization: Bearer a.b\n", "v"},
	{"POST /t?partition=1", asJSON + "\nPico-Match-Seq: 0\nPico-Producer-Id: p\nPico-Producer-Epoch: 1\nPico-Producer-Seq: 0\n", `{"records":[{"body":"v"}]}`},
	{"POST /t?partition=0", asBinary + "\n", "\x01\x00\x00\x00\x01\xff\xff\xff\xff\x00\x00\x00\x00\x00\x00\x00\x01v"},
	{"POST /j", "Pico-Trim-Seq: 1\n", ""},
	{"POST /_ds/j", jsonHeader + "Stream-Seq: 1\nStream-Closed: true\n", `[1,{}]`},
	{"GET /j?seq=1&count=1&bytes=9&format=binary", "If-None-Match: W/\"a\", \"b\"\n", ""},
	{"GET /j?seq=0&live=sse&decode=json", "Last-Event-ID: 1\n", ""},
	{"GET /_ds/j?offset=00000000000000000001&live=long-poll&cursor=7", "", ""},
	{"GET /_ds/j?offset=-1&live=sse", "", ""},
	{"GET /?prefix=/&limit=1", "", ""},
	{"HEAD /t?partition=1", "", ""},
	{"OPTIONS /t", "Origin: http://localhost\nAccess-Control-Request-Method: PUT\nAccess-Control-Request-Headers: pico-ttl\n", ""},
	{"DELETE /j", "", ""},
	{"PATCH /_streams/j", jsonHeader, `{"kafkaTopic":"k","partitions":2,"retentionMs":5,"retentionBytes":null}`},
	{"PUT /_schemas/s", jsonHeader, `{"type":"object"}`},
	{"POST /_registry/subjects/r/versions?normalize=true", jsonHeader, `{"schema":"\"int\"","schemaType":"AVRO","references":[]}`},
	{"POST /_registry/compatibility/subjects/r/versions/latest?verbose=true", jsonHeader, `{"schema":"\"long\""}`},
	{"PUT /_registry/config/r", jsonHeader, `{"compatibility":"FULL"}`},
	{"GET /_registry/schemas?offset=1&limit=1&deleted=true", "", ""},
	{"GET /_registry/schemas/ids/1?subject=r", "", ""},
	{"DELETE /_registry/subjects/r/versions/1?permanent=true", "", ""},
	{"POST /admin/topics", jsonHeader, `{"name":"n","partitions":2,"configs":{"retention.ms":5,"cleanup.policy":"compact"}}`},
	{"PATCH /admin/topics/t", jsonHeader, `{"partitions":3,"configs":{"segment.ms":null}}`},
	{"GET /admin/topics/t/partitions?limit=1&cursor=0", "", ""},
	{"GET /admin/topics/j/partitions/0/records?from=1&contains=a&limit=2", "", ""},
	{"GET /admin/topics/j/partitions/0/records?last=1&key=k&cursor=1", "", ""},
	{"GET /admin/topics/j/partitions/0/records/1", "", ""},
	{"POST /admin/topics/t/partitions/1/records", jsonHeader, `{"records":[{"key":"k","body":"v"}]}`},
	{"POST /admin/groups/g/offsets/reset", jsonHeader, `{"topic":"t","to":"earliest","partitions":[1]}`},
	{"GET /admin/groups/g/offsets?limit=1&cursor=t:0", "", ""},
	{"POST /admin/transfer", jsonHeader, `{"topic":"t","partition":1,"toNode":1}`},
	{"POST /admin/tokens", jsonHeader, `{"id":"k","scope":{"streams":[{"prefix":"/"}],"ops":["read"],"audiences":["pico"]}}`},
	{"GET /admin/search?search=t&limit=1", "", ""},
}

// fuzzedNode has both listeners of a broker, with no socket in either direction.
type fuzzedNode struct {
	broker         *broker.Broker
	streams, admin *Server
}

func newFuzzedNode(f *testing.F) fuzzedNode {
	b := brokertest.New(f)
	coordinator := groups.New(b, groups.Config{})
	f.Cleanup(coordinator.Close)
	n := fuzzedNode{
		broker:  b,
		streams: NewStreamServer(b, Config{LongPollTimeout: time.Millisecond, SSEMaxDuration: time.Millisecond}),
		admin:   NewAdminServer(b, AdminConfig{Groups: coordinator, Serving: func() bool { return true }}),
	}
	for _, s := range []*Server{n.streams, n.admin} {
		s.peers.transport.DialContext = func(context.Context, string, string) (net.Conn, error) { return nil, net.ErrClosed }
		f.Cleanup(func() { _ = s.Shutdown(f.Context()) })
	}
	return n
}

// serve returns nil for a request that net/http would refuse itself.
func (n fuzzedNode) serve(ctx context.Context, raw rawRequest) *httptest.ResponseRecorder {
	text := fmt.Sprintf("%s HTTP/1.1\nHost: localhost\nContent-Length: %d\n%s\n%s", raw.line, len(raw.body), raw.headers, raw.body)
	req, err := http.ReadRequest(bufio.NewReader(strings.NewReader(text)))
	if err != nil {
		return nil
	}
	server, reply := n.streams, httptest.NewRecorder()
	if strings.HasPrefix(req.URL.Path, "/admin/") {
		server = n.admin
	}
	server.handle(reply, req.WithContext(ctx))
	return reply
}

// reset keeps what one request made from slowing the next, or changing its outcome.
func (n fuzzedNode) reset(t testing.TB) {
	for _, topic := range slices.Collect(n.broker.VisibleTopics(t.Context(), "", "")) {
		_ = n.broker.DeleteTopic(t.Context(), topic) // It may have just expired.
	}
	for _, raw := range fuzzedStreams {
		if reply := n.serve(t.Context(), raw); reply.Code != http.StatusCreated {
			t.Fatalf("%s: got %d %s", raw.line, reply.Code, reply.Body)
		}
	}
}

// FuzzRequests reaches the parsers of paths, parameters, headers and bodies. No request may look like the node's fault.
func FuzzRequests(f *testing.F) {
	n := newFuzzedNode(f)
	n.reset(f)
	for _, seed := range seedRequests {
		f.Add(seed.line, seed.headers, seed.body)
	}
	f.Fuzz(func(t *testing.T, line, headers, body string) {
		applied := n.broker.AppliedIndex()
		reply := n.serve(t.Context(), rawRequest{line, headers, body})
		if reply == nil {
			return
		}
		if n.broker.AppliedIndex() != applied || reply.Code < 300 && strings.HasPrefix(line, http.MethodPost) {
			defer n.reset(t)
		}
		if reply.Code == http.StatusInternalServerError || reply.Code == http.StatusGatewayTimeout {
			t.Fatalf("got %d %s", reply.Code, reply.Body)
		}
		if isJSON(reply.Header().Get("Content-Type")) && reply.Code >= 400 && !json.Valid(reply.Body.Bytes()) {
			t.Fatalf("the refusal %s is not JSON", reply.Body)
		}
	})
}
