package pico

import (
	"bufio"
	"encoding/binary"
	"iter"
	"unicode/utf8"

	"github.com/picokafka/picokafka/storage/batch"
	"github.com/picokafka/picokafka/storage/codec"
)

// Page is a compact copy of the records of one read. With it, a response's
// headers are known before its body, and a slow client holds no cached or
// inflated batch.
type Page struct {
	encoded      codec.Encoder
	count        int
	payloadBytes int
	offset, time int64 // Of the last record. Each is stored as a difference.
}

// NewPage returns an empty page that fills memory and never grows beyond it.
func NewPage(memory []byte) *Page {
	return &Page{encoded: codec.Encoder{B: memory[:0:len(memory)]}}
}

// Count is the number of records in the page.
func (p *Page) Count() int { return p.count }

// PayloadBytes is the sum of PayloadBytes over the page's records.
func (p *Page) PayloadBytes() int { return p.payloadBytes }

// PayloadBytes is the size of r's key, headers and value.
func PayloadBytes(r batch.Record) int {
	size := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += len(h.Name) + len(h.Value)
	}
	return size
}

// PageBytes is room enough for r in a page.
func PageBytes(r batch.Record) int {
	lengths := 3 + 2*len(r.Headers)
	return PayloadBytes(r) + 2*binary.MaxVarintLen64 + lengths*binary.MaxVarintLen32
}

// Add copies r into the page, or reports that there is no room.
func (p *Page) Add(r batch.Record) bool {
	e := &p.encoded
	if PageBytes(r) > cap(e.B)-len(e.B) {
		return false
	}
	e.Int(r.Offset - p.offset)
	e.Int(r.Time - p.time)
	putNullable(e, r.Key)
	putNullable(e, r.Value)
	e.Count(len(r.Headers))
	for _, h := range r.Headers {
		e.Bytes(h.Name)
		e.Bytes(h.Value) // Reads show a null value as empty.
	}
	p.offset, p.time = r.Offset, r.Time
	p.count++
	p.payloadBytes += PayloadBytes(r)
	return true
}

// records reuses one record, whose Headers the caller may reorder.
func (p *Page) records() iter.Seq[*batch.Record] {
	return func(yield func(*batch.Record) bool) {
		var r batch.Record
		for d := codec.NewDecoder(p.encoded.B); d.More(); {
			r.Offset += d.Int()
			r.Time += d.Int()
			r.Key, r.Value, r.Headers = nullable(d), nullable(d), r.Headers[:0]
			for range d.Count() {
				r.Headers = append(r.Headers, batch.Header{Name: asText(d.Bytes()), Value: d.Bytes()})
			}
			if !yield(&r) {
				return
			}
		}
	}
}

// Values yields each record's value, which is nil for a tombstone.
func (p *Page) Values() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for r := range p.records() {
			if !yield(r.Value) {
				return
			}
		}
	}
}

// WriteRaw writes the page's values with nothing between them.
func (p *Page) WriteRaw(w *bufio.Writer) {
	for r := range p.records() {
		output{w}.bytes(r.Value)
	}
}

func putNullable(e *codec.Encoder, value []byte) {
	if value == nil {
		e.Uint(0)
		return
	}
	e.Count(len(value) + 1)
	e.Raw(value)
}

func nullable(d *codec.Decoder) []byte {
	if n := d.Uint(); n > 0 {
		return d.Raw(int(n - 1))
	}
	return nil
}

// asText repairs a header name from Kafka, where nothing makes it UTF-8. It
// works in place, and so replaces each bad byte with a single one.
func asText(name []byte) []byte {
	if utf8.Valid(name) {
		return name
	}
	for at := 0; at < len(name); {
		r, size := utf8.DecodeRune(name[at:])
		if r == utf8.RuneError && size == 1 {
			name[at] = '?'
		}
		at += size
	}
	return name
}
