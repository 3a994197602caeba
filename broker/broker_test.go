package broker_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/brokertest"
	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/batch"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/metalog"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func createStream(t *testing.T, b *broker.Broker, spec broker.StreamSpec) *broker.Topic {
	t.Helper()
	topic, _, err := b.CreateStream(t.Context(), spec)
	must(t, err)
	return topic
}

func createTopic(t *testing.T, b *broker.Broker, name string, configs map[string]string) *broker.Topic {
	t.Helper()
	topic, err := b.CreateTopic(t.Context(), broker.TopicSpec{Name: name, Partitions: 1, Configs: configs})
	must(t, err)
	return topic
}

func firstPartition(t *testing.T, b *broker.Broker, topic *broker.Topic) broker.Partition {
	t.Helper()
	p, err := b.Partition(topic, 0)
	must(t, err)
	return p
}

func TestNamesOfStreams(t *testing.T) {
	b := brokertest.New(t)
	createTopic(t, b, "taken.name", nil)
	for _, tc := range []struct {
		path, alias, name string
		want              error
	}{
		{path: "/rooms/a", name: "rooms.a"},
		{path: "/rooms/b", alias: "lobby", name: "lobby"},
		{path: "/taken/name"},
		{path: "/with space/é"},
		{path: "/" + strings.Repeat("x", 250)},
		{path: "/rooms/c", alias: "lobby", want: broker.ErrTopicExists},
		{path: "/rooms/c", alias: "a/b", want: broker.ErrInvalidName},
		{path: "/rooms/c", alias: "__consumer_offsets", want: broker.ErrInvalidName},
		{path: "/", want: broker.ErrInvalidName},
		{path: "/a//b", want: broker.ErrInvalidName},
		{path: "/a/../b", want: broker.ErrInvalidName},
		{path: "/_sys", want: broker.ErrInvalidName},
		{path: "/a\nb", want: broker.ErrInvalidName},
		{path: "/\xff", want: broker.ErrInvalidName},
		{path: "/" + strings.Repeat("x", broker.MaxPathBytes), want: broker.ErrInvalidName},
	} {
		topic, created, err := b.CreateStream(t.Context(), broker.StreamSpec{Path: tc.path, KafkaName: tc.alias})
		if !errors.Is(err, tc.want) || created != (err == nil) || err == nil && topic.Name != tc.name {
			t.Errorf("%.20q: got %+v, %v", tc.path, topic, err)
		}
	}
	if _, err := b.CreateTopic(t.Context(), broker.TopicSpec{Name: "rooms.a", Partitions: 1}); !errors.Is(err, broker.ErrTopicExists) {
		t.Errorf("Kafka took a stream's name: %v", err)
	}
}

func TestRepeatedCreateComparesSettings(t *testing.T) {
	b := brokertest.New(t)
	first := createStream(t, b, broker.StreamSpec{Path: "/a", ContentType: "text/plain"})
	for spec, want := range map[*broker.StreamSpec]error{
		{Path: "/a", ContentType: "TEXT/plain; charset=utf-8"}:                                             nil,
		{Path: "/a", ContentType: "text/plain", KafkaName: "a"}:                                            nil,
		{Path: "/a", ContentType: "text/plain", KafkaName: "b"}:                                            broker.ErrTopicExists,
		{Path: "/a", ContentType: "text/plain", Partitions: 2}:                                             broker.ErrTopicExists,
		{Path: "/a", ContentType: "text/plain", RetentionMs: 5}:                                            broker.ErrTopicExists,
		{Path: "/a", ContentType: "text/plain", Expiry: broker.Expiry{Kind: broker.ExpiresIdle, Ms: 5000}}: broker.ErrTopicExists,
		{Path: "/a"}: broker.ErrTopicExists,
	} {
		topic, created, err := b.CreateStream(t.Context(), *spec)
		if !errors.Is(err, want) || created || err == nil && topic.ID != first.ID {
			t.Errorf("%+v: got %v, %v", spec, created, err)
		}
	}
}

func TestListingKeepsChosenNamesAndTheOldestOthers(t *testing.T) {
	b := brokertest.New(t, brokertest.WithConfig(func(cfg *broker.Config) { cfg.Settings.ListLimit = 3 }))
	createStream(t, b, broker.StreamSpec{Path: "/z/old"})
	createStream(t, b, broker.StreamSpec{Path: "/a/new"})
	createStream(t, b, broker.StreamSpec{Path: "/c", KafkaName: "alias"})
	createTopic(t, b, "kafka", nil)
	var names []string
	for _, topic := range b.KafkaTopics() {
		names = append(names, topic.Name)
	}
	if _, err := b.Topic(t.Context(), "a.new"); err != nil || !slices.Equal(names, []string{"alias", "kafka", "z.old"}) {
		t.Fatalf("listed %q, and the rest gave %v", names, err)
	}
}

