package groups

import (
	"fmt"
	"iter"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picokafka/picokafka/groups/internal/consumer"
)

// slowTopics stands for an expression that takes long to try on each topic.
type slowTopics struct {
	consumer.Topics
	cost time.Duration
}

func (s slowTopics) Since(serial uint64) iter.Seq[consumer.Topic] {
	return func(yield func(consumer.Topic) bool) {
		for topic := range s.Topics.Since(serial) {
			if time.Sleep(s.cost); !yield(topic) {
				return
			}
		}
	}
}

// addSlowTopics adds 100 topics and then one more, at 20 ms each.
func (r *rig) addSlowTopics(last string) {
	r.fake.mu.Lock()
	defer r.fake.mu.Unlock()
	for i := range 100 {
		r.fake.known = r.fake.known.With(fmt.Sprint(last, "-", i), 1)
	}
	r.fake.known, r.fake.matchCost = r.fake.known.With(last, 1), 20*time.Millisecond
}

// beatSlowly lets the writer finish before each heartbeat. One that sleeps holds
// its shard's lock, and fake time stands still while a goroutine waits for a mutex.
func (r *rig) beatSlowly(readers ...*reader) {
	r.t.Helper()
	for _, m := range readers {
		synctest.Wait()
		r.beat(m)
	}
}

func byPattern(id, expression string) ConsumerRequest {
	req := joining(id)
	req.Pattern = &expression
	return req
}

// wantWithin is for fake time.
func (r *rig) wantWithin(limit time.Duration, what string, do func()) {
	r.t.Helper()
	began := time.Now()
	if do(); time.Since(began) > limit {
		r.t.Fatalf("%s took %v", what, time.Since(began))
	}
}

func TestASlowExpressionHoldsUpItsPartitionOnlyBriefly(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		x := r.enter("g", byPattern("x", "a|new"))
		r.addSlowTopics("new")
		for range 101 {
			r.wantWithin(time.Second, "a heartbeat", func() { r.beatSlowly(x) })
		}
		r.wantShares("g", "x:a[0 1 2 3]new[0]")
	})
}

func TestASlowExpressionNeitherDelaysALoadNorLosesItsTopics(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.addSlowTopics("old")
		r.fake.set(func(f *faults) { f.matchCost = 0 })
		x := r.enter("g", byPattern("x", "a|old|new"))
		epoch := x.Epoch
		r.addSlowTopics("new")
		r.restartAfter(0)
		r.wantWithin(2*time.Second, "the load", func() { r.wantOffsets(sharingAPartitionWith("g"), "") })
		for range 150 {
			if r.beatSlowly(x); x.Epoch != epoch {
				t.Fatalf("the group rebalanced to %v", x.Owned.Partitions)
			}
		}
		for range 60 {
			r.beatSlowly(x)
		}
		r.wantShares("g", "x:a[0 1 2 3]old[0]new[0]")
	})
}

func TestATopicIsSharedOnceASlowerExpressionReachesIt(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		x, y := r.enter("g", joining("x", "new")), r.enter("g", byPattern("y", "new"))
		r.addSlowTopics("new")
		r.fake.mu.Lock()
		r.fake.known = r.fake.known.With("new", 2)
		r.fake.mu.Unlock()
		for range 102 {
			r.beatSlowly(x, y)
		}
		r.wantShares("g", "x:new[0] y:new[1]")
	})
}

func TestSubscriptionsFollowRenamedTopics(t *testing.T) {
	r, b := overBroker(t)
	topic := createTopic(t, b, "other", 1)
	members := []*reader{r.enter("g", byPattern("x", "logs.*")), r.enter("g", joining("y", "left")), r.enter("g", joining("z", "right"))}
	for _, step := range []struct{ name, want string }{
		{"logs", "x:logs[0] y: z:"},
		{"", "x: y: z:"},
		{"logs.eu", "x:logs.eu[0] y: z:"},
		{"left", "x: y:left[0] z:"},
		{"right", "x: y: z:right[0]"},
	} {
		r.want(b.RenameTopic(t.Context(), topic, step.name), nil)
		for range 3 {
			r.beat(members...)
		}
		r.wantShares("g", step.want)
	}
}
