package broker

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/picokafka/picokafka/broker/internal/txnrules"
	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/storage/catalog"
)

const (
	txnExpiryInterval = time.Second
	// maxExpiring is how many aborts and expiries are proposed at a time, to share rows.
	maxExpiring = 256
)

// runTxnExpiry aborts transactions at their timeout, and forgets unused
// transactional ids, while this node runs maintenance. Their times are in the
// metadata, so a restart postpones nothing.
func (b *Broker) runTxnExpiry(ctx context.Context) {
	for range ticks(ctx, txnExpiryInterval) {
		if !b.Maintains() {
			continue
		}
		if err := b.expireTxns(ctx); err != nil && ctx.Err() == nil {
			b.logger.Warn("expiring transactions failed and will run again", "err", err)
		}
	}
}

func (b *Broker) expireTxns(ctx context.Context) error {
	view, now := b.meta.view(), b.Now().UnixMilli()
	proposals, ctx := errgroup.WithContext(ctx)
	proposals.SetLimit(maxExpiring)
	for t := range view.OngoingTxns() {
		if t.Deadline() >= now || ctx.Err() != nil {
			break
		}
		proposals.Go(func() error { return unlessStale(b.abortTimedOut(ctx, t)) })
	}
	for t := range view.IdleTxns() {
		if t.Updated+TxnIDExpiry.Milliseconds() >= now || ctx.Err() != nil {
			break
		}
		proposals.Go(func() error { return unlessStale(b.meta.propose(ctx, state.ForgetTxn{ID: t.ID, Updated: t.Updated})) })
	}
	return proposals.Wait()
}

func (b *Broker) abortTimedOut(ctx context.Context, t *state.Txn) error {
	step, err := txnrules.Fence(t, b.meta.newProducerID)
	if err == nil {
		err = b.meta.propose(ctx, step.Command)
	}
	if err == nil {
		b.logger.Info("aborted a transaction at its timeout", "transactional_id", t.ID, "timeout_ms", t.TimeoutMs)
	}
	return err
}

// unlessStale passes over a rejection that says that the producer got there first.
func unlessStale(err error) error {
	if errors.Is(err, catalog.ErrStale) {
		return nil
	}
	return err
}
