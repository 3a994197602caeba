package httpview

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/picokafka/picokafka/broker/registry"
)

const (
	idField      = `{"name":"id","type":"long"}`
	noteField    = `{"name":"note","type":["null","string"],"default":null}`
	neededNote   = `{"name":"note","type":"string"}`
	optionalSize = `{"name":"size","type":"int","default":1}`
	neededSize   = `{"name":"size","type":"int"}`
)

func avroRecord(fields ...string) string {
	return `{"type":"record","name":"Order","fields":[` + strings.Join(fields, ",") + `]}`
}

// draft is the body of a registration. more are further members of it.
func draft(schema string, more ...string) string {
	return "{" + strings.Join(append(more, `"schema":`+string(must(json.Marshal(schema)))), ",") + "}"
}

func (n *node) registry(line, body string) reply {
	method, path, _ := strings.Cut(line, " ")
	return n.do(method+" "+registryPrefix+path, body, "Content-Type: "+registryType)
}

func (n *node) register(subject, schema string, more ...string) reply {
	return n.registry("POST /subjects/"+subject+"/versions", draft(schema, more...))
}

func (r reply) wantAnswer(body string) {
	r.t.Helper()
	r.want(200, "Content-Type: "+registryType).wantBody(body)
}

func (r reply) wantID(id int) {
	r.t.Helper()
	r.wantAnswer(fmt.Sprintf(`{"id":%d}`, id))
}

func (r reply) wantCode(code int, causes ...string) {
	r.t.Helper()
	status := code
	if code > 999 {
		status /= 100
	}
	r.want(status, "Content-Type: "+registryType).wantIn(append(causes, fmt.Sprintf(`"error_code":%d,`, code))...)
}

func TestEqualSchemasShareAnID(t *testing.T) {
	n := start(t, setup{})
	first, second := avroRecord(idField), avroRecord(idField, noteField)
	n.register("a", first).wantID(1)
	n.register("a", strings.ReplaceAll(first, ",", " ,\r\n")).wantID(1)
	n.register("a", second).wantID(2)
	n.register("a", first).wantID(1)
	n.register("b%2Fc%20d%25", second).wantID(2)

	n.registry("GET /subjects", "").wantAnswer(`["a","b/c d%"]`)
	n.registry("GET /subjects?subjectPrefix=b", "").wantAnswer(`["b/c d%"]`)
	n.registry("GET /subjects?offset=1&limit=-1&unknown=x", "").wantAnswer(`["b/c d%"]`)
	n.registry("GET /subjects/a/versions", "").wantAnswer(`[1,2]`)
	n.registry("GET /subjects/b%2Fc%20d%25/versions", "").wantAnswer(`[1]`)
	n.registry("GET /schemas/ids/2/versions", "").wantAnswer(`[{"subject":"a","version":2},{"subject":"b/c d%","version":1}]`)
	n.registry("GET /schemas/ids/1/subjects", "").wantAnswer(`["a"]`)
	n.registry("GET /subjects/a/versions/latest", "").want(200).wantIn(`"subject":"a","version":2,"id":2`, "note")
	n.registry("POST /subjects/a", draft(first)).want(200).wantIn(`"version":1,"id":1`)
	n.registry("GET /schemas?latestOnly=true&subjectPrefix=a", "").want(200).wantIn(`[{"subject":"a","version":2,`)
	n.registry("POST /subjects/a", draft(n.registry("GET /schemas/ids/1/schema", "").want(200).body)).want(200).wantIn(`"id":1`)
}

