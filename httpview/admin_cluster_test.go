package httpview

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/brokertest"
	"github.com/picokafka/picokafka/storage/vfs"
	"github.com/picokafka/picokafka/storage/wal/filewal"
)

// withoutAdmin makes a node announce no admin listener.
func withoutAdmin(id int32) brokertest.Option {
	return brokertest.WithConfig(func(cfg *broker.Config) {
		if cfg.Node.ID == id {
			cfg.Node.AdminAddress = ""
		}
	})
}

// walk pages through a list, and returns one field of each item, with a bar between pages.
func (n *node) walk(target, field string) string {
	n.t.Helper()
	var values []string
	for cursor := ""; ; values = append(values, "|") {
		var page listing[map[string]json.RawMessage]
		if err := json.Unmarshal([]byte(n.do("GET "+target+"&cursor="+url.QueryEscape(cursor), "").want(200).body), &page); err != nil || page.Items == nil {
			n.t.Fatalf("%s: got %+v, %v", target, page, err)
		}
		for _, item := range page.Items {
			values = append(values, strings.Trim(string(item[field]), `"`))
		}
		if page.Next == nil {
			return strings.Join(values, " ")
		}
		cursor = *page.Next
	}
}

func (n *node) wantWalk(target, field, want string) {
	n.t.Helper()
	if got := n.walk(target, field); got != want {
		n.t.Fatalf("%s: got %s; want %s", target, got, want)
	}
}

func TestClusterAndNodes(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, Config{}).serveAll()
	c.place("/a", 2)
	c.admin(1).do("GET /admin/cluster", "").want(200).wantIn(`"clusterId":"test","nodeId":1,`, `"leaseHolder":true`, `"caughtUp":true,"nodeCount":3,"streamCount":65,"objectCount":0`,
		`"snapshot":{"taken":0,"failed":0,"lastAppliedIndex":null`, `"pendingTransfers":[]`, `"advertisedAddress":"`+c.url(1)+`"`)
	n := c.admin(2)
	n.do("GET /admin/cluster", "").wantIn(`"leaseHolder":false`)
	n.wantWalk("/admin/nodes?limit=2", "local", "false true | false")
	n.do("GET /admin/nodes", "").wantIn(`{"nodes":[{"nodeId":1,`, `"items":[{"nodeId":1,`, `"next":null`)

	n.do("POST /admin/nodes/3", `{"slots":0}`).want(200).wantIn(`"nodeId":3,`, `"slots":0,`)
	c.AwaitBalance()
	n.do("GET /admin/nodes/3", "").wantIn(`"state":"serving","slots":0,"streamCount":0,`)

	n.do("DELETE /admin/nodes/3?discardWal=true", "").want(409)
	c.Stop(3)
	n.do("GET /admin/nodes/3", "").wantIn(`"state":"stopped"`)
	n.do("POST /admin/transfer", `{"stream":"/a","toNode":3}`).want(400).wantIn("node 3 is stopped")
	n.do("DELETE /admin/nodes/3", "").want(204)
	n.do("DELETE /admin/nodes/3", "").want(404)
	c.admin(1).wantWalk("/admin/nodes?", "nodeId", "1 2")

	c.lose(2, "Head Rows")
	n.do("GET /admin/nodes", "").want(200).wantIn(`"caughtUp":false`)
}

func TestTransfersArePendingUntilTheOwnerLetsGo(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, Config{}).serveAll()
	c.place("/a/b", 2)
	c.place("/wide", 1, 2)
	c.streams(2).do("POST /a/b", "one").want(200)
	n := c.admin(1)
	n.do("POST /admin/transfer", `{"stream":"/a/b","toNode":2}`).want(202).wantIn(`"pending":false`)

	c.lose(2, "Append")
	n.do("POST /admin/transfer", `{"stream":"a/b","toNode":1}`).want(202).
		wantBody(`{"stream":"/a/b","topic":"a.b","partition":0,"streamId":65,"fromNode":2,"toNode":1,"pending":true}`)
	n.do("POST /admin/transfers", `{"topic":"wide","partition":1,"toNode":1}`).want(202)
	n.do("POST /admin/transfer", `{"stream":"/a/b","toNode":2}`).want(409)
	if err := c.Node(1).GroupPartition(groupPartitionOn(c, 2)).Transfer(t.Context(), 1); err != nil {
		t.Fatal(err)
	}
	n.wantWalk("/admin/transfers?limit=2", "stream", "null /a/b | /wide")
	n.do("GET /admin/cluster", "").wantIn(`"pendingTransferCount":3`, `{"stream":"/wide","topic":"wide","partition":1,"streamId":67,"fromNode":2,"toNode":1,`)
	n.do("GET /admin/streams/a/b", "").wantIn(`"ownerNodeId":2`, `"ownerLocal":false`, `"endOffset":1,`, `"pendingTransfer":{"fromNode":2,"toNode":1}`)

	c.lose(2, "")
	c.Await("the moves", func() bool { return n.walk("/admin/transfers?", "stream") == "" })
	c.admin(2).do("GET /admin/streams/%2Fa%2Fb", "").wantIn(`"name":"/a/b","kafkaTopic":"a.b"`, `"ownerNodeId":1`, `"state":"opened"`, `"endOffset":1,`, `"pendingTransfer":null`)
	n.do("GET /admin/cluster", "").wantIn(`"objectCount":1,`)
}

