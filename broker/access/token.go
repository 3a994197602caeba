package access

import (
	"crypto/rand"
	"crypto/subtle"

	"github.com/xdg-go/scram"

	"github.com/picokafka/picokafka/storage/codec"
)

const (
	// SCRAMIterations is the least that Kafka's clients accept. More would add
	// nothing, since a secret of 256 random bits cannot be guessed.
	SCRAMIterations = 4096
	// SCRAMSaltBytes is the length of every salt.
	SCRAMSaltBytes = 16

	// These are memory beyond the texts.
	tokenOverheadBytes, matcherOverheadBytes = 768, 24
)

// Token is what the cluster stores. It never changes.
type Token struct {
	ID          string
	Scope       Scope
	CreatedAtMs int64
	IssuedBy    string // Empty for a bootstrap token, and for one issued while auth was off.
	Verifier    Verifier
	// These are empty unless the token has the audience Kafka.
	SCRAMSHA256, SCRAMSHA512 scram.StoredCredentials
}

// NewToken derives from c all that later logins need.
func NewToken(c Credential, scope Scope) (t *Token, err error) {
	if err := scope.check(c.ID); err != nil {
		return nil, err
	}
	t = &Token{ID: c.ID, Scope: scope, Verifier: c.verifier()}
	if scope.Audiences&Kafka != 0 {
		if t.SCRAMSHA256, err = deriveKeys(scram.SHA256, c); err == nil {
			t.SCRAMSHA512, err = deriveKeys(scram.SHA512, c)
		}
	}
	return t, err
}

func deriveKeys(hash scram.HashGeneratorFcn, c Credential) (scram.StoredCredentials, error) {
	salt := make([]byte, SCRAMSaltBytes)
	_, _ = rand.Read(salt) // It never fails.
	client, err := hash.NewClientUnprepped(c.ID, c.Wire(), "")
	if err != nil {
		return scram.StoredCredentials{}, err
	}
	return client.GetStoredCredentialsWithError(scram.KeyFactors{Salt: string(salt), Iters: SCRAMIterations})
}

// Accepts compares secrets in constant time.
func (t *Token) Accepts(c Credential) bool {
	given := c.verifier()
	return subtle.ConstantTimeCompare(given[:], t.Verifier[:]) == 1 && c.ID == t.ID
}

// Size is about the memory that t takes.
func (t *Token) Size() int {
	size := tokenOverheadBytes + len(t.ID) + len(t.IssuedBy)
	for _, list := range t.Scope.lists() {
		for _, m := range *list.Matchers {
			size += matcherOverheadBytes + len(m.Text)
		}
	}
	return size
}

// Encode writes the stored form.
func (t *Token) Encode(e *codec.Encoder) {
	e.Text(t.ID)
	e.Int(t.CreatedAtMs)
	e.Text(t.IssuedBy)
	e.Raw(t.Verifier[:])
	for _, keys := range []*scram.StoredCredentials{&t.SCRAMSHA256, &t.SCRAMSHA512} {
		e.Text(keys.Salt)
		e.Int(int64(keys.Iters))
		e.Bytes(keys.StoredKey)
		e.Bytes(keys.ServerKey)
	}
	s := &t.Scope
	for _, list := range s.lists() {
		e.Count(len(*list.Matchers))
		for _, m := range *list.Matchers {
			e.Text(m.Text)
			e.Bool(m.Prefix)
		}
	}
	e.Uint(uint64(s.Groups))
	e.Uint(uint64(s.Ops))
	e.Uint(uint64(s.Audiences))
	e.Bool(s.AutoPrefix)
	if e.Bool(s.ExpiresAtMs != nil); s.ExpiresAtMs != nil {
		e.Int(*s.ExpiresAtMs)
	}
}

// DecodeToken is the inverse of Encode. The result shares no memory with d.
func DecodeToken(d *codec.Decoder) *Token {
	t := &Token{ID: d.Text(), CreatedAtMs: d.Int(), IssuedBy: d.Text(), Verifier: DecodeVerifier(d)}
	for _, keys := range []*scram.StoredCredentials{&t.SCRAMSHA256, &t.SCRAMSHA512} {
		keys.Salt, keys.Iters = d.Text(), int(d.Int())
		keys.StoredKey, keys.ServerKey = append([]byte(nil), d.Bytes()...), append([]byte(nil), d.Bytes()...)
	}
	s := &t.Scope
	for _, list := range s.lists() {
		for range d.Count() {
			*list.Matchers = append(*list.Matchers, Matcher{d.Text(), d.Bool()})
		}
	}
	s.Groups, s.Ops, s.Audiences, s.AutoPrefix = Ops(d.Uint()), Ops(d.Uint()), Audiences(d.Uint()), d.Bool()
	if d.Bool() {
		s.ExpiresAtMs = new(d.Int())
	}
	return t
}

// DecodeVerifier reads one that was written as its bytes.
func DecodeVerifier(d *codec.Decoder) (v Verifier) {
	copy(v[:], d.Raw(len(v)))
	return v
}
