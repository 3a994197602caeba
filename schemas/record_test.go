package schemas_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/linkedin/goavro/v2"

	"github.com/picokafka/picokafka/schemas"
)

func long(n int64) string { return string(binary.AppendVarint(nil, n)) }

func sized(text string) string { return long(int64(len(text))) + text }

const (
	avroList  = `{"type":"record","name":"R","fields":[{"name":"next","type":["null","R"]}]}`
	avroItems = `{"type":"record","name":"R","fields":[{"name":"items","type":{"type":"array","items":
		{"type":"record","name":"Item","fields":[{"name":"tags","type":{"type":"map","values":"boolean"}}]}}}]}`
	avroInts  = `{"type":"array","items":"int"}`
	avroNulls = `{"type":"array","items":"null"}`

	protoOrder = proto3 + `import "google/protobuf/timestamp.proto"; import "google/protobuf/any.proto"; import "google/protobuf/struct.proto";
		message Order {
			message Item { string name = 1; }
			int64 order_id = 1; repeated Item items = 2; repeated fixed32 sizes = 3; Order next = 4;
			map<string, Color> colors = 5; optional bytes blob = 6; google.protobuf.Timestamp at = 7;
			google.protobuf.Any extra = 8; google.protobuf.Struct free = 9; optional string far = 1000;
			message Late { bool b = 1; }
		}
		message Second { sint32 n = 1; }
		enum Color { RED = 0; BLUE = 1; }`
)

func TestAvroDatums(t *testing.T) {
	for _, tc := range []struct{ name, schema, data, want string }{
		{"largest int", `"int"`, long(1<<31 - 1), ""},
		{"wide int", `"int"`, long(1 << 31), "more than 32 bits"},
		{"padded int", `"int"`, "\x80\x80\x80\x80\x80\x00", "more than 32 bits"},
		{"smallest long", `"long"`, long(-1 << 63), ""},
		{"wide long", `"long"`, strings.Repeat("\xff", 9) + "\x02", "more than 64 bits"},
		{"truncated record", record(`{"name":"a","type":"int"},{"name":"b","type":"double"}`), "\x02\x00", "field b: cut short"},
		{"trailing bytes", `"int"`, "\x02\x02", "1 bytes follow"},
		{"negative length", `"bytes"`, long(-1), "a length of -1"},
		{"huge length", `"string"`, long(1 << 62), "where 0 bytes are left"},
		{"Latin-1", `"string"`, sized("caf\xe9"), "not UTF-8"},
		{"enum", `{"type":"enum","name":"E","symbols":["A"]}`, long(1), "index 1 is outside the enum E"},
		{"union", `["null","int"]`, long(-1), "index -1 is outside the union"},
		{"path", avroItems, long(1) + long(0) + long(1) + long(1) + sized("a.b") + "\x02", `field items[1].tags["a.b"]: a boolean`},
		{"sized block", avroInts, long(-2) + long(2) + "\x02\x02" + long(0), ""},
		{"missized block", avroInts, long(-2) + long(3) + "\x02\x02" + long(0), "claims to have 3"},
		{"unnegatable count", avroInts, long(-1<<63) + long(0), "negative size"},
		{"huge count", avroInts, long(10_000_000), "10000000 items cannot fit"},
		{"most nulls", avroNulls, long(65_536) + long(0), ""},
		{"too many nulls", avroNulls, long(65_536) + long(1) + long(0), "take no bytes"},
		{"endless nulls", avroNulls, long(1<<63-1) + long(0), "take no bytes"},
		{"deepest", avroList, strings.Repeat("\x02", 99) + "\x00", ""},
		{"too deep", avroList, strings.Repeat("\x02", 100) + "\x00", "nested more than 100 deep"},
		{"bottomless", record(`{"name":"a","type":"R"}`), "", "nested more than 100 deep"},
		{"2^60 nulls in no bytes", doubling(60, `"type":"null"`, ""), "", ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := compile(t, schemas.Avro, tc.schema)
			expect(t, s.Check([]byte(tc.data)), tc.want)
			expect(t, s.CheckFramed([]byte(header+tc.data)), tc.want)
		})
	}
}

func TestFraming(t *testing.T) {
	if id, ok := schemas.FrameID([]byte("\x00\x01\x02\x03\x04")); id != 0x01020304 || !ok {
		t.Errorf("got %#x, %t", id, ok)
	}
	s := compile(t, schemas.Avro, `"null"`)
	for _, data := range []string{"", "\x00\x00\x00\x00", "\x01\x00\x00\x00\x07"} {
		expect(t, s.CheckFramed([]byte(data)), "does not begin with a zero byte")
		_, err := s.ToJSON(nil, []byte(data), roomy)
		expect(t, err, "does not begin with a zero byte")
	}
}

const syncMarker = "0123456789abcdef"

func container(schema, codec string, blocks ...string) []byte {
	text := "Obj\x01" + long(2) + sized("avro.schema") + sized(schema) + sized("avro.codec") + sized(codec) + long(0) + syncMarker
	for _, block := range blocks {
		text += block + syncMarker
	}
	return []byte(text)
}

