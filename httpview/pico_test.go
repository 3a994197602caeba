package httpview

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const closing = "Pico-Closed: true"

// producer gives the three headers of a producer. Their prefix is "Pico-" or "".
func producer(prefix, id string, epoch, seq int, others ...string) []string {
	return append(others, prefix+"Producer-Id: "+id, fmt.Sprint(prefix, "Producer-Epoch: ", epoch), fmt.Sprint(prefix, "Producer-Seq: ", seq))
}

func TestBothProtocolsAreUnderTheirPrefixes(t *testing.T) {
	for protocol, atRoot := range map[Protocol]string{Pico: "Pico-Next-Seq: 2", DurableStreams: "Stream-Next-Offset: " + offset(2)} {
		n := start(t, setup{config: Config{Protocol: protocol}})
		n.do("PUT /_pico/a%20b", "", asText).want(201, "Location: /_pico/a%20b")
		n.do("POST /_pico/a%20b", "one").want(200, "Stream-Next-Offset:")
		n.do("POST /_ds/a%20b", "two", asText).want(204, "Pico-Next-Seq:")
		n.do("HEAD /a%20b", "").want(200, atRoot)
		n.do("GET /_ds/a%20b", "").want(200).wantBody("onetwo")
		n.do("GET /_pico/", "").want(200).wantIn(`"name":"/a b"`)
		for _, path := range []string{"/_ds/", "/_ds", "/_ds/_pico/a", "/_ds/__ds/subscriptions/s", "/_pico/_a", "/_dsa", "/_ds/../a", "/_ds/a%2Fb", "/_ds//a"} {
			n.do("PUT "+path, "").want(400)
		}
		n.do("DELETE /_ds/a%20b", "").want(204)
	}
}

func TestProducersAreDeduplicatedAndFenced(t *testing.T) {
	n := start(t, setup{})
	n.fill("/a")
	post := func(epoch, seq int, others ...string) reply {
		return n.do("POST /a", fmt.Sprint("e", epoch, "s", seq, " "), producer("Pico-", "p", epoch, seq, others...)...)
	}
	post(0, 0).want(200, "Pico-Start-Seq: 0", "Pico-Producer-Epoch: 0", "Pico-Producer-Seq: 0")
	post(0, 1).want(200, "Pico-Start-Seq: 1", "Pico-Producer-Seq: 1")
	post(0, 0).want(200, "Pico-Start-Seq:", "Pico-Timestamp:", "Pico-Next-Seq: 2", "Pico-Producer-Seq: 1")
	post(0, 1, asBinary).want(200, "Pico-Start-Seq:")
	post(0, 2, asBinary).wantBadRequest("batch")
	post(0, 3).want(409, "Pico-Expected-Seq: 2", "Pico-Received-Seq: 3").wantError(409, "sequence_gap", "number 2")
	post(1, 1).wantBadRequest("0")
	n.do("POST /a", "x", producer("Pico-", "new", 0, 1)...).wantBadRequest("0")
	post(1, 0, closing).want(200, "Pico-Start-Seq: 2", closing)
	post(0, 2).want(403, "Pico-Producer-Epoch: 1").wantError(403, "fenced", "epoch 1")
	post(1, 0, closing).want(200, "Pico-Start-Seq:", closing)
	post(1, 1).wantError(409, "closed", "closed")
	n.do("GET /a?format=raw", "").want(200).wantBody("e0s0 e0s1 e1s0 ")

	n.do("POST /a", "x", "Pico-Producer-Id: p").wantBadRequest("all of")
	n.do("POST /a", "x", producer("Pico-", "p", -1, 0)...).wantBadRequest("Pico-Producer-Epoch")
	n.do("POST /a", "x", producer("Pico-", "p", 0, 1<<53)...).wantBadRequest("2^53")
	n.do("POST /a", "x", producer("Pico-", strings.Repeat("p", 257), 0, 0)...).wantBadRequest("256 bytes")
}

func TestAProducersAppendsArePipelinedOverHTTP2(t *testing.T) {
	inFakeTime(t, setup{http2: true}, func(_ *testing.T, n *node) {
		const appends = 50
		n.fill("/a")
		var replies [appends]<-chan reply
		for seq := appends - 1; seq >= 0; seq-- { // The worst order in which handlers can run.
			replies[seq] = n.begin(request("POST /a", strings.NewReader("x"), producer("Pico-", "p", 0, seq)...))
			synctest.Wait()
		}
		for seq, done := range replies {
			(<-done).want(200, "Pico-Start-Seq: "+strconv.Itoa(seq))
		}
	})
}

