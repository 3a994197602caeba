// Package stall takes shared memory back from transfers that have stopped, once
// others wait for it. Timeouts alone would let a few hundred clients that went
// to sleep keep everyone else waiting.
//
// Invariants:
//   - Nothing is cut while nobody waits.
//   - Nothing is cut after its Watch has stopped.
package stall

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// A transfer has stalled if it moves less than MinBytes in a Period.
const (
	Period   = time.Second
	MinBytes = 32 << 10

	// afterQueue is the first period of a sender that has queued for a whole one.
	// What it sent meanwhile lies ready, and a long queue of senders that have sent
	// nothing would otherwise move by one budgetful a second.
	afterQueue = Period / 10
)

// Semaphore is a weighted semaphore that knows whether anyone waits for it.
type Semaphore struct {
	*semaphore.Weighted
	waiting atomic.Int32
}

// NewSemaphore returns one with size free.
func NewSemaphore(size int64) *Semaphore { return &Semaphore{Weighted: semaphore.NewWeighted(size)} }

// Acquire waits for n, first come first served.
func (s *Semaphore) Acquire(ctx context.Context, n int64) error {
	if ctx.Err() == nil && s.TryAcquire(n) {
		return nil
	}
	s.waiting.Add(1)
	defer s.waiting.Add(-1)
	return s.Weighted.Acquire(ctx, n)
}

// Watch follows one transfer. A nil Watch cuts nothing.
type Watch struct {
	held  *Semaphore
	cut   func(again bool)
	moved atomic.Int64 // In this period.
	fired atomic.Bool

	mu    sync.Mutex
	timer *time.Timer // Nil once stopped.
}

// Watch is for a transfer that holds part of s, and whose sender has had the time
// queued to send. Until Stop, cut is called after each period in which the transfer
// stalls while another waits for s. It must not block.
func (s *Semaphore) Watch(queued time.Duration, cut func(again bool)) *Watch {
	w, first := &Watch{held: s, cut: cut}, Period
	if queued >= Period {
		first = afterQueue
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(first, w.check)
	return w
}

func (w *Watch) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer == nil {
		return
	}
	if w.moved.Swap(0) < MinBytes && w.held.waiting.Load() > 0 {
		w.cut(w.fired.Swap(true))
	}
	w.timer.Reset(Period)
}

// Moved counts bytes that were sent or received.
func (w *Watch) Moved(bytes int) {
	if w != nil {
		w.moved.Add(int64(bytes))
	}
}

// HasCut reports whether cut has been called.
func (w *Watch) HasCut() bool { return w != nil && w.fired.Load() }

// Stop must be called once.
func (w *Watch) Stop() {
	if w != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.timer.Stop()
		w.timer = nil
	}
}
