package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/google/uuid"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/broker/topicconfig"
	"github.com/picokafka/picokafka/storage/catalog"
)

const (
	// MaxPartitions is the most partitions that a topic can have.
	MaxPartitions     = state.MaxPartitions
	defaultMaxStreams = 10_000_000
)

// TopicSpec is a topic that a Kafka client asks for.
type TopicSpec struct {
	Name         string
	Partitions   int32 // -1 takes the default.
	Configs      map[string]string
	ValidateOnly bool
}

// CreateTopic creates a topic. With ValidateOnly it returns what the topic
// would be, but with no partitions and an id that is not kept.
func (b *Broker) CreateTopic(ctx context.Context, spec TopicSpec) (*Topic, error) {
	if err := access.From(ctx).CheckStream(access.Create, "/"+spec.Name); err != nil {
		return nil, err
	}
	if err := CheckTopicName(spec.Name); err != nil {
		return nil, err
	}
	config, invalid := topicconfig.Parse(spec.Configs)
	if spec.Partitions == -1 {
		spec.Partitions = b.settings.DefaultPartitions
	}
	cmd := state.CreateTopic{
		Topic:      Topic{Name: spec.Name, Path: "/" + spec.Name, ContentType: defaultContentType, Config: config},
		Partitions: spec.Partitions,
	}
	// As in Kafka, a topic that exists is told first, then a bad config, then a bad count.
	if err := b.checkCreate(ctx, cmd); errors.Is(err, ErrTopicExists) || invalid == nil && err != nil {
		return nil, err
	}
	if invalid != nil {
		return nil, invalid
	}
	if cmd.Topic.ID = newTopicID(); spec.ValidateOnly {
		return &cmd.Topic, nil
	}
	if err := b.meta.propose(ctx, cmd); err != nil {
		return nil, err
	}
	return b.created(cmd.Topic.ID)
}

func (b *Broker) checkCreate(ctx context.Context, cmd state.CreateTopic) error {
	view := b.meta.view()
	for _, holder := range []*Topic{view.TopicByPath(cmd.Topic.Path), view.TopicByName(cmd.Topic.Name)} {
		if holder != nil && b.isDue(holder) {
			if err := b.expire(ctx, holder); err != nil {
				return err
			}
		}
	}
	if err := b.precheck(ctx, cmd.Check); err != nil {
		return err
	}
	return cmp.Or(b.checkPartitions(0, cmd.Partitions), b.checkBinding(ctx, nil, cmd.Topic.Config))
}

// precheck spares the log a command that it would reject.
func (b *Broker) precheck(ctx context.Context, check func(*state.View) error) error {
	if check(b.meta.view()) == nil {
		return nil
	}
	if err := b.CatchUp(ctx); err != nil {
		return err
	}
	return check(b.meta.view())
}

func (b *Broker) checkPartitions(present, total int32) error {
	if total < 1 || total > MaxPartitions {
		return fmt.Errorf("%w: a topic has 1 to %d, not %d", ErrInvalidPartitions, MaxPartitions, total)
	}
	if b.meta.Catalog().StreamCount()-GroupPartitions+int(total-present) > b.settings.MaxStreams {
		return fmt.Errorf("%w: all topics together may have %d (--max-partitions)", ErrInvalidPartitions, b.settings.MaxStreams)
	}
	return nil
}

func (b *Broker) created(id [16]byte) (*Topic, error) {
	if t := b.meta.view().TopicByID(id); t != nil {
		return t, nil
	}
	return nil, fmt.Errorf("%w: it was deleted as soon as it was made", ErrNoTopic)
}

// newTopicID returns a UUID that starts with the time, so that new topics land side by side in
// their index. Nor does its base64 start with a dash, which Kafka's tools would take for an option.
func newTopicID() [16]byte { return uuid.Must(uuid.NewV7()) }

// DeleteTopic deletes a topic and its records. Its names are free at once.
func (b *Broker) DeleteTopic(ctx context.Context, t *Topic) error {
	if err := cmp.Or(Authorize(ctx, access.Delete, t), CheckWritable(t)); err != nil {
		return err
	}
	return b.meta.propose(ctx, state.DeleteTopic{ID: t.ID})
}

// AlterTopic replaces a topic's config overrides with what change makes of
// them. If someone else alters the topic meanwhile, change is called again.
func (b *Broker) AlterTopic(ctx context.Context, t *Topic, change func(*topicconfig.Config) (map[string]string, error), validateOnly bool) error {
	if err := cmp.Or(Authorize(ctx, access.Create, t), CheckWritable(t)); err != nil {
		return err
	}
	for {
		overrides, err := change(t.Config)
		if err != nil {
			return err
		}
		config, err := topicconfig.Parse(overrides)
		if err == nil {
			err = b.checkBinding(ctx, t.Config, config)
		}
		if err != nil || validateOnly {
			return err
		}
		err = b.meta.propose(ctx, state.SetConfig{ID: t.ID, Old: t.Config, New: config})
		if err == nil && config.Binding() != t.Config.Binding() {
			return b.awaitOwners(ctx, t.ID)
		}
		if !errors.Is(err, catalog.ErrStale) {
			return err
		}
		if t, err = b.TopicByID(ctx, t.ID); err != nil {
			return err
		}
	}
}

// GrowTopic adds partitions to a topic, up to total.
func (b *Broker) GrowTopic(ctx context.Context, t *Topic, total int32, validateOnly bool) error {
	if err := cmp.Or(Authorize(ctx, access.Create, t), CheckWritable(t)); err != nil {
		return err
	}
	cmd := state.GrowTopic{ID: t.ID, Total: total}
	if err := cmp.Or(b.precheck(ctx, cmd.Check), b.checkPartitions(t.Partitions(), total)); err != nil || validateOnly {
		return err
	}
	return b.meta.propose(ctx, cmd)
}
