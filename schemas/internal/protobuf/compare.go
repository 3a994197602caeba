package protobuf

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/picokafka/picokafka/schemas/internal/fault"
)

// Compare applies the rules of Confluent's registry. Fields are matched by
// number and messages by name; enums and names of fields may change freely.
func Compare(reader, writer *Schema) fault.Problems {
	var c comparison
	var problems fault.Problems
	if read, written := reader.file.Package(), writer.file.Package(); read != written {
		problems = fault.Problem("the reader's package is %q and the writer's is %q", read, written)
	}
	return c.Result(problems.And(c.declared(reader.file.Messages(), writer.file.Messages())))
}

type comparison struct {
	fault.Comparison[protoreflect.MessageDescriptor]
}

func (c *comparison) declared(reader, writer protoreflect.MessageDescriptors) (problems fault.Problems) {
	for written := range each(writer) {
		if written.IsMapEntry() {
			continue
		}
		if read := reader.ByName(written.Name()); read == nil {
			problems = problems.And(fault.Problem("the reader lacks the writer's message %s", localName(written)))
		} else {
			problems = problems.And(c.messages(read, written)).And(c.declared(read.Messages(), written.Messages()))
		}
	}
	return problems
}

// localName leaves out the package, which may change in an imported file.
func localName(d protoreflect.Descriptor) string {
	return strings.TrimPrefix(string(d.FullName()), string(d.ParentFile().Package())+".")
}

func problemAt(d protoreflect.Descriptor, format string, args ...any) fault.Problems {
	problems := fault.Problem(format, args...)
	problems[0].Path = localName(d)
	return problems
}

func (c *comparison) messages(reader, writer protoreflect.MessageDescriptor) fault.Problems {
	return c.Visit(reader, writer, func() (problems fault.Problems) {
		for written := range each(writer.Fields()) {
			if read := reader.Fields().ByNumber(written.Number()); read != nil {
				problems = problems.And(c.fields(read, read, written))
			} else if written.Cardinality() == protoreflect.Required {
				problems = problems.And(problemAt(written, "the writer requires it, and the reader does not have it"))
			}
		}
		for read := range each(reader.Fields()) {
			if read.Cardinality() == protoreflect.Required && writer.Fields().ByNumber(read.Number()) == nil {
				problems = problems.And(problemAt(read, "the reader requires it, and the writer does not have it"))
			}
		}
		for oneof := range each(reader.Oneofs()) {
			if !oneof.IsSynthetic() {
				problems = problems.And(compareOneof(oneof, writer))
			}
		}
		return problems
	})
}

// wireClasses groups the kinds that can read each other.
var wireClasses = map[protoreflect.Kind]protoreflect.Kind{
	protoreflect.Int32Kind: protoreflect.Int64Kind, protoreflect.Uint32Kind: protoreflect.Int64Kind,
	protoreflect.Uint64Kind: protoreflect.Int64Kind, protoreflect.BoolKind: protoreflect.Int64Kind,
	protoreflect.EnumKind: protoreflect.Int64Kind, protoreflect.Sint32Kind: protoreflect.Sint64Kind,
	protoreflect.Sfixed32Kind: protoreflect.Fixed32Kind, protoreflect.Sfixed64Kind: protoreflect.Fixed64Kind,
	protoreflect.StringKind: protoreflect.BytesKind,
}

func wireClass(f protoreflect.FieldDescriptor) protoreflect.Kind {
	if class, ok := wireClasses[f.Kind()]; ok {
		return class
	}
	return f.Kind()
}

// fields compares the types of two fields, or of the keys or values of the map at.
func (c *comparison) fields(at, reader, writer protoreflect.FieldDescriptor) fault.Problems {
	switch {
	case reader.IsMap() && writer.IsMap():
		return c.fields(at, reader.MapKey(), writer.MapKey()).And(c.fields(at, reader.MapValue(), writer.MapValue()))
	case reader.IsMap() != writer.IsMap(), wireClass(reader) != wireClass(writer),
		reader.Message() != nil && localName(reader.Message()) != localName(writer.Message()):
		return problemAt(at, "the reader's %s cannot read the writer's %s at number %d", describe(reader), describe(writer), at.Number())
	case reader.Message() != nil:
		return c.messages(reader.Message(), writer.Message())
	case wireType(reader.Kind()) != protowire.BytesType && reader.Cardinality() != writer.Cardinality() && labelled(reader) && labelled(writer):
		return problemAt(at, "it is %s for the reader and %s for the writer", reader.Cardinality(), writer.Cardinality())
	}
	return nil
}

// labelled reports whether the field's declaration says optional, required or
// repeated. Confluent's registry compares labels only when both sides have one.
func labelled(f protoreflect.FieldDescriptor) bool {
	return f.HasOptionalKeyword() || f.Cardinality() != protoreflect.Optional
}

func describe(f protoreflect.FieldDescriptor) string {
	switch {
	case f.IsMap():
		return "map"
	case f.Message() != nil:
		return "message " + localName(f.Message())
	}
	return f.Kind().String()
}

// compareOneof refuses a oneof that joins what the writer can set together, or that lost a member.
func compareOneof(reader protoreflect.OneofDescriptor, writer protoreflect.MessageDescriptor) (problems fault.Problems) {
	// The origins of its members are the writer's oneofs and plain fields.
	var origins []protoreflect.Descriptor
	for read := range each(reader.Fields()) {
		if written := writer.Fields().ByNumber(read.Number()); written != nil && inOneof(written) {
			origins = append(origins, written.ContainingOneof())
		} else if written != nil {
			origins = append(origins, written)
		}
	}
	if origins = slices.Compact(origins); len(origins) > 1 {
		return problemAt(reader, "the reader's oneof joins fields that the writer can set together")
	}
	before := writer.Oneofs().ByName(reader.Name())
	if before == nil && len(origins) == 1 {
		before, _ = origins[0].(protoreflect.OneofDescriptor) // It was renamed.
	}
	if before == nil {
		return nil
	}
	for written := range each(before.Fields()) {
		if reader.Parent().(protoreflect.MessageDescriptor).Fields().ByNumber(written.Number()) == nil {
			problems = problems.And(problemAt(written, "it is in the writer's oneof %s, and the reader does not have it", before.Name()))
		}
	}
	return problems
}

// inOneof does not count the oneof that stands behind proto3's optional.
func inOneof(f protoreflect.FieldDescriptor) bool {
	return f.ContainingOneof() != nil && !f.ContainingOneof().IsSynthetic()
}
