package main

import (
	"fmt"
	"io"
	"text/tabwriter"
)

// unit is how a figure is printed.
type unit struct {
	name     string
	decimals int
}

var (
	mibPerSecond      = unit{" MiB/s", 0}
	milliseconds      = unit{" ms", 2}
	perSecond         = unit{"/s", 2}
	microseconds      = unit{" µs", 2}
	percent           = unit{"%", 0}
	wholeMilliseconds = unit{" ms", 0}
	wholePerSecond    = unit{"/s", 0}
	finePercent       = unit{"%", 2}
	byteCount         = unit{" B", 0}
	cpuSeconds        = unit{" s", 2}
	count             = unit{"", 0}
	kibibytes         = unit{" KiB", 0}
	mebibytes         = unit{" MiB", 1}
)

func (u unit) format(value float64) string { return figure(value, u.decimals) + u.name }

// limit is what a figure is held against.
type limit struct {
	value   float64
	isFloor bool
	basis   string
	// unproven means that the run was too small to say anything about the goal.
	unproven bool
}

func atLeast(value float64, basis string) limit {
	return limit{value: value, isFloor: true, basis: basis}
}

func atMost(value float64, basis string) limit { return limit{value: value, basis: basis} }

func (l limit) provided(largeEnough bool) limit {
	l.unproven = !largeEnough
	return l
}

// sheet is what one suite prints: figures, then notes.
type sheet struct{ rows, notes []string }

func (s *sheet) add(name string, value float64, u unit) {
	s.rows = append(s.rows, fmt.Sprintf("%s\t%s\t\t\t\t", name, u.format(value)))
}

func (s *sheet) judge(name string, value float64, u unit, l limit) {
	sign, met := "<=", value <= l.value
	if l.isFloor {
		sign, met = ">=", value >= l.value
	}
	ratio := "-"
	if l.value != 0 {
		ratio = figure(value/l.value, 2)
	}
	s.rows = append(s.rows, fmt.Sprintf("%s\t%s\t%s %s\t%s\t%s\t%s",
		name, u.format(value), sign, u.format(l.value), ratio, verdict(!l.unproven, met), l.basis))
}

// note adds a line below the figures. Tabs in it make columns.
func (s *sheet) note(format string, args ...any) {
	s.notes = append(s.notes, fmt.Sprintf(format, args...))
}

func (s *sheet) print(out io.Writer, title string) error {
	w := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintf(w, "\n== %s\tmeasured\tlimit\tratio\tverdict\tthe limit is\n", title)
	for _, row := range s.rows {
		fmt.Fprintln(w, row)
	}
	fmt.Fprintln(w)
	for _, note := range s.notes {
		fmt.Fprintln(w, note)
	}
	return w.Flush()
}