func groupPartitionOn(c *cluster, id int32) int32 {
	for index := int32(0); ; index++ {
		if owner, _ := c.Node(1).GroupPartition(index).Leader(); owner == id {
			return index
		}
	}
}

func TestAnOwnerThatCannotBeAskedIsNamed(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 4, Config{}, withoutAdmin(2))
	c.place("/a", 1, 2, 3, 4)
	c.members[3].adminPort.Close()
	c.orphan(4)
	n := c.admin(1)
	n.wantWalk("/admin/topics/a/partitions?", "endOffset", "0 null null null")
	n.wantWalk("/admin/topics/a/partitions?", "state", "opened opened opened closed")
	for index, cause := range map[int]string{1: "--no-admin", 2: "connection refused", 3: "is not running"} {
		n.do(fmt.Sprint("GET /admin/streams/a?partition=", index), "").want(200).wantIn(`"startOffset":null`, cause)
		n.do(fmt.Sprintf("GET /admin/topics/a/partitions/%d/records", index), "").want(503).wantIn(cause)
		n.do(fmt.Sprintf("POST /admin/topics/a/partitions/%d/trim", index), `{"before":0}`).want(503).wantIn(cause)
	}
	n.do("GET /admin/nodes/4", "").wantIn(`"state":"stopped"`, `"openingCount":0`)
	n.do("GET /admin/groups", "").want(200).wantIn(`"unavailable":[{"nodeId":2,"error":`, `{"nodeId":3,`, `{"nodeId":4,`)
}

func TestAFencedNodeIsNotReady(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1, Config{})
	n, old := c.admin(1), c.Node(1)
	c.Start(1)
	<-old.Done()
	n.do("GET /ready", "").want(503).wantIn(`"ready":false`, `"fenced":true`)
}

