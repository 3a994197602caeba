package liveness

import (
	"testing"
	"time"

	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/metalog"
)

// Each letter is a round, a second after the last: the peer has beaten (b), is
// silent (.), or reports a stall while this node's storage works (s) or does
// not (x). A capital, or ! for silence, follows a break in this node's own heartbeats.
func TestVerdictAfterRounds(t *testing.T) {
	for _, tc := range []struct {
		rounds        string
		peerTimeout   time.Duration
		state         catalog.SessionState
		suspect, dead bool
	}{
		{rounds: "b.."},
		{rounds: "b...", suspect: true},
		{rounds: "b....", suspect: true, dead: true},
		{rounds: "b...b.."},
		{rounds: "b....", peerTimeout: 10 * time.Second},
		{rounds: "b...!......"},
		{rounds: "b...B......"},
		{rounds: "b...!........", suspect: true, dead: true},
		{rounds: "bBb....", suspect: true, dead: true},
		{rounds: "bssss", suspect: true},
		{rounds: "bsssss", suspect: true, dead: true},
		{rounds: "bsssxsss", suspect: true},
		{rounds: "bxxxxxxxxxb"},
		{rounds: "bbbbb", state: catalog.Fenced, suspect: true, dead: true},
	} {
		j, session := judge{timeout: 4 * time.Second}, catalog.Session{ID: catalog.SessionID{Node: 2, Epoch: 1}, State: tc.state}
		beat := metalog.Heartbeat{Node: 2, Epoch: 1, Timeout: tc.peerTimeout}
		var got Verdict
		for _, r := range tc.rounds {
			if r != '.' && r != '!' {
				beat.Count, beat.Stalled = beat.Count+1, r == 's' || r == 'x'
			}
			next := round{unbroken: r != '!' && r != 'B', elapsed: time.Second, storageWorks: r == 's', beats: []metalog.Heartbeat{beat}}
			got = j.observe(next, []peer{{Session: session}})[session.ID]
		}
		if got.Suspect() != tc.suspect || got.Dead() != tc.dead {
			t.Errorf("after %q: %+v, want suspect %t and dead %t", tc.rounds, got, tc.suspect, tc.dead)
		}
	}
}
