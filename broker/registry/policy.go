package registry

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/schemas"
)

// level says who must be able to read whom.
type level struct {
	backward   bool // A new schema reads what older ones wrote.
	forward    bool // Older ones read what it writes.
	transitive bool // All of them count, and not just the latest.
}

var levels = map[string]level{
	"NONE":     {},
	"BACKWARD": {backward: true}, "BACKWARD_TRANSITIVE": {backward: true, transitive: true},
	"FORWARD": {forward: true}, "FORWARD_TRANSITIVE": {forward: true, transitive: true},
	"FULL": {backward: true, forward: true}, "FULL_TRANSITIVE": {backward: true, forward: true, transitive: true},
}

// incompatibilities gives the reasons against the newest of the versions that has any.
func (c candidate) incompatibilities(l level, versions []state.Version) (reasons []string, err error) {
	for _, v := range slices.Backward(versions) {
		old, err := c.compile(v.ID)
		if err != nil {
			return nil, err
		}
		compare := func(reader, writer *schemas.Schema, what string) {
			for _, reason := range schemas.Incompatibilities(reader, writer) {
				reasons = append(reasons, fmt.Sprintf(what, v.Number)+": "+reason)
			}
		}
		if l.backward {
			compare(c.schema, old.Schema, "it cannot read what version %d wrote")
		}
		if l.forward {
			compare(old.Schema, c.schema, "version %d cannot read what it writes")
		}
		if len(reasons) > 0 || !l.transitive {
			break
		}
	}
	return reasons, nil
}

func (c candidate) checkLevel(name string, versions []state.Version) error {
	reasons, err := c.incompatibilities(levels[name], versions)
	if len(reasons) > 0 {
		return fmt.Errorf("%w (%s): %s", ErrIncompatible, name, strings.Join(reasons, "; "))
	}
	return err
}

// Incompatibilities compares a draft, at the subject's level, with one version, or with
// number 0 with those that a registration would.
func (r *Registry) Incompatibilities(ctx context.Context, view *state.Registry, subject string, number int32, d Draft) (reasons []string, err error) {
	if err := d.authorize(ctx); err != nil {
		return nil, err
	}
	versions, _ := view.Subject(subject).Listed(false)
	if number > 0 || number == state.Latest && len(versions) > 0 {
		v, err := view.Subject(subject).Version(number, false)
		if err != nil {
			return nil, err
		}
		versions = []state.Version{v}
	}
	err = r.judging(ctx, func() error {
		c, err := r.prepare(view, subject, d)
		if err == nil {
			reasons, err = c.incompatibilities(levels[view.Policy(subject).Compatibility], versions)
		}
		return err
	})
	return reasons, err
}

// Configure changes the policy of a subject, or with "" of the registry. Without force, import
// mode is only for what has no versions yet.
func (r *Registry) Configure(ctx context.Context, subject string, force bool, change func(*state.Policy) error) error {
	if err := access.From(ctx).CheckSubject(access.Create, subject); err != nil {
		return err
	}
	if err := checkSubject(subject); subject != "" && err != nil {
		return err
	}
	return r.change(ctx, subject, func(view *state.Registry) (state.SubjectEdit, error) {
		before := view.Subject(subject).Policy
		after := before
		err := change(&after)
		if err = cmp.Or(err, checkPolicy(after)); err != nil || after == before {
			return nil, err
		}
		if after.Mode == before.Mode {
			err = view.CheckWritable(subject)
		} else if after.Mode == state.Import && !force {
			err = checkEmpty(view, subject)
		}
		return state.SetPolicy{Policy: after}, err
	})
}

func checkPolicy(p state.Policy) error {
	if _, known := levels[p.Compatibility]; !known && p.Compatibility != "" {
		return fmt.Errorf("%w: %.40q is not NONE, or BACKWARD, FORWARD or FULL with or without _TRANSITIVE", ErrInvalidLevel, p.Compatibility)
	}
	if !slices.Contains([]string{"", state.ReadWrite, state.ReadOnly, state.ReadOnlyOverride, state.Import}, p.Mode) {
		return fmt.Errorf("%w: %.40q is not READWRITE, READONLY, READONLY_OVERRIDE or IMPORT", ErrInvalidMode, p.Mode)
	}
	return nil
}

func checkEmpty(view *state.Registry, subject string) error {
	for name := range view.Versions(false) {
		if subject == "" || subject == name {
			return fmt.Errorf("%w: %q has versions, so mode IMPORT needs force=true", state.ErrNotPermitted, name)
		}
	}
	return nil
}
