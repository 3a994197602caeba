package httpview

import "testing"

func TestTopicsAreManagedThroughAnyNode(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, Config{}).serveAll()
	one, two := c.admin(1), c.admin(2)
	c.lose(2, "Notify")
	one.do("POST /admin/topics", `{"name":"t","partitions":2,"configs":{"retention.ms":60000,"preallocate":true}}`).want(201, "Location: /admin/topics/t")
	two.wantWalk("/admin/topics?", "name", "t")
	two.do("GET /admin/topics/t", "").wantIn(`"stream":"/t"`, `"partitions":2`, `"configs":{"preallocate":"true","retention.ms":"60000"}`, `"cleanup.policy":"delete"`)

	two.do("PATCH /admin/topics/t", `{"partitions":1,"configs":{"retention.ms":"1"}}`).want(400)
	two.do("PATCH /admin/topics/t", `{"partitions":9,"configs":{"retention.ms":"soon"}}`).want(400)
	two.do("PATCH /admin/topics/t", `{"partitions":2}`).want(200).wantIn(`"partitions":2`, `"retention.ms":"60000"}`)
	one.do("PATCH /admin/topics/t", `{"partitions":3,"configs":{"retention.ms":null,"cleanup.policy":"compact"}}`).want(200)
	two.do("GET /admin/topics/%2Ft", "").wantIn(`"partitions":3`, `"configs":{"cleanup.policy":"compact","preallocate":"true"}`)
	two.wantWalk("/admin/topics/t/partitions?limit=2", "partition", "0 1 | 2")
	two.do("GET /admin/topics/t/partitions?cursor=9223372036854775807", "").wantBody(`{"items":[],"next":null}`)
	two.do("POST /admin/topics/t/partitions/0/trim", `{"before":0}`).want(409)

	for _, path := range []string{"/a/100%25", "/a/b"} {
		c.streams(1).do("PUT "+path, "").want(201)
	}
	two.wantWalk("/admin/topics?limit=2", "name", "null a.b | t")
	two.wantWalk("/admin/topics?limit=2&prefix=a/", "stream", "/a/100% /a/b")
	two.do("GET /admin/streams/a/100%25", "").want(200)
	two.do("DELETE /admin/topics/%2Fa%2F100%25", "").want(204)
	one.do("DELETE /admin/topics/t", "").want(204)
	two.do("GET /admin/topics/t", "").want(404)
	two.wantWalk("/admin/topics?", "stream", "/a/b")
}

func TestRecordsAreWrittenBrowsedAndTrimmedThroughAnyNode(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, Config{}).serveAll()
	const records = `{"records":[{"key":"a","body":"r\u0065d"},{"key":"b","body":"green"},{"key":"a","body":null},{"key":"ab","body":"grey"}]}`
	for name, owner := range map[string]int32{"here": 1, "there": 2} {
		c.place("/"+name, owner)
		n, partition := c.admin(1), "/admin/topics/"+name+"/partitions/0"
		n.do("POST "+partition+"/records", records).want(200).wantBody(`{"startOffset":0,"endOffset":4}`)
		n.wantWalk(partition+"/records?limit=3&from=0", "body", "red green null | grey")
		n.wantWalk(partition+"/records?key=a", "seq", "0 2")
		n.wantWalk(partition+"/records?contains=gre&limit=1", "seq", "1 | 3")
		n.wantWalk(partition+"/records?contains=blue", "seq", "")
		n.do("GET "+partition+"/records/3", "").want(200).wantRecords(`{"seq":3,"key":"ab","body":"grey"}`)

		n.do("POST "+partition+"/trim", `{"before":2}`).want(200).wantBody(`{"startOffset":2,"endOffset":4}`)
		n.do("GET "+partition, "").wantIn(`"startOffset":2,"endOffset":4,"stableOffset":4`)
		n.wantWalk(partition+"/records?", "seq", "2 3")
		n.do("GET "+partition+"/records?from=1", "").want(410)
		for _, offset := range []string{"1", "4", "5"} {
			n.do("GET "+partition+"/records/"+offset, "").want(404)
		}
	}
}
