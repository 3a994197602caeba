package broker

import "github.com/picokafka/picokafka/storage"

// WatchSet is a storage.WatchSet of partitions.
type WatchSet[K comparable] struct{ *storage.WatchSet[K] }

// NewWatchSet returns an empty set, which the caller must Close.
func NewWatchSet[K comparable](b *Broker) WatchSet[K] {
	return WatchSet[K]{storage.NewWatchSet[K](b.engine)}
}

// Watch makes key stand for a partition, in place of any other.
func (s WatchSet[K]) Watch(key K, p Partition) { s.WatchSet.Watch(key, p.stream) }
