package kprotocol

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/storage/buffer"
	"github.com/picokafka/picokafka/storage/stall"
)

// memory is what all connections share. Its budgets are separate so that one
// kind of slow client cannot hold up another kind. A request queues for them
// in the order of the fields, so they cannot deadlock.
type memory struct {
	pool *buffer.Pool

	produceFrames *budget // Held from before the read until the batches are enqueued.
	otherFrames   *budget // Held from before the read until the frame is copied.
	largeFrames   *budget // In place of either, above largeFrameBytes.
	decoded       *budget // Decoded requests, until they are answered.
	waiting       *budget // In place of decoded, for requests that may wait long.
	records       *budget // Record bytes of Fetch responses being read or written.
	builders      *budget // Counts turns, not bytes: long responses being built and encoded.
	metadata      *budget // Metadata responses, from before they are built until they are written.
	responses     *budget // Other responses being written.
}

func newMemory(maxRequestBytes int) *memory {
	return &memory{
		pool:          buffer.NewPool(idleFrameBytes),
		produceFrames: newBudget(produceFrameBudget),
		otherFrames:   newBudget(otherFrameBudget),
		largeFrames:   newBudget(max(largeFrameBudget, buffer.SizeFor(maxRequestBytes))),
		decoded:       newBudget(decodedBudget),
		waiting:       newBudget(waitingBudget),
		records:       newBudget(recordBudget),
		builders:      newBudget(maxBuilders),
		metadata:      newBudget(metadataBudget),
		responses:     newBudget(responseBudget),
	}
}

func (m *memory) frameBudget(key kmsg.Key, size int) *budget {
	switch {
	case size > largeFrameBytes:
		return m.largeFrames
	case key == kmsg.Produce:
		return m.produceFrames
	default:
		return m.otherFrames
	}
}

// budget hands out bytes, first come first served.
type budget struct {
	size int
	free *stall.Semaphore
}

func newBudget(size int) *budget {
	return &budget{size: size, free: stall.NewSemaphore(int64(size))}
}

// reserve waits for n bytes. More than the budget holds takes all of it.
func (b *budget) reserve(ctx context.Context, n int) (reservation, error) {
	n = min(n, b.size)
	if err := b.free.Acquire(ctx, int64(n)); err != nil {
		return reservation{}, err
	}
	return reservation{b, n}, nil
}

// tryReserve takes n bytes if they are free now.
func (b *budget) tryReserve(n int) (reservation, bool) {
	if !b.free.TryAcquire(int64(n)) {
		return reservation{}, false
	}
	return reservation{b, n}, true
}

// reservation is a share of a budget. The zero value holds nothing.
type reservation struct {
	budget *budget
	bytes  int
}

// shrink gives back all but n bytes.
func (r *reservation) shrink(n int) {
	if n < r.bytes {
		r.budget.free.Release(int64(r.bytes - n))
		r.bytes = n
	}
}

// tryResize makes the reservation n bytes, if that needs no waiting.
func (r *reservation) tryResize(n int) bool {
	n = min(n, r.budget.size)
	if n <= r.bytes {
		r.shrink(n)
		return true
	}
	more, ok := r.budget.tryReserve(n - r.bytes)
	r.bytes += more.bytes
	return ok
}

// release may be called more than once.
func (r *reservation) release() { r.shrink(0) }
