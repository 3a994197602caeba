package groups

import (
	"context"
	"errors"
	"fmt"

	"github.com/picokafka/picokafka/groups/internal/record"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/batch"
	"github.com/picokafka/picokafka/storage/codec"
)

const replayReadBytes = 1 << 20

// errForeignRecords means that a write of unknown outcome landed after all.
var errForeignRecords = errors.New("the groups' log holds records that were not applied")

// entry is a batch of the log, decoded.
type entry struct {
	records       []record.Record
	transactional bool
	producerID    int64
	// marker says that it ends the producer's transaction, and commit how.
	marker, commit bool
}

// read returns some batches that start from from and before until, and the offset
// that follows them.
func (s *shard) read(from, until int64) (entries []entry, next int64, err error) {
	var stored storage.Records
	defer stored.Release()
	if _, err := s.log.Read(s.ctx, from, storage.ReadLimit{MaxBytes: replayReadBytes, AtLeastOne: true}, &stored); err != nil {
		return nil, 0, err
	}
	for b, err := range batch.All(stored.Slices...) {
		if err != nil {
			return nil, 0, err
		}
		if b.BaseOffset() >= until {
			return entries, until, nil
		}
		e, err := decodeBatch(b)
		if err != nil {
			return nil, 0, fmt.Errorf("batch at offset %d: %w", b.BaseOffset(), err)
		}
		entries, next = append(entries, e), b.NextOffset()
	}
	if next <= from {
		return nil, 0, fmt.Errorf("%w: nothing at offset %d, below the end", codec.ErrCorrupt, from)
	}
	return entries, next, nil
}

func decodeBatch(b batch.Batch) (e entry, err error) {
	e = entry{transactional: b.IsTransactional(), producerID: b.ProducerID(), marker: b.IsControl()}
	if e.marker {
		e.commit, err = b.Marker()
		return e, err
	}
	var decodeErr error
	err = b.Each(func(stored batch.Record) bool {
		var r record.Record
		r, decodeErr = record.Decode(stored.Key, stored.Value)
		if decodeErr == nil && e.transactional && (r.Kind != record.KindOffset || r.Tombstone) {
			decodeErr = fmt.Errorf("a transaction with more than offsets: %w", codec.ErrVersion)
		}
		e.records = append(e.records, r)
		return decodeErr == nil
	})
	return e, errors.Join(err, decodeErr)
}

// applyTransactional applies a marker, or offsets that wait for one.
func (s *shard) applyTransactional(e *entry) {
	if e.marker {
		for g := range s.applyMarker(e.producerID, e.commit) {
			s.settle(g)
		}
	}
	for i := range e.records {
		s.applyPending(s.ensure(e.records[i].Group), e.producerID, &e.records[i])
	}
}

// follow applies what others have put in the log below until: the offsets of
// transactions, and their markers. Only the writer calls it.
func (s *shard) follow(until int64) error {
	for s.next < until {
		entries, next, err := s.read(s.next, until)
		if err != nil {
			return err
		}
		if err := s.applyFollowed(entries, next); err != nil {
			return err
		}
	}
	return nil
}

func (s *shard) applyFollowed(entries []entry, next int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.ctx.Err(); err != nil {
		return err
	}
	for i := range entries {
		if e := &entries[i]; e.transactional || e.marker {
			s.applyTransactional(e)
		} else if len(e.records) > 0 {
			return errForeignRecords
		}
	}
	s.advance(next)
	return nil
}

func (s *shard) advance(next int64) {
	if s.next = next; s.advanced != nil {
		close(s.advanced)
		s.advanced = nil
	}
}

// awaitOffset lets go of the lock until the log is applied up to a durable offset.
func (s *shard) awaitOffset(ctx context.Context, offset int64) error {
	for s.next < offset && s.ctx.Err() == nil {
		if err := ctx.Err(); err != nil {
			return unavailable(err)
		}
		if s.advanced == nil {
			s.advanced = make(chan struct{})
		}
		advanced := s.advanced
		s.wanted = max(s.wanted, offset)
		s.wakeWriter()
		s.mu.Unlock()
		select {
		case <-advanced:
		case <-ctx.Done():
		case <-s.ctx.Done():
		}
		s.mu.Lock()
	}
	if s.ctx.Err() != nil {
		return s.whyDropped()
	}
	return nil
}
