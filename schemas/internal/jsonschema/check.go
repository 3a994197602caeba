package jsonschema

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"

	library "github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/picokafka/picokafka/schemas/internal/fault"
	"github.com/picokafka/picokafka/schemas/internal/jsontree"
	"github.com/picokafka/picokafka/schemas/internal/turns"
)

// A step is one subschema applied to one value. Without a bound, a recursive
// anyOf takes 2^depth of them, and keeps an error for each.
const (
	baseSteps    = 20_000
	stepsPerByte = 32
	maxSteps     = 1_000_000
	// cheapPerStep is how many comparisons or lookups count as a step.
	cheapPerStep = 16
)

var (
	english       = message.NewPrinter(language.English)
	errOutOfSteps = errors.New("out of steps")
)

// checker is a compiled schema that counts its steps, and so serves one check at a time.
type checker struct {
	root      *library.Schema
	stepsLeft int
}

func (s *Schema) newChecker() (*checker, error) {
	root, anchored, err := s.link()
	if err != nil {
		return nil, err
	}
	c := &checker{root: root}
	seen := map[*library.Schema]bool{nil: true}
	for pending := append([]*library.Schema{root}, anchored...); len(pending) > 0; {
		next := pending[len(pending)-1]
		if pending = pending[:len(pending)-1]; !seen[next] {
			seen[next] = true
			pending = appendSubschemas(pending, next)
			c.meter(next)
		}
	}
	return c, nil
}

// meter counts through the format check, the one hook that runs before a subschema's children.
func (c *checker) meter(s *library.Schema) {
	declared := s.Format
	cost := 1 + (len(s.AllOf)+len(s.AnyOf)+len(s.OneOf))/2 + (len(s.Required)+len(s.Dependencies)+len(s.DependentRequired))/cheapPerStep
	if s.Enum != nil && len(s.Enum.Values) > cheapPerStep {
		// The library would search a long enum before the hook could refuse to.
		cost += len(s.Enum.Values) / cheapPerStep
		s.AllOf = append(s.AllOf, &library.Schema{DraftVersion: s.DraftVersion, Location: s.Location, Enum: s.Enum})
		s.Enum = nil
	}
	s.Format = &library.Format{Validate: func(v any) error {
		if c.stepsLeft -= cost + length(v)*(1+len(s.PatternProperties))/2; c.stepsLeft < 0 {
			return errOutOfSteps
		}
		if declared == nil {
			return nil
		}
		return declared.Validate(v)
	}}
	if declared != nil {
		s.Format.Name = declared.Name
	}
}

// length charges for children that fail on their type, before their own hook.
func length(v any) int {
	switch v := v.(type) {
	case []any:
		return len(v)
	case map[string]any:
		return len(v)
	case string:
		return len(v) / 256
	}
	return 0
}

func appendSubschemas(list []*library.Schema, s *library.Schema) []*library.Schema {
	list = append(list, s.Ref, s.RecursiveRef, s.Not, s.If, s.Then, s.Else, s.PropertyNames,
		s.UnevaluatedProperties, s.Contains, s.Items2020, s.UnevaluatedItems, s.ContentSchema)
	if s.DynamicRef != nil {
		list = append(list, s.DynamicRef.Ref)
	}
	list = append(list, slices.Concat(s.AllOf, s.AnyOf, s.OneOf, s.PrefixItems)...)
	list = slices.AppendSeq(list, maps.Values(s.Properties))
	list = slices.AppendSeq(list, maps.Values(s.PatternProperties))
	list = slices.AppendSeq(list, maps.Values(s.DependentSchemas))
	for _, mixed := range slices.AppendSeq([]any{s.AdditionalProperties, s.Items, s.AdditionalItems}, maps.Values(s.Dependencies)) {
		switch mixed := mixed.(type) {
		case *library.Schema:
			list = append(list, mixed)
		case []*library.Schema:
			list = append(list, mixed...)
		}
	}
	return list
}

