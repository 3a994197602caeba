package httpview

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/picokafka/picokafka/broker/access"
)

const (
	streamOps = access.StreamReads | access.StreamWrites
	everyOp   = streamOps | access.TokenReads | access.TokenWrites | access.AdminReads | access.AdminWrites
)

// guardedRoute is a request that succeeds with the right token. In its texts, @ is the
// name of a stream, a subject, a group and a token that are made for it.
type guardedRoute struct {
	route      string // The method and Echo's pattern, if they differ from line's.
	line, body string
	header     string
	status     int        // With the right token. Zero is 200.
	ops        access.Ops // Any one of them is enough. Zero needs none.
	on         resource
	setUp      string // A request to the registry, by root, that comes first.
	setUpBody  string
	audience   access.Audiences
	adminPort  bool
}

// resource is what a route does with a token for other names.
type resource int

const (
	unscoped  resource = iota // It answers all the same.
	named                     // It refuses.
	filtered                  // It answers, and leaves out the name.
	allOfThem                 // It refuses any token that lacks a stream.
)

func streamRoutesAt(prefix string, audience access.Audiences) []guardedRoute {
	written, routes := 200, []guardedRoute(nil)
	closing := "Pico-Closed: true"
	if audience == access.DurableStreams {
		written, closing = 204, "Stream-Closed: true"
	} else {
		routes = append(routes, guardedRoute{line: "POST /@", header: "Pico-Trim-Seq: 1", ops: access.Trim})
	}
	routes = append(routes,
		guardedRoute{route: "GET " + prefix + "/", line: "GET /?prefix=/@", ops: access.List},
		guardedRoute{route: "HEAD " + prefix + "/", line: "HEAD /?prefix=/@", ops: access.List},
		guardedRoute{line: "PUT /@/new", status: 201, ops: access.Create},
		guardedRoute{line: "GET /@", ops: access.Read},
		guardedRoute{line: "HEAD /@", ops: access.Head},
		guardedRoute{line: "POST /@", body: "x", header: "Content-Type: application/octet-stream", status: written, ops: access.Append},
		guardedRoute{line: "POST /@", header: closing, status: written, ops: access.Close},
		guardedRoute{line: "DELETE /@", status: 204, ops: access.Delete},
	)
	for i, r := range routes {
		method, target, _ := strings.Cut(r.line, " ")
		routes[i].route, routes[i].line = cmp.Or(r.route, method+" "+prefix+"/*"), method+" "+prefix+target
		routes[i].on, routes[i].audience = named, audience
	}
	return routes
}

func otherStreamListenerRoutes() []guardedRoute {
	const inspect, admin = access.StreamInspect | access.Head, access.Admin
	return []guardedRoute{
		{route: "GET /_streams/*", line: "GET /_streams/@", ops: inspect, on: named, audience: admin},
		{route: "PATCH /_streams/*", line: "PATCH /_streams/@", body: `{"retentionMs":1000000}`, ops: access.Create, on: named, audience: admin},
		{route: "GET /_schemas/*", line: "GET /_schemas/@", ops: inspect, on: named, audience: admin},
		{route: "PUT /_schemas/*", line: "PUT /_schemas/@.avsc", body: `"int"`, status: 204, ops: access.Create, on: named, audience: admin},
		{route: "DELETE /_schemas/*", line: "DELETE /_schemas/@", status: 204, ops: access.Delete, on: named, audience: admin},
		{line: "GET " + openAPIPath, audience: access.AnyAudience},
		{line: "POST " + positionsPath, body: `{"partitions":[]}`, audience: access.AnyAudience},
	}
}

