package broker_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/brokertest"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/batch"
	"github.com/picokafka/picokafka/storage/metalog"
	"github.com/picokafka/picokafka/storage/objstore"
	"github.com/picokafka/picokafka/storage/objstore/storetest"
)

// checked returns a line for each finding and each loss, and Check's verdict.
func checked(t *testing.T, cfg broker.Config) (lines []string, err error) {
	_, err = broker.Check(t.Context(), broker.CheckConfig{DB: cfg.DB, Bucket: cfg.Bucket, WAL: cfg.WAL, Found: func(f storage.Finding, losses []broker.Loss) {
		lines = append(lines, fmt.Sprint(f.Kind, " ", f.Where))
		for _, loss := range losses {
			lines = append(lines, fmt.Sprintf("%s/%d %d-%d %t", loss.Topic.Name, loss.Partition, loss.Start, loss.End, loss.Producers))
		}
	}})
	return lines, err
}

func expectFindings(t *testing.T, cfg broker.Config, verdict error, want ...string) {
	t.Helper()
	got, err := checked(t, cfg)
	if !errors.Is(err, verdict) || !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Fatalf("got %q, %v\nwant %q, %v", got, err, want, verdict)
	}
}

// storeSession runs a node that appends each value to its topic, and returns the key of the one object that it leaves.
func storeSession(t *testing.T, cfg broker.Config, epoch int64, values map[string][]string) string {
	t.Helper()
	cfg.Epoch = epoch
	b, err := broker.Open(t.Context(), cfg)
	must(t, err)
	for name, list := range values {
		topic, err := b.TopicOrCreate(t.Context(), name)
		must(t, err)
		for _, value := range list {
			_, err := firstPartition(t, b, topic).AppendRecords(t.Context(), []batch.Record{{Value: []byte(value)}})
			must(t, err)
		}
	}
	must(t, b.Close(t.Context()))
	keys, err := cfg.Bucket.List(t.Context(), fmt.Sprintf("data/1-%d/", epoch))
	if err != nil || len(keys) != 1 {
		t.Fatalf("got the objects %q, %v", keys, err)
	}
	return keys[0]
}

func editObject(t *testing.T, bucket objstore.Store, key string, edit func([]byte) []byte) (undo func()) {
	t.Helper()
	data, err := bucket.Get(t.Context(), key, 1<<30)
	must(t, err)
	must(t, bucket.Put(t.Context(), key, edit(bytes.Clone(data))))
	return func() { must(t, bucket.Put(t.Context(), key, data)) }
}

func flipAt(text string) func([]byte) []byte {
	return func(data []byte) []byte { data[bytes.Index(data, []byte(text))] ^= 1; return data }
}

func TestCheckNamesEachFaultAndWhatItCosts(t *testing.T) {
	cfg := brokertest.Config(t)
	large := func(label string) string { return label + strings.Repeat("x", 700<<10) } // A block each.
	small := storeSession(t, cfg, 1, map[string][]string{"a": {"a0", "a1"}, "b": {"b0"}})
	adopted := storeSession(t, cfg, 2, map[string][]string{"a": {large("second"), large("third"), large("fourth")}})
	last := storeSession(t, cfg, 3, map[string][]string{"b": {"b1", "b2"}})
	expectFindings(t, cfg, nil)

	must(t, cfg.Bucket.Put(t.Context(), "data/1-1/stray", []byte("left by a crash")))
	orphan := "orphan objects/data/1-1/stray"
	expectFindings(t, cfg, nil, orphan)

	undo := editObject(t, cfg.Bucket, adopted, flipAt("third"))
	expectFindings(t, cfg, broker.ErrDamaged, orphan, "damaged objects/"+adopted, "a/0 3-4 false")
	undo()

	editObject(t, cfg.Bucket, small, func(data []byte) []byte {
		return data[:max(bytes.Index(data, []byte("a1")), bytes.Index(data, []byte("b0")))]
	})
	if lines, _ := checked(t, cfg); len(lines) != 3 {
		t.Fatalf("an object cut in its second block cost %q", lines)
	}
	editObject(t, cfg.Bucket, small, func([]byte) []byte { return nil })
	editObject(t, cfg.Bucket, "cluster", func(data []byte) []byte { return data[1:] })
	editObject(t, cfg.Bucket, "sessions/1-2", func(data []byte) []byte { return data[1:] })
	must(t, cfg.Bucket.Delete(t.Context(), last))
	expectFindings(t, cfg, broker.ErrDamaged, orphan, "damaged objects/cluster", "damaged objects/sessions/1-2",
		"damaged objects/"+small, "a/0 0-2 false", "b/0 0-1 false", "missing objects/"+last, "b/0 1-3 false")
}

