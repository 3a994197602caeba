package broker

import (
	"iter"

	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/broker/topicconfig"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/catalog"
)

// Kafka compacts a segment only once it has rolled, by time or by size. There
// are no segments here, but the same two configs, with lower caps, keep a
// trickle from being compacted after every flush.
const (
	maxSettleMs    = 10 * 60 * 1000
	maxSettleBytes = 1 << 20
)

var groupTopicConfig = topicconfig.Stored(map[string]string{"cleanup.policy": "compact"})

// Policies implements storage.Metadata.
func (m *metadata) Policies() iter.Seq2[catalog.StreamID, storage.Policy] {
	return func(yield func(catalog.StreamID, storage.Policy) bool) {
		view := m.view()
		groupPolicy := policyOf(groupTopicConfig.Cleanup())
		for _, id := range view.GroupStreams() {
			if !yield(id, groupPolicy) {
				return
			}
		}
		for t := range view.TendedTopics() {
			for _, id := range t.Streams() {
				policy := m.policyNow(view, t)
				if !policy.Expire && !policy.Compact {
					break
				}
				if !yield(id, policy) {
					return
				}
			}
		}
	}
}

// policyNow returns the current policy of a topic that was found in view.
// Upkeep may take long over each stream, and must not act on an old config.
func (m *metadata) policyNow(view *state.View, t *Topic) storage.Policy {
	policy := policyOf(t.Config.Cleanup())
	if now := m.view(); now != view && (policy.Expire || policy.Compact) {
		if t = now.TopicByID(t.ID); t == nil {
			return storage.Policy{}
		}
		return policyOf(t.Config.Cleanup())
	}
	return policy
}

func policyOf(c topicconfig.Cleanup) storage.Policy {
	return storage.Policy{
		Expire: c.Expires(), RetentionMs: c.RetentionMs, RetentionBytes: c.RetentionBytes,
		Compact: c.Compact, MinLagMs: c.MinCompactionLagMs, MaxLagMs: c.MaxCompactionLagMs,
		DirtyRatio: c.MinCleanableDirtyRatio, TombstoneMs: c.DeleteRetentionMs,
		SettleMs: min(c.SegmentMs, maxSettleMs), SettleBytes: min(c.SegmentBytes, maxSettleBytes),
	}
}
