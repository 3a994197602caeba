package profile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/endpoint"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/report"
)

// Command is picokafka config, as a grammar for kong.
type Command struct {
	Set  setVerb  `cmd:"" help:"Save connection flags under a name."`
	Get  getVerb  `cmd:"" help:"Show a profile."`
	Ls   listVerb `cmd:"" help:"List the profiles."`
	Use  useVerb  `cmd:"" help:"Make a profile the default."`
	Rm   rmVerb   `cmd:"" help:"Remove a profile and its stored token."`
	Path pathVerb `cmd:"" help:"Print where profiles are kept."`
}

// Help is the long part of --help.
func (*Command) Help() string {
	return `A flag wins over its variable, and a variable over the profile. Examples:

    picokafka config set staging --endpoint http://node1:4437,http://node2:4437
    picokafka --profile staging ls
    picokafka config use staging`
}

var validName = regexp.MustCompile(`^[\pL\pN][\pL\pN._-]{0,63}$`)

type setVerb struct {
	Name  string  `arg:"" completes:"profile" help:"The profile. If it exists, it keeps what is not given."`
	Given Profile `embed:""`
}

func (setVerb) Help() string {
	return `A profile's token is stored by auth login. Example:

    picokafka config set staging --endpoint http://node1:4437 --http2`
}

func (v setVerb) Execute(context.Context, report.Console) (err error) {
	if !validName.MatchString(v.Name) {
		return fmt.Errorf("a profile's name is up to 64 letters and digits, with . _ or - between them, and %q is not", v.Name)
	}
	if v.Given == (Profile{}) {
		return errors.New("there is nothing to save: give --endpoint, --protocol, --http2 or --ca-certificate")
	}
	if authorities := v.Given.CACertificate; authorities != "" && authorities != none {
		if _, err := endpoint.LoadRoots(authorities); err != nil {
			return err
		}
		if v.Given.CACertificate, err = filepath.Abs(authorities); err != nil { // A profile works in any folder.
			return err
		}
	}
	return update(func(f *file) error {
		f.Profiles[v.Name] = v.Given.over(f.Profiles[v.Name])
		return f.Profiles[v.Name].withDefaults().check()
	})
}

type getVerb struct {
	Name string `arg:"" optional:"" completes:"profile" help:"The profile. By default, the default one."`
}

func (getVerb) Help() string {
	return `Example:

    picokafka config get staging`
}

func (v getVerb) Execute(_ context.Context, console report.Console) error {
	f, err := load()
	if err != nil {
		return err
	}
	name := cmp.Or(v.Name, f.Default)
	if name == "" {
		return errors.New("no profile is the default: name one")
	}
	if _, err := f.profile(name); err != nil {
		return err
	}
	return f.print(console, name)
}

func (f *file) print(console report.Console, name string) error {
	p := f.Profiles[name].withDefaults()
	fields := []string{report.Quote(name), report.Field("endpoint", p.Endpoint), report.Field("protocol", p.Protocol), "http2=" + strconv.FormatBool(*p.HTTP2)}
	if p.CACertificate != "" {
		fields = append(fields, report.Field("ca_certificate", p.CACertificate))
	}
	_, err := fmt.Fprintln(console.Out, strings.Join(fields, " "), "default="+strconv.FormatBool(name == f.Default))
	return err
}

type listVerb struct{}

func (listVerb) Help() string {
	return `Example:

    picokafka config ls`
}

func (listVerb) Execute(_ context.Context, console report.Console) error {
	f, err := load()
	if err != nil {
		return err
	}
	for _, name := range f.names() {
		if err := f.print(console, name); err != nil {
			return err
		}
	}
	return nil
}

type useVerb struct {
	Name string `arg:"" completes:"profile" help:"The profile."`
}

func (useVerb) Help() string {
	return `Example:

    picokafka config use staging`
}

func (v useVerb) Execute(context.Context, report.Console) error {
	return update(func(f *file) error {
		f.Default = v.Name
		_, err := f.profile(v.Name)
		return err
	})
}

type rmVerb struct {
	Name string `arg:"" completes:"profile" help:"The profile. If it was the default, there is none afterwards."`
}

func (rmVerb) Help() string {
	return `Example:

    picokafka config rm staging`
}

func (v rmVerb) Execute(context.Context, report.Console) error {
	return update(func(f *file) error {
		if _, err := f.profile(v.Name); err != nil {
			return err
		}
		delete(f.Profiles, v.Name)
		if f.Default == v.Name {
			f.Default = ""
		}
		_, err := DropToken(v.Name) // First, so that a later profile of this name cannot inherit it.
		return err
	})
}

type pathVerb struct{}

func (pathVerb) Help() string {
	return `PICO_CONFIG names another file. Example:

    picokafka config path`
}

func (pathVerb) Execute(_ context.Context, console report.Console) error {
	name, err := path()
	if err == nil {
		_, err = fmt.Fprintln(console.Out, name)
	}
	return err
}
