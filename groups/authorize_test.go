package groups

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/groups/internal/consumer"
)

// as returns the context of a token for group g, transactional id x and the paths that start with prefix.
func (r *rig) as(ops access.Ops, prefix string) context.Context {
	scope := access.Scope{
		Ops: ops, Streams: access.Matchers{{Text: prefix, Prefix: true}},
		ConsumerGroups: access.Matchers{{Text: "g"}}, TransactionalIDs: access.Matchers{{Text: "x"}},
	}
	return access.With(r.t.Context(), &access.Principal{Token: &access.Token{Scope: scope}, Via: access.Kafka})
}

// addTopic gives a topic of two partitions a path that its name does not tell.
func (r *rig) addTopic(name, path string) {
	r.fake.mu.Lock()
	defer r.fake.mu.Unlock()
	r.fake.known = r.fake.known.With(name, 2)
	r.fake.known[len(r.fake.known)-1].Path = path
}

func (r *rig) beatAs(ctx context.Context, m *reader) {
	r.t.Helper()
	r.want(m.beat(ctx, r.Coordinator), nil)
}

func (r *rig) wantText(got, want string) {
	r.t.Helper()
	if got != want {
		r.t.Fatalf("got %q, want %q", got, want)
	}
}

func second[T any](_ T, err error) error { return err }

func TestEveryCallOnAnotherGroupIsRefused(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		member := r.form("h", consumerOf("a"))
		r.want(r.commit("h", member, at("a", 0, 5)), nil)
		ctx := r.as(access.StreamReads|access.StreamWrites, "")
		commit := CommitRequest{Caller: member, Offsets: []OffsetCommit{at("a", 0, 9)}}
		for _, id := range []string{"h", "absent"} {
			for name, err := range map[string]error{
				"Find":                second(r.Find(ctx, id)),
				"Join":                second(r.Join(ctx, id, consumerOf("a"))),
				"Sync":                second(r.Sync(ctx, id, SyncRequest{Caller: member})),
				"Heartbeat":           r.Heartbeat(ctx, id, member),
				"Leave":               second(r.Leave(ctx, id, []Caller{member})),
				"ConsumerHeartbeat":   second(r.ConsumerHeartbeat(ctx, id, joining("x", "a"))),
				"Commit":              r.Commit(ctx, id, commit)[0],
				"CommitInTransaction": r.CommitInTransaction(ctx, id, broker.TxnProducer{TransactionalID: "x"}, commit)[0],
				"AllOffsets":          second(r.AllOffsets(ctx, id)),
				"Describe":            second(r.Describe(ctx, id)),
				"DescribeConsumers":   second(r.DescribeConsumers(ctx, id)),
				"Delete":              r.Delete(ctx, id)[0],
				"DeleteOffsets":       second(r.DeleteOffsets(ctx, id, []TopicPartition{{"a", 0}})),
			} {
				if !errors.Is(err, access.ErrGroupDenied) {
					r.t.Fatalf("%s on %s: %v", name, id, err)
				}
			}
		}
		r.wantOffsets("h", "a0=5")
		r.wantListing("h:Stable")

		r.want(r.commit("g", outsider, at("a", 0, 1)), nil)
		listed, err := r.List(ctx)
		r.wantText(fmt.Sprint(listed, err), "[{g classic  Empty}] <nil>")
		r.want(r.CommitInTransaction(ctx, "g", broker.TxnProducer{TransactionalID: "y"}, commit)[0], access.ErrTxnDenied)
	})
}

