package consumer

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/picokafka/picokafka/groups/internal/assign"
	"github.com/picokafka/picokafka/groups/internal/classic"
)

// Partition names a topic's partition by topic id.
type Partition = assign.Partition

// Held is a partition that a member has been given.
type Held struct {
	Partition
	Since int32 // the member's epoch at the time
}

// Member is the part of a member that outlives a restart. Its lists are sorted.
type Member struct {
	ID               string
	InstanceID       string // "" unless the member is static
	RackID           string
	ClientID         string
	ClientHost       string
	RebalanceTimeout time.Duration
	Topics           []string
	Pattern          string // "" for none
	Assignor         string // "" for no preference
	Sight            Sight

	// Protocols, most preferred first, and SessionTimeout are set only for a
	// member that speaks the classic protocol.
	Protocols      []classic.Protocol
	SessionTimeout time.Duration

	Epoch         int32
	PreviousEpoch int32 // which it still has if it missed a reply
	Assigned      []Held
	Revoking      []Held // not yet released
	Target        []Partition
}

// IsClassic reports whether the member speaks the classic protocol.
func (m *Member) IsClassic() bool { return len(m.Protocols) > 0 }

// Bytes returns the memory that the member takes, without its partitions.
func (m *Member) Bytes() int {
	size := memberOverhead + len(m.ID) + len(m.InstanceID) + len(m.RackID) + len(m.ClientID) + len(m.ClientHost) + len(m.Pattern) + len(m.Sight)
	for _, name := range m.Topics {
		size += nameOverhead + len(name)
	}
	for _, p := range m.Protocols {
		size += 2*nameOverhead + len(p.Name) + len(p.Metadata)
	}
	return size
}

// Partitions returns the length of the member's lists of partitions.
func (m *Member) Partitions() int { return len(m.Assigned) + len(m.Revoking) + len(m.Target) }

func (m *Member) sameSubscription(other *Member) bool {
	return m.Selector() == other.Selector() && slices.Equal(m.Topics, other.Topics)
}

// sameDetails compares all that a request can set.
func (m *Member) sameDetails(other *Member) bool {
	return m.ID == other.ID && m.InstanceID == other.InstanceID && m.RackID == other.RackID &&
		m.ClientID == other.ClientID && m.ClientHost == other.ClientHost && m.Assignor == other.Assignor &&
		m.RebalanceTimeout == other.RebalanceTimeout && m.SessionTimeout == other.SessionTimeout &&
		m.Epoch == other.Epoch && m.sameSubscription(other) &&
		slices.EqualFunc(m.Protocols, other.Protocols, func(a, b classic.Protocol) bool {
			return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata)
		})
}

func findHeld(list []Held, p Partition) (Held, bool) {
	i, found := slices.BinarySearchFunc(list, p, func(h Held, p Partition) int { return assign.Compare(h.Partition, p) })
	if !found {
		return Held{}, false
	}
	return list[i], true
}

func sortHeld(list []Held) {
	slices.SortFunc(list, func(a, b Held) int { return assign.Compare(a.Partition, b.Partition) })
}

func partitionsOf(list []Held) []Partition {
	partitions := make([]Partition, len(list))
	for i, h := range list {
		partitions[i] = h.Partition
	}
	return partitions
}

type member struct {
	Member
	expires time.Time // applies only while holds is zero
	holds   int       // requests that wait to be durable
	// owesBy, unless zero, is when the member must have taken its next step:
	// released its partitions or, if classic, joined or synced.
	owesBy time.Time
}

// roster holds the members with their indexes and tallies, so that a heartbeat
// costs the same however large its group is. Its zero value is empty.
type roster struct {
	byID       map[string]*member
	byInstance map[string]*member
	taken      map[Partition]bool // assigned or being revoked
	names      tally              // of topics, by subscribers
	assignors  tally
	protocols  tally // of classic members
	patterns   map[Selector]*Pattern

	classics    int
	partitions  int
	memberBytes int
}

// tally counts uses of names, and has no zeros.
type tally map[string]int

