package schemas_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/picokafka/picokafka/schemas"
)

// evolution is a change of schema. backward and forward are what a refusal must say, or empty for none.
type evolution struct{ old, new, backward, forward string }

func expectEvolutions(t *testing.T, format schemas.Format, wrap func(string) string, evolutions []evolution) {
	t.Helper()
	for _, e := range evolutions {
		older, newer := compile(t, format, wrap(e.old)), compile(t, format, wrap(e.new))
		for _, check := range []struct {
			reader, writer  *schemas.Schema
			direction, want string
		}{{newer, older, "backward", e.backward}, {older, newer, "forward", e.forward}, {newer, compile(t, format, wrap(e.new)), "itself", ""}} {
			got := strings.Join(schemas.Incompatibilities(check.reader, check.writer), "; ")
			if (got == "") != (check.want == "") || !strings.Contains(got, check.want) {
				t.Errorf("%s to %s, %s: got %q; want %q", e.old, e.new, check.direction, got, check.want)
			}
		}
	}
}

func TestAvroCompatibility(t *testing.T) {
	expectEvolutions(t, schemas.Avro, record, []evolution{
		{``, `{"name":"a","type":"int"}`, "field a: the writer does not have it", ""},
		{``, `{"name":"a","type":["null","int"],"default":null}`, "", ""},
		{`{"name":"a","type":"int"}`, `{"name":"b","type":"int","aliases":["a"]}`, "", "field a: "},
	})
	expectEvolutions(t, schemas.Avro, func(typ string) string { return record(`{"name":"a","type":` + typ + `}`) }, []evolution{
		{`"int"`, `"double"`, "", "field a: the reader's int cannot read the writer's double"},
		{`"string"`, `"bytes"`, "", ""},
		{`"long"`, `{"type":"long","logicalType":"timestamp-millis"}`, "", ""},
		{`"int"`, `["null","long"]`, "", "the writer's null"},
		{`["null","R"]`, `["R","int","null"]`, "", "field a: the reader's union has no branch for the writer's int"},
		{`{"type":"array","items":"int"}`, `{"type":"array","items":"long"}`, "", "field a[]: "},
		{`{"type":"enum","name":"E","symbols":["A"]}`, `{"type":"enum","name":"E","symbols":["B","A"]}`, "", "lacks the symbol B"},
		{`{"type":"enum","name":"E","symbols":["A"],"default":"A"}`, `{"type":"enum","name":"other.E","symbols":["A","B"]}`, "", ""},
		{`{"type":"fixed","name":"F","size":1}`, `{"type":"fixed","name":"F","size":2}`, "2 bytes for the reader", "1 bytes for the reader"},
		{`{"type":"fixed","name":"F","size":1}`, `{"type":"fixed","name":"G","size":1,"aliases":["F"]}`, "", "the writer's fixed G"},
		{`["null",{"type":"record","name":"In","fields":[]}]`, `["null",{"type":"record","name":"In","fields":[{"name":"b","type":"int"}]}]`, "field a.b: ", ""},
	})
}

func TestJSONSchemaCompatibility(t *testing.T) {
	const closed = `"additionalProperties":false`
	expectEvolutions(t, schemas.JSON, func(rest string) string { return `{"type":"object",` + rest + `}` }, []evolution{
		{`"properties":{}`, `"properties":{"a":{"type":"string"}}`, "field a: only the reader declares it", ""},
		{`"properties":{}`, `"properties":{"a":{}}`, "", ""},
		{closed, closed + `,"properties":{"a":{"type":"string"}}`, "", "field a: only the writer declares it"},
		{closed, closed + `,"properties":{"a":{}},"required":["a"]`, "field a: the reader requires it", "field a: "},
		{`"properties":{"a":{"default":1}}`, `"properties":{"a":{"default":1}},"required":["a"]`, "", ""},
		{`"properties":{}`, closed, "additionalProperties", ""},
		{`"patternProperties":{"^a":{"type":"integer"}}`, `"properties":{"ab":{"type":"number"}}`, "", "field ab: "},
		{`"properties":{"next":{"$ref":"#"}}`, `"properties":{"next":{"$ref":"#"}},"maxProperties":1`, "only the reader has maxProperties", ""},
		{`"dependencies":{"a":["b"]}`, `"dependencies":{"a":["b","c"]}`, `field a: only the reader requires "c"`, ""},
	})
	expectEvolutions(t, schemas.JSON, func(rest string) string {
		return `{"$schema":"https://json-schema.org/draft/2020-12/schema",` + rest + `}`
	}, []evolution{
		{`"unevaluatedProperties":false`, `"unevaluatedProperties":false,"properties":{"a":{"type":"null"}}`, "", "field a: "},
		{`"prefixItems":[{}],"unevaluatedItems":false`, `"prefixItems":[{},{}],"unevaluatedItems":false`, "", "field []: "},
		{`"contains":{},"minContains":1`, `"contains":{},"minContains":2`, "minContains", ""},
	})
	expectEvolutions(t, schemas.JSON, func(a string) string { return `{"properties":{"a":` + a + `}}` }, []evolution{
		{`{"type":"integer"}`, `{"type":"number"}`, "", "field a: the reader takes integer where the writer has number"},
		{`{"type":"string"}`, `{"type":["null","string"]}`, "", "field a: "},
		{`{"type":"string","maxLength":3}`, `{"type":"string","maxLength":4}`, "", "maxLength is tighter"},
		{`{"type":"string"}`, `{"type":"string","pattern":"a"}`, "pattern", ""},
		{`{"minimum":1,"multipleOf":4}`, `{"minimum":0,"multipleOf":2}`, "", "multipleOf"},
		{`{"type":"string","enum":["x"]}`, `{"type":"string","enum":["y","x"]}`, "", `field a: the reader's enum lacks "y"`},
		{`{"type":"string","enum":["x"]}`, `{"type":"string"}`, "", "field a: "},
		{`{"items":{"type":"integer"}}`, `{"items":{"type":"number"}}`, "", "field a[]: "},
		{`{"items":[{}],"additionalItems":false}`, `{"items":[{},{"type":"null"}],"additionalItems":false}`, "", "field a[]: "},
		{`{"oneOf":[{"type":"null"},{"properties":{"b":{"type":"integer"}}}]}`, `{"oneOf":[{"properties":{"b":{"type":"number"}}},{"type":"null"}]}`, "", "field a.b: "},
		{`{"oneOf":[{"type":"null"},{"type":"string"}]}`, `{"anyOf":[{"type":"null"},{"type":"string"}]}`, "", "oneOf"},
		{`{"anyOf":[{"type":"string"}]}`, `{"allOf":[{"type":"number"},{"type":"string"}]}`, "field a: ", ""},
		{`{"allOf":[{"type":"string"}]}`, `{"allOf":[{"type":"string"},{"type":"string"}]}`, "", ""},
		{`{"not":{"type":"number"}}`, `{"not":{"type":"integer"}}`, "", `"not"`},
	})
}

