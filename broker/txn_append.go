package broker

import (
	"cmp"
	"context"
	"fmt"

	"github.com/picokafka/picokafka/broker/internal/txnrules"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/batch"
)

// AppendFrom is Append for a producer that has a transactional id. If that adds
// implicitly, it may wait for a metadata write, which AddToTxn lets many
// partitions share beforehand.
func (p Partition) AppendFrom(ctx context.Context, from TxnProducer, c Checked) (storage.Ack, error) {
	b := c.batch
	switch {
	case c.err != nil || !b.IsTransactional():
		return p.Append(ctx, c)
	case from.ID != b.ProducerID():
		return storage.Ack{}, fmt.Errorf("%w: one request has batches of producers %d and %d", ErrWrongProducer, from.ID, b.ProducerID())
	}
	from.Epoch = b.ProducerEpoch()
	return p.appendInTxn(ctx, from, b, storage.AppendOptions{Epoch: p.epoch, Stamp: c.stamp})
}

// AppendTxnRecords is AppendRecords inside the producer's transaction.
func (p Partition) AppendTxnRecords(ctx context.Context, from TxnProducer, records []batch.Record) (storage.Ack, error) {
	return p.appendBuilt(ctx, records, func(b batch.Batch, options storage.AppendOptions) (storage.Ack, error) {
		b.Enlist(from.ID, from.Epoch)
		return p.appendInTxn(ctx, from, b, options)
	})
}

// appendInTxn checks the transaction under the stream's lock. A marker takes
// that lock too, after the view has shown the decision, so no batch can follow
// its marker and stay open for ever.
func (p Partition) appendInTxn(ctx context.Context, from TxnProducer, b batch.Batch, options storage.AppendOptions) (storage.Ack, error) {
	if err := cmp.Or(from.Authorize(ctx), checkTxnID(from.TransactionalID)); err != nil {
		return storage.Ack{}, err
	}
	var refusal error
	options.FromZero = from.AddsImplicitly
	options.Admit = func() error {
		refusal = txnrules.Admit(p.broker.meta.view().Txn(from.TransactionalID), from.producer(), p.stream)
		return refusal
	}
	ack, err := p.enqueue(ctx, b, options)
	if refusal == nil {
		return ack, err
	}
	if from.AddsImplicitly {
		err = p.broker.AddToTxn(ctx, from, p)
	} else {
		err = p.broker.catchUpForRequest(ctx)
	}
	if err != nil {
		return storage.Ack{}, err
	}
	return p.enqueue(ctx, b, options)
}
