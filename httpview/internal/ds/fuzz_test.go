package ds

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/picokafka/picokafka/httpview/internal/jsonscan"
	"github.com/picokafka/picokafka/httpview/internal/pico"
)

// FuzzOffsetsAndJSON holds DecodeJSON, and the scanner below it, to encoding/json.
func FuzzOffsetsAndJSON(f *testing.F) {
	for _, seed := range []string{
		Offset(42), foreignZeroOffset, "\ufeff[]", ` [1, "a,\\\"]", [[2], {}], null ] `, `"\ud83d"`,
		`{"a\u00e9\n": {"b" : [true, -1.5e3]}, "\ud83d\ude00": "\\", "": "\/\b\f\r\t"}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		if seq, ok := ParseOffset(string(body)); ok && Offset(seq) != string(body) && string(body) != foreignZeroOffset {
			t.Fatalf("%q was read as the offset %d", body, seq)
		}
		text, given := pico.TrimBOM(body), bytes.Clone(body)
		records, err := DecodeJSON(given)
		if valid := json.Valid(text) && utf8.Valid(text); !bytes.Equal(given, body) || (err == nil) != valid && len(body) < pico.MaxRecords {
			t.Fatalf("got %v, and the body is now %q", err, given)
		}
		if err != nil {
			return
		}
		want := []json.RawMessage{bytes.TrimSpace(text)}
		if want[0][0] == '[' {
			want = nil
			if err := json.Unmarshal(text, &want); err != nil {
				t.Fatal(err)
			}
		}
		if len(records) != len(want) {
			t.Fatalf("got %d records; encoding/json has %d", len(records), len(want))
		}
		for i, r := range records {
			if !bytes.Equal(r.Value, want[i]) {
				t.Fatalf("record %d is %s; encoding/json has %s", i, r.Value, want[i])
			}
			checkScanner(t, r.Value)
		}
	})
}

func checkScanner(t *testing.T, text jsonscan.Value) {
	var compact bytes.Buffer
	if err := json.Compact(&compact, text); err != nil || !bytes.Equal(slices.Clone(text).Compact(), compact.Bytes()) {
		t.Fatalf("%s is compacted to %s, %v", text, slices.Clone(text).Compact(), err)
	}
	var want []json.Token
	reference, replaced := json.NewDecoder(bytes.NewReader(text)), false
	reference.UseNumber()
	for token, err := reference.Token(); err == nil; token, err = reference.Token() {
		s, _ := token.(string)
		want, replaced = append(want, token), replaced || bytes.ContainsRune([]byte(s), utf8.RuneError)
	}
	// Where the scanner refuses half of a surrogate pair, encoding/json puts U+FFFD.
	if got, err := appendTokens(nil, slices.Clone(text)); err == nil && !reflect.DeepEqual(got, want) || err != nil && !replaced {
		t.Fatalf("%s is scanned as %q, %v; encoding/json has %q", text, got, err, want)
	}
}

func appendTokens(tokens []json.Token, v jsonscan.Value) (_ []json.Token, err error) {
	switch {
	case v.IsObject():
		tokens = append(tokens, json.Delim('{'))
		err = v.Members(func(name []byte, value jsonscan.Value) (err error) {
			tokens, err = appendTokens(append(tokens, string(name)), value)
			return err
		})
		return append(tokens, json.Delim('}')), err
	case v.IsArray():
		tokens = append(tokens, json.Delim('['))
		for items := v.Items(); items.More() && err == nil; {
			tokens, err = appendTokens(tokens, items.Next())
		}
		return append(tokens, json.Delim(']')), err
	case v.IsString():
		text, err := v.Unquote()
		return append(tokens, string(text)), err
	case v.IsNull():
		return append(tokens, nil), nil
	case string(v) == "true" || string(v) == "false":
		return append(tokens, string(v) == "true"), nil
	}
	return append(tokens, json.Number(v)), nil
}
