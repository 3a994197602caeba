package state

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/tidwall/btree"

	"github.com/picokafka/picokafka/storage/catalog"
)

// Producer is a producer id at one of its epochs.
type Producer struct {
	ID    int64
	Epoch int16
}

// NoProducer is Kafka's way to name none.
var NoProducer = Producer{ID: -1, Epoch: -1}

// TxnPhase is how far a transactional id's latest transaction has got.
type TxnPhase byte

// A transaction goes from TxnOngoing, by a decision, to TxnCommitting or
// TxnAborting, and is over once all its markers are reported.
const (
	TxnEmpty TxnPhase = iota // The producer has had none.
	TxnOngoing
	TxnCommitting
	TxnAborting
	TxnCommitted
	TxnAborted
)

// Ending reports whether markers are due.
func (p TxnPhase) Ending() bool { return p == TxnCommitting || p == TxnAborting }

// Idle reports whether the next transaction may begin.
func (p TxnPhase) Idle() bool { return p != TxnOngoing && !p.Ending() }

// TxnPartition is a stream in a transaction.
type TxnPartition struct {
	Stream catalog.StreamID
	Topic  [16]byte
}

// Txn is a transactional id and its latest transaction. It never changes.
type Txn struct {
	ID       string
	Producer Producer
	// Previous is who Producer was until a change that it may not have heard of, or NoProducer.
	Previous  Producer
	TimeoutMs int32
	Updated   int64

	// Number counts the id's transactions. With a producer it names one for good.
	Number  uint64
	Phase   TxnPhase
	Started int64    // -1 in TxnEmpty.
	Marker  Producer // What its markers carry, once it is decided.
	// Partitions are in order of stream. Once it is decided, they are those whose marker is due.
	Partitions []TxnPartition
}

// current is the number of the ongoing transaction, or else of the next.
func (t *Txn) current() uint64 {
	if t.Phase == TxnOngoing {
		return t.Number
	}
	return t.Number + 1
}

// Has reports whether the stream is among Partitions.
func (t *Txn) Has(stream catalog.StreamID) bool {
	_, found := slices.BinarySearchFunc(t.Partitions, TxnPartition{Stream: stream}, byStream)
	return found
}

func byStream(a, b TxnPartition) int { return cmp.Compare(a.Stream, b.Stream) }

// Deadline is when an ongoing transaction times out.
func (t *Txn) Deadline() int64 { return t.Started + int64(t.TimeoutMs) }

// A txnQueue is what a Txn waits for.
type txnQueue byte

const (
	awaitingMarkers txnQueue = iota
	awaitingTimeout
	awaitingExpiry
)

// place orders Txns so that whoever has work to do on some finds them side by side.
func (t *Txn) place() (queue txnQueue, at int64) {
	switch {
	case t.Phase.Ending():
		return awaitingMarkers, t.Updated
	case t.Phase == TxnOngoing:
		return awaitingTimeout, t.Deadline()
	default:
		return awaitingExpiry, t.Updated
	}
}

type queuedTxn struct {
	queue txnQueue
	at    int64
	txn   *Txn
}

func queued(t *Txn) queuedTxn {
	queue, at := t.place()
	return queuedTxn{queue, at, t}
}

// TxnUsage is what transactional ids take up.
type TxnUsage struct {
	IDs, IDBytes int
	Partitions   int // Of all transactions that are not over.
}

type txnTable struct {
	byID   *btree.Map[string, *Txn]
	queues *btree.BTreeG[queuedTxn]
	usage  TxnUsage
}

func newTxnTable() txnTable {
	less := func(a, b queuedTxn) bool {
		order := cmp.Or(cmp.Compare(a.queue, b.queue), cmp.Compare(a.at, b.at))
		return order < 0 || order == 0 && a.txn.ID < b.txn.ID
	}
	return txnTable{byID: new(btree.Map[string, *Txn]), queues: btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})}
}

func (x *txnTable) clone() txnTable {
	return txnTable{byID: x.byID.Copy(), queues: x.queues.Copy(), usage: x.usage}
}

// put adds t, or replaces an older version of it.
func (x *txnTable) put(t *Txn) {
	if old, replaced := x.byID.Set(t.ID, t); replaced {
		x.queues.Delete(queued(old))
		x.count(old, -1)
	}
	x.queues.Set(queued(t))
	x.count(t, 1)
}

func (x *txnTable) remove(t *Txn) {
	x.byID.Delete(t.ID)
	x.queues.Delete(queued(t))
	x.count(t, -1)
}

func (x *txnTable) count(t *Txn, sign int) {
	x.usage.IDs += sign
	x.usage.IDBytes += sign * len(t.ID)
	x.usage.Partitions += sign * len(t.Partitions)
}

func (x *txnTable) inQueue(queue txnQueue) iter.Seq[*Txn] {
	return func(yield func(*Txn) bool) {
		x.queues.Ascend(queuedTxn{queue: queue, at: math.MinInt64, txn: &Txn{}}, func(q queuedTxn) bool {
			return q.queue == queue && yield(q.txn)
		})
	}
}

// Txn returns nil if there is no such transactional id.
func (v *View) Txn(id string) *Txn {
	t, _ := v.txns.byID.Get(id)
	return t
}

// Txns yields every transactional id, in order.
func (v *View) Txns() iter.Seq2[string, *Txn] { return v.txns.byID.Scan }

// EndingTxns yields those whose markers are due, longest waiting first.
func (v *View) EndingTxns() iter.Seq[*Txn] { return v.txns.inQueue(awaitingMarkers) }

// OngoingTxns yields those that are not decided, in order of Deadline.
func (v *View) OngoingTxns() iter.Seq[*Txn] { return v.txns.inQueue(awaitingTimeout) }

// IdleTxns yields the rest, in order of Updated.
func (v *View) IdleTxns() iter.Seq[*Txn] { return v.txns.inQueue(awaitingExpiry) }

// TxnUsage returns what transactional ids take up.
func (v *View) TxnUsage() TxnUsage { return v.txns.usage }
