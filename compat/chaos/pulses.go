package main

import (
	"slices"
	"sync"
	"time"
)

// pulses tells, for each kind of work, when the latest piece that succeeded was begun.
type pulses struct {
	mu     sync.Mutex
	latest map[string]time.Time
}

// pulse reports success of the work that began at a time.
type pulse func(began time.Time)

func (p *pulses) add(name string) pulse {
	beat := func(began time.Time) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.latest == nil {
			p.latest = map[string]time.Time{}
		}
		if !began.Before(p.latest[name]) {
			p.latest[name] = began
		}
	}
	beat(time.Time{})
	return beat
}

// quietSince names the work of which nothing that began after t has succeeded.
func (p *pulses) quietSince(t time.Time) (names []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for name, latest := range p.latest {
		if latest.Before(t) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
