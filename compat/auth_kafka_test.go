package compat

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/picokafka/picokafka/compat/launch"
)

var saslMechanisms = []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"}

// saslUser needs escaping in SCRAM.
const saslUser = "team/app=1,a"

// saslNode has TLS and tokens on every listener, and a token for all that starts with "app.".
type saslNode struct {
	*node
	token string
}

func startSASLNode(t *testing.T) saslNode {
	t.Helper()
	certificate, err := launch.NewCertificate(t.TempDir())
	check(t, err)
	n := saslNode{node: newNode(t, "--group-initial-rebalance-delay-ms=0", "--log-level=debug")}
	n.UseTLS(certificate)
	n.RequireTokens(launch.NewRootToken())
	n.start(t)
	var issued struct{ Token string }
	check(t, json.Unmarshal(n.asRoot(t, http.MethodPost, "/admin/tokens", fmt.Sprintf(`{"id":%q,"scope":{
		"audiences":["kafka"], "ops":["read","append","create"], "streams":[{"prefix":"/app."}],
		"consumerGroups":[{"prefix":"app."}], "transactionalIds":[{"prefix":"app."}]}}`, saslUser)), &issued))
	n.token = issued.Token
	t.Cleanup(func() {
		if _, secret, _ := strings.Cut(n.token, "."); strings.Contains(n.Stderr(), secret) {
			t.Error("the log holds the token's secret")
		}
	})
	return n
}

func (n saslNode) asRoot(t *testing.T, method, path, body string) []byte {
	t.Helper()
	req, err := http.NewRequestWithContext(deadline(t), method, n.AdminURL(path), strings.NewReader(body))
	check(t, err)
	req.Header.Set("Authorization", "Bearer "+n.RootToken)
	req.Header.Set("Content-Type", "application/json")
	client := n.Certificate.HTTPClient()
	defer client.CloseIdleConnections()
	resp, err := client.Do(req)
	check(t, err)
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode >= http.StatusMultipleChoices {
		t.Fatalf("%s %s: %s %s %v", method, path, resp.Status, answer, err)
	}
	return answer
}

func (n saslNode) logIn(t *testing.T, mechanism, user, password string, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	login := plain.Auth{User: user, Pass: password}.AsMechanism()
	switch auth := (scram.Auth{User: user, Pass: password}); mechanism {
	case "SCRAM-SHA-256":
		login = auth.AsSha256Mechanism()
	case "SCRAM-SHA-512":
		login = auth.AsSha512Mechanism()
	}
	return newClient(t, n.KafkaAddr, append(opts, kgo.DialTLSConfig(n.Certificate.Client.Clone()), kgo.SASL(login), kgo.AllowAutoTopicCreation())...)
}

func expectKafkaError(t *testing.T, got error, want *kerr.Error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestFranzLogsInOverTLSWithEachMechanism(t *testing.T) {
	t.Parallel()
	n := startSASLNode(t)
	check(t, n.logIn(t, "PLAIN", launch.RootID, n.RootToken).ProduceSync(deadline(t), sampleRecords("theirs", "secret", 1)...).FirstErr())
	for _, mechanism := range saslMechanisms {
		t.Run(mechanism, func(t *testing.T) {
			name := "app." + mechanism
			producer, sent := n.logIn(t, mechanism, saslUser, n.token, kgo.TransactionalID(name)), sampleRecords(name, "a", 2000)
			check(t, producer.BeginTransaction())
			check(t, producer.ProduceSync(deadline(t), sent...).FirstErr())
			check(t, producer.EndTransaction(deadline(t), kgo.TryCommit))

			consumer := n.logIn(t, mechanism, saslUser, n.token, kgo.ConsumerGroup(name), kgo.ConsumeTopics(name), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
			expectSameLines(t, describeEach(poll(t, consumer, len(sent)), content), describeEach(sent, content))
			check(t, consumer.CommitUncommittedOffsets(deadline(t)))

			stranger := n.logIn(t, mechanism, saslUser, n.token)
			expectKafkaError(t, stranger.ProduceSync(deadline(t), sampleRecords("theirs", "a", 1)...).FirstErr(), kerr.TopicAuthorizationFailed)
			expectKafkaError(t, n.logIn(t, mechanism, saslUser, launch.NewRootToken()).Ping(deadline(t)), kerr.SaslAuthenticationFailed)
		})
	}

	// The server resolves this expression, and would assign the hidden topics too.
	all := n.logIn(t, "PLAIN", saslUser, n.token, kgo.ConsumerGroup("app.all"), kgo.ConsumeRegex(), kgo.ConsumeTopics(".*"), kgo.ServerSideBalancer())
	poll(t, all, 2000*len(saslMechanisms))
	described, err := kadm.NewClient(n.logIn(t, "PLAIN", launch.RootID, n.RootToken)).DescribeConsumerGroups(deadline(t), "app.all")
	check(t, err)
	group := described["app.all"]
	expectSameLines(t, group.AssignedPartitions().Topics(), []string{"app.PLAIN", "app.SCRAM-SHA-256", "app.SCRAM-SHA-512"})
}

func TestRevocationStopsARunningKafkaConsumer(t *testing.T) {
	t.Parallel()
	n := startSASLNode(t)
	client := n.logIn(t, "SCRAM-SHA-512", saslUser, n.token, impatient(kgo.ConsumeTopics("app.t"), kgo.FetchMaxWait(patience))...)
	check(t, client.ProduceSync(deadline(t), sampleRecords("app.t", "a", 1)...).FirstErr())
	poll(t, client, 1)
	n.asRoot(t, http.MethodDelete, "/admin/tokens/"+saslUser, "")
	eventually(t, "the waiting fetch is cut", func() bool { return strings.Contains(n.Stderr(), "the token has been revoked") })
	eventually(t, "a new login is refused", func() bool { return errors.Is(client.Ping(deadline(t)), kerr.SaslAuthenticationFailed) })
}
