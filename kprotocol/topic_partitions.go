package kprotocol

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/access"
)

type pageCursor = kmsg.DescribeTopicPartitionsResponseNextCursor

// describeTopicPartitions (key 75) is Metadata in pages, in order of name.
func (h *handler) describeTopicPartitions(ctx context.Context, req *kmsg.DescribeTopicPartitionsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.DescribeTopicPartitionsResponse)
	h.refresh(ctx)
	names := h.pagedNames(ctx, req)
	var from pageCursor
	if req.Cursor != nil {
		from = pageCursor(*req.Cursor)
	}
	first, named := slices.BinarySearch(names, from.Topic)
	if req.Cursor != nil && (from.Partition < 0 || len(req.Topics) > 0 && !named) {
		for _, asked := range req.Topics {
			failed := kmsg.NewDescribeTopicPartitionsResponseTopic()
			failed.Topic, failed.ErrorCode = &asked.Topic, kerr.InvalidRequest.Code
			resp.Topics = append(resp.Topics, failed)
		}
		return resp
	}
	roster, room := newRoster(h.broker), min(max(req.ResponsePartitionLimit, 1), maxPagePartitions)
	for _, name := range names[first:] {
		if name != from.Topic {
			from = pageCursor{Topic: name}
		}
		if room == 0 {
			resp.NextCursor = &from
			break
		}
		topic, err := h.broker.ReadableTopic(ctx, name)
		if (isGone(err) || errors.Is(err, access.ErrDenied)) && len(req.Topics) == 0 {
			continue // It has lost its name since it was listed.
		}
		described := kmsg.DescribeTopicPartitionsResponseTopic{Topic: &name, AuthorizedOperations: foundOperations(ctx, name, topic, err)}
		if described.ErrorCode = h.metadataCode(blameName(name, err)); err == nil {
			described.TopicID, described.IsInternal = topic.ID, topic.IsInternal()
			described.Partitions, resp.NextCursor = roster.page(topic, from.Partition, room)
		}
		resp.Topics = append(resp.Topics, described)
		if room -= int32(len(described.Partitions)); resp.NextCursor != nil {
			break
		}
	}
	return resp
}

// pagedNames returns, sorted, the names that a request gives, or all for none.
func (h *handler) pagedNames(ctx context.Context, req *kmsg.DescribeTopicPartitionsRequest) (names []string) {
	for _, asked := range req.Topics {
		names = append(names, asked.Topic)
	}
	if len(req.Topics) == 0 {
		topics, _ := h.allTopics(ctx)
		for _, topic := range topics {
			names = append(names, topic.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// page describes up to limit partitions from first, and tells where the topic goes on.
func (r roster) page(topic *broker.Topic, first, limit int32) (page []kmsg.DescribeTopicPartitionsResponseTopicPartition, next *pageCursor) {
	for index := first; index < topic.Partitions(); index++ {
		if index-first == limit {
			return page, &pageCursor{Topic: topic.Name, Partition: index}
		}
		placed := r.place(topic, index)
		// Unlike Metadata, Kafka gives no error here for a partition without a leader.
		p := kmsg.DescribeTopicPartitionsResponseTopicPartition{
			Partition: index, LeaderID: placed.leader.node, LeaderEpoch: placed.leader.epoch,
			EligibleLeaderReplicas: []int32{}, LastKnownELR: []int32{},
		}
		p.Replicas, p.ISR, p.OfflineReplicas = placed.replicas()
		page = append(page, p)
	}
	return page, nil
}
