package storage

import (
	"context"
	"fmt"
	"slices"

	"github.com/picokafka/picokafka/storage/catalog"
)

const maxTrimsPerCommand = 20_000

// Trim deletes the stream's records below offset, which must not be beyond its
// durable end, and returns its new bounds.
func (e *Engine) Trim(ctx context.Context, id catalog.StreamID, offset int64) (Bounds, error) {
	bounds, err := e.Bounds(id)
	switch {
	case err != nil:
		return bounds, err
	case offset < 0 || offset > bounds.End:
		return bounds, fmt.Errorf("%w: %d is not between 0 and %d", ErrOutOfRange, offset, bounds.End)
	case offset <= bounds.Start:
		return bounds, nil
	}
	if err := e.meta.Propose(ctx, catalog.Trim{Starts: []catalog.Mark{{Stream: id, Offset: offset}}}); err != nil {
		return bounds, err
	}
	e.Wake(id)
	return e.Bounds(id)
}

// expire applies retention. It reads nothing but the catalog.
func (e *Engine) expire(ctx context.Context) error {
	view, now := e.meta.Catalog(), e.meta.Now().UnixMilli()
	var starts []catalog.Mark
	for id, policy := range e.meta.Policies() {
		if offset, found := policy.expiredBelow(view, id, now); found {
			starts = append(starts, catalog.Mark{Stream: id, Offset: offset})
		}
	}
	for some := range slices.Chunk(starts, maxTrimsPerCommand) {
		if err := e.meta.Propose(ctx, catalog.Trim{Starts: some}); err != nil {
			return err
		}
		for _, start := range some {
			e.Wake(start.Stream)
		}
	}
	return nil
}

// expiredBelow treats extents as Kafka does segments: the oldest goes if all of
// it is too old, or if the rest alone reach the size limit.
func (p Policy) expiredBelow(view *catalog.Catalog, id catalog.StreamID, now int64) (offset int64, found bool) {
	if !p.Expire {
		return 0, false
	}
	stream, _ := view.Stream(id)
	left := stream.Bytes
	for x := range view.Extents(id, stream.Start) {
		left -= int64(x.Bytes)
		tooOld := p.RetentionMs >= 0 && now-x.Age.Newest > p.RetentionMs
		if tooMuch := p.RetentionBytes >= 0 && left >= p.RetentionBytes; !tooOld && !tooMuch {
			break
		}
		offset, found = x.End, true
	}
	return offset, found
}