func TestTheRegistryRefusesWithConfluentsCodes(t *testing.T) {
	n := start(t, setup{})
	n.register("a", avroRecord(idField)).wantID(1)
	for _, tc := range []struct {
		line, body string
		code       int
		cause      string
	}{
		{"GET /subjects/b/versions", "", 40401, "b"},
		{"POST /subjects/b", draft(`"int"`), 40401, "b"},
		{"DELETE /subjects/b", "", 40401, "b"},
		{"GET /subjects/a/versions/2", "", 40402, "2"},
		{"GET /schemas/ids/2", "", 40403, "2"},
		{"GET /schemas/ids/x", "", 40403, ""},
		{"POST /subjects/a", draft(`"int"`), 40403, "a"},
		{"DELETE /subjects/a?permanent=true", "", 40405, "soft-deleted first"},
		{"DELETE /subjects/a/versions/1?permanent=true", "", 40407, "soft-deleted first"},
		{"GET /config/a", "", 40408, ""},
		{"GET /mode/a", "", 40409, ""},
		{"POST /subjects/a/versions", draft("{\n  \"type\": nope}"), 42201, "line 2, column 12"},
		{"POST /subjects/a/versions", draft("{}", `"schemaType":"XML"`), 42201, "XML"},
		{"POST /subjects/a/versions", draft(`"X"`, `"references":[{"name":"X","subject":"x","version":1}]`), 42201, "must exist"},
		{"GET /subjects/a/versions/0", "", 42202, "latest"},
		{"PUT /config", `{"compatibility":"SIDEWAYS"}`, 42203, "SIDEWAYS"},
		{"PUT /mode", `{"mode":"SLOW"}`, 42204, "SLOW"},
		{"PUT /mode", `{"mode":"IMPORT"}`, 42205, "force=true"},
		{"POST /subjects/a/versions", draft(`"int"`, `"id":7`), 42205, "IMPORT"},
		{"POST /subjects/a%0Ab/versions", draft(`"int"`), 42208, "control"},
		{"POST /subjects/" + strings.Repeat("a", registry.MaxNameBytes+1) + "/versions", draft(`"int"`), 42208, "255"},
		{"POST /subjects/a/versions", draft(`"int"`, `"ruleSet":{"domainRules":[{"name":"encrypt"}]}`), 42210, "rule sets"},
		{"POST /subjects/a/versions", "[", 400, "JSON"},
		{"POST /subjects/a/versions", strings.Repeat(" ", maxRegistryBodyBytes+1), 413, ""},
		{"GET /exporters", "", 404, ""},
	} {
		n.registry(tc.line, tc.body).wantCode(tc.code, tc.cause)
	}
	n.registry("GET /schemas", "").want(200).wantIn(`[{"subject":"a","version":1,"id":1,`)
	n.registry("GET /subjects/a/versions", "").wantAnswer(`[1]`)
}

func TestEachLevelComparesWithTheRightVersionsInTheRightDirection(t *testing.T) {
	n := start(t, setup{})
	// Each history has two versions, and a third that is judged.
	histories := []struct {
		name     string
		versions [3]string
		takenBy  string
	}{
		{"all", [3]string{avroRecord(idField), avroRecord(idField, noteField), avroRecord(idField, optionalSize)},
			"NONE BACKWARD BACKWARD_TRANSITIVE FORWARD FORWARD_TRANSITIVE FULL FULL_TRANSITIVE"},
		{"adds", [3]string{avroRecord(idField), avroRecord(idField, noteField), avroRecord(idField, neededSize)}, "NONE FORWARD FORWARD_TRANSITIVE"},
		{"drops", [3]string{avroRecord(idField, neededSize), avroRecord(idField, neededSize, noteField), avroRecord(idField)}, "NONE BACKWARD BACKWARD_TRANSITIVE"},
		{"adds-slowly", [3]string{avroRecord(idField), avroRecord(idField, optionalSize), avroRecord(idField, neededSize)}, "NONE BACKWARD FORWARD FORWARD_TRANSITIVE FULL"},
		{"drops-slowly", [3]string{avroRecord(idField, neededSize), avroRecord(idField, optionalSize), avroRecord(idField)}, "NONE BACKWARD BACKWARD_TRANSITIVE FORWARD FULL"},
	}
	for level := range strings.FieldsSeq(histories[0].takenBy) {
		for _, h := range histories {
			subject, taken := level+"-"+h.name, strings.Contains(" "+h.takenBy+" ", " "+level+" ")
			n.registry("PUT /config/"+subject, `{"compatibility":"`+level+`"}`).wantAnswer(`{"compatibility":"` + level + `"}`)
			n.register(subject, h.versions[0]).want(200)
			n.register(subject, h.versions[1]).want(200)
			n.registry("POST /compatibility/subjects/"+subject+"/versions", draft(h.versions[2])).want(200).wantIn(fmt.Sprintf(`"is_compatible":%t`, taken))
			if got := n.register(subject, h.versions[2]); taken {
				got.want(200)
			} else {
				got.wantCode(409, "size", level)
			}
		}
	}
}

