package httpview

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/picokafka/picokafka/storage/buffer"
)

const (
	// The budgets of appends and of reads are apart, so that neither starves the other.
	appendBudgetBytes = 256 << 20
	peerBudgetBytes   = 128 << 20 // For appends that other nodes forward.
	readBudgetBytes   = 128 << 20
	// Those three each have smallBudgetBytes more for shares of up to
	// smallShareBytes, so that a few large ones that stall do not stop the rest.
	smallBudgetBytes = 32 << 20
	smallShareBytes  = 512 << 10
	// feedBudgetBytes holds events that are encoded once for many readers.
	feedBudgetBytes = 32 << 20
	// peekBudgetBytes holds the beginnings of bodies whose length is not declared.
	peekBudgetBytes = 16 << 20
	// memoryTimeout is the longest that a request waits for its share.
	memoryTimeout = 10 * time.Second
)

// budget bounds the memory of requests in flight. A request takes its share at
// once and never waits for a budget of which it holds part, so it cannot deadlock.
type budget struct {
	totalBytes int64
	free       *semaphore.Weighted
	buffers    *buffer.Pool
	small      *budget // For small shares that find this one in use; may be nil.
}

func newBudget(totalBytes int64, buffers *buffer.Pool) *budget {
	return &budget{totalBytes: totalBytes, free: semaphore.NewWeighted(totalBytes), buffers: buffers}
}

func (b *budget) withSmallBudget() *budget {
	b.small = newBudget(smallBudgetBytes, b.buffers)
	return b
}

// reservation is one request's share. It must be released.
type reservation struct {
	*buffer.Buffer
	budget *budget
	bytes  int64
}

// reserve takes a buffer of bufferBytes, and the right to allocate heapBytes.
// A request larger than the whole budget waits to have it alone.
func (b *budget) reserve(ctx context.Context, bufferBytes, heapBytes int) (reservation, error) {
	bytes := min(int64(buffer.SizeFor(bufferBytes)+heapBytes), b.totalBytes)
	if !b.free.TryAcquire(bytes) {
		if b.small != nil && bytes <= smallShareBytes {
			return b.small.reserve(ctx, bufferBytes, heapBytes)
		}
		ctx, cancel := context.WithTimeout(ctx, memoryTimeout)
		defer cancel()
		if b.free.Acquire(ctx, bytes) != nil {
			return reservation{}, unavailable("the node's memory for requests is in use; try again")
		}
	}
	return reservation{Buffer: b.buffers.Get(bufferBytes), budget: b, bytes: bytes}, nil
}

// tryReserve takes a buffer if there is room for it now.
func (b *budget) tryReserve(bufferBytes int) (r reservation, ok bool) {
	bytes := int64(buffer.SizeFor(bufferBytes))
	if !b.free.TryAcquire(bytes) {
		return r, false
	}
	return reservation{Buffer: b.buffers.Get(bufferBytes), budget: b, bytes: bytes}, true
}

func (r reservation) release() {
	r.Release()
	r.budget.free.Release(r.bytes)
}