func TestConditionalAppend(t *testing.T) {
	n := start(t, setup{})
	n.fill("/a", "one")
	n.do("POST /a", "late", "Pico-Match-Seq: 0").want(412, "Pico-Next-Seq: 1").wantIn(`"next_seq":1`).wantError(412, "match_failed", "is 1, not 0")
	n.do("POST /a", "", "Pico-Match-Seq: 2", closing).want(412, "Pico-Closed:")
	n.do("POST /a", "two", "Pico-Match-Seq: 01").wantBadRequest("Pico-Match-Seq")
	n.do("POST /a", "two", "Pico-Match-Seq: 1").want(200, "Pico-Next-Seq: 2")
}

func TestCloseReachesWritersAndEveryKindOfReader(t *testing.T) {
	inFakeTime(t, setup{config: Config{MaxChunkBytes: 3}}, func(t *testing.T, n *node) {
		n.fill("/a", "one", "two")
		open := n.do("GET /a?seq=2", "").want(200, "Pico-Closed:").header.Get("ETag")
		events := n.listen("/a?live=sse&seq=2")
		events.wantControl(2, true)
		polled := n.begin(request("GET /a?live=long-poll&seq=2", nil))
		synctest.Wait()

		began := time.Now()
		n.do("POST /a", "\x01\x00\x00\x00\x00", asBinary, closing).want(200, closing, "Pico-Next-Seq: 2", "Pico-Start-Seq:")
		(<-polled).want(204, closing, "Pico-Up-To-Date: true")
		events.want("control", 2, `{"next_seq":2,"up_to_date":true,"closed":true}`)
		events.wantEnd()
		n.do("GET /a?live=long-poll&seq=now", "").want(204, closing)
		wantElapsed(t, began, 0)

		n.do("POST /a", "", closing).want(200, closing)
		n.do("POST /a", "x", closing).want(409, closing, "Pico-Next-Seq: 2").wantError(409, "closed", "")
		n.do("GET /a", "").want(200, "Pico-Closed:")
		n.do("GET /a?seq=1", "").want(200, closing)
		n.do("GET /a?seq=2", "", "If-None-Match: "+open).want(200, closing)
		n.do("HEAD /a", "").want(200, closing)
		n.do("GET /", "").want(200).wantIn(`"closed":true`)
		n.do("PUT /a", "").wantError(409, "conflict", "is closed")
		n.do("PUT /a", "", closing).want(200, closing, "Pico-Next-Seq: 2")

		n.do("PUT /born", "", closing).want(201, closing)
		n.do("POST /born", "x").wantError(409, "closed", "")
		n.fill("/open")
		n.do("PUT /open", "", closing).wantError(409, "conflict", "not closed")
	})
}

func TestTrim(t *testing.T) {
	n := start(t, setup{})
	n.fill("/a", "a", "b", "c")
	n.do("POST /a", "x", "Pico-Trim-Seq: 1").wantBadRequest("no body")
	n.do("POST /a", "", "Pico-Trim-Seq: 1", "Pico-Match-Seq: 3").wantBadRequest("no other")
	n.do("POST /a", "", "Pico-Trim-Seq: 2").want(200, "Pico-Start-Seq: 2")
	n.do("POST /a", "", "Pico-Trim-Seq: 1").want(200, "Pico-Start-Seq: 2")
	n.do("GET /a?seq=1", "").want(410, "Pico-Start-Seq: 2")
	n.do("GET /_ds/a?offset="+offset(1), "").wantError(410, "gone", offset(2))
	n.do("GET /_ds/a?offset=-1", "").want(200).wantBody("c")
	n.do("POST /a", "", "Pico-Trim-Seq: 99").want(200, "Pico-Start-Seq: 3", "Pico-Next-Seq: 3")
}

func TestStateOfOnePartitionNeedsItsNumber(t *testing.T) {
	n := start(t, setup{})
	n.do("PUT /a", "", "Pico-Partitions: 2", asText).want(201)
	for _, headers := range [][]string{{closing}, {"Pico-Match-Seq: 0"}, producer("Pico-", "p", 0, 0)} {
		n.do("POST /a", "x", headers...).wantBadRequest("?partition=")
	}
	n.do("POST /a", "", "Pico-Trim-Seq: 0").wantBadRequest("?partition=")
	n.do("POST /_ds/a", "x", asText, "Stream-Seq: 1").wantBadRequest("?partition=")
	n.do("POST /a?partition=0", "", closing).want(200)
	n.do("POST /_ds/a?partition=1", "x", asText).want(204, "Pico-Partition: 1")
	n.do("GET /", "").want(200).wantIn(`"closed":false`)
	n.do("POST /a?partition=1", "", closing).want(200)
	n.do("GET /", "").want(200).wantIn(`"closed":true`)
}

