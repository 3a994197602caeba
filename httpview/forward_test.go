package httpview

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/brokertest"
)

// pair is two nodes in fake time. front forwards, over pipes, to owner, which has /a.
type pair struct {
	*brokertest.Cluster
	front, owner *node
	topic        *broker.Topic
}

func inFakeCluster(t *testing.T, config Config, test func(*testing.T, pair)) {
	t.Helper()
	config.Forward = true
	onBothProtocols(t, func(t *testing.T, http2 bool) {
		synctest.Test(t, func(t *testing.T) {
			p := pair{Cluster: brokertest.NewCluster(t, 2, brokertest.WithConfig(func(cfg *broker.Config) { cfg.HeartbeatInterval = time.Second }))}
			t.Cleanup(func() { time.Sleep(time.Second) }) // net/http lingers over a connection with unread input.
			serve := func(id int32) *node {
				listener := &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
				n := &node{t: t, broker: p.Node(id), server: NewStreamServer(p.Node(id), config), dial: listener.dial}
				n.server.peers.transport.DialContext = func(context.Context, string, string) (net.Conn, error) { return p.owner.dial() }
				return n.serve(listener, http2)
			}
			p.owner, p.front = serve(2), serve(1)
			p.owner.fill("/a")
			p.topic = must(p.Node(2).TopicByPath(t.Context(), "/a"))
			p.Move(p.topic, 0, 2)
			test(t, p)
		})
	})
}

func TestForwardedLiveReadsLastAsLongAsTheOwnerLetsThem(t *testing.T) {
	inFakeCluster(t, Config{LongPollTimeout: 100 * time.Second, SSEMaxDuration: 200 * time.Second}, func(t *testing.T, p pair) {
		began := time.Now()
		events := p.front.listen("/a?live=sse")
		events.wantControl(0, true)
		p.front.do("GET /a?live=long-poll", "").want(204, "Pico-Next-Seq: 0")
		wantElapsed(t, began, 100*time.Second)
		events.wantEnd()
		wantElapsed(t, began, 200*time.Second)
	})
}

func TestAPollFromNowKeepsItsPlaceWhenTheStreamMoves(t *testing.T) {
	inFakeCluster(t, Config{}, func(_ *testing.T, p pair) {
		p.front.do("POST /a", "one").want(200)
		polled := p.front.begin(request("GET /a?live=long-poll&seq=now", nil))
		synctest.Wait()
		p.Move(p.topic, 0, 1)
		p.front.do("POST /a", "two").want(200)
		(<-polled).want(204, "Pico-Next-Seq: 1", "Pico-Up-To-Date:")
	})
}

func TestAStalledForwardedReaderIsCutOnBothNodes(t *testing.T) {
	inFakeCluster(t, Config{SSEMaxDuration: time.Hour}, func(t *testing.T, p pair) {
		events := p.front.listen("/a?live=sse")
		for range 8 {
			p.owner.do("POST /a", strings.Repeat("x", 60<<10)).want(200)
		}
		time.Sleep(stallTimeout + 2*time.Second)
		if held := p.front.server.buffers.InUse() + p.owner.server.buffers.InUse(); held != 0 {
			t.Fatalf("the reader still holds %d bytes", held)
		}
		if _, err := io.ReadAll(events.lines); err == nil {
			t.Fatal("the response ended as if it were whole")
		}
	})
}

// An owner whose heartbeats go on is never fenced, so only time ends the wait.
func TestASilentOwnerIsGivenUp(t *testing.T) {
	inFakeCluster(t, Config{}, func(t *testing.T, p pair) {
		reading := true
		p.owner.dial = func() (net.Conn, error) {
			near, far := net.Pipe()
			if reading {
				go func() { _, _ = io.Copy(io.Discard, far) }()
			}
			return near, nil
		}
		began := time.Now()
		p.front.do("POST /a", "x").wantError(http.StatusGatewayTimeout, "timeout", "took too long")
		wantElapsed(t, began, forwardTimeout)
		p.front.do("GET /", "").want(200).wantIn(`"next_seq":null`)
		wantElapsed(t, began, forwardTimeout+surveyTimeout)
		reading = false
		p.front.do("POST /a", strings.Repeat("x", 1<<20)).wantError(http.StatusServiceUnavailable, "unavailable", "took too long")
	})
}

func TestForwardedAppendsDoNotWaitForTheOwnersOwnClients(t *testing.T) {
	inFakeCluster(t, Config{MaxRequestBytes: appendBudgetBytes}, func(_ *testing.T, p pair) {
		slow := must(p.owner.dial())
		defer time.Sleep(time.Second)
		defer slow.Close()
		fmt.Fprintf(slow, "POST /a HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n", appendBudgetBytes)
		keepSending(slow)
		synctest.Wait()
		large := strings.Repeat("x", smallShareBytes)
		p.front.do("POST /a", large).want(200)
		p.owner.do("POST /a", large).want(503)
	})
}
