package registry

import (
	"cmp"
	"context"
	"fmt"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/broker/state"
)

// CheckSeesSchema lets the caller know of an id only if it is in a subject that they
// may see. Ids are in sequence, so otherwise any token could read every schema.
func CheckSeesSchema(ctx context.Context, view *state.Registry, id int32) error {
	if p := access.From(ctx); p == nil || view.Schema(id) == nil || isHeld(view, id, p.SeesSubject) {
		return nil
	}
	return fmt.Errorf("%w: the token has no right on a subject with the schema %d", access.ErrStreamDenied, id)
}

func isHeld(view *state.Registry, id int32, by func(subject string) bool) bool {
	for subject, v := range view.Versions(true) {
		if v.Holds(id) && by(subject) {
			return true
		}
	}
	return false
}

// authorize keeps a draft from reaching beyond the caller's subjects. A reference shows
// what its target holds, and keeps it from being deleted.
func (d Draft) authorize(ctx context.Context) error {
	p := access.From(ctx)
	for _, ref := range d.Refs {
		if err := p.CheckSeesSubject(ref.Subject); err != nil {
			return err
		}
	}
	return nil
}

// authorizeRegister is for a draft that is to be stored. An id of the caller's
// choice could be the last, and leave none for anyone.
func (d Draft) authorizeRegister(ctx context.Context, subject string) error {
	if d.ID != 0 {
		subject = ""
	}
	return cmp.Or(access.From(ctx).CheckSubject(access.Create, subject), d.authorize(ctx))
}

// VisibleSchema is Schema for a client.
func (r *Registry) VisibleSchema(ctx context.Context, id int32) (*state.Registry, *state.Schema, error) {
	view, s, err := r.schema(ctx, id)
	if err == nil && CheckSeesSchema(ctx, view, id) != nil {
		// One of the caller's subjects may just have been given the same schema.
		err = r.Look(ctx, func(current *state.Registry) error { return CheckSeesSchema(ctx, current, id) })
	}
	return view, s, err
}
