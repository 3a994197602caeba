//go:build realtools

package differential

// The functions here build requests that work at every version: each fills in the old and the new
// place of a field, and starts from the protocol's defaults.

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	timeoutMillis = 60_000

	groupKey       = 0
	transactionKey = 1

	readCommitted = 1

	// Times with a meaning of their own in ListOffsets.
	latest            = -1
	earliest          = -2
	largestTime       = -3
	earliestLocal     = -4
	latestTiered      = -5
	earliestNotTiered = -6
)

// edit changes a value on its way into a call.
func edit[T any](v T, change func(T)) T {
	change(v)
	return v
}

// splitConfig splits "name=value". A name alone has a null value.
func splitConfig(text string) (name string, value *string) {
	if name, value, ok := strings.Cut(text, "="); ok {
		return name, &value
	}
	return text, nil
}

// partition is a topic's partition with a number: an offset, a time or an epoch.
type partition struct {
	topic string
	index int32
	at    int64
}

// eachTopic calls add with each run of partitions that have the same topic.
func eachTopic(partitions []partition, add func(topic string, run []partition)) {
	for len(partitions) > 0 {
		n := 1
		for n < len(partitions) && partitions[n].topic == partitions[0].topic {
			n++
		}
		add(partitions[0].topic, partitions[:n])
		partitions = partitions[n:]
	}
}

func indexes(partitions []partition) (all []int32) {
	for _, p := range partitions {
		all = append(all, p.index)
	}
	return all
}

// metadata asks for the topics, or for none.
func metadata(topics ...string) *kmsg.MetadataRequest {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics, req.AllowAutoTopicCreation = []kmsg.MetadataRequestTopic{}, false
	for _, topic := range topics {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	return req
}

func newTopic(name string, partitions int32, configs ...string) kmsg.CreateTopicsRequestTopic {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: 1}
	for _, config := range configs {
		name, value := splitConfig(config)
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: value})
	}
	return topic
}

func createTopics(topics ...kmsg.CreateTopicsRequestTopic) *kmsg.CreateTopicsRequest {
	return &kmsg.CreateTopicsRequest{Topics: topics, TimeoutMillis: timeoutMillis}
}

// createTopic makes a topic of the script's, and returns its name.
func (c *client) createTopic(short string, partitions int32, configs ...string) string {
	c.do("create a topic", createTopics(newTopic(c.name(short), partitions, configs...)))
	return c.name(short)
}

func deleteTopics(topics ...string) *kmsg.DeleteTopicsRequest {
	req := &kmsg.DeleteTopicsRequest{TopicNames: topics, TimeoutMillis: timeoutMillis}
	for _, topic := range topics {
		req.Topics = append(req.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &topic})
	}
	return req
}

func createPartitions(topic string, count int32, replicas ...[]int32) *kmsg.CreatePartitionsRequest {
	item := kmsg.CreatePartitionsRequestTopic{Topic: topic, Count: count}
	for _, r := range replicas {
		item.Assignment = append(item.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: r})
	}
	return &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{item}, TimeoutMillis: timeoutMillis}
}

func describeConfigs(topic string, names ...string) *kmsg.DescribeConfigsRequest {
	return describeResource(kmsg.ConfigResourceTypeTopic, topic, names...)
}

func describeResource(kind kmsg.ConfigResourceType, name string, names ...string) *kmsg.DescribeConfigsRequest {
	return &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name, ConfigNames: names}}}
}

func alterConfigs(topic string, configs ...string) *kmsg.AlterConfigsRequest {
	resource := kmsg.AlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic}
	for _, config := range configs {
		name, value := splitConfig(config)
		resource.Configs = append(resource.Configs, kmsg.AlterConfigsRequestResourceConfig{Name: name, Value: value})
	}
	return &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{resource}}
}

func changeConfigs(topic string, op kmsg.IncrementalAlterConfigOp, configs ...string) *kmsg.IncrementalAlterConfigsRequest {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic}
	for _, config := range configs {
		name, value := splitConfig(config)
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Op: op, Value: value})
	}
	return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}}
}

func produce(topic string, index int32, b batch) *kmsg.ProduceRequest {
	return produceBytes(topic, index, b.seal())
}

func produceBytes(topic string, index int32, records []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: timeoutMillis, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: index, Records: records}}},
	}}
}

// fetch reads from the offsets without waiting, and without a session.
func fetch(from ...partition) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.MaxBytes = 8 << 20
	eachTopic(from, func(topic string, run []partition) {
		item := kmsg.FetchRequestTopic{Topic: topic}
		for _, p := range run {
			asked := kmsg.NewFetchRequestTopicPartition()
			asked.Partition, asked.FetchOffset, asked.PartitionMaxBytes = p.index, p.at, 2<<20
			item.Partitions = append(item.Partitions, asked)
		}
		req.Topics = append(req.Topics, item)
	})
	return req
}

