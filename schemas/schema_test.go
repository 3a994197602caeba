package schemas_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/picokafka/picokafka/schemas"
)

const (
	proto2   = `syntax = "proto2"; `
	proto3   = `syntax = "proto3"; `
	schemaID = 7
	header   = "\x00\x00\x00\x00\x07"
	roomy    = 1 << 20
)

// fataler is a test, a benchmark or a property's run.
type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

func compile(t fataler, format schemas.Format, text string, refs ...schemas.Reference) *schemas.Schema {
	t.Helper()
	s, err := schemas.Compile(format, text, refs)
	if err != nil {
		t.Fatalf("%.300s: %v", text, err)
	}
	return s
}

// expect wants no error if want is empty, and else one that contains it.
func expect(t fataler, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || (err != nil && !strings.Contains(err.Error(), want)) {
		t.Fatalf("got %.400v; want %q", err, want)
	}
}

func record(fields string) string { return `{"type":"record","name":"R","fields":[` + fields + `]}` }

func TestFormatsHaveConfluentsNames(t *testing.T) {
	for name, want := range map[string]schemas.Format{"": 1, "AVRO": 1, "JSON": 2, "PROTOBUF": 3, "XML": 0} {
		if got, err := schemas.ParseFormat(name); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q: got %v, %v", name, got, err)
		}
	}
}

func TestAFaultInASchemaHasAPosition(t *testing.T) {
	for _, tc := range []struct {
		format     schemas.Format
		text, want string
	}{
		{schemas.Avro, "{\r\n\"type\": record}", "line 2, column 9"},
		{schemas.Avro, "", "line 1, column 1"},
		{schemas.Avro, "null", "line 1, column 1: unknown type"},
		{schemas.Avro, record("{\"name\":\"a\",\"type\":\"int\"},\n {\"name\":\"b\",\"type\":\"strng\"},\n{\"name\":\"c\",\"type\":\"int\"}"), `line 2, column 2: field "b": unknown type: strng`},
		{schemas.Avro, record("{\"name\":\"a\",\"type\":\"int\"},\n{\"name\":\"a\",\"type\":\"int\"}"), `line 2, column 1: field "a": duplicate`},
		{schemas.Avro, record(`{"name":"a","type":{"type":"record","name":"In","fields":[` + "\n" + `{"name":"b-c","type":"int"}]}}`), `line 2, column 1: field "b-c"`},
		{schemas.Avro, record("{\"name\":\"a\",\"type\":\"int\",\n\"default\":\"x\"}"), `line 2, column 1: the default of field "a"`},
		{schemas.Avro, record(`{"name":"a","type":"R","default":{}}`), "nested more than 100 deep"},
		{schemas.Avro, record(`7`), "line 1, column 39"},
		{schemas.Avro, `["int","int"]`, "unique"},
		{schemas.Avro, `{"type":"fixed","name":"F","size":-1}`, "line 1, column 1"},
		{schemas.Avro, `{"type":"enum","name":"E","symbols":["A","A"]}`, `duplicate symbol "A"`},
		{schemas.Avro, `{"type":"int","type":"long"}`, "given twice, at line 1, column 15"},
		{schemas.Avro, nested(301), "nested more than 300 deep"},
		{schemas.Avro, strings.Repeat(" ", schemas.MaxSchemaBytes) + `"int"`, "the limit is 1048576"},
		{schemas.JSON, "{\"properties\":{\"a\":{\n \"type\":\"strng\"}}}", "line 2, column 2: field properties.a.type"},
		{schemas.JSON, "{\"items\":{\n\"$ref\":\"#/definitions/gone\"}}", "line 2, column 1"},
		{schemas.JSON, "{\"items\":{\n\"$ref\":\"other.json#/a\"}}", "line 2, column 1"},
		{schemas.JSON, "{\n\"pattern\":\"(\"}", "line 2, column 1"},
		{schemas.JSON, `{"maximum":1e999999999}`, "an exponent of more than 3 digits"},
		{schemas.JSON, `{"anyOf":[` + strings.Repeat("{},", 10_000) + `{}]}`, "the limit is 10000"},
		{schemas.Protobuf, proto3 + "message M {\r\n  strng a = 1; }", "line 2, column 3"},
		{schemas.Protobuf, proto3 + "\nimport \"other.proto\";", `line 2, column 8: the import "other.proto" is not among`},
		{schemas.Protobuf, proto3 + "option (a) = " + strings.Repeat("{a ", 101), "nested more than 100 deep"},
		{schemas.Protobuf, " \r\n", "it is empty"},
		{schemas.Protobuf, "abcd", "neither .proto text nor a FileDescriptorProto"},
	} {
		_, err := schemas.Compile(tc.format, tc.text, nil)
		if !errors.Is(err, schemas.ErrInvalidSchema) || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%.200s: got %.400v; want %q", tc.text, err, tc.want)
		}
	}
}

