package admin

import (
	"context"
	"fmt"
	"net/url"
)

type groupsVerb struct {
	Prefix string `env:"-" placeholder:"TEXT" help:"Only those whose id starts with this."`
}

func (groupsVerb) Help() string {
	return `Lag is summed over the partitions in which a group has committed an offset. Example:

    picokafka admin groups --prefix billing`
}

func (v groupsVerb) run(ctx context.Context, s *session) error {
	return s.out.List("groups", s.api.list(ctx, "/groups", v.Prefix, func(p page) {
		for _, node := range p.Unavailable {
			s.incomplete = fmt.Errorf("the list lacks the groups of node %d: %s", node.NodeID, node.Error)
		}
	}))
}

type groupVerb struct {
	ID string `arg:"" help:"The group's id."`
}

func (groupVerb) Help() string {
	return `Example:

    picokafka admin group billing`
}

func (v groupVerb) run(ctx context.Context, s *session) error {
	path := "/groups/" + url.PathEscape(v.ID)
	group, err := s.api.get(ctx, path, nil)
	if err != nil {
		return err
	}
	if err := s.out.Section("group", group); err != nil {
		return err
	}
	if err := s.out.List("members", s.api.list(ctx, path+"/members", "", nil)); err != nil {
		return err
	}
	return s.out.List("offsets", s.api.list(ctx, path+"/offsets", "", nil))
}
