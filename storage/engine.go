package storage

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
	"github.com/picokafka/picokafka/storage/internal/blockcache"
	"github.com/picokafka/picokafka/storage/objstore"
	"github.com/picokafka/picokafka/storage/vfs"
	"github.com/picokafka/picokafka/storage/wal"
)

const (
	firstRetryDelay = 10 * time.Millisecond
	maxRetryDelay   = time.Second
)

// Engine is one session's storage. It is safe for concurrent use.
type Engine struct {
	id     wal.Identity
	meta   Metadata
	bucket objstore.Store
	wals   wal.Store
	limits Limits
	logger *slog.Logger

	log      wal.Log
	journal  *journal
	tail     *tailCache
	blocks   *blockcache.Cache
	streams  streamTable
	watchers watchTable
	turns    turns
	seeding  *semaphore.Weighted // Of bytes that forks copy.

	counters     counters
	objectSerial atomic.Uint64
	cannotAdopt  atomic.Bool
	frozen       atomic.Pointer[freeze]
	bucketOutage outage
	marked       *progress // What the session's mark says, once it has one.

	ctx        context.Context // Ends with the reason that the engine stopped.
	stop       context.CancelCauseFunc
	workers    sync.WaitGroup
	stopChores func()
}

// Open starts a session. It fences the node's earlier ones, and returns once
// all that they acknowledged is in data objects.
func Open(ctx context.Context, cfg Config) (*Engine, error) {
	if err := cfg.Limits.Check(); err != nil {
		return nil, err
	}
	e := &Engine{id: cfg.Identity, meta: cfg.Metadata, bucket: cfg.Bucket, wals: cfg.WAL, limits: cfg.Limits.withDefaults(), logger: cfg.Logger}
	e.ctx, e.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	e.counters.opened = time.Now()
	e.seeding = semaphore.NewWeighted(e.limits.UpkeepBytes)
	e.tail = newTailCache(e.limits.TailCacheBytes, &e.streams)
	e.journal = newJournal(e.tail.pool, cfg.WAL.Tuning(), e.limits)
	e.blocks = blockcache.New(e.limits.BlockCacheBytes, e.tail.spare, e.fetchBlocks)
	if err := e.startSession(ctx); err != nil {
		return nil, errors.Join(err, e.release())
	}
	e.workers.Go(e.runWriters)
	e.workers.Go(e.runFlusher)
	e.stopChores = e.startChores()
	return e, nil
}

// Done is closed when the engine has stopped.
func (e *Engine) Done() <-chan struct{} { return e.ctx.Done() }

// Err is the fault that stopped the engine, if one did. The process should
// exit: the next session recovers all that was acknowledged.
func (e *Engine) Err() error {
	if err := context.Cause(e.ctx); !errors.Is(err, errStopping) {
		return err
	}
	return nil
}

// Close flushes the WAL, retires the session and frees the caches. If ctx ends
// first, the rest of the WAL is left for the next session.
func (e *Engine) Close(ctx context.Context) error {
	e.stopChores() // To them, the session's retirement would look like a fence.
	err := e.retire(ctx)
	if closeErr := e.release(); err != nil || closeErr != nil {
		return errors.Join(err, closeErr)
	}
	return e.removeSpentLogs(ctx, e.id.Session)
}

func (e *Engine) retire(ctx context.Context) error {
	select {
	case <-e.journal.close():
	case <-e.ctx.Done():
		return context.Cause(e.ctx)
	case <-ctx.Done():
		return fmt.Errorf("the WAL was not flushed in time, and is left for the next start: %w", ctx.Err())
	}
	if err := e.updateMark(ctx); isFatal(err) {
		return err // Any other failure only leaves the mark behind, as a crash would.
	}
	return e.commitRetire(ctx, e.id.Session)
}

func (e *Engine) release() error {
	e.stop(errStopping)
	e.workers.Wait()
	e.tail.drop(e.journal.takeUnflushed())
	e.blocks.Close()
	if e.log == nil {
		return nil
	}
	return e.log.Close()
}

// isFatal reports whether trying again could do no good, or could do harm.
func isFatal(err error) bool {
	for _, fatal := range []error{vfs.ErrSync, wal.ErrFenced, catalog.ErrFenced, catalog.ErrStale, codec.ErrCorrupt, codec.ErrVersion} {
		if errors.Is(err, fatal) {
			return true
		}
	}
	return false
}

// retry repeats op until it succeeds, fails fatally or ctx ends.
func (e *Engine) retry(ctx context.Context, what string, op func() error) error {
	for delay := firstRetryDelay; ; delay = min(2*delay, maxRetryDelay) {
		err := op()
		if err == nil {
			return nil
		}
		if isFatal(err) || ctx.Err() != nil {
			return fmt.Errorf("%s: %w", what, err)
		}
		e.counters.retries.Add(1)
		e.logger.Warn("storage failed and will be retried", "while", what, "err", err)
		if sleep(ctx, delay) != nil {
			return fmt.Errorf("%s: %w", what, err)
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// commit proposes cmd until the catalog shows it applied. That test, rather
// than the reply, decides: an attempt whose reply was lost may have landed,
// and then the next is rejected as stale.
func (e *Engine) commit(ctx context.Context, cmd catalog.Command, applied func(*catalog.Catalog) bool) error {
	return e.retry(ctx, "committing metadata", func() error {
		if err := e.meta.Propose(ctx, cmd); err != nil && !applied(e.meta.Catalog()) {
			return err
		}
		return nil
	})
}

func (e *Engine) commitRetire(ctx context.Context, id catalog.SessionID) error {
	session, _ := e.meta.Catalog().Session(id)
	return e.commit(ctx, catalog.Retire{Session: id, Position: session.Position}, func(view *catalog.Catalog) bool {
		session, _ := view.Session(id)
		return session.State == catalog.Retired
	})
}

// owned looks up a stream that this node writes.
func (e *Engine) owned(view *catalog.Catalog, id catalog.StreamID) (catalog.Stream, error) {
	// A successor may have appended, so this session no longer knows where streams end.
	if err := view.CheckLive(e.id.Session); err != nil {
		return catalog.Stream{}, unavailable(err)
	}
	stored, ok := view.Stream(id)
	switch {
	case !ok:
		return stored, ErrNoStream
	case stored.Owner != e.id.Session.Node:
		return stored, ErrNotOwner
	}
	return stored, nil
}

func unavailable(err error) error { return fmt.Errorf("%w: %w", ErrUnavailable, err) }
