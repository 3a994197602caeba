//go:build realtools

package differential

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var topicScripts = []script{
	{"create-topics", createAndRefuseTopics},
	{"replicas", placeReplicas},
	{"metadata", describeTopics},
	{"metadata-ids", describeTopicsByID},
	{"auto-create", autoCreateTopics},
	{"topic-pages", describeTopicPages},
	{"grow-topics", growTopics},
	{"delete-topics", deleteAndRecreateTopics},
	{"delete-topics-ids", deleteTopicsByID},
}

func createAndRefuseTopics(c *client) {
	topic, other := c.createTopic("t", 2, "retention.ms=86400000"), c.name("other")
	c.do("it exists", createTopics(newTopic(topic, 1)))
	c.do("it exists, and the config is bad", createTopics(newTopic(topic, 1, "retention.ms=soon")))
	c.do("a bad config and a bad count", createTopics(newTopic(other, 0, "retention.ms=soon")))
	c.do("no partitions", createTopics(newTopic(other, 0)))
	c.do("negative partitions", createTopics(newTopic(other, -2)))
	for _, name := range []string{"", ".", "..", c.name("a b"), c.name("ü"), c.name(strings.Repeat("x", 250))[:250]} {
		c.do("a bad name", createTopics(newTopic(name, 1)))
	}
	c.do("the longest name", createTopics(newTopic(c.name(strings.Repeat("x", 249))[:249], 1)))
	for _, config := range []string{"no.such.config=1", "retention.ms=soon", "retention.ms=-2", "cleanup.policy=shred", "retention.ms"} {
		c.do("a bad config", createTopics(newTopic(other, 1, config)))
	}
	c.do("one name twice", createTopics(newTopic(other, 1), newTopic(other, 2)))
	c.do("good and bad", createTopics(newTopic(c.name("good"), 1), newTopic(other, 0), newTopic(topic, 1)))
	c.do("no topics", createTopics())
	validate := func(r *kmsg.CreateTopicsRequest) { r.ValidateOnly = true }
	c.do("validate", edit(createTopics(newTopic(c.name("validated"), 3, "cleanup.policy=compact")), validate))
	c.do("validate one that exists", edit(createTopics(newTopic(topic, 1)), validate))
	c.do("defaults", createTopics(kmsg.CreateTopicsRequestTopic{Topic: c.name("defaults"), NumPartitions: -1, ReplicationFactor: -1}))
	c.since(kmsg.Metadata, 1)
	c.list("what exists", &kmsg.MetadataRequest{})
	c.createTopic("a.b", 1)
	c.do("a name that differs in . and _ only", createTopics(newTopic(c.name("a_b"), 1)))
}

func placeReplicas(c *client) {
	type replicas = kmsg.CreateTopicsRequestTopicReplicaAssignment
	create := func(short string, partitions int32, factor int16, assignment ...replicas) kmsg.Request {
		return createTopics(kmsg.CreateTopicsRequestTopic{Topic: c.name(short), NumPartitions: partitions, ReplicationFactor: factor, ReplicaAssignment: assignment})
	}
	on := func(index int32, nodes ...int32) replicas { return replicas{Partition: index, Replicas: nodes} }
	c.do("no replicas", create("none", 1, 0))
	c.do("negative replicas", create("negative", 1, -2))
	c.do("more replicas than nodes", create("three", 1, 3))
	c.do("assigned", create("assigned", -1, -1, on(0, 1), on(1, 1)))
	c.do("describe it", metadata(c.name("assigned")))
	c.do("assigned and counted", create("counted", 1, -1, on(0, 1)))
	c.do("assigned with a factor", create("factor", -1, 1, on(0, 1)))
	c.do("a partition twice", create("twice", -1, -1, on(0, 1), on(0, 1)))
	c.do("a gap", create("gap", -1, -1, on(0, 1), on(2, 1)))
	c.do("an empty list", create("empty", -1, -1, on(0)))
	c.do("a node twice", create("doubled", -1, -1, on(0, 1, 1)))
	c.do("a replica on an unknown node", create("unknown", -1, -1, on(0, 9)))
}

