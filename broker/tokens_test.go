package broker_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/broker/brokertest"
	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/broker/topicconfig"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/batch"
	"github.com/picokafka/picokafka/storage/metalog/metalogtest"
)

func tenantScope(ops access.Ops) access.Scope {
	return access.Scope{Streams: access.Matchers{{Text: "/t1/", Prefix: true}}, Tokens: access.Matchers{{Prefix: true}}, Ops: ops, Audiences: access.Pico}
}

// newHolder issues a token, and returns a context in which its holder calls.
func newHolder(t *testing.T, b *broker.Broker, id string, scope access.Scope) (context.Context, access.Credential) {
	t.Helper()
	_, credential, err := b.IssueToken(t.Context(), id, scope)
	expectError(t, "issuing", err, nil)
	p, err := b.Authenticate(t.Context(), credential, access.Pico)
	expectError(t, "logging in", err, nil)
	return access.With(t.Context(), p), credential
}

func expectError(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("%s: got %v; want %v", what, got, want)
	}
}

func failing(methods ...string) metalogtest.Plan {
	return func(method string) metalogtest.Fault {
		if slices.Contains(methods, method) {
			return metalogtest.LoseRequest
		}
		return metalogtest.None
	}
}

func TestAnUnknownTokenIsRefusedOnlyAfterCatchingUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := brokertest.NewCluster(t, 2)
		c.Link(2).SetPlan(failing("Notify"))
		for range 2 { // The second time, node 2 knows the id by an older secret.
			_, credential := newHolder(t, c.Node(1), "a", tenantScope(access.Read))
			_, err := c.Node(2).Authenticate(t.Context(), credential, access.Pico)
			expectError(t, "a token from another node", err, nil)
			expectError(t, "revoking", c.Node(1).RevokeToken(t.Context(), "a"), nil)
		}
		_, credential := newHolder(t, c.Node(1), "b", tenantScope(access.Read))
		c.Link(2).SetPlan(failing("Notify", "Head", "Rows"))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := c.Node(2).Authenticate(ctx, credential, access.Pico)
		expectError(t, "without the database", err, storage.ErrUnavailable)
	})
}

func TestARevokedTokenLeavesNoHeir(t *testing.T) {
	b := brokertest.New(t)
	ctx, _ := newHolder(t, b, "parent", tenantScope(access.IssueToken))
	child, _, err := b.IssueToken(ctx, "child", tenantScope(access.IssueToken))
	if err != nil || child.IssuedBy != "parent" {
		t.Fatalf("got %+v, %v", child, err)
	}
	expectError(t, "revoking", b.RevokeToken(t.Context(), "parent"), nil)
	newHolder(t, b, "parent", tenantScope(access.IssueToken))
	_, _, err = b.IssueToken(ctx, "heir", tenantScope(access.IssueToken))
	expectError(t, "a request admitted before the revocation", err, access.ErrUnauthenticated)
}

func TestTokensLapseOnEveryNodeAndAreSwept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := brokertest.NewCluster(t, 2)
		b, lapsed := c.Node(2), make(chan string, 4)
		for _, id := range []string{"expiring", "revoked", "kept", "unwatched"} {
			scope := tenantScope(access.Read)
			if id == "expiring" || id == "unwatched" {
				scope.ExpiresAtMs = new(b.Now().Add(10 * time.Second).UnixMilli())
			}
			ctx, _ := newHolder(t, b, id, scope)
			if stop := b.OnLapse(access.From(ctx), func(error) { lapsed <- id }); id == "unwatched" {
				stop()
			}
		}
		began := time.Now()
		expectError(t, "revoking", c.Node(1).RevokeToken(t.Context(), "revoked"), nil)
		for _, want := range []struct {
			id    string
			after time.Duration
		}{{"revoked", 0}, {"expiring", 10*time.Second - time.Millisecond}} {
			if id, late := <-lapsed, time.Since(began)-want.after; id != want.id || late < 0 || late > time.Second {
				t.Fatalf("%q lapsed, %v after %q should have", id, late, want.id)
			}
		}
		applied := b.AppliedIndex()
		time.Sleep(time.Minute)
		if left := slices.Collect(b.Tokens(t.Context(), "", "")); len(left) != 1 || len(lapsed) > 0 || b.AppliedIndex() > applied+1 {
			t.Fatalf("%d tokens are left, %d more lapsed, and sweeping took %d commands", len(left), len(lapsed), b.AppliedIndex()-applied)
		}
		expectError(t, "revoking an expired token", b.RevokeToken(t.Context(), "expiring"), state.ErrNoToken)
	})
}

