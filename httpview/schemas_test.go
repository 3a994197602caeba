package httpview

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/brokertest"
	"github.com/picokafka/picokafka/storage/objstore"
	"github.com/picokafka/picokafka/storage/vfs"
)

const (
	plainJSON = "Content-Type: application/json"
	asAvro    = "Content-Type: application/avro"
	asBytes   = "Content-Type: application/octet-stream"
	validated = "Pico-Schema-Validate: true"

	// idOne is {"id":1} in avroRecord(idField).
	idOne = "\x02"
)

func framed(id byte, datum string) string { return string([]byte{0, 0, 0, 0, id}) + datum }

func (r reply) wantViolation(cause string) {
	r.t.Helper()
	r.wantError(400, "schema_violation", cause)
}

// bind puts an Avro schema, and makes a stream of the same name that validates against it.
func (n *node) bind(name, schema string, headers ...string) {
	n.t.Helper()
	n.do("PUT /_schemas/"+name, schema, asAvro).want(204)
	n.do("PUT /"+name, "", append(headers, "Pico-Schema: "+name, validated)...).want(201)
}

func TestASchemaFileComesBackAsItWasPut(t *testing.T) {
	n := start(t, setup{})
	for name, tc := range map[string]struct{ text, contentType string }{
		"a/b.avsc": {"\uFEFF{\r\n \"type\": \"long\"\r\n}\r\n", "application/avro"},
		"b.json":   {"\uFEFF{\"type\":\r\n\"object\"}", "application/schema+json"},
		"c.proto":  {"\uFEFFsyntax = \"proto3\";\r\n// é\r\nmessage M {}", "application/x-protobuf"},
	} {
		n.do("GET /_schemas/"+name, "").want(404).wantBody("")
		n.do("PUT /_schemas/"+name, tc.text).want(204)
		if got := n.do("GET /_schemas/"+name, "").want(200, "Content-Type: "+tc.contentType).body; got != tc.text {
			t.Errorf("got %q, want %q", got, tc.text)
		}
		n.do("DELETE /_schemas/"+name, "").want(204)
		n.do("DELETE /_schemas/"+name, "").want(404)
	}
	n.do("PUT /_schemas/a", `"int"`).want(400).wantIn("format is unknown")
	n.do("PUT /_schemas/a.proto", "message M {\n  int32 a = ;\n}").want(400).wantIn("line 2")
	n.do("PUT /_schemas/a.proto", `syntax="proto3"; import "../go.mod";`).want(400).wantIn("go.mod")
	n.do("PUT /_schemas/a.json", `{"$ref":"openapi.yaml"}`).want(400).wantIn("not among the schema's references")
	for _, name := range []string{"", "a//b", "../a", "a/./b", "a%5Cb", "%2E%2E/a"} {
		n.do("PUT /_schemas/"+name, `"int"`, asAvro).want(400)
	}
}

func TestAFileIsHeldOnlyToItsSubjectsOwnLevel(t *testing.T) {
	n := start(t, setup{})
	n.do("PUT /_schemas/a", `"int"`, asAvro).want(204)
	n.do("PUT /_schemas/a", ` "int" `, asAvro).want(204)
	n.do("PUT /_schemas/a", `{"type":"object"}`, plainJSON).want(204)
	n.registry("GET /subjects/a/versions", "").wantAnswer("[1,2]")
	n.registry("PUT /config/a", `{"compatibility":"BACKWARD"}`).want(200)
	n.do("PUT /_schemas/a", `"int"`, asAvro).want(409).wantIn("BACKWARD")
}

