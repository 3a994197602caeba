package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/broker/internal/txnrules"
	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/catalog"
)

// The limits that docs/limits.md states.
const (
	// DefaultMaxTxnTimeout is Kafka's.
	DefaultMaxTxnTimeout = 15 * time.Minute
	// TxnIDExpiry is how long an unused transactional id is remembered.
	TxnIDExpiry = 7 * 24 * time.Hour

	maxTxnIDBytes = 1024
	maxTxnIDs     = 1_000_000
	// maxAllTxnIDBytes limits all transactional ids together.
	maxAllTxnIDBytes = 128 << 20
	maxTxnPartitions = MaxPartitions
	// maxAllTxnPartitions limits all transactions that are not over, together.
	maxAllTxnPartitions = 4_000_000
	// maxTxnWait is how long a request waits for the last transaction's markers.
	maxTxnWait = time.Second
)

// Besides these, calls on transactions return storage.ErrProducerFenced.
var (
	// ErrInvalidTxnID refuses a transactional id that is empty or too long.
	ErrInvalidTxnID = errors.New("invalid transactional id")
	// ErrInvalidTxnTimeout refuses a timeout that is not positive, or is above Settings.MaxTxnTimeout.
	ErrInvalidTxnTimeout = errors.New("invalid transaction timeout")
	// ErrNoTxnID means that a transactional id to be described is unknown.
	ErrNoTxnID = errors.New("no such transactional id")
	// ErrWrongProducer refuses a producer id that the transactional id does not have.
	ErrWrongProducer = txnrules.ErrWrongProducer
	// ErrTxnState refuses to end a transaction that never began, or that ended the other way.
	ErrTxnState = txnrules.ErrState
	// ErrNotInTxn refuses a batch for a partition that is in no ongoing transaction of its producer.
	ErrNotInTxn = txnrules.ErrNotAdded
	// ErrTxnBusy means that the last transaction's markers are overdue. A retry may succeed.
	ErrTxnBusy = txnrules.ErrBusy
	// ErrTxnLimit refuses one transactional id, or one partition in a transaction, too many.
	ErrTxnLimit = errors.New("a limit on transactions is reached")
)

// TxnProducer is a transactional producer, as it names itself in a request.
type TxnProducer struct {
	TransactionalID string
	ID              int64
	Epoch           int16
	// AddsImplicitly marks the protocol of KIP-890 part 2: a write adds its
	// partition to the transaction, and each transaction has an epoch of its own.
	AddsImplicitly bool
}

func (p TxnProducer) producer() state.Producer { return state.Producer{ID: p.ID, Epoch: p.Epoch} }

// Authorize allows the caller to use the transactional id. The broker's calls make
// this check themselves. A front end makes it too where it comes before its own.
func (p TxnProducer) Authorize(ctx context.Context) error {
	return access.From(ctx).CheckTxn(p.TransactionalID)
}

func checkTxnID(id string) error {
	if id == "" || len(id) > maxTxnIDBytes {
		return fmt.Errorf("%w: it has %d bytes, and must have 1 to %d", ErrInvalidTxnID, len(id), maxTxnIDBytes)
	}
	return nil
}

func (b *Broker) checkTxnTimeout(timeout time.Duration) error {
	if most := b.settings.MaxTxnTimeout; timeout < time.Millisecond || timeout > most {
		return fmt.Errorf("%w: %v is not between 1ms and %v", ErrInvalidTxnTimeout, timeout, most)
	}
	return nil
}

// TransactionCoordinator names a node for a transactional id. That only spreads
// the load, since any node serves any id.
func (b *Broker) TransactionCoordinator(ctx context.Context, id string) (Node, error) {
	if err := access.From(ctx).CheckTxn(id); err != nil {
		return Node{}, err
	}
	nodes := b.Nodes()
	if len(nodes) == 0 {
		return Node{}, fmt.Errorf("%w: no node serves Kafka", storage.ErrUnavailable)
	}
	return coordinatorAmong(nodes, id), nil
}

func coordinatorAmong(nodes []Node, id string) Node {
	return nodes[crc32.ChecksumIEEE([]byte(id))%uint32(len(nodes))]
}

// InitIdempotent returns a new producer id for a client, which must be able to append somewhere.
func (b *Broker) InitIdempotent(ctx context.Context) (int64, error) {
	if err := access.From(ctx).Check(access.Append); err != nil {
		return -1, err
	}
	return b.meta.newProducerID()
}

// InitTxn gives a transactional id to a new producer, whose id and epoch are
// both -1, or a fresh epoch to the one that holds it. It aborts any transaction
// that is open.
func (b *Broker) InitTxn(ctx context.Context, from TxnProducer, timeout time.Duration) (state.Producer, error) {
	id := from.TransactionalID
	if err := cmp.Or(from.Authorize(ctx), checkTxnID(id), b.checkTxnTimeout(timeout)); err != nil {
		return state.NoProducer, err
	}
	return b.changeTxn(ctx, id, func(view *state.View, t *state.Txn) (txnrules.Step, error) {
		if err := checkRoomForID(view.TxnUsage(), id); t == nil && err != nil {
			return txnrules.Step{}, err
		}
		return txnrules.Init(t, id, from.producer(), int32(timeout.Milliseconds()), b.meta.newProducerID)
	})
}

