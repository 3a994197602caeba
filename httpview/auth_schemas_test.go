package httpview

import (
	"strings"
	"testing"

	"github.com/picokafka/picokafka/broker/access"
)

const asRegistry = "Content-Type: " + registryType

// startWithSecretSchema gives schema 1 to the subject t2.secret, and returns a token for /t1/.
func startWithSecretSchema(t *testing.T) (g *guarded, tenant string) {
	t.Helper()
	g = startGuarded(t, Config{})
	g.streams(1).do("POST /_registry/subjects/t2.secret/versions", draft(avroRecord(idField)), asRegistry, g.root).wantID(1)
	return g, bearer(g.issue(scopeOn("t1/", streamOps, bothProtocols|access.Admin)))
}

func TestADraftReachesNoFurtherThanItsToken(t *testing.T) {
	g, tenant := startWithSecretSchema(t)
	n := g.streams(1)
	n.do("POST /_registry/subjects/t1%2Fa/versions", draft(`"int"`), asRegistry, tenant).wantID(2)
	referring := draft(`["null","Order"]`, `"references":[{"name":"Order","subject":"t2.secret","version":1}]`)
	for _, path := range []string{"/subjects/t1%2Fb/versions", "/subjects/t1%2Fa", "/compatibility/subjects/t1%2Fa/versions"} {
		n.do("POST /_registry"+path, referring, asRegistry, tenant).want(403).wantIn("t2.secret")
	}
	n.do("PUT /_registry/mode/t1%2Fc", `{"mode":"IMPORT"}`, asRegistry, tenant).want(200)
	n.do("POST /_registry/subjects/t1%2Fc/versions", draft(`"long"`, `"id":2147483647`), asRegistry, tenant).want(403)
	n.do("POST /_registry/subjects/t1%2Fc/versions", draft(`"long"`, `"id":7`), asRegistry, g.root).wantID(7)
}

func TestARecordIsDecodedOnlyWithASchemaThatItsReaderMayKnow(t *testing.T) {
	g, tenant := startWithSecretSchema(t)
	g.place("/t1/a", 1)
	n := g.streams(1)
	n.do("POST /t1/a", framed(1, idOne), tenant).want(200)
	n.do("GET /t1/a?decode=json&format=raw", "", g.root).wantBody(`{"id":1}`)
	n.do("GET /t1/a?decode=json&format=raw", "", tenant).wantBody(framed(1, idOne))
	if r := g.admin(1).do("GET /admin/topics/t1.a/partitions/0/records?decode=json&contains=id", "", tenant).want(200); strings.Contains(r.body, `"seq"`) {
		t.Errorf("a filter saw the decoded record: %s", r.body)
	}
	n.do("PATCH /_streams/t1/a", `{"schema":"t2.secret"}`, g.root).want(200)
	n.do("GET /t1/a?decode=json&format=raw", "", tenant).wantBody(`{"id":1}`)
}
