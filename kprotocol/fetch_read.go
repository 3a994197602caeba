package kprotocol

import (
	"context"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/batch"
)

const (
	// minRecordShare is the least that a fetch settles for when memory is short.
	minRecordShare     = 256 << 10
	prefetchPartitions = 32
)

// read fills the response afresh, and reports whether waiting is pointless.
func (f *fetch) read(c *conn) (enough bool) {
	f.release()
	wanted, behind := f.loadBounds(&c.handler)
	if !behind {
		return f.req.MinBytes <= 0 || f.anyFailed()
	}
	limit, err := f.reserve(c, min(wanted, max(0, int(f.req.MaxBytes)), maxFetchBytes))
	if err != nil {
		return true
	}
	available := f.readRecords(c, limit)
	for !f.reserved.tryResize(f.records.Bytes) {
		// One batch is larger than the share. Queue for its size with nothing in hand.
		size := f.records.Bytes
		f.release()
		if f.queueForRecords(c, size) != nil {
			return true
		}
		available = f.readRecords(c, limit)
	}
	full := f.records.Bytes > 0 && limit < wanted && available >= limit
	return full || available >= int(f.req.MinBytes) || f.anyFailed()
}

// loadBounds returns what the partitions that are not at their end may add.
func (f *fetch) loadBounds(h *handler) (wantedBytes int, behind bool) {
	for i := range f.partitions {
		p := &f.partitions[i]
		if p.errorCode != 0 {
			continue
		}
		var err error
		p.bounds, err = p.Bounds()
		p.errorCode = f.code(h, err)
		if f.behind(p) {
			wantedBytes, behind = wantedBytes+p.maxBytes, true
		}
	}
	return wantedBytes, behind
}

// behind reports a partition that has something to read, or an offset out of range.
func (f *fetch) behind(p *fetchPartition) bool {
	return p.errorCode == 0 && (p.offset < readableEnd(p.bounds, f.req.IsolationLevel) || p.offset > p.bounds.End)
}

func (f *fetch) anyFailed() bool {
	for i := range f.partitions {
		if f.partitions[i].errorCode != 0 {
			return true
		}
	}
	return false
}

// reserve takes up to wanted bytes, but leaves as much again for others, so
// that responses shrink long before slow readers can hold the whole budget.
func (f *fetch) reserve(c *conn, wanted int) (granted int, err error) {
	for ; wanted > minRecordShare; wanted = max(wanted/2, minRecordShare) {
		if reserved, ok := c.server.memory.records.tryReserve(2 * wanted); ok {
			f.reserved = reserved
			f.reserved.shrink(wanted)
			return wanted, nil
		}
	}
	return wanted, f.queueForRecords(c, wanted)
}

func (f *fetch) queueForRecords(c *conn, bytes int) (err error) {
	ctx, cancel := context.WithTimeout(c.alive, recordBudgetWait)
	defer cancel()
	f.reserved, err = c.server.memory.records.reserve(ctx, bytes)
	return err
}

// readRecords returns the bytes that count towards the client's minimum. A
// partition that has more than fits counts as full, though whole batches seldom
// fill it to the byte.
func (f *fetch) readRecords(c *conn, limit int) (available int) {
	ctx, cancel := context.WithTimeout(broker.ForRequest(c.alive), fetchReadTimeout)
	defer cancel()
	prefetched := 0
	for i := range f.partitions {
		p := &f.partitions[i]
		if !f.behind(p) {
			continue
		}
		// Partitions are read in turn, so the next ones are asked for meanwhile.
		for prefetched = max(prefetched, i+1); prefetched < min(len(f.partitions), i+prefetchPartitions) && f.records.Bytes < limit; prefetched++ {
			if next := &f.partitions[prefetched]; f.behind(next) {
				next.Prefetch(next.offset, min(next.maxBytes, limit))
			}
		}
		room := storage.ReadLimit{MaxBytes: min(p.maxBytes, max(0, limit-f.records.Bytes)), AtLeastOne: f.records.Bytes == 0}
		room.Committed = f.req.IsolationLevel == readCommitted
		if room.MaxBytes >= batch.HeaderSize || room.AtLeastOne || p.offset < p.bounds.Start || p.offset > p.bounds.End {
			f.readPartition(ctx, &c.handler, p, room)
		}
		if available+p.bytes < int(f.req.MinBytes) && f.nextOffset(p) < readableEnd(p.bounds, f.req.IsolationLevel) {
			available += max(p.bytes, room.MaxBytes)
		} else {
			available += p.bytes
		}
	}
	return available
}

func (f *fetch) readPartition(ctx context.Context, h *handler, p *fetchPartition, room storage.ReadLimit) {
	firstSlice, firstAborted, bytesBefore := len(f.records.Slices), len(f.records.Aborted), f.records.Bytes
	bounds, err := p.Read(ctx, p.offset, room, &f.records)
	if p.errorCode = f.code(h, err); err == nil {
		p.bounds, p.firstSlice, p.endSlice, p.bytes = bounds, firstSlice, len(f.records.Slices), f.records.Bytes-bytesBefore
		p.firstAborted, p.endAborted = firstAborted, len(f.records.Aborted)
	}
}

// nextOffset is where the client will go on.
func (f *fetch) nextOffset(p *fetchPartition) int64 {
	next := p.offset
	if p.bytes == 0 {
		return next
	}
	for b, err := range batch.All(f.records.Slices[p.endSlice-1]) {
		if err == nil {
			next = b.NextOffset()
		}
	}
	return next
}

// release gives up the records and their share of the budget.
func (f *fetch) release() {
	f.records.Release()
	f.reserved.release()
	for i := range f.partitions {
		p := &f.partitions[i]
		p.firstSlice, p.endSlice, p.bytes, p.firstAborted, p.endAborted = 0, 0, 0, 0, 0
	}
}
