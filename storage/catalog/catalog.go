// Package catalog is the engine's metadata as a pure value: sessions, streams,
// and the extents that map a stream's offsets to bytes in data objects.
//
// Invariants:
//   - Apply does no I/O and reads no clock. A rejected command changes nothing.
//   - Only a live session changes anything, and a node has at most one.
//   - A stream changes owner only when all of it is in data objects, and its
//     epoch then rises.
//   - A stream's extents are contiguous from its Start, which never falls, to its End.
//   - A fork's extents may point to the same bytes as its parent's.
//   - An object is dead exactly when no extent and no checkpoint points to it,
//     and never comes back to life.
//   - Stream ids, object ids and session numbers are never reused.
//   - Streams, extents and objects hold no pointers, so that millions of them
//     cost the garbage collector nothing.
package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"

	"github.com/tidwall/btree"
)

var (
	// ErrFenced rejects a command of a session that is no longer live.
	ErrFenced = errors.New("session is fenced")
	// ErrStale rejects a command that was made from a state that has since changed.
	ErrStale = errors.New("command is out of date")
)

// StreamID names a stream for good.
type StreamID uint64

// ObjectID names a data object. Zero means none.
type ObjectID uint64

// SessionID names one run of a node.
type SessionID struct {
	Node  int32
	Epoch int64
}

// String is the form used in object keys and file names.
func (s SessionID) String() string { return fmt.Sprintf("%d-%d", s.Node, s.Epoch) }

// ParseSessionID is the inverse of String.
func ParseSessionID(text string) (s SessionID, ok bool) {
	_, err := fmt.Sscanf(text, "%d-%d", &s.Node, &s.Epoch)
	return s, err == nil && s.String() == text
}

// SessionState only moves forward.
type SessionState byte

const (
	// Live sessions may write.
	Live SessionState = iota
	// Fenced sessions may not, but their WAL may hold records that are in no object.
	Fenced
	// Retired sessions have nothing left in their WAL.
	Retired
)

// Session is one run of a node and its WAL.
type Session struct {
	ID       SessionID
	Number   uint64 // Counts the cluster's sessions from 1.
	State    SessionState
	WAL      string // Where the WAL is, for messages.
	Position uint64 // The first WAL frame that is not in a data object.
	// Rewritten is the serial of the newest object that it committed by Rewrite.
	Rewritten uint64
}

// Node outlives its sessions, and owns streams.
type Node struct {
	Epoch    int64 // Of its newest session.
	Restarts int32
	Streams  int64
	Open     bool // Its live session takes streams.
}

// Span is a run of bytes in an object, with their checksum.
type Span struct{ Pos, Len, Sum uint32 }

// Stream is what data objects hold of a stream. Its owner may have more in its WAL.
type Stream struct {
	Start      int64 // It passes End if records were trimmed while in the WAL.
	End        int64
	Bytes      int64 // Of its extents.
	Cleaned    Cleaned
	Stamp      int64 // The newest append time that the engine gave a batch.
	Checkpoint Checkpoint
	// Unstable is one more than the first offset of the oldest transaction that
	// is open at End, or zero if none is.
	Unstable int64
	// LongestAbort is the most offsets from an aborted transaction's first record to its marker.
	LongestAbort int64
	Owner        int32
	// The stream's epoch is this plus its owner's restarts, so that a restart
	// raises the epoch of a million streams without touching one.
	epochBase int32
	Closed    bool // End is final.
}

// StableBelow is the last stable offset of a stream that has no further transactional batch below end.
func (s Stream) StableBelow(end int64) int64 {
	if s.Unstable == 0 {
		return end
	}
	return s.Unstable - 1
}

// Cleaned is how far key compaction has got.
type Cleaned struct {
	Offset int64 // Below it, no two records have the same key.
	// Horizon is when the first tombstone below Offset may go, or zero.
	Horizon int64
}

// Age is when the oldest and the newest batch of an extent count as written:
// at their largest record time or, if they have none, when they arrived.
type Age struct{ Oldest, Newest int64 }

// Join returns the age of both.
func (a Age) Join(b Age) Age { return Age{min(a.Oldest, b.Oldest), max(a.Newest, b.Newest)} }

// Checkpoint points to a stream's producer state as of its End.
type Checkpoint struct {
	Object ObjectID
	Span   Span
}

// Extent is a run of one stream's batches in one object.
type Extent struct {
	Stream     StreamID
	Start, End int64
	MaxTime    int64
	Age        Age
	Object     ObjectID
	Span       Span // The only block or, if Indexed, the list of blocks.
	Bytes      uint32
	Indexed    bool
	Aborts     Aborts
}

// Aborts points to the list of the transactions that an extent's markers abort.
type Aborts struct {
	From int64 // The lowest first offset among them.
	Span Span  // Empty if there are none.
}

// ObjectName is who wrote an object, which decides its key.
type ObjectName struct {
	Session SessionID
	Serial  uint64
}

// Object is a data object.
type Object struct {
	Name ObjectName
	// Run is the serial of the first object that was written in one go with it.
	// Objects of a run hold different streams or offsets.
	Run       uint64
	Size      uint32
	Payload   uint32 // Its batches and checkpoints, alive or not.
	LiveBytes uint64 // Bytes that forks share count once for each.
	Refs      uint32 // Extents and checkpoints that point to it.
	Format    byte
	// Holed says that it holds records that have been deleted, or moved and so may be.
	Holed bool
}

