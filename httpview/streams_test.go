package httpview

import (
	"encoding/json"
	"fmt"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/picokafka/picokafka/broker"
)

func TestLifeOfAStream(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, http2 bool) {
		n := start(t, setup{http2: http2})
		const text = "Content-Type: text/plain; charset=utf-8"
		described := []string{text, "Pico-Start-Seq: 0", "Pico-Kafka-Topic: rooms.a", "Pico-Partitions: 1", "Cache-Control: no-store"}

		n.do("PUT /rooms/a", "", text).want(201, described...).want(201, "Location: /rooms/a", "Pico-Next-Seq: 0")
		n.do("POST /rooms/a", "hi").want(200, "Pico-Start-Seq: 0", "Pico-Next-Seq: 1", "Pico-Partition: 0").wantBody("")
		n.do("PUT /rooms/a", "", "Content-Type: TEXT/Plain").want(200, described...).want(200, "Location:", "Pico-Next-Seq: 1")
		n.do("HEAD /rooms/a", "").want(200, described...).want(200, "Pico-Next-Seq: 1", "Pico-Closed:")
		n.do("GET /rooms/a?format=raw", "").want(200, text).wantBody("hi")

		n.do("DELETE /rooms/a", "").want(204)
		n.do("DELETE /rooms/a", "").want(404).wantBody("")
		n.do("HEAD /rooms/a", "").want(404)
		n.do("GET /rooms/a", "").wantError(404, "not_found", "")
		n.do("POST /rooms/a", "hi").wantError(404, "not_found", "")
		n.do("PUT /rooms/a", "").want(201, "Pico-Next-Seq: 0", "Content-Type: application/octet-stream")
	})
}

func TestCreateRefusals(t *testing.T) {
	n := start(t, setup{})
	n.fill("/a")
	n.do("PUT /a", "", "Content-Type: text/plain").wantError(409, "conflict", "content type")
	n.do("PUT /a", "", "Pico-Partitions: 2").wantError(409, "conflict", "partitions")
	n.do("PUT /a", "", "Pico-Kafka-Topic: other").wantError(409, "conflict", "Kafka name")
	n.do("PUT /b", "", "Pico-Kafka-Topic: a").wantError(409, "conflict", "")
	n.do("PUT /b", "", "Pico-Kafka-Topic: no spaces").wantBadRequest("no spaces")
	n.do("PUT /b", "", "Content-Type: json").wantBadRequest("Content-Type")
	n.do("PUT /b", "data").wantBadRequest("no body")
	for _, bad := range []string{"0", "-1", "+2", "02", "2.0", "two", "100001", "4294967297", "99999999999999999999"} {
		n.do("PUT /b", "", "Pico-Partitions: "+bad).wantBadRequest("Pico-Partitions")
	}
	n.do("HEAD /b", "").want(404)
	for _, method := range []string{"PUT", "POST", "DELETE"} {
		n.do(method+" /", "").wantBadRequest("must name a stream")
	}
	n.do("PATCH /a", "").wantError(405, "method_not_allowed", "")
}

func TestKafkaNames(t *testing.T) {
	n := start(t, setup{})
	n.do("PUT /a/b", "", "Pico-Kafka-Topic: alias").want(201, "Pico-Kafka-Topic: alias")
	if got := must(n.broker.Topic(t.Context(), "alias")).Path; got != "/a/b" {
		t.Fatalf("topic alias is %s", got)
	}
	n.do("PUT /x.y", "").want(201, "Pico-Kafka-Topic: x.y")
	n.do("PUT /x/y", "").want(201, "Pico-Kafka-Topic:")

	must(n.broker.TopicOrCreate(t.Context(), "orders"))
	n.do("HEAD /orders", "").want(200, "Pico-Kafka-Topic: orders")
	must(n.broker.TopicOrCreate(t.Context(), "_schemas"))
	n.do("DELETE /_schemas", "").wantBadRequest("reserved")
	if names, _ := n.list(""); slices.Contains(names, "/_schemas") {
		t.Fatalf("the listing has a stream that no URL reaches: %v", names)
	}
}

func TestNamesRoundTrip(t *testing.T) {
	n := start(t, setup{})
	for _, name := range []string{
		"/with space", "/комната/部屋/🙂", "/100%", "/%2F", "/a+b", "/a?b#c", "/a..b/...", "/a/_b", `/back\slash`, `/"<x>"`, "/*", "/:id",
		"/" + strings.Repeat("n", broker.MaxPathBytes-1),
	} {
		escaped := (&url.URL{Path: name}).EscapedPath()
		location := n.do("PUT "+escaped, "").want(201).header.Get("Location")
		n.do("POST "+location, name).want(200)
		n.do("GET "+escaped+"?format=raw", "").want(200).wantBody(name)
		if names, _ := n.list("prefix=" + url.QueryEscape(name)); !slices.Equal(names, []string{name}) {
			t.Errorf("%q is listed as %q", name, names)
		}
	}
}

