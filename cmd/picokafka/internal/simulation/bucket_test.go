package simulation

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/picokafka/picokafka/storage/objstore"
	"github.com/picokafka/picokafka/storage/objstore/storetest"
)

func TestTheSimulatedBucketKeepsTheContract(t *testing.T) {
	storetest.Run(t, func(*testing.T) objstore.Store { return newBucket() })
}

// bucket is an objstore.Store in memory, which never fails. Its listings are unordered.
type bucket struct {
	mu      sync.Mutex
	objects map[string][]byte // Replaced, never changed.
}

func newBucket() *bucket { return &bucket{objects: map[string][]byte{}} }

func (b *bucket) Locate(key string) string { return "simulated://" + key }

func (b *bucket) Put(_ context.Context, key string, parts ...[]byte) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.objects[key] = slices.Concat(parts...)
	return nil
}

func (b *bucket) PutIfAbsent(_ context.Context, key string, data []byte) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, taken := b.objects[key]; taken {
		return fmt.Errorf("%s: %w", b.Locate(key), objstore.ErrExists)
	}
	b.objects[key] = slices.Clone(data)
	return nil
}

func (b *bucket) find(key string) ([]byte, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	data, found := b.objects[key]
	if !found {
		return nil, fmt.Errorf("%s: %w", b.Locate(key), objstore.ErrNotFound)
	}
	return data, nil
}

func (b *bucket) Get(_ context.Context, key string, maxBytes int64) ([]byte, error) {
	data, err := b.find(key)
	if int64(len(data)) > maxBytes {
		return nil, fmt.Errorf("%s holds more than %d bytes", b.Locate(key), maxBytes)
	}
	return slices.Clone(data), err
}

func (b *bucket) ReadAt(_ context.Context, key string, pos int64, parts ...[]byte) error {
	data, err := b.find(key)
	if err != nil {
		return err
	}
	return b.fill(key, data, pos, parts)
}

func (b *bucket) fill(key string, data []byte, pos int64, parts [][]byte) error {
	for _, part := range parts {
		if copy(part, data[min(pos, int64(len(data))):]) < len(part) {
			return fmt.Errorf("%s: %w", b.Locate(key), io.ErrUnexpectedEOF)
		}
		pos += int64(len(part))
	}
	return nil
}

func (b *bucket) Delete(_ context.Context, key string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.objects, key)
	return nil
}

func (b *bucket) List(_ context.Context, dir string) (keys []string, _ error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for key := range b.objects {
		if name, under := strings.CutPrefix(key, dir); under && !strings.Contains(name, "/") {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

// remoteBucket is the bucket as one process reaches it.
type remoteBucket struct {
	*bucket
	p *process
}

func (r remoteBucket) Put(ctx context.Context, key string, parts ...[]byte) error {
	data := slices.Concat(parts...)
	return change(ctx, r.p, r.p.node.toBucket, func() error { return r.bucket.Put(ctx, key, data) })
}

func (r remoteBucket) PutIfAbsent(ctx context.Context, key string, data []byte) error {
	data = slices.Clone(data)
	return change(ctx, r.p, r.p.node.toBucket, func() error { return r.bucket.PutIfAbsent(ctx, key, data) })
}

func (r remoteBucket) Delete(ctx context.Context, key string) error {
	if strings.HasPrefix(key, "data/") {
		r.p.world.history.count(objectDeleted)
	}
	return change(ctx, r.p, r.p.node.toBucket, func() error { return r.bucket.Delete(ctx, key) })
}

func (r remoteBucket) Get(ctx context.Context, key string, maxBytes int64) ([]byte, error) {
	return call(ctx, r.p, r.p.node.toBucket, func() ([]byte, error) { return r.bucket.Get(ctx, key, maxBytes) })
}

func (r remoteBucket) ReadAt(ctx context.Context, key string, pos int64, parts ...[]byte) error {
	data, err := call(ctx, r.p, r.p.node.toBucket, func() ([]byte, error) { return r.find(key) })
	if err != nil {
		return err
	}
	return r.fill(key, data, pos, parts)
}

func (r remoteBucket) List(ctx context.Context, dir string) ([]string, error) {
	return call(ctx, r.p, r.p.node.toBucket, func() ([]string, error) { return r.bucket.List(ctx, dir) })
}
