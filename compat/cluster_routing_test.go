//go:build realtools

package compat

import (
	"bufio"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// askOnce follows no redirect. The caller closes the body.
func askOnce(t *testing.T, method, url, body string) *http.Response {
	t.Helper()
	req, err := http.NewRequestWithContext(deadline(t), method, url, strings.NewReader(body))
	check(t, err)
	req.Close = true
	resp, err := http.DefaultTransport.RoundTrip(req)
	check(t, err)
	return resp
}

func statusOf(t *testing.T, method, url, body string) (status int, location string) {
	t.Helper()
	resp := askOnce(t, method, url, body)
	defer resp.Body.Close()
	return resp.StatusCode, resp.Header.Get("Location")
}

func TestAnotherNodeNamesTheOwner(t *testing.T) {
	c := inParallel(t).newSite(t, walInPostgres).startTrio(t)
	topic := createTopic(t, c.other().KafkaAddr, 1)
	c.awaitBalance(t)
	for _, owner := range c.peers {
		c.transfer(t, topic, 0, owner)
		asked, path := c.other(owner), "/"+topic+"?partition=0"
		for method, body := range map[string]string{http.MethodGet: "", http.MethodPost: "misdirected"} {
			status, location := statusOf(t, method, asked.url(path), body)
			expectEqual(t, "the answer to "+method, fmt.Sprint(status, " ", location), "307 "+owner.url(path))
		}

		req := produceRequest(topic, seal(newBatch("misdirected")))
		req.Version = 10 // The first with a hint.
		resp := dial(t, asked.KafkaAddr).roundTrip(t, req).(*kmsg.ProduceResponse)
		_, err := produceResult(resp)
		expectError(t, "the answer to Produce", err, kerr.NotLeaderForPartition)
		hint := resp.Topics[0].Partitions[0].CurrentLeader
		expectEqual(t, "the hint", leadership{hint.LeaderID, hint.LeaderEpoch}, owner.leaders(t, topic)[0])
		expectEqual(t, "addresses with the hint", len(resp.Brokers), 1)
		expectEqual(t, "the leader's address", fmt.Sprintf("%s:%d", resp.Brokers[0].Host, resp.Brokers[0].Port), owner.KafkaAddr)
	}
	expectEqual(t, "records stored", countRecords(t, c.other().KafkaAddr, topic), 0)
}

func TestWithLocalRoutingAnyNodeServesAnyStream(t *testing.T) {
	inParallel(t).newSite(t, walInPostgres).startTrio(t, "--routing=local").underTraffic(t,
		step{"appends and reads, live ones too", serveFromEveryNode},
		step{"transfers", transferEachPartition},
		step{"kill -9", func(t *testing.T, w *traffic) { w.killAndReplace(t, w.maintainer(t)) }},
	)
}

func serveFromEveryNode(t *testing.T, w *traffic) {
	w.awaitBalance(t)
	expectServed := func(want int, method, url, body string) {
		t.Helper()
		status, _ := statusOf(t, method, url, body)
		expectEqual(t, "the answer to "+method+" "+url, status, want)
	}
	expectServed(http.StatusCreated, http.MethodPut, w.other().url("/anywhere"), "")
	var events []*bufio.Scanner
	for _, p := range w.peers {
		resp := askOnce(t, http.MethodGet, p.url("/anywhere?seq=0&live=sse"), "")
		defer resp.Body.Close()
		expectEqual(t, "the answer to a live read", resp.StatusCode, http.StatusOK)
		events = append(events, bufio.NewScanner(resp.Body))
	}
	for i, writer := range w.peers {
		value := fmt.Sprint("through-node-", writer.id)
		expectServed(http.StatusOK, http.MethodPost, writer.url("/anywhere"), value)
		for j, reader := range w.peers {
			expectServed(http.StatusOK, http.MethodHead, reader.url("/anywhere"), "")
			for _, live := range []string{"", "&live=long-poll"} {
				url := reader.url(fmt.Sprintf("/anywhere?seq=%d&format=raw%s", i, live))
				expectServed(http.StatusOK, http.MethodGet, url, "")
				expectEqual(t, "what "+url+" gives", call(t, http.MethodGet, url, "").body, value)
			}
			for !strings.Contains(events[j].Text(), value) {
				if !events[j].Scan() {
					t.Fatalf("the events from node %d ended before %s: %v", reader.id, value, events[j].Err())
				}
			}
		}
	}
}
