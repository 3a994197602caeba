package protobuf

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/bufbuild/protocompile/linker"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/picokafka/picokafka/schemas/internal/fault"
	"github.com/picokafka/picokafka/schemas/internal/jsontree"
)

// maxSteps is the longest path to a value: a repeated field is one level of messages and two steps.
const maxSteps = 2*fault.MaxDepth + 1

// anyTypes resolves what an Any holds among the messages that the file can see.
// It knows no extensions, since the walker takes those for unknown fields.
type anyTypes struct {
	protoregistry.MessageTypeResolver
	protoregistry.ExtensionTypeResolver
}

func newAnyTypes(file linker.File) anyTypes {
	return anyTypes{linker.ResolverFromFile(file), new(protoregistry.Types)}
}

// FromJSON appends the selected message's indexes and then the message, read by Protobuf's JSON mapping.
func (s *Schema) FromJSON(dst, text []byte, _ int) ([]byte, error) {
	if s.selected == nil {
		return nil, noMessage()
	}
	tree, bad := jsontree.Parse(text, maxSteps)
	if bad != nil {
		return nil, bad
	}
	decoded := dynamicpb.NewMessage(s.selected.descriptor)
	if err := (protojson.UnmarshalOptions{AllowPartial: true, Resolver: s.types}).Unmarshal(text, decoded); err != nil {
		return nil, locate(err, text, tree)
	}
	if index := s.selected.descriptor.Index(); index == 0 {
		dst = append(dst, 0)
	} else {
		dst = binary.AppendVarint(binary.AppendVarint(dst, 1), int64(index))
	}
	out, err := proto.MarshalOptions{AllowPartial: true, Deterministic: true}.MarshalAppend(dst, decoded)
	if err != nil {
		return nil, violation(err)
	}
	return out, s.Check(out[len(dst):]).OrNil()
}

var (
	// The library varies the space in its prefix, so that nobody compares its errors.
	libraryPrefix   = regexp.MustCompile(`^proto:\p{Zs}*`)
	libraryPosition = regexp.MustCompile(`^[a-z ]*\(line (\d+):(\d+)\): `)
)

func violation(err error) *fault.Violation {
	return fault.New("%s", fault.Shorten(libraryPrefix.ReplaceAllString(err.Error(), "")))
}

// locate turns the line and column in one of protojson's errors into a path.
func locate(err error, text []byte, tree *jsontree.Value) *fault.Violation {
	bad := violation(err)
	match := libraryPosition.FindStringSubmatch(bad.Reason)
	if match == nil {
		return bad
	}
	bad.Reason = strings.TrimPrefix(bad.Reason, match[0])
	line, _ := strconv.Atoi(match[1])
	column, _ := strconv.Atoi(match[2])
	offset := 0
	for range line - 1 {
		offset += bytes.IndexByte(text[offset:], '\n') + 1
	}
	for range column - 1 {
		_, size := utf8.DecodeRune(text[offset:])
		offset += size
	}
	return tree.Locate(offset, bad)
}

// ToJSON checks message indexes and their message, and appends it with the
// schema's own field names, and with fields that hold their zero value.
func (s *Schema) ToJSON(dst, data []byte, limit int) ([]byte, error) {
	if bad := s.CheckDatum(data); bad != nil {
		return nil, bad
	}
	m, data, _ := s.choose(data)
	decoded := dynamicpb.NewMessage(m.descriptor)
	if err := (proto.UnmarshalOptions{AllowPartial: true, DiscardUnknown: true, Resolver: s.types}).Unmarshal(data, decoded); err != nil {
		return nil, violation(err)
	}
	if err := s.weigh(decoded, limit); err != nil {
		return nil, err
	}
	text, err := protojson.MarshalOptions{AllowPartial: true, UseProtoNames: true, EmitDefaultValues: true, Resolver: s.types}.Marshal(decoded)
	if err != nil {
		return nil, violation(err)
	}
	out := bytes.NewBuffer(dst)
	if err := json.Compact(out, text); err != nil {
		return nil, violation(err)
	}
	return out.Bytes(), nil
}

// weigh refuses a message whose names alone would pass the limit. protojson has
// no limit, and two bytes on the wire can stand for a thousand named fields.
func (s *Schema) weigh(decoded protoreflect.Message, limit int) error {
	return protorange.Options{Resolver: s.types}.Range(decoded, func(path protopath.Values) error {
		last := path.Index(-1)
		switch value := last.Value.Interface().(type) {
		case protoreflect.Message:
			limit -= namesBytes(value)
		case protoreflect.EnumNumber:
			limit -= enumNameBytes(path, value)
		}
		if limit < 0 {
			return fault.ErrTooLarge
		}
		// The walker does not look inside an Any, so this is the first bound on its depth.
		if path.Len() > maxSteps {
			return fault.TooDeep()
		}
		return nil
	}, nil)
}

func namesBytes(m protoreflect.Message) (size int) {
	// Most of Protobuf's own types have JSON forms without their field names.
	if m.Descriptor().ParentFile().Package() == "google.protobuf" && isStandard(m.Descriptor().ParentFile().Path()) {
		return 0
	}
	for f := range each(m.Descriptor().Fields()) {
		if !f.HasPresence() || m.Has(f) {
			size += len(f.Name()) + len(`"":0`)
		}
	}
	return size
}

func enumNameBytes(path protopath.Values, number protoreflect.EnumNumber) int {
	f := path.Index(-1).Step.FieldDescriptor()
	if f == nil { // An item of a list or a map.
		f = path.Index(-2).Step.FieldDescriptor()
	}
	if f.IsMap() {
		f = f.MapValue()
	}
	if value := f.Enum().Values().ByNumber(number); value != nil && f.Enum().FullName() != "google.protobuf.NullValue" {
		return len(value.Name())
	}
	return 0
}
