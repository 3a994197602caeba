package metalog

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// chunkBytes keeps each statement short, so rows commit between chunks.
	chunkBytes = 1 << 20
	// rowOverheadBytes is about what a row costs the database besides its data.
	rowOverheadBytes = 64
)

// snapshotSchedule calls for a snapshot when the log since the last outweighs
// it. So snapshots cost writes in proportion to the log, and a start replays
// in proportion to the state.
type snapshotSchedule struct {
	floorBytes    int64
	index         uint64 // Of the newest snapshot seen or begun.
	snapshotBytes int64  // Of the newest complete one.
	logBytes      int64  // Since index.
	writing       atomic.Bool
}

// observe takes note of the database's snapshot, whoever wrote it.
func (s *snapshotSchedule) observe(newest Snapshot) {
	s.snapshotBytes = newest.Bytes
	if newest.Index > s.index {
		s.index, s.logBytes = newest.Index, 0
	}
}

func (s *snapshotSchedule) count(row Row) {
	if row.Index > s.index {
		s.logBytes += int64(len(row.Data)) + rowOverheadBytes
	}
}

// begin reports whether to write a snapshot at index.
func (s *snapshotSchedule) begin(index uint64) bool {
	if s.logBytes < max(s.floorBytes, s.snapshotBytes) || !s.writing.CompareAndSwap(false, true) {
		return false
	}
	s.index, s.logBytes = index, 0
	return true
}

func (l *Log) snapshotIfDue() {
	if !l.schedule.begin(l.last.Index) {
		return
	}
	w := &snapshotWriter{log: l, snapshot: Snapshot{Index: l.last.Index, ID: NewID()}}
	header, writeState := encodeHeader(l.last, l.writers), l.machine.Snapshot()
	l.workers.Go(func() {
		defer l.schedule.writing.Store(false)
		// The chunks of a failed snapshot go when the next one is committed.
		began := time.Now()
		err := w.run(header, writeState)
		if err != nil && l.Err() == nil {
			l.logger.Error("metadata snapshot failed", "index", w.snapshot.Index, "err", err)
		}
		l.tally.add(w.snapshot, began, err)
	})
}

// SnapshotStats describe the snapshots that one Log has written.
type SnapshotStats struct {
	Taken, Failed int64
	// The rest are of the last one taken.
	Index    uint64
	Bytes    int64
	Duration time.Duration
	At       time.Time
}

type snapshotTally struct {
	mu    sync.Mutex
	stats SnapshotStats
}

func (t *snapshotTally) add(s Snapshot, began time.Time, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err != nil {
		t.stats.Failed++
		return
	}
	t.stats = SnapshotStats{Taken: t.stats.Taken + 1, Failed: t.stats.Failed, Index: s.Index, Bytes: s.Bytes, Duration: time.Since(began), At: time.Now()}
}

// Snapshots describes those that this Log has written since it was opened.
func (l *Log) Snapshots() SnapshotStats {
	l.tally.mu.Lock()
	defer l.tally.mu.Unlock()
	return l.tally.stats
}

// snapshotWriter cuts one snapshot into chunks. It retries each in place, so
// it fails only once the Log has stopped, and then for good.
type snapshotWriter struct {
	log      *Log
	snapshot Snapshot
	chunks   int
	pending  []byte
}

func (w *snapshotWriter) run(header []byte, writeState func(io.Writer) error) error {
	w.pending = header
	if err := w.flush(false); err != nil {
		return err
	}
	if err := writeState(w); err != nil {
		return err
	}
	if err := w.flush(true); err != nil {
		return err
	}
	return w.log.retry("commit snapshot", func(ctx context.Context) error {
		return w.log.db.CommitSnapshot(ctx, w.snapshot)
	})
}

func (w *snapshotWriter) Write(p []byte) (int, error) {
	for written := 0; written < len(p); {
		if len(w.pending) == chunkBytes {
			if err := w.flush(false); err != nil {
				return written, err
			}
		}
		n := min(len(p)-written, chunkBytes-len(w.pending))
		w.pending = append(w.pending, p[written:written+n]...)
		written += n
	}
	return len(p), nil
}

func (w *snapshotWriter) flush(isLast bool) error {
	data := chunk{snapshot: w.snapshot.ID, number: w.chunks, isLast: isLast, data: w.pending}.encode()
	err := w.log.retry("write snapshot", func(ctx context.Context) error {
		return w.log.db.PutChunk(ctx, w.snapshot, w.chunks, data)
	})
	w.chunks++
	w.snapshot.Bytes += int64(len(data))
	w.pending = w.pending[:0]
	return err
}
