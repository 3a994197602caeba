package buffer

import (
	"testing"
	"unsafe"

	"pgregory.net/rapid"
)

func TestSizeForWastesAtMostAQuarter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(minBytes, 1<<30).Draw(t, "n")
		if size := SizeFor(n); size < n || size > n+n/4 || SizeFor(size) != size {
			t.Fatalf("SizeFor(%d) = %d", n, size)
		}
	})
}

func TestBufferIsReusedOnlyAfterItsLastRelease(t *testing.T) {
	pool := NewPool(1 << 20)
	defer pool.Close()
	first := pool.Get(100_000)
	address := unsafe.SliceData(first.B)
	if uintptr(unsafe.Pointer(address))%4096 != 0 {
		t.Fatal("a large buffer is not aligned")
	}
	first.Retain()
	first.Release()
	second := pool.Get(100_000)
	defer second.Release()
	first.Release()
	third := pool.Get(100_001)
	defer third.Release()
	if unsafe.SliceData(second.B) == address || unsafe.SliceData(third.B) != address || len(third.B) != 100_001 {
		t.Fatal("memory was shared while held, or not reused once free")
	}
	if pool.InUse() != 2*int64(SizeFor(100_000)) {
		t.Fatalf("InUse = %d", pool.InUse())
	}
}

func TestOnlyANewBufferIsFreshAndPopulatingKeepsItsBytes(t *testing.T) {
	pool := NewPool(1 << 20)
	defer pool.Close()
	first := pool.Get(mappedBytes)
	first.B[0] = 7
	if first.Populate(); !first.IsFresh() || first.B[0] != 7 {
		t.Fatalf("fresh is %t, and the first byte %d", first.IsFresh(), first.B[0])
	}
	first.Release()
	again := pool.Get(mappedBytes)
	defer again.Release()
	if again.IsFresh() {
		t.Fatal("a buffer is fresh in its second use")
	}
}

func TestIdleMemoryIsBounded(t *testing.T) {
	const limit = 1 << 20
	pool := NewPool(limit)
	for size := 1000; size < 4*limit; size += size / 3 {
		pool.Get(size).Release()
		if pool.idleBytes > limit {
			t.Fatalf("%d bytes are idle", pool.idleBytes)
		}
	}
	if pool.Close(); pool.idleBytes != 0 || pool.InUse() != 0 {
		t.Fatalf("after Close, %d bytes are idle and %d in use", pool.idleBytes, pool.InUse())
	}
}
