package broker

import (
	"context"
	"errors"
	"math"
	"sync"

	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/storage/catalog"
)

// timeoutsPerRank is how much longer each younger node waits before it takes a
// dead one over itself. The oldest may be unable to reach that node's WAL.
const timeoutsPerRank = 2

// rank counts the serving sessions that are older than id. The one of rank 0
// runs maintenance, and one that is not serving comes after all.
func (m *metadata) rank(id catalog.SessionID) int {
	view := m.Catalog()
	serving := func(id catalog.SessionID) bool {
		node, _ := view.Node(id.Node)
		return node.Open && node.Epoch == id.Epoch && !m.pulse.Verdict(id).Suspect()
	}
	if !serving(id) {
		return math.MaxInt
	}
	rank := 0
	session, _ := view.Session(id)
	for peer, node := range view.Nodes() {
		if other, _ := view.Session(catalog.SessionID{Node: peer, Epoch: node.Epoch}); other.Number < session.Number && serving(other.ID) {
			rank++
		}
	}
	return rank
}

// maintainer keeps the cluster's streams on running nodes. It is used by one goroutine.
type maintainer struct {
	*Broker
	// reported is the last failure to take each node over, which is logged once.
	reported map[int32]string
}

// startMaintenance runs a round after each heartbeat, and returns what ends that and waits.
func (b *Broker) startMaintenance(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	m := maintainer{Broker: b, reported: map[int32]string{}}
	var loop sync.WaitGroup
	loop.Go(func() {
		for {
			select {
			case <-b.meta.pulse.Judged():
			case <-ctx.Done():
				return
			}
			if err := m.round(ctx); err != nil && ctx.Err() == nil {
				b.logger.Warn("maintenance failed and will run again", "err", err)
			}
		}
	})
	return func() {
		cancel()
		loop.Wait()
	}
}

func (m maintainer) round(ctx context.Context) (err error) {
	view := m.meta.Catalog()
	if self, _ := view.Node(m.NodeID()); !self.Open && m.Registered() && !m.meta.pulse.Stalled() {
		// A peer that could not take this node over has closed it.
		return m.meta.propose(ctx, state.SetOpen{Session: m.meta.session, Open: true})
	}
	for id, node := range view.Nodes() {
		if id != m.NodeID() {
			err = errors.Join(err, m.tend(ctx, catalog.SessionID{Node: id, Epoch: node.Epoch}))
		}
	}
	if err != nil || !m.Maintains() {
		return err
	}
	return m.rebalance(ctx)
}

// tend takes a peer's newest session over if that is due, and finds a stopped peer's streams new owners.
func (m maintainer) tend(ctx context.Context, id catalog.SessionID) error {
	session, _ := m.meta.Catalog().Session(id)
	rank := m.meta.rank(m.meta.session)
	overdue := m.meta.pulse.Verdict(id).Absence >= 1+timeoutsPerRank*float64(rank)
	switch {
	case session.State == catalog.Retired && rank == 0:
	case session.State != catalog.Retired && overdue, session.State == catalog.Fenced && rank == 0:
		if err := m.engine.TakeOver(ctx, id); err != nil {
			return m.leaveUnavailable(ctx, id, err)
		}
		m.logger.Warn("took over a node that had gone silent or could not write", "session", id.String())
		defer m.engine.RemoveWALs(ctx, id)
	default:
		return nil
	}
	if !m.meta.Catalog().IsStopped(id.Node) {
		return nil // It has started again.
	}
	return m.evacuate(ctx, id.Node)
}

// leaveUnavailable keeps new streams from a node that could not be taken over.
func (m maintainer) leaveUnavailable(ctx context.Context, id catalog.SessionID, cause error) error {
	if m.reported[id.Node] != cause.Error() && ctx.Err() == nil {
		m.reported[id.Node] = cause.Error()
		m.logger.Error("a node is silent and cannot be taken over, so its streams are unavailable", "node", id.Node, "err", cause)
	}
	if node, _ := m.meta.Catalog().Node(id.Node); !node.Open {
		return nil
	}
	return m.meta.propose(ctx, state.SetOpen{Session: id})
}
