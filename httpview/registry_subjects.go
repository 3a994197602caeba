package httpview

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/picokafka/picokafka/broker/registry"
	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/schemas"
)

// maxListedSchemaBytes bounds the texts in one answer to GET /schemas.
const maxListedSchemaBytes = 16 << 20

// registered is a schema on the wire, with as much of its place as is known.
type registered struct {
	Subject    string            `json:"subject,omitempty"`
	Version    int32             `json:"version,omitempty"`
	ID         int32             `json:"id,omitempty"`
	SchemaType string            `json:"schemaType,omitempty"`
	References []schemaReference `json:"references,omitempty"`
	Schema     string            `json:"schema,omitempty"`
}

type schemaReference struct {
	Name    string `json:"name"`
	Subject string `json:"subject"`
	Version int32  `json:"version"`
}

// sentDraft decodes to little more than its own size, whatever it holds.
type sentDraft struct {
	registered
	// References has room for one too many, which the registry refuses. Any further ones are dropped.
	References [schemas.MaxReferences + 1]*schemaReference                          `json:"references"`
	RuleSet    struct{ DomainRules, MigrationRules, EncodingRules json.RawMessage } `json:"ruleSet"`
}

func (c registryCall) draft() (d registry.Draft, err error) {
	sent, err := readRegistryBody[sentDraft](c)
	if err != nil {
		return d, err
	}
	// Clients run the rules that they read back, so dropping one could leave a field unencrypted.
	for _, rules := range []json.RawMessage{sent.RuleSet.DomainRules, sent.RuleSet.MigrationRules, sent.RuleSet.EncodingRules} {
		if slices.Contains(rules, '{') {
			return d, refuseInRegistry(42210, "rule sets are not supported")
		}
	}
	d = registry.Draft{Text: sent.Schema, Normalize: c.asks("normalize"), ID: max(sent.ID, 0), Version: max(sent.Version, 0)}
	for _, ref := range &sent.References {
		if ref != nil {
			d.Refs = append(d.Refs, state.SchemaRef{Name: ref.Name, Subject: ref.Subject, Version: ref.Version})
		}
	}
	if d.Format, err = schemas.ParseFormat(sent.SchemaType); err != nil {
		return d, refuseInRegistry(42201, err.Error())
	}
	return d, nil
}

func (c registryCall) describeSchema(view *state.Registry, id int32) (r registered, err error) {
	s := view.Schema(id)
	r = registered{SchemaType: schemas.Format(s.Format).String(), Schema: s.Text}
	for _, ref := range s.Refs {
		r.References = append(r.References, schemaReference{ref.Name, ref.Subject, ref.Version})
	}
	if c.query.Get("format") == "serialized" {
		r.Schema, err = c.Serialized(view, id)
	}
	return r, err
}

func (c registryCall) describeVersion(view *state.Registry, subject string, v state.Version) (registered, error) {
	r, err := c.describeSchema(view, v.ID)
	r.Subject, r.Version, r.ID = subject, v.Number, v.ID
	return r, err
}

func registerSchema(ctx context.Context, c registryCall) (r registered, err error) {
	d, err := c.draft()
	if err == nil {
		r.ID, err = c.Register(ctx, c.subject(), d)
	}
	return r, err
}

func lookupSchema(ctx context.Context, c registryCall) (registered, error) {
	d, err := c.draft()
	if err != nil {
		return registered{}, err
	}
	return looking(func(c registryCall, view *state.Registry) (registered, error) {
		v, err := c.Lookup(ctx, view, c.subject(), d, c.asks("deleted"))
		if err != nil {
			return registered{}, err
		}
		return c.describeVersion(view, c.subject(), v)
	})(ctx, c)
}

type compatibility struct {
	Compatible bool     `json:"is_compatible"`
	Messages   []string `json:"messages,omitempty"`
}

func testCompatibility(ctx context.Context, c registryCall) (compatibility, error) {
	d, err := c.draft()
	var number int32
	if err == nil && c.Param("version") != "" {
		number, err = c.version()
	}
	if err != nil {
		return compatibility{}, err
	}
	return looking(func(c registryCall, view *state.Registry) (compatibility, error) {
		reasons, err := c.Incompatibilities(ctx, view, c.subject(), number, d)
		return compatibility{len(reasons) == 0, reasons}, err
	})(ctx, c)
}

func schemaByID(ctx context.Context, c registryCall) (registered, error) {
	view, s, err := c.VisibleSchema(ctx, c.id())
	if err != nil {
		return registered{}, err
	}
	return c.describeSchema(view, s.ID)
}

func (c registryCall) findVersion(view *state.Registry) (state.Version, error) {
	number, err := c.version()
	if err != nil {
		return state.Version{}, err
	}
	return view.Subject(c.subject()).Version(number, c.asks("deleted"))
}

