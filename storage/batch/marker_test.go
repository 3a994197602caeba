package batch

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/storage/codec"
)

func TestMarkers(t *testing.T) {
	for _, tc := range []struct {
		name    string
		commit  bool
		first   int64
		aborted bool
		size    int
		key     []byte
	}{
		{"commit", true, 5, false, 78, []byte{0, 0, 0, 1}},
		{"abort of nothing", false, -1, false, 78, []byte{0, 0, 0, 0}},
		{"abort from the start", false, 0, true, 93, []byte{0, 0, 0, 0}},
		{"abort far on", false, math.MaxInt64 - 9, true, 93, []byte{0, 0, 0, 0}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			built := BuildMarker(Marker{ProducerID: 7, Epoch: 3, Commit: tc.commit}, 1000, tc.first)
			built.Place(math.MaxInt64-1, 0)
			var wire kmsg.RecordBatch
			var record kmsg.Record
			if err := errors.Join(wire.ReadFrom(built), record.ReadFrom(built[HeaderSize:])); err != nil {
				t.Fatal(err)
			}
			if len(built) != tc.size || wire.Attributes != 0x30 || wire.ProducerID != 7 || wire.ProducerEpoch != 3 || wire.FirstSequence != -1 ||
				!bytes.Equal(record.Key, tc.key) || !bytes.Equal(record.Value, make([]byte, 6)) {
				t.Errorf("%d bytes: %+v with %+v", len(built), wire, record)
			}
			withHorizon, err := built.Filter(keepAll, 5000)
			if err != nil {
				t.Fatal(err)
			}
			for _, b := range []Batch{built, withHorizon} {
				if commit, err := b.Marker(); commit != tc.commit || err != nil {
					t.Errorf("Marker() = %v, %v", commit, err)
				}
				want := Aborted{ProducerID: 7, FirstOffset: tc.first, LastOffset: math.MaxInt64 - 1}
				if got, ok := b.Aborts(); ok != tc.aborted || ok && got != want {
					t.Errorf("Aborts() = %+v, %v", got, ok)
				}
			}
			if empty := built.Emptied(); empty.IsControl() || empty.IsTransactional() || empty.ProducerID() != -1 {
				t.Errorf("emptied, it is still a marker: % x", empty)
			}
		})
	}
}

func TestRecordThatLooksLikeAMarkerIsNone(t *testing.T) {
	b := Build(nil, 0, []Record{{Key: make([]byte, 4), Headers: []Header{{Name: []byte("first"), Value: make([]byte, 8)}}}})
	b.Enlist(7, 0)
	if _, err := b.Marker(); !errors.Is(err, codec.ErrCorrupt) {
		t.Errorf("Marker() gave %v", err)
	}
	if _, ok := b.Aborts(); ok {
		t.Error("it aborts a transaction")
	}
}

func TestAllYieldsBatchesUpToDamage(t *testing.T) {
	at := func(offset int64) []byte {
		b := Build(nil, 0, []Record{{}})
		b.Place(offset, 0)
		return b
	}
	var offsets []int64
	var failure error
	for b, err := range All(slices.Concat(at(0), at(1)), nil, slices.Concat(at(2), at(3)[:62]), at(4)) {
		if failure = err; err == nil {
			offsets = append(offsets, b.BaseOffset())
		}
	}
	if !slices.Equal(offsets, []int64{0, 1, 2}) || !errors.Is(failure, codec.ErrCorrupt) || errors.Is(failure, ErrCorrupt) {
		t.Errorf("got %v and %v", offsets, failure)
	}
}
