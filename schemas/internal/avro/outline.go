package avro

import (
	"math"
	"slices"
	"strconv"
	"strings"

	hamba "github.com/hamba/avro/v2"

	"github.com/picokafka/picokafka/schemas/internal/jsontree"
)

const (
	// sourceProperty leads from a type that hamba parsed back to its declaration.
	sourceProperty = "source"
	// noNamespace stands in for the null namespace, which hamba cannot name from inside another.
	noNamespace = "_no_namespace_."
)

// outliner strips schemas down to their types and names for hamba to parse.
// Defaults stay behind, because hamba rounds them to float64 and checks nested
// ones in exponential time; aliases too, because it lets them shadow real names.
type outliner struct {
	cache   *hamba.SchemaCache
	sources []*jsontree.Value
	defined map[string]bool
	// fieldsLeft is how many more fields to keep.
	fieldsLeft int
	// lastField is the last that was kept.
	lastField *jsontree.Value
}

func newOutliner() *outliner {
	return &outliner{cache: &hamba.SchemaCache{}, defined: map[string]bool{}, fieldsLeft: math.MaxInt}
}

// parse hands hamba one schema, which may use the names of those before it.
func (o *outliner) parse(tree *jsontree.Value) (hamba.Schema, error) {
	outline := o.outline(tree, "")
	return hamba.ParseBytesWithCache(outline.Append(nil), "", o.cache)
}

func (o *outliner) outline(v *jsontree.Value, namespace string) jsontree.Value {
	switch v.Kind {
	case jsontree.String:
		return jsontree.NewString(o.resolve(v.Text, namespace))
	case jsontree.Array:
		union := jsontree.Value{Kind: jsontree.Array}
		for i := range v.Items {
			union.Items = append(union.Items, o.outline(&v.Items[i], namespace))
		}
		return union
	case jsontree.Object:
		return o.declaration(v, namespace)
	default:
		// No type has such a name, so hamba refuses it. It would take a bare null for "null".
		return jsontree.NewString(v.Text + " (not in quotes)")
	}
}

func (o *outliner) resolve(name, namespace string) string {
	full := qualify(name, namespace)
	switch {
	case slices.Contains(kindNames[:kindRecord], name):
		return name
	case !o.defined[full] && o.defined[name]:
		return forHamba(name)
	default:
		return forHamba(full)
	}
}

func (o *outliner) declaration(v *jsontree.Value, namespace string) jsontree.Value {
	out := o.object(v, "symbols", "size")
	switch typ := v.GetText("type"); typ {
	case "record", "error", "enum", "fixed":
		out.Add("type", jsontree.NewString(typ))
		if v.Get("namespace") != nil {
			namespace = v.GetText("namespace")
		}
		if name := v.GetText("name"); name != "" {
			name = qualify(name, namespace)
			o.defined[name] = true
			out.Add("name", jsontree.NewString(forHamba(name)))
			namespace, _ = splitName(name)
		}
		if fields := v.Get("fields"); fields != nil && fields.Kind == jsontree.Array && typ != "enum" && typ != "fixed" {
			out.Add("fields", o.fields(fields, namespace))
		}
	case "array", "map":
		out.Add("type", jsontree.NewString(typ))
		if items := v.Get(itemsKey(typ)); items != nil {
			out.Add(items.Key, o.outline(items, namespace))
		}
	case "":
		return jsontree.NewString(`an object whose "type" is not a name`)
	default:
		out.Add("type", jsontree.NewString(o.resolve(typ, namespace)))
	}
	return out
}

func (o *outliner) fields(list *jsontree.Value, namespace string) jsontree.Value {
	out := jsontree.Value{Kind: jsontree.Array}
	for i := 0; i < len(list.Items) && o.fieldsLeft != 0; i++ {
		o.fieldsLeft--
		o.lastField = &list.Items[i]
		f := o.object(o.lastField, "name", "order")
		if typ := list.Items[i].Get("type"); typ != nil {
			f.Add("type", o.outline(typ, namespace))
		}
		out.Items = append(out.Items, f)
	}
	return out
}

// object begins the outline of v with the members that hamba takes as they are.
func (o *outliner) object(v *jsontree.Value, keys ...string) jsontree.Value {
	out := jsontree.Value{Kind: jsontree.Object}
	out.Add(sourceProperty, jsontree.Value{Kind: jsontree.Number, Text: strconv.Itoa(len(o.sources))})
	o.sources = append(o.sources, v)
	for _, key := range keys {
		if member := v.Get(key); member != nil {
			out.Add(key, *member)
		}
	}
	return out
}

func itemsKey(typ string) string {
	if typ == "map" {
		return "values"
	}
	return "items"
}

func qualify(name, namespace string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return name
	}
	return namespace + "." + name
}

func splitName(full string) (namespace, name string) {
	dot := strings.LastIndexByte(full, '.')
	return full[:max(dot, 0)], full[dot+1:]
}

func forHamba(full string) string {
	if strings.Contains(full, ".") {
		return full
	}
	return noNamespace + full
}
