package state

import (
	"fmt"
	"math"
	"slices"

	"github.com/picokafka/picokafka/storage/codec"
)

// What follows the common fields of an EditSubject.
const (
	editAddVersion byte = iota + 1
	editSetSource
	editDeleteVersions
	editSetPolicy
)

// What follows itemRegistry in a snapshot. Schemas come before the subjects that hold them.
const (
	registryCounters byte = iota + 1
	registrySchema
	registrySubject
)

func (c EditSubject) encode(e *codec.Encoder) {
	e.Byte(kindEditSubject)
	e.Text(c.Name)
	e.Uint(c.Revision)
	c.Policy.encode(e)
	c.Edit.encode(e)
}

func (a AddVersion) encode(e *codec.Encoder) {
	e.Byte(editAddVersion)
	e.Int(int64(a.Number))
	a.Schema.encode(e)
	for _, part := range []*Schema{a.Key, a.Value} {
		if e.Bool(part != nil); part != nil {
			part.encode(e)
		}
	}
	e.Text(a.Source)
}

func (c SetSource) encode(e *codec.Encoder) {
	e.Byte(editSetSource)
	e.Text(c.Source)
}

func (d DeleteVersions) encode(e *codec.Encoder) {
	e.Byte(editDeleteVersions)
	e.Int(int64(d.Number))
	e.Bool(d.Permanent)
}

func (p SetPolicy) encode(e *codec.Encoder) {
	e.Byte(editSetPolicy)
	p.Policy.encode(e)
}

func decodeEditSubject(d *codec.Decoder) EditSubject {
	c := EditSubject{Name: d.Text(), Revision: d.Uint(), Policy: decodePolicy(d)}
	switch kind := d.Byte(); kind {
	case editAddVersion:
		c.Edit = AddVersion{Number: int32(d.Int()), Schema: decodeSchema(d), Key: decodePart(d), Value: decodePart(d), Source: d.Text()}
	case editSetSource:
		c.Edit = SetSource{d.Text()}
	case editDeleteVersions:
		c.Edit = DeleteVersions{Number: int32(d.Int()), Permanent: d.Bool()}
	case editSetPolicy:
		c.Edit = SetPolicy{decodePolicy(d)}
	default:
		d.Fail(fmt.Errorf("edit %d of a subject: %w", kind, codec.ErrVersion))
	}
	return c
}

func (p Policy) encode(e *codec.Encoder) {
	e.Text(p.Compatibility)
	e.Text(p.Mode)
	e.Text(p.Normalize)
}

func decodePolicy(d *codec.Decoder) Policy {
	return Policy{Compatibility: d.Text(), Mode: d.Text(), Normalize: d.Text()}
}

func (s *Schema) encode(e *codec.Encoder) {
	e.Int(int64(s.ID))
	e.Byte(s.Format)
	e.Text(s.Text)
	e.Raw(s.Digest[:])
	e.Raw(s.Normal[:])
	e.Count(len(s.Refs))
	for _, ref := range s.Refs {
		e.Text(ref.Name)
		e.Text(ref.Subject)
		e.Int(int64(ref.Version))
		e.Int(int64(ref.ID))
	}
}

// lastSchemaFormat is schemas.Protobuf.
const lastSchemaFormat = 3

func decodeSchema(d *codec.Decoder) Schema {
	s := Schema{ID: int32(d.Int()), Format: d.Kind("schema format", lastSchemaFormat), Text: d.Text()}
	copy(s.Digest[:], d.Raw(len(s.Digest)))
	copy(s.Normal[:], d.Raw(len(s.Normal)))
	for range d.Count() {
		s.Refs = append(s.Refs, SchemaRef{Name: d.Text(), Subject: d.Text(), Version: int32(d.Int()), ID: int32(d.Int())})
	}
	return s
}

func decodePart(d *codec.Decoder) *Schema {
	if !d.Bool() {
		return nil
	}
	return new(decodeSchema(d))
}

func (s Subject) encode(e *codec.Encoder) {
	e.Text(s.Name)
	e.Uint(s.Revision)
	s.Policy.encode(e)
	e.Count(len(s.Versions))
	for _, v := range s.Versions {
		for _, n := range []int32{v.Number, v.ID, v.KeyID, v.ValueID} {
			e.Int(int64(n))
		}
		e.Bool(v.Deleted)
		e.Text(v.Source)
	}
}

func decodeSubject(d *codec.Decoder) Subject {
	s := Subject{Name: d.Text(), Revision: d.Uint(), Policy: decodePolicy(d)}
	for range d.Count() {
		s.Versions = append(s.Versions, Version{
			Number: int32(d.Int()), ID: int32(d.Int()), KeyID: int32(d.Int()), ValueID: int32(d.Int()), Deleted: d.Bool(), Source: d.Text(),
		})
	}
	return s
}

func (r *Registry) save(pages *pageWriter) {
	if r.revision == 0 {
		return
	}
	item := func(kind byte) *codec.Encoder {
		e := pages.item(itemRegistry)
		e.Byte(kind)
		return e
	}
	counters := item(registryCounters)
	counters.Uint(r.revision)
	counters.Int(int64(r.lastID))
	for _, held := range r.schemas.Scan {
		held.encode(item(registrySchema))
	}
	for _, s := range r.subjects.Scan {
		s.encode(item(registrySubject))
	}
}

// load changes r in place, which no reader has seen yet.
func (r *Registry) load(d *codec.Decoder) {
	switch kind := d.Byte(); kind {
	case registryCounters:
		revision, lastID := d.Uint(), d.Int()
		if lastID < int64(r.lastID) || lastID > math.MaxInt32 {
			d.Fail(fmt.Errorf("%w: %d cannot be the last schema id", codec.ErrCorrupt, lastID))
			return
		}
		r.revision, r.lastID = revision, int32(lastID)
	case registrySchema:
		s := decodeSchema(d)
		if r.Schema(s.ID) != nil {
			d.Fail(fmt.Errorf("%w: two schemas have the id %d", codec.ErrCorrupt, s.ID))
			return
		}
		r.add(&s)
	case registrySubject:
		s := decodeSubject(d)
		for _, v := range s.Versions {
			if v.ID == 0 || slices.ContainsFunc(v.ids(), func(id int32) bool { return r.Schema(id) == nil }) {
				d.Fail(fmt.Errorf("%w: version %d of %q has no schema", codec.ErrCorrupt, v.Number, s.Name))
				return
			}
			r.hold(v, 1)
		}
		r.subjects.Set(s.Name, s)
	default:
		d.Fail(fmt.Errorf("item %d of the registry: %w", kind, codec.ErrVersion))
	}
}
