package avro

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"sync"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"

	"github.com/picokafka/picokafka/schemas/internal/fault"
)

const (
	containerMagic = "Obj\x01"
	syncBytes      = 16
	// A container inflates to at most maxInflatedBytes, and to at most
	// maxInflation times its size, so a request of many cannot cost much more than one.
	maxInflatedBytes        = 16 << 20
	maxInflation            = 256
	maxContainerSchemaBytes = 1 << 20
)

var (
	metadataType = &node{kind: kindMap, items: &node{kind: kindBytes}}
	errInflation = fmt.Errorf("it inflates to more than %d times its size or %d bytes", maxInflation, maxInflatedBytes)
)

// containerSchema is a container's own schema, which the Schema was found able to read.
type containerSchema struct {
	text string
	root *node
}

// Check takes an object container or a bare datum.
func (s *Schema) Check(data []byte) *fault.Violation {
	bad := s.CheckDatum(data)
	if bad != nil && IsContainer(data) {
		return s.checkContainer(data)
	}
	return bad
}

func (s *Schema) checkContainer(data []byte) *fault.Violation {
	c := container{walker: walker{data: data}, inflatable: min(maxInflatedBytes, maxInflation*len(data))}
	at := c.header()
	if at == failed {
		return fault.New("the container's header: %v", c.bad)
	}
	root, bad := s.writer(c.schema)
	if bad != nil {
		return bad
	}
	for at != failed && at < len(data) {
		at = c.dataBlock(root, at)
	}
	if c.bad == nil && c.datums == 0 {
		return fault.New("the container holds no datum")
	}
	return c.bad
}

func (s *Schema) writer(text []byte) (*node, *fault.Violation) {
	if last := s.lastWriter.Load(); last != nil && last.text == string(text) {
		return last.root, nil
	}
	if len(text) > maxContainerSchemaBytes {
		return nil, fault.New("the container's schema is longer than %d bytes", maxContainerSchemaBytes)
	}
	writer, err := Compile(string(text), nil)
	if err != nil {
		return nil, fault.New("the container's schema: %v", err)
	}
	if problems := Compare(s, writer); len(problems) > 0 {
		return nil, &fault.Violation{Path: problems[0].Path, Reason: "the container's schema does not fit: " + problems[0].Reason}
	}
	s.lastWriter.Store(&containerSchema{string(text), writer.root})
	return writer.root, nil
}

type container struct {
	walker
	schema, codec, sync []byte
	inflatable, datums  int
}

func (c *container) header() int {
	end := c.value(metadataType, len(containerMagic), 0)
	if end == failed || c.skip(end, syncBytes) == failed {
		return failed
	}
	c.sync = c.data[end : end+syncBytes]
	for count, _, at := c.block(len(containerMagic)); count > 0; count, _, at = c.block(at) {
		for range count {
			var key, value []byte
			key, at = c.bytes(at)
			value, at = c.bytes(at)
			switch string(key) {
			case "avro.schema":
				c.schema = value
			case "avro.codec":
				c.codec = value
			}
		}
	}
	return end + syncBytes
}

func (c *container) dataBlock(root *node, at int) int {
	var block []byte
	count, at := c.long(at)
	if at != failed {
		block, at = c.bytes(at)
	}
	if at == failed || count < 0 || !bytes.HasPrefix(c.data[at:], c.sync) {
		return c.fail(fault.New("the container is damaged or cut short after %d datums", c.datums))
	}
	block, err := c.inflate(block)
	if err != nil {
		return c.fail(fault.New("the container cannot be read: %v", err))
	}
	w := walker{data: block, emptyItems: c.emptyItems}
	next := w.admit(0, count, root.empty)
	for i := int64(0); i < count && next != failed; i++ {
		if next = w.value(root, next, 0); next != failed {
			c.datums++
		}
	}
	if w.finish(next); w.bad != nil {
		w.bad.Reason += fmt.Sprintf(", in datum %d of the container", c.datums)
		return c.fail(w.bad)
	}
	c.emptyItems = w.emptyItems
	return at + syncBytes
}

func (c *container) inflate(block []byte) (plain []byte, err error) {
	switch string(c.codec) {
	case "", "null":
		return block, nil
	case "deflate":
		plain, err = io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(block)), int64(c.inflatable)+1))
	case "snappy":
		plain, err = inflateSnappy(block, c.inflatable)
	case "zstandard":
		plain, err = inflateZstd(block, c.inflatable)
	default:
		return nil, fmt.Errorf("its codec %s is not null, deflate, snappy or zstandard", fault.Quote(string(c.codec)))
	}
	if c.inflatable -= len(plain); c.inflatable < 0 {
		return nil, errInflation
	}
	return plain, err
}

func inflateSnappy(block []byte, limit int) ([]byte, error) {
	end := len(block) - crc32.Size
	if end < 0 {
		return nil, io.ErrUnexpectedEOF
	}
	if size, err := snappy.DecodedLen(block[:end]); err == nil && size > limit {
		return nil, errInflation
	}
	plain, err := snappy.DecodeStrict(nil, block[:end])
	if err == nil && crc32.ChecksumIEEE(plain) != binary.BigEndian.Uint32(block[end:]) {
		return nil, errors.New("a block's checksum is wrong")
	}
	return plain, err
}

// zstdDecoders outlive a block, so that the window that a frame asks for is not allocated for each.
var zstdDecoders sync.Pool

func inflateZstd(block []byte, limit int) (plain []byte, err error) {
	decoder, ok := zstdDecoders.Get().(*zstd.Decoder)
	if !ok {
		if decoder, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxInflatedBytes)); err != nil {
			return nil, err
		}
	}
	defer zstdDecoders.Put(decoder)
	if err := decoder.Reset(bytes.NewReader(block)); err != nil {
		return nil, err
	}
	plain, err = io.ReadAll(io.LimitReader(decoder, int64(limit)+1))
	return plain, errors.Join(err, decoder.Reset(nil))
}

// IsContainer reports whether data begins as an object container does.
func IsContainer(data []byte) bool { return bytes.HasPrefix(data, []byte(containerMagic)) }
