package jsonschema

import (
	"encoding/json"
	"maps"
	"math/big"
	"slices"

	library "github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/picokafka/picokafka/schemas/internal/fault"
)

// Compare applies the rules of Confluent's registry: the reader may loosen
// what the writer says, and not tighten it. The keywords format, if, contains
// and propertyNames play no part.
func Compare(reader, writer *Schema) fault.Problems {
	var roots []shape
	for _, s := range []*Schema{reader, writer} {
		root, _, err := s.link()
		if err != nil {
			return fault.Problem("a schema does not compile: %v", err)
		}
		roots = append(roots, shapeOf(root))
	}
	var c comparison
	return c.Result(c.shapes(roots[0], roots[1]))
}

type comparison struct{ fault.Comparison[shape] }

func (c *comparison) shapes(reader, writer shape) fault.Problems {
	if reader.form == anything || writer.form == nothing {
		return nil
	}
	return c.Visit(reader, writer, func() fault.Problems {
		switch {
		case reader.isSum() || reader.isProduct() || writer.isSum() || writer.isProduct():
			return c.combinations(reader, writer)
		case !alike(reader, writer):
			return mismatch(reader, writer)
		}
		switch reader.form {
		case "object":
			return c.objects(reader, writer)
		case "array":
			return c.arrays(reader, writer)
		case "string":
			return compareStrings(reader, writer)
		case "number", "integer":
			return compareNumbers(reader, writer)
		case enum:
			return c.enums(reader, writer)
		case not:
			if len(c.shapes(shapeOf(writer.Not), shapeOf(reader.Not))) > 0 {
				return fault.Problem(`the reader's "not" rules out more than the writer's`)
			}
		}
		return nil
	})
}

func alike(reader, writer shape) bool {
	return reader.form == writer.form || (reader.form == "number" && writer.form == "integer")
}

func mismatch(reader, writer shape) fault.Problems {
	return fault.Problem("the reader takes %s where the writer has %s", reader.form, writer.form)
}

func (c *comparison) combinations(reader, writer shape) (problems fault.Problems) {
	if reader.isProduct() {
		for _, demand := range reader.members() {
			problems = problems.And(c.shapes(demand, writer))
		}
		return problems
	}
	if writer.isProduct() {
		// It is enough that one of the writer's promises meets the reader.
		problems = c.cover([]shape{reader}, writer.members(), c.shapes)
		if len(problems) == 0 || !reader.isSum() {
			return problems
		}
	}
	written := writer.choices()
	if reader.form == oneOf && writer.form != oneOf && len(written) > 1 {
		return fault.Problem("the reader's oneOf refuses a value that fits two branches, and the writer's %s does not", writer.form)
	}
	return c.cover(written, reader.choices(), func(writer, reader shape) fault.Problems { return c.shapes(reader, writer) })
}

// cover gives each of needs a match of its own among offers. For one that has
// none it reports the nearest miss, which names the field.
func (c *comparison) cover(needs, offers []shape, compare func(need, offer shape) fault.Problems) (problems fault.Problems) {
	taken := map[int]shape{}
	var match func(need shape, tried map[int]bool) bool
	match = func(need shape, tried map[int]bool) bool {
		for i, offer := range offers {
			if !c.Step() || tried[i] || len(compare(need, offer)) > 0 {
				continue
			}
			tried[i] = true
			if holder, held := taken[i]; !held || match(holder, tried) {
				taken[i] = need
				return true
			}
		}
		return false
	}
	for _, need := range needs {
		if match(need, map[int]bool{}) {
			continue
		}
		nearest := fault.Problem("no branch on the other side matches %s", need.form)
		for _, offer := range offers {
			if !c.Step() {
				return nil
			}
			if missed := compare(need, offer); len(missed) > 0 && (offer.form == need.form || len(offers) == 1) {
				nearest = missed
				break
			}
		}
		problems = problems.And(nearest)
	}
	return problems
}

func (c *comparison) objects(reader, writer shape) (problems fault.Problems) {
	names := slices.AppendSeq(slices.Collect(maps.Keys(reader.Properties)), maps.Keys(writer.Properties))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if c.Step() {
			problems = problems.And(c.property(reader, writer, name).InField(name))
		}
	}
	if found := c.shapes(reader.otherProperties(), writer.otherProperties()); len(found) > 0 {
		problems = problems.And(fault.Problem("the reader's additionalProperties allows less than the writer's: %v", &found[0]))
	}
	return problems.And(c.dependencies(reader, writer)).
		And(tightened("maxProperties", ratio(reader.MaxProperties), ratio(writer.MaxProperties), upper)).
		And(tightened("minProperties", ratio(reader.MinProperties), ratio(writer.MinProperties), lower))
}

