package broker

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/picokafka/picokafka/storage/batch"
)

// PickPartition chooses the partition for records that must stay together:
// that of their keys, as Kafka's Java client would, or one of this node if none has a key.
func (b *Broker) PickPartition(t *Topic, records []batch.Record) (int32, error) {
	picked := int32(-1)
	for i, record := range records {
		if record.Key == nil {
			continue
		}
		index := int32(murmur2(record.Key)&math.MaxInt32) % t.Partitions()
		if picked >= 0 && index != picked {
			return 0, fmt.Errorf("%w: record %d goes to partition %d, and those before it to %d", ErrKeysSpanPartitions, i, index, picked)
		}
		picked = index
	}
	if picked < 0 {
		picked = b.nearestPartition(t)
	}
	return picked, nil
}

// maxDraws is how many partitions are tried at random, which spreads appends
// evenly, before the rest are searched in order.
const maxDraws = 32

// nearestPartition prefers a partition of this node that is staying, and then one whose owner is running.
func (b *Broker) nearestPartition(t *Topic) int32 {
	view, count := b.meta.Catalog(), t.Partitions()
	index, fallback := int32(0), int32(-1)
	for tried := range maxDraws + count {
		if index = (index + 1) % count; tried < maxDraws {
			index = rand.Int32N(count)
		}
		id := t.Streams()[index]
		stream, _ := view.Stream(id)
		if _, moving := view.MovingTo(id); stream.Owner == b.NodeID() && !moving {
			return index
		}
		if fallback < 0 {
			if _, running := b.Peer(stream.Owner); running {
				fallback = index
			}
		}
	}
	return max(fallback, 0)
}

// murmur2 is the 32-bit MurmurHash2 with Kafka's seed.
func murmur2(data []byte) uint32 {
	const seed, m = 0x9747b28c, 0x5bd1e995
	h := seed ^ uint32(len(data))
	for ; len(data) >= 4; data = data[4:] {
		k := binary.LittleEndian.Uint32(data) * m
		h = h*m ^ (k^k>>24)*m
	}
	if len(data) > 0 {
		var rest [4]byte
		copy(rest[:], data)
		h = (h ^ binary.LittleEndian.Uint32(rest[:])) * m
	}
	h = (h ^ h>>13) * m
	return h ^ h>>15
}