func TestNamesThatCannotRoundTripAreRefused(t *testing.T) {
	n := start(t, setup{})
	for path, cause := range map[string]string{
		"/a%2Fb": "%2F", "/a%2fb": "%2F", "/a/../b": "..", "/%2e%2e": "..", "/a/.": "..", "/a/": "empty", "//a": "empty",
		"/caf%E9": "UTF-8", "/a%00": "control", "/a%0D%0Ab": "control", "/_a": "reserved", "/%5Fa": "reserved",
		"/" + strings.Repeat("n", broker.MaxPathBytes): "at most",
	} {
		n.do("PUT "+path, "").wantBadRequest(cause)
	}
	if names, _ := n.list(""); len(names) > 0 {
		t.Fatalf("refused names made streams: %q", names)
	}
}

func TestWhatCannotBeHonouredIsRefusedByName(t *testing.T) {
	n := start(t, setup{})
	n.fill("/a")
	for line, headers := range map[string][]string{
		"PUT /b":      {"Stream-Schema: s", "Stream-TTL: 60", "Pico-Match-Seq: 0"},
		"PUT /_ds/b":  {"Pico-Schema-Validate: true", "Pico-TTL: 60", "Content-Encoding: gzip"},
		"POST /a":     {"Pico-Partition: 0", "Producer-Id: p", "Stream-Closed: true", "Content-Encoding: gzip"},
		"POST /_ds/a": {"Pico-Key: k", "Pico-Closed: true", "Content-Encoding: gzip"},
	} {
		for _, header := range headers {
			name, _, _ := strings.Cut(header, ":")
			n.do(line, "x", header).wantBadRequest(name)
		}
	}
	n.do("GET /_ds/a?seq=0", "").wantBadRequest("seq")
	n.do("POST /a", "x", "Pico-Match-Seq:", "Pico-Match-Seq: 5").wantBadRequest("more than once")
	n.do("POST /a?key=k", "x").wantBadRequest("key")
	n.do("DELETE /a?partition=0", "").wantBadRequest("partition")
	n.do("GET /a?offset=-1", "").wantBadRequest("offset")
	n.do("HEAD /b", "").want(404)

	n.do("POST /a", "x", "Pico-Closed: false", "Pico-Match-Seq:").want(200, "Pico-Start-Seq: 0")
	n.do("GET /a?live=&cursor=7&_=123", "").want(200)
}

// list checks that the listing's two shapes agree, and returns its names and cursor.
func (n *node) list(query string) (names []string, cursor string) {
	n.t.Helper()
	var got struct {
		Streams, Items []listEntry
		HasMore        bool `json:"has_more"`
		Next           *string
	}
	body := n.do("GET /?"+query, "").want(200, "Content-Type: application/json", "Cache-Control: no-store").body
	if err := json.Unmarshal([]byte(body), &got); err != nil || !reflect.DeepEqual(got.Streams, got.Items) || got.HasMore != (got.Next != nil) {
		n.t.Fatalf("the shapes disagree in %s: %v", body, err)
	}
	for _, entry := range got.Streams {
		names = append(names, entry.Name)
	}
	if got.HasMore {
		cursor = *got.Next
	}
	return names, cursor
}

func TestListing(t *testing.T) {
	n := start(t, setup{})
	n.do("GET /", "").want(200).wantBody(`{"streams":[],"items":[],"has_more":false,"next":null}`)
	n.do("PUT /c", "", "Pico-Partitions: 2", "Content-Type: text/plain").want(201)
	n.do("POST /c?partition=0", "x").want(200)
	n.do("POST /c?partition=1", "x").want(200)
	const entry = `{"name":"/c","content_type":"text/plain","start_seq":0,"next_seq":2,"closed":false,"partitions":2}`
	n.do("GET /", "").want(200).wantBody(fmt.Sprintf(`{"streams":[%s],"items":[%[1]s],"has_more":false,"next":null}`, entry))

	for _, path := range []string{"/b/2", "/a", "/b/1", "/bb"} {
		n.fill(path)
	}
	for _, tc := range []struct{ query, names, cursor string }{
		{"", "/a /b/1 /b/2 /bb /c", ""},
		{"limit=0", "/a /b/1 /b/2 /bb /c", ""},
		{"limit=999999999999", "/a /b/1 /b/2 /bb /c", ""},
		{"limit=2", "/a /b/1", "/b/1"},
		{"limit=2&cursor=/b/1", "/b/2 /bb", "/bb"},
		{"limit=2&start_after=/b/2", "/bb /c", ""},
		{"start_after=/a&cursor=/bb", "/c", ""},
		{"prefix=/b", "/b/1 /b/2 /bb", ""},
		{"prefix=/b/&limit=2", "/b/1 /b/2", ""},
		{"prefix=/z", "", ""},
	} {
		if names, cursor := n.list(tc.query); strings.Join(names, " ") != tc.names || cursor != tc.cursor {
			t.Errorf("?%s: got %v and %q; want %s and %q", tc.query, names, cursor, tc.names, tc.cursor)
		}
	}
	n.do("GET /?limit=-1", "").wantBadRequest("limit")
}
