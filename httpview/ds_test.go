package httpview

import (
	"fmt"
	"strings"
	"testing"

	"github.com/picokafka/picokafka/httpview/internal/pico"
)

// The conformance suite, in compat/web, covers what the protocol demands. These cover what it leaves open, and clusters.

const (
	asText  = "Content-Type: text/plain"
	asValue = "Content-Type: application/json"
)

var speakingDS = Config{Protocol: DurableStreams}

func offset(seq int) string { return fmt.Sprintf("%020d", seq) }

func TestDSMessagesAreRecords(t *testing.T) {
	n := start(t, setup{config: speakingDS})
	n.do("PUT /a", "\xef\xbb\xbf [1, [2,\r\n3] ]\n", asValue).want(201, "Location: http://localhost/a", "Stream-Next-Offset: "+offset(2))
	n.do("POST /a", ` {"a":"],"} `, asValue).want(204, "Stream-Next-Offset: "+offset(3))
	n.do("POST /_pico/a", `{"records":[{"key":"k","body":null}]}`, asJSON).want(200)
	n.do("GET /a", "").want(200, asValue, "Stream-Up-To-Date: true").wantBody("[1,[2,\r\n3],{\"a\":\"],\"},null]")
	n.do("GET /_pico/a?seq=1&count=1", "").want(200).wantRecords(`[{"seq":1,"body":"[2,\r\n3]"}]`)

	n.do("POST /a", "[1,\n2,]", asValue).wantBadRequest("line 2")
	n.do("POST /a", "[]", asValue, "Stream-Closed: true").wantBadRequest("empty")
	n.do("POST /a", "["+strings.Repeat("0,", pico.MaxRecords)+"0]", asValue).wantError(413, "too_large", "65536")
	n.do("POST /a", "1").wantBadRequest("Content-Type")
	n.do("POST /a", "1", "Content-Type: json").wantBadRequest("type/subtype")
	n.do("POST /a", "1", asText).wantError(409, "conflict", "application/json")
	n.do("POST /a", "1", asValue, "Stream-Seq: "+strings.Repeat("9", 257)).wantBadRequest("256 bytes")
	n.do("HEAD /a", "").want(200, "Stream-Next-Offset: "+offset(4), "Stream-Closed:")

	n.do("PUT /b", "{", asValue).wantBadRequest("not JSON")
	n.do("HEAD /b", "").want(404)
}

func TestDSOffsets(t *testing.T) {
	n := start(t, setup{config: speakingDS})
	n.do("PUT /a", "one", asText).want(201)
	for _, bad := range []string{"", "0", "1", "-2", "+0000000000000000001", "99999999999999999999", "0000000000000000_0000000000000001"} {
		n.do("GET /a?offset="+bad, "").wantBadRequest("Stream-Next-Offset")
	}
	n.do("GET /a?offset="+offset(2), "").want(400, "Stream-Next-Offset: "+offset(1)).wantBadRequest("past the stream's end")
	n.do("GET /a?offset=now", "").want(200, "ETag:", "Cache-Control: no-store").wantBody("")
	etag := n.do("GET /a?offset=-1&live=long-poll", "").want(200).header.Get("ETag")
	n.do("GET /a", "", "If-None-Match: "+etag).want(304)
	n.do("POST /a", "", "Stream-Closed: true").want(204)
	n.do("GET /a", "", "If-None-Match: "+etag).want(200, "Stream-Closed: true")
}

func TestDSProducerThatOvertakesItsFirstRequestIsToldToWait(t *testing.T) {
	inFakeTime(t, setup{config: speakingDS}, func(_ *testing.T, n *node) {
		n.do("PUT /a", "", asText).want(201)
		n.do("POST /a", "x", producer("", "p", 0, 1, asText)...).want(409, "Producer-Expected-Seq: 0", "Producer-Received-Seq: 1")
		n.do("POST /a", "x", producer("", "p", 0, 0, asText)...).want(200)
		n.do("POST /_pico/a", "x", producer("Pico-", "p", 0, 0)...).want(200, "Pico-Start-Seq:")
		n.do("POST /a", "x", producer("", "p", 1, 1, asText)...).want(400)
	})
}

func TestDSEventsResumeFromTheirID(t *testing.T) {
	n := start(t, setup{config: speakingDS})
	n.do("PUT /a", "one", asText).want(201)
	n.do("POST /a", " two\n\nid: 0", asText, "Stream-Closed: true").want(204)
	n.do("GET /a?offset=-1&live=sse", "", "Last-Event-ID: "+offset(1)).want(200).wantBody(fmt.Sprintf(
		"event: data\ndata:  two\ndata:\ndata:id: 0\nid: %s\n\n"+
			"event: control\ndata:{\"streamNextOffset\":\"%[1]s\",\"streamClosed\":true,\"upToDate\":true}\nid: %[1]s\n", offset(2)))
}

