package catalog

import (
	"slices"
	"testing"
)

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
