package schemas_test

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/picokafka/picokafka/schemas"
)

// expectRoundTrip transcodes text and wants it back, or want if that is not empty.
func expectRoundTrip(t fataler, s *schemas.Schema, text, want string) (framed []byte) {
	t.Helper()
	framed, err := s.FromJSON(nil, schemaID, []byte(text), roomy)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	got, err := s.ToJSON([]byte("data: "), framed, roomy)
	if want = "data: " + cmp.Or(want, text); err != nil || string(got) != want {
		t.Fatalf("got %s, %v; want %s", got, err, want)
	}
	return framed
}

const (
	avroPrice  = `{"type":"bytes","logicalType":"decimal","precision":5,"scale":2}`
	avroMillis = `{"type":"long","logicalType":"timestamp-millis"}`
	avroPets   = `[{"type":"record","name":"Cat","fields":[{"name":"lives","type":"int"}]},{"type":"record","name":"Dog","fields":[{"name":"tricks","type":` + avroInts + `}]}]`
)

func TestPlainJSONBecomesAvro(t *testing.T) {
	for _, tc := range []struct{ schema, text, datum, back string }{
		{`"long"`, `9223372036854775807`, long(1<<63 - 1), ``},
		{`"long"`, `"9007199254740993"`, long(1<<53 + 1), `9007199254740993`},
		{`"int"`, `1.5e3`, long(1500), `1500`},
		{`"float"`, `0.1`, "\xcd\xcc\xcc\x3d", ``},
		{`"float"`, `"-Infinity"`, "\x00\x00\x80\xff", ``},
		{`"string"`, `"\"\u00e9\n\u0001\\"`, sized("\"é\n\x01\\"), `"\"é\n\u0001\\"`},
		{`"bytes"`, `"/wA="`, sized("\xff\x00"), ``},
		{`["null","string"]`, `"a"`, long(1) + sized("a"), ``},
		{`["long","string"]`, `"1"`, long(1) + sized("1"), ``},
		{`["float","double","int","long"]`, `9007199254740993`, long(3) + long(1<<53+1), ``},
		{`["float","double","int"]`, `0.5`, long(1) + "\x00\x00\x00\x00\x00\x00\xe0\x3f", ``},
		{avroPets, `{"tricks":[1]}`, long(1) + long(1) + long(1) + long(0), ``},
		{avroPrice, `-1.28`, sized("\x80"), ``},
		{avroPrice, `"1.3"`, sized("\x00\x82"), `1.30`},
		{`{"type":"fixed","name":"F","size":3,"logicalType":"decimal","precision":4}`, `-2`, "\xff\xff\xfe", ``},
		{avroMillis, `"1970-01-01T01:00:01.500+01:00"`, long(1500), `1500`},
		{`{"type":"int","logicalType":"date"}`, `"1969-12-31"`, long(-1), `-1`},
		{`{"type":"int","logicalType":"time-millis"}`, `"00:01:00.25"`, long(60_250), `60250`},
		{
			record(`{"name":"a","type":"long","default":9007199254740993},{"name":"b","type":["bytes","string"],"default":"\u00ff"},{"name":"c","type":"boolean"},{"name":"d","type":["int","null"],"default":null}`),
			`{"c":true}`, long(1<<53+1) + long(0) + sized("\xff") + "\x01" + long(1), `{"a":9007199254740993,"b":"/w==","c":true,"d":null}`,
		},
	} {
		if framed := expectRoundTrip(t, compile(t, schemas.Avro, tc.schema), tc.text, tc.back); string(framed) != header+tc.datum {
			t.Errorf("%s as %s: got %q", tc.text, tc.schema, framed)
		}
	}
}

func TestPlainJSONBecomesProtobuf(t *testing.T) {
	s := compile(t, schemas.Protobuf, protoOrder)
	const zeros = `"items":[],"sizes":[],"colors":{}`
	framed := expectRoundTrip(t, s, `{"orderId":9007199254740993}`, `{"order_id":"9007199254740993",`+zeros+`}`)
	if want := header + "\x00\x08\x81\x80\x80\x80\x80\x80\x80\x10"; string(framed) != want {
		t.Errorf("got %q", framed)
	}
	expectRoundTrip(t, s, `{"order_id":"1","items":[{"name":"a"}],"sizes":[1],"colors":{"a":"BLUE"},"blob":"/w==","at":"2026-01-02T03:04:05.006Z",`+
		`"extra":{"@type":"type.googleapis.com/Second","n":1},"free":{"a":[null,1]}}`, "")
}

