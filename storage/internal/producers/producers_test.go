package producers

import (
	"encoding/binary"
	"errors"
	"testing"

	"github.com/picokafka/picokafka/storage/batch"
)

func batchFrom(id int64, sequence int32, offset int64) batch.Batch {
	b := batch.Build(nil, 1, make([]batch.Record, 1))
	binary.BigEndian.PutUint64(b[43:], uint64(id))
	binary.BigEndian.PutUint16(b[51:], 0)
	binary.BigEndian.PutUint32(b[53:], uint32(sequence))
	b.Place(offset, 0)
	return b
}

func remembers(table *Table, id, now int64) bool {
	_, err := table.Check(batchFrom(id, 99, 0), now, false)
	return errors.Is(err, ErrOutOfOrder)
}

func TestProducerIsForgottenAfterADay(t *testing.T) {
	var table Table
	table.Record(batchFrom(1, 0, 0), 0)
	if !remembers(&table, 1, ExpiryMs) || remembers(&table, 1, ExpiryMs+1) {
		t.Fatal("the producer did not expire on time")
	}
	restored, err := Restore(table.Checkpoint(ExpiryMs + 1))
	if err != nil || len(restored.byID) != 0 {
		t.Fatalf("the checkpoint kept %d producers, %v", len(restored.byID), err)
	}
}

func TestStalestProducerMakesRoom(t *testing.T) {
	var table Table
	for id := range int64(MaxProducers) {
		table.Record(batchFrom(id, 0, id), 0)
	}
	table.Record(batchFrom(0, 1, MaxProducers), 0)
	table.Record(batchFrom(MaxProducers, 0, MaxProducers+1), 0)
	if len(table.byID) != MaxProducers || !remembers(&table, 0, 0) || remembers(&table, 1, 0) || !remembers(&table, 2, 0) {
		t.Fatalf("of %d producers, the wrong one went", len(table.byID))
	}
}

func transactional(id int64, epoch int16, sequence int32, offset int64) batch.Batch {
	b := batchFrom(id, sequence, offset)
	b.Enlist(id, epoch)
	return b
}

func markerAt(id int64, epoch int16, offset int64) batch.Batch {
	b := batch.BuildMarker(batch.Marker{ProducerID: id, Epoch: epoch, Commit: true}, 1, -1)
	b.Place(offset, 0)
	return b
}

func TestOpenTransactionOutlivesExpiryEvictionAndCheckpoints(t *testing.T) {
	var table Table
	table.Record(transactional(2, 0, 0, 0), 0)
	table.Record(transactional(1, 0, 0, 1), 0)
	for id := range int64(MaxProducers) {
		table.Record(batchFrom(10+id, 0, 2+id), 0)
	}
	table, err := Restore(table.Checkpoint(ExpiryMs + 1))
	if err != nil {
		t.Fatal(err)
	}
	for i, id := range []int64{2, 1} {
		if first, ok := table.FirstOpen(); !ok || first != int64(i) || table.OpenedAt(id) != first {
			t.Fatalf("the oldest open transaction is at %d, %v; want %d", first, ok, i)
		}
		table.Record(markerAt(id, 0, 20_000+int64(i)), ExpiryMs+1)
	}
	if first, ok := table.FirstOpen(); ok {
		t.Fatalf("a transaction is still open at %d", first)
	}
}

func TestChecksAroundTransactions(t *testing.T) {
	var table Table
	table.Record(transactional(1, 0, 0, 0), 0) // Stays open.
	table.Record(transactional(2, 0, 0, 1), 0)
	table.Record(markerAt(2, 0, 2), 0)
	table.Record(transactional(3, 0, 0, 3), 0)
	table.Record(markerAt(3, 1, 4), 0)
	for _, tc := range []struct {
		name     string
		b        batch.Batch
		fromZero bool
		want     error
	}{
		{"plain batch in a transaction", batchFrom(1, 1, 0), false, ErrInTransaction},
		{"plain batch after one", batchFrom(2, 1, 0), false, nil},
		{"no sequence", transactional(1, 0, -1, 0), true, nil},
		{"sequences go on past a marker", transactional(2, 0, 1, 0), false, nil},
		{"a marker's epoch fences", transactional(3, 0, 1, 0), false, ErrFenced},
		{"a marker's epoch restarts sequences", transactional(3, 1, 0, 0), false, nil},
		{"and they must restart", transactional(3, 1, 1, 0), false, ErrOutOfOrder},
		{"unknown, from anywhere", transactional(4, 0, 7, 0), false, nil},
		{"unknown, from zero", transactional(4, 0, 7, 0), true, ErrOutOfOrder},
	} {
		if original, err := table.Check(tc.b, 0, tc.fromZero); original != nil || !errors.Is(err, tc.want) {
			t.Errorf("%s: got %v, %v; want %v", tc.name, original, err, tc.want)
		}
	}
}

func TestOpenTransactionsAreLimited(t *testing.T) {
	var table Table
	for id := range int64(MaxOpen) {
		table.Record(transactional(id, 0, 0, id), 0)
	}
	_, another := table.Check(transactional(MaxOpen, 0, 0, 0), 0, false)
	_, goingOn := table.Check(transactional(0, 0, 1, 0), 0, false)
	if !errors.Is(another, ErrTooManyOpen) || goingOn != nil {
		t.Fatalf("another transaction got %v, and an open one %v", another, goingOn)
	}
}