func TestEveryDatumOfAContainerIsChecked(t *testing.T) {
	s := compile(t, schemas.Avro, `"string"`)
	encoder, err := zstd.NewWriter(nil)
	expect(t, err, "")
	pack := func(text string) string { return long(1) + sized(string(encoder.EncodeAll([]byte(sized(text)), nil))) }
	good := long(2) + sized(sized("a")+sized("b"))
	for _, tc := range []struct {
		name string
		data []byte
		want string
	}{
		{"two blocks", container(`"string"`, "null", good, good), ""},
		{"readable schema", container(`"bytes"`, "null", good), ""},
		{"other schema", container(`"int"`, "null", long(1)+sized("\x02")), "the container's schema does not fit"},
		{"broken schema", container(`"nope"`, "null", good), "the container's schema: line 1"},
		{"bad last datum", container(`"string"`, "null", good, long(2)+sized(sized("a")+sized("\xff"))), "not UTF-8, in datum 3"},
		{"uncounted datum", container(`"string"`, "null", long(1)+sized(sized("a")+sized("b"))), "2 bytes follow"},
		{"huge count", container(`"string"`, "null", long(1<<60)+sized("")), "cannot fit"},
		{"no datum", container(`"string"`, "null"), "holds no datum"},
		{"trailing byte", append(container(`"string"`, "null", good), 0), "damaged or cut short"},
		{"unknown codec", container(`"string"`, "xz", good), `its codec "xz"`},
		{"zstandard", container(`"string"`, "zstandard", pack("a"), pack("b")), ""},
		{"bomb", container(`"string"`, "zstandard", pack(strings.Repeat("a", 1<<20))), "it inflates to more than"},
	} {
		t.Run(tc.name, func(t *testing.T) { expect(t, s.Check(tc.data), tc.want) })
	}
	for _, codec := range []string{"null", "deflate", "snappy"} {
		var file bytes.Buffer
		writer, err := goavro.NewOCFWriter(goavro.OCFConfig{W: &file, Schema: `"string"`, CompressionName: codec})
		expect(t, err, "")
		expect(t, writer.Append([]string{"a", "b"}), "")
		expect(t, s.Check(file.Bytes()), "")
		for size := range file.Len() {
			if s.Check(file.Bytes()[:size]) == nil {
				t.Errorf("%s: the first %d of %d bytes passed", codec, size, file.Len())
			}
		}
	}
}

func inField(tag byte, content string) string {
	return string(binary.AppendUvarint([]byte{tag}, uint64(len(content)))) + content
}

func TestProtobufMessages(t *testing.T) {
	order := compile(t, schemas.Protobuf, protoOrder)
	old := compile(t, schemas.Protobuf, proto2+`message M { required bool a = 1; repeated group G = 2 { required bool b = 1; } }`)
	chain := func(depth int) (data string) {
		for range depth - 1 {
			data = inField(0x22, data)
		}
		return data
	}
	for _, tc := range []struct {
		name       string
		schema     *schemas.Schema
		data, want string
	}{
		{"empty", order, "", ""},
		{"unknown fields", order, "\x78\x01\x7b\x08\x01\x7c", ""},
		{"packed and not", order, inField(0x1a, "12345678") + "\x1d1234", ""},
		{"ragged packing", order, inField(0x1a, "12345"), "field sizes: a packed value"},
		{"wire type", order, inField(0x0a, "x"), "field order_id: it has wire type 2"},
		{"path", order, inField(0x12, "") + "\x08\x01" + inField(0x12, inField(0x0a, "\xff")), "field items[1].name: a string that is not UTF-8"},
		{"high number", order, "\xc2\x3e\x01\xff", "field far: "},
		{"truncated", order, "\x08\x80", "field order_id: cut short"},
		{"huge length", order, "\x32\xff\xff\xff\xff\x0f", "field blob: cut short"},
		{"trailing zero", order, "\x08\x01\x00", "the tag at byte 2"},
		{"stray end of group", order, "\x7c", "field #15: "},
		{"deepest", order, chain(100), ""},
		{"too deep", order, chain(101), "nested more than 100 deep"},
		{"deep unknown groups", order, strings.Repeat("\x7b", 1<<20), "nested more than 100 deep"},
		{"group", old, "\x13\x08\x01\x14\x08\x01", ""},
		{"required", old, "", "field a: missing"},
		{"required in a group", old, "\x08\x01\x13\x08\x01\x14\x13\x14", "field g[1].b: missing"},
		{"open group", old, "\x08\x01\x13\x08\x01", "cut short inside a group"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			expect(t, tc.schema.Check([]byte(tc.data)), tc.want)
			expect(t, tc.schema.CheckFramed([]byte(header+"\x00"+tc.data)), tc.want)
		})
	}
}