func TestExpirySettings(t *testing.T) {
	n := start(t, setup{})
	n.do("PUT /idle", "", "Pico-TTL: 3600").want(201, "Pico-TTL: 3600", "Pico-Expires-At:")
	n.do("PUT /idle", "", "Pico-TTL: 60").wantError(409, "conflict", "TTL")
	n.do("HEAD /_ds/idle", "").want(200, "Stream-TTL: 3600")
	n.do("PUT /whole", "", "Pico-Expires-At: 2999-01-01T02:00:00+02:00").want(201, "Pico-Expires-At: 2999-01-01T00:00:00Z", "Pico-TTL:")
	n.do("PUT /part", "", "Pico-Expires-At: 2999-01-01t00:00:00.5z").want(201, "Pico-Expires-At: 2999-01-01T00:00:00.500Z")
	n.do("GET /", "").want(200).wantIn(`"ttl":3600`, `"expires_at":"2999-01-01T00:00:00Z"`)
	for _, bad := range []string{
		"Pico-TTL: -1", "Pico-TTL: 1.5", "Pico-TTL: 9223372036854775807", "Pico-Expires-At: 2999-01-01", "Pico-Expires-At: 1969-01-01T00:00:00Z",
		"Pico-Retention-Ms: 0", "Pico-Retention-Bytes: -1",
	} {
		name, _, _ := strings.Cut(bad, ":")
		n.do("PUT /b", "", bad).wantBadRequest(name)
	}
	n.do("PUT /b", "", "Pico-TTL: 1", "Pico-Expires-At: 2999-01-01T00:00:00Z").wantBadRequest("not both")
}

func TestWaitingReadersKeepAStreamAliveAndHEADDoesNot(t *testing.T) {
	for _, live := range []string{liveSSE, liveLongPoll} {
		inFakeTime(t, setup{config: Config{SSEMaxDuration: time.Minute, LongPollTimeout: time.Minute}}, func(_ *testing.T, n *node) {
			n.do("PUT /a", "", "Pico-TTL: 10").want(201)
			time.Sleep(9 * time.Second)
			n.do("GET /a?live="+live, "")
			time.Sleep(5 * time.Second)
			n.do("HEAD /a", "").want(200)
			time.Sleep(7 * time.Second)
			n.do("HEAD /a", "").want(404)
		})
	}
}

func TestSettings(t *testing.T) {
	n := start(t, setup{config: Config{Protocol: DurableStreams}})
	n.do("PUT /_pico/a/b", "", "Pico-Retention-Ms: 60000").want(201, "Pico-Retention-Ms: 60000", "Pico-Retention-Bytes:")
	n.do("PUT /taken", "").want(201)
	const before = `{"schema":null,"schemaValidate":false,"kafkaTopic":"a.b","partitions":1,"retentionMs":60000,"retentionBytes":null}`
	n.do("GET /_streams/a/b", "").want(200).wantBody(before)
	for patch, want := range map[string]struct {
		status int
		cause  string
	}{
		`{"schema":"s"}`:                          {400, "no such subject"},
		`{"schemaValidate":true}`:                 {400, "no schema"},
		`{"kafkaTopic":"x","partitions":0}`:       {400, "partitions"},
		`{"kafkaTopic":"taken","retentionMs":5}`:  {409, "taken"},
		`{"kafkaTopic":"no good","partitions":2}`: {400, "no good"},
		`{"kafkaTopic":""}`:                       {400, "null"},
		`{"retentionBytes":0}`:                    {400, "retentionBytes"},
		`{"retentionMs":"soon"}`:                  {400, "retentionMs"},
		`{"ttl":1}`:                               {400, "ttl"},
		strings.Repeat(" ", maxSettingsBytes+1):   {413, "65536"},
	} {
		n.do("PATCH /_streams/a/b", patch).want(want.status).wantIn(`{"error":"`, want.cause)
	}
	n.do("PATCH /_streams/a/b", "\xef\xbb\xbf"+`{"schema":null,"partitions":1}`).want(200).wantBody(before)
	n.do("PATCH /_streams/a/b", `{"kafkaTopic":"c","partitions":3,"retentionMs":null,"retentionBytes":4096}`).want(200).
		wantBody(`{"schema":null,"schemaValidate":false,"kafkaTopic":"c","partitions":3,"retentionMs":null,"retentionBytes":4096}`)
	n.do("PATCH /_streams/a/b", `{"kafkaTopic":null}`).want(200).wantIn(`"kafkaTopic":null`, `"retentionBytes":4096`)
	n.do("GET /_streams/missing", "").want(404).wantBody("")
	n.do("PATCH /_streams/missing", "{}").want(404).wantIn(`{"error":"`)
}
