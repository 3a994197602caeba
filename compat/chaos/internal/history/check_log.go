package history

import (
	"cmp"
	"slices"
)

// checkLog indexes a final log. It must have no hole, and only what was sent to it, once and in order.
func (c *checker) checkLog(log Log) {
	var records []stored
	open := map[int64][]int{} // By producer, the records that wait for a marker.
	var next int64
	for _, e := range log.Entries {
		if e.Offset > next {
			c.report(Lost, "%s has nothing from offset %d to %d", log.Partition, next, e.Offset-1)
		} else if e.Offset < next {
			c.report(TwoAtOneOffset, "%s has offset %d after %d", log.Partition, e.Offset, next-1)
		}
		next = e.Offset + 1
		if e.isMarker() {
			for _, i := range open[e.Producer] {
				records[i].committed = e.Kind == CommitMarker
			}
			delete(open, e.Producer)
			continue
		}
		if e.Kind == Transactional {
			open[e.Producer] = append(open[e.Producer], len(records))
		}
		records = append(records, stored{Read{log.Partition, e.Offset, e.Write}, e.Kind == Plain})
	}
	if next != log.End {
		c.report(Lost, "%s ends at %d, and was read up to %d", log.Partition, log.End, next)
	}
	if log.Stable != log.End {
		c.report(StuckTransaction, "%s is stable up to %d, and ends at %d", log.Partition, log.Stable, log.End)
	}
	for _, e := range log.Entries {
		if waiting := open[e.Producer]; len(waiting) > 0 {
			c.report(StuckTransaction, "no marker follows %s", records[waiting[0]].Read)
			delete(open, e.Producer)
		}
	}
	c.logs[log.Partition] = records
	c.checkOrder(c.place(records))
}

// place notes where each write is, and returns the writes in the order of the log.
func (c *checker) place(records []stored) (writes []*Write) {
	for i, r := range records {
		switch w := c.write(r.Write); {
		case w == nil || w.Partition != r.Partition:
			c.report(Phantom, "nobody sent %s there", r.Read)
		case c.places[r.Write] != nil:
			c.report(Duplicated, "%s is also at offset %d", r.Read, c.places[r.Write].Offset)
		default:
			c.places[r.Write], writes = &records[i], append(writes, w)
		}
	}
	return writes
}

// checkOrder holds a partition's writes to the order of each writer, and to real time.
func (c *checker) checkOrder(writes []*Write) {
	latestOf := map[string]WriteID{}
	var lastSent *Write
	for _, w := range writes {
		switch {
		case w.Writer != "" && w.ID < latestOf[w.Writer]:
			c.report(Reordered, "%s follows write %d, which %s sent later", c.places[w.ID].Read, latestOf[w.Writer], w.Writer)
		case w.Outcome == Acknowledged && lastSent != nil && w.Answered.Before(lastSent.Sent):
			c.report(Reordered, "%s follows write %d, and was acknowledged before that was sent", c.places[w.ID].Read, lastSent.ID)
		}
		latestOf[w.Writer] = w.ID
		if lastSent == nil || w.Sent.After(lastSent.Sent) {
			lastSent = w
		}
	}
}

// checkWrites holds the logs to the answers that writers got.
func (c *checker) checkWrites() {
	for _, w := range c.Writes {
		place, told := c.places[w.ID], Read{w.Partition, w.Offset, w.ID}
		switch {
		case place != nil && (w.Outcome == Refused || w.Outcome == Mismatched):
			c.report(Phantom, "%s was refused", place.Read)
		case w.Outcome != Acknowledged:
		case place == nil:
			c.report(Lost, "%s was acknowledged, and is not in the log", told)
			c.checkOccupant("a writer", told)
		case w.Offset != NoOffset && w.Offset != place.Offset:
			c.report(Reordered, "%s was acknowledged at offset %d", place.Read, w.Offset)
			c.checkOccupant("a writer", told)
		}
	}
}

// checkOccupant returns the index of the log's record at the offset that someone was told of, and whether it is the same record.
func (c *checker) checkOccupant(who string, told Read) (index int, same bool) {
	log := c.logs[told.Partition]
	index, found := slices.BinarySearchFunc(log, told.Offset, func(s stored, offset int64) int { return cmp.Compare(s.Offset, offset) })
	if found && log[index].Write != told.Write {
		c.report(TwoAtOneOffset, "%s was told of %s, where the log has write %d", who, told, log[index].Write)
	}
	return index, found && log[index].Write == told.Write
}
