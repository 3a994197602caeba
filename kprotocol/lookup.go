package kprotocol

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/access"
)

// topicRef names a topic in a request, by one of its fields.
type topicRef struct {
	name  string
	named bool
	id    [16]byte
}

func newTopicRef(name *string, id [16]byte) topicRef {
	if name == nil {
		return topicRef{id: id}
	}
	return topicRef{name: *name, named: true, id: id}
}

func (r topicRef) hasID() bool { return r.id != [16]byte{} }

type partitionRef struct {
	topic topicRef
	index int32
}

var errUnknownTopicID = refuse(kerr.UnknownTopicID, "no topic has this id")

// namedTopic is the result of looking a topic up, kept for each of its
// partitions in a request.
type namedTopic struct {
	topic *broker.Topic
	err   error
}

// topicByName, like topicByID, finds the internal topic too.
func (h *handler) topicByName(ctx context.Context, name string) namedTopic {
	topic, err := h.broker.ReadableTopic(ctx, name)
	return namedTopic{topic, err}
}

func (h *handler) topicByID(ctx context.Context, id [16]byte) (*broker.Topic, error) {
	topic, err := h.broker.ReadableTopicByID(ctx, id)
	if isGone(err) {
		return nil, errUnknownTopicID
	}
	return topic, err
}

func (h *handler) topicByRef(ctx context.Context, ref topicRef) namedTopic {
	if ref.named {
		return h.topicByName(ctx, ref.name)
	}
	topic, err := h.topicByID(ctx, ref.id)
	return namedTopic{topic, err}
}

// needing makes the broker's check early, before anything about a partition is told or loaded.
func (t namedTopic) needing(ctx context.Context, op access.Ops) namedTopic {
	if t.err == nil {
		t.err = broker.Authorize(ctx, op, t.topic)
	}
	return t
}

// writable refuses the internal topic.
func (t namedTopic) writable() namedTopic {
	if t.err == nil {
		t.err = broker.CheckWritable(t.topic)
	}
	return t
}

// blameName tells a topic that does not exist from one that never can.
func blameName(name string, err error) error {
	if isGone(err) {
		if illegal := broker.CheckTopicName(name); illegal != nil {
			return illegal
		}
	}
	return err
}

// noEpoch in a request skips the check of the leader epoch.
const noEpoch = -1

// ownPartition finds a partition of this node, and checks the client's idea of
// its leader epoch. The partition is valid with the errors that call for a hint.
func (h *handler) ownPartition(ctx context.Context, t namedTopic, index, clientEpoch int32) (broker.Partition, error) {
	if t.err != nil {
		return broker.Partition{}, t.err
	}
	return h.broker.OwnPartition(ctx, t.topic, index, clientEpoch)
}
