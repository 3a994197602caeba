package storage_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/vfs"
	"github.com/picokafka/picokafka/storage/vfs/vfstest"
)

const (
	hourMs = int64(time.Hour / time.Millisecond)
	// settle is long enough for a flush, a round of upkeep and the grace period.
	settle = 5 * time.Minute
)

// withUpkeep runs a test on an engine that flushes each second and has the least memory for upkeep.
func withUpkeep(t *testing.T, test func(t *testing.T, m *machine, e engine)) {
	inBubble(t, func(t *testing.T, m *machine) {
		m.limits.FlushInterval, m.limits.UpkeepBytes = time.Second, 1<<20
		e := m.open()
		// Off the engine's ticks, so that no step of a test races a flush at the same instant.
		time.Sleep(250 * time.Millisecond)
		test(t, m, e)
	})
}

func (e engine) start(id catalog.StreamID) int64 {
	e.t.Helper()
	bounds, err := e.Bounds(id)
	if err != nil {
		e.t.Fatal(err)
	}
	return bounds.Start
}

func (m *machine) bucketHolds(text string) bool {
	return slices.ContainsFunc(m.files("objects", ""), func(path string) bool {
		data, _ := vfs.ReadFile(m.disk, path, 1<<30)
		return bytes.Contains(data, []byte(text))
	})
}

func (m *machine) extents(id catalog.StreamID) []catalog.Extent {
	return slices.Collect(m.catalog().Extents(id, -1))
}

func TestRetentionByTimeIsLateByAQuarterAtMost(t *testing.T) {
	withUpkeep(t, func(t *testing.T, m *machine, e engine) {
		id := m.createStreamWith(storage.Policy{Expire: true, RetentionMs: hourMs, RetentionBytes: -1})
		timeless := m.createStreamWith(storage.Policy{Expire: true, RetentionMs: hourMs, RetentionBytes: -1})
		for minute := range int64(240) {
			e.append(id, batchAt(nowMs(), fmt.Sprint("minute ", minute)))
			e.append(timeless, batchAt(-1, "no time"))
			for _, id := range []catalog.StreamID{id, timeless} {
				if kept := minute + 1 - e.start(id); kept < min(minute+1, 61) || kept > 77 {
					t.Fatalf("after %d minutes, stream %d keeps %d", minute, id, kept)
				}
			}
			time.Sleep(time.Minute)
		}
		time.Sleep(time.Hour + settle)
		if e.start(id) != 240 || len(m.objects()) != 0 {
			t.Fatalf("the stream starts at %d, and the bucket has %v", e.start(id), m.objects())
		}
		if ack := m.restart(e).append(id, batchOf("next")); ack.BaseOffset != 240 {
			t.Fatalf("an emptied stream went on at %d", ack.BaseOffset)
		}
	})
}

func TestRetentionBySizeLevelsOff(t *testing.T) {
	withUpkeep(t, func(t *testing.T, m *machine, e engine) {
		const limit = 100 << 10
		id := m.createStreamWith(storage.Policy{Expire: true, RetentionMs: -1, RetentionBytes: limit})
		for i := range 1000 {
			e.append(id, from(1, 0, int32(i), batchOf(padded("", 1000))))
			time.Sleep(5 * time.Second)
			if stream, _ := m.catalog().Stream(id); i > 200 && (stream.Bytes < limit || stream.Bytes > limit*4/3 || countObjects(m.catalog()) > 50) {
				t.Fatalf("after %d appends: %d bytes, in a catalog of %d objects", i, stream.Bytes, countObjects(m.catalog()))
			}
		}
	})
}

func TestTrim(t *testing.T) {
	for _, flushed := range []bool{false, true} {
		t.Run(fmt.Sprint("flushed: ", flushed), func(t *testing.T) {
			withUpkeep(t, func(t *testing.T, m *machine, e engine) {
				id := m.createStream()
				e.append(id, batchAt(90, "secret"))
				e.append(id, batchAt(20, "b", "c"))
				e.append(id, batchAt(10, padded("d", 5000)))
				if flushed {
					time.Sleep(settle)
				}
				_, err := e.Trim(t.Context(), id, 5)
				wantError(t, err, storage.ErrOutOfRange, "")
				for _, offset := range []int64{2, 1} {
					if bounds, err := e.Trim(t.Context(), id, offset); err != nil || bounds.Start != 2 {
						t.Fatalf("trimming to %d gave %+v, %v", offset, bounds, err)
					}
				}
				check := func(e engine) {
					t.Helper()
					_, err := e.Read(t.Context(), id, 1, storage.ReadLimit{AtLeastOne: true}, &storage.Records{})
					wantError(t, err, storage.ErrOutOfRange, "")
					first, _ := e.OffsetForTime(t.Context(), id, 0)
					latest, _ := e.OffsetOfMaxTime(t.Context(), id)
					if len(e.batches(id, 2, 1<<20)) != 2 || first.Offset != 2 || latest.Offset != 2 {
						t.Fatalf("the first record is %+v, and the latest %+v", first, latest)
					}
				}
				check(e)
				m = m.crash()
				e = m.open()
				check(e)
				time.Sleep(settle)
				if check(e); m.bucketHolds("secret") {
					t.Fatal("a trimmed record is still in the bucket")
				}
			})
		})
	}
}

