//go:build realtools

package postgres_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/picokafka/picokafka/storage/codec"
	"github.com/picokafka/picokafka/storage/internal/pgtest"
	"github.com/picokafka/picokafka/storage/metalog"
	"github.com/picokafka/picokafka/storage/metalog/metalogtest"
	"github.com/picokafka/picokafka/storage/metalog/postgres"
)

var _ metalog.SharedDB = (*postgres.DB)(nil)

func TestMain(m *testing.M) { pgtest.Main(m) }

func open(t testing.TB, url string) *postgres.DB {
	t.Helper()
	db, err := postgres.Open(t.Context(), url)
	pgtest.Must(t, err)
	t.Cleanup(func() { pgtest.Must(t, db.Close()) })
	return db
}

// node never polls, so only a notification tells it of others' rows.
type node struct {
	*metalog.Log
	ledger *metalogtest.Ledger
}

func startNode(t *testing.T, url string) node {
	t.Helper()
	ledger := new(metalogtest.Ledger)
	log, err := metalog.Open(t.Context(), metalog.Config{
		DB: open(t, url), Machine: ledger, Logger: slog.New(slog.DiscardHandler), PollInterval: time.Hour, MaxRetryPause: 20 * time.Millisecond,
	})
	pgtest.Must(t, err)
	t.Cleanup(func() { _ = log.Close() }) // A test may have stopped it on purpose.
	return node{log, ledger}
}

func (n node) await(t *testing.T, want ...string) {
	t.Helper()
	pgtest.Await(t, fmt.Sprint(want), func() bool { return len(n.ledger.Commands()) >= len(want) })
	if got := n.ledger.Commands(); !slices.Equal(got, want) {
		t.Fatalf("applied %q, want %q", got, want)
	}
}

func TestContract(t *testing.T) {
	metalogtest.Run(t, func(t *testing.T) metalog.DB { return open(t, pgtest.Database(t)) })
}

func TestLargestCommand(t *testing.T) {
	db, data := open(t, pgtest.Database(t)), bytes.Repeat([]byte("01234567"), metalog.MaxCommandBytes/8)
	pgtest.Must(t, db.Append(t.Context(), metalog.NewID(), data))
	if rows, err := db.Rows(t.Context(), 0, 1); err != nil || len(rows) != 1 || !bytes.Equal(rows[0].Data, data) {
		t.Fatalf("read %d rows with %v", len(rows), err)
	}
}

func TestNodesCreateTheSchemaAtOnce(t *testing.T) {
	for range 3 {
		url := pgtest.Database(t)
		heads, errs := make([]metalog.Head, 8), make([]error, 8)
		var nodes sync.WaitGroup
		for i := range heads {
			nodes.Go(func() {
				var db *postgres.DB
				if db, errs[i] = postgres.Open(t.Context(), url); errs[i] == nil {
					heads[i], errs[i] = db.Head(t.Context())
					_ = db.Close()
				}
			})
		}
		nodes.Wait()
		if err := errors.Join(errs...); err != nil || len(slices.Compact(heads)) != 1 {
			t.Fatalf("the nodes saw %v with %v", heads, err)
		}
	}
}

func TestSchemasKeepClustersApart(t *testing.T) {
	url := pgtest.Database(t)
	pgtest.Exec(t, pgtest.Connect(t, url), "CREATE SCHEMA other")
	if startNode(t, url).Identity() == startNode(t, url+"&search_path=other").Identity() {
		t.Fatal("two schemas have one identity")
	}
}

func TestOpenSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	stopped := pgtest.Start(t, "fsync=off")
	unsafe := stopped.Database(t)
	refused := func(url, want string) {
		t.Helper()
		parsed := pgtest.Parse(t, url)
		password, _ := parsed.User.Password()
		_, err := postgres.Open(t.Context(), url)
		text := fmt.Sprint(err)
		if !strings.Contains(text, want) || !strings.Contains(text, parsed.Host+parsed.Path) ||
			strings.Contains(text, password) || strings.Contains(text, "s3cret") || strings.Contains(text, "\n") {
			t.Errorf("got %q, want %q", text, want)
		}
	}
	refused(unsafe, "fsync=off")
	refused(unsafe+"&password=s3cret", "password authentication failed")
	refused(pgtest.Database(t)+"&search_path=none", "no schema has been selected")
	taken := pgtest.Database(t)
	pgtest.Exec(t, pgtest.Connect(t, taken), "CREATE TABLE pico_log ()")
	refused(taken, `"pico_log" already exists`)
	pgtest.Must(t, stopped.Stop(t.Context()))
	refused(unsafe, "connection refused")
}

func TestTamperingStopsTheNode(t *testing.T) {
	setFormat := func(version byte) string {
		id := metalog.NewID()
		return fmt.Sprintf(`UPDATE pico_format SET sealed = '\x%x'`, codec.Seal(version, id[:]))
	}
	for statement, want := range map[string]error{
		setFormat(2):                                         codec.ErrVersion,
		setFormat(1):                                         metalog.ErrDiverged,
		"UPDATE pico_format SET sealed = 'x'":                codec.ErrCorrupt,
		"DELETE FROM pico_head":                              codec.ErrCorrupt,
		"UPDATE pico_head SET idx = 0":                       codec.ErrCorrupt,
		"UPDATE pico_snapshot SET idx = -1":                  codec.ErrCorrupt,
		"DROP TABLE pico_log":                                codec.ErrCorrupt,
		"DELETE FROM pico_log; UPDATE pico_head SET idx = 0": metalog.ErrDiverged,
	} {
		url := pgtest.Database(t)
		n := startNode(t, url)
		pgtest.Must(t, n.Propose(t.Context(), []byte("a")))
		pgtest.Exec(t, pgtest.Connect(t, url), statement)
		if err := n.CatchUp(t.Context()); !errors.Is(err, want) {
			t.Errorf("after %s: got %v, want %v", statement, err, want)
		}
	}
}

