// Package protobuf compiles, compares, checks and transcodes Protocol Buffers.
//
// Invariants:
//   - Imports come from the caller's references or are built in.
//   - A file and its descriptor have the same canonical text, and that text
//     gives every message the index that it had.
//   - Checking a message allocates nothing unless it fails, and only bytes
//     that passed are decoded.
package protobuf

import (
	"context"
	"embed"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/linker"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/picokafka/picokafka/schemas/internal/fault"
)

// fileName is what Confluent's clients call a file that has no name.
const fileName = "default"

// builtin holds the imports, besides google/protobuf, that Confluent's serializers do not register.
//
//go:embed builtin
var builtin embed.FS

// Schema is a compiled file, with one of its messages selected.
type Schema struct {
	file linker.File
	// source is the canonical text, and normalized the same in a fixed order.
	source, normalized string
	serialized         string
	messages           []*message
	types              anyTypes
	// selected is the message of unframed records and of JSON. It is nil in a file with none.
	selected *message
	// isPart means that framed records must hold the selected message too.
	isPart bool
}

// Compile parses .proto text, or a FileDescriptorProto in base64.
func Compile(text string, refs map[string]*Schema) (s *Schema, err error) {
	// Descriptors come from clients, and the libraries expect those that protoc makes.
	defer func() {
		if r := recover(); r != nil {
			s, err = nil, fmt.Errorf("the descriptor is malformed: %v", r)
		}
	}()
	if raw, err := base64.StdEncoding.DecodeString(strings.TrimSpace(text)); err == nil && len(raw) > 0 {
		if text, err = descriptorSource(raw, refs); err != nil {
			return nil, err
		}
	}
	if strings.TrimSpace(text) == "" {
		return nil, errors.New("line 1, column 1: it is empty")
	}
	// Only LF ends a comment, which in a file with CR alone would swallow the rest.
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	if err := checkNesting(text); err != nil {
		return nil, err
	}
	s = &Schema{}
	if s.file, err = link(protocompile.SearchResult{Source: strings.NewReader(text)}, refs); err != nil {
		return nil, err
	}
	if s.source, err = canonical(s.file, false); err != nil {
		return nil, err
	}
	if s.normalized, err = canonical(s.file, true); err != nil {
		return nil, err
	}
	raw, err := proto.MarshalOptions{Deterministic: true}.Marshal(protodesc.ToFileDescriptorProto(s.file))
	if err != nil {
		return nil, err
	}
	s.serialized, s.types = base64.StdEncoding.EncodeToString(raw), newAnyTypes(s.file)
	if s.messages, err = plan(s.file); len(s.messages) > 0 {
		s.selected = s.messages[0]
	}
	return s, err
}

// descriptorSource prints a descriptor, so that it meets every check that text does.
func descriptorSource(raw []byte, refs map[string]*Schema) (string, error) {
	var descriptor descriptorpb.FileDescriptorProto
	if err := (proto.UnmarshalOptions{RecursionLimit: fault.MaxDepth}).Unmarshal(raw, &descriptor); err != nil || len(descriptor.ProtoReflect().GetUnknown()) > 0 {
		return "", errors.New("line 1, column 1: it is neither .proto text nor a FileDescriptorProto in base64")
	}
	descriptor.Name, descriptor.SourceCodeInfo = new(fileName), nil
	fillJSONNames(descriptor.MessageType)
	file, err := link(protocompile.SearchResult{Proto: &descriptor}, refs)
	if err != nil {
		return "", err
	}
	return canonical(file, false)
}

// fillJSONNames adds the default JSON names, which protoc leaves out of generated code and the linker needs.
func fillJSONNames(messages []*descriptorpb.DescriptorProto) {
	for _, m := range messages {
		for _, f := range m.Field {
			if f.JsonName == nil {
				f.JsonName = new(defaultJSONName(f.GetName()))
			}
		}
		fillJSONNames(m.NestedType)
	}
}

func defaultJSONName(name string) string {
	words := strings.Split(name, "_")
	for i, word := range words {
		if i > 0 && word != "" {
			words[i] = strings.ToUpper(word[:1]) + word[1:]
		}
	}
	return strings.Join(words, "")
}

func link(main protocompile.SearchResult, refs map[string]*Schema) (linker.File, error) {
	find := func(path string) (protocompile.SearchResult, error) {
		if path == fileName {
			return main, nil
		}
		if ref := refs[path]; ref != nil && !isStandard(path) {
			return protocompile.SearchResult{Source: strings.NewReader(ref.source)}, nil
		}
		if text, err := builtin.ReadFile("builtin/" + path); err == nil {
			return protocompile.SearchResult{Source: strings.NewReader(string(text))}, nil
		}
		return protocompile.SearchResult{}, fmt.Errorf("the import %s is not among the schema's references", fault.Quote(path))
	}
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(protocompile.ResolverFunc(find)), MaxParallelism: 1}
	files, err := compiler.Compile(context.Background(), fileName)
	if placed, ok := errors.AsType[reporter.ErrorWithPos](err); ok {
		at, reason := placed.GetPosition(), fault.Shorten(placed.Unwrap().Error())
		if at.Line > 0 {
			reason = fmt.Sprintf("line %d, column %d: %s", at.Line, at.Col, reason)
		}
		if at.Filename != fileName {
			reason = fmt.Sprintf("in %s: %s", fault.Quote(at.Filename), reason)
		}
		return nil, errors.New(reason)
	} else if err != nil {
		return nil, errors.New(fault.Shorten(err.Error()))
	}
	return files[0], nil
}

// isStandard reports whether path is one of Protobuf's own files. A reference
// cannot replace those, since their JSON forms assume their fields.
func isStandard(path string) bool {
	_, err := protocompile.WithStandardImports(protocompile.CompositeResolver{}).FindFileByPath(path)
	return err == nil
}

var bracketsOutsideText = regexp.MustCompile(`(?s)//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[{}<>]`)

// checkNesting runs before the parser, which bounds the depth of messages but not of option values.
func checkNesting(text string) error {
	depth := 0
	for _, match := range bracketsOutsideText.FindAllStringIndex(text, -1) {
		switch text[match[0]] {
		case '{', '<':
			depth++
		case '}', '>':
			depth--
		}
		if depth > fault.MaxDepth {
			return fmt.Errorf("%s: %w", fault.Position(text, match[0]), fault.TooDeep())
		}
	}
	return nil
}

// Serialized returns the file's descriptor in base64.
func (s *Schema) Serialized() string { return s.serialized }

// Envelope selects the messages Key and Value, if the file has no others at its top level.
func (s *Schema) Envelope() (key, value *Schema) {
	if s.isPart {
		return nil, nil
	}
	for _, m := range s.messages {
		part := *s
		part.selected, part.isPart = m, true
		switch m.descriptor.Name() {
		case "Key":
			key = &part
		case "Value":
			value = &part
		default:
			return nil, nil
		}
	}
	return key, value
}
