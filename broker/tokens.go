package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/broker/state"
)

// maxTokenBytes is the memory for all tokens: about 300,000 with a few matchers each.
const maxTokenBytes = 256 << 20

var (
	// ErrTooManyTokens refuses a token when their memory is spent.
	ErrTooManyTokens = fmt.Errorf("the cluster's tokens take %d MiB: revoke some, or let them expire", maxTokenBytes>>20)

	errOtherBootstrap = errors.New("the bootstrap token's id is stored with another secret: give that token, revoke it, or choose another id")
)

func (b *Broker) token(id string) *access.Token { return b.meta.view().Token(id, b.Now().UnixMilli()) }

// IssueToken stores a new token, and returns it with the only copy of its secret.
func (b *Broker) IssueToken(ctx context.Context, id string, scope access.Scope) (*access.Token, access.Credential, error) {
	issuer, none := access.From(ctx), access.Credential{}
	credential, err := access.NewCredential(id)
	if err = cmp.Or(issuer.Check(access.IssueToken), err); err != nil {
		return nil, none, err
	}
	t, err := access.NewToken(credential, scope)
	if err = cmp.Or(err, issuer.CheckIssue(id, &scope)); err != nil {
		return nil, none, err
	}
	if b.meta.view().TokenBytes() >= maxTokenBytes {
		return nil, none, ErrTooManyTokens
	}
	t.CreatedAtMs = b.Now().UnixMilli()
	cmd := state.IssueToken{Token: t}
	if issuer != nil {
		t.IssuedBy, cmd.Issuer = issuer.Token.ID, issuer.Token.Verifier
	}
	if err := b.meta.propose(ctx, cmd); err != nil {
		return nil, none, err
	}
	return t, credential, nil
}

// RevokeToken ends a token. Those that it issued go on.
func (b *Broker) RevokeToken(ctx context.Context, id string) error {
	if err := access.From(ctx).CheckToken(access.RevokeToken, id); err != nil {
		return err
	}
	if err := b.CatchUp(ctx); err != nil {
		return err
	}
	t := b.token(id)
	if t == nil {
		return fmt.Errorf("%w: %.100q", state.ErrNoToken, id)
	}
	return b.meta.propose(ctx, state.RevokeToken{ID: id, Verifier: t.Verifier})
}

// Tokens yields, in order, the live tokens that the caller may list and whose
// ids are under prefix and after after.
func (b *Broker) Tokens(ctx context.Context, prefix, after string) iter.Seq[*access.Token] {
	p, view, now := access.From(ctx), b.meta.view(), b.Now().UnixMilli()
	return func(yield func(*access.Token) bool) {
		if p.Check(access.ListTokens) != nil {
			return
		}
		for _, m := range p.VisibleTokens(prefix) {
			for t := range view.TokensFrom(max(m.Text, after)) {
				if !m.Match(t.ID) {
					break
				}
				if t.ID != after && !t.Scope.Expired(now) && !yield(t) {
					return
				}
			}
		}
	}
}

// checkBootstrap lets a node with the wrong token stop before it has fenced anyone.
func (b *Broker) checkBootstrap(c *access.Credential) error {
	if c == nil {
		return nil
	}
	if stored := b.token(c.ID); stored != nil && !stored.Accepts(*c) {
		return errOtherBootstrap
	}
	_, err := access.NewToken(*c, access.Root())
	return err
}

// bootstrap stores c with the root scope, unless it is there.
func (b *Broker) bootstrap(ctx context.Context, c *access.Credential) error {
	if c == nil || b.token(c.ID) != nil {
		return b.checkBootstrap(c)
	}
	t, err := access.NewToken(*c, access.Root())
	if err != nil {
		return err
	}
	t.CreatedAtMs = b.Now().UnixMilli()
	if err = b.meta.propose(ctx, state.IssueToken{Token: t}); errors.Is(err, state.ErrTokenExists) {
		return b.checkBootstrap(c) // Another node was first.
	}
	return err
}

func (b *Broker) sweepTokens(ctx context.Context) error {
	if !b.meta.view().HasExpiredTokens(b.Now().UnixMilli()) {
		return nil
	}
	return b.meta.propose(ctx, state.SweepTokens{})
}
