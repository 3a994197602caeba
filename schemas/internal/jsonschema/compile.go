// Package jsonschema compiles, compares and applies JSON Schemas, drafts 4 to 2020-12.
//
// Invariants:
//   - A $ref reaches the schema itself, the caller's references and the
//     drafts' own metaschemas, and nothing else.
//   - A check ends after a bounded number of steps, however the schema branches.
package jsonschema

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	library "github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/picokafka/picokafka/schemas/internal/fault"
	"github.com/picokafka/picokafka/schemas/internal/jsontree"
)

// A schema needs an address for relative references to start from.
const (
	baseURL = "schema://registry/"
	rootURL = baseURL + "(root)"
)

// Schema is a compiled JSON Schema.
type Schema struct {
	tree *jsontree.Value
	refs map[string]*Schema
	// checkers holds idle *checker values.
	checkers sync.Pool
}

// Compile parses a schema. Without $schema it is of draft 7, as in Confluent's registry.
func Compile(text string, refs map[string]*Schema) (*Schema, error) {
	tree, bad := jsontree.Parse([]byte(text), jsontree.MaxSchemaDepth)
	if bad != nil {
		return nil, bad
	}
	if count := countObjects(tree); count > maxSchemaObjects {
		return nil, fmt.Errorf("it holds %d JSON objects and booleans, and the limit is %d", count, maxSchemaObjects)
	}
	s := &Schema{tree: tree, refs: refs}
	c, err := s.newChecker()
	if err != nil {
		at, reason := explain(err, tree)
		return nil, fmt.Errorf("%s: %s", fault.Position(text, at.Offset), fault.Shorten(strings.NewReplacer(rootURL, "", baseURL, "").Replace(reason)))
	}
	s.checkers.Put(c)
	return s, nil
}

// maxSchemaObjects bounds what can be a subschema: the library compiles them in quadratic time.
const maxSchemaObjects = 10_000

func countObjects(v *jsontree.Value) (count int) {
	if v.Kind == jsontree.Object || v.Kind == jsontree.Boolean {
		count++
	}
	for i := range v.Items {
		count += countObjects(&v.Items[i])
	}
	return count
}

// loader serves references to the library, and notes the documents that it used.
type loader struct {
	refs   map[string]*Schema
	loaded map[string]*jsontree.Value
}

// Load finds a reference by the end of its address, since a relative $ref
// arrives resolved against whatever $id surrounds it. The longest name wins.
func (l loader) Load(address string) (any, error) {
	plain, err := url.PathUnescape(address)
	if err != nil {
		plain = address
	}
	best := ""
	for name := range l.refs {
		relative := path.Clean("/" + name)
		matches := address == strings.TrimSuffix(name, "#") || strings.HasSuffix(plain, relative)
		if matches && (len(name) > len(best) || (len(name) == len(best) && name < best)) {
			best = name
		}
	}
	// Documents that name each other by relative paths can make new addresses without end.
	if best == "" || len(l.loaded) > 2*len(l.refs) {
		return nil, errors.New("it is not among the schema's references")
	}
	l.loaded[address] = l.refs[best].tree
	return generic(l.refs[best].tree), nil
}

// link compiles the schema. Besides its root, it returns the subschemas that only a $dynamicRef may reach.
func (s *Schema) link() (root *library.Schema, anchored []*library.Schema, err error) {
	documents := loader{refs: s.refs, loaded: map[string]*jsontree.Value{rootURL: s.tree}}
	compiler := library.NewCompiler()
	compiler.DefaultDraft(library.Draft7)
	compiler.UseLoader(documents)
	if err := compiler.AddResource(rootURL, generic(s.tree)); err != nil {
		return nil, nil, err
	}
	if root, err = compiler.Compile(rootURL); err != nil {
		return nil, nil, err
	}
	for address, tree := range documents.loaded {
		visit(tree, nil, func(v *jsontree.Value, pointer []string) {
			if v.GetText("$dynamicAnchor") == "" {
				return
			}
			// What does not compile is data that only looks like a schema.
			if target, err := compiler.Compile(address + fragment(pointer)); err == nil {
				anchored = append(anchored, target)
			}
		})
	}
	return root, anchored, nil
}

func visit(v *jsontree.Value, pointer []string, fn func(*jsontree.Value, []string)) {
	fn(v, pointer)
	for i := range v.Items {
		step := v.Items[i].Key
		if v.Kind == jsontree.Array {
			step = strconv.Itoa(i)
		}
		visit(&v.Items[i], append(pointer, step), fn)
	}
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

func fragment(pointer []string) string {
	var text strings.Builder
	for _, step := range pointer {
		text.WriteString("/" + url.PathEscape(pointerEscapes.Replace(step)))
	}
	return "#" + text.String()
}

// explain finds the value that a compilation failed at.
func explain(err error, tree *jsontree.Value) (at *jsontree.Value, reason string) {
	if invalid, ok := errors.AsType[*library.SchemaValidationError](err); ok && strings.TrimSuffix(invalid.URL, "#") == rootURL {
		if failure, ok := errors.AsType[*library.ValidationError](invalid.Err); ok {
			at, bad := describe(failure, tree)
			return at, bad.Error()
		}
	}
	// The other faults are in addresses, which the error quotes.
	reason, _, _ = strings.Cut(err.Error(), "\n")
	at, longest := tree, 0
	visit(tree, nil, func(v *jsontree.Value, _ []string) {
		if !slices.Contains([]string{"$ref", "$dynamicRef", "$schema", "$id", "$anchor"}, v.Key) {
			return
		}
		document, _, _ := strings.Cut(strings.TrimLeft(v.Text, "./"), "#")
		for _, quoted := range []string{v.Text, document} {
			if len(quoted) > longest && strings.Contains(reason, quoted+`"`) {
				at, longest = v, len(quoted)
			}
		}
	})
	return at, reason
}

// Canonical returns the schema without white space, and with normalize with its keys in order.
func (s *Schema) Canonical(normalize bool) string {
	if normalize {
		sorted := s.tree.Sorted()
		return string(sorted.Append(nil))
	}
	return string(s.tree.Append(nil))
}

// envelopeKeywords say nothing about a key or a value. A schema with any other describes the value.
var envelopeKeywords = []string{
	"$schema", "$id", "id", "$comment", "title", "description", "examples",
	"type", "properties", "required", "additionalProperties", "$defs", "definitions",
}

// Envelope returns the schemas of the properties key and value, if there are no others. A missing one is "".
func (s *Schema) Envelope() (key, value string) {
	properties := s.tree.Get("properties")
	if properties == nil ||
		slices.ContainsFunc(s.tree.Items, func(v jsontree.Value) bool { return !slices.Contains(envelopeKeywords, v.Key) }) ||
		slices.ContainsFunc(properties.Items, func(v jsontree.Value) bool { return v.Key != "key" && v.Key != "value" }) {
		return "", ""
	}
	return s.standalone(properties.Get("key")), s.standalone(properties.Get("value"))
}

// standalone gives a part the envelope's draft and definitions.
func (s *Schema) standalone(part *jsontree.Value) string {
	if part == nil {
		return ""
	}
	alone := *part
	alone.Items = slices.Clone(part.Items)
	for _, keyword := range []string{"$schema", "$defs", "definitions"} {
		if shared := s.tree.Get(keyword); shared != nil && part.Kind == jsontree.Object && part.Get(keyword) == nil {
			alone.Add(keyword, *shared)
		}
	}
	return string(alone.Append(nil))
}
