package simulation

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// clockSlack is how far a node's idea of the time may be from the database's.
const clockSlack = 2 * time.Second

// checker holds a finished history to the invariants.
type checker struct {
	*history
	found []string
	// offsets and logs are where each record was ever said to be, by an acknowledgement or a read.
	offsets map[*record]int64
	logs    map[partition][]sighting
	// shown is the transactions of which a committed read has shown anything.
	shown map[*txn]bool
}

// check returns the violations in h.
func check(h *history) []string {
	c := &checker{history: h, found: h.violations, offsets: map[*record]int64{}, logs: map[partition][]sighting{}, shown: map[*txn]bool{}}
	c.placeRecords()
	c.checkOutcomes()
	for _, log := range c.logs {
		c.checkOrder(log)
	}
	for _, r := range h.reads {
		c.checkRead(r)
	}
	c.checkBounds()
	c.checkOffsetFetches()
	c.checkGenerations()
	return c.found
}

func (c *checker) fail(format string, args ...any) {
	c.found = append(c.found, fmt.Sprintf(format, args...))
}

// placeRecords checks that a record has one offset, and an offset one record.
func (c *checker) placeRecords() {
	holders := map[partition]map[int64]*record{}
	place := func(r *record, offset int64) {
		if holders[r.partition] == nil {
			holders[r.partition] = map[int64]*record{}
		}
		if other := holders[r.partition][offset]; other != nil && other != r {
			c.fail("two records at one offset: %s and %s at %d of %v", other.id, r.id, offset, r.partition)
		} else if at, placed := c.offsets[r]; placed && at != offset {
			c.fail("duplicated or moved: %s is at %d and at %d of %v", r.id, at, offset, r.partition)
		} else {
			holders[r.partition][offset], c.offsets[r] = r, offset
		}
	}
	for _, r := range c.records {
		if r.offset != noOffset {
			place(r, r.offset)
		}
	}
	for _, r := range c.reads {
		for _, s := range r.saw {
			if place(s.record, s.offset); r.committedOnly && s.record.txn != nil {
				c.shown[s.record.txn] = true
			}
		}
	}
	for p, at := range holders {
		for _, offset := range slices.Sorted(maps.Keys(at)) {
			c.logs[p] = append(c.logs[p], sighting{offset, at[offset]})
		}
	}
}

// takesEffect reports whether what was written in t, which may be nil, counts.
// A commit that went unanswered counts if any of it was shown, and then all of it must be.
func (c *checker) takesEffect(t *txn) bool { return t == nil || t.isAcked() || t.doubted && c.shown[t] }

// checkOutcomes holds each record to what its writer was told.
func (c *checker) checkOutcomes() {
	for _, r := range c.records {
		switch offset, placed := c.offsets[r]; {
		case !placed && r.isAcked():
			c.fail("lost: %s was acknowledged as a repeat, and is not in %v", r.id, r.partition)
		case placed && r.isRefused():
			c.fail("reported as failed but stored: %s at %d of %v", r.id, offset, r.partition)
		case placed && r.mustBeAt != noOffset && offset != r.mustBeAt:
			c.fail("condition ignored: %s was to be at %d of %v, and is at %d", r.id, r.mustBeAt, r.partition, offset)
		}
	}
}

// checkOrder holds a log to each writer's numbering, and to the order of appends that did not overlap.
func (c *checker) checkOrder(log []sighting) {
	var latest *record
	for _, s := range log {
		r := s.record
		if latest != nil && r.acked < latest.begun {
			c.fail("reordered: %s was acknowledged before %s was sent, and follows it in %v", r.id, latest.id, r.partition)
		}
		if at, placed := c.offsets[r.after]; placed && at > s.offset {
			c.fail("reordered: %s is before %s in %v", r.id, r.after.id, r.partition)
		}
		if latest == nil || r.begun > latest.begun {
			latest = r
		}
	}
}

