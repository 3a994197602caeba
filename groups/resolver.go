package groups

import (
	"context"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/access"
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
// It is for changing the partition's offset, which needs the right to read it.
func (r *resolver) partition(ctx context.Context, tp TopicPartition, id [16]byte) (record.Partition, error) {
	key, err := r.known(ctx, tp, id, access.Read)
	if err == nil {
		return key, nil
	}
	if err := r.catchUp(ctx); err != nil {
		return key, err
	}
	return r.known(ctx, tp, id, access.Read)
}

// known needs any one of ops on the topic, or only sight of it if there are none.
func (r *resolver) known(ctx context.Context, tp TopicPartition, id [16]byte, ops access.Ops) (record.Partition, error) {
	var topic consumer.Topic
	var found bool
	if id == [16]byte{} {
		topic, found = r.topics.ByName(tp.Topic)
	} else {
		topic, found = r.topics.ByID(id)
	}
	switch p := access.From(ctx); {
	case found && !sees(ctx, topic), !found && id == [16]byte{} && !p.SeesName(tp.Topic):
		return record.Partition{}, errHiddenTopic
	case !found:
		return record.Partition{}, broker.ErrNoTopic
	case ops != 0:
		if err := p.CheckStream(ops, topic.Path); err != nil {
			return record.Partition{}, err
		}
	}
	if tp.Partition < 0 || tp.Partition >= topic.Partitions {
		return record.Partition{}, broker.ErrNoPartition
	}
	return record.Partition{TopicID: topic.ID, Index: tp.Partition}, nil
}
