package assign

import (
	"cmp"
	"slices"
)

// maxRounds bounds the evening out of pools that share members. One pool needs
// one round, and only long chains of overlapping subscriptions need many.
const maxRounds = 32

// Uniform leaves partitions where they were, except to balance: in the end no
// member has a partition that a member with two fewer could take. If all
// subscribe alike, no such assignment moves fewer partitions.
func Uniform(pools []Pool, previous [][]Partition) [][]Partition {
	owners := map[Partition]int{}
	for member, share := range previous {
		for _, p := range share {
			owners[p] = member
		}
	}
	loads := make([]int, len(previous))
	tables := make([]table, len(pools))
	for i, pool := range pools {
		tables[i] = newTable(pool, owners, loads)
	}
	// Partitions with few takers go first, while those still have room.
	slices.SortStableFunc(tables, func(a, b table) int { return cmp.Compare(len(a.seats), len(b.seats)) })
	for i := range tables {
		tables[i].deal()
	}
	for round, moved := 0, true; moved && round < maxRounds; round++ {
		moved = false
		for i := range tables {
			moved = tables[i].even() || moved
		}
	}
	shares := make([][]Partition, len(previous))
	for _, t := range tables {
		for _, s := range t.seats {
			shares[s.member] = append(shares[s.member], s.held...)
		}
	}
	return sorted(shares)
}

// table is a pool being shared out.
type table struct {
	seats []seat
	free  []Partition
}

// seat is one member's part in one pool.
type seat struct {
	member int
	load   *int // its partitions in all pools
	// held ends with what is cheapest to give up: partitions just received,
	// and before them the highest of each topic, which keeps topics spread.
	held []Partition
}

func (s *seat) take(p Partition) {
	s.held = append(s.held, p)
	*s.load++
}

func (s *seat) giveUp() Partition {
	p := s.held[len(s.held)-1]
	s.held = s.held[:len(s.held)-1]
	*s.load--
	return p
}

func newTable(pool Pool, owners map[Partition]int, loads []int) table {
	t := table{seats: make([]seat, len(pool.Members))}
	for i, member := range pool.Members {
		t.seats[i] = seat{member: member, load: &loads[member]}
	}
	for _, topic := range pool.Topics {
		for index := range topic.Partitions {
			p := Partition{topic.ID, index}
			owner, owned := owners[p]
			if i, subscribes := slices.BinarySearch(pool.Members, owner); owned && subscribes {
				t.seats[i].take(p)
			} else {
				t.free = append(t.free, p)
			}
		}
	}
	for _, s := range t.seats {
		slices.SortStableFunc(s.held, func(a, b Partition) int { return cmp.Compare(a.Index, b.Index) })
	}
	return t
}

// deal gives each free partition to the subscriber with the fewest.
func (t *table) deal() {
	if len(t.free) == 0 {
		return
	}
	lightest := t.queue(lightestFirst)
	for _, p := range t.free {
		lightest.first().take(p)
		lightest.fixFirst()
	}
}

// even moves partitions from the most loaded to the least, and reports whether
// it moved any.
func (t *table) even() (moved bool) {
	lightest, heaviest := t.queue(lightestFirst), t.queue(heaviestFirst)
	// A seat's rank in the other queue goes stale, which is harmless: a giver
	// never falls below the lightest, so it is never the one that should take.
	for {
		from, to := heaviest.first(), lightest.first()
		if len(from.held) == 0 || *from.load-*to.load < 2 {
			return moved
		}
		to.take(from.giveUp())
		heaviest.fixFirst()
		lightest.fixFirst()
		moved = true
	}
}

func lightestFirst(s *seat) int { return *s.load }

func heaviestFirst(s *seat) int {
	if len(s.held) == 0 {
		return 0 // It has nothing to give here.
	}
	return -*s.load
}

// queue is a heap of seats, lowest rank first and then in the members' order.
type queue struct {
	entries []ranked
	rank    func(*seat) int
}

type ranked struct {
	*seat
	rank int
}

func (t *table) queue(rank func(*seat) int) *queue {
	q := &queue{entries: make([]ranked, len(t.seats)), rank: rank}
	for i := range t.seats {
		q.entries[i] = ranked{&t.seats[i], rank(&t.seats[i])}
	}
	for i := len(q.entries)/2 - 1; i >= 0; i-- {
		q.sink(i)
	}
	return q
}

func (q *queue) first() *seat { return q.entries[0].seat }

func (q *queue) fixFirst() {
	q.entries[0].rank = q.rank(q.first())
	q.sink(0)
}

// sink is all that a heap of fixed size needs.
func (q *queue) sink(i int) {
	for {
		least := i
		for child := 2*i + 1; child <= 2*i+2 && child < len(q.entries); child++ {
			if a, b := q.entries[child], q.entries[least]; cmp.Or(a.rank-b.rank, a.member-b.member) < 0 {
				least = child
			}
		}
		if least == i {
			return
		}
		q.entries[i], q.entries[least], i = q.entries[least], q.entries[i], least
	}
}
