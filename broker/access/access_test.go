package access

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/picokafka/picokafka/storage/codec"
)

const rootWire = "b3BzL3Jvb3Q.AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8"

func scopeOf(t *testing.T, text string) (s Scope) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &s); err != nil {
		t.Fatal(err)
	}
	return s
}

func holder(s Scope) *Principal { return &Principal{Token: &Token{Scope: s}, Via: s.Audiences} }

func TestTheWireFormHasOneSpelling(t *testing.T) {
	c, err := ParseCredential(rootWire)
	if err != nil || c.ID != "ops/root" || c.secret()[31] != 0x1f || c.Wire() != rootWire {
		t.Fatalf("got %q, %v", c.ID, err)
	}
	id, secret, _ := strings.Cut(rootWire, ".")
	for _, wire := range []string{
		"", ".", id, id + ".", "." + secret, rootWire + "=", rootWire + "\n", " " + rootWire, rootWire + "A", rootWire[:len(rootWire)-1],
		rootWire[:len(rootWire)-1] + "9", rootWire + "." + secret, "_w." + secret, "AA." + secret, strings.Repeat("YWFh", 33) + "." + secret,
	} {
		if _, err := ParseCredential(wire); !errors.Is(err, ErrUnauthenticated) || strings.Contains(err.Error(), secret[:8]) {
			t.Errorf("%q gave %v", wire, err)
		}
	}
}

func TestNothingPrintedOrStoredHoldsTheSecret(t *testing.T) {
	c, _ := ParseCredential(rootWire)
	token, err := NewToken(c, Root())
	if err != nil {
		t.Fatal(err)
	}
	var e codec.Encoder
	token.Encode(&e)
	asJSON, _ := json.Marshal(c)
	all := fmt.Appendf(slices.Concat(e.B, asJSON), "%v %+v %#v %x", c, c, c, e.B)
	for _, form := range []string{rootWire[12:], string(c.secret()), "0 1 2 3", "0x1, 0x2", "000102030405"} {
		if bytes.Contains(all, []byte(form)) {
			t.Errorf("found %q", form)
		}
	}
	other, _ := NewCredential(c.ID)
	if !token.Accepts(c) || token.Accepts(other) {
		t.Error("the token does not tell its secret from another")
	}
}

func TestAReplySpellsOutEveryKey(t *testing.T) {
	got, err := json.Marshal(scopeOf(t, `{"streams":[{"prefix":""},{"exact":"/a"}],"groups":{"stream":{"read":true}},"ops":["append"],"audiences":["kafka","pico"]}`))
	const want = `{"streams":[{"prefix":""},{"exact":"/a"}],"tokens":[],"consumerGroups":[],"transactionalIds":[],` +
		`"groups":{"stream":{"read":true,"write":false},"tokens":{"read":false,"write":false},"admin":{"read":false,"write":false}},` +
		`"ops":["append"],"audiences":["pico","kafka"],"autoPrefixStreams":false,"expiresAtMs":null}`
	if string(got) != want {
		t.Fatalf("got %s, %v", got, err)
	}
}

