package broker

import (
	"iter"

	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/storage/catalog"
)

// place is the partition that a stream is.
type place struct {
	topic     *Topic
	partition int32
}

// placesOf is for tools that start from a stream. A node never does, so the view has no such index.
func placesOf(view *state.View) map[catalog.StreamID]place {
	places := make(map[catalog.StreamID]place, view.Catalog.StreamCount())
	for t := range allTopics(view) {
		for i, id := range t.Streams() {
			places[id] = place{t, int32(i)}
		}
	}
	return places
}

// allTopics includes the internal one of the groups.
func allTopics(view *state.View) iter.Seq[*Topic] {
	return func(yield func(*Topic) bool) {
		if yield(view.GroupTopic()) {
			view.TopicsByPath("", "")(yield)
		}
	}
}
