package state

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
)

// EditSubject changes a subject, if that and its policy are still as they were when the edit was judged.
type EditSubject struct {
	Name     string
	Revision uint64
	Policy   Policy // The one in force.
	Edit     SubjectEdit
}

// SubjectEdit is an AddVersion, a SetSource, a DeleteVersions or a SetPolicy.
type SubjectEdit interface {
	encode(e *codec.Encoder)
	// edit works on copies, which are dropped if it fails.
	edit(r *Registry, s *Subject) error
}

// Edit returns the command for an edit that was judged on r.
func (r *Registry) Edit(subject string, edit SubjectEdit) EditSubject {
	return EditSubject{Name: subject, Revision: r.Subject(subject).Revision, Policy: r.Policy(subject), Edit: edit}
}

func (c EditSubject) apply(v *View, _ catalog.Origin) error {
	if v.registry.Subject(c.Name).Revision != c.Revision || v.registry.Policy(c.Name) != c.Policy {
		return fmt.Errorf("the subject %q has changed: %w", c.Name, catalog.ErrStale)
	}
	r := v.registry.clone()
	s := r.Subject(c.Name)
	s.Versions = slices.Clone(s.Versions)
	if err := c.Edit.edit(r, &s); err != nil {
		return err
	}
	r.put(s)
	if r.subjects.Len() > maxSubjects || len(s.Versions) > maxSubjectVersions || r.versions > maxVersions || r.bytes > maxRegistryBytes {
		return fmt.Errorf("%w: it holds at most %d subjects, %d versions of one, and %d versions and %d bytes in all; delete some permanently",
			ErrNotPermitted, maxSubjects, maxSubjectVersions, maxVersions, maxRegistryBytes)
	}
	v.registry = r
	return nil
}

// AddVersion registers a schema. Equal schemas share an id, unless an import names another.
type AddVersion struct {
	Number int32  // 0 takes the next.
	Schema Schema // Its ID is 0 unless it is imported.
	// Key and Value are the parts of an envelope.
	Key, Value *Schema
	Source     string
}

func (a AddVersion) edit(r *Registry, s *Subject) error {
	for _, ref := range a.Schema.Refs {
		if v, err := r.Subject(ref.Subject).Version(ref.Version, false); err != nil || v.ID != ref.ID {
			return fmt.Errorf("the reference %q has changed: %w", ref.Name, catalog.ErrStale)
		}
	}
	last, _ := s.Version(Latest, true)
	v := Version{Number: cmp.Or(a.Number, last.Number+1), Source: a.Source}
	at, taken := slices.BinarySearchFunc(s.Versions, v.Number, func(v Version, number int32) int { return cmp.Compare(v.Number, number) })
	if taken || v.Number < 1 {
		return fmt.Errorf("%w: version %d of %q is not free", ErrNotPermitted, v.Number, s.Name)
	}
	var errs [3]error
	v.ID, errs[0] = r.intern(&a.Schema)
	v.KeyID, errs[1] = r.intern(a.Key)
	v.ValueID, errs[2] = r.intern(a.Value)
	if err := cmp.Or(errs[:]...); err != nil {
		return err
	}
	r.hold(v, 1)
	s.Versions = slices.Insert(s.Versions, at, v)
	return nil
}

// intern returns the id of a schema, which it adds if need be. That of nil is 0.
func (r *Registry) intern(given *Schema) (int32, error) {
	if given == nil {
		return 0, nil
	}
	s := *given
	if s.ID = cmp.Or(s.ID, r.idOf(s.Digest)); s.ID == 0 {
		if r.lastID == math.MaxInt32 {
			return 0, fmt.Errorf("%w: it has run out of ids", ErrNotPermitted)
		}
		s.ID = r.lastID + 1
	}
	if other := r.Schema(s.ID); other == nil {
		r.add(&s)
	} else if other.Digest != s.Digest {
		return 0, fmt.Errorf("%w: another schema has the id %d", ErrNotPermitted, s.ID)
	}
	return s.ID, nil
}

// SetSource replaces the file of the latest version with one that means the same.
type SetSource struct{ Source string }

func (c SetSource) edit(r *Registry, s *Subject) error {
	latest, err := s.Version(Latest, false)
	if err != nil {
		return err
	}
	r.bytes += len(c.Source) - len(latest.Source)
	s.Versions[slices.Index(s.Versions, latest)].Source = c.Source
	return nil
}

// DeleteVersions hides a version, whose id still resolves, or removes one that is hidden.
type DeleteVersions struct {
	Number    int32 // 0 is all of them, and the subject's policy.
	Permanent bool
}

// Check returns the numbers of the versions that would go, or the rejection.
func (d DeleteVersions) Check(r *Registry, s Subject) (numbers []int32, err error) {
	chosen, err := s.Listed(true)
	errDeleted, errNotDeleted := ErrSubjectDeleted, ErrSubjectNotDeleted
	if d.Number != 0 {
		var v Version
		v, err = s.Version(d.Number, true)
		chosen, errDeleted, errNotDeleted = []Version{v}, ErrVersionDeleted, ErrVersionNotDeleted
	}
	if err = cmp.Or(r.CheckWritable(s.Name), err); err != nil {
		return nil, err
	}
	for _, v := range chosen {
		if d.Permanent && !v.Deleted {
			return nil, errNotDeleted
		}
		if d.Permanent == v.Deleted {
			numbers = append(numbers, v.Number)
		}
	}
	if len(numbers) == 0 {
		return nil, errDeleted
	}
	goes := func(number int32) bool { return slices.Contains(numbers, number) }
	// A soft-deleted schema must still compile, so it too keeps its references from being removed.
	for name, v := range r.Referrers(s.Name, goes, d.Permanent) {
		if name != s.Name || !goes(v.Number) {
			return nil, fmt.Errorf("%w: version %d of %q", ErrReferenced, v.Number, name)
		}
	}
	return numbers, nil
}

func (d DeleteVersions) edit(r *Registry, s *Subject) error {
	numbers, err := d.Check(r, *s)
	if err != nil {
		return err
	}
	var kept []Version
	for _, v := range s.Versions {
		goes := slices.Contains(numbers, v.Number)
		if goes && d.Permanent {
			r.hold(v, -1)
			continue
		}
		v.Deleted = v.Deleted || goes
		kept = append(kept, v)
	}
	if s.Versions = kept; d.Number == 0 {
		s.Policy = Policy{}
	}
	return nil
}

// SetPolicy replaces a subject's own policy.
type SetPolicy struct{ Policy Policy }

func (p SetPolicy) edit(_ *Registry, s *Subject) error {
	s.Policy = p.Policy
	return nil
}
