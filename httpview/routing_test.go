package httpview

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/picokafka/picokafka/storage/batch"
)

var forwarding = Config{Forward: true, LongPollTimeout: time.Hour, SSEMaxDuration: time.Hour}

func TestRequestsAreRedirectedToTheOwnerUnchanged(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, Config{}).serveAll()
	c.place("/a b/ü+", 2)
	const path = "/a%20b/%c3%bc+"
	for _, line := range []string{
		"POST " + path, "POST " + path + "?partition=0", "HEAD " + path, "GET " + path + "?",
		"GET " + path + "?seq=0&x=%2f+%20&count=&x=2", "GET " + path + "?live=sse", "GET " + path + "?live=long-poll",
	} {
		_, target, _ := strings.Cut(line, " ")
		c.streams(1).do(line, "one").want(307, "Location: "+c.url(2)+target, "Cache-Control: no-store", "Pico-Next-Seq:")
	}
	c.streams(2).do("POST "+path, "one").want(200, "Pico-Start-Seq: 0")
}

func TestMetadataIsServedAnywhereAndOffsetsComeFromTheOwner(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, Config{}).serveAll()
	c.place("/a", 2)
	c.place("/wide", 1, 2, 2)
	c.streams(2).do("POST /a", "unflushed").want(200)
	for index, owner := range []int32{1, 2, 2} {
		c.streams(owner).do(fmt.Sprint("POST /wide?partition=", index), "unflushed").want(200)
	}
	n := c.streams(1)
	n.do("PUT /a", "").want(200, "Pico-Start-Seq: 0", "Pico-Next-Seq: 1")
	n.do("HEAD /wide", "").want(200, "Pico-Partitions: 3", "Pico-Next-Seq:")
	n.do("GET /", "").want(200).wantIn(`"start_seq":0,"next_seq":1,"closed":false,"partitions":1}`, `"next_seq":3,"closed":false,"partitions":3}`)
	n.do("DELETE /a", "").want(204)
	for i := range 4 {
		n.do(fmt.Sprint("PUT /new", i), "").want(201, "Pico-Next-Seq: 0")
	}
}

func TestListingAsksAboutManyPartitionsInSeveralQuestions(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, forwarding).serveAll()
	n := c.streams(1)
	n.do("PUT /wide", "", fmt.Sprint("Pico-Partitions: ", 2*surveyPartitions+1)).want(201)
	n.fill("/x", "one")
	for _, index := range []int{0, 1, surveyPartitions, 2*surveyPartitions - 1, 2 * surveyPartitions} {
		n.do(fmt.Sprint("POST /wide?partition=", index), "one").want(200)
	}
	n.do("GET /", "").want(200).wantIn(`"next_seq":5,"closed":false,"partitions":2049}`, `"next_seq":1,"closed":false,"partitions":1}`)
}

func TestANodeThatIsBehindCatchesUpBeforeItSendsAClientAway(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, Config{}).serveAll()
	topic := c.place("/a", 2)
	c.lose(1, "Notify")

	// The cluster's own Move would make node 1 catch up.
	partition := must(c.Node(2).Partition(topic, 0))
	if err := partition.Transfer(t.Context(), 1); err != nil {
		t.Fatal(err)
	}
	for changed := c.Node(2).Changed(); ; changed = c.Node(2).Changed() {
		if owner, _ := partition.Leader(); owner == 1 {
			break
		}
		<-changed
	}
	c.streams(1).do("POST /a", "one").want(200)

	if err := c.Node(2).GrowTopic(t.Context(), topic, 2, false); err != nil {
		t.Fatal(err)
	}
	if got := c.streams(1).do("HEAD /a?partition=1", ""); got.status != 200 && got.status != 307 {
		t.Fatalf("a new partition: got %d", got.status)
	}
	c.streams(2).do("DELETE /a", "").want(204)
	c.streams(2).do("PUT /a", "").want(201)
	c.streams(1).do("DELETE /a", "").want(204)
}

func TestWithoutTheDatabaseOnlyAConfirmedOwnerIsNamed(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, Config{}).serveAll()
	c.place("/stays", 2)
	moves := c.place("/moves", 2)
	c.lose(1, "Head Rows Append")
	c.Move(moves, 0, 3)
	c.streams(1).do("GET /stays", "").want(307, "Location: "+c.url(2)+"/stays")
	c.streams(1).do("GET /moves", "").wantError(503, "unavailable", "does not confirm")
}