func TestBothProtocolsMeetTheSameChecks(t *testing.T) {
	b := brokertest.New(t)
	json := createStream(t, b, broker.StreamSpec{Path: "/json", ContentType: "application/json; charset=utf-8"})
	compacted := createTopic(t, b, "compacted", map[string]string{"cleanup.policy": "compact"})
	small := createTopic(t, b, "small", map[string]string{"max.message.bytes": "100"})
	for name, tc := range map[string]struct {
		topic  *broker.Topic
		record batch.Record
		want   error
	}{
		"JSON":      {json, batch.Record{Value: []byte(`{"a":1}`)}, nil},
		"tombstone": {json, batch.Record{}, nil},
		"not JSON":  {json, batch.Record{Value: []byte(`{"a":`)}, batch.ErrInvalid},
		"keyed":     {compacted, batch.Record{Key: []byte("k")}, nil},
		"no key":    {compacted, batch.Record{}, batch.ErrInvalid},
		"too large": {small, batch.Record{Value: make([]byte, 100)}, batch.ErrTooLarge},
	} {
		p, records := firstPartition(t, b, tc.topic), []batch.Record{tc.record}
		_, viaKafka := p.Append(t.Context(), p.Check(t.Context(), batch.Build(nil, time.Now().UnixMilli(), records)))
		_, viaHTTP := p.AppendRecords(t.Context(), records)
		if !errors.Is(viaKafka, tc.want) || !errors.Is(viaHTTP, tc.want) {
			t.Errorf("%s: got %v and %v; want %v", name, viaKafka, viaHTTP, tc.want)
		}
	}
}

func TestKeysGoWhereKafkaClientsPutThem(t *testing.T) {
	b := brokertest.New(t)
	topic := createStream(t, b, broker.StreamSpec{Path: "/p", Partitions: 97})
	reference := kgo.StickyKeyPartitioner(nil).ForTopic("p")
	for i := range 200 {
		key := []byte(strings.Repeat(fmt.Sprint("é", i), i%7))
		got, err := b.PickPartition(topic, []batch.Record{{}, {Key: key}})
		if want := reference.Partition(&kgo.Record{Key: key}, 97); err != nil || int(got) != want {
			t.Fatalf("key %q: got %d, %v; want %d", key, got, err, want)
		}
	}
	if _, err := b.PickPartition(topic, []batch.Record{{Key: []byte("a")}, {Key: []byte("b")}}); !errors.Is(err, broker.ErrKeysSpanPartitions) {
		t.Fatalf("got %v", err)
	}
}

func TestRestartKeepsTopicsAndNeverRepeatsAProducerID(t *testing.T) {
	cfg := brokertest.Config(t)
	seen := map[int64]bool{}
	for run := range int32(3) {
		b, err := broker.Open(t.Context(), cfg)
		must(t, err)
		topic, err := b.TopicOrCreate(t.Context(), "a")
		must(t, err)
		ack, err := firstPartition(t, b, topic).AppendRecords(t.Context(), make([]batch.Record, 1))
		must(t, err)
		must(t, b.GrowTopic(t.Context(), topic, run+2, false))
		id, err := b.InitIdempotent(t.Context())
		if err != nil || seen[id] || id < 0 || ack.BaseOffset != int64(run) || topic.Partitions() != run+1 {
			t.Fatalf("run %d: producer %d, %v, offset %d, %d partitions", run, id, err, ack.BaseOffset, topic.Partitions())
		}
		seen[id] = true
		must(t, b.Close(t.Context()))
	}
	cfg.Node.ID = 2
	if _, err := broker.Open(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), "node 1") {
		t.Fatalf("another node got %v", err)
	}
}

// watchedDB can fail its reads.
type watchedDB struct {
	metalog.DB
	down atomic.Bool
}

func (w *watchedDB) Head(ctx context.Context) (metalog.Head, error) {
	if w.down.Load() {
		return metalog.Head{}, errors.New("down")
	}
	return w.DB.Head(ctx)
}

// forgetfulDB loses all its rows at the first append, as a lagging replica might.
type forgetfulDB struct {
	metalog.DB
	forgot atomic.Bool
}

func (f *forgetfulDB) Append(context.Context, metalog.ID, []byte) error {
	f.forgot.Store(true)
	return nil
}

func (f *forgetfulDB) Head(ctx context.Context) (metalog.Head, error) {
	head, err := f.DB.Head(ctx)
	if f.forgot.Load() {
		head.Last = metalog.Position{ID: head.Identity}
	}
	return head, err
}

func TestStartEndsIfTheDatabaseGoesBack(t *testing.T) {
	cfg := brokertest.Config(t)
	b, err := broker.Open(t.Context(), cfg)
	must(t, err)
	must(t, b.Close(t.Context()))
	cfg.DB = &forgetfulDB{DB: cfg.DB}
	if _, err := broker.Open(t.Context(), cfg); !errors.Is(err, metalog.ErrDiverged) {
		t.Fatalf("got %v", err)
	}
}

func TestNegativeAnswerCatchesUpFirst(t *testing.T) {
	db := &watchedDB{}
	b := brokertest.New(t, brokertest.WithConfig(func(cfg *broker.Config) { db.DB, cfg.DB, cfg.Epoch = cfg.DB, db, 5 }))
	known := createTopic(t, b, "known", nil)

	// A second log on the same database stands for another node's write.
	other, err := metalog.Open(t.Context(), metalog.Config{DB: db.DB, Machine: state.NewMachine()})
	must(t, err)
	defer other.Close()
	create := state.CreateTopic{Topic: state.Topic{ID: [16]byte{1}, Name: "new", Path: "/new"}, Partitions: 1}
	must(t, other.Propose(t.Context(), state.Encode(catalog.Origin{Session: catalog.SessionID{Node: 1, Epoch: 5}}, create)))
	_, err = b.Topic(t.Context(), "new")
	must(t, err)

	db.down.Store(true)
	defer db.down.Store(false)
	_, noTopic := b.Topic(t.Context(), "unknown")
	_, noOffset := firstPartition(t, b, known).Read(t.Context(), 7, storage.ReadLimit{}, &storage.Records{})
	if !errors.Is(noTopic, storage.ErrUnavailable) || !errors.Is(noOffset, storage.ErrUnavailable) {
		t.Fatalf("with the database down, got %v and %v", noTopic, noOffset)
	}
}
