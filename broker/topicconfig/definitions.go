package topicconfig

import (
	"math"
	"slices"
	"strings"
)

// definition is one topic config. Docs aside, each field is as in Apache Kafka
// 4.4; testdata/ has that broker's answers.
type definition struct {
	name     string
	fallback string // The default.
	rule     rule
	synonym  string
	doc      string
}

func lookup(name string) (definition, bool) {
	i, found := slices.BinarySearchFunc(definitions, name, func(d definition, name string) int {
		return strings.Compare(d.name, name)
	})
	if !found {
		return lookupOwn(name)
	}
	return definitions[i], true
}

// The configs that code refers to.
const (
	cleanupPolicy        = "cleanup.policy"
	maxCompactionLagMs   = "max.compaction.lag.ms"
	maxMessageBytes      = "max.message.bytes"
	minCompactionLagMs   = "min.compaction.lag.ms"
	timestampAfterMaxMs  = "message.timestamp.after.max.ms"
	timestampBeforeMaxMs = "message.timestamp.before.max.ms"
	timestampType        = "message.timestamp.type"
)

// Why a config has no effect.
const (
	alwaysDurable   = " Only stored: picokafka makes every record durable before acknowledging it."
	noRecompression = " Only stored: picokafka keeps batches as producers send them."
	noReplicas      = " Only stored: picokafka has no replicas."
	noSegments      = " Only stored: picokafka has no per-partition segments."
	noTiers         = " Only stored: picokafka moves every record to its object store."
)

const maxLong = "9223372036854775807"

// definitions is sorted by name.
var definitions = []definition{
	{cleanupPolicy, "delete", policies, "log.cleanup.policy",
		"Whether old records are deleted, compacted by key, or both. With compact, picokafka refuses new records that have no key, and keeps old ones."},
	{"compression.gzip.level", "-1", gzipLevel, "compression.gzip.level",
		"The level for recompressing with gzip." + noRecompression},
	{"compression.lz4.level", "9", integer(Int, 1, 17), "compression.lz4.level",
		"The level for recompressing with lz4." + noRecompression},
	{"compression.type", "producer", oneOf("producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"), "compression.type",
		"The codec of stored batches." + noRecompression},
	{"compression.zstd.level", "3", integer(Int, -131072, 22), "compression.zstd.level",
		"The level for recompressing with zstd." + noRecompression},
	{"delete.retention.ms", "86400000", longFrom(0), "log.cleaner.delete.retention.ms",
		"How long compaction keeps a tombstone."},
	{"errors.deadletterqueue.group.enable", "false", boolean, "",
		"Whether share groups may send undeliverable records here. Only stored: picokafka has no share groups."},
	{"file.delete.delay.ms", "60000", longFrom(0), "log.segment.delete.delay.ms",
		"How long a dropped segment stays on disk." + noSegments},
	{"flush.messages", maxLong, longFrom(1), "log.flush.interval.messages",
		"How many records may be written between syncs." + alwaysDurable},
	{"flush.ms", maxLong, longFrom(0), "log.flush.interval.ms",
		"How long a record may wait for a sync." + alwaysDurable},
	{"follower.replication.throttled.replicas", "", replicas, "",
		"The followers whose replication is throttled." + noReplicas},
	{"index.interval.bytes", "4096", intFrom(0), "log.index.interval.bytes",
		"The bytes between entries of a segment's offset index." + noSegments},
	{"leader.replication.throttled.replicas", "", replicas, "",
		"The leaders whose replication is throttled." + noReplicas},
	{"local.retention.bytes", "-2", longFrom(-2), "log.local.retention.bytes",
		"How much of a tiered partition stays on local disk." + noTiers},
	{"local.retention.ms", "-2", longFrom(-2), "log.local.retention.ms",
		"How long a tiered partition's records stay on local disk." + noTiers},
	{maxCompactionLagMs, maxLong, longFrom(1), "log.cleaner.max.compaction.lag.ms",
		"The longest a record waits to be compacted."},
	{"max.decompressed.message.bytes", "2147483639", integer(Int, 1, 2147483639), "max.decompressed.message.bytes",
		"The size of the largest record once inflated. Only stored: picokafka has one fixed limit on an inflated batch."},
	{maxMessageBytes, "1048588", intFrom(0), "message.max.bytes",
		"The size of the largest record batch, as sent. picokafka refuses larger ones."},
	{timestampAfterMaxMs, "3600000", longFrom(0), "log.message.timestamp.after.max.ms",
		"How far a CreateTime timestamp may lead the broker's clock. picokafka refuses later ones."},
	{timestampBeforeMaxMs, maxLong, longFrom(0), "log.message.timestamp.before.max.ms",
		"How far a CreateTime timestamp may lag the broker's clock. picokafka refuses earlier ones."},
	{timestampType, "CreateTime", oneOf("CreateTime", "LogAppendTime"), "log.message.timestamp.type",
		"Whose clock dates a record. picokafka keeps the producer's time with CreateTime, and stamps its own with LogAppendTime."},
	{"min.cleanable.dirty.ratio", "0.5", ratio, "log.cleaner.min.cleanable.ratio",
		"The uncompacted share of a partition at which compaction starts."},
	{minCompactionLagMs, "0", longFrom(0), "log.cleaner.min.compaction.lag.ms",
		"How long a new record is safe from compaction."},
	{"min.insync.replicas", "1", intFrom(1), "min.insync.replicas",
		"How many replicas must hold a write with acks=all." + noReplicas},
	{"preallocate", "false", boolean, "log.preallocate",
		"Whether a new segment file is created at full size." + noSegments},
	{"remote.copy.lag.bytes", "-1", longFrom(-1), "log.remote.copy.lag.bytes",
		"How many newer bytes must follow a segment before it is tiered." + noTiers},
	{"remote.copy.lag.ms", "0", longFrom(-1), "log.remote.copy.lag.ms",
		"How old a segment must be before it is tiered." + noTiers},
	{"remote.log.copy.disable", "false", boolean, "",
		"Whether tiering of new segments is paused." + noTiers},
	{"remote.log.delete.on.disable", "false", boolean, "",
		"Whether turning tiering off deletes the tiered data." + noTiers},
	{"remote.storage.enable", "false", boolean, "",
		"Whether old segments move to a remote tier." + noTiers},
	{"retention.bytes", "-1", longFrom(math.MinInt64), "log.retention.bytes",
		"How large a partition may grow before old records go; -1 is no limit. picokafka drops whole extents, once they are flushed."},
	{"retention.ms", "604800000", longFrom(-1), "log.retention.ms",
		"How long records are kept; -1 is for ever. picokafka drops whole extents, once they are flushed."},
	{"segment.bytes", "1073741824", intFrom(1 << 20), "log.segment.bytes",
		"How many new bytes let a compaction start before segment.ms has passed. picokafka has no segments, and caps this at 1 MiB."},
	{"segment.index.bytes", "10485760", intFrom(4), "log.index.size.max.bytes",
		"The size of a segment's index file." + noSegments},
	{"segment.jitter.ms", "0", longFrom(0), "log.roll.jitter.ms",
		"The most random time taken off segment.ms." + noSegments},
	{"segment.ms", "604800000", longFrom(1), "log.roll.ms",
		"How long new records wait for a compaction if they are less than segment.bytes. picokafka has no segments, and caps this at 10 minutes."},
	{"unclean.leader.election.enable", "false", boolean, "unclean.leader.election.enable",
		"Whether a replica that is behind may become leader." + noReplicas},
}
