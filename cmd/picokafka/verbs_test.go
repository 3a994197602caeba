package main

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/completion"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/profile"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/report"
)

func grammar(t *testing.T) *kong.Node {
	parser, err := newParser(&commandLine{})
	if err != nil {
		t.Fatal(err)
	}
	return parser.Model.Node
}

// ownProfiles returns the name of a file of profiles that does not exist yet.
func ownProfiles(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "pico", "config.toml")
	t.Setenv("PICO_CONFIG", path)
	for _, name := range []string{"PICO_ENDPOINT", "PICO_PROTOCOL", "PICO_HTTP2", "PICO_PROFILE", "PICO_TOKEN", "PICO_CA_CERTIFICATE"} {
		t.Setenv(name, "")
		os.Unsetenv(name)
	}
	return path
}

func say(t *testing.T, args ...string) string {
	t.Helper()
	var out strings.Builder
	if err := run(t.Context(), args, report.Console{Out: &out, Err: &out}); err != nil {
		return "failed: " + err.Error()
	}
	return out.String()
}

func TestEveryVerbHasExamplesThatParse(t *testing.T) {
	example := regexp.MustCompile(`(?m)^    .*?picokafka ([^|)\n]+)`)
	for _, verb := range grammar(t).Leaves(true) {
		examples := example.FindAllStringSubmatch(verb.Detail, -1)
		if len(examples) == 0 {
			t.Errorf("%s has no example", verb.Path())
		}
		for _, found := range examples {
			if _, err := new(commandLine).parse(strings.Fields(found[1])); err != nil {
				t.Errorf("picokafka %s: %v", found[1], err)
			}
		}
	}
}

func TestClientFlagsAreDocumentedAndOnlyThoseThatConnectHaveVariables(t *testing.T) {
	manual, err := os.ReadFile("../../docs/cli.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, verb := range grammar(t).Leaves(true) {
		if _, ok := reflect.TypeAssert[clientVerb](verb.Target.Addr()); !ok {
			continue
		}
		for _, flag := range verb.Flags {
			var want []string
			if profile.IsFlag("--"+flag.Name) && flag.Name != "token" { // Package profile reads that variable itself.
				want = []string{"PICO_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))}
			}
			if !slices.Equal(flag.Envs, want) || !regexp.MustCompile("--"+flag.Name+"[` ]").Match(manual) {
				t.Errorf("%s --%s has the variables %q, or is not in the manual", verb.Path(), flag.Name, flag.Envs)
			}
		}
	}
}

func TestAFlagWinsOverAVariableAndThatOverTheProfile(t *testing.T) {
	ownProfiles(t)
	expect := func(args, want string) {
		t.Helper()
		var line commandLine
		if _, err := line.parse(strings.Fields(args)); err != nil {
			t.Fatal(err)
		}
		p, err := line.Bench.Connection.Resolve()
		if err != nil || fmt.Sprint(p.Endpoint, " ", p.Protocol, " ", *p.HTTP2) != want {
			t.Errorf("%s: got %+v, %v; want %s", args, p, err, want)
		}
	}
	expect("bench", "http://127.0.0.1:4437 pico false")
	expect("--protocol kafka bench", "127.0.0.1:9092 kafka false")
	say(t, "config", "set", "a", "--endpoint=http://a.invalid")
	say(t, "--http2", "--protocol", "ds", "config", "set", "a")
	say(t, "config", "set", "b", "--endpoint=http://b.invalid")
	expect("--profile a bench", "http://a.invalid ds true")
	say(t, "config", "use", "a")
	expect("bench", "http://a.invalid ds true")
	expect("bench --profile b", "http://b.invalid pico false")
	t.Setenv("PICO_ENDPOINT", "http://variable.invalid")
	t.Setenv("PICO_HTTP2", "false")
	expect("bench", "http://variable.invalid ds false")
	expect("--http2 --endpoint=http://flag.invalid bench", "http://flag.invalid ds true")
}

func TestProfilesAreKeptFromOthersAndFromHarm(t *testing.T) {
	path := ownProfiles(t)
	say(t, "config", "set", "a", "--protocol=ds")
	say(t, "config", "use", "a")
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("got %v, %v", info, err)
	}
	for args, want := range map[string]string{
		"config set a --endpoint http://u:hunter2@node": "--endpoint must be a URL",
		"config set a --protocol grpc":                  `not "grpc"`,
		"config set a":                                  "nothing to save",
		"config set a/b --http2":                        "a profile's name",
		"config use b":                                  `no profile "b"`,
		"config rm b":                                   `no profile "b"`,
		"ls --profile b":                                `no profile "b"`,
	} {
		if got := say(t, strings.Fields(args)...); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %q, want %q", args, got, want)
		}
	}
	if got := say(t, "config", "get"); got != "a endpoint=http://127.0.0.1:4437 protocol=ds http2=false default=true\n" {
		t.Errorf("after the refusals: %s", got)
	}
	for content, want := range map[string]string{
		"\uFEFF[profiles.w]\r\nhttp2 = true\r\n": "",
		"[profiles.a]\nendpiont = 'x'\n":         "the key profiles.a.endpiont is not known",
		"[profiles.a]\nendpoint = x\n":           "line 2",
	} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		got := say(t, "config", "set", "c", "--http2")
		if after, _ := os.ReadFile(path); !strings.Contains(got, want) || (got == "") == (string(after) == content) || want == "" && got != "" {
			t.Errorf("%q: got %q, and then the file held %q", content, got, after)
		}
	}
}

func TestCompletion(t *testing.T) {
	ownProfiles(t)
	say(t, "config", "set", "staging", "--http2")
	for typed, want := range map[string]string{
		"a":                            "admin append alter auth",
		"--profile staging --http2 t":  "tail trim",
		"--profile ":                   "staging",
		"config use s":                 "staging",
		"admin --json no":              "nodes",
		"admin transfer /s --":         "--help --version --admin-endpoint --json --token --ca-certificate --profile --partition --to-node --wait",
		"admin tokens issue a --op cl": "close cluster_read",
		"ls --ca-certificate ":         ":files",
		"read /s -o ":                  "text raw json",
		"bench --output=j":             "--output=json",
		"append --batch 5 /s ":         ":files",
		"append /s file ":              "",
		"completion ":                  "bash zsh fish",
	} {
		got := say(t, append([]string{completion.Query}, strings.Split(typed, " ")...)...)
		if strings.Join(strings.Fields(got), " ") != want {
			t.Errorf("%q: got %q, want %q", typed, got, want)
		}
	}
}
