package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/picokafka/picokafka/compat/launch"
)

var linkFaults = map[action]launch.LinkFault{cut: launch.Cut, silence: launch.Silent, strand: launch.Stranded, loseAnswers: launch.LoseAnswers}

// victim is a process or a link. It has one fault at a time, and others wait their turn.
type victim struct {
	name string
	turn sync.Mutex
	// suffer returns once the fault is over.
	suffer func(context.Context, action, time.Duration) error
}

// suffer returns once each fault has come and gone.
func (s *site) suffer(ctx context.Context, faults []fault) error {
	var running errgroup.Group
	for _, f := range faults {
		for _, v := range s.victims(f) {
			running.Go(func() error {
				if !rest(ctx, f.start) {
					return ctx.Err()
				}
				v.turn.Lock()
				defer v.turn.Unlock()
				s.rec.note("%s: %s, for %s", v.name, f.action, f.duration)
				defer s.rec.note("%s: healed", v.name)
				return v.suffer(ctx, f.action, f.duration)
			})
		}
	}
	if err := running.Wait(); err != nil {
		return fmt.Errorf("carry out a fault: %w", err)
	}
	s.rec.addFaults(faults)
	return nil
}

func (s *site) victims(f fault) (victims []*victim) {
	if server := s.servers[f.target]; server != nil {
		return []*victim{server}
	}
	for i, n := range s.nodes {
		if f.allNodes || i == f.node {
			victims = append(victims, n.victims[f.target]...)
		}
	}
	return victims
}

func linkVictim(name string, relays ...*launch.Relay) *victim {
	set := func(fault launch.LinkFault) {
		for _, r := range relays {
			r.Set(fault)
		}
	}
	return &victim{name: name, suffer: func(ctx context.Context, a action, d time.Duration) error {
		set(linkFaults[a])
		rest(ctx, d)
		set(launch.Healthy)
		return nil
	}}
}

// server is Postgres or MinIO.
type server interface {
	Start(context.Context) error
	Kill()
	Pause() error
	Resume() error
	Stderr() string
}

func (s *site) serverVictim(name target, v server) *victim {
	return &victim{name: string(name), suffer: func(ctx context.Context, a action, d time.Duration) error {
		if a == pause {
			if err := v.Pause(); err != nil {
				return fmt.Errorf("pause %s: %w\n%s", name, err, v.Stderr())
			}
			rest(ctx, d)
			return v.Resume()
		}
		v.Kill()
		s.saveLog(name, v)
		rest(ctx, d)
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		return v.Start(ctx)
	}}
}
