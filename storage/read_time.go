package storage

import (
	"context"
	"errors"
	"math"

	"github.com/picokafka/picokafka/storage/batch"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/internal/blockcache"
	"github.com/picokafka/picokafka/storage/internal/dataobject"
)

// TimeOffset is a record that was looked up by time.
type TimeOffset struct {
	Offset int64 // -1 if there is no such record.
	Time   int64
	Epoch  int32 // Of the record's batch.
}

// searchLimit is too small to start a long read-ahead.
var searchLimit = ReadLimit{MaxBytes: bulkReadBytes / 2, AtLeastOne: true}

var noRecord = TimeOffset{Offset: -1, Time: -1, Epoch: -1}

// OffsetForTime returns the first record whose time is at least ms. Times need
// not be in order.
func (e *Engine) OffsetForTime(ctx context.Context, id catalog.StreamID, ms int64) (TimeOffset, error) {
	for from := int64(0); ; {
		candidate, err := e.seekTime(ctx, id, from, ms)
		if errors.Is(err, errMoved) {
			continue
		} else if err != nil || candidate < 0 {
			return noRecord, err
		}
		var records Records
		bounds, err := e.Read(ctx, id, candidate, searchLimit, &records)
		if errors.Is(err, ErrOutOfRange) && candidate < bounds.Start {
			continue
		} else if err != nil {
			return noRecord, err
		}
		found := noRecord
		from, err = eachRecord(records.Slices, candidate, ms, func(r TimeOffset) bool {
			found = r
			return false
		})
		records.Discard()
		if err != nil || found != noRecord {
			return found, err
		}
	}
}

// seekTime returns an offset, from on, below which no record is as late as ms.
// It returns -1 if none is.
func (e *Engine) seekTime(ctx context.Context, id catalog.StreamID, from, ms int64) (int64, error) {
	inTail := int64(-1)
	view, bounds, err := e.inspect(id, func(bounds Bounds, stored catalog.Stream, s *stream) {
		from := max(from, bounds.Start, stored.End)
		for _, kept := range s.tail {
			if next := kept.batch.NextOffset(); next > from && next <= bounds.End && kept.batch.MaxTime() >= ms {
				inTail = max(from, kept.batch.BaseOffset())
				return
			}
		}
	})
	if err != nil {
		return -1, err
	}
	from = max(from, bounds.Start)
	for x := range view.Extents(id, from) {
		if x.MaxTime < ms {
			continue
		}
		from = max(from, x.Start)
		passed, err := e.eachBlockOf(ctx, view, x, from, func(_ blockcache.Key, block dataobject.Block) bool {
			if block.MaxTime < ms {
				from = block.End
			}
			return block.MaxTime < ms
		})
		if !passed {
			return from, err
		}
	}
	return inTail, nil
}

// eachRecord calls fn with the records from offset on that are as late as ms,
// until it returns false. It returns where the last batch that it saw ends.
func eachRecord(slices [][]byte, offset, ms int64, fn func(TimeOffset) bool) (next int64, err error) {
	more := true
	for b, err := range batch.All(slices...) {
		if err != nil {
			return next, err
		}
		if next = b.NextOffset(); b.MaxTime() < ms {
			continue
		}
		err = b.Each(func(r batch.Record) bool {
			more = r.Offset < offset || r.Time < ms || fn(TimeOffset{Offset: r.Offset, Time: r.Time, Epoch: b.LeaderEpoch()})
			return more
		})
		if err != nil || !more {
			return next, err
		}
	}
	return next, nil
}

// OffsetOfMaxTime returns the first record with the stream's latest time.
func (e *Engine) OffsetOfMaxTime(ctx context.Context, id catalog.StreamID) (TimeOffset, error) {
	// An extent or a batch that a trim has cut into may claim the time of a
	// deleted record. It ends at cut, and its records are read instead.
	latest, cut := int64(math.MinInt64), int64(0)
	view, bounds, err := e.inspect(id, func(bounds Bounds, stored catalog.Stream, s *stream) {
		for _, kept := range s.tail {
			switch b := kept.batch; {
			case b.NextOffset() <= max(bounds.Start, stored.End) || b.NextOffset() > bounds.End:
			case b.BaseOffset() < bounds.Start:
				cut = b.NextOffset()
			default:
				latest = max(latest, b.MaxTime())
			}
		}
	})
	if err != nil {
		return noRecord, err
	}
	for x := range view.Extents(id, bounds.Start) {
		if bounds.Start > 0 && x.Start <= bounds.Start {
			cut = x.End
		} else {
			latest = max(latest, x.MaxTime)
		}
	}
	for from := bounds.Start; from < cut && err == nil; {
		var records Records
		if _, err = e.Read(ctx, id, from, searchLimit, &records); err == nil {
			from, err = eachRecord(records.Slices, from, latest, func(r TimeOffset) bool {
				latest = max(latest, r.Time)
				return true
			})
		}
		records.Discard()
	}
	if errors.Is(err, ErrOutOfRange) {
		return e.OffsetOfMaxTime(ctx, id) // It was trimmed again meanwhile.
	} else if err != nil {
		return noRecord, err
	}
	return e.OffsetForTime(ctx, id, latest)
}
