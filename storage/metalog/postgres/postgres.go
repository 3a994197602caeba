// Package postgres keeps a metadata log in a PostgreSQL database, which any
// number of nodes may share.
//
// Invariants:
//   - An append holds the head row until it has committed, so rows appear in
//     order and with no gap. A node that stalls while holding it is cut off.
//   - A write is durable before it returns: synchronous_commit is on, and a
//     standby or a server with fsync=off is refused.
//   - A node reads past a write of its own that failed only once a later commit
//     has reached the synchronous standby, if there is one.
//   - The tables are made in one transaction, by whichever node is first.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

	"github.com/picokafka/picokafka/storage/codec"
	"github.com/picokafka/picokafka/storage/internal/pgconnect"
)

const (
	// maxConns is one each for appending, following and snapshots. Listen makes its own.
	maxConns = 3
	// maxBeatConns leaves room beside attempts to connect that hang. One is in use.
	maxBeatConns = 3
)

// DB is a metalog.SharedDB.
type DB struct {
	pool, beats *pgconnect.Pool
	// failed counts the writes that returned an error, and settled is how many
	// of them a later commit is known to cover.
	failed, settled atomic.Uint64
}

// Open connects to the database at url, a libpq connection URL, and creates
// the tables if need be.
func Open(ctx context.Context, url string) (*DB, error) { return open(ctx, url, (*DB).prepareSchema) }

// OpenExisting is Open, but creates nothing. A caller that only reads needs no right but SELECT.
func OpenExisting(ctx context.Context, url string) (*DB, error) {
	return open(ctx, url, func(db *DB, ctx context.Context) error {
		err := db.checkFormat(ctx)
		if pgconnect.HasCode(err, pgconnect.UndefinedTable) {
			return errors.New("it has no picokafka tables")
		}
		return err
	})
}

func open(ctx context.Context, url string, prepare func(*DB, context.Context) error) (*DB, error) {
	pool, err := pgconnect.New(url, pgconnect.Options{MaxConns: maxConns, SynchronousCommit: "on"})
	db := &DB{pool: pool}
	if err == nil {
		db.beats, err = pgconnect.New(url, pgconnect.Options{MaxConns: maxBeatConns, SynchronousCommit: "off"})
	}
	if err != nil {
		return nil, fmt.Errorf("metadata database: %w", err)
	}
	if err := prepare(db, ctx); err != nil {
		_ = db.Close()
		return nil, fmt.Errorf("metadata database %s: %w", db, err)
	}
	return db, nil
}

// String returns the database's hosts and name.
func (db *DB) String() string { return db.pool.String() }

// Close waits for the calls under way, and disconnects. Listen ends with its context.
func (db *DB) Close() error {
	db.pool.Close()
	db.beats.Close()
	return nil
}

// Listen implements metalog.SharedDB.
func (db *DB) Listen(ctx context.Context, changed func()) error {
	return db.pool.Listen(ctx, channel, changed)
}

func (db *DB) write(ctx context.Context, write pgconnect.Write, call pgconnect.Call) error {
	err := db.pool.Write(ctx, write, call)
	if err != nil && !pgconnect.HasCode(err, pgconnect.LockNotAvailable) {
		db.failed.Add(1)
	}
	return classify(err)
}

func (db *DB) read(ctx context.Context, call pgconnect.Call) error {
	if err := db.pool.Use(ctx, call); err != nil {
		return classify(err)
	}
	// A commit that was cut short while it waited for the standby is visible all
	// the same. Locking a row is the least write that waits for it again.
	if failed := db.failed.Load(); db.settled.Load() < failed {
		if err := db.pool.Use(ctx, pgconnect.Script(`SELECT FROM pico_format FOR KEY SHARE`)); err != nil {
			return classify(err)
		}
		db.settled.Store(failed)
	}
	return nil
}

// classify marks the errors that no retry will mend.
func classify(err error) error {
	_, unreadable := errors.AsType[pgx.ScanArgError](err)
	if unreadable || errors.Is(err, errNoHead) || pgconnect.HasCode(err, pgconnect.UndefinedTable) {
		return fmt.Errorf("%w: %w", codec.ErrCorrupt, err)
	}
	return err
}
