// Package pico reads and writes the bodies of the pico HTTP protocol.
//
// Invariants:
//   - Decoding works in place: records are views of the body, which it may
//     overwrite. Beyond the body it takes at most DecodeBytes of memory.
//   - A body is decoded whole or refused whole, with an error that names the fault.
//   - A Page never outgrows the memory it was given, and is encoded as a stream.
package pico

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/picokafka/picokafka/storage/batch"
)

// The content types of batches.
const (
	BinaryType = "application/vnd.picomq.batch"
	JSONType   = "application/vnd.picomq.batch+json"
)

// The most that one append may hold. Headers count over all its records.
const (
	MaxRecords = 1 << 16
	MaxHeaders = 1 << 17
)

var (
	// ErrTooMany reports an append over MaxRecords or MaxHeaders.
	ErrTooMany = errors.New("too many for one append")
	// ErrNoRecords reports a batch that is well formed, but empty.
	ErrNoRecords = errors.New("the batch has no records")
)

// DecodeBytes bounds the memory that decoding a body takes beyond the body.
func DecodeBytes(bodyBytes int) int {
	const (
		recordBytes, leastRecord = 88, len(`{},`)
		headerBytes, leastHeader = 48, len(`"":0,`)
		listGrowth               = 2
	)
	return listGrowth * (min(bodyBytes/leastRecord, MaxRecords)*recordBytes + min(bodyBytes/leastHeader, MaxHeaders)*headerBytes)
}

// TrimBOM drops the byte order mark that some editors put before UTF-8.
func TrimBOM(text []byte) []byte { return bytes.TrimPrefix(text, []byte("\xef\xbb\xbf")) }

// recordList gathers an append's records within the limits.
type recordList struct {
	records []batch.Record
	headers int
}

// add returns a new record, which is valid until the next call.
func (l *recordList) add() (*batch.Record, error) {
	if len(l.records) == MaxRecords {
		return nil, fmt.Errorf("more than %d records are %w", MaxRecords, ErrTooMany)
	}
	l.records = append(l.records, batch.Record{})
	return &l.records[len(l.records)-1], nil
}

func (l *recordList) addHeader(r *batch.Record, name, value []byte) error {
	if l.headers == MaxHeaders {
		return fmt.Errorf("more than %d headers are %w", MaxHeaders, ErrTooMany)
	}
	l.headers++
	r.Headers = append(r.Headers, batch.Header{Name: name, Value: value})
	return nil
}
