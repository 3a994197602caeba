package groups

import (
	"time"

	"github.com/picokafka/picokafka/groups/internal/classic"
	"github.com/picokafka/picokafka/groups/internal/consumer"
	"github.com/picokafka/picokafka/groups/internal/record"
)

// group is one group's live membership and durable offsets.
type group struct {
	id        string
	members   *classic.Group  // empty while consumers is set
	consumers *consumer.Group // nil in a classic group
	stored    bool            // the log has its membership
	// emptySince is when it lost its last member, by the cluster's clock. It is
	// zero if it has never had one, or has been saved with one since.
	emptySince time.Time

	offsets map[record.Partition]record.Offset
	// pending has the offsets of open transactions, in log order.
	pending map[record.Partition][]pendingOffset
	// arriving counts transactional commits that were admitted and are not yet pending.
	arriving map[record.Partition]int

	writes  int    // unsettled writes about it
	latest  *write // the last of those
	saving  *write // the last of those that stores membership
	waiters map[classic.Ticket]chan<- classic.Reply

	timer *time.Timer
	wake  time.Time // when timer fires, or zero

	chargedBytes     int // to Coordinator.memberBytes
	loggedGeneration int32
}

// membership is what the two rebalance protocols have in common.
type membership interface {
	Size() int
	Deserted() bool
	Bytes() int
	Wake() time.Time
	Tick(now time.Time)
	Hold(memberID string) (release func(now time.Time))
	Heartbeat(now time.Time, caller Caller) error
	Leave(now time.Time, leavers []Caller) []error
	Subscribed(topics []string) map[string]bool
}

// live returns the membership in the protocol that the group is using.
func (g *group) live() membership {
	if g.consumers != nil {
		return g.consumers
	}
	return g.members
}

// durable reports whether the log has anything about the group.
func (g *group) durable() bool { return g.stored || len(g.offsets) > 0 || len(g.pending) > 0 }

// exists reports whether there is more to the group than a first commit on its
// way to the log.
func (g *group) exists() bool { return g.durable() || !g.live().Deserted() || g.saving != nil }

// busy reports whether changes to the group are on their way to the log.
func (g *group) busy() bool { return g.writes > 0 || len(g.arriving) > 0 }

// settle does what a change to g has left to do: the membership's output, its
// timer and its accounts. It forgets a group of which nothing remains.
func (s *shard) settle(g *group) {
	if g.consumers != nil {
		s.saveConsumers(g)
	}
	s.deliver(g)
	bytes := g.live().Bytes()
	s.c.memberBytes.add(bytes - g.chargedBytes)
	g.chargedBytes = bytes
	s.setTimer(g)
	if !g.exists() && !g.busy() {
		s.forget(g)
	}
}

// deliver carries out the classic protocol's output.
func (s *shard) deliver(g *group) {
	output := g.members.TakeOutput()
	if output.Save != nil {
		output.Save.EmptySince = s.noteEmptiness(g)
		s.save(g, output)
		s.logRebalance(g, output.Save.Generation, output.Cause)
	}
	for _, reply := range output.Replies {
		g.waiters[reply.Ticket] <- reply
		delete(g.waiters, reply.Ticket)
	}
}

// noteEmptiness is for a group whose membership is about to be saved.
func (s *shard) noteEmptiness(g *group) time.Time {
	if g.emptySince = (time.Time{}); g.live().Size() == 0 {
		g.emptySince = s.c.host.Now()
	}
	return g.emptySince
}

func (s *shard) logRebalance(g *group, generation int32, cause string) {
	if generation != g.loggedGeneration {
		g.loggedGeneration = generation
		s.c.logger.Info("group rebalanced", "group", g.id, "generation", generation, "members", g.live().Size(), "cause", cause)
	}
}

func (s *shard) setTimer(g *group) {
	wake := g.live().Wake()
	if g.live().Deserted() {
		wake, g.waiters = time.Time{}, nil
	}
	if wake.Equal(g.wake) {
		return
	}
	if g.timer != nil {
		g.timer.Stop()
	}
	if g.timer, g.wake = nil, wake; !wake.IsZero() {
		g.timer = time.AfterFunc(time.Until(wake), func() { s.tick(g) })
	}
}

func (s *shard) tick(g *group) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.holds(g) && !s.c.timersStopped.Load() {
		g.wake = time.Time{}
		g.live().Tick(time.Now())
		s.settle(g)
	}
}

// waitFor lets go of the lock for wait, with the member's session suspended.
func (s *shard) waitFor(g *group, memberID string, wait func() error) error {
	release := g.live().Hold(memberID)
	s.mu.Unlock()
	err := wait()
	s.mu.Lock()
	if s.holds(g) {
		release(time.Now())
		s.settle(g)
	}
	return err
}
