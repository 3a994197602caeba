// Command picokafka is a Kafka-compatible broker whose topics are also URLs.
// This package is the serve command. Each family of client verbs is a package
// under internal/, and a field of commandLine.
//
// Invariants:
//   - Every flag of serve has a PICO_* variable, and the flag wins.
//   - Flags are checked before anything is created or bound.
//   - A failure is one line on standard error, and exit status 1.
package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/admin"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/report"
	"github.com/picokafka/picokafka/storage/vfs"
)

type commandLine struct {
	Serve serveFlags    `cmd:"" help:"Run a node. With no flags it keeps its data under the current directory."`
	Admin admin.Command `cmd:"" help:"Inspect and manage a running cluster."`
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once, which loses nothing acknowledged.
	context.AfterFunc(ctx, stop)
	if err := run(ctx, os.Args[1:], os.Stdout, os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, "picokafka:", report.Printable(err.Error()))
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	var line commandLine
	parsed, err := line.parse(args)
	if err != nil {
		return err
	}
	switch verb := parsed.Selected().Target.Addr().Interface().(type) {
	case admin.Verb:
		return line.Admin.Execute(ctx, verb, stdout, stderr)
	default:
		return serve(ctx, &line.Serve, stderr)
	}
}

func serve(ctx context.Context, flags *serveFlags, stderr io.Writer) error {
	if err := flags.check(); err != nil {
		return err
	}
	n, err := startNode(ctx, flags, vfs.OS{}, slog.New(slog.NewTextHandler(stderr, nil)))
	if err != nil {
		if ctx.Err() != nil {
			return nil // Asked to stop while starting.
		}
		return err
	}
	return n.serve(ctx)
}

func newParser(line *commandLine) (*kong.Kong, error) {
	return kong.New(line,
		kong.Name("picokafka"),
		kong.Description("A Kafka-compatible broker whose topics are also URLs."),
		kong.DefaultEnvars("PICO"),
		kong.WithHyphenPrefixedParameters(true), // A bucket's id is often negative.
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
	)
}

func (line *commandLine) parse(args []string) (*kong.Context, error) {
	parser, err := newParser(line)
	if err != nil {
		return nil, err
	}
	if len(args) == 0 {
		args = []string{"--help"}
	}
	return parser.Parse(args)
}
