package storage

import (
	"sync/atomic"
	"time"

	"github.com/picokafka/picokafka/storage/meter"
)

// Figures are an engine's counts since it opened, and its levels now.
type Figures struct {
	// These are of clients' batches as they are stored: without markers, and without internal streams.
	Appended, Read Volume
	AppendTimes    meter.Durations // Of each batch, from when it has its offsets until it is durable.

	WALWrites                 meter.Durations // Those that succeeded.
	WALBytes, WALWriteErrors  uint64
	Flushes                   meter.Durations // From the start of the upload to the commit.
	FlushedBytes              uint64
	UnflushedBytes            int64 // With what the engine charges for its records of them.
	UnflushedLimit            int64
	WaitingAppends            int
	Waits                     meter.Durations // Of the appends that found no room.
	WALCache, BlockCache      CacheFigures
	Retries                   uint64
	Stalled                   time.Duration
	TakeOvers, TakeOverErrors uint64
}

// Volume is an amount of records.
type Volume struct{ Bytes, Records uint64 }

// CacheFigures describe one cache.
type CacheFigures struct {
	Bytes, Capacity int64
	Hits, Misses    uint64
}

// counters are what Figures reads, besides the state of the engine's parts.
type counters struct {
	opened                          time.Time
	appended, read                  volumeCounter
	appendTimes, walWrites, flushes meter.Histogram

	walBytes, walWriteErrors, flushedBytes atomic.Uint64
	tailHits, tailMisses, retries          atomic.Uint64
	takeOvers, takeOverErrors              atomic.Uint64
}

// uptime is the engine's cheapest clock, and never goes back.
func (c *counters) uptime() time.Duration { return time.Since(c.opened) }

type volumeCounter struct{ bytes, records atomic.Uint64 }

func (c *volumeCounter) add(v Volume) {
	c.bytes.Add(v.Bytes)
	c.records.Add(v.Records)
}

func (c *volumeCounter) load() Volume { return Volume{c.bytes.Load(), c.records.Load()} }

// countDurable tallies the clients' batches in a frame.
func (c *counters) countDurable(f *frame) {
	var sum Volume
	now := c.uptime()
	for i := range f.entries {
		if e := &f.entries[i]; !e.system && e.batch.Count() > 0 {
			sum.Bytes, sum.Records = sum.Bytes+uint64(len(e.batch)), sum.Records+uint64(e.batch.Count())
			c.appendTimes.Observe(now - e.enqueued)
		}
	}
	c.appended.add(sum)
}

// Figures does no I/O, and takes the same time with any number of streams.
func (e *Engine) Figures() Figures {
	c := &e.counters
	f := Figures{
		Appended: c.appended.load(), Read: c.read.load(), AppendTimes: c.appendTimes.Read(),
		WALWrites: c.walWrites.Read(), WALBytes: c.walBytes.Load(), WALWriteErrors: c.walWriteErrors.Load(),
		Flushes: c.flushes.Read(), FlushedBytes: c.flushedBytes.Load(), Waits: e.journal.waits.Read(),
		WALCache:   CacheFigures{e.tail.used(), e.tail.capacity, c.tailHits.Load(), c.tailMisses.Load()},
		BlockCache: CacheFigures{Capacity: e.limits.BlockCacheBytes},
		Retries:    c.retries.Load(), Stalled: e.Stalled(), TakeOvers: c.takeOvers.Load(), TakeOverErrors: c.takeOverErrors.Load(),
	}
	f.BlockCache.Bytes, f.BlockCache.Hits, f.BlockCache.Misses = e.blocks.Figures()
	f.UnflushedBytes, f.UnflushedLimit, f.WaitingAppends = e.journal.pressure()
	return f
}

// pressure is the budget that is in use, its size, and the appends that wait for it.
func (j *journal) pressure() (used, limit int64, waiting int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for budget, size := range j.budgetSize {
		used, limit = used+j.filling.charged[budget], limit+size
		for _, g := range j.finished {
			used += g.charged[budget]
		}
	}
	return used, limit, j.starved
}
