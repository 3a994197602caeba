// Package codec writes and reads the compact fields that stored formats are
// made of: varints, fixed big-endian integers and length-prefixed bytes.
//
// Invariants:
//   - A Decoder never panics and never reads past its input.
//   - After its first error a Decoder returns zero values, so a caller reads a
//     whole structure and checks once.
//   - A decoded count never exceeds the bytes that remain.
package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
)

var (
	// ErrCorrupt is the class of every error that reports damaged stored data.
	ErrCorrupt = errors.New("stored data is damaged")
	// ErrVersion reports stored data in a format that this build does not know.
	ErrVersion = errors.New("unknown format version, written by a newer picokafka")
)

// Seal wraps payload as: version u8 | payload | crc32c u32.
func Seal(version byte, payload []byte) []byte {
	sealed := make([]byte, 0, len(payload)+5)
	sealed = append(append(sealed, version), payload...)
	return binary.BigEndian.AppendUint32(sealed, Checksum(0, sealed))
}

// Unseal checks what Seal wrote and returns the payload.
func Unseal(version byte, sealed []byte) ([]byte, error) {
	end := len(sealed) - 4
	if end < 1 || Checksum(0, sealed[:end]) != binary.BigEndian.Uint32(sealed[end:]) {
		return nil, fmt.Errorf("%w: checksum mismatch", ErrCorrupt)
	}
	if sealed[0] != version {
		return nil, fmt.Errorf("version %d: %w", sealed[0], ErrVersion)
	}
	return sealed[1:end], nil
}

// Encoder appends fields to B. Its zero value is ready to use.
type Encoder struct{ B []byte }

// Byte appends one byte.
func (e *Encoder) Byte(v byte) { e.B = append(e.B, v) }

// Bool appends 0 or 1.
func (e *Encoder) Bool(v bool) {
	if v {
		e.Byte(1)
	} else {
		e.Byte(0)
	}
}

// Uint appends an unsigned varint.
func (e *Encoder) Uint(v uint64) { e.B = binary.AppendUvarint(e.B, v) }

// Int appends a zigzag varint.
func (e *Encoder) Int(v int64) { e.B = binary.AppendVarint(e.B, v) }

// Count appends the length of a list.
func (e *Encoder) Count(n int) { e.Uint(uint64(n)) }

// Fixed32 appends four big-endian bytes.
func (e *Encoder) Fixed32(v uint32) { e.B = binary.BigEndian.AppendUint32(e.B, v) }

// Raw appends v with no length.
func (e *Encoder) Raw(v []byte) { e.B = append(e.B, v...) }

// Bytes appends v after its length.
func (e *Encoder) Bytes(v []byte) { e.Count(len(v)); e.Raw(v) }

// Text appends v after its length.
func (e *Encoder) Text(v string) { e.Count(len(v)); e.B = append(e.B, v...) }

// Decoder reads what an Encoder wrote. Returned slices alias its input.
type Decoder struct {
	rest []byte
	err  error
}

// NewDecoder reads from data.
func NewDecoder(data []byte) *Decoder { return &Decoder{rest: data} }

// Fail records err unless an earlier error stands.
func (d *Decoder) Fail(err error) {
	if d.err == nil {
		d.rest, d.err = nil, err
	}
}

var errTruncated = fmt.Errorf("%w: a field is cut short", ErrCorrupt)

// More reports whether input remains and nothing has failed.
func (d *Decoder) More() bool { return len(d.rest) > 0 }

// Finish returns the first error, or an error if input is left over.
func (d *Decoder) Finish() error {
	if d.More() {
		return fmt.Errorf("%w: %d bytes left over", ErrCorrupt, len(d.rest))
	}
	return d.err
}

// Raw reads n bytes, or returns nil on failure.
func (d *Decoder) Raw(n int) []byte {
	if n > len(d.rest) {
		d.Fail(errTruncated)
		return nil
	}
	v := d.rest[:n:n]
	d.rest = d.rest[n:]
	return v
}

// Byte reads one byte.
func (d *Decoder) Byte() byte {
	if v := d.Raw(1); v != nil {
		return v[0]
	}
	return 0
}

// Kind reads one byte of an enumeration. One above last is from a later release.
func (d *Decoder) Kind(what string, last byte) byte {
	kind := d.Byte()
	if kind > last {
		d.Fail(fmt.Errorf("%s %d: %w", what, kind, ErrVersion))
	}
	return kind
}

// Bool reads what Encoder.Bool wrote.
func (d *Decoder) Bool() bool { return d.Byte() != 0 }

// Uint reads an unsigned varint.
func (d *Decoder) Uint() uint64 {
	v, n := binary.Uvarint(d.rest)
	if n <= 0 {
		d.Fail(errTruncated)
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

// Int reads a zigzag varint.
func (d *Decoder) Int() int64 {
	v := d.Uint()
	return int64(v>>1) ^ -int64(v&1)
}

// Count reads the length of a list whose items take at least a byte each.
func (d *Decoder) Count() int {
	n := d.Uint()
	if n > uint64(len(d.rest)) {
		d.Fail(errTruncated)
		return 0
	}
	return int(n)
}

// Fixed32 reads four big-endian bytes.
func (d *Decoder) Fixed32() uint32 {
	if v := d.Raw(4); v != nil {
		return binary.BigEndian.Uint32(v)
	}
	return 0
}

// Bytes reads a length and that many bytes.
func (d *Decoder) Bytes() []byte { return d.Raw(d.Count()) }

// Text reads a length and a copy of that many bytes.
func (d *Decoder) Text() string { return string(d.Bytes()) }