func registryRoutes() []guardedRoute {
	const sees, schema = streamOps | access.StreamInspect | access.TransferStream, `{"schema":"{\"type\":\"enum\",\"name\":\"@\",\"symbols\":[\"A\"]}"}`
	const level, mode = `{"compatibility":"BACKWARD"}`, `{"mode":"READWRITE"}`
	routes := []guardedRoute{
		{line: "GET "}, {line: "GET /"}, {line: "GET /contexts"}, {line: "GET /schemas/types"},
		{line: "GET /schemas", on: filtered}, {line: "GET /subjects", on: filtered},
		{line: "POST /subjects/:subject", body: schema, ops: sees, on: named},
		{line: "POST /subjects/:subject/versions", body: schema, ops: access.Create, on: named},
		{line: "DELETE /subjects/:subject", ops: access.Delete, on: named},
		{line: "DELETE /subjects/:subject/versions/:version", ops: access.Delete, on: named},
		{line: "POST /compatibility/subjects/:subject/versions", body: schema, ops: sees, on: named},
		{line: "POST /compatibility/subjects/:subject/versions/:version", body: schema, ops: sees, on: named},
	}
	for _, path := range []string{
		"/schemas/ids/:id", "/schemas/ids/:id/schema", "/schemas/ids/:id/versions", "/schemas/ids/:id/subjects", "/subjects/:subject/versions",
		"/subjects/:subject/versions/:version", "/subjects/:subject/versions/:version/schema", "/subjects/:subject/versions/:version/referencedby",
	} {
		routes = append(routes, guardedRoute{line: "GET " + path, ops: sees, on: named})
	}
	for path, body := range map[string]string{"/config": level, "/mode": mode} {
		for _, all := range []string{path, path + "/"} {
			routes = append(routes, guardedRoute{line: "GET " + all},
				guardedRoute{line: "PUT " + all, body: body, ops: access.Create, on: allOfThem},
				guardedRoute{line: "DELETE " + all, ops: access.Create, on: allOfThem})
		}
		routes = append(routes,
			guardedRoute{line: "GET " + path + "/:subject", ops: sees, on: named, setUp: "PUT " + path + "/@", setUpBody: body},
			guardedRoute{line: "PUT " + path + "/:subject", body: body, ops: access.Create, on: named},
			guardedRoute{line: "DELETE " + path + "/:subject", ops: access.Create, on: named, setUp: "PUT " + path + "/@", setUpBody: body})
	}
	for _, method := range []string{"GET", "POST", "PUT", "DELETE"} {
		routes = append(routes, guardedRoute{line: method + " /*", status: 404})
	}
	for i, r := range routes {
		routes[i].line, routes[i].audience = strings.Replace(r.line, " ", " "+registryPrefix, 1), access.Admin|access.Kafka
	}
	return routes
}

