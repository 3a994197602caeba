package catalog

import "iter"

const (
	// packingWindow is many times what a node of a B-tree holds.
	packingWindow = 4096
	// extentDegree lets a node that was split fill up in one doubling of its slice. At the
	// default, its last item would double it again. BenchmarkFirstFlush shows the bytes.
	extentDegree = 31
)

// packed reorders sorted items for insertion: every other one, and then those between.
// In order they would leave each node of a B-tree half empty, at 100 MiB for a million.
func packed[T any](sorted iter.Seq[T]) iter.Seq[T] {
	return func(yield func(T) bool) {
		var between []T
		drain := func() bool {
			for _, item := range between {
				if !yield(item) {
					return false
				}
			}
			between = between[:0]
			return true
		}
		skip := true
		for item := range sorted {
			if skip = !skip; skip {
				between = append(between, item)
			} else if !yield(item) || len(between) >= packingWindow && !drain() {
				return
			}
		}
		drain()
	}
}
