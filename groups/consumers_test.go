package groups

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picokafka/picokafka/groups/internal/consumer"
)

func joining(id string, topics ...string) ConsumerRequest {
	return ConsumerRequest{MemberID: id, RebalanceTimeout: time.Minute, Topics: topics, Owned: consumer.Owned{Known: true}}
}

// reader is a member of a consumer group that does as it is told.
type reader struct {
	group string
	ConsumerRequest
}

func (m *reader) caller() Caller { return Caller{MemberID: m.MemberID, Generation: m.Epoch} }

func (m *reader) beat(ctx context.Context, c *Coordinator) error {
	result, err := c.ConsumerHeartbeat(ctx, m.group, m.ConsumerRequest)
	if err == nil {
		m.Epoch, m.Owned.Partitions = result.Epoch, result.Assigned
	}
	return err
}

func (r *rig) beat(members ...*reader) {
	r.t.Helper()
	for _, m := range members {
		r.want(m.beat(r.t.Context(), r.Coordinator), nil)
	}
}

func (r *rig) enter(group string, req ConsumerRequest) *reader {
	r.t.Helper()
	m := &reader{group, req}
	r.beat(m)
	return m
}

func (r *rig) exit(m *reader) {
	r.t.Helper()
	m.Epoch = consumer.LeaveEpoch
	r.beat(m)
}

func (r *rig) describeConsumers(group string) ConsumerDescription {
	r.t.Helper()
	d, err := r.DescribeConsumers(r.t.Context(), group)
	r.want(err, nil)
	return d
}

// wantShares takes the assignments as "x:a[0 1] y:a[2 3]".
func (r *rig) wantShares(group, want string) {
	r.t.Helper()
	var texts []string
	for _, m := range r.describeConsumers(group).Members {
		text := m.ID + ":"
		for _, share := range m.Assigned {
			text += fmt.Sprint(share.Topic, share.Partitions)
		}
		texts = append(texts, text)
	}
	if got := strings.Join(texts, " "); got != want {
		r.t.Fatalf("the shares are %q, want %q", got, want)
	}
}

func (r *rig) wantType(want Type) {
	r.t.Helper()
	if summaries, err := r.List(r.t.Context()); err != nil || len(summaries) != 1 || summaries[0].Type != want {
		r.t.Fatalf("got %+v, %v; want one %s group", summaries, err, want)
	}
}

func TestAConsumerGroupGoesOnAfterARestartAtAnyStep(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		x, y := &reader{"g", joining("x", "a")}, &reader{"g", byPattern("y", "[ab]")}
		for _, m := range []*reader{x, y, x, x, y} {
			r.beat(m)
			before := r.describeConsumers("g")
			r.fake.compact()
			r.restartAfter(time.Hour)
			if after := r.describeConsumers("g"); !reflect.DeepEqual(before, after) {
				t.Fatalf("was %+v, is %+v", before, after)
			}
		}
		r.wantShares("g", "x:a[0 1 2 3] y:b[0 1 2 3]")
		r.wantListing("g:Stable")
		if x.Epoch != 3 || y.Epoch != 3 {
			t.Fatalf("two joins led to epochs %d and %d", x.Epoch, y.Epoch)
		}
	})
}

func TestAConsumerIsToldOnlyWhatIsDurable(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		x := &reader{"g", joining("x", "a")}
		r.fake.set(holdAppends)
		r.want(x.beat(t.Context(), r.Coordinator), ErrNotSaved)
		retry := begin(func() error { return x.beat(t.Context(), r.Coordinator) })
		r.wantWaiting(retry) // Though it changes nothing.
		r.fake.land(1)
		r.want(<-retry, nil)

		r.beat(x)
		if flights := r.fake.flights(); flights != 0 {
			t.Fatalf("a heartbeat that changed nothing made %d writes", flights)
		}
	})
}

func TestConsumersExpireAndThenTheirGroupAndOffsets(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		x := r.enter("g", joining("x", "a"))
		r.want(r.commit("g", x.caller(), at("a", 0, 1), at("b", 0, 2)), nil)
		r.restartAfter(30 * day)
		for range 3 {
			pass(defaultConsumerSessionTimeout - time.Second)
			r.beat(x)
		}
		r.wantOffsets("g", "a0=1") // No member reads b.
		pass(defaultConsumerSessionTimeout)
		r.wantListing("g:Empty")
		r.want(x.beat(t.Context(), r.Coordinator), ErrUnknownMember)

		r.skip(7*day - sweepInterval)
		r.wantOffsets("g", "a0=1")
		pass(sweepInterval)
		r.want(x.beat(t.Context(), r.Coordinator), ErrNoGroup)
		if kept := r.fake.compact(); kept != 0 {
			t.Fatalf("%d records outlive the group", kept)
		}
	})
}

