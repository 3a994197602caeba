package state

import (
	"iter"

	"github.com/picokafka/picokafka/storage/catalog"
)

// Serial is higher for a topic that was created later.
func (t *Topic) Serial() uint64 { return uint64(t.streams[0]) }

// Renames counts the changes of topics' names, which TopicsSince does not show.
func (v *View) Renames() uint64 { return v.renames }

// TopicsSince yields the topics that Kafka can see, from this serial on, oldest first.
func (v *View) TopicsSince(serial uint64) iter.Seq[*Topic] {
	return func(yield func(*Topic) bool) {
		// The listing has two runs in that order, which are merged here.
		from := []catalog.StreamID{catalog.StreamID(serial)}
		named, derived := v.listing.Iter(), v.listing.Iter()
		defer named.Release()
		defer derived.Release()
		moreNamed := named.Seek(&Topic{streams: from}) && !named.Item().derived
		moreDerived := derived.Seek(&Topic{streams: from, derived: true})
		for moreNamed || moreDerived {
			var t *Topic
			if moreNamed && (!moreDerived || named.Item().Serial() < derived.Item().Serial()) {
				t = named.Item()
				moreNamed = named.Next() && !named.Item().derived
			} else {
				t = derived.Item()
				moreDerived = derived.Next()
			}
			if !yield(t) {
				return
			}
		}
	}
}