func TestEveryWayInIsChecked(t *testing.T) {
	n := start(t, setup{})
	n.bind("a", avroRecord(idField))
	n.do("HEAD /a", "").want(200, "Pico-Schema: a", validated)
	n.do("HEAD /_ds/a", "").want(200, "Stream-Schema: a", "Stream-Schema-Validate: true")
	n.register("other", avroRecord(neededNote)).wantID(2)
	for value, cause := range map[string]string{
		"\x80":                  "field id: cut short",
		idOne + "x":             "follow the end",
		framed(1, "\x80"):       "field id: cut short",
		framed(2, "\x02x"):      "schema id 2 is not one of its versions",
		`{"id":"x"}`:            "field id",
		`{"id":1,"colour":"x"}`: "field colour",
		`{}`:                    "field id: missing",
	} {
		n.do("POST /a", value).wantViolation(cause)
		n.do("POST /_ds/a", value, asBytes).wantViolation(cause)
		n.do("PUT /_ds/born", value, "Stream-Schema: a", "Stream-Schema-Validate: true").wantViolation(cause)
		n.do("PUT /_ds/born", value, "Stream-Forked-From: /a").wantViolation(cause)
		batch := fmt.Sprintf(`{"records":[{"body":"\u0002"},{"body_b64":%q}]}`, base64.StdEncoding.EncodeToString([]byte(value)))
		n.do("POST /a", batch, asJSON).wantViolation("record 1")
	}
	n.do("POST /a", `{"records":[{"key":"k","body":null}]}`, asJSON).wantViolation("null")
	n.do("HEAD /a", "").want(200, "Pico-Next-Seq: 0")
	n.do("HEAD /born", "").want(404)

	n.do("POST /a", idOne).want(200)
	n.do("POST /a", framed(1, idOne)).want(200)
	n.do("GET /a?format=raw", "").want(200).wantBody(idOne + framed(1, idOne))
}

func TestAFramedRecordMayBeOfAnyVersionThatIsNotDeleted(t *testing.T) {
	n := start(t, setup{})
	n.bind("a", avroRecord(idField))
	n.register("a", avroRecord(idField, optionalSize)).wantID(2)
	n.do("POST /a", framed(1, idOne)).want(200)
	n.do("POST /a", idOne).wantViolation("field size")
	n.do("POST /a", `{"id":2}`).want(200)

	n.registry("DELETE /subjects/a/versions/1", "").want(200)
	n.do("POST /a", framed(1, idOne)).wantViolation("schema id 1")
	n.do("DELETE /_schemas/a", "").want(204)
	n.do("POST /a", framed(2, "\x02\x02")).wantViolation("cannot be used")
	n.do("GET /_ds/a?decode=json", "").want(200, plainJSON).wantBody(`[{"id":1},{"id":2,"size":1}]`)
}

func TestJSONIsStoredFramedAndReadBackOnRequest(t *testing.T) {
	inFakeTime(t, setup{}, func(_ *testing.T, n *node) {
		n.bind("a", avroRecord(idField, noteField, optionalSize))
		n.do("POST /a", "\uFEFF"+`{"note":"hi","id":9007199254740993}`, plainJSON).want(200)
		n.do("POST /a", "", "Pico-Closed: true").want(200)
		const decoded = `{"id":9007199254740993,"note":"hi","size":1}`
		stored := n.do("GET /a?format=raw", "").want(200)
		stored.wantBody(framed(1, "\x82\x80\x80\x80\x80\x80\x80\x20\x02\x04hi\x02"))
		n.do("GET /a?format=raw&decode=json", "", "If-None-Match: "+stored.header.Get(headerETag)).want(200).wantBody(decoded)
		quoted := strings.ReplaceAll(decoded, `"`, `\"`)
		n.do("GET /a?decode=json", "").want(200).wantIn(quoted)
		n.do("GET /a?decode=json&live=long-poll", "").want(200).wantIn(quoted)
		n.do("GET /a?decode=json&live=sse&seq=0", "").want(200).wantIn(quoted)
		n.do("GET /a?live=sse&seq=0", "").want(200).wantIn("body_b64")
		n.do("GET /_ds/a?decode=json&live=sse&offset=-1", "").want(200, headerSSEEncoding+":").wantIn("[" + decoded + "]")
		n.do("GET /a?decode=xml", "").wantBadRequest("decode")
	})
}

