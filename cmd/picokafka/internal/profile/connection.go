package profile

import (
	"cmp"
	"crypto/x509"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/client"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/endpoint"
)

// TokenVariable is that of --token. This package reads it, and not kong, to tell an empty variable from an empty flag.
const TokenVariable = "PICO_TOKEN"

const adminTokenVariable = "PICO_ADMIN_TOKEN"

// Flags are those of every verb that talks to a stream listener.
type Flags struct {
	Given    Profile       `embed:""`
	Token    *string       `group:"Connection" env:"-" placeholder:"TOKEN" help:"By default the one that auth login stored. An empty one sends none ($$PICO_TOKEN)."`
	Profile  string        `group:"Connection" placeholder:"NAME" completes:"profile" help:"Take the flags above from this profile, and not from the default one."`
	RetryFor time.Duration `group:"Connection" default:"1m" help:"How long to retry a request while its node is away."`
}

// AdminFlags are those of Flags that an admin listener has a use for.
type AdminFlags struct {
	Token         *string `env:"-" placeholder:"TOKEN" help:"By default the one that auth login stored ($$PICO_ADMIN_TOKEN, $$PICO_TOKEN)."`
	CACertificate string  `name:"ca-certificate" placeholder:"PATH" completes:"file" help:"A PEM file of authorities to trust besides the system's."`
	Profile       string  `placeholder:"NAME" completes:"profile" help:"Take the token and the authorities from this profile, and not from the default one."`
}

// Connection is what the flags, the variables and the files come to.
type Connection struct {
	Profile  // With its defaults.
	Token    *endpoint.Token
	Roots    *x509.CertPool
	RetryFor time.Duration
}

// Resolve reads the files, and connects to nothing.
func (f Flags) Resolve() (Connection, error) {
	if f.RetryFor < 0 {
		return Connection{}, errors.New("--retry-for must not be negative")
	}
	c, err := f.resolve(TokenVariable)
	if err != nil {
		return Connection{}, err
	}
	return c, c.check()
}

// Resolve is that of Flags. Only the token and the roots concern an admin listener.
func (f AdminFlags) Resolve() (Connection, error) {
	return Flags{Given: Profile{CACertificate: f.CACertificate}, Token: f.Token, Profile: f.Profile}.resolve(adminTokenVariable, TokenVariable)
}

func (f Flags) resolve(tokenVariables ...string) (Connection, error) {
	name, saved, err := Choose(f.Profile)
	if err != nil {
		return Connection{}, err
	}
	c := Connection{Profile: f.Given.over(saved).withDefaults(), RetryFor: f.RetryFor}
	if c.Token, err = findToken(f.Token, tokenVariables, name); err != nil {
		return Connection{}, err
	}
	c.Roots, err = endpoint.LoadRoots(c.CACertificate)
	return c, err
}

// Choose returns the profile that --profile names, or else the default one, and the name of its token.
func Choose(given string) (name string, _ Profile, _ error) {
	saved, err := load()
	if err != nil {
		return "", Profile{}, err
	}
	if name = cmp.Or(given, saved.Default); name == "" {
		return unnamed, Profile{}, nil
	}
	chosen, err := saved.profile(name)
	return name, chosen, err
}

// findToken stops at an empty flag: a script whose own variable is not set must not act with the stored token.
func findToken(flag *string, variables []string, profile string) (*endpoint.Token, error) {
	if flag != nil {
		if *flag == "" {
			return nil, nil
		}
		return endpoint.ParseToken(*flag, "--token")
	}
	for _, variable := range variables {
		if wire := os.Getenv(variable); strings.TrimSpace(wire) != "" {
			return endpoint.ParseToken(wire, variable)
		}
	}
	return storedToken(profile)
}

// Client returns a new client. onRetry may be nil.
func (f Flags) Client(onRetry func(error)) (*client.Client, error) {
	c, err := f.Resolve()
	if err != nil {
		return nil, err
	}
	return c.Client(onRetry)
}

// Client returns a new client. onRetry may be nil.
func (c Connection) Client(onRetry func(error)) (*client.Client, error) {
	if c.Protocol == Kafka {
		return nil, errors.New("only bench speaks Kafka: give --protocol pico or ds, which reach the same records")
	}
	config := c.config()
	config.Token, config.Roots, config.RetryFor, config.OnRetry = c.Token, c.Roots, c.RetryFor, onRetry
	return client.New(config)
}
