package storage

import (
	"slices"
	"time"
)

// stalled is how long writers have been busy with no frame acknowledged.
func (j *journal) stalled() time.Duration {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.taken == 0 {
		return 0
	}
	return time.Since(j.progressed)
}

// hasLargeFrame reports whether the next frame is worth a write of its own already.
func (j *journal) hasLargeFrame() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.taken < len(j.unacked) && len(j.unacked[j.taken].data) >= hurryFromBytes
}

// takeFrame returns the next frame to write. If there is none yet, wait is
// how long until the open frame is due, or zero if no frame is open.
func (j *journal) takeFrame() (f *frame, wait time.Duration) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.taken == len(j.unacked) {
		return nil, 0
	}
	if f = j.unacked[j.taken]; f == j.open {
		now, interval := time.Now(), j.tuning.BatchInterval
		if now.Before(j.rushUntil) {
			interval /= rushFactor
		}
		if wait = j.lastPartial.Add(interval).Sub(now); wait > 0 {
			return nil, wait
		}
		j.lastPartial = now
		j.seal()
	}
	if j.taken++; j.taken == 1 {
		j.progressed = time.Now()
	}
	return f, 0
}

// markWritten returns the frames that have become ready to acknowledge. The
// caller acknowledges them before it calls markAcknowledged or this again.
func (j *journal) markWritten(f *frame) []*frame {
	j.mu.Lock()
	defer j.mu.Unlock()
	f.written = true
	ready := 0
	for ready < j.taken && j.unacked[ready].written {
		ready++
	}
	return j.unacked[:ready:ready]
}

func (j *journal) markAcknowledged(count int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.unacked, j.taken = slices.Delete(j.unacked, 0, count), j.taken-count
	if j.durable += uint64(count); count > 0 {
		j.progressed = time.Now()
	}
	if len(j.finished) > 0 {
		signal(j.flushable)
	}
}

// takeGroup returns the next finished group, if all of it is durable.
func (j *journal) takeGroup() *group {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.flushing == len(j.finished) || j.finished[j.flushing].next() > j.durable {
		return nil
	}
	j.flushing++
	return j.finished[j.flushing-1]
}

// markFlushed forgets the oldest group that takeGroup returned.
func (j *journal) markFlushed(g *group) {
	for i, bytes := range g.charged {
		j.budgets[i].Release(bytes)
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.finished, j.flushing = slices.Delete(j.finished, 0, 1), j.flushing-1
	j.cutIfDue()
	if j.closed && len(j.finished) == 0 {
		close(j.drained)
	}
}
