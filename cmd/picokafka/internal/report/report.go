// Package report prints what a verb has found, for a person or for a program.
//
// Invariants:
//   - Data goes to standard output, and notes to standard error.
//   - With JSON, a verb prints one value. Without, it prints key=value lines.
//   - Text from a node is quoted wherever it could end a line, pass for another
//     field or act on a terminal.
package report

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
)

// Printer is for one run of one verb. Nothing is complete until Close.
type Printer struct {
	data     *bufio.Writer
	notes    io.Writer
	asJSON   bool
	sections int
}

// NewPrinter returns a Printer that has printed nothing yet.
func NewPrinter(stdout, stderr io.Writer, asJSON bool) *Printer {
	return &Printer{data: bufio.NewWriter(stdout), notes: stderr, asJSON: asJSON}
}

// Notef tells the person something that is not data.
func (p *Printer) Notef(format string, args ...any) {
	fmt.Fprintln(p.notes, Printable(fmt.Sprintf(format, args...)))
}

// Object prints a verb's whole result, a field to a line.
func (p *Printer) Object(object json.RawMessage) error {
	if p.asJSON {
		fmt.Fprintf(p.data, "%s\n", object)
		return nil
	}
	return p.printFields(object, "\n")
}

// Word prints a verb's whole result as it is, for a script to capture. It is not for JSON.
func (p *Printer) Word(text string) { fmt.Fprintln(p.data, Quote(text)) }

// Section is Object for one part of a result, which JSON has under name.
// Lines leave out the members in tooLong.
func (p *Printer) Section(name string, object json.RawMessage, tooLong ...string) error {
	if p.asJSON {
		p.beginSection(name)
		fmt.Fprintf(p.data, "%s", object)
		return nil
	}
	return p.printFields(object, "\n", tooLong...)
}

// List prints objects as they come, each on one line. JSON has them under name.
func (p *Printer) List(name string, objects iter.Seq2[json.RawMessage, error]) error {
	if !p.asJSON {
		for object, err := range objects {
			if err == nil {
				err = p.printFields(object, " ")
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	p.beginSection(name)
	fmt.Fprint(p.data, "[")
	separator := ""
	for object, err := range objects {
		if err != nil {
			return err
		}
		fmt.Fprintf(p.data, "%s%s", separator, object)
		separator = ","
	}
	fmt.Fprint(p.data, "]")
	return nil
}

func (p *Printer) beginSection(name string) {
	opening := ","
	if p.sections == 0 {
		opening = "{"
	}
	p.sections++
	fmt.Fprintf(p.data, "%s%q:", opening, name)
}

func (p *Printer) printFields(object json.RawMessage, separator string, without ...string) error {
	members, err := membersOf(object)
	if err != nil {
		return err
	}
	var fields []string
	for _, m := range members {
		if !slices.Contains(without, m.name) {
			if fields, err = appendFields(fields, m.name, m.value); err != nil {
				return err
			}
		}
	}
	fmt.Fprintln(p.data, strings.Join(fields, separator))
	return nil
}

// Close ends the result, and returns any error from writing it.
func (p *Printer) Close() error {
	if p.sections > 0 {
		fmt.Fprintln(p.data, "}")
	}
	return p.data.Flush()
}
