package history

import "fmt"

// Kind is a class of anomaly.
type Kind string

// The kinds. The last three are only ever among a history's Complaints.
const (
	Lost             Kind = "lost"
	Duplicated       Kind = "duplicated"
	Reordered        Kind = "reordered"
	AbortedRead      Kind = "aborted read"
	TwoAtOneOffset   Kind = "two records at one offset"
	Phantom          Kind = "phantom"
	TornTransaction  Kind = "torn transaction"
	StuckTransaction Kind = "stuck transaction"
	NotLinearizable  Kind = "not linearizable"
	NoProgress       Kind = "no progress"
	NoRecovery       Kind = "no recovery"
	WrongAnswer      Kind = "wrong answer"
	Crash            Kind = "crash"
)

// Anomaly is one broken promise.
type Anomaly struct {
	Kind   Kind
	Detail string
}

func (a Anomaly) String() string { return fmt.Sprintf("%s: %s", a.Kind, a.Detail) }

// Check returns every anomaly in a history.
func Check(h *History) []Anomaly {
	c := &checker{History: h, places: map[WriteID]*stored{}, logs: map[Partition][]stored{}}
	c.anomalies = append(c.anomalies, h.Complaints...)
	for _, log := range h.Logs {
		c.checkLog(log)
	}
	c.checkWrites()
	c.checkTransactions()
	for _, reader := range h.Readers {
		c.checkReader(reader)
	}
	c.checkCopies()
	c.checkBookmarks()
	c.checkConditionalAppends()
	c.checkProgress()
	return c.anomalies
}

type checker struct {
	*History
	anomalies []Anomaly

	logs   map[Partition][]stored // The records of each final log, without its markers.
	places map[WriteID]*stored    // Where each write is first found.
}

// stored is a record of a final log.
type stored struct {
	Read
	committed bool // It is in no transaction, or its producer's next marker is a commit.
}

func (c *checker) report(kind Kind, format string, args ...any) {
	c.anomalies = append(c.anomalies, Anomaly{kind, fmt.Sprintf(format, args...)})
}

// write returns nil if nobody sent id.
func (c *checker) write(id WriteID) *Write {
	if id < 1 || int(id) > len(c.Writes) {
		return nil
	}
	return &c.Writes[id-1]
}

func (r Read) String() string {
	return fmt.Sprintf("write %d at offset %d of %s", r.Write, r.Offset, r.Partition)
}
