package endpoint

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/picokafka/picokafka/broker/access"
)

// Token is what a verb shows to a node. Nil is none.
type Token struct {
	access.Credential
	// Source is the flag, the variable or the file that it came from.
	Source string
}

// ParseToken ignores the space around a token.
func ParseToken(wire, source string) (*Token, error) {
	credential, err := access.ParseCredential(strings.TrimSpace(wire))
	if err != nil {
		return nil, fmt.Errorf("%s does not hold a token, which is two words of base64url with a dot between, as picokafka admin tokens issue prints it", source)
	}
	return &Token{credential, source}, nil
}

// Sign puts the token, if there is one, in a request's header.
func (t *Token) Sign(header http.Header) {
	if t != nil {
		header.Set("Authorization", "Bearer "+t.Wire())
	}
}

// LacksRight tells a refusal of a valid token from other 403s, such as that of a Host name.
func LacksRight(status int, message string) bool {
	return status == http.StatusForbidden && (message == "" || strings.HasPrefix(message, access.ErrDenied.Error()))
}

// Advice returns a clause that says what to do about a refusal, or "" if that does not concern the token.
func (t *Token) Advice(status int, message string) string {
	switch {
	case t == nil && status == http.StatusUnauthorized:
		return "; give a token with --token or PICO_TOKEN, or store one with picokafka auth login"
	case t == nil:
		return ""
	case status == http.StatusUnauthorized:
		return fmt.Sprintf("; %s was sent: give another with --token, or get one from picokafka admin tokens issue", t)
	case LacksRight(status, message):
		return fmt.Sprintf("; %s was sent: give one that has this right with --token", t)
	}
	return ""
}

// String names the token without its secret.
func (t *Token) String() string { return fmt.Sprintf("the token %q from %s", t.ID, t.Source) }
