// Package batch reads, checks and builds Kafka's RecordBatch v2, the one format
// in which records are stored.
//
// Invariants:
//   - A batch that passed Validate can be read by Each and by every Kafka
//     client: its records fill it exactly, their offsets count up from its base,
//     and its max timestamp is the largest of theirs.
//   - On the way in, only header fields change. Filter alone re-encodes records.
//   - No input makes Next, Validate or Each panic, or inflate more than
//     maxInflatedBytes. All inflation in the process shares fixed budgets.
//
// Batch, big-endian; the CRC-32C covers everything after it:
//
//	base offset i64 | length i32 | leader epoch i32 | magic i8 = 2 | crc u32 |
//	attributes i16 | last offset delta i32 | base time i64 | max time i64 |
//	producer id i64 | producer epoch i16 | base sequence i32 | count i32 | records
//
// Record, in zigzag varints; a length of -1 is null:
//
//	length | attributes i8 | time delta | offset delta | key length | key |
//	value length | value | header count | (name length | name | value length | value)...
package batch

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/picokafka/picokafka/storage/codec"
)

// HeaderSize is the number of bytes before a batch's records.
const HeaderSize = 61

// Where each header field starts.
const (
	baseOffsetAt      = 0
	lengthAt          = 8
	leaderEpochAt     = 12 // The length counts from here.
	magicAt           = 16
	crcAt             = 17
	attributesAt      = 21
	lastOffsetDeltaAt = 23
	baseTimeAt        = 27
	maxTimeAt         = 35
	producerIDAt      = 43
	producerEpochAt   = 51
	baseSequenceAt    = 53
	countAt           = 57
)

// Bits of the attributes field.
const (
	codecBits        = 0x07
	appendTimeBit    = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20
	horizonBit       = 0x40 // The base time is the batch's delete horizon.
)

const (
	magic = 2
	// absent is Kafka's "no timestamp", "no producer", "no sequence" and null.
	absent = -1
)

// Batch is exactly one RecordBatch v2. Accessors read only the header, which
// Next, Validate and Build guarantee to be there.
type Batch []byte

// Next splits off the first batch of data by its length. It does not check the CRC.
func Next(data []byte) (b Batch, rest []byte, err error) {
	if len(data) < HeaderSize {
		return nil, data, fmt.Errorf("%w: %d bytes are too few for a header", ErrCorrupt, len(data))
	}
	b = data
	if size := b.claimedSize(); size < HeaderSize || size > int64(len(data)) {
		return nil, data, fmt.Errorf("%w: it claims %d bytes, and %d are present", ErrCorrupt, size, len(data))
	}
	if b[magicAt] != magic {
		return nil, data, fmt.Errorf("%w: its magic byte is %d", ErrCorrupt, b[magicAt])
	}
	size := int(b.claimedSize())
	return b[:size:size], data[size:], nil
}

// BaseOffset is the first offset of the range that the batch covers.
func (b Batch) BaseOffset() int64 { return b.int64At(baseOffsetAt) }

// NextOffset is the offset after that range. Compaction keeps the range, so it
// may exceed BaseOffset + Count.
func (b Batch) NextOffset() int64 { return b.BaseOffset() + int64(b.lastOffsetDelta()) + 1 }

// MaxTime is the largest record time, in Unix milliseconds.
func (b Batch) MaxTime() int64 { return b.int64At(maxTimeAt) }

// ProducerID is negative unless the producer is idempotent.
func (b Batch) ProducerID() int64 { return b.int64At(producerIDAt) }

// ProducerEpoch is the epoch of ProducerID.
func (b Batch) ProducerEpoch() int16 { return int16(binary.BigEndian.Uint16(b[producerEpochAt:])) }

// BaseSequence is the producer's number for the first record, or -1.
func (b Batch) BaseSequence() int32 { return b.int32At(baseSequenceAt) }

// LastSequence is the producer's number for the last record, or -1. Sequences
// wrap to 0 after math.MaxInt32.
func (b Batch) LastSequence() int32 {
	if b.BaseSequence() < 0 {
		return absent
	}
	return (b.BaseSequence() + b.lastOffsetDelta()) & math.MaxInt32
}

// LeaderEpoch is the stream's epoch when the batch was placed.
func (b Batch) LeaderEpoch() int32 { return b.int32At(leaderEpochAt) }

// Count is the number of records present.
func (b Batch) Count() int32 { return b.int32At(countAt) }

// Codec is how the records are compressed.
func (b Batch) Codec() Codec { return Codec(b.attributes() & codecBits) }

// IsControl reports whether the batch is a transaction marker.
func (b Batch) IsControl() bool { return b.attributes()&controlBit != 0 }

// IsTransactional reports whether the batch is part of a transaction.
func (b Batch) IsTransactional() bool { return b.attributes()&transactionalBit != 0 }

// HasAppendTime reports whether MaxTime is the time of every record.
func (b Batch) HasAppendTime() bool { return b.attributes()&appendTimeBit != 0 }

// Intact reports whether the batch matches its own CRC.
func (b Batch) Intact() bool { return b.storedCRC() == b.actualCRC() }

// Place gives the batch its position in a stream. Both fields lie outside the CRC.
func (b Batch) Place(baseOffset int64, leaderEpoch int32) {
	b.putInt64(baseOffsetAt, baseOffset)
	b.putInt32(leaderEpochAt, leaderEpoch)
}

// StampAppendTime makes ms the time of every record, and updates the CRC.
func (b Batch) StampAppendTime(ms int64) {
	b.putAttributes(b.attributes() | appendTimeBit)
	b.putInt64(maxTimeAt, ms)
	b.seal()
}

func (b Batch) claimedSize() int64     { return leaderEpochAt + int64(b.int32At(lengthAt)) }
func (b Batch) attributes() uint16     { return binary.BigEndian.Uint16(b[attributesAt:]) }
func (b Batch) putAttributes(v uint16) { binary.BigEndian.PutUint16(b[attributesAt:], v) }
func (b Batch) lastOffsetDelta() int32 { return b.int32At(lastOffsetDeltaAt) }
func (b Batch) baseTime() int64        { return b.int64At(baseTimeAt) }
func (b Batch) storedCRC() uint32      { return binary.BigEndian.Uint32(b[crcAt:]) }
func (b Batch) actualCRC() uint32      { return codec.Checksum(0, b[attributesAt:]) }
func (b Batch) seal()                  { binary.BigEndian.PutUint32(b[crcAt:], b.actualCRC()) }

func (b Batch) putProducer(id int64, epoch int16) {
	b.putInt64(producerIDAt, id)
	binary.BigEndian.PutUint16(b[producerEpochAt:], uint16(epoch))
}

func (b Batch) int32At(at int) int32     { return int32(binary.BigEndian.Uint32(b[at:])) }
func (b Batch) int64At(at int) int64     { return int64(binary.BigEndian.Uint64(b[at:])) }
func (b Batch) putInt32(at int, v int32) { binary.BigEndian.PutUint32(b[at:], uint32(v)) }
func (b Batch) putInt64(at int, v int64) { binary.BigEndian.PutUint64(b[at:], uint64(v)) }
