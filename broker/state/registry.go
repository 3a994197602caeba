package state

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/tidwall/btree"
)

// The registry's limits. Versions that are only soft-deleted count.
const (
	maxSubjects        = 100_000
	maxSubjectVersions = 10_000
	maxVersions        = 200_000
	maxRegistryBytes   = 256 << 20
)

// Reasons for rejecting a change to the registry.
var (
	ErrNoSubject         = errors.New("no such subject")
	ErrNoVersion         = errors.New("no such version")
	ErrSubjectDeleted    = errors.New("the subject is soft-deleted already")
	ErrSubjectNotDeleted = errors.New("the subject must be soft-deleted first")
	ErrVersionDeleted    = errors.New("the version is soft-deleted already")
	ErrVersionNotDeleted = errors.New("the version must be soft-deleted first")
	ErrReferenced        = errors.New("another schema refers to it")
	ErrNotPermitted      = errors.New("the registry does not permit it")
)

// Digest identifies a schema by its format, its text and its references.
type Digest [32]byte

// Schema is the text behind an id.
type Schema struct {
	ID     int32
	Format uint8 // A schemas.Format.
	Text   string
	Refs   []SchemaRef
	// Normal is the Digest that it would have once normalized.
	Digest, Normal Digest
}

// SchemaRef is a version that a schema uses under some name.
type SchemaRef struct {
	Name, Subject string
	Version, ID   int32
}

// Version is one of a subject's schemas.
type Version struct {
	Number, ID int32
	Deleted    bool
	// KeyID and ValueID frame the parts of an envelope, and are 0 for a part that it lacks.
	// Both are 0 for any other schema.
	KeyID, ValueID int32
	// Source is the file as it was given, if it came as one.
	Source string
}

// IsEnvelope reports whether the version describes key and value apart.
func (v Version) IsEnvelope() bool { return v.KeyID != 0 || v.ValueID != 0 }

// Holds reports whether the schema with the id is the version, or a part of it.
func (v Version) Holds(id int32) bool {
	return id != 0 && (id == v.ID || id == v.KeyID || id == v.ValueID)
}

// ids are the schemas that the version keeps alive.
func (v Version) ids() []int32 {
	return slices.DeleteFunc([]int32{v.ID, v.KeyID, v.ValueID}, func(id int32) bool { return id == 0 })
}

// The modes of a subject, or of the whole registry.
const (
	ReadWrite        = "READWRITE"
	ReadOnly         = "READONLY"
	ReadOnlyOverride = "READONLY_OVERRIDE" // On the registry, it overrules the subjects' own.
	Import           = "IMPORT"
)

// Policy is how a subject, or the whole registry, may change. An empty field is not set.
type Policy struct {
	Compatibility, Mode string
	Normalize           string // "true" or "false".
}

// Subject is a named history of schemas. The one with no name holds the registry's own Policy.
type Subject struct {
	Name     string
	Revision uint64 // Differs after every change. It is 0 for a subject that does not exist.
	Policy   Policy
	Versions []Version // In order of Number.
}

// Latest is the Number that stands for the last version.
const Latest = -1

// Listed returns the versions, with or without the soft-deleted. That there are none is ErrNoSubject.
func (s Subject) Listed(deleted bool) ([]Version, error) {
	listed := slices.DeleteFunc(slices.Clone(s.Versions), func(v Version) bool { return v.Deleted && !deleted })
	if len(listed) == 0 {
		return nil, fmt.Errorf("%w: %.300q", ErrNoSubject, s.Name)
	}
	return listed, nil
}

// Version finds a version by its number, or Latest.
func (s Subject) Version(number int32, deleted bool) (Version, error) {
	for _, v := range slices.Backward(s.Versions) {
		if (deleted || !v.Deleted) && (number == Latest || number == v.Number) {
			return v, nil
		}
	}
	if _, err := s.Listed(deleted); err != nil {
		return Version{}, err
	}
	return Version{}, fmt.Errorf("%w: %d of %q", ErrNoVersion, number, s.Name)
}

// Registry is the subjects and their schemas. It never changes: a command puts an edited copy in its place.
type Registry struct {
	subjects *btree.Map[string, Subject]
	schemas  *btree.Map[int32, heldSchema]
	byDigest *btree.BTreeG[*Schema]

	revision        uint64
	lastID          int32 // So that no id is given out twice.
	versions, bytes int
}

type heldSchema struct {
	*Schema
	holders int
}

