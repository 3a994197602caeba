// Package metalog orders opaque commands in a SQL database and applies them to
// an in-memory Machine. Any number of Logs may share one database.
//
// Invariants:
//   - Every Log applies the same commands in the same order, each at most once.
//     A writer has one row in flight and retries it until it is resolved; the
//     copies that retries leave behind are skipped by writer and serial.
//   - A command is applied only after it is read back from the database, and
//     is published before its proposer or a CatchUp caller is released.
//   - A proposal that may have been stored is never reported as failed.
//   - Each row names its predecessor. A broken chain, a head that went back,
//     damage or an unknown format stops the Log for good.
//   - Rows are deleted only below a complete snapshot.
//   - Queued commands stay within Config.MaxQueuedBytes.
//
// Three goroutines do the work: one commits rows (propose.go), one reads and
// applies them (follow.go), and at times one writes a snapshot (snapshot.go).
// The stored formats are in format.go.
package metalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picokafka/picokafka/storage/codec"
)

// MaxCommandBytes is the size of the largest command that Propose accepts.
const MaxCommandBytes = 64 << 20

const (
	defaultMaxQueuedBytes     = 2 * MaxCommandBytes
	defaultSnapshotFloorBytes = 4 << 20
	defaultPollInterval       = time.Second
	defaultMaxRetryPause      = time.Second

	firstRetryPause = 5 * time.Millisecond
)

var (
	// ErrUnknownOutcome reports a command that may have been applied, or may yet be.
	ErrUnknownOutcome = errors.New("the outcome of a metadata write is unknown")
	// ErrUnavailable reports a command that will never be applied, or a failed
	// catch-up. The caller may retry.
	ErrUnavailable = errors.New("metadata is unavailable")
	// ErrTooLarge reports a command over MaxCommandBytes.
	ErrTooLarge = errors.New("metadata command is too large")
	// ErrDiverged stops a Log whose database no longer holds the history it applied.
	ErrDiverged = errors.New("the database was restored or replaced under a running node")
	// ErrClosed is the Err of a Log that Close stopped.
	ErrClosed = errors.New("metadata log is closed")
)

// Machine is the state that a Log builds. Its methods are never called
// concurrently, and must not call Propose, CatchUp or Close.
type Machine interface {
	// Apply runs one command. It is pure, and copies any bytes that it keeps.
	// An error is a rejection, handed to the proposer, unless it wraps
	// codec.ErrCorrupt or codec.ErrVersion, which stop the Log.
	Apply(command []byte) error
	// Publish shows readers what was applied. It follows Restore, the rows that Open replays, and each later row.
	Publish()
	// Snapshot captures the state just published. The function it returns runs
	// in the background, while later commands are applied.
	Snapshot() func(w io.Writer) error
	// Restore replaces the whole state with what a snapshot wrote. After a
	// failure the next call, if there is one, is Restore again.
	Restore(r io.Reader) error
}

// Config configures a Log. DB and Machine are required.
type Config struct {
	DB      DB
	Machine Machine
	Logger  *slog.Logger // Default: slog.Default().

	// MaxQueuedBytes bounds the commands queued or in flight; a larger command
	// travels alone. Default: 128 MiB.
	MaxQueuedBytes int
	// SnapshotFloorBytes is the least log between two snapshots. Above it, one
	// is taken when the log since the last outweighs it. Default: 4 MiB.
	SnapshotFloorBytes int
	// PollInterval is how often a SharedDB is read in case a notification was
	// lost. Other databases are never polled. Default: one second.
	PollInterval time.Duration
	// MaxRetryPause caps the pause before a failed database call is repeated,
	// which doubles from 5 ms. Default: one second.
	MaxRetryPause time.Duration
}

// Log is one node's reader and writer of the command log. It is safe for
// concurrent use.
type Log struct {
	db       DB
	logger   *slog.Logger
	maxPause time.Duration
	identity ID
	self     ID // Names this writer. It is random, so a restart is a new writer.

	life    context.Context // Ends when the Log stops; its cause says why.
	stop    context.CancelCauseFunc
	workers sync.WaitGroup

	queue    *queue
	inFlight atomic.Pointer[flight]

	wake     chan struct{} // Asks the follower to read.
	nextRead atomic.Pointer[read]
	applied  atomic.Uint64
	tally    snapshotTally
	counters counters

	// Only the follower touches these.
	machine  Machine
	last     Position
	writers  writerTable
	schedule snapshotSchedule
}

// Open restores the newest snapshot, replays the log to its head and starts
// following it. ctx bounds only the opening.
func Open(ctx context.Context, cfg Config) (*Log, error) {
	l := &Log{
		db:       cfg.DB,
		logger:   cmp.Or(cfg.Logger, slog.Default()).With("database", cfg.DB.String()),
		maxPause: cmp.Or(cfg.MaxRetryPause, defaultMaxRetryPause),
		self:     NewID(),
		queue:    newQueue(cmp.Or(cfg.MaxQueuedBytes, defaultMaxQueuedBytes)),
		wake:     make(chan struct{}, 1),
		machine:  cfg.Machine,
	}
	l.schedule.floorBytes = int64(cmp.Or(cfg.SnapshotFloorBytes, defaultSnapshotFloorBytes))
	l.nextRead.Store(newRead())
	if err := l.replay(ctx); err != nil {
		return nil, l.named(err)
	}
	l.life, l.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	l.workers.Go(l.commitLoop)
	l.workers.Go(l.followLoop)
	if shared, ok := cfg.DB.(SharedDB); ok {
		l.workers.Go(func() { l.listenLoop(shared) })
		l.workers.Go(func() { l.pollLoop(cmp.Or(cfg.PollInterval, defaultPollInterval)) })
	}
	return l, nil
}

// Identity returns the cluster's random identity, made with the database.
func (l *Log) Identity() [16]byte { return l.identity }

// AppliedIndex returns the index of the last row that was published.
func (l *Log) AppliedIndex() uint64 { return l.applied.Load() }

// Done is closed when the Log stops, by a fault or by Close.
func (l *Log) Done() <-chan struct{} { return l.life.Done() }

// Err returns why the Log stopped, or nil while it runs.
func (l *Log) Err() error { return context.Cause(l.life) }

// Close stops the Log and waits for its goroutines. It leaves the DB open. If a
// fault had already stopped the Log, Close returns it.
func (l *Log) Close() error {
	l.stop(ErrClosed)
	l.workers.Wait()
	if err := l.Err(); !errors.Is(err, ErrClosed) {
		return err
	}
	return nil
}

func (l *Log) named(err error) error { return fmt.Errorf("metadata database %s: %w", l.db, err) }

// isFatal reports whether err is one that no retry can cure.
func isFatal(err error) bool {
	return errors.Is(err, codec.ErrCorrupt) || errors.Is(err, codec.ErrVersion) || errors.Is(err, ErrDiverged)
}

// retry repeats attempt until it succeeds. It fails only if the Log stops.
func (l *Log) retry(action string, attempt func(context.Context) error) error {
	for pause := firstRetryPause; l.Err() == nil; pause = min(2*pause, l.maxPause) {
		err := attempt(l.life)
		switch {
		case err == nil:
			return nil
		case isFatal(err):
			l.stop(l.named(err))
		case l.Err() == nil:
			l.logger.Warn("metadata database call failed; retrying", "action", action, "err", err)
			l.sleep(pause)
		}
	}
	return l.Err()
}

// sleep waits for d, or until the Log stops.
func (l *Log) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-l.Done():
	}
}

// signal leaves a token in a channel of capacity one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
