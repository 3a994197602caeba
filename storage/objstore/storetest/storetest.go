// Package storetest is the contract of objstore.Store as one suite, which every
// back end runs, and a wrapper that gives any bucket a network's faults.
package storetest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/picokafka/picokafka/storage/codec"
	"github.com/picokafka/picokafka/storage/objstore"
)

// Run checks a back end against the contract. Each call of open returns an empty bucket.
func Run(t *testing.T, open func(t *testing.T) objstore.Store) {
	run := func(name string, test func(bucket)) {
		t.Run(name, func(t *testing.T) { test(bucket{t, open(t)}) })
	}
	run("round trip", roundTrip)
	run("large object", largeObject)
	run("put replaces", putReplaces)
	run("missing key", missingKey)
	run("get is bounded", getIsBounded)
	run("read at", readAt)
	run("put if absent", putIfAbsent)
	run("one rival wins", oneRivalWins)
	run("delete", deleteObject)
	run("list", list)
	run("long list", longList)
}

// Bytes returns size bytes that depend on seed alone.
func Bytes(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data) // It cannot fail.
	return data
}

// bucket is one test's store, with steps that fail the test if they fail.
type bucket struct {
	*testing.T
	store objstore.Store
}

func (b bucket) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b bucket) put(key string, parts ...[]byte) {
	b.Helper()
	b.must(b.store.Put(b.Context(), key, parts...))
}

func (b bucket) wantObject(key string, want []byte) {
	b.Helper()
	got, err := b.store.Get(b.Context(), key, int64(len(want)))
	if err != nil || !bytes.Equal(got, want) {
		b.Fatalf("%s holds %d bytes (%v) that are not the %d written", key, len(got), err, len(want))
	}
}

// wantError also checks that the error says which object it is about.
func (b bucket) wantError(key string, err, want error) {
	b.Helper()
	if !errors.Is(err, want) || !strings.Contains(err.Error(), b.store.Locate(key)) {
		b.Fatalf("got %v, want %v about %s", err, want, b.store.Locate(key))
	}
}

func (b bucket) wantKeys(dir string, want ...string) {
	b.Helper()
	got, err := b.store.List(b.Context(), dir)
	b.must(err)
	if slices.Sort(got); !slices.Equal(got, want) {
		b.Fatalf("%s lists %q, want %q", dir, got, want)
	}
}

func roundTrip(b bucket) {
	for i, sizes := range [][]int{{}, {0}, {1}, {4096}, {3, 0, 4093, 1}, {0, 100_000, 7, 0}} {
		key := fmt.Sprintf("data/1-1/%d", i)
		var parts [][]byte
		for j, size := range sizes {
			parts = append(parts, Bytes(byte(j), size))
		}
		want := slices.Concat(parts...)
		b.put(key, parts...)
		if !bytes.Equal(slices.Concat(parts...), want) {
			b.Fatalf("Put changed its parts of sizes %v", sizes)
		}
		for _, part := range parts {
			clear(part)
		}
		b.wantObject(key, want)
	}
}

// It is large enough for S3 to take it in parts, whose edges are not the slices'.
func largeObject(b bucket) {
	data := Bytes(1, 17<<20+1)
	b.put("large", slices.Collect(slices.Chunk(data, 1_000_003))...)
	b.wantObject("large", data)
}

func putReplaces(b bucket) {
	b.put("key", Bytes(1, 10_000))
	b.put("key", Bytes(2, 10))
	b.wantObject("key", Bytes(2, 10))
}

func missingKey(b bucket) {
	b.put("dir/present", Bytes(1, 1))
	for _, key := range []string{"absent", "dir/absent", "dir/presen", "no/such/dir"} {
		_, err := b.store.Get(b.Context(), key, 10)
		b.wantError(key, err, objstore.ErrNotFound)
		b.wantError(key, b.store.ReadAt(b.Context(), key, 0, make([]byte, 1)), objstore.ErrNotFound)
	}
}

func getIsBounded(b bucket) {
	b.put("key", Bytes(1, 100))
	if data, err := b.store.Get(b.Context(), "key", 99); err == nil || errors.Is(err, objstore.ErrNotFound) {
		b.Fatalf("got %d bytes and %v, want a refusal", len(data), err)
	}
}

