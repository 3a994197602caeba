package kprotocol

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/storage"
)

// Timestamps that ask ListOffsets for something other than a time.
const (
	latestOffset        = -1
	earliestOffset      = -2
	maxTimeOffset       = -3 // From v7.
	earliestLocalOffset = -4 // From v8.
	latestTieredOffset  = -5 // From v9.
	pendingUploadOffset = -6 // From v11.
)

var noOffset = storage.TimeOffset{Offset: -1, Time: -1, Epoch: -1}

type namedPartition struct {
	topic string
	index int32
}

// readCommitted is the isolation level that stops below open transactions.
const readCommitted = 1

func readableEnd(bounds storage.Bounds, isolation int8) int64 {
	if isolation == readCommitted {
		return bounds.Stable
	}
	return bounds.End
}

// listOffsets (key 2).
func (h *handler) listOffsets(ctx context.Context, req *kmsg.ListOffsetsRequest) kmsg.Response {
	const answered = 0 // A partition that is named twice is refused once.
	mentions := map[namedPartition]int{}
	for _, from := range req.Topics {
		for _, asked := range from.Partitions {
			mentions[namedPartition{from.Topic, asked.Partition}]++
		}
	}
	resp := req.ResponseKind().(*kmsg.ListOffsetsResponse)
	for _, from := range req.Topics {
		topic := h.topicByName(ctx, from.Topic)
		to := kmsg.NewListOffsetsResponseTopic()
		to.Topic = from.Topic
		for _, asked := range from.Partitions {
			key, topic := namedPartition{from.Topic, asked.Partition}, topic
			switch mentions[key] {
			case answered:
				continue
			case 1:
			default:
				topic.err, mentions[key] = kerr.InvalidRequest, answered
			}
			to.Partitions = append(to.Partitions, h.listOffset(ctx, req, topic, asked))
		}
		resp.Topics = append(resp.Topics, to)
	}
	return resp
}

func (h *handler) listOffset(ctx context.Context, req *kmsg.ListOffsetsRequest, topic namedTopic, asked kmsg.ListOffsetsRequestTopicPartition) kmsg.ListOffsetsResponseTopicPartition {
	result := kmsg.NewListOffsetsResponseTopicPartition()
	result.Partition = asked.Partition
	found := noOffset
	partition, err := h.ownPartition(ctx, topic, asked.Partition, asked.CurrentLeaderEpoch)
	if err == nil {
		found, err = findOffset(ctx, req, partition, asked.Timestamp)
	}
	if result.ErrorCode = h.codeOr(kerr.NotLeaderForPartition, err); err != nil || found.Offset < 0 {
		return result
	}
	result.Offset, result.Timestamp, result.LeaderEpoch = found.Offset, found.Time, found.Epoch
	if req.Version == 0 && asked.MaxNumOffsets > 0 {
		result.OldStyleOffsets = []int64{found.Offset}
	}
	return result
}

func findOffset(ctx context.Context, req *kmsg.ListOffsetsRequest, partition broker.Partition, timestamp int64) (storage.TimeOffset, error) {
	bounds, err := partition.Bounds()
	end, version := readableEnd(bounds, req.IsolationLevel), req.Version
	below := func(found storage.TimeOffset, err error) (storage.TimeOffset, error) {
		if req.IsolationLevel == readCommitted && found.Offset >= end {
			return noOffset, err
		}
		return found, err
	}
	switch {
	case err != nil:
		return noOffset, err
	case timestamp >= 0:
		return below(partition.OffsetForTime(ctx, timestamp))
	case timestamp == maxTimeOffset && version >= 7:
		return below(partition.OffsetOfMaxTime(ctx))
	case timestamp == latestOffset:
		return storage.TimeOffset{Offset: end, Time: -1, Epoch: bounds.Epoch}, nil
	case timestamp == earliestOffset, timestamp == earliestLocalOffset && version >= 8:
		return storage.TimeOffset{Offset: bounds.Start, Time: -1, Epoch: bounds.Epoch}, nil
	case timestamp == latestTieredOffset && version >= 9, timestamp == pendingUploadOffset && version >= 11:
		return noOffset, nil
	default:
		return noOffset, kerr.UnsupportedVersion
	}
}

// offsetForLeaderEpoch (key 23). Logs never diverge, so every epoch up to the
// current one ends at the durable end. A lower answer would make Java rewind.
func (h *handler) offsetForLeaderEpoch(ctx context.Context, req *kmsg.OffsetForLeaderEpochRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
	for _, from := range req.Topics {
		topic := h.topicByName(ctx, from.Topic)
		to := kmsg.NewOffsetForLeaderEpochResponseTopic()
		to.Topic = from.Topic
		for _, asked := range from.Partitions {
			to.Partitions = append(to.Partitions, h.endOfEpoch(ctx, topic, asked))
		}
		resp.Topics = append(resp.Topics, to)
	}
	return resp
}

func (h *handler) endOfEpoch(ctx context.Context, topic namedTopic, asked kmsg.OffsetForLeaderEpochRequestTopicPartition) kmsg.OffsetForLeaderEpochResponseTopicPartition {
	result := kmsg.NewOffsetForLeaderEpochResponseTopicPartition()
	result.Partition = asked.Partition
	var bounds storage.Bounds
	partition, err := h.ownPartition(ctx, topic, asked.Partition, asked.CurrentLeaderEpoch)
	if err == nil {
		bounds, err = partition.Bounds()
	}
	result.ErrorCode = h.codeOr(kerr.NotLeaderForPartition, err)
	if err == nil && 0 <= asked.LeaderEpoch && asked.LeaderEpoch <= bounds.Epoch {
		result.LeaderEpoch, result.EndOffset = asked.LeaderEpoch, bounds.End
	}
	return result
}