func TestOffsetsAreJudgedByTheirTopic(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		r.addTopic("alias", "/secret")
		r.want(r.commit("g", outsider, at("a", 0, 1), at("b", 0, 2), at("alias", 0, 3)), nil)
		reads, b := r.as(access.Read, "/a"), r.fake.known[1]
		offsets := []OffsetCommit{at("a", 0, 7), at("absent", 0, 7), at("b", 0, 7), at("b", 99, 7), at("zero", 0, 7), at("alias", 0, 7), {TopicID: b.ID}}
		want := append([]error{nil, broker.ErrNoTopic}, slices.Repeat([]error{access.ErrStreamDenied}, 5)...)
		var fetch FetchRequest
		for i, err := range r.Commit(reads, "g", CommitRequest{Caller: outsider, Offsets: offsets}) {
			r.want(err, want[i])
			fetch.Partitions = append(fetch.Partitions, WantedOffset{offsets[i].TopicPartition, offsets[i].TopicID})
		}

		appends := r.as(access.Append, "/a")
		r.want(r.Commit(appends, "g", CommitRequest{Caller: outsider, Offsets: offsets[:1]})[0], access.ErrStreamDenied)
		fetched, err := r.Fetch(appends, "g", fetch)
		r.want(err, nil)
		for i, o := range fetched {
			if r.want(o.Err, want[i]); i > 0 && (o.Offset != -1 || o.TopicID != [16]byte{}) {
				r.t.Fatalf("a refusal tells %+v", o)
			}
		}
		all, err := r.AllOffsets(appends, "g")
		r.wantText(fmt.Sprint(len(all), all[0].Topic, all[0].Offset, err), "1a7 <nil>")

		both := []TopicPartition{{"a", 0}, {"b", 0}}
		r.want(second(r.DeleteOffsets(reads, "g", both)), access.ErrGroupDenied)
		r.want(r.Delete(reads, "g")[0], access.ErrGroupDenied)
		errs, err := r.DeleteOffsets(r.as(access.Read|access.Delete, "/a"), "g", both)
		r.want(errors.Join(err, errs[0]), nil)
		r.want(errs[1], access.ErrStreamDenied)
		r.wantOffsets("g", "alias0=3 b0=2")
	})
}

func TestOneExpressionMatchesWhatEachMembersTokenSees(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		r.addTopic("alias", "/secret")
		r.addTopic("__consumer_offsets", "")
		x, y := &reader{"g", joining("x")}, &reader{"g", joining("y")}
		x.Pattern, y.Pattern = new(".*"), new(".*")
		beat := func() {
			for range 3 {
				r.beatAs(r.as(access.Read, "/a"), x)
				r.beatAs(r.as(access.Read, "/b"), y)
			}
		}
		beat()
		r.wantShares("g", "x:a[0 1 2 3] y:b[0 1 2 3]")

		epoch := x.Epoch
		r.restartAfter(0)
		beat()
		r.wantShares("g", "x:a[0 1 2 3] y:b[0 1 2 3]")
		r.wantText(fmt.Sprint(x.Epoch), fmt.Sprint(epoch))

		r.addTopic("news", "/b/news")
		beat()
		r.wantShares("g", "x:a[0 1 2 3] y:b[0 1 2 3]news[0 1]")

		// All streams, but not all groups.
		r.exit(y)
		for range 3 {
			r.beatAs(r.as(access.Read, ""), x)
		}
		r.wantShares("g", "x:a[0 1 2 3]b[0 1 2 3]alias[0 1]news[0 1]")
	})
}

func TestMemberThatComesBackWithANarrowerTokenLosesItsTopics(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		req := joining("x")
		req.Pattern = new(".*")
		x := r.enter("g", req)
		r.wantShares("g", "x:a[0 1 2 3]b[0 1 2 3]")
		x.Pattern, x.Topics = nil, nil // A heartbeat need not repeat them.
		r.beatAs(r.as(access.Read, "/b"), x)
		r.wantText(fmt.Sprint(len(x.Owned.Partitions), x.Owned.Partitions[0].TopicID == r.fake.known[1].ID), "4 true")
		r.wantShares("g", "x:b[0 1 2 3]")
	})
}

