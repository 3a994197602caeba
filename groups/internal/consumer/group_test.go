package consumer_test

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/picokafka/picokafka/groups/internal/classic"
	"github.com/picokafka/picokafka/groups/internal/consumer"
)

func TestAPartitionChangesHandsOnlyOnceReleased(t *testing.T) {
	w, x, y := newWorld(t), newClient("x", "a"), newClient("y", "a")
	w.beat(x)
	w.wantGroup("Stable x@2:a[0 1 2 3]")
	w.beat(y)
	w.wantGroup("Reconciling x@2:a[0 1 2 3] y@3:")

	stillReading, silent := *x, *x
	silent.Owned = consumer.Owned{}
	w.beat(x, y, &stillReading, y, &silent, y)
	w.wantGroup("Reconciling x@2:a[0 1] y@3:")
	w.beat(x, y)
	w.wantGroup("Stable x@3:a[0 1] y@3:a[2 3]")

	x.Epoch = consumer.LeaveEpoch
	w.beat(x)
	w.wantGroup("Assigning y@3:a[2 3]")
	w.beat(y)
	w.wantGroup("Stable y@4:a[0 1 2 3]")
}

func TestTheAssignmentIsSentOnlyIfItChangedOrIsAskedFor(t *testing.T) {
	w, x := newWorld(t), newClient("", "a")
	w.beat(x)
	brief := client{MemberID: x.MemberID, Epoch: x.Epoch, RebalanceTimeout: -1}
	if result, err := w.send(brief); err != nil || result.Assigned != nil {
		t.Fatalf("got %+v, %v", result, err)
	}
	w.topics = w.topics.Without("a")
	if result, err := w.send(brief); err != nil || result.Assigned == nil || len(result.Assigned) > 0 {
		t.Fatalf("got %+v, %v", result, err)
	}
}

func TestEpochs(t *testing.T) {
	w, x, y := newWorld(t), newClient("x", "a"), newClient("y", "b")
	w.beat(x, y)
	missedReply := *x
	w.beat(x)
	for _, epoch := range []int32{1, 4} {
		other := *x
		other.Epoch = epoch
		w.refuse(other, consumer.ErrFencedEpoch)
	}
	greedy := missedReply
	greedy.Owned.Partitions = y.Owned.Partitions
	w.refuse(greedy, consumer.ErrFencedEpoch)
	w.refuse(client{MemberID: "z", Epoch: 3}, classic.ErrUnknownMember)

	delayed := missedReply
	w.beat(&missedReply)
	w.wantGroup("Stable x@3:a[0 1 2 3] y@3:b[0 1 2 3]")

	// Once x is asked to release partitions, an old heartbeat cannot do it for x.
	w.beat(newClient("z", "a"), x)
	delayed.Owned.Partitions = nil
	w.refuse(delayed, consumer.ErrFencedEpoch)
}

func TestUnsubscribingNeedNotWaitForARelease(t *testing.T) {
	w, x := newWorld(t), newClient("x", "a")
	w.beat(x, newClient("y", "a"))
	stillReading := *x
	w.beat(x)
	stillReading.Topics = []string{"b"}
	if result, err := w.send(stillReading); err != nil || result.Assigned == nil || len(result.Assigned) > 0 {
		t.Fatalf("got %+v, %v", result, err)
	}
}

func TestDeadlines(t *testing.T) {
	w, x, y := newWorld(t), newClient("x", "a"), newClient("y", "a")
	w.beat(x, y)
	for waited := time.Duration(0); waited < rebalanceTimeout; waited += session / 3 {
		w.beat(new(*x), y) // x never releases anything.
		w.wantGroup("Reconciling x@2:a[0 1] y@3:")
		w.wait(session / 3)
	}
	w.beat(y)
	w.wantGroup("Stable y@4:a[0 1 2 3]")

	release := w.Hold("y")
	w.wait(time.Hour)
	release(w.now)
	w.wait(session - 1)
	w.wantGroup("Stable y@4:a[0 1 2 3]")
	w.wait(1)
	w.wantGroup("Empty")
	if w.Bytes() != 0 {
		t.Fatalf("%d bytes remain", w.Bytes())
	}
}

