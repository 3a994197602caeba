package registry

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/schemas"
	"github.com/picokafka/picokafka/storage/codec"
)

// Draft is a schema as a client sends it.
type Draft struct {
	Format    schemas.Format
	Text      string
	Refs      []state.SchemaRef // With no ID. A Version may be state.Latest.
	Normalize bool
	// ID and Version are for import mode.
	ID, Version int32
}

// candidate is a draft that compiles.
type candidate struct {
	*compiler
	schema     *schemas.Schema
	refs       []state.SchemaRef
	normalized bool
}

func (r *Registry) prepare(view *state.Registry, subject string, d Draft) (c candidate, err error) {
	c = candidate{compiler: r.compiler(view), normalized: d.Normalize || view.Policy(subject).Normalize == "true"}
	if len(d.Refs) > schemas.MaxReferences {
		return c, fmt.Errorf("%w: it has more than %d references", schemas.ErrInvalidSchema, schemas.MaxReferences)
	}
	for _, ref := range d.Refs {
		v, err := view.Subject(ref.Subject).Version(ref.Version, false)
		if err != nil || ref.Name == "" || len(ref.Name) > MaxNameBytes {
			return c, fmt.Errorf("%w: the reference %.100q needs a name of 1 to %d bytes, and version %d of %.300q must exist",
				schemas.ErrInvalidSchema, ref.Name, MaxNameBytes, ref.Version, ref.Subject)
		}
		ref.Version, ref.ID = v.Number, v.ID
		c.refs = append(c.refs, ref)
	}
	c.schema, err = c.compileText(d.Format, d.Text, c.refs)
	return c, err
}

// stored returns the candidate, or a part of it, as the log holds it. That of nil is nil.
func (c candidate) stored(s *schemas.Schema) *state.Schema {
	if s == nil {
		return nil
	}
	text := s.Canonical(c.normalized)
	sorted := slices.SortedFunc(slices.Values(c.refs), func(a, b state.SchemaRef) int { return strings.Compare(a.Name, b.Name) })
	return &state.Schema{Format: uint8(s.Format()), Text: text, Refs: c.refs, Digest: c.digest(text, c.refs), Normal: c.digest(s.Canonical(true), sorted)}
}

func (c candidate) digest(text string, refs []state.SchemaRef) state.Digest {
	var e codec.Encoder
	e.Byte(byte(c.schema.Format()))
	e.Text(text)
	for _, ref := range refs {
		e.Text(ref.Name)
		e.Text(ref.Subject)
		e.Int(int64(ref.Version))
		e.Int(int64(ref.ID))
		e.Raw(c.view.Schema(ref.ID).Digest[:])
	}
	return sha256.Sum256(e.B)
}

// find returns the last of the versions that is the same schema as wanted.
func (c candidate) find(wanted *state.Schema, versions []state.Version) (state.Version, bool) {
	for _, v := range slices.Backward(versions) {
		if has := c.view.Schema(v.ID); has.Digest == wanted.Digest || c.normalized && has.Normal == wanted.Normal {
			return v, true
		}
	}
	return state.Version{}, false
}

// Register adds a version to a subject, unless it has that schema already, and returns the schema's id.
func (r *Registry) Register(ctx context.Context, subject string, d Draft) (id int32, err error) {
	if err := d.authorizeRegister(ctx, subject); err != nil {
		return 0, err
	}
	if err := checkSubject(subject); err != nil {
		return 0, err
	}
	// The log picks a new version's id, so the second round finds what the first has added.
	for id == 0 && err == nil {
		err = r.change(ctx, subject, func(view *state.Registry) (edit state.SubjectEdit, err error) {
			id, edit, err = r.judgeDraft(view, subject, d)
			return edit, err
		})
	}
	return id, err
}

// judgeDraft returns the id that the subject has for the draft, or else the edit that adds it.
func (r *Registry) judgeDraft(view *state.Registry, subject string, d Draft) (int32, state.SubjectEdit, error) {
	c, err := r.prepare(view, subject, d)
	if err != nil {
		return 0, nil, err
	}
	add := state.AddVersion{Number: d.Version, Schema: *c.stored(c.schema)}
	add.Schema.ID = d.ID
	live, _ := view.Subject(subject).Listed(false)
	asAsked := slices.DeleteFunc(slices.Clone(live), func(v state.Version) bool {
		return cmp.Or(d.ID, v.ID) != v.ID || cmp.Or(d.Version, v.Number) != v.Number
	})
	if v, found := c.find(&add.Schema, asAsked); found {
		return v.ID, nil, nil
	}
	last, _ := view.Subject(subject).Version(state.Latest, true)
	switch policy := view.Policy(subject); {
	case policy.Mode == state.Import && d.ID == 0:
		err = fmt.Errorf("%w: in mode IMPORT a schema comes with its id", state.ErrNotPermitted)
	case policy.Mode == state.Import:
	case d.ID != 0 || d.Version != 0 && d.Version != last.Number+1:
		err = fmt.Errorf("%w: only in mode IMPORT can an id or a version be chosen", state.ErrNotPermitted)
	default:
		err = cmp.Or(view.CheckWritable(subject), c.checkLevel(policy.Compatibility, live))
	}
	return 0, add, err
}

// Lookup finds the version of a subject that is the same schema as the draft.
func (r *Registry) Lookup(ctx context.Context, view *state.Registry, subject string, d Draft, deleted bool) (v state.Version, err error) {
	if err := d.authorize(ctx); err != nil {
		return v, err
	}
	versions, err := view.Subject(subject).Listed(deleted)
	if err != nil {
		return v, err
	}
	err = r.judging(ctx, func() error {
		c, err := r.prepare(view, subject, d)
		if err != nil {
			return err
		}
		var found bool
		if v, found = c.find(c.stored(c.schema), versions); !found {
			return fmt.Errorf("%w among the versions of %q", ErrNoSchema, subject)
		}
		return nil
	})
	return v, err
}
