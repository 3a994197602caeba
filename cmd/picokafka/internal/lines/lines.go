// Package lines reads records from text, one to a line, however the text was saved.
//
// Invariants:
//   - A byte order mark, the kind of line end, blank lines and a missing last line end change no record.
//   - Text is returned as UTF-8 or refused. An encoding is never guessed, and no character is replaced.
//   - An error names its line, counted as an editor does, and every line before it has been returned.
//   - A line is returned once its end has arrived, without a wait for more input.
package lines

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"
)

// Options say how to read.
type Options struct {
	// Encoding is for input without a byte order mark: a name that browsers know, or Binary. Empty is UTF-8.
	Encoding string
	// JSON makes each line one JSON value, without the space around it.
	JSON bool
	// MaxBytes bounds a line.
	MaxBytes int
}

// Binary is the encoding in which only LF ends a line, and only an empty line is skipped.
const Binary = "binary"

// Line is one record, which belongs to the caller.
type Line struct {
	Number int64
	Text   []byte
}

// Reader is for one input.
type Reader struct {
	Options
	source   *bufio.Reader
	fallback decoder
	text     *bufio.Reader // Nil until the first line is asked for.
	number   int64
	afterCR  bool
}

const bufferBytes = 64 << 10

// NewReader reads nothing yet.
func NewReader(source io.Reader, options Options) (*Reader, error) {
	fallback, err := decoderNamed(options.Encoding)
	return &Reader{Options: options, source: bufio.NewReaderSize(source, bufferBytes), fallback: fallback}, err
}

// Next returns the next line that is not blank, or io.EOF.
func (r *Reader) Next() (Line, error) {
	if r.text == nil {
		if err := r.begin(); err != nil {
			return Line{}, err
		}
	}
	for {
		r.number++
		text, err := r.readLine()
		if errors.Is(err, io.EOF) {
			return Line{}, err
		}
		if err == nil {
			text, err = r.clean(text)
		}
		if err != nil {
			return Line{}, fmt.Errorf("line %d %w", r.number, err)
		}
		if len(text) > 0 {
			return Line{r.number, text}, nil
		}
	}
}

func (r *Reader) begin() error {
	r.text = r.source
	if r.Encoding == Binary {
		return nil
	}
	decode, err := sniff(r.source, r.fallback)
	if decode != nil {
		r.text = bufio.NewReaderSize(decode(r.source), bufferBytes)
	}
	return err
}

// readLine takes LF, CRLF or CR for a line's end.
func (r *Reader) readLine() (line []byte, err error) {
	for {
		if _, err := r.text.Peek(1); errors.Is(err, io.EOF) && len(line) > 0 {
			return line, nil
		} else if err != nil {
			return nil, fmt.Errorf("cannot be read: %w", err)
		}
		chunk, _ := r.text.Peek(r.text.Buffered())
		if r.afterCR && chunk[0] == '\n' {
			chunk = chunk[1:]
			_, _ = r.text.Discard(1) // Buffered bytes can always be discarded.
		}
		r.afterCR = false
		length := r.lengthOfLine(chunk)
		if len(line)+length > r.MaxBytes {
			return nil, fmt.Errorf("is longer than the %d bytes that a record can hold", r.MaxBytes)
		}
		line = append(line, chunk[:length]...)
		_, _ = r.text.Discard(min(length+1, len(chunk)))
		if length < len(chunk) {
			r.afterCR = chunk[length] == '\r'
			return line, nil
		}
	}
}

func (r *Reader) lengthOfLine(chunk []byte) int {
	for i, b := range chunk {
		if b == '\n' || b == '\r' && r.Encoding != Binary {
			return i
		}
	}
	return len(chunk)
}

// clean returns nothing for a blank line.
func (r *Reader) clean(text []byte) ([]byte, error) {
	if r.Encoding != Binary {
		text = bytes.TrimPrefix(text, []byte("\uFEFF")) // On any line, since files get joined.
		switch {
		case bytes.IndexByte(text, 0) >= 0:
			return nil, errors.New("holds a NUL: give --encoding utf-16le or utf-16be if it is UTF-16, or binary to keep the bytes")
		case !utf8.Valid(text) && r.text != r.source:
			return nil, errors.New("is damaged, or not in the encoding that --encoding or the byte order mark names")
		case !utf8.Valid(text):
			return nil, errors.New("is not UTF-8: give its --encoding, such as windows-1252, or binary to keep the bytes")
		case len(bytes.TrimSpace(text)) == 0 || string(text) == endOfDOSFile:
			return nil, nil
		}
	}
	if !r.JSON || len(text) == 0 {
		return text, nil
	}
	if !json.Valid(text) {
		return nil, explainJSON(text)
	}
	return bytes.TrimSpace(text), nil
}

const endOfDOSFile = "\x1a"

func explainJSON(text []byte) error {
	err := json.Unmarshal(text, new(json.RawMessage))
	syntax, ok := errors.AsType[*json.SyntaxError](err)
	if !ok {
		return fmt.Errorf("is not JSON: %w", err)
	}
	column := utf8.RuneCount(text[:syntax.Offset])
	return fmt.Errorf("is not JSON: %w at column %d (each line must be one whole value, as jq -c writes them)", err, column)
}
