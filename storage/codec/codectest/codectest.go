// Package codectest holds the reader of a stored format to what all of them promise.
package codectest

import (
	"errors"
	"runtime/metrics"
	"testing"

	"github.com/picokafka/picokafka/storage/codec"
)

const (
	// A list is allocated by its count, which may be one for each byte that remains.
	bytesPerInputByte = 1 << 10
	slackBytes        = 4 << 20
)

// Read returns the error of read. It fails the test if that is of no class of
// stored data, or if read allocates out of proportion to its input.
func Read(t testing.TB, inputBytes int, read func() error) error {
	t.Helper()
	before := allocatedBytes()
	err := read()
	if took := allocatedBytes() - before; took > uint64(slackBytes+bytesPerInputByte*inputBytes) {
		t.Fatalf("reading %d bytes allocated %d", inputBytes, took)
	}
	if err != nil && !IsRefusal(err) {
		t.Fatalf("an error of no class: %v", err)
	}
	return err
}

// IsRefusal reports whether err blames the stored data, so that it is not retried.
func IsRefusal(err error) bool {
	return errors.Is(err, codec.ErrCorrupt) || errors.Is(err, codec.ErrVersion)
}

func allocatedBytes() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