func TestReferencesReadNeitherNetworkNorDisk(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a schema was fetched") }))
	defer server.Close()
	dir := t.TempDir()
	t.Chdir(dir)
	expect(t, os.WriteFile("a.json", []byte(`{}`), 0o600), "")
	expect(t, os.WriteFile("a.proto", []byte(proto3), 0o600), "")
	for _, address := range []string{server.URL + "/a.json", "file://" + filepath.Join(dir, "a.json"), "a.json"} {
		for _, keyword := range []string{"$ref", "$schema"} {
			if _, err := schemas.Compile(schemas.JSON, fmt.Sprintf(`{%q:%q}`, keyword, address), nil); err == nil {
				t.Errorf("%s reached %s", keyword, address)
			}
		}
	}
	for _, path := range []string{"a.proto", filepath.Join(dir, "a.proto")} {
		_, err := schemas.Compile(schemas.Protobuf, fmt.Sprintf("%s import %q;", proto3, path), nil)
		expect(t, err, "is not among the schema's references")
	}
}

func TestReferencesBringTheirOwn(t *testing.T) {
	for _, tc := range []struct {
		format schemas.Format
		names  [2]string
		texts  [3]string
	}{
		{schemas.Avro, [2]string{"Leaf", "b.Middle"}, [3]string{
			`{"type":"record","name":"Leaf","fields":[{"name":"n","type":"int","default":3}]}`,
			`{"type":"record","name":"b.Middle","fields":[{"name":"leaf","type":"Leaf"}]}`,
			record(`{"name":"middle","type":"b.Middle"}`),
		}},
		{schemas.JSON, [2]string{"https://example.test/leaf", "./middle.json"}, [3]string{
			`{"definitions":{"leaf":{"properties":{"n":{"type":"integer"}}}}}`,
			`{"properties":{"leaf":{"$ref":"https://example.test/leaf#/definitions/leaf"}}}`,
			`{"$id":"https://example.test/a/top.json","properties":{"middle":{"$ref":"./middle.json"}}}`,
		}},
		{schemas.Protobuf, [2]string{"a/leaf.proto", "middle.proto"}, [3]string{
			proto3 + `package a; message Leaf { int32 n = 1; }`,
			proto3 + `import "a/leaf.proto"; message Middle { a.Leaf leaf = 1; }`,
			proto3 + `import "middle.proto"; message Top { Middle middle = 1; }`,
		}},
	} {
		t.Run(tc.format.String(), func(t *testing.T) {
			leaf := compile(t, tc.format, tc.texts[0])
			middle := schemas.Reference{Name: tc.names[1], Schema: compile(t, tc.format, tc.texts[1], schemas.Reference{Name: tc.names[0], Schema: leaf})}
			top := compile(t, tc.format, tc.texts[2], middle)
			for _, s := range []*schemas.Schema{top, compile(t, tc.format, top.Canonical(true), middle), compile(t, tc.format, top.Serialized(), middle)} {
				expectRoundTrip(t, s, `{"middle":{"leaf":{"n":1}}}`, "")
				_, err := s.FromJSON(nil, schemaID, []byte(`{"middle":{"leaf":{"n":true}}}`), roomy)
				expect(t, err, "field middle.leaf.n: ")
			}
		})
	}
}

func TestReferencesAreLimited(t *testing.T) {
	last := compile(t, schemas.JSON, `{}`)
	for i := range schemas.MaxReferences {
		last = compile(t, schemas.JSON, `{}`, schemas.Reference{Name: fmt.Sprint(i), Schema: last})
	}
	_, err := schemas.Compile(schemas.JSON, `{}`, []schemas.Reference{{Name: "more", Schema: last}})
	expect(t, err, "more than 500 schemas")
	_, err = schemas.Compile(schemas.Avro, `"int"`, []schemas.Reference{{Name: "other", Schema: last}})
	expect(t, err, "is not a schema of type AVRO")
}

