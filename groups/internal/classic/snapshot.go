package classic

import "time"

// Snapshot is what a group needs to go on after a restart without a rebalance:
// a generation with its assignment, or the fact that the group is empty.
type Snapshot struct {
	Generation   int32
	ProtocolType string
	Protocol     string
	Leader       string
	EmptySince   time.Time // zero unless there are no members
	Members      []Member
	// Rebalancing says that the assignment is not to be relied on, as in a group
	// that has just come back from the consumer protocol.
	Rebalancing bool
}

// Restore returns the group that was saved, with each session starting at now.
func Restore(config *Config, now time.Time, s *Snapshot) *Group {
	g := &Group{
		config:       config,
		generation:   s.Generation,
		protocolType: s.ProtocolType,
		protocol:     s.Protocol,
		leader:       s.Leader,
		emptySince:   s.EmptySince,
	}
	for _, details := range s.Members {
		g.state = Stable
		g.touch(now, g.roster.add(details))
	}
	if s.Rebalancing {
		g.rebalance(now, "it became a classic group")
	}
	return g
}

// Saved confirms that the snapshot with this serial is durable, and releases
// the replies that waited for it or for an earlier one.
func (g *Group) Saved(now time.Time, serial uint64) {
	if serial == g.serial {
		g.saveBy = time.Time{}
	}
	if g.state == Completing && g.assignedIn != 0 && g.assignedIn <= serial {
		g.stabilize(now)
	}
	for _, m := range g.roster.members {
		if m.returnedIn != 0 && m.returnedIn <= serial {
			g.answerJoin(now, m, m.heldResult, nil)
			m.returnedIn, m.heldResult = 0, JoinResult{}
		}
	}
}

// Snapshot returns the group as it stands.
func (g *Group) Snapshot() *Snapshot {
	s := &Snapshot{
		Generation:   g.generation,
		ProtocolType: g.protocolType,
		Protocol:     g.protocol,
		Leader:       g.leader,
		EmptySince:   g.emptySince,
	}
	for _, m := range g.roster.members {
		s.Members = append(s.Members, m.Member)
	}
	return s
}

// save asks for the group as it stands to be stored, and returns the serial.
func (g *Group) save() uint64 {
	g.serial++
	g.output.Save, g.output.Serial, g.output.Cause = g.Snapshot(), g.serial, g.cause
	return g.serial
}

// awaitSave puts a deadline on a reply that waits for Saved.
func (g *Group) awaitSave(now time.Time) {
	if g.saveBy.IsZero() {
		g.saveBy = g.schedule(now.Add(g.config.SaveTimeout))
	}
}

// saveTimedOut sends the waiting clients away to retry. The save may yet
// succeed, so the group itself stays as it is.
func (g *Group) saveTimedOut(now time.Time) {
	g.saveBy = time.Time{}
	for _, m := range g.roster.members {
		g.failWaits(now, m, ErrNotSaved)
	}
}
