//go:build !race

package batch

// Under the race detector pools drop items at random, and large buffers come
// from the heap, hence the build tag.

import (
	"errors"
	"runtime"
	"testing"
)

func TestInflationLimit(t *testing.T) {
	for _, c := range []compressor{framedSnappy, smallLZ4, kgoZstd, streamedZstd} {
		checkFaults(t, []fault{
			{c.name + " at the limit", withPayload(c.codec, inflatingTo(c, maxInflatedBytes)), nil},
			{c.name + " a byte over", withPayload(c.codec, inflatingTo(c, maxInflatedBytes+1)), ErrTooLarge},
		})
	}
}

func TestUnsizedBombsStayInTheirBuffer(t *testing.T) {
	for _, c := range []compressor{smallLZ4, streamedZstd} {
		raw := withPayload(c.codec, inflatingTo(c, 2*maxInflatedBytes))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Validate(raw, Rules{})
		runtime.ReadMemStats(&after)
		if grown := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, ErrTooLarge) || grown > maxInflatedBytes/8 {
			t.Errorf("%s: got %v after allocating %d bytes", c.name, err, grown)
		}
	}
}

func TestSteadyStateDoesNotAllocate(t *testing.T) {
	records := sample(200)
	for _, c := range append([]compressor{framedSnappy, smallLZ4, streamedZstd}, everyCodec...) {
		raw := wire(draft(c, records))
		var dst []byte
		var err error
		for name, run := range map[string]func(){
			"Validate": func() { err = validateOnly(raw) },
			"Each":     func() { err = visitAll(raw) },
			"Build":    func() { dst = Build(dst, testTime, records) },
		} {
			if got := testing.AllocsPerRun(20, run); got != 0 || err != nil {
				t.Errorf("%s of %s: %v allocations a batch, %v", name, c.name, got, err)
			}
		}
	}
}
