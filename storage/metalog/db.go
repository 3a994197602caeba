package metalog

import (
	"context"
	"crypto/rand"
	"time"
)

// ID is a random name for a cluster, a writer, a row or a snapshot.
type ID [16]byte

// NewID returns an ID that nothing else has.
func NewID() ID {
	var id ID
	_, _ = rand.Read(id[:]) // Documented never to fail.
	return id
}

// Position names a row. An empty log is at index 0, with the cluster's
// identity for an ID.
type Position struct {
	Index uint64
	ID    ID
}

// Row is one entry of the log. Data is opaque to the database.
type Row struct {
	Position
	Previous ID
	Data     []byte
}

// Snapshot describes the state after the row at Index. The zero value means none.
type Snapshot struct {
	Index uint64
	ID    ID // The snapshot's own: two nodes may write one for the same row.
	Bytes int64
}

// Head is the state of a database at one instant.
type Head struct {
	Identity ID
	Last     Position
	Snapshot Snapshot // The newest complete one.
}

// DB stores a log and its snapshots. Package metalogtest checks these rules.
//
// Methods are called concurrently and bound their own waiting. A write that
// returns nil is durable, and every later read sees it; no read sees a write
// that is not durable. A write that returns an error may have happened, or may
// happen later. A Log retries every error but those that wrap codec.ErrCorrupt
// or codec.ErrVersion.
type DB interface {
	// String names the database in errors and logs. It holds no password.
	String() string
	// Head reads the current head.
	Head(ctx context.Context) (Head, error)
	// Append, in one autocommit statement, advances the head and inserts a row
	// at that index whose Previous is the old head's ID. So indexes have no
	// gaps, appear in order, and do not depend on which rows are still kept.
	Append(ctx context.Context, id ID, data []byte) error
	// Rows returns kept rows with an index above after, in order: at least one
	// if there is any, and no more once their Data has reached maxBytes.
	Rows(ctx context.Context, after uint64, maxBytes int) ([]Row, error)

	// PutChunk stores chunk number n of a snapshot whose Bytes is not yet
	// known. Repeating it is harmless.
	PutChunk(ctx context.Context, of Snapshot, n int, data []byte) error
	// Chunk returns a stored chunk, or nil if there is none.
	Chunk(ctx context.Context, of Snapshot, n int) ([]byte, error)
	// CommitSnapshot follows the last PutChunk. If s is newer than the head's
	// snapshot, it atomically takes that one's place and deletes the rows that
	// one covered; the rows between the two stay, so that a node a little
	// behind need not reload. In any case it deletes the chunks that can no
	// longer be used: those of other snapshots at or below the head's.
	// Repeating it is harmless.
	CommitSnapshot(ctx context.Context, s Snapshot) error
}

// SharedDB is a DB that other processes append to as well. A Log reads it when
// notified, and polls it in case a notification was lost.
type SharedDB interface {
	DB
	// Listen calls changed after appends, until ctx ends or the connection
	// fails, and returns why. It may miss some. changed does not block.
	Listen(ctx context.Context, changed func()) error
	// Beat stores a heartbeat outside the log, on a connection of its own. It
	// returns the latest of each other session, and the database's time.
	// Heartbeats need not be durable, and one an hour old may be dropped.
	Beat(ctx context.Context, own Heartbeat) (others []Heartbeat, now time.Time, err error)
}

// Heartbeat is a sign of life from one run of a node.
type Heartbeat struct {
	Node  int32
	Epoch int64
	Count int64 // Differs from that of the one before.
	// Timeout is the least silence after which the node expects to be fenced.
	Timeout time.Duration
	// Stalled says that the node cannot write to its storage.
	Stalled bool
	// Applied is the index of the last row of the log that the node has applied.
	Applied uint64
}
