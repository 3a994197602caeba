package batch

import (
	"fmt"
	"iter"

	"github.com/picokafka/picokafka/storage/codec"
)

// All yields the batches in runs of stored ones, in order. If a run holds
// anything else, it ends with a nil batch and an error that wraps codec.ErrCorrupt.
func All(runs ...[]byte) iter.Seq2[Batch, error] {
	return func(yield func(Batch, error) bool) {
		for _, run := range runs {
			for len(run) > 0 {
				b, rest, err := Next(run)
				if err != nil {
					// The cause is only quoted: its class would blame a client's request.
					err = fmt.Errorf("%w: %s", codec.ErrCorrupt, err.Error())
				}
				if !yield(b, err) || err != nil {
					return
				}
				run = rest
			}
		}
	}
}
