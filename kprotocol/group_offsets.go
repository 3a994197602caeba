package kprotocol

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/groups"
)

// OffsetCommit (key 8). v0 has no member, v1 alone a time per partition, v2-4 a
// retention. v6 adds leader epochs, v7 static members, v9 member epochs and
// GROUP_ID_NOT_FOUND, v10 topic ids.
func (h *handler) offsetCommit(ctx context.Context, req *kmsg.OffsetCommitRequest) kmsg.Response {
	commit := groups.CommitRequest{
		Caller:      groupCaller(req.MemberID, req.InstanceID, req.Generation),
		RetentionMs: req.RetentionTimeMillis,
		Old:         req.Version < 9,
	}
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			commit.Offsets = append(commit.Offsets, groups.OffsetCommit{
				TopicPartition: groups.TopicPartition{Topic: t.Topic, Partition: p.Partition},
				Position:       groups.Position{Offset: p.Offset, LeaderEpoch: p.LeaderEpoch, Metadata: emptyIfNull(p.Metadata)},
				TopicID:        t.TopicID,
				TimeMs:         p.Timestamp,
			})
		}
	}
	errs := h.groups.Commit(ctx, req.Group, commit)

	resp := req.ResponseKind().(*kmsg.OffsetCommitResponse)
	for _, t := range req.Topics {
		topic := kmsg.NewOffsetCommitResponseTopic()
		topic.Topic, topic.TopicID = t.Topic, t.TopicID
		for i, p := range t.Partitions {
			if req.Version < 9 && errors.Is(errs[i], groups.ErrNoGroup) {
				errs[i] = groups.ErrIllegalGeneration
			}
			partition := kmsg.NewOffsetCommitResponseTopicPartition()
			partition.Partition, partition.ErrorCode = p.Partition, h.groupCode(byTopicID(req.Version >= 10, errs[i]))
			topic.Partitions = append(topic.Partitions, partition)
		}
		resp.Topics, errs = append(resp.Topics, topic), errs[len(t.Partitions):]
	}
	return resp
}

// OffsetDelete (key 47).
func (h *handler) offsetDelete(ctx context.Context, req *kmsg.OffsetDeleteRequest) kmsg.Response {
	var partitions []groups.TopicPartition
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			partitions = append(partitions, groups.TopicPartition{Topic: t.Topic, Partition: p.Partition})
		}
	}
	resp := req.ResponseKind().(*kmsg.OffsetDeleteResponse)
	errs, err := h.groups.DeleteOffsets(ctx, req.Group, partitions)
	if resp.ErrorCode = h.groupCode(err); err != nil {
		return resp
	}
	for _, t := range req.Topics {
		topic := kmsg.NewOffsetDeleteResponseTopic()
		topic.Topic = t.Topic
		for i, p := range t.Partitions {
			partition := kmsg.NewOffsetDeleteResponseTopicPartition()
			partition.Partition, partition.ErrorCode = p.Partition, h.groupCode(errs[i])
			topic.Partitions = append(topic.Partitions, partition)
		}
		resp.Topics, errs = append(resp.Topics, topic), errs[len(t.Partitions):]
	}
	return resp
}