func TestDeletedBytesLeaveAnObjectThatIsMostlyAlive(t *testing.T) {
	withUpkeep(t, func(t *testing.T, m *machine, e engine) {
		doomed, kept := m.createStream(), m.createStream()
		e.append(doomed, batchOf("secret"))
		e.append(kept, from(1, 0, 0, batchOf(padded("kept", 10_000))))
		time.Sleep(settle)
		m.change(func(c *catalog.Catalog) { c.DeleteStream(doomed, nowMs()) })
		time.Sleep(settle)
		if m.bucketHolds("secret") || len(m.objects()) != 1 {
			t.Fatalf("the bucket has %v", m.objects())
		}
		e = m.restart(e)
		if ack := e.append(kept, from(1, 0, 0, batchOf("retry"))); !ack.Duplicate {
			t.Fatal("the checkpoint did not move with its object")
		}
		wantValues(t, e.values(kept), padded("kept", 10_000))
	})
}

func TestMergingKeepsObjectsAndExtentsFewAndThenRests(t *testing.T) {
	withUpkeep(t, func(t *testing.T, m *machine, e engine) {
		const flushes = 300
		small, large := make([]catalog.StreamID, 30), m.createStream()
		for i := range small {
			small[i] = m.createStream()
		}
		var want []string
		for i := range flushes {
			want = append(want, fmt.Sprint(i))
			for _, id := range small {
				e.enqueue(id, from(1, 0, int32(i), batchOf(want[i])))
			}
			e.append(large, batchOf(padded("", 30<<10)))
			time.Sleep(10 * time.Second)
		}
		time.Sleep(settle)

		owners := map[catalog.ObjectID][]catalog.StreamID{}
		for x := range m.catalog().ExtentsFrom(0) {
			owners[x.Object] = append(owners[x.Object], x.Stream)
		}
		alone := slices.DeleteFunc(m.extents(large), func(x catalog.Extent) bool { return len(owners[x.Object]) > 1 })
		if len(m.objects()) > flushes/5 || len(m.extents(small[0])) > 20 || len(alone) < len(m.extents(large))*3/4 {
			t.Fatalf("%d objects; a small stream has %d extents; the large one has %d, of which %d alone",
				len(m.objects()), len(m.extents(small[0])), len(m.extents(large)), len(alone))
		}
		m.setHook(func(op vfstest.Op, name string) error {
			t.Errorf("an idle node did %s %s", op, name)
			return nil
		})
		time.Sleep(time.Hour)
		m.setHook(nil)
		e = m.restart(e)
		for _, id := range small {
			wantValues(t, e.values(id), want...)
		}
		if len(e.values(large)) != flushes {
			t.Fatal("the large stream lost records")
		}
	})
}

func TestLargeObjectsAreMergedOnlyIfTheyShareStreams(t *testing.T) {
	withUpkeep(t, func(t *testing.T, m *machine, e engine) {
		flushAll := func(streams []catalog.StreamID) {
			for _, id := range streams {
				e.enqueue(id, batchOf(padded("", 2<<10)))
			}
			time.Sleep(10 * time.Second)
		}
		sets := make([][]catalog.StreamID, 8)
		for i := range sets {
			for range 150 { // Nearly a full object of 341 KiB.
				sets[i] = append(sets[i], m.createStream())
			}
			flushAll(sets[i])
		}
		written := m.objects()
		if time.Sleep(settle); len(written) != len(sets) || !slices.Equal(m.objects(), written) {
			t.Fatalf("the objects %v became %v", written, m.objects())
		}
		for _, streams := range sets {
			flushAll(streams)
		}
		time.Sleep(settle)
		if first := sets[0][0]; len(m.extents(first)) != 1 || len(e.values(first)) != 2 {
			t.Fatalf("a stream has %d extents and %d records", len(m.extents(first)), len(e.values(first)))
		}
	})
}

