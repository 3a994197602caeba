package storage

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/picokafka/picokafka/storage/catalog"
)

// modelledSet is a WatchSet beside what it should know.
type modelledSet struct {
	*WatchSet[int]
	streams map[int]catalog.StreamID
	woken   map[int]bool
}

func TestWatchSetsReportExactlyWhatChanged(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		e := &Engine{}
		sets := make([]modelledSet, 3)
		for i := range sets {
			sets[i] = modelledSet{NewWatchSet[int](e), map[int]catalog.StreamID{}, map[int]bool{}}
		}
		plain := e.Watch(0)
		anySet, anyKey := rapid.SampledFrom(sets), rapid.IntRange(0, 4)
		anyStream := rapid.SampledFrom([]catalog.StreamID{0, 1, 2})
		t.Repeat(map[string]func(*rapid.T){
			"watch": func(t *rapid.T) {
				s, key, id := anySet.Draw(t, "set"), anyKey.Draw(t, "key"), anyStream.Draw(t, "stream")
				s.Watch(key, id)
				if s.streams[key] != id {
					delete(s.woken, key)
				}
				s.streams[key] = id
			},
			"forget": func(t *rapid.T) {
				s, key := anySet.Draw(t, "set"), anyKey.Draw(t, "key")
				s.Forget(key)
				delete(s.streams, key)
				delete(s.woken, key)
			},
			"wake": func(t *rapid.T) {
				id := anyStream.Draw(t, "stream")
				e.Wake(id)
				for _, s := range sets {
					for key, watched := range s.streams {
						if watched == id {
							s.woken[key] = true
						}
					}
				}
				if first := e.watchers.first[id]; first != nil && (id != 0 || first.next != nil) {
					t.Fatal("a woken set is still in the stream's list")
				}
			},
			"report": func(t *rapid.T) {
				s := anySet.Draw(t, "set")
				if len(s.woken) > 0 && len(s.C) == 0 {
					t.Fatal("the set was not signalled")
				}
				got, want := slices.Sorted(slices.Values(s.Woken(nil))), slices.Sorted(maps.Keys(s.woken))
				if !slices.Equal(got, want) {
					t.Fatalf("got %v, want %v", got, want)
				}
				clear(s.woken)
			},
		})
		for _, s := range sets {
			s.Close()
		}
		if plain.Close(); len(e.watchers.first) != 0 {
			t.Fatalf("%d streams are still watched", len(e.watchers.first))
		}
	})
}
