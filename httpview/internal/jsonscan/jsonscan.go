// Package jsonscan walks JSON text in place. Unlike encoding/json it keeps the
// order of members and allocates nothing, so a request's memory is known up front.
//
// Invariants:
//   - The text must be valid JSON: nothing here checks it again.
//   - What is returned is a view of the text. Only Compact and Unquote change it.
package jsonscan

import (
	"bytes"
	"encoding/hex"
	"errors"
	"unicode/utf16"
	"unicode/utf8"
)

// Value is exactly one JSON value.
type Value []byte

// IsNull reports whether v is null.
func (v Value) IsNull() bool { return v[0] == 'n' }

// IsString reports whether v is a string.
func (v Value) IsString() bool { return v[0] == '"' }

// IsObject reports whether v is an object.
func (v Value) IsObject() bool { return v[0] == '{' }

// IsArray reports whether v is an array.
func (v Value) IsArray() bool { return v[0] == '[' }

// Items returns a cursor over an array's elements, or an object's names and
// values in turn.
func (v Value) Items() Cursor { return Cursor(v[1 : len(v)-1]) }

// Members calls fn for each member of an object, until it fails.
func (v Value) Members(fn func(name []byte, value Value) error) error {
	for items := v.Items(); items.More(); {
		name, err := items.Next().Unquote()
		if err == nil {
			err = fn(name, items.Next())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Cursor is what remains of a run of values.
type Cursor []byte

func isSpace(c byte) bool     { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }
func isSeparator(c byte) bool { return c == ',' || c == ':' || isSpace(c) }

// More reports whether a value remains.
func (c *Cursor) More() bool {
	for len(*c) > 0 && isSeparator((*c)[0]) {
		*c = (*c)[1:]
	}
	return len(*c) > 0
}

// Next takes a value, which must be there.
func (c *Cursor) Next() Value {
	c.More()
	text := *c
	end := 0
	for depth := 0; end < len(text) && (depth > 0 || !isSeparator(text[end])); end++ {
		switch text[end] {
		case '"':
			end += stringLength(text[end:]) - 1
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		}
	}
	*c = text[end:]
	return Value(text[:end:end])
}

// stringLength measures the string that text starts with, quotes included.
func stringLength(text []byte) int {
	for end := 1; ; end++ {
		end += bytes.IndexByte(text[end:], '"')
		backslashes := 0
		for text[end-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return end + 1
		}
	}
}

// Compact drops the space between tokens, in place.
func (v Value) Compact() []byte {
	out := v[:0]
	for rest := v; len(rest) > 0; {
		n := 1
		if rest.IsString() {
			n = stringLength(rest)
		}
		if !isSpace(rest[0]) {
			out = append(out, rest[:n]...)
		}
		rest = rest[n:]
	}
	return out
}

var errSurrogate = errors.New(`a \u escape is half of a surrogate pair`)

// unescapes holds what each one-letter escape stands for.
var unescapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// Unquote decodes a string in place. No escape is shorter than what it stands
// for, so the output never overtakes the input.
func (v Value) Unquote() ([]byte, error) {
	rest := []byte(v[1 : len(v)-1])
	if bytes.IndexByte(rest, '\\') < 0 {
		return rest, nil
	}
	out := rest[:0]
	for {
		plain, escaped, found := bytes.Cut(rest, []byte{'\\'})
		out = append(out, plain...)
		if !found {
			return out, nil
		}
		if escaped[0] != 'u' {
			out, rest = append(out, unescapes[escaped[0]]), escaped[1:]
			continue
		}
		r, length := unicodeEscape(escaped[1:])
		if length == 0 {
			return nil, errSurrogate
		}
		out, rest = utf8.AppendRune(out, r), escaped[1+length:]
	}
}

// unicodeEscape reads what follows a \u. Its length is 0 for a lone surrogate.
func unicodeEscape(text []byte) (r rune, length int) {
	if r = codeUnit(text); !utf16.IsSurrogate(r) {
		return r, len("0000")
	}
	if second, ok := bytes.CutPrefix(text[4:], []byte(`\u`)); ok {
		if r = utf16.DecodeRune(r, codeUnit(second)); r != utf8.RuneError {
			return r, len(`0000\u0000`)
		}
	}
	return 0, 0
}

func codeUnit(digits []byte) rune {
	var unit [2]byte
	_, _ = hex.Decode(unit[:], digits[:4]) // The text is valid JSON.
	return rune(unit[0])<<8 | rune(unit[1])
}
