package storage_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/batch"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
	"github.com/picokafka/picokafka/storage/vfs/vfstest"
)

func inTxn(producer int64, b batch.Batch) batch.Batch {
	b.Enlist(producer, 0)
	return b
}

func commitOf(producer int64) batch.Batch {
	return batch.BuildMarker(batch.Marker{ProducerID: producer, Commit: true}, nowMs(), -1)
}

func abortOf(producer int64) batch.Batch {
	return batch.BuildMarker(batch.Marker{ProducerID: producer}, nowMs(), -1)
}

func (e engine) wantStable(id catalog.StreamID, stable, end int64) {
	e.t.Helper()
	if bounds, err := e.Bounds(id); err != nil || bounds.Stable != stable || bounds.End != end {
		e.t.Fatalf("got %+v, %v; want it stable up to %d of %d", bounds, err, stable, end)
	}
}

// fetchCommitted does one read, and filters it as a Kafka client does: from each
// listed first offset it skips a producer's batches, until it meets an abort.
func (e engine) fetchCommitted(id catalog.StreamID, offset int64, maxBytes int) (visible []keyed, next int64, aborted []storage.Aborted) {
	e.t.Helper()
	var records storage.Records
	defer records.Release()
	bounds, err := e.Read(e.t.Context(), id, offset, storage.ReadLimit{MaxBytes: maxBytes, AtLeastOne: true, Committed: true}, &records)
	if err != nil || records.Bytes == 0 && offset < bounds.Stable {
		e.t.Fatalf("reading at %d of %+v gave %d bytes, %v", offset, bounds, records.Bytes, err)
	}
	next, hidden := offset, records.Hidden()
	ahead, skipping := slices.Clone(records.Aborted), map[int64]bool{}
	for b, err := range batch.All(records.Slices...) {
		if err != nil || b.NextOffset() > bounds.Stable {
			e.t.Fatalf("got a batch beyond %+v, or %v", bounds, err)
		}
		next = b.NextOffset()
		ahead = slices.DeleteFunc(ahead, func(a storage.Aborted) bool {
			skipping[a.ProducerID] = skipping[a.ProducerID] || a.FirstOffset < next
			return a.FirstOffset < next
		})
		skipped := b.IsControl() || b.IsTransactional() && skipping[b.ProducerID()]
		if commit, err := b.Marker(); err == nil && !commit {
			delete(skipping, b.ProducerID())
		}
		if skipped != hidden(b) {
			e.t.Fatalf("a client and Hidden disagree on the batch at %d, given %v", b.BaseOffset(), records.Aborted)
		}
		_ = b.Each(func(r batch.Record) bool {
			if !skipped && r.Offset >= offset {
				visible = append(visible, keyed{r.Offset, string(r.Key), string(r.Value)})
			}
			return true
		})
	}
	return visible, next, slices.Clone(records.Aborted)
}

func (e engine) committed(id catalog.StreamID, maxBytes int) (all []keyed) {
	e.t.Helper()
	for offset := e.start(id); ; {
		some, next, _ := e.fetchCommitted(id, offset, maxBytes)
		if next == offset {
			return all
		}
		all, offset = append(all, some...), next
	}
}

func (e engine) markers(id catalog.StreamID) (offsets []int64) {
	e.t.Helper()
	for _, b := range e.batches(id, e.start(id), 1<<20) {
		if b.IsControl() {
			offsets = append(offsets, b.BaseOffset())
		}
	}
	return offsets
}

