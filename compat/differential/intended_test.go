//go:build realtools

package differential

import (
	"regexp"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// intendedDifferences is every way in which picokafka's replies may differ from Kafka's.
var intendedDifferences = []struct {
	reason   string
	patterns []pattern
}{
	// By design.
	{"Messages and documentation are in picokafka's own words. It explains more errors, and leaves a success without a message.", []pattern{
		{everyAPI, "*", "*ErrorMessage", `"*"|null`, `"*"*`},
		{everyAPI, "*", "*ErrorMessage", `"*"...*`, `"*"*`},
		{everyAPI, "*", "*ErrorMessage", `""|"NONE"`, "null"},
		{kmsg.DescribeConfigs, "with documentation", "*.Documentation", `"*`, `"*`},
	}},
	{"Each broker advertises its own APIs and features. picokafka keeps old versions, for librdkafka and kafka-go.", []pattern{
		{kmsg.ApiVersions, "ask", "ApiKeys[*]|SupportedFeatures[*]|FinalizedFeatures[*]", "{*}", absent},
		{kmsg.ApiVersions, "*", "ApiKeys[*].MinVersion|ApiKeys[*].MaxVersion|FinalizedFeaturesEpoch", "*", "*"},
		{kmsg.Produce, "a version from before record batches", "", "hangs up", "*INVALID_RECORD*"},
	}},
	{"Durability comes from the storage, so any replication factor is accepted.", []pattern{
		{kmsg.CreateTopics, "more replicas than nodes", "*.ErrorCode", "INVALID_REPLICATION_FACTOR", "NONE"},
	}},
	{"The offsets topic always has 64 partitions.", []pattern{
		{kmsg.Metadata, "the offsets topic", "*.Partitions[*]", absent, "{*}"},
		{kmsg.DescribeTransactions, "*", "*.Topics[__consumer_offsets].Partitions", "[*]", "[*]"},
	}},
	{"A node's one log directory stands for the object store, whose capacity is not known.", []pattern{
		{kmsg.DescribeLogDirs, "*", "*.Dir|*.TotalBytes|*.UsableBytes", "*", `"/picokafka"|-1`},
	}},
	{"A topic that Metadata creates is ready at once.", []pattern{
		{kmsg.Metadata, "a topic that is created by asking", "*.ErrorCode", "UNKNOWN_TOPIC_OR_PARTITION", "NONE"},
	}},
	{"Names that differ only in . and _ collide in Kafka's metrics, and nowhere in picokafka.", []pattern{
		{kmsg.CreateTopics, "a name that differs in . and _ only", "*.ErrorCode", "INVALID_TOPIC_EXCEPTION", "NONE"},
	}},
	{"A broker's settings are flags: none can be altered, and there are no defaults for the cluster. Kafka makes one for min.insync.replicas.", []pattern{
		{kmsg.IncrementalAlterConfigs, "validate a change of a broker", "*.ErrorCode", "NONE", "INVALID_REQUEST"},
		{kmsg.DescribeConfigs, "what tools read", "*.ReadOnly", "false", "true"},
		{kmsg.DescribeConfigs, "the cluster's defaults", "*.Configs", `[{Name:"min.insync.replicas"*}]`, "null"},
		{everyAPI, "*", "*[min.insync.replicas].Source", "3|DYNAMIC_DEFAULT_BROKER_CONFIG", "5|DEFAULT_CONFIG"},
		{kmsg.DescribeConfigs, "with synonyms", "*.ConfigSynonyms[min.insync.replicas #2]", "{*}", absent},
	}},
	{"Configs without an effect here are stored all the same, so that topics can be copied from any Kafka.", []pattern{
		{kmsg.IncrementalAlterConfigs, "remote.storage.enable=true", "*.ErrorCode", "INVALID_CONFIG", "NONE"},
	}},
	{"A group or a transactional id that a request names twice is described once, which bounds the size of the reply.", []pattern{
		{kmsg.DescribeGroups, "a group twice", "Groups[* #2]", "{*}", absent},
		{kmsg.ConsumerGroupDescribe, "a group twice", "Groups[* #2]", "{*}", absent},
		{kmsg.OffsetFetch, "a whole group twice", "Groups[* #2]", "{*}", absent},
		{kmsg.DescribeTransactions, "several", "TransactionStates[* #2]", "{*}", absent},
	}},
	{"A regular expression is resolved within the join. Kafka does it afterwards, which takes one more epoch.", []pattern{
		{kmsg.ConsumerGroupDescribe, "describe after an expression", "*Epoch", "3", "2"},
	}},
	{"A reply to Fetch holds whole batches. Kafka cuts the last one at the limit, and clients drop that part.", []pattern{
		{kmsg.Fetch, "*", "*.RecordBatches[fragment]", "* bytes", absent},
	}},
	{"An abort marker has a header, which clients pass over, with the first offset that it aborts.", []pattern{
		{kmsg.Fetch, "*", "*.RecordBatches[*].MarkerHeaders", "[]", "[first]"},
	}},
	{"Logs never diverge, so the epoch of a follower's last batch is not looked at. Consumers send none.", []pattern{
		{kmsg.Fetch, "after a batch of this epoch, past the end|after a batch of a future epoch", "*.ErrorCode", "NONE|OFFSET_OUT_OF_RANGE", "NONE|OFFSET_OUT_OF_RANGE"},
	}},
	{"A batch is checked up to its first faulty record, which is named. Kafka repairs some faults, and names all records that break a topic's rules.", []pattern{
		{kmsg.Produce, "bytes after the batch|wrong offset deltas", "*.ErrorCode", "NONE", "INVALID_RECORD"},
		{kmsg.Produce, "*fewer records than counted|a record cut short", "*.ErrorRecords", "null", "[{*}]"},
		{kmsg.Produce, "records without keys", "*.ErrorRecords[1]", "{*}", absent},
	}},

	// Accidents of Kafka's that no client relies on.
	{"Bad input makes Kafka throw. picokafka names the fault, or has no trouble with it.", []pattern{
		{kmsg.Produce, "gzip that is not", "*.ErrorCode", "UNKNOWN_SERVER_ERROR", "CORRUPT_MESSAGE"},
		{kmsg.Produce, "an unknown codec", "*.ErrorCode", "UNKNOWN_SERVER_ERROR", "UNSUPPORTED_COMPRESSION_TYPE"},
		{kmsg.IncrementalAlterConfigs, "an unknown operation", "*.ErrorCode", "UNKNOWN_SERVER_ERROR", "INVALID_CONFIG"},
		{kmsg.Fetch, "a negative limit|an unknown isolation level", "*ErrorCode", "UNKNOWN_SERVER_ERROR", "NONE"},
		{kmsg.Metadata, "by id, too early", "Brokers|ClusterID|ControllerID", "null|-1", "*"},
	}},
	{"In a reply to Fetch, Kafka lists missing partitions last, remembers the name of a session's deleted topic, and lists aborted transactions past the records.", []pattern{
		{kmsg.Fetch, "good and bad partitions|add missing partitions", "*.order", "*", "*"},
		{kmsg.Fetch, "a deleted topic", "*.ErrorCode", "UNKNOWN_TOPIC_OR_PARTITION", "UNKNOWN_TOPIC_ID"},
		{kmsg.Fetch, "*", "*.AbortedPastRecords", "[{*}]", "[]"},
	}},
	{"When records of an open transaction are deleted, Kafka leaves the last stable offset below the start.", []pattern{
		{kmsg.Fetch, "read committed after that", "*.LastStableOffset", "8", "9"},
	}},
	{"Kafka lets a fenced producer abort its successor's transaction by asking for an epoch.", []pattern{
		{kmsg.InitProducerID, "the zombie asks for an epoch during a transaction", "ErrorCode", "CONCURRENT_TRANSACTIONS", "INVALID_PRODUCER_EPOCH|PRODUCER_FENCED"},
	}},
	{"Kafka rebalances a stable group when a client leaves that had an id and never joined.", []pattern{
		{kmsg.Heartbeat, "a is undisturbed", "ErrorCode", "REBALANCE_IN_PROGRESS", "NONE"},
	}},
	{"For a duplicate batch Kafka gives the producer's time as the time of the append, though the topic does not date records.", []pattern{
		{kmsg.Produce, "*", "*.LogAppendTime", "origin+*", "-1"},
	}},
}

// everyAPI is the key of a pattern that holds for all of them.
const everyAPI kmsg.Key = -1

// pattern describes a difference: the step of a script, the field, and what each broker has there.
// In each text, * stands for anything and | separates alternatives.
type pattern struct {
	api                     kmsg.Key
	step, path, kafka, pico string
}

func (p *pattern) matches(step exchange, d difference) bool {
	return (p.api == everyAPI || p.api == kmsg.Key(step.req.Key())) &&
		fits(p.path, d.path) && fits(p.step, step.step) && fits(p.kafka, d.kafka) && fits(p.pico, d.pico)
}

var wildcards = strings.NewReplacer(`\*`, `.*`, `\|`, `|`)

func fits(pattern, text string) bool {
	return regexp.MustCompile(`^(?:` + wildcards.Replace(regexp.QuoteMeta(pattern)) + `)$`).MatchString(text)
}
