package state

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/picokafka/picokafka/storage/catalog"
)

// drawTxnCommand returns a command on one of two transactional ids, which mostly fits its state.
func drawTxnCommand(t *rapid.T, v *View) Command {
	id := fmt.Sprint("t", rapid.IntRange(1, 2).Draw(t, "transactional id"))
	txn := v.Txn(id)
	if txn == nil {
		return InitTxn{ID: id, From: NoProducer, To: Producer{ID: 7}, Previous: NoProducer, TimeoutMs: 5}
	}
	stream := catalog.StreamID(rapid.IntRange(1, 4).Draw(t, "stream"))
	next := Producer{ID: 7, Epoch: txn.Producer.Epoch + 1}
	switch rapid.IntRange(0, 8).Draw(t, "transaction command") {
	case 0, 1, 2:
		return AddToTxn{Txn: txn.Ref(), Partitions: []TxnPartition{{Stream: stream + 1}, {Stream: stream}}}
	case 3, 4:
		return EndTxn{Txn: txn.Ref(), Commit: rapid.Bool().Draw(t, "commit"), Marker: next, To: next, Previous: txn.Producer}
	case 5, 6:
		return MarkTxn{ID: id, Marker: txn.Marker, Number: txn.Number, Streams: []catalog.StreamID{stream, stream + 1}}
	case 7:
		return InitTxn{ID: id, From: txn.Producer, To: next, Previous: NoProducer, TimeoutMs: 9}
	default:
		return ForgetTxn{ID: id, Updated: txn.Updated}
	}
}

func checkTxns(t *rapid.T, v *View) {
	var usage TxnUsage
	queued := slices.Concat(slices.Collect(v.EndingTxns()), slices.Collect(v.OngoingTxns()), slices.Collect(v.IdleTxns()))
	for id, txn := range v.Txns() {
		usage = TxnUsage{usage.IDs + 1, usage.IDBytes + len(id), usage.Partitions + len(txn.Partitions)}
		switch {
		case !slices.Contains(queued, txn):
			t.Fatalf("%+v is in no queue", txn)
		case txn.Phase.Idle() != (len(txn.Partitions) == 0) || !slices.IsSortedFunc(txn.Partitions, byStream):
			t.Fatalf("%+v has the wrong partitions", txn)
		case txn.Phase.Ending() && slices.ContainsFunc(txn.Partitions, v.isDeleted):
			t.Fatalf("%+v waits for a deleted stream", txn)
		}
	}
	if usage != v.TxnUsage() || len(queued) != usage.IDs {
		t.Fatalf("counted %+v and %d in queues, but the view says %+v", usage, len(queued), v.TxnUsage())
	}
}

func TestCommandsOfOneTransactionCannotTouchTheNext(t *testing.T) {
	m, producer := NewMachine(), Producer{ID: 7}
	apply := func(cmd Command) error {
		defer m.Publish()
		return m.Apply(Encode(catalog.Origin{Session: catalog.SessionID{Node: 1, Epoch: 1}}, cmd))
	}
	transaction := func(number uint64) []Command {
		ref := TxnRef{ID: "t", Producer: producer, Number: number}
		return []Command{
			AddToTxn{Txn: ref, Partitions: []TxnPartition{{Stream: 1}}},
			EndTxn{Txn: ref, Commit: true, Marker: producer, To: producer},
			MarkTxn{ID: "t", Marker: producer, Number: number, Streams: []catalog.StreamID{1}},
		}
	}
	start := []Command{Storage{catalog.Register{}}, Announce{Node: Node{ID: 1}, GroupPartitions: 1}, InitTxn{ID: "t", From: NoProducer, To: producer}}
	for _, cmd := range append(start, transaction(1)...) {
		if err := apply(cmd); err != nil {
			t.Fatal(err)
		}
	}
	for _, cmd := range transaction(2) {
		if err := apply(cmd); err != nil {
			t.Fatal(err)
		}
		for _, late := range transaction(1) {
			if err := apply(late); !errors.Is(err, catalog.ErrStale) {
				t.Errorf("after the next %T, a late %T gave %v", cmd, late, err)
			}
		}
	}
}
