package classic

import (
	"slices"
	"time"
)

// rebalance begins a join phase, unless one is under way, and ends it if nobody
// is missing.
func (g *Group) rebalance(now time.Time, cause string) {
	if g.state != Preparing {
		g.beginJoin(now, cause)
	}
	g.endJoinIfReady(now)
}

func (g *Group) beginJoin(now time.Time, cause string) {
	for _, m := range g.roster.members {
		g.answerSync(now, m, SyncResult{}, ErrRebalancing)
		// A returning static member that waited for a save now waits for the
		// next generation.
		m.owesSync, m.returnedIn, m.heldResult = false, 0, JoinResult{}
	}
	timeout := g.roster.longestRebalanceTimeout()
	if g.state == Empty && g.config.InitialDelay > 0 {
		g.gatherEnd, g.newcomers = now.Add(timeout), false
		timeout = min(timeout, g.config.InitialDelay)
	}
	g.state, g.cause = Preparing, cause
	g.assignedIn, g.saveBy, g.emptySince = 0, time.Time{}, time.Time{}
	g.phaseEnd = g.schedule(now.Add(timeout))
}

func (g *Group) endJoinIfReady(now time.Time) {
	if g.state != Preparing {
		return
	}
	allHere := g.roster.joining == g.Size() && len(g.roster.pending) == 0
	if g.Size() == 0 || allHere && g.gatherEnd.IsZero() {
		g.endJoin(now)
	}
}

// joinTimedOut ends the join phase without the members that have not come.
func (g *Group) joinTimedOut(now time.Time) {
	if g.newcomers && now.Before(g.gatherEnd) {
		g.newcomers = false
		g.phaseEnd = earlier(now.Add(g.config.InitialDelay), g.gatherEnd)
		return
	}
	// A static member keeps its partitions until its session ends.
	g.evictIf(now, func(m *member) bool { return m.joining == 0 && m.InstanceID == "" })
	if g.Size() > 0 && g.roster.joining == 0 {
		g.phaseEnd = now.Add(g.roster.longestRebalanceTimeout()) // Nobody is here to lead.
		return
	}
	g.endJoin(now)
}

// endJoin starts the next generation. Unless the group is empty, at least one
// member is waiting for it.
func (g *Group) endJoin(now time.Time) {
	g.generation++
	g.gatherEnd = time.Time{}
	if g.Size() == 0 {
		g.state, g.protocol, g.leader = Empty, "", ""
		g.emptySince, g.phaseEnd = now, time.Time{}
		g.save()
		return
	}
	g.state, g.protocol = Completing, g.roster.electProtocol()
	if leader := g.roster.byID[g.leader]; leader == nil || leader.joining == 0 {
		first := slices.IndexFunc(g.roster.members, func(m *member) bool { return m.joining != 0 })
		g.leader = g.roster.members[first].ID
	}
	for _, m := range g.roster.members {
		m.newcomer, m.owesSync = false, true
		g.answerJoin(now, m, g.joinResult(m), nil)
		g.touch(now, m)
	}
	g.phaseEnd = g.schedule(now.Add(g.roster.longestRebalanceTimeout()))
}

// evictIf removes the members that match and returns the first, or nil.
func (g *Group) evictIf(now time.Time, match func(*member) bool) (first *member) {
	// Backward, because an eviction moves the members behind it.
	for _, m := range slices.Backward(g.roster.members) {
		if match(m) {
			g.evict(now, m)
			first = m
		}
	}
	return first
}