func TestCanonicalFormsTellSchemasApart(t *testing.T) {
	const bom = "\xef\xbb\xbf"
	for _, tc := range []struct {
		format           schemas.Format
		a, b             string
		same, normalized bool
	}{
		{schemas.Avro, bom + "{\r\n\"type\": \"string\"}\r\n", `"string"`, true, true},
		{schemas.Avro, `{"fields":[],"name":"a.R","type":"record"}`, `{"type":"record","name":"R","namespace":"a","fields":[]}`, true, true},
		{schemas.Avro, `{"type":"int","x":1,"y":2}`, `{"type":"int","y":2,"x":1}`, false, true},
		{schemas.Avro, record(`{"name":"a","type":"int","doc":"x"}`), record(`{"name":"a","type":"int"}`), false, false},
		{schemas.Avro, record(`{"name":"a","type":"long","default":9007199254740993}`), record(`{"name":"a","type":"long","default":9007199254740992}`), false, false},
		{schemas.JSON, bom + "{\r\n \"title\": \"\\u0061\" }", `{"title":"a"}`, true, true},
		{schemas.JSON, `{"title":"a","type":"null"}`, `{"type":"null","title":"a"}`, false, true},
		{schemas.JSON, `{"title":"a"}`, `{"title":"b"}`, false, false},
		{schemas.Protobuf, proto3 + "// Note\rmessage M {\r M m = 1; }", proto3 + "message M{.M m=1;}", true, true},
		{schemas.Protobuf, bom + proto3 + "// Note {\r\npackage p; message M {\r\n M m = 1; }", proto3 + "package p; message M{.p.M m=1;}", true, true},
		{schemas.Protobuf, proto3 + "message M { int32 a = 1; oneof o { bool c = 4; bool d = 2; } bool b = 3; }", proto3 + "message M { bool b = 3; oneof o { bool d = 2; bool c = 4; } int32 a = 1; }", false, true},
		{schemas.Protobuf, proto3 + "message A {} message B {}", proto3 + "message B {} message A {}", false, false},
	} {
		a, b := compile(t, tc.format, tc.a), compile(t, tc.format, tc.b)
		for normalize, want := range map[bool]bool{false: tc.same, true: tc.normalized} {
			text := a.Canonical(normalize)
			if (text == b.Canonical(normalize)) != want || compile(t, tc.format, text).Canonical(normalize) != text {
				t.Errorf("normalize=%t: want same=%t and a fixed point:\n%s\n%s", normalize, want, text, b.Canonical(normalize))
			}
		}
	}
}

func TestAvroIsWrittenAsJavaWritesIt(t *testing.T) {
	s := compile(t, schemas.Avro, `{"x":1,"name":"a.R","doc":"d","type":"record","fields":[
		{"default":"A","type":{"symbols":["A"],"name":"E","namespace":"a","type":"enum"},"name":"e"}, {"name":"f","type":"a.E","order":"ascending"},
		{"name":"g","type":{"type":"fixed","name":"F","namespace":"","size":1}}]}`)
	want := `{"type":"record","name":"R","namespace":"a","doc":"d","fields":[{"name":"e","type":{"type":"enum","name":"E","symbols":["A"]},"default":"A"},` +
		`{"name":"f","type":"E"},{"name":"g","type":{"type":"fixed","name":"F","namespace":"","size":1}}],"x":1}`
	if got := s.Canonical(false); got != want {
		t.Fatalf("got %s", got)
	}
}

func descriptorOf(t fataler, s *schemas.Schema) *descriptorpb.FileDescriptorProto {
	raw, err := base64.StdEncoding.DecodeString(s.Serialized())
	expect(t, err, "")
	var file descriptorpb.FileDescriptorProto
	expect(t, proto.Unmarshal(raw, &file), "")
	return &file
}

