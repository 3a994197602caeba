package groups

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/picokafka/picokafka/groups/internal/classic"
	"github.com/picokafka/picokafka/groups/internal/consumer"
	"github.com/picokafka/picokafka/groups/internal/record"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
)

// savedGroups gathers the latest memberships during a replay, by group.
type savedGroups map[string]*savedGroup

type savedGroup struct {
	classic   *classic.Snapshot
	consumers *record.ConsumerGroup
	// After compaction, members may come before the group's own record.
	members  map[string]consumer.Member
	patterns map[consumer.Selector]*consumer.Pattern
}

// load builds the shard from its log. Until it returns, no call touches the shard.
func (s *shard) load(previous *shard) {
	defer close(s.loaded)
	if previous != nil {
		s.outlast(previous)
	}
	saved := savedGroups{}
	end, err := s.replay(saved)
	if err == nil {
		err = s.compilePatterns(saved)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.ctx.Err() != nil:
	case err != nil:
		s.failLoad(fmt.Errorf("loading partition %d of the groups' log: %w", s.index, err))
	default:
		for id, membership := range saved {
			s.dropStrays(id, membership)
			if g := s.groups[id]; g != nil && g.stored {
				s.revive(g, membership)
			}
		}
		s.next = end
	}
}

// outlast waits until a dropped shard can add nothing more to the log. A change
// of its own that landed after the load would be mixed with ours.
func (s *shard) outlast(previous *shard) {
	previous.tasks.Wait()
	if last := previous.lastAppend; last != nil && previous.epoch == s.epoch {
		select {
		case <-last.Done():
		case <-s.ctx.Done():
		}
	}
}

func (s *shard) failLoad(err error) {
	s.dropLocked(err)
	switch {
	case errors.Is(err, storage.ErrNotOwner): // It has moved on already.
	case errors.Is(err, codec.ErrVersion):
		s.c.stop(err)
	default:
		s.reloadAt = time.Now().Add(reloadPause)
		if !errors.Is(err, catalog.ErrFenced) { // The node says that once, as it exits.
			s.c.logger.Error("groups are unavailable", "err", err)
		}
	}
}

// replay applies the log up to its durable end, which it returns.
func (s *shard) replay(saved savedGroups) (int64, error) {
	bounds, err := s.log.Bounds()
	if err != nil {
		return 0, err
	}
	next := bounds.Start
	for next < bounds.End {
		var entries []entry
		if entries, next, err = s.read(next, bounds.End); err != nil {
			return 0, err
		}
		if err := s.restore(entries, saved); err != nil {
			return 0, err
		}
	}
	return next, nil
}

func (s *shard) restore(entries []entry, saved savedGroups) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.ctx.Err(); err != nil {
		return err
	}
	for i := range entries {
		e := &entries[i]
		if e.transactional || e.marker {
			s.applyTransactional(e)
			continue
		}
		for i := range e.records {
			r := &e.records[i]
			g := s.ensure(r.Group)
			s.apply(g, r)
			saved.note(r)
			if !g.durable() {
				s.forget(g)
			}
		}
	}
	return nil
}

func (all savedGroups) note(r *record.Record) {
	if r.Kind == record.KindOffset {
		return
	}
	saved := all[r.Group]
	if saved == nil {
		saved = &savedGroup{members: map[string]consumer.Member{}}
		all[r.Group] = saved
	}
	switch {
	case r.Kind == record.KindMembership:
		saved.classic, saved.consumers = r.Membership, r.Consumers
	case r.Tombstone:
		delete(saved.members, r.MemberID)
	default:
		saved.members[r.MemberID] = *r.Member
	}
	if saved.classic == nil && saved.consumers == nil && len(saved.members) == 0 {
		delete(all, r.Group)
	}
}

// compilePatterns comes before any heartbeat, which would else find that the
// group had lost its topics.
func (s *shard) compilePatterns(all savedGroups) (err error) {
	overdue := overdueAfter(matchTimePerLoad)
	for id, saved := range all {
		saved.patterns = map[consumer.Selector]*consumer.Pattern{}
		members := slices.Collect(maps.Values(saved.members))
		for _, m := range members {
			if m.Pattern == "" || saved.patterns[m.Selector()] != nil {
				continue
			}
			if saved.patterns[m.Selector()], err = consumer.Recompile(m.Selector(), s.c.host.topics(), members, overdue); err != nil {
				return fmt.Errorf("group %q: %w", id, err)
			}
		}
	}
	return nil
}

// dropStrays removes members that belong to no consumer group, or they would
// come back with the next. A write of unknown outcome that lands late leaves them.
func (s *shard) dropStrays(id string, saved *savedGroup) {
	if saved.consumers == nil && len(saved.members) > 0 {
		g := s.ensure(id)
		s.submit(g, memberTombstones(g, slices.Sorted(maps.Keys(saved.members))))
	}
}

// revive gives g its stored members, whose sessions start now.
func (s *shard) revive(g *group, saved *savedGroup) {
	if c := saved.consumers; c != nil {
		g.consumers = consumer.Restore(&s.c.consumerProtocol, time.Now(), c.Header, slices.Collect(maps.Values(saved.members)), saved.patterns)
		if g.loggedGeneration = c.TargetEpoch; g.consumers.Deserted() {
			g.emptySince = c.EmptySince
		}
	} else {
		g.members = classic.Restore(&s.c.protocol, time.Now(), saved.classic)
		g.loggedGeneration, g.emptySince = saved.classic.Generation, saved.classic.EmptySince
	}
	s.settle(g)
}
