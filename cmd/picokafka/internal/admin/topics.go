package admin

import (
	"context"
	"net/url"
)

type topicsVerb struct {
	Prefix string `env:"-" placeholder:"PATH" help:"Only those whose path starts with this."`
}

func (topicsVerb) Help() string {
	return `Example:

    picokafka admin topics --prefix /orders/`
}

func (v topicsVerb) run(ctx context.Context, s *session) error {
	return s.out.List("topics", s.api.list(ctx, "/topics", v.Prefix, nil))
}

type topicVerb struct {
	Name string `arg:"" help:"The Kafka name, or a path that starts with a slash."`
}

func (topicVerb) Help() string {
	return `Only JSON has the configs that are at their defaults. Example:

    picokafka admin topic clicks`
}

func (v topicVerb) run(ctx context.Context, s *session) error {
	path := "/topics/" + url.PathEscape(v.Name)
	topic, err := s.api.get(ctx, path, nil)
	if err != nil {
		return err
	}
	if err := s.out.Section("topic", topic, "effectiveConfigs"); err != nil {
		return err
	}
	return s.out.List("partitions", s.api.list(ctx, path+"/partitions", "", nil))
}
