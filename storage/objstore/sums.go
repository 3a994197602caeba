package objstore

import (
	"context"

	"github.com/picokafka/picokafka/storage/codec"
)

// Summer is a Store that checksums bytes as they arrive. They are then still
// in the processor's cache, which makes that three times as fast.
type Summer interface {
	// ReadAndSum is ReadAt, and returns the codec.Checksum of each part.
	ReadAndSum(ctx context.Context, key string, pos int64, parts ...[]byte) ([]uint32, error)
}

// ReadAndSum is that of a Summer, for any Store.
func ReadAndSum(ctx context.Context, s Store, key string, pos int64, parts ...[]byte) ([]uint32, error) {
	if summer, ok := s.(Summer); ok {
		return summer.ReadAndSum(ctx, key, pos, parts...)
	}
	if err := s.ReadAt(ctx, key, pos, parts...); err != nil {
		return nil, err
	}
	sums := make([]uint32, len(parts))
	for i, part := range parts {
		sums[i] = codec.Checksum(0, part)
	}
	return sums, nil
}
