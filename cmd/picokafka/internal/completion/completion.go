// Package completion completes command lines in bash, zsh and fish.
//
// Invariants:
//   - The shells' scripts hold no verb or flag. They ask the binary, which reads its own grammar.
//   - A candidate is one printable line, and the script quotes it for its shell.
//   - Completing changes nothing, waits at most lookupTimeout for a node, and never prints an error.
package completion

import (
	"context"
	"embed"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/admin"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/profile"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/report"
)

// Query is the first argument with which a script asks. The words after the program's name follow, up to the cursor.
const Query = "__complete"

const (
	lookupTimeout = 2 * time.Second
	maxStreams    = 500
	// files is the whole answer where the shell should complete a file's name.
	files = ":files"
)

//go:embed scripts
var scripts embed.FS

// Command is picokafka completion, as a grammar for kong.
type Command struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

// Help is the long part of --help.
func (*Command) Help() string {
	return `It completes verbs, flags, profiles and the names of streams. Examples, for the shell's start-up file:

    source <(picokafka completion bash)
    source <(picokafka completion zsh)
    picokafka completion fish | source`
}

// Execute prints the shell's script.
func (c *Command) Execute(_ context.Context, console report.Console) error {
	script, err := scripts.ReadFile("scripts/picokafka." + c.Shell)
	if err == nil {
		_, err = console.Out.Write(script)
	}
	return err
}

// Answer prints the candidates for the last of words.
func Answer(ctx context.Context, grammar *kong.Node, words []string, console report.Console) {
	if len(words) == 0 {
		return
	}
	line := &partialLine{node: grammar, given: map[string]string{}}
	for _, word := range profile.Hoist(words[:len(words)-1]) {
		line.add(word)
	}
	typed, flagPart := words[len(words)-1], ""
	if name, value, found := strings.Cut(typed, "="); found && line.pending == nil && line.flag(name) != nil {
		line.pending, flagPart, typed = line.flag(name), name+"=", value
	}
	for _, candidate := range line.candidates(ctx, typed) {
		if candidate == files {
			fmt.Fprintln(console.Out, files)
		} else if strings.HasPrefix(candidate, typed) && report.Printable(candidate) == candidate {
			fmt.Fprintln(console.Out, flagPart+candidate)
		}
	}
}

// partialLine is what the words before the cursor come to.
type partialLine struct {
	node      *kong.Node
	arguments int
	pending   *kong.Flag // The flag whose value comes next.
	given     map[string]string
}

func (l *partialLine) add(word string) {
	name, value, hasValue := strings.Cut(word, "=")
	switch flag := l.flag(name); {
	case l.pending != nil:
		l.given[l.pending.Name], l.pending = word, nil
	case flag != nil && (hasValue || flag.IsBool()):
		l.given[flag.Name] = value
	case flag != nil:
		l.pending = flag
	default:
		if i := slices.IndexFunc(l.node.Children, func(child *kong.Node) bool { return child.Name == word }); i >= 0 {
			l.node = l.node.Children[i]
		} else if word == "-" || !strings.HasPrefix(word, "-") {
			l.arguments++
		}
	}
}

func (l *partialLine) flags() []*kong.Flag { return slices.Concat(l.node.AllFlags(true)...) }

// flag knows the connection flags before the verb too.
func (l *partialLine) flag(word string) *kong.Flag {
	flags := l.flags()
	for _, verb := range l.node.Children {
		flags = append(flags, slices.DeleteFunc(slices.Clone(verb.Flags), func(f *kong.Flag) bool { return !profile.IsFlag("--" + f.Name) })...)
	}
	for _, flag := range flags {
		if word == "--"+flag.Name || flag.Short != 0 && word == "-"+string(flag.Short) {
			return flag
		}
	}
	return nil
}

func (l *partialLine) candidates(ctx context.Context, typed string) (all []string) {
	switch {
	case l.pending != nil:
		return l.values(ctx, l.pending.Value, typed)
	case strings.HasPrefix(typed, "-"):
		for _, flag := range l.flags() {
			all = append(all, "--"+flag.Name)
		}
	case l.arguments < len(l.node.Positional):
		return l.values(ctx, l.node.Positional[l.arguments], typed)
	default:
		for _, child := range l.node.Children {
			all = append(all, child.Name)
		}
	}
	return all
}

// values goes by a value's enum, or its completes tag.
func (l *partialLine) values(ctx context.Context, value *kong.Value, typed string) []string {
	switch value.Tag.Get("completes") {
	case "file":
		return []string{files}
	case "protocol":
		return profile.Protocols
	case "profile":
		names, _ := profile.Names()
		return names
	case "stream":
		return l.streams(ctx, typed)
	}
	if value.Enum == "" {
		return admin.Choices(value.Tag.Get("completes"))
	}
	return value.EnumSlice()
}
