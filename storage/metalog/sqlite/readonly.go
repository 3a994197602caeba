package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/picokafka/picokafka/storage/metalog"
)

const (
	readAttempts = 5
	readPause    = 20 * time.Millisecond
)

var (
	errReadOnly = errors.New("the database was opened only for reading")
	errChanged  = errors.New("a node started or stopped while it was being read")
)

// ReadOnly is a metalog.DB that changes no byte and leaves no file, whether or
// not a node has the database open. How SQLite can do that depends on whether it
// has a journal, which a node may make or remove at any time. So each call
// connects anew.
type ReadOnly struct{ name, path string }

// OpenReadOnly opens the database at path, which must exist.
func OpenReadOnly(ctx context.Context, path string) (*ReadOnly, error) {
	resolved, err := filepath.Abs(path)
	if err == nil {
		resolved, err = filepath.EvalSymlinks(resolved) // The journal is beside the real file.
	}
	r := &ReadOnly{name: path, path: resolved}
	if err == nil {
		err = r.read(ctx, func(*DB) error { return nil })
	}
	if err != nil {
		return nil, fmt.Errorf("metadata database %s: %w", path, err)
	}
	return r, nil
}

func (r *ReadOnly) read(ctx context.Context, call func(*DB) error) (err error) {
	for range readAttempts {
		if err = r.readOnce(ctx, call); err == nil || ctx.Err() != nil {
			break
		}
		time.Sleep(readPause)
	}
	return err
}

func (r *ReadOnly) readOnce(ctx context.Context, call func(*DB) error) error {
	before, err := os.Stat(r.path)
	if err != nil {
		return err
	}
	// A plain reader would create the journal and its index, or write to that index.
	journaled, options := hasBytes(r.path+"-wal"), "mode=ro&immutable=1"
	if journaled {
		if !hasBytes(r.path + "-shm") {
			return errors.New("it has a -wal file and no -shm file, which SQLite cannot read without making: copy that too, or start a node")
		}
		options = "mode=ro&readonly_shm=1&_pragma=busy_timeout(5000)"
	}
	db := &DB{name: r.name}
	if db.pool, err = sql.Open("sqlite", (&url.URL{Scheme: "file", Path: r.path, RawQuery: options}).String()); err != nil {
		return err
	}
	defer db.Close()
	db.pool.SetMaxOpenConns(1)
	err = db.transact(ctx, func(ctx context.Context, tx *sql.Tx) (err error) {
		db.identity, err = identify(ctx, tx)
		return err
	})
	if err == nil {
		err = call(db)
	}
	// An immutable file is read with no lock.
	if after, statErr := os.Stat(r.path); !journaled && (statErr != nil || hasBytes(r.path+"-wal") || !after.ModTime().Equal(before.ModTime())) {
		return errChanged
	}
	return err
}

func hasBytes(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Size() > 0
}

// String returns the path that OpenReadOnly was given.
func (r *ReadOnly) String() string { return r.name }

// Close has nothing to release.
func (r *ReadOnly) Close() error { return nil }

// Head implements metalog.DB.
func (r *ReadOnly) Head(ctx context.Context) (head metalog.Head, err error) {
	err = r.read(ctx, func(db *DB) (err error) {
		head, err = db.Head(ctx)
		return err
	})
	return head, err
}

// Rows implements metalog.DB.
func (r *ReadOnly) Rows(ctx context.Context, after uint64, maxBytes int) (rows []metalog.Row, err error) {
	err = r.read(ctx, func(db *DB) (err error) {
		rows, err = db.Rows(ctx, after, maxBytes)
		return err
	})
	return rows, err
}

// Chunk implements metalog.DB.
func (r *ReadOnly) Chunk(ctx context.Context, of metalog.Snapshot, n int) (data []byte, err error) {
	err = r.read(ctx, func(db *DB) (err error) {
		data, err = db.Chunk(ctx, of, n)
		return err
	})
	return data, err
}

// Append refuses.
func (r *ReadOnly) Append(context.Context, metalog.ID, []byte) error { return errReadOnly }

// PutChunk refuses.
func (r *ReadOnly) PutChunk(context.Context, metalog.Snapshot, int, []byte) error { return errReadOnly }

// CommitSnapshot refuses.
func (r *ReadOnly) CommitSnapshot(context.Context, metalog.Snapshot) error { return errReadOnly }
