package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/picokafka/picokafka/broker/internal/liveness"
	"github.com/picokafka/picokafka/broker/internal/txnrules"
	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
	"github.com/picokafka/picokafka/storage/metalog"
)

// Restored is what Restore has done.
type Restored struct {
	CheckSummary
	Changed             bool // False if nodes could start as things were, and lose nothing.
	AbortedTransactions int
}

// Restore takes the database for the truth, although it is older than the bucket
// or has no WAL to go with it. All that it does not show as flushed is lost. No
// node may be running, cfg needs a WAL, and it can be repeated after a failure.
//
// It runs Check first, and changes nothing if that finds damage, unless told to:
// the objects that it would delete may hold the only copy of the missing records.
func Restore(ctx context.Context, cfg CheckConfig, despiteDamage bool) (done Restored, err error) {
	done.CheckSummary, err = Check(ctx, cfg)
	sound := err == nil
	if tolerated := errors.Is(err, ErrMismatched) || errors.Is(err, ErrDamaged) && despiteDamage; !sound && !tolerated {
		return done, err
	}
	meta, err := openMetadata(ctx, cfg.DB)
	if err != nil {
		return done, err
	}
	defer meta.log.Close()
	if sound && allRetired(meta.Catalog()) {
		return done, nil
	}
	site := cfg.site(meta)
	if meta.session, err = site.NextSession(ctx); err != nil || meta.session == (catalog.SessionID{}) {
		return done, err
	}
	meta.pulse = liveness.New(liveness.Config{Self: meta.session, Clock: time.Now})
	if shared, ok := cfg.DB.(metalog.SharedDB); ok {
		if err := expectSilence(ctx, shared, meta.session); err != nil {
			return done, err
		}
	}
	if err := site.Rewind(ctx, meta.session, meta.Propose); err != nil {
		return done, err
	}
	if done.AbortedTransactions, err = abortUnfinished(ctx, meta, site); err != nil {
		return done, err
	}
	done.Changed = true
	return done, meta.Propose(ctx, catalog.Retire{Session: meta.session})
}

func allRetired(view *catalog.Catalog) bool {
	for node := range view.Nodes() {
		if !view.IsStopped(node) {
			return false
		}
	}
	return true
}

// expectSilence fails if a node heartbeats. A dump holds the heartbeats of its moment, so only a change counts.
func expectSilence(ctx context.Context, db metalog.SharedDB, self catalog.SessionID) error {
	own := metalog.Heartbeat{Node: self.Node, Epoch: self.Epoch}
	before, _, err := db.Beat(ctx, own)
	if err != nil {
		return err
	}
	var timeout time.Duration
	for _, beat := range before {
		timeout = max(timeout, beat.Timeout)
	}
	select {
	case <-time.After(timeout):
	case <-ctx.Done():
		return ctx.Err()
	}
	after, _, err := db.Beat(ctx, own)
	for _, beat := range after {
		if !slices.Contains(before, beat) {
			return fmt.Errorf("node %d is running on this database: stop every node first", beat.Node)
		}
	}
	return err
}

// abortUnfinished decides to abort each transaction that is not over, or whose
// marker was lost with a WAL. The streams' owners write the markers when they start.
// Committing instead could show half of a transaction, or one that had been aborted.
func abortUnfinished(ctx context.Context, meta *metadata, site storage.Site) (aborted int, err error) {
	open, err := findOpen(ctx, meta.view(), site)
	if err != nil {
		return 0, err
	}
	for _, t := range meta.view().Txns() {
		if found := open[t.Producer.ID]; found != nil || !t.Phase.Idle() {
			delete(open, t.Producer.ID)
			if err := abortIn(ctx, meta, t, found); err != nil {
				return aborted, err
			}
			aborted++
		}
	}
	// Their transactional ids have gone on to other producer ids since.
	for id, found := range open {
		name := fmt.Sprintf("picokafka-restore-%s-%d", meta.session, id)
		err := meta.propose(ctx, state.InitTxn{ID: name, From: state.NoProducer, To: found.producer, Previous: state.NoProducer})
		if err == nil {
			err = abortIn(ctx, meta, meta.view().Txn(name), found)
		}
		if err != nil {
			return aborted, err
		}
		aborted++
	}
	return aborted, nil
}

// openTxn is where data objects show a producer's transaction as open.
type openTxn struct {
	producer   state.Producer
	partitions []state.TxnPartition
}

// findOpen passes over a damaged checkpoint, which Check has reported.
func findOpen(ctx context.Context, view *state.View, site storage.Site) (map[int64]*openTxn, error) {
	open := map[int64]*openTxn{}
	for t := range allTopics(view) {
		for _, id := range t.Streams() {
			stream, _ := view.Catalog.Stream(id)
			producers, err := site.OpenTransactions(ctx, stream)
			if err != nil && !errors.Is(err, codec.ErrCorrupt) {
				return nil, err
			}
			for _, p := range producers {
				if open[p.ID] == nil {
					open[p.ID] = &openTxn{}
				}
				found := open[p.ID]
				found.producer = state.Producer{ID: p.ID, Epoch: max(p.Epoch, found.producer.Epoch)}
				found.partitions = append(found.partitions, state.TxnPartition{Stream: id, Topic: t.ID})
			}
		}
	}
	return open, nil
}

// abortIn fences t's producer, with markers due wherever found, which may be nil, says.
func abortIn(ctx context.Context, meta *metadata, t *state.Txn, found *openTxn) error {
	if t.Phase.Ending() {
		// No commit marker may follow records that are not all there.
		report := state.MarkTxn{ID: t.ID, Marker: t.Marker, Number: t.Number}
		for _, p := range t.Partitions {
			report.Streams = append(report.Streams, p.Stream)
		}
		if err := meta.propose(ctx, report); err != nil {
			return err
		}
	}
	if found != nil {
		if err := meta.propose(ctx, state.AddToTxn{Txn: meta.view().Txn(t.ID).Ref(), Partitions: found.partitions}); err != nil {
			return err
		}
	}
	step, err := txnrules.Fence(meta.view().Txn(t.ID), meta.newProducerID)
	if err != nil {
		return err
	}
	return meta.propose(ctx, step.Command)
}