func TestForkHeaders(t *testing.T) {
	n := start(t, setup{})
	n.do("PUT /_ds/a%20b", "one", asText).want(201)
	n.do("PUT /many", "", "Pico-Partitions: 2").want(201)
	n.do("PUT /_ds/f", "two", "Stream-Forked-From: /_ds/a%20b").want(201, asText, "Location: http://localhost/_ds/f", "Stream-Next-Offset: "+offset(2))
	n.do("PUT /_ds/g", "", "Stream-Forked-From: /a%20b", "Stream-Fork-Offset: -1").want(201, "Stream-Next-Offset: "+offset(0))
	for _, from := range []string{"a", "/", "http://localhost/f", "//localhost/f", "/f?partition=0", "/a%2Fb", "/%zz", "/_sys"} {
		n.do("PUT /_ds/h", "", "Stream-Forked-From: "+from).wantBadRequest("Stream-Forked-From")
	}
	n.do("PUT /_ds/h", "", "Stream-Forked-From: /many").wantBadRequest("one partition")
	n.do("PUT /_ds/h", "", "Stream-Forked-From: /f", "Stream-Fork-Offset: "+offset(3)).wantBadRequest("fork")
	n.do("PUT /_ds/h", "", "Stream-Forked-From: /../f").wantError(404, "not_found", "Stream-Forked-From")

	n.do("DELETE /a%20b", "").want(204)
	n.do("GET /_ds/a%20b", "").wantError(410, "gone", "forks")
	n.do("GET /a%20b", "").wantError(404, "not_found", "forks")
	n.do("GET /f?format=raw", "").want(200).wantBody("onetwo")
}

func TestAForkIsMadeByItsParentsOwner(t *testing.T) {
	const from, bytes = "Stream-Forked-From: /a", "Content-Type: application/octet-stream"
	t.Run("redirect", func(t *testing.T) {
		c := startCluster(t, 2, Config{}).serveAll()
		c.place("/a", 2)
		c.streams(1).do("PUT /_ds/f", "x", from).want(307, "Location: "+c.url(2)+"/_ds/f")
		c.streams(2).do("PUT /_ds/f", "x", from).want(201)
		c.streams(1).do("PUT /_ds/a", "").want(200, "Stream-Next-Offset: "+offset(0))
	})
	t.Run("forward", func(t *testing.T) {
		c := startCluster(t, 2, Config{Forward: true, Protocol: DurableStreams}).serveAll()
		c.place("/a", 2)
		n := c.streams(1)
		n.do("POST /a", "one", producer("", "p", 0, 0, bytes)...).want(200)
		n.do("POST /a", "one", producer("", "p", 0, 0, bytes)...).want(204, "Producer-Seq: 0")
		n.do("PUT /f", "two", from).want(201, "Location: http://localhost/f", "Stream-Next-Offset: "+offset(2))
		n.do("POST /f", "", "Stream-Closed: true").want(204, "Stream-Closed: true")
		n.do("PUT /f", "", from).wantError(409, "conflict", "closed")
		n.do("GET /f?offset=-1&live=sse", "").want(200, "Stream-SSE-Data-Encoding: base64").wantIn("data:b25ldHdv\n")
		n.do("POST /_pico/a", "", "Pico-Trim-Seq: 1").want(200, "Pico-Start-Seq: 1")
		n.do("GET /f", "").want(200).wantBody("onetwo")
	})
}

func TestStreamStateFollowsAMove(t *testing.T) {
	c := startCluster(t, 2, Config{Forward: true, Protocol: DurableStreams}).serveAll()
	n := c.streams(1)
	n.do("PUT /a", "one", asText, "Stream-TTL: 3600").want(201)
	n.do("PUT /f", "", "Stream-Forked-From: /a").want(201)
	n.do("POST /f", "two", producer("", "p", 1, 0, asText, "Stream-Seq: m")...).want(200)
	n.do("POST /a", "", "Stream-Closed: true").want(204)
	for _, owner := range []int32{2, 1, 2} {
		for _, path := range []string{"/a", "/f"} {
			c.Move(must(n.broker.TopicByPath(t.Context(), path)), 0, owner)
		}
		n.do("POST /a", "x", asText).want(409, "Stream-Closed: true")
		n.do("POST /f", "two", producer("", "p", 1, 0, asText)...).want(204)
		n.do("POST /f", "x", producer("", "p", 0, 0, asText)...).want(403)
		n.do("POST /f", "x", asText, "Stream-Seq: m").want(409)
		n.do("HEAD /f", "").want(200, "Stream-TTL: 3600")
		n.do("GET /f", "").want(200).wantBody("onetwo")
	}
}
