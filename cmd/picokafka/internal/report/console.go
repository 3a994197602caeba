package report

import (
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"

	"github.com/mattn/go-isatty"
)

// Console is the three standard streams of a verb.
type Console struct {
	In       io.Reader
	Out, Err io.Writer
}

// IsTerminal reports whether a person is at the other end of one of a Console's streams.
func IsTerminal[Stream any](stream Stream) bool {
	file, ok := any(stream).(*os.File)
	return ok && isatty.IsTerminal(file.Fd())
}

// Field returns key=value, quoted as a Printer does it.
func Field(key, value string) string { return key + "=" + Quote(value) }

// OneLine escapes what would end a line, act on a terminal or reorder the text around it. Tabs and all scripts stay.
func OneLine(text string) string {
	special := func(r rune) bool {
		return r != '\t' && unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Zl, unicode.Zp, unicode.Bidi_Control)
	}
	if !strings.ContainsFunc(text, special) {
		return text
	}
	var line strings.Builder
	for _, r := range text {
		if special(r) {
			line.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			line.WriteRune(r)
		}
	}
	return line.String()
}
