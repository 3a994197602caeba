package streams

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/client"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/report"
)

// readArgs are those of both read and tail.
type readArgs struct {
	Target partitionArgs `embed:""`
	Follow bool          `env:"-" short:"f" help:"Go on until the stream is closed."`
	Output string        `env:"-" short:"o" default:"text" enum:"text,raw,json" help:"text: position, tab and value. raw: the exact value and a newline. json: the record with its key, headers and time."`
	Decode bool          `env:"-" help:"Show records that were written with a schema as JSON."`
}

type readVerb struct {
	Args readArgs `embed:""`
	From string   `env:"-" placeholder:"POSITION" help:"Where to start. By default at the oldest record."`
}

func (readVerb) Help() string {
	return `It stops once it has caught up. Examples:

    picokafka read /orders/eu --from 1000
    picokafka read /orders/eu --follow --output raw | jq .total`
}

func (v readVerb) Execute(ctx context.Context, console report.Console) error {
	return v.Args.print(ctx, console, v.From)
}

type tailVerb struct {
	Args readArgs `embed:""`
}

func (tailVerb) Help() string {
	return `It starts at the stream's end. Without --follow it waits once, for up to 30 s, and stops when it has caught up. Example:

    picokafka tail -f /orders/eu`
}

func (v tailVerb) Execute(ctx context.Context, console report.Console) error {
	return v.Args.print(ctx, console, client.Now)
}

func (a readArgs) print(ctx context.Context, console report.Console, from string) error {
	err := a.Target.withOnePartition(ctx, console, func(s session, _ client.Info) error {
		reader := s.Reader(from)
		reader.Decode = a.Decode
		if reader.AsJSON = a.Output == "json"; reader.AsJSON {
			if err := s.NeedPico("--output json"); err != nil {
				return err
			}
		}
		page, err := reader.Read(ctx)
		if err == nil && from == client.Now && !page.Closed {
			s.notes.printf("waiting next=%s", page.Next)
			page, err = reader.Poll(ctx)
		}
		for err == nil {
			if err := a.printPage(console.Out, page); err != nil || page.Closed || page.UpToDate && !a.Follow {
				return err
			}
			if page.UpToDate {
				page, err = reader.Poll(ctx)
			} else {
				page, err = reader.Read(ctx)
			}
		}
		return err
	})
	if a.Follow && ctx.Err() != nil {
		return nil // Ctrl-C is the usual end.
	}
	return err
}

func (a readArgs) printPage(to io.Writer, page client.Page) error {
	out := bufio.NewWriterSize(to, 64<<10)
	for _, record := range page.Records {
		switch {
		case a.Output != "text":
			fmt.Fprintf(out, "%s\n", record.Value)
		case utf8.Valid(record.Value):
			fmt.Fprintf(out, "%s\t%s\n", report.OneLine(record.Position), report.OneLine(string(record.Value)))
		default:
			fmt.Fprintf(out, "%s\t<%d bytes>\n", report.OneLine(record.Position), len(record.Value))
		}
	}
	return out.Flush()
}
