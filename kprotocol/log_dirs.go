package kprotocol

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/access"
)

// logDir stands for the object store, whose capacity is not known.
const logDir = "/picokafka"

// describeLogDirs (key 35) gives the sizes of this node's partitions. As in
// Kafka, it leaves out those that are elsewhere or nowhere.
func (h *handler) describeLogDirs(ctx context.Context, req *kmsg.DescribeLogDirsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.DescribeLogDirsResponse)
	if resp.ErrorCode = h.code(checkClusterRead(ctx)); resp.ErrorCode != 0 {
		return resp
	}
	dir := kmsg.NewDescribeLogDirsResponseDir()
	dir.Dir, dir.TotalBytes, dir.UsableBytes = logDir, -1, -1
	if req.Topics == nil {
		topics, _ := h.allTopics(ctx)
		for _, topic := range topics {
			for index := range topic.Partitions() {
				h.addSize(&dir, topic, index)
			}
		}
	}
	seen := map[namedPartition]bool{}
	for _, from := range req.Topics {
		topic, err := h.broker.ReadableTopic(ctx, from.Topic)
		if isGone(err) || errors.Is(err, access.ErrDenied) {
			continue
		}
		if dir.ErrorCode = h.codeOr(kerr.KafkaStorageError, err); err != nil {
			break
		}
		for _, index := range from.Partitions {
			if key := (namedPartition{from.Topic, index}); !seen[key] {
				seen[key] = true
				h.addSize(&dir, topic, index)
			}
		}
	}
	resp.Dirs = append(resp.Dirs, dir)
	return resp
}

func (h *handler) addSize(dir *kmsg.DescribeLogDirsResponseDir, topic *broker.Topic, index int32) {
	partition, err := h.broker.Partition(topic, index)
	if err != nil {
		return
	}
	size, err := partition.StoredBytes()
	if err != nil {
		return
	}
	if n := len(dir.Topics); n == 0 || dir.Topics[n-1].Topic != topic.Name {
		dir.Topics = append(dir.Topics, kmsg.DescribeLogDirsResponseDirTopic{Topic: topic.Name})
	}
	to := &dir.Topics[len(dir.Topics)-1]
	to.Partitions = append(to.Partitions, kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: index, Size: size})
}
