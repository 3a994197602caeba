package broker_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/brokertest"
	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/batch"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/metalog"
	"github.com/picokafka/picokafka/storage/metalog/sqlite"
)

// writeTxn begins a transaction with one record in the topic's first partition, and returns what ends it.
func writeTxn(t *testing.T, b *broker.Broker, id string, topic *broker.Topic, value string) (end func(commit bool)) {
	t.Helper()
	given, err := b.InitTxn(t.Context(), broker.TxnProducer{TransactionalID: id, ID: -1, Epoch: -1}, 15*time.Minute)
	must(t, err)
	from := broker.TxnProducer{TransactionalID: id, ID: given.ID, Epoch: given.Epoch, AddsImplicitly: true}
	ack, err := firstPartition(t, b, topic).AppendTxnRecords(t.Context(), from, []batch.Record{{Value: []byte(value)}})
	must(t, err)
	must(t, ack.Wait(t.Context()))
	return func(commit bool) {
		t.Helper()
		_, err := b.EndTxn(t.Context(), from, commit)
		must(t, err)
		awaitIdle(t, b, id)
	}
}

func awaitIdle(t *testing.T, b *broker.Broker, id string) {
	t.Helper()
	poll(t, "the markers of "+id, func() bool {
		txn, _, err := b.DescribeTxn(t.Context(), id)
		must(t, err)
		return txn.Phase.Idle()
	})
}

func poll(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for " + what)
		}
	}
}

// forgetTxn does in b's name what it would do after a week.
func forgetTxn(t *testing.T, b *broker.Broker, cfg broker.Config, id string) {
	t.Helper()
	txn, _, err := b.DescribeTxn(t.Context(), id)
	must(t, err)
	log, err := metalog.Open(t.Context(), metalog.Config{DB: cfg.DB, Machine: state.NewMachine()})
	must(t, err)
	defer log.Close()
	from := catalog.Origin{Session: catalog.SessionID{Node: b.NodeID(), Epoch: cfg.Epoch}}
	must(t, log.Propose(t.Context(), state.Encode(from, state.ForgetTxn{ID: id, Updated: txn.Updated})))
}

