// Package gcpace sets how far the heap may grow between garbage collections.
//
// Go's default is by as much as is alive. That collects a small, busy heap many times a
// second, and doubles the memory of a million streams, which are cheap to mark.
package gcpace

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	interval = time.Second
	// busyBytes is the most room that a small heap gets for allocating quickly.
	busyBytes = 64 << 20
	// A heap over largeBytes grows by that much, or by about a third.
	largeBytes = 128 << 20
	largeShare = 3
	// Each change stops the world for a moment, so small ones are rounded away.
	percentStep = 10

	defaultPercent = 100
)

// Run adjusts the collector until ctx ends, unless the operator has set GOGC.
func Run(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(samples)
	for tick, current := time.Tick(interval), defaultPercent; ; {
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
		before := samples[1].Value.Uint64()
		metrics.Read(samples)
		if wanted := percent(samples[0].Value.Uint64(), samples[1].Value.Uint64()-before); wanted != current {
			debug.SetGCPercent(wanted)
			current = wanted
		}
	}
}

// percent is GOGC for a heap with live bytes, which allocated so many in the last interval.
func percent(live, allocated uint64) int {
	const most = 400    // The heap may have grown since live was taken.
	live = max(live, 1) // There has been no collection yet.
	room := max(min(allocated, busyBytes), min(live, largeBytes), live/largeShare)
	return int(min(100*room/live, most)) / percentStep * percentStep
}
