package httpview

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// lazyTimeout is context.WithDeadline put off until somebody looks. Most steps of a request
// never wait, and a timer for each would cost more than the step.
type lazyTimeout struct {
	parent   context.Context
	deadline time.Time

	once   sync.Once
	armed  atomic.Bool // Set once the next two are.
	timed  context.Context
	cancel context.CancelFunc
}

func withLazyTimeout(parent context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	l := &lazyTimeout{parent: parent, deadline: time.Now().Add(timeout)}
	return l, l.release
}

var ended = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

func (l *lazyTimeout) arm() context.Context {
	l.once.Do(func() {
		l.timed, l.cancel = context.WithDeadline(l.parent, l.deadline)
		l.armed.Store(true)
	})
	return l.timed
}

func (l *lazyTimeout) release() {
	if l.once.Do(func() { l.timed = ended }); l.armed.Load() {
		l.cancel()
	}
}

func (l *lazyTimeout) Deadline() (time.Time, bool) { return l.arm().Deadline() }
func (l *lazyTimeout) Done() <-chan struct{}       { return l.arm().Done() }
func (l *lazyTimeout) Err() error                  { return l.arm().Err() }

func (l *lazyTimeout) Value(key any) any {
	if l.armed.Load() {
		return l.timed.Value(key) // By this a child context finds what cancels it.
	}
	return l.parent.Value(key)
}

// briefWait covers most writes to a local WAL, and is how late a request may notice that it has ended.
const briefWait = 50 * time.Millisecond

// endsBriefly spares most waits the cost of joining their request's context.
func endsBriefly(done <-chan struct{}) bool {
	timer := time.NewTimer(briefWait)
	defer timer.Stop()
	select {
	case <-done:
		return true
	case <-timer.C:
		return false
	}
}
