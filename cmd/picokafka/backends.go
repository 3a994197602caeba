package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/picokafka/picokafka/storage/metalog"
	"github.com/picokafka/picokafka/storage/metalog/postgres"
	"github.com/picokafka/picokafka/storage/metalog/sqlite"
	"github.com/picokafka/picokafka/storage/objstore"
	"github.com/picokafka/picokafka/storage/objstore/s3store"
	"github.com/picokafka/picokafka/storage/vfs"
	"github.com/picokafka/picokafka/storage/wal"
)

const memoryDatabase = "sqlite::memory:"

// opener connects to a back end whose flag has been checked.
type opener[T any] func(ctx context.Context) (T, error)

// backends is where the flags say that data goes. Planning opens nothing.
type backends struct {
	logger       *slog.Logger
	disk, memory vfs.FS
	// prefix is set for a database that starts empty, which must not meet what
	// an earlier one left in the bucket.
	prefix string
	// readOnly, if it is set before anything is opened, keeps that from writing or creating.
	readOnly bool
	// observeS3, if it is set before a bucket is opened, is told of its requests.
	observeS3 func(s3store.Request)

	db      opener[metalog.DB]
	bucket  opener[objstore.Store]
	wal     opener[wal.Store]
	schemas opener[objstore.Store]
	warn    func() // Logs, once the node has started, what is unsafe about them.
	closers []func() error
}

func planBackends(f *serveFlags, disk vfs.FS, logger *slog.Logger) (*backends, error) {
	b := &backends{logger: logger, disk: disk, memory: vfs.NewMem(), warn: func() {}}
	if f.MetaURL == memoryDatabase {
		b.prefix = "ephemeral-" + strings.ToLower(rand.Text())
	}
	var err error
	if b.db, err = b.planDatabase(f.MetaURL); err != nil {
		return nil, err
	}
	if b.schemas, err = b.planSchemaBucket(f.SchemaRegistry); err != nil {
		return nil, err
	}
	data, err := b.planBucket(f.Storage, f.WAL == "")
	if err != nil {
		return nil, fmt.Errorf("--storage: %w", err)
	}
	b.bucket, b.wal = data.store, data.wal
	switch {
	case f.WAL == "":
	case isPostgresURL(f.WAL):
		b.wal, err = b.planPostgresWAL(f.WAL)
	default:
		data, err = b.planBucket(f.WAL, true)
		b.wal = data.wal
	}
	if err != nil {
		return nil, fmt.Errorf("--wal: %w", err)
	}
	return b, nil
}

func isPostgresURL(text string) bool {
	return strings.HasPrefix(text, "postgres://") || strings.HasPrefix(text, "postgresql://")
}

func (b *backends) planDatabase(url string) (opener[metalog.DB], error) {
	path, isSQLite := strings.CutPrefix(url, "sqlite:")
	if path = strings.TrimPrefix(path, "//"); !isPostgresURL(url) && (!isSQLite || path == "") {
		return nil, errors.New("--meta-url must be one of sqlite:PATH, sqlite::memory: and postgres://USER@HOST/DATABASE")
	}
	return func(ctx context.Context) (_ metalog.DB, err error) {
		var db interface {
			metalog.DB
			Close() error
		}
		switch {
		case url == memoryDatabase:
			db, err = sqlite.OpenMemory(ctx)
		case isSQLite && b.readOnly:
			db, err = sqlite.OpenReadOnly(ctx, path)
		case b.readOnly:
			db, err = postgres.OpenExisting(ctx, url)
		case isSQLite:
			db, err = sqlite.Open(ctx, path)
		default:
			db, err = postgres.Open(ctx, url)
		}
		if err != nil {
			return nil, fmt.Errorf("--meta-url: %w", err)
		}
		b.closers = append(b.closers, db.Close)
		return db, nil
	}, nil
}

func (b *backends) close() (err error) {
	for _, closeOne := range slices.Backward(b.closers) {
		err = cmp.Or(err, closeOne())
	}
	return err
}