func TestStaticMembers(t *testing.T) {
	static := func(id string) *client {
		c := newClient(id, "a")
		c.InstanceID = "one"
		return c
	}
	w, first, y, second := newWorld(t), static("first"), newClient("y", "a"), static("second")
	w.beat(static("first"), first, y, first, first, y) // The reply to the first join is lost.
	w.refuse(*second, consumer.ErrUnreleasedInstance)

	away := *first
	away.Epoch = consumer.AwayEpoch
	w.beat(&away, y)
	w.wantGroup("Reconciling first@-2:a[0 1] y@3:a[2 3]")
	w.refuse(*first, consumer.ErrFencedEpoch)
	w.refuse(*static("y"), classic.ErrFencedInstance)
	w.restart()
	w.beat(second)
	w.wantGroup("Stable second@3:a[0 1] y@3:a[2 3]")
	w.refuse(*first, classic.ErrFencedInstance)

	second.Epoch = consumer.AwayEpoch
	w.beat(second)
	w.want(w.Leave(w.now, []classic.Caller{{InstanceID: "one"}})[0], nil)
	w.beat(y)
	w.wantGroup("Stable y@4:a[0 1 2 3]")
}

func TestMembersVoteForTheAssignor(t *testing.T) {
	w, x, y := newWorld(t), newClient("x", "a", "b"), newClient("y", "a", "b")
	w.topics = w.topics.With("a", 5).With("b", 5)
	w.beat(x, y, x, x, y)
	w.wantGroup("Stable x@3:a[0 1 2]b[0 1] y@3:a[3 4]b[2 3 4]")
	y.Assignor = new("range")
	w.beat(y, y, x)
	w.wantGroup("Stable x@4:a[0 1 2]b[0 1 2] y@4:a[3 4]b[3 4]")
}

func TestSubscriptionsFollowTopics(t *testing.T) {
	w, x, y := newWorld(t), newClient("x", "later"), newClient("y")
	y.Pattern = new(`log|log\.\Qe`)
	w.beat(x, y)
	w.topics = w.topics.With("later", 1).With("log", 1).With("log.e", 1).With("blog", 1).With("log.eu", 1)
	w.beat(x, y)
	w.wantGroup("Stable x@4:later[0] y@4:log[0]log.e[0]")
	w.topics = w.topics.With("log", 2).Without("log.e").Without("later").With("later", 2)
	w.beat(x, y, x, y)
	w.wantGroup("Stable x@5:later[0 1] y@5:log[0 1]")
	if got := w.Subscribed([]string{"later", "log.e", "a"}); !got["later"] || !got["log.e"] || got["a"] {
		t.Fatalf("got %v", got)
	}
}

// countingTopics counts the topics that patterns are shown.
type countingTopics struct {
	consumer.Topics
	shown int
}

func (c *countingTopics) Since(serial uint64) iter.Seq[consumer.Topic] {
	c.shown += len(slices.Collect(c.Topics.Since(serial)))
	return c.Topics.Since(serial)
}

func TestAPatternSeesEachTopicOnce(t *testing.T) {
	w, x := newWorld(t), newClient("x")
	x.Pattern = new("c")
	w.beat(x)
	topics := &countingTopics{Topics: w.topics.With("c", 1).With("d", 1)}
	for range 5 {
		result, err := w.ConsumerHeartbeat(consumer.Call{Now: w.now, Topics: topics}, *x, nil)
		w.want(err, nil)
		x.Epoch = result.Epoch
	}
	if topics.shown != 2 {
		t.Fatalf("two new topics were tried %d times", topics.shown)
	}
}

func TestALargeGroupGetsNewTargetsOnceASecond(t *testing.T) {
	w, x, y := newWorld(t), newClient("x", "wide"), newClient("y", "a")
	w.topics = w.topics.With("wide", 2000)
	if w.beat(x, y); w.State() != consumer.Assigning || y.Epoch != x.Epoch || len(y.Owned.Partitions) > 0 {
		t.Fatalf("the group is %s, and y is %+v", w.State(), y)
	}
	w.wait(time.Second)
	if w.beat(y, x); w.State() != consumer.Stable || len(y.Owned.Partitions) != 4 {
		t.Fatalf("the group is %s, and y is %+v", w.State(), y)
	}
}

func TestCommitsAndFetches(t *testing.T) {
	w, x, y := newWorld(t), newClient("x", "a"), newClient("y", "a")
	w.beat(x)
	x.Topics = []string{"a", "b"}
	w.beat(x, y, x) // x has had a since epoch 2, b since 3, and is releasing a.
	a, b := w.partition("a", 0), w.partition("b", 0)
	for _, tc := range []struct {
		member    string
		epoch     int32
		partition consumer.Partition
		want      error
	}{
		{"x", 3, b, nil},
		{"x", 2, a, nil},
		{"x", 2, b, consumer.ErrStaleEpoch},
		{"x", 4, b, consumer.ErrStaleEpoch},
		{"y", 3, a, consumer.ErrStaleEpoch},
		{"z", 3, a, classic.ErrUnknownMember},
		{"", -1, a, classic.ErrUnknownMember},
	} {
		w.want(w.AdmitCommit(consumer.Commit{Caller: classic.Caller{MemberID: tc.member, Generation: tc.epoch}, Partitions: []consumer.Partition{tc.partition}}), tc.want)
	}
	w.want(w.AdmitCommit(consumer.Commit{Caller: caller(x), Old: true}), consumer.ErrOldCommit)
	w.want(w.AdmitFetch(caller(x)), nil)
	w.want(w.AdmitFetch(classic.Caller{MemberID: "x", Generation: 2}), consumer.ErrStaleEpoch)
	w.want(w.AdmitFetch(classic.Caller{MemberID: "z"}), classic.ErrUnknownMember)
}

