// Package txnrules holds Kafka's rules for transactions, as pure functions from
// a request and the state of its transactional id to a command for the log.
// They stay outside the commands, so that they can change without changing what
// an old log replays to.
//
// Invariants:
//   - A request from an older epoch changes nothing, unless it repeats the
//     request that ended that epoch.
//   - Whoever aborts a transaction other than its producer raises the epoch.
//   - A transaction begins only once the last has all its markers.
package txnrules

import (
	"errors"
	"fmt"
	"math"

	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/catalog"
)

// Reasons for refusing a request, besides storage.ErrProducerFenced.
var (
	ErrWrongProducer = errors.New("the producer id is not that of the transactional id")
	ErrState         = errors.New("the transaction's state does not allow this")
	ErrNotAdded      = errors.New("the partition is not in the producer's transaction")
	ErrBusy          = errors.New("the last transaction is still ending")
)

// lastEpoch is the highest that a producer is given. The one above it is for
// the markers that fence it.
const lastEpoch = math.MaxInt16 - 1

// NewID returns a producer id that no producer has had.
type NewID func() (int64, error)

// Step is what a request comes to in one state.
type Step struct {
	// Command is nil if nothing is to change.
	Command state.Command
	// Again says that Command only clears the way, and the request is then to be tried again.
	Again bool
	// Producer is the answer, once Command is applied.
	Producer state.Producer
}

// successor is the producer's next epoch, or a new id if it has no more.
func successor(p state.Producer, newID NewID) (state.Producer, error) {
	if p != state.NoProducer && p.Epoch < lastEpoch {
		return state.Producer{ID: p.ID, Epoch: p.Epoch + 1}, nil
	}
	id, err := newID()
	return state.Producer{ID: id}, err
}

func fenced(t *state.Txn, p state.Producer) error {
	return fmt.Errorf("%w: %q is at epoch %d, not %d", storage.ErrProducerFenced, t.ID, t.Producer.Epoch, p.Epoch)
}

// identify checks that p is the transactional id's producer. t is nil if there is no such id.
func identify(t *state.Txn, p state.Producer) error {
	switch {
	case t == nil:
		return fmt.Errorf("%w, which is unknown or has expired", ErrWrongProducer)
	case p == t.Producer:
		return nil
	case p.ID == t.Producer.ID || p.ID == t.Previous.ID && t.Previous != state.NoProducer:
		return fenced(t, p)
	default:
		return fmt.Errorf("%w %q", ErrWrongProducer, t.ID)
	}
}

// Init gives the transactional id to a new producer or, unless held is
// state.NoProducer, a fresh epoch to the one that holds it.
func Init(t *state.Txn, id string, held state.Producer, timeoutMs int32, newID NewID) (_ Step, err error) {
	cmd := state.InitTxn{ID: id, From: state.NoProducer, Previous: state.NoProducer, TimeoutMs: timeoutMs}
	isRetry := false
	if t != nil {
		isRetry = held != state.NoProducer && held == t.Previous && t.Phase != state.TxnOngoing
		switch {
		case held != state.NoProducer && held != t.Producer && !isRetry:
			return Step{}, fenced(t, held)
		case t.Phase.Ending():
			return Step{}, ErrBusy
		case t.Phase == state.TxnOngoing:
			// Only the holder may take up the epoch that this makes. A new producer
			// may have to come again, and the old must stay out meanwhile.
			step, err := endEpoch(t, false, held, newID)
			return Step{Command: step.Command, Again: true}, err
		}
		cmd.From, cmd.Previous = t.Producer, held
	}
	if cmd.To = cmd.From; !isRetry {
		cmd.To, err = successor(cmd.From, newID)
	}
	return Step{Command: cmd, Producer: cmd.To}, err
}