// A large group gets new targets only once a second.
func TestLateTargetsTellANarrowerTokenNothing(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		r.fake.mu.Lock()
		r.fake.known = r.fake.known.With("a", 2000)
		r.fake.mu.Unlock()
		x := r.enter("g", joining("x", "a"))
		r.wantText(fmt.Sprint(len(x.Owned.Partitions)), "2000")
		x.Topics = []string{"b"}
		r.beatAs(r.as(access.Read, "/b"), x)
		r.wantText(fmt.Sprint(len(x.Owned.Partitions)), "0")
	})
}

func TestSubscriptionByName(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		ctx := r.as(access.Read, "/a")
		for _, hidden := range []string{"b", "zero"} {
			r.want(second(r.ConsumerHeartbeat(ctx, "g", joining("x", "a", hidden))), access.ErrStreamDenied)
		}
		r.wantListing("")

		x := &reader{"g", joining("x", "a", "alias")}
		r.beatAs(ctx, x)
		r.addTopic("alias", "/secret")
		r.want(x.beat(ctx, r.Coordinator), access.ErrStreamDenied)
		x.Topics = nil
		r.beatAs(ctx, x)
		r.wantShares("g", "x:a[0 1 2 3]")

		// A classic member's subscription is not refused, since Kafka's clients expect no such error.
		joined, err := r.Join(ctx, "g", consumerOf("b"))
		r.want(err, nil)
		synced, err := r.Sync(ctx, "g", SyncRequest{Caller: Caller{MemberID: joined.MemberID, Generation: joined.Generation}})
		r.wantText(fmt.Sprint(AssignedPartitions(synced.Assignment), err), "[] <nil>")
	})
}

func TestConsumerGroupIsDescribedWithoutHiddenTopics(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		r.enter("g", joining("x", "a", "b", "zero"))
		d, err := r.DescribeConsumers(r.as(access.Head, "/a"), "g")
		r.want(err, nil)
		m := d.Members[0]
		r.wantText(fmt.Sprint(m.Topics), "[a]")
		for _, shares := range [][]TopicShare{m.Assigned, m.Owned, m.Target} {
			r.wantText(fmt.Sprint(len(shares), shares[0].Topic), "1a")
		}
		r.wantText(fmt.Sprint(r.describeConsumers("g").Members[0].Topics), "[a b zero]")
	})
}

func TestClassicGroupIsDescribedWithoutHiddenTopics(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		member := r.join("g", consumerOf("a", "b"))
		share := kmsg.ConsumerMemberAssignment{
			Topics:   []kmsg.ConsumerMemberAssignmentTopic{{Topic: "a", Partitions: []int32{1}}, {Topic: "b", Partitions: []int32{2}}},
			UserData: []byte("b"),
		}
		_, err := r.Sync(r.t.Context(), "g", SyncRequest{Caller: member, Assignments: []Assignment{{MemberID: member.MemberID, Bytes: share.AppendTo(nil)}}})
		r.want(err, nil)
		for _, tc := range []struct{ prefix, want string }{{"/a", `[a] 1 ""`}, {"/z", `[] 0 ""`}, {"/", `[a b] 2 "b"`}} {
			d, err := r.Describe(r.as(access.Head, tc.prefix), "g")
			var topics kmsg.ConsumerMemberMetadata
			var assigned kmsg.ConsumerMemberAssignment
			r.want(errors.Join(err, topics.ReadFrom(d.Members[0].Metadata), assigned.ReadFrom(d.Members[0].Assignment)), nil)
			r.wantText(fmt.Sprintf("%v %d %q", topics.Topics, len(assigned.Topics), assigned.UserData), tc.want)
		}
	})
}

func TestOnlyATokenForAllStreamsAndGroupsHasFullSight(t *testing.T) {
	root := access.With(t.Context(), &access.Principal{Token: &access.Token{Scope: access.Root()}, Via: access.Kafka})
	if sightOf(root) != consumer.FullSight || sightOf((&rig{t: t}).as(access.Read, "")) == consumer.FullSight {
		t.Fatal("the groups' topic is for the root scope, and not for a token with one group")
	}
}
