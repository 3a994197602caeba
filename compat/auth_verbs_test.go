package compat

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/picokafka/picokafka/compat/launch"
)

// operator is a person with the root token of a node that has TLS on, and asks for tokens on every listener.
type operator struct {
	*person
	node *node
}

// newOperator gives the root token only to the admin verbs.
func newOperator(t *testing.T, n *node) operator {
	p := newPerson(t, n)
	p.endpoint, p.admin = n.URL(""), n.AdminURL("")
	p.env = []string{"PICO_CA_CERTIFICATE=" + n.Certificate.CAFile, "PICO_ADMIN_TOKEN=" + n.RootToken}
	return operator{p, n}
}

func startOperator(t *testing.T) operator {
	n := newNode(t)
	certificate, err := launch.NewCertificate(t.TempDir())
	check(t, err)
	n.UseTLS(certificate)
	n.RequireTokens(strings.TrimSpace(newPerson(t, n).run(t, "", "auth", "bootstrap")))
	n.start(t)
	return newOperator(t, n)
}

// issue returns the flag that sends a new token.
func (o operator) issue(t *testing.T, args string) string {
	t.Helper()
	return "--token=" + strings.TrimSuffix(o.run(t, "", strings.Fields("admin tokens issue "+args)...), "\n")
}

func (o operator) root() string { return "--token=" + o.node.RootToken }

func TestATokenFromIssueToRevocationOnTheCommandLine(t *testing.T) {
	t.Parallel()
	o := startOperator(t)
	const id = "team a/50%?é"
	wire := o.run(t, "", "admin", "tokens", "issue", id, "--stream-prefix=a,b/", "--grant=stream:rw", "--audience=pico,admin", "--expires-in=1h")
	o.expectFailure(t, "", []string{"admin", "tokens", "issue", id, "--op=read", "--audience=pico"}, "status 409")
	o.env = nil

	check(t, os.Rename(o.node.Certificate.CAFile, filepath.Join(o.dir, "ca.pem")))
	o.run(t, "", "config", "set", "team", "--ca-certificate=ca.pem", "--http2")
	o.run(t, "", "config", "use", "team")
	o.expectFailure(t, "", []string{"auth", "status"}, "there is no token")
	o.run(t, wire, "--profile", "team", "auth", "login")
	expectContains(t, "the status, though the token cannot list /", o.run(t, "", "auth", "status"), `accepted=true id="`+id+`"`)
	expectContains(t, "whoami", o.run(t, "", "admin", "whoami"), `id="`+id+`"`, "\nstreams.0.prefix=/a,b/\n", "\nissuedBy=root\n")
	o.run(t, "", "create", "/a,b/s")
	expectEqual(t, "the completion", o.run(t, "", "__complete", "read", "/a,b/"), "/a,b/s\n")
	o.expectFailure(t, "", []string{"ls"}, "status 403", "--prefix")
	o.expectFailure(t, "", []string{"admin", "tokens", "list"}, "lacks list_tokens", "credentials.toml was sent")

	var listed struct{ Tokens []struct{ ID string } }
	check(t, json.Unmarshal([]byte(o.run(t, "", o.root(), "admin", "--json", "tokens", "list")), &listed))
	expectEqual(t, "the tokens", fmt.Sprint(listed.Tokens), "[{root} {"+id+"}]")
	follower := o.start(t, o.command(o.binary, "tail", "-f", "/a,b/s"))
	eventually(t, "tail waits", func() bool { return strings.Contains(follower.Stderr(), "waiting") })
	o.run(t, "", "admin", "tokens", "revoke", id, o.root())
	if err := follower.Wait(deadline(t)); err == nil || !strings.Contains(follower.Stderr(), "status 401") {
		t.Fatalf("tail ended with %v: %s", err, follower.Stderr())
	}
	o.expectFailure(t, "", []string{"auth", "status"}, "status 401")
	o.expectFailure(t, "", []string{"admin", "tokens", "revoke", id, o.root()}, "status 404")
	o.run(t, "", "auth", "logout")
	o.expectFailure(t, "", []string{"ls"}, "status 401", "picokafka auth login")
}

