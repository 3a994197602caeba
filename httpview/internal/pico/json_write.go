package pico

import (
	"bufio"
	"bytes"
	"slices"
	"unicode/utf8"

	"github.com/picokafka/picokafka/storage/batch"
)

// WriteJSON writes the page as an array of records.
func (p *Page) WriteJSON(w *bufio.Writer) {
	output{w}.byte('[')
	p.WriteJSONElements(w)
	output{w}.byte(']')
}

// WriteJSONElements is WriteJSON without the brackets.
func (p *Page) WriteJSONElements(w *bufio.Writer) {
	out, separator := output{w}, ""
	for r := range p.records() {
		out.text(separator)
		out.record(r)
		separator = ","
	}
}

func (o output) record(r *batch.Record) {
	o.text(`{"seq":`)
	o.decimal(r.Offset)
	o.text(`,"timestamp":`)
	o.decimal(r.Time)
	if r.Key != nil {
		o.member("key", r.Key)
	}
	if len(r.Headers) > 0 {
		headers := lastOfEachName(r.Headers)
		o.headers(headers, true)
		o.headers(headers, false)
	}
	if r.Value == nil {
		o.text(`,"body":null`)
	} else {
		o.member("body", r.Value)
	}
	o.byte('}')
}

func (o output) member(name string, value []byte) {
	isText := utf8.Valid(value)
	o.memberName(name, isText)
	o.value(value, isText)
}

// headers writes those whose values are text, or those whose values are not.
func (o output) headers(headers []batch.Header, isText bool) {
	opened := false
	for _, h := range headers {
		if utf8.Valid(h.Value) != isText {
			continue
		}
		if opened {
			o.byte(',')
		} else {
			o.memberName("headers", isText)
			o.byte('{')
			opened = true
		}
		o.quoted(h.Name)
		o.byte(':')
		o.value(h.Value, isText)
	}
	if opened {
		o.byte('}')
	}
}

func (o output) memberName(name string, isText bool) {
	o.text(`,"`)
	o.text(name)
	if !isText {
		o.text("_b64")
	}
	o.text(`":`)
}

func (o output) value(value []byte, isText bool) {
	if isText {
		o.quoted(value)
	} else {
		o.quotedBase64(value)
	}
}

// lastOfEachName sorts headers in place and drops the earlier of any duplicates.
func lastOfEachName(headers []batch.Header) []batch.Header {
	slices.SortStableFunc(headers, func(a, b batch.Header) int { return bytes.Compare(a.Name, b.Name) })
	kept := headers[:0]
	for i, h := range headers {
		if i+1 == len(headers) || !bytes.Equal(h.Name, headers[i+1].Name) {
			kept = append(kept, h)
		}
	}
	return kept
}
