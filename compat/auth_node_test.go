package compat

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/picokafka/picokafka/compat/launch"
)

// visitor calls a node's HTTP listeners, over TLS if the node has a certificate.
type visitor struct {
	client      *http.Client
	token, host string
}

// visit returns a visitor with the node's root token, if it has one.
func visit(t *testing.T, p *launch.Pico) visitor {
	client := &http.Client{Transport: &http.Transport{}}
	if p.Certificate != nil {
		client = p.Certificate.HTTPClient()
	}
	t.Cleanup(client.CloseIdleConnections)
	return visitor{client: client, token: p.RootToken}
}

func (v visitor) holding(token string) visitor {
	v.token = token
	return v
}

func (v visitor) do(t *testing.T, method, url, body string) reply {
	t.Helper()
	req, err := http.NewRequestWithContext(deadline(t), method, url, strings.NewReader(body))
	check(t, err)
	if req.Host = v.host; v.token != "" {
		req.Header.Set("Authorization", "Bearer "+v.token)
	}
	resp, err := v.client.Do(req)
	check(t, err)
	defer resp.Body.Close()
	got, err := io.ReadAll(resp.Body)
	check(t, err)
	return reply{resp.StatusCode, resp.Header, string(got)}
}

func (v visitor) get(t *testing.T, url string) reply {
	t.Helper()
	return v.do(t, http.MethodGet, url, "")
}

// issue returns the wire form of a new token.
func (v visitor) issue(t *testing.T, p *launch.Pico, id, scope string) string {
	t.Helper()
	var issued struct{ Token string }
	made := v.do(t, http.MethodPost, p.AdminURL("/admin/tokens"), fmt.Sprintf(`{"id":%q,"scope":%s}`, id, scope)).expect(t, http.StatusCreated)
	check(t, json.Unmarshal([]byte(made.body), &issued))
	return issued.Token
}

// rootDialing is how a Kafka client reaches a node that may have TLS and tokens.
func rootDialing(p *launch.Pico, opts ...kgo.Opt) []kgo.Opt {
	if p.Certificate != nil {
		opts = append(opts, kgo.DialTLSConfig(p.Certificate.Client))
	}
	if p.RootToken != "" {
		opts = append(opts, kgo.SASL(plain.Auth{User: launch.RootID, Pass: p.RootToken}.AsMechanism()))
	}
	return opts
}

