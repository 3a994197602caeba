package httpview

import (
	"maps"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

type describedOperation struct {
	Parameters []struct{ Name, In string }
	Responses  map[string]struct{ Headers map[string]yaml.Node }
}

type description struct {
	Paths      map[string]map[string]yaml.Node
	Components struct {
		Responses map[string]yaml.Node
		Schemas   map[string]struct{ Properties map[string]yaml.Node }
	}
	operations map[string]describedOperation // By method and Echo's path.
}

func (n *node) description() (d description) {
	n.t.Helper()
	if err := yaml.Unmarshal([]byte(n.do("GET "+openAPIPath, "").want(200, "Content-Type: application/yaml").body), &d); err != nil {
		n.t.Fatal(err)
	}
	d.operations = map[string]describedOperation{}
	for path, item := range d.Paths {
		delete(item, "parameters")
		for method, text := range item {
			var operation describedOperation
			if err := text.Decode(&operation); err != nil {
				n.t.Fatal(err)
			}
			d.operations[strings.ToUpper(method)+" "+strings.NewReplacer("{stream}", "*", "{name}", "*").Replace(path)] = operation
		}
	}
	return d
}

func wantSameSet(t *testing.T, what string, described, served []string) {
	t.Helper()
	if a, b := slices.Sorted(slices.Values(described)), slices.Sorted(slices.Values(served)); !slices.Equal(slices.Compact(a), slices.Compact(b)) {
		t.Errorf("%s:\ndescribed %q\n   served %q", what, described, served)
	}
}

func TestOpenAPIHasJustTheRoutesAndTheirOptions(t *testing.T) {
	n := start(t, setup{})
	d := n.description()
	var served []string
	for _, r := range n.server.routes.Routes() {
		if r.Path == "/" || r.Path == "/*" {
			r.Path = picoPrefix + r.Path
		}
		if r.Path != positionsPath && !strings.HasPrefix(r.Path, registryPrefix) { // One is for other nodes, and the other is Confluent's.
			served = append(served, r.Method+" "+r.Path)
		}
	}
	wantSameSet(t, "routes", slices.Collect(maps.Keys(d.operations)), served)

	h := &streams{}
	picoRoutes, dsRoutes := append(h.sharedRoutes(), h.picoRoutes()...), append(h.sharedRoutes(), h.dsRoutes()...)
	var replyHeaders []string
	for prefix, routes := range map[string][]route{
		picoPrefix: picoRoutes, dsPrefix: dsRoutes, settingsPrefix: h.settingsRoutes(), schemasPrefix: h.schemaRoutes(),
	} {
		for _, r := range routes {
			name, in := r.method+" "+prefix+r.path, map[string][]string{}
			for _, p := range d.operations[name].Parameters {
				if p.Name != headerLastEventID && p.Name != headerIfNoneMatch {
					in[p.In] = append(in[p.In], p.Name)
				}
			}
			wantSameSet(t, "headers of "+name, in["header"], r.options.headers)
			wantSameSet(t, "parameters of "+name, in["query"], r.options.params)
			for _, response := range d.operations[name].Responses {
				replyHeaders = slices.AppendSeq(replyHeaders, maps.Keys(response.Headers))
			}
		}
	}
	wantSameSet(t, "headers of replies", replyHeaders, slices.Concat(picoReplyHeaders, dsReplyHeaders, []string{headerETag}))
}

func TestOpenAPISchemasHaveTheFieldsOfTheirTypes(t *testing.T) {
	d := start(t, setup{}).description()
	for of, schema := range map[reflect.Type]string{
		reflect.TypeFor[problem](): "Error", reflect.TypeFor[listEntry](): "Stream",
		reflect.TypeFor[settings](): "Settings", reflect.TypeFor[settingsPatch](): "Settings",
	} {
		var fields []string
		for field := range of.Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
				fields = append(fields, name)
			}
		}
		wantSameSet(t, "fields of "+of.Name(), slices.Collect(maps.Keys(d.Components.Schemas[schema].Properties)), fields)
	}
	for _, ref := range regexp.MustCompile(`"#/components/\w+/(\w+)"`).FindAllStringSubmatch(string(openAPI), -1) {
		_, isSchema := d.Components.Schemas[ref[1]]
		if _, isResponse := d.Components.Responses[ref[1]]; !isSchema && !isResponse {
			t.Errorf("%s refers to nothing", ref[0])
		}
	}
}

func TestOpenAPIDescribesWhatIsAnswered(t *testing.T) {
	n := start(t, setup{})
	d := n.description()
	expect := func(status int, line, body string, headers ...string) {
		t.Helper()
		got := n.do(line, body, headers...).want(status)
		response, ok := d.operations[line[:strings.LastIndex(line, "/")]+"/*"].Responses[strconv.Itoa(status)]
		if !ok {
			t.Errorf("%s: %d is not described", line, status)
		}
		for name := range got.header {
			isOurs := slices.ContainsFunc(protocolPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
			isNamed := func(described string) bool { return http.CanonicalHeaderKey(described) == name }
			if isOurs && !slices.ContainsFunc(slices.Collect(maps.Keys(response.Headers)), isNamed) {
				t.Errorf("%s: header %s of a %d is not described", line, name, status)
			}
		}
	}
	expect(201, "PUT /_pico/a", "", asText, "Pico-TTL: 600", "Pico-Retention-Ms: 600000")
	expect(200, "POST /_pico/a", "x", producer("Pico-", "p", 1, 0)...)
	expect(403, "POST /_pico/a", "x", producer("Pico-", "p", 0, 0)...)
	expect(409, "POST /_pico/a", "x", producer("Pico-", "p", 1, 5)...)
	expect(412, "POST /_pico/a", "x", "Pico-Match-Seq: 0")
	expect(200, "POST /_ds/a", "x", producer("", "p", 1, 1, asText)...)
	expect(403, "POST /_ds/a", "x", producer("", "p", 0, 0, asText)...)
	expect(201, "PUT /_ds/f", "", "Stream-Forked-From: /a")
	expect(204, "POST /_ds/a", "", "Stream-Closed: true")
	expect(409, "POST /_ds/a", "x", asText)
	expect(200, "POST /_pico/a", "", "Pico-Trim-Seq: 1")
	expect(410, "GET /_pico/a", "")
	expect(200, "GET /_pico/a?seq=1&live=long-poll", "")
	expect(204, "GET /_ds/a?offset=now&live=long-poll", "")
	expect(304, "GET /_ds/a", "", "If-None-Match: *")
	expect(200, "HEAD /_pico/a", "")
	expect(200, "HEAD /_ds/a", "")
	expect(409, "PATCH /_streams/a", `{"kafkaTopic":"f"}`)
	expect(204, "DELETE /_pico/a", "")
	expect(410, "DELETE /_ds/a", "")
}