func schemaByVersion(c registryCall, view *state.Registry) (registered, error) {
	v, err := c.findVersion(view)
	if err != nil {
		return registered{}, err
	}
	return c.describeVersion(view, c.subject(), v)
}

// paged applies offset and limit. An empty list is never null.
func paged[T any](c registryCall, all []T) []T {
	bound := func(param string, fallback int64) int {
		n, err := number(param, c.query.Get(param), fallback)
		if err != nil { // Clients send -1 for no limit.
			n = fallback
		}
		return int(min(n, int64(len(all))))
	}
	all = all[bound("offset", 0):]
	return append([]T{}, all[:bound("limit", math.MaxInt64)]...)
}

// listed returns the places of the versions that the query asks for, keep accepts and the caller may see.
func (c registryCall) listed(view *state.Registry, keep func(subject string, v state.Version) bool) (places []registered) {
	prefix := strings.TrimPrefix(c.query.Get("subjectPrefix"), ":*:") // All contexts are the one.
	for subject, v := range view.Versions(c.asks("deleted") || c.asks("deletedOnly")) {
		if strings.HasPrefix(subject, prefix) && (v.Deleted || !c.asks("deletedOnly")) && keep(subject, v) && c.principal().SeesSubject(subject) {
			places = append(places, registered{Subject: subject, Version: v.Number})
		}
	}
	return places
}

func subjectsOf(places []registered) (names []string) {
	for _, place := range places {
		names = append(names, place.Subject)
	}
	return slices.Compact(names)
}

func listSubjects(c registryCall, view *state.Registry) ([]string, error) {
	names := subjectsOf(c.listed(view, func(string, state.Version) bool { return true }))
	if c.asks("deletedOnly") {
		names = slices.DeleteFunc(names, func(name string) bool {
			_, err := view.Subject(name).Listed(false)
			return err == nil
		})
	}
	return paged(c, names), nil
}

func listVersions(c registryCall, view *state.Registry) (numbers []int32, err error) {
	versions, err := view.Subject(c.subject()).Listed(c.asks("deleted") || c.asks("deletedOnly"))
	for _, v := range versions {
		if v.Deleted || !c.asks("deletedOnly") {
			numbers = append(numbers, v.Number)
		}
	}
	return paged(c, numbers), err
}

func listSchemas(c registryCall, view *state.Registry) ([]registered, error) {
	all := paged(c, c.listed(view, func(subject string, v state.Version) bool {
		latest, _ := view.Subject(subject).Version(state.Latest, c.asks("deleted"))
		return !c.asks("latestOnly") || v.Number == latest.Number
	}))
	bytes := 0
	for i, place := range all {
		v, err := view.Subject(place.Subject).Version(place.Version, true)
		if err == nil {
			all[i], err = c.describeVersion(view, place.Subject, v)
		}
		if bytes += len(all[i].Schema); bytes > maxListedSchemaBytes {
			err = badRequest("the schemas have more than %d bytes: ask for them in parts, with offset and limit", maxListedSchemaBytes)
		}
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (c registryCall) placesOfID(view *state.Registry) ([]registered, error) {
	id := c.id()
	if err := registry.CheckSeesSchema(c.Request().Context(), view, id); err != nil {
		return nil, err
	}
	if view.Schema(id) == nil {
		return nil, fmt.Errorf("%w: id %d", registry.ErrNoSchema, id)
	}
	return c.listed(view, func(_ string, v state.Version) bool { return v.ID == id }), nil
}

func versionsOfID(c registryCall, view *state.Registry) ([]registered, error) {
	places, err := c.placesOfID(view)
	return paged(c, places), err
}

func subjectsOfID(c registryCall, view *state.Registry) ([]string, error) {
	places, err := c.placesOfID(view)
	return paged(c, subjectsOf(places)), err
}

func listReferrers(c registryCall, view *state.Registry) (ids []int32, err error) {
	target, err := c.findVersion(view)
	for subject, v := range view.Referrers(c.subject(), func(number int32) bool { return number == target.Number }, false) {
		if c.principal().SeesSubject(subject) {
			ids = append(ids, v.ID)
		}
	}
	slices.SortFunc(ids, cmp.Compare)
	return paged(c, slices.Compact(ids)), err
}

func deleteSubject(ctx context.Context, c registryCall) ([]int32, error) {
	return c.Delete(ctx, c.subject(), 0, c.asks("permanent"))
}

func deleteVersion(ctx context.Context, c registryCall) (int32, error) {
	number, err := c.version()
	if err != nil {
		return 0, err
	}
	numbers, err := c.Delete(ctx, c.subject(), number, c.asks("permanent"))
	if err != nil {
		return 0, err
	}
	return numbers[0], nil
}