func TestADescriptorIsTheSameSchemaAsItsText(t *testing.T) {
	s := compile(t, schemas.Protobuf, proto3+`package p; import "google/protobuf/timestamp.proto"; import "confluent/meta.proto";
		import "confluent/type/decimal.proto"; import "google/type/date.proto"; option go_package = "p/q";
		message M {
			message Before { bool b = 1; bool _odd__name_2_ = 2; }
			map<string, Before> z = 9;
			message Between {}
			oneof o { string s = 1 [json_name = "S"]; google.type.Date day = 2; }
			map<int32, bytes> a = 3;
			message After {}
			optional google.protobuf.Timestamp sent_at = 4;
			confluent.type.Decimal price = 5 [(confluent.field_meta) = {params: [{key: "scale", value: "2"}, {key: "b", value: "1"}, {key: "c", value: "1"}, {key: "a", value: "1"}], tags: ["PII"]}];
			reserved 20 to 30;
		}`)
	file := descriptorOf(t, s)
	file.Name = new("orders.proto")
	// protoc's generated code has only the JSON names that were chosen.
	for _, m := range append(file.MessageType[0].NestedType, file.MessageType[0]) {
		for _, f := range m.Field {
			if f.GetJsonName() != "S" {
				f.JsonName = nil
			}
		}
	}
	raw, err := proto.Marshal(file)
	expect(t, err, "")
	if got := compile(t, schemas.Protobuf, base64.StdEncoding.EncodeToString(raw)).Canonical(false); got != s.Canonical(false) || !strings.Contains(got, "PII") {
		t.Fatalf("got %s\nwant %s", got, s.Canonical(false))
	}
	for _, normalize := range []bool{false, true} {
		nested := descriptorOf(t, compile(t, schemas.Protobuf, s.Canonical(normalize))).MessageType[0].NestedType
		if got := nested[0].GetName() + nested[2].GetName() + nested[4].GetName(); got != "BeforeBetweenAfter" {
			t.Errorf("message indexes moved in:\n%s", s.Canonical(normalize))
		}
	}
}

func TestPartsSplitsOnlyAnEnvelope(t *testing.T) {
	const point = `{"type":"record","name":"P","fields":[{"name":"x","type":"int"}]}`
	for _, tc := range []struct {
		format schemas.Format
		// key and value are JSON that the part takes, or empty if there is no such part.
		text, key, value string
		whole            bool
	}{
		{schemas.Avro, record(`{"name":"key","type":` + point + `},{"name":"value","type":{"type":"array","items":"P"}}`), `{"x":1}`, `[{"x":2}]`, false},
		{schemas.Avro, record(`{"name":"key","type":"string"}`), `"k"`, ``, false},
		{schemas.Avro, record(`{"name":"value","type":"int"},{"name":"unit","type":"string"}`), ``, `{"value":1,"unit":"m"}`, true},
		{schemas.Avro, record(``), ``, `{}`, true},
		{schemas.JSON, `{"definitions":{"n":{"type":"integer"}},"properties":{"key":{"type":"string"},"value":{"$ref":"#/definitions/n"}}}`, `"k"`, `1`, false},
		{schemas.JSON, `{"type":"object","properties":{"value":{},"unit":{}}}`, ``, `{"value":1}`, true},
		{schemas.JSON, `{"type":"object","properties":{"value":{}},"minProperties":1}`, ``, `{"value":1}`, true},
		{schemas.Protobuf, proto3 + `message Key { string k = 1; } message Value { int32 v = 1; }`, `{"k":"a"}`, `{"v":1}`, false},
		{schemas.Protobuf, proto3 + `message Other { bool o = 1; } message Value { int32 v = 1; }`, ``, `{"o":true}`, true},
	} {
		s := compile(t, tc.format, tc.text)
		key, value, err := s.Parts()
		if err != nil || (key == nil) != (tc.key == "") || (value == nil) != (tc.value == "") || (value == s) != tc.whole {
			t.Fatalf("%s: got %v, %v, %v", tc.text, key, value, err)
		}
		for part, text := range map[*schemas.Schema]string{key: tc.key, value: tc.value} {
			if part != nil {
				expectRoundTrip(t, part, text, "")
				if _, err := part.FromJSON(nil, schemaID, []byte(`true`), roomy); err == nil {
					t.Errorf("%s: a part checks nothing", tc.text)
				}
			}
		}
	}
}

func TestAPartThatCannotStandAloneIsRefused(t *testing.T) {
	_, _, err := compile(t, schemas.JSON, `{"properties":{"key":{},"value":{"$ref":"#/properties/key"}}}`).Parts()
	expect(t, err, "the envelope's value does not stand alone")
}
