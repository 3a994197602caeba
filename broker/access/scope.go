package access

import (
	"fmt"
	"strings"
)

const (
	// maxMatchers is the length of a scope's longest list.
	maxMatchers = 100
	// maxMatcherBytes is that of the longest path.
	maxMatcherBytes = 1024
)

// Scope is what a token may do. The zero value allows nothing.
type Scope struct {
	Streams, Tokens, ConsumerGroups, TransactionalIDs Matchers
	// Groups holds whole groups, such as StreamReads. Only who has a group can give it.
	Groups    Ops
	Ops       Ops
	Audiences Audiences
	// AutoPrefix puts HTTP paths under the one prefix in Streams.
	AutoPrefix bool
	// ExpiresAtMs is the first moment at which the token is refused, or nil for never.
	ExpiresAtMs *int64
}

// Root allows everything, for ever.
func Root() Scope {
	all := Matchers{everything}
	return Scope{Streams: all, Tokens: all, ConsumerGroups: all, TransactionalIDs: all, Groups: allOps, Audiences: AnyAudience}
}

// Rights is every operation that the scope has, singly or through a group.
func (s *Scope) Rights() Ops { return s.Groups | s.Ops }

// Expired reports whether the scope has ended by a time.
func (s *Scope) Expired(nowMs int64) bool { return s.ExpiresAtMs != nil && nowMs >= *s.ExpiresAtMs }

// FitsURL reports whether a token can travel in a URL, which ends up in
// histories and logs: it expires, and can change nothing.
func (s *Scope) FitsURL() bool {
	return s.ExpiresAtMs != nil && s.Rights()&^StreamReads == 0 && len(s.ConsumerGroups)+len(s.TransactionalIDs) == 0
}

type namedMatchers struct {
	name string
	*Matchers
}

func (s *Scope) lists() []namedMatchers {
	return []namedMatchers{{"streams", &s.Streams}, {"tokens", &s.Tokens}, {"consumerGroups", &s.ConsumerGroups}, {"transactionalIds", &s.TransactionalIDs}}
}

// check refuses a scope that no token with this id can have.
func (s *Scope) check(id string) error {
	switch {
	case s.Rights() == 0:
		return fmt.Errorf("%w: the scope has no operation", ErrInvalid)
	case s.Audiences == 0:
		return fmt.Errorf("%w: the scope has no audience", ErrInvalid)
	case id == AnonymousID && s.Audiences&Admin != 0:
		return fmt.Errorf("%w: the anonymous token cannot have the audience admin", ErrInvalid)
	case s.AutoPrefix && (len(s.Streams) != 1 || !s.Streams[0].Prefix):
		return fmt.Errorf("%w: with autoPrefixStreams, streams must be exactly one prefix", ErrInvalid)
	case s.AutoPrefix && s.Streams[0].Text != "" && !strings.HasPrefix(s.Streams[0].Text, "/"):
		return fmt.Errorf("%w: with autoPrefixStreams, the prefix must start with a slash", ErrInvalid)
	}
	for _, list := range s.lists() {
		if len(*list.Matchers) > maxMatchers {
			return fmt.Errorf("%w: %s has more than %d matchers", ErrInvalid, list.name, maxMatchers)
		}
		for _, m := range *list.Matchers {
			if len(m.Text) > maxMatcherBytes {
				return fmt.Errorf("%w: a matcher in %s has more than %d bytes", ErrInvalid, list.name, maxMatcherBytes)
			}
		}
	}
	return nil
}

// beyond names a part of s that is wider than issuer's, or returns "".
func (s *Scope) beyond(issuer *Scope) string {
	wider := issuer.lists()
	for i, list := range s.lists() {
		if !list.within(*wider[i].Matchers) {
			return list.name
		}
	}
	switch {
	case s.Groups&^issuer.Groups != 0:
		return "groups"
	case s.Ops&^issuer.Rights() != 0:
		return "ops"
	case s.Audiences&^issuer.Audiences != 0:
		return "audiences"
	case issuer.ExpiresAtMs != nil && (s.ExpiresAtMs == nil || *s.ExpiresAtMs > *issuer.ExpiresAtMs):
		return "expiresAtMs"
	}
	return ""
}
