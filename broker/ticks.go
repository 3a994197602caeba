package broker

import (
	"context"
	"iter"
	"time"
)

// ticks yields once in each interval until ctx ends.
func ticks(ctx context.Context, interval time.Duration) iter.Seq[time.Time] {
	return func(yield func(time.Time) bool) {
		for tick := time.Tick(interval); ; {
			select {
			case now := <-tick:
				if !yield(now) {
					return
				}
			case <-ctx.Done():
				return
			}
		}
	}
}
