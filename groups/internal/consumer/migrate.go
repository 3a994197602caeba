package consumer

import (
	"fmt"
	"slices"

	"github.com/picokafka/picokafka/groups/internal/classic"
)

// Upgrade returns a group in which the members of a classic one go on with the
// partitions that they have. All of it is in its first Changes.
func Upgrade(config *Config, call Call, from *classic.Snapshot) (*Group, error) {
	g := New(config)
	if len(from.Members) == 0 {
		return g, nil
	}
	if from.ProtocolType != classic.ConsumerType {
		return nil, fmt.Errorf("%w: its members are not consumers", ErrCannotUpgrade)
	}
	g.header.Epoch = max(g.header.Epoch, from.Generation)
	g.header.TargetEpoch = g.header.Epoch
	claims := make([][]TopicShare, len(from.Members))
	for i := range from.Members {
		var err error
		if claims[i], err = g.inherit(call, from.Members[i]); err != nil {
			return nil, fmt.Errorf("%w: member %s: %w", ErrCannotUpgrade, from.Members[i].ID, err)
		}
	}
	// In the middle of a cooperative rebalance a member reads partitions that
	// are in nobody's assignment. They stay its own until it joins without them.
	for i, owned := range claims {
		m := g.roster.byID[from.Members[i].ID]
		g.setHeld(m, m.Assigned, g.untaken(identify(call.Topics, owned)))
	}
	if len(g.roster.taken) > MaxPartitions {
		return nil, fmt.Errorf("%w: it reads more than %d partitions", ErrCannotUpgrade, MaxPartitions)
	}
	return g, nil
}

// inherit adds a classic member with its assignment, and returns what the member
// said it owned when it last joined.
func (g *Group) inherit(call Call, from classic.Member) ([]TopicShare, error) {
	details, owned, err := adopt(Member{ID: from.ID, Epoch: g.header.Epoch, PreviousEpoch: g.header.Epoch}, from)
	if err != nil {
		return nil, fmt.Errorf("its subscription: %w", err)
	}
	shares, userData, err := ReadAssignment(from.Assignment)
	if err != nil {
		return nil, fmt.Errorf("its assignment: %w", err)
	}
	if len(userData) > 0 {
		return nil, fmt.Errorf("its assignment has %d bytes from a custom assignor, which would be lost", len(userData))
	}
	details.Assigned = g.untaken(identify(call.Topics, shares))
	details.Target = partitionsOf(details.Assigned)
	g.touch(call.Now, g.roster.add(details, nil))
	return owned, nil
}

func (g *Group) untaken(partitions []Partition) (held []Held) {
	for _, p := range partitions {
		if !g.roster.taken[p] {
			held = append(held, Held{p, g.header.Epoch})
		}
	}
	sortHeld(held)
	return slices.Compact(held)
}

// AllClassic reports whether the group has members, and only classic ones. It
// should then be downgraded.
func (g *Group) AllClassic() bool { return g.Size() > 0 && g.roster.classics == g.Size() }

// Downgrade returns a classic group that is about to rebalance, and the ids of
// all members that may be stored. g must not be used again.
func (g *Group) Downgrade(topics Topics) (_ *classic.Snapshot, stored []string) {
	// The generation is that of the members which are up to date, so that they
	// can commit while they rejoin.
	s := &classic.Snapshot{Generation: g.header.TargetEpoch, ProtocolType: classic.ConsumerType, Rebalancing: true}
	for _, m := range g.roster.ordered() {
		g.markChanged(m.ID)
		s.Members = append(s.Members, classic.Member{
			ID: m.ID, InstanceID: m.InstanceID, ClientID: m.ClientID, ClientHost: m.ClientHost,
			SessionTimeout: m.SessionTimeout, RebalanceTimeout: m.RebalanceTimeout,
			Protocols: m.Protocols, Assignment: m.assignment(Call{Topics: topics, Sight: m.Sight}),
		})
	}
	for id := range g.changed {
		stored = append(stored, id)
	}
	slices.Sort(stored)
	return s, stored
}
