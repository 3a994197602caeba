package protobuf

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile/linker"
	"github.com/jhump/protoreflect/v2/protoprint"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"
)

// The numbers of fields in descriptor.proto, of which source paths are made.
const (
	fileMessagesTag   = 4
	messageFieldsTag  = 2
	messageNestingTag = 3
)

// Canonical returns the file as .proto text without comments. With normalize,
// imports are in order of name, and fields and enum values in order of number.
func (s *Schema) Canonical(normalize bool) string {
	if normalize {
		return s.normalized
	}
	return s.source
}

func canonical(file linker.File, normalize bool) (string, error) {
	descriptor := protodesc.ToFileDescriptorProto(file)
	if normalize {
		sortImports(descriptor)
		sortEnums(descriptor.EnumType)
		sortMessages(descriptor.MessageType)
	}
	descriptor.SourceCodeInfo = &descriptorpb.SourceCodeInfo{}
	for i, m := range descriptor.MessageType {
		placeNested(descriptor.SourceCodeInfo, m, []int32{fileMessagesTag, int32(i)})
	}
	rebuilt, err := protodesc.NewFile(descriptor, linker.ResolverFromFile(file))
	if err != nil {
		return "", err
	}
	var text strings.Builder
	err = (&protoprint.Printer{Compact: true, ForceFullyQualifiedNames: true}).PrintProtoFile(rebuilt, &text)
	return text.String(), err
}

// placeNested orders a message's fields and nested messages for the printer,
// which would put fields first. A map or a group declares a nested message of
// its own, so that would change the indexes that framed records carry.
func placeNested(info *descriptorpb.SourceCodeInfo, m *descriptorpb.DescriptorProto, path []int32) {
	place := func(tag int32, index int) {
		line := int32(len(info.Location) + 1)
		info.Location = append(info.Location, &descriptorpb.SourceCodeInfo_Location{
			Path: append(slices.Clip(path), tag, int32(index)), Span: []int32{line, 0, 1},
		})
	}
	implied := map[string]bool{}
	for i, nested := range m.NestedType {
		implied[nested.GetName()] = nested.GetOptions().GetMapEntry()
		placeNested(info, nested, append(slices.Clip(path), messageNestingTag, int32(i)))
	}
	for _, f := range m.Field {
		if f.GetType() == descriptorpb.FieldDescriptorProto_TYPE_GROUP {
			implied[typeName(f)] = true
		}
	}
	next := 0
	placeDeclared := func() {
		for ; next < len(m.NestedType) && !implied[m.NestedType[next].GetName()]; next++ {
			place(messageNestingTag, next)
		}
	}
	for i, f := range m.Field {
		if implied[typeName(f)] {
			placeDeclared()
			next++
		}
		place(messageFieldsTag, i)
	}
	placeDeclared()
}

func typeName(f *descriptorpb.FieldDescriptorProto) string {
	return f.GetTypeName()[strings.LastIndexByte(f.GetTypeName(), '.')+1:]
}

func sortImports(file *descriptorpb.FileDescriptorProto) {
	sorted := slices.Sorted(slices.Values(file.Dependency))
	for _, marked := range [][]int32{file.PublicDependency, file.WeakDependency} {
		for i, index := range marked {
			marked[i] = int32(slices.Index(sorted, file.Dependency[index]))
		}
	}
	file.Dependency = sorted
}

// sortEnums leaves each first value, which is the default, in its place.
func sortEnums(enums []*descriptorpb.EnumDescriptorProto) {
	for _, enum := range enums {
		slices.SortStableFunc(enum.Value[1:], func(a, b *descriptorpb.EnumValueDescriptorProto) int {
			return cmp.Compare(a.GetNumber(), b.GetNumber())
		})
	}
}

// sortMessages sorts what is in each message. The fields of a oneof stay together, at its lowest number.
func sortMessages(messages []*descriptorpb.DescriptorProto) {
	for _, m := range messages {
		lowest := map[int32]int32{}
		for _, f := range m.Field {
			if known, ok := lowest[f.GetOneofIndex()]; f.OneofIndex != nil && (!ok || f.GetNumber() < known) {
				lowest[f.GetOneofIndex()] = f.GetNumber()
			}
		}
		rank := func(f *descriptorpb.FieldDescriptorProto) int32 {
			if f.OneofIndex != nil {
				return lowest[f.GetOneofIndex()]
			}
			return f.GetNumber()
		}
		slices.SortFunc(m.Field, func(a, b *descriptorpb.FieldDescriptorProto) int {
			return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.GetNumber(), b.GetNumber()))
		})
		sortEnums(m.EnumType)
		sortMessages(m.NestedType)
	}
}
