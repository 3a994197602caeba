package consumer

import (
	"cmp"
	"encoding/binary"
	"hash/fnv"
	"maps"
	"math/bits"
	"slices"
	"time"

	"github.com/picokafka/picokafka/groups/internal/assign"
)

// The names of the assignors.
const (
	uniformAssignor = "uniform"
	rangeAssignor   = "range"
)

var assignors = map[string]assign.Assignor{uniformAssignor: assign.Uniform, rangeAssignor: assign.Range}

// assignor returns the name that most members ask for.
func (g *Group) assignor() string {
	if g.roster.assignors[rangeAssignor] > g.roster.assignors[uniformAssignor] {
		return rangeAssignor
	}
	return uniformAssignor
}

// subscribedTopic is a topic with the patterns that match it.
type subscribedTopic struct {
	Topic
	patterns patternSet
}

// patternSet has a bit for each of the group's Selectors, in sorted order.
type patternSet uint32

const _ = patternSet(1 << (MaxPatterns - 1))

func compareSelectors(a, b Selector) int {
	return cmp.Or(cmp.Compare(a.Expression, b.Expression), cmp.Compare(a.Sight, b.Sight))
}

// retarget computes new targets if members or topics have changed, and it is
// not too soon.
func (g *Group) retarget(call Call) {
	outdated := g.header.Epoch > g.header.TargetEpoch
	if call.Now.Before(g.assignAt) || !outdated && call.Now.Before(g.refreshAt) {
		return
	}
	selectors := slices.SortedFunc(maps.Keys(g.roster.patterns), compareSelectors)
	topics := g.lookUp(call, selectors)
	g.refreshAt = call.Now.Add(refreshPause(len(topics) + len(g.roster.names)))
	topics, leftOut := fit(topics)
	hash := hashTopics(topics)
	if !outdated {
		if hash == g.header.TopicsHash {
			return
		}
		g.raiseEpoch("its topics changed")
	}
	g.setTargets(topics, selectors)
	g.header.TargetEpoch, g.header.TopicsHash = g.header.Epoch, hash
	g.changes.Cause, g.changes.LeftOut = g.cause, leftOut
	if g.Size()+g.roster.partitions > cheapAssignment {
		g.assignAt = call.Now.Add(assignPause)
	}
}

func refreshPause(topics int) time.Duration {
	if topics <= cheapRefresh {
		return 0
	}
	return min(time.Duration(topics)*refreshPausePerTopic, maxRefreshPause)
}

// lookUp returns the topics that members subscribe to, oldest first.
func (g *Group) lookUp(call Call, selectors []Selector) []subscribedTopic {
	for _, selector := range selectors {
		g.roster.patterns[selector].scan(call.Topics, call.Overdue)
	}
	var found []subscribedTopic
	for name := range g.roster.names {
		if topic, ok := call.Topics.ByName(name); ok {
			found = append(found, subscribedTopic{Topic: topic})
		}
	}
	for bit, selector := range selectors {
		for _, topic := range g.roster.patterns[selector].matches(call.Topics) {
			found = append(found, subscribedTopic{topic, 1 << bit})
		}
	}
	slices.SortFunc(found, func(a, b subscribedTopic) int { return cmp.Compare(a.Serial, b.Serial) })
	merged := found[:0]
	for _, topic := range found {
		if last := len(merged) - 1; last >= 0 && merged[last].ID == topic.ID {
			merged[last].patterns |= topic.patterns
		} else {
			merged = append(merged, topic)
		}
	}
	return merged
}

// fit leaves out the newest topics if there are too many partitions, so that a
// new topic never stops the reading of an old one.
func fit(topics []subscribedTopic) (kept []subscribedTopic, leftOut int) {
	partitions := 0
	for i, topic := range topics {
		if partitions += int(topic.Partitions); partitions > MaxPartitions {
			return topics[:i], len(topics) - i
		}
	}
	return topics, 0
}

// hashTopics is 0 for none. Were it to change, groups would get new targets once.
func hashTopics(topics []subscribedTopic) uint64 {
	if len(topics) == 0 {
		return 0
	}
	hash := fnv.New64a()
	var buf []byte
	for _, topic := range topics {
		// A new name, or a pattern that reaches a topic late, changes its subscribers.
		buf = binary.BigEndian.AppendUint32(append(buf[:0], topic.ID[:]...), uint32(topic.Partitions))
		buf = append(binary.BigEndian.AppendUint32(buf, uint32(topic.patterns)), topic.Name...)
		_, _ = hash.Write(buf)
	}
	return hash.Sum64()
}

func (g *Group) setTargets(topics []subscribedTopic, selectors []Selector) {
	members := g.roster.ordered()
	previous := make([][]Partition, len(members))
	for i, m := range members {
		previous[i] = m.Target
	}
	pools := newPooler(members, selectors)
	for _, topic := range topics {
		pools.add(topic)
	}
	for i, target := range assignors[g.assignor()](pools.pools, previous) {
		if m := members[i]; !slices.Equal(target, m.Target) {
			g.roster.setTarget(m, target)
			g.markChanged(m.ID)
		}
	}
}

// pooler gathers topics that have the same subscribers, without listing the
// subscribers of each.
type pooler struct {
	members   []*member
	byName    map[string][]int
	byPattern [][]int
	pools     []assign.Pool
	places    map[poolKey]int
	seats     int
}

type poolKey struct {
	named    string // the members that name the topic, packed
	patterns patternSet
}

func newPooler(members []*member, selectors []Selector) *pooler {
	p := &pooler{members: members, byName: map[string][]int{}, byPattern: make([][]int, len(selectors)), places: map[poolKey]int{}}
	for i, m := range members {
		for _, name := range m.Topics {
			p.byName[name] = append(p.byName[name], i)
		}
		if bit, found := slices.BinarySearchFunc(selectors, m.Selector(), compareSelectors); found {
			p.byPattern[bit] = append(p.byPattern[bit], i)
		}
	}
	return p
}

func (p *pooler) add(topic subscribedTopic) {
	// A name may have gone to a stream that its subscriber may not see.
	named := slices.DeleteFunc(p.byName[topic.Name], func(i int) bool { return !p.members[i].Sight.sees(topic.Topic) })
	if len(named) == 0 && topic.patterns == 0 {
		return
	}
	var packed []byte
	for _, member := range named {
		packed = binary.AppendUvarint(packed, uint64(member))
	}
	key := poolKey{string(packed), topic.patterns}
	if _, found := p.places[key]; !found && p.seats >= maxSeats {
		// Too tangled to balance: the topic goes to some of its subscribers.
		if key.patterns &= -key.patterns; len(named) > 0 {
			key.patterns = 0
		}
	}
	place, found := p.places[key]
	if !found {
		place, p.places[key] = len(p.pools), len(p.pools)
		p.pools = append(p.pools, assign.Pool{Members: p.subscribers(named, key.patterns)})
		p.seats += len(p.pools[place].Members)
	}
	p.pools[place].Topics = append(p.pools[place].Topics, assign.Topic{ID: topic.ID, Partitions: topic.Partitions})
}

func (p *pooler) subscribers(named []int, patterns patternSet) []int {
	members := slices.Clone(named)
	for ; patterns != 0; patterns &= patterns - 1 {
		members = append(members, p.byPattern[bits.TrailingZeros32(uint32(patterns))]...)
	}
	slices.Sort(members)
	return slices.Compact(members)
}
