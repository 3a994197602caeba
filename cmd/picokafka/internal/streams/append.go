package streams

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/client"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/lines"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/report"
	"github.com/picokafka/picokafka/storage"
)

type appendVerb struct {
	Target      partitionArgs `embed:""`
	File        string        `arg:"" optional:"" completes:"file" help:"The input. By default, or with -, standard input."`
	Batch       int           `env:"-" default:"1" help:"The most lines in one request. 1000 suits a large file."`
	ContentType string        `env:"-" placeholder:"TYPE" help:"The lines' type, by default the stream's. With a JSON type, each must be JSON."`
	Encoding    string        `env:"-" placeholder:"NAME" help:"For input that is not UTF-8 and has no byte order mark: windows-1252, utf-16le and so on, or binary to keep the bytes."`
}

func (appendVerb) Help() string {
	return `Blank lines are skipped. A request that gets no answer is sent again, and stored once. Examples:

    echo hello | picokafka append /greetings
    picokafka append /orders/eu orders.jsonl --batch 1000
    tail -F app.log | picokafka append /logs/app --batch 100`
}

func (v appendVerb) Execute(ctx context.Context, console report.Console) error {
	if err := report.Within("--batch", v.Batch, 1, client.MaxBatchRecords); err != nil {
		return err
	}
	if v.ContentType != "" && client.MediaType(v.ContentType) == "" {
		return fmt.Errorf("--content-type must be a media type such as text/plain, not %q", v.ContentType)
	}
	input := console.In
	if v.File != "" && v.File != "-" {
		file, err := os.Open(v.File)
		if err != nil {
			return err
		}
		defer file.Close()
		input = file
	}
	return v.Target.withOnePartition(ctx, console, func(s session, info client.Info) error {
		contentType := cmp.Or(v.ContentType, info.ContentType)
		if contentType == "" && s.Protocol == client.DS {
			return errors.New("--protocol ds needs the stream's type: give --content-type, or a --token that has head")
		}
		return v.append(ctx, s, contentType, input)
	})
}

func (v appendVerb) append(ctx context.Context, s session, contentType string, input io.Reader) error {
	a := &appender{writer: s.Producer(contentType), progress: newProgress(s.notes, input, v.Batch)}
	reader, err := lines.NewReader(a.progress, lines.Options{Encoding: v.Encoding, JSON: isJSON(contentType), MaxBytes: storage.MaxBatchBytes})
	if err := cmp.Or(err, a.writer.CheckBatch(v.Batch)); err != nil {
		return err
	}
	defer a.progress.show()()
	for batch, err := range batches(ctx, reader, v.Batch) {
		if err == nil {
			err = a.store(ctx, batch)
		}
		if err != nil {
			return fmt.Errorf("%w; %s", err, a.whatIsStored())
		}
	}
	if a.lastLine == 0 {
		s.notes.printf("the input holds no records")
	}
	return nil
}

func isJSON(contentType string) bool {
	_, subtype, _ := strings.Cut(client.MediaType(contentType), "/")
	switch strings.TrimPrefix(subtype, "x-") {
	case "json", "jsonl", "jsonlines", "ndjson":
		return true
	default:
		return strings.HasSuffix(subtype, "+json")
	}
}

// appender stores lines in order.
type appender struct {
	writer   *client.Writer
	progress *progress
	lastLine int64 // The last that is known to be stored.
}

// store halves a batch that is refused for what it holds, and so finds the line at fault.
func (a *appender) store(ctx context.Context, batch []lines.Line) error {
	values := make([][]byte, len(batch))
	for i, line := range batch {
		values[i] = line.Text
	}
	first, last := batch[0].Number, batch[len(batch)-1].Number
	ack, err := a.writer.Append(ctx, values)
	switch tooLarge := client.Refused(err, http.StatusRequestEntityTooLarge); {
	case err == nil:
		a.lastLine = last
		a.progress.stored(len(batch), ack)
		return nil
	case len(batch) > 1 && (tooLarge || client.Refused(err, http.StatusBadRequest)):
		if err := a.store(ctx, batch[:len(batch)/2]); err != nil {
			return err
		}
		return a.store(ctx, batch[len(batch)/2:])
	case tooLarge:
		return fmt.Errorf("line %d, of %d bytes: %w", first, len(values[0]), err)
	case len(batch) > 1 && errors.Is(err, client.ErrUnknownOutcome):
		return fmt.Errorf("the batch of lines %d to %d: %w", first, last, err)
	default:
		return fmt.Errorf("line %d: %w", first, err)
	}
}

func (a *appender) whatIsStored() string {
	if a.lastLine == 0 {
		return "no line was acknowledged"
	}
	return fmt.Sprintf("lines up to %d are stored", a.lastLine)
}