func TestStableOffsetWaitsForTheMarkerToBeDurable(t *testing.T) {
	inBubble(t, func(t *testing.T, m *machine) {
		e := m.open()
		id := m.createStream()
		e.append(id, pairs("plain", "0"))
		e.append(id, inTxn(1, pairs("a", "1")))
		e.append(id, inTxn(2, pairs("b", "2")))
		release := m.hold(vfstest.Sync, ".wal")
		e.enqueue(id, commitOf(1))
		e.enqueue(id, inTxn(1, pairs("a", "4")))
		last := e.enqueue(id, abortOf(2))
		synctest.Wait()
		e.wantStable(id, 1, 3)
		wantKeyed(t, e.committed(id, 1000), keyed{0, "plain", "0"})
		m.crash().open().wantStable(id, 1, 3)

		release()
		<-last.Done()
		for _, e := range []engine{e, m.crash().open()} {
			e.wantStable(id, 4, 6)
			wantKeyed(t, e.committed(id, 1000), keyed{0, "plain", "0"}, keyed{1, "a", "1"})
		}
	})
}

func TestStableOffsetOfAnIdleStreamNeedsNoRead(t *testing.T) {
	m := newMachine(t)
	e := m.open()
	id := m.createStream()
	e.append(id, inTxn(1, pairs("a", "0")))
	e = m.restart(e)
	e.append(id, pairs("plain", "1"))
	e = m.restart(e)
	m.setHook(func(op vfstest.Op, name string) error {
		t.Errorf("the node did %s %s", op, name)
		return nil
	})
	e.wantStable(id, 0, 2)
	m.setHook(nil)

	if _, err := e.Trim(t.Context(), id, 1); err != nil {
		t.Fatal(err)
	}
	e.wantStable(id, 1, 2)
	e.append(id, abortOf(1))
	e.wantStable(id, 3, 3)
}

func TestFlushHasTheTransactionsThatWereOpenAtItsCut(t *testing.T) {
	inBubble(t, func(t *testing.T, m *machine) {
		m.limits.FlushInterval = time.Second
		e := m.open()
		id := m.createStream()
		// The first frame is not durable when its group is cut, so the marker is in before the flush begins.
		release := m.hold(vfstest.Sync, ".wal")
		e.enqueue(id, inTxn(1, pairs("a", "aborted")))
		time.Sleep(1500 * time.Millisecond)
		marker := e.enqueue(id, abortOf(1))
		release()
		<-marker.Done()
		synctest.Wait()
		if stored, _ := m.catalog().Stream(id); stored.End != 1 || stored.StableBelow(1) != 0 {
			t.Fatalf("the catalog has %+v", stored)
		}
		e = m.crash().open()
		e.wantStable(id, 2, 2)
		wantKeyed(t, e.committed(id, 1))
	})
}

func TestAdmitRefusesUnderTheLockAndStoresNothing(t *testing.T) {
	m := newMachine(t)
	e := m.open()
	id := m.createStream()
	_, err := e.Append(t.Context(), id, inTxn(1, pairs("a", "b")), storage.AppendOptions{Admit: func() error { return errInjected }})
	if ack := e.append(id, pairs("a", "b")); !errors.Is(err, errInjected) || ack.BaseOffset != 0 {
		t.Fatalf("got %v, and the next batch went to %d", err, ack.BaseOffset)
	}
	e.wantStable(id, 1, 1)
}

func TestAbortsDoNotMakeFlushesGrow(t *testing.T) {
	m := newMachine(t)
	e := m.open()
	id := m.createStream()
	var sizes []uint32
	for range 10 {
		for range 500 {
			e.enqueue(id, inTxn(1, batchOf("x")))
			e.enqueue(id, abortOf(1))
		}
		e = m.restart(e)
		stored, _ := m.catalog().Stream(id)
		object, _ := m.catalog().Object(stored.Checkpoint.Object)
		sizes = append(sizes, object.Size)
	}
	if sizes[9] > sizes[0]+100 {
		t.Fatalf("equal flushes wrote %v bytes", sizes)
	}
}

