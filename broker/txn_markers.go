package broker

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/batch"
	"github.com/picokafka/picokafka/storage/catalog"
)

const (
	// maxMarking is how many transactions a node writes markers for at a time.
	maxMarking = 1024
	// maxMarkerAppends is how many streams of one of them may be loading their producers.
	maxMarkerAppends = 32
	// slowMarkers is when appending them is taken to be waiting for the bucket.
	slowMarkers = time.Millisecond
)

var errMarked = errors.New("the marker is no longer due")

// runMarkers writes the markers that are due in this node's streams. It goes by
// the view alone, so a new owner inherits those that the last left unreported.
func (b *Broker) runMarkers(ctx context.Context) {
	var writers sync.WaitGroup
	defer writers.Wait()
	attempts, finished := newMarkAttempts(b.logger), make(chan markOutcome, maxMarking)
	for ctx.Err() == nil {
		changed := b.Changed()
		for len(finished) > 0 {
			attempts.finish(<-finished)
		}
		view := b.meta.view()
		retry := attempts.review(view)
		for t := range view.EndingTxns() {
			if !attempts.mayStart(t) {
				continue
			}
			if streams := b.ownStreams(view, t); len(streams) > 0 {
				attempts.start(t)
				writers.Go(func() { finished <- markOutcome{t, b.mark(ctx, t, streams)} })
			}
		}
		select {
		case <-changed:
		case <-retry:
		case outcome := <-finished:
			attempts.finish(outcome)
		case <-ctx.Done():
		}
	}
}

func (b *Broker) ownStreams(view *state.View, t *state.Txn) (streams []catalog.StreamID) {
	for _, p := range t.Partitions {
		if stored, _ := view.Catalog.Stream(p.Stream); stored.Owner == b.NodeID() {
			streams = append(streams, p.Stream)
		}
	}
	return streams
}

// mark appends a decided transaction's markers, and reports those that become durable.
func (b *Broker) mark(ctx context.Context, t *state.Txn, streams []catalog.StreamID) error {
	report := state.MarkTxn{ID: t.ID, Marker: t.Marker, Number: t.Number}
	marker := batch.Marker{ProducerID: t.Marker.ID, Epoch: t.Marker.Epoch, Commit: t.Phase == state.TxnCommitting}
	acks, failures := make([]storage.Ack, len(streams)), make([]error, len(streams))
	inTurnUnlessSlow(len(streams), func(i int) {
		// Checked under the stream's lock, so that a late marker cannot end the next transaction.
		acks[i], failures[i] = b.appendMarker(ctx, streams[i], marker, func() error {
			if now := report.Awaited(b.meta.view()); now == nil || !now.Has(streams[i]) {
				return errMarked
			}
			return nil
		})
	})
	failure := cmp.Or(failures...)
	for i, stream := range streams {
		if failures[i] != nil {
			continue
		}
		if err := acks[i].Wait(ctx); err != nil {
			return err
		}
		report.Streams = append(report.Streams, stream)
	}
	if len(report.Streams) > 0 {
		return errors.Join(failure, b.meta.propose(ctx, report))
	}
	return failure
}

// inTurnUnlessSlow calls enqueue with each number below n. Calls made in turn
// share a WAL write, whereas an idle WAL would start on the first of several
// goroutines alone. So they go side by side only once that proves slow.
func inTurnUnlessSlow(n int, enqueue func(int)) {
	var taken atomic.Int64
	work := func() {
		for i := taken.Add(1); i <= int64(n); i = taken.Add(1) {
			enqueue(int(i - 1))
		}
	}
	var others sync.WaitGroup
	others.Add(1)
	slow := time.AfterFunc(slowMarkers, func() {
		defer others.Done()
		for range min(n, maxMarkerAppends) - 1 {
			others.Go(work)
		}
	})
	if work(); slow.Stop() {
		others.Done()
	}
	others.Wait()
}

func (b *Broker) appendMarker(ctx context.Context, stream catalog.StreamID, m batch.Marker, admit func() error) (storage.Ack, error) {
	return b.engine.Append(ctx, stream, batch.BuildMarker(m, b.Now().UnixMilli(), -1), storage.AppendOptions{System: true, Admit: admit})
}
