package storage

import (
	"context"
	"time"

	"github.com/picokafka/picokafka/storage/catalog"
)

// A client needs several round trips to follow a stream that moves, and each would
// wait out a batch interval. So both nodes divide theirs by rushFactor for a moment.
const (
	rushFactor = 10
	rushLasts  = 2 * time.Second
)

// easeMoves shortens the wait of writers whose streams come or go, until ctx ends.
func (e *Engine) easeMoves(ctx context.Context) {
	before, wasLeaving := e.meta.Catalog(), false
	var wasArriving []catalog.StreamID
	for {
		changed := e.meta.Changed()
		view := e.meta.Catalog()
		arriving, leaving := e.pendingMoves(view)
		if leaving || wasLeaving || len(arriving) > 0 || e.hasInherited(before, view) {
			e.journal.rush()
		}
		// A stream that is flushed on its way here has a writer, who will need that checkpoint.
		for _, id := range wasArriving {
			old, _ := before.Stream(id)
			if stored, _ := view.Stream(id); stored.End != old.End {
				e.prefetchCheckpoint(view, id, stored.Checkpoint)
			}
		}
		before, wasArriving, wasLeaving = view, arriving, leaving
		if await(ctx, changed) != nil {
			return
		}
	}
}

// pendingMoves returns the first streams that are to come to this node, and whether any is to go.
func (e *Engine) pendingMoves(view *catalog.Catalog) (arriving []catalog.StreamID, leaving bool) {
	for id, to := range view.Moves() {
		if to == e.id.Session.Node {
			if arriving = append(arriving, id); len(arriving) == MaxMoves {
				break
			}
		} else if !leaving {
			stored, _ := view.Stream(id)
			leaving = stored.Owner == e.id.Session.Node
		}
	}
	return arriving, leaving
}

// hasInherited reports whether this node has gained streams while another has lost some.
func (e *Engine) hasInherited(before, now *catalog.Catalog) bool {
	gained, lost := false, false
	for id, node := range now.Nodes() {
		if earlier, _ := before.Node(id); id == e.id.Session.Node {
			gained = node.Streams > earlier.Streams
		} else if node.Streams < earlier.Streams {
			lost = true
		}
	}
	return gained && lost
}
