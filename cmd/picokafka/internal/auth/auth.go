// Package auth holds the verbs of picokafka auth, which store, check and make tokens.
//
// Invariants:
//   - Only bootstrap prints a token, and only the one that it has just made.
//   - Only status talks to a node.
//   - A token that is typed on a terminal is not shown, and the terminal is left as it was found.
package auth

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/endpoint"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/profile"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/report"
)

// Command is picokafka auth, as a grammar for kong.
type Command struct {
	Login     loginVerb     `cmd:"" help:"Store a token for the other verbs."`
	Logout    logoutVerb    `cmd:"" help:"Remove the stored token."`
	Status    statusVerb    `cmd:"" help:"Ask a node whether it accepts the token."`
	Bootstrap bootstrapVerb `cmd:"" help:"Make a cluster's first token."`
}

// Help is the long part of --help.
func (*Command) Help() string {
	return `--token wins over PICO_TOKEN, and that over the stored token. Examples:

    picokafka auth bootstrap --file root.token
    picokafka auth login
    picokafka auth status`
}

type loginVerb struct {
	Token   *string `env:"-" placeholder:"TOKEN" help:"By default it is read from standard input, which keeps it out of the shell's history."`
	Profile string  `placeholder:"NAME" completes:"profile" help:"Store it for this profile, and not for the default one."`
}

func (loginVerb) Help() string {
	return `It goes to credentials.toml, beside the profiles. No node is asked. Examples:

    picokafka auth login
    cat app.token | picokafka auth login --profile staging`
}

func (v loginVerb) Execute(ctx context.Context, console report.Console) error {
	name, _, err := profile.Choose(v.Profile)
	if err != nil {
		return err
	}
	token, err := v.token(ctx, console)
	if err != nil {
		return err
	}
	file, err := profile.StoreToken(name, token)
	if err != nil {
		return err
	}
	fmt.Fprintln(console.Err, "stored", report.Field("id", token.ID), report.Field("profile", name), report.Field("file", file))
	if os.Getenv(profile.TokenVariable) != "" {
		fmt.Fprintln(console.Err, profile.TokenVariable, "is set, and wins over the stored token")
	}
	return nil
}

func (v loginVerb) token(ctx context.Context, console report.Console) (*endpoint.Token, error) {
	if v.Token != nil {
		return endpoint.ParseToken(*v.Token, "--token")
	}
	wire, err := readSecret(ctx, console)
	if err != nil {
		return nil, err
	}
	return endpoint.ParseToken(wire, "standard input")
}

type logoutVerb struct {
	Profile string `placeholder:"NAME" completes:"profile" help:"Remove that of this profile, and not of the default one."`
}

func (logoutVerb) Help() string {
	return `The token stays valid until admin tokens revoke ends it. Example:

    picokafka auth logout --profile staging`
}

func (v logoutVerb) Execute(_ context.Context, console report.Console) (err error) {
	name := v.Profile // It need not exist any more.
	if name == "" {
		if name, _, err = profile.Choose(""); err != nil {
			return err
		}
	}
	removed, err := profile.DropToken(name)
	if err == nil {
		fmt.Fprintf(console.Err, "removed=%t %s\n", removed, report.Field("profile", name))
	}
	return err
}

type statusVerb struct {
	Connection profile.Flags `embed:""`
}

func (statusVerb) Help() string {
	return `It fails if there is no token, or the stream listener does not accept it. admin whoami asks the admin listener. Example:

    picokafka auth status`
}

func (v statusVerb) Execute(ctx context.Context, console report.Console) error {
	c, err := v.Connection.Client(nil)
	if err != nil {
		return err
	}
	defer c.Close()
	if c.Token == nil {
		return errors.New("there is no token: give --token or PICO_TOKEN, or store one with picokafka auth login")
	}
	if err := c.CheckToken(ctx); err != nil {
		return err
	}
	_, err = fmt.Fprintln(console.Out, "accepted=true", report.Field("id", c.Token.ID), report.Field("source", c.Token.Source))
	return err
}
