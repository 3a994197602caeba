package httpview

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/picokafka/picokafka/broker/access"
)

const bothProtocols = access.Pico | access.DurableStreams

func expiring(scope access.Scope, after time.Duration) access.Scope {
	scope.ExpiresAtMs = new(time.Now().Add(after).UnixMilli())
	return scope
}

func TestATokenComesInItsHeaderOrAsBasicForTheRegistry(t *testing.T) {
	g := startGuarded(t, Config{})
	g.place("/a", 1)
	n, wire := g.streams(1), g.issueAs("app:1", scopeOn("a", access.Read, access.Pico|access.Kafka)).Wire()
	for _, scheme := range []string{"Bearer ", "bEARER  ", ""} {
		n.do("GET /a", "", "Authorization: "+scheme+wire).want(200, "Vary: Origin, Authorization, Last-Event-ID", "Cache-Control: private, max-age=60, stale-while-revalidate=300")
	}
	basic := "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("app:1:"+wire))
	n.do("GET /_registry/subjects", "", basic).want(200)
	n.do("GET /a", "", basic).wantError(401, "unauthenticated", "base64url")
	n.do("GET /_registry/subjects", "", "Authorization: Basic !").want(401).wantIn(`"error_code":401`)
	n.do("GET /_ds/a", "", "Authorization: "+wire).want(401, "Content-Type: text/plain; charset=UTF-8")
	n.do("POST /a", "x", "Authorization: "+wire).wantError(403, "permission_denied", `lacks append on "/a"`)
}

func TestATokenIsJudgedBeforeARedirect(t *testing.T) {
	g := startGuarded(t, Config{Origins: origins(t, "*")})
	g.place("/a", 2)
	n, reader := g.streams(1), bearer(g.issue(scopeOn("a", access.Read, access.Pico)))
	n.do("GET /a", "").want(401, "Location:")
	n.do("POST /a", "x", reader).want(403, "Location:")
	n.do("GET /a", "", reader).want(307, "Location: "+g.url(2)+"/a")
	n.do("GET /a", "", reader, "Origin: https://example.com").want(200) // A browser would drop the token on its way.
	g.streams(2).do("GET /a", "", headerPeer+": 1").want(401)
}

func TestOnlyAnExpiringReadTokenWorksInAURL(t *testing.T) {
	g := startGuarded(t, forwarding)
	g.place("/a", 2)
	n, scope := g.streams(1), scopeOn("a", access.StreamReads, bothProtocols|access.Admin)
	scope.ConsumerGroups = nil
	fit := "?token=" + g.issue(expiring(scope, time.Hour)).Wire()
	for _, line := range []string{"GET /a", "GET /_ds/a"} {
		n.do(line+fit, "").want(200, "Cache-Control: private, max-age=60, stale-while-revalidate=300", "Referrer-Policy: no-referrer")
	}
	n.do("GET /"+fit+"&prefix=/a", "").want(200).wantIn(`"next_seq":0`) // Which node 2 was asked for.
	n.listen("/a"+fit+"&live=sse").wantControl(0, true)
	n.do("GET /b"+fit, "").want(403)
	n.do("POST /a"+fit, "x").want(401)
	n.do("GET /_streams/a"+fit, "").want(401)
	g.admin(1).do("GET /admin/whoami"+fit, "").want(401)

	n.do("GET /a?token="+g.issue(scope).Wire(), "").wantUnauthenticated("in a URL")
	scope.Ops |= access.Append
	n.do("GET /a?token="+g.issue(expiring(scope, time.Hour)).Wire(), "").wantUnauthenticated("in a URL")
}

func TestTheAnonymousTokenServesThoseWhoGiveNone(t *testing.T) {
	g := startGuarded(t, forwarding)
	g.place("/public", 2)
	n := g.streams(1)
	n.do("GET /public", "").want(401)
	g.issueAs(access.AnonymousID, scopeOn("public", access.StreamReads, access.Pico))
	n.do("GET /public", "").want(200)
	n.do("GET /?prefix=/public", "").want(200).wantIn(`"next_seq":0`)
	for _, line := range []string{"GET /private", "DELETE /public", "GET /_ds/public", "GET /_streams/public"} {
		n.do(line, "").want(401, "WWW-Authenticate: Bearer")
	}
	for _, header := range []string{"Bearer", "Bearer x", "Basic Og=="} {
		n.do("GET /public", "", "Authorization: "+header).want(401)
	}
	g.admin(1).do("DELETE /admin/tokens/anonymous", "", g.root).want(204)
	n.do("GET /public", "").want(401)
}

