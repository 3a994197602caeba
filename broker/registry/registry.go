// Package registry judges changes to the subjects in the metadata log, and
// checks, encodes and decodes records with their schemas.
//
// Invariants:
//   - A change is judged on a view that has caught up, and is judged again if
//     its subject has changed by the time that it is applied.
//   - "Not found" is said only after catching up. If that fails, the error is retriable.
//   - Every stored schema compiled when it was stored, and its references outlive it.
//   - Nothing passes unchecked because a schema is missing or does not compile.
package registry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/sync/semaphore"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/objstore"
)

const (
	// MaxNameBytes is the length of the longest name of a subject or a reference.
	MaxNameBytes = 255
	// maxJudges is how many requests compile and compare at once.
	maxJudges = 4
	// maxLookWait bounds a reader's wait for the database, which may be down.
	maxLookWait = 2 * time.Second
)

// Besides these, calls return the registry's errors in state, and schemas.ErrInvalidSchema.
var (
	ErrNoSchema       = errors.New("no such schema")
	ErrInvalidSubject = errors.New("invalid name of a subject")
	ErrInvalidLevel   = errors.New("invalid compatibility level")
	ErrInvalidMode    = errors.New("invalid mode")
	ErrIncompatible   = errors.New("the schema is incompatible with an earlier one")
)

// Log is the metadata log.
type Log interface {
	Registry() *state.Registry
	EditSubject(ctx context.Context, cmd state.EditSubject) error
	CatchUp(ctx context.Context) error
}

// Registry is safe for concurrent use.
type Registry struct {
	log    Log
	bucket objstore.Store // Nil if there is none.
	logger *slog.Logger
	cache  *cache
	judges *semaphore.Weighted
}

// New returns a registry that mirrors schema files in bucket, unless that is nil.
func New(log Log, bucket objstore.Store, logger *slog.Logger) *Registry {
	return &Registry{log: log, bucket: bucket, logger: logger, cache: newCache(maxCacheBytes), judges: semaphore.NewWeighted(maxJudges)}
}

// Look calls look on the current registry. While the database is down, what it finds still counts.
func (r *Registry) Look(ctx context.Context, look func(*state.Registry) error) error {
	brief, cancel := context.WithTimeout(ctx, maxLookWait)
	defer cancel()
	behind := r.log.CatchUp(brief)
	err := look(r.log.Registry())
	if err != nil && behind != nil {
		return behind
	}
	return err
}

// schema finds a schema by its id.
func (r *Registry) schema(ctx context.Context, id int32) (view *state.Registry, s *state.Schema, err error) {
	find := func(in *state.Registry) error {
		if view, s = in, in.Schema(id); s == nil {
			return fmt.Errorf("%w: id %d", ErrNoSchema, id)
		}
		return nil
	}
	if find(r.log.Registry()) != nil {
		err = r.Look(ctx, find)
	}
	return view, s, err
}

// change proposes the edit that judge returns, unless that is nil.
func (r *Registry) change(ctx context.Context, subject string, judge func(*state.Registry) (state.SubjectEdit, error)) error {
	if err := r.log.CatchUp(ctx); err != nil {
		return err
	}
	for {
		view := r.log.Registry()
		var edit state.SubjectEdit
		err := r.judging(ctx, func() (err error) {
			edit, err = judge(view)
			return err
		})
		if err != nil || edit == nil {
			return err
		}
		if err := r.log.EditSubject(ctx, view.Edit(subject, edit)); !errors.Is(err, catalog.ErrStale) {
			return err
		}
	}
}

func (r *Registry) judging(ctx context.Context, work func() error) error {
	if err := r.judges.Acquire(ctx, 1); err != nil {
		return err
	}
	defer r.judges.Release(1)
	return work()
}

// Delete removes a version, or all with number 0, and returns their numbers.
func (r *Registry) Delete(ctx context.Context, subject string, number int32, permanent bool) (numbers []int32, err error) {
	if err := access.From(ctx).CheckSubject(access.Delete, subject); err != nil {
		return nil, err
	}
	err = r.change(ctx, subject, func(view *state.Registry) (_ state.SubjectEdit, err error) {
		edit, s := state.DeleteVersions{Number: number, Permanent: permanent}, view.Subject(subject)
		if latest, err := s.Version(state.Latest, permanent); number == state.Latest && err == nil {
			edit.Number = latest.Number
		}
		numbers, err = edit.Check(view, s)
		return edit, err
	})
	return numbers, err
}

func checkSubject(name string) error {
	switch {
	case name == "" || len(name) > MaxNameBytes:
		return fmt.Errorf("%w: it must have 1 to %d bytes", ErrInvalidSubject, MaxNameBytes)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Errorf("%w: %q is not UTF-8, or has a control character", ErrInvalidSubject, name)
	case strings.HasPrefix(name, ":."):
		return fmt.Errorf("%w: %q names a context, and there are none", ErrInvalidSubject, name)
	}
	return nil
}