func fileOf(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func expectNoTokenIn(t *testing.T, what, text string, tokens ...string) {
	t.Helper()
	for _, token := range tokens {
		_, encoded, _ := strings.Cut(token, ".")
		secret, err := base64.RawURLEncoding.DecodeString(encoded)
		check(t, err)
		for _, form := range []string{encoded, string(secret), fmt.Sprintf("%x", secret)} {
			if strings.Contains(text, form) {
				t.Fatalf("%s holds the secret of %s", what, token)
			}
		}
	}
}

func TestBadAuthFlagsStopANodeAndRepeatNoSecret(t *testing.T) {
	t.Parallel()
	root := launch.NewRootToken()
	_, secret, _ := strings.Cut(root, ".")
	for _, tc := range []struct{ flags, want string }{
		{"--auth=on", "--auth"},
		{"--kafka-auth=true", "--kafka-auth"},
		{"--auth-bootstrap-token=" + root + "x", "--auth-bootstrap-token must hold one token"},
		{"--auth-bootstrap-token=YW5vbnltb3Vz." + secret, "anonymous"},
		{"--auth-bootstrap-token=" + root + " --auth-bootstrap-token-file=" + fileOf(t, root), "exclude each other"},
		{"--auth-bootstrap-token-file=" + root, "--auth-bootstrap-token-file: cannot read the file: no such file"},
		{"--auth-bootstrap-token-file=" + fileOf(t, ""), "--auth-bootstrap-token-file must hold one token"},
		{"--auth-bootstrap-token-file=" + fileOf(t, root+"\n"+root), "--auth-bootstrap-token-file must hold one token"},
		{"--auth-bootstrap-token-file=" + fileOf(t, strings.Repeat(root, 100)), "more than 4096 bytes"},
		{"--allowed-hosts=a.test,https://u:" + secret + "@b.test", "--allowed-hosts: entry 2"},
		{"--allowed-hosts=*.test", "--allowed-hosts"},
		{"--log-level=loud", "--log-level"},
	} {
		n := newNode(t, strings.Fields(tc.flags)...)
		expectNoTokenIn(t, "the reason", n.expectRefusal(t, tc.want), root)
		expectEqual(t, "files made", len(n.files(t, "*")), 0)
	}
	n := newNode(t, "--help")
	n.RequireTokens(root)
	help, err := launch.Run(deadline(t), n.Command())
	check(t, err)
	expectNoTokenIn(t, "the help", help, root)
}

// The port is taken, so a node that passes the guard fails to bind, and nothing listens beyond loopback.
func TestOnlyItsOwnAuthFlagLetsAListenerLeaveLoopback(t *testing.T) {
	t.Parallel()
	_, port, err := net.SplitHostPort(occupy(t))
	check(t, err)
	for _, tc := range []struct{ listener, own, other string }{
		{"--listen", "--auth", "--kafka-auth"}, {"--admin-listen", "--auth", "--kafka-auth"}, {"--kafka-listen", "--kafka-auth", "--auth"},
	} {
		newNode(t, tc.listener, "0.0.0.0:"+port, tc.other, "required").expectRefusal(t, "pass "+tc.own+" required")
		newNode(t, tc.listener, "0.0.0.0:"+port, tc.own, "required").expectRefusal(t, tc.listener, "address already in use")
	}
}

func TestTheBootstrapTokenIsStoredOnceAndNeverReplaced(t *testing.T) {
	t.Parallel()
	root, other := launch.NewRootToken(), launch.NewRootToken()
	n := startNode(t, "--auth=required")
	n.awaitLog(t, "the cluster has none", 1)
	n.awaitLog(t, "only one of --auth and --kafka-auth", 1)
	v := visit(t, n.Pico).holding(root)
	v.get(t, n.AdminURL("/admin/tokens")).expect(t, http.StatusUnauthorized)

	restart := func(flags ...string) string {
		n.stop(t)
		n.Flags = slices.Concat(flags, []string{"--auth=required", "--kafka-auth=required"})
		n.start(t)
		expectEqual(t, "warnings", strings.Count(n.Stderr(), "WARN"), 0)
		return v.get(t, n.AdminURL("/admin/tokens")).expect(t, http.StatusOK).body
	}
	first := restart("--auth-bootstrap-token-file=" + fileOf(t, "\uFEFF "+root+"\r\n"))
	expectEqual(t, "after the same token", restart("--auth-bootstrap-token="+root), first)

	n.stop(t)
	n.Flags = []string{"--auth-bootstrap-token=" + other}
	expectNoTokenIn(t, "the reason", n.expectRefusal(t, "another secret"), root, other)
	n.Flags = nil
	n.start(t)
	expectEqual(t, "with no token given", restart(), first)
	v.holding(other).get(t, n.AdminURL("/admin/tokens")).expect(t, http.StatusUnauthorized)
}

func TestNoSecretReachesLogsMetricsOrStoredBytes(t *testing.T) {
	t.Parallel()
	n, wrong := newNode(t, "--log-level=debug"), launch.NewRootToken()
	n.RequireTokens(launch.NewRootToken())
	n.start(t)
	v := visit(t, n.Pico)
	reader := v.issue(t, n.Pico, "reader", `{"streams":[{"prefix":""}],"ops":["read"],"audiences":["pico","kafka"],"expiresAtMs":4000000000000}`)
	v.do(t, http.MethodPut, n.URL("/s"), "").expect(t, http.StatusCreated)
	produce(t, n.KafkaAddr, sampleRecords("s", "a", 1), rootDialing(n.Pico)...)
	v.holding("").get(t, n.URL("/s?token="+reader)).expect(t, http.StatusOK)
	v.holding("").get(t, n.URL("/s?token="+n.RootToken)).expect(t, http.StatusUnauthorized)
	v.holding(wrong).get(t, n.AdminURL("/metrics")).expect(t, http.StatusUnauthorized)
	v.holding(reader).do(t, http.MethodPost, n.URL("/s"), "x").expect(t, http.StatusForbidden)
	intruder := newClient(t, n.KafkaAddr, kgo.SASL(plain.Auth{User: wrong, Pass: wrong}.AsMechanism()))
	if intruder.Ping(deadline(t)) == nil {
		t.Fatal("a wrong token logged in")
	}

	figures := v.awaitFigure(t, n.Pico, `pico_refused_tokens_total{listener="kafka"}`, 1)
	expectEqual(t, "refused on the stream listener", figures[`pico_refused_tokens_total{listener="streams"}`], 1)
	expectEqual(t, "refused on the admin listener", figures[`pico_refused_tokens_total{listener="admin"}`], 1)
	tokens := []string{n.RootToken, reader, wrong}
	expectNoTokenIn(t, "the metrics", v.get(t, n.AdminURL("/metrics")).body, tokens...)
	n.crash(t) // So that the database's own log is still there.
	expectContains(t, "the log", n.Stderr(), "status=401")
	expectNoTokenIn(t, "the log", n.Stderr(), tokens...)
	var stored strings.Builder
	check(t, filepath.WalkDir(n.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		stored.Write(data)
		return err
	}))
	expectEqual(t, "the token's id is stored", strings.Contains(stored.String(), "reader"), true)
	expectNoTokenIn(t, "a stored file", stored.String(), tokens...)
}

func TestTheFlagsDecideWhichHostsANodeAnswersTo(t *testing.T) {
	t.Parallel()
	const addresses = " --http-address=http://Streams.test:1 --admin-address=https://admin.test"
	for flags, accepted := range map[string]map[string]bool{
		addresses:                                  {"localhost:1": true, "[::1]": true, "streams.test": true, "admin.test:9": true, "page.test": false},
		"--allowed-hosts=One.test.,two.test":       {"one.test:1": true, "two.test": true, "127.0.0.1": true, "page.test": false},
		"--allowed-hosts=*":                        {"page.test": true},
		"--auth=required":                          {"page.test": true},
		"--auth=required --allowed-hosts=one.test": {"one.test": true, "page.test": false},
	} {
		n := startNode(t, strings.Fields(flags)...)
		v := visit(t, n.Pico)
		for host, want := range accepted {
			v.host = host
			for _, url := range []string{n.URL("/"), n.AdminURL("/admin/cluster")} {
				expectEqual(t, fmt.Sprintf("with %s, %s accepts %s", flags, url, host), v.get(t, url).status != http.StatusForbidden, want)
			}
		}
	}
}

func TestCORSOriginsReachTheAdminListener(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--cors-origins=https://ops.test")
	for origin, want := range map[string]string{"https://ops.test": "https://ops.test", "https://page.test": ""} {
		got := call(t, http.MethodGet, n.AdminURL("/admin/cluster"), "", "Origin: "+origin).header.Get("Access-Control-Allow-Origin")
		expectEqual(t, "origin allowed", got, want)
	}
}