func TestARefusalNamesTheFieldInEveryFormat(t *testing.T) {
	n := start(t, setup{})
	for format, versions := range map[string][2]string{
		"AVRO":     {avroRecord(neededNote), avroRecord(`{"name":"note","type":"int"}`)},
		"JSON":     {`{"properties":{"note":{"type":"string"}}}`, `{"properties":{"note":{"type":"integer"}}}`},
		"PROTOBUF": {`syntax="proto3"; message M { string note = 1; }`, `syntax="proto3"; message M { int32 note = 1; }`},
	} {
		n.register(format, versions[0], `"schemaType":"`+format+`"`).want(200)
		n.register(format, versions[1], `"schemaType":"`+format+`"`).wantCode(409, "note", "BACKWARD")
	}
}

func TestASubjectsConfigOverrulesTheRegistrys(t *testing.T) {
	n := start(t, setup{})
	n.registry("GET /config", "").wantAnswer(`{"compatibilityLevel":"BACKWARD"}`)
	n.registry("PUT /config", `{"compatibility":"none"}`).want(200)
	n.registry("GET /config/a?defaultToGlobal=true", "").wantAnswer(`{"compatibilityLevel":"NONE"}`)
	n.register("a", `"int"`).wantID(1)
	n.registry("PUT /config/a", `{"compatibility":"FULL"}`).want(200)
	n.register("a", `"string"`).wantCode(409)
	n.registry("DELETE /config/a", "").wantAnswer(`{"compatibilityLevel":"FULL"}`)
	n.register("a", `"string"`).wantID(2)

	n.registry("PUT /mode", `{"mode":"READONLY"}`).want(200)
	n.register("a", `"string"`).wantID(2)
	n.register("a", `"long"`).wantCode(42205, "READONLY")
	n.registry("DELETE /subjects/a", "").wantCode(42205)
	n.do("PUT /_schemas/a.avsc", `"long"`).want(409)
	n.registry("PUT /mode/a", `{"mode":"READWRITE"}`).want(200)
	n.register("a", `"long"`).wantID(3)
}

func TestASoftDeleteKeepsTheIDAndAPermanentOneNeverReusesIt(t *testing.T) {
	n := start(t, setup{})
	n.register("a", avroRecord(idField)).wantID(1)
	n.register("a", avroRecord(idField, noteField)).wantID(2)
	n.registry("DELETE /subjects/a/versions/latest", "").wantAnswer("2")
	n.registry("DELETE /subjects/a/versions/2", "").wantCode(40406)
	n.registry("GET /subjects/a/versions", "").wantAnswer("[1]")
	n.registry("GET /subjects/a/versions?deleted=true", "").wantAnswer("[1,2]")
	n.registry("GET /schemas/ids/2", "").want(200)

	n.register("a", avroRecord(idField, noteField)).wantID(2)
	n.registry("DELETE /subjects/a", "").wantAnswer("[1,3]")
	n.registry("DELETE /subjects/a", "").wantCode(40404)
	n.registry("GET /subjects", "").wantAnswer("[]")
	n.registry("GET /subjects?deleted=true", "").wantAnswer(`["a"]`)
	n.registry("DELETE /subjects/a?permanent=true", "").wantAnswer("[1,2,3]")
	n.registry("GET /schemas/ids/2", "").wantCode(40403)
	n.register("a", avroRecord(idField)).wantID(3)
}

