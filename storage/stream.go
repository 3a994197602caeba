package storage

import (
	"sort"
	"sync"
	"sync/atomic"

	"github.com/picokafka/picokafka/storage/batch"
	"github.com/picokafka/picokafka/storage/buffer"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/internal/producers"
)

// stream is the state in memory of a stream that was written lately.
type stream struct {
	id  catalog.StreamID
	end atomic.Int64 // Batches below it are durable.
	// closed is set once the close is durable, and after end: load it before end.
	closed atomic.Bool

	mu      sync.Mutex
	dropped bool // It has left the table, and must be looked up again.
	closing bool // A close has been enqueued.
	epoch   int32
	next    int64 // The offset for the next batch.
	stamp   int64
	tail    []cached // Consecutive batches up to next.
	newest  *outcome // Of the last batch in tail.
	rate    rate
	// producers is nil until an idempotent batch or a note needs it.
	producers *producers.Table
	// markers is nil until a marker ends a transaction.
	markers *markerLog
	// checkpoint is the producers as of the last flush begun. It is set with
	// producers, and from then on only the flusher uses it.
	checkpoint []byte
	// stateBytes is what the tail cache is charged for the two.
	stateBytes int64
	// groupEnd is past the first serial of the last group that counted them. The journal's lock guards it.
	groupEnd uint64
}

// cached is a batch and the buffer that it lies in.
type cached struct {
	batch batch.Batch
	chunk *buffer.Buffer
}

// seek returns the tail from the batch that holds offset, or nil if the tail
// begins after offset.
func (s *stream) seek(offset int64) []cached {
	if len(s.tail) == 0 || offset < s.tail[0].batch.BaseOffset() {
		return nil
	}
	return s.tail[sort.Search(len(s.tail), func(i int) bool { return s.tail[i].batch.NextOffset() > offset }):]
}

// streamTable holds the streams that have state in memory.
type streamTable struct {
	mu   sync.RWMutex
	byID map[catalog.StreamID]*stream

	stateBytes atomic.Int64 // Of all of them.
}

// lock returns the stream, locked, or nil if the catalog has all of it.
func (t *streamTable) lock(id catalog.StreamID) *stream {
	for {
		t.mu.RLock()
		s := t.byID[id]
		t.mu.RUnlock()
		if s == nil {
			return nil
		}
		s.mu.Lock()
		if !s.dropped {
			return s
		}
		s.mu.Unlock()
	}
}

// lockOrLoad is lock for a writer, who must call unlock.
func (t *streamTable) lockOrLoad(id catalog.StreamID, meta Metadata) *stream {
	for {
		if s := t.lock(id); s != nil {
			return s
		}
		t.mu.Lock()
		if t.byID == nil {
			t.byID = map[catalog.StreamID]*stream{}
		}
		if t.byID[id] == nil {
			// An earlier view could lack a flush that let the stream be dropped since.
			view := meta.Catalog()
			stored, _ := view.Stream(id)
			s := &stream{id: id, epoch: view.Epoch(stored), next: stored.End, stamp: stored.Stamp, closing: stored.Closed}
			s.end.Store(stored.End)
			s.closed.Store(stored.Closed)
			t.byID[id] = s
		}
		t.mu.Unlock()
	}
}

// countState brings the charge for a locked stream's producers up to date.
func (t *streamTable) countState(s *stream) {
	if bytes := s.producers.Bytes(); bytes != s.stateBytes {
		t.stateBytes.Add(bytes - s.stateBytes)
		s.stateBytes = bytes
	}
}

// unlock drops s if it has nothing in the tail cache.
func (t *streamTable) unlock(s *stream) {
	if len(s.tail) == 0 {
		t.drop(s)
		t.stateBytes.Add(-s.stateBytes)
	}
	s.mu.Unlock()
}

// drop takes a locked stream out of the table. Any tail it has waits to be evicted.
func (t *streamTable) drop(s *stream) {
	if !s.dropped {
		s.dropped = true
		t.mu.Lock()
		delete(t.byID, s.id)
		t.mu.Unlock()
	}
}
