// Package fault says where a record, a schema or a pair of schemas is wrong,
// in the same words for every format.
package fault

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// MaxDepth is how deep a record may nest. Protobuf's own runtimes stop there too.
const MaxDepth = 100

// maxQuotedBytes keeps a client's text from filling an error.
const maxQuotedBytes = 200

// ErrTooLarge means that a transcoder's output would pass its limit.
var ErrTooLarge = errors.New("the transcoded record is too large")

// Violation is a fault at one field. Its path is built from the inside out, as
// a failed walk unwinds, so a walk that succeeds pays nothing for it.
type Violation struct { //nolint:errname // The word that users see, in schema_violation.
	// Path is like "items[2].price". It is empty for the record as a whole.
	Path   string
	Reason string
}

// New returns a violation with no path yet.
func New(format string, args ...any) *Violation {
	return &Violation{Reason: fmt.Sprintf(format, args...)}
}

// TooDeep refuses nesting beyond MaxDepth.
func TooDeep() *Violation { return New("nested more than %d deep", MaxDepth) }

func (v *Violation) Error() string {
	if v.Path == "" {
		return v.Reason
	}
	return "field " + v.Path + ": " + v.Reason
}

// InField puts the violation inside a field or a map's key.
func (v *Violation) InField(name string) *Violation {
	if name == "" || len(name) > maxQuotedBytes || strings.ContainsFunc(name, needsQuotes) {
		return v.in("[" + Quote(name) + "]")
	}
	return v.in(name)
}

// InItem puts the violation inside an array's item.
func (v *Violation) InItem(index int) *Violation { return v.in("[" + strconv.Itoa(index) + "]") }

func (v *Violation) in(step string) *Violation {
	if v.Path != "" && v.Path[0] != '[' {
		step += "."
	}
	v.Path = step + v.Path
	return v
}

// OrNil returns v as an error that is nil if v is.
func (v *Violation) OrNil() error {
	if v == nil {
		return nil
	}
	return v
}

func needsQuotes(r rune) bool { return !strconv.IsPrint(r) || strings.ContainsRune(` .[]"`, r) }

// Shorten cuts a text that came from a client to a length that suits an error.
func Shorten(text string) string {
	if len(text) <= maxQuotedBytes {
		return text
	}
	return strings.ToValidUTF8(text[:maxQuotedBytes], "") + "..."
}

// Quote shortens and quotes a text that came from a client.
func Quote(text string) string { return strconv.Quote(Shorten(text)) }

// Position names the place of a byte in a text.
func Position(text string, offset int) string {
	before := text[:offset]
	column := 1 + utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:])
	return fmt.Sprintf("line %d, column %d", 1+strings.Count(before, "\n"), column)
}
