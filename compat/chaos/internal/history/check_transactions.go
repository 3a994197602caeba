package history

// checkTransactions holds the markers to what producers were told. All of a transaction's records share one fate.
func (c *checker) checkTransactions() {
	for _, id := range c.Unfinished {
		c.report(StuckTransaction, "the cluster still lists %s as open", id)
	}
	committed, dropped := map[TransactionID]WriteID{}, map[TransactionID]WriteID{} // One example of each.
	for _, w := range c.Writes {
		if c.isCommitted(w.ID) {
			committed[w.Transaction] = w.ID
		} else {
			dropped[w.Transaction] = w.ID
		}
	}
	for _, t := range c.Transactions {
		switch in, out := committed[t.ID], dropped[t.ID]; {
		case in != 0 && out != 0:
			c.report(TornTransaction, "transaction %d (%s) committed write %d and not write %d", t.ID, t.Outcome, in, out)
		case out != 0 && t.Outcome == Acknowledged:
			c.report(Lost, "the commit of transaction %d was acknowledged, and its write %d is not committed", t.ID, out)
		case in != 0 && t.Outcome == Refused:
			c.report(AbortedRead, "transaction %d never asked to commit, and its write %d is committed", t.ID, in)
		}
	}
}

func (c *checker) isCommitted(id WriteID) bool { return c.places[id] != nil && c.places[id].committed }

// checkCopies requires each committed record of a topic that is copied to have one committed copy, in order.
// That holds only if a transaction's offsets share the fate of its records.
func (c *checker) checkCopies() {
	copier := Reader{Name: "the copier", CommittedOnly: true, Finished: c.Copied}
	for _, log := range c.Logs {
		for _, record := range c.logs[log.Partition] {
			w := c.write(record.Write)
			if w == nil || w.CopyOf == 0 || !record.committed {
				continue
			}
			source := c.places[w.CopyOf]
			if source == nil {
				c.report(Lost, "%s is a copy of write %d, which is not in the log", record.Read, w.CopyOf)
				continue
			}
			copier.Reads = append(copier.Reads, source.Read)
		}
	}
	c.checkReader(copier)
}