// checkRead checks that a read shows all that is known to be in its range and may be shown, and no more.
func (c *checker) checkRead(r read) {
	seen, last := map[*record]bool{}, r.from-1
	for _, s := range r.saw {
		if s.offset <= last || s.offset >= r.next {
			c.fail("reordered: a read of %v from %d to %d gave %d after %d", r.partition, r.from, r.next, s.offset, last)
		}
		if t := s.record.txn; r.committedOnly && t != nil && (!c.takesEffect(t) || t.begun > r.ended) {
			c.fail("aborted read: %s at %d of %v was shown, though %s had not committed", s.record.id, s.offset, r.partition, t.name)
		}
		seen[s.record], last = true, s.offset
	}
	log := c.logs[r.partition]
	first, _ := slices.BinarySearchFunc(log, r.from, func(s sighting, offset int64) int { return cmp.Compare(s.offset, offset) })
	shownOfKey := map[string]*record{}
	for i := first; i < len(log) && log[i].offset < r.next; i++ {
		switch known := log[i].record; {
		case seen[known]:
			shownOfKey[known.key] = known
		case !c.takesEffect(known.txn) && (r.committedOnly || r.partition == compacted):
		case r.partition != compacted || known.value != nil && !c.isReplaced(known, log[i+1:]):
			c.fail("lost: a read of %v from %d to %d lacks %s at %d", r.partition, r.from, r.next, known.id, log[i].offset)
		case known.value == nil && r.committedOnly && shownOfKey[known.key] != nil && !c.isReplaced(known, log[i+1:]):
			c.fail("undeleted: %s is still in %v, and its tombstone %s is gone", shownOfKey[known.key].id, r.partition, known.id)
		default:
			c.counts[compactedAway]++
		}
	}
}

// isReplaced reports whether compaction may have dropped r for one of the later records.
func (c *checker) isReplaced(r *record, later []sighting) bool {
	return slices.ContainsFunc(later, func(s sighting) bool { return s.record.key == r.key && c.takesEffect(s.record.txn) })
}

// checkBounds checks that a partition never shrinks, and that it starts only where retention or a deletion allows.
func (c *checker) checkBounds() {
	furthest := map[partition]int64{}
	for _, b := range c.bounds {
		if furthest[b.partition] = max(furthest[b.partition], b.start); b.audited {
			c.checkAudit(b)
		}
		for _, s := range c.logs[b.partition] {
			if s.offset >= b.start {
				break
			}
			tooOld := b.time.Sub(s.record.time) > retention-clockSlack
			deleted := slices.ContainsFunc(c.deletions, func(d *deletion) bool { return d.begun < b.ended && s.offset < d.before })
			if b.partition != expiring || !tooOld && !deleted {
				c.fail("lost: %v starts at %d, past %s", b.partition, b.start, s.record.id)
				break
			}
		}
	}
	c.counts[expired] += int(furthest[expiring])
}

func (c *checker) checkAudit(b bounds) {
	for _, s := range c.logs[b.partition] {
		if s.offset >= b.end && s.record.acked < b.begun {
			c.fail("lost: %v ends at %d, before %s at %d", b.partition, b.end, s.record.id, s.offset)
		}
	}
	for _, r := range c.reads {
		if r.partition == b.partition && r.ended < b.begun && r.next > b.end {
			c.fail("lost: %v was read up to %d, and now ends at %d", b.partition, r.next, b.end)
		}
	}
	for _, earlier := range c.bounds {
		if earlier.partition == b.partition && earlier.ended < b.begun && (earlier.start > b.start || earlier.end > b.end) {
			c.fail("went back: %v held %d to %d, and now holds %d to %d", b.partition, earlier.start, earlier.end, b.start, b.end)
		}
	}
	for _, d := range c.deletions {
		if b.partition == expiring && d.acked < b.begun && b.start < d.before {
			c.fail("undeleted: %v starts at %d after a deletion up to %d", b.partition, b.start, d.before)
		}
	}
}