func TestAJSONStreamStaysJSONWhenItIsStoredAsAvro(t *testing.T) {
	n := start(t, setup{})
	n.bind("a", avroRecord(idField), plainJSON)
	n.do("POST /_ds/a", `[{"id":1},{"id":2}]`, plainJSON).want(204)
	n.do("POST /a", framed(1, "\x06"), asBytes).want(200)
	n.do("POST /_ds/a", `[{"id":1},{"id":null}]`, plainJSON).wantViolation("record 1")
	n.do("PUT /_ds/fork", "", "Stream-Forked-From: /a").want(201, "Stream-Schema: a")
	n.do("PATCH /_streams/a", `{"schema":null}`).want(200)
	for _, path := range []string{"/a", "/fork"} {
		n.do("GET /_ds"+path, "").want(200).wantBody(`[{"id":1},{"id":2},{"id":3}]`)
	}

	n.do("DELETE /_schemas/a", "").want(204)
	n.registry("DELETE /subjects/a?permanent=true", "").want(200)
	n.do("GET /_ds/a", "").want(200).wantBody(`["AAAAAAEC","AAAAAAEE","AAAAAAEG"]`)
}

func TestAnEnvelopeChecksKeyAndValue(t *testing.T) {
	n := start(t, setup{})
	for name, envelope := range map[string]string{
		"a.avsc": `{"type":"record","name":"E","fields":[{"name":"key","type":{"type":"record","name":"K","fields":[{"name":"id","type":"int"}]}},
			{"name":"value","type":` + avroRecord(neededNote) + `}]}`,
		"a.json":  `{"properties":{"key":{"properties":{"id":{"type":"integer"}}},"value":{"properties":{"note":{"type":"string"}}}}}`,
		"a.proto": `syntax="proto3"; message Key { int32 id = 1; } message Value { string note = 1; }`,
	} {
		n.do("PUT /_schemas/"+name, envelope).want(204)
		n.do("PUT /"+name, "", "Pico-Schema: "+name, validated).want(201)
		n.do("POST /"+name, `{"note":"x"}`, plainJSON).wantViolation("the key")
		n.do("POST /"+name, `{"note":"x"}`, plainJSON, `Pico-Key: {"id":"x"}`).wantViolation("the key")
		n.do("POST /"+name, `{"note":1}`, plainJSON, `Pico-Key: {"id":1}`).wantViolation("the value")
		n.do("POST /"+name, `{"note":"x"}`, plainJSON, `Pico-Key: {"id":1}`).want(200)
		n.do("GET /"+name+"?decode=json", "").want(200).wantIn(`"key":"{\"id\":1}","body":"{\"note\":\"x\"}"`)
	}
}

func TestABindingIsSetChangedAndCleared(t *testing.T) {
	n := start(t, setup{})
	n.do("PUT /_schemas/s.json", `{"type":"integer"}`).want(204)
	n.do("PUT /a", "", "Pico-Schema: absent").wantBadRequest("absent")
	n.do("PUT /a", "", validated).wantBadRequest("no schema")
	n.do("PUT /a", "", "Pico-Schema: s.json").want(201)
	n.do("PUT /a", "", "Pico-Schema: s.json").want(200)
	n.do("PUT /a", "", "Pico-Schema: s.json", validated).want(409)
	n.do("PUT /_ds/fork", "", "Stream-Forked-From: /a", "Stream-Schema-Validate: true").wantBadRequest("parent")
	n.do("POST /a", "unchecked").want(200)

	n.do("PATCH /_streams/a", `{"schema":"absent"}`).want(400).wantIn("absent")
	n.do("PATCH /_streams/a", `{"schemaValidate":true}`).want(200).wantIn(`"schema":"s.json","schemaValidate":true`)
	n.do("POST /a", `"text"`).wantViolation("integer")
	n.do("POST /a", "7").want(200)
	n.do("PATCH /_streams/a", `{"schema":null}`).want(200).wantIn(`"schema":null,"schemaValidate":false`)
	n.do("POST /a", `"text"`).want(200)
}

