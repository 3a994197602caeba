package jsontree

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/picokafka/picokafka/schemas/internal/fault"
)

// ByteOrderMark is how some editors begin a UTF-8 file.
const ByteOrderMark = "\xef\xbb\xbf"

// Check refuses a text that is not exactly one JSON value in UTF-8.
func Check(text []byte) *fault.Violation {
	if json.Valid(text) && utf8.Valid(text) {
		return nil
	}
	at, reason := findFault(text)
	return fault.New("not JSON at %s: %s", fault.Position(string(text[:at]), at), reason)
}

// findFault returns the index of the byte at which value stops being JSON.
func findFault(value []byte) (at int, reason string) {
	if bytes.HasPrefix(value, []byte(ByteOrderMark)) {
		return 0, "it starts with a byte order mark"
	}
	for at < len(value) {
		r, size := utf8.DecodeRune(value[at:])
		if r == utf8.RuneError && size == 1 {
			return at, fmt.Sprintf("byte 0x%02x is not UTF-8", value[at])
		}
		at += size
	}
	// Unmarshal checks the syntax before it decodes anything.
	var syntax *json.SyntaxError
	if err := json.Unmarshal(value, new(json.RawMessage)); errors.As(err, &syntax) {
		return max(int(syntax.Offset)-1, 0), syntax.Error()
	}
	return 0, "invalid syntax"
}