func TestBadScopesAreRefusedWithTheirCause(t *testing.T) {
	const usable = `"ops":["read"],"audiences":["admin"]`
	for text, cause := range map[string]string{
		`[]`:                                        "cannot be a JSON array",
		`{"stream":[]}`:                             `unknown field "stream"`,
		`{"groups":{"topics":{}}}`:                  `unknown field "topics"`,
		`{"ops":["write"]}`:                         `unknown operation "write"`,
		`{"audiences":["http"]}`:                    `unknown audience "http"`,
		`{"expiresAtMs":"soon"}`:                    "expiresAtMs cannot be",
		`{"streams":[{}]}`:                          "exactly one",
		`{"streams":[null]}`:                        "exactly one",
		`{"streams":[{"exact":"","prefix":""}]}`:    "exactly one",
		`{"streams":[{"suffix":"a"}]}`:              `unknown field "suffix"`,
		`{"audiences":["pico"]}`:                    "no operation",
		`{"ops":["read"]}`:                          "no audience",
		`{` + usable + `,"autoPrefixStreams":true}`: "exactly one prefix",
		`{` + usable + `,"autoPrefixStreams":true,"streams":[{"exact":"/a"}]}`:                          "exactly one prefix",
		`{` + usable + `,"autoPrefixStreams":true,"streams":[{"prefix":"a"}]}`:                          "start with a slash",
		`{` + usable + `,"tokens":[` + strings.Repeat(`{"exact":"a"},`, maxMatchers) + `{"exact":""}]}`: "more than 100",
		`{` + usable + `,"tokens":[{"exact":"` + strings.Repeat("a", maxMatcherBytes+1) + `"}]}`:        "more than 1024",
	} {
		var s Scope
		err := json.Unmarshal([]byte(text), &s)
		if err == nil {
			err = s.check("a")
		}
		if !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.80s gave %v; want %q", text, err, cause)
		}
	}
	if s := scopeOf(t, `{`+usable+`}`); s.check("a") != nil || !errors.Is(s.check(AnonymousID), ErrInvalid) {
		t.Error("only the anonymous token must be kept from the audience admin")
	}
}

func TestIssuingOnlyNarrows(t *testing.T) {
	issuer := holder(scopeOf(t, `{"streams":[{"prefix":"/a/"},{"exact":"/b"}],"tokens":[{"prefix":"a/"}],"consumerGroups":[{"prefix":"g"}],
		"groups":{"stream":{"write":true}},"ops":["read","head","list","issue_token"],"audiences":["pico","admin"],"expiresAtMs":100}`))
	for fields, wider := range map[string]string{
		`"streams":[{"prefix":"/a/"},{"exact":"/a/x"},{"exact":"/b"}]`: "",
		`"groups":{"stream":{"write":true}},"ops":["append","read"]`:   "",
		`"streams":[{"prefix":"/a"}]`:                                  "streams",
		`"streams":[{"prefix":"/b"}]`:                                  "streams",
		`"tokens":[{"exact":"b"}]`:                                     "tokens",
		`"consumerGroups":[{"prefix":""}]`:                             "consumerGroups",
		`"transactionalIds":[{"exact":"g"}]`:                           "transactionalIds",
		`"groups":{"stream":{"read":true}}`:                            "groups", // Though it has each of its operations.
		`"ops":["revoke_token"]`:                                       "ops",
		`"audiences":["kafka"]`:                                        "audiences",
		`"expiresAtMs":101`:                                            "expiresAtMs",
		`"expiresAtMs":null`:                                           "expiresAtMs",
	} {
		err := issuer.CheckIssue("a/1", new(scopeOf(t, `{"expiresAtMs":100,`+fields+`}`)))
		if wider == "" && err != nil || wider != "" && (!errors.Is(err, ErrDenied) || !strings.Contains(err.Error(), "scope's "+wider)) {
			t.Errorf("%s gave %v", fields, err)
		}
	}
	if err := issuer.CheckIssue("b/1", &Scope{ExpiresAtMs: new(int64)}); !errors.Is(err, ErrDenied) {
		t.Errorf("an id outside the issuer's gave %v", err)
	}
}

var (
	names    = rapid.StringMatching(`/?[a/.]{0,3}(-value)?`)
	matchers = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Matcher {
		return Matcher{names.Draw(t, "text"), rapid.Bool().Draw(t, "prefix")}
	}), 0, 3)
)

func drawScope(t *rapid.T) Scope {
	list := func() Matchers { return append(Matchers(nil), matchers.Draw(t, "matchers")...) }
	return Scope{
		Streams: list(), Tokens: list(), ConsumerGroups: list(), TransactionalIDs: list(),
		Groups:      rapid.SampledFrom([]Ops{0, StreamReads, AdminWrites | TokenReads, allOps}).Draw(t, "groups"),
		Ops:         rapid.Map(rapid.Uint16(), func(n uint16) Ops { return Ops(n) }).Draw(t, "ops") | Read,
		Audiences:   rapid.SampledFrom([]Audiences{Pico, Admin | DurableStreams}).Draw(t, "audiences"),
		ExpiresAtMs: rapid.Ptr(rapid.Int64(), true).Draw(t, "expiry"),
	}
}

