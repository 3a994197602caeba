package lines

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"pgregory.net/rapid"
)

// readAll returns each line as number:text.
func readAll(source io.Reader, options Options) (got []string, err error) {
	if options.MaxBytes == 0 {
		options.MaxBytes = 1 << 20
	}
	r, err := NewReader(source, options)
	for err == nil {
		var line Line
		if line, err = r.Next(); err == nil {
			got = append(got, fmt.Sprintf("%d:%s", line.Number, line.Text))
		}
	}
	if errors.Is(err, io.EOF) {
		return got, nil
	}
	return got, err
}

func TestRecordsDoNotDependOnHowTheyWereSaved(t *testing.T) {
	encodings := []encoding.Encoding{
		unicode.UTF8, unicode.UTF8BOM,
		unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
		utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), utf32.UTF32(utf32.BigEndian, utf32.UseBOM),
	}
	rapid.Check(t, func(t *rapid.T) {
		end := rapid.SampledFrom([]string{"\n", "\r\n", "\r"}).Draw(t, "line end")
		// U+0A0D is two line ends in the bytes of UTF-16.
		saved := rapid.SliceOf(rapid.StringOf(rapid.RuneFrom([]rune("a \té語😀\u0A0D\uFFFD")))).Draw(t, "lines")
		var want []string
		for i, line := range saved {
			if strings.TrimSpace(line) != "" {
				want = append(want, fmt.Sprintf("%d:%s", i+1, line))
			}
		}
		text := strings.Join(saved, end) + strings.Repeat(end, rapid.IntRange(0, 2).Draw(t, "last line ends"))
		encoded, err := rapid.SampledFrom(encodings).Draw(t, "encoding").NewEncoder().String(text)
		if err != nil {
			t.Fatal(err)
		}
		var source io.Reader = strings.NewReader(encoded)
		if rapid.Bool().Draw(t, "trickle") {
			source = iotest.OneByteReader(source)
		}
		if got, err := readAll(source, Options{}); err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	})
}

func TestInputs(t *testing.T) {
	long := strings.Repeat("x", 3*bufferBytes)
	for _, tc := range []struct {
		name, input   string
		options       Options
		want, refusal string
	}{
		{"empty", "", Options{}, "", ""},
		{"joined files", "\uFEFFa\n\uFEFFb\r\n\x1a", Options{}, "1:a|2:b", ""},
		{"named encoding", "caf\xe9 \x80\n", Options{Encoding: "latin1"}, "1:café €", ""},
		{"a mark wins over the name", "\uFEFFcafé", Options{Encoding: "latin1"}, "1:café", ""},
		{"named UTF-16", "a\x00\n\x00b\x00", Options{Encoding: "UTF-16LE"}, "1:a|2:b", ""},
		{"binary", "\xff\xfe\r\n\n \n\x00", Options{Encoding: Binary}, "1:\xff\xfe\r|3: |4:\x00", ""},
		{"JSON", " {\"a\": 1}\t\r\n\r\n[1,2]", Options{JSON: true}, `1:{"a": 1}|3:[1,2]`, ""},
		{"at the limit", long + "\r\n" + long, Options{MaxBytes: len(long)}, "1:" + long + "|2:" + long, ""},
		{"past the limit", "a\n\n" + long + "x\nb", Options{MaxBytes: len(long)}, "1:a", "line 3 is longer than the 196608 bytes"},
		{"not UTF-8", "a\ncaf\xe9\n", Options{}, "1:a", "line 2 is not UTF-8: give its --encoding"},
		{"UTF-16 without a mark", "a\x00\n\x00", Options{}, "", "line 1 holds a NUL"},
		{"half a surrogate pair", "\xff\xfea\x00\n\x00\x3d\xd8\n\x00", Options{}, "1:a", "line 2 is damaged"},
		{"cut UTF-16", "\xff\xfea\x00\n\x00b", Options{}, "1:a", "line 2 is damaged"},
		{"not the named encoding", "a\n\x82\n", Options{Encoding: "shift_jis"}, "1:a", "line 2 is damaged"},
		{"unknown encoding", "a", Options{Encoding: "klingon"}, "", `"klingon" is not known`},
		{"gzip", "\x1f\x8b\x08", Options{}, "", "packed with gzip"},
		{"bad JSON", "1\n{\"é\":,}\n", Options{JSON: true}, "1:1", "line 2 is not JSON: invalid character ',' looking for beginning of value at column 6"},
		{"indented JSON", "{\n \"a\": 1\n}\n", Options{JSON: true}, "", "jq -c"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got, err := readAll(strings.NewReader(tc.input), tc.options)
			if strings.Join(got, "|") != tc.want || (err == nil) != (tc.refusal == "") || err != nil && !strings.Contains(err.Error(), tc.refusal) {
				t.Fatalf("got %.80q, %v; want %.80q, %q", got, err, tc.want, tc.refusal)
			}
		})
	}
}

type tripwire struct{ t *testing.T }

func (w tripwire) Read([]byte) (int, error) {
	w.t.Error("it waited for more input")
	return 0, io.EOF
}

func TestALineDoesNotWaitForTheNext(t *testing.T) {
	for _, input := range []string{"P\n", "P\r", "\xff\xfeP\x00\n\x00"} {
		r, _ := NewReader(io.MultiReader(strings.NewReader(input), tripwire{t}), Options{MaxBytes: 10})
		if line, err := r.Next(); err != nil || string(line.Text) != "P" {
			t.Errorf("%q: got %q, %v", input, line.Text, err)
		}
	}
}

func TestALineThatAReadErrorCutsIsNotARecord(t *testing.T) {
	broken := errors.New("broken")
	got, err := readAll(io.MultiReader(strings.NewReader("a\nb"), iotest.ErrReader(broken)), Options{})
	if !slices.Equal(got, []string{"1:a"}) || !errors.Is(err, broken) {
		t.Fatalf("got %q, %v", got, err)
	}
}
