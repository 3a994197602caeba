package httpview

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/httpview/internal/console"
)

// guardedAdmin is a second admin listener of node 1, which asks for tokens.
func (c *cluster) guardedAdmin() *node {
	return serveTCP(c.t, c.Node(1), NewAdminServer(c.Node(1), AdminConfig{Edge: Edge{RequireToken: true}}), false)
}

// readerOf returns the header of a new token that may read the streams under prefix.
func (c *cluster) readerOf(prefix string) string {
	c.t.Helper()
	scope := access.Scope{Streams: access.Matchers{{Text: prefix, Prefix: true}}, Groups: access.StreamReads, Audiences: access.Admin}
	_, credential, err := c.Node(1).IssueToken(c.t.Context(), "reader", scope)
	if err != nil {
		c.t.Fatal(err)
	}
	return "Authorization: Bearer " + credential.Wire()
}

func TestTheConsolesFilesNeedNoToken(t *testing.T) {
	t.Parallel()
	n := startCluster(t, 1, Config{}).guardedAdmin()
	for target, contentType := range map[string]string{
		"/": "text/html; charset=utf-8", "/console/main.js": "text/javascript; charset=utf-8",
		"/console/css/theme.css": "text/css; charset=utf-8", "/console/icon.svg": "image/svg+xml",
	} {
		file := n.do("GET "+target, "").want(200, "Content-Type: "+contentType, "Content-Security-Policy: "+console.Policy,
			"Cache-Control: no-cache", "X-Content-Type-Options: nosniff")
		n.do("HEAD "+target, "").want(200, fmt.Sprint("Content-Length: ", len(file.body)))
		n.do("GET "+target, "", "If-None-Match: "+file.header.Get("ETag")).want(304).wantBody("")
		n.do("GET "+target, "", `If-None-Match: "older"`).want(200)
	}
	for _, target := range []string{"/console/", "/console/lib", "/console/index.html", "/console/../console.go", "/console/%2E%2E/console.go", "/main.js"} {
		n.do("GET "+target, "").want(404, "Content-Security-Policy: sandbox")
	}
	n.do("POST /", "").want(405)
}

func TestSearchLooksInsidePathsAndKafkaNames(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1, Config{})
	for _, spec := range []broker.StreamSpec{{Path: "/app/Orders"}, {Path: "/app/orders/é"}, {Path: "/app/x"}, {Path: "/z", KafkaName: "old-orders"}} {
		if _, _, err := c.Node(1).CreateStream(t.Context(), spec); err != nil {
			t.Fatal(err)
		}
	}
	n := c.admin(1)
	n.wantWalk("/admin/search?search=ORDER&limit=2", "stream", "/app/Orders /app/orders/é | /z")
	n.wantWalk("/admin/search?search=app.", "stream", "/app/Orders /app/x")
	n.wantWalk("/admin/search?search="+url.QueryEscape("/É"), "stream", "/app/orders/é")
	n.do("GET /admin/search?search=nothing", "").wantBody(`{"items":[],"next":null,"scanned":4,"exact":null}`)
	for _, whole := range []string{"old-orders", "/z"} {
		n.do("GET /admin/search?search="+whole, "").wantIn(`"exact":{"name":"old-orders","stream":"/z"`)
	}
	n.do("GET /admin/search?search="+strings.Repeat("x", broker.MaxPathBytes+1), "").want(400).wantIn("at most 1024 bytes")

	guarded, token := c.guardedAdmin(), c.readerOf("/app/")
	guarded.do("GET /admin/search?search=old-orders", "", token).wantBody(`{"items":[],"next":null,"scanned":3,"exact":null}`)
	guarded.do("GET /admin/search?search=/z", "", token).wantBody(`{"items":[],"next":null,"scanned":3,"exact":null}`)
	guarded.do("GET /admin/search?search=app.x", "", token).wantIn(`"items":[{"name":"app.x"`, `"exact":{"name":"app.x"`)
}

func TestASearchStopsAtItsBounds(t *testing.T) {
	topics := slices.Values([]*broker.Topic{{Path: "/a"}, {Path: "/b-hit"}, {Path: "/c"}, {Path: "/d-hit"}})
	for _, tc := range []struct {
		limit, maxScan, found, scanned int
		next                           string
	}{
		{2, 4, 2, 4, ""},
		{1, 4, 1, 3, "/c"},
		{2, 3, 1, 3, "/c"},
		{2, 1, 0, 1, "/a"},
	} {
		found, scanned, next := searchText("hit").among(topics, tc.limit, tc.maxScan)
		if len(found) != tc.found || scanned != tc.scanned || (next == nil) != (tc.next == "") || next != nil && *next != tc.next {
			t.Errorf("%+v: found %d, scanned %d, and next is %v", tc, len(found), scanned, next)
		}
	}
}