// Add puts partitions into the producer's transaction.
func Add(t *state.Txn, p state.Producer, partitions []state.TxnPartition) (Step, error) {
	if err := identify(t, p); err != nil {
		return Step{}, err
	}
	if t.Phase.Ending() {
		return Step{}, ErrBusy
	}
	cmd := state.AddToTxn{Txn: t.Ref()}
	for _, partition := range partitions {
		if !t.Has(partition.Stream) {
			cmd.Partitions = append(cmd.Partitions, partition)
		}
	}
	if len(cmd.Partitions) == 0 && t.Phase == state.TxnOngoing {
		return Step{}, nil
	}
	return Step{Command: cmd}, nil
}

// Admit says why the producer may not write to the stream now, if it may not.
func Admit(t *state.Txn, p state.Producer, stream catalog.StreamID) error {
	if err := identify(t, p); err != nil {
		return err
	}
	if t.Phase != state.TxnOngoing || !t.Has(stream) {
		return ErrNotAdded
	}
	return nil
}

// End decides the transaction of a producer that keeps its epoch from one to the next.
func End(t *state.Txn, p state.Producer, commit bool) (Step, error) {
	if err := identify(t, p); err != nil {
		return Step{}, err
	}
	if t.Phase != state.TxnOngoing {
		return repeat(t, commit)
	}
	return Step{Command: state.EndTxn{Txn: t.Ref(), Commit: commit, Marker: p, To: p, Previous: t.Previous}, Producer: p}, nil
}

// EndEpoch is End for a producer that gets a new epoch with each transaction, so
// that nothing it sent in one can reach the next. It may abort one that never began.
func EndEpoch(t *state.Txn, p state.Producer, commit bool, newID NewID) (Step, error) {
	if t != nil && p == t.Previous && p != state.NoProducer && t.Phase != state.TxnOngoing && t.Phase != state.TxnEmpty {
		return repeat(t, commit)
	}
	switch err := identify(t, p); {
	case err != nil:
		return Step{}, err
	case commit && t.Phase != state.TxnOngoing:
		return Step{}, fmt.Errorf("%w: %q has no transaction to commit", ErrState, t.ID)
	case t.Phase.Ending():
		return Step{}, ErrBusy
	}
	return endEpoch(t, commit, p, newID)
}

// Abort is Fence for an operator, who names the transaction by its producer and number.
func Abort(t *state.Txn, p state.Producer, number uint64, newID NewID) (Step, error) {
	switch {
	case t == nil || t.Number != number:
		return Step{}, fmt.Errorf("%w: the transaction has ended", ErrState)
	case t.Phase != state.TxnOngoing:
		return repeat(t, false)
	case p != t.Producer:
		return Step{}, fenced(t, p)
	}
	return Fence(t, newID)
}

// Fence aborts an ongoing transaction without its producer, which may then ask for the new epoch.
func Fence(t *state.Txn, newID NewID) (Step, error) { return endEpoch(t, false, t.Producer, newID) }

// endEpoch decides the transaction and raises the epoch. Only heir can learn the new one.
func endEpoch(t *state.Txn, commit bool, heir state.Producer, newID NewID) (Step, error) {
	next, err := successor(t.Producer, newID)
	marker := state.Producer{ID: t.Producer.ID, Epoch: t.Producer.Epoch + 1}
	return Step{Command: state.EndTxn{Txn: t.Ref(), Commit: commit, Marker: marker, To: next, Previous: heir}, Producer: next}, err
}

// repeat answers a request to end a transaction that is already decided.
func repeat(t *state.Txn, commit bool) (Step, error) {
	switch committed := t.Phase == state.TxnCommitting || t.Phase == state.TxnCommitted; {
	case t.Phase == state.TxnEmpty:
		return Step{}, fmt.Errorf("%w: %q has no transaction to end", ErrState, t.ID)
	case committed != commit:
		return Step{}, fmt.Errorf("%w: the transaction of %q has ended the other way", ErrState, t.ID)
	}
	return Step{Producer: t.Producer}, nil
}
