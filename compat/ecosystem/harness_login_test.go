//go:build realtools

package ecosystem

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/picokafka/picokafka/compat/launch"
)

// securedNodes has, by Kafka address, the nodes at which a test's own clients must log in.
var securedNodes sync.Map

// startSecuredNode is startNode with TLS and tokens on every listener.
func startSecuredNode(t *testing.T) *launch.Pico {
	t.Helper()
	certificate, err := launch.NewCertificate(t.TempDir())
	check(t, err)
	node := newNode(t)
	node.UseTLS(certificate)
	node.RequireTokens(launch.NewRootToken())
	securedNodes.Store(node.KafkaAddr, node)
	t.Cleanup(func() { securedNodes.Delete(node.KafkaAddr) })
	startAgain(t, node)
	return node
}

// rootLogin is empty unless seeds is a secured node.
func rootLogin(seeds string) []kgo.Opt {
	found, _ := securedNodes.Load(seeds)
	node, secured := found.(*launch.Pico)
	if !secured {
		return nil
	}
	return []kgo.Opt{kgo.DialTLSConfig(node.Certificate.Client.Clone()), kgo.SASL(plain.Auth{User: launch.RootID, Pass: node.RootToken}.AsMechanism())}
}

// issueToken returns the wire form. scope is JSON.
func issueToken(t *testing.T, node *launch.Pico, id, scope string) string {
	t.Helper()
	issued, err := askAsRoot[struct{ Token string }](deadline(t), node, http.MethodPost, node.AdminURL("/admin/tokens"), fmt.Appendf(nil, `{"id":%q,"scope":%s}`, id, scope))
	check(t, err)
	return issued.Token
}

// askAsRoot returns the JSON answer of a secured node.
func askAsRoot[T any](ctx context.Context, node *launch.Pico, method, url string, body []byte) (decoded T, err error) {
	client := node.Certificate.HTTPClient()
	defer client.CloseIdleConnections()
	answer, err := requestWith(ctx, client, http.Header{"Authorization": {"Bearer " + node.RootToken}}, method, url, body)
	if err == nil {
		err = json.Unmarshal(answer, &decoded)
	}
	return decoded, err
}

// javaLogin returns the settings that docs/kafka.md gives. Tabs stand for spaces, so that each is one word.
func javaLogin(node *launch.Pico, mechanism, id, token string) []string {
	module := "scram.ScramLoginModule"
	if mechanism == "PLAIN" {
		module = "plain.PlainLoginModule"
	}
	return []string{
		"security.protocol=SASL_SSL", "ssl.truststore.type=PEM", "ssl.truststore.location=" + node.Certificate.CAFile, "sasl.mechanism=" + mechanism,
		fmt.Sprintf("sasl.jaas.config=org.apache.kafka.common.security.%s\trequired\tusername=%q\tpassword=%q;", module, id, token),
	}
}