func adminRoutes() []guardedRoute {
	const topic, group, inspect = "/admin/topics/:topic", "/admin/groups/:group", access.StreamInspect | access.Head
	const partition, lists, sees = topic + "/partitions/:partition", access.StreamInspect | access.List, streamOps | access.StreamInspect | access.TransferStream
	routes := []guardedRoute{
		{line: "GET /admin/cluster", ops: access.ClusterRead},
		{line: "GET /admin/overview", ops: access.ClusterRead, on: filtered},
		{line: "POST " + ratesPath, body: "{}", ops: access.ClusterRead, on: filtered},
		{line: "GET /metrics", ops: access.ClusterRead},
		{line: "GET /debug/pprof/", ops: access.UpdateNodeSlots},
		{route: "GET /debug/pprof/:profile", line: "GET /debug/pprof/threadcreate", ops: access.UpdateNodeSlots},
		{line: "GET /admin/nodes", ops: access.NodeRead},
		{line: "GET /admin/nodes/:node", ops: access.NodeRead},
		{line: "GET /admin/nodes/:node/metrics", ops: access.NodeRead | access.ClusterRead},
		{line: "DELETE /admin/nodes/:node", status: 409, ops: access.UpdateNodeSlots},
		{route: "GET /admin/streams/*", line: "GET /admin/streams/@", ops: access.StreamInspect},
		{line: "POST /admin/transfer", body: `{"stream":"/@","toNode":2}`, status: 202, ops: access.TransferStream},
		{line: "POST /admin/transfers", body: `{"topic":"@","toNode":2}`, status: 202, ops: access.TransferStream},
		{line: "GET /admin/transfers", ops: access.ClusterRead},
		{route: "GET /admin/topics", line: "GET /admin/topics?prefix=/@", ops: lists, on: filtered},
		{route: "GET /admin/search", line: "GET /admin/search?search=@", ops: lists, on: filtered},
		{line: "POST /admin/topics", body: `{"name":"@new"}`, status: 201, ops: access.Create, on: named},
		{line: "GET " + topic, ops: inspect, on: named},
		{line: "PATCH " + topic, body: `{}`, ops: access.Create, on: named},
		{line: "DELETE " + topic, status: 204, ops: access.Delete, on: named},
		{line: "GET " + topic + "/partitions", ops: inspect, on: named},
		{line: "GET " + partition, ops: inspect, on: named},
		{line: "POST " + partition + "/trim", body: `{"before":1}`, ops: access.Trim, on: named},
		{line: "GET " + partition + "/records", ops: access.Read, on: named},
		{line: "POST " + partition + "/records", body: `{"records":[{"body":"x"}]}`, ops: access.Append, on: named},
		{line: "GET " + partition + "/records/:offset", ops: access.Read, on: named},
		{route: "GET /admin/groups", line: "GET /admin/groups?prefix=@", on: filtered},
		{line: "POST " + groupsPath, body: `{"limit":1000}`, on: filtered},
		{line: "POST " + positionsPath, body: `{"partitions":[]}`},
		{line: "GET " + group, on: named},
		{line: "GET " + group + "/members", on: named},
		{line: "GET " + group + "/offsets", on: named},
		{line: "DELETE " + group, status: 204, ops: access.Delete, on: named},
		{line: "POST " + group + "/offsets/reset", body: `{"topic":"@","to":"latest"}`, ops: access.Delete, on: named},
		{route: "GET /admin/schemas", line: "GET /admin/schemas?search=@", on: filtered},
		{line: "GET /admin/schemas/:subject/versions", ops: sees, on: named},
		{line: "GET /admin/schemas/:subject/versions/:version", ops: sees, on: named},
		{route: "GET /admin/tokens", line: "GET /admin/tokens?prefix=@", ops: access.ListTokens, on: filtered},
		{line: "POST /admin/tokens", body: `{"id":"@new","scope":{"ops":["issue_token"],"audiences":["admin"]}}`, status: 201, ops: access.IssueToken, on: named},
		{route: "DELETE /admin/tokens/*", line: "DELETE /admin/tokens/@", status: 204, ops: access.RevokeToken, on: named},
		{line: "GET /admin/whoami"},
		// Last, since the rebalancing that it starts would move the streams of later rows.
		{line: "POST /admin/nodes/:node", body: `{"slots":1}`, ops: access.UpdateNodeSlots},
	}
	for i := range routes {
		routes[i].audience, routes[i].adminPort = access.Admin, true
	}
	return routes
}

// The table of package kprotocol does the same for every Kafka API.
func TestEveryRouteJudgesItsToken(t *testing.T) {
	g := startGuarded(t, forwarding)
	table := slices.Concat(streamRoutesAt("", access.Pico), streamRoutesAt(picoPrefix, access.Pico), streamRoutesAt(dsPrefix, access.DurableStreams),
		otherStreamListenerRoutes(), registryRoutes(), adminRoutes())
	covered := map[bool][]string{}
	for _, open := range []string{"/health", "/ready", "/", "/console/*"} {
		for _, method := range []string{"GET ", "HEAD "} {
			g.admin(1).do(method+strings.Replace(open, "*", "main.js", 1), "").want(200)
			covered[true] = append(covered[true], method+open)
		}
	}
	for i, r := range table {
		covered[r.adminPort] = append(covered[r.adminPort], cmp.Or(r.route, r.line))
		g.judge(r, fmt.Sprintf("n%03dx", i))
	}
	for adminPort, n := range map[bool]*node{false: g.streams(1), true: g.admin(1)} {
		var served []string
		for _, r := range n.server.routes.Routes() {
			served = append(served, r.Method+" "+r.Path)
		}
		wantSameSet(t, "routes in the table", covered[adminPort], served)
		n.do("OPTIONS /a", "").want(204)
	}
}

