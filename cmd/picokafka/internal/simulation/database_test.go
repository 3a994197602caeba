package simulation

import (
	"context"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/picokafka/picokafka/storage/metalog"
	"github.com/picokafka/picokafka/storage/metalog/metalogtest"
)

func TestTheSimulatedDatabaseKeepsTheContract(t *testing.T) {
	metalogtest.Run(t, func(*testing.T) metalog.DB { return newDatabase() })
}

// database is a metalog.DB in memory, which never fails.
type database struct {
	mu       sync.Mutex
	head     metalog.Head
	rows     []metalog.Row
	chunks   map[chunkKey][]byte
	beats    map[[2]int64]metalog.Heartbeat
	appended chan struct{} // Closed and replaced at each append.
}

type chunkKey struct {
	index  uint64
	id     metalog.ID
	number int
}

func newDatabase() *database {
	identity := metalog.NewID()
	return &database{
		head:   metalog.Head{Identity: identity, Last: metalog.Position{ID: identity}},
		chunks: map[chunkKey][]byte{}, beats: map[[2]int64]metalog.Heartbeat{}, appended: make(chan struct{}),
	}
}

func (db *database) String() string { return "simulated" }

func (db *database) Head(context.Context) (metalog.Head, error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.head, nil
}

func (db *database) Append(_ context.Context, id metalog.ID, data []byte) error {
	db.mu.Lock()
	defer db.mu.Unlock()
	row := metalog.Row{Position: metalog.Position{Index: db.head.Last.Index + 1, ID: id}, Previous: db.head.Last.ID, Data: slices.Clone(data)}
	db.rows, db.head.Last = append(db.rows, row), row.Position
	close(db.appended)
	db.appended = make(chan struct{})
	return nil
}

func (db *database) Rows(_ context.Context, after uint64, maxBytes int) (page []metalog.Row, _ error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	for _, row := range db.rows {
		if row.Index > after && (maxBytes > 0 || len(page) == 0) {
			page, maxBytes = append(page, row), maxBytes-len(row.Data)
		}
	}
	return page, nil
}

func (db *database) PutChunk(_ context.Context, of metalog.Snapshot, n int, data []byte) error {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.chunks[chunkKey{of.Index, of.ID, n}] = slices.Clone(data)
	return nil
}

func (db *database) Chunk(_ context.Context, of metalog.Snapshot, n int) ([]byte, error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.chunks[chunkKey{of.Index, of.ID, n}], nil
}

func (db *database) CommitSnapshot(_ context.Context, s metalog.Snapshot) error {
	db.mu.Lock()
	defer db.mu.Unlock()
	if last := db.head.Snapshot; last.Index < s.Index && s.Index <= db.head.Last.Index {
		db.rows, db.head.Snapshot = slices.DeleteFunc(db.rows, func(r metalog.Row) bool { return r.Index <= last.Index }), s
	}
	maps.DeleteFunc(db.chunks, func(key chunkKey, _ []byte) bool {
		return key.index <= db.head.Snapshot.Index && key.id != db.head.Snapshot.ID
	})
	return nil
}

func (db *database) beat(own metalog.Heartbeat) (others []metalog.Heartbeat) {
	db.mu.Lock()
	defer db.mu.Unlock()
	key := [2]int64{int64(own.Node), own.Epoch}
	delete(db.beats, key)
	others = slices.Collect(maps.Values(db.beats))
	db.beats[key] = own
	return others
}

func (db *database) nextAppend() <-chan struct{} {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.appended
}

// remoteDatabase is the database as one process reaches it. Like SQLite, it is not shared.
type remoteDatabase struct {
	*database
	p *process
}

func (r remoteDatabase) Head(ctx context.Context) (metalog.Head, error) {
	return call(ctx, r.p, r.p.node.toDatabase, func() (metalog.Head, error) { return r.database.Head(ctx) })
}

func (r remoteDatabase) Rows(ctx context.Context, after uint64, maxBytes int) ([]metalog.Row, error) {
	return call(ctx, r.p, r.p.node.toDatabase, func() ([]metalog.Row, error) { return r.database.Rows(ctx, after, maxBytes) })
}

func (r remoteDatabase) Chunk(ctx context.Context, of metalog.Snapshot, n int) ([]byte, error) {
	r.p.world.history.count(snapshotRead)
	return call(ctx, r.p, r.p.node.toDatabase, func() ([]byte, error) { return r.database.Chunk(ctx, of, n) })
}

func (r remoteDatabase) Append(ctx context.Context, id metalog.ID, data []byte) error {
	data = slices.Clone(data)
	return change(ctx, r.p, r.p.node.toDatabase, func() error { return r.database.Append(ctx, id, data) })
}

func (r remoteDatabase) PutChunk(ctx context.Context, of metalog.Snapshot, n int, data []byte) error {
	data = slices.Clone(data)
	return change(ctx, r.p, r.p.node.toDatabase, func() error { return r.database.PutChunk(ctx, of, n, data) })
}

func (r remoteDatabase) CommitSnapshot(ctx context.Context, s metalog.Snapshot) error {
	return change(ctx, r.p, r.p.node.toDatabase, func() error { return r.database.CommitSnapshot(ctx, s) })
}

// sharedDatabase adds what Postgres has.
type sharedDatabase struct{ remoteDatabase }

func (s sharedDatabase) Listen(ctx context.Context, changed func()) error {
	for next := s.nextAppend(); ; {
		select {
		case <-next:
		case <-ctx.Done():
			return ctx.Err()
		}
		next = s.nextAppend()
		if t := s.p.node.toDatabase.nextTrip(); t.breaks {
			return errInjected
		} else if !t.lost && sleep(ctx, t.delay) {
			changed()
		}
	}
}

func (s sharedDatabase) Beat(ctx context.Context, own metalog.Heartbeat) ([]metalog.Heartbeat, time.Time, error) {
	type answer struct {
		others []metalog.Heartbeat
		now    time.Time
	}
	got, err := call(ctx, s.p, s.p.node.toDatabase, func() (answer, error) { return answer{s.beat(own), time.Now()}, nil })
	return got.others, got.now, err
}
