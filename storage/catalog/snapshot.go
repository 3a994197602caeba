package catalog

import (
	"fmt"
	"maps"
	"slices"

	"github.com/picokafka/picokafka/storage/codec"
)

// A snapshot item's first byte. A new layout takes a new number.
const (
	itemCounters byte = iota + 1
	itemNode
	itemSession
	itemStream
	itemExtent
	itemObject
	itemDead
	itemMove
)

// Save writes the catalog as small items, each to the encoder that next returns.
func (c *Catalog) Save(next func() *codec.Encoder) {
	item := func(kind byte) *codec.Encoder {
		e := next()
		e.Byte(kind)
		return e
	}
	e := item(itemCounters)
	e.Uint(uint64(c.nextStream))
	e.Uint(uint64(c.nextObject))
	for _, id := range slices.Sorted(maps.Keys(c.nodes)) {
		c.nodes[id].encode(item(itemNode), id)
	}
	for session := range c.sessions.Scan {
		session.encode(item(itemSession))
	}
	type numbered struct {
		id StreamID
		Stream
	}
	streams := func(yield func(numbered) bool) {
		c.streams.Scan(func(id StreamID, s Stream) bool { return yield(numbered{id, s}) })
	}
	for s := range packed(streams) {
		s.encode(item(itemStream), s.id)
	}
	for x := range packed(c.extents.Scan) {
		x.encode(item(itemExtent))
	}
	for id, object := range c.objects.Scan {
		object.encode(item(itemObject), id)
	}
	for id, since := range c.dead.Scan {
		e := item(itemDead)
		e.Uint(uint64(id))
		e.Int(since)
	}
	for id, to := range c.moves.Scan {
		Destination{id, to}.encode(item(itemMove))
	}
}

// Load adds one item that Save wrote. On failure d holds the error.
func (c *Catalog) Load(d *codec.Decoder) {
	switch kind := d.Byte(); kind {
	case itemCounters:
		c.nextStream, c.nextObject = StreamID(d.Uint()), ObjectID(d.Uint())
	case itemNode:
		id := int32(d.Int())
		c.nodes[id] = Node{Epoch: d.Int(), Restarts: int32(d.Int()), Streams: d.Int(), Open: d.Bool()}
	case itemSession:
		c.sessions.Load(Session{
			ID: decodeSessionID(d), Number: d.Uint(), State: SessionState(d.Kind("session state", byte(Retired))),
			WAL: d.Text(), Position: d.Uint(), Rewritten: d.Uint(),
		})
	case itemStream:
		c.streams.Load(StreamID(d.Uint()), Stream{
			Start: d.Int(), End: d.Int(), Bytes: d.Int(), Stamp: d.Int(), Unstable: d.Int(), LongestAbort: d.Int(),
			Cleaned: decodeCleaned(d), Checkpoint: decodeCheckpoint(d), Owner: int32(d.Int()), epochBase: int32(d.Int()), Closed: d.Bool(),
		})
	case itemExtent:
		c.extents.Load(decodeExtent(d))
	case itemObject:
		c.objects.Load(ObjectID(d.Uint()), Object{
			Name: ObjectName{Session: decodeSessionID(d), Serial: d.Uint()}, Run: d.Uint(),
			Size: uint32(d.Uint()), Payload: uint32(d.Uint()), LiveBytes: d.Uint(), Refs: uint32(d.Uint()),
			Format: d.Byte(), Holed: d.Bool(),
		})
	case itemDead:
		c.dead.Load(ObjectID(d.Uint()), d.Int())
	case itemMove:
		to := decodeDestination(d)
		c.moves.Load(to.Stream, to.Node)
	default:
		d.Fail(fmt.Errorf("catalog snapshot item %d: %w", kind, codec.ErrVersion))
	}
}

func (n Node) encode(e *codec.Encoder, id int32) {
	e.Int(int64(id))
	e.Int(n.Epoch)
	e.Int(int64(n.Restarts))
	e.Int(n.Streams)
	e.Bool(n.Open)
}

func (s Session) encode(e *codec.Encoder) {
	s.ID.Encode(e)
	e.Uint(s.Number)
	e.Byte(byte(s.State))
	e.Text(s.WAL)
	e.Uint(s.Position)
	e.Uint(s.Rewritten)
}

func (s Stream) encode(e *codec.Encoder, id StreamID) {
	e.Uint(uint64(id))
	e.Int(s.Start)
	e.Int(s.End)
	e.Int(s.Bytes)
	e.Int(s.Stamp)
	e.Int(s.Unstable)
	e.Int(s.LongestAbort)
	s.Cleaned.encode(e)
	s.Checkpoint.encode(e)
	e.Int(int64(s.Owner))
	e.Int(int64(s.epochBase))
	e.Bool(s.Closed)
}

func (o Object) encode(e *codec.Encoder, id ObjectID) {
	e.Uint(uint64(id))
	o.Name.Session.Encode(e)
	e.Uint(o.Name.Serial)
	e.Uint(o.Run)
	e.Uint(uint64(o.Size))
	e.Uint(uint64(o.Payload))
	e.Uint(o.LiveBytes)
	e.Uint(uint64(o.Refs))
	e.Byte(o.Format)
	e.Bool(o.Holed)
}