func TestNewerSchemaIsRefused(t *testing.T) {
	url := pgtest.Database(t)
	pgtest.Exec(t, pgtest.Connect(t, url), fmt.Sprintf(`CREATE TABLE pico_format AS SELECT '\x%x'::bytea AS sealed`, codec.Seal(2, nil)))
	if _, err := postgres.Open(t.Context(), url); !errors.Is(err, codec.ErrVersion) {
		t.Fatalf("got %v", err)
	}
}

func TestLostAndLateAppendsApplyOnce(t *testing.T) {
	proxy := pgtest.NewProxy(t, pgtest.Database(t))
	n := startNode(t, proxy.URL)
	proxy.LoseReply("reply lost")
	pgtest.Must(t, n.Propose(t.Context(), []byte("reply lost")))
	deliver := proxy.Delay(t, "sent late")
	pgtest.Must(t, n.Propose(t.Context(), []byte("sent late")))
	deliver()
	pgtest.Must(t, n.Propose(t.Context(), []byte("last")))
	n.await(t, "reply lost", "sent late", "last")
}

func TestPausedNodeLosesTheHead(t *testing.T) {
	t.Parallel()
	url := pgtest.Database(t)
	proxy := pgtest.NewProxy(t, url)
	proxy.Stall("paused")
	if err := open(t, proxy.URL).Append(t.Context(), metalog.NewID(), []byte("paused")); err == nil {
		t.Fatal("the append was not stalled")
	}
	pgtest.AwaitTrue(t, pgtest.Connect(t, url), `SELECT xmax <> '0' FROM pico_head`)
	db := open(t, url)
	pgtest.Must(t, db.Append(t.Context(), metalog.NewID(), []byte("running")))
	if rows, err := db.Rows(t.Context(), 0, 100); err != nil || len(rows) != 1 || rows[0].Index != 1 || string(rows[0].Data) != "running" {
		t.Fatalf("read %v with %v", rows, err)
	}
}

func TestNodesRideOutOutages(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t, "synchronous_commit=off", "wal_writer_delay=10s")
	url := server.Database(t)
	writer, follower := startNode(t, url), startNode(t, url)
	var want []string
	for name, outage := range server.Outages() {
		want = append(want, "before "+name, "during "+name)
		pgtest.Must(t, writer.Propose(t.Context(), []byte("before "+name)))
		pgtest.Must(t, outage(t.Context()))
		if err := follower.CatchUp(t.Context()); !errors.Is(err, metalog.ErrUnavailable) {
			t.Fatalf("catching up during a %s: %v", name, err)
		}
		proposed := make(chan error, 1)
		go func() { proposed <- writer.Propose(t.Context(), []byte("during "+name)) }()
		pgtest.Must(t, server.Start(t.Context()))
		pgtest.Must(t, <-proposed)
		follower.await(t, want...)
	}
	startNode(t, url).await(t, want...)
}

func TestUnreplicatedAppendIsNotReadBack(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	url := server.Database(t)
	db := open(t, url)
	server.SetStandbys(t, "absent")
	admin := pgtest.Connect(t, url)
	waitsForStandby := func(name string, call func() error) {
		result := make(chan error, 1)
		go func() { result <- call() }()
		pgtest.CancelStandbyWait(t, admin)
		if err := <-result; err == nil {
			t.Fatalf("the %s succeeded without the standby", name)
		}
	}
	waitsForStandby("append", func() error { return db.Append(t.Context(), metalog.NewID(), []byte("a")) })
	waitsForStandby("read", func() error { _, err := db.Head(t.Context()); return err })
	server.SetStandbys(t, "")
	if head, err := db.Head(t.Context()); err != nil || head.Last.Index != 1 {
		t.Fatalf("the head is %v with %v", head, err)
	}
}

func BenchmarkAppend(b *testing.B) {
	db, data := open(b, pgtest.Database(b)), make([]byte, 200)
	b.ReportAllocs()
	for b.Loop() {
		pgtest.Must(b, db.Append(b.Context(), metalog.NewID(), data))
	}
}

func TestHeartbeats(t *testing.T) {
	url := pgtest.Database(t)
	a, b := open(t, url), open(t, url)
	old := metalog.Heartbeat{Node: 2, Epoch: 5, Count: 9, Timeout: time.Second}
	latest := metalog.Heartbeat{Node: 2, Epoch: 6, Count: 2, Timeout: 4 * time.Second, Stalled: true, Applied: 1 << 40}
	for _, beat := range []metalog.Heartbeat{old, {Node: 2, Epoch: 6, Count: 1}, latest} {
		_, _, err := b.Beat(t.Context(), beat)
		pgtest.Must(t, err)
	}
	for count := range int64(2) {
		others, now, err := a.Beat(t.Context(), metalog.Heartbeat{Node: 1, Epoch: 5, Count: count})
		pgtest.Must(t, err)
		if len(others) != 2 || !slices.Contains(others, old) || !slices.Contains(others, latest) || time.Since(now).Abs() > time.Hour {
			t.Fatalf("got %+v at %v", others, now)
		}
	}
	if head, err := a.Head(t.Context()); err != nil || head.Last.Index != 0 {
		t.Errorf("heartbeats reached the log: %+v, %v", head, err)
	}
}
