package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"time"
)

const (
	transferWait = 30 * time.Second
	pollInterval = 100 * time.Millisecond
)

// streamArgs name one partition of a stream.
type streamArgs struct {
	Stream    string `arg:"" help:"The stream's path, such as /orders/eu. A topic made over Kafka is /NAME."`
	Partition *int32 `env:"-" placeholder:"N" help:"Which partition, if it has several."`
}

func (a streamArgs) inspect(ctx context.Context, api *client) (json.RawMessage, error) {
	query := url.Values{}
	if a.Partition != nil {
		query.Set("partition", fmt.Sprint(*a.Partition))
	}
	return api.get(ctx, "/streams/"+url.PathEscape(a.Stream), query)
}

type streamVerb struct {
	Target streamArgs `embed:""`
}

func (streamVerb) Help() string {
	return `Examples:

    picokafka admin stream /orders/eu
    picokafka admin stream clicks --partition 2`
}

func (v streamVerb) run(ctx context.Context, s *session) error {
	return s.print(v.Target.inspect(ctx, s.api))
}

type transferVerb struct {
	Target streamArgs `embed:""`
	ToNode int32      `required:"" env:"-" placeholder:"ID" help:"The new owner."`
	Wait   bool       `env:"-" help:"Wait up to 30 s for the move to finish."`
}

func (transferVerb) Help() string {
	return `Examples:

    picokafka admin transfer /orders/eu --to-node 2 --wait
    picokafka admin transfer clicks --partition 2 --to-node 3`
}

type transfer struct {
	Stream    string  `json:"stream"`
	Topic     *string `json:"topic"`
	Partition int32   `json:"partition"`
	StreamID  uint64  `json:"streamId"`
	FromNode  int32   `json:"fromNode"`
	ToNode    int32   `json:"toNode"`
	Pending   bool    `json:"pending"`
}

func (v transferVerb) run(ctx context.Context, s *session) error {
	reply, err := post(ctx, s.api, "/transfer", struct {
		Stream    string `json:"stream"`
		Partition *int32 `json:"partition"`
		ToNode    int32  `json:"toNode"`
	}{v.Target.Stream, v.Target.Partition, v.ToNode})
	var move transfer
	if err := cmp.Or(err, json.Unmarshal(reply, &move)); err != nil {
		return err
	}
	if !move.Pending {
		s.out.Notef("node %d owns the stream already", move.ToNode)
	} else if v.Wait {
		s.out.Notef("waiting for the move from node %d to node %d", move.FromNode, move.ToNode)
		if err := move.await(ctx, s.api); err != nil {
			return err
		}
		move.Pending = false
	}
	return s.print(json.Marshal(move))
}

func (t transfer) await(ctx context.Context, api *client) error {
	ctx, cancel := context.WithTimeoutCause(ctx, transferWait, fmt.Errorf("%v have passed", transferWait))
	defer cancel()
	for {
		var now struct {
			StreamID        uint64
			OwnerNodeID     int32
			PendingTransfer *struct{}
		}
		reply, err := streamArgs{t.Stream, &t.Partition}.inspect(ctx, api)
		switch err := cmp.Or(err, json.Unmarshal(reply, &now)); {
		case err != nil:
			return fmt.Errorf("the move was accepted, but has not been seen to finish: %w", cmp.Or(context.Cause(ctx), err))
		case now.StreamID != t.StreamID:
			return fmt.Errorf("%s was deleted meanwhile", t.Stream)
		case now.OwnerNodeID == t.ToNode:
			return nil
		case now.PendingTransfer == nil:
			return fmt.Errorf("the move ended with the stream on node %d", now.OwnerNodeID)
		}
		time.Sleep(pollInterval)
	}
}

type transfersVerb struct{}

func (transfersVerb) Help() string {
	return `Example:

    picokafka admin transfers`
}

func (transfersVerb) run(ctx context.Context, s *session) error {
	return s.out.List("transfers", s.api.list(ctx, "/transfers", "", nil))
}
