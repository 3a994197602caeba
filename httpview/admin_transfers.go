package httpview

import (
	"cmp"
	"context"
	"net/http"
	"strconv"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/catalog"
)

// transferView has neither a stream nor a topic for a partition that holds groups, or that the caller may not see.
type transferView struct {
	Stream    *string          `json:"stream"`
	Topic     *string          `json:"topic"`
	Partition int32            `json:"partition"`
	StreamID  catalog.StreamID `json:"streamId"`
	FromNode  int32            `json:"fromNode"`
	ToNode    int32            `json:"toNode"`
	Pending   bool             `json:"pending"`
}

func viewTransfer(move broker.PendingTransfer) transferView {
	view := transferView{Partition: move.Partition, StreamID: move.Stream, FromNode: move.From, ToNode: move.To, Pending: move.From != move.To}
	if t := move.Topic; t != nil {
		view.Stream, view.Topic = &t.Path, orNull(t.Name)
	}
	return view
}

func (a *admin) pendingTransfers(ctx context.Context, after catalog.StreamID, limit int) []transferView {
	views := []transferView{}
	for _, move := range a.broker.PendingTransfers(after, limit) {
		if move.Topic != nil && !broker.Sees(ctx, move.Topic) {
			move.Topic = nil
		}
		views = append(views, viewTransfer(move))
	}
	return views
}

func (a *admin) listTransfers(c call) error {
	limit, after, err := c.numberedPage(defaultPageLimit)
	if err != nil {
		return err
	}
	moves := a.pendingTransfers(c.Request().Context(), catalog.StreamID(max(after, 0)), limit+1)
	return c.JSON(http.StatusOK, pageOf(moves, limit, func(v transferView) string { return strconv.FormatUint(uint64(v.StreamID), 10) }))
}

type transferRequest struct {
	Stream    string `json:"stream"`
	Topic     string `json:"topic"`
	Partition *int32 `json:"partition"`
	ToNode    *int32 `json:"toNode"`
}

func (a *admin) transfer(c call) error {
	asked, err := readJSON[transferRequest](a, c)
	if err != nil {
		return err
	}
	ref, err := a.partitionToTransfer(c, asked)
	if err != nil {
		return err
	}
	partition, err := a.broker.Partition(ref.topic, ref.index)
	if err != nil {
		return err
	}
	to := *asked.ToNode
	placed, exists := partition.Placement()
	if !exists {
		return storage.ErrNoStream
	}
	if placed.Moving && placed.Owner == to {
		return refuse(http.StatusConflict, "conflict", "the stream is on its way to node %d: transfer it back once it is there", placed.MovingTo)
	}
	ctx, cancel := c.withTimeout()
	defer cancel()
	if err := partition.Transfer(ctx, to); isAny(err, broker.ErrNoNode, broker.ErrNodeDown) {
		return badRequest("toNode cannot take the stream: %v", err)
	} else if err != nil {
		return err
	}
	return c.JSON(http.StatusAccepted, viewTransfer(broker.PendingTransfer{
		Stream: placed.Stream, From: placed.Owner, To: to, Topic: ref.topic, Partition: ref.index,
	}))
}

func (a *admin) partitionToTransfer(c call, asked transferRequest) (ref partitionRef, err error) {
	switch {
	case asked.ToNode == nil:
		return ref, badRequest("toNode is required")
	case (asked.Stream == "") == (asked.Topic == ""):
		return ref, badRequest("give either stream or topic")
	}
	if ref.topic, err = a.findTopic(c, cmp.Or(asked.Topic, asPath(asked.Stream))); err != nil {
		return ref, err
	}
	if asked.Partition != nil {
		ref.index = *asked.Partition
	} else if last := ref.topic.Partitions() - 1; last > 0 {
		return ref, badRequest("the stream has %d partitions: give partition, from 0 to %d", last+1, last)
	}
	return ref, nil
}
