package access

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// MaxIDBytes is the length of the longest token id.
	MaxIDBytes = 96
	// AnonymousID names the token whose scope is given to HTTP requests that carry none.
	AnonymousID = "anonymous"

	secretBytes = 32
)

var (
	wireEncoding = base64.RawURLEncoding.Strict()
	errMalformed = fmt.Errorf("%w: the token is not an id and a secret of %d bytes in base64url, with a dot between", ErrUnauthenticated, secretBytes)
)

// Credential is what a token's holder knows. Only Wire shows its secret.
type Credential struct {
	ID string
	// A function, so that no formatting verb or encoder can print it.
	secret func() []byte
}

// NewCredential draws a secret.
func NewCredential(id string) (Credential, error) {
	secret := make([]byte, secretBytes)
	_, _ = rand.Read(secret) // It never fails.
	return Credential{id, func() []byte { return secret }}, checkID(id)
}

// ParseCredential reads the wire form. Its error repeats nothing of the input.
func ParseCredential(wire string) (Credential, error) {
	first, second, _ := strings.Cut(wire, ".")
	id, idErr := wireEncoding.DecodeString(first)
	secret, secretErr := wireEncoding.DecodeString(second)
	// The decoder skips line ends, and a token has only one spelling.
	if idErr != nil || secretErr != nil || len(secret) != secretBytes || checkID(string(id)) != nil || strings.ContainsAny(wire, "\r\n") {
		return Credential{}, errMalformed
	}
	return Credential{string(id), func() []byte { return secret }}, nil
}

// Wire is the form in which clients send the token.
func (c Credential) Wire() string {
	return wireEncoding.EncodeToString([]byte(c.ID)) + "." + wireEncoding.EncodeToString(c.secret())
}

// Verifier tells one secret from another, and does not give it away.
type Verifier [sha256.Size]byte

func (c Credential) verifier() Verifier { return sha256.Sum256(c.secret()) }

func checkID(id string) error {
	if id == "" || len(id) > MaxIDBytes || !utf8.ValidString(id) || strings.ContainsFunc(id, unicode.IsControl) {
		return fmt.Errorf("%w: an id is 1 to %d bytes of UTF-8 with no control character", ErrInvalid, MaxIDBytes)
	}
	return nil
}
