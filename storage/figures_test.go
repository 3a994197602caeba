package storage_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/vfs/vfstest"
)

func TestAnAppendIsCountedOnceDurableWithItsOwnWait(t *testing.T) {
	inBubble(t, func(t *testing.T, m *machine) {
		e, id := m.open(), m.createStream()
		release := m.hold(vfstest.Sync, "")
		first, second := from(1, 0, 0, batchOf("a", "b")), batchOf("c")
		e.enqueue(id, first)
		time.Sleep(2 * time.Second)
		e.enqueue(id, first) // A retry.
		e.enqueue(id, second)
		_, err := e.Append(t.Context(), id, batchOf("offsets"), storage.AppendOptions{System: true})
		time.Sleep(time.Second)
		if f := e.Figures(); err != nil || f.Appended != (storage.Volume{}) || f.UnflushedBytes == 0 || f.Stalled != 3*time.Second {
			t.Fatalf("before the sync: %+v, %v", f, err)
		}
		release()
		synctest.Wait()
		f := e.Figures()
		if f.Appended != (storage.Volume{Bytes: uint64(len(first) + len(second)), Records: 3}) || f.AppendTimes.Count() != 2 || f.AppendTimes.Seconds != 3+1 {
			t.Fatalf("after it: %+v", f)
		}
	})
}

func TestAReadCountsUnlessItIsDiscarded(t *testing.T) {
	m := newMachine(t)
	e, id, b := m.open(), m.createStream(), batchOf("a", "b")
	e.append(id, b)
	var records storage.Records
	for _, finish := range []func(){records.Discard, records.Release, records.Release} {
		if _, err := e.Read(t.Context(), id, 0, storage.ReadLimit{AtLeastOne: true}, &records); err != nil {
			t.Fatal(err)
		}
		finish()
		records.Release() // It is empty by now.
	}
	_, err := e.OffsetForTime(t.Context(), id, 0)
	if got := e.Figures().Read; err != nil || got != (storage.Volume{Bytes: 2 * uint64(len(b)), Records: 4}) {
		t.Fatalf("got %+v, %v", got, err)
	}
}

func TestAFullWALShowsInTheFigures(t *testing.T) {
	inBubble(t, func(t *testing.T, m *machine) {
		e, id := m.open(), m.createStream()
		release := m.hold(vfstest.Write, "data/")
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			for ctx.Err() == nil {
				_, _ = e.Append(ctx, id, batchOf(padded("", 10<<10)), storage.AppendOptions{})
			}
		}()
		time.Sleep(5 * time.Second)
		if f := e.Figures(); f.WaitingAppends != 1 || f.UnflushedBytes > f.UnflushedLimit || f.UnflushedBytes < f.UnflushedLimit*9/10 {
			t.Errorf("while it is full: %+v", f)
		}
		cancel()
		synctest.Wait()
		release()
		synctest.Wait()
		if f := e.Figures(); f.WaitingAppends != 0 || f.Waits.Seconds != 5 || f.UnflushedBytes > f.UnflushedLimit/2 || f.FlushedBytes == 0 {
			t.Errorf("afterwards: %+v", f)
		}
	})
}

func TestAStreamsRateFollowsItsAppendsAndEnds(t *testing.T) {
	inBubble(t, func(t *testing.T, m *machine) {
		e, steady, b := m.open(), m.createStream(), batchOf("a")
		for range 1200 {
			e.enqueue(m.createStream(), b)
		}
		if got := len(e.AppendRates()); got != 1200 {
			t.Fatalf("%d streams have a rate", got)
		}
		for range 25 {
			e.append(steady, b)
			time.Sleep(time.Second)
		}
		if got := e.AppendRates(); len(got) != 1 || got[steady] != float64(len(b)) {
			t.Fatalf("at %d bytes a second: %d rates, and %v", len(b), len(got), got[steady])
		}
		time.Sleep(20 * time.Second)
		if got := e.AppendRates(); len(got) != 0 {
			t.Fatalf("when idle: %v", got)
		}
	})
}
