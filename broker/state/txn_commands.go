package state

import (
	"fmt"
	"slices"

	"github.com/picokafka/picokafka/storage/catalog"
)

// These commands carry out what their proposer has decided by Kafka's rules.
// Each names the producer and the transaction that it was made for, and is
// rejected with catalog.ErrStale at any other, however late it arrives.

func staleTxn(id string) error {
	return fmt.Errorf("transactional id %q has changed: %w", id, catalog.ErrStale)
}

// InitTxn gives an idle or new transactional id to a producer.
type InitTxn struct {
	ID           string
	From         Producer // NoProducer for a new id.
	To, Previous Producer
	TimeoutMs    int32
}

func (c InitTxn) apply(v *View, from catalog.Origin) error {
	old := v.Txn(c.ID)
	if old == nil {
		old = &Txn{Producer: NoProducer}
	}
	if old.Producer != c.From || !old.Phase.Idle() {
		return staleTxn(c.ID)
	}
	v.txns.put(&Txn{
		ID: c.ID, Producer: c.To, Previous: c.Previous, TimeoutMs: c.TimeoutMs, Updated: from.Time,
		Number: old.Number, Started: -1, Marker: NoProducer,
	})
	return nil
}

// TxnRef names a transaction that is ongoing, or the next to begin.
type TxnRef struct {
	ID       string
	Producer Producer
	Number   uint64
}

// Ref names the transaction that current numbers.
func (t *Txn) Ref() TxnRef { return TxnRef{ID: t.ID, Producer: t.Producer, Number: t.current()} }

// ongoing returns a copy of the transaction, begun at now if it had not been.
func (r TxnRef) ongoing(v *View, now int64) (*Txn, error) {
	found := v.Txn(r.ID)
	if found == nil || found.Phase.Ending() || found.Ref() != r {
		return nil, staleTxn(r.ID)
	}
	t := *found
	if t.Phase.Idle() {
		t.Phase, t.Number, t.Started = TxnOngoing, r.Number, now
	}
	t.Updated = now
	return &t, nil
}

// AddToTxn adds partitions to a transaction, which begins with its first.
type AddToTxn struct {
	Txn        TxnRef
	Partitions []TxnPartition
}

func (c AddToTxn) apply(v *View, from catalog.Origin) error {
	t, err := c.Txn.ongoing(v, from.Time)
	if err != nil {
		return err
	}
	t.Partitions = slices.Concat(t.Partitions, c.Partitions)
	slices.SortFunc(t.Partitions, byStream)
	t.Partitions = slices.Compact(t.Partitions)
	v.txns.put(t)
	return nil
}

// EndTxn decides a transaction. Nothing can change the decision.
type EndTxn struct {
	Txn                  TxnRef
	Commit               bool
	Marker, To, Previous Producer
}

func (c EndTxn) apply(v *View, from catalog.Origin) error {
	t, err := c.Txn.ongoing(v, from.Time)
	if err != nil {
		return err
	}
	t.Phase, t.Marker, t.Producer, t.Previous = TxnAborting, c.Marker, c.To, c.Previous
	if c.Commit {
		t.Phase = TxnCommitting
	}
	v.settle(*t, from.Time, v.isDeleted)
	return nil
}

// MarkTxn reports that a decided transaction's markers are durable in some streams.
type MarkTxn struct {
	ID      string
	Marker  Producer
	Number  uint64
	Streams []catalog.StreamID // In order.
}

// Awaited returns the transaction, if it is still waiting for markers.
func (c MarkTxn) Awaited(v *View) *Txn {
	if t := v.Txn(c.ID); t != nil && t.Phase.Ending() && t.Marker == c.Marker && t.Number == c.Number {
		return t
	}
	return nil
}

func (c MarkTxn) apply(v *View, from catalog.Origin) error {
	t := c.Awaited(v)
	if t == nil {
		return staleTxn(c.ID)
	}
	v.settle(*t, from.Time, func(p TxnPartition) bool {
		_, marked := slices.BinarySearch(c.Streams, p.Stream)
		return marked
	})
	return nil
}

// settle stores a decided transaction without the partitions that are done.
func (v *View) settle(t Txn, now int64, done func(TxnPartition) bool) {
	if t.Partitions = slices.DeleteFunc(slices.Clone(t.Partitions), done); len(t.Partitions) == 0 {
		committed := t.Phase == TxnCommitting
		if t.Phase, t.Partitions, t.Updated = TxnAborted, nil, now; committed {
			t.Phase = TxnCommitted
		}
	}
	v.txns.put(&t)
}

func (v *View) isDeleted(p TxnPartition) bool {
	_, exists := v.Catalog.Stream(p.Stream)
	return !exists
}

// settleDeleted counts the deletion of streams as the report of their markers.
func (v *View) settleDeleted(now int64) {
	for _, t := range slices.Collect(v.EndingTxns()) {
		if slices.ContainsFunc(t.Partitions, v.isDeleted) {
			v.settle(*t, now, v.isDeleted)
		}
	}
}

// ForgetTxn drops a transactional id that has been idle since Updated.
type ForgetTxn struct {
	ID      string
	Updated int64
}

func (c ForgetTxn) apply(v *View, _ catalog.Origin) error {
	t := v.Txn(c.ID)
	if t == nil || !t.Phase.Idle() || t.Updated != c.Updated {
		return staleTxn(c.ID)
	}
	v.txns.remove(t)
	return nil
}