func TestAStreamWithNoRunningOwnerIsUnavailableUntilItHasOne(t *testing.T) {
	t.Parallel()
	for _, config := range []Config{{}, forwarding} {
		c := startCluster(t, 2, config).serveAll()
		c.place("/a", 2)
		c.streams(2).do("POST /a", "one").want(200)
		c.orphan(2)
		n := c.streams(1)
		n.do("POST /a", "two").want(503, "Retry-After: 1").wantError(503, "unavailable", "node 2")
		n.do("HEAD /a", "").want(503, "X-Error: the owner, node 2, is not running")
		n.do("PUT /a", "").wantError(503, "unavailable", "is not running")
		n.do("GET /", "").want(200).wantIn(`"start_seq":null,"next_seq":null`, `"unavailable":"the owner, node 2, is not running"`)
		c.lose(1, "")
		c.Await("the takeover", func() bool { return n.do("HEAD /a", "").status == 200 })
		n.do("GET /a?format=raw", "").wantBody("one")
	}
}

func TestAppendsWithoutAPartitionStayHereUnlessAKeySaysOtherwise(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, Config{}).serveAll()
	topic := c.place("/a", 1, 2, 1, 2)
	used := map[string]bool{}
	for range 40 {
		used[c.streams(1).do("POST /a", "x").want(200).header.Get(headerPartition)] = true
	}
	if len(used) != 2 || !used["0"] || !used["2"] {
		t.Fatalf("node 1 used %v", used)
	}
	c.streams(3).do("POST /a", "x").want(307)
	for i := range 8 {
		key := strconv.Itoa(i)
		index := must(c.Node(1).PickPartition(topic, []batch.Record{{Key: []byte(key)}}))
		owner := 1 + index%2
		c.streams(3-owner).do("POST /a", "x", "Pico-Key: "+key).want(307, "Location: "+c.url(owner)+"/a")
		c.streams(owner).do("POST /a", "x", "Pico-Key: "+key).want(200, fmt.Sprint("Pico-Partition: ", index))
	}
}

func TestForwardingGivesTheOwnersAnswer(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, forwarding).serveAll()
	c.place("/a b", 2, 2)
	n := c.streams(1)
	// Node 1 must decode this to find its partition, and decoding works in place.
	index := n.do("POST /a%20b", `{"records":[{"key":"\u006b","body":"a\n\"b"},{"body_b64":"aGk="}]}`, asJSON).want(200, "Pico-Next-Seq: 2").header.Get(headerPartition)
	target := "/a%20b?partition=" + index
	read := n.do("GET "+target, "", "Origin: http://localhost:1").want(200, "Access-Control-Allow-Origin: http://localhost:1")
	read.wantRecords(`[{"seq":0,"key":"k","body":"a\n\"b"},{"seq":1,"body":"hi"}]`)
	if got := read.header.Values("Cache-Control"); len(got) != 1 || !strings.HasPrefix(got[0], "public") {
		t.Fatalf("Cache-Control is %q", got)
	}
	n.do("GET "+target, "", "If-None-Match: "+read.header.Get("ETag")).want(304)
	n.do("HEAD "+target, "").want(200, "Pico-Next-Seq: 2")
	n.do("GET "+target+"&seq=9", "").wantBadRequest("past the stream's end")
	n.do("POST "+target, "{", asJSON).wantBadRequest("batch refused")
	n.do("POST "+target, "x", "Origin: https://example.com").want(403)

	large := strings.Repeat("0123456789", 200_000)
	n.send(request("POST "+target, io.MultiReader(strings.NewReader(large)))).want(200, "Pico-Start-Seq: 2")
	n.do("GET "+target+"&seq=2&format=raw", "").want(200).wantBody(large)
}

