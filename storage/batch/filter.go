package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

const xerialBlockBytes = 32 << 10

// DeleteHorizon is when key compaction may drop the batch's tombstones, or zero
// if that has not been set.
func (b Batch) DeleteHorizon() int64 {
	if b.attributes()&horizonBit == 0 {
		return 0
	}
	return b.baseTime()
}

// Emptied returns a copy of b that covers the same offsets with no records. That
// of a marker is a plain batch, so every control batch says how a transaction ends.
func (b Batch) Emptied() Batch {
	empty := Batch(bytes.Clone(b[:HeaderSize]))
	empty.putAttributes(b.attributes() &^ (codecBits | horizonBit))
	if b.IsControl() {
		empty.putAttributes(empty.attributes() &^ (controlBit | transactionalBit))
		empty.putProducer(absent, absent)
	}
	empty.putInt64(baseTimeAt, absent)
	empty.finish(0, absent)
	return empty
}

// Filter returns a copy of b with only the records that keep accepts, at their
// offsets and times, in b's codec. A horizon other than zero becomes the copy's
// delete horizon.
func (b Batch) Filter(keep func(Record) bool, horizon int64) (Batch, error) {
	out := Batch(bytes.Clone(b[:HeaderSize]))
	if horizon != 0 {
		out.putAttributes(b.attributes() | horizonBit)
		out.putInt64(baseTimeAt, horizon)
	}
	var records []byte
	count, maxTime := int32(0), int64(absent)
	err := b.Each(func(r Record) bool {
		if keep(r) {
			records = appendRecord(records, int(r.Offset-b.BaseOffset()), r.Time-out.baseTime(), &r)
			count, maxTime = count+1, max(maxTime, r.Time)
		}
		return true
	})
	if err != nil {
		return nil, err
	}
	if count == 0 {
		return b.Emptied(), nil
	}
	if len(records) > maxInflatedBytes {
		// Longer time deltas took them past what may be inflated.
		out.putAttributes(out.attributes() &^ codecBits)
	}
	if out, err = compress(out, records, out.Codec()); err != nil {
		return nil, err
	}
	out.finish(count, maxTime)
	return out, nil
}

// Below returns a copy of b that ends at offset, which lies inside it.
func (b Batch) Below(offset int64) (Batch, error) {
	out, err := b.Filter(func(r Record) bool { return r.Offset < offset }, 0)
	if err != nil {
		return nil, err
	}
	out.putInt32(lastOffsetDeltaAt, int32(offset-1-b.BaseOffset()))
	out.seal()
	return out, nil
}

// Gap returns a batch with no records that ends at offset, as one that compaction has emptied.
func Gap(offset int64, leaderEpoch int32) Batch {
	b := Build(nil, absent, []Record{{}}).Emptied()
	b.Place(offset-1, leaderEpoch)
	return b
}

func (b Batch) finish(count int32, maxTime int64) {
	b.putInt32(lengthAt, int32(len(b)-leaderEpochAt))
	b.putInt32(countAt, count)
	b.putInt64(maxTimeAt, maxTime)
	b.seal()
}

// streamEncoder is what the gzip and LZ4 writers have in common.
type streamEncoder interface {
	io.WriteCloser
	Reset(io.Writer)
}

// encoders are large, and only the one compactor uses them, so one of each does.
var encoders struct {
	sync.Mutex
	gzip, lz4 streamEncoder
	zstd      *zstd.Encoder
}

// compress appends src to dst in a form that every Kafka client reads.
func compress(dst, src []byte, codec Codec) (_ []byte, err error) {
	encoders.Lock()
	defer encoders.Unlock()
	switch codec {
	case Gzip:
		if encoders.gzip == nil {
			encoders.gzip = gzip.NewWriter(nil)
		}
		return compressStream(dst, src, encoders.gzip)
	case LZ4:
		if encoders.lz4 == nil {
			w := lz4.NewWriter(nil)
			if err := w.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false)); err != nil {
				return nil, err
			}
			encoders.lz4 = w
		}
		return compressStream(dst, src, encoders.lz4)
	case Zstd:
		if encoders.zstd == nil {
			if encoders.zstd, err = zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20)); err != nil {
				return nil, err
			}
		}
		return encoders.zstd.EncodeAll(src, dst), nil
	case Snappy:
		return compressXerial(dst, src), nil
	default:
		return append(dst, src...), nil
	}
}

func compressStream(dst, src []byte, encoder streamEncoder) ([]byte, error) {
	out := bytes.NewBuffer(dst)
	encoder.Reset(out)
	_, err := encoder.Write(src)
	err = errors.Join(err, encoder.Close())
	encoder.Reset(nil)
	return out.Bytes(), err
}

func compressXerial(dst, src []byte) []byte {
	const version = 1
	dst = append(dst, xerialMagic...)
	dst = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(dst, version), version)
	var block []byte
	for len(src) > 0 {
		size := min(len(src), xerialBlockBytes)
		block, src = snappy.Encode(block[:cap(block)], src[:size]), src[size:]
		dst = append(binary.BigEndian.AppendUint32(dst, uint32(len(block))), block...)
	}
	return dst
}
