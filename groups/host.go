package groups

import (
	"context"
	"iter"
	"time"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/groups/internal/consumer"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/batch"
)

// host is what the coordinator needs of its broker.
type host interface {
	NodeID() int32
	Nodes() []broker.Node
	// Now is the cluster's clock, for times that are stored. Sessions run on
	// the node's own, which never jumps.
	Now() time.Time
	Changed() <-chan struct{}
	CatchUpOnce(ctx context.Context) error
	CatchUpOnOwners(ctx context.Context)
	// topics returns what the node knows now, without catching up.
	topics() consumer.Topics
	log(index int32) partitionLog
}

// partitionLog is one partition of the hidden topic. Its appends return the
// offset of the first record, and fail at any leader epoch but the one given.
type partitionLog interface {
	Leader() (node, epoch int32)
	Bounds() (storage.Bounds, error)
	Read(ctx context.Context, offset int64, limit storage.ReadLimit, into *storage.Records) (storage.Bounds, error)
	append(ctx context.Context, epoch int32, records []batch.Record) (int64, durability, error)
	appendFrom(ctx context.Context, epoch int32, producer broker.TxnProducer, records []batch.Record) (int64, durability, error)
}

// durability reports the outcome of an append, as storage.Ack does.
type durability interface {
	Done() <-chan struct{}
	Wait(ctx context.Context) error
}

type brokerHost struct{ *broker.Broker }

func (h brokerHost) topics() consumer.Topics      { return brokerTopics{h.TopicIndex()} }
func (h brokerHost) log(index int32) partitionLog { return brokerLog{h.GroupPartition(index)} }

type brokerLog struct{ broker.Partition }

func (l brokerLog) append(ctx context.Context, epoch int32, records []batch.Record) (int64, durability, error) {
	ack, err := l.AtEpoch(epoch).AppendRecords(ctx, records)
	return ack.BaseOffset, ack, err
}

func (l brokerLog) appendFrom(ctx context.Context, epoch int32, producer broker.TxnProducer, records []batch.Record) (int64, durability, error) {
	ack, err := l.AtEpoch(epoch).AppendTxnRecords(ctx, producer, records)
	return ack.BaseOffset, ack, err
}

type brokerTopics struct{ index broker.TopicIndex }

func (b brokerTopics) ByName(name string) (consumer.Topic, bool) {
	return outline(b.index.ByName(name))
}
func (b brokerTopics) ByID(id [16]byte) (consumer.Topic, bool) { return outline(b.index.ByID(id)) }

func (b brokerTopics) Renames() uint64 { return b.index.Renames() }

func (b brokerTopics) Since(serial uint64) iter.Seq[consumer.Topic] {
	return func(yield func(consumer.Topic) bool) {
		for t := range b.index.Since(serial) {
			if topic, ok := outline(t); ok && !yield(topic) {
				return
			}
		}
	}
}

func outline(t *broker.Topic) (consumer.Topic, bool) {
	if t == nil || t.Name == "" {
		return consumer.Topic{}, false
	}
	return consumer.Topic{ID: t.ID, Name: t.Name, Path: t.Path, Partitions: t.Partitions(), Serial: t.Serial()}, true
}
