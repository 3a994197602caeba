package broker

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/picokafka/picokafka/broker/internal/txnrules"
	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/batch"
)

// TxnTopic is the partitions of one topic in a transaction.
type TxnTopic struct {
	Name       string
	Partitions []int32
}

// DescribeTxn returns a transactional id's state at the head of the log.
func (b *Broker) DescribeTxn(ctx context.Context, id string) (*state.Txn, []TxnTopic, error) {
	if err := checkTxnID(id); err != nil {
		return nil, nil, err
	}
	if err := b.catchUpForRequest(ctx); err != nil {
		return nil, nil, err
	}
	view := b.meta.view()
	t := view.Txn(id)
	if t == nil {
		return nil, nil, ErrNoTxnID
	}
	return t, byTopic(view, t.Partitions), nil
}

// byTopic leaves out the partitions of deleted topics.
func byTopic(view *state.View, partitions []state.TxnPartition) (topics []TxnTopic) {
	positions := map[[16]byte]int{}
	for _, p := range partitions {
		topic := view.TopicByID(p.Topic)
		if p.Topic == state.GroupTopicID {
			topic = view.GroupTopic()
		} else if topic == nil {
			continue
		}
		if _, seen := positions[p.Topic]; !seen {
			positions[p.Topic], topics = len(topics), append(topics, TxnTopic{Name: topic.Name})
		}
		index, _ := slices.BinarySearch(topic.Streams(), p.Stream)
		listed := &topics[positions[p.Topic]]
		listed.Partitions = append(listed.Partitions, int32(index))
	}
	return topics
}

// CoordinatedTxns yields, from the head of the log, the transactional ids for
// which TransactionCoordinator names this node. Clients ask every node, and join the answers.
func (b *Broker) CoordinatedTxns(ctx context.Context) (iter.Seq[*state.Txn], error) {
	if err := b.catchUpForRequest(ctx); err != nil {
		return nil, err
	}
	view, nodes := b.meta.view(), b.Nodes()
	return func(yield func(*state.Txn) bool) {
		for id, t := range view.Txns() {
			if len(nodes) > 0 && coordinatorAmong(nodes, id).ID == b.NodeID() && !yield(t) {
				return
			}
		}
	}, nil
}

// Producers describes the producers that the partition remembers.
func (p Partition) Producers(ctx context.Context) ([]storage.Producer, error) {
	return p.broker.engine.Producers(ctx, p.stream)
}

// AbortTxn is an operator's way to abort the transaction that a producer has
// open in the partition, if it has one. It is aborted in all its partitions.
func (p Partition) AbortTxn(ctx context.Context, producer state.Producer) error {
	b := p.broker
	if err := b.catchUpForRequest(ctx); err != nil {
		return err
	}
	found := p.txnOf(producer.ID)
	if found == nil {
		return p.abortStray(ctx, producer)
	}
	_, err := b.changeTxn(ctx, found.ID, func(_ *state.View, t *state.Txn) (txnrules.Step, error) {
		return txnrules.Abort(t, producer, found.Number, b.NewProducerID)
	})
	return err
}

// txnOf returns the producer's transaction that has yet to end in the partition, or nil.
func (p Partition) txnOf(producerID int64) *state.Txn {
	view := p.broker.meta.view()
	for t := range view.OngoingTxns() {
		if t.Producer.ID == producerID && t.Has(p.stream) {
			return t
		}
	}
	for t := range view.EndingTxns() {
		if t.Marker.ID == producerID && t.Has(p.stream) {
			return t
		}
	}
	return nil
}

// abortStray ends a transaction that only the partition knows of. There is one
// only if its marker was in a WAL that has been given up.
func (p Partition) abortStray(ctx context.Context, producer state.Producer) error {
	known, err := p.Producers(ctx)
	i := slices.IndexFunc(known, func(k storage.Producer) bool { return k.ID == producer.ID && k.OpenedAt >= 0 })
	switch {
	case err != nil || i < 0:
		return err
	case known[i].Epoch != producer.Epoch:
		return fmt.Errorf("%w: the transaction is of epoch %d", storage.ErrProducerFenced, known[i].Epoch)
	}
	ack, err := p.broker.appendMarker(ctx, p.stream, batch.Marker{ProducerID: producer.ID, Epoch: producer.Epoch}, func() error {
		if p.txnOf(producer.ID) != nil {
			return ErrTxnBusy
		}
		return nil
	})
	if err != nil {
		return err
	}
	return ack.Wait(ctx)
}
