package storage

import (
	"context"
	"fmt"
	"time"
)

const (
	clientBudget = iota
	systemBudget
	budgetCount
)

// reservation is budget that an append holds until its batch is flushed.
type reservation struct {
	budget int
	bytes  int64
}

// reserve waits for room for a batch, while the caller and the engine last. A
// batch larger than the budget takes all of it.
func (j *journal) reserve(ctx, engine context.Context, batchBytes int, system bool) (reservation, error) {
	r := reservation{budget: clientBudget}
	if system {
		r.budget = systemBudget
	}
	r.bytes = min(int64(batchBytes)+entryOverheadBytes, j.budgetSize[r.budget])
	if j.budgets[r.budget].TryAcquire(r.bytes) {
		return r, nil
	}
	j.countStarved(1)
	defer j.countStarved(-1)
	defer func(began time.Time) { j.waits.Observe(time.Since(began)) }(time.Now())
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(engine, cancel)()
	if err := j.budgets[r.budget].Acquire(ctx, r.bytes); err != nil {
		return r, fmt.Errorf("the WAL cache stayed full: %w", err)
	}
	return r, nil
}

func (j *journal) unreserve(r reservation) { j.budgets[r.budget].Release(r.bytes) }

func (j *journal) countStarved(change int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.starved, j.lastStarved = j.starved+change, time.Now()
	j.cutIfDue()
}
