package state

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/storage/catalog"
)

func TestHistoriesOfTokens(t *testing.T) {
	checkHistories(t, func(t *rapid.T, v *View, _ catalog.SessionID) Command {
		checkTokens(t, v)
		id, verifier := rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "id"), access.Verifier{rapid.ByteRange(0, 1).Draw(t, "secret")}
		return rapid.SampledFrom([]Command{
			SweepTokens{}, RevokeToken{id, verifier},
			IssueToken{Token: &access.Token{
				ID: id, Verifier: verifier, IssuedBy: rapid.SampledFrom([]string{"", "a"}).Draw(t, "issuer"),
				Scope: access.Scope{Streams: access.Matchers{{Text: id}}, ExpiresAtMs: rapid.Ptr(rapid.Int64Range(0, 60), true).Draw(t, "expiry")},
			}},
		}).Draw(t, "command")
	})
}

func checkTokens(t *rapid.T, v *View) {
	var bytes int64
	expiring := v.tokens.byExpiry.Items()
	for token := range v.TokensFrom("") {
		bytes += int64(token.Size())
		if slices.Contains(expiring, token) != (token.Scope.ExpiresAtMs != nil) {
			t.Fatalf("the indexes disagree on %q", token.ID)
		}
		expiring = slices.DeleteFunc(expiring, func(other *access.Token) bool { return other == token })
	}
	if bytes != v.TokenBytes() || len(expiring) > 0 {
		t.Fatalf("%d bytes are counted as %d, and %d removed tokens are still to expire", bytes, v.TokenBytes(), len(expiring))
	}
}
