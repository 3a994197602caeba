package storage

import (
	"context"

	"github.com/picokafka/picokafka/storage/batch"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/internal/dataobject"
	"github.com/picokafka/picokafka/storage/internal/producers"
)

// markerLog is what readers need to know of the markers in a stream's tail.
type markerLog struct {
	// holds are for markers that may not be durable yet, oldest first.
	holds   []hold
	aborted abortsInTail
}

// hold keeps the last stable offset where it was until a marker is durable.
type hold struct{ marker, stable int64 }

// abortsInTail only grows at its end, so a copy stays valid outside the stream's lock.
type abortsInTail struct {
	list    dataobject.AbortList
	longest int64
}

// completeMarker returns the marker with the first offset of the records that it ends.
func (s *stream) completeMarker(b batch.Batch, now int64) (batch.Batch, error) {
	commit, err := b.Marker()
	marker := batch.Marker{ProducerID: b.ProducerID(), Epoch: b.ProducerEpoch(), Commit: commit}
	return batch.BuildMarker(marker, now, s.producers.OpenedAt(marker.ProducerID)), err
}

// record notes a producer's batch or marker, which is in the tail.
func (s *stream) record(b batch.Batch, now int64) {
	if b.IsControl() {
		s.noteMarker(b)
	}
	s.producers.Record(b, now)
}

func (s *stream) noteMarker(b batch.Batch) {
	first, anyOpen := s.producers.FirstOpen()
	if !anyOpen {
		return
	}
	if s.markers == nil {
		s.markers = new(markerLog)
	}
	m := s.markers
	m.release(s.end.Load())
	m.holds = append(m.holds, hold{marker: b.BaseOffset(), stable: first})
	m.aborted.list = m.aborted.list.From(s.tail[0].batch.BaseOffset())
	if a, aborts := b.Aborts(); aborts {
		m.aborted = abortsInTail{m.aborted.list.Append(a), max(m.aborted.longest, a.LastOffset-a.FirstOffset)}
	}
}

// release drops the holds of the markers below a durable end.
func (m *markerLog) release(end int64) {
	for len(m.holds) > 0 && m.holds[0].marker < end {
		m.holds = m.holds[1:]
	}
}

// stableBelow returns the last stable offset, given the durable end. The
// producers are ahead of that end, and may have seen markers that a crash would undo.
func (s *stream) stableBelow(end int64, stored catalog.Stream) int64 {
	if s.producers == nil {
		return stored.StableBelow(end)
	}
	if m := s.markers; m != nil {
		if m.release(end); len(m.holds) > 0 {
			return min(m.holds[0].stable, end)
		}
	}
	if first, anyOpen := s.producers.FirstOpen(); anyOpen {
		return min(first, end)
	}
	return end
}

// Producer describes a producer that a stream remembers.
type Producer = producers.Description

// Producers describes the stream's producers, with their batches that are not durable yet.
func (e *Engine) Producers(ctx context.Context, id catalog.StreamID) ([]Producer, error) {
	var live []Producer
	now := e.meta.Now().UnixMilli()
	_, _, err := e.inspect(id, func(_ Bounds, _ catalog.Stream, s *stream) {
		if s.producers != nil {
			live = s.producers.Describe(now)
		}
	})
	if err != nil || live != nil {
		return live, err
	}
	loaded, err := e.readCheckpoint(ctx, id)
	if err != nil {
		return nil, err
	}
	table, err := producers.Restore(loaded.data)
	return table.Describe(now), err
}
