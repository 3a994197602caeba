package broker

import (
	"context"
	"errors"
	"fmt"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/catalog"
)

// GroupPartitions is the number of partitions of the hidden topic for groups.
const GroupPartitions = 64

// Partition is a handle on one stream. It stays valid, and fails with
// storage.ErrNoStream, after its topic is deleted.
type Partition struct {
	broker *Broker
	topic  *Topic // Nil for the hidden topic.
	stream catalog.StreamID
	epoch  *int32 // If set, the only leader epoch at which it takes appends.
}

// Partition returns a partition of t.
func (b *Broker) Partition(t *Topic, index int32) (Partition, error) {
	if index < 0 || index >= t.Partitions() {
		return Partition{}, fmt.Errorf("%w: %d is not between 0 and %d", ErrNoPartition, index, t.Partitions()-1)
	}
	return Partition{broker: b, topic: t, stream: t.Streams()[index]}, nil
}

// GroupPartition returns a partition of the hidden topic, which no client can name.
func (b *Broker) GroupPartition(index int32) Partition {
	return Partition{broker: b, stream: b.meta.view().GroupStreams()[index]}
}

// Leader returns the partition's owner and leader epoch, or -1 for both if it is deleted.
func (p Partition) Leader() (node, epoch int32) {
	view := p.broker.meta.Catalog()
	stream, ok := view.Stream(p.stream)
	if !ok {
		return -1, -1
	}
	return stream.Owner, view.Epoch(stream)
}

// AtEpoch returns a handle whose appends fail with storage.ErrNotOwner at any other leader epoch.
func (p Partition) AtEpoch(epoch int32) Partition {
	p.epoch = &epoch
	return p
}

// Bounds returns the partition's readable range. It does no I/O.
func (p Partition) Bounds() (storage.Bounds, error) { return p.broker.engine.Bounds(p.stream) }

// Read adds whole batches to into, from the one that holds offset. It does not
// wait for new ones. The bounds are valid with storage.ErrOutOfRange too.
func (p Partition) Read(ctx context.Context, offset int64, limit storage.ReadLimit, into *storage.Records) (storage.Bounds, error) {
	if err := Authorize(ctx, access.Read, p.topic); err != nil {
		return storage.Bounds{}, err
	}
	// A reader is served though the database is down.
	if err := p.broker.Renew(ctx, p.topic); err != nil {
		p.broker.renewals.add(p.topic.ID)
	}
	bounds, err := p.broker.engine.Read(ctx, p.stream, offset, limit, into)
	if !errors.Is(err, storage.ErrOutOfRange) {
		return bounds, err
	}
	// A consumer resets its position on this answer, and the stream may have moved.
	if err := p.broker.catchUpForRequest(ctx); err != nil {
		return bounds, err
	}
	return p.broker.engine.Read(ctx, p.stream, offset, limit, into)
}

// Prefetch starts to load what a Read would need, and does not wait.
func (p Partition) Prefetch(offset int64, maxBytes int) {
	p.broker.engine.Prefetch(p.stream, offset, maxBytes)
}

// PrefetchProducers starts to load what an idempotent Append would need, and does not wait.
func (p Partition) PrefetchProducers() { p.broker.engine.PrefetchProducers(p.stream) }

// OffsetForTime returns the first record whose time is at least ms.
func (p Partition) OffsetForTime(ctx context.Context, ms int64) (storage.TimeOffset, error) {
	return p.broker.engine.OffsetForTime(ctx, p.stream, ms)
}

// OffsetOfMaxTime returns the first record with the partition's latest time.
func (p Partition) OffsetOfMaxTime(ctx context.Context) (storage.TimeOffset, error) {
	return p.broker.engine.OffsetOfMaxTime(ctx, p.stream)
}

// Trim deletes the records below offset, or all with -1, and returns the new bounds.
func (p Partition) Trim(ctx context.Context, offset int64) (storage.Bounds, error) {
	if err := Authorize(ctx, access.Trim, p.topic); err != nil {
		return storage.Bounds{}, err
	}
	// A node that has been replaced would judge the offset by an old end.
	if err := p.broker.catchUpForRequest(ctx); err != nil {
		return storage.Bounds{}, err
	}
	bounds, err := p.Bounds()
	if err != nil {
		return bounds, err
	}
	if cleanup := p.topic.Config.Cleanup(); cleanup.Compact && !cleanup.Delete {
		return bounds, ErrKeepsRecords
	}
	if offset == -1 {
		offset = bounds.End
	}
	return p.broker.engine.Trim(ctx, p.stream, offset)
}

// Watch starts to watch partitions. The caller must Close the result.
func (b *Broker) Watch(parts ...Partition) *storage.Watcher {
	ids := make([]catalog.StreamID, len(parts))
	for i, p := range parts {
		ids[i] = p.stream
	}
	return b.engine.Watch(ids...)
}
