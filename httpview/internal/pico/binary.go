package pico

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/picokafka/picokafka/storage/batch"
)

// A binary batch, big-endian. In a read, seq u64 and time i64 precede each record.
//
//	version u8 | count u32 | records
//	record: key | header count u32 | (name | value)... | body
//
// Each of key, name, value and body is a length i32, or -1 for null, and its bytes.
const (
	binaryVersion = 1
	nullLength    = 1<<32 - 1
)

var (
	errCutShort   = errors.New("the batch is cut short")
	errHeaderName = errors.New("a header's name is null or not UTF-8")
)

// DecodeBinary returns the records of a binary append.
func DecodeBinary(body []byte) ([]batch.Record, error) {
	if len(body) == 0 {
		return nil, ErrNoRecords
	}
	if body[0] != binaryVersion {
		return nil, fmt.Errorf("the batch has version %d, and only version %d is known", body[0], binaryVersion)
	}
	d := binaryDecoder{rest: body[1:]}
	count := d.number()
	for i := range count {
		if err := d.record(); err != nil {
			return nil, fmt.Errorf("record %d: %w", i, err)
		}
	}
	switch {
	case d.cutShort:
		return nil, errCutShort
	case len(d.rest) > 0:
		return nil, fmt.Errorf("%d bytes follow the last record", len(d.rest))
	case count == 0:
		return nil, ErrNoRecords
	}
	return d.records, nil
}

// binaryDecoder returns zero values once its input has run out.
type binaryDecoder struct {
	recordList
	rest     []byte
	cutShort bool
}

func (d *binaryDecoder) record() error {
	r, err := d.add()
	if err != nil {
		return err
	}
	r.Key = d.field()
	for range d.number() {
		name, value := d.field(), d.field()
		if d.cutShort {
			break
		}
		if name == nil || !utf8.Valid(name) {
			return errHeaderName
		}
		if err := d.addHeader(r, name, value); err != nil {
			return err
		}
	}
	if r.Value = d.field(); d.cutShort {
		return errCutShort
	}
	return nil
}

func (d *binaryDecoder) field() []byte {
	if length := d.number(); length != nullLength {
		return d.take(length)
	}
	return nil
}

func (d *binaryDecoder) number() uint32 {
	if raw := d.take(4); raw != nil {
		return binary.BigEndian.Uint32(raw)
	}
	return 0
}

func (d *binaryDecoder) take(n uint32) []byte {
	if int64(n) > int64(len(d.rest)) {
		d.rest, d.cutShort = nil, true
		return nil
	}
	taken := d.rest[:n:n]
	d.rest = d.rest[n:]
	return taken
}

// WriteBinary writes the page as a binary batch. Only a key can be null in it,
// because the protocol's first clients read other lengths as unsigned.
func (p *Page) WriteBinary(w *bufio.Writer) {
	out := output{w}
	out.byte(binaryVersion)
	out.uint32(uint32(p.Count()))
	for r := range p.records() {
		out.uint64(uint64(r.Offset))
		out.uint64(uint64(r.Time))
		if r.Key == nil {
			out.uint32(nullLength)
		} else {
			out.field(r.Key)
		}
		out.uint32(uint32(len(r.Headers)))
		for _, h := range r.Headers {
			out.field(h.Name)
			out.field(h.Value)
		}
		out.field(r.Value)
	}
}
