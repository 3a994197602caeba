package schemas

import (
	"encoding/binary"

	"github.com/picokafka/picokafka/schemas/internal/avro"
	"github.com/picokafka/picokafka/schemas/internal/fault"
	"github.com/picokafka/picokafka/schemas/internal/turns"
)

// FrameBytes is the length of Confluent's header: a zero, and a big-endian schema id.
const FrameBytes = 5

// quickBytes is the size of record that is decoded without a turn. It is done before another can begin on its core.
const quickBytes = 4 << 10

// Violation is how a record breaks its schema, with the path of the field.
// Every error in this file is a *Violation or ErrTooLarge.
type Violation = fault.Violation //nolint:errname // The word that users see, in schema_violation.

// ErrTooLarge means that FromJSON or ToJSON would pass its limit.
var ErrTooLarge = fault.ErrTooLarge

// FrameID reads Confluent's header. A bare Avro datum can look as if it had one.
func FrameID(record []byte) (id int32, ok bool) {
	if len(record) < FrameBytes || record[0] != 0 {
		return 0, false
	}
	return int32(binary.BigEndian.Uint32(record[1:])), true
}

func unframed() error {
	return fault.New("it does not begin with a zero byte and a schema id")
}

// Check checks a record without a header: JSON text, a Protobuf message (the
// file's first, or the envelope's part), an Avro datum, or an Avro object
// container whose schema s can read.
func (s *Schema) Check(record []byte) error {
	if s.format == JSON && len(record) > quickBytes || s.format == Avro && avro.IsContainer(record) {
		turns.Decoding.Take()
		defer turns.Decoding.End()
	}
	return s.compiled.Check(record).OrNil()
}

// CheckFramed checks a record with a header, whose id the caller has found to
// be that of s. Protobuf's message indexes may choose any message of the file,
// unless s is an envelope's part.
func (s *Schema) CheckFramed(record []byte) error {
	if _, ok := FrameID(record); !ok {
		return unframed()
	}
	if s.format == JSON && len(record) > quickBytes {
		turns.Decoding.Take()
		defer turns.Decoding.End()
	}
	return s.compiled.CheckDatum(record[FrameBytes:]).OrNil()
}

// FromJSON checks plain JSON and appends it to dst as a framed record of at
// most limit bytes. On an error it returns dst.
func (s *Schema) FromJSON(dst []byte, id int32, text []byte, limit int) ([]byte, error) {
	if len(text) > quickBytes {
		turns.Decoding.Take()
		defer turns.Decoding.End()
	}
	framed := binary.BigEndian.AppendUint32(append(dst, 0), uint32(id))
	framed, err := s.compiled.FromJSON(framed, text, limit-FrameBytes)
	return within(dst, framed, limit, err)
}

// ToJSON checks a framed record and appends it to dst as one line of plain
// JSON, of at most limit bytes. On an error it returns dst.
func (s *Schema) ToJSON(dst, record []byte, limit int) ([]byte, error) {
	if _, ok := FrameID(record); !ok {
		return dst, unframed()
	}
	if len(record) > quickBytes {
		turns.Decoding.Take()
		defer turns.Decoding.End()
	}
	text, err := s.compiled.ToJSON(dst, record[FrameBytes:], limit)
	return within(dst, text, limit, err)
}

func within(dst, extended []byte, limit int, err error) ([]byte, error) {
	switch {
	case err != nil:
		return dst, err
	case len(extended)-len(dst) > limit:
		return dst, ErrTooLarge
	}
	return extended, nil
}
