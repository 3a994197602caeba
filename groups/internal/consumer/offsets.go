package consumer

import (
	"fmt"
	"slices"

	"github.com/picokafka/picokafka/groups/internal/classic"
)

// Commit is what the group needs to know of a commit of offsets.
type Commit struct {
	classic.Caller // its Generation is the member's epoch
	Partitions     []Partition
	Transactional  bool
	// Old marks a request from before members had epochs.
	Old bool
}

// AdmitCommit decides whether offsets may be committed. A member whose epoch has
// moved on meanwhile may still commit the partitions that it has held throughout.
func (g *Group) AdmitCommit(c Commit) error {
	if c.Generation < 0 && g.Deserted() || c.Transactional && c.Anonymous() {
		return nil
	}
	m := g.roster.byID[c.MemberID]
	switch {
	case m == nil:
		return classic.ErrUnknownMember
	case c.Old && !m.IsClassic():
		return ErrOldCommit
	case c.Generation == m.Epoch:
		return nil
	case c.Generation > m.Epoch, slices.ContainsFunc(c.Partitions, func(p Partition) bool { return !m.heldAt(p, c.Generation) }):
		return m.staleError(c.Generation)
	}
	return nil
}

// AdmitFetch decides whether a caller that names itself may read offsets.
func (g *Group) AdmitFetch(caller classic.Caller) error {
	m := g.roster.byID[caller.MemberID]
	switch {
	case m == nil:
		return classic.ErrUnknownMember
	case caller.Generation != m.Epoch:
		return m.staleError(caller.Generation)
	}
	return nil
}

// heldAt reports whether m has had p ever since epoch.
func (m *member) heldAt(p Partition, epoch int32) bool {
	h, found := findHeld(m.Assigned, p)
	if !found {
		h, found = findHeld(m.Revoking, p)
	}
	return found && h.Since <= epoch
}

func (m *member) staleError(epoch int32) error {
	if m.IsClassic() {
		return classic.ErrIllegalGeneration
	}
	return fmt.Errorf("%w: it is %d, not %d", ErrStaleEpoch, m.Epoch, epoch)
}
