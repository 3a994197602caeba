package placement

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestRebalanceEndsWithEachNodeNearItsShare(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		loads := make(Loads, rapid.IntRange(1, 6).Draw(t, "nodes"))
		var streams, slots int64
		for i := range loads {
			loads[i] = Load{Node: int32(i), Slots: rapid.Int64Range(0, 5).Draw(t, "slots"), Streams: rapid.Int64Range(0, 200).Draw(t, "streams")}
			streams, slots = streams+loads[i].Streams, slots+loads[i].Slots
		}
		before := slices.Clone(loads)
		for from, destinations := range loads.Rebalance(int(streams)) {
			// The broker picks among the streams that a node has now.
			if int64(len(destinations)) > before[from].Streams || slices.Contains(destinations, from) {
				t.Fatalf("node %d of %v gives streams to %v", from, before, destinations)
			}
		}
		if again := loads.Rebalance(1); len(again) > 0 {
			t.Fatalf("%v is not settled: %v", loads, again)
		}
		for _, l := range loads {
			if slots > 0 && (l.Slots == 0 && l.Streams > 0 || l.Streams*slots > (streams+int64(len(loads)))*l.Slots) {
				t.Fatalf("%v became %v", before, loads)
			}
		}
	})
}

func TestPlaceFollowsSlots(t *testing.T) {
	loads := Loads{{Node: 1, Slots: 1}, {Node: 2, Slots: 4}, {Node: 3}}
	for range 50 {
		loads.Place()
	}
	if want := (Loads{{1, 1, 10}, {2, 4, 40}, {3, 0, 0}}); !slices.Equal(loads, want) {
		t.Errorf("got %v, want %v", loads, want)
	}
	if node, ok := loads[2:].Place(); ok {
		t.Errorf("node %d has no slots", node)
	}
}