func describeTopics(c *client) {
	a, b := c.createTopic("a", 3), c.createTopic("b", 1)
	c.do("one", metadata(a))
	c.do("two", metadata(b, a))
	c.do("one twice", metadata(a, a))
	c.do("a bad name", edit(metadata(c.name("a b")), func(r *kmsg.MetadataRequest) { r.AllowAutoTopicCreation = true }))
	c.list("an empty list", metadata())
	c.do("with operations", edit(metadata(a), func(r *kmsg.MetadataRequest) {
		r.IncludeTopicAuthorizedOperations, r.IncludeClusterAuthorizedOperations = true, true
	}))
	c.since(kmsg.Metadata, 1)
	c.list("all", &kmsg.MetadataRequest{})
	c.since(kmsg.Metadata, 4)
	c.do("a missing topic", metadata(c.name("missing"), a))
	c.do("a bad name, not to be created", metadata(c.name("a b"), ""))
	c.do("the offsets topic", metadata("__consumer_offsets"))
	c.since(kmsg.Metadata, 8)
	c.do("a missing topic with operations", edit(metadata(c.name("missing")), func(r *kmsg.MetadataRequest) { r.IncludeTopicAuthorizedOperations = true }))
}

func describeTopicsByID(c *client) {
	a, b := c.createTopic("a", 1), c.createTopic("b", 1)
	type item = kmsg.MetadataRequestTopic
	ask := func(items ...item) kmsg.Request { return &kmsg.MetadataRequest{Topics: items} }
	c.doAt(11, "by id, too early", ask(item{TopicID: c.topicID(a)}))
	c.since(kmsg.Metadata, 12)
	c.do("by id", ask(item{TopicID: c.topicID(a)}))
	c.do("an unknown id", ask(item{TopicID: c.topicID(c.name("missing"))}))
	c.do("an id twice", ask(item{TopicID: c.topicID(a)}, item{TopicID: c.topicID(a)}))
	c.do("an id with another's name", ask(item{TopicID: c.topicID(a), Topic: &b}))
	c.do("an id and a name", ask(item{TopicID: c.topicID(a)}, item{Topic: &b}))
}

func autoCreateTopics(c *client) {
	ask := edit(metadata(c.name("t")), func(r *kmsg.MetadataRequest) { r.AllowAutoTopicCreation = true })
	c.do("a topic that is created by asking", ask)
	c.doUntil("ask again", ask, func(reply kmsg.Response) bool { return !outcomeOf(reply).failed })
	c.do("its configs", describeConfigs(c.name("t"), "cleanup.policy", "retention.ms"))
}

func describeTopicPages(c *client) {
	a, b := c.createTopic("a", 3), c.createTopic("b", 2)
	type cursor = kmsg.DescribeTopicPartitionsRequestCursor
	page := func(limit int32, from *cursor, topics ...string) kmsg.Request {
		req := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: limit, Cursor: from}
		for _, topic := range topics {
			req.Topics = append(req.Topics, kmsg.DescribeTopicPartitionsRequestTopic{Topic: topic})
		}
		return req
	}
	c.do("whole", page(100, nil, b, a, b))
	c.do("a page that ends inside a topic", page(2, nil, a, b))
	c.do("a page that ends with a topic", page(3, nil, a, b))
	c.do("a page that ends with the last", page(5, nil, a, b))
	c.do("the next page", page(2, &cursor{Topic: a, Partition: 2}, a, b))
	c.do("the last page", page(2, &cursor{Topic: b, Partition: 1}, a, b))
	c.do("no room", page(0, nil, a, b))
	c.do("a cursor past the partitions", page(9, &cursor{Topic: a, Partition: 7}, a, b))
	c.do("a negative cursor", page(9, &cursor{Topic: a, Partition: -1}, a, b))
	c.do("a cursor outside the topics", page(9, &cursor{Topic: b}, a))
	c.do("missing and badly named", page(9, nil, c.name("missing"), c.name("x y"), a))
	c.do("all topics, from a cursor", page(3, &cursor{Topic: a, Partition: 1}))
}

