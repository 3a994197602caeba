package batch

import (
	"bytes"
	"errors"
	"hash/crc32"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/picokafka/picokafka/storage/codec"
)

func keepAll(Record) bool { return true }

// drawStored returns a batch as a stream holds it.
func drawStored(t *rapid.T, c compressor) Batch {
	k := draft(c, drawRecords(t))
	k.ProducerID = rapid.Int64Min(0).Draw(t, "producer")
	k.ProducerEpoch, k.FirstSequence = rapid.Int16Min(0).Draw(t, "epoch"), rapid.Int32Min(0).Draw(t, "sequence")
	b := must(Validate(wire(k), Rules{}))
	b.Place(rapid.Int64Range(0, 1<<60).Draw(t, "base"), 5)
	if rapid.Bool().Draw(t, "stamp") {
		b.StampAppendTime(testTime)
	}
	return b
}

// identity is the header without the fields that depend on which records stay.
func identity(t fataler, b Batch) kmsg.RecordBatch {
	t.Helper()
	var k kmsg.RecordBatch
	if err := k.ReadFrom(b); err != nil || int(k.Length) != len(b)-12 || uint32(k.CRC) != crc32.Checksum(b[21:], crc32.MakeTable(crc32.Castagnoli)) {
		t.Fatalf("wrong length or CRC in %+v, %v", k, err)
	}
	k.Length, k.CRC, k.FirstTimestamp, k.MaxTimestamp, k.NumRecords, k.Records = 0, 0, 0, 0, 0, nil
	k.Attributes &^= 0x47 // The codec and the delete horizon.
	return k
}

func wantRemainder(t fataler, b, original Batch, records []Record, horizon int64) {
	t.Helper()
	if got, want := identity(t, b), identity(t, original); !reflect.DeepEqual(got, want) {
		t.Fatalf("the header became %+v, from %+v", got, want)
	}
	wantRecords(t, b, records)
	wantCodec, maxTime := original.Codec(), int64(-1)
	if len(records) == 0 {
		wantCodec, horizon = None, 0
	}
	for _, r := range records {
		maxTime = max(maxTime, r.Time)
	}
	if int(b.Count()) != len(records) || b.Codec() != wantCodec || b.MaxTime() != maxTime || b.DeleteHorizon() != horizon {
		t.Fatalf("got count %d, codec %v, max time %d, horizon %d; want %d, %v, %d, %d",
			b.Count(), b.Codec(), b.MaxTime(), b.DeleteHorizon(), len(records), wantCodec, maxTime, horizon)
	}
	_, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: b.BaseOffset()},
		&kmsg.FetchResponseTopicPartition{RecordBatches: b}, kgo.DefaultDecompressor(), nil)
	if next != original.NextOffset() {
		t.Fatalf("franz-go goes on at %d, want %d", next, original.NextOffset())
	}
}

func TestRepeatedFilteringChangesNothingThatStays(t *testing.T) {
	for _, c := range everyCodec {
		t.Run(c.name, rapid.MakeCheck(func(t *rapid.T) {
			original := drawStored(t, c)
			wantRemainder(t, original.Emptied(), original, nil, 0)
			b, records, horizon := original, must(collect(original)), int64(0)
			for range 3 {
				var staying []Record
				for _, r := range records {
					if rapid.IntRange(0, 3).Draw(t, "fate") < 3 {
						staying = append(staying, r)
					}
				}
				newHorizon := rapid.OneOf(rapid.Just[int64](0), rapid.Int64Range(1, 1<<53)).Draw(t, "horizon")
				if newHorizon != 0 {
					horizon = newHorizon
				}
				before := bytes.Clone(b)
				filtered, err := b.Filter(func(r Record) bool {
					return slices.ContainsFunc(staying, func(s Record) bool { return s.Offset == r.Offset })
				}, newHorizon)
				if err != nil || !bytes.Equal(b, before) {
					t.Fatalf("Filter failed or changed its input: %v", err)
				}
				wantRemainder(t, filtered, original, staying, horizon)
				wantRemainder(t, filtered.Emptied(), original, nil, 0)
				b, records = filtered, staying
			}
		}))
	}
	wantBudgetsFree(t)
}

func TestFilterWritesManyBlocks(t *testing.T) {
	records := sample(10_000)
	for _, c := range everyCodec {
		b := Batch(wire(draft(c, records)))
		wantRemainder(t, must(b.Filter(func(r Record) bool { return r.Offset > 0 }, testTime)), b, records[1:], testTime)
	}
}

func TestABatchThatOutgrowsTheInflationLimitStaysReadable(t *testing.T) {
	records := []Record{{Time: testTime, Value: make([]byte, maxInflatedBytes-13)}}
	b := must(Validate(wire(draft(kgoSnappy, records)), Rules{}))
	got, err := collect(must(b.Filter(keepAll, 1<<52)))
	if err != nil || !reflect.DeepEqual(got, records) {
		t.Fatalf("got %d records, %v", len(got), err)
	}
}

func TestFilterDoesNotPassDamageOffAsAnEmptyBatch(t *testing.T) {
	k := draft(plain, sample(2))
	k.NumRecords++
	if b, err := Batch(wire(k)).Filter(keepAll, 0); b != nil || !errors.Is(err, codec.ErrCorrupt) {
		t.Fatalf("got %x, %v", b, err)
	}
}

func TestAClientCannotSetADeleteHorizon(t *testing.T) {
	k := draft(plain, sample(2))
	honest := Batch(wire(k))
	k.Attributes |= 0x40
	wantRemainder(t, must(Validate(wire(k), Rules{})), honest, sample(2), 0)
}