func TestMessageIndexesChooseTheMessage(t *testing.T) {
	s := compile(t, schemas.Protobuf, protoOrder)
	for data, want := range map[string]string{
		long(1) + long(1) + "\x08\x01":           `{"n":-1}`,
		long(2) + long(0) + long(0):              `{"name":""}`,
		long(2) + long(0) + long(2) + "\x08\x01": `{"b":true}`, // Counting the map's entry type,
		long(2) + long(0) + long(1) + "\x08\x01": `{"b":true}`, // and not.
	} {
		if got, err := s.ToJSON(nil, []byte(header+data), roomy); string(got) != want {
			t.Errorf("%q: got %s, %v", data, got, err)
		}
	}
	for data, want := range map[string]string{"": "missing", long(-1): "malformed", long(1 << 60): "cut short", long(1) + long(2): "no message at index 2"} {
		expect(t, s.CheckFramed([]byte(header+data)), want)
	}
	_, value, err := compile(t, schemas.Protobuf, proto3+`message Key {} message Value {}`).Parts()
	expect(t, err, "")
	expect(t, value.CheckFramed([]byte(header+"\x00")), "it holds Key, not Value")
	expect(t, compile(t, schemas.Protobuf, proto3).Check(nil), "declares no message")
}

func TestJSONRecords(t *testing.T) {
	const (
		order     = `{"properties":{"items":{"items":{"oneOf":[{"type":"null"},{"type":"object","properties":{"n":{"maximum":9007199254740992}},"required":["n"],"additionalProperties":false}]}}}}`
		branching = `{"anyOf":[{"items":{"$ref":"#"},"type":"array"},{"items":{"$ref":"#"},"type":"array"}]}`
		// Only the dynamic scope leads to "hidden".
		dynamic = `{"$schema":"https://json-schema.org/draft/2020-12/schema","$id":"https://example.test/root","$ref":"inner","$defs":{
			"inner":{"$id":"inner","$dynamicRef":"#a","$defs":{"a":{"$dynamicAnchor":"a"}}},
			"hidden":{"$dynamicAnchor":"a","allOf":[{"items":{"$ref":"#/$defs/hidden"}},{"items":{"$ref":"#/$defs/hidden"}}]}}}`
	)
	symbols := make([]string, 5000)
	for i := range symbols {
		symbols[i] = fmt.Sprint("a", i)
	}
	longEnum := `{"items":{"enum":` + marshal(append(symbols, "b")) + `}}`
	deep := strings.Repeat("[", 60) + "1" + strings.Repeat("]", 60)
	for _, tc := range []struct{ name, schema, data, want string }{
		{"valid", order, `{"items":[null,{"n":9007199254740992}]}`, ""},
		{"exact numbers", order, `{"items":[null,{"n":9007199254740993}]}`, "field items[1].n: maximum"},
		{"required", order, `{"items":[{}]}`, "field items[0].n: missing"},
		{"extra", order, `{"items":[{"n":1,"x":1}]}`, "field items[0].x: "},
		{"repeated key", order, `{"items":[{}],"items":[]}`, "field items: given twice"},
		{"format", `{"format":"date"}`, `"soon"`, "not valid date"},
		{"trailing", `{}`, `1 1`, "not JSON at line 1, column 3"},
		{"deepest", `{}`, nested(100), ""},
		{"too deep", `{}`, nested(101), "nested more than 100 deep"},
		{"huge number", `{"multipleOf":3}`, `1e999999999`, "exponent"},
		{"long enum", longEnum, `["b"]`, ""},
		{"not in a long enum", longEnum, `["b","c"]`, "field [1]: value must be one of"},
		{"long enum many times", longEnum, `[` + strings.Repeat(`"c",`, 100_000) + `"c"]`, "steps"},
		{"exponential", branching, deep, "steps"},
		{"exponential under not", `{"not":{"$ref":"#/definitions/b"},"definitions":{"b":` + strings.ReplaceAll(branching, `"#"`, `"#/definitions/b"`) + `}}`, deep, "steps"},
		{"exponential through a dynamic anchor", dynamic, deep, "steps"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := compile(t, schemas.JSON, tc.schema)
			expect(t, s.Check([]byte(tc.data)), tc.want)
			expect(t, s.CheckFramed([]byte(header+tc.data)), tc.want)
		})
	}
}

func TestAViolationCarriesItsPath(t *testing.T) {
	err := compile(t, schemas.Avro, avroItems).Check([]byte(long(1) + "\x80"))
	if violation, ok := errors.AsType[*schemas.Violation](err); !ok || violation.Path != "items[0].tags" || violation.Reason != "cut short" {
		t.Fatalf("got %#v", err)
	}
}

func TestWalkersAllocateNothing(t *testing.T) {
	for _, format := range []schemas.Format{schemas.Avro, schemas.Protobuf} {
		s, framed := sampleEvent(t, format)
		if allocations := testing.AllocsPerRun(10, func() { expect(t, s.CheckFramed(framed), "") }); allocations != 0 {
			t.Errorf("%s: %v allocations", format, allocations)
		}
	}
}

func TestASchemaServesManyAtOnce(t *testing.T) {
	for format := range eventSchemas {
		s, framed := sampleEvent(t, format)
		var group sync.WaitGroup
		for range 4 {
			group.Go(func() {
				for range 10 {
					if _, err := s.ToJSON(nil, framed, roomy); err != nil || schemas.Incompatibilities(s, s) != nil {
						t.Errorf("%s: %v", format, err)
					}
				}
			})
		}
		group.Wait()
	}
}
