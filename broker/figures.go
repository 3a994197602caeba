package broker

import (
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/metalog"
)

// Figures are a node's counts since it started, and its levels now.
type Figures struct {
	Storage  storage.Figures
	Metadata metalog.Figures
	// MetadataLag is the rows that the database or a peer is known to have, and this node has not applied.
	MetadataLag     uint64
	HeartbeatErrors uint64
}

// Figures does no I/O, and takes the same time with any number of streams.
func (b *Broker) Figures() Figures {
	f := Figures{Storage: b.engine.Figures(), HeartbeatErrors: b.meta.pulse.Failures()}
	peers := b.meta.pulse.FurthestApplied() // Read first, so that progress meanwhile cannot look like lag.
	f.Metadata = b.meta.log.Figures()
	f.MetadataLag = max(f.Metadata.Head, f.Metadata.Applied, peers) - f.Metadata.Applied
	return f
}

// UnlistedTopics counts those that Settings.ListLimit keeps out of Kafka's listing. It takes as long as that listing.
func (b *Broker) UnlistedTopics() int {
	view := b.meta.view()
	if view.Catalog.StreamCount() <= b.settings.ListLimit {
		return 0
	}
	_, omitted := view.KafkaTopics(b.settings.ListLimit)
	return omitted
}

// IsInternal reports a partition of the groups' topic. One command made them all, so their ids are consecutive.
func (m *metadata) IsInternal(id catalog.StreamID) bool {
	streams := m.view().GroupStreams()
	return len(streams) > 0 && streams[0] <= id && id <= streams[len(streams)-1]
}
