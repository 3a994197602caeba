package broker_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"strings"
	"testing"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/broker/topicconfig"
	"github.com/picokafka/picokafka/storage/codec"
)

// FuzzTokensAndConfigs reads a text as a token, as a scope, and as topic configs, one to a line.
func FuzzTokensAndConfigs(f *testing.F) {
	root, err := json.Marshal(access.Root())
	if err != nil {
		f.Fatal(err)
	}
	f.Add(string(root))
	f.Add(`{"streams":[{"exact":"/a"},{"prefix":"/\u00e9"}],"ops":["read"],"audiences":["pico"],"autoPrefixStreams":true,"expiresAtMs":5}`)
	f.Add("cm9vdA." + strings.Repeat("A", 43))
	f.Add("cleanup.policy= delete ,compact\nleader.replication.throttled.replicas=0:1,,2:3\npico.schema=s\npico.schema.validate=TRUE")
	for _, entry := range (*topicconfig.Config)(nil).Describe() {
		f.Add(entry.Name + "=" + entry.Default)
	}
	f.Fuzz(func(t *testing.T, text string) {
		checkCredential(t, text)
		checkScope(t, text)
		checkConfigs(t, text)
	})
}

func checkCredential(t *testing.T, wire string) {
	_, refusal := access.ParseCredential("")
	switch c, err := access.ParseCredential(wire); {
	case err != nil && err.Error() != refusal.Error():
		t.Fatalf("the error depends on the token: %v", err)
	case err == nil && (c.Wire() != wire || c.ID == "" || len(c.ID) > access.MaxIDBytes):
		t.Fatalf("%q was read as %q, with the id %q", wire, c.Wire(), c.ID)
	}
}

func checkScope(t *testing.T, text string) {
	var scope, reread access.Scope
	if err := json.Unmarshal([]byte(text), &scope); err != nil {
		if json.Valid([]byte(text)) && !errors.Is(err, access.ErrInvalid) {
			t.Fatalf("an error of no class: %v", err)
		}
		return
	}
	stored := func(t *access.Token) []byte {
		var e codec.Encoder
		t.Encode(&e)
		return e.B
	}
	want := stored(&access.Token{Scope: scope})
	d := codec.NewDecoder(want)
	shown, err := json.Marshal(access.DecodeToken(d).Scope)
	if err = errors.Join(err, d.Finish(), json.Unmarshal(shown, &reread)); err != nil || !bytes.Equal(stored(&access.Token{Scope: reread}), want) {
		t.Fatalf("%+v was stored and shown as %s, %v", scope, shown, err)
	}
}

func checkConfigs(t *testing.T, text string) {
	given := map[string]string{}
	for line := range strings.SplitSeq(text, "\n") {
		name, value, _ := strings.Cut(line, "=")
		given[name] = value
	}
	config, err := topicconfig.Parse(given)
	if err != nil {
		if !errors.Is(err, topicconfig.ErrInvalid) || len(err.Error()) > 2000 {
			t.Fatalf("got %v", err)
		}
		return
	}
	plain := config.Overrides()
	if again, err := topicconfig.Parse(plain); err != nil || len(plain) != len(given) || again.Cleanup() != config.Cleanup() || !maps.Equal(again.Overrides(), plain) {
		t.Fatalf("%q became %q, and then %q, %v", given, plain, again.Overrides(), err)
	}
}
