package groups

import (
	"context"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/groups/internal/consumer"
	"github.com/picokafka/picokafka/groups/internal/record"
)

// resolver looks up the topics of one request. It catches up on metadata before
// its first negative answer.
type resolver struct {
	host     host
	topics   consumer.Topics
	caughtUp bool
	err      error // of the catch-up
}

func (c *Coordinator) newResolver() *resolver {
	return &resolver{host: c.host, topics: c.host.topics()}
}

func (r *resolver) catchUp(ctx context.Context) error {
	if !r.caughtUp {
		if err := r.host.CatchUpOnce(ctx); err != nil {
			r.err = unavailable(err)
		}
		r.topics, r.caughtUp = r.host.topics(), true
	}
	return r.err
}

// partition finds a partition by its topic's id or, if that is zero, by name.
func (r *resolver) partition(ctx context.Context, tp TopicPartition, id [16]byte) (record.Partition, error) {
	key, err := r.known(tp, id)
	if err == nil {
		return key, nil
	}
	if err := r.catchUp(ctx); err != nil {
		return key, err
	}
	return r.known(tp, id)
}

func (r *resolver) known(tp TopicPartition, id [16]byte) (record.Partition, error) {
	var topic consumer.Topic
	var found bool
	if id == [16]byte{} {
		topic, found = r.topics.ByName(tp.Topic)
	} else {
		topic, found = r.topics.ByID(id)
	}
	switch {
	case !found:
		return record.Partition{}, broker.ErrNoTopic
	case tp.Partition < 0 || tp.Partition >= topic.Partitions:
		return record.Partition{}, broker.ErrNoPartition
	}
	return record.Partition{TopicID: topic.ID, Index: tp.Partition}, nil
}
