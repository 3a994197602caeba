package compat

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// verbRun is what one run of picokafka admin left behind.
type verbRun struct {
	args           []string
	stdout, stderr string
	status         int
}

func adminVerb(t *testing.T, endpoint string, args ...string) verbRun {
	t.Helper()
	if *reference {
		t.Skip("needs picokafka")
	}
	binary, err := binaryPath()
	check(t, err)
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(deadline(t), binary, append([]string{"admin"}, args...)...)
	cmd.Env = []string{"PICO_ADMIN_ENDPOINT=" + endpoint, "GORACE=halt_on_error=1 atexit_sleep_ms=0"}
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return verbRun{args, stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func (r verbRun) prints(t *testing.T, parts ...string) verbRun {
	t.Helper()
	if r.status != 0 {
		t.Fatalf("%q ended with %d: %s", r.args, r.status, r.stderr)
	}
	expectContains(t, fmt.Sprintf("the output of %q", r.args), r.stdout, parts...)
	return r
}

func (r verbRun) failsWith(t *testing.T, cause string) {
	t.Helper()
	if r.status != 1 || r.stdout != "" || strings.Count(r.stderr, "picokafka: ") != 1 || !strings.Contains(r.stderr, cause) {
		t.Fatalf("%q: got status %d, %q and %q; want a failure that names %q", r.args, r.status, r.stdout, r.stderr, cause)
	}
}

func TestAdminVerbsOnANode(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--cluster-id=a b")
	verb := func(args ...string) verbRun { return adminVerb(t, "http://"+n.AdminAddr, args...) }
	call(t, http.MethodPut, n.url("/rooms/a%20b"), "", "Pico-Partitions: 2").expect(t, http.StatusCreated)
	call(t, http.MethodPost, n.url("/rooms/a%20b?partition=1"), "one").expect(t, http.StatusOK)

	verb("cluster").prints(t, "clusterId=\"a b\"\nnodeId=1\n", "\ngc.backlog=0\n", "\nsnapshot.lastBytes=-\n")
	verb("set-slots", "1", "--slots", "3").prints(t, "\nslots=3\n")
	verb("nodes").prints(t, " state=serving slots=3 ", " adminAddress=http://"+n.AdminAddr+"\n")
	verb("stream", "/rooms/a b", "--partition", "1").prints(t, "\nkafkaTopic=-\n", "\nendOffset=1\n")
	verb("topics", "--prefix", "/rooms/").prints(t, `name=- stream="/rooms/a b" `)
	verb("topic", "/rooms/a b").prints(t, "\nconfigs.retention.ms=-1\n", "\npartition=1 ")
	stayed := verb("transfer", "rooms/a b", "--partition=0", "--to-node=1", "--wait").prints(t, "\npending=false\n")
	expectEqual(t, "note", stayed.stderr, "node 1 owns the stream already\n")

	for start, args := range map[string][]string{
		`{"clusterId":`: {"--json", "cluster"}, `{"nodes":[{`: {"nodes", "--json"}, `{"transfers":[]}`: {"--json", "transfers"},
		`{"topic":{`: {"--json", "topic", "/rooms/a b"}, `{"groups":[]}`: {"--json", "groups"},
	} {
		if got := verb(args...).prints(t).stdout; !strings.HasPrefix(got, start) || !json.Valid([]byte(got)) {
			t.Errorf("%q printed %s", args, got)
		}
	}

	verb("stream", "/rooms/a b").failsWith(t, "2 partitions")
	verb("stream", "/absent").failsWith(t, "/absent")
	verb("transfer", "/rooms/a b", "--partition=0", "--to-node=9").failsWith(t, "toNode")
	verb("transfer", "/rooms/a b").failsWith(t, "--to-node")
	verb("remove-node", "1", "--discard-wal").failsWith(t, "node 1")
	verb("--json", "group", "absent").failsWith(t, "no such group")
	verb("--admin-endpoint", "localhost:1", "nodes").failsWith(t, "--admin-endpoint must be a URL")
	verb("--admin-endpoint", n.url(""), "nodes").failsWith(t, "not as an admin listener would")
	n.stop(t)
	verb("nodes").failsWith(t, "no node answers")
}

func TestAdminVerbsShowMembersAndLag(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--group-initial-rebalance-delay-ms=0")
	topic := createTopic(t, n.KafkaAddr, 1)
	produceOneByOne(t, n.KafkaAddr, topic, 3)
	for _, kind := range []string{"classic", "consumer"} {
		group := kind + "/readers"
		options := []kgo.Opt{kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit(), kgo.ClientID("a\nb")}
		if kind == "consumer" {
			options = append(options, kgo.ServerSideBalancer())
		}
		client := newClient(t, n.KafkaAddr, options...)
		check(t, client.CommitRecords(deadline(t), poll(t, client, 3)[0]))

		adminVerb(t, "http://"+n.AdminAddr, "groups", "--prefix", kind).prints(t, "group="+group+" state=Stable type="+kind, " memberCount=1 partitionCount=1 lag=2\n")
		adminVerb(t, "http://"+n.AdminAddr, "group", group).prints(t, ` clientId="a\nb" `, " assignment."+topic+"=0\n", " offset=1 startOffset=0 endOffset=3 lag=2 ")
		url := "http://" + n.AdminAddr + "/admin/groups/" + kind + "%2Freaders"
		call(t, http.MethodPost, url+"/offsets/reset", `{"topic":"`+topic+`","to":"latest"}`).expect(t, http.StatusConflict)
		call(t, http.MethodDelete, url, "").expect(t, http.StatusConflict)
	}
}

// scriptedAdmin answers each request with the next of replies. An empty one cuts the connection.
func scriptedAdmin(t *testing.T, replies ...string) string {
	var served atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		reply := replies[served.Add(1)-1]
		if reply == "" {
			panic(http.ErrAbortHandler)
		}
		fmt.Fprint(w, reply)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestAdminVerbsFailUnlessTheOutcomeIsWhole(t *testing.T) {
	t.Parallel()
	const (
		accepted = `{"stream":"/a","streamId":7,"fromNode":1,"toNode":2,"pending":true}`
		moving   = `{"streamId":7,"ownerNodeId":1,"pendingTransfer":{"toNode":2}}`
	)
	wait := []string{"transfer", "/a", "--to-node=2", "--wait"}
	adminVerb(t, scriptedAdmin(t, accepted), wait[:3]...).prints(t, "\npending=true\n")
	adminVerb(t, scriptedAdmin(t, accepted, moving, `{"streamId":7,"ownerNodeId":2}`), wait...).prints(t, "\npending=false\n")
	adminVerb(t, scriptedAdmin(t, accepted, moving, `{"streamId":7,"ownerNodeId":3}`), wait...).failsWith(t, "on node 3")
	adminVerb(t, scriptedAdmin(t, accepted, `{"streamId":8,"ownerNodeId":2}`), wait...).failsWith(t, "deleted")
	adminVerb(t, scriptedAdmin(t, ""), "remove-node", "2").failsWith(t, "may or may not")

	partial := adminVerb(t, scriptedAdmin(t, `{"items":[{"group":"a"}],"next":"a","unavailable":[{"nodeId":2,"error":"down"}]}`, `{"items":[{"group":"b"}]}`), "groups")
	expectEqual(t, "groups", partial.stdout, "group=a\ngroup=b\n")
	partial.stdout = ""
	partial.failsWith(t, "lacks the groups of node 2: down")
}

func TestEveryAdminVerbHasAnExampleAndIsInTheManual(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../docs/admin.md")
	check(t, err)
	verbs := regexp.MustCompile(`(?m)^  admin ([a-z-]+)`).FindAllStringSubmatch(adminVerb(t, "", "--help").prints(t).stdout, -1)
	expectEqual(t, "verbs", len(verbs), 13)
	for _, verb := range verbs {
		adminVerb(t, "", verb[1], "--help").prints(t, "Example", "    picokafka admin ")
		expectContains(t, "the manual", string(manual), "\n| `"+verb[1])
	}
}
