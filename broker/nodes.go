package broker

import (
	"context"
	"fmt"
	"net/url"
	"strconv"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/metalog"
)

// MaxSlots is the greatest weight of a node.
const MaxSlots = 1 << 16

// checkPeers refuses to start a node that does not fit the cluster.
func (b *Broker) checkPeers(cfg Config) error {
	view := b.meta.view()
	if _, shared := cfg.DB.(metalog.SharedDB); !shared {
		for other := range view.Catalog.Nodes() {
			if other != cfg.Node.ID {
				return fmt.Errorf("%s holds the streams of node %d, and cannot be used by node %d: SQLite serves one node, and a cluster needs Postgres",
					cfg.DB, other, cfg.Node.ID)
			}
		}
	}
	for _, peer := range view.Nodes() {
		switch {
		case peer.ID == cfg.Node.ID || view.Catalog.CheckLive(peer.Session()) != nil:
		case peer.ClusterID != cfg.Settings.ClusterID:
			return fmt.Errorf("node %d runs with the cluster id %q, so this node cannot join with %q", peer.ID, peer.ClusterID, cfg.Settings.ClusterID)
		case peer.HTTPAddress == cfg.Node.HTTPAddress || peer.KafkaAddress != "" && peer.KafkaAddress == cfg.Node.KafkaAddress:
			// No error: this node may be here to replace that one, which nobody is left to fence.
			b.logger.Warn("another node advertises the same address, so clients cannot reach both", "other", peer.ID)
		}
	}
	return nil
}

// Node is a node as Kafka clients know it.
type Node struct {
	ID   int32
	Host string
	Port int32
}

// Nodes returns, in order of id, the nodes that serve Kafka now.
func (b *Broker) Nodes() []Node {
	var nodes []Node
	view := b.meta.view()
	for _, node := range view.Nodes() {
		address := url.URL{Host: node.KafkaAddress}
		if port, err := strconv.ParseUint(address.Port(), 10, 16); err == nil && b.isRunning(view, node) {
			nodes = append(nodes, Node{ID: node.ID, Host: address.Hostname(), Port: int32(port)})
		}
	}
	return nodes
}

// Peer returns a node's addresses, if it is running.
func (b *Broker) Peer(id int32) (state.Node, bool) {
	view := b.meta.view()
	node, ok := view.Node(id)
	return node, ok && b.isRunning(view, node)
}

func (b *Broker) isRunning(view *state.View, node state.Node) bool {
	return view.Catalog.CheckLive(node.Session()) == nil && !b.meta.pulse.Verdict(node.Session()).Dead()
}

// NodeState is how a node is doing, as this one sees it.
type NodeState string

// The states of a node.
const (
	NodeStarting NodeState = "starting" // It is recovering its own WAL.
	NodeServing  NodeState = "serving"
	NodeLeaving  NodeState = "leaving"
	NodeSilent   NodeState = "silent" // Its heartbeats have stopped, or say that it cannot write.
	NodeFenced   NodeState = "fenced" // A peer is replaying its WAL.
	NodeStopped  NodeState = "stopped"
)

// NodeStatus describes a node. Its Epoch is that of its newest session.
type NodeStatus struct {
	state.Node
	State     NodeState
	Streams   int64
	Maintains bool
}

// NodeStatuses describes, in order of id, every node that has not been removed.
func (b *Broker) NodeStatuses() []NodeStatus {
	var statuses []NodeStatus
	view := b.meta.view()
	for _, node := range view.Nodes() {
		statuses = append(statuses, b.statusOf(view, node))
	}
	return statuses
}

func (b *Broker) statusOf(view *state.View, node state.Node) NodeStatus {
	stored, _ := view.Catalog.Node(node.ID)
	status := NodeStatus{Node: node, State: NodeLeaving, Streams: stored.Streams}
	status.Epoch = stored.Epoch
	switch session, _ := view.Catalog.Session(status.Session()); {
	case session.State == catalog.Retired:
		status.State = NodeStopped
	case session.State == catalog.Fenced:
		status.State = NodeFenced
	case b.meta.pulse.Verdict(session.ID).Suspect():
		status.State = NodeSilent
	case node.Epoch != stored.Epoch:
		status.State = NodeStarting
	case stored.Open:
		status.State, status.Maintains = NodeServing, b.meta.rank(session.ID) == 0
	}
	return status
}

// status is statusOf at the head of the log.
func (b *Broker) status(ctx context.Context, id int32) (NodeStatus, error) {
	if err := b.CatchUp(ctx); err != nil {
		return NodeStatus{}, err
	}
	view := b.meta.view()
	node, ok := view.Node(id)
	if !ok {
		return NodeStatus{}, fmt.Errorf("%w: %d", ErrNoNode, id)
	}
	return b.statusOf(view, node), nil
}

// SetSlots changes a node's weight until its next start, and has streams rebalanced.
func (b *Broker) SetSlots(ctx context.Context, id, slots int32) error {
	if err := access.From(ctx).Check(access.UpdateNodeSlots); err != nil {
		return err
	}
	if slots < 0 || slots > MaxSlots {
		return fmt.Errorf("%w: a node has 0 to %d, not %d", ErrInvalidSlots, MaxSlots, slots)
	}
	return b.meta.propose(ctx, state.SetSlots{Node: id, Slots: slots})
}

// RemoveNode forgets a node that is gone, once its streams have other owners.
// If its WAL is missing or damaged, only discardWAL removes it, and loses what is only there.
func (b *Broker) RemoveNode(ctx context.Context, id int32, discardWAL bool) error {
	if err := access.From(ctx).Check(access.UpdateNodeSlots); err != nil {
		return err
	}
	status, err := b.status(ctx, id)
	if err != nil {
		return err
	}
	if status.State != NodeStopped {
		if verdict := b.meta.pulse.Verdict(status.Session()); status.State != NodeFenced && !verdict.Dead() {
			return fmt.Errorf("%w: node %d has not been silent for its timeout", ErrNodeInUse, id)
		}
		takeOver := b.engine.TakeOver
		if discardWAL {
			takeOver = b.engine.TakeOverOrGiveUp
		}
		if err := takeOver(ctx, status.Session()); err != nil {
			return fmt.Errorf("%w: %s", ErrNodeInUse, err.Error())
		}
		defer b.engine.RemoveWALs(ctx, status.Session())
	}
	if err := b.evacuate(ctx, id); err != nil {
		return err
	}
	return b.meta.propose(ctx, state.RemoveNode{Node: id})
}
