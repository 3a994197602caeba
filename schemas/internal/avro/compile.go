package avro

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"sort"
	"strconv"
	"strings"

	hamba "github.com/hamba/avro/v2"

	"github.com/picokafka/picokafka/schemas/internal/fault"
	"github.com/picokafka/picokafka/schemas/internal/jsontree"
)

const (
	// maxDefaultBytes bounds a field's default once those inside it are filled in.
	maxDefaultBytes = 1 << 20
	maxFixedBytes   = 1 << 30
	// A decimal with more digits is treated as plain bytes.
	maxDecimalDigits = 300
)

// Compile parses a schema that may use the names declared in refs, each of
// which comes after those that it uses.
func Compile(text string, refs []*Schema) (*Schema, error) {
	tree, bad := jsontree.Parse([]byte(text), jsontree.MaxSchemaDepth)
	if bad != nil {
		return nil, bad
	}
	o := newOutliner()
	for _, ref := range refs {
		if _, err := o.parse(ref.tree); err != nil {
			return nil, fmt.Errorf("its references do not agree: %s", hambaReason(err))
		}
	}
	imports := o
	o = imports.fork(math.MaxInt)
	parsed, err := o.parse(tree)
	if err != nil {
		return nil, locateFault(text, tree, imports, math.MaxInt-o.fieldsLeft)
	}
	b := builder{text: text, sources: o.sources, firstOwn: len(imports.sources), named: map[hamba.Schema]*node{}}
	root := b.build(parsed)
	b.checkDefaults()
	if b.err != nil {
		return nil, b.err
	}
	return &Schema{root: root, tree: tree}, nil
}

// fork returns an outliner that knows the same names and keeps so many fields.
func (o *outliner) fork(fields int) *outliner {
	fork := newOutliner()
	fork.cache.AddAll(o.cache)
	fork.sources, fork.defined, fork.fieldsLeft = slices.Clip(o.sources), maps.Clone(o.defined), fields
	return fork
}

// locateFault finds the field at fault, which hamba does not name. A name is
// declared before it is used, so the schema cut short of that field parses.
func locateFault(text string, tree *jsontree.Value, imports *outliner, fields int) error {
	o := imports.fork(sort.Search(fields, func(kept int) bool {
		_, err := imports.fork(kept).parse(tree)
		return err != nil
	}))
	_, err := o.parse(tree)
	if o.lastField == nil {
		return fmt.Errorf("%s: %s", fault.Position(text, tree.Offset), hambaReason(err))
	}
	return fmt.Errorf("%s: field %s: %s", fault.Position(text, o.lastField.Offset), fault.Quote(o.lastField.GetText("name")), hambaReason(err))
}

func hambaReason(err error) string {
	return fault.Shorten(strings.NewReplacer("avro: ", "", noNamespace, "", "\n", " ").Replace(fmt.Sprint(err)))
}

// builder turns hamba's types into nodes.
type builder struct {
	text    string
	sources []*jsontree.Value
	// Sources before firstOwn are in references.
	firstOwn  int
	named     map[hamba.Schema]*node
	defaulted []*field
	err       error
}

func (b *builder) fail(at *jsontree.Value, format string, args ...any) {
	if b.err == nil {
		b.err = fmt.Errorf("%s: %s", fault.Position(b.text, min(at.Offset, len(b.text))), fmt.Sprintf(format, args...))
	}
}

func (b *builder) source(of hamba.PropertySchema) (source *jsontree.Value, imported bool) {
	index, ok := of.Prop(sourceProperty).(float64)
	if !ok {
		return nil, false
	}
	return b.sources[int(index)], int(index) < b.firstOwn
}

