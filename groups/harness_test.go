package groups

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/groups/internal/consumertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// failer is what testing.T and rapid.T have in common.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
	Context() context.Context
}

// rig drives a Coordinator. Over a real broker, fake is nil.
type rig struct {
	*Coordinator
	t    failer
	fake *fakeHost
}

func createTopic(t testing.TB, b *broker.Broker, name string, partitions int32) *broker.Topic {
	t.Helper()
	topic, err := b.CreateTopic(t.Context(), broker.TopicSpec{Name: name, Partitions: partitions})
	if err != nil {
		t.Fatal(err)
	}
	return topic
}

// simulate runs test on a fake host and a fake clock.
func simulate(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		defer r.close()
		test(t, r)
	})
}

// newRig has topics a and b, with four partitions each.
func newRig(t failer) *rig {
	fake := &fakeHost{known: consumertest.Topics{}.With("a", 4).With("b", 4)}
	r := &rig{Coordinator: start(fake, Config{}), t: t, fake: fake}
	synctest.Wait()
	return r
}

// close also checks that all that was charged has been given back.
func (r *rig) close() {
	r.t.Helper()
	r.Close()
	for name, q := range map[string]*quota{
		"groups": &r.groupCount, "member bytes": &r.memberBytes, "offset bytes": &r.offsetBytes, "pending bytes": &r.pendingBytes, "queued bytes": &r.queuedBytes,
	} {
		if used := q.used.Load(); used != 0 {
			r.t.Fatalf("%d %s are left after Close", used, name)
		}
	}
}

func (r *rig) restartAfter(downtime time.Duration) {
	r.close()
	time.Sleep(downtime)
	r.Coordinator = start(r.host, Config{})
}

func (r *rig) want(err, want error) {
	r.t.Helper()
	if !errors.Is(err, want) {
		r.t.Fatalf("got %v, want %v", err, want)
	}
}

var outsider = Caller{Generation: -1}

func at(topic string, partition int32, offset int64) OffsetCommit {
	return OffsetCommit{TopicPartition: TopicPartition{topic, partition}, Position: Position{Offset: offset}}
}

func (r *rig) commit(group string, caller Caller, offsets ...OffsetCommit) error {
	return errors.Join(r.Commit(r.t.Context(), group, CommitRequest{Caller: caller, Offsets: offsets})...)
}

// offsets returns a group's offsets as "a0=5 b1=7".
func (r *rig) offsets(group string) string {
	r.t.Helper()
	offsets, err := r.AllOffsets(r.t.Context(), group)
	r.want(err, nil)
	var texts []string
	for _, o := range offsets {
		texts = append(texts, fmt.Sprintf("%s%d=%d", o.Topic, o.Partition, o.Offset))
	}
	return strings.Join(texts, " ")
}

// position returns a group's position in one partition.
func (r *rig) position(group string, tp TopicPartition) (Position, error) {
	offsets, err := r.Fetch(r.t.Context(), group, FetchRequest{Partitions: []WantedOffset{{TopicPartition: tp}}, RequireStable: true})
	if err != nil {
		return Position{}, err
	}
	return offsets[0].Position, offsets[0].Err
}

func (r *rig) wantOffsets(group, want string) {
	r.t.Helper()
	if got := r.offsets(group); got != want {
		r.t.Fatalf("group %s has offsets %q, want %q", group, got, want)
	}
}

// listing returns the groups as "g:Stable h:Empty".
func (r *rig) listing() string {
	r.t.Helper()
	summaries, err := r.List(r.t.Context())
	r.want(err, nil)
	var texts []string
	for _, s := range summaries {
		texts = append(texts, s.ID+":"+s.State.String())
	}
	return strings.Join(texts, " ")
}

func (r *rig) wantListing(want string) {
	r.t.Helper()
	if got := r.listing(); got != want {
		r.t.Fatalf("the groups are %q, want %q", got, want)
	}
}

const testSession = 10 * time.Minute

func consumerOf(topics ...string) JoinRequest {
	metadata := kmsg.ConsumerMemberMetadata{Topics: topics}
	return JoinRequest{SessionTimeout: testSession, ProtocolType: "consumer", Protocols: []Protocol{{Name: "range", Metadata: metadata.AppendTo(nil)}}}
}

func (r *rig) join(group string, req JoinRequest) Caller {
	r.t.Helper()
	result, err := r.Join(r.t.Context(), group, req)
	r.want(err, nil)
	return Caller{MemberID: result.MemberID, InstanceID: req.InstanceID, Generation: result.Generation}
}

func (r *rig) sync(group string, caller Caller) error {
	_, err := r.Sync(r.t.Context(), group, SyncRequest{Caller: caller, Assignments: []Assignment{{MemberID: caller.MemberID, Bytes: []byte("all")}}})
	return err
}

// form makes a stable group of one.
func (r *rig) form(group string, req JoinRequest) Caller {
	r.t.Helper()
	caller := r.join(group, req)
	r.want(r.sync(group, caller), nil)
	return caller
}

func (r *rig) leave(group string, caller Caller) error {
	errs, err := r.Leave(r.t.Context(), group, []Caller{caller})
	return errors.Join(append(errs, err)...)
}

// begin runs call until it returns or blocks.
func begin(call func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	synctest.Wait()
	return done
}

func (r *rig) beginCommit(group string, offsets ...OffsetCommit) <-chan error {
	return begin(func() error { return r.commit(group, outsider, offsets...) })
}

func (r *rig) beginJoin(ctx context.Context, group string, req JoinRequest) <-chan error {
	return begin(func() error { _, err := r.Join(ctx, group, req); return err })
}

func (r *rig) wantWaiting(calls ...<-chan error) {
	r.t.Helper()
	synctest.Wait()
	for _, done := range calls {
		if len(done) > 0 {
			r.t.Fatalf("a call that should wait returned %v", <-done)
		}
	}
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func holdAppends(f *faults) { f.manual = true }