// furnish makes all that a request can name, and returns what fills in its texts.
func (g *guarded) furnish(r guardedRoute, name string) *strings.Replacer {
	g.place("/"+name, 2)
	g.streams(2).do("POST /"+name, "x", g.root).want(200)
	g.issueAs(name, scopeOn(name, access.Read, access.Pico))
	if strings.Contains(r.line, "groups") {
		g.admin(1).do("POST /admin/groups/"+name+"/offsets/reset", `{"topic":"`+name+`","to":0}`, g.root).want(200)
	}
	var schema struct{ ID json.Number }
	registered := g.streams(1).do("POST /_registry/subjects/"+name+"/versions", `{"schema":"{\"type\":\"enum\",\"name\":\"`+name+`\",\"symbols\":[\"A\"]}"}`, g.root)
	if err := json.Unmarshal([]byte(registered.want(200).body), &schema); err != nil {
		g.t.Fatal(err)
	}
	fill := strings.NewReplacer("@", name, ":subject", name, ":topic", name, ":group", name,
		":id", schema.ID.String(), ":version", "1", ":node", "2", ":partition", "0", ":offset", "0")
	if r.setUp != "" {
		g.streams(1).do(strings.Replace(fill.Replace(r.setUp), " ", " "+registryPrefix, 1), r.setUpBody, g.root).want(200)
	}
	return fill
}

func (g *guarded) judge(r guardedRoute, name string) {
	g.t.Helper()
	fill, n := g.furnish(r, name), g.streams(1)
	if r.adminPort {
		n = g.admin(1)
	}
	send := func(headers ...string) reply {
		if r.header != "" {
			headers = append(headers, r.header)
		}
		return n.do(fill.Replace(r.line), fill.Replace(r.body), headers...)
	}
	// Kafka's keys are slow to derive, and another test shows that its audience opens the registry.
	audience, others := r.audience&^access.Kafka, access.AnyAudience&^r.audience&^access.Kafka
	with := func(scope access.Scope) reply { return send(bearer(g.issue(scope))) }
	right := scopeOn(name, cmp.Or(r.ops&-r.ops, access.Read), audience)
	if strings.HasSuffix(r.line, "/reset") {
		right.Ops |= access.Read
	}
	if r.on == allOfThem {
		with(right).want(403)
		right.Streams[0].Text = "/"
	}
	rightToken := g.issue(right)

	send().wantUnauthenticated("a token is required")
	send("Authorization: Bearer nonsense").wantUnauthenticated("base64url")
	send(bearer(must(access.NewCredential(rightToken.ID)))).wantUnauthenticated("wrong")
	if others != 0 {
		with(scopeOn("", everyOp, others)).wantUnauthenticated("audiences")
	}
	if r.ops != 0 {
		with(scopeOn("", everyOp&^r.ops, audience)).want(403, "WWW-Authenticate:", "Pico-Producer-Epoch:", "Producer-Epoch:")
	}
	// Those two rights are for the whole cluster, whatever the token's streams.
	stranger := scopeOn("other", everyOp&^access.StreamInspect&^access.TransferStream, audience)
	switch r.on {
	case named:
		with(stranger).want(403)
	case filtered:
		if got := with(stranger).want(http.StatusOK); strings.Contains(got.body, name) {
			g.t.Fatalf("%s shows a stranger %s", r.line, got.body)
		}
	}
	got := send(bearer(rightToken)).want(cmp.Or(r.status, http.StatusOK))
	if r.on == filtered && r.ops != access.ClusterRead && !strings.Contains(r.line, groupsPath) {
		got.wantIn(name)
	}
}
