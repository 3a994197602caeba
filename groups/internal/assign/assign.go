// Package assign shares the partitions of topics among the members that
// subscribe to them. Its functions are pure, and know members only by their
// place in a list.
//
// Invariants:
//   - Every partition goes to exactly one member, which subscribes to its topic.
//   - The same input gives the same output.
package assign

import (
	"bytes"
	"cmp"
	"slices"
)

// Partition names a topic's partition by topic id.
type Partition struct {
	TopicID [16]byte
	Index   int32
}

// Compare orders partitions by topic, then index.
func Compare(a, b Partition) int {
	return cmp.Or(bytes.Compare(a.TopicID[:], b.TopicID[:]), cmp.Compare(a.Index, b.Index))
}

// Topic is a topic to be shared out.
type Topic struct {
	ID         [16]byte
	Partitions int32
}

// Pool is topics that have the same subscribers. A topic is in one pool only.
type Pool struct {
	Topics  []Topic
	Members []int // ascending, and not empty
}

// Assignor returns each member's partitions, sorted, given what each had before.
type Assignor func(pools []Pool, previous [][]Partition) [][]Partition

// Range gives each subscriber a run of each topic's partitions, the longer runs
// first. Topics of one size and pool are cut alike, so they can be joined.
func Range(pools []Pool, previous [][]Partition) [][]Partition {
	shares := make([][]Partition, len(previous))
	for _, pool := range pools {
		members := int32(len(pool.Members))
		for _, topic := range pool.Topics {
			next := int32(0)
			for place := int32(0); next < topic.Partitions; place++ {
				end := next + topic.Partitions/members
				if place < topic.Partitions%members {
					end++
				}
				for member := pool.Members[place]; next < end; next++ {
					shares[member] = append(shares[member], Partition{topic.ID, next})
				}
			}
		}
	}
	return sorted(shares)
}

func sorted(shares [][]Partition) [][]Partition {
	for _, share := range shares {
		slices.SortFunc(share, Compare)
	}
	return shares
}