func TestDamagedAbortListFailsOnlyCommittedReads(t *testing.T) {
	const producer = 0x4142434445464748
	m := newMachine(t)
	e := m.open()
	id := m.createStream()
	e.append(id, inTxn(producer, batchOf("aborted")))
	e.append(id, abortOf(producer))
	e = m.restart(e)
	m.editFile(m.objects()[0], func(data []byte) []byte {
		data[bytes.LastIndex(data, []byte("ABCDEFGH"))] ^= 1
		return data
	})
	var records storage.Records
	_, err := e.Read(t.Context(), id, 0, storage.ReadLimit{MaxBytes: 1000, Committed: true}, &records)
	wantError(t, err, codec.ErrCorrupt, "objects/data")
	if records.Bytes != 0 || len(records.Slices) != 0 || len(e.batches(id, 0, 1000)) != 2 {
		t.Fatalf("the failed read left %+v", records)
	}
}

func TestCompactionStopsAtTheStableOffset(t *testing.T) {
	withUpkeep(t, func(t *testing.T, m *machine, e engine) {
		id := m.createStreamWith(eager)
		e.append(id, pairs("k", "kept"))
		e.append(id, inTxn(1, pairs("k", "aborted")))
		e.append(id, inTxn(2, pairs("k", "open")))
		e.append(id, abortOf(1))
		e.append(id, pairs("j", "old", "j", "new"))
		time.Sleep(settle)
		if stored, _ := m.catalog().Stream(id); stored.Cleaned.Offset != 2 || m.bucketHolds("aborted") || !m.bucketHolds("old") {
			t.Fatalf("compaction got to %+v", stored.Cleaned)
		}
		wantKeyed(t, e.committed(id, 1), keyed{0, "k", "kept"})
		m.setHook(func(op vfstest.Op, name string) error {
			t.Errorf("with nothing that it may compact, the node did %s %s", op, name)
			return nil
		})
		time.Sleep(time.Hour)
		m.setHook(nil)

		e.append(id, commitOf(2))
		time.Sleep(settle)
		wantKeyed(t, e.committed(id, 1), keyed{2, "k", "open"}, keyed{5, "j", "new"})
	})
}

func TestMarkerOutlivesItsRecordsByTheTombstoneDelay(t *testing.T) {
	withUpkeep(t, func(t *testing.T, m *machine, e engine) {
		const likeACommit = "\x00\x00\x00\x01"
		id := m.createStreamWith(eager)
		e.append(id, inTxn(1, pairs(likeACommit, "stays", "k", "superseded")))
		e.append(id, commitOf(1))
		e.append(id, commitOf(1)) // As after a failover.
		e.append(id, inTxn(1, pairs(likeACommit, "")))
		e.append(id, abortOf(1))
		e.append(id, inTxn(1, pairs("k", "superseded later")))
		e.append(id, commitOf(1))
		want := func(markers ...int64) {
			t.Helper()
			if got := e.markers(id); !slices.Equal(got, markers) {
				t.Fatalf("got markers at %v, want %v", got, markers)
			}
		}
		time.Sleep(55 * time.Minute)
		want(2, 3, 5, 7)
		e.append(id, pairs("k", "last"))
		time.Sleep(10 * time.Minute)
		want(2, 7)
		time.Sleep(time.Hour)
		want(2)
		wantKeyed(t, e.committed(id, 1000), keyed{0, likeACommit, "stays"}, keyed{8, "k", "last"})
	})
}

// txnModel is what a stream should hold.
type txnModel struct {
	records []keyed // Those not aborted, in order.
	open    map[int64][]int64
	aborted []storage.Aborted
	end     int64
}

func (m *txnModel) stable() int64 {
	stable := m.end
	for _, offsets := range m.open {
		stable = min(stable, offsets[0])
	}
	return stable
}

func (m *txnModel) between(from, end int64) []keyed {
	return slices.DeleteFunc(slices.Clone(m.records), func(r keyed) bool { return r.offset < from || r.offset >= end })
}

