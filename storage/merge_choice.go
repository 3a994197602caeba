package storage

import (
	"maps"
	"math/bits"
	"time"

	"github.com/picokafka/picokafka/storage/catalog"
)

const (
	// fanIn runs of like size become one, so a byte is copied once for each
	// eightfold growth of the data around it.
	fanInBits = 3
	fanIn     = 1 << fanInBits
	// Runs below tierUnit times fanIn are all of like size.
	tierUnit = 32 << 10
)

// run is the objects of one flush or one rewrite that could still be improved on.
type run struct {
	objects []catalog.ObjectID
	bytes   uint64
}

func (t *tidier) choose(view *catalog.Catalog) map[catalog.ObjectID]bool {
	chosen, runs := map[catalog.ObjectID]bool{}, map[catalog.ObjectName]run{}
	// Deleted records in objects that are still mostly alive are not worth the
	// space, but must go in the end. So they get a fixed, small rate.
	scrubBytes := int64(0)
	if time.Since(t.lastScrub) >= t.engine.limits.DeleteGrace {
		scrubBytes = 2 * t.objectBytes()
	}
	for id, object := range view.Objects() {
		switch {
		case object.Refs == 0 || t.damaged[id]:
		case object.LiveBytes < uint64(object.Payload/2):
			chosen[id] = true
		case object.Holed && scrubBytes > 0:
			chosen[id], scrubBytes, t.lastScrub = true, scrubBytes-int64(object.LiveBytes), time.Now()
		case !t.isSettled(object):
			name := catalog.ObjectName{Session: object.Name.Session, Serial: object.Run}
			runs[name] = run{append(runs[name].objects, id), runs[name].bytes + object.LiveBytes}
		}
	}
	tiers := map[int][]run{}
	for _, r := range runs {
		tier := bits.Len64(r.bytes/tierUnit>>1) / fanInBits
		tiers[tier] = append(tiers[tier], r)
	}
	for tier, alike := range tiers {
		if len(alike) < fanIn {
			continue
		}
		objects := map[catalog.ObjectID]bool{}
		for _, r := range alike {
			for _, id := range r.objects {
				objects[id] = true
			}
		}
		if maps.Equal(objects, t.fruitless[tier]) || !t.gainsByMerging(view, objects) {
			t.fruitless[tier] = objects
		} else {
			maps.Copy(chosen, objects)
		}
	}
	return chosen
}

// gainsByMerging reports whether that would halve the number of the objects, or of their
// extents. Large objects that each hold other streams would only be copied.
func (t *tidier) gainsByMerging(view *catalog.Catalog, objects map[catalog.ObjectID]bool) bool {
	var bytes, items uint64
	for id := range objects {
		object, _ := view.Object(id)
		bytes, items = bytes+object.LiveBytes, items+uint64(object.Refs)
	}
	if after := max(bytes/uint64(t.objectBytes()), items/maxRewriteItems) + 1; 2*after <= uint64(len(objects)) {
		return true
	}
	streams, extents := 0, 0
	for some := range byStream(view.ExtentsFrom(0), objects) {
		streams, extents = streams+1, extents+len(some)
	}
	return 2*streams <= extents
}

// isSettled reports whether an object and its extents are large enough to be left alone.
func (t *tidier) isSettled(object catalog.Object) bool {
	const extentsInFullObject = 64
	full := t.objectBytes()
	return int64(object.LiveBytes) >= full/2 && int64(object.LiveBytes/uint64(object.Refs)) >= full/extentsInFullObject
}