// fillForMerge leaves eight small objects, which the next round of upkeep merges.
func fillForMerge(e engine, id catalog.StreamID) (values []string) {
	for i := range 8 {
		values = append(values, fmt.Sprint("value ", i))
		e.append(id, from(1, 0, int32(i), batchOf(values[i])))
		time.Sleep(1100 * time.Millisecond)
	}
	return values
}

func TestRewriteYieldsToWhatHappenedMeanwhile(t *testing.T) {
	withUpkeep(t, func(t *testing.T, m *machine, e engine) {
		id := m.createStream()
		release := m.hold(beforeCommit, "Rewrite")
		fillForMerge(e, id)
		time.Sleep(time.Minute)
		e.append(id, from(1, 0, 8, batchOf("newer checkpoint")))
		if _, err := e.Trim(t.Context(), id, 3); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Minute)
		release()
		synctest.Wait()
		if extents := m.extents(id); len(extents) != 2 || e.start(id) != 3 {
			t.Fatalf("the stream starts at %d, with extents %+v", e.start(id), extents)
		}
		time.Sleep(settle)
		e = m.restart(e)
		if ack := e.append(id, from(1, 0, 8, batchOf("retry"))); !ack.Duplicate || len(e.batches(id, 3, 1<<20)) != 6 || m.bucketHolds("value 2") {
			t.Fatalf("got %+v, and %d batches", ack, len(e.batches(id, 3, 1<<20)))
		}
	})
}

func TestRewriteWhoseReplyIsLostAppliesOnce(t *testing.T) {
	withUpkeep(t, func(t *testing.T, m *machine, e engine) {
		id := m.createStream()
		m.setHook(func(op vfstest.Op, name string) error {
			if op == afterCommit && strings.Contains(name, "Rewrite") {
				return errInjected
			}
			return nil
		})
		want := fillForMerge(e, id)
		time.Sleep(settle)
		if len(m.objects()) != 1 {
			t.Fatalf("the bucket has %v", m.objects())
		}
		wantValues(t, m.restart(e).values(id), want...)
	})
}

func TestReaderLooksAgainWhenItsObjectIsGone(t *testing.T) {
	withUpkeep(t, func(t *testing.T, m *machine, e engine) {
		id := m.createStream()
		want := fillForMerge(e, id)
		e = m.restart(e)
		var opens atomic.Int32
		m.setHook(func(op vfstest.Op, _ string) error {
			if op == vfstest.Open && opens.Add(1) == 1 {
				time.Sleep(settle)
			}
			return nil
		})
		wantValues(t, e.values(id), want...)
		if len(m.objects()) != 1 {
			t.Fatalf("nothing was deleted under the reader: %v", m.objects())
		}
	})
}

func TestDamagedObjectIsLeftOutOfUpkeep(t *testing.T) {
	withUpkeep(t, func(t *testing.T, m *machine, e engine) {
		e.append(m.createStream(), batchOf("damaged"))
		time.Sleep(settle)
		path := m.objects()[0]
		m.editFile(path, flip("damaged"))
		id := m.createStream()
		want := fillForMerge(e, id)
		time.Sleep(settle)
		if objects := m.objects(); len(objects) != 2 || objects[0] != path || e.Err() != nil {
			t.Fatalf("the bucket has %v: %v", objects, e.Err())
		}
		wantValues(t, m.restart(e).values(id), want...)
	})
}

func TestOldCopyGoesWhenAMovedRecordIsDeleted(t *testing.T) {
	withUpkeep(t, func(t *testing.T, m *machine, e engine) {
		neighbour, id := m.createStream(), m.createStreamWith(eager)
		e.append(neighbour, batchOf(padded("", 300<<10)))
		e.append(id, pairs("k", "secret"))
		time.Sleep(settle)
		m.change(func(c *catalog.Catalog) { c.DeleteStream(id, nowMs()) })
		if time.Sleep(settle); m.bucketHolds("secret") {
			t.Fatal("a deleted record is still in the bucket")
		}
	})
}

func TestUnknownSessionHaltsTheOrphanSweep(t *testing.T) {
	withUpkeep(t, func(t *testing.T, m *machine, e engine) {
		e.append(m.createStream(), batchOf("a"))
		m.restart(e)
		for _, path := range []string{"objects/sessions/1-77", "objects/data/1-1/00000000000000000099"} {
			if err := vfs.WriteTail(m.disk, path, 0, []byte("from a newer database")); err != nil {
				t.Fatal(err)
			}
		}
		time.Sleep(settle)
		if !m.bucketHolds("from a newer database") {
			t.Fatal("an object was swept")
		}
	})
}
