package producers

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/picokafka/picokafka/storage/codec"
)

const (
	// MaxWriters is how many writers a stream remembers.
	MaxWriters = MaxProducers
	// MaxNoteText is the length in bytes of the longest writer id and the longest sequence.
	MaxNoteText = 256

	bytesPerWriter = 128
)

var (
	// ErrWriterFenced refuses a request from an older epoch of its writer.
	ErrWriterFenced = errors.New("a newer epoch of the producer has written")
	// ErrWriterGap refuses a request that does not follow its writer's last.
	ErrWriterGap = errors.New("the producer's sequence has a gap")
	// ErrWriterStart refuses a new writer, or a new epoch of one, that does not start at 0.
	ErrWriterStart = errors.New("a new producer or epoch must start at sequence 0")
	// ErrSequence refuses a sequence that does not sort after the stream's last.
	ErrSequence = errors.New("the sequence is not above the stream's last")
)

// Writer is a producer that names itself, and numbers its requests and not its
// records. One with no ID is none.
type Writer struct {
	ID         string
	Epoch, Seq int64
}

// Note is what must be durable together with a batch, and has no place in one.
type Note struct {
	Writer Writer
	// Sequence, unless empty, must sort after that of every earlier batch of the stream.
	Sequence string
	// Close makes the batch the stream's last. It then needs no records.
	Close bool
}

// Encode appends the note for DecodeNote.
func (n Note) Encode(e *codec.Encoder) {
	n.Writer.encode(e)
	e.Text(n.Sequence)
	e.Bool(n.Close)
}

// DecodeNote reads what Note.Encode wrote.
func DecodeNote(d *codec.Decoder) Note {
	return Note{Writer: decodeWriter(d), Sequence: d.Text(), Close: d.Bool()}
}

func (w Writer) encode(e *codec.Encoder) {
	e.Text(w.ID)
	e.Int(w.Epoch)
	e.Int(w.Seq)
}

func decodeWriter(d *codec.Decoder) Writer { return Writer{ID: d.Text(), Epoch: d.Int(), Seq: d.Int()} }

type writer struct {
	Writer     // As of its last request.
	lastSeen   int64
	lastOffset int64
}

// Writer returns the last request of the writer with the id, or none if it is not remembered.
func (t *Table) Writer(id string, now int64) Writer {
	if w := t.writers[id]; now-w.lastSeen <= ExpiryMs {
		return w.Writer
	}
	return Writer{}
}

// Follows judges a request by its writer's last: it is a retry, may be appended, or is refused.
func (w Writer) Follows(last Writer) (retry bool, err error) {
	switch known := last.ID != ""; {
	case known && w.Epoch < last.Epoch:
		return false, fmt.Errorf("%w: epoch %d came after epoch %d", ErrWriterFenced, w.Epoch, last.Epoch)
	case !known || w.Epoch > last.Epoch:
		if w.Seq != 0 {
			return false, fmt.Errorf("%w, not %d", ErrWriterStart, w.Seq)
		}
		return false, nil
	case w.Seq-1 > last.Seq:
		return false, fmt.Errorf("%w: %d came where %d is due", ErrWriterGap, w.Seq, last.Seq+1)
	default:
		return w.Seq <= last.Seq, nil
	}
}

// CheckSequence returns ErrSequence unless a note may have the sequence.
func (t *Table) CheckSequence(sequence string) error {
	if sequence != "" && sequence <= t.sequence {
		return fmt.Errorf("%w: %q came after %q", ErrSequence, sequence, t.sequence)
	}
	return nil
}

// RecordNote takes in a note that passed the checks, whose batch starts at offset.
func (t *Table) RecordNote(n Note, offset, now int64) {
	t.sequence = max(t.sequence, n.Sequence)
	if n.Writer.ID == "" {
		return
	}
	if _, known := t.writers[n.Writer.ID]; !known && len(t.writers) >= MaxWriters {
		t.forgetStalestWriter()
	}
	t.putWriter(writer{Writer: n.Writer, lastSeen: now, lastOffset: offset})
}

func (t *Table) putWriter(w writer) {
	if t.writers == nil {
		t.writers = map[string]writer{}
	}
	if _, known := t.writers[w.ID]; !known {
		t.writerBytes += w.bytes()
	}
	t.writers[w.ID] = w
}

func (w writer) bytes() int64 { return bytesPerWriter + 2*int64(len(w.ID)) }

func (t *Table) forgetStalestWriter() {
	stalest := writer{lastOffset: math.MaxInt64}
	for _, w := range t.writers {
		if w.lastOffset < stalest.lastOffset {
			stalest = w
		}
	}
	delete(t.writers, stalest.ID)
	t.writerBytes -= stalest.bytes()
}

func (t *Table) encodeWriters(e *codec.Encoder, now int64) {
	ids := slices.DeleteFunc(slices.Sorted(maps.Keys(t.writers)), func(id string) bool { return t.Writer(id, now).ID == "" })
	e.Text(t.sequence)
	e.Count(len(ids))
	for _, id := range ids {
		w := t.writers[id]
		w.encode(e)
		e.Int(w.lastSeen)
		e.Int(w.lastOffset)
	}
}

func (t *Table) decodeWriters(d *codec.Decoder) {
	t.sequence = d.Text()
	for range d.Count() {
		t.putWriter(writer{Writer: decodeWriter(d), lastSeen: d.Int(), lastOffset: d.Int()})
	}
}
