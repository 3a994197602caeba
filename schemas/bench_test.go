package schemas_test

import (
	"strings"
	"testing"

	"github.com/picokafka/picokafka/schemas"
)

// eventSchemas describe eventJSON, which is ten fields and about 1 KiB in each format.
var eventSchemas = map[schemas.Format]string{
	schemas.Avro: record(`{"name":"id","type":"long"},{"name":"at","type":` + avroMillis + `},{"name":"user","type":"string"},
		{"name":"kind","type":{"type":"enum","name":"Kind","symbols":["VIEW","BUY"]}},{"name":"amount","type":"double"},{"name":"count","type":"int"},
		{"name":"paid","type":"boolean"},{"name":"note","type":["null","string"]},{"name":"tags","type":{"type":"array","items":"string"}},{"name":"body","type":"string"}`),
	schemas.JSON: `{"type":"object","required":["id","at","user"],"additionalProperties":false,"properties":{"id":{"type":"integer"},"at":{"type":"integer"},
		"user":{"type":"string"},"kind":{"enum":["VIEW","BUY"]},"amount":{"type":"number"},"count":{"type":"integer"},"paid":{"type":"boolean"},
		"note":{"type":["null","string"]},"tags":{"type":"array","items":{"type":"string"}},"body":{"type":"string"}}}`,
	schemas.Protobuf: proto3 + `message Event { int64 id = 1; int64 at = 2; string user = 3; Kind kind = 4; double amount = 5; int32 count = 6;
		bool paid = 7; optional string note = 8; repeated string tags = 9; string body = 10; } enum Kind { VIEW = 0; BUY = 1; }`,
}

var eventJSON = []byte(`{"id":9007199254740993,"at":1767225600000,"user":"user-123456","kind":"BUY","amount":19.99,"count":3,"paid":true,` +
	`"note":"leave it at the door","tags":["web","eu","spring"],"body":"` + strings.Repeat("some text ", 94) + `"}`)

func sampleEvent(t testing.TB, format schemas.Format) (s *schemas.Schema, framed []byte) {
	s = compile(t, format, eventSchemas[format])
	framed, err := s.FromJSON(nil, schemaID, eventJSON, roomy)
	expect(t, err, "")
	return s, framed
}

// benchmark reports speed in bytes of framed records.
func benchmark(b *testing.B, run func(s *schemas.Schema, framed, scratch []byte) error) {
	for format := schemas.Avro; format <= schemas.Protobuf; format++ {
		b.Run(format.String(), func(b *testing.B) {
			s, framed := sampleEvent(b, format)
			scratch := make([]byte, 0, 2*len(eventJSON))
			b.SetBytes(int64(len(framed)))
			b.ReportAllocs()
			for b.Loop() {
				if err := run(s, framed, scratch); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkCheckFramed(b *testing.B) {
	benchmark(b, func(s *schemas.Schema, framed, _ []byte) error { return s.CheckFramed(framed) })
}

func BenchmarkFromJSON(b *testing.B) {
	benchmark(b, func(s *schemas.Schema, _, scratch []byte) error {
		_, err := s.FromJSON(scratch, schemaID, eventJSON, roomy)
		return err
	})
}

func BenchmarkToJSON(b *testing.B) {
	benchmark(b, func(s *schemas.Schema, framed, scratch []byte) error {
		_, err := s.ToJSON(scratch, framed, roomy)
		return err
	})
}