func TestJSONThatDoesNotFitNamesItsField(t *testing.T) {
	twins := `{"type":"record","name":"A","fields":[{"name":"n","type":["A",{"type":"record","name":"B","fields":[{"name":"n","type":["A","B"]}]}]}]}`
	for _, tc := range []struct {
		format             schemas.Format
		schema, text, want string
	}{
		{schemas.Avro, avroItems, `{"items":[{"tags":{}},{"tags":{"a":1}}]}`, "field items[1].tags.a: expected boolean, not a number"},
		{schemas.Avro, avroItems, `{}`, "field items: missing"},
		{schemas.Avro, avroItems, `{"items":[],"itmes":[]}`, "field itmes: not a field of record R"},
		{schemas.Avro, avroItems, `{"items":[]`, "not JSON at line 1"},
		{schemas.Avro, avroList, `{"next":1}`, "field next: expected null or record R, not a number"},
		{schemas.Avro, avroPets, `{"tricks":[true]}`, "field tricks[0]: "},
		{schemas.Avro, `"int"`, `2147483648`, "does not fit an int"},
		{schemas.Avro, `"long"`, `9223372036854775808`, "at most 64 bits"},
		{schemas.Avro, `"long"`, `1.5`, "a whole number"},
		{schemas.Avro, `"long"`, `"1e999999999"`, "a whole number"},
		{schemas.Avro, `"float"`, `1e39`, "is not a float"},
		{schemas.Avro, `"bytes"`, `"?"`, "base64"},
		{schemas.Avro, `{"type":"fixed","name":"F","size":2}`, `"AA=="`, "takes 2 bytes, not 1"},
		{schemas.Avro, avroPrice, `1.005`, "does not fit a decimal"},
		{schemas.Avro, avroPrice, `1000`, "does not fit a decimal"},
		{schemas.Avro, avroMillis, `"today"`, "a time like"},
		{schemas.Avro, avroNulls, `[` + strings.Repeat("null,", 65_536) + `null]`, "take no bytes"},
		{schemas.Avro, twins, strings.Repeat(`{"n":`, 60) + "1" + strings.Repeat("}", 60), "too many steps"},
		{schemas.Protobuf, protoOrder, "{\n\"items\":[{\"name\":\"é\"},{\"name\":1}]}", "field items[1].name: invalid value"},
		{schemas.Protobuf, protoOrder, `{"next":{"nxet":1}}`, "field next.nxet: unknown field"},
		{schemas.Protobuf, protoOrder, strings.Repeat(`{"next":`, 100) + "{}" + strings.Repeat("}", 100), "nested more than 100 deep"},
		{schemas.Protobuf, proto2 + `message M { required bool a = 1; }`, `{}`, "field a: missing"},
	} {
		got, err := compile(t, tc.format, tc.schema).FromJSON([]byte("kept"), schemaID, []byte(tc.text), roomy)
		if _, ok := errors.AsType[*schemas.Violation](err); !ok || string(got) != "kept" || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%.80s: got %.80q, %.300v; want %q", tc.text, got, err, tc.want)
		}
	}
}

func TestOutputMayReachItsLimitAndNotPassIt(t *testing.T) {
	for format := range eventSchemas {
		s, framed := sampleEvent(t, format)
		text, err := s.ToJSON(nil, framed, roomy)
		expect(t, err, "")
		for over, want := range []error{nil, schemas.ErrTooLarge} {
			_, toErr := s.ToJSON([]byte("before"), framed, len(text)-over)
			_, fromErr := s.FromJSON([]byte("before"), schemaID, text, len(framed)-over)
			if !errors.Is(toErr, want) || !errors.Is(fromErr, want) {
				t.Errorf("%s, %d bytes over: got %v and %v", format, over, toErr, fromErr)
			}
		}
	}
}

func TestAFewBytesCannotExpandWithoutBound(t *testing.T) {
	_, err := compile(t, schemas.Avro, doubling(60, `"type":"null"`, "")).ToJSON(nil, []byte(header), roomy)
	expect(t, err, schemas.ErrTooLarge.Error())

	_, err = schemas.Compile(schemas.Avro, doubling(60, `"type":"null","default":null`, `,"default":{}`), nil)
	expect(t, err, "too many steps")

	// Unbounded, this is 5 GB of JSON.
	wide := fmt.Sprintf(`%s import "google/protobuf/any.proto"; message M { repeated M m = 1; google.protobuf.Any any = 2; bool %s = 3; }`, proto3, strings.Repeat("x", 100_000))
	s, many := compile(t, schemas.Protobuf, wide), strings.Repeat("\x0a\x00", 50_000)
	for _, data := range []string{many, inField(0x12, inField(0x0a, "/M")+inField(0x12, many))} {
		_, err = s.ToJSON(nil, []byte(header+"\x00"+data), roomy)
		expect(t, err, schemas.ErrTooLarge.Error())
	}
}
