// Command picokafka is a Kafka-compatible broker whose topics are also URLs.
// This package is serve, check and restore. Each family of client verbs is a package
// under internal/, and a field of commandLine.
//
// Invariants:
//   - Every flag of serve has a PICO_* variable, and the flag wins.
//   - Flags are checked before anything is created or bound.
//   - A failure is one line on standard error, and exit status 1. Damage that check finds is 2.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/admin"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/auth"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/bench"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/completion"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/profile"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/report"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/streams"
)

type commandLine struct {
	Serve serveFlags    `cmd:"" help:"Run a node. With no flags it keeps its data under the current directory."`
	Admin admin.Command `cmd:"" help:"Inspect and manage a running cluster."`

	Check   checkCommand   `cmd:"" help:"Verify the metadata against the bucket, and every checksum. It changes nothing."`
	Restore restoreCommand `cmd:"" help:"Make the bucket and the WAL agree with a database from a backup."`

	Streams streams.Commands `embed:""`

	Bench      bench.Command      `cmd:"" help:"Measure a running cluster over pico, Durable Streams or Kafka."`
	Auth       auth.Command       `cmd:"" help:"Store, check and make tokens."`
	Config     profile.Command    `cmd:"" help:"Save connection flags as profiles."`
	Completion completion.Command `cmd:"" help:"Print the script with which a shell completes these commands."`

	Version kong.VersionFlag `env:"-" help:"Print the version."`
}

const description = `A Kafka-compatible broker whose topics are also URLs. Examples:

    picokafka serve
    picokafka create /greetings
    echo hello | picokafka append /greetings
    picokafka read /greetings`

// Help is the long part of --help.
func (*serveFlags) Help() string {
	return `Examples:

    picokafka serve --default-partitions 4
    picokafka serve --node-id 2 --meta-url postgres://pico@db/pico --storage s3://pico-data`
}

// storageVerb opens a cluster's stores itself, and calls no node.
type storageVerb interface {
	run(ctx context.Context, console report.Console) error
}

// clientVerb is any other verb but serve and those of admin.
type clientVerb interface {
	Execute(ctx context.Context, console report.Console) error
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once, which loses nothing acknowledged.
	context.AfterFunc(ctx, stop)
	if err := run(ctx, os.Args[1:], report.Console{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}); err != nil {
		fmt.Fprintln(os.Stderr, "picokafka:", report.Printable(report.WithoutTokens(err.Error())))
		os.Exit(exitStatus(err))
	}
}

func run(ctx context.Context, args []string, console report.Console) error {
	var line commandLine
	if len(args) > 0 && args[0] == completion.Query {
		parser, err := newParser(&line)
		if err == nil {
			completion.Answer(ctx, parser.Model.Node, args[1:], console)
		}
		return err
	}
	parsed, err := line.parse(args)
	if err != nil {
		return err
	}
	switch verb := parsed.Selected().Target.Addr().Interface().(type) {
	case admin.Verb:
		return line.Admin.Execute(ctx, verb, console.Out, console.Err)
	case storageVerb:
		return verb.run(ctx, console)
	case clientVerb:
		return verb.Execute(ctx, console)
	default:
		return serve(ctx, &line.Serve, console.Err)
	}
}

func newParser(line *commandLine) (*kong.Kong, error) {
	return kong.New(line,
		kong.Name("picokafka"),
		kong.Description(description),
		kong.Vars{"version": version()},
		kong.DefaultEnvars("PICO"),
		kong.WithHyphenPrefixedParameters(true), // A bucket's id is often negative.
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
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
	return parser.Parse(profile.Hoist(args))
}
