package state

import (
	"cmp"
	"errors"
	"fmt"
	"iter"

	"github.com/tidwall/btree"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
)

// Reasons for rejecting a command on tokens.
var (
	ErrTokenExists = errors.New("a token has this id")
	ErrNoToken     = errors.New("no such token")
	ErrReissued    = errors.New("the id has been given to a new token meanwhile")
)

// maxSwept is how many expired tokens one command removes.
const maxSwept = 10_000

type tokenTable struct {
	byID     *btree.BTreeG[*access.Token]
	byExpiry *btree.BTreeG[*access.Token] // Those that expire.
	bytes    int64
}

func newTokenTable() tokenTable {
	options := btree.Options{NoLocks: true}
	return tokenTable{
		byID: btree.NewBTreeGOptions(func(a, b *access.Token) bool { return a.ID < b.ID }, options),
		byExpiry: btree.NewBTreeGOptions(func(a, b *access.Token) bool {
			return cmp.Or(cmp.Compare(*a.Scope.ExpiresAtMs, *b.Scope.ExpiresAtMs), cmp.Compare(a.ID, b.ID)) < 0
		}, options),
	}
}

func (tt tokenTable) clone() tokenTable {
	return tokenTable{tt.byID.Copy(), tt.byExpiry.Copy(), tt.bytes}
}

func (tt *tokenTable) put(t *access.Token) {
	tt.byID.Set(t)
	if t.Scope.ExpiresAtMs != nil {
		tt.byExpiry.Set(t)
	}
	tt.bytes += int64(t.Size())
}

func (tt *tokenTable) remove(t *access.Token) {
	tt.byID.Delete(t)
	if t.Scope.ExpiresAtMs != nil {
		tt.byExpiry.Delete(t)
	}
	tt.bytes -= int64(t.Size())
}

// Token returns nil unless a token has the id and has not expired.
func (v *View) Token(id string, nowMs int64) *access.Token {
	if t, ok := v.tokens.byID.Get(&access.Token{ID: id}); ok && !t.Scope.Expired(nowMs) {
		return t
	}
	return nil
}

// TokensFrom yields the tokens from an id on, in order, with expired ones that are not yet swept.
func (v *View) TokensFrom(id string) iter.Seq[*access.Token] {
	return func(yield func(*access.Token) bool) { v.tokens.byID.Ascend(&access.Token{ID: id}, yield) }
}

// TokenBytes is about the memory that all tokens take.
func (v *View) TokenBytes() int64 { return v.tokens.bytes }

// HasExpiredTokens reports whether SweepTokens would remove any.
func (v *View) HasExpiredTokens(nowMs int64) bool {
	first, ok := v.tokens.byExpiry.Min()
	return ok && first.Scope.Expired(nowMs)
}

// IssueToken adds a token, in place of an expired one if need be.
type IssueToken struct {
	Token *access.Token
	// Issuer is that of Token.IssuedBy, if that is set. A node that has yet to hear
	// of a revocation cannot then let the revoked token leave an heir.
	Issuer access.Verifier
}

func (c IssueToken) apply(v *View, from catalog.Origin) error {
	if by := c.Token.IssuedBy; by != "" {
		if issuer := v.Token(by, from.Time); issuer == nil || issuer.Verifier != c.Issuer {
			return fmt.Errorf("%w: the token has been revoked, or has expired", access.ErrUnauthenticated)
		}
	}
	if old, ok := v.tokens.byID.Get(c.Token); ok {
		if !old.Scope.Expired(from.Time) {
			return fmt.Errorf("%w: %q", ErrTokenExists, old.ID)
		}
		v.tokens.remove(old)
	}
	v.tokens.put(c.Token)
	return nil
}

// RevokeToken removes one token, and not a later one with its id.
type RevokeToken struct {
	ID       string
	Verifier access.Verifier
}

func (c RevokeToken) apply(v *View, _ catalog.Origin) error {
	switch t, ok := v.tokens.byID.Get(&access.Token{ID: c.ID}); {
	case !ok:
		return fmt.Errorf("%w: %q", ErrNoToken, c.ID)
	case t.Verifier != c.Verifier:
		return ErrReissued
	default:
		v.tokens.remove(t)
		return nil
	}
}

// SweepTokens removes tokens that have expired.
type SweepTokens struct{}

func (SweepTokens) apply(v *View, from catalog.Origin) error {
	for swept := 0; swept < maxSwept && v.HasExpiredTokens(from.Time); swept++ {
		first, _ := v.tokens.byExpiry.Min()
		v.tokens.remove(first)
	}
	return nil
}

func (c IssueToken) encode(e *codec.Encoder) {
	e.Byte(kindIssueToken)
	c.Token.Encode(e)
	e.Raw(c.Issuer[:])
}

func (c RevokeToken) encode(e *codec.Encoder) {
	e.Byte(kindRevokeToken)
	e.Text(c.ID)
	e.Raw(c.Verifier[:])
}

func (SweepTokens) encode(e *codec.Encoder) { e.Byte(kindSweepTokens) }
