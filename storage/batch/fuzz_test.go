package batch

import (
	"reflect"
	"slices"
	"testing"
)

// FuzzValidate checks that whatever is accepted reads the same through Each and
// through franz-go. It seals each input, or hardly any would get past the CRC.
func FuzzValidate(f *testing.F) {
	for _, c := range everyCompressor {
		f.Add(wire(draft(c, sample(3))))
	}
	for _, tc := range slices.Concat(frameFaults(), headerFaults(), recordFaults(), codecFaults()) {
		if len(tc.raw) < 1<<10 {
			f.Add(tc.raw)
		}
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		defer wantBudgetsFree(t)
		raw := Batch(slices.Clone(input))
		_, err := Validate(raw, Rules{})
		_ = classOf(t, err)
		if len(raw) < HeaderSize {
			return
		}
		raw.Place(0, 0)
		raw.putInt32(lengthAt, int32(len(raw)-leaderEpochAt))
		raw.seal()
		_, _ = collect(raw) // Even of what is refused, it must not panic.
		if _, err = Validate(raw, Rules{}); classOf(t, err) != nil {
			return
		}
		ours, readErr := collect(raw)
		theirs, err := consume(raw)
		if err != nil || readErr != nil || len(ours) != int(raw.Count()) || len(theirs) != len(ours) {
			t.Fatalf("of %d records, Each read %d (%v) and franz-go %d (%v)", raw.Count(), len(ours), readErr, len(theirs), err)
		}
		for i := range ours {
			if ours[i].Time > raw.MaxTime() {
				t.Fatalf("record %d is later than the batch's max time", i)
			}
			theirs[i].Time = ours[i].Time // franz-go's overflows after the year 2262.
		}
		if !reflect.DeepEqual(ours, theirs) {
			t.Fatalf("Each read %+v; franz-go read %+v", ours, theirs)
		}
	})
}
