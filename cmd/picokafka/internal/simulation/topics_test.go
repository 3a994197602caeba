package simulation

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/groups"
)

const retention = 5 * time.Second

type partition struct {
	topic string
	index int32
}

func (p partition) String() string { return fmt.Sprint(p.topic, "/", p.index) }

var (
	kept      = []partition{{"kept", 0}, {"kept", 1}}
	compacted = partition{topic: "compacted"}
	expiring  = partition{topic: "expiring"}
	web       = partition{topic: "web"} // Written over HTTP.

	kafkaPartitions   = []partition{kept[0], kept[1], compacted, expiring}
	allPartitions     = []partition{kept[0], kept[1], compacted, expiring, web}
	movablePartitions = []partition{
		kept[0], kept[1], compacted, expiring, web, groupPartition(workersGroup), groupPartition(oldTxnID), groupPartition(newTxnID),
	}
)

func groupPartition(group string) partition {
	return partition{state.GroupTopicName, groups.PartitionOf(group)}
}

func (c *client) createTopics() bool {
	return c.createTopic(kept[0].topic, len(kept), nil) && c.createTopic(web.topic, 1, nil) &&
		c.createTopic(expiring.topic, 1, map[string]string{"retention.ms": fmt.Sprint(retention.Milliseconds())}) &&
		c.createTopic(compacted.topic, 1, map[string]string{
			"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0.01", "max.compaction.lag.ms": "500", "delete.retention.ms": "3000",
		})
}

func (c *client) createTopic(name string, partitions int, configs map[string]string) bool {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: int32(partitions), ReplicationFactor: -1}
	for key, value := range configs {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	var expected []*kerr.Error
	return c.persist("create "+name, func() bool {
		node, code := c.anyNode(), noAnswer
		if reply := ask[*kmsg.CreateTopicsResponse](c, node, 7, &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{topic}, TimeoutMillis: 1000}); reply != nil {
			code = reply.Topics[0].ErrorCode
		}
		if isInDoubt(code) {
			expected = append(expected, kerr.TopicAlreadyExists)
		}
		return c.judge(node, "create "+name, code, expected...) || code == kerr.TopicAlreadyExists.Code
	})
}

// operate makes topics, which every node must know at once, and deletes them and old records.
func operate(ctx context.Context, c *client) {
	for round := 0; sleep(ctx, c.dice.upTo(time.Second)); round++ {
		name := fmt.Sprint("scratch-", round)
		if !c.createTopic(name, 1, nil) {
			return
		}
		node := c.anyNode()
		if reply := ask[*kmsg.MetadataResponse](c, node, 12, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &name}}}); reply != nil {
			c.judge(node, "look up "+name, reply.Topics[0].ErrorCode)
		}
		c.world.scratch.Store(&name)
		if sleep(ctx, c.dice.upTo(2*time.Second)); c.dice.percent(30) {
			c.deleteRecords()
		}
		c.world.scratch.Store(nil)
		node = c.anyNode()
		if reply := ask[*kmsg.DeleteTopicsResponse](c, node, 5, &kmsg.DeleteTopicsRequest{TopicNames: []string{name}, TimeoutMillis: 1000}); reply != nil {
			c.judge(node, "delete "+name, reply.Topics[0].ErrorCode)
		}
	}
}

func (c *client) deleteRecords() {
	d := &deletion{attempt: c.begin(), before: max(0, c.reach(expiring, 0)-int64(c.dice.below(10)))}
	keep(c.history, &c.deletions, d)
	node, code := c.ownerOf(expiring), noAnswer
	if reply := ask[*kmsg.DeleteRecordsResponse](c, node, 2, &kmsg.DeleteRecordsRequest{TimeoutMillis: 1000, Topics: []kmsg.DeleteRecordsRequestTopic{{
		Topic: expiring.topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: d.before}},
	}}}); reply != nil {
		code = reply.Topics[0].Partitions[0].ErrorCode
	}
	if c.judge(node, fmt.Sprint("delete records before ", d.before), code) {
		d.acked = c.now()
	} else {
		doubt(c, c.owners, expiring)
	}
}
