package batch

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// Build encodes records into dst[:0] as one uncompressed batch with no
// producer, all created at timeMs. It ignores their Offset and Time, and
// allocates only if dst has less room than BuiltSize.
func Build(dst []byte, timeMs int64, records []Record) Batch {
	out := slices.Grow(dst[:0], BuiltSize(records))[:HeaderSize]
	for i := range records {
		out = appendRecord(out, i, 0, &records[i])
	}

	b := Batch(out)
	b.Place(0, absent)
	b.putInt32(lengthAt, int32(len(b)-leaderEpochAt))
	b[magicAt] = magic
	b.putAttributes(uint16(None))
	b.putInt32(lastOffsetDeltaAt, int32(len(records)-1))
	b.putInt64(baseTimeAt, timeMs)
	b.putInt64(maxTimeAt, timeMs)
	b.putProducer(absent, absent)
	b.putInt32(baseSequenceAt, absent)
	b.putInt32(countAt, int32(len(records)))
	b.seal()
	return b
}

// BuiltSize is the length of the batch that Build makes of records.
func BuiltSize(records []Record) int {
	size := HeaderSize
	for i := range records {
		length := recordLength(i, 0, &records[i])
		size += varintSize(length) + length
	}
	return size
}

func appendRecord(dst []byte, offsetDelta int, timeDelta int64, r *Record) []byte {
	dst = appendVarint(dst, recordLength(offsetDelta, timeDelta, r))
	dst = append(dst, 0) // Attributes.
	dst = binary.AppendVarint(dst, timeDelta)
	dst = appendVarint(dst, offsetDelta)
	dst = appendField(dst, r.Key)
	dst = appendField(dst, r.Value)
	dst = appendVarint(dst, len(r.Headers))
	for _, h := range r.Headers {
		dst = append(appendVarint(dst, len(h.Name)), h.Name...) // A name is never null.
		dst = appendField(dst, h.Value)
	}
	return dst
}

func recordLength(offsetDelta int, timeDelta int64, r *Record) int {
	length := 1 + varlongSize(timeDelta) + varintSize(offsetDelta) + fieldSize(r.Key) + fieldSize(r.Value) + varintSize(len(r.Headers))
	for _, h := range r.Headers {
		length += fieldSize(h.Name) + fieldSize(h.Value)
	}
	return length
}

func appendField(dst, value []byte) []byte {
	if value == nil {
		return appendVarint(dst, absent)
	}
	return append(appendVarint(dst, len(value)), value...)
}

// fieldSize holds for null too: -1 and 0 both take one byte.
func fieldSize(value []byte) int { return varintSize(len(value)) + len(value) }

func appendVarint(dst []byte, v int) []byte { return binary.AppendVarint(dst, int64(v)) }

func varintSize(v int) int { return varlongSize(int64(v)) }

func varlongSize(v int64) int { return (bits.Len64(uint64(v<<1^v>>63)|1) + 6) / 7 }
