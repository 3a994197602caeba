package storage

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/picokafka/picokafka/storage/internal/dataobject"
	"github.com/picokafka/picokafka/storage/objstore"
)

// probeName is an object among the session's own, which the orphan sweep removes.
const probeName = "probe"

// outage is since when calls to the bucket have failed with no success in between.
type outage struct{ since atomic.Pointer[time.Time] }

// note returns err, the result of a call made under ctx.
func (o *outage) note(ctx context.Context, err error) error {
	switch {
	case err == nil || errors.Is(err, objstore.ErrNotFound):
		o.since.Store(nil)
	case !errors.Is(ctx.Err(), context.Canceled):
		o.since.CompareAndSwap(nil, new(time.Now()))
	}
	return err
}

// Stalled is how long the WAL has acknowledged nothing that it was given, or
// the bucket has only failed. Only a success ends the latter, and Probe tries for one.
func (e *Engine) Stalled() time.Duration {
	stalled := e.journal.stalled()
	if since := e.bucketOutage.since.Load(); since != nil {
		stalled = max(stalled, time.Since(*since))
	}
	return stalled
}

// Probe writes to the WAL and to the bucket, and needs no database. A session
// whose WAL has been taken over finds that out, and stops.
func (e *Engine) Probe(ctx context.Context) error {
	written, err := e.journal.probe()
	if err == nil {
		err = Ack{outcome: written}.Wait(ctx)
	}
	if err != nil {
		return err
	}
	return e.bucketOutage.note(ctx, e.bucket.Put(ctx, dataobject.Dir(e.id.Session)+probeName))
}
