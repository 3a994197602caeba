package kprotocol

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/storage"
)

// deleteRecords (key 21). As in Kafka, a partition that is named twice is
// answered once, and its last offset counts.
func (h *handler) deleteRecords(ctx context.Context, req *kmsg.DeleteRecordsRequest) kmsg.Response {
	var partitions []namedPartition
	offsets := map[namedPartition]int64{}
	for _, from := range req.Topics {
		for _, asked := range from.Partitions {
			key := namedPartition{from.Topic, asked.Partition}
			if _, repeated := offsets[key]; !repeated {
				partitions = append(partitions, key)
			}
			offsets[key] = asked.Offset
		}
	}
	results := mapConcurrently(partitions, func(p namedPartition) kmsg.DeleteRecordsResponseTopicPartition {
		return h.trim(ctx, p, offsets[p])
	})

	resp := req.ResponseKind().(*kmsg.DeleteRecordsResponse)
	positions := map[string]int{}
	for i, p := range partitions {
		if _, ok := positions[p.topic]; !ok {
			positions[p.topic] = len(resp.Topics)
			resp.Topics = append(resp.Topics, kmsg.DeleteRecordsResponseTopic{Topic: p.topic})
		}
		to := &resp.Topics[positions[p.topic]]
		to.Partitions = append(to.Partitions, results[i])
	}
	return resp
}

func (h *handler) trim(ctx context.Context, p namedPartition, offset int64) kmsg.DeleteRecordsResponseTopicPartition {
	var bounds storage.Bounds
	partition, err := h.ownPartition(ctx, h.topicByName(ctx, p.topic).needing(ctx, access.Trim).writable(), p.index, noEpoch)
	if err == nil {
		bounds, err = partition.Trim(ctx, offset)
	}
	if err != nil {
		bounds.Start = -1
	}
	return kmsg.DeleteRecordsResponseTopicPartition{Partition: p.index, LowWatermark: bounds.Start, ErrorCode: h.codeOr(kerr.NotLeaderForPartition, err)}
}
