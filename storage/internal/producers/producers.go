// Package producers remembers what each idempotent producer last wrote to a
// stream, so that a retry is recognised and a gap refused, and which of them
// have a transaction open there. It does the same for writers, whose numbers
// travel in a Note beside the batch.
//
// Invariants:
//   - A Table is a function of the batches and notes recorded and their times, so
//     replaying a stream's WAL onto its checkpoint rebuilds it.
//   - A Table holds at most MaxProducers and MaxWriters, and forgets the stalest first.
//   - A producer is never forgotten while its transaction is open.
package producers

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/picokafka/picokafka/storage/batch"
)

const (
	// MaxProducers is how many producers a stream remembers.
	MaxProducers = 10_000
	// MaxOpen is how many of them may have a transaction open.
	MaxOpen = MaxProducers / 2
	// ExpiryMs is how long a silent producer is remembered: a day, as in Kafka.
	ExpiryMs = 24 * 60 * 60 * 1000

	window           = 5 // The most requests that a Kafka producer has in flight.
	bytesPerProducer = 384
	none             = -1
)

var (
	// ErrOutOfOrder refuses a batch that does not follow its producer's last.
	ErrOutOfOrder = errors.New("out of order sequence number")
	// ErrFenced refuses a batch from an older epoch of its producer.
	ErrFenced = errors.New("producer epoch is out of date")
	// ErrInTransaction refuses a plain batch from a producer whose transaction is open.
	ErrInTransaction = errors.New("the producer has a transaction open, and the batch is not part of it")
	// ErrTooManyOpen refuses a batch that would open one transaction too many.
	ErrTooManyOpen = fmt.Errorf("a partition can be in at most %d open transactions", MaxOpen)
)

// Written is a batch that is in the stream.
type Written struct {
	BaseOffset int64
	MaxTime    int64

	firstSequence, lastSequence int32
}

type producer struct {
	epoch      int16
	marked     bool // It has had a marker.
	lastSeen   int64
	lastOffset int64     // Where its newest batch or marker starts.
	lastTime   int64     // Of the same.
	openedAt   int64     // The first offset of its open transaction, or none.
	recent     []Written // Those of this epoch that have a sequence, oldest first.
}

func (p *producer) lastSequence() int32 {
	if len(p.recent) == 0 {
		return none
	}
	return p.recent[len(p.recent)-1].lastSequence
}

// Table is one stream's producers. Its zero value is empty.
type Table struct {
	byID map[int64]*producer
	open []int64 // The first offsets of open transactions, in order.

	writers     map[string]writer
	writerBytes int64
	sequence    string // The highest of any note.
}

// Bytes is about the memory that the table and its checkpoint take.
func (t *Table) Bytes() int64 {
	return int64(len(t.byID))*bytesPerProducer + t.writerBytes + 2*int64(len(t.sequence))
}

// Tracks reports whether b comes from an idempotent producer.
func Tracks(b batch.Batch) bool { return b.ProducerID() >= 0 }

func (t *Table) find(id, now int64) *producer {
	if p := t.byID[id]; p != nil && (p.openedAt != none || now-p.lastSeen <= ExpiryMs) {
		return p
	}
	return nil
}

// Check returns the original if b is a retry, nil if b may be appended, or why
// not. An unknown producer may have been forgotten, so it may start at any
// sequence, unless fromZero says that it starts afresh in each transaction.
// A marker needs no check.
func (t *Table) Check(b batch.Batch, now int64, fromZero bool) (*Written, error) {
	p := t.find(b.ProducerID(), now)
	if p != nil && b.ProducerEpoch() < p.epoch {
		return nil, fmt.Errorf("%w: producer %d sent epoch %d after epoch %d", ErrFenced, b.ProducerID(), b.ProducerEpoch(), p.epoch)
	}
	if b.BaseSequence() != none && (p != nil || fromZero) {
		if original, err := p.checkSequence(b); original != nil || err != nil {
			return original, err
		}
	}
	switch isOpen := p != nil && p.openedAt != none; {
	case isOpen && !b.IsTransactional():
		return nil, fmt.Errorf("producer %d: %w", b.ProducerID(), ErrInTransaction)
	case !isOpen && b.IsTransactional() && len(t.open) >= MaxOpen:
		return nil, ErrTooManyOpen
	}
	return nil, nil
}

