package httpview

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"

	"github.com/picokafka/picokafka/broker"
)

type clusterView struct {
	ClusterID         string  `json:"clusterId"`
	NodeID            int32   `json:"nodeId"`
	NodeEpoch         int64   `json:"nodeEpoch"`
	AdvertisedAddress *string `json:"advertisedAddress"`
	Registered        bool    `json:"registered"`
	Fenced            bool    `json:"fenced"`
	LeaseHolder       bool    `json:"leaseHolder"`
	AppliedIndex      uint64  `json:"appliedIndex"`
	CaughtUp          bool    `json:"caughtUp"`
	NodeCount         int     `json:"nodeCount"`
	StreamCount       int     `json:"streamCount"`
	ObjectCount       int     `json:"objectCount"`
	ObjectBytes       int64   `json:"objectBytes"`
	GC                struct {
		Backlog int `json:"backlog"`
	} `json:"gc"`
	Snapshot             snapshotView   `json:"snapshot"`
	Rebalancing          bool           `json:"rebalancing"`
	PendingTransferCount int            `json:"pendingTransferCount"`
	PendingTransfers     []transferView `json:"pendingTransfers"`
}

type snapshotView struct {
	Taken            int64   `json:"taken"`
	Failed           int64   `json:"failed"`
	LastAppliedIndex *uint64 `json:"lastAppliedIndex"`
	LastBytes        *int64  `json:"lastBytes"`
	LastDurationMs   *int64  `json:"lastDurationMs"`
	LastAtMs         *int64  `json:"lastAtMs"`
}

// cluster also answers while the database is down, when it is needed most.
func (a *admin) cluster(c call) error {
	b := a.broker
	metadata := a.router.catchUpBriefly(c)
	counts, statuses := b.Inventory(), b.NodeStatuses()
	view := clusterView{
		ClusterID: b.Settings().ClusterID, NodeID: b.NodeID(), NodeEpoch: b.Epoch(),
		Registered: b.Registered(), Fenced: b.Fenced(), LeaseHolder: b.Maintains(),
		AppliedIndex: b.AppliedIndex(), CaughtUp: metadata == caughtUp,
		NodeCount: len(statuses), StreamCount: counts.Streams, ObjectCount: counts.Objects, ObjectBytes: counts.ObjectBytes,
		Snapshot: a.snapshots(), Rebalancing: b.Rebalancing(),
		PendingTransferCount: counts.Transfers, PendingTransfers: a.pendingTransfers(c.Request().Context(), 0, defaultPageLimit),
	}
	view.GC.Backlog = counts.DeadObjects
	if self, ok := findNode(statuses, b.NodeID()); ok {
		view.AdvertisedAddress = orNull(self.HTTPAddress)
	}
	return c.JSON(http.StatusOK, view)
}

func (a *admin) snapshots() snapshotView {
	stats := a.broker.Snapshots()
	view := snapshotView{Taken: stats.Taken, Failed: stats.Failed}
	if stats.Taken > 0 {
		view.LastAppliedIndex, view.LastBytes = &stats.Index, &stats.Bytes
		view.LastDurationMs, view.LastAtMs = new(stats.Duration.Milliseconds()), new(stats.At.UnixMilli())
	}
	return view
}

type nodeView struct {
	NodeID            int32            `json:"nodeId"`
	NodeEpoch         int64            `json:"nodeEpoch"`
	State             broker.NodeState `json:"state"`
	Slots             int32            `json:"slots"`
	StreamCount       int64            `json:"streamCount"`
	OpeningCount      int64            `json:"openingCount"`
	PlacedCount       int64            `json:"placedCount"`
	Local             bool             `json:"local"`
	LeaseHolder       bool             `json:"leaseHolder"`
	Fenced            bool             `json:"fenced"`
	AdvertisedAddress *string          `json:"advertisedAddress"`
	KafkaAddress      *string          `json:"kafkaAddress"`
	AdminAddress      *string          `json:"adminAddress"`
}

func (a *admin) viewNode(status broker.NodeStatus) nodeView {
	view := nodeView{
		NodeID: status.ID, NodeEpoch: status.Epoch, State: status.State, Slots: status.Slots, StreamCount: status.Streams,
		Local: status.ID == a.broker.NodeID(), LeaseHolder: status.Maintains, Fenced: status.State == broker.NodeFenced,
		AdvertisedAddress: orNull(status.HTTPAddress), KafkaAddress: orNull(status.KafkaAddress), AdminAddress: orNull(status.AdminAddress),
	}
	// Streams are not opened one by one: a node that runs serves all that it owns.
	if _, running := a.broker.Peer(status.ID); running {
		view.OpeningCount = status.Streams
	} else {
		view.PlacedCount = status.Streams
	}
	return view
}

func findNode(statuses []broker.NodeStatus, id int32) (broker.NodeStatus, bool) {
	place := slices.IndexFunc(statuses, func(status broker.NodeStatus) bool { return status.ID == id })
	if place < 0 {
		return broker.NodeStatus{}, false
	}
	return statuses[place], true
}

func (a *admin) listNodes(c call) error {
	limit, after, err := c.numberedPage(maxPageLimit) // Older clients expect all, and do not page.
	if err != nil {
		return err
	}
	metadata := a.router.catchUpBriefly(c)
	var nodes []nodeView
	for _, status := range a.broker.NodeStatuses() {
		if int64(status.ID) > after {
			nodes = append(nodes, a.viewNode(status))
		}
	}
	page := pageOf(nodes, limit, func(n nodeView) string { return strconv.Itoa(int(n.NodeID)) })
	return c.JSON(http.StatusOK, struct {
		Nodes []nodeView `json:"nodes"`
		listing[nodeView]
		CaughtUp bool `json:"caughtUp"`
	}{page.Items, page, metadata == caughtUp})
}

func (c call) nodeID() (int32, error) {
	id, err := number("the node id", c.param("node"), 0)
	if err == nil && id > math.MaxInt32 {
		err = badRequest("a node id is at most %d", math.MaxInt32)
	}
	return int32(id), err
}

func (a *admin) node(c call) error {
	id, err := c.nodeID()
	if err != nil {
		return err
	}
	status, ok := findNode(a.broker.NodeStatuses(), id)
	if !ok {
		return fmt.Errorf("%w: %d", broker.ErrNoNode, id)
	}
	return c.JSON(http.StatusOK, a.viewNode(status))
}

func (a *admin) setSlots(c call) error {
	id, err := c.nodeID()
	if err != nil {
		return err
	}
	asked, err := readJSON[struct {
		Slots *int32 `json:"slots"`
	}](a, c)
	if err != nil {
		return err
	}
	if asked.Slots == nil {
		return badRequest("slots is required")
	}
	ctx, cancel := c.withTimeout()
	defer cancel()
	if err := a.broker.SetSlots(ctx, id, *asked.Slots); err != nil {
		return err
	}
	return a.node(c)
}

func (a *admin) removeNode(c call) error {
	id, err := c.nodeID()
	if err != nil {
		return err
	}
	discard := c.query.Get("discardWal")
	if !slices.Contains([]string{"", "false", "true"}, discard) {
		return badRequest("discardWal must be true or false, and is %.40q", discard)
	}
	ctx, cancel := c.withTimeout()
	defer cancel()
	if err := a.broker.RemoveNode(ctx, id, discard == "true"); err != nil {
		return err
	}
	return c.NoContent(http.StatusNoContent)
}