func TestEachVerbNeedsOnlyItsOwnRight(t *testing.T) {
	t.Parallel()
	o := startOperator(t)
	only := map[string]string{}
	for _, op := range []string{"create", "append", "read", "head", "list", "trim", "close", "delete"} {
		only[op] = o.issue(t, op+" --stream-prefix=/app/ --audience=pico,durable_streams --op="+op)
	}
	o.run(t, "", only["create"], "create", "/app/s", "--content-type=text/plain", "--retention-ms=86400000")
	o.run(t, "a\nb\n", only["append"], "append", "/app/s")
	o.run(t, "c\n", only["append"], "append", "/app/s", "--protocol=ds", "--content-type=text/plain")
	o.expectFailure(t, "d\n", []string{only["append"], "append", "/app/s", "--protocol=ds"}, "give --content-type")
	o.expectFailure(t, "d\n", []string{only["read"], "append", "/app/s"}, "lacks append", "no line was acknowledged")
	o.expectFailure(t, "", []string{only["read"], "head", "/app/s"}, "lacks head")
	o.expectFailure(t, "", []string{only["trim"], "head", "/app/s"}, "lacks head")
	o.run(t, "", only["trim"], "trim", "/app/s", "--seq=1")
	o.run(t, "", only["close"], "close", "/app/s")
	expectEqual(t, "read", o.run(t, "", only["read"], "read", "/app/s"), "1\tb\n2\tc\n")
	expectEqual(t, "tail", o.run(t, "", only["read"], "tail", "/app/s", "--protocol=ds"), "")
	expectEqual(t, "ls", o.run(t, "", only["list"], "ls", "--prefix=/app/"), "/app/s start=1 next=3 closed=true\n")
	expectContains(t, "head", o.run(t, "", only["head"], "head", "/app/s"), "start=1 next=3")

	manager := o.issue(t, "manager --stream-prefix=/app/ --audience=admin --op=create,head,delete")
	o.run(t, `"string"`, manager, "schema", "put", "app.s-value", "--format=avro")
	expectEqual(t, "the schema", o.run(t, "", manager, "schema", "get", "app.s-value"), `"string"`)
	settings := o.run(t, "", manager, "alter", "/app/s", "--schema=app.s-value", "--schema-validate", "--json")
	expectEqual(t, "describe", o.run(t, "", only["head"], "describe", "/app/s", "--json"), settings)
	o.expectFailure(t, "", []string{only["create"], "alter", "/app/s", "--schema=none"}, "audiences do not include admin")
	o.run(t, "", only["delete"], "delete", "/app/s")
	o.run(t, "", manager, "schema", "rm", "app.s-value")
	o.expectFailure(t, "", []string{only["read"], "read", "/app/s"}, "there is no stream /app/s")

	o.run(t, "", only["create"], "create", "/app/wide", "--partitions=2")
	o.expectFailure(t, "a\n", []string{only["append"], "append", "/app/wide"}, "choose one with --partition")
	o.run(t, "a\n", only["append"], "append", "/app/wide", "--partition=1")
	o.issue(t, "anonymous --stream=/app/wide --audience=pico --op=read")
	expectEqual(t, "read with no token", o.run(t, "", "read", "/app/wide", "--partition=1"), "0\ta\n")
}

