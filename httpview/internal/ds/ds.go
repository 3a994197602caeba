// Package ds reads and writes the offsets and bodies of the Durable Streams protocol.
//
// Invariants:
//   - Offsets sort as text in the order of their records.
//   - Decoding never changes the body, and beyond it takes at most pico.DecodeBytes.
//   - No value can end the event that carries it, or add a field to it.
package ds

import (
	"bufio"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/picokafka/picokafka/httpview/internal/jsonscan"
	"github.com/picokafka/picokafka/httpview/internal/pico"
	"github.com/picokafka/picokafka/schemas"
	"github.com/picokafka/picokafka/storage/batch"
)

const (
	zeroOffset = "00000000000000000000"
	// foreignZeroOffset is the reference server's first offset. The protocol calls
	// offsets opaque, yet its conformance suite sends this one to every server.
	foreignZeroOffset = "0000000000000000_0000000000000000"
)

// AppendOffset adds the offset of a seq: its digits, with zeros before them.
func AppendOffset(b []byte, seq int64) []byte {
	var memory [len(zeroOffset)]byte
	digits := strconv.AppendInt(memory[:0], seq, 10)
	return append(append(b, zeroOffset[len(digits):]...), digits...)
}

// Offset is AppendOffset as a string.
func Offset(seq int64) string { return string(AppendOffset(make([]byte, 0, 64), seq)) }

// ParseOffset is the inverse of Offset.
func ParseOffset(text string) (seq int64, ok bool) {
	if text == foreignZeroOffset {
		return 0, true
	}
	n, err := strconv.ParseUint(text, 10, 63)
	return int64(n), err == nil && len(text) == len(zeroOffset)
}

// DecodeJSON returns a record for each element of an array, or one for any other value.
func DecodeJSON(body []byte) ([]batch.Record, error) {
	body = pico.TrimBOM(body)
	if err := schemas.CheckJSON(body); err != nil {
		return nil, fmt.Errorf("the body is %w", err)
	}
	text := jsonscan.Cursor(body)
	value := text.Next()
	if !value.IsArray() {
		return []batch.Record{{Value: value}}, nil
	}
	var records []batch.Record
	for elements := value.Items(); elements.More(); {
		if len(records) == pico.MaxRecords {
			return nil, fmt.Errorf("more than %d messages are %w", pico.MaxRecords, pico.ErrTooMany)
		}
		records = append(records, batch.Record{Value: elements.Next()})
	}
	return records, nil
}

// JSONArray yields the pieces of an array of values, in which a tombstone is null.
func JSONArray(values iter.Seq[[]byte]) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if !yield([]byte("[")) {
			return
		}
		comma, separator := []byte(","), []byte(nil)
		for value := range values {
			if len(value) == 0 {
				value = []byte("null")
			}
			if !yield(separator) || !yield(value) {
				return
			}
			separator = comma
		}
		yield([]byte("]"))
	}
}

// WriteAll joins pieces. Like this package's other writers, it leaves errors to w's Flush.
func WriteAll(w *bufio.Writer, pieces iter.Seq[[]byte]) {
	for piece := range pieces {
		_, _ = w.Write(piece)
	}
}

// IsText reports whether events carry a stream of this media type as it is, and not in base64.
func IsText(mediaType string) bool {
	return mediaType == "application/json" || strings.HasPrefix(mediaType, "text/")
}
