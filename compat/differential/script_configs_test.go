//go:build realtools

package differential

import "github.com/twmb/franz-go/pkg/kmsg"

var configScripts = []script{
	{"describe-configs", describeTopicConfigs},
	{"broker-configs", describeBrokerConfigs},
	{"alter-configs", replaceConfigs},
	{"incremental-configs", changeConfigsInPlace},
	{"config-values", checkConfigValues},
}

const (
	setConfig      = kmsg.IncrementalAlterConfigOpSet
	deleteConfig   = kmsg.IncrementalAlterConfigOpDelete
	appendConfig   = kmsg.IncrementalAlterConfigOpAppend
	subtractConfig = kmsg.IncrementalAlterConfigOpSubtract
)

func withSynonyms(r *kmsg.DescribeConfigsRequest) { r.IncludeSynonyms = true }

func describeTopicConfigs(c *client) {
	topic := c.createTopic("t", 1, "retention.ms=86400000", "cleanup.policy=compact, delete", "min.cleanable.dirty.ratio=.50")
	c.do("all", describeConfigs(topic))
	c.do("with synonyms", edit(describeConfigs(topic), withSynonyms))
	c.do("with documentation", edit(describeConfigs(topic, "retention.ms"), func(r *kmsg.DescribeConfigsRequest) { r.IncludeDocumentation = true }))
	c.do("some, one unknown and one twice", describeConfigs(topic, "retention.ms", "no.such.config", "segment.ms", "retention.ms"))
	c.do("an empty list of names", edit(describeConfigs(topic), func(r *kmsg.DescribeConfigsRequest) { r.Resources[0].ConfigNames = []string{} }))
	c.do("a missing topic", describeConfigs(c.name("missing")))
	c.do("a bad name", describeConfigs(c.name("a b")))
	c.do("one topic twice", edit(describeConfigs(topic, "retention.ms"), func(r *kmsg.DescribeConfigsRequest) { r.Resources = append(r.Resources, r.Resources[0]) }))
	c.do("an unknown kind of resource", describeResource(99, topic))
}

func describeBrokerConfigs(c *client) {
	const broker = kmsg.ConfigResourceTypeBroker
	c.do("what tools read", describeResource(broker, "1", "auto.create.topics.enable", "default.replication.factor", "delete.topic.enable",
		"log.cleanup.policy", "message.max.bytes", "min.insync.replicas", "node.id", "num.partitions"))
	c.do("the cluster's defaults", describeResource(broker, ""))
	c.do("another node", describeResource(broker, "9"))
	c.do("not a number", describeResource(broker, "one"))
	c.do("validate a change of a broker", edit(changeConfigs("1", setConfig, "message.max.bytes=1000000"), func(r *kmsg.IncrementalAlterConfigsRequest) {
		r.Resources[0].ResourceType, r.ValidateOnly = broker, true
	}))
}

func replaceConfigs(c *client) {
	topic := c.createTopic("t", 1, "retention.ms=86400000")
	alter := func(step string, req *kmsg.AlterConfigsRequest) {
		c.do(step, req)
		c.do("what holds", describeConfigs(topic, "retention.ms", "segment.ms", "cleanup.policy"))
	}
	alter("replace", alterConfigs(topic, "segment.ms=60000", "cleanup.policy=compact"))
	alter("validate", edit(alterConfigs(topic, "segment.ms=70000"), func(r *kmsg.AlterConfigsRequest) { r.ValidateOnly = true }))
	alter("good and bad", alterConfigs(topic, "segment.ms=80000", "retention.ms=soon"))
	alter("an unknown config", alterConfigs(topic, "no.such.config=1"))
	alter("a null value", alterConfigs(topic, "segment.ms"))
	alter("a config twice", alterConfigs(topic, "segment.ms=1000", "segment.ms=2000"))
	alter("an unknown kind of resource", edit(alterConfigs(topic), func(r *kmsg.AlterConfigsRequest) { r.Resources[0].ResourceType = 99 }))
	alter("clear", alterConfigs(topic))
	c.do("a missing topic", alterConfigs(c.name("missing"), "segment.ms=1000"))
	c.do("a bad name", alterConfigs(c.name("a b"), "segment.ms=1000"))
	c.do("no name", alterConfigs("", "segment.ms=1000"))
}

