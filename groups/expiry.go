package groups

import (
	"context"
	"time"

	"github.com/picokafka/picokafka/groups/internal/classic"
	"github.com/picokafka/picokafka/groups/internal/consumer"
	"github.com/picokafka/picokafka/groups/internal/record"
)

const (
	offsetRetention = 7 * 24 * time.Hour
	// emptyGroupRetention is how long a group with neither members nor offsets
	// stays visible to tools.
	emptyGroupRetention = 10 * time.Minute
	sweepInterval       = time.Minute
)

// sweepPeriodically also tries again to load the partitions that failed to.
func (c *Coordinator) sweepPeriodically() {
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for {
		select {
		case <-c.ctx.Done():
			return
		case <-ticker.C:
		}
		for index := range c.slots {
			if err := c.sweep(int32(index)); err != nil {
				c.logger.Debug("skipping a partition's offset expiry", "partition", index, "err", err)
			}
		}
	}
}

// sweep removes one partition's expired offsets and groups, and the offsets of
// deleted topics, which are invisible already.
func (c *Coordinator) sweep(index int32) error {
	ctx, cancel := context.WithTimeout(c.ctx, storageTimeout)
	defer cancel()
	s, err := c.lockAtEnd(ctx, index)
	if err != nil {
		return err
	}
	defer s.mu.Unlock()
	// These include the topic of every offset in the shard, unless it is
	// deleted: an offset was committed before the move that brought it here.
	now, topics := c.host.Now(), c.host.topics()
	for _, g := range s.groups {
		if err := s.checkQueue(); err != nil {
			return err
		}
		// A tombstone would remove a fresh commit that is not yet visible, so a
		// group with writes under way waits for the next sweep.
		if !g.busy() {
			s.expire(g, now, topics)
		}
	}
	return nil
}

func (s *shard) expire(g *group, now time.Time, topics consumer.Topics) {
	expired := g.expiredOffsets(now, topics)
	if len(expired) == len(g.offsets) && len(g.pending) == 0 && g.live().Deserted() && now.Sub(g.emptySince) >= emptyGroupRetention {
		s.deleteGroup(g)
		return
	}
	s.bury(g, tombstones(g, expired))
}

func (g *group) expiredOffsets(now time.Time, topics consumer.Topics) []record.Partition {
	var expired, aged []record.Partition
	var agedTopics []string
	// While a classic group rebalances, what its members read is not known.
	state := g.members.State()
	settled := state == classic.Empty || state == classic.Stable
	for key, o := range g.offsets {
		switch topic, exists := topics.ByID(key.TopicID); {
		case !exists:
			expired = append(expired, key)
		case settled && !g.unstable(key) && outlived(o, now, g.emptySince):
			aged, agedTopics = append(aged, key), append(agedTopics, topic.Name)
		}
	}
	if len(aged) == 0 {
		return expired
	}
	subscribed := g.live().Subscribed(agedTopics)
	for i, key := range aged {
		if !subscribed[agedTopics[i]] {
			expired = append(expired, key)
		}
	}
	return expired
}

// outlived reports whether an offset that no member reads is past its retention.
func outlived(o record.Offset, now, emptySince time.Time) bool {
	if o.ExpiresMs != 0 {
		return now.UnixMilli() >= o.ExpiresMs
	}
	cutoff := now.Add(-offsetRetention)
	return o.CommittedMs <= cutoff.UnixMilli() && !emptySince.After(cutoff)
}
