package main

import (
	"flag"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

var rewriteReference = flag.Bool("update", false, "rewrite the tables of flags in docs/configuration.md")

const referencePath = "../../docs/configuration.md"

var (
	// referenceTable is the lines between two comments, the first of which names a group of flags.
	referenceTable = regexp.MustCompile(`(?s)<!-- flags: (\w+) -->\n.*?<!-- end -->`)
	// literalInHelp is what a terminal shows bare, and Markdown as code.
	literalInHelp = regexp.MustCompile(`--[a-z-]+|\b(sqlite:|\w+://|group\.protocol=)[\w:@/]*|\B/[\w/]*|\*`)
)

func flagsOfServe(t *testing.T) []*kong.Flag {
	t.Helper()
	parser, err := newParser(&commandLine{})
	if err != nil {
		t.Fatal(err)
	}
	return parser.Model.Children[0].Flags
}

func variableOf(f *kong.Flag) string {
	return "PICO_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
}

func referenceRow(f *kong.Flag) string {
	usage, standard := f.Name, ""
	if f.Tag.Negatable != "" {
		usage = "[no-]" + usage
	}
	if f.PlaceHolder != "" {
		usage += " " + f.PlaceHolder
	}
	if f.HasDefault {
		standard = "`" + f.Default + "`"
	}
	return fmt.Sprintf("| `--%s` | `%s` | %s | %s |\n", usage, variableOf(f), standard, literalInHelp.ReplaceAllString(f.Help, "`$0`"))
}

func TestTheFlagReferenceIsCurrent(t *testing.T) {
	rows := map[string]string{}
	for _, f := range flagsOfServe(t) {
		rows[f.Tag.Group] += referenceRow(f)
	}
	stored, err := os.ReadFile(referencePath)
	if err != nil {
		t.Fatal(err)
	}
	current := referenceTable.ReplaceAllStringFunc(string(stored), func(table string) string {
		group := referenceTable.FindStringSubmatch(table)[1]
		if rows[group] == "" {
			t.Errorf("the table for %s has no flags, or is there twice", group)
		}
		defer delete(rows, group)
		return fmt.Sprintf("<!-- flags: %s -->\n\n| Flag | Variable | Default | Meaning |\n| --- | --- | --- | --- |\n%s\n<!-- end -->", group, rows[group])
	})
	for group := range rows {
		t.Errorf("docs/configuration.md needs the lines <!-- flags: %s --> and <!-- end -->", group)
	}
	if *rewriteReference {
		if err := os.WriteFile(referencePath, []byte(current), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if current != string(stored) {
		t.Error("docs/configuration.md is stale: run make docs")
	}
}

// twoValues returns two that parse, of which the first is not the default.
func twoValues(f *kong.Flag) (first, second string) {
	switch {
	case f.IsBool() && f.Default == "true":
		return "false", "true"
	case f.IsBool():
		return "true", "false"
	case f.Enum != "":
		for _, choice := range f.EnumSlice() {
			if choice != f.Default {
				return choice, f.Default
			}
		}
	case f.Name == "cors-origins":
		return "http://a.invalid", "http://b.invalid"
	case f.Name == "allowed-hosts":
		return "a.invalid", "b.invalid"
	}
	return "71", "72"
}

func TestEveryFlagHasAVariableAndWinsOverIt(t *testing.T) {
	for _, f := range flagsOfServe(t) {
		t.Run(f.Name, func(t *testing.T) {
			parsed := func(args ...string) serveFlags {
				var line commandLine
				if _, err := line.parse(append([]string{"serve"}, args...)); err != nil {
					t.Fatal(err)
				}
				return line.Serve
			}
			first, second := twoValues(f)
			byFirst, bySecond := parsed("--"+f.Name+"="+first), parsed("--"+f.Name+"="+second)
			if reflect.DeepEqual(byFirst, parsed()) {
				t.Fatalf("the value %s changes nothing", first)
			}
			t.Setenv(variableOf(f), first)
			if got := parsed(); !reflect.DeepEqual(got, byFirst) {
				t.Errorf("with the variable: got %+v, want %+v", got, byFirst)
			}
			if got := parsed("--" + f.Name + "=" + second); !reflect.DeepEqual(got, bySecond) {
				t.Errorf("with both: got %+v, want %+v", got, bySecond)
			}
		})
	}
}
