package avro

import (
	"slices"

	"github.com/picokafka/picokafka/schemas/internal/jsontree"
)

// Canonical writes the schema in the layout of Avro's Java library, which is
// what Confluent's registry stores. Docs, defaults and other properties are
// kept; normalize sorts those properties.
func (s *Schema) Canonical(normalize bool) string { return canonical(s.root, normalize) }

func canonical(root *node, normalize bool) string {
	p := printer{normalize: normalize, declared: map[*node]bool{}}
	tree := p.typ(root, "")
	return string(tree.Append(nil))
}

type printer struct {
	normalize bool
	declared  map[*node]bool
}

func (p *printer) typ(n *node, namespace string) jsontree.Value {
	if n.name != "" {
		return p.named(n, namespace)
	}
	if n.kind == kindUnion {
		union := jsontree.Value{Kind: jsontree.Array}
		for _, branch := range n.branches {
			union.Items = append(union.Items, p.typ(branch, namespace))
		}
		return union
	}
	name := jsontree.NewString(kindNames[n.kind])
	if n.source == nil || len(n.source.Items) == 1 {
		return name
	}
	out := jsontree.Value{Kind: jsontree.Object}
	out.Add("type", name)
	if n.items != nil {
		out.Add(itemsKey(name.Text), p.typ(n.items, namespace))
	}
	p.addProperties(&out, n.source)
	return out
}

func (p *printer) named(n *node, enclosing string) jsontree.Value {
	namespace, name := splitName(n.name)
	if n.imported || p.declared[n] {
		if namespace != enclosing || slices.Contains(kindNames[:kindRecord], name) {
			name = n.name
		}
		return jsontree.NewString(name)
	}
	p.declared[n] = true
	out := jsontree.Value{Kind: jsontree.Object}
	p.addMembers(&out, n.source, "type")
	out.Add("name", jsontree.NewString(name))
	if namespace != enclosing {
		out.Add("namespace", jsontree.NewString(namespace))
	}
	p.addMembers(&out, n.source, "doc")
	switch n.kind {
	case kindRecord:
		out.Add("fields", p.fields(n, namespace))
	case kindEnum:
		p.addMembers(&out, n.source, "symbols", "default")
	default:
		p.addMembers(&out, n.source, "size")
	}
	p.addProperties(&out, n.source, "namespace", "aliases")
	p.addMembers(&out, n.source, "aliases")
	return out
}

func (p *printer) fields(record *node, namespace string) jsontree.Value {
	list := jsontree.Value{Kind: jsontree.Array}
	for _, f := range record.fields {
		out := jsontree.Value{Kind: jsontree.Object}
		out.Add("name", jsontree.NewString(f.name))
		out.Add("type", p.typ(f.typ, namespace))
		p.addMembers(&out, f.source, "doc", "default")
		if f.source.GetText("order") != "ascending" {
			p.addMembers(&out, f.source, "order")
		}
		p.addMembers(&out, f.source, "aliases")
		p.addProperties(&out, f.source, "order")
		list.Items = append(list.Items, out)
	}
	return list
}

func (p *printer) addMembers(out, source *jsontree.Value, keys ...string) {
	for _, key := range keys {
		if member := source.Get(key); member != nil && p.normalize {
			out.Add(key, member.Sorted())
		} else if member != nil {
			out.Add(key, *member)
		}
	}
}

// addProperties adds the members of source that out lacks.
func (p *printer) addProperties(out, source *jsontree.Value, except ...string) {
	rest := jsontree.Value{Kind: jsontree.Object}
	for _, member := range source.Items {
		if out.Get(member.Key) == nil && !slices.Contains(except, member.Key) {
			rest.Add(member.Key, member)
		}
	}
	if p.normalize {
		rest = rest.Sorted()
	}
	out.Items = append(out.Items, rest.Items...)
}
