package jsontree

import (
	"slices"
	"strings"
)

// NewString returns a string value.
func NewString(text string) Value { return Value{Kind: String, Text: text} }

// Add appends a member to an object.
func (v *Value) Add(key string, member Value) {
	member.Key = key
	v.Items = append(v.Items, member)
}

// Sorted returns a copy in which the members of every object are in order of their keys.
func (v *Value) Sorted() Value {
	sorted := *v
	sorted.Items = make([]Value, len(v.Items))
	for i := range v.Items {
		sorted.Items[i] = v.Items[i].Sorted()
	}
	if v.Kind == Object {
		slices.SortFunc(sorted.Items, func(a, b Value) int { return strings.Compare(a.Key, b.Key) })
	}
	return sorted
}

// Append writes the value without white space.
func (v *Value) Append(dst []byte) []byte {
	brackets := "[]"
	switch v.Kind {
	case Array:
	case Object:
		brackets = "{}"
	case String:
		return AppendString(dst, v.Text)
	default:
		return append(dst, v.Text...)
	}
	dst = append(dst, brackets[0])
	for i := range v.Items {
		if i > 0 {
			dst = append(dst, ',')
		}
		if v.Kind == Object {
			dst = append(AppendString(dst, v.Items[i].Key), ':')
		}
		dst = v.Items[i].Append(dst)
	}
	return append(dst, brackets[1])
}

// AppendString writes UTF-8 text as a JSON string.
func AppendString[Text string | []byte](dst []byte, text Text) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	written := 0
	for i := range len(text) {
		c := text[i]
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		dst = append(dst, text[written:i]...)
		written = i + 1
		if short := strings.IndexByte("\"\\\n\r\t", c); short >= 0 {
			dst = append(dst, '\\', `"\nrt`[short])
		} else {
			dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		}
	}
	return append(append(dst, text[written:]...), '"')
}
