//go:build realtools

package clients

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
)

// evolution is a schema, a version that adds a note, and one that changes the type of count.
type evolution struct {
	kind                    sr.SchemaType
	first, second, breaking string
	// datum is {"count":7,"note":"hi"} under the second. In each format it is broken without its last byte.
	datum string
	index []int
}

var evolutions = map[string]evolution{
	"AVRO": {
		kind:     sr.TypeAvro,
		first:    `{"type":"record","name":"Order","fields":[{"name":"count","type":"int"}]}`,
		second:   `{"type":"record","name":"Order","fields":[{"name":"count","type":"int"},{"name":"note","type":"string","default":""}]}`,
		breaking: `{"type":"record","name":"Order","fields":[{"name":"count","type":"string"}]}`,
		datum:    "\x0e\x04hi",
	},
	"JSON": {
		kind:     sr.TypeJSON,
		first:    `{"type":"object","additionalProperties":false,"properties":{"count":{"type":"integer"}}}`,
		second:   `{"type":"object","additionalProperties":false,"properties":{"count":{"type":"integer"},"note":{"type":"string"}}}`,
		breaking: `{"type":"object","additionalProperties":false,"properties":{"count":{"type":"string"},"note":{"type":"string"}}}`,
		datum:    `{"count":7,"note":"hi"}`,
	},
	"PROTOBUF": {
		kind:     sr.TypeProtobuf,
		first:    `syntax = "proto3"; message Order { int32 count = 1; }`,
		second:   `syntax = "proto3"; message Order { int32 count = 1; string note = 2; }`,
		breaking: `syntax = "proto3"; message Order { string count = 1; string note = 2; }`,
		datum:    "\x08\x07\x12\x02hi",
		index:    []int{0},
	},
}

func registryClient(t *testing.T, url string) *sr.Client {
	t.Helper()
	client, err := sr.NewClient(sr.URLs(url), sr.HTTPClient(&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}))
	check(t, err)
	return client
}

func expectRefusal(t *testing.T, err error, code int, cause string) {
	t.Helper()
	if refusal, ok := errors.AsType[*sr.ResponseError](err); !ok || refusal.ErrorCode != code || !strings.Contains(refusal.Message, cause) {
		t.Fatalf("got %v, want code %d and %q", err, code, cause)
	}
}

func TestFranzGoRegistersEvolvesProducesAndConsumes(t *testing.T) {
	t.Parallel()
	onEachRegistry(t, func(t *testing.T, format string, p *topic) {
		one, another := p.cluster.registries()
		ctx, e, writer, reader := deadline(t), evolutions[format], registryClient(t, one), registryClient(t, another)
		first, err := writer.CreateSchema(ctx, p.subject(), sr.Schema{Type: e.kind, Schema: e.first})
		check(t, err)
		p.validateAgainstSubject(t)
		check(t, writer.SetCompatibility(ctx, sr.SetCompatibility{Level: sr.CompatBackwardTransitive}, p.subject())[0].Err)
		second, err := writer.CreateSchema(ctx, p.subject(), sr.Schema{Type: e.kind, Schema: e.second})
		check(t, err)
		if first.Version != 1 || second.Version != 2 || first.ID == second.ID {
			t.Fatalf("got %+v and then %+v", first, second)
		}
		breaking := sr.Schema{Type: e.kind, Schema: e.breaking}
		if verdict, err := reader.CheckCompatibility(ctx, p.subject(), -1, breaking); err != nil || verdict.Is {
			t.Fatalf("got %+v, %v; want it incompatible", verdict, err)
		}
		_, err = writer.CreateSchema(ctx, p.subject(), breaking)
		expectRefusal(t, err, http.StatusConflict, "count")

		expectCarries(t, p, reader, second, e)

		check(t, writer.DeleteSchema(ctx, p.subject(), 1, sr.SoftDelete))
		if versions, err := reader.SubjectVersions(ctx, p.subject()); err != nil || !slices.Equal(versions, []int{2}) {
			t.Fatalf("got versions %v, %v", versions, err)
		}
		_, err = writer.DeleteSubject(ctx, p.subject(), sr.SoftDelete)
		check(t, err)
		_, err = writer.DeleteSubject(ctx, p.subject(), sr.HardDelete)
		check(t, err)
		_, err = reader.LookupSchema(ctx, p.subject(), second.Schema)
		expectRefusal(t, err, 40401, p.subject())
	})
}

// expectCarries writes the datum in franz-go's framing, and finds its schema again by what a consumer reads.
func expectCarries(t *testing.T, p *topic, registry *sr.Client, version sr.SubjectSchema, e evolution) {
	t.Helper()
	var header sr.ConfluentHeader
	value, err := header.AppendEncode(nil, version.ID, e.index)
	check(t, err)
	value = append(value, e.datum...)
	if err := p.writer(t).ProduceSync(deadline(t), kgo.SliceRecord(value[:len(value)-1])).FirstErr(); !errors.Is(err, kerr.InvalidRecord) {
		t.Fatalf("a record that is cut short: got %v", err)
	}
	check(t, p.writer(t).ProduceSync(deadline(t), kgo.SliceRecord(value)).FirstErr())

	fetches := p.cluster.client(t, kgo.ConsumeTopics(p.name)).PollFetches(deadline(t))
	check(t, fetches.Err())
	id, rest, err := header.DecodeID(fetches.Records()[0].Value)
	check(t, err)
	found, err := registry.SchemaByID(deadline(t), id)
	check(t, err)
	if found.Type != e.kind || found.Schema != version.Schema.Schema || !strings.HasSuffix(string(rest), e.datum) {
		t.Fatalf("read %q with the schema %+v", rest, found)
	}
	expectSameLines(t, "over SSE", p.decodedOverSSE(t, 1), `{"count":7,"note":"hi"}`+"\n")
}
