// Package meter measures durations on paths that can afford neither a lock nor an allocation.
package meter

import (
	"sync/atomic"
	"time"
)

// Bounds are the inclusive upper ends of every histogram's buckets: from a fast
// disk's sync to a bucket in trouble. A last bucket takes the rest.
var Bounds = [...]time.Duration{
	100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second, 10 * time.Second, 30 * time.Second,
}

// Histogram is safe for concurrent use. Its zero value is empty.
type Histogram struct {
	counts [len(Bounds) + 1]atomic.Uint64
	// In microseconds: with thousands waiting at all times, nanoseconds would overflow in weeks.
	sum atomic.Uint64
}

// Observe counts one duration.
func (h *Histogram) Observe(d time.Duration) {
	bucket := 0
	for bucket < len(Bounds) && d > Bounds[bucket] {
		bucket++
	}
	h.counts[bucket].Add(1)
	h.sum.Add(uint64((max(d, 0) + time.Microsecond/2) / time.Microsecond))
}

// Durations is what a Histogram has counted.
type Durations struct {
	Counts  [len(Bounds) + 1]uint64 // Of each bucket alone.
	Seconds float64
}

// Read may count a concurrent Observe and miss its time.
func (h *Histogram) Read() (d Durations) {
	d.Seconds = float64(h.sum.Load()) / 1e6
	for i := range h.counts {
		d.Counts[i] = h.counts[i].Load()
	}
	return d
}

// Count is the number of durations.
func (d Durations) Count() (count uint64) {
	for _, n := range d.Counts {
		count += n
	}
	return count
}
