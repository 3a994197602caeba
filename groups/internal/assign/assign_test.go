package assign

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func topic(name byte, partitions int32) Topic { return Topic{[16]byte{name}, partitions} }

func show(shares [][]Partition) string {
	var texts []string
	for _, share := range shares {
		text := ""
		for _, p := range share {
			text += fmt.Sprintf("%c%d", p.TopicID[0], p.Index)
		}
		texts = append(texts, text)
	}
	return strings.Join(texts, "|")
}

func TestRangeCutsTopicsAlike(t *testing.T) {
	pools := []Pool{{[]Topic{topic('a', 5), topic('b', 5), topic('c', 1)}, []int{0, 1, 3}}, {[]Topic{topic('d', 2)}, []int{2, 3}}}
	if got, want := show(Range(pools, make([][]Partition, 4))), "a0a1b0b1c0|a2a3b2b3|d0|a4b4d1"; got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}

func TestUniformGivesANewcomerSomeOfEachTopic(t *testing.T) {
	topics := []Topic{topic('a', 4), topic('b', 4)}
	alone := Uniform([]Pool{{topics, []int{0}}}, make([][]Partition, 1))
	if got, want := show(Uniform([]Pool{{topics, []int{0, 1}}}, append(alone, nil))), "a0a1b0b1|a2a3b2b3"; got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}

// drawInput returns pools, and a previous assignment that need not fit them.
func drawInput(t *rapid.T, maxPools int) ([]Pool, [][]Partition) {
	previous := make([][]Partition, rapid.IntRange(1, 8).Draw(t, "members"))
	pools := make([]Pool, rapid.IntRange(1, maxPools).Draw(t, "pools"))
	name := byte('a')
	for i := range pools {
		pools[i].Members = rapid.SliceOfNDistinct(rapid.IntRange(0, len(previous)-1), 1, len(previous), rapid.ID).Draw(t, "subscribers")
		slices.Sort(pools[i].Members)
		for _, partitions := range rapid.SliceOfN(rapid.Int32Range(1, 20), 1, 3).Draw(t, "topics") {
			pools[i].Topics = append(pools[i].Topics, topic(name, partitions))
			for index := range partitions + 1 {
				if owner := rapid.IntRange(-1, len(previous)-1).Draw(t, "owner"); owner >= 0 {
					previous[owner] = append(previous[owner], Partition{[16]byte{name}, index})
				}
			}
			name++
		}
	}
	return pools, previous
}

// checkShares calls visit with each partition's pool and only owner.
func checkShares(t *rapid.T, pools []Pool, shares [][]Partition, visit func(Pool, int)) {
	unclaimed := len(slices.Concat(shares...))
	for _, pool := range pools {
		for _, topic := range pool.Topics {
			for index := range topic.Partitions {
				owner := slices.IndexFunc(shares, func(share []Partition) bool { return slices.Contains(share, Partition{topic.ID, index}) })
				if !slices.Contains(pool.Members, owner) || !slices.IsSortedFunc(shares[owner], Compare) {
					t.Fatalf("%c%d went to member %d in %s", topic.ID[0], index, owner, show(shares))
				}
				visit(pool, owner)
				unclaimed--
			}
		}
	}
	if unclaimed != 0 {
		t.Fatalf("%d partitions too many in %s", unclaimed, show(shares))
	}
}

func TestRangeAssignsEachPartitionOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pools, previous := drawInput(t, 5)
		checkShares(t, pools, Range(pools, previous), func(Pool, int) {})
	})
}

func TestUniformIsBalancedAndThenAtRest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pools, previous := drawInput(t, 5)
		shares := Uniform(pools, previous)
		checkShares(t, pools, shares, func(pool Pool, owner int) {
			for _, other := range pool.Members {
				if len(shares[owner])-len(shares[other]) >= 2 {
					t.Fatalf("member %d could take from %d in %s", other, owner, show(shares))
				}
			}
		})
		if again := Uniform(pools, shares); show(again) != show(shares) {
			t.Fatalf("%s became %s", show(shares), show(again))
		}
	})
}

func TestUniformMovesAsFewAsPossibleAmongEqualSubscribers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pools, previous := drawInput(t, 1)
		shares := Uniform(pools, previous)
		all, members := slices.Concat(shares...), pools[0].Members
		quota, extras := len(all)/len(members), len(all)%len(members)
		kept, most := 0, 0
		for _, member := range members {
			had := slices.DeleteFunc(slices.Clone(previous[member]), func(p Partition) bool { return !slices.Contains(all, p) })
			if most += min(len(had), quota); len(had) > quota && extras > 0 {
				most, extras = most+1, extras-1
			}
			kept += len(slices.DeleteFunc(had, func(p Partition) bool { return !slices.Contains(shares[member], p) }))
		}
		if kept != most {
			t.Fatalf("%s became %s, keeping %d of a possible %d", show(previous), show(shares), kept, most)
		}
	})
}

// BenchmarkUniform adds a member to 999 that share 100,000 partitions.
func BenchmarkUniform(b *testing.B) {
	var pool Pool
	for i := range 100 {
		pool.Topics = append(pool.Topics, topic(byte(i), 1000))
	}
	for member := range 1000 {
		pool.Members = append(pool.Members, member)
	}
	previous := Uniform([]Pool{{pool.Topics, pool.Members[1:]}}, make([][]Partition, 1000))
	for b.Loop() {
		Uniform([]Pool{pool}, previous)
	}
}
