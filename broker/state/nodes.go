package state

import (
	"fmt"
	"maps"
	"slices"

	"github.com/picokafka/picokafka/broker/internal/placement"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
)

// Node is how clients reach a node, and how much it is to be given.
type Node struct {
	ID           int32
	Slots        int32
	KafkaAddress string // Empty if it does not serve Kafka.
	HTTPAddress  string
	AdminAddress string // Empty if it has no admin listener.
	// These two are filled in when the node announces itself.
	ClusterID string
	Epoch     int64
}

// Session is the run of the node that announced it.
func (n Node) Session() catalog.SessionID { return catalog.SessionID{Node: n.ID, Epoch: n.Epoch} }

// Node looks up a node that has announced itself, and has not been removed.
func (v *View) Node(id int32) (Node, bool) {
	node, ok := v.nodes[id]
	return node, ok
}

// Nodes returns all such nodes in order of id.
func (v *View) Nodes() []Node {
	nodes := make([]Node, 0, len(v.nodes))
	for _, id := range slices.Sorted(maps.Keys(v.nodes)) {
		nodes = append(nodes, v.nodes[id])
	}
	return nodes
}

// Imbalance is zero unless streams are to be rebalanced. Each new reason raises it.
func (v *View) Imbalance() uint64 { return v.imbalance }

// Loads returns the open nodes that admit accepts. One that Kafka clients cannot
// reach has no weight beside one that they can, and if none has any, all weigh the same.
func (v *View) Loads(admit func(Node) bool) placement.Loads {
	open := slices.DeleteFunc(v.Nodes(), func(n Node) bool {
		stored, _ := v.Catalog.Node(n.ID)
		return !stored.Open || !admit(n)
	})
	anyKafka := slices.ContainsFunc(open, func(n Node) bool { return n.KafkaAddress != "" && n.Slots > 0 })
	anySlots := slices.ContainsFunc(open, func(n Node) bool { return n.Slots > 0 })
	loads := make(placement.Loads, len(open))
	for i, node := range open {
		stored, _ := v.Catalog.Node(node.ID)
		loads[i] = placement.Load{Node: node.ID, Slots: int64(node.Slots), Streams: stored.Streams}
		if !anySlots {
			loads[i].Slots = 1
		} else if anyKafka && node.KafkaAddress == "" {
			loads[i].Slots = 0
		}
	}
	return loads
}

// createStreams gives each new stream to the node with the fewest for its
// slots, or to fallback if no node is open.
func (v *View) createStreams(count, fallback int32) []catalog.StreamID {
	loads, streams := v.Loads(func(Node) bool { return true }), make([]catalog.StreamID, count)
	for i := range streams {
		owner, ok := loads.Place()
		if !ok {
			owner = fallback
		}
		streams[i] = v.Catalog.CreateStream(owner)
	}
	return streams
}

// Announce records the proposer's addresses and weight, and opens it. The
// cluster's first also creates the hidden topic for groups.
type Announce struct {
	Node            Node
	GroupPartitions int32
}

func (a Announce) apply(v *View, from catalog.Origin) error {
	a.Node.Epoch = from.Session.Epoch
	v.nodes[a.Node.ID] = a.Node
	err := SetOpen{Session: from.Session, Open: true}.apply(v, from)
	if v.groupStreams == nil {
		v.groupStreams = v.createStreams(a.GroupPartitions, from.Session.Node)
	}
	return err
}

// SetOpen says whether a live session's node takes streams.
type SetOpen struct {
	Session catalog.SessionID
	Open    bool
}

func (s SetOpen) apply(v *View, _ catalog.Origin) error {
	if v.Catalog.SetOpen(s.Session, s.Open); s.Open {
		v.imbalance++
	}
	return nil
}

// SetSlots changes a node's weight until its next start.
type SetSlots struct{ Node, Slots int32 }

func (s SetSlots) apply(v *View, _ catalog.Origin) error {
	node, ok := v.nodes[s.Node]
	if !ok {
		return fmt.Errorf("%w: %d", ErrNoNode, s.Node)
	}
	node.Slots = s.Slots
	v.nodes[s.Node] = node
	v.imbalance++
	return nil
}

// Balanced ends a rebalancing, unless there has been a new reason for one.
type Balanced struct{ Imbalance uint64 }

func (b Balanced) apply(v *View, _ catalog.Origin) error {
	if v.imbalance == b.Imbalance {
		v.imbalance = 0
	}
	return nil
}

// RemoveNode forgets a node that has stopped and owns nothing. Its id may be used again.
type RemoveNode struct{ Node int32 }

func (r RemoveNode) apply(v *View, _ catalog.Origin) error {
	if stored, _ := v.Catalog.Node(r.Node); stored.Streams > 0 || !v.Catalog.IsStopped(r.Node) {
		return fmt.Errorf("%w: node %d is running or owns streams", ErrNodeInUse, r.Node)
	}
	delete(v.nodes, r.Node)
	return nil
}

func (a Announce) encode(e *codec.Encoder) {
	e.Byte(kindAnnounce)
	a.Node.encode(e)
	e.Int(int64(a.GroupPartitions))
}

func (s SetOpen) encode(e *codec.Encoder) {
	e.Byte(kindSetOpen)
	s.Session.Encode(e)
	e.Bool(s.Open)
}

func (s SetSlots) encode(e *codec.Encoder) {
	e.Byte(kindSetSlots)
	e.Int(int64(s.Node))
	e.Int(int64(s.Slots))
}

func (b Balanced) encode(e *codec.Encoder) {
	e.Byte(kindBalanced)
	e.Uint(b.Imbalance)
}

func (r RemoveNode) encode(e *codec.Encoder) {
	e.Byte(kindRemoveNode)
	e.Int(int64(r.Node))
}

func (n Node) encode(e *codec.Encoder) {
	e.Int(int64(n.ID))
	e.Int(int64(n.Slots))
	e.Text(n.KafkaAddress)
	e.Text(n.HTTPAddress)
	e.Text(n.AdminAddress)
	e.Text(n.ClusterID)
	e.Int(n.Epoch)
}

func decodeNode(d *codec.Decoder) Node {
	return Node{
		ID: int32(d.Int()), Slots: int32(d.Int()), KafkaAddress: d.Text(), HTTPAddress: d.Text(), AdminAddress: d.Text(),
		ClusterID: d.Text(), Epoch: d.Int(),
	}
}
