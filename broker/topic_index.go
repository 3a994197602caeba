package broker

import (
	"context"
	"iter"

	"github.com/picokafka/picokafka/broker/state"
)

// TopicIndex is the topics that Kafka clients can read, as this node knew them
// at one moment. It never catches up, so it suits those who will look again.
type TopicIndex struct{ view *state.View }

// TopicIndex returns the topics as they are now.
func (b *Broker) TopicIndex() TopicIndex { return TopicIndex{b.meta.view()} }

// ByName returns nil if there is no such topic.
func (x TopicIndex) ByName(name string) *Topic {
	if name == state.GroupTopicName {
		return x.view.GroupTopic()
	}
	return x.view.TopicByName(name)
}

// ByID returns nil if there is no such topic.
func (x TopicIndex) ByID(id [16]byte) *Topic {
	if id == state.GroupTopicID {
		return x.view.GroupTopic()
	}
	return x.view.TopicByID(id)
}

// Since yields the topics whose Serial is at least serial, oldest first.
func (x TopicIndex) Since(serial uint64) iter.Seq[*Topic] {
	return func(yield func(*Topic) bool) {
		// The groups' topic is made with the cluster, before any other.
		if t := x.view.GroupTopic(); t.Serial() < serial || yield(t) {
			x.view.TopicsSince(serial)(yield)
		}
	}
}

// Renames rises whenever a topic's name changes.
func (x TopicIndex) Renames() uint64 { return x.view.Renames() }

// CatchUpOnce is CatchUp, but under ForRequest all calls share one.
func (b *Broker) CatchUpOnce(ctx context.Context) error { return b.catchUpForRequest(ctx) }
