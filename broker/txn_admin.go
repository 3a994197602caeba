package broker

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/picokafka/picokafka/broker/access"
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
	if err := cmp.Or(access.From(ctx).CheckTxn(id), checkTxnID(id)); err != nil {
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
	return t, byTopic(ctx, view, t.Partitions), nil
}

// byTopic leaves out the partitions of deleted topics, and of those that the caller may not see.
func byTopic(ctx context.Context, view *state.View, partitions []state.TxnPartition) (topics []TxnTopic) {
	positions := map[[16]byte]int{}
	for _, p := range partitions {
		topic := view.TopicByID(p.Topic)
		if p.Topic == state.GroupTopicID {
			topic = view.GroupTopic()
		}
		if topic == nil || !Sees(ctx, topic) {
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

// CoordinatedTxns yields, from the head of the log, the caller's transactional ids for
// which TransactionCoordinator names this node. Clients ask every node, and join the answers.
func (b *Broker) CoordinatedTxns(ctx context.Context) (iter.Seq[*state.Txn], error) {
	if err := b.catchUpForRequest(ctx); err != nil {
		return nil, err
	}
	view, nodes, caller := b.meta.view(), b.Nodes(), access.From(ctx)
	return func(yield func(*state.Txn) bool) {
		for id, t := range view.Txns() {
			if len(nodes) > 0 && coordinatorAmong(nodes, id).ID == b.NodeID() && caller.CheckTxn(id) == nil && !yield(t) {
				return
			}
		}
	}, nil
}

// Producers describes the producers that the partition remembers.
func (p Partition) Producers(ctx context.Context) ([]storage.Producer, error) {
	if err := Authorize(ctx, access.Read, p.topic); err != nil {
		return nil, err
	}
	return p.broker.engine.Producers(ctx, p.stream)
}

// AuthorizeAbort is the check that AbortTxn makes. It takes no transactional id, since it is for operators.
func AuthorizeAbort(ctx context.Context) error { return access.From(ctx).Check(access.UpdateNodeSlots) }

// AbortTxn is an operator's way to abort the transaction that a producer has
// open in the partition, if it has one. It is aborted in all its partitions.
func (p Partition) AbortTxn(ctx context.Context, producer state.Producer) error {
	if err := AuthorizeAbort(ctx); err != nil {
		return err
	}
	b := p.broker
	if err := b.catchUpForRequest(ctx); err != nil {
		return err
	}
	found := p.txnOf(producer.ID)
	if found == nil {
		return p.abortStray(ctx, producer)
	}
	_, err := b.changeTxn(ctx, found.ID, func(_ *state.View, t *state.Txn) (txnrules.Step, error) {
		return txnrules.Abort(t, producer, found.Number, b.meta.newProducerID)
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
	known, err := p.broker.engine.Producers(ctx, p.stream)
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
