package catalog

import (
	"errors"
	"runtime"
	"slices"
	"testing"
)

// BenchmarkFirstFlush gives each of many streams an extent, and reports what the catalog then holds for each.
func BenchmarkFirstFlush(b *testing.B) {
	const streams = 100_000
	liveBytes := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	var c *Catalog
	before := liveBytes()
	b.ReportAllocs()
	for b.Loop() {
		c = New()
		flush, err := Flush{}, c.Apply(Origin{}, Register{})
		for range streams {
			flush.Object.Sections = append(flush.Object.Sections, Section{Extent: Extent{Stream: c.CreateStream(0), End: 1, Bytes: 1}})
		}
		c.Clone()
		if err := errors.Join(err, c.Apply(Origin{}, flush)); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric((liveBytes()-before)/streams, "B/stream")
	runtime.KeepAlive(c)
}

func TestPackedYieldsEachItemOnce(t *testing.T) {
	for _, n := range []int{0, 1, 2, 5, 2 * packingWindow, 2*packingWindow + 1, 5*packingWindow + 2} {
		sorted := make([]int, n)
		for i := range sorted {
			sorted[i] = i
		}
		got := slices.Collect(packed(slices.Values(sorted)))
		if n == 5 && !slices.Equal(got, []int{0, 2, 4, 1, 3}) {
			t.Errorf("five come as %v", got)
		}
		if slices.Sort(got); !slices.Equal(got, sorted) {
			t.Errorf("%d items came back as %d others", n, len(got))
		}
	}
}
