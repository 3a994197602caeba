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

// outage is since when the bucket has been called with no success in between.
type outage struct{ since atomic.Pointer[time.Time] }

// watch counts a call from its beginning, since one that hangs may take minutes to fail.
func (o *outage) watch(call func() error) error {
	o.since.CompareAndSwap(nil, new(time.Now()))
	err := call()
	if err == nil || errors.Is(err, objstore.ErrNotFound) {
		o.since.Store(nil)
	}
	return err
}

// Stalled is how long the WAL has acknowledged nothing that it was given, or
// the bucket has answered no call. Only a success ends the latter, and Probe tries for one.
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
	return e.bucketOutage.watch(func() error { return e.bucket.Put(ctx, dataobject.Dir(e.id.Session)+probeName) })
}