// A flush's object has blocks, a checkpoint, a list of aborts, a directory and a footer, and nothing between them.
func TestCheckSeesAFlipOfAnyByteOfAnObject(t *testing.T) {
	cfg := brokertest.Config(t)
	cfg.Epoch = 1
	b, err := broker.Open(t.Context(), cfg)
	must(t, err)
	writeTxn(t, b, "id", createTopic(t, b, "a", nil), "aborted")(false)
	must(t, b.Close(t.Context()))
	keys, err := cfg.Bucket.List(t.Context(), "data/1-1/")
	must(t, err)
	data, err := cfg.Bucket.Get(t.Context(), keys[0], 1<<20)
	must(t, err)
	costs := map[string]bool{}
	for at := range data {
		undo := editObject(t, cfg.Bucket, keys[0], func(data []byte) []byte { data[at] ^= 0x10; return data })
		lines, err := checked(t, cfg)
		if !errors.Is(err, broker.ErrDamaged) || lines[0] != "damaged objects/"+keys[0] {
			t.Fatalf("byte %d of %d: got %q, %v", at, len(data), lines, err)
		}
		costs[strings.Join(lines[1:], ",")] = true
		undo()
	}
	if len(costs) != 3 || !costs[""] || !costs["a/0 0-2 false"] || !costs["a/0 0-0 true"] {
		t.Fatalf("the flips cost %v", costs)
	}
}

// editedDB damages a row on its way out.
type editedDB struct {
	metalog.DB
	index uint64
	edit  func(*metalog.Row)
}

func (e editedDB) Rows(ctx context.Context, after uint64, maxBytes int) ([]metalog.Row, error) {
	rows, err := e.DB.Rows(ctx, after, maxBytes)
	for i := range rows {
		if rows[i].Index == e.index {
			e.edit(&rows[i])
		}
	}
	return rows, err
}

func TestCheckSaysThatDamagedMetadataLeavesTheBucketUnchecked(t *testing.T) {
	cfg := brokertest.Config(t)
	storeSession(t, cfg, 1, map[string][]string{"a": {"a0"}})
	for _, edit := range []func(*metalog.Row){func(r *metalog.Row) { r.Data[3] ^= 1 }, func(r *metalog.Row) { r.Previous[0] ^= 1 }} {
		damaged := cfg
		damaged.DB = editedDB{cfg.DB, 2, edit}
		expectFindings(t, damaged, broker.ErrDamaged, "damaged :memory:", "damaged :memory:", "unchecked objects")
	}
}

func TestCheckTellsAFailureToReadFromDamage(t *testing.T) {
	cfg := brokertest.Config(t)
	key := storeSession(t, cfg, 1, map[string][]string{"a": {"a0"}})
	other := brokertest.Config(t)
	storeSession(t, other, 1, map[string][]string{"a": {"a0"}})
	other.DB = cfg.DB
	cfg.Bucket = storetest.Wrap(cfg.Bucket, func(_ context.Context, _ storetest.Op, k string) storetest.Fault {
		if k == key {
			return storetest.DropRequest
		}
		return storetest.NoFault
	})
	for want, cfg := range map[string]broker.Config{path.Base(key): cfg, "another cluster": other} {
		if _, err := checked(t, cfg); err == nil || errors.Is(err, broker.ErrDamaged) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a failure with %q", err, want)
		}
	}
}

// Each object is merged away and deleted between the check's view and its first read of it.
func TestCheckRaisesNoAlarmWhileUpkeepReplacesObjects(t *testing.T) {
	cfg := brokertest.Config(t)
	cfg.Limits = storage.Limits{FlushBytes: 1, UpkeepInterval: time.Millisecond, DeleteGrace: time.Nanosecond}
	b := brokertest.New(t, brokertest.WithConfig(func(c *broker.Config) { *c = cfg }))
	p := firstPartition(t, b, createTopic(t, b, "a", map[string]string{"retention.bytes": "1000"}))
	ctx, stop := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	defer writer.Wait()
	defer stop()
	writer.Go(func() {
		for tick := time.Tick(time.Millisecond); ctx.Err() == nil; <-tick {
			_, _ = p.AppendRecords(ctx, []batch.Record{{Value: []byte("value")}})
		}
	})
	bucket := cfg.Bucket
	cfg.Bucket = storetest.Wrap(bucket, func(ctx context.Context, op storetest.Op, key string) storetest.Fault {
		for op == storetest.ReadAt && ctx.Err() == nil && bucket.ReadAt(ctx, key, 0, make([]byte, 1)) == nil {
			time.Sleep(time.Millisecond)
		}
		return storetest.NoFault
	})
	for overtaken := 0; overtaken < 5; {
		lines, err := checked(t, cfg)
		must(t, err)
		if slices.Contains(lines, "unchecked objects/data") {
			overtaken++
		}
	}
}
