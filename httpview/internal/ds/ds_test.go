package ds

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"iter"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestOffsetsRoundTripAndSortAsText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		seqs := rapid.Int64Range(0, math.MaxInt64)
		a, b := seqs.Draw(t, "a"), seqs.Draw(t, "b")
		if got, ok := ParseOffset(Offset(a)); !ok || got != a || (a < b) != (Offset(a) < Offset(b)) {
			t.Fatalf("%d is %s, which reads as %d, %t; %d is %s", a, Offset(a), got, ok, b, Offset(b))
		}
	})
}

func written(write func(*bufio.Writer, iter.Seq[[]byte]), pieces iter.Seq[[]byte]) string {
	var out strings.Builder
	w := bufio.NewWriter(&out)
	write(w, pieces)
	_ = w.Flush()
	return out.String()
}

var lineBreaks = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// eventData reads fields as the HTML standard says, and allows none but data.
func eventData(t *rapid.T, fields string) string {
	var lines []string
	for line := range strings.Lines(lineBreaks.Replace(fields)) {
		data, ok := strings.CutPrefix(line, "data:")
		if !ok {
			t.Fatalf("%q has the line %q", fields, line)
		}
		lines = append(lines, strings.TrimPrefix(data, " "))
	}
	return strings.TrimSuffix(strings.Join(lines, ""), "\n")
}

func TestNoValueEscapesItsEvent(t *testing.T) {
	token := rapid.SampledFrom([]string{"\r", "\n", " ", "x", "é", "\xff", "data:", "event: control", "id: 0", ":"})
	piece := rapid.Map(rapid.SliceOfN(token, 0, 6), func(tokens []string) []byte { return []byte(strings.Join(tokens, "")) })
	rapid.Check(t, func(t *rapid.T) {
		pieces := rapid.SliceOfN(piece, 1, 5).Draw(t, "pieces")
		joined := bytes.Join(pieces, nil)
		if got := eventData(t, written(WriteTextFields, slices.Values(pieces))); got != lineBreaks.Replace(string(joined)) {
			t.Fatalf("%q arrives as %q", joined, got)
		}
		if got := eventData(t, written(WriteBase64Field, slices.Values(pieces))); got != base64.StdEncoding.EncodeToString(joined) {
			t.Fatalf("%q arrives as %q", joined, got)
		}
	})
}

func TestArraysAreFlattenedOnceAndJoinedAgain(t *testing.T) {
	element := rapid.SampledFrom([]string{`1`, `-0.5e3`, `null`, `"a,]"`, `"\\"`, `"\""`, `[]`, `[[1], 2]`, "{ \"a\" :\n[\"}\"] }"})
	rapid.Check(t, func(t *rapid.T) {
		elements, space := rapid.SliceOf(element).Draw(t, "elements"), rapid.SampledFrom([]string{"", " \r\n"}).Draw(t, "space")
		records, err := DecodeJSON([]byte(space + "[" + space + strings.Join(elements, space+",") + space + "]" + space))
		var values [][]byte
		for _, r := range records {
			values = append(values, r.Value)
		}
		got := written(WriteAll, JSONArray(slices.Values(values)))
		if err != nil || len(records) != len(elements) || got != "["+strings.Join(elements, ",")+"]" || !json.Valid([]byte(got)) {
			t.Fatalf("got %d records, %s, %v", len(records), got, err)
		}
	})
}
