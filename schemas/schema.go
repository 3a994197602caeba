// Package schemas compiles Avro, JSON Schema and Protobuf schemas, compares
// them as Confluent's registry does, checks records against them, and turns
// records into plain JSON and back.
//
// Invariants:
//   - Nothing here reads the network or the disk, whatever a schema refers to.
//   - A check never changes or keeps the record. Its time and memory are bounded,
//     whatever lengths, counts and nesting the record claims.
//   - A bare or framed Avro or Protobuf record that passes costs no allocation.
//   - A refusal says where the fault is: a line and column, or a field's path.
//   - What FromJSON writes passes CheckFramed.
package schemas

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/picokafka/picokafka/schemas/internal/avro"
	"github.com/picokafka/picokafka/schemas/internal/fault"
	"github.com/picokafka/picokafka/schemas/internal/jsonschema"
	"github.com/picokafka/picokafka/schemas/internal/jsontree"
	"github.com/picokafka/picokafka/schemas/internal/protobuf"
	"github.com/picokafka/picokafka/schemas/internal/turns"
)

const (
	// MaxSchemaBytes bounds a schema's text, as given and in canonical form.
	MaxSchemaBytes = 1 << 20
	// MaxReferences bounds the schemas that one refers to, directly or not.
	MaxReferences = 500

	// maxReferencedBytes bounds the text of those references, which is parsed again for each user.
	maxReferencedBytes = 4 * MaxSchemaBytes
)

// ErrInvalidSchema is in every error of Compile and Parts.
var ErrInvalidSchema = errors.New("invalid schema")

// Format is a schema language. Its numbers are stored and never change.
type Format uint8

// The formats.
const (
	Avro Format = iota + 1
	JSON
	Protobuf
)

var formatNames = []string{Avro: "AVRO", JSON: "JSON", Protobuf: "PROTOBUF"}

// String returns Confluent's schemaType.
func (f Format) String() string {
	if f < Avro || f > Protobuf {
		return fmt.Sprintf("format %d", uint8(f))
	}
	return formatNames[f]
}

// ParseFormat reads Confluent's schemaType, in which "" is Avro.
func ParseFormat(schemaType string) (Format, error) {
	index := slices.Index(formatNames, schemaType)
	if index < 0 {
		return 0, fmt.Errorf("%w: the type %s is not AVRO, JSON or PROTOBUF", ErrInvalidSchema, fault.Quote(schemaType))
	}
	return max(Format(index), Avro), nil
}

// Reference gives a schema the name by which another uses it: an Avro full
// name, a $ref or an import path. Its own references come with it.
type Reference struct {
	Name   string
	Schema *Schema
}

// compiled is what every format can do. Records are without Confluent's header.
type compiled interface {
	Canonical(normalize bool) string
	// Check takes a record that never had the header, and CheckDatum what followed one.
	Check(record []byte) *fault.Violation
	CheckDatum(datum []byte) *fault.Violation
	FromJSON(dst, text []byte, limit int) ([]byte, error)
	ToJSON(dst, datum []byte, limit int) ([]byte, error)
}

// Schema is a compiled schema. It is safe for concurrent use.
type Schema struct {
	format   Format
	compiled compiled
	bytes    int
	// refs holds indirect references too, each after those that it uses.
	refs []Reference
}

// Compile parses a schema. For Protobuf, text is a .proto file or a
// FileDescriptorProto in base64.
func Compile(format Format, text string, refs []Reference) (*Schema, error) {
	turns.Compiling.Take()
	defer turns.Compiling.End()
	s, err := compile(format, strings.TrimPrefix(text, jsontree.ByteOrderMark), refs)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalidSchema, err)
	}
	return s, nil
}

func compile(format Format, text string, refs []Reference) (s *Schema, err error) {
	if len(text) > MaxSchemaBytes {
		return nil, fmt.Errorf("it has %d bytes, and the limit is %d", len(text), MaxSchemaBytes)
	}
	s = &Schema{format: format, bytes: len(text)}
	if s.refs, err = flatten(format, refs); err != nil {
		return nil, err
	}
	switch format {
	case Avro:
		var ordered []*avro.Schema
		for _, ref := range s.refs {
			ordered = append(ordered, ref.Schema.compiled.(*avro.Schema))
		}
		s.compiled, err = avro.Compile(text, ordered)
	case JSON:
		s.compiled, err = jsonschema.Compile(text, byName[*jsonschema.Schema](s.refs))
	case Protobuf:
		s.compiled, err = protobuf.Compile(text, byName[*protobuf.Schema](s.refs))
	default:
		err = fmt.Errorf("%s is unknown", format)
	}
	if err == nil && len(s.Canonical(false)) > MaxSchemaBytes {
		return nil, fmt.Errorf("its canonical form has more than %d bytes", MaxSchemaBytes)
	}
	return s, err
}