func checkRoomForID(used state.TxnUsage, id string) error {
	if used.IDs >= maxTxnIDs || used.IDBytes+len(id) > maxAllTxnIDBytes {
		return fmt.Errorf("%w: there may be %d transactional ids, of %d bytes together", ErrTxnLimit, maxTxnIDs, maxAllTxnIDBytes)
	}
	return nil
}

// AddToTxn adds partitions to the producer's transaction, which begins with its
// first. It takes one metadata write, or none if they are all in it.
func (b *Broker) AddToTxn(ctx context.Context, from TxnProducer, parts ...Partition) error {
	if err := from.Authorize(ctx); err != nil {
		return err
	}
	partitions := make([]state.TxnPartition, len(parts))
	for i, p := range parts {
		if err := Authorize(ctx, access.Append, p.topic); err != nil {
			return err
		}
		if partitions[i] = (state.TxnPartition{Stream: p.stream, Topic: state.GroupTopicID}); p.topic != nil {
			partitions[i].Topic = p.topic.ID
		}
	}
	plan := func(view *state.View, t *state.Txn) (txnrules.Step, error) {
		step, err := txnrules.Add(t, from.producer(), partitions)
		if cmd, adds := step.Command.(state.AddToTxn); adds {
			err = checkRoomInTxn(view.TxnUsage(), len(t.Partitions), len(cmd.Partitions))
		}
		return step, err
	}
	// No catch-up is needed to find nothing to do: this epoch has no other transaction.
	if view := b.meta.view(); from.AddsImplicitly {
		if step, err := plan(view, view.Txn(from.TransactionalID)); len(parts) == 0 || err == nil && step.Command == nil {
			return nil
		}
	}
	_, err := b.changeTxn(ctx, from.TransactionalID, plan)
	return err
}

// AddGroupToTxn is AddToTxn for the partition of the hidden topic that holds a group.
func (b *Broker) AddGroupToTxn(ctx context.Context, from TxnProducer, groupID string, index int32) error {
	if err := cmp.Or(from.Authorize(ctx), access.From(ctx).CheckGroup(groupID)); err != nil {
		return err
	}
	return b.AddToTxn(ctx, from, b.GroupPartition(index))
}

func checkRoomInTxn(used state.TxnUsage, present, more int) error {
	if present+more > maxTxnPartitions || used.Partitions+more > maxAllTxnPartitions {
		return fmt.Errorf("%w: a transaction may have %d partitions, and all together %d", ErrTxnLimit, maxTxnPartitions, maxAllTxnPartitions)
	}
	return nil
}

// EndTxn commits or aborts the producer's transaction, and returns the id and
// epoch for its next. The decision is then durable, and the markers follow.
func (b *Broker) EndTxn(ctx context.Context, from TxnProducer, commit bool) (state.Producer, error) {
	if err := from.Authorize(ctx); err != nil {
		return state.NoProducer, err
	}
	return b.changeTxn(ctx, from.TransactionalID, func(_ *state.View, t *state.Txn) (txnrules.Step, error) {
		if from.AddsImplicitly {
			return txnrules.EndEpoch(t, from.producer(), commit, b.meta.newProducerID)
		}
		return txnrules.End(t, from.producer(), commit)
	})
}

// A txnPlan says what a request comes to, given its transactional id's state or nil.
type txnPlan func(*state.View, *state.Txn) (txnrules.Step, error)

// changeTxn carries out a plan. A command may be made from an old view, as the
// log rejects it then. Any other answer is given only after catching up.
func (b *Broker) changeTxn(ctx context.Context, id string, plan txnPlan) (state.Producer, error) {
	if err := checkTxnID(id); err != nil {
		return state.NoProducer, err
	}
	var overdue <-chan time.Time
	for caughtUp := false; ; {
		changed := b.Changed()
		view := b.meta.view()
		step, err := plan(view, view.Txn(id))
		switch {
		case errors.Is(err, ErrTxnBusy):
			if overdue == nil {
				overdue = time.After(maxTxnWait)
			}
			err = awaitMarkers(ctx, changed, overdue)
		case err == nil && step.Command != nil:
			if err = b.meta.propose(ctx, step.Command); err == nil && !step.Again {
				return step.Producer, nil
			}
		case !caughtUp:
			caughtUp, err = true, b.catchUpForRequest(ctx)
		case err == nil:
			return step.Producer, nil
		}
		if err != nil && !errors.Is(err, catalog.ErrStale) {
			return state.NoProducer, err
		}
	}
}

func awaitMarkers(ctx context.Context, changed <-chan struct{}, overdue <-chan time.Time) error {
	select {
	case <-changed:
		return nil
	case <-overdue:
	case <-ctx.Done():
	}
	return ErrTxnBusy
}
