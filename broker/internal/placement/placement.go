// Package placement decides which node a stream goes to. It is pure, since the
// state's commands use it.
//
// Invariant: no stream is placed on a node with no slots.
package placement

// Load is what a node holds, and its weight.
type Load struct {
	Node    int32
	Slots   int64
	Streams int64
}

// Loads are the nodes that may be given streams. Ties go to the first.
type Loads []Load

// emptiest returns the node that one more stream would burden least, or nil.
func (loads Loads) emptiest() (best *Load) {
	for i := range loads {
		if l := &loads[i]; l.Slots > 0 && (best == nil || (l.Streams+1)*best.Slots < (best.Streams+1)*l.Slots) {
			best = l
		}
	}
	return best
}

// fullest returns the node with the most streams for its slots, or nil if none has any.
func (loads Loads) fullest() (worst *Load) {
	for i := range loads {
		if l := &loads[i]; l.Streams > 0 && (worst == nil || l.Streams*worst.Slots > worst.Streams*l.Slots) {
			worst = l
		}
	}
	return worst
}

// Place counts a stream to the node that should get it.
func (loads Loads) Place() (node int32, ok bool) {
	best := loads.emptiest()
	if best == nil {
		return 0, false
	}
	best.Streams++
	return best.Node, true
}

// Rebalance plans up to limit moves that each make the loads more even. For
// each node that gives streams away, it returns where each of them goes.
func (loads Loads) Rebalance(limit int) map[int32][]int32 {
	moves := map[int32][]int32{}
	for range limit {
		from, to := loads.fullest(), loads.emptiest()
		if from == nil || to == nil || (to.Streams+1)*from.Slots >= from.Streams*to.Slots {
			break
		}
		from.Streams--
		to.Streams++
		moves[from.Node] = append(moves[from.Node], to.Node)
	}
	return moves
}