func growTopics(c *client) {
	topic := c.createTopic("t", 2)
	c.do("grow", createPartitions(topic, 3))
	c.do("use the new partition", produce(topic, 2, newBatch(0, "a")))
	c.do("the same count", createPartitions(topic, 3))
	c.do("shrink", createPartitions(topic, 1))
	c.do("a negative count", createPartitions(topic, -1))
	c.do("a missing topic", createPartitions(c.name("missing"), 2))
	c.do("a bad name", createPartitions(c.name("a b"), 2))
	c.do("validate", edit(createPartitions(topic, 9), func(r *kmsg.CreatePartitionsRequest) { r.ValidateOnly = true }))
	c.do("one name twice", edit(createPartitions(topic, 9), func(r *kmsg.CreatePartitionsRequest) { r.Topics = append(r.Topics, r.Topics[0]) }))
	c.do("too few assignments", createPartitions(topic, 5, []int32{1}))
	c.do("an empty assignment", createPartitions(topic, 4, []int32{}))
	c.do("a node twice", createPartitions(topic, 4, []int32{1, 1}))
	c.do("assigned", createPartitions(topic, 4, []int32{1}))
	c.do("describe it", metadata(topic))
	c.do("a replica on an unknown node", createPartitions(topic, 5, []int32{9}))
}

func deleteAndRecreateTopics(c *client) {
	topic, kept, group := c.createTopic("t", 2, "retention.ms=86400000"), c.createTopic("kept", 1), c.name("g")
	c.since(kmsg.Metadata, 4)
	c.do("produce", produce(topic, 0, newBatch(0, "a")))
	c.do("commit", offsetCommit(group, partition{topic, 0, 1}, partition{kept, 0, 1}))
	c.do("a missing topic", deleteTopics(c.name("missing")))
	c.do("a bad name", deleteTopics(c.name("a b")))
	c.do("one name twice", deleteTopics(topic, topic))
	c.do("no topics", deleteTopics())
	c.do("delete", deleteTopics(topic))
	c.do("delete again", deleteTopics(topic))
	useTopic := func() {
		c.do("describe it", metadata(topic))
		c.do("its configs", describeConfigs(topic, "retention.ms"))
		c.do("its end", listOffsets(partition{topic, 0, latest}))
		c.do("produce to it", produce(topic, 0, newBatch(0, "b")))
		c.do("fetch from it", fetch(partition{topic, 0, 0}))
		c.do("its offsets", offsetFetch(group, partition{topic, 0, 0}, partition{kept, 0, 0}))
	}
	useTopic()
	stale := c.topicID(topic)
	c.createTopic("t", 1)
	useTopic()
	c.do("produce with the old id", edit(produce(topic, 0, newBatch(0, "c")), func(r *kmsg.ProduceRequest) { r.Topics[0].TopicID = stale }))
	c.do("fetch with the old id", edit(fetch(partition{topic, 0, 0}), func(r *kmsg.FetchRequest) { r.Topics[0].TopicID = stale }))
}

func deleteTopicsByID(c *client) {
	a, b := c.createTopic("a", 1), c.createTopic("b", 1)
	type item = kmsg.DeleteTopicsRequestTopic
	remove := func(items ...item) kmsg.Request {
		return &kmsg.DeleteTopicsRequest{Topics: items, TimeoutMillis: timeoutMillis}
	}
	c.since(kmsg.DeleteTopics, 6)
	c.do("an unknown id", remove(item{TopicID: c.topicID(c.name("missing"))}))
	c.do("neither name nor id", remove(item{}))
	c.do("name and id in one item", remove(item{Topic: &a, TopicID: c.topicID(a)}))
	c.do("an id twice", remove(item{TopicID: c.topicID(a)}, item{TopicID: c.topicID(a)}))
	c.do("by id", remove(item{TopicID: c.topicID(a)}))
	c.do("again", remove(item{TopicID: c.topicID(a)}))
	c.do("one topic by name and by id", remove(item{Topic: &b}, item{TopicID: c.topicID(b)}))
}
