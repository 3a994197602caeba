package simulation

import (
	"context"
	"sync"
	"time"
)

const faultActor = "faults"

// injectFaults lets faults overlap, at a pace that the seed sets, until ctx ends.
func (w *world) injectFaults(ctx context.Context) {
	d := newDice(w.seed, faultActor)
	all := []func(*storm, *node){
		(*storm).kill, (*storm).pause, (*storm).terminate, (*storm).spoilLink, (*storm).spoilLinks, (*storm).isolate, (*storm).transfer,
	}
	if w.shape.WALOnDisk {
		all = append(all, (*storm).losePower, (*storm).losePower, (*storm).fillDisk, (*storm).failSync)
	} else {
		all = append(all, (*storm).startRival)
	}
	// A seed that repeats a few kinds goes deeper than one that has some of each.
	var kinds []func(*storm, *node)
	for range 2 + d.below(8) {
		kinds = append(kinds, pick(d, all...))
	}
	s := &storm{world: w, ctx: ctx, dice: d}
	for gap := pick(d, time.Second/2, time.Second, 3*time.Second); sleep(ctx, d.upTo(gap)); {
		pick(d, kinds...)(s, pick(d, w.nodes...))
	}
	s.running.Wait()
}

// storm draws only in injectFaults' goroutine, so that a seed fixes its schedule.
type storm struct {
	*world
	ctx     context.Context
	dice    *dice
	running sync.WaitGroup
}

func (s *storm) announce(kind, target string) {
	s.history.count("faults: " + kind)
	s.history.note(faultActor, "%s: %s", kind, target)
}

// span is how long a fault lasts: as often within the node timeout as beyond it.
func (s *storm) span() time.Duration { return s.dice.upTo(pick(s.dice, nodeTimeout, longestDelay)) }

func (s *storm) after(d time.Duration, undo func()) {
	s.running.Go(func() {
		sleep(s.ctx, d)
		undo()
	})
}

// strike has a fault hit the node now, or between two of its next writes, and perhaps its next process too.
func (s *storm) strike(kind string, n *node, fault func(*process)) {
	announced := func(p *process) {
		s.announce(kind, n.name)
		fault(p)
	}
	arm := func() *tripwire {
		wire := &tripwire{fault: announced}
		wire.steps.Store(int32(1 + s.dice.below(40)))
		return wire
	}
	if s.dice.percent(30) {
		n.nextTripwire.Store(arm())
	}
	if s.dice.percent(70) {
		n.current.Load().tripwire.Store(arm())
	} else {
		announced(n.current.Load())
	}
}

func (s *storm) kill(n *node) {
	n.downtime.Store(int64(pick(s.dice, 0, s.span())))
	s.strike("kill", n, func(p *process) { p.kill() })
}

func (s *storm) pause(n *node) {
	span := s.span()
	s.strike("pause", n, func(p *process) { p.pause(span) })
}

func (s *storm) losePower(n *node) {
	s.strike("power loss", n, func(*process) { s.world.losePower() })
}

func (s *storm) failSync(n *node) {
	s.strike("failed sync", n, func(p *process) { p.failNextSync.Store(true) })
}

func (s *storm) terminate(n *node) {
	s.announce("clean stop", n.name)
	n.downtime.Store(int64(pick(s.dice, 0, s.span())))
	signal(n.current.Load().terminate)
}

// startRival starts a second process with the id of one that is running, or only seems dead.
func (s *storm) startRival(n *node) {
	s.announce("second process", n.name)
	n.current.Load().pause(pick(s.dice, 0, s.span()))
	signal(n.disown)
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (s *storm) fillDisk(*node) {
	s.announce("full disk", "all")
	s.diskFull.Store(true)
	s.after(s.span(), func() { s.diskFull.Store(false) })
}

func (s *storm) spoil(how weather, span time.Duration, links ...*link) {
	for _, l := range links {
		s.announce(how.String()+" link", l.name+" for "+span.String())
		l.weather.Store(int32(how))
		s.after(span, func() { l.weather.CompareAndSwap(int32(how), int32(fine)) })
	}
}

func (s *storm) anyWeather() weather { return pick(s.dice, flaky, flaky, slow, refusing, silent) }

func (n *node) links() []*link { return []*link{n.toDatabase, n.toBucket, n.toClients} }

func (s *storm) spoilLink(n *node) { s.spoil(s.anyWeather(), s.span(), pick(s.dice, n.links()...)) }

// spoilLinks is trouble at the database or the bucket itself, or among the clients.
func (s *storm) spoilLinks(*node) {
	var links []*link
	which := s.dice.below(3)
	for _, n := range s.nodes {
		links = append(links, n.links()[which])
	}
	s.spoil(s.anyWeather(), s.span(), links...)
}

// isolate leaves a node its clients, who then talk to one that the cluster has given up on.
func (s *storm) isolate(n *node) {
	s.spoil(pick(s.dice, refusing, silent), nodeTimeout+s.dice.upTo(5*nodeTimeout), pick(s.dice, []*link{n.toDatabase}, []*link{n.toDatabase, n.toBucket})...)
}

// transfer asks n to move some partitions, the groups' among them.
func (s *storm) transfer(n *node) {
	for range 1 + s.dice.below(4) {
		target, to := pick(s.dice, movablePartitions...), pick(s.dice, s.nodes...)
		s.announce("transfer", target.String()+" to "+to.name)
		if b := n.current.Load().serving.Load(); b != nil {
			s.running.Go(func() {
				topic, err := b.ReadableTopic(s.ctx, target.topic)
				if err != nil {
					return
				}
				if p, err := b.Locate(s.ctx, topic, target.index); err == nil {
					_ = p.Transfer(s.ctx, to.id) // The target may be down.
				}
			})
		}
	}
}
