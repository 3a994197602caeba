package catalog

import (
	"errors"
	"fmt"
	"iter"
)

// ErrNotOpen rejects a move to a node that takes no streams.
var ErrNotOpen = errors.New("the node is not taking streams")

// Fence ends a session of another node, so that its WAL can be replayed.
type Fence struct{ Session SessionID }

func (f Fence) apply(c *Catalog, _ Origin) error {
	c.end(f.Session, Fenced)
	return nil
}

// Abandon retires a session without its WAL. The records that were only there are lost.
type Abandon struct{ Session SessionID }

func (a Abandon) apply(c *Catalog, _ Origin) error {
	if session, ok := c.Session(a.Session); !ok || session.State == Retired {
		return nil
	}
	c.end(a.Session, Retired)
	// A trim may have passed the flushed end, and a record below the start could never be read.
	for id, stream := range c.streams.Copy().Scan {
		if stream.Owner == a.Session.Node && stream.End < stream.Start {
			stream.End = stream.Start
			c.streams.Set(id, stream)
		}
	}
	return nil
}

// end moves a session on to state, unless it is further already.
func (c *Catalog) end(id SessionID, state SessionState) {
	if session, ok := c.Session(id); ok {
		c.SetOpen(id, false)
		session.State = max(session.State, state)
		c.sessions.Set(session)
	}
}

// SetOpen says whether streams may move to a session's node. It passes over a
// session that is not live.
func (c *Catalog) SetOpen(id SessionID, open bool) {
	if c.CheckLive(id) == nil {
		node := c.nodes[id.Node]
		node.Open = open
		c.nodes[id.Node] = node
	}
}

// Unretired yields, oldest first, the node's sessions whose WAL may hold records.
func (c *Catalog) Unretired(node int32) iter.Seq[Session] {
	return func(yield func(Session) bool) {
		c.sessions.Ascend(Session{ID: SessionID{Node: node}}, func(s Session) bool {
			return s.ID.Node == node && (s.State == Retired || yield(s))
		})
	}
}

// IsStopped reports whether all that the node acknowledged is in data objects,
// and it can acknowledge no more.
func (c *Catalog) IsStopped(node int32) bool {
	for range c.Unretired(node) {
		return false
	}
	return true
}

// Move sends streams away from a node. Those of a stopped node go at once, and
// those of any other are pending until it hands them over. It passes over
// streams that the node does not own.
type Move struct {
	From    int32
	Streams []Destination
}

// Destination is where a stream is to go.
type Destination struct {
	Stream StreamID
	Node   int32
}

func (m Move) apply(c *Catalog, _ Origin) error {
	for _, to := range m.Streams {
		if !c.nodes[to.Node].Open {
			return fmt.Errorf("node %d: %w", to.Node, ErrNotOpen)
		}
	}
	stopped := c.IsStopped(m.From)
	for _, to := range m.Streams {
		switch stream, ok := c.streams.Get(to.Stream); {
		case !ok || stream.Owner != m.From || to.Node == m.From:
		case stopped:
			c.reassign(to.Stream, stream, to.Node)
		default:
			c.moves.Set(to.Stream, to.Node)
		}
	}
	return nil
}

// HandOver completes the pending moves of the proposer's streams, to which it
// has stopped appending. A move whose destination has closed since is dropped.
type HandOver struct{ Ends []Mark }

// Mark is an offset in a stream.
type Mark struct {
	Stream StreamID
	Offset int64
}

func (h HandOver) apply(c *Catalog, from Origin) error {
	for _, end := range h.Ends {
		to, pending := c.moves.Get(end.Stream)
		// A stream that ends elsewhere has records in the WAL, which the new owner would not see.
		switch stream, _ := c.streams.Get(end.Stream); {
		case !pending || stream.Owner != from.Session.Node || stream.End != end.Offset:
		case c.nodes[to].Open:
			c.reassign(end.Stream, stream, to)
		default:
			c.moves.Delete(end.Stream)
		}
	}
	return nil
}

func (c *Catalog) reassign(id StreamID, stream Stream, to int32) {
	c.countStreams(stream.Owner, -1)
	c.countStreams(to, 1)
	stream.Owner, stream.epochBase = to, c.Epoch(stream)+1-c.nodes[to].Restarts
	c.streams.Set(id, stream)
	c.moves.Delete(id)
}

// Moves yields the streams that are pending, and the node that each is to go to.
func (c *Catalog) Moves() iter.Seq2[StreamID, int32] { return c.moves.Scan }

// MovingTo returns where a stream is to go, if it is pending.
func (c *Catalog) MovingTo(id StreamID) (node int32, pending bool) { return c.moves.Get(id) }
