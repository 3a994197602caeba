package groups

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/picokafka/picokafka/groups/internal/classic"
	"github.com/picokafka/picokafka/groups/internal/record"
	"github.com/picokafka/picokafka/storage"
)

// shard is the groups of one partition during one leader epoch.
type shard struct {
	c     *Coordinator
	index int32
	epoch int32
	log   partitionLog

	ctx    context.Context // ends when the shard is dropped, and with it every wait
	cancel context.CancelCauseFunc
	loaded chan struct{}  // closed when the load has ended, well or badly
	tasks  sync.WaitGroup // the loader and the writer

	compiling chan struct{} // holds a token while a regular expression is tried on all topics

	mu       sync.Mutex
	reloadAt time.Time // set if the load failed
	groups   map[string]*group
	// transactions has, by producer id, where each open one has offsets.
	transactions map[int64]map[pendingKey]struct{}
	ticket       classic.Ticket

	next     int64         // the offset after the last record applied; only the writer moves it
	wanted   int64         // a durable offset up to which someone waits for that
	advanced chan struct{} // closed when next moves; nil if nobody waits

	unsettled  []*write      // not yet applied, in log order
	sent       int           // how many of those the writer has taken
	writing    bool          // the writer is running
	queued     chan struct{} // tells it of more to do
	lastAppend durability    // the writer's own
}

func newShard(c *Coordinator, index, epoch int32, log partitionLog) *shard {
	s := &shard{
		c: c, index: index, epoch: epoch, log: log,
		loaded:       make(chan struct{}),
		groups:       map[string]*group{},
		queued:       make(chan struct{}, 1),
		compiling:    make(chan struct{}, 1),
		transactions: map[int64]map[pendingKey]struct{}{},
	}
	s.ctx, s.cancel = context.WithCancelCause(c.ctx)
	return s
}

// admit returns the group with this id, new if need be. The caller must settle it.
func (s *shard) admit(id string) (*group, error) {
	if s.groups[id] == nil && s.c.groupCount.room() <= 0 {
		return nil, fmt.Errorf("%w: this node's limit is %d", ErrTooManyGroups, s.c.groupCount.limit)
	}
	return s.ensure(id), nil
}

func (s *shard) ensure(id string) *group {
	g := s.groups[id]
	if g == nil {
		g = &group{id: strings.Clone(id), members: classic.New(&s.c.protocol)}
		s.groups[g.id] = g
		s.c.groupCount.add(1)
	}
	return g
}

// apply makes a durable record visible. Live membership is ahead of the log
// and is left alone.
func (s *shard) apply(g *group, r *record.Record) {
	switch {
	case r.Kind == record.KindMembership:
		g.stored = !r.Tombstone
	case r.Kind != record.KindOffset:
	case r.Tombstone:
		s.dropOffset(g, r.Partition)
		s.dropPending(g, r.Partition)
	default:
		s.setOffset(g, r.Partition, r.Offset)
		supersede(g.pending[r.Partition])
	}
}

func (s *shard) setOffset(g *group, key record.Partition, o record.Offset) {
	if g.offsets == nil {
		g.offsets = map[record.Partition]record.Offset{}
	}
	if old, ok := g.offsets[key]; ok {
		s.c.offsetBytes.add(-offsetSize(old))
	}
	g.offsets[key] = o
	s.c.offsetBytes.add(offsetSize(o))
}

func (s *shard) dropOffset(g *group, key record.Partition) {
	if old, ok := g.offsets[key]; ok {
		s.c.offsetBytes.add(-offsetSize(old))
		delete(g.offsets, key)
	}
}

func offsetSize(o record.Offset) int { return offsetOverhead + len(o.Metadata) }

// holds reports whether g is still live, after the lock has been let go.
func (s *shard) holds(g *group) bool { return s.ctx.Err() == nil && s.groups[g.id] == g }

func (s *shard) forget(g *group) {
	if g.timer != nil {
		g.timer.Stop()
	}
	for _, o := range g.offsets {
		s.c.offsetBytes.add(-offsetSize(o))
	}
	for key := range g.pending {
		s.dropPending(g, key)
	}
	s.c.memberBytes.add(-g.chargedBytes)
	s.c.groupCount.add(-1)
	delete(s.groups, g.id)
}

func (s *shard) drop(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropLocked(cause)
}

// dropLocked ends the shard and all who wait on it. It may be called again.
func (s *shard) dropLocked(cause error) {
	s.cancel(cause)
	for _, g := range s.groups {
		s.forget(g)
	}
	for _, w := range s.unsettled {
		s.c.queuedBytes.add(-w.bytes)
	}
	s.unsettled, s.sent = nil, 0
}

// whyDropped returns the retriable error for those who came to a dropped shard.
func (s *shard) whyDropped() error {
	switch {
	case s.c.ctx.Err() != nil:
		return errStopped
	case s.moved():
		return ErrNotCoordinator
	}
	return unavailable(context.Cause(s.ctx))
}

// moved reports whether the shard was dropped because its epoch has ended.
func (s *shard) moved() bool {
	cause := context.Cause(s.ctx)
	return errors.Is(cause, ErrNotCoordinator) || errors.Is(cause, storage.ErrNotOwner)
}

// unavailable keeps the words of a storage fault but not its class, which
// would mean something else to a group's client.
func unavailable(cause error) error { return fmt.Errorf("%w: %s", ErrUnavailable, cause.Error()) }
