package schemas_test

import (
	"errors"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/picokafka/picokafka/schemas"
)

// protobufDecoder parses the schema's first message with Protobuf's own runtime.
func protobufDecoder(t fataler, s *schemas.Schema) func([]byte) error {
	file, err := protodesc.NewFile(descriptorOf(t, s), protoregistry.GlobalFiles)
	expect(t, err, "")
	return func(data []byte) error { return proto.Unmarshal(data, dynamicpb.NewMessage(file.Messages().Get(0))) }
}

func expectProtobufAgreement(t *testing.T, s *schemas.Schema, decode func([]byte) error, data []byte) {
	t.Helper()
	ours := s.Check(data)
	// The runtime takes a field of the wrong wire type for an unknown one, nests deeper, and allows any number inside an unknown group.
	for _, stricter := range []string{"wire type", "nested more than", "the tag at byte"} {
		if ours != nil && strings.Contains(ours.Error(), stricter) {
			return
		}
	}
	if theirs := decode(data); (ours == nil) != (theirs == nil) {
		t.Fatalf("%q: the walker says %v, and the runtime %v", data, ours, theirs)
	}
}

// fuzzed is a schema with JSON that fits it.
type fuzzed struct {
	schema *schemas.Schema
	text   string
}

func fuzzedSchemas(f *testing.F) []fuzzed {
	all := []fuzzed{
		{compile(f, schemas.Avro, avroItems), `{"items":[{"tags":{"a":true}}]}`},
		{compile(f, schemas.Avro, avroList), `{"next":{"next":null}}`},
		{compile(f, schemas.Avro, avroPets), `{"tricks":[1,2]}`},
		{compile(f, schemas.Avro, `{"type":"array","items":["null","float",`+avroPrice+`,`+avroMillis+`,`+avroNulls+`]}`), `[null,"NaN",1.5,"2026-01-01T00:00:00Z",[null]]`},
		{compile(f, schemas.Protobuf, protoOrder), `{"colors":{"a":"BLUE"},"sizes":[1],"next":{"at":"2026-01-01T00:00:00Z"},"extra":{"@type":"/Order"},"free":{"a":[1]}}`},
		{compile(f, schemas.Protobuf, proto2+`message M { required bool a = 1; repeated group G = 2 { optional M m = 1; } }`), `{"a":true,"g":[{"m":{"a":false}}]}`},
	}
	for format := schemas.Avro; format <= schemas.Protobuf; format++ {
		all = append(all, fuzzed{compile(f, format, eventSchemas[format]), strings.ReplaceAll(string(eventJSON), "some text ", "")})
	}
	return all
}

func expectOwnError(t *testing.T, err error) {
	t.Helper()
	if _, ok := errors.AsType[*schemas.Violation](err); err != nil && !ok && !errors.Is(err, schemas.ErrTooLarge) {
		t.Fatalf("got %T: %v", err, err)
	}
}

func FuzzRecords(f *testing.F) {
	all := fuzzedSchemas(f)
	for i, seed := range all {
		framed, err := seed.schema.FromJSON(nil, schemaID, []byte(seed.text), roomy)
		expect(f, err, "")
		f.Add(uint8(i), framed[schemas.FrameBytes:])
	}
	f.Add(uint8(1), container(avroList, "null", long(1)+sized("\x02\x00")))
	f.Add(uint8(1), container(avroList, "deflate", long(1)+sized("\x63\x00\x00")))
	f.Fuzz(func(t *testing.T, which uint8, data []byte) {
		s, framed := all[int(which)%len(all)].schema, append([]byte(header), data...)
		expectOwnError(t, s.Check(data))
		text, err := s.ToJSON(nil, framed, roomy)
		if expectOwnError(t, err); err == nil {
			expect(t, s.CheckFramed(framed), "")
			expect(t, schemas.CheckJSON(text), "")
		}
	})
}

func FuzzProtobufWalker(f *testing.F) {
	s := compile(f, schemas.Protobuf, protoOrder)
	decode := protobufDecoder(f, s)
	f.Add(expectRoundTrip(f, s, newGenerator(1).order(1), "")[schemas.FrameBytes+1:])
	f.Fuzz(func(t *testing.T, data []byte) { expectProtobufAgreement(t, s, decode, data) })
}

func FuzzFromJSON(f *testing.F) {
	all := fuzzedSchemas(f)
	for i, seed := range all {
		f.Add(uint8(i), []byte(seed.text))
	}
	f.Fuzz(func(t *testing.T, which uint8, text []byte) {
		s := all[int(which)%len(all)].schema
		framed, err := s.FromJSON(nil, schemaID, text, roomy)
		if expectOwnError(t, err); err != nil {
			return
		}
		back, err := s.ToJSON(nil, framed, 64*roomy)
		expect(t, err, "")
		_, err = s.FromJSON(nil, schemaID, back, 64*roomy)
		expect(t, err, "")
	})
}

func FuzzCompile(f *testing.F) {
	for _, seed := range fuzzedSchemas(f) {
		f.Add(uint8(seed.schema.Format()-1), seed.schema.Canonical(false))
		f.Add(uint8(seed.schema.Format()-1), seed.schema.Serialized())
	}
	f.Fuzz(func(t *testing.T, which uint8, text string) {
		format := schemas.Avro + schemas.Format(which%3)
		s, err := schemas.Compile(format, text, nil)
		if err != nil {
			return
		}
		if reasons := schemas.Incompatibilities(compile(t, format, s.Canonical(true)), s); reasons != nil {
			t.Fatalf("its canonical form cannot read it: %q", reasons)
		}
	})
}
