//go:build realtools

package compat

import (
	"fmt"
	"testing"

	"github.com/picokafka/picokafka/compat/launch"
)

// severance cuts one node off, until heal is called.
type severance func(*testing.T, *peer) (heal func())

func dropItsPostgres(t *testing.T, p *peer) func() { return p.toPostgres.cut(t) }

// stallItsPostgres delivers the node's statements after it has been fenced.
func stallItsPostgres(t *testing.T, p *peer) func() { return p.toPostgres.stall(t) }

func dropItsS3(t *testing.T, p *peer) func() {
	p.toS3.SetFault(func(launch.S3Request) launch.Fault { return launch.DropRequest })
	return untilTestEnds(t, func() { p.toS3.SetFault(nil) })
}

// stallItsS3 delivers the node's WAL objects after that WAL has been sealed.
func stallItsS3(t *testing.T, p *peer) func() {
	released := make(chan struct{})
	p.toS3.SetFault(func(launch.S3Request) launch.Fault {
		<-released
		return launch.NoFault
	})
	return untilTestEnds(t, func() { close(released) })
}

func TestAClusterOutlivesItsNetwork(t *testing.T) {
	inParallel(t).sideBySide(t, sharedWALs, func(t *testing.T, s *site) {
		s.startTrio(t).underTraffic(t,
			step{"the coordinator loses Postgres", func(t *testing.T, w *traffic) { w.cutOff(t, w.coordinator(t, w.topic), dropItsPostgres) }},
			step{"Postgres goes silent for the node that runs maintenance", func(t *testing.T, w *traffic) { w.cutOff(t, w.maintainer(t), stallItsPostgres) }},
			step{"the coordinator loses S3", func(t *testing.T, w *traffic) { w.cutOff(t, w.coordinator(t, w.topic), dropItsS3) }},
			step{"S3 goes silent for the node that runs maintenance", func(t *testing.T, w *traffic) { w.cutOff(t, w.maintainer(t), stallItsS3) }},
			step{"every node loses Postgres", loseTheDatabase},
		)
	})
}

// cutOff expects the others to take over while the node is still cut off, and it to end at the latest when it is not.
func (w *traffic) cutOff(t *testing.T, victim *peer, cut severance) {
	t.Helper()
	w.involve(t, victim)
	w.surge(t)
	victim.running = false
	t.Cleanup(func() {
		if t.Failed() {
			victim.Kill()
		}
	})
	heal := cut(t, victim)
	w.awaitTakeover(t, w.topic)
	w.advance(t)
	heal()
	victim.expectEvicted(t)
	w.start(t, victim)
}

// expectNoChange returns a check that the sessions and the leaders are as they are now.
func (w *traffic) expectNoChange(t *testing.T) (verify func()) {
	t.Helper()
	w.awaitBalance(t)
	asked := w.other()
	describe := func() string {
		epochs := map[int32]int64{}
		for id, n := range asked.nodes(t) {
			epochs[id] = n.Epoch
		}
		return fmt.Sprint(epochs, asked.leaders(t, w.topic))
	}
	before := describe()
	return func() { expectEqual(t, "the nodes' epochs and the leaders", describe(), before) }
}

// loseTheDatabase gives it back first to the node that runs maintenance, which then sees only heartbeats that are long past.
func loseTheDatabase(t *testing.T, w *traffic) {
	unchanged, first := w.expectNoChange(t), w.maintainer(t)
	w.advance(t)
	w.surge(t)
	heals := map[*peer]func(){}
	for _, p := range w.peers {
		heals[p] = dropItsPostgres(t, p)
	}
	w.outlast(t, func() {
		if w.kind != walInPostgres {
			w.awaitWrites(t, everyPartition) // An append needs no metadata.
		}
	})
	heals[first]()
	rest(t.Context(), 2*heartbeatInterval)
	for _, heal := range heals {
		heal()
	}
	w.advance(t)
	w.outlast(t, unchanged)
}
