package stall_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/picokafka/picokafka/storage/stall"
)

func TestOnlyAStalledHolderThatOthersWaitForIsCut(t *testing.T) {
	for _, tc := range []struct {
		name    string
		wanted  bool
		queued  time.Duration
		moved   int
		elapsed time.Duration
		want    bool
	}{
		{"nobody waits", false, 0, 0, time.Hour, false},
		{"within its period", true, 0, 0, stall.Period - 1, false},
		{"stalled", true, 0, stall.MinBytes - 1, stall.Period, true},
		{"moving", true, 0, stall.MinBytes, stall.Period, false},
		{"stalled later", true, 0, 100 * stall.MinBytes, 2 * stall.Period, true},
		{"sent nothing in the queue", true, stall.Period, 0, stall.Period / 2, true},
		{"sent in the queue", true, stall.Period, stall.MinBytes, stall.Period, false},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, cuts := stall.NewSemaphore(1), 0
				s.TryAcquire(1)
				if tc.wanted {
					go func() { _ = s.Acquire(t.Context(), 1) }()
				}
				w := s.Watch(tc.queued, func(bool) { cuts++ })
				w.Moved(tc.moved)
				time.Sleep(tc.elapsed)
				synctest.Wait()
				w.Stop()
				wasCut := w.HasCut()
				time.Sleep(time.Hour)
				if wasCut != tc.want || cuts > 1 || (cuts == 1) != tc.want {
					t.Fatalf("HasCut says %v after %d cuts; want %v", wasCut, cuts, tc.want)
				}
			})
		})
	}
}
