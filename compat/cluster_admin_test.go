//go:build realtools

package compat

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// nodeReport is an element of /admin/nodes.
type nodeReport struct {
	ID      int32  `json:"nodeId"`
	Epoch   int64  `json:"nodeEpoch"`
	State   string `json:"state"`
	Streams int    `json:"streamCount"`
}

// clusterReport is /admin/cluster.
type clusterReport struct {
	Maintains   bool              `json:"leaseHolder"`
	Rebalancing bool              `json:"rebalancing"`
	Pending     []json.RawMessage `json:"pendingTransfers"`
}

func (p *peer) administer(t *testing.T, method, path, body string) reply {
	t.Helper()
	return call(t, method, "http://"+p.AdminAddr+path, body, "Content-Type: application/json")
}

func askAdmin[T any](t *testing.T, p *peer, path string) (report T) {
	t.Helper()
	check(t, json.Unmarshal([]byte(p.administer(t, http.MethodGet, path, "").expect(t, http.StatusOK).body), &report))
	return report
}

func (p *peer) cluster(t *testing.T) clusterReport {
	t.Helper()
	return askAdmin[clusterReport](t, p, "/admin/cluster")
}

func (p *peer) nodes(t *testing.T) map[int32]nodeReport {
	t.Helper()
	byID := map[int32]nodeReport{}
	for _, n := range askAdmin[struct{ Nodes []nodeReport }](t, p, "/admin/nodes").Nodes {
		byID[n.ID] = n
	}
	return byID
}

func (p *peer) requestTransfer(t *testing.T, topic string, partition, to int32) reply {
	t.Helper()
	return p.administer(t, http.MethodPost, "/admin/transfers", fmt.Sprintf(`{"topic":%q,"partition":%d,"toNode":%d}`, topic, partition, to))
}

// maintainer waits until exactly one live node says that it runs maintenance.
func (c *trio) maintainer(t *testing.T) *peer {
	t.Helper()
	var claimants []*peer
	c.await(t, "one node runs maintenance", func() bool {
		claimants = slices.DeleteFunc(c.live(), func(p *peer) bool { return !p.cluster(t).Maintains })
		return len(claimants) == 1
	})
	return claimants[0]
}

// leadership is a partition's leader, or -1, and its leader epoch.
type leadership struct{ node, epoch int32 }

func metadataRequest(topic string) *kmsg.MetadataRequest {
	req := kmsg.NewPtrMetadataRequest()
	req.Version, req.Topics = 9, []kmsg.MetadataRequestTopic{{Topic: &topic}}
	return req
}

// leadersIn returns nothing if the topic has an error.
func leadersIn(resp kmsg.Response) []leadership {
	partitions := resp.(*kmsg.MetadataResponse).Topics[0].Partitions
	leaders := make([]leadership, len(partitions))
	for _, p := range partitions {
		leaders[p.Partition] = leadership{p.Leader, p.LeaderEpoch}
	}
	return leaders
}

// leaders is this node's own view.
func (p *peer) leaders(t *testing.T, topic string) []leadership {
	t.Helper()
	w := dial(t, p.KafkaAddr)
	defer w.Close()
	return leadersIn(w.roundTrip(t, metadataRequest(topic)))
}

func countLedBy(leaders []leadership, node int32) (n int) {
	for _, l := range leaders {
		if l.node == node {
			n++
		}
	}
	return n
}

// coordinator waits until a live node coordinates the group.
func (c *trio) coordinator(t *testing.T, group string) (found *peer) {
	t.Helper()
	w := dial(t, c.other().KafkaAddr)
	defer w.Close()
	req := kmsg.NewPtrFindCoordinatorRequest()
	req.Version, req.CoordinatorKey = 3, group
	c.await(t, "the group has a coordinator", func() bool {
		resp := w.roundTrip(t, req).(*kmsg.FindCoordinatorResponse)
		if kerr.ErrorForCode(resp.ErrorCode) != nil {
			return false
		}
		found = c.peer(resp.NodeID)
		return found.running
	})
	return found
}

// transfer returns once every live node names the new leader.
func (c *trio) transfer(t *testing.T, topic string, partition int32, to *peer) {
	t.Helper()
	c.other().requestTransfer(t, topic, partition, to.id).expect(t, http.StatusAccepted)
	for _, p := range c.live() {
		c.await(t, "the partition has moved", func() bool { return p.leaders(t, topic)[partition].node == to.id })
	}
}

// awaitTakeover waits until live nodes lead all of a topic, and each of them knows.
func (c *trio) awaitTakeover(t *testing.T, topic string) {
	t.Helper()
	for _, p := range c.live() {
		c.await(t, "live nodes lead every partition", func() bool {
			return !slices.ContainsFunc(p.leaders(t, topic), func(l leadership) bool { return l.node < 0 || !c.peer(l.node).running })
		})
	}
}

// awaitBalance waits until no stream is on the move or about to be.
func (c *trio) awaitBalance(t *testing.T) {
	t.Helper()
	for _, p := range c.live() {
		c.await(t, "the streams have settled", func() bool {
			report := p.cluster(t)
			return !report.Rebalancing && len(report.Pending) == 0
		})
	}
}
