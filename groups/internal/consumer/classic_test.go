package consumer_test

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/groups/internal/classic"
	"github.com/picokafka/picokafka/groups/internal/consumer"
)

func TestAClassicMemberReconcilesByJoining(t *testing.T) {
	w, x, old := newWorld(t), newClient("x", "a"), newClient("", "a")
	w.beat(x)
	w.rejoin(old)
	w.want(w.Heartbeat(w.now, caller(old)), nil) // Joining again would gain it nothing.
	w.beat(x, x)
	w.want(w.Heartbeat(w.now, caller(old)), classic.ErrRebalancing)
	w.rejoin(old)
	w.wantGroup("Stable m1@3:a[2 3] x@3:a[0 1]")

	x.Topics, old.Topics = []string{"a"}, []string{"b"}
	w.rejoin(old)
	w.beat(x)
	w.wantGroup("Reconciling m1@3: x@4:a[0 1]")
	w.want(w.Heartbeat(w.now, caller(old)), classic.ErrRebalancing)
	w.rejoin(old)
	w.beat(x)
	w.wantGroup("Stable m1@4:b[0 1 2 3] x@4:a[0 1 2 3]")
}

func TestRefusalsOfClassicMembers(t *testing.T) {
	w, x, old := newWorld(t), newClient("x", "a"), newClient("", "a")
	w.beat(x)
	w.rejoin(old)
	for _, tc := range []struct {
		spoil func(*classic.JoinRequest)
		want  error
	}{
		{func(r *classic.JoinRequest) { r.TwoStep = true }, classic.ErrMemberIDRequired},
		{func(r *classic.JoinRequest) { r.ProtocolType = "connect" }, classic.ErrInconsistentProtocol},
		{func(r *classic.JoinRequest) { r.Protocols[0].Name = "other" }, classic.ErrInconsistentProtocol},
		{func(r *classic.JoinRequest) { r.Protocols[0].Metadata = []byte{0, 0, 0x7f, 0xff, 0xff, 0xff} }, classic.ErrInconsistentProtocol},
		{func(r *classic.JoinRequest) { r.SessionTimeout = time.Second }, classic.ErrSessionTimeout},
		{func(r *classic.JoinRequest) { r.MemberID, r.InstanceID = "x", "one" }, classic.ErrUnknownMember},
	} {
		req := w.classicJoin(newClient("", "a"))
		tc.spoil(&req)
		_, err := w.Join(w.call(), req)
		w.want(err, tc.want)
	}
	w.want(w.Heartbeat(w.now, caller(x)), classic.ErrUnknownMember)
	w.want(w.Heartbeat(w.now, classic.Caller{MemberID: old.MemberID, Generation: 2}), classic.ErrIllegalGeneration)
	w.wantGroup("Reconciling m1@3: x@2:a[0 1 2 3]")
}

func TestAClassicMemberThatOnlyHeartbeatsIsRemoved(t *testing.T) {
	for name, stall := range map[string]func(*world, *client){
		"it does not sync": func(w *world, old *client) { w.want(w.join(old), nil) },
		"it does not join": func(w *world, old *client) { w.rejoin(old); w.beat(newClient("y", "b")) },
	} {
		t.Run(name, func(t *testing.T) {
			w, old := newWorld(t), newClient("", "a")
			stall(w, old)
			for range 4 {
				if err := w.Heartbeat(w.now, caller(old)); errors.Is(err, classic.ErrUnknownMember) {
					t.Fatal("it was removed early")
				}
				w.wait(rebalanceTimeout / 4)
			}
			w.wantGroup("Empty")
		})
	}
}

// classicMember has been assigned some partitions of a, and joined owning others.
func (w *world) classicMember(c *client, assigned []int32, userData []byte) classic.Member {
	req := w.classicJoin(c)
	m := req.Member(c.MemberID)
	m.Assignment = (&kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: "a", Partitions: assigned}}, UserData: userData}).AppendTo(nil)
	return m
}

func TestAnUpgradeInTheMiddleOfACooperativeRebalance(t *testing.T) {
	w, old, x := newWorld(t), newClient("old", "a"), newClient("x", "a")
	for index := range int32(4) {
		old.Owned.Partitions = append(old.Owned.Partitions, w.partition("a", index))
	}
	var err error
	w.Group, err = consumer.Upgrade(w.config, w.call(), &classic.Snapshot{
		Generation: 7, ProtocolType: "consumer", Members: []classic.Member{w.classicMember(old, []int32{0, 1}, nil)},
	})
	w.want(err, nil)
	w.restart()
	w.beat(x)
	w.wantGroup("Reconciling old@7:a[0 1] x@8:") // The old member still reads 2 and 3.
	w.rejoin(old)
	w.rejoin(old)
	w.beat(x)
	w.wantGroup("Stable old@8:a[0 1] x@8:a[2 3]")

	x.Epoch = consumer.LeaveEpoch
	if w.beat(x); !w.AllClassic() {
		t.Fatal("the group is not due for a downgrade")
	}
	snapshot, stored := w.Downgrade(w.topics)
	if snapshot.Generation != old.Epoch || !snapshot.Rebalancing || len(snapshot.Members) != 1 || len(stored) != 2 {
		t.Fatalf("got %+v, %v", snapshot, stored)
	}
}

func TestGroupsThatCannotBeUpgraded(t *testing.T) {
	for name, spoil := range map[string]func(*world, *classic.Snapshot){
		"other type":       func(_ *world, s *classic.Snapshot) { s.ProtocolType = "connect" },
		"bad subscription": func(_ *world, s *classic.Snapshot) { s.Members[0].Protocols[0].Metadata = []byte{0} },
		"bad assignment":   func(_ *world, s *classic.Snapshot) { s.Members[0].Assignment = []byte{0} },
		"custom assignor": func(w *world, s *classic.Snapshot) {
			s.Members[0] = w.classicMember(newClient("old", "a"), nil, []byte("tasks"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			snapshot := &classic.Snapshot{ProtocolType: "consumer", Members: []classic.Member{w.classicMember(newClient("old", "a"), nil, nil)}}
			spoil(w, snapshot)
			_, err := consumer.Upgrade(w.config, w.call(), snapshot)
			w.want(err, consumer.ErrCannotUpgrade)
		})
	}
}

func FuzzEmbeddedFormats(f *testing.F) {
	w := newWorld(f)
	seed := w.classicMember(newClient("old", "a"), []int32{0, 9}, nil)
	f.Add(seed.Protocols[0].Metadata, seed.Assignment)
	f.Fuzz(func(t *testing.T, metadata, assignment []byte) {
		m := classic.Member{ID: "old", Protocols: []classic.Protocol{{Name: "p", Metadata: metadata}}, Assignment: assignment}
		g, err := consumer.Upgrade(w.config, w.call(), &classic.Snapshot{ProtocolType: "consumer", Members: []classic.Member{m}})
		if err != nil {
			return
		}
		snapshot, _ := g.Downgrade(w.topics)
		if _, err := consumer.Upgrade(w.config, w.call(), snapshot); err != nil {
			t.Fatalf("what was read cannot be read again: %v", err)
		}
	})
}
