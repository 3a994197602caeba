// Package access holds tokens, their scopes, and every rule on what a scope
// allows. It does no I/O.
//
// A front end authenticates a client with the broker, and puts the Principal in
// the request's context. The broker and the group coordinator judge each call by it.
//
// Invariants:
//   - A stream is judged by its path, whichever name or id it was found by.
//   - A refusal is the same whether or not what it concerns exists, and names
//     nothing that the client did not name.
//   - Issuing only narrows: no token can do what its issuer could not.
//   - No Token, error or printed value holds a secret.
package access

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

var (
	// ErrInvalid refuses an id or a scope that no token can have.
	ErrInvalid = errors.New("invalid token")
	// ErrUnauthenticated means that no valid token was given for the audience.
	ErrUnauthenticated = errors.New("not authenticated")
	// ErrDenied means that the token lacks a right. The errors below tell on what.
	ErrDenied = errors.New("permission denied")

	// ErrStreamDenied concerns a stream or a schema.
	ErrStreamDenied = fmt.Errorf("%w", ErrDenied)
	// ErrGroupDenied concerns a consumer group.
	ErrGroupDenied = fmt.Errorf("%w", ErrDenied)
	// ErrTxnDenied concerns a transactional id.
	ErrTxnDenied = fmt.Errorf("%w", ErrDenied)
)

// Principal is a client whose token has been verified. Nil may do everything:
// it is the node itself, or any client of a listener that asks for no token.
type Principal struct {
	Token *Token
	// Via is the token's audiences that the request was admitted by.
	Via Audiences
	// Anonymous says that the client gave no token.
	Anonymous bool
}

type principalKey struct{}

// With returns a context under which calls are made by p.
func With(ctx context.Context, p *Principal) context.Context {
	return context.WithValue(ctx, principalKey{}, p)
}

// From is the inverse of With.
func From(ctx context.Context) *Principal {
	p, _ := ctx.Value(principalKey{}).(*Principal)
	return p
}

func (p *Principal) scope() *Scope { return &p.Token.Scope }

func (p *Principal) hasAny(ops Ops) bool { return p.scope().Rights()&ops != 0 }

// inspects reports whether p may know of every stream, as an operator's token does.
func (p *Principal) inspects() bool {
	return p.Via&Admin != 0 && p.hasAny(StreamInspect|TransferStream)
}

func either(ops Ops) string { return strings.Join(namesOf(ops, opNames), " or ") }

// Check needs any one of ops, on whatever resource.
func (p *Principal) Check(ops Ops) error {
	if p == nil || p.hasAny(ops) {
		return nil
	}
	return fmt.Errorf("%w: the token lacks %s", ErrDenied, either(ops))
}

// CheckStream needs any one of ops on the stream at path.
func (p *Principal) CheckStream(ops Ops, path string) error {
	if p == nil || p.hasAny(ops&streamOps) && p.scope().Streams.Match(path) || ops&StreamInspect != 0 && p.Via&Admin != 0 && p.hasAny(StreamInspect) {
		return nil
	}
	return fmt.Errorf("%w: the token lacks %s on %.300q", ErrStreamDenied, either(ops), path)
}

// SeesStream reports whether p may know that the stream at path exists, and its settings and offsets.
func (p *Principal) SeesStream(path string) bool {
	return p == nil || p.hasAny(streamOps) && p.scope().Streams.Match(path) || p.inspects()
}

// SeesName reports whether p may know that no topic has a Kafka name.
func (p *Principal) SeesName(name string) bool {
	return p == nil || p.hasAny(streamOps) && p.scope().Streams.matchKafkaName(name) || p.inspects()
}

// CheckAlias allows p to give a stream only a Kafka name that one of its paths would
// yield. With any other it could catch the records that are meant for another topic.
func (p *Principal) CheckAlias(name string) error {
	if p == nil || name == "" || p.scope().Streams.matchKafkaName(name) {
		return nil
	}
	return fmt.Errorf("%w: the Kafka name %.300q lies outside the token's streams", ErrStreamDenied, name)
}

// VisibleUnder returns the paths under prefix that p sees, in order and with no overlap.
func (p *Principal) VisibleUnder(prefix string) Matchers {
	switch {
	case p == nil || p.inspects():
		return Matchers{{prefix, true}}
	case p.hasAny(streamOps):
		return p.scope().Streams.under(prefix)
	}
	return nil
}

// CheckGroup allows the use of a consumer group.
func (p *Principal) CheckGroup(id string) error {
	if p == nil || p.scope().ConsumerGroups.Match(id) {
		return nil
	}
	return fmt.Errorf("%w: the token's consumerGroups do not match %.300q", ErrGroupDenied, id)
}

// CheckGroupChange allows deleting a group, or changing its offsets from outside it.
func (p *Principal) CheckGroupChange(id string) error {
	if p == nil || p.hasAny(Delete) {
		return p.CheckGroup(id)
	}
	return fmt.Errorf("%w: the token lacks delete", ErrGroupDenied)
}

// HasAllGroups reports whether p may use every consumer group.
func (p *Principal) HasAllGroups() bool {
	return p == nil || p.scope().ConsumerGroups.covers(everything)
}

// CheckTxn allows the use of a transactional id.
func (p *Principal) CheckTxn(id string) error {
	if p == nil || p.scope().TransactionalIDs.Match(id) {
		return nil
	}
	return fmt.Errorf("%w: the token's transactionalIds do not match %.300q", ErrTxnDenied, id)
}

// CheckToken needs op on the token with the id.
func (p *Principal) CheckToken(op Ops, id string) error {
	if p == nil || p.hasAny(op) && p.scope().Tokens.Match(id) {
		return nil
	}
	return fmt.Errorf("%w: the token lacks %s on the id %.100q", ErrDenied, op, id)
}

// VisibleTokens is VisibleUnder for the ids of tokens.
func (p *Principal) VisibleTokens(prefix string) Matchers {
	if p == nil {
		return Matchers{{prefix, true}}
	}
	return p.scope().Tokens.under(prefix)
}

// CheckIssue allows a new token that is no wider than p's own.
func (p *Principal) CheckIssue(id string, scope *Scope) error {
	if err := p.CheckToken(IssueToken, id); err != nil || p == nil {
		return err
	}
	if part := scope.beyond(p.scope()); part != "" {
		return fmt.Errorf("%w: the scope's %s would go beyond the issuer's", ErrDenied, part)
	}
	return nil
}