// step appends a batch of one of four producers, a marker, or a plain batch.
func (m *txnModel) step(e engine, id catalog.StreamID, rng *rand.Rand) {
	producer, dice := rng.Int64N(5), rng.IntN(10)
	if producer > 0 && dice < int(producer) {
		marker, offsets := commitOf(producer), m.open[producer]
		if rng.IntN(2) == 0 {
			marker = abortOf(producer)
			m.records = slices.DeleteFunc(m.records, func(r keyed) bool { return slices.Contains(offsets, r.offset) })
			if len(offsets) > 0 {
				m.aborted = append(m.aborted, storage.Aborted{ProducerID: producer, FirstOffset: offsets[0], LastOffset: m.end})
			}
		}
		delete(m.open, producer)
		m.end = e.append(id, marker).NextOffset
		return
	}
	var fields []string
	for range 1 + rng.IntN(3) {
		r := keyed{m.end, fmt.Sprint(rng.IntN(30)), padded(fmt.Sprint(m.end), rng.IntN(8000))}
		fields, m.records, m.end = append(fields, r.key, r.value), append(m.records, r), m.end+1
		if producer > 0 {
			m.open[producer] = append(m.open[producer], r.offset)
		}
	}
	b := pairs(fields...)
	if producer > 0 {
		b = inTxn(producer, b)
	}
	e.append(id, b)
}

func latest(records []keyed) map[string]keyed {
	byKey := map[string]keyed{}
	for _, r := range records {
		byKey[r.key] = r
	}
	return byKey
}

func TestCommittedReadsFollowTheModel(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			withUpkeep(t, func(t *testing.T, m *machine, e engine) {
				rng := rand.New(rand.NewPCG(seed, 0))
				policy := eager
				policy.TombstoneMs = 0
				whole, compacted := m.createStream(), m.createStreamWith(policy)
				models := map[catalog.StreamID]*txnModel{whole: {open: map[int64][]int64{}}, compacted: {open: map[int64][]int64{}}}
				for range 60 {
					for range rng.IntN(12) {
						models[whole].step(e, whole, rng)
						models[compacted].step(e, compacted, rng)
					}
					switch rng.IntN(12) {
					case 0:
						e = m.restart(e)
					case 1:
						m = m.crash()
						e.abandon()
						e = m.open()
					case 2:
						if _, err := e.Trim(t.Context(), whole, rng.Int64N(models[whole].end/3+1)); err != nil {
							t.Fatal(err)
						}
					default:
						time.Sleep(time.Duration(rng.IntN(3)) * 4100 * time.Millisecond)
					}
					models[whole].checkSomeReads(e, whole, rng)
					models[compacted].checkCompacted(e, compacted, 1<<rng.IntN(22))
				}
			})
		})
	}
}

func (m *txnModel) checkSomeReads(e engine, id catalog.StreamID, rng *rand.Rand) {
	e.t.Helper()
	start := e.start(id)
	e.wantStable(id, max(start, m.stable()), m.end)
	for range 4 {
		from := start + rng.Int64N(m.end-start+1)
		visible, next, listed := e.fetchCommitted(id, from, 1<<rng.IntN(22))
		wantKeyed(e.t, visible, m.between(from, next)...)
		overlapping := slices.DeleteFunc(slices.Clone(m.aborted), func(a storage.Aborted) bool {
			return a.LastOffset < from || a.FirstOffset >= next || from == next
		})
		slices.SortFunc(listed, func(a, b storage.Aborted) int { return int(a.LastOffset - b.LastOffset) })
		if !slices.Equal(listed, overlapping) {
			e.t.Fatalf("offsets %d to %d came with %v, want %v", from, next, listed, overlapping)
		}
	}
}

func (m *txnModel) checkCompacted(e engine, id catalog.StreamID, maxBytes int) {
	e.t.Helper()
	got, all := e.committed(id, maxBytes), m.between(0, m.stable())
	if slices.ContainsFunc(got, func(r keyed) bool { return !slices.Contains(all, r) }) || !maps.Equal(latest(got), latest(all)) {
		e.t.Fatalf("the %d records read are not a compaction of the %d committed", len(got), len(all))
	}
}
