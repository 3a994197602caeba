package consumer

import (
	"cmp"
	"time"
)

// Wake returns when Tick is next needed, or the zero time for never. It may be
// early: a heartbeat puts a deadline off without moving Wake.
func (g *Group) Wake() time.Time { return g.wake }

// Tick removes the members that have missed a deadline.
func (g *Group) Tick(now time.Time) {
	var silent, stuck []*member
	g.wake = time.Time{}
	for _, m := range g.roster.ordered() {
		switch {
		case m.holds > 0: // The release schedules its deadlines again.
		case !now.Before(m.expires):
			silent = append(silent, m)
		case !m.owesBy.IsZero() && !now.Before(m.owesBy):
			stuck = append(stuck, m)
		default:
			g.schedule(m.expires)
			g.schedule(m.owesBy)
		}
	}
	g.evict(silent, "missed its heartbeats")
	g.evict(stuck, "did not rebalance in time")
}

// Hold suspends a member's deadlines until release restarts its session. The
// member's heartbeats may be queued behind the request that is waiting.
func (g *Group) Hold(memberID string) (release func(now time.Time)) {
	m := g.roster.byID[memberID]
	if m == nil {
		return func(time.Time) {}
	}
	m.holds++
	return func(now time.Time) {
		m.holds--
		g.schedule(m.owesBy)
		g.touch(now, m)
	}
}

// touch restarts m's session.
func (g *Group) touch(now time.Time, m *member) {
	m.expires = now.Add(cmp.Or(m.SessionTimeout, g.config.SessionTimeout))
	g.schedule(m.expires)
}

// expect gives m its rebalance timeout for its next step.
func (g *Group) expect(now time.Time, m *member) {
	m.owesBy = now.Add(m.RebalanceTimeout)
	g.schedule(m.owesBy)
}

// schedule makes sure of a Tick by deadline, unless that is zero.
func (g *Group) schedule(deadline time.Time) {
	if g.wake.IsZero() || !deadline.IsZero() && deadline.Before(g.wake) {
		g.wake = deadline
	}
}
