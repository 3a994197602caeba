package batch

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/semaphore"

	"github.com/picokafka/picokafka/storage/buffer"
)

// maxInflatedBytes is the most that the records of a compressed batch may take
// once inflated.
const maxInflatedBytes = 64 << 20

const (
	// inflaterBytes bounds the memory of one inflater. It fits the largest
	// batch with its decoder, and leaves room for ordinary ones beside it.
	inflaterBytes = 96 << 20
	// idleInflatedBytes bounds the buffers kept for reuse.
	idleInflatedBytes = 32 << 20
)

// Codec is a compression codec, numbered as in a batch's attributes.
type Codec int8

// The codecs that Kafka defines.
const (
	None Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

// String returns the name that Kafka's compression.type uses.
func (c Codec) String() string {
	switch {
	case c == None:
		return "none"
	case c > None && c <= Zstd:
		return formats[c].name
	}
	return fmt.Sprintf("codec %d", int8(c))
}

// format is how one codec is read.
type format struct {
	name string
	// measure reads only the framing of src, so that all the memory needed can
	// be reserved at once.
	measure func(src []byte) (footprint, error)
	// decode fills a prefix of dst, or returns errOverflow.
	decode func(dst, src []byte) (n int, err error)
	// spareBytes is how far beyond its output decode may write.
	spareBytes int
}

var formats = [...]format{
	Gzip:   {name: "gzip", measure: measureGzip, decode: decodeGzip},
	Snappy: {name: "snappy", measure: measureSnappy, decode: decodeSnappy},
	LZ4:    {name: "lz4", measure: measureLZ4, decode: decodeLZ4},
	Zstd:   {name: "zstd", measure: measureZstd, decode: decodeZstd, spareBytes: zstdSpareBytes},
}

// footprint is what framing tells of the memory that decoding needs.
type footprint struct {
	least, most  int64 // Bounds on the output, if the input is sound.
	decoderBytes int64
}

var (
	errOverflow  = errors.New("it inflates to more than its framing says")
	errTruncated = errors.New("it is cut short")
	errTrailing  = errors.New("bytes follow its end")
)

// An inflater decompresses batches within a memory budget. It cannot deadlock,
// because a call reserves once and never waits while it holds a reservation.
type inflater struct {
	budget  *semaphore.Weighted
	buffers *buffer.Pool
}

// Validate and Each have a budget each, so that slow readers never hold up appends.
var (
	inflatedBuffers = buffer.NewPool(idleInflatedBytes)
	writers         = inflater{budget: semaphore.NewWeighted(inflaterBytes), buffers: inflatedBuffers}
	readers         = inflater{budget: semaphore.NewWeighted(inflaterBytes), buffers: inflatedBuffers}
)

// inflated is the records of a batch, valid until release.
type inflated struct {
	bytes []byte

	memory *buffer.Buffer // Nil if the batch was not compressed.
	budget *semaphore.Weighted
}

func (r inflated) release() {
	if r.memory != nil {
		size := r.memory.Size()
		r.memory.Release()
		r.budget.Release(int64(size))
	}
}

// inflate returns b's records, waiting for memory if it must.
func (in inflater) inflate(b Batch) (inflated, error) {
	src, c := b[HeaderSize:], b.Codec()
	switch {
	case c == None:
		return inflated{bytes: src}, nil
	case c > Zstd:
		return inflated{}, fmt.Errorf("%w: %d", ErrCodec, int8(c))
	}
	f := &formats[c]
	need, err := f.measure(src)
	if err != nil {
		return inflated{}, f.corrupt(err)
	}
	if need.least > maxInflatedBytes {
		return inflated{}, f.tooLarge()
	}

	size := int(min(need.most, maxInflatedBytes)) + f.spareBytes
	// The background context never ends, and nothing else makes Acquire fail.
	_ = in.budget.Acquire(context.Background(), int64(buffer.SizeFor(size))+need.decoderBytes)
	records := inflated{memory: in.buffers.Get(size), budget: in.budget}
	n, err := f.decode(records.memory.B[:size:size], src)
	in.budget.Release(need.decoderBytes)
	if err != nil {
		records.release()
		if errors.Is(err, errOverflow) && need.most > maxInflatedBytes {
			return inflated{}, f.tooLarge()
		}
		return inflated{}, f.corrupt(err)
	}
	records.bytes = records.memory.B[:n]
	return records, nil
}

func (f *format) corrupt(cause error) error {
	return fmt.Errorf("%w: bad %s data: %w", ErrCorrupt, f.name, cause)
}

func (f *format) tooLarge() error {
	return fmt.Errorf("%w: its %s data inflates to more than %d bytes", ErrTooLarge, f.name, maxInflatedBytes)
}
