package kprotocol

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/groups"
)

// TxnOffsetCommit (key 28). v2 adds leader epochs, v3 the member, v5 stands for
// AddOffsetsToTxn too, v6 has topic ids and the codes of consumer groups.
func (h *handler) txnOffsetCommit(ctx context.Context, req *kmsg.TxnOffsetCommitRequest) kmsg.Response {
	producer := broker.TxnProducer{TransactionalID: req.TransactionalID, ID: req.ProducerID, Epoch: req.ProducerEpoch, AddsImplicitly: req.Version >= 5}
	commit := groups.CommitRequest{Caller: groupCaller(req.MemberID, req.InstanceID, req.Generation)}
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			commit.Offsets = append(commit.Offsets, groups.OffsetCommit{
				TopicPartition: groups.TopicPartition{Topic: t.Topic, Partition: p.Partition},
				TopicID:        t.TopicID,
				Position:       groups.Position{Offset: p.Offset, LeaderEpoch: p.LeaderEpoch, Metadata: emptyIfNull(p.Metadata)},
			})
		}
	}
	errs := h.groups.CommitInTransaction(ctx, req.Group, producer, commit)

	resp := req.ResponseKind().(*kmsg.TxnOffsetCommitResponse)
	for _, t := range req.Topics {
		topic := kmsg.NewTxnOffsetCommitResponseTopic()
		topic.Topic, topic.TopicID = t.Topic, t.TopicID
		for i, p := range t.Partitions {
			partition := kmsg.NewTxnOffsetCommitResponseTopicPartition()
			partition.Partition, partition.ErrorCode = p.Partition, h.groupCode(txnOffsetError(errs[i], req.Version))
			topic.Partitions = append(topic.Partitions, partition)
		}
		resp.Topics, errs = append(resp.Topics, topic), errs[len(t.Partitions):]
	}
	return resp
}

func txnOffsetError(err error, version int16) error {
	if version < 6 && (errors.Is(err, groups.ErrNoGroup) || errors.Is(err, groups.ErrStaleEpoch)) {
		return groups.ErrIllegalGeneration
	}
	return offsetCommitTxnError(byTopicID(version >= 6, err), version)
}
