package catalog

import (
	"fmt"
	"slices"

	"github.com/picokafka/picokafka/storage/codec"
)

// Origin is who proposed a command, and when by their clock, in Unix milliseconds.
type Origin struct {
	Session SessionID
	Time    int64
}

// Command is a change that the engine proposes.
type Command interface {
	// Encode appends the command for DecodeCommand.
	Encode(e *codec.Encoder)
	apply(c *Catalog, from Origin) error
}

// Apply carries out cmd, or rejects it and changes nothing.
func (c *Catalog) Apply(from Origin, cmd Command) error {
	if _, registering := cmd.(Register); !registering {
		if err := c.CheckLive(from.Session); err != nil {
			return err
		}
	}
	return cmd.apply(c, from)
}

// Register starts the proposer's session, and fences its node's older one.
type Register struct{ WAL string }

func (r Register) apply(c *Catalog, from Origin) error {
	id := from.Session
	node, known := c.nodes[id.Node]
	if known {
		if id.Epoch <= node.Epoch {
			return fmt.Errorf("node %d has already run at epoch %d, so epoch %d is too low: %w", id.Node, node.Epoch, id.Epoch, ErrFenced)
		}
		c.end(SessionID{id.Node, node.Epoch}, Fenced)
		node.Restarts++
	}
	node.Epoch, node.Open = id.Epoch, false
	c.nodes[id.Node] = node
	c.sessions.Set(Session{ID: id, Number: uint64(c.sessions.Len()) + 1, WAL: r.WAL})
	return nil
}

// Retire records that a WAL ends at Position, so that all of it is in objects.
type Retire struct {
	Session  SessionID // The proposer's own, or a fenced one.
	Position uint64
}

func (r Retire) apply(c *Catalog, from Origin) error {
	if _, err := c.walAt(r.Session, r.Position, from); err != nil {
		return err
	}
	c.end(r.Session, Retired)
	return nil
}

// walAt returns a session whose WAL the proposer may commit from position on.
func (c *Catalog) walAt(id SessionID, position uint64, from Origin) (Session, error) {
	session, ok := c.Session(id)
	if !ok || id != from.Session && session.State != Fenced {
		return session, fmt.Errorf("session %s is not awaiting recovery: %w", id, ErrStale)
	}
	if session.Position != position {
		return session, fmt.Errorf("the WAL of session %s is committed up to %d, not %d: %w", id, session.Position, position, ErrStale)
	}
	return session, nil
}

// Flush commits an object that holds a WAL's frames From up to To.
type Flush struct {
	Session  SessionID // Whose WAL: the proposer's own, or a fenced one.
	From, To uint64
	Object   NewObject // It has one section for each stream.
}

func (f Flush) apply(c *Catalog, from Origin) error {
	session, err := c.walAt(f.Session, f.From, from)
	if err != nil {
		return err
	}
	for _, section := range f.Object.Sections {
		x := section.Extent
		if stream, ok := c.streams.Get(x.Stream); ok && (stream.End != x.Start || stream.Owner != f.Session.Node) {
			return fmt.Errorf("stream %d ends at %d on node %d, but node %d flushed it from %d: %w",
				x.Stream, stream.End, stream.Owner, f.Session.Node, x.Start, ErrStale)
		}
	}
	c.extend(from, f.Object)
	session.Position = f.To
	c.sessions.Set(session)
	return nil
}

// extend adds an object whose sections each continue a different stream.
func (c *Catalog) extend(from Origin, added NewObject) {
	object := c.addObject(from.Session, added)
	for section := range packed(slices.Values(added.Sections)) {
		x := section.Extent
		stream, ok := c.streams.Get(x.Stream)
		if !ok {
			c.markHoled(object)
			continue
		}
		if x.Object = object; x.Bytes > 0 {
			c.addExtent(&stream, x)
			stream.End = x.End
		}
		stream.Stamp, stream.LongestAbort = max(stream.Stamp, section.Stamp), max(stream.LongestAbort, section.LongestAbort)
		stream.Closed = stream.Closed || section.Closes
		if section.Checkpoint.Len > 0 {
			stream.Unstable = section.Unstable
			c.moveCheckpoint(&stream, Checkpoint{object, section.Checkpoint}, from.Time)
		}
		c.streams.Set(x.Stream, stream)
	}
	c.dereference(object, 0, from.Time)
}

// Trim raises streams' start offsets, which must not exceed their durable ends.
// It passes over deleted streams.
type Trim struct{ Starts []Mark }

func (t Trim) apply(c *Catalog, from Origin) error {
	for _, start := range t.Starts {
		if stream, ok := c.streams.Get(start.Stream); ok && start.Offset > stream.Start {
			c.trim(start.Stream, &stream, start.Offset, from.Time)
			c.streams.Set(start.Stream, stream)
		}
	}
	return nil
}

// Forget drops dead objects whose bytes have been deleted.
type Forget struct{ Objects []ObjectID }

func (f Forget) apply(c *Catalog, _ Origin) error {
	for _, id := range f.Objects {
		if _, wasDead := c.dead.Delete(id); wasDead {
			c.objects.Delete(id)
		}
	}
	return nil
}
