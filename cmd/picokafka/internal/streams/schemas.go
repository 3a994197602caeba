package streams

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/client"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/profile"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/report"
	"github.com/picokafka/picokafka/schemas"
)

type schemaVerbs struct {
	Put schemaPutVerb `cmd:"" help:"Make a file the latest version of a schema."`
	Get schemaGetVerb `cmd:"" help:"Print the latest version of a schema."`
	Rm  schemaRmVerb  `cmd:"" help:"Delete a schema. Records that were written with it can still be decoded."`
}

// schemaArgs name a schema.
type schemaArgs struct {
	Name       string        `arg:"" help:"The schema's name, which is its subject in the registry."`
	Connection profile.Flags `embed:""`
}

func (a schemaArgs) with(console report.Console, work func(*client.Client, *notes) error) error {
	notes := newNotes(console.Err)
	defer notes.clear()
	c, err := a.Connection.Client(notes.retrying)
	if err != nil {
		return err
	}
	defer c.Close()
	return work(c, notes)
}

// schemaTypes are by --format and by extension.
var schemaTypes = map[string]string{
	"avro": "application/avro", "json": "application/schema+json", "protobuf": "application/x-protobuf",
	".avsc": "application/avro", ".json": "application/schema+json", ".proto": "application/x-protobuf",
}

type schemaPutVerb struct {
	Target schemaArgs `embed:""`
	File   string     `env:"-" placeholder:"PATH" help:"The schema's file. By default standard input."`
	Format string     `env:"-" placeholder:"FORMAT" help:"avro, json or protobuf. By default the extension of the file or the name tells."`
}

func (schemaPutVerb) Help() string {
	return `Examples:

    picokafka schema put orders-value --file order.avsc
    cat order.proto | picokafka schema put orders-value --format protobuf`
}

func (v schemaPutVerb) Execute(ctx context.Context, console report.Console) error {
	contentType := cmp.Or(schemaTypes[filepath.Ext(v.File)], schemaTypes[filepath.Ext(v.Target.Name)])
	if v.Format != "" {
		contentType = schemaTypes[v.Format]
	}
	if contentType == "" {
		return errors.New("give --format avro, json or protobuf, or a file that ends in .avsc, .json or .proto")
	}
	text, err := v.read(console.In)
	if err != nil {
		return err
	}
	return v.Target.with(console, func(c *client.Client, notes *notes) error {
		err := c.PutSchema(ctx, v.Target.Name, contentType, text)
		if err == nil {
			notes.printf("stored bytes=%d", len(text))
		}
		return err
	})
}

func (v schemaPutVerb) read(in io.Reader) ([]byte, error) {
	if v.File != "" && v.File != "-" {
		file, err := os.Open(v.File)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		in = file
	}
	text, err := io.ReadAll(io.LimitReader(in, schemas.MaxSchemaBytes+1))
	if len(text) > schemas.MaxSchemaBytes {
		return nil, fmt.Errorf("a schema has at most %d bytes", schemas.MaxSchemaBytes)
	}
	return text, err
}

type schemaGetVerb struct {
	Target schemaArgs `embed:""`
}

func (schemaGetVerb) Help() string {
	return `It prints the exact bytes, and fails if there is no such schema. Example:

    picokafka schema get orders-value`
}

func (v schemaGetVerb) Execute(ctx context.Context, console report.Console) error {
	return v.Target.with(console, func(c *client.Client, _ *notes) error {
		text, err := c.Schema(ctx, v.Target.Name)
		if client.Refused(err, http.StatusNotFound) {
			return fmt.Errorf("there is no schema %q", v.Target.Name)
		}
		if err == nil {
			_, err = console.Out.Write(text)
		}
		return err
	})
}

type schemaRmVerb struct {
	Target schemaArgs `embed:""`
}

func (schemaRmVerb) Help() string {
	return `Streams that validate against it then refuse every record. Example:

    picokafka schema rm orders-value`
}

func (v schemaRmVerb) Execute(ctx context.Context, console report.Console) error {
	return v.Target.with(console, func(c *client.Client, notes *notes) error {
		deleted, err := c.DeleteSchema(ctx, v.Target.Name)
		if err == nil {
			notes.printf("deleted=%t", deleted)
		}
		return err
	})
}
