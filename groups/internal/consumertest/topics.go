// Package consumertest has stand-ins for tests of consumer groups.
package consumertest

import (
	"encoding/binary"
	"iter"
	"slices"
	"sync/atomic"

	"github.com/picokafka/picokafka/groups/internal/consumer"
)

// Topics is a consumer.Topics, oldest first. Its methods leave it unchanged.
type Topics []consumer.Topic

var serials atomic.Uint64

// With returns the topics with one added, or with its number of partitions changed.
func (ts Topics) With(name string, partitions int32) Topics {
	if i := slices.IndexFunc(ts, func(t consumer.Topic) bool { return t.Name == name }); i >= 0 {
		ts = slices.Clone(ts)
		ts[i].Partitions = partitions
		return ts
	}
	topic := consumer.Topic{Name: name, Path: "/" + name, Partitions: partitions, Serial: serials.Add(1)}
	binary.BigEndian.PutUint64(topic.ID[:], topic.Serial)
	return append(slices.Clip(ts), topic)
}

// Without returns the topics with one deleted.
func (ts Topics) Without(name string) Topics {
	return slices.DeleteFunc(slices.Clone(ts), func(t consumer.Topic) bool { return t.Name == name })
}

// ByName implements consumer.Topics.
func (ts Topics) ByName(name string) (consumer.Topic, bool) {
	return ts.find(func(t consumer.Topic) bool { return t.Name == name })
}

// ByID implements consumer.Topics.
func (ts Topics) ByID(id [16]byte) (consumer.Topic, bool) {
	return ts.find(func(t consumer.Topic) bool { return t.ID == id })
}

// Since implements consumer.Topics.
func (ts Topics) Since(serial uint64) iter.Seq[consumer.Topic] {
	return slices.Values(slices.DeleteFunc(slices.Clone(ts), func(t consumer.Topic) bool { return t.Serial < serial }))
}

// Renames implements consumer.Topics. These topics keep their names.
func (ts Topics) Renames() uint64 { return 0 }

func (ts Topics) find(match func(consumer.Topic) bool) (consumer.Topic, bool) {
	if i := slices.IndexFunc(ts, match); i >= 0 {
		return ts[i], true
	}
	return consumer.Topic{}, false
}
