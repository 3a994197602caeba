// Package jsontree reads JSON into a tree that keeps what encoding/json drops:
// the order of members, the digits of numbers, and where each value began.
//
// Invariants:
//   - No object in a tree repeats a key, so every reader of the text sees the same data.
//   - A tree's depth, its number of values and the size of its numbers are bounded.
package jsontree

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/picokafka/picokafka/schemas/internal/fault"
)

const (
	// MaxSchemaDepth is how deep the JSON text of a schema may nest.
	MaxSchemaDepth = 300

	maxValues = 500_000
	// Exact arithmetic on 1e999999999 would take gigabytes.
	maxNumberBytes    = 400
	maxExponentDigits = 3
	// Up to this many members are searched for a repeated key, and more are indexed.
	smallObject = 16
)

// Kind is a JSON type.
type Kind uint8

// The kinds of Value.
const (
	Null Kind = iota
	Boolean
	Number
	String
	Array
	Object
)

func (k Kind) String() string {
	return [...]string{"null", "a boolean", "a number", "a string", "an array", "an object"}[k]
}

// Value is a node of the tree.
type Value struct {
	Kind Kind
	// Offset is where the value begins in the text, or its key if it has one.
	Offset int
	// Key is set on the members of an object.
	Key string
	// Text is a string's content, or another scalar as it was written.
	Text string
	// Items are an array's items or an object's members.
	Items []Value
}

// Get returns an object's member, or nil. v may be nil.
func (v *Value) Get(key string) *Value {
	if v == nil || v.Kind != Object {
		return nil
	}
	for i := range v.Items {
		if v.Items[i].Key == key {
			return &v.Items[i]
		}
	}
	return nil
}

// GetText returns the Text of an object's member, or "" if it is absent or null.
func (v *Value) GetText(key string) string {
	if member := v.Get(key); member != nil && member.Kind != Null {
		return member.Text
	}
	return ""
}

// Parse reads one JSON value that nests at most maxDepth deep.
func Parse(text []byte, maxDepth int) (*Value, *fault.Violation) {
	if bad := Check(text); bad != nil {
		return nil, bad
	}
	p := parser{text: string(text), maxDepth: maxDepth}
	root, bad := p.value(0)
	if bad != nil {
		bad.Reason += ", at " + fault.Position(p.text, p.at)
		return nil, bad
	}
	return &root, nil
}

// parser reads a text that passed Check, so it looks for no fault of syntax.
type parser struct {
	text             string
	at               int
	maxDepth, values int
	// open holds the items of every unfinished array and object.
	open []Value
}

// next skips to the first byte of a value or to a closing bracket.
func (p *parser) next() byte {
	for {
		switch c := p.text[p.at]; c {
		case ' ', '\t', '\r', '\n', ',', ':':
			p.at++
		default:
			return c
		}
	}
}

func (p *parser) value(depth int) (v Value, bad *fault.Violation) {
	first := p.next()
	v.Offset = p.at
	if p.values++; p.values > maxValues {
		return v, fault.New("more than %d JSON values", maxValues)
	}
	switch first {
	case '{':
		v.Kind = Object
		v.Items, bad = p.items(Object, depth+1)
	case '[':
		v.Kind = Array
		v.Items, bad = p.items(Array, depth+1)
	case '"':
		v.Kind, v.Text = String, p.string()
	case 'n':
		v.Kind, v.Text = Null, p.literal()
	case 't', 'f':
		v.Kind, v.Text = Boolean, p.literal()
	default:
		v.Kind, v.Text = Number, p.literal()
		bad = checkNumberSize(v.Text)
	}
	return v, bad
}

func (p *parser) items(kind Kind, depth int) ([]Value, *fault.Violation) {
	if depth > p.maxDepth {
		return nil, fault.New("nested more than %d deep", p.maxDepth)
	}
	first := len(p.open)
	for p.at++; p.next() != ']' && p.next() != '}'; {
		offset, key := p.at, ""
		if kind == Object {
			key = p.string()
		}
		item, bad := p.value(depth)
		if bad != nil && kind == Object {
			return nil, bad.InField(key)
		} else if bad != nil {
			return nil, bad.InItem(len(p.open) - first)
		}
		item.Offset, item.Key = offset, key
		p.open = append(p.open, item)
	}
	p.at++
	items := slices.Clone(p.open[first:])
	p.open = p.open[:first]
	if kind == Object {
		if again := repeatedKey(items); again != nil {
			p.at = again.Offset
			return nil, fault.New("given twice").InField(again.Key)
		}
	}
	return items, nil
}

func repeatedKey(members []Value) *Value {
	if len(members) <= smallObject {
		for i := range members {
			for j := range i {
				if members[i].Key == members[j].Key {
					return &members[i]
				}
			}
		}
		return nil
	}
	seen := make(map[string]bool, len(members))
	for i := range members {
		if seen[members[i].Key] {
			return &members[i]
		}
		seen[members[i].Key] = true
	}
	return nil
}

func (p *parser) string() string {
	start := p.at
	end := start + 1 + strings.IndexByte(p.text[start+1:], '"')
	if plain := p.text[start+1 : end]; !strings.Contains(plain, `\`) {
		p.at = end + 1
		return plain
	}
	for p.at++; p.text[p.at] != '"'; p.at++ {
		if p.text[p.at] == '\\' {
			p.at++
		}
	}
	p.at++
	var unescaped string
	_ = json.Unmarshal([]byte(p.text[start:p.at]), &unescaped) // It passed Check.
	return unescaped
}

func (p *parser) literal() string {
	start := p.at
	for p.at < len(p.text) && strings.IndexByte(",]} \t\r\n", p.text[p.at]) < 0 {
		p.at++
	}
	return p.text[start:p.at]
}

func checkNumberSize(number string) *fault.Violation {
	if len(number) > maxNumberBytes {
		return fault.New("a number of more than %d characters", maxNumberBytes)
	}
	if e := strings.IndexAny(number, "eE"); e >= 0 && len(strings.TrimLeft(number[e+1:], "+-0")) > maxExponentDigits {
		return fault.New("an exponent of more than %d digits", maxExponentDigits)
	}
	return nil
}

// IsNumber reports whether text is a number that Parse would accept.
func IsNumber(text string) bool {
	isDigit := func(c byte) bool { return '0' <= c && c <= '9' }
	return text != "" && (text[0] == '-' || isDigit(text[0])) && isDigit(text[len(text)-1]) &&
		checkNumberSize(text) == nil && json.Valid([]byte(text))
}

// Locate puts a violation at the innermost value that begins at or before offset.
func (v *Value) Locate(offset int, bad *fault.Violation) *fault.Violation {
	for i := len(v.Items) - 1; i >= 0; i-- {
		if item := &v.Items[i]; item.Offset <= offset && v.Kind == Object {
			return item.Locate(offset, bad).InField(item.Key)
		} else if item.Offset <= offset {
			return item.Locate(offset, bad).InItem(i)
		}
	}
	return bad
}
