package httpview

import (
	"fmt"
	"net/url"
	"testing"
	"time"

	"github.com/picokafka/picokafka/groups"
)

// groupOn returns an id, starting with prefix, of a group that the node coordinates.
func (c *cluster) groupOn(id int32, prefix string) string {
	for i := 0; ; i++ {
		group := fmt.Sprint(prefix, i)
		if owner, _ := c.Node(1).GroupPartition(groups.PartitionOf(group)).Leader(); owner == id {
			return group
		}
	}
}

func TestGroupsShowTheirLagAndAreResetThroughAnyNode(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, Config{}).serveAll()
	c.place("/t", 2, 3)
	c.place("/u", 1)
	c.streams(2).do("POST /t?partition=0", `{"records":[{},{},{}]}`, asJSON).want(200)
	first := c.streams(3).do("POST /t?partition=1", `{"records":[{},{},{},{}]}`, asJSON).want(200).header.Get(headerTimestamp)
	c.streams(3).do("POST /t?partition=1", "later").want(200)
	afterFirst := time.UnixMilli(must(number("", first, 0)) + 1).UTC().Format(time.RFC3339Nano)

	n := c.admin(1)
	ids := []string{c.groupOn(2, "a/ü %"), c.groupOn(1, "b"), c.groupOn(3, "c")}
	for _, id := range ids {
		n.do("POST /admin/groups/"+url.PathEscape(id)+"/offsets/reset", `{"topic":"t","to":"earliest"}`).want(200).wantIn(`"lag":3`, `"lag":5`)
	}
	c.admin(3).wantWalk("/admin/groups?limit=2", "group", ids[0]+" "+ids[1]+" | "+ids[2])
	n.wantWalk("/admin/groups?prefix=c", "lag", "8")

	group := "/admin/groups/" + url.PathEscape(ids[0])
	for _, step := range []struct{ to, offsets string }{
		{`"latest"`, "3 5"}, {`4`, "3 4"}, {`0,"partitions":[1,1]`, "3 0"}, {`"` + afterFirst + `","partitions":[1]`, "3 4"},
		{`"2000-01-01T00:00:00Z"`, "0 0"}, {`"2999-01-01T00:00:00+01:00"`, "3 5"}, {`"1"`, "1 1"},
	} {
		n.do("POST "+group+"/offsets/reset", `{"topic":"t","to":`+step.to+`}`).want(200)
		n.wantWalk(group+"/offsets?", "offset", step.offsets)
	}
	n.do("POST "+group+"/offsets/reset", `{"topic":"u","to":0}`).want(200)
	n.wantWalk(group+"/offsets?limit=2", "lag", "2 4 | 0")
	n.wantWalk(group+"/offsets?topic=u", "topic", "u")
	n.wantWalk(group+"/members?", "memberId", "")
	n.do("GET "+group, "").wantIn(`"state":"Empty"`, `"coordinatorNodeId":2,"memberCount":0,"partitionCount":3,"lag":6}`)

	c.MovePartition(c.Node(1).GroupPartition(groups.PartitionOf(ids[0])), 1)
	c.admin(2).do("GET "+group, "").wantIn(`"coordinatorNodeId":1,`, `"lag":6}`)

	_ = c.admin(3).server.Shutdown(t.Context())
	n.do("GET "+group, "").want(200).wantIn(`"lag":null,"unavailable":"the owner, node 3`)
	n.wantWalk(group+"/offsets?", "lag", "2 null 0")
	n.do("POST "+group+"/offsets/reset", `{"topic":"t","to":"latest"}`).want(503).wantIn("nothing was reset")
	n.wantWalk(group+"/offsets?", "offset", "1 1 0")
	c.admin(2).do("DELETE "+group, "").want(204)
	n.do("GET "+group, "").want(404)
}
