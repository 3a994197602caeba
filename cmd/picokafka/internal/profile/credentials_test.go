package profile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/endpoint"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/report"
)

// ownFiles returns the name of a credentials.toml that does not exist yet.
func ownFiles(t *testing.T) string {
	dir := t.TempDir()
	t.Setenv("PICO_CONFIG", filepath.Join(dir, "config.toml"))
	t.Setenv(TokenVariable, "")
	t.Setenv(adminTokenVariable, "")
	return filepath.Join(dir, "credentials.toml")
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newToken(t *testing.T, id string) *endpoint.Token {
	credential, err := access.NewCredential(id)
	check(t, err)
	return &endpoint.Token{Credential: credential}
}

func store(t *testing.T, profile, id string) {
	_, err := StoreToken(profile, newToken(t, id))
	check(t, err)
}

func saveProfile(t *testing.T, name string) {
	check(t, setVerb{Name: name, Given: Profile{HTTP2: new(true)}}.Execute(t.Context(), report.Console{}))
}

func expectToken(t *testing.T, flags interface{ Resolve() (Connection, error) }, want string) {
	t.Helper()
	c, err := flags.Resolve()
	check(t, err)
	got := ""
	if c.Token != nil {
		got = c.Token.ID
	}
	if got != want {
		t.Fatalf("got the token %q, want %q", got, want)
	}
}

func TestWhichTokenIsSent(t *testing.T) {
	ownFiles(t)
	expectToken(t, Flags{}, "")
	store(t, unnamed, "stored")
	expectToken(t, Flags{}, "stored")
	saveProfile(t, "eu.prod")
	expectToken(t, Flags{Profile: "eu.prod"}, "")
	store(t, "eu.prod", "of the profile")
	expectToken(t, AdminFlags{Profile: "eu.prod"}, "of the profile")
	check(t, useVerb{"eu.prod"}.Execute(t.Context(), report.Console{}))
	expectToken(t, Flags{}, "of the profile")

	t.Setenv(TokenVariable, newToken(t, "variable").Wire()+"\r")
	expectToken(t, AdminFlags{}, "variable")
	t.Setenv(adminTokenVariable, newToken(t, "admin").Wire())
	expectToken(t, AdminFlags{}, "admin")
	expectToken(t, Flags{}, "variable")
	expectToken(t, AdminFlags{Token: new(newToken(t, "flag").Wire())}, "flag")
	expectToken(t, Flags{Token: new("")}, "")
}

func TestAProfileTakesItsTokenWithIt(t *testing.T) {
	file := ownFiles(t)
	saveProfile(t, "a")
	store(t, "a", "old")
	store(t, unnamed, "other")
	check(t, os.Chmod(file, 0o644))
	check(t, rmVerb{"a"}.Execute(t.Context(), report.Console{}))
	saveProfile(t, "a")
	expectToken(t, Flags{Profile: "a"}, "")
	expectToken(t, Flags{}, "other")
	if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("got %v, %v", info, err)
	}
}

func TestCredentialsAsEditorsSaveThem(t *testing.T) {
	file := ownFiles(t)
	line := fmt.Sprintf("# Mine.\r\ndefault = %q\r\n", newToken(t, "mine").Wire())
	for _, content := range []string{line, "\uFEFF" + line, "\xff\xfe" + strings.Join(strings.Split(line, ""), "\x00") + "\x00"} {
		check(t, os.WriteFile(file, []byte(content), 0o600))
		expectToken(t, Flags{}, "mine")
		store(t, "other", "other")
		expectToken(t, Flags{}, "mine")
	}
}

func TestCredentialsThatCannotBeUnderstoodAreKeptAndNotQuoted(t *testing.T) {
	file := ownFiles(t)
	saveProfile(t, "a")
	const secret = "hunter2"
	for _, content := range []string{
		"default = " + secret, secret, "[" + secret + "]\ntoken = 'x'", secret + " = 1", secret + " = 'a'\n" + secret + " = 'b'", "\x00" + secret,
		strings.Repeat("#", maxFileBytes+1),
	} {
		check(t, os.WriteFile(file, []byte(content), 0o600))
		_, readErr := Flags{}.Resolve()
		_, storeErr := StoreToken("a", newToken(t, "new"))
		for _, err := range []error{readErr, storeErr, rmVerb{"a"}.Execute(t.Context(), report.Console{})} {
			if err == nil || !strings.Contains(err.Error(), file) || strings.Contains(err.Error(), "hunter") {
				t.Errorf("%.40q: got %v", content, err)
			}
		}
		if after, _ := os.ReadFile(file); string(after) != content {
			t.Errorf("%.40q became %.40q", content, after)
		}
		expectToken(t, Flags{Profile: "a", Token: new(newToken(t, "flag").Wire())}, "flag")
	}
}
