package kprotocol

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/picokafka/picokafka/broker"
)

const noNode = -1

type leader struct{ node, epoch int32 }

var noLeader = leader{noNode, noEpoch}

// roster is the nodes that serve Kafka at one moment. A response is built from
// one, so that it gives the address of every leader that it names.
type roster struct {
	broker *broker.Broker
	nodes  []broker.Node // In order of id.
}

func newRoster(b *broker.Broker) roster { return roster{b, b.Nodes()} }

func (r roster) node(id int32) (broker.Node, bool) {
	i, found := slices.BinarySearchFunc(r.nodes, id, func(n broker.Node, id int32) int { return cmp.Compare(n.ID, id) })
	if !found {
		return broker.Node{}, false
	}
	return r.nodes[i], true
}

// controller is where admin requests should go. Any node takes them, and this
// one is known to be alive.
func (r roster) controller() int32 {
	if self, listed := r.node(r.broker.NodeID()); listed {
		return self.ID
	}
	if len(r.nodes) > 0 {
		return r.nodes[0].ID
	}
	return noNode
}

// placement shows a partition's owner as its one replica, which leads while it runs.
type placement struct {
	leader leader
	owner  [1]int32
}

func (r roster) place(topic *broker.Topic, index int32) placement {
	found := noLeader
	if partition, err := r.broker.Partition(topic, index); err == nil {
		found.node, found.epoch = partition.Leader()
	}
	p := placement{found, [1]int32{found.node}}
	if _, running := r.node(found.node); !running {
		p.leader.node = noNode
	}
	return p
}

func (p *placement) errorCode() int16 {
	if p.leader.node == noNode {
		return kerr.LeaderNotAvailable.Code
	}
	return 0
}

func (p *placement) replicas() (all, inSync, offline []int32) {
	switch {
	case p.owner[0] == noNode: // The topic has just been deleted.
		return nil, nil, nil
	case p.leader.node == noNode:
		return p.owner[:], nil, p.owner[:]
	default:
		return p.owner[:], p.owner[:], nil
	}
}

// leaderHints tells clients where to retry without asking for metadata (KIP-951).
// The zero value is ready for one response.
type leaderHints struct {
	roster    roster        // Loaded for the first hint.
	endpoints []broker.Node // Of the leaders named so far.
}

// add returns the leader to name beside an error code, or noLeader.
func (h *leaderHints) add(b *broker.Broker, p broker.Partition, code int16) leader {
	notLeader := code == kerr.NotLeaderForPartition.Code
	if !notLeader && code != kerr.FencedLeaderEpoch.Code || p == (broker.Partition{}) {
		return noLeader
	}
	if h.roster.broker == nil {
		h.roster = newRoster(b)
	}
	id, epoch := p.Leader()
	node, running := h.roster.node(id)
	// A partition on its way out is still this node's, and a client sent back here would spin.
	if !running || notLeader && id == b.NodeID() {
		return noLeader
	}
	if !slices.Contains(h.endpoints, node) {
		h.endpoints = append(h.endpoints, node)
	}
	return leader{id, epoch}
}
