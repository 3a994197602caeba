package kprotocol

import (
	"net"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// coalesceBytes is how much of ready responses is gathered into one write.
	coalesceBytes = 16 << 10
	// producerWindow is the most requests that an idempotent producer has in flight.
	producerWindow = 5
)

// pipeline answers a connection's Produce requests in order as they become
// durable, while the connection reads on. Its goroutine starts with the first
// request. Only the connection's goroutine calls push, drain and close.
type pipeline struct {
	conn       *conn
	queue      chan *pendingProduce
	unanswered sync.WaitGroup
	running    sync.WaitGroup
	waiting    atomic.Int32 // Requests that are not yet known to be durable.

	// The pipeline's goroutine owns the rest.
	out     []byte
	buffers net.Buffers
	taken   []*pendingProduce // From the queue, and not yet written.
	failed  bool
}

// push blocks while maxPendingProduces requests are queued.
func (p *pipeline) push(produce *pendingProduce) {
	if p.queue == nil {
		p.queue = make(chan *pendingProduce, maxPendingProduces)
		p.running.Go(p.run)
	}
	p.unanswered.Add(1)
	if p.waiting.Add(1) >= producerWindow {
		p.conn.handler.broker.Hurry()
	}
	p.queue <- produce
}

// drain waits until every request is durable and answered, or has failed.
func (p *pipeline) drain() { p.unanswered.Wait() }

func (p *pipeline) close() {
	if p.queue != nil {
		close(p.queue)
		p.running.Wait()
	}
}

func (p *pipeline) run() {
	for produce := range p.queue {
		if !produce.settled() {
			p.flush()
		}
		p.taken = append(p.taken, produce)
		p.attempt(func() error { return p.answer(produce) })
		p.waiting.Add(-1)
		if len(p.queue) == 0 || len(p.out) >= coalesceBytes || len(p.taken) >= maxPendingProduces {
			p.flush()
		}
	}
}

func (p *pipeline) answer(produce *pendingProduce) error {
	produce.await(&p.conn.handler)
	switch {
	case produce.wantsResponse:
		p.out = appendResponse(p.out, produce.correlationID, produce.resp)
	case produce.failure != nil:
		p.conn.report(produce.failure)
		p.conn.stopReading()
	}
	return nil
}

func (p *pipeline) flush() {
	if len(p.out) > 0 {
		p.buffers = append(p.buffers, p.out)
		p.attempt(func() error { return p.conn.socket.write(&p.buffers) })
	}
	p.buffers, p.out = nil, p.out[:0]
	if cap(p.out) > 2*coalesceBytes {
		p.out = nil
	}
	for _, produce := range p.taken {
		if !p.failed {
			p.conn.server.observer.answered(kmsg.Produce, produce.began)
		}
		produce.release()
		p.unanswered.Done()
	}
	clear(p.taken)
	p.taken = p.taken[:0]
}

// attempt cuts the connection if step fails. The queue is still emptied after
// that, to free its memory and whoever waits to push.
func (p *pipeline) attempt(step func() error) {
	if p.failed {
		return
	}
	if err := p.conn.guard(step); err != nil {
		p.failed = true
		p.conn.report(err)
		p.conn.close()
	}
}
