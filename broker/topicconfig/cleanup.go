package topicconfig

import (
	"slices"
	"strconv"
)

// Cleanup is the configs that decide which records go, under Kafka's names.
type Cleanup struct {
	Delete, Compact             bool // What cleanup.policy includes.
	RetentionMs, RetentionBytes int64
	MinCompactionLagMs          int64
	MaxCompactionLagMs          int64
	MinCleanableDirtyRatio      float64
	DeleteRetentionMs           int64
	SegmentMs, SegmentBytes     int64
}

// Expires reports whether retention has a limit.
func (c Cleanup) Expires() bool { return c.Delete && (c.RetentionMs >= 0 || c.RetentionBytes >= 0) }

// Removes reports whether any record can go unasked.
func (c Cleanup) Removes() bool { return c.Compact || c.Expires() }

// Cleanup returns the configs of retention and compaction.
func (c *Config) Cleanup() Cleanup { return c.orDefaults().cleanup }

func (c *Config) parseCleanup() Cleanup {
	policies := splitList(c.text(cleanupPolicy))
	ratio, _ := strconv.ParseFloat(c.text("min.cleanable.dirty.ratio"), 64)
	return Cleanup{
		Delete: slices.Contains(policies, "delete"), Compact: slices.Contains(policies, "compact"),
		RetentionMs: c.integer("retention.ms"), RetentionBytes: c.integer("retention.bytes"),
		MinCompactionLagMs: c.integer(minCompactionLagMs), MaxCompactionLagMs: c.integer(maxCompactionLagMs),
		MinCleanableDirtyRatio: ratio, DeleteRetentionMs: c.integer("delete.retention.ms"),
		SegmentMs: c.integer("segment.ms"), SegmentBytes: c.integer("segment.bytes"),
	}
}