func TestAnotherBootstrapSecretStopsAStartAndFencesNobody(t *testing.T) {
	credential, _ := access.NewCredential("root")
	c := brokertest.NewCluster(t, 2, brokertest.WithConfig(func(cfg *broker.Config) { cfg.Bootstrap = &credential }))
	other, _ := access.NewCredential("root")
	cfg := c.Config(1)
	cfg.Bootstrap = &other
	if _, err := broker.Open(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), "another secret") {
		t.Fatalf("got %v", err)
	}
	expectError(t, "catching up", c.Node(1).CatchUp(t.Context()), nil)
	if p, err := c.Node(1).Authenticate(t.Context(), credential, access.Kafka); err != nil || p.Token.Scope.Rights() != new(access.Root()).Rights() || !c.Node(1).Registered() {
		t.Fatalf("got %+v, %v", p, err)
	}
}

// Front ends make most of these checks earlier, so only this test shows that the broker makes them.
func TestEachCallNeedsItsOwnRight(t *testing.T) {
	b := brokertest.New(t)
	parent, _, err := b.CreateStream(t.Context(), broker.StreamSpec{Path: "/t1/a"})
	expectError(t, "creating", err, nil)
	p, _ := b.Partition(parent, 0)
	records := []batch.Record{{Value: []byte("x")}}
	create := func(spec broker.StreamSpec) func(context.Context) error {
		return func(ctx context.Context) error { _, _, err := b.CreateStream(ctx, spec); return err }
	}
	write := func(w broker.Write) func(context.Context) error {
		return func(ctx context.Context) error { _, err := p.Write(ctx, w); return err }
	}
	for _, tc := range []struct {
		name  string
		needs []access.Ops
		call  func(context.Context) error
	}{
		{"create", []access.Ops{access.Create}, create(broker.StreamSpec{Path: "/t1/b"})},
		{"create with records", []access.Ops{access.Create, access.Append}, create(broker.StreamSpec{Path: "/t1/c", Records: records})},
		{"fork", []access.Ops{access.Create, access.Read}, create(broker.StreamSpec{Path: "/t1/d", Fork: &broker.ForkSpec{Parent: parent}})},
		{"write", []access.Ops{access.Append}, write(broker.Write{Records: records})},
		{"append records", []access.Ops{access.Append}, func(ctx context.Context) error { _, err := p.AppendRecords(ctx, records); return err }},
		{"append a batch", []access.Ops{access.Append}, func(ctx context.Context) error {
			_, err := p.Append(ctx, p.Check(ctx, batch.Build(nil, b.Now().UnixMilli(), records)))
			return err
		}},
		{"read", []access.Ops{access.Read}, func(ctx context.Context) error {
			_, err := p.Read(ctx, 0, storage.ReadLimit{}, new(storage.Records))
			return err
		}},
		{"trim", []access.Ops{access.Trim}, func(ctx context.Context) error { _, err := p.Trim(ctx, 0); return err }},
		{"write and close", []access.Ops{access.Append, access.Close}, write(broker.Write{Records: records, Close: true})},
		{"close", []access.Ops{access.Close}, write(broker.Write{Close: true})},
		{"rename", []access.Ops{access.Create}, func(ctx context.Context) error { return b.RenameTopic(ctx, parent, "t1.other") }},
		{"grow", []access.Ops{access.Create}, func(ctx context.Context) error { return b.GrowTopic(ctx, parent, 2, true) }},
		{"alter", []access.Ops{access.Create}, func(ctx context.Context) error {
			return b.AlterTopic(ctx, parent, func(*topicconfig.Config) (map[string]string, error) { return nil, nil }, true)
		}},
		{"transfer", []access.Ops{access.TransferStream}, func(ctx context.Context) error { return p.Transfer(ctx, 1) }},
		{"set slots", []access.Ops{access.UpdateNodeSlots}, func(ctx context.Context) error { return b.SetSlots(ctx, 1, 2) }},
		{"delete", []access.Ops{access.Delete}, func(ctx context.Context) error { return b.DeleteTopic(ctx, parent) }},
	} {
		as := func(scope access.Scope) context.Context {
			return access.With(t.Context(), &access.Principal{Token: &access.Token{Scope: scope}, Via: access.Pico})
		}
		var needed access.Ops
		for _, op := range tc.needs {
			expectError(t, tc.name+" without "+op.String(), tc.call(as(tenantScope(^op))), access.ErrDenied)
			needed |= op
		}
		if elsewhere := tenantScope(needed); needed&access.AdminWrites == 0 {
			elsewhere.Streams[0].Text = "/t2/"
			expectError(t, tc.name+" on another prefix", tc.call(as(elsewhere)), access.ErrDenied)
		}
		if err := tc.call(as(tenantScope(needed))); err != nil && !errors.Is(err, storage.ErrClosed) {
			t.Fatalf("%s: %v", tc.name, err)
		}
	}
}

