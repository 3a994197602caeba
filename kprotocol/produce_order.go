package kprotocol

import (
	"fmt"
	"hash/maphash"

	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/batch"
)

var errOvertaking = fmt.Errorf("an earlier batch must be sent again first: %w", storage.ErrUnavailable)

// refusedStarts remembers the first batches of idempotent producers that a
// connection was told to send again.
//
// A partition lets a producer that it does not know start at any sequence number.
// So if it arrives at this node just after a first batch was refused, the second,
// already on the wire, would be stored, and the first could never be.
type refusedStarts map[uint64]struct{}

var startSeed = maphash.MakeSeed()

// startKey keeps no name in memory. A collision costs only a reconnection.
func startKey(partition partitionRef, b batch.Batch) uint64 {
	type start struct {
		partitionRef
		producer int64
		epoch    int16
	}
	return maphash.Comparable(startSeed, start{partition, b.ProducerID(), b.ProducerEpoch()})
}

// add notes a refused batch, and reports false if there is no room to.
func (r refusedStarts) add(partition partitionRef, b batch.Batch) bool {
	if b.ProducerID() < 0 || b.BaseSequence() != 0 {
		return true
	}
	if len(r) >= maxRefusedStarts {
		return false
	}
	r[startKey(partition, b)] = struct{}{}
	return true
}

// admit refuses a batch that follows a refused first one, until that comes again.
// It may have gone to another node since, so the connection must then be closed.
func (r refusedStarts) admit(partition partitionRef, b batch.Batch) error {
	if len(r) == 0 {
		return nil
	}
	key := startKey(partition, b)
	if _, refused := r[key]; refused && b.BaseSequence() != 0 {
		return errOvertaking
	}
	delete(r, key)
	return nil
}
