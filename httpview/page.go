package httpview

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/httpview/internal/pico"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/batch"
)

// maxScanBytes ends a page whose records are nearly all aborted or filtered out,
// so that its reader gets further instead of running out of time.
const maxScanBytes = 16 << 20

// page is the records of one read, copied out of the broker's caches.
type page struct {
	*pico.Page
	memory  reservation
	req     readRequest
	decoder pageDecoder

	start, next int64 // The page covers [start, next).
	end         int64 // The partition's last stable offset when the read began.
	endIsFinal  bool  // Whether the partition was closed then.
	// refusedBytes is the room needed by the record that ended the page, or 0.
	refusedBytes int
}

// outOfRangeError reports a seq outside bounds.
type outOfRangeError struct{ bounds storage.Bounds }

func (e *outOfRangeError) Error() string { return storage.ErrOutOfRange.Error() }

// readPage returns a page whose memory the caller must release. If the first
// record alone overflows it, it starts again with more, because waiting for
// more while holding some could deadlock.
func readPage(ctx context.Context, memory *budget, partition broker.Partition, req readRequest) (*page, error) {
	start := req.seq
	if start < 0 {
		bounds, err := partition.Bounds()
		if err != nil {
			return nil, err
		}
		start = resolveSeq(start, bounds)
	}
	for size := req.maxBytes + pageFramingBytes; ; {
		reserved, err := memory.reserve(ctx, size, writeBufferBytes)
		if err != nil {
			return nil, err
		}
		p := &page{Page: pico.NewPage(reserved.B), memory: reserved, req: req, start: start, next: start}
		p.decoder = req.decoding.of(req.topic)
		p.decoder.jsonStream = req.decoding.registry != nil && isJSON(req.topic.ContentType)
		err = p.fill(ctx, partition)
		if err == nil && (p.Count() > 0 || p.refusedBytes == 0) {
			return p, nil
		}
		reserved.release()
		if err != nil {
			return nil, err
		}
		size = p.refusedBytes
	}
}

// resolveSeq turns seqNow and seqStart into numbers.
func resolveSeq(seq int64, bounds storage.Bounds) int64 {
	switch seq {
	case seqNow:
		return bounds.Stable
	case seqStart:
		return bounds.Start
	}
	return seq
}

// place is where a page leaves its reader.
type place struct {
	next     int64
	upToDate bool
	closed   bool // Nothing will ever follow.
}

func (p *page) upToDate() bool { return p.next >= p.end }

func (p *page) place() place { return place{p.next, p.upToDate(), p.upToDate() && p.endIsFinal} }

func (p *page) isFull() bool { return p.refusedBytes > 0 || int64(p.Count()) == p.req.maxRecords }

func (p *page) fill(ctx context.Context, partition broker.Partition) error {
	var stored storage.Records
	limit := storage.ReadLimit{MaxBytes: p.req.maxBytes, AtLeastOne: true, Committed: true}
	for scanned, first := 0, true; first || (p.next < p.end && !p.isFull() && scanned < maxScanBytes); first = false {
		from := p.next
		bounds, err := partition.Read(ctx, from, limit, &stored)
		if err == nil {
			err = p.addBatches(ctx, &stored)
		}
		scanned += stored.Bytes
		stored.Release()
		if errors.Is(err, storage.ErrOutOfRange) {
			return &outOfRangeError{bounds}
		}
		if first {
			p.end, p.endIsFinal = bounds.Stable, bounds.Closed
		}
		if err != nil || p.next == from {
			return err
		}
	}
	return nil
}

func (p *page) addBatches(ctx context.Context, stored *storage.Records) error {
	hidden := stored.Hidden()
	for b, err := range batch.All(stored.Slices...) {
		if err != nil {
			return fmt.Errorf("after seq %d: %w", p.next, err)
		}
		if !hidden(b) {
			err := b.Each(func(r batch.Record) bool { return p.add(ctx, r) })
			if err = cmp.Or(err, p.decoder.err); err != nil || p.isFull() {
				return err
			}
		}
		p.next = max(p.next, b.NextOffset()) // Past any gap at the batch's end.
	}
	return nil
}

// add reports whether the page has room for more.
func (p *page) add(ctx context.Context, r batch.Record) bool {
	if r.Offset < p.next || p.req.keep != nil && !p.req.keep(r) {
		return true
	}
	if r = p.decoder.decode(ctx, r); p.decoder.err != nil {
		return false
	}
	overLimit := p.Count() > 0 && p.PayloadBytes()+pico.PayloadBytes(r) > p.req.maxBytes
	if overLimit || !p.Add(r) {
		p.refusedBytes = pico.PageBytes(r)
		return false
	}
	p.next = r.Offset + 1
	return !p.isFull()
}