// Catalog is changed by one goroutine, which hands Clones to readers.
type Catalog struct {
	nextStream StreamID
	nextObject ObjectID
	nodes      map[int32]Node // Few, so copied whole.
	sessions   *btree.BTreeG[Session]
	streams    *btree.Map[StreamID, Stream]
	extents    *btree.BTreeG[Extent] // By stream, then end.
	objects    *btree.Map[ObjectID, Object]
	dead       *btree.Map[ObjectID, int64] // When each died.
	moves      *btree.Map[StreamID, int32] // Where each pending stream is to go.
}

// New returns an empty catalog.
func New() *Catalog {
	unlocked := btree.Options{NoLocks: true}
	return &Catalog{
		nextStream: 1,
		nextObject: 1,
		nodes:      map[int32]Node{},
		sessions: btree.NewBTreeGOptions(func(a, b Session) bool {
			return cmp.Or(cmp.Compare(a.ID.Node, b.ID.Node), cmp.Compare(a.ID.Epoch, b.ID.Epoch)) < 0
		}, unlocked),
		streams: new(btree.Map[StreamID, Stream]),
		extents: btree.NewBTreeGOptions(func(a, b Extent) bool {
			return a.Stream < b.Stream || a.Stream == b.Stream && a.End < b.End
		}, btree.Options{NoLocks: true, Degree: extentDegree}),
		objects: new(btree.Map[ObjectID, Object]),
		dead:    new(btree.Map[ObjectID, int64]),
		moves:   new(btree.Map[StreamID, int32]),
	}
}

// Clone returns a copy that shares all that neither side changes.
func (c *Catalog) Clone() *Catalog {
	clone := *c
	clone.nodes = maps.Clone(c.nodes)
	clone.sessions, clone.streams, clone.extents = c.sessions.Copy(), c.streams.Copy(), c.extents.Copy()
	clone.objects, clone.dead, clone.moves = c.objects.Copy(), c.dead.Copy(), c.moves.Copy()
	return &clone
}

// Node looks a node up.
func (c *Catalog) Node(id int32) (Node, bool) {
	node, ok := c.nodes[id]
	return node, ok
}

// Nodes yields every node that has ever registered, in no order.
func (c *Catalog) Nodes() iter.Seq2[int32, Node] { return maps.All(c.nodes) }

// Session looks a session up.
func (c *Catalog) Session(id SessionID) (Session, bool) { return c.sessions.Get(Session{ID: id}) }

// Sessions yields every session there has been, by node and then epoch.
func (c *Catalog) Sessions() iter.Seq[Session] { return c.sessions.Scan }

// CheckLive returns ErrFenced unless the session is live.
func (c *Catalog) CheckLive(id SessionID) error {
	if session, ok := c.Session(id); !ok || session.State != Live {
		return fmt.Errorf("node %d at epoch %d: %w", id.Node, id.Epoch, ErrFenced)
	}
	return nil
}

// Stream looks a stream up.
func (c *Catalog) Stream(id StreamID) (Stream, bool) { return c.streams.Get(id) }

// Epoch is the stream's epoch, which rises whenever its writer changes.
func (c *Catalog) Epoch(s Stream) int32 { return s.epochBase + c.nodes[s.Owner].Restarts }

// Extents yields in order the stream's extents that reach past offset.
func (c *Catalog) Extents(id StreamID, offset int64) iter.Seq[Extent] {
	return func(yield func(Extent) bool) {
		c.extents.Ascend(Extent{Stream: id, End: offset + 1}, func(x Extent) bool {
			return x.Stream == id && yield(x)
		})
	}
}

// ExtentsFrom yields the extents of a stream and of all later ones, by stream and then offset.
func (c *Catalog) ExtentsFrom(id StreamID) iter.Seq[Extent] {
	return func(yield func(Extent) bool) { c.extents.Ascend(Extent{Stream: id}, yield) }
}

// Streams yields every stream, oldest first.
func (c *Catalog) Streams() iter.Seq2[StreamID, Stream] { return c.streams.Scan }

// Object looks an object up, dead or alive.
func (c *Catalog) Object(id ObjectID) (Object, bool) { return c.objects.Get(id) }

// Objects yields every object, dead ones too, oldest first.
func (c *Catalog) Objects() iter.Seq2[ObjectID, Object] { return c.objects.Scan }

// DeadObjects yields the objects that nothing points to, and since when.
func (c *Catalog) DeadObjects() iter.Seq2[ObjectID, int64] { return c.dead.Scan }

// IsDead reports whether nothing points to the object any more.
func (c *Catalog) IsDead(id ObjectID) bool {
	object, _ := c.objects.Get(id)
	return object.Refs == 0
}

// StreamCount is the number of streams.
func (c *Catalog) StreamCount() int { return c.streams.Len() }

// DeletedStreams counts the streams that have ever been deleted.
func (c *Catalog) DeletedStreams() uint64 { return uint64(c.nextStream) - 1 - uint64(c.streams.Len()) }
