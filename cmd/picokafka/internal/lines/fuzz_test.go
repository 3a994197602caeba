package lines

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf16"
	"unicode/utf8"
)

func linesOf(t *testing.T, source io.Reader, options Options) (lines []Line, whole bool) {
	r, err := NewReader(source, options)
	if err != nil {
		t.Fatal(err)
	}
	for {
		line, err := r.Next()
		if err != nil {
			return lines, errors.Is(err, io.EOF)
		}
		lines = append(lines, line)
	}
}

// FuzzReader requires the same lines however the input arrives, and whichever form of Unicode it is saved in.
func FuzzReader(f *testing.F) {
	encodings := []string{"", Binary, "utf-16le", "utf-16be", "windows-1252", "shift_jis"}
	for i := range encodings {
		f.Add(uint8(i), false, []byte("a\r\n\r\n é😀\rb\n\x1a"))
	}
	for _, seed := range []string{"\ufeff {\"a\":1} \n[2", "\xff\xfe=\xd8\x00\xde\n\x00", "\x00\x00\xfe\xff\x00\x00\x001", "\x1f\x8b"} {
		f.Add(uint8(0), true, []byte(seed))
	}
	f.Fuzz(func(t *testing.T, which uint8, asJSON bool, input []byte) {
		options := Options{Encoding: encodings[int(which)%len(encodings)], JSON: asJSON, MaxBytes: 100}
		wantSame := func(how string, a, b io.Reader) []Line {
			want, wantWhole := linesOf(t, a, options)
			if got, whole := linesOf(t, b, options); whole != wantWhole || !reflect.DeepEqual(got, want) {
				t.Fatalf("%s it gives %v (whole: %t), not %v (whole: %t)", how, got, whole, want, wantWhole)
			}
			return want
		}
		last := int64(0)
		for _, line := range wantSame("a byte at a time", bytes.NewReader(input), iotest.OneByteReader(bytes.NewReader(input))) {
			isText := utf8.Valid(line.Text) && !bytes.ContainsAny(line.Text, "\r\n\x00")
			if line.Number <= last || len(line.Text) > options.MaxBytes || !isText && options.Encoding != Binary || asJSON && !json.Valid(line.Text) {
				t.Fatalf("after line %d came line %d, %q", last, line.Number, line.Text)
			}
			last = line.Number
		}
		if text := "\ufeff" + string(input); options.Encoding != Binary && utf8.ValidString(text) {
			for _, units := range []any{utf16.Encode([]rune(text)), []rune(text)} {
				wide, _ := binary.Append(nil, binary.BigEndian, units)
				wantSame("in UTF-16 or UTF-32", strings.NewReader(text), bytes.NewReader(wide))
			}
		}
	})
}