func TestATokenSurvivesStorageAndJSON(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, _ := NewCredential("a")
		token, err := NewToken(c, drawScope(t))
		if err != nil {
			t.Fatal(err)
		}
		var e codec.Encoder
		token.Encode(&e)
		d := codec.NewDecoder(e.B)
		if got := DecodeToken(d); d.Finish() != nil || !reflect.DeepEqual(got, token) {
			t.Fatalf("stored %+v, and read %+v", token, got)
		}
		var parsed Scope
		text, _ := json.Marshal(token.Scope)
		if err := json.Unmarshal(text, &parsed); err != nil || parsed.beyond(&token.Scope) != "" || token.Scope.beyond(&parsed) != "" {
			t.Fatalf("%s became %+v, %v", text, parsed, err)
		}
	})
}

// A matcher is checked against the issuer's as a path only, so its other readings must narrow with it.
func TestNoReadingOfAMatcherWidensWhenItNarrows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		wide := Matcher{names.Draw(t, "wide"), true}
		narrow := Matchers{{wide.Text + rapid.StringMatching(`[a/.]{0,2}`).Draw(t, "more"), rapid.Bool().Draw(t, "prefix")}}
		for range 50 {
			name := names.Draw(t, "name")
			if narrow.matchKafkaName(name) && !(Matchers{wide}).matchKafkaName(name) || narrow.matchSubject(name) && !(Matchers{wide}).matchSubject(name) {
				t.Fatalf("%v matches %q, and %v does not", narrow, name, wide)
			}
		}
	})
}

func TestRangesHoldJustTheMatchingNamesOnceAndInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ms, prefix := Matchers(matchers.Draw(t, "matchers")), names.Draw(t, "prefix")
		all := slices.Compact(slices.Sorted(slices.Values(rapid.SliceOfN(names, 30, 30).Draw(t, "names"))))
		var got, want []string
		for _, name := range all {
			if ms.Match(name) && strings.HasPrefix(name, prefix) {
				want = append(want, name)
			}
		}
		for _, m := range ms.under(prefix) {
			got = append(got, slices.DeleteFunc(slices.Clone(all), func(name string) bool { return !m.Match(name) })...)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %q; want %q", got, want)
		}
	})
}

func TestSubjectsFollowTheirStreams(t *testing.T) {
	p := holder(Scope{Streams: Matchers{{"/t1/", true}, {"/clicks", false}, {"com.example.", true}}, Ops: Read})
	for subject, want := range map[string]bool{
		"t1.orders-value": true, "t1/orders.avsc": true, "clicks": true, "clicks-key": true, "clicks-value": true, "com.example.Order": true,
		"t10.orders-value": false, "t1-value": false, "clicks2-value": false, "clicks-key-value": false, "com.other.Order": false,
	} {
		if got := p.SeesSubject(subject); got != want {
			t.Errorf("%s: got %t", subject, got)
		}
	}
}

func TestOnlyAnExpiringReadTokenFitsAURL(t *testing.T) {
	for fields, want := range map[string]bool{
		`"expiresAtMs":1,"groups":{"stream":{"read":true}}`: true,
		`"ops":["read"]`: false,
		`"expiresAtMs":1,"ops":["read","append"]`:                           false,
		`"expiresAtMs":1,"ops":["read","cluster_read"]`:                     false,
		`"expiresAtMs":1,"ops":["read"],"consumerGroups":[{"exact":"g"}]`:   false,
		`"expiresAtMs":1,"ops":["read"],"transactionalIds":[{"exact":"t"}]`: false,
	} {
		if s := scopeOf(t, `{`+fields+`}`); s.FitsURL() != want {
			t.Errorf("%s: want %t", fields, want)
		}
	}
}
