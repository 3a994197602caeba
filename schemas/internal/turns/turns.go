// Package turns limits how much work runs at once whose memory is many times its input.
// Such work waits for nothing else, so more of it than there are cores would finish no sooner.
package turns

import "runtime"

// Turns hands out one for each core.
type Turns chan struct{}

// One who has a turn at Decoding may wait for one at Compiling, and never the reverse.
var (
	Decoding  = make(Turns, runtime.GOMAXPROCS(0))
	Compiling = make(Turns, runtime.GOMAXPROCS(0))
)

// Take waits for a turn.
func (t Turns) Take() { t <- struct{}{} }

// End gives it back.
func (t Turns) End() { <-t }
