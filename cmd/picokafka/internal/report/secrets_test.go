package report

import (
	"strings"
	"testing"
)

func TestOnlyTokensAreTakenOutOfAMessage(t *testing.T) {
	const wire = "b3BzL3Jvb3Q.AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8"
	longName := "no stream /a." + strings.Repeat("b", 50)
	for message, want := range map[string]string{
		"unexpected argument " + wire:      "unexpected argument [token]",
		`"/` + wire + `", ` + wire + " ok": `"/[token]", [token] ok`,
		longName:                           longName,
	} {
		if got := WithoutTokens(message); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if got := WithoutTokens("unknown flag --token" + wire); strings.Contains(got, wire[12:]) {
		t.Errorf("got %q", got)
	}
}
