//go:build realtools

package ecosystem

import (
	"fmt"
	"slices"
	"testing"

	"github.com/picokafka/picokafka/compat/launch"
)

func TestJavaLogsInOverTLSWithEachMechanism(t *testing.T) {
	t.Parallel()
	const id = "team/app=1,a" // SCRAM must escape it.
	node := startSecuredNode(t)
	token := issueToken(t, node, id, `{"audiences":["kafka"], "ops":["read","append","create"], "streams":[{"prefix":"/app."}],
		"consumerGroups":[{"prefix":"app."}], "transactionalIds":[{"prefix":"app."}]}`)
	java := startJavaClient(t, node.KafkaAddr, javaLogin(node, "PLAIN", id, token)...)
	expectFailure := func(exception string, words ...string) {
		t.Helper()
		_, err := java.ask(t, words...)
		check(t, equal(fmt.Sprintf("failure of %q", words[:2]), fmt.Sprint(err), exception))
	}
	for mechanism, protocol := range map[string]string{"PLAIN": "classic", "SCRAM-SHA-256": "consumer", "SCRAM-SHA-512": "classic"} {
		name, values, login := "app."+mechanism, numbered(mechanism, 100), javaLogin(node, mechanism, id, token)
		java.do(t, "create", name, "2")
		java.do(t, slices.Concat([]string{"producer", name, "transactional.id=" + name}, login)...)
		java.do(t, "init", name)
		java.do(t, "begin", name)
		java.send(t, name, name, values)
		java.do(t, "commit", name)
		java.do(t, slices.Concat([]string{"join", name, name, "group.id=" + name, "group.protocol=" + protocol, "auto.offset.reset=earliest"}, login)...)
		java.expectConsumed(t, values, name)
		java.do(t, "leave", name)

		java.do(t, slices.Concat([]string{"producer", "forger", "enable.idempotence=false"}, javaLogin(node, mechanism, id, launch.NewRootToken()))...)
		expectFailure("SaslAuthenticationException", "send", "forger", name, "a")
	}

	expectFailure("TopicAuthorizationException", "create", "theirs", "1")
	expectFailure("GroupAuthorizationException", "describe", "theirs")
	java.do(t, "producer", "stranger", "transactional.id=theirs")
	expectFailure("TransactionalIdAuthorizationException", "init", "stranger")
}
