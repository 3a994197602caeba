// Package avro compiles, compares, checks and transcodes Avro.
//
// Invariants:
//   - hamba/avro parses schemas and never sees a record: its decoder believes
//     the lengths and counts that it reads.
//   - Checking a bare datum allocates nothing unless it fails, and its time is
//     bounded by the datum's length times fault.MaxDepth.
//   - Only bytes that passed the check are decoded.
package avro

import (
	"sync/atomic"

	"github.com/picokafka/picokafka/schemas/internal/jsontree"
)

type kind uint8

const (
	kindNull kind = iota
	kindBoolean
	kindInt
	kindLong
	kindFloat
	kindDouble
	kindBytes
	kindString
	kindRecord
	kindEnum
	kindFixed
	kindArray
	kindMap
	kindUnion
)

var kindNames = []string{
	"null", "boolean", "int", "long", "float", "double", "bytes", "string",
	"record", "enum", "fixed", "array", "map", "union",
}

// node is a type. Named types are shared, so nodes may form cycles.
type node struct {
	kind kind
	// empty means that every value is zero bytes long. The walker skips such
	// types, since records of records of nulls can stand for any amount of work.
	empty bool
	// size is the length of a fixed, or the number of symbols or branches.
	size     int
	stored   []*field // The fields that are not empty.
	items    *node    // Of an array or a map.
	branches []*node

	name    string // In full.
	aliases []string
	fields  []*field
	symbols []string
	// index finds a field or a symbol by its name.
	index map[string]int

	logical          string
	precision, scale int

	// source is the object that declared the type, if one did.
	source   *jsontree.Value
	imported bool
}

type field struct {
	typ      *node
	name     string
	aliases  []string
	fallback *jsontree.Value // The default, or nil.
	source   *jsontree.Value
}

func (n *node) String() string {
	if n.name != "" {
		return kindNames[n.kind] + " " + n.name
	}
	return kindNames[n.kind]
}

// Schema is a compiled Avro schema.
type Schema struct {
	root *node
	tree *jsontree.Value
	// lastWriter spares a producer of containers a compilation for each.
	lastWriter atomic.Pointer[containerSchema]
}

// Envelope returns the schemas of the fields key and value, if the schema is
// a record with no others. A missing one is "".
func (s *Schema) Envelope() (key, value string) {
	for _, f := range s.root.fields {
		if f.name != "key" && f.name != "value" {
			return "", ""
		}
	}
	part := func(name string) string {
		if i, ok := s.root.index[name]; ok && s.root.kind == kindRecord {
			return canonical(s.root.fields[i].typ, false)
		}
		return ""
	}
	return part("key"), part("value")
}
