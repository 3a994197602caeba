//go:build realtools

package compat

import (
	"context"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// watch questions one node, whether or not clients are sent there: one that has been
// replaced without knowing it may refuse, but must not answer with what is out of date.
func (w *traffic) watch(ctx context.Context, id int32, node *kgo.Broker) {
	var epochs [trafficPartitions]int32
	for ctx.Err() == nil {
		if resp, err := node.Request(ctx, metadataRequest(w.topic)); err == nil {
			w.locked(func() { w.checkLeaders(id, &epochs, leadersIn(resp)) })
		}
		var before [trafficPartitions]int64
		w.locked(func() { before = w.committed })
		if resp, err := node.Request(ctx, w.offsetsRequest()); err == nil {
			w.locked(func() { w.checkOffsets(id, before, resp.(*kmsg.OffsetFetchResponse).Groups[0]) })
		}
		rest(ctx, 2*trafficPace)
	}
}

// checkLeaders holds a node to the epochs that it gave before, and all nodes to one leader for each epoch.
func (w *traffic) checkLeaders(id int32, epochs *[trafficPartitions]int32, leaders []leadership) {
	for partition, l := range leaders {
		if l.node < 0 {
			continue
		}
		if l.epoch < epochs[partition] {
			w.violated("node %d gave partition %d leader epoch %d after %d", id, partition, l.epoch, epochs[partition])
		}
		if other, seen := w.leaders[partition][l.epoch]; seen && other != l.node {
			w.violated("nodes %d and %d have both led partition %d at epoch %d", other, l.node, partition, l.epoch)
		}
		epochs[partition], w.leaders[partition][l.epoch] = l.epoch, l.node
	}
}

func (w *traffic) offsetsRequest() *kmsg.OffsetFetchRequest {
	group := kmsg.NewOffsetFetchRequestGroup()
	group.Group = w.topic
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Groups = append(req.Groups, group) // With no topics named, it asks for all.
	return req
}

// checkOffsets holds an answer to what was confirmed before it was asked for.
func (w *traffic) checkOffsets(id int32, before [trafficPartitions]int64, group kmsg.OffsetFetchResponseGroup) {
	if kerr.ErrorForCode(group.ErrorCode) != nil {
		return
	}
	var got [trafficPartitions]int64
	for _, topic := range group.Topics {
		for _, p := range topic.Partitions {
			if kerr.ErrorForCode(p.ErrorCode) != nil {
				return
			}
			got[p.Partition] = max(p.Offset, 0)
		}
	}
	for partition, offset := range got {
		if offset < before[partition] {
			w.violated("node %d gave %d as the committed offset of partition %d, which had reached %d", id, offset, partition, before[partition])
		}
		w.committed[partition] = max(w.committed[partition], offset)
	}
}

// expectEpochsRise checks the leader epochs that are stored with the records.
func expectEpochsRise(t *testing.T, stored []*kgo.Record) {
	t.Helper()
	epochs := map[int32]int32{}
	for _, r := range stored {
		if r.LeaderEpoch < epochs[r.Partition] {
			t.Fatalf("partition %d, offset %d: leader epoch %d follows %d", r.Partition, r.Offset, r.LeaderEpoch, epochs[r.Partition])
		}
		epochs[r.Partition] = r.LeaderEpoch
	}
}
