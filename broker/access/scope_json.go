package access

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
)

type scopeJSON struct {
	Streams          Matchers `json:"streams"`
	Tokens           Matchers `json:"tokens"`
	ConsumerGroups   Matchers `json:"consumerGroups"`
	TransactionalIDs Matchers `json:"transactionalIds"`
	Groups           struct {
		Stream groupJSON `json:"stream"`
		Tokens groupJSON `json:"tokens"`
		Admin  groupJSON `json:"admin"`
	} `json:"groups"`
	Ops         []string `json:"ops"`
	Audiences   []string `json:"audiences"`
	AutoPrefix  bool     `json:"autoPrefixStreams"`
	ExpiresAtMs *int64   `json:"expiresAtMs"`
}

type groupJSON struct {
	Read  bool `json:"read"`
	Write bool `json:"write"`
}

func (j *scopeJSON) flags() map[Ops]*bool {
	g := &j.Groups
	return map[Ops]*bool{
		StreamReads: &g.Stream.Read, StreamWrites: &g.Stream.Write,
		TokenReads: &g.Tokens.Read, TokenWrites: &g.Tokens.Write,
		AdminReads: &g.Admin.Read, AdminWrites: &g.Admin.Write,
	}
}

// MarshalJSON spells out every key.
func (s Scope) MarshalJSON() ([]byte, error) {
	for _, list := range s.lists() {
		if *list.Matchers == nil {
			*list.Matchers = Matchers{}
		}
	}
	j := scopeJSON{
		Streams: s.Streams, Tokens: s.Tokens, ConsumerGroups: s.ConsumerGroups, TransactionalIDs: s.TransactionalIDs,
		Ops: namesOf(s.Ops, opNames), Audiences: namesOf(s.Audiences, audienceNames), AutoPrefix: s.AutoPrefix, ExpiresAtMs: s.ExpiresAtMs,
	}
	for group, flag := range j.flags() {
		*flag = s.Groups&group != 0
	}
	return json.Marshal(j)
}

// UnmarshalJSON refuses what it does not know. A missing key grants nothing.
func (s *Scope) UnmarshalJSON(text []byte) error {
	var j scopeJSON
	if err := decodeStrictly(text, &j); err != nil {
		return err
	}
	ops, opsErr := setOf[Ops]("operation", j.Ops, opNames)
	audiences, audiencesErr := setOf[Audiences]("audience", j.Audiences, audienceNames)
	*s = Scope{
		Streams: j.Streams, Tokens: j.Tokens, ConsumerGroups: j.ConsumerGroups, TransactionalIDs: j.TransactionalIDs,
		Ops: ops, Audiences: audiences, AutoPrefix: j.AutoPrefix, ExpiresAtMs: j.ExpiresAtMs,
	}
	for group, flag := range j.flags() {
		if *flag {
			s.Groups |= group
		}
	}
	return cmp.Or(opsErr, audiencesErr)
}

type matcherJSON struct {
	Exact  *string `json:"exact,omitempty"`
	Prefix *string `json:"prefix,omitempty"`
}

// MarshalJSON implements json.Marshaler.
func (m Matcher) MarshalJSON() ([]byte, error) {
	if m.Prefix {
		return json.Marshal(matcherJSON{Prefix: &m.Text})
	}
	return json.Marshal(matcherJSON{Exact: &m.Text})
}

// UnmarshalJSON implements json.Unmarshaler.
func (m *Matcher) UnmarshalJSON(text []byte) error {
	var j matcherJSON
	if err := decodeStrictly(text, &j); err != nil {
		return err
	}
	if (j.Exact == nil) == (j.Prefix == nil) {
		return fmt.Errorf("%w: a matcher has exactly one of exact and prefix", ErrInvalid)
	}
	*m = Matcher{Text: *cmp.Or(j.Exact, j.Prefix), Prefix: j.Prefix != nil}
	return nil
}

func decodeStrictly[T any](text []byte, into *T) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%w: %s cannot be a JSON %.40s", ErrInvalid, cmp.Or(mistyped.Field, "a scope or a matcher"), mistyped.Value)
	}
	if err != nil && !errors.Is(err, ErrInvalid) {
		return fmt.Errorf("%w: in the scope: %.200s", ErrInvalid, err.Error())
	}
	return err
}
