package httpview

import (
	"cmp"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/broker/registry"
	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/broker/topicconfig"
	"github.com/picokafka/picokafka/schemas"
	"github.com/picokafka/picokafka/storage/batch"
)

// schemasPrefix is where schemas are put and got as files.
const schemasPrefix = "/_schemas"

// schemaTypes has each format's media types. Answers use the first.
var schemaTypes = map[schemas.Format][]string{
	schemas.Avro:     {"application/avro", "application/avro+json"},
	schemas.JSON:     {"application/schema+json", echo.MIMEApplicationJSON},
	schemas.Protobuf: {"application/x-protobuf", "application/protobuf"},
}

func (h *streams) schemaRoutes() []route {
	return []route{
		{http.MethodPut, "/*", onSchemaFile(access.Create), options{}, h.putSchema},
		{http.MethodGet, "/*", seesSchemaFile, options{}, h.getSchema},
		{http.MethodDelete, "/*", onSchemaFile(access.Delete), options{}, h.deleteSchema},
	}
}

func (c call) schemaName() string { return strings.TrimPrefix(c.Request().URL.Path, schemasPrefix+"/") }

func (c call) schemaFormat() (schemas.Format, error) {
	for format, types := range schemaTypes {
		for _, t := range types {
			if t == mediaType(c.header(echo.HeaderContentType)) {
				return format, nil
			}
		}
	}
	if format := registry.FormatOf(c.schemaName()); format != 0 {
		return format, nil
	}
	return 0, badRequest("the schema's format is unknown: give the Content-Type application/avro, application/schema+json or " +
		"application/x-protobuf, or a name that ends in .avsc, .json or .proto")
}

// smallBody is the request's body under a limit of its own.
func (h *streams) smallBody(c call, maxBytes int) *requestBody {
	in := *h.appends
	in.maxBytes, in.flag = maxBytes, ""
	return in.jsonBody(c)
}

func (h *streams) putSchema(c call) error {
	format, err := c.schemaFormat()
	if err = cmp.Or(err, c.checkEncoding()); err != nil {
		return err
	}
	body := h.smallBody(c, schemas.MaxSchemaBytes)
	defer body.release()
	text, err := body.receive()
	if err != nil {
		return err
	}
	ctx, cancel := c.withTimeout()
	defer cancel()
	if err := h.broker.Registry().PutFile(ctx, c.schemaName(), registry.File{Format: format, Text: string(text)}); err != nil {
		return err
	}
	return c.NoContent(http.StatusNoContent)
}

func (h *streams) getSchema(c call) error {
	ctx, cancel := c.withTimeout()
	defer cancel()
	file, err := h.broker.Registry().File(ctx, c.schemaName())
	if err != nil {
		return err
	}
	return sendText(c, h.readMemory, schemaTypes[file.Format][0], file.Text, func() {})
}

func (h *streams) deleteSchema(c call) error {
	ctx, cancel := c.withTimeout()
	defer cancel()
	err := h.broker.Registry().DeleteFile(ctx, c.schemaName())
	if errors.Is(err, state.ErrSubjectDeleted) {
		return state.ErrNoSubject
	} else if err != nil {
		return err
	}
	return c.NoContent(http.StatusNoContent)
}

func (c call) binding() topicconfig.Binding {
	return topicconfig.Binding{Subject: c.header(c.words.schema), Validate: c.flag(c.words.schemaValidate)}
}

func (c call) setBinding(b topicconfig.Binding) {
	if b.Subject != "" {
		c.setHeader(c.words.schema, b.Subject)
	}
	c.setFlag(c.words.schemaValidate, b.Validate)
}

// rebind adds to configs what the patch says of the schema.
func (p settingsPatch) rebind(configs map[string]*configValue) error {
	switch {
	case !p.Schema.given:
	case p.Schema.value == nil:
		configs[topicconfig.Schema], configs[topicconfig.SchemaValidate] = nil, nil
	case *p.Schema.value == "":
		return badRequest("schema cannot be empty; null takes it away")
	default:
		configs[topicconfig.Schema] = new(configValue(*p.Schema.value))
	}
	if p.SchemaValidate != nil {
		if configs[topicconfig.SchemaValidate] = nil; *p.SchemaValidate {
			configs[topicconfig.SchemaValidate] = new(configValue(strconv.FormatBool(true)))
		}
	}
	return nil
}

// transcode comes before the choice of a partition, so that a key goes where a Kafka client would send it.
func (b *recordsBody) transcode(t *broker.Topic) ([]batch.Record, error) {
	if t.Config.Binding().Subject == "" {
		return b.records, nil
	}
	ctx, cancel := b.c.withTimeout()
	defer cancel()
	return b.broker.Transcode(ctx, t, b.records, isJSON(b.c.header(echo.HeaderContentType)))
}
