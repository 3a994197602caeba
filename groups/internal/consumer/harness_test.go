package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/groups/internal/classic"
	"github.com/picokafka/picokafka/groups/internal/consumer"
	"github.com/picokafka/picokafka/groups/internal/consumertest"
)

const (
	session          = 45 * time.Second
	rebalanceTimeout = 2 * time.Minute
)

// failer is what testing.T and rapid.T have in common.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// world is a group with its clock, topics and store.
type world struct {
	*consumer.Group
	t      failer
	config *consumer.Config
	now    time.Time
	topics consumertest.Topics
	room   int

	header  consumer.Header
	members map[string]consumer.Member
}

// newWorld has topics a and b, with four partitions each.
func newWorld(t failer) *world {
	ids := 0
	config := &consumer.Config{SessionTimeout: session, NewID: func() string { ids++; return fmt.Sprint("m", ids) }}
	return &world{
		Group: consumer.New(config), t: t, config: config, now: time.Unix(1_800_000_000, 0), room: math.MaxInt,
		topics: consumertest.Topics{}.With("a", 4).With("b", 4), members: map[string]consumer.Member{},
	}
}

func (w *world) call() consumer.Call {
	return consumer.Call{Now: w.now, Topics: w.topics, Room: w.room}
}

func (w *world) want(err, want error) {
	w.t.Helper()
	if !errors.Is(err, want) {
		w.t.Fatalf("got %v, want %v", err, want)
	}
}

// save stores the group's changes.
func (w *world) save() (consumer.Changes, bool) {
	changes, changed := w.TakeChanges()
	if changes.Header != nil {
		w.header = *changes.Header
	}
	for _, id := range changes.Removed {
		delete(w.members, id)
	}
	for _, m := range changes.Members {
		w.members[m.ID] = m
	}
	return changes, changed
}

func (w *world) restart() {
	w.save()
	patterns := map[consumer.Selector]*consumer.Pattern{}
	for _, m := range w.members {
		var err error
		patterns[m.Selector()], err = consumer.Compile(context.Background(), m.Selector(), w.topics)
		w.want(err, nil)
	}
	w.Group = consumer.Restore(w.config, w.now, w.header, slices.Collect(maps.Values(w.members)), patterns)
}

// wait lets time pass, with its ticks.
func (w *world) wait(d time.Duration) {
	end := w.now.Add(d)
	for !w.Wake().IsZero() && !w.Wake().After(end) {
		w.now = w.Wake()
		w.Tick(w.now)
	}
	w.now = end
}

func (w *world) send(req consumer.Request) (consumer.Result, error) {
	var pattern *consumer.Pattern
	err := req.Check()
	if needed, lacks := w.Lacks(&req, consumer.FullSight); err == nil && lacks {
		pattern, err = consumer.Compile(context.Background(), needed, w.topics)
	}
	if err != nil {
		return consumer.Result{}, err
	}
	return w.ConsumerHeartbeat(w.call(), req, pattern)
}

// client is a member's whole state, which it sends in every heartbeat.
type client = consumer.Request

func newClient(id string, topics ...string) *client {
	return &client{MemberID: id, RebalanceTimeout: rebalanceTimeout, Topics: topics, Owned: consumer.Owned{Known: true}}
}

// beat has each client send a heartbeat and do as it is told.
func (w *world) beat(clients ...*client) {
	w.t.Helper()
	for _, c := range clients {
		result, err := w.send(*c)
		w.want(err, nil)
		c.MemberID, c.Epoch, c.Owned.Partitions = result.MemberID, result.Epoch, result.Assigned
	}
}

func (w *world) refuse(c client, want error) {
	w.t.Helper()
	w.save()
	_, err := w.send(c)
	w.want(err, want)
	if changes, changed := w.save(); changed {
		w.t.Fatalf("a refusal changed %+v", changes)
	}
}

// wantGroup takes the group as "Stable x@2:a[0 1] y@2:a[2 3]".
func (w *world) wantGroup(want string) {
	w.t.Helper()
	d := w.Describe(w.topics)
	texts := []string{string(d.State)}
	for _, m := range d.Members {
		text := fmt.Sprintf("%s@%d:", m.ID, m.Epoch)
		for _, share := range m.Assigned {
			text += fmt.Sprint(share.Topic, share.Partitions)
		}
		texts = append(texts, text)
	}
	if got := strings.Join(texts, " "); got != want {
		w.t.Fatalf("the group is %q, want %q", got, want)
	}
}

func (w *world) partition(topic string, index int32) consumer.Partition {
	found, _ := w.topics.ByName(topic)
	return consumer.Partition{TopicID: found.ID, Index: index}
}

// classicJoin is the JoinGroup of a cooperative consumer in c's state.
func (w *world) classicJoin(c *client) classic.JoinRequest {
	metadata := kmsg.ConsumerMemberMetadata{Version: 3, Topics: c.Topics, Rack: new("r")}
	for _, p := range c.Owned.Partitions {
		topic, _ := w.topics.ByID(p.TopicID)
		metadata.OwnedPartitions = append(metadata.OwnedPartitions, kmsg.ConsumerMemberMetadataOwnedPartition{Topic: topic.Name, Partitions: []int32{p.Index}})
	}
	return classic.JoinRequest{
		MemberID: c.MemberID, InstanceID: c.InstanceID, SessionTimeout: session, RebalanceTimeout: rebalanceTimeout,
		ProtocolType: "consumer", Protocols: []classic.Protocol{{Name: "sticky", Metadata: metadata.AppendTo(nil)}},
	}
}

func caller(c *client) classic.Caller {
	return classic.Caller{MemberID: c.MemberID, InstanceID: c.InstanceID, Generation: c.Epoch}
}

func (w *world) join(c *client) error {
	joined, err := w.Join(w.call(), w.classicJoin(c))
	if err == nil {
		c.MemberID, c.Epoch = joined.MemberID, joined.Generation
	}
	return err
}

func (w *world) sync(c *client) error {
	synced, err := w.Sync(w.call(), classic.SyncRequest{Caller: caller(c)})
	if err != nil {
		return err
	}
	var assignment kmsg.ConsumerMemberAssignment
	w.want(assignment.ReadFrom(synced.Assignment), nil)
	c.Owned.Partitions = nil
	for _, topic := range assignment.Topics {
		for _, index := range topic.Partitions {
			c.Owned.Partitions = append(c.Owned.Partitions, w.partition(topic.Topic, index))
		}
	}
	return nil
}

func (w *world) rejoin(c *client) {
	w.t.Helper()
	w.want(errors.Join(w.join(c), w.sync(c)), nil)
}
