package history

import (
	"slices"
	"time"
)

// checkReader requires a reader to have seen a prefix of each final log: all that it may see, once and in order.
func (c *checker) checkReader(r Reader) {
	seen := map[WriteID]bool{}
	reached := map[Partition]int{} // The index after the furthest record.
	for _, read := range r.Reads {
		index, same := c.checkOccupant(r.Name, read)
		switch {
		case c.write(read.Write) == nil:
			c.report(Phantom, "%s was given bytes that nobody sent, at offset %d of %s", r.Name, read.Offset, read.Partition)
			continue
		case !same:
			c.report(Lost, "%s was given %s, and the log does not have it there", r.Name, read)
			continue
		case r.CommittedOnly && !c.logs[read.Partition][index].committed:
			c.report(AbortedRead, "%s was given %s, which is not committed", r.Name, read)
		case seen[read.Write] && !r.MayRepeat:
			c.report(Duplicated, "%s was given %s again", r.Name, read)
		case !seen[read.Write] && index < reached[read.Partition]:
			c.report(Reordered, "%s was given %s after a later record", r.Name, read)
		}
		seen[read.Write], reached[read.Partition] = true, max(reached[read.Partition], index+1)
	}
	for _, log := range c.Logs {
		due := c.logs[log.Partition]
		if !slices.Contains(r.Finished, log.Topic) {
			due = due[:reached[log.Partition]]
		}
		for _, record := range due {
			if !seen[record.Write] && (record.committed || !r.CommittedOnly) {
				c.report(Lost, "%s was never given %s", r.Name, record.Read)
			}
		}
	}
}

// checkBookmarks requires a fetch to give the last commit that is known to have happened. A commit
// whose outcome is unknown may land at any later time, but only once.
func (c *checker) checkBookmarks() {
	current, inDoubt := int64(NoOffset), map[int64]bool{}
	for _, b := range c.Bookmarks {
		switch {
		case !b.Fetched && b.Outcome == Unknown:
			inDoubt[b.Offset] = true
		case b.Outcome != Acknowledged:
		case b.Fetched && b.Offset != current && !inDoubt[b.Offset]:
			c.report(Lost, "at %s a group's offset was %d, after %d had been committed", b.At.Format(time.StampMilli), b.Offset, current)
			fallthrough
		default:
			current = b.Offset
			delete(inDoubt, current)
		}
	}
}
