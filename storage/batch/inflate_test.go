package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/klauspost/compress/s2"
	"golang.org/x/sync/semaphore"
)

func codecFaults() []fault {
	one := encodeRecords(sample(1))
	faults := make([]fault, 0, 64)
	for _, c := range everyCompressor[1:] {
		payload := c.compress(one)
		faults = append(faults,
			fault{c.name + " not compressed", withPayload(c.codec, one), ErrCorrupt},
			fault{c.name + " cut short", withPayload(c.codec, payload[:len(payload)-9]), ErrCorrupt},
			fault{c.name + " with a byte after", withPayload(c.codec, append(payload, 0xff)), ErrCorrupt},
			fault{c.name + " of a bad record", withPayload(c.codec, c.compress(one[1:])), ErrInvalid})
	}
	gzipped, framed := kgoGzip.compress(one), kgoLZ4.compress(one)
	repeats := encodeRecords([]Record{{Value: make([]byte, 200)}})
	return append(faults,
		fault{"gzip with a wrong checksum", withPayload(Gzip, patched(gzipped, len(gzipped)-8, 0, 0)), ErrCorrupt},
		fault{"gzip that understates its size", withPayload(Gzip, patched(gzipped, len(gzipped)-4, 9)), ErrCorrupt},
		fault{"gzip that claims 4 GiB", withPayload(Gzip, patched(gzipped, len(gzipped)-1, 0xff)), ErrCorrupt},
		fault{"gzip in two members", withPayload(Gzip, slices.Concat(kgoGzip.compress(nil), gzipped)), ErrCorrupt},
		fault{"snappy that claims 4 GiB", withPayload(Snappy, []byte("\xff\xff\xff\xff\x0f\x00a")), ErrCorrupt},
		fault{"S2 passed off as snappy", withPayload(Snappy, s2.EncodeBetter(nil, slices.Concat(repeats, repeats))), ErrCorrupt},
		fault{"lz4 with a wrong header checksum", withPayload(LZ4, patched(framed, 6, ^framed[6])), ErrCorrupt},
		fault{"lz4 with a wrong content checksum", withPayload(LZ4, patched(framed, len(framed)-2, 0, 0)), ErrCorrupt},
		fault{"lz4 with linked blocks", withPayload(LZ4, patched(smallLZ4.compress(one), 4, 0x40, 0x40, 0xc0)), ErrCorrupt},
		fault{"lz4 in two frames", withPayload(LZ4, slices.Concat(framed, kgoLZ4.compress(nil))), ErrCorrupt},
		fault{"zstd with a 128 MiB window", withPayload(Zstd, patched(streamedZstd.compress(one), 5, 17<<3)), nil},
		fault{"zstd with a 256 MiB window", withPayload(Zstd, patched(streamedZstd.compress(one), 5, 18<<3)), ErrCorrupt},
		fault{"zstd that claims 1 TiB", withPayload(Zstd, []byte("\x28\xb5\x2f\xfd\xe0\x00\x00\x00\x00\x00\x01\x00\x00\x09\x00\x00a")), ErrCorrupt},
	)
}

func TestValidateCompression(t *testing.T) { checkFaults(t, codecFaults()) }

func TestEveryTruncationOfCompressedDataIsRefused(t *testing.T) {
	for _, c := range everyCompressor {
		payload := c.compress(encodeRecords(sample(1)))
		for n := range payload {
			if _, err := Validate(withPayload(c.codec, payload[:n]), Rules{}); classOf(t, err) == nil {
				t.Errorf("%s cut to %d of %d bytes was accepted", c.name, n, len(payload))
			}
		}
	}
	wantBudgetsFree(t)
}

// inflatingTo returns c's form of one record of zeros that takes size bytes.
// It repeats compressed pieces, which is far quicker than compressing it all.
func inflatingTo(c compressor, size int) []byte {
	const piece = 64 << 10
	head := binary.AppendVarint(nil, int64(size-4))
	head = binary.AppendVarint(append(head, 0, 0, 0, 1), int64(size-13))
	zeros := make([]byte, piece)
	pieces := func(data []byte) []byte {
		out := c.compress(data)
		switch c.codec {
		case Snappy:
			return out[xerialHeaderBytes:]
		case LZ4:
			return out[lz4HeaderBytes : len(out)-4]
		default:
			return out
		}
	}
	rest := size - len(head)
	body := slices.Concat(pieces(head), bytes.Repeat(pieces(zeros), rest/piece), pieces(zeros[:rest%piece]))
	switch c.codec {
	case Snappy:
		return slices.Concat(c.compress(head)[:xerialHeaderBytes], body)
	case LZ4:
		return slices.Concat(c.compress(head)[:lz4HeaderBytes], body, make([]byte, 4))
	default:
		return body
	}
}

func TestClaimsOverTheLimitCostNoMemory(t *testing.T) {
	const claim = maxInflatedBytes + 1<<17
	for codec, payload := range map[Codec][]byte{
		Gzip:   binary.LittleEndian.AppendUint32(append(kgoGzip.compress(nil), make([]byte, 1<<17)...), claim),
		Snappy: inflatingTo(framedSnappy, claim),
		Zstd:   inflatingTo(kgoZstd, claim),
	} {
		// With no pool and no budget, any attempt to take memory would panic.
		if _, err := (inflater{}).inflate(withPayload(codec, payload)); !errors.Is(err, ErrTooLarge) {
			t.Errorf("%v: got %v; want ErrTooLarge", codec, err)
		}
	}
}

func TestSlowReadersWaitTheirTurnAndNeverBlockAppends(t *testing.T) {
	const valueBytes, admitted, callers = 900_000, 3, 10
	raw := wire(draft(kgoSnappy, []Record{{Value: make([]byte, valueBytes)}}))
	defer func(original inflater) { readers = original }(readers)
	synctest.Test(t, func(t *testing.T) {
		readers.budget = semaphore.NewWeighted(admitted << 20)
		var entered atomic.Int32
		var wg sync.WaitGroup
		resume := make(chan struct{})
		for range callers {
			wg.Go(func() {
				if err := Batch(raw).Each(func(Record) bool { entered.Add(1); <-resume; return true }); err != nil {
					t.Error(err)
				}
			})
		}
		synctest.Wait()
		if got := entered.Load(); got != admitted {
			t.Errorf("%d readers hold memory at once; want %d", got, admitted)
		}
		if _, err := Validate(bytes.Clone(raw), Rules{}); err != nil {
			t.Error(err)
		}
		close(resume)
		wg.Wait()
		if got := entered.Load(); got != callers {
			t.Errorf("%d of %d readers ran", got, callers)
		}
	})
}

func TestAPanickingCallbackReturnsItsMemory(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("the panic was swallowed")
		}
		wantBudgetsFree(t)
	}()
	_ = Batch(wire(draft(kgoZstd, sample(1)))).Each(func(Record) bool { panic("callback") })
}