func TestLiveReadsEndWhenTheirStreamMoves(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, forwarding).serveAll()
	topic := c.place("/a", 2)
	direct, forwarded := c.streams(2).listen("/a?live=sse"), c.streams(1).listen("/a?live=sse")
	polled := c.streams(1).begin(request("GET /a?live=long-poll&seq=0", nil))
	c.streams(1).do("POST /a", "one").want(200)
	(<-polled).want(200).wantRecords(`[{"seq":0,"body":"one"}]`)
	for _, events := range []eventReader{direct, forwarded} {
		events.wantControl(0, true)
		events.want("data", 1, `[{"seq":0,"body":"one"}]`)
		events.wantControl(1, true)
	}
	c.Move(topic, 0, 1)
	direct.wantEnd()
	forwarded.wantEnd()

	// Nor does a forwarded one keep its node from stopping.
	resumed := c.streams(2).listen("/a?live=sse", "Last-Event-ID: 1")
	resumed.wantControl(1, true)
	if err := c.streams(2).server.Shutdown(context.Background()); err != nil {
		t.Fatal(err)
	}
}

func TestForwardedAppendsAreStoredOnceWhileTheStreamMoves(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, forwarding).serveAll()
	topic := c.place("/a", 1)
	var stop atomic.Bool
	var stored sync.Map
	var count atomic.Int64
	var writers sync.WaitGroup
	for id := range c.members {
		n := c.streams(id)
		writers.Go(func() {
			for i := 0; !stop.Load(); i++ {
				body := fmt.Sprint(id, "-", i)
				switch got := n.do("POST /a", `{"records":[{"body":"\u0020`+body+`"}]}`, asJSON); got.status {
				case 200:
					stored.Store(got.header.Get(picoWords.start), " "+body)
					count.Add(1)
				case 503:
				default:
					t.Errorf("got %d %s", got.status, got.body)
				}
			}
		})
	}
	for move := range int32(4) {
		before := count.Load()
		c.Await("appends", func() bool { return count.Load() > before+2 })
		c.Move(topic, 0, 1+(move+1)%3)
	}
	stop.Store(true)
	writers.Wait()
	c.streams(1).do("HEAD /a", "").want(200, fmt.Sprint("Pico-Next-Seq: ", count.Load()))
	for seq, body := range stored.Range {
		c.streams(3).do(fmt.Sprint("GET /a?format=raw&count=1&seq=", seq), "").wantBody(fmt.Sprint(body))
	}
}

func TestAForwardedRequestIsNotForwardedAgain(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, forwarding)
	c.place("/a", 2)
	// Node 2's address leads back to node 1, as a load balancer's can.
	var arrivals atomic.Int32
	own := c.streams(1).server
	c.standIn(2, func(w http.ResponseWriter, r *http.Request) {
		arrivals.Add(1)
		own.handle(w, r)
	})
	c.streams(1).do("POST /a", "x").wantError(503, "unavailable", "says that it is not the owner")
	if got := arrivals.Load(); got != maxAttempts {
		t.Fatalf("it was sent %d times", got)
	}
}

func TestAForwardedWriteFailsOnlyIfItCannotHaveBeenStored(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, forwarding)
	c.place("/cut", 2)
	c.place("/refused", 3)
	var arrivals atomic.Int32
	c.standIn(2, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		arrivals.Add(1)
		panic(http.ErrAbortHandler)
	})
	c.members[3].streamPort.Close()
	n := c.streams(1)
	n.do("POST /cut", "x").wantError(504, "timeout", "may or may not")
	if got := arrivals.Load(); got != 1 {
		t.Fatalf("a write of unknown outcome was sent %d times", got)
	}
	n.do("GET /cut", "").wantError(503, "unavailable", "cannot be reached")
	n.do("POST /refused", "x").wantError(503, "unavailable", "cannot be reached")
}

func TestRequestsWaitingForAPausedOwnerEndWithItsFailover(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, forwarding)
	c.place("/a", 2)
	arrived := make(chan struct{}, 2*maxAttempts)
	c.standIn(2, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		arrived <- struct{}{}
		<-r.Context().Done()
	})
	n := c.streams(1)
	written, polled := n.begin(request("POST /a", strings.NewReader("x"))), n.begin(request("GET /a?live=long-poll", nil))
	<-arrived
	<-arrived
	c.Stop(2)
	(<-written).wantError(504, "timeout", "node 2 has stopped running")
	n.do("POST /a", "y").want(200)
	(<-polled).want(200).wantRecords(`[{"seq":0,"body":"y"}]`)
}
