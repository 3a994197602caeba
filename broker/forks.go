package broker

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/batch"
)

var (
	// ErrInvalidFork refuses a fork at a place that its parent does not have.
	ErrInvalidFork = errors.New("invalid fork")
	// ErrGone is the ErrNoTopic of a deleted stream whose forks keep its path from being used again.
	ErrGone = fmt.Errorf("%w: the stream is deleted, and still has forks", ErrNoTopic)
)

// ForkSpec is where a new stream branches off another.
type ForkSpec struct {
	Parent *Topic
	Offset int64 // The first that is not inherited, or -1 for the parent's end.
	// SubOffset inherits part of the append at Offset too: so many records of a
	// JSON stream, or bytes of the record of any other.
	SubOffset int64
}

func (spec StreamSpec) inherit() (StreamSpec, error) {
	parent := spec.Fork.Parent
	switch {
	case parent.Partitions() != 1 || spec.Partitions > 1:
		return spec, fmt.Errorf("%w: a fork and its parent have one partition each", ErrInvalidFork)
	case spec.Fork.Offset < -1 || spec.Fork.SubOffset < 0:
		return spec, fmt.Errorf("%w: its offset is negative", ErrInvalidFork)
	case spec.ContentType == "":
		spec.ContentType = parent.ContentType
	case !sameMediaType(spec.ContentType, parent.ContentType):
		return spec, fmt.Errorf("%w: a fork has the content type of its parent, %q", ErrTopicExists, parent.ContentType)
	}
	// Under another binding, the records that it inherits would not have been checked.
	bound := parent.Config.Binding()
	if spec.Binding.Subject != "" && spec.Binding.Subject != bound.Subject || spec.Binding.Validate && !bound.Validate {
		return spec, fmt.Errorf("%w: a fork has the schema and validation of its parent", ErrInvalidFork)
	}
	spec.Binding = bound
	if spec.Expiry.Kind == state.NoExpiry {
		spec.Expiry = parent.Expiry()
	}
	return spec, nil
}

// compare takes a repeated fork at the parent's end as the same, though that end has moved.
func (spec *ForkSpec) compare(has *state.Fork) error {
	switch {
	case spec == nil && has == nil:
		return nil
	case spec == nil || has == nil || spec.Parent.ID != has.Parent:
		return fmt.Errorf("%w with another parent", ErrTopicExists)
	case spec.Offset != -1 && spec.Offset != has.Offset || spec.SubOffset != has.SubOffset:
		return fmt.Errorf("%w as a fork at offset %d and sub-offset %d", ErrTopicExists, has.Offset, has.SubOffset)
	}
	return nil
}

// branch finds what a fork inherits: whole records, and then perhaps the prefix of one.
func (b *Broker) branch(ctx context.Context, spec ForkSpec) (birth storage.Birth, prefix []batch.Record, fork *state.Fork, err error) {
	// A node that has been replaced would judge the offset by an old end.
	if err := b.catchUpForRequest(ctx); err != nil {
		return birth, nil, nil, err
	}
	parent, err := b.Locate(ctx, spec.Parent, 0)
	if err != nil {
		return birth, nil, nil, err
	}
	if spec.Offset == -1 {
		bounds, err := parent.Bounds()
		if err != nil {
			return birth, nil, nil, err
		}
		spec.Offset = bounds.Stable
	}
	birth = storage.Birth{Parent: parent.stream, Offset: spec.Offset}
	fork = &state.Fork{Parent: spec.Parent.ID, Offset: spec.Offset, SubOffset: spec.SubOffset}
	switch {
	case spec.SubOffset == 0:
	case isJSON(spec.Parent):
		birth.Offset, err = parent.skipRecords(ctx, spec.Offset, spec.SubOffset)
	default:
		birth.Offset, prefix, err = parent.cutRecord(ctx, spec.Offset, spec.SubOffset)
	}
	if errors.Is(err, storage.ErrOutOfRange) {
		err = fmt.Errorf("%w: %w", ErrInvalidFork, err)
	}
	return birth, prefix, fork, err
}

// skipRecords returns the offset after count records of the append at offset.
func (p Partition) skipRecords(ctx context.Context, offset, count int64) (next int64, err error) {
	seen := int64(0)
	err = p.eachInNextBatch(ctx, offset, func(r batch.Record) bool {
		seen, next = seen+1, r.Offset+1
		return seen < count
	})
	if err == nil && seen < count {
		err = fmt.Errorf("%w: the append at offset %d has %d messages from there, not %d", ErrInvalidFork, offset, seen, count)
	}
	return next, err
}

// cutRecord returns the first record from offset with only size bytes of its value, and where it is.
func (p Partition) cutRecord(ctx context.Context, offset, size int64) (at int64, prefix []batch.Record, err error) {
	length := 0
	err = p.eachInNextBatch(ctx, offset, func(r batch.Record) bool {
		if at, length = r.Offset, len(r.Value); int64(length) >= size {
			prefix = []batch.Record{{Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value[:size])}}
		}
		return false
	})
	if err == nil && prefix == nil {
		err = fmt.Errorf("%w: the record at offset %d has %d bytes, not %d", ErrInvalidFork, offset, length, size)
	}
	return at, prefix, err
}

// eachInNextBatch calls fn with the records from offset of the first committed batch that has any.
func (p Partition) eachInNextBatch(ctx context.Context, offset int64, fn func(batch.Record) bool) error {
	var read storage.Records
	defer read.Release()
	for found := false; !found; read.Release() {
		if _, err := p.Read(ctx, offset, storage.ReadLimit{AtLeastOne: true, Committed: true}, &read); err != nil || len(read.Slices) == 0 {
			return err
		}
		b, _, err := batch.Next(read.Slices[0])
		if err == nil && !read.Hidden()(b) {
			err = b.Each(func(r batch.Record) bool {
				found = found || r.Offset >= offset
				return !found || fn(r)
			})
		}
		if err != nil {
			return err
		}
		offset = b.NextOffset()
	}
	return nil
}
