package storage

import (
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/picokafka/picokafka/storage/buffer"
	"github.com/picokafka/picokafka/storage/meter"
	"github.com/picokafka/picokafka/storage/vfs"
	"github.com/picokafka/picokafka/storage/wal"
)

const (
	maxChunkBytes = 8 << 20
	// alignFromBytes is the size of frame that is worth starting on a block
	// boundary, from where a disk can take it without a copy.
	alignFromBytes = 16 << 10
	hurryFromBytes = 1 << 20
	// pressureLasts is how long groups are cut early after an append waited for room.
	pressureLasts = time.Minute
	// maxGroupEntries keeps a flush's command well within the metadata log's limit.
	maxGroupEntries = 1 << 19
)

// journal packs appends into frames and frames into groups, and keeps them in
// order until they are flushed. It does no I/O.
type journal struct {
	pool       *buffer.Pool
	tuning     wal.Tuning
	chunkBytes int
	flushBytes int64
	budgets    [budgetCount]*semaphore.Weighted // Of bytes that are not flushed.
	budgetSize [budgetCount]int64
	waits      meter.Histogram // For a budget.

	writable  chan struct{} // Signals that takeFrame may have a frame.
	flushable chan struct{} // Signals that takeGroup may have a group.
	drained   chan struct{} // Closed once the journal is closed and all is flushed.

	mu          sync.Mutex
	closed      bool
	chunk       *buffer.Buffer // Where frames are being laid.
	chunkUsed   int
	lastWasBig  bool
	open        *frame   // Takes entries. It is the last of unacked.
	unacked     []*frame // In order.
	taken       int      // How many of unacked have gone to writers.
	lastPartial time.Time
	rushUntil   time.Time
	progressed  time.Time // When a frame was last acknowledged, or the writers last left idleness.
	durable     uint64    // Frames below it are acknowledged.
	filling     *group    // Takes frames.
	finished    []*group  // Await their flush, oldest first.
	flushing    int       // How many of finished have gone to the flusher.
	lastStarved time.Time
	starved     int // Appends that wait for budget.
}

func newJournal(pool *buffer.Pool, tuning wal.Tuning, limits Limits) *journal {
	// The last fifth of the cache covers the system budget and the unused ends of chunks.
	unflushed := min(limits.TailCacheBytes*4/5, tuning.MaxUnflushedBytes)
	j := &journal{
		pool: pool, tuning: tuning,
		chunkBytes: buffer.SizeFor(int(min(limits.TailCacheBytes/16, maxChunkBytes))),
		flushBytes: min(limits.FlushBytes, unflushed/2),
		budgetSize: [budgetCount]int64{clientBudget: unflushed, systemBudget: unflushed / 16},
		writable:   make(chan struct{}, 1), flushable: make(chan struct{}, 1), drained: make(chan struct{}),
		filling: &group{},
	}
	for i, size := range j.budgetSize {
		j.budgets[i] = semaphore.NewWeighted(size)
	}
	return j
}

// add copies e into the open frame. The caller holds the stream's lock.
func (j *journal) add(e entry, room reservation) (cached, *outcome, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.closed {
		return cached{}, nil, errStopping
	}
	s, size := e.stream, e.size()
	if f := j.open; f == nil || len(f.data)+size > min(cap(f.data), j.tuning.MaxFrameBytes) {
		j.seal()
		j.openFrame(wal.HeaderSize + size)
	}
	f := j.open
	kept := cached{f.add(e), f.chunk}
	if g := j.filling; s.groupEnd <= g.first {
		s.groupEnd, g.stateBytes = g.first+1, g.stateBytes+s.stateBytes
	}
	j.filling.charged[room.budget] += room.bytes
	if len(f.data) >= min(cap(f.data), j.tuning.MaxFrameBytes) {
		j.seal()
	}
	j.cutIfDue()
	return kept, f.outcome, nil
}

