// Package sqlite keeps a metadata log in a SQLite database.
//
// Invariants:
//   - One process at a time has the database, by a lock on the file PATH.lock.
//     Nobody else appends, so a Log never polls it.
//   - A write is synced before it returns or can be read: the journal is a WAL
//     and synchronous is FULL.
//   - A file that is not a metadata database of a known version is refused
//     before anything is written to it.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"sync"

	driver "modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/picokafka/picokafka/storage/codec"
	"github.com/picokafka/picokafka/storage/metalog"
)

// pragmas are in the data source name, so that a reopened connection has them too.
var pragmas = url.Values{"_pragma": {
	"synchronous(FULL)",
	"fullfsync(ON)",                // On macOS a plain fsync stops at the drive's cache.
	"busy_timeout(5000)",           // Milliseconds. An operator's backup may hold a lock.
	"journal_size_limit(16777216)", // Shrink the WAL again after a large row.
}}

// DB is a metalog.DB.
type DB struct {
	name     string
	pool     *sql.DB  // Of one connection, so calls take turns.
	lock     *os.File // Nil in memory.
	identity metalog.ID

	preparing sync.Mutex
	prepared  map[string]*sql.Stmt // They close with the pool.
}

// Open opens the database at path, creating it and its directories if need be.
func Open(ctx context.Context, path string) (*DB, error) {
	db := &DB{name: path}
	return db.opened(db.openFile(ctx))
}

// OpenMemory opens an empty database that lasts until Close.
func OpenMemory(ctx context.Context) (*DB, error) {
	db := &DB{name: ":memory:"}
	return db.opened(db.connect(ctx, ":memory:"))
}

func (db *DB) opened(err error) (*DB, error) {
	if err != nil {
		_ = db.Close() // The failure to open is the one to report.
		return nil, fmt.Errorf("metadata database %s: %w", db, err)
	}
	return db, nil
}

func (db *DB) openFile(ctx context.Context) error {
	path, err := createFile(db.name)
	if err != nil {
		return err
	}
	if db.lock, err = lockFile(path + ".lock"); err != nil {
		return err
	}
	source := url.URL{Scheme: "file", Path: path, RawQuery: pragmas.Encode()}
	if err := db.connect(ctx, source.String()); err != nil {
		return err
	}
	// A killed process may have left a commit that is written but not synced.
	// The checkpoint syncs it before anyone acts on it.
	return db.use(ctx, func(ctx context.Context) error {
		_, err := db.pool.ExecContext(ctx, `PRAGMA journal_mode = WAL; PRAGMA wal_checkpoint(TRUNCATE)`)
		return err
	})
}

func (db *DB) connect(ctx context.Context, source string) (err error) {
	if db.pool, err = sql.Open("sqlite", source); err != nil {
		return err
	}
	db.pool.SetMaxOpenConns(1)
	return db.transact(ctx, func(ctx context.Context, tx *sql.Tx) (err error) {
		db.identity, err = prepareSchema(ctx, tx)
		return err
	})
}

// String returns the path that Open was given.
func (db *DB) String() string { return db.name }

// Close closes the database and releases its lock.
func (db *DB) Close() error {
	var err error
	if db.pool != nil {
		err = db.pool.Close()
	}
	if db.lock != nil {
		_ = db.lock.Close() // Nothing was written to it.
	}
	return err
}

// use runs statements to their end even if ctx ends meanwhile. They are local
// and short, and an interrupted connection is discarded, which would take an
// in-memory database with it.
func (db *DB) use(ctx context.Context, statements func(context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	err := statements(context.WithoutCancel(ctx))
	if failure, ok := errors.AsType[*driver.Error](err); ok {
		const primaryCode = 0xff
		if code := failure.Code() & primaryCode; code == sqlite3.SQLITE_CORRUPT || code == sqlite3.SQLITE_NOTADB {
			return damaged(err)
		}
	}
	return err
}

func (db *DB) transact(ctx context.Context, statements func(context.Context, *sql.Tx) error) error {
	return db.use(ctx, func(ctx context.Context) error {
		tx, err := db.pool.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		if err := statements(ctx, tx); err != nil {
			_ = tx.Rollback() // SQLite may have rolled back already.
			return err
		}
		return tx.Commit()
	})
}

func damaged(err error) error { return fmt.Errorf("%w: %w", codec.ErrCorrupt, err) }