func fetchCommitted(from ...partition) *kmsg.FetchRequest {
	return edit(fetch(from...), func(r *kmsg.FetchRequest) { r.IsolationLevel = readCommitted })
}

func listOffsets(times ...partition) *kmsg.ListOffsetsRequest {
	req := kmsg.NewPtrListOffsetsRequest()
	req.TimeoutMillis = timeoutMillis
	eachTopic(times, func(topic string, run []partition) {
		item := kmsg.ListOffsetsRequestTopic{Topic: topic}
		for _, p := range run {
			asked := kmsg.NewListOffsetsRequestTopicPartition()
			asked.Partition, asked.Timestamp = p.index, p.at
			item.Partitions = append(item.Partitions, asked)
		}
		req.Topics = append(req.Topics, item)
	})
	return req
}

func listCommitted(times ...partition) *kmsg.ListOffsetsRequest {
	return edit(listOffsets(times...), func(r *kmsg.ListOffsetsRequest) { r.IsolationLevel = readCommitted })
}

func deleteRecords(before ...partition) *kmsg.DeleteRecordsRequest {
	req := &kmsg.DeleteRecordsRequest{TimeoutMillis: timeoutMillis}
	eachTopic(before, func(topic string, run []partition) {
		item := kmsg.DeleteRecordsRequestTopic{Topic: topic}
		for _, p := range run {
			item.Partitions = append(item.Partitions, kmsg.DeleteRecordsRequestTopicPartition{Partition: p.index, Offset: p.at})
		}
		req.Topics = append(req.Topics, item)
	})
	return req
}

func findCoordinator(kind int8, keys ...string) *kmsg.FindCoordinatorRequest {
	return &kmsg.FindCoordinatorRequest{CoordinatorType: kind, CoordinatorKey: keys[0], CoordinatorKeys: keys}
}

// offsetCommit commits from outside the group.
func offsetCommit(group string, offsets ...partition) *kmsg.OffsetCommitRequest {
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group = group
	eachTopic(offsets, func(topic string, run []partition) {
		item := kmsg.OffsetCommitRequestTopic{Topic: topic}
		for _, p := range run {
			offset := kmsg.NewOffsetCommitRequestTopicPartition()
			offset.Partition, offset.Offset = p.index, p.at
			item.Partitions = append(item.Partitions, offset)
		}
		req.Topics = append(req.Topics, item)
	})
	return req
}

// offsetFetch asks for the partitions, or for all that the group has.
func offsetFetch(group string, partitions ...partition) *kmsg.OffsetFetchRequest {
	batched := kmsg.NewOffsetFetchRequestGroup()
	batched.Group = group
	req := &kmsg.OffsetFetchRequest{Group: group}
	eachTopic(partitions, func(topic string, run []partition) {
		req.Topics = append(req.Topics, kmsg.OffsetFetchRequestTopic{Topic: topic, Partitions: indexes(run)})
		batched.Topics = append(batched.Topics, kmsg.OffsetFetchRequestGroupTopic{Topic: topic, Partitions: indexes(run)})
	})
	req.Groups = []kmsg.OffsetFetchRequestGroup{batched}
	return req
}

func offsetDelete(group string, partitions ...partition) *kmsg.OffsetDeleteRequest {
	req := &kmsg.OffsetDeleteRequest{Group: group}
	eachTopic(partitions, func(topic string, run []partition) {
		item := kmsg.OffsetDeleteRequestTopic{Topic: topic}
		for _, p := range run {
			item.Partitions = append(item.Partitions, kmsg.OffsetDeleteRequestTopicPartition{Partition: p.index})
		}
		req.Topics = append(req.Topics, item)
	})
	return req
}

func describeGroups(groups ...string) *kmsg.DescribeGroupsRequest {
	return &kmsg.DescribeGroupsRequest{Groups: groups}
}

func deleteGroups(groups ...string) *kmsg.DeleteGroupsRequest {
	return &kmsg.DeleteGroupsRequest{Groups: groups}
}

func describeTransactions(ids ...string) *kmsg.DescribeTransactionsRequest {
	return &kmsg.DescribeTransactionsRequest{TransactionalIDs: ids}
}

func describeProducers(partitions ...partition) *kmsg.DescribeProducersRequest {
	req := kmsg.NewPtrDescribeProducersRequest()
	eachTopic(partitions, func(topic string, run []partition) {
		req.Topics = append(req.Topics, kmsg.DescribeProducersRequestTopic{Topic: topic, Partitions: indexes(run)})
	})
	return req
}

// list is do for a request that lists what all scripts have made. Only this script's items are compared.
func (c *client) list(step string, req kmsg.Request) {
	if reply := c.do(step, req); reply != nil {
		c.names.dropOthers(reply)
	}
}