func TestVerbsStayUnderAnAutoPrefix(t *testing.T) {
	t.Parallel()
	o := startOperator(t)
	tenant := o.issue(t, "tenant --stream-prefix=/t1/ --auto-prefix --grant=stream:rw --audience=pico")
	o.run(t, "", tenant, "create", "/x")
	o.run(t, "a\n", tenant, "append", "x")
	expectEqual(t, "read", o.run(t, "", o.root(), "read", "/t1/x"), "0\ta\n")
	expectEqual(t, "ls", o.run(t, "", tenant, "ls"), "x start=0 next=1 closed=false\n")
	expectEqual(t, "the completion", o.run(t, "", "__complete", tenant, "read", "/"), "/x\n")
	o.run(t, "", tenant, "bench", "--streams=1002", "--keep", "--no-read", "--duration=0.1", "--in-flight=1", "--http2")
	expectEqual(t, "streams on all pages", strings.Count(o.run(t, "", tenant, "ls"), "\n"), 1003)
}

func TestBenchLogsInOverTLS(t *testing.T) {
	t.Parallel()
	o := startOperator(t)
	token := o.issue(t, "load,a=é --stream-prefix=/bench- --op=create,append,read,delete --audience=pico,kafka")
	overHTTP := []string{"bench", "--duration=0.2", "--in-flight=2"}
	overKafka := slices.Clip(append(overHTTP, "--protocol=kafka", "--producer", "--endpoint="+o.node.KafkaAddr))
	for _, args := range [][]string{overHTTP, overKafka} {
		expectContains(t, "the figures", o.run(t, "", append(args, token)...), "read.records=")
		expectEqual(t, "what a run leaves", o.run(t, "", o.root(), "ls"), "")
	}
	for flags, want := range map[string]string{
		"":                                     "may need --tls or --token",
		token + " --no-tls":                    "check --tls",
		token + " --tls --ca-certificate=none": "with --ca-certificate",
		"--token=" + launch.NewRootToken():     "give another with --token",
		o.issue(t, "narrow --stream=/x --grant=stream:rw --audience=kafka"): "give one that has this right",
	} {
		o.expectFailure(t, "", append(overKafka, strings.Fields(flags)...), want)
	}
}

func TestNoVerbShowsAToken(t *testing.T) {
	t.Parallel()
	o := startOperator(t)
	wire := launch.NewRootToken()
	_, secret, _ := strings.Cut(wire, ".")
	o.env = append(o.env, "PICO_TOKEN="+wire, "PICO_ADMIN_TOKEN="+wire)
	o.run(t, wire, "auth", "login")
	for _, tc := range []struct{ args, want string }{
		{"read /s", `the token "root" from PICO_TOKEN was sent`},
		{"admin nodes", `the token "root" from PICO_ADMIN_TOKEN was sent`},
		{"ls --token=" + wire[1:], "--token does not hold a token"},
		{"auth login " + wire, "unexpected argument [token]"},
		{"admin tokens revoke " + wire, `its own is "root"`},
		{"ls --ca-certificate " + wire, "--ca-certificate: "},
		{"ls --ca-certificate " + o.node.Certificate.KeyFile, "holds no certificate"},
		{"append /s --ca-certificate=none", "with --ca-certificate"},
		{"admin tokens revoke a --ca-certificate=none", "with --ca-certificate"},
		{"admin nodes --admin-endpoint=http://" + o.node.AdminAddr, "give --admin-endpoint with https://"},
		{"ls --help", "$PICO_TOKEN"},
		{"admin --help", "$PICO_ADMIN_TOKEN"},
		{"config set a --token " + wire, "unknown flag --token"},
		{"config set default --http2", ""},
		{"config get default", "ca_certificate=" + o.node.Certificate.CAFile},
	} {
		process, _ := o.try(t, "", strings.Fields(tc.args)...)
		if got := process.Stdout() + process.Stderr(); !strings.Contains(got, tc.want) || strings.Contains(got, secret) || strings.Contains(got, "may or may not") {
			t.Errorf("%s: got %s", tc.args, got)
		}
	}
	config, err := os.ReadFile(strings.TrimSpace(o.run(t, "", "config", "path")))
	if err != nil || strings.Contains(string(config), secret) {
		t.Fatalf("got %v, and the profiles are:\n%s", err, config)
	}
}
