package consumer

import (
	"fmt"
	"time"

	"github.com/picokafka/picokafka/groups/internal/classic"
)

// The limits of one group, beside those that it shares with classic groups.
const (
	// MaxPartitions bounds what a group is assigned.
	MaxPartitions = 200_000
	// MaxPatterns bounds the different Selectors in a group.
	MaxPatterns = 32
	// MaxPatternBytes and maxPatternSteps bound one, as text and compiled.
	MaxPatternBytes = 16 << 10
	maxPatternSteps = 20_000
)

// What bounds the work that a group does in one call, and in a second.
const (
	// maxSeats bounds the sum of all pools' subscribers.
	maxSeats = 2_000_000

	// A group with more members and partitions than cheapAssignment gets new
	// targets at most once in assignPause.
	cheapAssignment = 1000
	assignPause     = time.Second

	// A group with more topics than cheapRefresh does not look them up at every
	// heartbeat, but after a pause that grows with their number.
	cheapRefresh         = 100
	refreshPausePerTopic = 100 * time.Microsecond
	maxRefreshPause      = 10 * time.Second
)

// What is charged for the structures around the strings and bytes.
const (
	memberOverhead    = 480
	nameOverhead      = 32
	partitionOverhead = 64 // for each time that a partition is listed
	stepOverhead      = 48
	matchOverhead     = 16
)

func checkNames(names ...string) error {
	for _, name := range names {
		if len(name) > classic.MaxNameBytes {
			return fmt.Errorf("%w: an id or name of %d bytes, limit %d", classic.ErrTooLarge, len(name), classic.MaxNameBytes)
		}
	}
	return nil
}

// checkRoom decides whether next may take the place of m, which may be nil.
func (g *Group) checkRoom(call Call, m *member, next *Member, pattern *Pattern) error {
	growth, patterns := next.Bytes(), len(g.roster.patterns)
	if m == nil && g.Size() >= classic.MaxMembers {
		return fmt.Errorf("%w: it has %d members", classic.ErrGroupFull, classic.MaxMembers)
	}
	if m != nil {
		growth -= m.Bytes()
		if old := g.roster.patterns[m.Selector()]; old != nil && old.users == 1 {
			patterns--
		}
	}
	if next.Pattern != "" && !g.knows(next.Selector()) {
		if patterns >= MaxPatterns {
			return fmt.Errorf("%w: it has %d different regular expressions", classic.ErrGroupFull, MaxPatterns)
		}
		growth += pattern.bytes()
	}
	switch total := g.roster.bytes() + growth; {
	case growth <= 0:
		return nil
	case total > classic.MaxGroupBytes:
		return fmt.Errorf("%w: its members would take %d bytes, limit %d", classic.ErrGroupFull, total, classic.MaxGroupBytes)
	case growth > call.Room:
		return classic.ErrNoRoom
	}
	return nil
}

// checkSubscription refuses one that could never be assigned in full.
func checkSubscription(topics Topics, names []string) error {
	partitions := 0
	for _, name := range names {
		topic, _ := topics.ByName(name)
		partitions += int(topic.Partitions)
	}
	return checkPartitions(partitions)
}

func checkPartitions(count int) error {
	if count > MaxPartitions {
		return fmt.Errorf("%w: the subscription has more than %d partitions", classic.ErrGroupFull, MaxPartitions)
	}
	return nil
}