// probe returns the outcome of a write that is still to come, if need be of an empty frame.
func (j *journal) probe() (*outcome, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.closed {
		return nil, errStopping
	}
	if j.open == nil {
		j.cutIfDue()
		j.openFrame(wal.HeaderSize)
	}
	return j.open.outcome, nil
}

func (j *journal) openFrame(size int) {
	f := &frame{serial: j.filling.next(), group: j.filling, outcome: &outcome{done: make(chan struct{})}}
	start := j.chunkUsed
	if j.lastWasBig || size >= alignFromBytes {
		start = vfs.RoundUp(start)
	}
	switch fits := j.chunk != nil && start+size <= j.chunkBytes; {
	case !fits && size > j.chunkBytes/4:
		// Giving up the rest of the chunk could waste most of it.
		f.chunk, start = j.pool.Get(size), 0
	case !fits:
		j.releaseChunk()
		j.chunk, start = j.pool.Get(j.chunkBytes), 0
		fallthrough
	default:
		f.chunk = j.chunk
		f.chunk.Retain()
	}
	f.data = f.chunk.B[start : start+wal.HeaderSize : len(f.chunk.B)]
	j.open, j.unacked, j.filling.frames = f, append(j.unacked, f), append(j.filling.frames, f)
	signal(j.writable)
}

func (j *journal) releaseChunk() {
	if j.chunk != nil {
		j.chunk.Release()
		j.chunk = nil
	}
}

// seal closes the open frame, if there is one, to further entries.
func (j *journal) seal() {
	f := j.open
	if f == nil {
		return
	}
	if f.chunk == j.chunk {
		j.chunkUsed = j.chunkBytes - cap(f.data) + len(f.data)
	}
	j.open, j.lastWasBig = nil, len(f.data) >= alignFromBytes
	signal(j.writable)
}

func (j *journal) cutIfDue() {
	g := j.filling
	// Only a flush gives budget back, so one must be under way while anyone waits.
	stuck := j.starved > 0 && len(j.finished) == 0
	// With a slow bucket, memory comes back sooner from smaller groups that upload side by side.
	full := g.weight() >= j.flushBytes || g.weight() >= j.flushBytes/2 && time.Since(j.lastStarved) < pressureLasts
	if stuck || full || g.entries >= maxGroupEntries || len(g.frames) >= j.tuning.FramesPerFlush {
		j.cutLocked()
	}
}

// cut ends the filling group, unless it is empty, and returns the serial that follows it.
func (j *journal) cut() uint64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.cutLocked()
	return j.filling.first
}

func (j *journal) cutLocked() {
	if len(j.filling.frames) == 0 {
		return
	}
	j.seal()
	j.finished, j.filling = append(j.finished, j.filling), &group{first: j.filling.next()}
	signal(j.flushable)
}

// hurry counts the open frame as full if it is worth a write of its own.
func (j *journal) hurry() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.open != nil && len(j.open.data) >= hurryFromBytes {
		j.seal()
	}
}

// rush shortens the batch interval for a moment.
func (j *journal) rush() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.rushUntil = time.Now().Add(rushLasts)
	signal(j.writable)
}

// close refuses further appends, and returns a channel that is closed once
// all earlier ones are flushed.
func (j *journal) close() <-chan struct{} {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.closed {
		j.closed = true
		if j.cutLocked(); len(j.finished) == 0 {
			close(j.drained)
		}
	}
	return j.drained
}

// abandon closes the journal after its writers have ended, and tells those who
// still wait that their outcome is unknown.
func (j *journal) abandon(cause error) {
	j.close()
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, f := range j.unacked {
		f.outcome.err = fmt.Errorf("%w: %w", ErrUnknownOutcome, cause)
		close(f.outcome.done)
	}
	j.unacked, j.taken = nil, 0
}

// takeUnflushed empties a closed journal whose flusher has ended.
func (j *journal) takeUnflushed() (frames []*frame) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, g := range j.finished {
		frames = append(frames, g.frames...)
	}
	j.finished = nil
	j.releaseChunk()
	return frames
}

// signal wakes the one reader of a channel of capacity 1.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
