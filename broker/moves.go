package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/broker/internal/placement"
	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/catalog"
)

// maxRebalanceMoves is how many streams a rebalancing moves for each heartbeat.
const maxRebalanceMoves = 2000

// Transfer has the partition moved to a node, and returns once that is pending.
func (p Partition) Transfer(ctx context.Context, to int32) error {
	if err := access.From(ctx).Check(access.TransferStream); err != nil {
		return err
	}
	b := p.broker
	status, err := b.status(ctx, to)
	if err != nil {
		return err
	}
	if status.State != NodeServing {
		return fmt.Errorf("node %d is %s: %w", to, status.State, ErrNodeDown)
	}
	for {
		owner, _ := p.Leader()
		switch going, pending := p.MovingTo(); {
		case owner < 0:
			return storage.ErrNoStream
		case owner == to, pending && going == to:
			return nil
		}
		// If the stream changes owner first, this does nothing.
		if err := b.meta.Propose(ctx, catalog.Move{From: owner, Streams: []catalog.Destination{{Stream: p.stream, Node: to}}}); err != nil {
			return err
		}
	}
}

// MovingTo returns the node that the partition is to move to, if a move is pending.
func (p Partition) MovingTo() (node int32, pending bool) {
	return p.broker.meta.Catalog().MovingTo(p.stream)
}

// Leave hands the node's streams to its peers, if it has any, and takes no more.
func (b *Broker) Leave(ctx context.Context) error {
	b.stopMaintenance()
	if err := b.meta.propose(ctx, state.SetOpen{Session: b.meta.session}); err != nil {
		return err
	}
	return b.evacuate(ctx, b.NodeID())
}

// takers returns the nodes that streams may be moved to.
func (b *Broker) takers(view *state.View) placement.Loads {
	return view.Loads(func(n state.Node) bool { return !b.meta.pulse.Verdict(n.Session()).Suspect() })
}

// evacuate returns once a node that takes no streams owns none, or no other can take them.
func (b *Broker) evacuate(ctx context.Context, node int32) error {
	for {
		changed := b.Changed()
		view := b.meta.view()
		takers := b.takers(view)
		if stored, _ := view.Catalog.Node(node); stored.Streams == 0 || stored.Open || len(takers) == 0 {
			return nil
		}
		if move := planEvacuation(view.Catalog, node, takers); len(move.Streams) > 0 {
			if err := b.meta.Propose(ctx, move); err != nil && !errors.Is(err, catalog.ErrNotOpen) {
				return err
			}
			continue
		}
		if node != b.NodeID() {
			return nil // It has started again, and will hand over what is pending.
		}
		select {
		case <-changed:
		case <-b.done:
			return b.Err()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// planEvacuation places the node's next streams that are not on their way already.
func planEvacuation(view *catalog.Catalog, node int32, takers placement.Loads) catalog.Move {
	move, stopped := catalog.Move{From: node}, view.IsStopped(node)
	for id, stream := range view.Streams() {
		if stream.Owner != node {
			continue
		}
		to, pending := view.MovingTo(id)
		if pending && !stopped {
			continue
		}
		if !pending || !slices.ContainsFunc(takers, func(l placement.Load) bool { return l.Node == to }) {
			to, _ = takers.Place()
		}
		if move.Streams = append(move.Streams, catalog.Destination{Stream: id, Node: to}); len(move.Streams) == storage.MaxMoves {
			break
		}
	}
	return move
}

// rebalance takes one step, once the moves of the last are done.
func (b *Broker) rebalance(ctx context.Context) error {
	view := b.meta.view()
	if view.Imbalance() == 0 {
		return nil
	}
	takers := b.takers(view)
	for id := range view.Catalog.Moves() {
		stream, _ := view.Catalog.Stream(id)
		if slices.ContainsFunc(takers, func(l placement.Load) bool { return l.Node == stream.Owner }) {
			return nil
		}
	}
	plan := takers.Rebalance(maxRebalanceMoves)
	// A node that is in doubt gets its share if it recovers.
	if allOpen := view.Loads(func(state.Node) bool { return true }); len(plan) == 0 && len(takers) == len(allOpen) {
		return b.meta.propose(ctx, state.Balanced{Imbalance: view.Imbalance()})
	}
	for from, destinations := range plan {
		b.logger.Info("rebalancing", "from", from, "streams", len(destinations))
		if err := b.meta.Propose(ctx, sample(view.Catalog, from, destinations)); err != nil {
			return err
		}
	}
	return nil
}

// sample picks evenly among a node's streams, so that each topic is spread
// rather than whole ones moved.
func sample(view *catalog.Catalog, from int32, destinations []int32) catalog.Move {
	move := catalog.Move{From: from}
	node, _ := view.Node(from)
	seen := int64(0)
	for id, stream := range view.Streams() {
		if stream.Owner != from {
			continue
		}
		if seen++; seen*int64(len(destinations))/node.Streams > int64(len(move.Streams)) {
			move.Streams = append(move.Streams, catalog.Destination{Stream: id, Node: destinations[len(move.Streams)]})
		}
	}
	return move
}

// Rebalancing reports whether streams are still to be moved for a join or a change of slots.
func (b *Broker) Rebalancing() bool { return b.meta.view().Imbalance() != 0 }