// checkSequence takes a nil producer as one that has written nothing.
func (p *producer) checkSequence(b batch.Batch) (*Written, error) {
	first, expected := b.BaseSequence(), int32(0)
	if p != nil && b.ProducerEpoch() == p.epoch {
		for i, w := range p.recent {
			if w.firstSequence == first && w.lastSequence == b.LastSequence() {
				return &p.recent[i], nil
			}
		}
		expected = (p.lastSequence() + 1) & math.MaxInt32
	}
	if first != expected {
		return nil, fmt.Errorf("%w: producer %d sent %d where %d is due", ErrOutOfOrder, b.ProducerID(), first, expected)
	}
	return nil, nil
}

// IsLast reports whether b is the newest batch of a producer that is remembered.
func (t *Table) IsLast(b batch.Batch, now int64) bool {
	p := t.find(b.ProducerID(), now)
	return p != nil && len(p.recent) > 0 && p.recent[len(p.recent)-1].BaseOffset == b.BaseOffset()
}

// OpenedAt returns the first offset of the producer's open transaction, or -1.
func (t *Table) OpenedAt(id int64) int64 {
	if p := t.byID[id]; p != nil {
		return p.openedAt
	}
	return none
}

// FirstOpen returns the first offset of the oldest open transaction, if there is one.
func (t *Table) FirstOpen() (offset int64, ok bool) {
	if len(t.open) == 0 {
		return 0, false
	}
	return t.open[0], true
}

// Record notes a marker, or a batch that passed Check, once it has its offsets.
func (t *Table) Record(b batch.Batch, now int64) {
	id := b.ProducerID()
	p := t.find(id, now)
	if p == nil {
		delete(t.byID, id)
		t.makeRoom()
		p = &producer{epoch: b.ProducerEpoch(), openedAt: none}
		t.byID[id] = p
	}
	if b.ProducerEpoch() > p.epoch {
		p.epoch, p.recent = b.ProducerEpoch(), p.recent[:0]
	}
	p.lastSeen, p.lastOffset, p.lastTime = now, b.BaseOffset(), b.MaxTime()
	if b.BaseSequence() != none {
		if len(p.recent) == window {
			p.recent = slices.Delete(p.recent, 0, 1)
		}
		p.recent = append(p.recent, Written{b.BaseOffset(), b.MaxTime(), b.BaseSequence(), b.LastSequence()})
	}
	switch {
	case b.IsControl():
		p.marked = true
		if i, found := slices.BinarySearch(t.open, p.openedAt); found {
			t.open, p.openedAt = slices.Delete(t.open, i, i+1), none
		}
	case b.IsTransactional() && p.openedAt == none:
		t.open, p.openedAt = append(t.open, b.BaseOffset()), b.BaseOffset()
	}
}

func (t *Table) makeRoom() {
	if t.byID == nil {
		t.byID = map[int64]*producer{}
	}
	if len(t.byID) < MaxProducers {
		return
	}
	stalest, lowest := int64(0), int64(math.MaxInt64)
	for id, p := range t.byID {
		if p.lastOffset < lowest && p.openedAt == none {
			stalest, lowest = id, p.lastOffset
		}
	}
	delete(t.byID, stalest)
}

// Description is a producer as a stream knows it.
type Description struct {
	ID           int64
	Epoch        int16
	LastSequence int32 // -1 if it has written no batch at this epoch.
	LastTime     int64
	Marked       bool  // It has had a marker.
	OpenedAt     int64 // The first offset of its open transaction, or -1.
}

// Describe returns the producers that have not expired by now, in order of id.
func (t *Table) Describe(now int64) []Description {
	ids := t.remembered(now)
	described := make([]Description, len(ids))
	for i, id := range ids {
		p := t.byID[id]
		described[i] = Description{ID: id, Epoch: p.epoch, LastSequence: p.lastSequence(), LastTime: p.lastTime, Marked: p.marked, OpenedAt: p.openedAt}
	}
	return described
}
