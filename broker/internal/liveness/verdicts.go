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
	// Stalled says that it reports that it cannot write, or that its start is stuck.
	Stalled bool
	// Applied is how far its latest heartbeat says that it has applied the metadata log.
	Applied uint64
}

// suspectFrom is the absence from which a session is given no work: over two missed beats of four.
const suspectFrom = 0.6

// Suspect reports whether the session should be given no streams or duties.
func (v Verdict) Suspect() bool { return v.Stalled || v.Absence >= suspectFrom }

// Dead reports whether the session has been absent for its whole timeout.
func (v Verdict) Dead() bool { return v.Absence >= 1 }

// stuckFrom is how many timeouts a start may go without committing any of the WAL that it replays.
const stuckFrom = 4

// peer is another node, as the catalog has it.
type peer struct {
	catalog.Session // Its newest.
	// replaying is its oldest earlier session that has not retired, or else zero.
	replaying catalog.Session
}

// history is what the rounds so far say of one node. It outlasts a session, or
// one that crashes in each start would keep its streams for ever.
type history struct {
	peer
	count                  int64
	wasStalled             bool
	silent, stuck, stalled time.Duration
}

// judge turns rounds of heartbeats into verdicts. It reads no clock.
type judge struct {
	timeout   time.Duration
	histories map[int32]history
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

// observe returns a verdict for the newest session of each peer.
func (j *judge) observe(r round, peers []peer) map[catalog.SessionID]Verdict {
	beats := make(map[catalog.SessionID]metalog.Heartbeat, len(r.beats))
	for _, beat := range r.beats {
		beats[catalog.SessionID{Node: beat.Node, Epoch: beat.Epoch}] = beat
	}
	histories, verdicts := map[int32]history{}, map[catalog.SessionID]Verdict{}
	for _, p := range peers {
		h, known := j.histories[p.ID.Node]
		beat := beats[p.ID]
		timeout := max(j.timeout, beat.Timeout)
		switch {
		case !known || p.ID != h.ID:
			h.silent = 0
		case !r.unbroken:
			// The database may have been down for all, and others may take longer to reconnect.
			h.silent = -timeout
		case beat.Count != h.count && p.State == catalog.Live:
			h.silent = 0
		default:
			h.silent += r.elapsed
		}
		if h.stuck += r.elapsed; p.replaying == (catalog.Session{}) || p.replaying != h.replaying || !r.unbroken {
			h.stuck = 0
		}
		stalled := beat.Stalled || h.stuck >= stuckFrom*timeout
		if h.stalled += r.elapsed; !h.wasStalled || !stalled || !r.unbroken || !r.storageWorks {
			h.stalled = 0
		}
		h.peer, h.count, h.wasStalled = p, beat.Count, stalled
		histories[p.ID.Node] = h
		verdicts[p.ID] = Verdict{Absence: float64(max(h.silent, h.stalled)) / float64(timeout), Stalled: stalled, Applied: beat.Applied}
	}
	j.histories = histories
	return verdicts
}