func newRegistry() *Registry {
	return &Registry{
		subjects: new(btree.Map[string, Subject]), schemas: new(btree.Map[int32, heldSchema]),
		byDigest: btree.NewBTreeGOptions(func(a, b *Schema) bool {
			return cmp.Or(bytes.Compare(a.Digest[:], b.Digest[:]), cmp.Compare(a.ID, b.ID)) < 0
		}, btree.Options{NoLocks: true}),
	}
}

func (r *Registry) clone() *Registry {
	c := *r
	c.subjects, c.schemas, c.byDigest = r.subjects.Copy(), r.schemas.Copy(), r.byDigest.Copy()
	return &c
}

// Registry returns the schema registry. Two views in which it is the same return the same pointer.
func (v *View) Registry() *Registry { return v.registry }

// Subject returns an empty subject if there is none of the name.
func (r *Registry) Subject(name string) Subject {
	s, _ := r.subjects.Get(name)
	s.Name = name
	return s
}

// Versions yields every version with its subject's name, in order.
func (r *Registry) Versions(deleted bool) iter.Seq2[string, Version] {
	return func(yield func(string, Version) bool) {
		for name, s := range r.subjects.Scan {
			for _, v := range s.Versions {
				if (deleted || !v.Deleted) && !yield(name, v) {
					return
				}
			}
		}
	}
}

// Schema returns nil if no schema has the id.
func (r *Registry) Schema(id int32) *Schema {
	held, _ := r.schemas.Get(id)
	return held.Schema
}

// Policy is the one in force for a subject: its own, else the registry's, else the default.
func (r *Registry) Policy(subject string) Policy {
	own, all := r.Subject(subject).Policy, r.Subject("").Policy
	if all.Mode == ReadOnlyOverride {
		own.Mode = all.Mode
	}
	return Policy{
		Compatibility: cmp.Or(own.Compatibility, all.Compatibility, "BACKWARD"),
		Mode:          cmp.Or(own.Mode, all.Mode, ReadWrite),
		Normalize:     cmp.Or(own.Normalize, all.Normalize, "false"),
	}
}

// CheckWritable refuses a subject that is read-only.
func (r *Registry) CheckWritable(subject string) error {
	if mode := r.Policy(subject).Mode; mode == ReadOnly || mode == ReadOnlyOverride {
		return fmt.Errorf("%w: the mode is %s", ErrNotPermitted, mode)
	}
	return nil
}

// Referrers yields the subject and version of each schema that refers to a version of subject.
func (r *Registry) Referrers(subject string, to func(version int32) bool, deleted bool) iter.Seq2[string, Version] {
	refers := func(ref SchemaRef) bool { return ref.Subject == subject && to(ref.Version) }
	return func(yield func(string, Version) bool) {
		for name, v := range r.Versions(deleted) {
			if slices.ContainsFunc(r.Schema(v.ID).Refs, refers) && !yield(name, v) {
				return
			}
		}
	}
}

// idOf returns the lowest id that has the digest, or 0.
func (r *Registry) idOf(digest Digest) (id int32) {
	r.byDigest.Ascend(&Schema{Digest: digest}, func(s *Schema) bool {
		if s.Digest == digest {
			id = s.ID
		}
		return false
	})
	return id
}

// add stores a schema that no version holds yet.
func (r *Registry) add(s *Schema) {
	r.schemas.Set(s.ID, heldSchema{Schema: s})
	r.byDigest.Set(s)
	r.lastID, r.bytes = max(r.lastID, s.ID), r.bytes+s.size()
}

func (s *Schema) size() int {
	size := len(s.Text)
	for _, ref := range s.Refs {
		size += len(ref.Name) + len(ref.Subject)
	}
	return size
}

// hold counts a version in (1) or out (-1), and drops the schemas that only it held.
func (r *Registry) hold(v Version, change int) {
	r.versions, r.bytes = r.versions+change, r.bytes+change*len(v.Source)
	for _, id := range v.ids() {
		held, _ := r.schemas.Get(id)
		if held.holders += change; held.holders > 0 {
			r.schemas.Set(id, held)
			continue
		}
		r.schemas.Delete(id)
		r.byDigest.Delete(held.Schema)
		r.bytes -= held.size()
	}
}

func (r *Registry) put(s Subject) {
	r.revision++
	if s.Revision = r.revision; len(s.Versions) == 0 && s.Policy == (Policy{}) {
		r.subjects.Delete(s.Name)
	} else {
		r.subjects.Set(s.Name, s)
	}
}
