package broker

import (
	"context"
	"errors"

	"github.com/picokafka/picokafka/storage"
)

// A client's leader epoch differs from the partition's.
var (
	ErrPastEpoch   = errors.New("the partition has a newer leader epoch")
	ErrFutureEpoch = errors.New("the partition has not reached this leader epoch")
)

// OwnPartition is Locate for a partition that this node must own, and at the
// client's leader epoch unless that is -1. With storage.ErrNotOwner and the
// errors of the epoch, it returns the partition too, whose Leader says where to go.
func (b *Broker) OwnPartition(ctx context.Context, t *Topic, index, epoch int32) (Partition, error) {
	p, err := b.Locate(ctx, t, index)
	if err != nil {
		return Partition{}, err
	}
	if err = p.checkLeader(epoch); errors.Is(err, ErrFutureEpoch) && b.catchUpForRequest(ctx) == nil {
		err = p.checkLeader(epoch)
	}
	return p, err
}

func (p Partition) checkLeader(clientEpoch int32) error {
	switch node, epoch := p.Leader(); {
	case node < 0:
		return ErrNoTopic
	case node != p.broker.NodeID():
		return storage.ErrNotOwner
	case clientEpoch > epoch:
		return ErrFutureEpoch
	case clientEpoch != -1 && clientEpoch < epoch:
		return ErrPastEpoch
	default:
		return nil
	}
}

// StoredBytes is the size of the partition's batches. Only its owner knows it.
func (p Partition) StoredBytes() (int64, error) { return p.broker.engine.StoredBytes(p.stream) }
