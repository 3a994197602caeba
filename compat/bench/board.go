package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"text/tabwriter"
)

// goalRoundsOfTable is how many rounds a verdict on the table takes.
const goalRoundsOfTable = 5

// measure is one thing that is measured in each round, of one target.
type measure struct{ what, target string }

// board holds each measure's value in each round.
type board map[measure][]float64

func (b board) put(what, target string, value float64) {
	b[measure{what, target}] = append(b[measure{what, target}], value)
}

// contest is a row of the table: a measure of picokafka, divided round by round by
// another. With no other it is held against the goal itself. A goal of 0 is none.
type contest struct {
	name    string
	what    string
	unit    unit
	against measure
	goal    float64
	isCost  bool // Less is better.
}

// standing is how a contest went.
type standing struct {
	contest
	ours, theirs        float64 // Medians.
	result, least, most float64 // Of the rounds' ratios.
	rounds              int
}

func (b board) standings(contests []contest) (all []standing) {
	middle := func(values []float64) float64 { return median(values, func(v float64) float64 { return v }) }
	for _, c := range contests {
		ours, theirs := b[measure{c.what, targetPico}], b[c.against]
		if len(ours) == 0 || c.against != (measure{}) && len(theirs) != len(ours) {
			continue
		}
		results := slices.Clone(ours)
		for round, other := range theirs {
			results[round] /= other
		}
		all = append(all, standing{c, middle(ours), middle(theirs), middle(results), slices.Min(results), slices.Max(results), len(ours)})
	}
	return all
}

// margin is above 1 by as much as the goal was beaten.
func (s standing) margin() float64 {
	if s.isCost {
		return s.goal / s.result
	}
	return s.result / s.goal
}

func (s standing) format(value float64) string {
	if math.IsNaN(s.theirs) {
		return s.unit.format(value)
	}
	return figure(value, 2) + "x"
}

func printStandings(out io.Writer, title string, all []standing, fullSize bool) error {
	w := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintf(w, "\n== %s\tpicokafka\tagainst\tmedian\trange\tgoal\tverdict\n", title)
	for _, s := range all {
		against, goal, outcome := "", "", ""
		if !math.IsNaN(s.theirs) {
			against = s.unit.format(s.theirs)
		}
		if s.goal != 0 {
			goal = map[bool]string{true: "<= ", false: ">= "}[s.isCost] + s.format(s.goal)
			outcome = verdict(fullSize && s.rounds >= goalRoundsOfTable, s.margin() >= 1)
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s to %s\t%s\t%s\n", s.name, s.unit.format(s.ours), against, s.format(s.result), s.format(s.least), s.format(s.most), goal, outcome)
	}
	return w.Flush()
}
