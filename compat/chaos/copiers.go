package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/picokafka/picokafka/compat/chaos/internal/history"
)

const (
	copierCount = 2
	maxCopies   = 2000 // In one transaction.
)

// copier is a static member of a classic group. It commits what it has read in the transaction that copies it.
// That takes more writes than a teller's, and so has a longer timeout.
type copier struct {
	*workload
	name  string
	begun int
}

// startCopiers adds no pulse, since the tails wait for the copies.
func (w *workload) startCopiers() {
	for i := range copierCount {
		c := &copier{workload: w, name: fmt.Sprint("copier-", i+1)}
		w.readers.Go(func() {
			for rest(w.ctx, retryPause) {
				if err := c.serve(); w.ctx.Err() == nil && !errors.Is(err, errAbandoned) {
					w.rec.note("%s is replaced: %v", c.name, err)
				}
			}
		})
	}
}

// serve is the life of one client.
func (c *copier) serve() error {
	life, end := context.WithCancel(c.ctx)
	session := must(kgo.NewGroupTransactSession(c.clientOptions(life,
		kgo.TransactionalID(c.name), kgo.TransactionTimeout(2*transactionTimeout), kgo.ConsumerGroup("copiers"), kgo.InstanceID(c.name),
		kgo.Balancers(kgo.RangeBalancer()), kgo.ConsumeTopics(eventsTopic), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
	)...))
	defer session.Close()
	defer end()
	// This aborts what the last client left open, which holds up the group's offsets.
	_, _, err := session.Client().ProducerID(life)
	for err == nil && rest(life, transactionPause) {
		err = c.copy(session, session.PollRecords(life, maxCopies))
	}
	return err
}

func (c *copier) copy(session *kgo.GroupTransactSession, fetches kgo.Fetches) error {
	var writes []history.Write
	for _, r := range c.recordsIn(fetches, c.name) {
		original := readOf(r)
		if original.Write == 0 {
			c.rec.complain(history.Phantom, "%s was given %s", c.name, original)
		}
		writes = append(writes, history.Write{Writer: c.name, Partition: history.Partition{Topic: copiesTopic, Index: r.Partition}, CopyOf: original.Write})
	}
	if err := fetches.Err(); err != nil || len(writes) == 0 {
		return err
	}
	if err := session.Begin(); err != nil {
		return err
	}
	c.begun++
	_, err := c.transact(session.Client(), writes, endingOf(c.begun), session.End)
	return err
}