func TestBadHeartbeats(t *testing.T) {
	long := strings.Repeat("x", classic.MaxNameBytes+1)
	for name, tc := range map[string]struct {
		spoil func(*client)
		want  error
	}{
		"epoch":                 {func(c *client) { c.Epoch = -3 }, consumer.ErrInvalidRequest},
		"away but not static":   {func(c *client) { c.Epoch = consumer.AwayEpoch }, consumer.ErrInvalidRequest},
		"no member id":          {func(c *client) { c.MemberID, c.Epoch = "", 1 }, consumer.ErrInvalidRequest},
		"no rebalance timeout":  {func(c *client) { c.RebalanceTimeout = -1 }, consumer.ErrInvalidRequest},
		"no subscription":       {func(c *client) { c.Topics = nil }, consumer.ErrInvalidRequest},
		"owns before it joins":  {func(c *client) { c.Owned.Partitions = make([]consumer.Partition, 1) }, consumer.ErrInvalidRequest},
		"assignor":              {func(c *client) { c.Assignor = new("sticky") }, consumer.ErrUnknownAssignor},
		"long member id":        {func(c *client) { c.MemberID = long }, classic.ErrTooLarge},
		"long topic name":       {func(c *client) { c.Topics = []string{long} }, classic.ErrTooLarge},
		"unbalanced pattern":    {func(c *client) { c.Pattern = new("a)|(b") }, consumer.ErrInvalidPattern},
		"long pattern":          {func(c *client) { c.Pattern = new(strings.Repeat("a", consumer.MaxPatternBytes+1)) }, consumer.ErrInvalidPattern},
		"swelling pattern":      {func(c *client) { c.Pattern = new(strings.Repeat("a{1000}", 30)) }, consumer.ErrInvalidPattern},
		"too many partitions":   {func(c *client) { c.Topics = []string{"a", "huge"} }, classic.ErrGroupFull},
		"pattern over too many": {func(c *client) { c.Pattern = new(".*") }, classic.ErrGroupFull},
	} {
		t.Run(name, func(t *testing.T) {
			w, c := newWorld(t), newClient("x", "a")
			w.topics = w.topics.With("huge", consumer.MaxPartitions)
			tc.spoil(c)
			w.refuse(*c, tc.want)
		})
	}
}

func TestLimits(t *testing.T) {
	t.Run("members", func(t *testing.T) {
		w := newWorld(t)
		for i := range classic.MaxMembers {
			w.beat(newClient(fmt.Sprint(i), "a"))
		}
		w.refuse(*newClient("x", "a"), classic.ErrGroupFull)
		w.beat(newClient("0", "b"))
	})
	t.Run("patterns", func(t *testing.T) {
		w := newWorld(t)
		matching := func(id string, n int) *client {
			c := newClient(id)
			c.Pattern = new(fmt.Sprint("a|", n))
			return c
		}
		for i := range consumer.MaxPatterns {
			w.beat(matching(fmt.Sprint(i), i))
		}
		w.refuse(*matching("x", -1), classic.ErrGroupFull)
		w.beat(matching("x", 0), matching("1", -1))
	})
	t.Run("memory", func(t *testing.T) {
		w, x := newWorld(t), newClient("x", "a")
		w.beat(x)
		w.room = 0
		w.refuse(*newClient("y", "a"), classic.ErrNoRoom)
		w.beat(x)
	})
	t.Run("topics that outgrow the group", func(t *testing.T) {
		w, x := newWorld(t), newClient("x", "a", "huge")
		w.beat(x)
		w.topics = w.topics.With("huge", consumer.MaxPartitions).With("b", 5)
		w.beat(newClient("y", "b"), x)
		if changes, _ := w.save(); changes.LeftOut != 1 {
			t.Fatalf("%d topics are reported as left out", changes.LeftOut)
		}
		w.wantGroup("Stable x@3:a[0 1 2 3] y@3:b[0 1 2 3 4]")
	})
}
