package broker

import (
	"errors"

	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/metalog"
)

// Inventory counts what the metadata holds.
type Inventory struct {
	Streams     int // With the partitions of the hidden topic.
	Objects     int // Data objects in use.
	ObjectBytes int64
	DeadObjects int // Those that wait to be deleted.
	Transfers   int
}

// Inventory takes time in proportion to the number of objects.
func (b *Broker) Inventory() Inventory {
	view := b.meta.Catalog()
	counts := Inventory{Streams: view.StreamCount()}
	for _, object := range view.Objects() {
		if object.Refs == 0 {
			counts.DeadObjects++
		} else {
			counts.Objects++
			counts.ObjectBytes += int64(object.Size)
		}
	}
	for range view.Moves() {
		counts.Transfers++
	}
	return counts
}

// Epoch is that of this node's session.
func (b *Broker) Epoch() int64 { return b.meta.session.Epoch }

// Fenced reports whether this node has learned that its session was ended by another.
func (b *Broker) Fenced() bool {
	session, _ := b.meta.Catalog().Session(b.meta.session)
	return session.State == catalog.Fenced || errors.Is(b.Err(), catalog.ErrFenced)
}

// Snapshots describes the metadata snapshots that this process has written.
func (b *Broker) Snapshots() metalog.SnapshotStats { return b.meta.log.Snapshots() }

// Placement is what the metadata says of a partition.
type Placement struct {
	Stream       catalog.StreamID
	Owner, Epoch int32
	// StoredBytes is the size of its batches in data objects, so without those only in a WAL.
	StoredBytes int64
	Moving      bool
	MovingTo    int32
}

// Placement returns false if the partition has been deleted.
func (p Partition) Placement() (Placement, bool) {
	view := p.broker.meta.Catalog()
	stream, ok := view.Stream(p.stream)
	placement := Placement{Stream: p.stream, Owner: stream.Owner, Epoch: view.Epoch(stream), StoredBytes: stream.Bytes}
	placement.MovingTo, placement.Moving = view.MovingTo(p.stream)
	return placement, ok
}

// PendingTransfer is a move that has not happened yet.
type PendingTransfer struct {
	Stream    catalog.StreamID
	From, To  int32
	Topic     *Topic // Nil for a partition that holds groups.
	Partition int32
}

// PendingTransfers returns the first few whose streams come after the given one.
func (b *Broker) PendingTransfers(after catalog.StreamID, limit int) []PendingTransfer {
	view := b.meta.view()
	var transfers []PendingTransfer
	unnamed := map[catalog.StreamID]int{}
	for id, to := range view.Catalog.Moves() {
		if len(transfers) == limit {
			break
		}
		if stream, _ := view.Catalog.Stream(id); id > after {
			unnamed[id] = len(transfers)
			transfers = append(transfers, PendingTransfer{Stream: id, From: stream.Owner, To: to})
		}
	}
	name := func(t *Topic, streams []catalog.StreamID) {
		for index, id := range streams {
			if place, ok := unnamed[id]; ok {
				transfers[place].Topic, transfers[place].Partition = t, int32(index)
				delete(unnamed, id)
			}
		}
	}
	// An index from streams to topics would cost memory for every stream, and only this would use it.
	name(nil, view.GroupStreams())
	for t := range view.TopicsByPath("", "") {
		if len(unnamed) == 0 {
			break
		}
		name(t, t.Streams())
	}
	return transfers
}
