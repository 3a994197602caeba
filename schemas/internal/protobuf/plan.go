package protobuf

import (
	"fmt"
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	// Fields with numbers below lowNumbers are found without hashing.
	lowNumbers = 128
	// maxRequired is how many required fields the walker can tick off on its stack.
	maxRequired = 256
)

// message is what the walker needs to know of a message type.
type message struct {
	descriptor protoreflect.MessageDescriptor
	low        []*field
	high       map[protowire.Number]*field
	required   []*field
	nested     []*message
}

type field struct {
	name     string
	wire     protowire.Type
	repeated bool
	isString bool
	// requiredIndex is the field's place in message.required, or -1.
	requiredIndex int
	message       *message
}

func (m *message) field(number protowire.Number) *field {
	if int(number) < len(m.low) {
		return m.low[number]
	}
	return m.high[number]
}

type planner struct {
	planned map[protoreflect.FullName]*message
	err     error
}

// plan returns the file's top-level messages.
func plan(file protoreflect.FileDescriptor) ([]*message, error) {
	p := planner{planned: map[protoreflect.FullName]*message{}}
	messages := p.messages(file.Messages())
	return messages, p.err
}

func (p *planner) messages(list protoreflect.MessageDescriptors) (messages []*message) {
	for i := range list.Len() {
		messages = append(messages, p.message(list.Get(i)))
	}
	return messages
}

func (p *planner) message(descriptor protoreflect.MessageDescriptor) *message {
	if m := p.planned[descriptor.FullName()]; m != nil {
		return m
	}
	m := &message{descriptor: descriptor, high: map[protowire.Number]*field{}}
	p.planned[descriptor.FullName()] = m
	for declared := range each(descriptor.Fields()) {
		f := &field{
			name: string(declared.Name()), wire: wireType(declared.Kind()), requiredIndex: -1,
			repeated: declared.Cardinality() == protoreflect.Repeated, isString: declared.Kind() == protoreflect.StringKind,
		}
		if declared.Message() != nil {
			f.message = p.message(declared.Message())
		}
		if declared.Cardinality() == protoreflect.Required {
			f.requiredIndex, m.required = len(m.required), append(m.required, f)
		}
		if number := int(declared.Number()); number < lowNumbers {
			m.low = append(m.low, make([]*field, max(0, number+1-len(m.low)))...)
			m.low[number] = f
		} else {
			m.high[declared.Number()] = f
		}
	}
	if len(m.required) > maxRequired {
		p.err = fmt.Errorf("%s has more than %d required fields", descriptor.FullName(), maxRequired)
	}
	m.nested = p.messages(descriptor.Messages())
	return m
}

func wireType(kind protoreflect.Kind) protowire.Type {
	switch kind {
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind:
		return protowire.BytesType
	case protoreflect.GroupKind:
		return protowire.StartGroupType
	case protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind, protoreflect.FloatKind:
		return protowire.Fixed32Type
	case protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind, protoreflect.DoubleKind:
		return protowire.Fixed64Type
	default:
		return protowire.VarintType
	}
}

// each ranges over one of protoreflect's lists.
func each[Item any](list interface {
	Len() int
	Get(int) Item
}) iter.Seq[Item] {
	return func(yield func(Item) bool) {
		for i := range list.Len() {
			if !yield(list.Get(i)) {
				return
			}
		}
	}
}
