package httpview

import (
	"context"
	"encoding/base64"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/broker/registry"
	"github.com/picokafka/picokafka/schemas"
	"github.com/picokafka/picokafka/storage/batch"
)

// decoding is what a read does with records in Confluent's framing.
type decoding struct {
	registry *registry.Registry
	asked    bool // By ?decode=json, which covers keys too.
	// reader is who asked, if tokens are required. Unasked, only a JSON stream is decoded,
	// whose framed records have all passed its binding.
	reader *access.Principal
	// onlyJSON is for a reader that joins the values in an array. What is not JSON comes as a string in base64.
	onlyJSON bool
}

func (h *streams) decoding(c call) (decoding, error) { return c.decoding(h.broker.Registry()) }

func (c call) decoding(r *registry.Registry) (decoding, error) {
	decode := c.query.Get("decode")
	if decode != "" && decode != "json" {
		return decoding{}, badRequest("decode must be json, and is %.40q", decode)
	}
	if decode == "" {
		return decoding{registry: r}, nil
	}
	return decoding{registry: r, asked: true, reader: c.principal()}, nil
}

func (d decoding) of(t *broker.Topic) pageDecoder {
	return pageDecoder{decoding: d, bound: t.Config.Binding().Subject}
}

// token is equal for readers that may share decoded pages.
func (d decoding) token() *access.Token {
	if d.reader == nil {
		return nil
	}
	return d.reader.Token
}

// tag tells the ETag of a decoded page from that of the stored bytes.
func (d decoding) tag() string {
	if d.asked {
		return "+decoded"
	}
	return ""
}

// pageDecoder decodes the records of one page. It keeps its first error.
type pageDecoder struct {
	decoding
	// jsonStream is read as JSON unasked, whatever a binding has made of its values.
	jsonStream bool
	bound      string            // The stream's subject.
	schemas    *registry.Decoder // Made at the first framed record.
	key, value []byte
	err        error
}

// decode returns a record that is valid until the next call.
func (d *pageDecoder) decode(ctx context.Context, r batch.Record) batch.Record {
	if !d.asked && !d.jsonStream {
		return r
	}
	if d.asked && d.toJSON(ctx, &d.key, r.Key) {
		r.Key = d.key
	}
	_, framed := schemas.FrameID(r.Value)
	switch {
	case d.toJSON(ctx, &d.value, r.Value):
		r.Value = d.value
	case d.jsonStream && framed, !d.jsonStream && d.onlyJSON && r.Value != nil && schemas.CheckJSON(r.Value) != nil:
		d.value = append(base64.StdEncoding.AppendEncode(append(d.value[:0], '"'), r.Value), '"')
		r.Value = d.value
	}
	return r
}

func (d *pageDecoder) toJSON(ctx context.Context, into *[]byte, data []byte) (ok bool) {
	if _, framed := schemas.FrameID(data); !framed || d.err != nil {
		return false
	}
	if d.schemas == nil {
		d.schemas = d.registry.NewDecoder()
		d.schemas.KeepTo(d.reader, d.bound)
	}
	*into, ok, d.err = d.schemas.ToJSON(ctx, (*into)[:0], data)
	return ok
}