func TestBadAdminCallsAreRefusedWithTheirCause(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1, Config{})
	c.place("/wide", 1, 1)
	c.place("/no name", 1)
	n := c.admin(1)
	const partition, reset = "/admin/topics/wide/partitions/0", "POST /admin/groups/g/offsets/reset"
	for _, tc := range []struct {
		line, body string
		status     int
		cause      string
	}{
		{"GET /admin/nodes/x", "", 400, "node id"},
		{"GET /admin/nodes/4294967297", "", 400, "node id"},
		{"GET /admin/nodes/7", "", 404, "7"},
		{"POST /admin/nodes/7", `{"slots":1}`, 404, "7"},
		{"POST /admin/nodes/1", `{}`, 400, "slots is required"},
		{"POST /admin/nodes/1", ``, 400, "JSON object"},
		{"POST /admin/nodes/1", `{"slots":-1}`, 400, "65536"},
		{"POST /admin/nodes/1", `{"slots":"1"}`, 400, "slots cannot be the string"},
		{"POST /admin/nodes/1", `{"slots":1,"weight":2}`, 400, "weight"},
		{"POST /admin/nodes/1", `{"slots":1} {}`, 400, "goes on"},
		{"POST /admin/nodes/1", strings.Repeat(" ", maxAdminBodyBytes+1), 413, "1048576"},
		{"DELETE /admin/nodes/1?discardWal=yes", "", 400, "discardWal"},
		{"DELETE /admin/nodes/1?force=true", "", 400, "force"},
		{"GET /admin/streams/absent", "", 404, "/absent"},
		{"GET /admin/streams/wide", "", 400, "?partition=0 to 1"},
		{"GET /admin/streams/wide?partition=2", "", 400, "no partition 2"},
		{"POST /admin/transfer", `{"stream":"/wide"}`, 400, "toNode"},
		{"POST /admin/transfer", `{"toNode":1}`, 400, "stream or topic"},
		{"POST /admin/transfer", `{"stream":"/absent","toNode":1}`, 404, "/absent"},
		{"POST /admin/transfer", `{"stream":"/wide","toNode":1}`, 400, "give partition"},
		{"POST /admin/transfers", `{"topic":"wide","partition":-1,"toNode":1}`, 400, "partition"},
		{"POST /admin/transfers", `{"topic":"wide","partition":0,"toNode":7}`, 400, "toNode"},
		{"GET /admin/topics?limit=0", "", 400, "1 to 1000"},
		{"GET /admin/topics?limit=1001", "", 400, "1 to 1000"},
		{"GET /admin/transfers?cursor=x", "", 400, "cursor"},
		{"POST /admin/topics", `{"name":"a b"}`, 400, "name"},
		{"POST /admin/topics", `{"name":"wide"}`, 409, "exists"},
		{"POST /admin/topics", `{"name":"a","partitions":0}`, 400, "partitions"},
		{"POST /admin/topics", `{"name":"a","configs":{"colour":"red"}}`, 400, "colour"},
		{"POST /admin/topics", `{"name":"a","configs":{"cleanup.policy":["delete"]}}`, 400, "a string"},
		{"DELETE /admin/topics/__consumer_offsets", "", 404, "no such topic"},
		{"GET /admin/topics/wide/partitions/2", "", 404, "no partition 2"},
		{"POST " + partition + "/trim", `{}`, 400, "before"},
		{"POST " + partition + "/trim", `{"before":-1}`, 400, "before"},
		{"POST " + partition + "/trim", `{"before":1}`, 400, "past"},
		{"GET " + partition + "/records?from=1", "", 400, "past"},
		{"POST " + partition + "/records", `{"records":[]}`, 400, "no records"},
		{"GET /admin/groups/g", "", 404, "no such group"},
		{"GET /admin/groups/g/offsets", "", 404, "no such group"},
		{"GET /admin/groups/g/offsets?cursor=x", "", 400, "cursor"},
		{"GET /admin/groups/" + strings.Repeat("g", 1025), "", 400, "1024"},
		{reset, `{"topic":"wide"}`, 400, "required"},
		{reset, `{"topic":"wide","to":"soon"}`, 400, "earliest"},
		{reset, `{"topic":"wide","to":-1}`, 400, "earliest"},
		{reset, `{"topic":"wide","to":0,"partitions":[]}`, 400, "empty"},
		{reset, `{"topic":"wide","to":0,"partitions":[0,2]}`, 400, "partition"},
		{reset, `{"topic":"/no name","to":0}`, 400, "Kafka name"},
		{reset, `{"topic":"absent","to":0}`, 404, "absent"},
	} {
		n.do(tc.line, tc.body).want(tc.status).wantIn(`{"error":"`, tc.cause)
	}
	n.do("DELETE /admin/topics/wide", "", "Origin: https://example.com").want(403)
	n.wantWalk("/admin/topics?", "stream", "/no name /wide")
	n.wantWalk("/admin/groups?", "group", "")
}

func TestANodeWhoseDiskIsLostIsRemovedOnlyByDiscardingItsWAL(t *testing.T) {
	t.Parallel()
	ownDisks := brokertest.WithConfig(func(cfg *broker.Config) {
		cfg.WAL = filewal.New(vfs.NewMem(), "wal", filewal.DefaultTuning(), cfg.Logger)
	})
	c := startCluster(t, 2, Config{}, ownDisks)
	c.place("/a", 2)
	c.Kill(2)
	c.Await("the silence", func() bool {
		_, running := c.Node(1).Peer(2)
		return !running
	})
	n := c.admin(1)
	n.do("DELETE /admin/nodes/2", "").want(409).wantIn("WAL")
	n.do("DELETE /admin/nodes/2?discardWal=false", "").want(409)
	c.streams(1).do("POST /a", "x").want(503)
	n.do("DELETE /admin/nodes/2?discardWal=true", "").want(204)
	c.streams(1).do("POST /a", "x").want(200)
}
