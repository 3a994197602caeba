package streams

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/profile"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/report"
)

// unknown stands for a position that the node does not give.
const unknown = "-"

type headVerb struct {
	Target partitionArgs `embed:""`
}

func (headVerb) Help() string {
	return `It fails if there is no such stream. Example:

    picokafka head /orders/eu`
}

func (v headVerb) Execute(ctx context.Context, console report.Console) error {
	return v.Target.with(console, func(s session) error {
		info, err := s.Head(ctx)
		if err != nil {
			return err
		}
		fields := []string{span(info.Start, info.Next), "closed=" + strconv.FormatBool(info.Closed), report.Field("type", info.ContentType)}
		if info.Partitions == "1" {
			info.Partitions = ""
		}
		for _, more := range [][2]string{{"partitions", info.Partitions}, {"ttl", info.TTL}, {"expires_at", info.ExpiresAt}} {
			if more[1] != "" {
				fields = append(fields, report.Field(more[0], more[1]))
			}
		}
		_, err = fmt.Fprintln(console.Out, strings.Join(fields, " "))
		return err
	})
}

func span(start, next string) string {
	return report.Printable("start=" + cmp.Or(start, unknown) + " next=" + cmp.Or(next, unknown))
}

type listVerb struct {
	Prefix     string        `env:"-" default:"/" completes:"stream" help:"Only those whose path starts with this."`
	Limit      uint32        `env:"-" placeholder:"N" help:"At most so many. 0 is all."`
	Connection profile.Flags `embed:""`
}

func (listVerb) Help() string {
	return `Example:

    picokafka ls --prefix /orders/`
}

func (v listVerb) Execute(ctx context.Context, console report.Console) error {
	c, err := v.Connection.Client(newNotes(console.Err).retrying)
	if err != nil {
		return err
	}
	defer c.Close()
	out := bufio.NewWriter(console.Out)
	var incomplete error
	for entry, err := range c.List(ctx, "/"+strings.TrimPrefix(v.Prefix, "/"), int(v.Limit)) {
		if c.Token != nil && c.LacksRight(err) {
			err = fmt.Errorf("%w, or a --prefix within its own", err)
		}
		if err != nil {
			return cmp.Or(out.Flush(), err)
		}
		fmt.Fprintf(out, "%s %s closed=%t\n", report.Quote(entry.Name), span(digits(entry.Start, ""), digits(entry.Next, "")), entry.Closed)
		if entry.Unavailable != "" {
			incomplete = fmt.Errorf("some positions are missing: %s", entry.Unavailable)
		}
	}
	return cmp.Or(out.Flush(), incomplete)
}

type describeVerb struct {
	Target streamArgs `embed:""`
	JSON   bool       `env:"-" name:"json" help:"Print JSON instead of key=value lines."`
}

func (describeVerb) Help() string {
	return `Example:

    picokafka describe /orders/eu`
}

func (v describeVerb) Execute(ctx context.Context, console report.Console) error {
	return v.print(console, func(s session) (json.RawMessage, error) { return s.Describe(ctx) })
}

func (v describeVerb) print(console report.Console, ask func(session) (json.RawMessage, error)) error {
	return v.Target.with(console, func(s session) error {
		settings, err := ask(s)
		if err != nil {
			return err
		}
		out := report.NewPrinter(console.Out, console.Err, v.JSON)
		return cmp.Or(out.Object(settings), out.Close())
	})
}
