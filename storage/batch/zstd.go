package batch

import (
	"errors"
	"fmt"

	"github.com/klauspost/compress/zstd"
)

const (
	zstdBlockBytes = 128 << 10
	// zstdSpareBytes lets the decoder take its fast path, and finish the block
	// that crosses the limit, without moving its output to the heap.
	zstdSpareBytes = zstdBlockBytes + 64
	// zstdMaxWindowBytes is the largest window that libzstd reads by default,
	// and the one that its highest level asks for.
	zstdMaxWindowBytes = 128 << 20

	zstdBlockHeaderBytes = 3 // Little-endian: last u1 | type u2 | size u21.
	zstdRunBlock         = 1
	zstdCompressedBlock  = 2
	zstdChecksumBytes    = 4
)

var errZstdContentSize = errors.New("a frame claims more than its blocks can hold")

// A decoder runs one decode per processor at a time. It uses the output as its
// window, so a frame's window size costs no memory. It has one limit for window
// and output, which is why input that might overflow needs a decoder of its own.
var (
	zstdDecoder        = newZstdDecoder(zstdMaxWindowBytes)
	zstdDecoderAtLimit = newZstdDecoder(maxInflatedBytes)
)

func newZstdDecoder(limitBytes uint64) *zstd.Decoder {
	d, err := zstd.NewReader(nil,
		zstd.WithDecoderConcurrency(0),
		zstd.WithDecoderLowmem(false),
		zstd.WithDecodeAllCapLimit(true),
		zstd.WithDecoderMaxMemory(limitBytes),
		zstd.WithDecoderMaxWindow(limitBytes))
	if err != nil {
		panic(fmt.Sprintf("batch: zstd refuses its options: %v", err))
	}
	return d
}

// measureZstd walks the blocks, because frames written as a stream, as the
// Java client's are, do not state their size.
func measureZstd(src []byte) (footprint, error) {
	var need footprint
	for len(src) > 0 {
		var header zstd.Header
		if err := header.Decode(src); err != nil {
			return footprint{}, err
		}
		bodyBytes, most := int64(header.SkippableSize), int64(0)
		if !header.Skippable {
			bodyBytes, most = measureZstdBlocks(src[header.HeaderSize:])
		}
		if header.HasCheckSum {
			bodyBytes += zstdChecksumBytes
		}
		if bodyBytes > int64(len(src)-header.HeaderSize) {
			return footprint{}, errTruncated
		}
		if header.HasFCS {
			if header.FrameContentSize > uint64(most) {
				return footprint{}, errZstdContentSize
			}
			most = int64(header.FrameContentSize)
			need.least += most
		}
		need.most += most
		src = src[header.HeaderSize+int(bodyBytes):]
	}
	return need, nil
}

// measureZstdBlocks returns the length of a frame's blocks, which exceeds
// len(src) if they are cut short, and the most that they can inflate to.
func measureZstdBlocks(src []byte) (length, most int64) {
	for last := false; !last; {
		if length+zstdBlockHeaderBytes > int64(len(src)) {
			return length + zstdBlockHeaderBytes, most
		}
		word := int64(src[length]) | int64(src[length+1])<<8 | int64(src[length+2])<<16
		in, out := word>>3, word>>3
		switch word >> 1 & 3 {
		case zstdRunBlock:
			in = 1
		case zstdCompressedBlock:
			out = zstdBlockBytes
		}
		length, most, last = length+zstdBlockHeaderBytes+in, most+out, word&1 != 0
	}
	return length, most
}

func decodeZstd(dst, src []byte) (int, error) {
	decoder, room := zstdDecoder, len(dst)-zstdSpareBytes
	if room == maxInflatedBytes {
		decoder = zstdDecoderAtLimit
	}
	out, err := decoder.DecodeAll(src, dst[:0])
	if errors.Is(err, zstd.ErrDecoderSizeExceeded) || len(out) > room {
		return 0, errOverflow
	}
	return len(out), err
}
