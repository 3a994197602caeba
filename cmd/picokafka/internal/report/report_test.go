package report

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestFieldsStayOnTheirLine(t *testing.T) {
	for object, want := range map[string]string{
		`{"z":1,"a":true,"n":null,"s":"/ü"}`:              `z=1 a=true n=- s=/ü`,
		`{"big":9007199254740993}`:                        `big=9007199254740993`,
		`{"a":"","b":"-","c":"x y=1","d":"\""}`:           `a="" b="-" c="x y=1" d="\""`,
		`{"a":"1\nb=2","c":"\u001b[2J\u009b\u202e"}`:      `a="1\nb=2" c="\x1b[2J\u009b\u202e"`,
		`{"m":{"t":[0, 2],"\n":[],"x y":{"k":1}},"e":{}}`: `m.t=0,2 "m.x y.k"=1`,
		`{"l":[{"a":1},{"a":2}],"s":["x"]}`:               `l.0.a=1 l.1.a=2 s.0=x`,
	} {
		var stdout strings.Builder
		p := NewPrinter(&stdout, nil, false)
		err := p.List("items", func(yield func(json.RawMessage, error) bool) { yield(json.RawMessage(object), nil) })
		if err != nil || p.Close() != nil || stdout.String() != want+"\n" {
			t.Errorf("%s: got %q, %v; want %q", object, stdout.String(), err, want)
		}
	}
}

func TestSectionsAreOneJSONValue(t *testing.T) {
	var stdout, stderr strings.Builder
	p := NewPrinter(&stdout, &stderr, true)
	p.Notef("a\nb%s", "\x1b")
	two := func(yield func(json.RawMessage, error) bool) {
		_ = yield([]byte(`{"a":1}`), nil) && yield([]byte(`{}`), nil)
	}
	none := func(func(json.RawMessage, error) bool) {}
	for _, err := range []error{p.Section("one", []byte(`{"long":1}`), "long"), p.List("two", two), p.List("none", none), p.Close()} {
		if err != nil {
			t.Fatal(err)
		}
	}
	if stdout.String() != `{"one":{"long":1},"two":[{"a":1},{}],"none":[]}`+"\n" || stderr.String() != "a; b\ufffd\n" {
		t.Fatalf("got %q and %q", stdout.String(), stderr.String())
	}
}