func (b *builder) build(s hamba.Schema) *node {
	if ref, ok := s.(*hamba.RefSchema); ok {
		s = ref.Schema()
	}
	if n := b.named[s]; n != nil {
		return n
	}
	n := &node{kind: kind(slices.Index(kindNames, string(s.Type())))}
	if properties, ok := s.(hamba.PropertySchema); ok {
		n.source, n.imported = b.source(properties)
	}
	if named, ok := s.(hamba.NamedSchema); ok {
		b.named[s] = n
		n.name = strings.TrimPrefix(named.FullName(), noNamespace)
		namespace, _ := splitName(n.name)
		n.aliases = b.aliases(n.source, namespace)
	}
	switch s := s.(type) {
	case *hamba.NullSchema:
		n.empty = true
	case *hamba.RecordSchema:
		b.record(n, s)
	case *hamba.EnumSchema:
		b.enum(n, s)
	case *hamba.FixedSchema:
		size, err := strconv.Atoi(n.source.GetText("size"))
		if err != nil || size < 0 || size > maxFixedBytes {
			b.fail(n.source, "the size of %s must be a whole number from 0 to %d", n, maxFixedBytes)
			size = 0
		}
		n.size, n.empty = size, size == 0
	case *hamba.ArraySchema:
		n.items = b.build(s.Items())
	case *hamba.MapSchema:
		n.items = b.build(s.Values())
	case *hamba.UnionSchema:
		for _, branch := range s.Types() {
			n.branches = append(n.branches, b.build(branch))
		}
		n.size = len(n.branches)
	}
	n.readLogicalType()
	return n
}

func (b *builder) record(n *node, s *hamba.RecordSchema) {
	n.kind, n.index = kindRecord, map[string]int{}
	for i, parsed := range s.Fields() {
		f := &field{name: parsed.Name(), typ: b.build(parsed.Type())}
		f.source, _ = b.source(parsed)
		f.aliases, f.fallback = b.aliases(f.source, ""), f.source.Get("default")
		n.fields, n.index[f.name] = append(n.fields, f), i
		// A record that is still being built is not empty, rightly: it contains itself.
		if !f.typ.empty {
			n.stored = append(n.stored, f)
		}
		if f.fallback != nil && !n.imported {
			b.defaulted = append(b.defaulted, f)
		}
	}
	n.empty = len(n.stored) == 0
}

func (b *builder) enum(n *node, s *hamba.EnumSchema) {
	n.symbols, n.size, n.index = s.Symbols(), len(s.Symbols()), map[string]int{}
	for i, symbol := range n.symbols {
		n.index[symbol] = i
	}
	if fallback := n.source.GetText("default"); fallback != "" && !slices.Contains(n.symbols, fallback) {
		b.fail(n.source.Get("default"), "the default of %s is not one of its symbols", n)
	}
}

func (b *builder) aliases(source *jsontree.Value, namespace string) (names []string) {
	list := source.Get("aliases")
	if list == nil {
		return nil
	}
	for _, alias := range list.Items {
		if alias.Kind == jsontree.String {
			names = append(names, strings.TrimPrefix(qualify(alias.Text, namespace), "."))
		}
	}
	if list.Kind != jsontree.Array || len(names) != len(list.Items) {
		b.fail(list, "aliases must be an array of names")
	}
	return names
}

// readLogicalType ignores a logical type that does not fit, as the specification asks.
func (n *node) readLogicalType() {
	logical := n.source.GetText("logicalType")
	if clock, ok := clocks[logical]; ok && clock.kind == n.kind {
		n.logical = logical
	}
	if logical != decimal || (n.kind != kindBytes && n.kind != kindFixed) || n.empty {
		return
	}
	n.precision, _ = strconv.Atoi(n.source.GetText("precision"))
	n.scale, _ = strconv.Atoi(n.source.GetText("scale"))
	if n.precision > 0 && n.precision <= maxDecimalDigits && n.scale >= 0 && n.scale <= n.precision {
		n.logical = decimal
	}
}

func (b *builder) checkDefaults() {
	e := newEncoder(nil, len(b.text), maxDefaultBytes)
	e.inDefault = true
	for _, f := range b.defaulted {
		if b.err != nil {
			return
		}
		e.out = e.out[:0]
		if err := e.encode(f.typ, f.fallback); err != nil {
			b.fail(f.fallback, "the default of field %s does not fit its type: %v", fault.Quote(f.name), err)
		}
	}
}
