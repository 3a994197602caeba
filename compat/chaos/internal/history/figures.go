package history

// Figure counts one kind of work.
type Figure struct {
	Name  string
	Count int

	least int // A round that did less has proved nothing.
}

// leastRecords is about a second of a round's load.
const leastRecords = 200

// Figures says how much a history holds.
func Figures(h *History) []Figure {
	reads := 0
	for _, r := range h.Readers {
		reads += len(r.Reads)
	}
	conditional := func(outcomes ...Outcome) (n int) {
		for _, o := range outcomes {
			n += count(h.Writes, func(w Write) bool { return w.Match != nil && w.Outcome == o })
		}
		return n
	}
	transactions := func(o Outcome, abandoned bool) int {
		return count(h.Transactions, func(t Transaction) bool { return t.Outcome == o && t.Abandoned == abandoned })
	}
	return []Figure{
		{"faults", len(h.Faults), 1},
		{"transfers", h.Transfers, 1},
		{"records acknowledged", count(h.Writes, func(w Write) bool { return w.Outcome == Acknowledged }), leastRecords},
		{"records read", reads, leastRecords},
		{"records copied", count(h.Writes, func(w Write) bool {
			return w.CopyOf != 0 && h.Transactions[w.Transaction-1].Outcome == Acknowledged
		}), 1},
		{"transactions committed", transactions(Acknowledged, false), 1},
		{"transactions aborted", transactions(Refused, false), 1},
		{"transactions abandoned", transactions(Refused, true), 1},
		{"transactions in doubt", transactions(Unknown, false), 0},
		{"conditional appends stored", conditional(Acknowledged), 1},
		{"conditional appends mismatched", conditional(Mismatched), 1},
		{"conditional appends failed or in doubt", conditional(Refused, Unknown), 0},
		{"group offsets fetched", count(h.Bookmarks, func(b Bookmark) bool { return b.Fetched && b.Outcome == Acknowledged }), 1},
	}
}

func count[T any](items []T, counts func(T) bool) (n int) {
	for _, item := range items {
		if counts(item) {
			n++
		}
	}
	return n
}

func (c *checker) checkProgress() {
	for _, f := range Figures(c.History) {
		if f.Count < f.least {
			c.report(NoProgress, "%d %s, and it takes %d", f.Count, f.Name, f.least)
		}
	}
}
