package httpview

import (
	"strings"
	"testing"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/broker/brokertest"
)

func (n *node) doAt(host, line, body string, headers ...string) reply {
	req := request(line, strings.NewReader(body), headers...)
	req.Host = host
	return n.send(req)
}

func TestAnOpenNodeRefusesAForeignHost(t *testing.T) {
	c := startCluster(t, 1, Config{Edge: Edge{Hosts: []string{"Pico.internal"}}})
	for n, line := range map[*node]string{c.streams(1): "GET /", c.admin(1): "GET /admin/cluster"} {
		for _, host := range []string{"localhost", "LOCALHOST.:1", "app.localhost:80", "127.0.0.1:4437", "[::1]:1", "10.1.2.3", "pico.INTERNAL:9090"} {
			n.doAt(host, line, "").want(200)
		}
		for _, host := range []string{"example.com", "localhost.example.com:4437", "127.0.0.1.example.com", "notlocalhost", "a.pico.internal"} {
			n.doAt(host, line, "").want(403).wantIn("--allowed-hosts")
		}
	}
	startCluster(t, 1, Config{Edge: Edge{AnyHost: true}}).streams(1).doAt("example.com", "GET /", "").want(200)
}

func TestWhichPagesMayWriteThroughTheAdminListener(t *testing.T) {
	const own, listed = "http://pico.example:9090", "https://app.example"
	for _, tc := range []struct {
		name, origins, page string
		edge                Edge
		status              int
	}{
		{"the console, at a name that is configured", "", own, Edge{Hosts: []string{"pico.example"}}, 200},
		{"the console, with tokens", "", own, Edge{AnyHost: true, RequireToken: true}, 200},
		{"a page that may have rebound its name", "", own, Edge{AnyHost: true}, 403},
		{"a page that is listed", listed, listed, Edge{AnyHost: true}, 200},
		{"a page that is not", "", listed, Edge{AnyHost: true, RequireToken: true}, 403},
		{"any page, with tokens", "*", listed, Edge{AnyHost: true, RequireToken: true}, 200},
		{"any page, without", "*", listed, Edge{AnyHost: true}, 403},
	} {
		t.Run(tc.name, func(t *testing.T) {
			root := must(access.NewCredential("root"))
			b := brokertest.New(t, brokertest.WithConfig(func(cfg *broker.Config) { cfg.Bootstrap = &root }))
			n := serveTCP(t, b, NewAdminServer(b, AdminConfig{Origins: origins(t, tc.origins), Edge: tc.edge}), false)
			n.doAt("pico.example:9090", "POST /admin/nodes/1", `{"slots":2}`, "Origin: "+tc.page, bearer(root)).want(tc.status)
		})
	}
}
