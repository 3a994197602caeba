package httpview

import (
	"fmt"
	"testing"

	"github.com/picokafka/picokafka/broker/access"
)

// guarded is a cluster of two that asks for tokens. Node 1 forwards to node 2.
type guarded struct {
	*cluster
	issued int
	root   string // An Authorization header.
}

func startGuarded(t *testing.T, config Config) *guarded {
	t.Helper()
	config.Edge.RequireToken = true
	g := &guarded{cluster: startCluster(t, 2, config).serveAll()}
	g.root = bearer(g.issue(access.Root()))
	return g
}

func (g *guarded) issue(scope access.Scope) access.Credential {
	g.issued++
	return g.issueAs(fmt.Sprint("issued/", g.issued), scope)
}

func (g *guarded) issueAs(id string, scope access.Scope) access.Credential {
	g.t.Helper()
	_, credential, err := g.Node(1).IssueToken(g.t.Context(), id, scope)
	if err != nil {
		g.t.Fatal(err)
	}
	return credential
}

func bearer(c access.Credential) string { return "Authorization: Bearer " + c.Wire() }

// scopeOn has ops on the streams, groups and tokens whose names start with name.
func scopeOn(name string, ops access.Ops, audiences access.Audiences) access.Scope {
	named := access.Matchers{{Text: name, Prefix: true}}
	return access.Scope{Streams: access.Matchers{{Text: "/" + name, Prefix: true}}, Tokens: named, ConsumerGroups: named, Ops: ops, Audiences: audiences}
}

func (r reply) wantUnauthenticated(cause string) {
	r.t.Helper()
	if r.want(401, "WWW-Authenticate: Bearer"); r.body != "" { // HEAD has none.
		r.wantIn(cause)
	}
}