func TestProtobufCompatibility(t *testing.T) {
	expectEvolutions(t, schemas.Protobuf, func(body string) string { return proto3 + `message M {` + body + `} message N {} enum E { Z = 0; }` }, []evolution{
		{`int32 a = 1;`, `E renamed = 1; M b = 2;`, "", ""},
		{`string a = 1;`, `repeated bytes a = 1;`, "", ""},
		{`int32 a = 1;`, `sint32 a = 1;`, "field M.a: the reader's sint32 cannot read the writer's int32", "field M.a: "},
		{`optional int32 a = 1;`, `repeated int32 a = 1;`, "field M.a: it is repeated for the reader", "field M.a: "},
		{`M a = 1;`, `N a = 1;`, "field M.a: the reader's message N", "field M.a: "},
		{`map<string, int32> a = 1;`, `map<string, int64> b = 1;`, "", ""},
		{`map<string, int32> a = 1;`, `map<string, float> a = 1;`, "field M.a: ", "field M.a: "},
		{``, `message In {}`, "", "lacks the writer's message M.In"},
		{`bool a = 1;`, `oneof o { bool a = 1; bool b = 2; }`, "", ""},
		{`bool a = 1; bool b = 2;`, `oneof o { bool a = 1; bool b = 2; }`, "field M.o: ", ""},
		{`oneof o { bool a = 1; }`, `oneof o { bool a = 1; bool b = 2; }`, "", "field M.b: it is in the writer's oneof o"},
		{`oneof o { bool a = 1; } oneof p { bool b = 2; }`, `oneof q { bool a = 1; bool b = 2; }`, "field M.q: ", ""},
		{`oneof o { bool a = 1; bool b = 2; }`, `oneof renamed { bool a = 1; }`, "field M.b: ", ""},
		{`oneof o { bool a = 1; } bool b = 2;`, `oneof o { bool a = 1; bool b = 2; }`, "field M.o: ", ""},
	})
	expectEvolutions(t, schemas.Protobuf, func(rest string) string { return proto2 + rest }, []evolution{
		{`message M {}`, `message M { required bool a = 1; }`, "field M.a: the reader requires it", "field M.a: the writer requires it"},
		{`package a;`, `package b;`, "package", "package"},
	})
}

func TestFormatsCannotReadEachOther(t *testing.T) {
	const text = `{"type":"string"}`
	if schemas.Incompatibilities(compile(t, schemas.Avro, text), compile(t, schemas.JSON, text)) == nil {
		t.Fatal("Avro read JSON")
	}
}

// doubling returns a record that holds 2^levels values of the leaf type.
func doubling(levels int, leaf, extra string) string {
	text := `{"type":"record","name":"L0","fields":[{"name":"a",` + leaf + `}]}`
	for i := 1; i <= levels; i++ {
		text = fmt.Sprintf(`{"type":"record","name":"L%d","fields":[{"name":"a","type":%s%s},{"name":"b","type":"L%d"%s}]}`, i, text, extra, i-1, extra)
	}
	return text
}

func TestSharedTypesAreComparedOnceAndReasonsAreFew(t *testing.T) {
	reasons := schemas.Incompatibilities(compile(t, schemas.Avro, doubling(60, `"type":"int"`, "")), compile(t, schemas.Avro, doubling(60, `"type":"long"`, "")))
	if len(reasons) != 20 || !strings.Contains(reasons[0], ".a.a: the reader's int") {
		t.Fatalf("got %q", reasons)
	}
}