func TestAnAutoPrefixTokenLivesUnderItsPrefix(t *testing.T) {
	g := startGuarded(t, Config{})
	scope := scopeOn("t1/", streamOps, bothProtocols)
	scope.AutoPrefix = true
	n, tenant := g.streams(1), bearer(g.issue(scope))
	g.place("/x", 1)
	g.place("/t1/x", 1)
	g.place("/t1/y", 2)
	n.do("POST /x", "mine", tenant).want(200)
	n.do("GET /t1/x", "", tenant).wantRecords(`[{"seq":0,"body":"mine"}]`)
	n.do("GET /x", "", g.root).wantRecords(`[]`)
	n.do("GET /y", "", tenant).want(307, "Location: "+g.url(2)+"/y")
	n.do("PUT /z", "", tenant).want(201, "Location: /z", "Pico-Kafka-Topic: t1.z")
	n.do("PUT /_ds/zfork", "", tenant, "Stream-Forked-From: /x").want(201, "Stream-Next-Offset: "+dsWords.formatSeq(1))
	n.do("PUT /../x", "", tenant).want(400)
	for query, want := range map[string]string{"": "x y z zfork", "?prefix=/z": "z zfork", "?start_after=y": "z zfork", "?cursor=/t1/z": "zfork"} {
		var page struct{ Streams []listEntry }
		if err := json.Unmarshal([]byte(n.do("GET /"+query, "", tenant).want(200).body), &page); err != nil {
			t.Fatal(err)
		}
		var names []string
		for _, s := range page.Streams {
			names = append(names, s.Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("%q lists %q; want %q", query, got, want)
		}
	}
}

func TestNoSpellingReachesAStreamOutsideTheScope(t *testing.T) {
	g := startGuarded(t, forwarding)
	secret := g.place("/t2/secret", 2)
	g.place("/t1/own", 2)
	g.place("/exactly", 2)
	n, tenant := g.streams(1), bearer(g.issue(scopeOn("t1/", streamOps, bothProtocols|access.Admin)))
	n.do("POST /t2/secret", "hush", g.root).want(200)
	for target, status := range map[string]int{
		"/t2/secret": 403, "/t2/absent": 403, "/t%32/secret": 403, "/_pico/t2/secret": 403, "/_ds/t2/secret": 403, "/t2.secret": 403, "//t2/secret": 403,
		"/t1/../t2/secret": 404, "/t1/%2e%2e/t2/secret": 404, "/t1%2F../t2/secret": 400, "/?prefix=/t": 403,
	} {
		n.do("GET "+target, "", tenant).want(status)
	}
	for _, name := range []string{"t2.secret", "%2Ft2%2Fsecret", "t2.absent", "__consumer_offsets"} {
		g.admin(1).do("GET /admin/topics/"+name+"/partitions/0/records", "", tenant).want(403)
	}
	n.do("PUT /_ds/t1/copy", "", tenant, "Stream-Forked-From: /t2/secret").want(403)
	n.do("PUT /t1/trap", "", tenant, "Pico-Kafka-Topic: t2.next").want(403)
	n.do("PATCH /_streams/t1/own", `{"kafkaTopic":"t2.next"}`, tenant).want(403)
	g.place("/t2/named", 2)
	n.do("PATCH /_streams/t2/named", `{"kafkaTopic":"t1.taken"}`, g.root).want(200)
	if r := n.do("PATCH /_streams/t1/own", `{"kafkaTopic":"t1.taken"}`, tenant).want(409); strings.Contains(r.body, "t2") {
		t.Errorf("the refusal names another's stream: %s", r.body)
	}
	question := fmt.Sprintf(`{"partitions":[{"topic":%q,"index":0}]}`, uuid.UUID(secret.ID))
	g.streams(2).do("POST "+positionsPath, question, g.root).wantIn(`"end":1`)
	g.streams(2).do("POST "+positionsPath, question, tenant).wantIn(`"end":0`, "permission denied")

	closer := bearer(g.issue(scopeOn("t1/", access.Close|access.Create, bothProtocols)))
	n.do("POST /t1/own", "x", closer, "Pico-Closed: true").want(403)
	unsized := request("POST /t1/own", struct{ *strings.Reader }{strings.NewReader("x")}, closer, "Pico-Closed: true")
	g.streams(2).send(unsized).want(403)
	n.do("PUT /_ds/t1/seeded", "x", closer).want(403)

	exact := bearer(g.issue(access.Scope{Streams: access.Matchers{{Text: "/exact"}}, Ops: access.List, Audiences: access.Pico}))
	n.do("GET /?prefix=/exact", "", exact).want(200).wantIn(`"streams":[]`)
}

func TestLiveReadsEndWithTheirToken(t *testing.T) {
	t.Parallel()
	config := forwarding
	config.LongPollTimeout, config.SSEMaxDuration = time.Hour, time.Hour
	g := startGuarded(t, config)
	g.place("/a", 2)
	scope := scopeOn("a", access.Read, access.Pico)
	revoked, kept := bearer(g.issueAs("revoked", scope)), bearer(g.issue(scope))
	readers := []eventReader{g.streams(1).listen("/a?live=sse", revoked), g.streams(2).listen("/a?live=sse", revoked)}
	survivor := g.streams(1).listen("/a?live=sse", kept)
	poll := g.streams(2).begin(request("GET /a?live=long-poll", nil, bearer(g.issue(expiring(scope, time.Second)))))
	g.admin(1).do("DELETE /admin/tokens/revoked", "", g.root).want(204)
	g.streams(1).do("GET /a", "", revoked).wantUnauthenticated("revoked")
	for _, events := range readers {
		events.wantControl(0, true)
		events.wantEnd()
	}
	if r := <-poll; r.status != http.StatusUnauthorized { // On a slow machine the token may expire before it arrives.
		r.want(204)
	}
	g.streams(2).do("POST /a", "later", g.root).want(200)
	survivor.wantControl(0, true)
	survivor.want("data", 1, `[{"seq":0,"body":"later"}]`)
}

func TestTokensAreIssuedListedAndRevoked(t *testing.T) {
	g := startGuarded(t, Config{})
	n := g.admin(1)
	const scope = `{"streams":[{"prefix":"/app/"}],"tokens":[{"prefix":"app/"}],"groups":{"tokens":{"read":true,"write":true}},"ops":["read"],"audiences":["admin"]}`
	issue := func(id, scope, by string) reply {
		return n.do("POST /admin/tokens", `{"id":"`+id+`","scope":`+scope+`}`, by)
	}
	var issued struct{ Token string }
	if err := json.Unmarshal([]byte(issue("app/admin", scope, g.root).want(201).wantIn(`"createdAtMs":`, `"expiresAtMs":null`).body), &issued); err != nil {
		t.Fatal(err)
	}
	app := "Authorization: " + issued.Token
	g.admin(2).do("GET /admin/whoami", "", app).want(200).wantIn(`"id":"app/admin"`, `"issuedBy":"issued/1"`)
	issue("app/admin", scope, g.root).want(409)
	issue("", scope, g.root).want(400)
	issue(strings.Repeat("a", access.MaxIDBytes+1), scope, g.root).want(400)
	issue("a", `{"ops":["fly"]}`, g.root).want(400).wantIn("fly")
	issue("a", `null`, g.root).want(400).wantIn("no operation")
	issue("anonymous", scope, g.root).want(400)
	issue("app/wide", strings.Replace(scope, "/app/", "/", 1), app).want(403).wantIn("streams")
	issue("app/a b/é", scope, app).want(201)

	listed := g.admin(2).do("GET /admin/tokens", "", app).want(200).wantIn(`"count":2`, `"next":null`, `"issuedBy":"app/admin"`)
	if strings.Contains(listed.body, issued.Token) || strings.Contains(listed.body, `"id":"issued/1"`) {
		t.Fatalf("the list is %s", listed.body)
	}
	n.do("GET /admin/tokens?limit=1", "", app).wantIn(`"count":1`, `"next":"app/a b/é"`)
	n.do("GET /admin/tokens?cursor=app/a+b/é", "", app).wantIn(`"count":1`, `"id":"app/admin"`)
	g.admin(2).do("DELETE /admin/tokens/app/a%20b%2Fé", "", app).want(204)
	n.do("DELETE /admin/tokens/app/a%20b/é", "", app).want(404)
}

func TestAStrangerKeepsNoConnection(t *testing.T) {
	g := startGuarded(t, Config{})
	answer, err := http.DefaultClient.Do(must(http.NewRequestWithContext(t.Context(), http.MethodGet, g.url(1)+"/a", nil)))
	if err != nil {
		t.Fatal(err)
	}
	defer answer.Body.Close()
	if answer.StatusCode != http.StatusUnauthorized || !answer.Close {
		t.Errorf("got %s, and Close is %t", answer.Status, answer.Close)
	}
}

func TestNoTokenPutsOffItsRevocation(t *testing.T) {
	g := startGuarded(t, Config{})
	n, greedy := g.admin(1), bearer(g.issueAs("greedy", scopeOn("a", access.IssueToken, access.Admin)))
	for range maxAdminCalls {
		body, rest := io.Pipe()
		stalled := request("POST /admin/tokens", body, greedy)
		stalled.ContentLength = 2
		answer := n.begin(stalled)
		t.Cleanup(func() { rest.Close(); <-answer })
		must(rest.Write([]byte("{"))) // Returns once the call has its place.
	}
	n.do("DELETE /admin/tokens/greedy", "", g.root).want(204)
}

func TestWithAuthOffTokensAreIgnoredAndIssuedAsRoot(t *testing.T) {
	c := startCluster(t, 1, Config{})
	c.streams(1).do("PUT /a", "", "Authorization: nonsense").want(201)
	c.admin(1).do("GET /admin/whoami", "").wantBody(`{"token":null}`)
	c.admin(1).do("POST /admin/tokens", `{"id":"a","scope":{"ops":["read"],"audiences":["pico"]}}`).want(201).wantIn(`"issuedBy":null`)
}
