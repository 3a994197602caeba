package storage

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/picokafka/picokafka/storage/batch"
	"github.com/picokafka/picokafka/storage/buffer"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
	"github.com/picokafka/picokafka/storage/internal/producers"
)

// A frame's payload is a run of entries, big-endian:
//
//	kind u8 = 1 | stream u64 | time of arrival i64 | record batch
//	kind u8 = 2 | stream u64 | time of arrival i64 | note length u16 | note | record batch
//
// A close with no records has a batch that covers no offsets, and is in no data object.
const (
	entryHeaderBytes = 17
	entryKindBatch   = 1
	entryKindNoted   = 2

	// entryOverheadBytes is charged for the engine's records of a batch and of
	// its stream, so that a cache of tiny batches is bounded as well.
	entryOverheadBytes = 256
)

// entry is a batch in a frame.
type entry struct {
	stream  *stream
	batch   batch.Batch
	note    encodedNote
	arrived int64
	pos     int // Of the batch, from the frame's start.
	closes  bool
	// These are for the figures, and are not stored.
	system   bool
	enqueued time.Duration
}

// encodedNote is a note with its length, or nil for none.
type encodedNote []byte

func encodeNote(note Note) encodedNote {
	if note == (Note{}) {
		return nil
	}
	e := codec.Encoder{B: make([]byte, 2, 64)}
	note.Encode(&e)
	binary.BigEndian.PutUint16(e.B, uint16(len(e.B)-2))
	return e.B
}

func (n encodedNote) decode() (Note, error) {
	d := codec.NewDecoder(n[2:])
	note := producers.DecodeNote(d)
	return note, d.Finish()
}

func (e entry) size() int { return entryHeaderBytes + len(e.note) + len(e.batch) }

// hasState reports whether the entry changes its stream's checkpoint.
func (e entry) hasState() bool { return e.note != nil || producers.Tracks(e.batch) }

func (e entry) age() catalog.Age {
	written := e.batch.MaxTime()
	if written < 0 {
		written = e.arrived
	}
	return catalog.Age{Oldest: written, Newest: written}
}

// frame is one write to the WAL, and afterwards a piece of the tail cache.
type frame struct {
	serial  uint64
	group   *group
	chunk   *buffer.Buffer // The frame holds a reference.
	data    []byte         // In chunk, with the rest of chunk as its capacity.
	entries []entry
	outcome *outcome
	written bool
}

// group is consecutive frames that become one data object.
type group struct {
	first   uint64
	frames  []*frame
	entries int
	bytes   int64 // Of batches.
	// stateBytes is for its streams' producers, whose checkpoints its flush writes.
	stateBytes int64
	// charged is what the group gives back to each budget once it is flushed.
	charged [budgetCount]int64
}

func (g *group) next() uint64 { return g.first + uint64(len(g.frames)) }

// weight is the memory that the group stands for.
func (g *group) weight() int64 { return g.bytes + g.stateBytes + int64(g.entries)*entryOverheadBytes }

// add copies e to the end of the frame, which has room for it, and returns the batch's copy.
func (f *frame) add(e entry) batch.Batch {
	kind := byte(entryKindBatch)
	if e.note != nil {
		kind = entryKindNoted
	}
	f.data = append(f.data, kind)
	f.data = binary.BigEndian.AppendUint64(f.data, uint64(e.stream.id))
	f.data = binary.BigEndian.AppendUint64(f.data, uint64(e.arrived))
	f.data = append(f.data, e.note...)
	e.pos = len(f.data)
	f.data = append(f.data, e.batch...)
	e.batch = f.data[e.pos:len(f.data):len(f.data)]
	if e.note != nil {
		e.note = f.data[e.pos-len(e.note) : e.pos]
	}
	f.list(e)
	return e.batch
}

func (f *frame) list(e entry) {
	f.entries = append(f.entries, e)
	f.group.entries++
	f.group.bytes += int64(len(e.batch))
}

// checksum is that of the frame's payload.
func (f *frame) checksum() (sum uint32) {
	for _, entry := range f.entries {
		sum = entry.batch.ExtendChecksum(codec.Checksum(sum, f.data[entry.pos-len(entry.note)-entryHeaderBytes:entry.pos]))
	}
	return sum
}

// nextEntry splits off the first entry of a frame's payload. It leaves its stream and pos unset.
func nextEntry(payload []byte) (id catalog.StreamID, e entry, rest []byte, err error) {
	if kind := payload[0]; kind != entryKindBatch && kind != entryKindNoted {
		return 0, e, nil, fmt.Errorf("WAL entry kind %d: %w", kind, codec.ErrVersion)
	}
	if len(payload) < entryHeaderBytes+batch.HeaderSize {
		return 0, e, nil, fmt.Errorf("%w: a WAL entry is cut short", codec.ErrCorrupt)
	}
	id, e.arrived = catalog.StreamID(binary.BigEndian.Uint64(payload[1:])), int64(binary.BigEndian.Uint64(payload[9:]))
	if rest = payload[entryHeaderBytes:]; payload[0] == entryKindNoted {
		e.note = rest[:min(2+int(binary.BigEndian.Uint16(rest)), len(rest))]
		note, err := e.note.decode()
		if err != nil {
			return 0, e, nil, fmt.Errorf("the note of a WAL entry: %w", err)
		}
		e.closes, rest = note.Close, rest[len(e.note):]
	}
	if e.batch, rest, err = batch.Next(rest); err != nil {
		return 0, e, nil, fmt.Errorf("%w: a WAL entry holds no batch: %w", codec.ErrCorrupt, err)
	}
	if count, offsets := int64(e.batch.Count()), e.batch.NextOffset()-e.batch.BaseOffset(); count != offsets || count < 0 || count == 0 && !e.closes {
		return 0, e, nil, fmt.Errorf("%w: a WAL entry has %d records for %d offsets", codec.ErrCorrupt, count, offsets)
	}
	return id, e, rest, nil
}
