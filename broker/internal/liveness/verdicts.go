package liveness

import (
	"time"

	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/metalog"
)

// Verdict is what a node has seen of another's session. Its zero value is healthy.
type Verdict struct {
	// Absence is how long the session has been of no use, in timeouts: silent,
	// fenced, or stalled while this node's storage worked. At 1 it may be fenced.
	Absence float64
	// Stalled says that it reports that it cannot write.
	Stalled bool
}

// suspectFrom is the absence from which a session is given no work: over two missed beats of four.
const suspectFrom = 0.6

// Suspect reports whether the session should be given no streams or duties.
func (v Verdict) Suspect() bool { return v.Stalled || v.Absence >= suspectFrom }

// Dead reports whether the session has been absent for its whole timeout.
func (v Verdict) Dead() bool { return v.Absence >= 1 }

// history is what the rounds so far say of one session.
type history struct {
	last            metalog.Heartbeat
	silent, stalled time.Duration
}

// judge turns rounds of heartbeats into verdicts. It reads no clock.
type judge struct {
	timeout   time.Duration
	histories map[catalog.SessionID]history
}

// round is what one of this node's own heartbeats brought back.
type round struct {
	// unbroken says that the one before succeeded too, elapsed ago.
	unbroken bool
	elapsed  time.Duration
	// storageWorks says that this node's probes are succeeding.
	storageWorks bool
	beats        []metalog.Heartbeat
}

// observe returns a verdict for each of the sessions.
func (j *judge) observe(r round, sessions []catalog.Session) map[catalog.SessionID]Verdict {
	beats := make(map[catalog.SessionID]metalog.Heartbeat, len(r.beats))
	for _, beat := range r.beats {
		beats[catalog.SessionID{Node: beat.Node, Epoch: beat.Epoch}] = beat
	}
	histories, verdicts := map[catalog.SessionID]history{}, map[catalog.SessionID]Verdict{}
	for _, session := range sessions {
		h, known := j.histories[session.ID]
		beat := beats[session.ID]
		timeout := max(j.timeout, beat.Timeout)
		switch {
		case !known:
		case !r.unbroken:
			// The database may have been down for all, and others may take longer to reconnect.
			h.silent = -timeout
		case beat.Count != h.last.Count && session.State == catalog.Live:
			h.silent = 0
		default:
			h.silent += r.elapsed
		}
		if h.stalled += r.elapsed; !h.last.Stalled || !beat.Stalled || !r.unbroken || !r.storageWorks {
			h.stalled = 0
		}
		h.last = beat
		histories[session.ID] = h
		verdicts[session.ID] = Verdict{Absence: float64(max(h.silent, h.stalled)) / float64(timeout), Stalled: beat.Stalled}
	}
	j.histories = histories
	return verdicts
}
