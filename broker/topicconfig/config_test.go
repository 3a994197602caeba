package topicconfig

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func readLines(t *testing.T, path string) []string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(strings.TrimSpace(string(data)), "\n")
	return slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(line, "#") })
}

func mustParse(t *testing.T, overrides map[string]string) *Config {
	t.Helper()
	c, err := Parse(overrides)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestDefaultsAreKafkas(t *testing.T) {
	var got []string
	for _, e := range mustParse(t, nil).Describe() {
		got = append(got, fmt.Sprintf("%s|%d|%s|%s", e.Name, e.Type, e.Default, e.BrokerSynonym))
		if e.Overridden || e.Value != e.Default {
			t.Errorf("%+v is not at its default", e)
		}
		if plain := mustParse(t, map[string]string{e.Name: e.Default}).Overrides()[e.Name]; plain != e.Default {
			t.Errorf("the default of %s parses to %q", e.Name, plain)
		}
	}
	if want := readLines(t, "testdata/describe.txt"); !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestVerdictsAreKafkas(t *testing.T) {
	differences := map[string]string{
		`{"remote.storage.enable":"true"}`:     "Kafka wants tiering set up; a topic mirrored from a tiered cluster should work",
		`{"internal.segment.bytes":"100"}`:     "a hidden config for Kafka's own tests",
		`{"min.cleanable.dirty.ratio":"NaN"}`:  "not a ratio",
		`{"min.cleanable.dirty.ratio":"0.5d"}`: "a Java literal",
		`{"min.cleanable.dirty.ratio":"0.5f"}`: "a Java literal",
	}
	for _, line := range readLines(t, "testdata/verdicts.txt") {
		verdict, configs, _ := strings.Cut(line, " ")
		var overrides map[string]string
		if err := json.Unmarshal([]byte(configs), &overrides); err != nil {
			t.Fatal(err)
		}
		_, differs := differences[configs]
		_, err := Parse(overrides)
		if accept := (verdict == "accepted") != differs; accept != (err == nil) {
			t.Errorf("Kafka: %s; Parse: %v", line, err)
		}
		for name := range overrides {
			if err != nil && (!errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), name)) {
				t.Errorf("%q does not wrap ErrInvalid and name %s", err, name)
			}
		}
	}
}

func TestPlainSpelling(t *testing.T) {
	for _, tc := range []struct{ name, sent, want string }{
		{"min.insync.replicas", " +02\n", "2"},
		{"preallocate", " TRUE", "true"},
		{"cleanup.policy", "delete , compact,delete", "delete,compact"},
		{"min.cleanable.dirty.ratio", ".250", "0.25"},
		{"compression.type", " zstd ", "zstd"},
	} {
		if got := mustParse(t, map[string]string{tc.name: tc.sent}).Overrides()[tc.name]; got != tc.want {
			t.Errorf("%s=%q became %q, want %q", tc.name, tc.sent, got, tc.want)
		}
	}
}

func TestSizeLimit(t *testing.T) {
	const name = "leader.replication.throttled.replicas"
	longest := "0:" + strings.Repeat("1", maxValueBytes-2)
	mustParse(t, map[string]string{name: longest})
	for _, overrides := range []map[string]string{{name: longest + "1"}, {longest: "1"}, {"retention.ms": longest}} {
		if _, err := Parse(overrides); !errors.Is(err, ErrInvalid) || len(err.Error()) > 300 {
			t.Errorf("got %.400v, want a short ErrInvalid", err)
		}
	}
}

type effects struct {
	maxBytes              int
	before, after         int64
	compacted, appendTime bool
}

func effectsOf(c *Config) effects {
	return effects{c.MaxMessageBytes(), c.TimestampBeforeMaxMs(), c.TimestampAfterMaxMs(), c.Compacted(), c.LogAppendTime()}
}

func TestEffects(t *testing.T) {
	for _, tc := range []struct {
		overrides map[string]string
		want      effects
	}{
		{nil, effects{1048588, math.MaxInt64, 3600000, false, false}},
		{map[string]string{"cleanup.policy": ""}, effects{1048588, math.MaxInt64, 3600000, false, false}},
		{map[string]string{
			"max.message.bytes":               "0",
			"message.timestamp.before.max.ms": "1",
			"message.timestamp.after.max.ms":  "2",
			"cleanup.policy":                  "delete, compact",
			"message.timestamp.type":          "LogAppendTime",
		}, effects{0, 1, 2, true, true}},
	} {
		if got := effectsOf(mustParse(t, tc.overrides)); got != tc.want {
			t.Errorf("%v: got %+v, want %+v", tc.overrides, got, tc.want)
		}
	}
}

func TestDocsSayWhichConfigsHaveNoEffect(t *testing.T) {
	others := map[Type][]string{Boolean: {"true"}, String: {"LogAppendTime", "gzip"}, List: {"compact", "*"}, Double: {"1"}, Int: {"5", "2000000"}, Long: {"5"}}
	for _, e := range Stored(nil).Describe() {
		acts := slices.ContainsFunc(others[e.Type], func(value string) bool {
			c := Stored(map[string]string{e.Name: value})
			return effectsOf(c) != effectsOf(nil) || c.Cleanup() != Stored(nil).Cleanup()
		})
		if acts == strings.Contains(e.Doc, "Only stored") {
			t.Errorf("%s: has an effect: %v; doc: %s", e.Name, acts, e.Doc)
		}
	}
}

func TestDescribeMarksOverrides(t *testing.T) {
	overrides := map[string]string{"retention.ms": "5", "cleanup.policy": "delete"}
	got := map[string]string{}
	for _, e := range mustParse(t, overrides).Describe() {
		if e.Overridden {
			got[e.Name] = e.Value
		}
	}
	if !maps.Equal(got, overrides) {
		t.Errorf("got %v, want %v", got, overrides)
	}
}

func TestStoredKeepsWhatParseWouldRefuse(t *testing.T) {
	overrides := map[string]string{"from.a.newer.build": "1", "max.message.bytes": "1MiB", "segment.bytes": "14"}
	c := Stored(overrides)
	if !maps.Equal(c.Overrides(), overrides) || effectsOf(c) != effectsOf(nil) {
		t.Errorf("got %v with %+v", c.Overrides(), effectsOf(c))
	}
}

func TestParsedConfigsSurviveStorage(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.StringMatching(` ?([+-]?0?[0-9]{1,8}|0?\.[0-9]{1,6}|True|LogAppendTime|gzip|\*|((compact|delete|[0-9]:[0-9]|) ?,? ?){1,3})`)
		overrides := map[string]string{}
		for _, d := range definitions {
			value := values.Draw(t, d.name)
			if _, err := check(d.name, value); err == nil && d.name != minCompactionLagMs {
				overrides[d.name] = value
			}
		}
		c, err := Parse(overrides)
		if err != nil {
			t.Fatal(err)
		}
		again, err := Parse(c.Overrides())
		if err != nil || !reflect.DeepEqual(again, c) || !reflect.DeepEqual(Stored(c.Overrides()), c) {
			t.Fatalf("%q came back as %q, %v", c.Overrides(), again.Overrides(), err)
		}
	})
}
