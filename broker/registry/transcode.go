package registry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/schemas"
	"github.com/picokafka/picokafka/storage/batch"
)

// Transcoding has limits in proportion to its input, since defaults and names can make much of little.
const (
	encodeGrowth, encodeSlackBytes = 4, 1 << 20
	decodeGrowth, decodeSlackBytes = 16, 1 << 20
)

// FromJSON returns the records with their JSON in Avro or Protobuf, framed with the latest version.
// Unless declared says that they are JSON, only a value that is a JSON object and fits in no other way is taken for it.
func (b *Binding) FromJSON(records []batch.Record, declared bool) ([]batch.Record, error) {
	if b.fault != nil || b.view.Schema(b.latest.ID).Format == uint8(schemas.JSON) {
		return records, nil // The check has the last word.
	}
	e := encoder{Binding: b, limit: encodeGrowth*batch.BuiltSize(records) + encodeSlackBytes}
	records = slices.Clone(records)
	for i := range records {
		r := &records[i]
		if !declared && !b.looksLikeJSON(r.Value) {
			continue
		}
		var keyErr, valueErr error
		r.Key, keyErr = e.encode(&b.keys, r.Key)
		r.Value, valueErr = e.encode(&b.values, r.Value)
		if err := errors.Join(keyErr, valueErr); errors.Is(err, schemas.ErrTooLarge) {
			return nil, fmt.Errorf("%w: once encoded, the records have more than %d bytes", batch.ErrTooLarge, e.limit)
		} else if err != nil {
			return nil, &batch.RecordError{Index: i, Err: fmt.Errorf("%w: %w", batch.ErrInvalid, err)}
		}
	}
	return records, nil
}

func (b *Binding) looksLikeJSON(value []byte) bool {
	return bytes.HasPrefix(bytes.TrimLeft(value, " \t\r\n"), []byte("{")) && schemas.CheckJSON(value) == nil && b.check(&b.values, value) != nil
}

type encoder struct {
	*Binding
	limit, used int
}

func (e *encoder) encode(of *side, text []byte) ([]byte, error) {
	s := of.part(e.current)
	if _, framed := schemas.FrameID(text); s == nil || text == nil || framed {
		return text, nil
	}
	encoded, err := s.FromJSON(nil, of.id(e.latest), bytes.TrimPrefix(text, []byte("\uFEFF")), e.limit-e.used)
	if err != nil {
		return nil, e.violation(of, err)
	}
	e.used += len(encoded)
	return encoded, nil
}

// Decoder turns the framed records of one read into JSON. It is not safe for concurrent use.
type Decoder struct {
	registry *Registry
	compiler *compiler
	caughtUp bool

	allows  func(subject string) bool // Nil allows all.
	allowed map[int32]bool            // What it has meant for each id so far.
}

// NewDecoder returns a decoder for every schema in the registry.
func (r *Registry) NewDecoder() *Decoder {
	return &Decoder{registry: r, compiler: r.compiler(r.log.Registry())}
}

// KeepTo leaves alone a record whose schema is neither in bound nor in a subject that p sees.
// Anyone can append a record with any id, and its decoded form shows that schema's fields.
func (d *Decoder) KeepTo(p *access.Principal, bound string) {
	if p != nil {
		d.allows, d.allowed = func(subject string) bool { return subject == bound || p.SeesSubject(subject) }, map[int32]bool{}
	}
}

func (d *Decoder) mayUse(id int32) bool {
	if d.allows == nil {
		return true
	}
	if _, known := d.allowed[id]; !known {
		d.allowed[id] = isHeld(d.compiler.view, id, d.allows)
	}
	return d.allowed[id]
}

// ToJSON appends data to dst as JSON. It reports false if data is not a sound record of a known schema.
func (d *Decoder) ToJSON(ctx context.Context, dst, data []byte) (text []byte, ok bool, err error) {
	id, framed := schemas.FrameID(data)
	if !framed || id <= 0 {
		return dst, false, nil
	}
	if d.compiler.view.Schema(id) == nil && !d.caughtUp {
		if err := d.registry.log.CatchUp(ctx); err != nil {
			return dst, false, err
		}
		d.compiler, d.caughtUp = d.registry.compiler(d.registry.log.Registry()), true
	}
	if d.compiler.view.Schema(id) == nil || !d.mayUse(id) {
		return dst, false, nil
	}
	s, err := d.compiler.compile(id)
	if err != nil {
		return dst, false, err
	}
	text, misfit := s.ToJSON(dst, data, decodeGrowth*len(data)+decodeSlackBytes)
	return text, misfit == nil, nil
}
