package avro

import (
	"slices"

	"github.com/picokafka/picokafka/schemas/internal/fault"
)

// promotions lists the other types that can read each primitive.
var promotions = map[kind][]kind{
	kindInt:    {kindLong, kindFloat, kindDouble},
	kindLong:   {kindFloat, kindDouble},
	kindFloat:  {kindDouble},
	kindString: {kindBytes},
	kindBytes:  {kindString},
}

// Compare applies Avro's rules of schema resolution. As in Confluent's
// registry, logical types play no part.
func Compare(reader, writer *Schema) fault.Problems {
	var c comparison
	return c.Result(c.types(reader.root, writer.root))
}

type comparison struct{ fault.Comparison[*node] }

func (c *comparison) types(reader, writer *node) fault.Problems {
	return c.Visit(reader, writer, func() (problems fault.Problems) {
		switch {
		case writer.kind == kindUnion:
			for _, branch := range writer.branches {
				problems = problems.And(c.types(reader, branch))
			}
		case reader.kind == kindUnion:
			return c.anyBranch(reader, writer)
		case !matches(reader, writer):
			return fault.Problem("the reader's %s cannot read the writer's %s", reader, writer)
		case reader.kind == kindRecord:
			return c.fields(reader, writer)
		case reader.kind == kindEnum:
			return c.symbols(reader, writer)
		case reader.kind == kindFixed && reader.size != writer.size:
			return fault.Problem("%s has %d bytes for the reader and %d for the writer", reader, reader.size, writer.size)
		case reader.items != nil:
			return c.types(reader.items, writer.items).InItems()
		}
		return problems
	})
}

// matches judges two types by kind and name alone. Namespaces may differ.
func matches(reader, writer *node) bool {
	if reader.kind != writer.kind {
		return slices.Contains(promotions[writer.kind], reader.kind)
	}
	_, readerName := splitName(reader.name)
	_, writerName := splitName(writer.name)
	return readerName == writerName || slices.Contains(reader.aliases, writer.name)
}

func (c *comparison) anyBranch(reader, writer *node) (nearest fault.Problems) {
	for _, branch := range reader.branches {
		if !c.Step() {
			return nil
		}
		if matches(branch, writer) {
			if nearest = c.types(branch, writer); len(nearest) == 0 {
				return nil
			}
		}
	}
	if nearest == nil {
		return fault.Problem("the reader's union has no branch for the writer's %s", writer)
	}
	return nearest
}

func (c *comparison) fields(reader, writer *node) (problems fault.Problems) {
	for _, f := range reader.fields {
		index, written := writer.index[f.name]
		for i := 0; c.Step() && !written && i < len(f.aliases); i++ {
			index, written = writer.index[f.aliases[i]]
		}
		if written {
			problems = problems.And(c.types(f.typ, writer.fields[index].typ).InField(f.name))
		} else if f.fallback == nil {
			problems = problems.And(fault.Problem("the writer does not have it, and the reader has no default for it").InField(f.name))
		}
	}
	return problems
}

func (c *comparison) symbols(reader, writer *node) (problems fault.Problems) {
	if reader.source.GetText("default") != "" {
		return nil
	}
	for _, symbol := range writer.symbols {
		if _, known := reader.index[symbol]; c.Step() && !known {
			problems = problems.And(fault.Problem("the reader's %s lacks the symbol %s and has no default", reader, symbol))
		}
	}
	return problems
}
