package groups

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/groups/internal/record"
	"github.com/picokafka/picokafka/storage"
)

// pendingOffset is an offset in a transaction that has not ended.
type pendingOffset struct {
	record.Offset
	producerID int64
	// superseded says that an offset later in the log has taken effect. The
	// later one stands even if this one commits, as it would after compaction.
	superseded bool
}

// pendingKey is a place where a transaction has an offset.
type pendingKey struct {
	group *group
	record.Partition
}

// CommitInTransaction is Commit for offsets that take effect only if the
// producer's transaction commits. Until it ends they are unstable. The broker's
// refusals of the producer are returned as they are.
func (c *Coordinator) CommitInTransaction(ctx context.Context, groupID string, producer broker.TxnProducer, req CommitRequest) []error {
	if err := producer.Authorize(ctx); err != nil {
		return slices.Repeat([]error{err}, len(req.Offsets))
	}
	return c.commitValid(ctx, groupID, req, func(ctx context.Context, s *shard, g *group, records []record.Record) error {
		if err := s.admitCommit(g, &req, records, true); err != nil {
			return err
		}
		if s.c.pendingBytes.room() <= 0 {
			return errPendingLimit
		}
		// From here on a member that takes these partitions over must wait, or
		// it would read again what this transaction is about to commit.
		defer s.expectPending(g, records)()
		earlier := g.latest
		return s.waitFor(g, "", func() error { return s.appendFrom(ctx, producer, earlier, records) })
	})
}

var errPendingLimit = fmt.Errorf("%w: the offsets in this node's open transactions are at their limit of %d bytes", ErrUnavailable, maxPendingBytes)

// expectPending makes the partitions of records unstable until done is called.
func (s *shard) expectPending(g *group, records []record.Record) (done func()) {
	if g.arriving == nil {
		g.arriving = map[record.Partition]int{}
	}
	bytes := 0
	for i := range records {
		g.arriving[records[i].Partition]++
		bytes += recordSize(&records[i])
	}
	s.c.queuedBytes.add(bytes)
	return func() {
		s.c.queuedBytes.add(-bytes)
		for i := range records {
			if key := records[i].Partition; g.arriving[key] > 1 {
				g.arriving[key]--
			} else {
				delete(g.arriving, key)
			}
		}
	}
}

// appendFrom writes records as a batch of the producer's, and waits until the
// shard has read them back. It goes round the writer, because the broker may
// hold or refuse one producer's batch, which must not affect other groups.
func (s *shard) appendFrom(ctx context.Context, producer broker.TxnProducer, earlier *write, records []record.Record) error {
	if earlier != nil {
		// It may be a tombstone, which must not come after these offsets.
		if err := s.await(ctx, earlier); errors.Is(err, ErrUnknownOutcome) {
			return unavailable(err)
		} else if err != nil {
			return err
		}
	}
	base, outcome, err := s.log.appendFrom(ctx, s.epoch, producer, encode(nil, records))
	switch {
	case errors.Is(err, storage.ErrNotOwner):
		return ErrNotCoordinator
	case errors.Is(err, storage.ErrUnavailable), errors.Is(err, storage.ErrUnknownOutcome), err != nil && ctx.Err() != nil:
		return unavailable(err) // At most the partition has joined the transaction.
	case err != nil:
		return err
	}
	if err := outcome.Wait(ctx); err != nil {
		return fmt.Errorf("%w: %s", ErrUnknownOutcome, err.Error())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// If the shard was dropped, the next may have loaded before they landed, and
	// called their partitions stable. So the producer must ask that one again.
	if err := s.awaitOffset(ctx, base+int64(len(records))); err != nil {
		return fmt.Errorf("%w: %s", ErrUnknownOutcome, err.Error())
	}
	return nil
}

// unstable reports whether a transaction may yet change the offset of key.
func (g *group) unstable(key record.Partition) bool {
	return len(g.pending[key]) > 0 || g.arriving[key] > 0
}

// applyPending takes note of a durable record of an open transaction.
func (s *shard) applyPending(g *group, producerID int64, r *record.Record) {
	s.takePending(g, r.Partition, producerID)
	if g.pending == nil {
		g.pending = map[record.Partition][]pendingOffset{}
	}
	g.pending[r.Partition] = append(g.pending[r.Partition], pendingOffset{Offset: r.Offset, producerID: producerID})
	s.c.pendingBytes.add(offsetSize(r.Offset))
	if s.transactions[producerID] == nil {
		s.transactions[producerID] = map[pendingKey]struct{}{}
	}
	s.transactions[producerID][pendingKey{g, r.Partition}] = struct{}{}
}

// takePending removes a producer's offset, and returns how many came before it.
func (s *shard) takePending(g *group, key record.Partition, producerID int64) (taken pendingOffset, place int) {
	list := g.pending[key]
	if place = slices.IndexFunc(list, func(p pendingOffset) bool { return p.producerID == producerID }); place < 0 {
		return taken, place
	}
	taken = list[place]
	s.c.pendingBytes.add(-offsetSize(taken.Offset))
	if g.pending[key] = slices.Delete(list, place, place+1); len(list) == 1 {
		delete(g.pending, key)
	}
	if delete(s.transactions[producerID], pendingKey{g, key}); len(s.transactions[producerID]) == 0 {
		delete(s.transactions, producerID)
	}
	return taken, place
}

// dropPending forgets the offsets that open transactions have for key.
func (s *shard) dropPending(g *group, key record.Partition) {
	for len(g.pending[key]) > 0 {
		s.takePending(g, key, g.pending[key][0].producerID)
	}
}

func supersede(list []pendingOffset) {
	for i := range list {
		list[i].superseded = true
	}
}

// applyMarker ends a producer's transaction, and returns the groups that it touched.
func (s *shard) applyMarker(producerID int64, commit bool) map[*group]struct{} {
	touched := map[*group]struct{}{}
	for key := range s.transactions[producerID] {
		g := key.group
		if taken, place := s.takePending(g, key.Partition, producerID); commit && !taken.superseded {
			s.setOffset(g, key.Partition, taken.Offset)
			supersede(g.pending[key.Partition][:place])
		}
		touched[g] = struct{}{}
	}
	return touched
}
