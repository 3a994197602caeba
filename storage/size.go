package storage

import "github.com/picokafka/picokafka/storage/catalog"

// StoredBytes is the size of a stream's extents, and of its durable batches that
// are not yet flushed. It does no I/O.
func (e *Engine) StoredBytes(id catalog.StreamID) (bytes int64, err error) {
	view, _, err := e.inspect(id, func(bounds Bounds, stored catalog.Stream, s *stream) {
		for _, kept := range s.seek(max(stored.End, bounds.Start)) {
			if kept.batch.BaseOffset() < bounds.End {
				bytes += int64(len(kept.batch))
			}
		}
	})
	if err != nil {
		return 0, err
	}
	stored, _ := view.Stream(id)
	return bytes + stored.Bytes, nil
}
