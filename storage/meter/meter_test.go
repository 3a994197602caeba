package meter

import (
	"testing"
	"time"
)

func TestABoundBelongsToItsBucket(t *testing.T) {
	var h Histogram
	for _, d := range []time.Duration{-time.Second, Bounds[0], Bounds[0] + 1, time.Hour} {
		h.Observe(d)
	}
	want := Durations{Seconds: 3600.0002}
	want.Counts[0], want.Counts[1], want.Counts[len(Bounds)] = 2, 1, 1
	if got := h.Read(); got != want || got.Count() != 4 {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}
