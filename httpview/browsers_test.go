package httpview

import (
	"strings"
	"testing"
)

func TestOnlyLoopbackPagesGetIn(t *testing.T) {
	n := start(t, setup{})
	n.fill("/a")
	for _, origin := range []string{
		"https://example.com", "null", "http://localhost.example.com", "http://127.0.0.1.example.com", "http://localhost@example.com",
		"http://example.com/localhost", "http://notlocalhost", "http://192.168.1.2:3000", "http://0.0.0.0", "file://localhost", "localhost",
	} {
		from := "Origin: " + origin
		for _, write := range []string{"PUT /b", "POST /a", "DELETE /a"} {
			n.do(write, "x", from).want(403, "Access-Control-Allow-Origin:").wantError(403, "permission_denied", origin)
		}
		n.do("OPTIONS /a", "", from).want(204, "Access-Control-Allow-Origin:")
		n.do("GET /a?seq=0", "", from).want(200, "Access-Control-Allow-Origin:", "Vary: Origin", "Pico-Next-Seq: 0")
	}
	for _, origin := range []string{"http://localhost:5173", "https://app.localhost", "http://127.0.0.2:80", "http://[::1]:3000"} {
		from, allowed := "Origin: "+origin, "Access-Control-Allow-Origin: "+origin
		asked := n.do("OPTIONS /a", "", from, "Access-Control-Request-Headers: pico-ttl").want(204, allowed).header
		done := n.do("POST /a", "x", from).want(200, allowed).header
		n.do("GET /missing", "", from).want(404, allowed)
		if !strings.Contains(asked.Get("Access-Control-Allow-Headers"), "pico-ttl") ||
			!strings.Contains(asked.Get("Access-Control-Allow-Methods"), "PUT") ||
			!strings.Contains(done.Get("Access-Control-Expose-Headers"), "Pico-Next-Seq") {
			t.Fatalf("the preflight gave %v, and the append %v", asked, done)
		}
	}
}

func TestAStreamOfHTMLCannotRunScript(t *testing.T) {
	n := start(t, setup{})
	n.do("PUT /page", "", "Content-Type: text/html").want(201)
	n.do("POST /page", "<script>alert(1)</script>").want(200)
	guards := []string{"Content-Security-Policy: sandbox", "X-Content-Type-Options: nosniff", "Cross-Origin-Resource-Policy: same-origin"}
	n.do("GET /page?format=raw", "").want(200, guards...).want(200, "Content-Type: text/html")
	n.do("GET /missing", "").want(404, guards...)
}

func origins(t *testing.T, text string) (o Origins) {
	t.Helper()
	if err := o.UnmarshalText([]byte(text)); err != nil {
		t.Fatal(err)
	}
	return o
}

func TestListedOriginsReplaceLoopback(t *testing.T) {
	n := start(t, setup{config: Config{Origins: origins(t, "https://App.example:443/, http://b.example:8080")}})
	n.fill("/a")
	for _, origin := range []string{"https://app.example", "http://b.example:8080"} {
		n.do("POST /a", "x", "Origin: "+origin).want(200, "Access-Control-Allow-Origin: "+origin, "Vary: Origin")
	}
	for _, origin := range []string{"http://app.example", "http://b.example", "https://app.example.org", "http://localhost:3000", "null", "*"} {
		n.do("POST /a", "x", "Origin: "+origin).want(403, "Access-Control-Allow-Origin:").wantError(403, "permission_denied", "--cors-origins")
	}
	for _, bad := range []string{"app.example", "https://a.example/path", "https://*.example", "*,https://a.example", "null", "https://a.example,", "https://"} {
		if err := new(Origins).UnmarshalText([]byte(bad)); err == nil {
			t.Errorf("%q was taken for a list of origins", bad)
		}
	}
}

func TestPagesReachTheOwnerWithinTheRulesOfCORS(t *testing.T) {
	const page = "https://app.example"
	t.Run("all origins are redirected", func(t *testing.T) {
		c := startCluster(t, 2, Config{Origins: origins(t, "*")}).serveAll()
		c.place("/a", 2)
		c.streams(1).do("POST /a", "x", "Origin: "+page).want(307, "Access-Control-Allow-Origin: *")
		c.streams(2).do("POST /a", "x", "Origin: null").want(200, "Access-Control-Allow-Origin: *")
		c.admin(2).do("DELETE /admin/topics/a", "", "Origin: "+page).want(403)
	})
	t.Run("listed origins are forwarded", func(t *testing.T) {
		c := startCluster(t, 2, Config{Origins: origins(t, page)}).serveAll()
		c.place("/a", 2)
		c.streams(1).do("POST /a", "x", "Origin: "+page).want(200, "Access-Control-Allow-Origin: "+page, "Pico-Next-Seq: 1")
		c.streams(1).do("GET /a?format=raw", "", "Origin: "+page).want(200, "Access-Control-Allow-Origin: "+page).wantBody("x")
		c.streams(1).do("POST /a", "x").want(307)
		c.streams(2).do("POST /a", "x", "Origin: null").want(403)
	})
}
