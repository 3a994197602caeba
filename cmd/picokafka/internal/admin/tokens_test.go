package admin

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/profile"
)

func TestTokensAreListedFromEveryPage(t *testing.T) {
	t.Setenv("PICO_CONFIG", filepath.Join(t.TempDir(), "config.toml"))
	pages := map[string]string{
		"": `{"items":[{"id":"a b","createdAtMs":0,"issuedBy":"root","scope":{"audiences":["pico","kafka"],"ops":["trim","close"],"expiresAtMs":60000,
			"groups":{"stream":{"read":true},"admin":{"read":true,"write":true}},"streams":[{"prefix":""},{"exact":"/x"}]}}],"next":"a b"}`,
		"a b": `{"items":[{"id":"c","createdAtMs":1000,"scope":{"audiences":["admin"],"ops":["read"]}}],"next":null}`,
	}
	node := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, pages[r.URL.Query().Get("cursor")]) }))
	defer node.Close()
	var out strings.Builder
	command := &Command{Endpoint: node.URL, Connection: profile.AdminFlags{Token: new("")}}
	err := command.Execute(t.Context(), listTokensVerb{}, &out, &out)
	const want = `id="a b" audiences=pico,kafka grants=stream:read,admin:rw ops=trim,close streams.0.prefix="" streams.1.exact=/x ` +
		"expiresAt=1970-01-01T00:01:00Z createdAt=1970-01-01T00:00:00Z issuedBy=root\n" +
		"id=c audiences=admin ops=read expiresAt=- createdAt=1970-01-01T00:00:01Z issuedBy=-\n"
	if err != nil || out.String() != want {
		t.Fatalf("got %v, and:\n%s", err, &out)
	}
}