func (c *comparison) property(reader, writer shape, name string) fault.Problems {
	read, written := reader.property(name), writer.property(name)
	declared := reader.Properties[name]
	problems := c.shapes(read, written)
	switch {
	case len(problems) > 0 && writer.Properties[name] == nil && written.form == anything:
		return fault.Problem("only the reader declares it, and the writer may put any value there, since its additionalProperties is not false")
	case len(problems) > 0 && declared == nil && read.form == nothing:
		return fault.Problem("only the writer declares it, and the reader's additionalProperties is false")
	case declared != nil && declared.Default == nil && slices.Contains(reader.Required, name) && !slices.Contains(writer.Required, name):
		return problems.And(fault.Problem("the reader requires it and has no default, and the writer may leave it out"))
	}
	return problems
}

func (c *comparison) dependencies(reader, writer shape) (problems fault.Problems) {
	readNames, readSchemas := reader.dependencies()
	writtenNames, writtenSchemas := writer.dependencies()
	for _, name := range slices.Sorted(maps.Keys(readNames)) {
		for _, needed := range readNames[name] {
			if c.Step() && !slices.Contains(writtenNames[name], needed) {
				problems = problems.And(fault.Problem("only the reader requires %s beside it", fault.Quote(needed)).InField(name))
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(readSchemas)) {
		if len(c.shapes(shapeOf(readSchemas[name]), shapeOf(writtenSchemas[name]))) > 0 {
			problems = problems.And(fault.Problem("the reader's dependent schema allows less than the writer's").InField(name))
		}
	}
	return problems
}

func (c *comparison) arrays(reader, writer shape) (problems fault.Problems) {
	readFirst, readRest := reader.tuple()
	writtenFirst, writtenRest := writer.tuple()
	item := func(first []*library.Schema, rest shape, i int) shape {
		if i < len(first) {
			return shapeOf(first[i])
		}
		return rest
	}
	for i := range max(len(readFirst), len(writtenFirst)) {
		problems = problems.And(c.shapes(item(readFirst, readRest, i), item(writtenFirst, writtenRest, i)).InItems())
	}
	if reader.UniqueItems && !writer.UniqueItems {
		problems = problems.And(fault.Problem("only the reader has uniqueItems"))
	}
	return problems.And(c.shapes(readRest, writtenRest).InItems()).
		And(tightened("maxContains", ratio(reader.MaxContains), ratio(writer.MaxContains), upper)).
		And(tightened("minContains", ratio(reader.MinContains), ratio(writer.MinContains), lower)).
		And(tightened("maxItems", ratio(reader.MaxItems), ratio(writer.MaxItems), upper)).
		And(tightened("minItems", ratio(reader.MinItems), ratio(writer.MinItems), lower))
}

func (c *comparison) enums(reader, writer shape) (problems fault.Problems) {
	spell := func(value any) string {
		text, _ := json.Marshal(value) // It came from JSON.
		return string(text)
	}
	known := map[string]bool{}
	for _, value := range reader.values() {
		known[spell(value)] = c.Step()
	}
	for _, value := range writer.values() {
		if c.Step() && !known[spell(value)] {
			problems = problems.And(fault.Problem("the reader's enum lacks %s", fault.Shorten(spell(value))))
		}
	}
	return problems
}

func compareStrings(reader, writer shape) (problems fault.Problems) {
	if reader.Pattern != nil && (writer.Pattern == nil || writer.Pattern.String() != reader.Pattern.String()) {
		problems = fault.Problem("the reader has a pattern that the writer does not")
	}
	return problems.
		And(tightened("maxLength", ratio(reader.MaxLength), ratio(writer.MaxLength), upper)).
		And(tightened("minLength", ratio(reader.MinLength), ratio(writer.MinLength), lower))
}

func compareNumbers(reader, writer shape) (problems fault.Problems) {
	if reader.MultipleOf != nil && (writer.MultipleOf == nil || !new(big.Rat).Quo(writer.MultipleOf, reader.MultipleOf).IsInt()) {
		problems = fault.Problem("the reader's multipleOf does not follow from the writer's")
	}
	return problems.
		And(tightened("maximum", reader.Maximum, writer.Maximum, upper)).
		And(tightened("minimum", reader.Minimum, writer.Minimum, lower)).
		And(tightened("exclusiveMaximum", reader.ExclusiveMaximum, writer.ExclusiveMaximum, upper)).
		And(tightened("exclusiveMinimum", reader.ExclusiveMinimum, writer.ExclusiveMinimum, lower))
}

// bound is how a looser limit compares with a tighter one.
type bound int

const (
	upper bound = 1
	lower bound = -1
)

func tightened(keyword string, reader, writer *big.Rat, kind bound) fault.Problems {
	switch {
	case reader == nil:
	case writer == nil:
		return fault.Problem("only the reader has %s", keyword)
	case writer.Cmp(reader) == int(kind):
		return fault.Problem("the reader's %s is tighter than the writer's", keyword)
	}
	return nil
}

func ratio(limit *int) *big.Rat {
	if limit == nil {
		return nil
	}
	return big.NewRat(int64(*limit), 1)
}