func TestToolsOnAConsumerGroup(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		req := joining("x")
		req.Pattern = new("a.*")
		x := r.enter("g", req)
		r.want(r.commit("g", x.caller(), at("a", 0, 1), at("b", 0, 2)), nil)
		r.want(r.commit("g", outsider, at("a", 0, 3)), ErrUnknownMember)
		r.want(r.Delete(t.Context(), "g")[0], ErrNotEmpty)
		errs, err := r.DeleteOffsets(t.Context(), "g", []TopicPartition{{"a", 0}, {"b", 0}})
		r.want(errors.Join(err, errs[1]), nil)
		r.want(errs[0], ErrSubscribed)
		if d, err := r.Describe(t.Context(), "g"); err != nil || d.State != Dead {
			t.Fatalf("got %+v, %v", d, err)
		}

		r.exit(x)
		r.want(r.commit("g", outsider, at("a", 1, 3)), nil)
		r.wantOffsets("g", "a0=1 a1=3")
		r.wantType(ConsumerType)
		r.want(r.Delete(t.Context(), "g")[0], nil)
		r.restartAfter(0)
		r.wantListing("")
	})
}

func TestALiveGroupChangesProtocolAndBack(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		req := consumerOf("a")
		old := r.form("g", req)
		r.want(r.commit("g", old, at("a", 0, 1)), nil)
		_, err := r.ConsumerHeartbeat(t.Context(), "g", joining("x", "a"))
		r.want(err, ErrCannotUpgrade) // Its assignment is not a consumer's.

		req.MemberID = old.MemberID
		old = r.join("g", req)
		_, err = r.Sync(t.Context(), "g", SyncRequest{Caller: old})
		r.want(err, nil)
		waiting := r.beginJoin(t.Context(), "g", consumerOf("a"))
		x := r.enter("g", joining("x", "a"))
		r.want(<-waiting, ErrRebalancing)
		r.restartAfter(0)
		r.wantType(ConsumerType)

		r.want(r.Heartbeat(t.Context(), "g", old), ErrRebalancing)
		old = r.join("g", req)
		synced, err := r.Sync(t.Context(), "g", SyncRequest{Caller: old})
		if shares := AssignedPartitions(synced.Assignment); err != nil || len(shares) != 1 || shares[0].Topic != "a" {
			t.Fatalf("got %v, %v", shares, err)
		}
		r.want(r.Heartbeat(t.Context(), "g", old), nil)

		r.exit(x)
		r.restartAfter(0) // The rebalance that hands out what x had is not forgotten.
		r.wantListing("g:PreparingRebalance")
		r.want(r.Heartbeat(t.Context(), "g", old), ErrRebalancing)
		r.want(r.commit("g", old, at("a", 1, 2)), nil)
		r.form("g", req)
		r.wantType(ClassicType)
		r.wantOffsets("g", "a0=1 a1=2")
		if kept := r.fake.compact(); kept != 3 {
			t.Fatalf("%d records remain for two offsets and a classic group", kept)
		}
	})
}

func TestAnEmptyGroupTakesTheTypeOfWhoeverJoins(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		req := consumerOf()
		req.ProtocolType = "connect"
		for range 2 {
			r.exit(r.enter("g", joining("x", "a")))
			r.restartAfter(0)
			r.wantType(ConsumerType)
			r.want(r.leave("g", r.form("g", req)), nil)
			r.restartAfter(0)
			r.wantType(ClassicType)
		}
	})
}

func TestAPatternFollowsTheBrokersTopics(t *testing.T) {
	r, b := overBroker(t)
	req := joining("x")
	req.Pattern = new("a|logs.*")
	x := r.enter("g", req)
	r.wantShares("g", "x:a[0 1 2 3]")
	a, err := b.Topic(t.Context(), "a")
	r.want(errors.Join(err, b.DeleteTopic(t.Context(), a)), nil)
	createTopic(t, b, "catalogs", 1)
	createTopic(t, b, "logs.eu", 2)
	r.beat(x, x)
	r.wantShares("g", "x:logs.eu[0 1]")

	req.Pattern = new("__consumer_.*")
	if y := r.enter("h", req); len(y.Owned.Partitions) != 64 {
		t.Fatalf("the internal topic gave %d partitions", len(y.Owned.Partitions))
	}
}

func TestAFullQueueTurnsConsumersAwayButKeepsThemAlive(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		x := r.enter("g", joining("x", "a"))
		r.queuedBytes.limit = 1
		r.fake.set(holdAppends)
		y := &reader{"g", joining("y", "a")}
		r.want(y.beat(t.Context(), r.Coordinator), ErrNotSaved)
		for range 10 {
			r.want(x.beat(t.Context(), r.Coordinator), ErrUnavailable)
			pass(defaultConsumerSessionTimeout / 2)
		}
		r.fake.heal()
		synctest.Wait()
		r.beat(x)
	})
}

func BenchmarkConsumerHeartbeat(b *testing.B) {
	r, _ := overBroker(b)
	x := r.enter("g", joining("x", "a"))
	req := ConsumerRequest{MemberID: "x", Epoch: x.Epoch, RebalanceTimeout: -1}
	b.ReportAllocs()
	for b.Loop() {
		if _, err := r.ConsumerHeartbeat(b.Context(), "g", req); err != nil {
			b.Fatal(err)
		}
	}
}