func readAt(b bucket) {
	const size = 10_000
	data := Bytes(1, size)
	b.put("key", data)
	for _, r := range []struct{ pos, n int }{{0, 0}, {0, 1}, {0, size}, {1, size - 1}, {4095, 2}, {size - 1, 1}} {
		got := make([]byte, r.n)
		if err := b.store.ReadAt(b.Context(), "key", int64(r.pos), got[:r.n/3], got[r.n/3:]); err != nil || !bytes.Equal(got, data[r.pos:r.pos+r.n]) {
			b.Fatalf("%d bytes at %d are wrong (%v)", r.n, r.pos, err)
		}
	}
	for _, r := range []struct{ pos, n int }{{0, size + 1}, {size - 1, 2}, {size, 1}, {2 * size, 1}} {
		b.wantError("key", b.store.ReadAt(b.Context(), "key", int64(r.pos), make([]byte, r.n)), io.ErrUnexpectedEOF)
	}
	large, got := Bytes(2, 600_000), make([]byte, 599_999)
	b.put("large", large)
	sums, err := objstore.ReadAndSum(b.Context(), b.store, "large", 1, got[:9], got[9:])
	if err != nil || !bytes.Equal(got, large[1:]) || !slices.Equal(sums, []uint32{codec.Checksum(0, large[1:10]), codec.Checksum(0, large[10:])}) {
		b.Fatalf("the bytes or their sums are wrong (%v)", err)
	}
	b.put("empty")
	b.wantError("empty", b.store.ReadAt(b.Context(), "empty", 0, make([]byte, 1)), io.ErrUnexpectedEOF)
}

func putIfAbsent(b bucket) {
	for _, size := range []int{1, 8 << 20} {
		key := fmt.Sprintf("dir/%d", size)
		b.must(b.store.PutIfAbsent(b.Context(), key, Bytes(1, size)))
		b.wantError(key, b.store.PutIfAbsent(b.Context(), key, Bytes(2, size)), objstore.ErrExists)
		b.wantObject(key, Bytes(1, size))
	}
	b.wantKeys("dir/", "dir/1", "dir/8388608")
}

func oneRivalWins(b bucket) {
	for round := range 10 {
		key := fmt.Sprintf("dir/%d", round)
		var errs [8]error
		var rivals sync.WaitGroup
		for i := range errs {
			rivals.Go(func() { errs[i] = b.store.PutIfAbsent(b.Context(), key, Bytes(byte(i), 5000)) })
		}
		rivals.Wait()
		winner := slices.Index(errs[:], nil)
		for i, err := range errs {
			if i != winner {
				b.wantError(key, err, objstore.ErrExists)
			}
		}
		b.wantObject(key, Bytes(byte(winner), 5000))
	}
}

func deleteObject(b bucket) {
	b.put("dir/gone", Bytes(1, 1))
	b.put("dir/kept", Bytes(2, 1))
	for _, key := range []string{"dir/gone", "dir/gone", "no/such/dir"} {
		b.must(b.store.Delete(b.Context(), key))
	}
	_, err := b.store.Get(b.Context(), "dir/gone", 1)
	b.wantError("dir/gone", err, objstore.ErrNotFound)
	b.wantKeys("dir/", "dir/kept")
	b.must(b.store.PutIfAbsent(b.Context(), "dir/gone", Bytes(3, 1)))
}

func list(b bucket) {
	b.wantKeys("data/1-1/")
	for _, key := range []string{"data/1-1/a", "data/1-1/b", "data/1-11/c", "data/top", "other"} {
		b.put(key, Bytes(1, 1))
	}
	b.wantKeys("data/1-1/", "data/1-1/a", "data/1-1/b")
	b.wantKeys("data/1/")
	// A back end may name the directories in it too, but nothing inside them.
	keys, err := b.store.List(b.Context(), "data/")
	b.must(err)
	keys = slices.DeleteFunc(keys, func(key string) bool { return key == "data/1-1" || key == "data/1-11" })
	if !slices.Equal(keys, []string{"data/top"}) {
		b.Fatalf("data/ lists %q, want data/top", keys)
	}
}

// S3's pages hold 1,000 keys.
func longList(b bucket) {
	keys := make([]string, 1005)
	var puts errgroup.Group
	puts.SetLimit(16)
	for i := range keys {
		keys[i] = fmt.Sprintf("dir/%04d", i)
		puts.Go(func() error { return b.store.Put(b.Context(), keys[i], []byte{1}) })
	}
	b.must(puts.Wait())
	b.wantKeys("dir/", keys...)
}
