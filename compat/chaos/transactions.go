package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/picokafka/picokafka/compat/chaos/internal/history"
)

const (
	// transactionTimeout is shorter than some faults, so that timeouts race with commits.
	transactionTimeout = 4 * time.Second
	// attemptTimeout is when a client gives up on a transaction, and a new one takes its place.
	attemptTimeout   = 3 * transactionTimeout
	transactionPause = 200 * time.Millisecond
	maxTellerWrites  = 6
)

// ending is what a client means to do with a transaction.
type ending int

const (
	commit ending = iota
	abort
	abandon        // The next client has the same transactional id, and so aborts it.
	abandonForGood // The id is never used again, so only the timeout can end it.
)

// endingOf returns the ending of a client's nth transaction. The first few have them all, for a short round's sake.
func endingOf(n int) ending {
	switch {
	case n%60 == 2:
		return abandonForGood
	case n%20 == 1:
		return abandon
	case n%5 == 0:
		return abort
	}
	return commit
}

var errAbandoned = errors.New("abandoned")

// transact sends writes in a transaction that has begun, and ends it. After an error the client must be replaced.
func (w *workload) transact(client *kgo.Client, writes []history.Write, how ending, end func(context.Context, kgo.TransactionEndTry) (bool, error)) (committed bool, err error) {
	ctx, cancel := context.WithTimeout(w.ctx, attemptTimeout)
	defer cancel()
	id, answers := w.rec.begin(), make(chan error, len(writes))
	for _, write := range writes {
		write.Transaction = id
		w.produce(ctx, client, write, func(err error) { answers <- err })
	}
	for range writes {
		select {
		case err = <-answers:
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return false, err
		}
	}
	switch how {
	case commit:
		w.rec.amend(history.Transaction{ID: id, Outcome: history.Unknown})
		if committed, err = end(ctx, kgo.TryCommit); committed && err == nil {
			w.rec.amend(history.Transaction{ID: id, Outcome: history.Acknowledged})
		}
		return committed, err
	case abort:
		return end(ctx, kgo.TryAbort)
	default:
		w.rec.amend(history.Transaction{ID: id, Outcome: history.Refused, Abandoned: true})
		return false, errAbandoned
	}
}

// teller writes transactions of a few events each, through one client after another.
type teller struct {
	*workload
	name          string
	olderProtocol bool
	beat          pulse
	begun, ids    int
}

func (w *workload) startTellers() {
	for _, t := range []*teller{{name: "teller"}, {name: "older teller", olderProtocol: true}} {
		t.workload, t.beat = w, w.writes.add(t.name)
		w.writers.Go(func() {
			for rest(w.writing, retryPause) {
				if err := t.serve(); err != nil && !errors.Is(err, errAbandoned) {
					w.rec.note("%s is replaced: %v", t.name, err)
				}
			}
		})
	}
}

// lossWatch notes whether a client has given up on any request.
type lossWatch struct{ lost atomic.Bool }

func (l *lossWatch) OnBrokerE2E(_ kgo.BrokerMetadata, _ int16, e2e kgo.BrokerE2E) {
	if e2e.Err() != nil {
		l.lost.Store(true)
	}
}

// serve is the life of one client.
func (t *teller) serve() error {
	id, versions, watch := fmt.Sprint(t.name, " ", t.ids), kversion.Stable(), new(lossWatch)
	if t.olderProtocol {
		versions = kversion.V3_7_0()
	}
	client := t.newClient(t.ctx, kgo.TransactionalID(id), kgo.TransactionTimeout(transactionTimeout), kgo.MaxVersions(versions), kgo.WithHooks(watch))
	defer client.Close()
	end := func(ctx context.Context, try kgo.TransactionEndTry) (bool, error) {
		return try == kgo.TryCommit, client.EndTransaction(ctx, try)
	}
	for rest(t.writing, transactionPause) {
		began, how := time.Now(), endingOf(t.begun)
		if t.begun++; how == abandonForGood {
			t.ids++
		}
		if err := client.BeginTransaction(); err != nil {
			return err
		}
		committed, err := t.transact(client, randomWrites(id), how, end)
		if err != nil {
			return err
		}
		if committed {
			t.beat(began)
		}
		// In the older protocol a late EndTxn ends the next transaction, as in Kafka. A new client has a new epoch.
		if t.olderProtocol && watch.lost.Load() {
			return nil
		}
	}
	return nil
}

func randomWrites(writer string) []history.Write {
	partitions, writes := partitionsOf(eventsTopic), make([]history.Write, 1+rand.IntN(maxTellerWrites))
	for i := range writes {
		writes[i] = history.Write{Writer: writer, Partition: partitions[rand.IntN(len(partitions))]}
	}
	return writes
}
