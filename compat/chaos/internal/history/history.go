// Package history is what clients sent to a cluster and got from it, and the rules that this must keep.
//
// Invariants:
//   - Check is a pure function of the history.
//   - Every record that is sent has a WriteID of its own, which its value carries.
//   - An outcome is Unknown unless an answer settled it. Check allows such a write to be stored once or not at all.
//   - The final log is read after every client has stopped and every node has been killed, so nothing lands later.
package history

import (
	"fmt"
	"time"
)

// History is one round of chaos.
type History struct {
	Writes       []Write       // In order of id, from 1.
	Transactions []Transaction // In order of id, from 1.
	Readers      []Reader
	Copied       []string // The topics that the copying group must have read to their ends.
	Bookmarks    []Bookmark
	Faults       []string // The kind of each that was carried out.
	Transfers    int      // Those that a node accepted.
	// Complaints are what the run saw for itself, such as a wait that never ended.
	Complaints []Anomaly

	Logs []Log // Of every partition, at the end.
	// Unfinished are the transactional ids that the cluster lists as open at the end.
	Unfinished []string
}

// Partition is one of a topic.
type Partition struct {
	Topic string
	Index int32
}

func (p Partition) String() string { return fmt.Sprintf("%s/%d", p.Topic, p.Index) }

// Outcome is what a client knows of a write, a transaction or a commit of an offset.
type Outcome string

// The outcomes.
const (
	Unknown      Outcome = "unknown"
	Acknowledged Outcome = "acknowledged"
	// Refused must have had no effect. For a transaction, it means that no commit was asked for.
	Refused Outcome = "refused"
	// Mismatched is Refused because a conditional append named another offset than the next.
	Mismatched Outcome = "mismatched"
)

type (
	// WriteID names a Write. 0 is none, or bytes that nobody sent.
	WriteID int
	// TransactionID names a Transaction. 0 is none.
	TransactionID int
)

// NoOffset is the Offset of a write whose answer gave none.
const NoOffset = -1

// Write is one record that was sent.
type Write struct {
	ID WriteID
	// Writer's records must be stored in the order of their ids. If it is empty, no order was promised.
	Writer string `json:",omitempty"`
	Partition
	Transaction TransactionID `json:",omitempty"`
	CopyOf      WriteID       `json:",omitempty"` // The record that a member of the copying group had read.
	Match       *int64        `json:",omitempty"` // The offset that a conditional append asked for.

	Sent, Answered time.Time
	Outcome        Outcome
	Offset         int64 // Where it was acknowledged. If it is Mismatched, the next offset that the answer gave.
}

// Transaction is an attempt at one. Acknowledged means committed.
type Transaction struct {
	ID        TransactionID
	Outcome   Outcome
	Abandoned bool `json:",omitempty"` // Its producer went away on purpose.
}

// Reader is a consumer or a group, and what it was given, in order. It starts at the beginning of each partition.
type Reader struct {
	Name          string
	CommittedOnly bool
	MayRepeat     bool     // A group goes back to its last commit.
	Finished      []string // The topics that it must have read to their ends.
	Reads         []Read
}

// Read is one record that a reader was given.
type Read struct {
	Partition
	Offset int64
	Write  WriteID
}

// Bookmark is a commit or a fetch of a group's offset in one partition. They are made one at
// a time, and each commit has an offset of its own. Before the first, the offset is NoOffset.
type Bookmark struct {
	At      time.Time
	Fetched bool
	Offset  int64
	Outcome Outcome
}

// Log is all that a partition holds.
type Log struct {
	Partition
	Stable, End int64 // The last stable offset and the high watermark.
	Entries     []Entry
}

// EntryKind tells records from markers.
type EntryKind string

// The kinds.
const (
	Plain         EntryKind = "plain"
	Transactional EntryKind = "transactional"
	CommitMarker  EntryKind = "commit"
	AbortMarker   EntryKind = "abort"
)

// Entry is what is at one offset.
type Entry struct {
	Offset   int64
	Kind     EntryKind
	Producer int64
	Write    WriteID `json:",omitempty"`
}

func (e Entry) isMarker() bool { return e.Kind == CommitMarker || e.Kind == AbortMarker }
