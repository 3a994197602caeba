package httpview

import (
	"context"
	"time"

	"github.com/picokafka/picokafka/storage/buffer"
	"github.com/picokafka/picokafka/storage/stall"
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
	free       *stall.Semaphore
	buffers    *buffer.Pool
	small      *budget // For small shares that find this one in use; may be nil.
}

func newBudget(totalBytes int64, buffers *buffer.Pool) *budget {
	return &budget{totalBytes: totalBytes, free: stall.NewSemaphore(totalBytes), buffers: buffers}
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
	queued time.Duration // How long it was waited for.
}

// reserve takes a buffer of bufferBytes, and the right to allocate heapBytes.
// A request larger than the whole budget waits to have it alone.
func (b *budget) reserve(ctx context.Context, bufferBytes, heapBytes int) (reservation, error) {
	bytes := min(int64(buffer.SizeFor(bufferBytes)+heapBytes), b.totalBytes)
	r, sources := reservation{bytes: bytes}, []*budget{b, b.small}
	if b.small == nil || bytes > smallShareBytes {
		sources = sources[:1]
	}
	if r.budget = takeFromAny(sources, bytes); r.budget == nil {
		began := time.Now()
		if r.budget = awaitAny(ctx, sources, bytes); r.budget == nil {
			return reservation{}, unavailable("the node's memory for requests is in use; try again")
		}
		r.queued = time.Since(began)
	}
	r.Buffer = b.buffers.Get(bufferBytes)
	return r, nil
}

func takeFromAny(sources []*budget, bytes int64) *budget {
	for _, b := range sources {
		if b.free.TryAcquire(bytes) {
			return b
		}
	}
	return nil
}

// awaitAny queues for all the sources, and returns the first to give the bytes, or nil.
func awaitAny(ctx context.Context, sources []*budget, bytes int64) *budget {
	ctx, cancel := context.WithTimeout(ctx, memoryTimeout)
	defer cancel()
	given := make(chan *budget)
	for _, b := range sources {
		go func() {
			if b.free.Acquire(ctx, bytes) != nil {
				return
			}
			select {
			case given <- b:
			case <-ctx.Done():
				b.free.Release(bytes)
			}
		}()
	}
	select {
	case b := <-given:
		return b
	case <-ctx.Done():
		return nil
	}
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
