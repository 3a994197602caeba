package simulation

import (
	"context"
	"sync/atomic"
	"time"
)

// node is a machine, on which one process follows another.
type node struct {
	world                           *world
	id                              int32
	name                            string
	dice                            *dice
	toDatabase, toBucket, toClients *link

	current atomic.Pointer[process]
	// disown starts the next process while this one still runs.
	disown chan struct{}
	// downtime is how long the next process is held back.
	downtime atomic.Int64
	// nextTripwire is for the next process, which it may catch in its recovery.
	nextTripwire atomic.Pointer[tripwire]
}

// supervise starts a process whenever there is none, as an init system would.
func (n *node) supervise() {
	w := n.world
	for {
		p, exited := n.newProcess(), make(chan struct{})
		n.current.Store(p)
		w.background.Go(func() {
			defer close(exited)
			p.run()
		})
		select {
		case <-exited:
		case <-n.disown:
		}
		if !sleep(w.life, time.Duration(n.downtime.Swap(0))+n.dice.upTo(300*time.Millisecond)) {
			return
		}
	}
}

// tripwire goes off at a process's nth step, so that a fault falls between two writes.
type tripwire struct {
	steps atomic.Int32
	fault func(*process)
}

// step is called around each write to the database, the bucket or the disk.
func (p *process) step() {
	if wire := p.tripwire.Load(); wire != nil && wire.steps.Add(-1) == 0 && !p.world.calm.Load() {
		wire.fault(p)
	}
}

// pause holds all that the process sends or receives. Its timers run on.
func (p *process) pause(d time.Duration) { p.pausedUntil.Store(new(time.Now().Add(d))) }

// proceed returns once the process is not paused, and fails if it is dead or ctx has ended.
func (p *process) proceed(ctx context.Context) error {
	if until := p.pausedUntil.Load(); until != nil && time.Now().Before(*until) {
		select {
		case <-time.After(time.Until(*until)):
		case <-ctx.Done():
		case <-p.life.Done():
		}
	}
	if p.life.Err() != nil {
		return errKilled
	}
	return ctx.Err()
}
