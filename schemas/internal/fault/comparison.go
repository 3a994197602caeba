package fault

import "slices"

const (
	maxProblems        = 20
	maxComparisons     = 1_000_000
	maxComparisonDepth = 1000
)

// Problems are the reasons why one schema cannot read what another wrote.
// Its methods change neither the receiver nor their arguments, so lists can be shared.
type Problems []Violation

// Problem returns a list of one.
func Problem(format string, args ...any) Problems { return Problems{*New(format, args...)} }

// And joins two lists, and keeps the first maxProblems.
func (p Problems) And(more Problems) Problems {
	return append(slices.Clip(p), more[:min(len(more), maxProblems-len(p))]...)
}

// InField puts every problem inside a field.
func (p Problems) InField(name string) Problems {
	return p.each(func(v *Violation) *Violation { return v.InField(name) })
}

// InItems puts every problem inside the items of an array or the values of a map.
func (p Problems) InItems() Problems {
	return p.each(func(v *Violation) *Violation { return v.in("[]") })
}

func (p Problems) each(change func(*Violation) *Violation) Problems {
	changed := append(Problems(nil), p...)
	for i := range changed {
		changed[i] = *change(&changed[i])
	}
	return changed
}

// Comparison remembers the pairs of types already compared, so that recursive
// schemas end and shared types are compared once, and bounds the work.
type Comparison[Type comparable] struct {
	seen         map[[2]Type]Problems
	steps, depth int
}

// Visit returns what compare finds for a pair. A pair that is met again while
// it is being compared has no problems: the outer visit reports them.
func (c *Comparison[Type]) Visit(reader, writer Type, compare func() Problems) Problems {
	if c.depth >= maxComparisonDepth {
		c.steps = maxComparisons
	}
	if !c.Step() {
		return nil
	}
	pair := [2]Type{reader, writer}
	if problems, ok := c.seen[pair]; ok {
		return problems
	}
	if c.seen == nil {
		c.seen = map[[2]Type]Problems{}
	}
	c.seen[pair] = nil
	c.depth++
	problems := compare()
	c.depth--
	c.seen[pair] = problems
	return problems
}

// Step counts a unit of work, and reports whether there is budget for it.
func (c *Comparison[Type]) Step() bool {
	c.steps++
	return c.steps <= maxComparisons
}

// Result returns the problems found, or a refusal if the comparison was cut short.
func (c *Comparison[Type]) Result(found Problems) Problems {
	if c.steps > maxComparisons {
		return Problem("the schemas are too complex to compare in %d steps and %d levels", maxComparisons, maxComparisonDepth)
	}
	return found
}
