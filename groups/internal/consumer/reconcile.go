package consumer

import (
	"slices"
	"time"

	"github.com/picokafka/picokafka/groups/internal/assign"
)

// Owned is a member's word on the partitions that it is reading.
type Owned struct {
	Known      bool // false if it did not say
	Partitions []Partition
}

// mayInclude reports whether the member may still be reading any of list.
func (o Owned) mayInclude(list []Held) bool {
	return len(list) > 0 && (!o.Known || slices.ContainsFunc(o.Partitions, func(p Partition) bool {
		_, found := findHeld(list, p)
		return found
	}))
}

// within reports whether the member is known to read nothing but list.
func (o Owned) within(list []Held) bool {
	return o.Known && !slices.ContainsFunc(o.Partitions, func(p Partition) bool {
		_, found := findHeld(list, p)
		return !found
	})
}

// reconciled relies on this: at the targets' epoch, all that a member is
// assigned is in its target.
func (g *Group) reconciled(m *member) bool {
	return m.Epoch == g.header.TargetEpoch && len(m.Revoking) == 0 && len(m.Assigned) == len(m.Target)
}

// reconcile takes m as far towards its target as is safe, and reports whether
// its assigned partitions have changed.
func (g *Group) reconcile(now time.Time, m *member, owned Owned) bool {
	if g.reconciled(m) || owned.mayInclude(m.Revoking) {
		return false
	}
	if len(m.Revoking) > 0 {
		g.setHeld(m, m.Assigned, nil)
		m.owesBy = time.Time{}
	}
	kept, lost := split(m.Assigned, m.Target)
	if owned.mayInclude(lost) {
		g.setHeld(m, kept, lost)
		// A delayed heartbeat from the epoch before must not pass for a release.
		m.PreviousEpoch = m.Epoch
		g.expect(now, m)
		return true
	}
	if m.Epoch != g.header.TargetEpoch || m.PreviousEpoch != m.Epoch {
		m.PreviousEpoch, m.Epoch = m.Epoch, g.header.TargetEpoch
		g.markChanged(m.ID)
	}
	gained := g.freeFor(m)
	if len(gained) == 0 && len(lost) == 0 {
		return false
	}
	kept = append(kept, gained...)
	sortHeld(kept)
	g.setHeld(m, kept, nil)
	return true
}

// revokeUnsubscribed takes the topics that m no longer wants from a member that
// reconcile must leave alone until it has released others. It reports whether there were any.
func (g *Group) revokeUnsubscribed(topics Topics, m *member) bool {
	pattern := g.roster.patterns[m.Selector()]
	var kept, lost []Held
	for _, h := range m.Assigned {
		topic, exists := topics.ByID(h.TopicID)
		if _, named := slices.BinarySearch(m.Topics, topic.Name); exists && m.Sight.sees(topic) && (named || pattern != nil && pattern.whole.MatchString(topic.Name)) {
			kept = append(kept, h)
		} else {
			lost = append(lost, h)
		}
	}
	if len(lost) == 0 {
		return false
	}
	lost = append(lost, m.Revoking...)
	sortHeld(lost)
	g.setHeld(m, kept, lost)
	return true
}

func (g *Group) setHeld(m *member, assigned, revoking []Held) {
	g.roster.setHeld(m, assigned, revoking)
	g.markChanged(m.ID)
}

func split(assigned []Held, target []Partition) (kept, lost []Held) {
	for _, h := range assigned {
		if _, found := slices.BinarySearchFunc(target, h.Partition, assign.Compare); found {
			kept = append(kept, h)
		} else {
			lost = append(lost, h)
		}
	}
	return kept, lost
}

// freeFor returns the partitions in m's target that nobody has.
func (g *Group) freeFor(m *member) (free []Held) {
	for _, p := range m.Target {
		if !g.roster.taken[p] {
			free = append(free, Held{p, m.Epoch})
		}
	}
	return free
}
