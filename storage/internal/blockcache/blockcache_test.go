package blockcache

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picokafka/picokafka/storage/catalog"
)

const (
	blockBytes = 64 << 10
	capacity   = 32 * (blockBytes + entryBytes)
)

// Blocks 0 to 99 are neighbours in one object, 100 to 199 in the next, and so on.
func key(n int) Key {
	return Key{Object: catalog.ObjectID(n / 100), Span: catalog.Span{Pos: uint32(n%100) * blockBytes, Len: blockBytes, Sum: uint32(n)}}
}

func keys(from, count int) (all []Key) {
	for n := range count {
		all = append(all, key(from+n))
	}
	return all
}

func counting(t *testing.T, fetches *atomic.Int32, before func() error) *Cache {
	c := New(capacity, noLoan, func(_ context.Context, keys []Key, data [][]byte) error {
		fetches.Add(1)
		for i, key := range keys {
			data[i][0] = byte(key.Span.Sum)
		}
		return before()
	})
	t.Cleanup(func() {
		if c.Close(); c.pool.InUse() != 0 {
			t.Errorf("%d bytes leaked", c.pool.InUse())
		}
	})
	return c
}

func noLoan() int64 { return 0 }

func succeed() error { return nil }

func get(t *testing.T, c *Cache, n int) (wasAhead bool) {
	t.Helper()
	buf, wasAhead, err := c.Get(t.Context(), key(n))
	if err != nil || buf.B[0] != byte(n) || c.pool.InUse() > capacity {
		t.Fatalf("block %d: %v, with %d bytes in use", n, err, c.pool.InUse())
	}
	buf.Release()
	return wasAhead
}

func TestLeastRecentlyUsedGoesFirst(t *testing.T) {
	var fetches atomic.Int32
	c := counting(t, &fetches, succeed)
	for n := 1; n < 100; n++ {
		get(t, c, n)
		get(t, c, 0)
	}
	if get(t, c, 1); fetches.Load() != 101 {
		t.Fatalf("%d fetches", fetches.Load())
	}
}

func TestFailureIsNotCachedAndGivingUpFailsNobodyElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var fetches atomic.Int32
		outage := errors.New("outage")
		c := counting(t, &fetches, func() error {
			if time.Sleep(time.Second); fetches.Load() == 1 {
				return outage
			}
			return nil
		})
		if _, _, err := c.Get(t.Context(), key(1)); !errors.Is(err, outage) {
			t.Fatalf("got %v", err)
		}
		impatient, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if _, _, err := c.Get(impatient, key(1)); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("got %v", err)
		}
		if get(t, c, 1); fetches.Load() != 2 {
			t.Fatalf("%d fetches", fetches.Load())
		}
		for range 20 {
			buf, _, err := c.Get(impatient, key(1))
			if err != nil {
				t.Fatalf("a block that is here gave %v", err)
			}
			buf.Release()
		}
	})
}

func TestSlowRequestsDoNotPileUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var fetches atomic.Int32
		c := counting(t, &fetches, func() error {
			time.Sleep(time.Hour)
			return nil
		})
		for reader := range 20 {
			c.ReadAhead(catalog.StreamID(reader+1), keys(reader*100, 50))
			if time.Sleep(2 * aheadLifetime); c.pool.InUse() > capacity {
				t.Fatalf("%d bytes are in use", c.pool.InUse())
			}
		}
	})
}

func TestFaultInOneBlockDoesNotFailItsNeighbour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New(capacity, noLoan, func(_ context.Context, keys []Key, data [][]byte) error {
			if time.Sleep(time.Second); slices.Contains(keys, key(1)) {
				return errors.New("damaged")
			}
			data[0][0] = 0
			return nil
		})
		defer c.Close()
		c.ReadAhead(1, keys(0, 2))
		get(t, c, 0)
	})
}

func TestReadAheadIsSharedAndOutlastsOtherBlocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var fetches atomic.Int32
		c := counting(t, &fetches, succeed)
		granted := func(reader catalog.StreamID) (count int) {
			c.ReadAhead(reader, keys(int(reader)*100, 50))
			for c.Has(key(int(reader)*100 + count)) {
				count++
			}
			synctest.Wait()
			return count
		}
		if first, second := granted(1), granted(2); first != 16 || second != 8 || fetches.Load() != 4+4 {
			t.Fatalf("the readers got %d and %d blocks in %d requests", first, second, fetches.Load())
		}
		for n := range 50 {
			get(t, c, n)
		}
		if !get(t, c, 100) || get(t, c, 100) {
			t.Fatal("a block that was read ahead did not wait for its reader")
		}
		time.Sleep(aheadLifetime + time.Second)
		if third := granted(3); third != 16 {
			t.Fatalf("after the others left, a reader got %d blocks", third)
		}
	})
}

func TestLoanServesOnlyReadingAheadAndIsRepaid(t *testing.T) {
	for name, finish := range map[string]func(*Cache){
		"by reading": func(c *Cache) {
			for n := range 60 {
				buf, wasAhead, err := c.Get(context.Background(), key(n))
				if err != nil || !wasAhead {
					t.Fatalf("block %d: %v, read ahead: %t", n, err, wasAhead)
				}
				buf.Release()
			}
		},
		"when the reader has gone": func(c *Cache) {
			time.Sleep(2 * aheadLifetime)
			c.Expire()
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			c := counting(t, new(atomic.Int32), succeed)
			c.loan = func() int64 { return 2 * capacity }
			get(t, c, 100)
			c.ReadAhead(1, keys(0, 60))
			if synctest.Wait(); !c.Has(key(59)) || !c.Has(key(100)) || c.Overdrawn() {
				t.Fatalf("%s: the loan did not hold the blocks", name)
			}
			if finish(c); c.pool.InUse() > capacity {
				t.Errorf("%s: %d bytes are still in use", name, c.pool.InUse())
			}
		})
	}
}