func (t tally) add(name string, n int) {
	if t[name] += n; t[name] == 0 {
		delete(t, name)
	}
}

func (r *roster) bytes() int {
	size := r.memberBytes
	for _, p := range r.patterns {
		size += p.bytes()
	}
	return size
}

func (r *roster) find(memberID, instanceID string) (*member, error) {
	m := r.byID[memberID]
	if instanceID != "" {
		if m = r.byInstance[instanceID]; m != nil && m.ID != memberID {
			return nil, classic.ErrFencedInstance
		}
	}
	if m == nil {
		return nil, classic.ErrUnknownMember
	}
	return m, nil
}

// add takes pattern as the compiled details.Pattern, unless it has one already.
func (r *roster) add(details Member, pattern *Pattern) *member {
	if r.byID == nil {
		r.byID, r.byInstance, r.taken = map[string]*member{}, map[string]*member{}, map[Partition]bool{}
		r.names, r.assignors, r.protocols, r.patterns = tally{}, tally{}, tally{}, map[Selector]*Pattern{}
	}
	m := &member{Member: details}
	r.index(m, pattern)
	r.claim(m.Assigned, m.Revoking)
	r.partitions += m.Partitions()
	return m
}

// update changes anything about m but its partitions.
func (r *roster) update(m *member, details Member, pattern *Pattern) {
	pattern = cmp.Or(r.patterns[details.Selector()], pattern)
	r.unindex(m)
	m.Member = details
	r.index(m, pattern)
}

func (r *roster) remove(m *member) {
	r.unindex(m)
	r.release(m.Assigned, m.Revoking)
	r.partitions -= m.Partitions()
}

func (r *roster) setHeld(m *member, assigned, revoking []Held) {
	r.release(m.Assigned, m.Revoking)
	r.partitions -= m.Partitions()
	m.Assigned, m.Revoking = assigned, revoking
	r.partitions += m.Partitions()
	r.claim(assigned, revoking)
}

func (r *roster) setTarget(m *member, target []Partition) {
	r.partitions += len(target) - len(m.Target)
	m.Target = target
}

func (r *roster) claim(lists ...[]Held) {
	for _, list := range lists {
		for _, h := range list {
			r.taken[h.Partition] = true
		}
	}
}

func (r *roster) release(lists ...[]Held) {
	for _, list := range lists {
		for _, h := range list {
			delete(r.taken, h.Partition)
		}
	}
}

func (r *roster) index(m *member, pattern *Pattern) {
	r.byID[m.ID] = m
	if m.InstanceID != "" {
		r.byInstance[m.InstanceID] = m
	}
	if m.Pattern != "" && r.patterns[m.Selector()] == nil {
		r.patterns[m.Selector()] = pattern
	}
	r.count(m, 1)
}

func (r *roster) unindex(m *member) {
	delete(r.byID, m.ID)
	delete(r.byInstance, m.InstanceID)
	r.count(m, -1)
}

func (r *roster) count(m *member, n int) {
	for _, name := range m.Topics {
		r.names.add(name, n)
	}
	for _, p := range m.Protocols {
		r.protocols.add(p.Name, n)
	}
	if m.Assignor != "" {
		r.assignors.add(m.Assignor, n)
	}
	if p := r.patterns[m.Selector()]; p != nil {
		if p.users += n; p.users == 0 {
			delete(r.patterns, m.Selector())
		}
	}
	if m.IsClassic() {
		r.classics += n
	}
	r.memberBytes += n * m.Bytes()
}

// ordered returns static members by instance id and then the others by id, so
// that a static member keeps its range when it comes back under a new id.
func (r *roster) ordered() []*member {
	return slices.SortedFunc(maps.Values(r.byID), func(a, b *member) int {
		if (a.InstanceID == "") != (b.InstanceID == "") {
			return cmp.Compare(b.InstanceID, a.InstanceID)
		}
		return cmp.Or(cmp.Compare(a.InstanceID, b.InstanceID), cmp.Compare(a.ID, b.ID))
	})
}