func TestAChangeOnOneNodeHoldsAtOnceOnAnother(t *testing.T) {
	c := startCluster(t, 2, Config{}).serveAll()
	asked, owner := c.streams(1), c.streams(2)
	c.place("/a", 2)
	c.lose(2, "Notify")
	for round := range 2 {
		name := fmt.Sprint("s", round, ".json")
		asked.do("PUT /_schemas/"+name, fmt.Sprintf(`{"const":%d}`, round)).want(204)
		asked.do("PATCH /_streams/a", `{"schema":"`+name+`","schemaValidate":true}`).want(200)
		owner.do("POST /a", fmt.Sprint(round-1)).wantViolation(name)
		owner.do("POST /a", fmt.Sprint(round)).want(200)
	}
}

func TestAnOwnerCatchesUpBeforeItRefusesANewVersion(t *testing.T) {
	c := startCluster(t, 2, Config{}).serveAll()
	asked, owner := c.streams(1), c.streams(2)
	c.place("/a", 2)
	owner.do("PUT /_schemas/a", avroRecord(idField), asAvro).want(204)
	owner.do("PATCH /_streams/a", `{"schema":"a","schemaValidate":true}`).want(200)
	c.lose(2, "Notify")
	// The owner's own poll could bring one version in time, but not each of them.
	for id := 2; id < 10; id++ {
		asked.register("a", avroRecord(idField, fmt.Sprintf(`{"name":"size%d","type":"int","default":1}`, id))).wantID(id)
		owner.do("POST /a", framed(byte(id), idOne+"\x02")).want(200)
	}
}

func TestSchemaFilesAreMirroredInABucket(t *testing.T) {
	ctx, bucket := t.Context(), must(objstore.OpenDir(vfs.NewMem(), "schemas"))
	place := func(key, text string) {
		t.Helper()
		if err := bucket.Put(ctx, key, []byte(text)); err != nil {
			t.Fatal(err)
		}
	}
	n := start(t, setup{broker: []brokertest.Option{brokertest.WithConfig(func(cfg *broker.Config) { cfg.SchemaBucket = bucket })}})
	n.do("PUT /_schemas/a", `"int"`, asAvro).want(204)
	n.do("PUT /_schemas/a", `{"type":"integer"}`, plainJSON).want(204)
	n.do("PUT /_schemas/refused", `{`, plainJSON).want(400)
	wantSameSet(t, "files", []string{"a.json"}, must(bucket.List(ctx, "")))

	place("team/b.avsc", `"int"`)
	n.do("PUT /b", "", "Pico-Schema: team/b", validated).want(201)
	place("team/b.avsc", `"string"`)
	place("c.proto", `message M {}`)
	place("broken.json", `{`)
	for range 2 {
		if err := n.broker.Registry().ImportAll(ctx); err == nil || !strings.Contains(err.Error(), "broken") {
			t.Fatalf("got %v", err)
		}
	}
	n.registry("GET /subjects", "").wantAnswer(`["a","c","team/b"]`)
	n.registry("GET /subjects/team%2Fb/versions", "").wantAnswer("[1,2]")
	n.do("PUT /broken", "", "Pico-Schema: broken").wantBadRequest("line 1")

	for _, name := range []string{"a", "c"} {
		n.do("DELETE /_schemas/"+name, "").want(204)
		n.do("GET /_schemas/"+name, "").want(404)
	}
	files := slices.DeleteFunc(must(bucket.List(ctx, "")), func(key string) bool { return key == "team" })
	wantSameSet(t, "files", []string{"broken.json"}, files)
}
