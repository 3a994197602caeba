package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/schemas"
)

// File is a schema as a person writes it. Unlike a Draft, it may be an envelope of key and value.
type File struct {
	Format schemas.Format
	Text   string
}

// checkFileName keeps a name from leaving the bucket's directory.
func checkFileName(name string) error {
	for segment := range strings.SplitSeq(name, "/") {
		if segment == "" || segment == "." || segment == ".." || strings.Contains(segment, `\`) {
			return fmt.Errorf("%w: no part between slashes may be empty, be one or two dots, or have a backslash", ErrInvalidSubject)
		}
	}
	return checkSubject(name)
}

// PutFile makes a file the latest version of a subject. It is held to a compatibility
// level only if the subject has one of its own.
func (r *Registry) PutFile(ctx context.Context, name string, file File) error {
	if err := access.From(ctx).CheckSubject(access.Create, name); err != nil {
		return err
	}
	if err := checkFileName(name); err != nil {
		return err
	}
	judge := func(view *state.Registry) (state.SubjectEdit, error) { return r.judgeFile(view, name, file) }
	if r.bucket != nil {
		// The bucket goes first, or an import could bring the old file back. It gets nothing that is refused.
		err := r.change(ctx, name, func(view *state.Registry) (state.SubjectEdit, error) {
			_, err := judge(view)
			return nil, err
		})
		if err != nil {
			return err
		}
		if err := r.writeFile(ctx, name, file); err != nil {
			return err
		}
	}
	return r.change(ctx, name, judge)
}

func (r *Registry) judgeFile(view *state.Registry, name string, file File) (state.SubjectEdit, error) {
	c, err := r.prepare(view, name, Draft{Format: file.Format, Text: file.Text})
	if err != nil {
		return nil, err
	}
	key, value, err := c.schema.Parts()
	if err != nil {
		return nil, err
	}
	add, isEnvelope := state.AddVersion{Schema: *c.stored(c.schema), Source: file.Text}, value != c.schema
	if isEnvelope {
		add.Key, add.Value = c.stored(key), c.stored(value)
	}
	subject := view.Subject(name)
	latest, err := subject.Version(state.Latest, false)
	same := err == nil && view.Schema(latest.ID).Digest == add.Schema.Digest && latest.IsEnvelope() == isEnvelope
	switch mode := view.Policy(name).Mode; {
	case same && latest.Source == file.Text:
		return nil, nil
	case mode != state.ReadWrite:
		return nil, fmt.Errorf("%w: the mode is %s", state.ErrNotPermitted, mode)
	case same:
		return state.SetSource{Source: file.Text}, nil
	}
	live, _ := subject.Listed(false)
	return add, c.checkLevel(subject.Policy.Compatibility, live)
}

// File returns the latest version of a subject, which it imports from the bucket if need be.
func (r *Registry) File(ctx context.Context, name string) (file File, err error) {
	find := func(view *state.Registry) error {
		v, err := view.Subject(name).Version(state.Latest, false)
		if err == nil {
			s := view.Schema(v.ID)
			file = File{schemas.Format(s.Format), cmp.Or(v.Source, s.Text)}
		}
		return err
	}
	if err = r.Look(ctx, find); errors.Is(err, state.ErrNoSubject) && r.bucket != nil && checkFileName(name) == nil {
		if err = r.importFile(ctx, name); err == nil {
			err = find(r.log.Registry())
		}
	}
	return file, err
}

// DeleteFile soft-deletes a subject, and removes its file from the bucket.
func (r *Registry) DeleteFile(ctx context.Context, name string) error {
	if err := access.From(ctx).CheckSubject(access.Delete, name); err != nil {
		return err
	}
	if r.bucket != nil && checkFileName(name) == nil {
		if _, err := r.File(ctx, name); err != nil && !errors.Is(err, schemas.ErrInvalidSchema) {
			return err
		}
		view := r.log.Registry()
		if _, err := (state.DeleteVersions{}).Check(view, view.Subject(name)); errors.Is(err, state.ErrReferenced) || errors.Is(err, state.ErrNotPermitted) {
			return err
		}
		if err := r.writeFile(ctx, name, File{}); err != nil {
			return err
		}
	}
	_, err := r.Delete(ctx, name, 0, false)
	return err
}
