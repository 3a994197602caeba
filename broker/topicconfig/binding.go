package topicconfig

import (
	"fmt"
	"slices"
	"strings"
)

// The configs that Kafka does not have.
const (
	Schema         = "pico.schema"
	SchemaValidate = "pico.schema.validate"
)

// ownDefinitions are described only where they are set, so that tools which copy configs to Kafka meet none.
var ownDefinitions = []definition{
	{Schema, "", rule{String, "the name of a subject", func(value string) (string, bool) { return value, true }}, "",
		"The subject in the schema registry that describes the records."},
	{SchemaValidate, "false", boolean, "",
		"Whether records that do not fit pico.schema are refused."},
}

// Binding ties a topic to a subject of the schema registry. The zero value is none.
type Binding struct {
	Subject  string
	Validate bool
}

// Binding returns the topic's binding.
func (c *Config) Binding() Binding { return c.orDefaults().binding }

func (b Binding) check() error {
	if b.Validate && b.Subject == "" {
		return fmt.Errorf("%w: there is no schema to validate against: %s needs %s", ErrInvalid, SchemaValidate, Schema)
	}
	return nil
}

func lookupOwn(name string) (definition, bool) {
	for _, d := range ownDefinitions {
		if d.name == name {
			return d, true
		}
	}
	return definition{}, false
}

// described returns the definitions that Describe lists, sorted by name.
func (c *Config) described() []definition {
	all := slices.Clip(definitions)
	for _, d := range ownDefinitions {
		if _, set := c.orDefaults().value(d); set {
			all = append(all, d)
			slices.SortFunc(all, func(a, b definition) int { return strings.Compare(a.name, b.name) })
		}
	}
	return all
}
