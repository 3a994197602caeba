package streams

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/client"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/report"
)

type createVerb struct {
	Target         streamArgs `embed:""`
	ContentType    string     `env:"-" default:"application/octet-stream" help:"The records' type. application/json refuses other values."`
	TTL            *uint64    `env:"-" name:"ttl" xor:"expiry" placeholder:"SECONDS" help:"Delete the stream once it has been idle this long."`
	ExpiresAt      string     `env:"-" xor:"expiry" placeholder:"TIME" help:"Delete the stream then, such as 2030-01-31T12:00:00Z."`
	Closed         bool       `env:"-" help:"Make it closed and empty."`
	Partitions     *uint64    `env:"-" placeholder:"N" help:"How many partitions (default 1)."`
	RetentionMs    *uint64    `env:"-" placeholder:"MS" help:"Drop records older than this."`
	RetentionBytes *uint64    `env:"-" placeholder:"BYTES" help:"Drop the oldest records beyond this, in each partition."`
	KafkaTopic     string     `env:"-" placeholder:"NAME" help:"Its name in Kafka. By default the path, with dots for slashes."`
	Schema         string     `env:"-" placeholder:"NAME" help:"Bind it to this schema."`
	SchemaValidate bool       `env:"-" help:"Refuse records that do not fit the schema."`
}

func (createVerb) Help() string {
	return `It succeeds, with created=false, if the stream exists with the same settings. Examples:

    picokafka create /orders/eu --content-type application/json
    picokafka create /sessions/42 --ttl 3600
    picokafka create /clicks --partitions 8 --retention-ms 86400000`
}

func (v createVerb) Execute(ctx context.Context, console report.Console) error {
	if client.MediaType(v.ContentType) == "" {
		return fmt.Errorf("--content-type must be a media type such as text/plain, not %q", v.ContentType)
	}
	if texts := v.ExpiresAt + v.KafkaTopic + v.Schema; report.OneLine(texts) != texts {
		return errors.New("--expires-at, --kafka-topic and --schema must not hold control characters")
	}
	return v.Target.with(console, func(s session) error {
		created, err := s.Create(ctx, client.Settings{
			ContentType: v.ContentType, TTL: digits(v.TTL, ""), ExpiresAt: v.ExpiresAt, Closed: v.Closed, KafkaTopic: v.KafkaTopic,
			Schema: v.Schema, SchemaValidate: v.SchemaValidate,
			Partitions: digits(v.Partitions, ""), RetentionMs: digits(v.RetentionMs, ""), RetentionBytes: digits(v.RetentionBytes, ""),
		})
		if err == nil {
			s.notes.printf("created=%t", created)
		}
		return err
	})
}

func digits[N int64 | uint64](number *N, absent string) string {
	if number == nil {
		return absent
	}
	return fmt.Sprint(*number)
}

// none clears a setting.
const none = "none"

type alterVerb struct {
	Result         describeVerb `embed:""`
	KafkaTopic     string       `env:"-" placeholder:"NAME" help:"Its name in Kafka, or none."`
	Partitions     string       `env:"-" placeholder:"N" help:"How many partitions. They cannot become fewer."`
	RetentionMs    string       `env:"-" placeholder:"MS" help:"Drop records older than this, or none."`
	RetentionBytes string       `env:"-" placeholder:"BYTES" help:"Drop the oldest records beyond this, or none."`
	Schema         string       `env:"-" placeholder:"NAME" help:"The schema to bind it to, or none."`
	SchemaValidate *bool        `env:"-" negatable:"" help:"Whether to refuse records that do not fit the schema."`
}

func (alterVerb) Help() string {
	return `It prints the settings that result. Examples:

    picokafka alter /orders/eu --kafka-topic eu-orders
    picokafka alter /clicks --partitions 16 --retention-ms none`
}

func (v alterVerb) Execute(ctx context.Context, console report.Console) error {
	changes := map[string]json.RawMessage{}
	for _, setting := range []struct{ flag, key, value string }{
		{"--kafka-topic", "kafkaTopic", v.KafkaTopic}, {"--partitions", "partitions", v.Partitions},
		{"--retention-ms", "retentionMs", v.RetentionMs}, {"--retention-bytes", "retentionBytes", v.RetentionBytes}, {"--schema", "schema", v.Schema},
	} {
		switch number, err := strconv.ParseUint(setting.value, 10, 63); {
		case setting.value == "":
		case setting.value == none && setting.key != "partitions":
			changes[setting.key] = json.RawMessage("null")
		case setting.key == "kafkaTopic" || setting.key == "schema":
			changes[setting.key], _ = json.Marshal(setting.value) // A string always marshals.
		case err != nil:
			return fmt.Errorf("%s must be a whole number, not %q", setting.flag, setting.value)
		default:
			changes[setting.key] = strconv.AppendUint(nil, number, 10)
		}
	}
	if v.SchemaValidate != nil {
		changes["schemaValidate"] = strconv.AppendBool(nil, *v.SchemaValidate)
	}
	if len(changes) == 0 {
		return errors.New("there is nothing to change: give --kafka-topic, --partitions, --retention-ms, --retention-bytes, --schema or --schema-validate")
	}
	return v.Result.print(console, func(s session) (json.RawMessage, error) { return s.Alter(ctx, changes) })
}

type trimVerb struct {
	Target partitionArgs `embed:""`
	Seq    uint64        `env:"-" required:"" placeholder:"N" help:"The first record to keep."`
}

func (trimVerb) Help() string {
	return `Example:

    picokafka trim /orders/eu --seq 1000`
}

func (v trimVerb) Execute(ctx context.Context, console report.Console) error {
	return v.Target.withOnePartition(ctx, console, func(s session, _ client.Info) error {
		start, err := s.Trim(ctx, v.Seq)
		if err == nil {
			s.notes.printf("trimmed start=%s", start)
		}
		return err
	})
}

type closeVerb struct {
	Target partitionArgs `embed:""`
}

func (closeVerb) Help() string {
	return `Readers that follow it stop at its end. Example:

    picokafka close /orders/eu`
}

func (v closeVerb) Execute(ctx context.Context, console report.Console) error {
	return v.Target.withOnePartition(ctx, console, func(s session, _ client.Info) error {
		next, err := s.Seal(ctx)
		if err == nil {
			s.notes.printf("closed next=%s", next)
		}
		return err
	})
}

type deleteVerb struct {
	Target streamArgs `embed:""`
}

func (deleteVerb) Help() string {
	return `It succeeds, with deleted=false, if there is no such stream. Example:

    picokafka delete /orders/eu`
}

func (v deleteVerb) Execute(ctx context.Context, console report.Console) error {
	return v.Target.with(console, func(s session) error {
		deleted, err := s.Delete(ctx)
		if err == nil {
			s.notes.printf("deleted=%t", deleted)
		}
		return err
	})
}
