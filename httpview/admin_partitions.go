package httpview

import (
	"errors"
	"net/http"
	"strconv"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/catalog"
)

// partitionView has null offsets, and says why, if its owner could not be asked.
type partitionView struct {
	Partition              int32            `json:"partition"`
	StreamID               catalog.StreamID `json:"streamId"`
	OwnerNodeID            int32            `json:"ownerNodeId"`
	OwnerAdvertisedAddress *string          `json:"ownerAdvertisedAddress"`
	OwnerLocal             bool             `json:"ownerLocal"`
	State                  string           `json:"state"`
	Epoch                  int32            `json:"epoch"`
	StartOffset            *int64           `json:"startOffset"`
	EndOffset              *int64           `json:"endOffset"`
	StableOffset           *int64           `json:"stableOffset"`
	StoredBytes            int64            `json:"storedBytes"`
	PendingTransfer        *pendingView     `json:"pendingTransfer"`
	Unavailable            string           `json:"unavailable,omitempty"`

	closed *bool
}

type pendingView struct {
	FromNode int32 `json:"fromNode"`
	ToNode   int32 `json:"toNode"`
}

func (a *admin) viewPartitions(c call, refs ...partitionRef) ([]partitionView, error) {
	ctx, cancel := c.withTimeout()
	defer cancel()
	views := make([]partitionView, len(refs))
	for i, at := range a.router.newSurvey().positions(ctx, refs) {
		partition, err := a.broker.Partition(refs[i].topic, refs[i].index)
		if err != nil {
			return nil, err
		}
		placed, exists := partition.Placement()
		if !exists {
			return nil, storage.ErrNoStream
		}
		views[i] = partitionView{
			Partition: refs[i].index, StreamID: placed.Stream, State: "closed", Epoch: placed.Epoch, StoredBytes: placed.StoredBytes,
			OwnerNodeID: placed.Owner, OwnerLocal: placed.Owner == a.broker.NodeID(),
			StartOffset: at.ifKnown(at.Start), EndOffset: at.ifKnown(at.End), StableOffset: at.ifKnown(at.Stable), Unavailable: at.Unavailable,
		}
		if at.known() {
			views[i].closed = &at.Closed
		}
		if owner, running := a.broker.Peer(placed.Owner); running {
			views[i].State, views[i].OwnerAdvertisedAddress = "opened", orNull(owner.HTTPAddress)
		}
		if placed.Moving {
			views[i].PendingTransfer = &pendingView{placed.Owner, placed.MovingTo}
		}
	}
	return views, nil
}

// streamView is a partition under its stream's name.
type streamView struct {
	Name        string  `json:"name"`
	KafkaTopic  *string `json:"kafkaTopic"`
	ContentType string  `json:"contentType"`
	Partitions  int32   `json:"partitions"`
	partitionView
	NodeID      int32  `json:"nodeId"`
	Closed      *bool  `json:"closed"`
	TTLSeconds  *int64 `json:"ttlSeconds"`
	ExpiresAtMs *int64 `json:"expiresAtMs"`
}

func (a *admin) stream(c call) error {
	t, err := a.findTopic(c, asPath(c.param("*")))
	if err != nil {
		return err
	}
	index, err := c.partitionIndex(t)
	if err != nil {
		return err
	}
	if index == noPartition {
		return errChoosePartition(t)
	}
	views, err := a.viewPartitions(c, partitionRef{t, index})
	if err != nil {
		return err
	}
	view := streamView{
		Name: t.Path, KafkaTopic: orNull(t.Name), ContentType: t.ContentType, Partitions: t.Partitions(),
		partitionView: views[0], NodeID: views[0].OwnerNodeID, Closed: views[0].closed,
	}
	if view.TTLSeconds, _ = describeExpiry(t.Expiry()); t.Expiry().Kind == broker.ExpiresAt {
		view.ExpiresAtMs = new(t.Expiry().Ms)
	}
	return c.JSON(http.StatusOK, view)
}

func (a *admin) listPartitions(c call) error {
	limit, after, err := c.numberedPage(defaultPageLimit)
	if err != nil {
		return err
	}
	t, err := a.topic(c)
	if err != nil {
		return err
	}
	var refs []partitionRef
	for index := int32(min(after, int64(t.Partitions()))) + 1; index < t.Partitions() && len(refs) <= limit; index++ {
		refs = append(refs, partitionRef{t, index})
	}
	views, err := a.viewPartitions(c, refs...)
	if err != nil {
		return err
	}
	return c.JSON(http.StatusOK, pageOf(views, limit, func(v partitionView) string { return strconv.Itoa(int(v.Partition)) }))
}

// partitionInPath is the partition that the request's path names.
func (a *admin) partitionInPath(c call) (ref partitionRef, err error) {
	index, err := number("the partition", c.param("partition"), 0)
	if err != nil {
		return ref, err
	}
	t, err := a.topic(c)
	if err != nil {
		return ref, err
	}
	if index >= int64(t.Partitions()) {
		return ref, refuse(http.StatusNotFound, "not_found", "there is no partition %d: the topic's last is %d", index, t.Partitions()-1)
	}
	return partitionRef{t, int32(index)}, nil
}

func (a *admin) partition(c call) error {
	ref, err := a.partitionInPath(c)
	if err != nil {
		return err
	}
	views, err := a.viewPartitions(c, ref)
	if err != nil {
		return err
	}
	return c.JSON(http.StatusOK, views[0])
}

func (a *admin) trim(c call) error {
	body := a.bodies.jsonBody(c)
	defer body.release()
	asked, err := decodeJSON[struct {
		Before *int64 `json:"before"`
	}](body)
	if err != nil {
		return err
	}
	if asked.Before == nil || *asked.Before < 0 {
		return badRequest("before is required: the first offset to keep, 0 or more")
	}
	return a.router.serve(c, body, func() error {
		partition, err := a.ownPartition(c)
		if err != nil {
			return err
		}
		ctx, cancel := c.withTimeout()
		defer cancel()
		bounds, err := partition.Trim(ctx, *asked.Before)
		if errors.Is(err, storage.ErrOutOfRange) {
			return badRequest("before is %d, which is past the partition's end, %d", *asked.Before, bounds.End)
		}
		if err != nil {
			return err
		}
		return c.JSON(http.StatusOK, offsetRange{bounds.Start, bounds.End})
	})
}

type offsetRange struct {
	StartOffset int64 `json:"startOffset"`
	EndOffset   int64 `json:"endOffset"`
}
