package auth

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/report"
)

func TestBootstrapPrintsANewTokenAndNothingElse(t *testing.T) {
	var out strings.Builder
	for range 2 {
		if err := (bootstrapVerb{ID: "ops/root"}).Execute(t.Context(), report.Console{Out: &out, Err: &out}); err != nil {
			t.Fatal(err)
		}
	}
	first, second, _ := strings.Cut(out.String(), "\n")
	if credential, err := access.ParseCredential(first); err != nil || credential.ID != "ops/root" || second == first+"\n" || len(second) != len(first)+1 {
		t.Fatalf("got %q, %v", &out, err)
	}
	for _, id := range []string{"", access.AnonymousID, "a\nb", strings.Repeat("a", access.MaxIDBytes+1)} {
		if err := (bootstrapVerb{ID: id}).Execute(t.Context(), report.Console{Out: &out}); err == nil {
			t.Errorf("the id %q was taken", id)
		}
	}
}

func TestBootstrapWritesOnlyANewFile(t *testing.T) {
	var out strings.Builder
	verb, console := bootstrapVerb{ID: "root", File: filepath.Join(t.TempDir(), "root.token")}, report.Console{Out: &out, Err: &out}
	if err := verb.Execute(t.Context(), console); err != nil {
		t.Fatal(err)
	}
	written, _ := os.ReadFile(verb.File)
	wire := strings.TrimSpace(string(written))
	if _, err := access.ParseCredential(wire); err != nil || strings.Contains(out.String(), wire) {
		t.Fatalf("got %v, and it printed %q", err, &out)
	}
	if info, err := os.Stat(verb.File); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("got %v, %v", info, err)
	}
	err := verb.Execute(t.Context(), console)
	if after, _ := os.ReadFile(verb.File); err == nil || string(after) != string(written) {
		t.Fatalf("a second run gave %v, or changed the file", err)
	}
}

func TestLoginStoresOnlyAToken(t *testing.T) {
	const wire = "b3BzL3Jvb3Q.AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8"
	for input, stores := range map[string]bool{
		wire: true, "\uFEFF" + wire + "\r\n": true,
		"": false, wire[:len(wire)-1]: false, wire + "\n" + wire: false, wire + strings.Repeat(" ", maxSecretBytes): false,
	} {
		dir := t.TempDir()
		t.Setenv("PICO_CONFIG", filepath.Join(dir, "config.toml"))
		var out strings.Builder
		err := loginVerb{}.Execute(t.Context(), report.Console{In: strings.NewReader(input), Out: &out, Err: &out})
		if err != nil {
			out.WriteString(err.Error())
		}
		stored, _ := os.ReadFile(filepath.Join(dir, "credentials.toml"))
		if (err == nil) != stores || (string(stored) == `default = "`+wire+"\"\n") != stores || strings.Contains(out.String(), wire[12:30]) {
			t.Errorf("%.80q: it printed %q, and stored %q", input, &out, stored)
		}
	}
}
