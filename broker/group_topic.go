package broker

import (
	"context"
	"fmt"

	"github.com/picokafka/picokafka/broker/state"
)

// ReadableTopic is Topic, but also finds the internal topic of the groups. Use
// it only to describe, read or subscribe to a topic.
func (b *Broker) ReadableTopic(ctx context.Context, name string) (*Topic, error) {
	if name == state.GroupTopicName {
		return ifSeen(ctx, b.meta.view().GroupTopic())
	}
	return b.Topic(ctx, name)
}

// ReadableTopicByID is ReadableTopic by id.
func (b *Broker) ReadableTopicByID(ctx context.Context, id [16]byte) (*Topic, error) {
	if id == state.GroupTopicID {
		return ifSeen(ctx, b.meta.view().GroupTopic())
	}
	return b.TopicByID(ctx, id)
}

// CheckWritable refuses the internal topic, which clients may only read.
func CheckWritable(t *Topic) error {
	if t.IsInternal() {
		return fmt.Errorf("%w: %s is internal, and can only be read", ErrInvalidName, t.Name)
	}
	return nil
}

// ReadableTopics is KafkaTopics and then the internal topic of the groups.
func (b *Broker) ReadableTopics() []*Topic {
	return append(b.KafkaTopics(), b.meta.view().GroupTopic())
}
