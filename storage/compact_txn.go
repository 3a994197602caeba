package storage

import (
	"cmp"
	"context"
	"errors"

	"github.com/picokafka/picokafka/storage/batch"
	"github.com/picokafka/picokafka/storage/catalog"
)

// abortWindow is how many offsets compaction looks up aborted transactions for at a time.
const abortWindow = 1 << 16

// An abortTest reports whether a batch is aborted. It is asked in order of offset.
type abortTest func(batch.Batch) (bool, error)

// abortsIn returns the test for the batches that view has below the stream's last stable offset.
func (t *tidier) abortsIn(ctx context.Context, view *catalog.Catalog, id catalog.StreamID) abortTest {
	window, end := abortedSet{}, int64(0)
	return func(b batch.Batch) (bool, error) {
		if from := b.BaseOffset(); b.IsTransactional() && from >= end {
			clear(window)
			end = from + abortWindow
			if err := t.engine.eachAborted(ctx, view, id, from, end, window.add); err != nil {
				if damage, ok := errors.AsType[*damageError](err); ok {
					t.damaged[damage.object] = true
				}
				return false, err
			}
		}
		return window.holds(b), nil
	}
}

// filterMarker keeps a marker while its transaction has records, and after that
// for as long as a tombstone, so that whoever read them learns how it ended.
func (c *cleaner) filterMarker(b batch.Batch) (_ batch.Batch, err error) {
	hasRecords, horizon := c.unmarked[b.ProducerID()], b.DeleteHorizon()
	delete(c.unmarked, b.ProducerID())
	switch {
	case hasRecords:
		return b, nil
	case horizon == 0:
		horizon = c.now + c.tombstoneMs
		b, err = b.Filter(func(batch.Record) bool { return true }, horizon)
	case horizon <= c.now:
		return nil, nil
	}
	c.horizon = min(cmp.Or(c.horizon, horizon), horizon)
	return b, err
}