func TestAReferenceResolvesAndCannotBeDeleted(t *testing.T) {
	n := start(t, setup{})
	for format, tc := range map[string]struct{ name, part, whole string }{
		"AVRO":     {"Price", `{"type":"record","name":"Price","fields":[{"name":"cents","type":"int"}]}`, avroRecord(`{"name":"price","type":"Price"}`)},
		"JSON":     {"price.json", `{"properties":{"cents":{"type":"integer"}}}`, `{"properties":{"price":{"$ref":"price.json"}}}`},
		"PROTOBUF": {"price.proto", `syntax="proto3"; message Price { int32 cents = 1; }`, `syntax="proto3"; import "price.proto"; message Order { Price price = 1; }`},
	} {
		kind, part, path := `"schemaType":"`+format+`"`, format+"-price", "/"+format
		reference := fmt.Sprintf(`"references":[{"name":%q,"subject":%q,"version":1}]`, tc.name, part)
		n.register(part, tc.part, kind).want(200)
		n.register(format, tc.whole, kind).wantCode(42201)
		n.register(format, tc.whole, kind, reference).want(200)
		n.registry("GET /subjects/"+format+"/versions/1", "").want(200).wantIn(reference)

		n.do("PUT "+path, "", "Pico-Schema: "+format, "Pico-Schema-Validate: true").want(201)
		n.do("POST "+path, `{"price":{"cents":"many"}}`, plainJSON).wantViolation("price.cents")
		n.do("POST "+path, `{"price":{"cents":5}}`, plainJSON).want(200)
		n.do("GET "+path+"?decode=json&format=raw", "").want(200).wantBody(`{"price":{"cents":5}}`)

		n.registry("DELETE /subjects/"+part, "").wantCode(42206, format)
		n.registry("DELETE /subjects/"+format, "").want(200)
		n.registry("DELETE /subjects/"+part, "").want(200)
		n.registry("DELETE /subjects/"+part+"?permanent=true", "").wantCode(42206)
		n.do("GET "+path+"?decode=json&format=raw", "").want(200).wantBody(`{"price":{"cents":5}}`)
	}
}

func TestImportModeKeepsIDsAndVersions(t *testing.T) {
	n := start(t, setup{})
	n.registry("PUT /mode", `{"mode":"IMPORT"}`).wantAnswer(`{"mode":"IMPORT"}`)
	n.register("a", `"int"`).wantCode(42205, "id")
	n.register("a", `"int"`, `"id":40`, `"version":7`).wantID(40)
	n.register("a", `"int"`, `"id":40`, `"version":7`).wantID(40)
	n.register("a", `"string"`, `"id":12`, `"version":3`).wantID(12)
	n.register("b", `"long"`, `"id":40`).wantCode(42205, "40")
	n.register("a", `"long"`, `"id":41`, `"version":7`).wantCode(42205, "version 7")
	n.registry("PUT /mode", `{"mode":"READWRITE"}`).want(200)
	n.register("a", `"long"`).wantID(41)
	n.registry("GET /subjects/a/versions", "").wantAnswer("[3,7,8]")
}

func TestOfRivalVersionsOnTwoNodesOnlyOneIsTaken(t *testing.T) {
	c := startCluster(t, 2, Config{}).serveAll()
	for round := range 20 {
		subject := fmt.Sprint("s", round)
		c.streams(1).register(subject, avroRecord(idField)).want(200)
		// Either can follow the first version, and neither can follow the other.
		rivals := []string{optionalSize, `{"name":"size","type":"string","default":""}`}
		var both sync.WaitGroup
		var statuses [2]int
		for i, field := range rivals {
			both.Go(func() { statuses[i] = c.streams(int32(i+1)).register(subject, avroRecord(idField, field)).status })
		}
		if both.Wait(); statuses != [2]int{200, 409} && statuses != [2]int{409, 200} {
			t.Fatalf("got %v", statuses)
		}
		c.streams(2).registry("GET /subjects/"+subject+"/versions", "").wantAnswer("[1,2]")
	}
}

func TestWithoutTheDatabaseKnownSchemasAreServedAndNoneIsDenied(t *testing.T) {
	c := startCluster(t, 1, Config{})
	n := c.streams(1)
	n.register("a", `"int"`).wantID(1)
	c.lose(1, "Head")
	n.registry("GET /schemas/ids/1", "").want(200)
	n.registry("GET /subjects/a/versions/1", "").want(200)
	if got := n.registry("GET /schemas/ids/2", ""); got.status < 500 {
		t.Fatalf("got %d %s", got.status, got.body)
	}
	c.lose(1, "")
}
