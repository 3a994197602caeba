package admin

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
)

type clusterVerb struct{}

func (clusterVerb) Help() string {
	return `Example:

    picokafka admin --json cluster`
}

func (clusterVerb) run(ctx context.Context, s *session) error {
	return s.print(s.api.get(ctx, "/cluster", nil))
}

type nodesVerb struct{}

func (nodesVerb) Help() string {
	return `openingCount is the streams that a node serves, and placedCount those that wait for it. Example:

    picokafka admin nodes | grep -v state=serving`
}

func (nodesVerb) run(ctx context.Context, s *session) error {
	return s.out.List("nodes", s.api.list(ctx, "/nodes", "", func(p page) {
		if p.CaughtUp != nil && !*p.CaughtUp {
			s.out.Notef("the node cannot reach the metadata database, so this may be out of date")
		}
	}))
}

func nodePath(id int32) string { return fmt.Sprint("/nodes/", id) }

type setSlotsVerb struct {
	Node  int32 `arg:"" name:"id" help:"The node's id."`
	Slots int32 `required:"" env:"-" placeholder:"N" help:"Its share of the streams. With 0 it gives them all away."`
}

func (setSlotsVerb) Help() string {
	return `The weight holds until the node starts again with its own --slots. Example:

    picokafka admin set-slots 2 --slots 4`
}

func (v setSlotsVerb) run(ctx context.Context, s *session) error {
	return s.print(post(ctx, s.api, nodePath(v.Node), map[string]int32{"slots": v.Slots}))
}

type removeNodeVerb struct {
	Node       int32 `arg:"" name:"id" help:"The node's id."`
	DiscardWAL bool  `name:"discard-wal" env:"-" help:"If its WAL cannot be reached, give it up. Acknowledged records that are only there are LOST."`
}

func (removeNodeVerb) Help() string {
	return `Its WAL is replayed, and its streams go to other nodes. A node that is running is refused. Example:

    picokafka admin remove-node 3`
}

func (v removeNodeVerb) run(ctx context.Context, s *session) error {
	query := url.Values{"discardWal": {strconv.FormatBool(v.DiscardWAL)}}
	if _, err := s.api.call(ctx, http.MethodDelete, nodePath(v.Node), query, nil); err != nil {
		return err
	}
	return s.out.Object(fmt.Appendf(nil, `{"nodeId":%d,"removed":true}`, v.Node))
}
