package protobuf

import (
	"encoding/binary"
	"strconv"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/picokafka/picokafka/schemas/internal/fault"
)

// unknownGroup has no fields, so all that is in it is skipped.
var unknownGroup = &message{}

// Check takes the selected message.
func (s *Schema) Check(data []byte) *fault.Violation {
	if s.selected == nil {
		return noMessage()
	}
	_, bad := s.selected.walk(data, 0, 1)
	return bad
}

func noMessage() *fault.Violation { return fault.New("the schema declares no message") }

// CheckDatum takes message indexes, and then the message that they choose.
func (s *Schema) CheckDatum(data []byte) *fault.Violation {
	m, data, bad := s.choose(data)
	if bad == nil {
		_, bad = m.walk(data, 0, 1)
	}
	return bad
}

// choose reads the message indexes: a count, then a path through nested messages. A count of 0 is the path [0].
func (s *Schema) choose(data []byte) (m *message, rest []byte, bad *fault.Violation) {
	count, size := binary.Varint(data)
	if size <= 0 || count < 0 {
		return nil, nil, fault.New("the message indexes are missing or malformed")
	}
	data = data[size:]
	among := s.messages
	for range max(count, 1) {
		var index int64
		if count > 0 {
			if index, size = binary.Varint(data); size <= 0 {
				return nil, nil, fault.New("the message indexes are cut short")
			}
			data = data[size:]
		}
		if m = messageAt(among, index); m == nil {
			return nil, nil, fault.New("the schema has no message at index %d", index)
		}
		among = m.nested
	}
	if s.isPart && m != s.selected {
		return nil, nil, fault.New("it holds %s, not %s", m.descriptor.FullName(), s.selected.descriptor.FullName())
	}
	return m, data, nil
}

// messageAt counts as descriptors do. An index that lands on a map's entry
// type came from a client that counts in the text, where there are none.
func messageAt(among []*message, index int64) *message {
	if index < 0 || index >= int64(len(among)) {
		return nil
	}
	if !among[index].descriptor.IsMapEntry() {
		return among[index]
	}
	for _, m := range among {
		if m.descriptor.IsMapEntry() {
			continue
		}
		if index--; index < 0 {
			return m
		}
	}
	return nil
}

// walk steps over a message's fields: all of data, or in a group up to the tag that ends it.
func (m *message) walk(data []byte, group protowire.Number, depth int) (size int, bad *fault.Violation) {
	if depth > fault.MaxDepth {
		return 0, fault.TooDeep()
	}
	var seen [maxRequired / 64]uint64
	for size < len(data) {
		number, wire, n := protowire.ConsumeTag(data[size:])
		if n < 0 || number > protowire.MaxValidNumber {
			return 0, fault.New("the tag at byte %d is malformed", size)
		}
		if wire == protowire.EndGroupType && number == group {
			return size + n, m.missing(&seen)
		}
		f := m.field(number)
		length, bad := f.walk(data[size+n:], number, wire, depth)
		if bad != nil {
			return 0, f.locate(bad, data[:size], number)
		}
		if f != nil && f.requiredIndex >= 0 {
			seen[f.requiredIndex/64] |= 1 << (f.requiredIndex % 64)
		}
		size += n + length
	}
	if group != 0 {
		return 0, fault.New("cut short inside a group")
	}
	return size, m.missing(&seen)
}

func (m *message) missing(seen *[maxRequired / 64]uint64) *fault.Violation {
	for i, f := range m.required {
		if seen[i/64]&(1<<(i%64)) == 0 {
			return fault.New("missing, and it is required").InField(f.name)
		}
	}
	return nil
}

// walk steps over one value. f is nil for a field that the schema lacks, which Protobuf allows.
func (f *field) walk(data []byte, number protowire.Number, wire protowire.Type, depth int) (size int, bad *fault.Violation) {
	packed := f != nil && f.repeated && wire == protowire.BytesType && f.wire != wire && f.message == nil
	switch {
	case f != nil && wire != f.wire && !packed:
		return 0, fault.New("it has wire type %d, and its type has %d", wire, f.wire)
	case wire == protowire.StartGroupType && f == nil:
		return unknownGroup.walk(data, number, depth+1)
	case wire == protowire.StartGroupType:
		return f.message.walk(data, number, depth+1)
	case wire != protowire.BytesType || f == nil:
		if size = protowire.ConsumeFieldValue(number, wire, data); size < 0 {
			return 0, fault.New("cut short or malformed")
		}
		return size, nil
	}
	content, size := protowire.ConsumeBytes(data)
	switch {
	case size < 0:
		bad = fault.New("cut short: its length is more than the bytes that are left")
	case f.isString && !utf8.Valid(content):
		bad = fault.New("a string that is not UTF-8")
	case f.message != nil:
		_, bad = f.message.walk(content, 0, depth+1)
	case packed:
		bad = walkPacked(content, f.wire)
	}
	return size, bad
}

func walkPacked(data []byte, wire protowire.Type) *fault.Violation {
	for len(data) > 0 {
		size := protowire.ConsumeFieldValue(1, wire, data)
		if size < 0 {
			return fault.New("a packed value is cut short or malformed")
		}
		data = data[size:]
	}
	return nil
}

// locate puts a violation in the field, whose earlier items it counts in the bytes before it.
func (f *field) locate(bad *fault.Violation, before []byte, number protowire.Number) *fault.Violation {
	if f == nil {
		return bad.InField("#" + strconv.Itoa(int(number)))
	}
	if f.repeated && (f.message != nil || f.wire == protowire.BytesType) {
		index := 0
		for len(before) > 0 {
			earlier, _, size := protowire.ConsumeField(before)
			if earlier == number {
				index++
			}
			before = before[size:]
		}
		bad = bad.InItem(index)
	}
	return bad.InField(f.name)
}
