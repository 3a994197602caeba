// Package buffer pools reference-counted byte buffers, because touching fresh
// memory costs far more than reusing it.
//
// Large buffers live outside the Go heap, so that full caches do not double
// the garbage collector's target, and start on a page boundary, so that they
// can be written to disk directly.
//
// Invariants:
//   - A buffer's bytes may be used only while a reference is held. The last
//     Release hands them to the next Get, or back to the system.
//   - A pool keeps at most its stated number of idle bytes.
package buffer

import (
	"math/bits"
	"sync"
	"sync/atomic"
)

const (
	minBytes = 512
	// mappedBytes is the size from which a buffer is mapped outside the heap.
	mappedBytes = 64 << 10
)

// Buffer is a pooled slice. Its contents are arbitrary when handed out.
type Buffer struct {
	B []byte

	memory []byte
	pool   *Pool
	refs   atomic.Int32
	fresh  bool
}

// Retain adds a reference. The caller must already hold one.
func (b *Buffer) Retain() {
	if b.refs.Add(1) < 2 {
		panic("buffer: retained after its last release")
	}
}

// Release drops a reference.
func (b *Buffer) Release() {
	switch refs := b.refs.Add(-1); {
	case refs == 0:
		b.pool.put(b)
	case refs < 0:
		panic("buffer: released twice")
	}
}

// IsFresh reports a large buffer in its first use, whose pages the system has yet to provide.
func (b *Buffer) IsFresh() bool { return b.fresh }

// Populate has the system provide them now. Others may read and write the buffer meanwhile.
func (b *Buffer) Populate() { populate(b.memory) }

// Size is the memory that the buffer takes, which may exceed len(B).
func (b *Buffer) Size() int { return len(b.memory) }

// Pool hands out buffers by size class. It is safe for concurrent use.
type Pool struct {
	inUse atomic.Int64

	mu           sync.Mutex
	idle         map[int][]*Buffer // By size class, last released last.
	idleBytes    int
	maxIdleBytes int
}

// NewPool returns a pool that keeps up to maxIdleBytes for reuse.
func NewPool(maxIdleBytes int) *Pool {
	return &Pool{idle: map[int][]*Buffer{}, maxIdleBytes: maxIdleBytes}
}

// SizeFor is the memory that Get(n) takes: n rounded up by at most a quarter.
func SizeFor(n int) int {
	if n <= minBytes {
		return minBytes
	}
	step := 1 << (bits.Len(uint(n-1)) - 3)
	return (n + step - 1) &^ (step - 1)
}

// Get returns a buffer of length n, with one reference. It never waits:
// callers bound their use with a budget of their own.
func (p *Pool) Get(n int) *Buffer {
	size := SizeFor(n)
	p.mu.Lock()
	b := p.takeIdle(size)
	p.mu.Unlock()
	if b == nil {
		b = &Buffer{memory: allocate(size), pool: p, fresh: size >= mappedBytes}
	}
	b.B = b.memory[:n]
	b.refs.Store(1)
	p.inUse.Add(int64(size))
	return b
}

// InUse is the memory held by buffers that are still referenced.
func (p *Pool) InUse() int64 { return p.inUse.Load() }

// Close frees the idle buffers, and from then on each buffer as it is released.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.maxIdleBytes = 0
	p.shrink(0)
}

func (p *Pool) put(b *Buffer) {
	size := len(b.memory)
	b.B, b.fresh = nil, false
	p.inUse.Add(-int64(size))
	p.mu.Lock()
	defer p.mu.Unlock()
	if size > p.maxIdleBytes {
		free(b.memory)
		return
	}
	p.shrink(p.maxIdleBytes - size)
	p.idle[size] = append(p.idle[size], b)
	p.idleBytes += size
}

// shrink frees buffers of any class, so that sizes no longer asked for make
// way for those that are.
func (p *Pool) shrink(toBytes int) {
	if p.idleBytes <= toBytes {
		return
	}
	for size := range p.idle {
		for p.idleBytes > toBytes && len(p.idle[size]) > 0 {
			free(p.takeIdle(size).memory)
		}
	}
}

func (p *Pool) takeIdle(size int) *Buffer {
	list := p.idle[size]
	if len(list) == 0 {
		return nil
	}
	last := len(list) - 1
	b := list[last]
	list[last] = nil
	p.idle[size] = list[:last]
	p.idleBytes -= size
	return b
}