func openDatabase(t *testing.T, dir string) *sqlite.DB {
	t.Helper()
	db, err := sqlite.Open(t.Context(), filepath.Join(dir, "meta.db"))
	must(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func storesOf(cfg broker.Config) broker.CheckConfig {
	return broker.CheckConfig{DB: cfg.DB, Bucket: cfg.Bucket, WAL: cfg.WAL}
}

// committedIn returns the values that a reader of committed records sees, without their padding.
func committedIn(t *testing.T, b *broker.Broker, name string) (values []string) {
	t.Helper()
	topic, err := b.Topic(t.Context(), name)
	must(t, err)
	p := firstPartition(t, b, topic)
	bounds, err := p.Bounds()
	if must(t, err); bounds.Stable != bounds.End {
		t.Fatalf("%s has a transaction open: %+v", name, bounds)
	}
	for next := bounds.Start; next < bounds.End; {
		var records storage.Records
		_, err := p.Read(t.Context(), next, storage.ReadLimit{MaxBytes: 1 << 20, AtLeastOne: true, Committed: true}, &records)
		must(t, err)
		hidden := records.Hidden()
		for b, err := range batch.All(records.Slices...) {
			if must(t, err); !hidden(b) {
				must(t, b.Each(func(r batch.Record) bool {
					values = append(values, strings.TrimRight(string(r.Value), "."))
					return true
				}))
			}
			next = b.NextOffset()
		}
		records.Release()
	}
	return values
}

func TestRestoreGoesBackToWhatTheBackupShowsAsFlushed(t *testing.T) {
	const flushBytes = 64 << 10
	live, backup := t.TempDir(), t.TempDir()
	cfg := brokertest.Config(t)
	cfg.DB, cfg.Epoch, cfg.Limits.FlushBytes = openDatabase(t, live), 1, flushBytes
	b, err := broker.Open(t.Context(), cfg)
	must(t, err)
	write := func(b *broker.Broker, name, value string) {
		topic, err := b.TopicOrCreate(t.Context(), name)
		must(t, err)
		ack, err := firstPartition(t, b, topic).AppendRecords(t.Context(), []batch.Record{{Value: []byte(value)}})
		must(t, err)
		must(t, ack.Wait(t.Context()))
	}
	padding := strings.Repeat(".", flushBytes)

	inTxns := createTopic(t, b, "txns", nil)
	writeTxn(t, b, "whole", inTxns, "committed")(true)
	writeTxn(t, b, "open", inTxns, "never ended")
	end := writeTxn(t, b, "cut", inTxns, "its marker is in the WAL")
	endForgotten := writeTxn(t, b, "forgotten", inTxns, "no transactional id has its producer")
	write(b, "plain", "flushed"+padding)
	poll(t, "the flush", func() bool {
		summary, _ := broker.Check(t.Context(), storesOf(cfg))
		return summary.Objects == 1
	})
	end(true)
	endForgotten(true)
	forgetTxn(t, b, cfg, "forgotten")
	write(b, "plain", "in the WAL")
	write(b, "trimmed", "in the WAL")
	trimmed, err := b.Topic(t.Context(), "trimmed")
	must(t, err)
	_, err = firstPartition(t, b, trimmed).Trim(t.Context(), 1)
	must(t, err)
	must(t, os.CopyFS(backup, os.DirFS(live)))

	write(b, "plain", "after the backup")
	must(t, b.Close(t.Context()))
	cfg.Epoch = 0
	newer := cfg
	storeSession(t, cfg, 2, map[string][]string{"later": {"a session later"}})

	cfg.DB = openDatabase(t, backup)
	if _, err := broker.Open(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), "older than the data") {
		t.Fatalf("a start before the restore got %v", err)
	}
	_, err = broker.Check(t.Context(), storesOf(cfg))
	wantIs(t, "the check before", err, broker.ErrMismatched)
	for _, want := range []int{3, 0} {
		done, err := broker.Restore(t.Context(), storesOf(cfg), false)
		if err != nil || done.AbortedTransactions != want || done.Changed != (want > 0) {
			t.Fatalf("got %+v, %v", done, err)
		}
	}
	if _, err := broker.Open(t.Context(), newer); err == nil {
		t.Fatal("the newer database was let back at the bucket")
	}

	b = brokertest.New(t, brokertest.WithConfig(func(c *broker.Config) { *c = cfg }))
	poll(t, "the markers", func() bool {
		bounds, err := firstPartition(t, b, inTxns).Bounds()
		return err == nil && bounds.Stable == bounds.End
	})
	for name, want := range map[string][]string{"txns": {"committed", "new"}, "plain": {"flushed", "new"}, "trimmed": {"new"}, "later": {"new"}} {
		if write(b, name, "new"); !slices.Equal(committedIn(t, b, name), want) {
			t.Errorf("%s holds %q, want %q", name, committedIn(t, b, name), want)
		}
	}
	_, err = broker.Check(t.Context(), storesOf(cfg))
	must(t, err)
}

func TestRestoreDeletesNothingWhileAnObjectIsMissing(t *testing.T) {
	live, backup := t.TempDir(), t.TempDir()
	cfg := brokertest.Config(t)
	cfg.DB = openDatabase(t, live)
	old := storeSession(t, cfg, 1, map[string][]string{"a": {"old"}})
	must(t, os.CopyFS(backup, os.DirFS(live)))
	newer := storeSession(t, cfg, 2, map[string][]string{"a": {"newer"}})
	must(t, cfg.Bucket.Delete(t.Context(), old))
	cfg.DB = openDatabase(t, backup)

	for _, despite := range []bool{false, true} {
		done, err := broker.Restore(t.Context(), storesOf(cfg), despite)
		kept := cfg.Bucket.ReadAt(t.Context(), newer, 0, make([]byte, 1)) == nil
		if done.Changed != despite || (err == nil) != despite || kept == despite {
			t.Fatalf("despite the damage (%t): got %+v, %v, and the newer object is kept: %t", despite, done, err, kept)
		}
	}
	expectFindings(t, cfg, broker.ErrDamaged, "missing objects/"+old, "a/0 0-1 false")
}

// One node is enough to go on with, and the commit that was waiting for the other's marker does not hang.
func TestRestoreOfACluster(t *testing.T) {
	flushAtOnce := brokertest.WithConfig(func(cfg *broker.Config) { cfg.Limits.FlushBytes = 1 })
	inCluster(t, 2, func(s *site) {
		index, p := s.ownedBy(2), s.producer(1, "t", true)
		p.write(index, "decided")
		time.Sleep(time.Second) // In the bubble, this waits for the flush.
		s.Kill(2)
		must(s.t, p.decide(true))
		s.Kill(1)

		done, err := broker.Restore(s.t.Context(), storesOf(s.Config(3)), false)
		if err != nil || done.AbortedTransactions != 1 {
			s.t.Fatalf("got %+v, %v", done, err)
		}
		b := s.Start(1)
		p.awaitMarkers()
		_, err = write(s.t.Context(), s.partition(b.NodeID(), index), "new")
		must(s.t, err)
		s.wantCommitted(1, index, 0, "new")
	}, flushAtOnce)
}

func TestRestoreRefusesARunningCluster(t *testing.T) {
	inCluster(t, 2, func(s *site) {
		t := s.t
		before := s.Node(1).AppliedIndex()
		_, err := broker.Restore(t.Context(), storesOf(s.Config(3)), false)
		if err == nil || !strings.Contains(err.Error(), "is running") || s.Node(1).AppliedIndex() != before {
			t.Fatalf("got %v, and the log went from row %d to %d", err, before, s.Node(1).AppliedIndex())
		}
	})
}