func TestNoNameOrIDRevealsAStreamOutsideTheScope(t *testing.T) {
	b := brokertest.New(t)
	ctx, _ := newHolder(t, b, "t1", tenantScope(access.StreamReads|access.StreamWrites))
	secret, _, err := b.CreateStream(t.Context(), broker.StreamSpec{Path: "/t2/secret", KafkaName: "t1.lure"})
	expectError(t, "creating", err, nil)
	own, _, err := b.CreateStream(ctx, broker.StreamSpec{Path: "/t1/own", KafkaName: "t1.alias"})
	expectError(t, "an alias within the scope", err, nil)

	errorOf := func(_ *broker.Topic, err error) error { return err }
	absent := errorOf(b.Topic(ctx, "t2.absent"))
	for what, err := range map[string]error{
		"its path": errorOf(b.TopicByPath(ctx, secret.Path)), "an absent path": errorOf(b.TopicByPath(ctx, "/t2/absent")),
		"its alias": errorOf(b.Topic(ctx, "t1.lure")), "its id": errorOf(b.TopicByID(ctx, secret.ID)), "creation on use": errorOf(b.TopicOrCreate(ctx, "t2.new")),
		"the groups' topic": errorOf(b.ReadableTopic(ctx, state.GroupTopicName)), "that by id": errorOf(b.ReadableTopicByID(ctx, state.GroupTopicID)),
	} {
		if !errors.Is(err, access.ErrStreamDenied) || err.Error() != absent.Error() {
			t.Errorf("%s gave %v, and an absent name %v", what, err, absent)
		}
	}
	expectError(t, "an absent name within the scope", errorOf(b.Topic(ctx, "t1.absent")), broker.ErrNoTopic)
	expectError(t, "a topic whose path would be /t1.new", errorOf(b.CreateTopic(ctx, broker.TopicSpec{Name: "t1.new", Partitions: 1})), access.ErrDenied)
	expectError(t, "renaming to another's name", b.RenameTopic(ctx, own, "payments"), access.ErrDenied)
	_, _, err = b.CreateStream(ctx, broker.StreamSpec{Path: "/t1/trap", KafkaName: "payments"})
	expectError(t, "creating under another's name", err, access.ErrDenied)
	if _, _, err = b.CreateStream(ctx, broker.StreamSpec{Path: "/t1/b", KafkaName: "t1.lure"}); !errors.Is(err, broker.ErrTopicExists) || strings.Contains(err.Error(), "secret") {
		t.Errorf("a name that is taken gave %v", err)
	}
	if seen := slices.Collect(b.VisibleTopics(ctx, "/", "")); len(seen) != 1 || seen[0].ID != own.ID {
		t.Errorf("the listing has %v", seen)
	}

	allStreams := access.Scope{Streams: access.Matchers{{Prefix: true}}, Ops: access.Read, Audiences: access.Pico}
	ctx, _ = newHolder(t, b, "streams", allStreams)
	expectError(t, "the groups' topic without all groups", errorOf(b.ReadableTopic(ctx, state.GroupTopicName)), access.ErrDenied)
}
