package registry

import (
	"context"
	"fmt"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/broker/state"
)

// CheckSeesSchema lets the caller know of an id only if it is in a subject that they
// may see. Ids are in sequence, so otherwise any token could read every schema.
func CheckSeesSchema(ctx context.Context, view *state.Registry, id int32) error {
	p := access.From(ctx)
	if p == nil || view.Schema(id) == nil {
		return nil
	}
	for subject, v := range view.Versions(true) {
		if v.Holds(id) && p.SeesSubject(subject) {
			return nil
		}
	}
	return fmt.Errorf("%w: the token has no right on a subject with the schema %d", access.ErrStreamDenied, id)
}

// VisibleSchema is Schema for a client.
func (r *Registry) VisibleSchema(ctx context.Context, id int32) (*state.Registry, *state.Schema, error) {
	view, s, err := r.Schema(ctx, id)
	if err == nil && CheckSeesSchema(ctx, view, id) != nil {
		// One of the caller's subjects may just have been given the same schema.
		err = r.Look(ctx, func(current *state.Registry) error { return CheckSeesSchema(ctx, current, id) })
	}
	return view, s, err
}