// take returns a checker that nobody else is using. The caller puts it back in s.checkers.
func (s *Schema) take() (*checker, error) {
	if c, ok := s.checkers.Get().(*checker); ok {
		return c, nil
	}
	turns.Compiling.Take()
	defer turns.Compiling.End()
	if c, ok := s.checkers.Get().(*checker); ok { // One may have come back meanwhile.
		return c, nil
	}
	return s.newChecker()
}

// Check takes JSON text.
func (s *Schema) Check(text []byte) *fault.Violation {
	tree, bad := jsontree.Parse(text, fault.MaxDepth)
	if bad != nil {
		return bad
	}
	c, err := s.take()
	if err != nil {
		return fault.New("the schema does not compile: %v", err)
	}
	defer s.checkers.Put(c)
	budget := min(baseSteps+stepsPerByte*len(text), maxSteps)
	c.stepsLeft = budget
	failure, failed := errors.AsType[*library.ValidationError](c.root.Validate(generic(tree)))
	// Under a "not", running out of steps would pass for success.
	if c.stepsLeft < 0 {
		return fault.New("checking it takes more than %d steps", budget)
	}
	if failed {
		_, bad = describe(failure, tree)
	}
	return bad
}

// CheckDatum is Check: what follows Confluent's header is JSON text.
func (s *Schema) CheckDatum(text []byte) *fault.Violation { return s.Check(text) }

// FromJSON checks text and appends it unchanged.
func (s *Schema) FromJSON(dst, text []byte, _ int) ([]byte, error) {
	if bad := s.Check(text); bad != nil {
		return nil, bad
	}
	return append(dst, text...), nil
}

// ToJSON checks text and appends it without white space.
func (s *Schema) ToJSON(dst, text []byte, _ int) ([]byte, error) {
	if bad := s.Check(text); bad != nil {
		return nil, bad
	}
	out := bytes.NewBuffer(dst)
	err := json.Compact(out, text)
	return out.Bytes(), err
}

// generic converts a tree to the values that the library takes.
func generic(v *jsontree.Value) any {
	switch v.Kind {
	case jsontree.Boolean:
		return v.Text == "true"
	case jsontree.Number:
		return json.Number(v.Text)
	case jsontree.String:
		return v.Text
	case jsontree.Array:
		items := make([]any, len(v.Items))
		for i := range v.Items {
			items[i] = generic(&v.Items[i])
		}
		return items
	case jsontree.Object:
		members := make(map[string]any, len(v.Items))
		for i := range v.Items {
			members[v.Items[i].Key] = generic(&v.Items[i])
		}
		return members
	default:
		return nil
	}
}

// describe picks one failure from the library's tree of them, and finds its value.
func describe(failure *library.ValidationError, tree *jsontree.Value) (at *jsontree.Value, bad *fault.Violation) {
	leaf := deepest(failure)
	bad = fault.New("%s", fault.Shorten(leaf.ErrorKind.LocalizedString(english)))
	switch reason := leaf.ErrorKind.(type) {
	case *kind.Required:
		bad = fault.New("missing, and it is required").InField(reason.Missing[0])
	case *kind.AdditionalProperties:
		bad = fault.New("the schema allows no such property").InField(slices.Min(reason.Properties))
	}
	at = tree
	for _, step := range leaf.InstanceLocation {
		if index, err := strconv.Atoi(step); at.Kind == jsontree.Array && err == nil && index < len(at.Items) {
			at = &at.Items[index]
		} else if member := at.Get(step); member != nil {
			at = member
		}
	}
	return at, tree.Locate(at.Offset, bad)
}

// deepest prefers the failure that got furthest into the value, and then one
// that is not about its type, which every other branch of a union fails on.
func deepest(failure *library.ValidationError) *library.ValidationError {
	rank := func(e *library.ValidationError) int {
		if _, wrongType := e.ErrorKind.(*kind.Type); wrongType {
			return 2 * len(e.InstanceLocation)
		}
		return 2*len(e.InstanceLocation) + 1
	}
	best := failure
	for i, cause := range failure.Causes {
		// Properties are checked in random order, and the answer should not be random.
		leaf := deepest(cause)
		if i == 0 || cmp.Or(rank(best)-rank(leaf), slices.Compare(leaf.InstanceLocation, best.InstanceLocation)) < 0 {
			best = leaf
		}
	}
	return best
}