func TestSchemasAreBrowsedThroughAnyNode(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, Config{}).serveAll()
	for _, put := range [][2]string{{"app.a-value", `"int"`}, {"app.a-value", `"long"`}, {"dir/b", `"string"`}, {"gone", `"bytes"`}, {"z", `"int"`}} {
		c.streams(1).do("PUT /_schemas/"+put[0], put[1], asAvro).want(204)
	}
	c.streams(1).do("DELETE /_schemas/gone", "").want(204)
	n := c.admin(2)
	n.wantWalk("/admin/schemas?limit=2", "subject", "app.a-value dir/b | z")
	n.do("GET /admin/schemas?search=VALUE", "").
		wantBody(`{"items":[{"subject":"app.a-value","compatibility":"BACKWARD","versionCount":2,"latest":{"version":2,"id":2,"format":"AVRO"}}],"next":null}`)
	n.wantWalk("/admin/schemas/app.a-value/versions?limit=1", "version", "1 | 2")
	n.do("GET /admin/schemas/app.a-value/versions/1", "").wantIn(`"version":1,"id":1,`, `"schema":"\"int\""`)
	n.do("GET /admin/schemas/dir%2Fb/versions/latest", "").
		wantBody(`{"subject":"dir/b","compatibility":"BACKWARD","version":1,"id":3,"format":"AVRO","references":[],"schema":"\"string\""}`)
	for target, status := range map[string]int{
		"gone/versions": 404, "gone/versions/1": 404, "z/versions/0": 404, "z/versions/2": 404, "z/versions/first": 400, "z/versions/4294967297": 400,
	} {
		n.do("GET /admin/schemas/"+target, "").want(status)
	}

	guarded, token := c.guardedAdmin(), c.readerOf("/app/")
	guarded.do("GET /admin/schemas?limit=1", "", token).wantIn(`"subject":"app.a-value"`, `"next":null`)
	guarded.do("GET /admin/schemas/app.a-value/versions/2", "", token).want(200)
	for _, target := range []string{"z/versions", "z/versions/1", "missing/versions"} {
		guarded.do("GET /admin/schemas/"+target, "", token).want(403)
	}
}

func TestRecordsAreDecodedAndFilteredAsJSON(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, Config{}).serveAll()
	c.streams(1).bind("ids", avroRecord(idField))
	c.Move(must(c.Node(1).Topic(t.Context(), "ids")), 0, 2)
	n, records := c.admin(1), "/admin/topics/ids/partitions/0/records"
	n.do("POST "+records, `{"records":[{"body":"{\"id\":1}"},{"body_b64":"AAAAAAFU"}]}`, plainJSON).want(200)
	n.do("POST "+records, `{"records":[{"body":"{\"id\":true}"}]}`, plainJSON).want(400).wantIn("field id")

	n.do("GET "+records+"/0", "").wantIn(`"body":"\u0000\u0000\u0000\u0000\u0001\u0002"`)
	n.do("GET "+records+"/0?decode=json", "").wantIn(`"body":"{\"id\":1}"`)
	n.wantWalk(records+"?decode=json", "body", `{\"id\":1} {\"id\":42}`)
	n.wantWalk(records+"?decode=json&contains=42", "seq", "1")
	n.wantWalk(records+"?contains=42", "seq", "")
	n.do("GET "+records+"?decode=avro", "").want(400).wantIn("decode must be json")
	n.do("GET "+records+"/0?decode=avro", "").want(400)
}

func TestATailPollsFromNextOffsetAndSkipsWithLast(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, Config{}).serveAll()
	c.place("/t", 2)
	n, partition := c.admin(1), "/admin/topics/t/partitions/0"
	n.do("GET "+partition+"/records?last=5", "").wantBody(`{"items":[],"next":null,"fromOffset":0,"nextOffset":0,"startOffset":0,"stableOffset":0}`)
	n.do("POST "+partition+"/records", `{"records":[{},{},{},{},{},{}]}`).want(200)
	n.do("POST "+partition+"/trim", `{"before":1}`).want(200)
	for query, want := range map[string]string{
		"last=0": "", "last=2": "4 5", "last=2&limit=1": "4 | 5", "from=2&last=2": "4 5", "from=5&last=2": "5", "from=6&last=2": "",
		"from=0&last=9223372036854775807": "1 2 3 4 5",
	} {
		n.wantWalk(partition+"/records?"+query, "seq", want)
	}
	n.do("GET "+partition+"/records?last=2&contains=x", "").wantBody(`{"items":[],"next":null,"fromOffset":4,"nextOffset":6,"startOffset":1,"stableOffset":6}`)
	n.do("GET "+partition+"/records?from=7&last=2", "").want(400)
	n.do("GET "+partition+"/records?last=-1", "").want(400).wantIn("last must be a number")
}
