package jsonschema

import (
	"cmp"
	"maps"

	library "github.com/santhosh-tekuri/jsonschema/v6"
)

// form is one thing that a subschema says: a JSON type's name, or one of these.
type form string

const (
	anything form = "any value"
	nothing  form = "no value"
	// whole is the conjunction of the forms of a subschema that has several.
	whole    form = "combination"
	typeList form = "list of types"
	enum     form = "enum"
	not      form = "not"
	allOf    form = "allOf"
	anyOf    form = "anyOf"
	oneOf    form = "oneOf"
)

// shape is a subschema seen in one of its forms. Confluent's rules compare like forms only.
type shape struct {
	*library.Schema
	form form
}

// maxAliases ends a cycle of subschemas that are nothing but a $ref.
const maxAliases = 100

// shapeOf takes a subschema as the library holds it: absent, a bool or a *Schema.
func shapeOf(subschema any) shape {
	s, _ := subschema.(*library.Schema)
	for range maxAliases {
		switch {
		case subschema == false, s != nil && s.Bool != nil && !*s.Bool:
			return shape{form: nothing}
		case s == nil:
			return shape{form: anything}
		}
		forms := ownForms(s)
		switch {
		case len(forms) == 0:
			s = referred(s)
		case len(forms) == 1 && referred(s) == nil:
			return shape{s, forms[0]}
		default:
			return shape{s, whole}
		}
	}
	return shape{form: nothing}
}

func referred(s *library.Schema) *library.Schema {
	if s.DynamicRef != nil {
		return s.DynamicRef.Ref
	}
	return cmp.Or(s.Ref, s.RecursiveRef)
}

func ownForms(s *library.Schema) (forms []form) {
	if s.Ref != nil && s.DraftVersion < 2019 {
		return nil // The older drafts ignore what stands beside a $ref.
	}
	add := func(f form, present bool) {
		if present {
			forms = append(forms, f)
		}
	}
	if types := typeNames(s); len(types) == 1 {
		forms = append(forms, form(types[0]))
	} else if len(types) > 1 {
		forms = append(forms, typeList)
	} else {
		// Without a type, keywords imply one.
		add("object", s.Properties != nil || s.Required != nil || s.AdditionalProperties != nil || s.PatternProperties != nil ||
			s.UnevaluatedProperties != nil || s.Dependencies != nil || s.DependentRequired != nil || s.DependentSchemas != nil || cmp.Or(s.MinProperties, s.MaxProperties) != nil)
		add("array", s.Items != nil || s.PrefixItems != nil || s.UniqueItems ||
			cmp.Or(s.Items2020, s.UnevaluatedItems, s.Contains) != nil || cmp.Or(s.MinItems, s.MaxItems) != nil)
		add("string", s.Pattern != nil || cmp.Or(s.MinLength, s.MaxLength) != nil)
		add("number", cmp.Or(s.Minimum, s.Maximum, s.ExclusiveMinimum, s.ExclusiveMaximum, s.MultipleOf) != nil)
	}
	add(enum, s.Enum != nil || s.Const != nil)
	add(not, s.Not != nil)
	add(allOf, s.AllOf != nil)
	add(anyOf, s.AnyOf != nil)
	add(oneOf, s.OneOf != nil)
	return forms
}

func typeNames(s *library.Schema) []string {
	if s.Types == nil {
		return nil
	}
	return s.Types.ToStrings()
}

// isSum means that a value fits if it fits one member, and isProduct that it must fit all.
func (s shape) isSum() bool     { return s.form == anyOf || s.form == oneOf || s.form == typeList }
func (s shape) isProduct() bool { return s.form == allOf || s.form == whole }

func (s shape) members() (members []shape) {
	switch s.form {
	case whole:
		for _, f := range ownForms(s.Schema) {
			members = append(members, shape{s.Schema, f})
		}
		if target := referred(s.Schema); target != nil {
			members = append(members, shapeOf(target))
		}
	case typeList:
		for _, name := range typeNames(s.Schema) {
			members = append(members, shape{s.Schema, form(name)})
		}
	default:
		for _, member := range map[form][]*library.Schema{allOf: s.AllOf, anyOf: s.AnyOf, oneOf: s.OneOf}[s.form] {
			members = append(members, shapeOf(member))
		}
	}
	return members
}

// choices returns the members of a sum, and any other shape alone.
func (s shape) choices() []shape {
	if s.isSum() {
		return s.members()
	}
	return []shape{s}
}

func (s shape) values() []any {
	if s.Const != nil {
		return []any{*s.Const}
	}
	return s.Enum.Values
}

// tuple returns the schemas of an array's first items, and of the rest.
func (s shape) tuple() (first []*library.Schema, rest shape) {
	if first, ok := s.Items.([]*library.Schema); ok {
		return first, shapeOr(s.AdditionalItems, s.UnevaluatedItems)
	}
	if s.Items != nil {
		return nil, shapeOf(s.Items)
	}
	return s.PrefixItems, shapeOf(cmp.Or(s.Items2020, s.UnevaluatedItems))
}

// property returns the schema that applies to an object's property.
func (s shape) property(name string) shape {
	if declared := s.Properties[name]; declared != nil {
		return shapeOf(declared)
	}
	var first library.Regexp
	for pattern := range s.PatternProperties {
		if pattern.MatchString(name) && (first == nil || pattern.String() < first.String()) {
			first = pattern
		}
	}
	if first != nil {
		return shapeOf(s.PatternProperties[first])
	}
	return s.otherProperties()
}

func (s shape) otherProperties() shape {
	return shapeOr(s.AdditionalProperties, s.UnevaluatedProperties)
}

func shapeOr(additional any, unevaluated *library.Schema) shape {
	if additional != nil {
		return shapeOf(additional)
	}
	return shapeOf(unevaluated)
}

// dependencies returns what the presence of each property demands, in any draft's keywords.
func (s shape) dependencies() (names map[string][]string, schemas map[string]*library.Schema) {
	names, schemas = map[string][]string{}, map[string]*library.Schema{}
	maps.Copy(names, s.DependentRequired)
	maps.Copy(schemas, s.DependentSchemas)
	for name, dependency := range s.Dependencies {
		switch dependency := dependency.(type) {
		case []string:
			names[name] = dependency
		case *library.Schema:
			schemas[name] = dependency
		}
	}
	return names, schemas
}
