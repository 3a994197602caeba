package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/broker/topicconfig"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/batch"
	"github.com/picokafka/picokafka/storage/catalog"
)

// streamConfig is that of a stream made over HTTP: it keeps its records, and
// takes what an HTTP request can carry.
var streamConfig = topicconfig.Stored(map[string]string{"retention.ms": "-1", "max.message.bytes": "67108864"})

// StreamSpec is a topic that an HTTP client asks for.
type StreamSpec struct {
	Path        string
	ContentType string
	KafkaName   string // Empty derives one from Path, if that is legal and free.
	Partitions  int32  // Zero means one.
	// RetentionMs and RetentionBytes are unlimited if zero.
	RetentionMs, RetentionBytes int64
	Expiry                      Expiry
	// Binding is that of a fork's parent, if it is empty.
	Binding topicconfig.Binding
	// Closed is not compared with a stream that exists, since only its owner knows.
	Closed bool
	// Records are the first of a stream of one partition, and there as soon as it is.
	Records []batch.Record
	// Fork, if set, gives the stream its parent's records before those. It also gives
	// its ContentType and Expiry, where they are empty.
	Fork *ForkSpec
}

// CreateStream creates a topic by its path, or returns the one that is there if
// its settings are equal. A fork is created by its parent's owner.
func (b *Broker) CreateStream(ctx context.Context, spec StreamSpec) (t *Topic, created bool, err error) {
	if err := spec.authorize(ctx); err != nil {
		return nil, false, err
	}
	cmd, err := spec.command()
	if err != nil {
		return nil, false, err
	}
	if err = b.checkCreate(ctx, cmd); err == nil {
		t, err = b.sow(ctx, cmd, spec)
	}
	if existing := b.meta.view().TopicByPath(spec.Path); existing != nil && errors.Is(err, ErrTopicExists) {
		if err = cmp.Or(compareSettings(cmd, existing), spec.Fork.compare(existing.Fork)); err == nil {
			return existing, false, nil
		}
	}
	return t, err == nil, err
}

func (spec StreamSpec) command() (cmd state.CreateTopic, err error) {
	if spec.Fork != nil {
		if spec, err = spec.inherit(); err != nil {
			return cmd, err
		}
	}
	cmd = state.CreateTopic{
		Topic:      Topic{Name: spec.KafkaName, Path: spec.Path, ContentType: cmp.Or(spec.ContentType, defaultContentType)},
		Partitions: cmp.Or(spec.Partitions, 1), Expiry: spec.Expiry, Seed: catalog.Seed{Closed: spec.Closed},
	}
	if err := cmp.Or(checkPath(spec.Path), checkContentType(spec.ContentType), checkExpiry(spec.Expiry)); err != nil {
		return cmd, err
	}
	if len(spec.Records) > 0 && cmd.Partitions != 1 {
		return cmd, fmt.Errorf("%w: a stream that is created with records has one", ErrInvalidPartitions)
	}
	if spec.KafkaName == "" {
		cmd.Topic.Name, cmd.NameIfFree = topicNameOf(spec.Path), true
	} else if err := CheckTopicName(spec.KafkaName); err != nil {
		return cmd, err
	}
	cmd.Topic.Config, err = spec.config()
	return cmd, err
}

func (spec StreamSpec) config() (*topicconfig.Config, error) {
	if spec.RetentionMs == 0 && spec.RetentionBytes == 0 && spec.Binding == (topicconfig.Binding{}) {
		return streamConfig, nil
	}
	overrides := maps.Clone(streamConfig.Overrides())
	for name, limit := range map[string]int64{"retention.ms": spec.RetentionMs, "retention.bytes": spec.RetentionBytes} {
		if limit != 0 {
			overrides[name] = strconv.FormatInt(limit, 10)
		}
	}
	if spec.Binding != (topicconfig.Binding{}) {
		overrides[topicconfig.Schema], overrides[topicconfig.SchemaValidate] = spec.Binding.Subject, strconv.FormatBool(spec.Binding.Validate)
	}
	return topicconfig.Parse(overrides)
}

func compareSettings(cmd state.CreateTopic, t *Topic) error {
	wanted, has := cmd.Topic.Config.Cleanup(), t.Config.Cleanup()
	switch {
	case !sameMediaType(cmd.Topic.ContentType, t.ContentType):
		return fmt.Errorf("%w with content type %q", ErrTopicExists, t.ContentType)
	case cmd.Partitions != t.Partitions():
		return fmt.Errorf("%w with %d partitions", ErrTopicExists, t.Partitions())
	case !cmd.NameIfFree && cmd.Topic.Name != t.Name:
		return fmt.Errorf("%w with the Kafka name %q", ErrTopicExists, t.Name)
	case cmd.Topic.Config.Binding() != t.Config.Binding():
		return fmt.Errorf("%w with the schema %q and validation %t", ErrTopicExists, t.Config.Binding().Subject, t.Config.Binding().Validate)
	case cmd.Expiry != t.Expiry():
		return fmt.Errorf("%w with another TTL or time of expiry", ErrTopicExists)
	case wanted.RetentionMs != has.RetentionMs || wanted.RetentionBytes != has.RetentionBytes:
		return fmt.Errorf("%w with retention.ms %d and retention.bytes %d", ErrTopicExists, has.RetentionMs, has.RetentionBytes)
	}
	return nil
}

// sow creates a topic together with its first records, if it has any.
func (b *Broker) sow(ctx context.Context, cmd state.CreateTopic, spec StreamSpec) (t *Topic, err error) {
	var birth storage.Birth
	var prefix []batch.Record
	if spec.Fork != nil {
		if birth, prefix, cmd.Topic.Fork, err = b.branch(ctx, *spec.Fork); err != nil {
			return nil, err
		}
	}
	if spec.Records, err = b.Transcode(ctx, &cmd.Topic, spec.Records, false); err != nil {
		return nil, err
	}
	for _, records := range [][]batch.Record{prefix, spec.Records} {
		if len(records) == 0 {
			continue
		}
		first, err := Partition{broker: b, topic: &cmd.Topic}.build(ctx, nil, records)
		if err != nil {
			return nil, err
		}
		birth.Batches = append(birth.Batches, first)
	}
	err = b.engine.Sow(ctx, birth, func(seed catalog.Seed) (err error) {
		seed.Closed = spec.Closed
		cmd.Seed = seed
		cmd.Topic.ID = newTopicID()
		return b.meta.propose(ctx, cmd)
	})
	if errors.Is(err, storage.ErrOutOfRange) {
		return nil, fmt.Errorf("%w: %w", ErrInvalidFork, err)
	} else if err != nil {
		return nil, err
	}
	return b.created(cmd.Topic.ID)
}

// RenameTopic sets the name by which Kafka knows a topic. An empty one hides it from Kafka.
func (b *Broker) RenameTopic(ctx context.Context, t *Topic, name string) error {
	if err := cmp.Or(Authorize(ctx, access.Create, t), access.From(ctx).CheckAlias(name), CheckWritable(t)); err != nil {
		return err
	}
	if err := CheckTopicName(name); name != "" && err != nil {
		return err
	}
	return b.meta.propose(ctx, state.SetName{ID: t.ID, Name: name})
}
