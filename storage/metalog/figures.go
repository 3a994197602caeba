package metalog

import (
	"sync/atomic"
	"time"

	"github.com/picokafka/picokafka/storage/meter"
)

// Figures describe a Log since it opened.
type Figures struct {
	// Head is the last row that the database is known to have, and Applied the last that is published.
	Head, Applied uint64
	// Staleness is how long ago the last read that reached the head began. It is
	// zero for a database that nobody else writes.
	Staleness time.Duration
	Commits   meter.Durations // Of each row, from its first attempt until it is applied.

	CommitErrors, ReadErrors uint64 // Attempts that failed.
}

type counters struct {
	head                     atomic.Uint64
	current                  atomic.Pointer[time.Time]
	commits                  meter.Histogram
	commitErrors, readErrors atomic.Uint64
}

// Figures does no I/O.
func (l *Log) Figures() Figures {
	c := &l.counters
	f := Figures{Head: c.head.Load(), Applied: l.AppliedIndex(), Commits: c.commits.Read(), CommitErrors: c.commitErrors.Load(), ReadErrors: c.readErrors.Load()}
	if _, shared := l.db.(SharedDB); shared {
		f.Staleness = time.Since(*c.current.Load())
	}
	return f
}