func changeConfigsInPlace(c *client) {
	type request = kmsg.IncrementalAlterConfigsRequest
	topic := c.createTopic("t", 1, "retention.ms=86400000")
	change := func(step string, req *request) {
		c.do(step, req)
		c.do("what holds", edit(describeConfigs(topic, "retention.ms", "segment.ms", "cleanup.policy"), withSynonyms))
	}
	change("set", changeConfigs(topic, setConfig, "segment.ms=60000"))
	change("set to the default", changeConfigs(topic, setConfig, "retention.ms=604800000"))
	change("delete", changeConfigs(topic, deleteConfig, "retention.ms"))
	change("delete what is not set", changeConfigs(topic, deleteConfig, "retention.ms"))
	change("append to a default", changeConfigs(topic, appendConfig, "cleanup.policy=compact"))
	change("append what is there", changeConfigs(topic, appendConfig, "cleanup.policy=compact"))
	change("subtract", changeConfigs(topic, subtractConfig, "cleanup.policy=delete"))
	change("subtract the last", changeConfigs(topic, subtractConfig, "cleanup.policy=compact"))
	change("validate", edit(changeConfigs(topic, setConfig, "segment.ms=70000"), func(r *request) { r.ValidateOnly = true }))
	change("good and bad", changeConfigs(topic, setConfig, "segment.ms=80000", "retention.ms=soon"))
	c.do("append to a number", changeConfigs(topic, appendConfig, "segment.ms=1"))
	c.do("append a bad value", changeConfigs(topic, appendConfig, "cleanup.policy=shred"))
	c.do("set an unknown config", changeConfigs(topic, setConfig, "no.such.config=1"))
	c.do("delete an unknown config", changeConfigs(topic, deleteConfig, "no.such.config"))
	c.do("set null", changeConfigs(topic, setConfig, "segment.ms"))
	c.do("a config twice", changeConfigs(topic, setConfig, "segment.ms=1000", "segment.ms=2000"))
	c.do("a topic twice", edit(changeConfigs(topic, setConfig, "segment.ms=1000"), func(r *request) { r.Resources = append(r.Resources, r.Resources[0]) }))
	c.do("an unknown operation", changeConfigs(topic, 9, "segment.ms=1000"))
	c.do("an unknown kind of resource", edit(changeConfigs(topic, setConfig), func(r *request) { r.Resources[0].ResourceType = 99 }))
	c.do("a missing topic", changeConfigs(c.name("missing"), setConfig, "segment.ms=1000"))
	c.do("a bad value for a missing topic", changeConfigs(c.name("missing"), setConfig, "segment.ms=soon"))
	change("no change", changeConfigs(topic, setConfig))
}

// checkConfigValues has values at the edges of each type validated.
func checkConfigValues(c *client) {
	topic := c.createTopic("t", 1)
	for _, config := range []string{
		"retention.ms=-1", "retention.ms=9223372036854775807", "retention.ms=9223372036854775808", "retention.ms= 5 ", "retention.ms=", "retention.ms=1.0",
		"retention.bytes=-2", "segment.bytes=1048575", "segment.bytes=1048576", "segment.bytes=2147483648", "segment.ms=0", "max.message.bytes=-1",
		"min.insync.replicas=0", "min.insync.replicas=3", "min.cleanable.dirty.ratio=1.01", "min.cleanable.dirty.ratio=1e-1", "max.compaction.lag.ms=0",
		"cleanup.policy=", "cleanup.policy=Compact", "cleanup.policy=delete,delete", "compression.type=zstd", "compression.type=brotli",
		"compression.gzip.level=0", "compression.zstd.level=23", "message.timestamp.type=logappendtime", "preallocate=TRUE", "preallocate=yes",
		"leader.replication.throttled.replicas=0:1", "leader.replication.throttled.replicas=x", "remote.storage.enable=true",
	} {
		c.do(config, edit(changeConfigs(topic, setConfig, config), func(r *kmsg.IncrementalAlterConfigsRequest) { r.ValidateOnly = true }))
	}
}
