package state

import (
	"fmt"
	"maps"
	"slices"

	"github.com/picokafka/picokafka/broker/topicconfig"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
)

// Command is a change to the state.
type Command interface {
	encode(e *codec.Encoder)
	apply(v *View, from catalog.Origin) error
}

// Storage is a command of the engine's.
type Storage struct{ Command catalog.Command }

func (s Storage) apply(v *View, from catalog.Origin) error { return v.Catalog.Apply(from, s.Command) }

// CreateTopic adds a topic and its streams.
type CreateTopic struct {
	Topic      Topic // Its exported fields.
	Partitions int32
	// NameIfFree makes do without the Kafka name if another topic has it.
	NameIfFree bool
	Expiry     Expiry
	Seed       catalog.Seed // For each partition. One with records is for a topic of one.
}

// Check returns the rejection that the command would meet in v.
func (c CreateTopic) Check(v *View) error {
	if other := v.TopicByName(c.Topic.Name); other != nil && !c.NameIfFree {
		return fmt.Errorf("%w: a stream has the Kafka name %q", ErrTopicExists, other.Name)
	}
	if other := v.TopicByPath(c.Topic.Path); other != nil {
		return fmt.Errorf("%w: there is a stream %q", ErrTopicExists, other.Path)
	}
	if v.IsGone(c.Topic.Path) {
		return fmt.Errorf("%w: the stream %q is deleted, and still has forks", ErrTopicExists, c.Topic.Path)
	}
	if v.TopicByID(c.Topic.ID) != nil {
		return fmt.Errorf("%w: its id is taken", ErrTopicExists)
	}
	return v.Catalog.CheckSeed(c.Seed)
}

func (c CreateTopic) apply(v *View, from catalog.Origin) error {
	if err := c.Check(v); err != nil {
		return err
	}
	t := c.Topic
	if v.TopicByName(t.Name) != nil {
		t.Name = ""
	}
	t.derived, t.streams = c.NameIfFree, v.createStreams(c.Partitions, from.Session.Node)
	for _, id := range t.streams {
		v.Catalog.Sow(from, id, c.Seed)
	}
	if c.Expiry.Kind != NoExpiry {
		t.life = &life{c.Expiry, c.Expiry.deadlineFrom(from.Time)}
	}
	v.put(&t)
	return nil
}

// SetName changes or clears the name by which Kafka knows a topic.
type SetName struct {
	ID   [16]byte
	Name string
}

func (s SetName) apply(v *View, _ catalog.Origin) error {
	found := v.TopicByID(s.ID)
	if found == nil {
		return ErrNoTopic
	}
	if other := v.TopicByName(s.Name); other != nil && other != found {
		return fmt.Errorf("%w: a stream has the Kafka name %q", ErrTopicExists, other.Name)
	}
	t := *found
	t.Name, t.derived = s.Name, false
	v.replace(found, &t)
	if t.Name != found.Name {
		v.renames++
	}
	return nil
}

// DeleteTopic removes a topic and its streams.
type DeleteTopic struct{ ID [16]byte }

func (d DeleteTopic) apply(v *View, from catalog.Origin) error {
	t := v.TopicByID(d.ID)
	if t == nil {
		return ErrNoTopic
	}
	v.delete(t, from.Time)
	return nil
}

// SetConfig replaces a topic's config, if that is still Old.
type SetConfig struct {
	ID       [16]byte
	Old, New *topicconfig.Config
}

func (s SetConfig) apply(v *View, _ catalog.Origin) error {
	found := v.TopicByID(s.ID)
	if found == nil {
		return ErrNoTopic
	}
	if !maps.Equal(found.Config.Overrides(), s.Old.Overrides()) {
		return fmt.Errorf("the config of %q has changed: %w", found.Path, catalog.ErrStale)
	}
	t := *found
	t.Config = s.New
	v.replace(found, &t)
	return nil
}

// GrowTopic adds partitions to a topic, up to Total.
type GrowTopic struct {
	ID    [16]byte
	Total int32
}

// Check returns the rejection that the command would meet in v.
func (g GrowTopic) Check(v *View) error {
	t := v.TopicByID(g.ID)
	if t == nil {
		return ErrNoTopic
	}
	if g.Total <= t.Partitions() {
		return fmt.Errorf("%w: the topic has %d, so %d would add none", ErrInvalidPartitions, t.Partitions(), g.Total)
	}
	return nil
}

func (g GrowTopic) apply(v *View, from catalog.Origin) error {
	if err := g.Check(v); err != nil {
		return err
	}
	t := *v.TopicByID(g.ID)
	t.streams = slices.Concat(t.streams, v.createStreams(g.Total-t.Partitions(), from.Session.Node))
	v.put(&t)
	return nil
}