// flatten lists direct and indirect references. Where two share a name, the later is the nearer.
func flatten(format Format, direct []Reference) (all []Reference, err error) {
	bytes, named := 0, map[string][]Reference{}
	for _, ref := range direct {
		if ref.Schema == nil || ref.Schema.format != format {
			return nil, fmt.Errorf("the reference %s is not a schema of type %s", fault.Quote(ref.Name), format)
		}
		for _, next := range append(slices.Clip(ref.Schema.refs), ref) {
			if !slices.ContainsFunc(named[next.Name], next.same) {
				named[next.Name] = append(named[next.Name], next)
				all, bytes = append(all, next), bytes+next.Schema.bytes
			}
		}
		if len(all) > MaxReferences || bytes > maxReferencedBytes {
			return nil, fmt.Errorf("it refers, directly or not, to more than %d schemas or %d bytes", MaxReferences, maxReferencedBytes)
		}
	}
	return all, nil
}

// same holds for a schema that was compiled twice, as well as for one that is shared.
func (r Reference) same(other Reference) bool {
	return r.Name == other.Name && (r.Schema == other.Schema || r.Schema.Canonical(false) == other.Schema.Canonical(false))
}

func byName[T compiled](refs []Reference) map[string]T {
	named := make(map[string]T, len(refs))
	for _, ref := range refs {
		named[ref.Name] = ref.Schema.compiled.(T)
	}
	return named
}

// Format returns the schema's language.
func (s *Schema) Format() Format { return s.format }

// Canonical returns a text that compiles, with the same references, to the same
// schema. Layout and comments do not show in it. With normalize, neither does
// the order of JSON properties, or of Protobuf's imports, fields and enum values.
func (s *Schema) Canonical(normalize bool) string { return s.compiled.Canonical(normalize) }

// Serialized returns a base64 FileDescriptorProto for Protobuf, and
// Canonical(false) for the other formats.
func (s *Schema) Serialized() string {
	if file, ok := s.compiled.(*protobuf.Schema); ok {
		return file.Serialized()
	}
	return s.Canonical(false)
}

// Parts splits an envelope, a schema whose top level holds nothing but key and
// value. A missing part is nil. Any other schema is itself the value.
//
// An Avro or JSON part is a schema of its own, with the envelope's references.
// A Protobuf part is the same file with the message Key or Value selected.
func (s *Schema) Parts() (key, value *Schema, err error) {
	switch c := s.compiled.(type) {
	case *protobuf.Schema:
		keyMessage, valueMessage := c.Envelope()
		key, value = s.selecting(keyMessage), s.selecting(valueMessage)
	case interface{ Envelope() (key, value string) }:
		keyText, valueText := c.Envelope()
		if key, err = s.part("key", keyText); err != nil {
			return nil, nil, err
		}
		if value, err = s.part("value", valueText); err != nil {
			return nil, nil, err
		}
	}
	if key == nil && value == nil {
		return nil, s, nil
	}
	return key, value, nil
}

func (s *Schema) selecting(message *protobuf.Schema) *Schema {
	if message == nil {
		return nil
	}
	part := *s
	part.compiled = message
	return &part
}

func (s *Schema) part(name, text string) (*Schema, error) {
	if text == "" {
		return nil, nil
	}
	part, err := compile(s.format, text, s.refs)
	if err != nil {
		return nil, fmt.Errorf("%w: the envelope's %s does not stand alone: %w", ErrInvalidSchema, name, err)
	}
	return part, nil
}

// Incompatibilities lists why reader cannot read what writer wrote, as
// Confluent's registry judges it: at most 20 reasons, each naming its field.
// Backward compatibility has the newer schema as the reader.
func Incompatibilities(reader, writer *Schema) []string {
	if reader.format != writer.format {
		return []string{fmt.Sprintf("the reader's type is %s and the writer's is %s", reader.format, writer.format)}
	}
	var problems fault.Problems
	switch r := reader.compiled.(type) {
	case *avro.Schema:
		problems = avro.Compare(r, writer.compiled.(*avro.Schema))
	case *jsonschema.Schema:
		problems = jsonschema.Compare(r, writer.compiled.(*jsonschema.Schema))
	case *protobuf.Schema:
		problems = protobuf.Compare(r, writer.compiled.(*protobuf.Schema))
	}
	var reasons []string
	for _, problem := range problems {
		if reason := problem.Error(); !slices.Contains(reasons, reason) {
			reasons = append(reasons, reason)
		}
	}
	return reasons
}
