package kprotocol

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/topicconfig"
)

type configResource struct {
	kind kmsg.ConfigResourceType
	name string
}

type askedConfig = kmsg.IncrementalAlterConfigsRequestResourceConfig

// alteration is what either API asks of one resource.
type alteration struct {
	configResource
	configs []askedConfig
}

// altered is the answer to an alteration, which both APIs give in the same form.
type altered = kmsg.IncrementalAlterConfigsResponseResource

// configEdit makes a topic's new overrides from its present config.
type configEdit func(*topicconfig.Config, []topicconfig.Change) (map[string]string, error)

// alterConfigs (key 33) replaces all of a topic's overrides.
func (h *handler) alterConfigs(ctx context.Context, req *kmsg.AlterConfigsRequest) kmsg.Response {
	asked := make([]alteration, len(req.Resources))
	for i, from := range req.Resources {
		asked[i].configResource = configResource{from.ResourceType, from.ResourceName}
		for _, config := range from.Configs {
			asked[i].configs = append(asked[i].configs, askedConfig{Name: config.Name, Op: kmsg.IncrementalAlterConfigOpSet, Value: config.Value})
		}
	}
	fromDefaults := func(_ *topicconfig.Config, changes []topicconfig.Change) (map[string]string, error) {
		return (*topicconfig.Config)(nil).With(changes)
	}
	resp := req.ResponseKind().(*kmsg.AlterConfigsResponse)
	for _, result := range h.alterAll(ctx, asked, fromDefaults, req.ValidateOnly) {
		resp.Resources = append(resp.Resources, kmsg.AlterConfigsResponseResource(result))
	}
	return resp
}

// incrementalAlterConfigs (key 44) leaves alone the configs that it does not name.
func (h *handler) incrementalAlterConfigs(ctx context.Context, req *kmsg.IncrementalAlterConfigsRequest) kmsg.Response {
	asked := make([]alteration, len(req.Resources))
	for i, from := range req.Resources {
		asked[i] = alteration{configResource{from.ResourceType, from.ResourceName}, from.Configs}
	}
	resp := req.ResponseKind().(*kmsg.IncrementalAlterConfigsResponse)
	results := map[configResource]altered{}
	for _, result := range h.alterAll(ctx, asked, (*topicconfig.Config).With, req.ValidateOnly) {
		results[configResource{result.ResourceType, result.ResourceName}] = result
	}
	for _, mentioned := range asked {
		resp.Resources = append(resp.Resources, results[mentioned.configResource])
	}
	return resp
}

// alterAll changes each resource wholly or not at all.
func (h *handler) alterAll(ctx context.Context, alterations []alteration, edit configEdit, validateOnly bool) []altered {
	h.refresh(ctx)
	resources := distinct(alterations, func(a alteration) configResource { return a.configResource })
	return mapConcurrently(resources, func(asked mention[configResource, alteration]) altered {
		result := altered{ResourceType: asked.key.kind, ResourceName: asked.key.name}
		err := asked.key.checkAlterable()
		if err == nil {
			err = checkChange(asked.repeated, len(resources))
		}
		if err == nil {
			err = h.alterTopic(ctx, asked.item, edit, validateOnly)
		}
		result.ErrorCode, result.ErrorMessage = h.outcome(err)
		return result
	})
}

func (r configResource) checkAlterable() error {
	switch {
	case r.kind == kmsg.ConfigResourceTypeBroker, r.kind == kmsg.ConfigResourceTypeBrokerLogger:
		return refuse(kerr.InvalidRequest, "broker configs are read-only: set them with flags when the node starts")
	case r.kind != kmsg.ConfigResourceTypeTopic:
		return refuse(kerr.InvalidRequest, "only the configs of topics can be changed, not those of resource type %d", r.kind)
	case r.name == "":
		return refuse(kerr.InvalidRequest, "name a topic: the defaults of all topics cannot be changed")
	default:
		return nil
	}
}

func (h *handler) alterTopic(ctx context.Context, asked alteration, edit configEdit, validateOnly bool) error {
	changes, err := configChanges(asked.configs)
	if err != nil {
		return err
	}
	change := func(present *topicconfig.Config) (map[string]string, error) { return edit(present, changes) }
	topic, err := h.broker.ReadableTopic(ctx, asked.name)
	switch {
	case err == nil:
		return h.broker.AlterTopic(ctx, topic, change, validateOnly)
	case isGone(err):
		// As in Kafka, a bad name is told first, then a bad value, then the missing topic.
		overrides, invalid := change(nil)
		if invalid == nil {
			_, invalid = topicconfig.Parse(overrides)
		}
		return cmp.Or(broker.CheckTopicName(asked.name), invalid, err)
	default:
		return err
	}
}

func configChanges(configs []askedConfig) ([]topicconfig.Change, error) {
	changes := make([]topicconfig.Change, 0, len(configs))
	for _, asked := range distinct(configs, func(c askedConfig) string { return c.Name }) {
		change := topicconfig.Change{Op: topicconfig.Op(asked.item.Op), Name: asked.key}
		switch {
		case asked.repeated:
			return nil, refuse(kerr.InvalidRequest, "the request names config %.100q more than once", asked.key)
		case asked.item.Value != nil:
			change.Value = *asked.item.Value
		case change.Op != topicconfig.Delete:
			return nil, refuse(kerr.InvalidRequest, "topic config %.100q is null", asked.key)
		}
		changes = append(changes, change)
	}
	return changes, nil
}
