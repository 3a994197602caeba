package batch

import (
	"encoding/binary"
	"fmt"

	"github.com/picokafka/picokafka/storage/codec"
)

// A marker is a control batch of one record, which ends a producer's
// transaction in a stream. As in Kafka, big-endian:
//
//	key:   version i16 = 0 | type i16: 0 abort, 1 commit
//	value: version i16 = 0 | coordinator epoch i32 = 0
//
// An abort that ends records also has a header, which clients pass over, with
// the offset of the first of them. So the index of aborted transactions can be
// made from the batches alone, wherever they are copied to.
const (
	markerKeyBytes   = 4
	markerValueBytes = 6
	abortType        = 0
	commitType       = 1
	firstHeader      = "first"
)

// Marker is how a producer's transaction ends.
type Marker struct {
	ProducerID int64
	Epoch      int16
	Commit     bool
}

// Aborted is a transaction whose records a reader of committed ones must skip:
// those of its producer between two offsets.
type Aborted struct {
	ProducerID  int64
	FirstOffset int64
	LastOffset  int64 // Of its marker.
}

// BuildMarker returns m as a batch. firstOffset is that of the transaction's
// first record in the stream, or -1 if it has none.
func BuildMarker(m Marker, timeMs, firstOffset int64) Batch {
	record := Record{Key: make([]byte, markerKeyBytes), Value: make([]byte, markerValueBytes)}
	if m.Commit {
		binary.BigEndian.PutUint16(record.Key[2:], commitType)
	} else if firstOffset >= 0 {
		record.Headers = []Header{{Name: []byte(firstHeader), Value: binary.BigEndian.AppendUint64(nil, uint64(firstOffset))}}
	}
	b := Build(nil, timeMs, []Record{record})
	b.putAttributes(b.attributes() | controlBit)
	b.Enlist(m.ProducerID, m.Epoch)
	return b
}

// Enlist makes a batch that Build made part of a producer's transaction. It has
// no sequence, so it is never taken for a retry.
func (b Batch) Enlist(producerID int64, epoch int16) {
	b.putAttributes(b.attributes() | transactionalBit)
	b.putProducer(producerID, epoch)
	b.seal()
}

// Marker reports whether a control batch commits its transaction or aborts it.
// An error wraps codec.ErrCorrupt.
func (b Batch) Marker() (commit bool, err error) {
	commit, _, err = b.parseMarker()
	return commit, err
}

// Aborts returns the transaction that b aborts, if it is a marker that aborts records.
func (b Batch) Aborts() (Aborted, bool) {
	if !b.IsControl() {
		return Aborted{}, false
	}
	_, first, err := b.parseMarker()
	return Aborted{ProducerID: b.ProducerID(), FirstOffset: first, LastOffset: b.BaseOffset()}, err == nil && first >= 0
}

func (b Batch) parseMarker() (commit bool, firstOffset int64, err error) {
	var r encodedRecord
	_, err = r.parse(b[HeaderSize:], 0)
	if err != nil || !b.IsControl() || len(r.key) != markerKeyBytes || binary.BigEndian.Uint32(r.key) > commitType {
		return false, absent, fmt.Errorf("%w: the batch at offset %d is not a transaction marker", codec.ErrCorrupt, b.BaseOffset())
	}
	firstOffset = absent
	for _, h := range r.appendHeaders(nil) {
		if string(h.Name) == firstHeader && len(h.Value) == 8 {
			firstOffset = int64(binary.BigEndian.Uint64(h.Value))
		}
	}
	return binary.BigEndian.Uint32(r.key) == commitType, firstOffset, nil
}
