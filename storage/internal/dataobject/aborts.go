package dataobject

import (
	"encoding/binary"
	"iter"
	"sort"

	"github.com/picokafka/picokafka/storage/batch"
)

const abortBytes = 24

// AbortList is aborted transactions in the order of their markers, as stored.
type AbortList []byte

// Append adds a transaction whose marker follows those in l.
func (l AbortList) Append(a batch.Aborted) AbortList {
	l = binary.BigEndian.AppendUint64(l, uint64(a.ProducerID))
	l = binary.BigEndian.AppendUint64(l, uint64(a.FirstOffset))
	return binary.BigEndian.AppendUint64(l, uint64(a.LastOffset))
}

func (l AbortList) at(i int) batch.Aborted {
	entry := l[i*abortBytes:]
	return batch.Aborted{
		ProducerID:  int64(binary.BigEndian.Uint64(entry)),
		FirstOffset: int64(binary.BigEndian.Uint64(entry[8:])),
		LastOffset:  int64(binary.BigEndian.Uint64(entry[16:])),
	}
}

// From returns those whose marker is at offset or after it.
func (l AbortList) From(offset int64) AbortList {
	return l[abortBytes*sort.Search(len(l)/abortBytes, func(i int) bool { return l.at(i).LastOffset >= offset }):]
}

// BegunBefore yields those whose first record lies below offset. longest is at
// least the distance from any one's first record to its marker.
func (l AbortList) BegunBefore(offset, longest int64) iter.Seq[batch.Aborted] {
	return func(yield func(batch.Aborted) bool) {
		for i := range len(l) / abortBytes {
			if a := l.at(i); a.LastOffset-longest >= offset || a.FirstOffset < offset && !yield(a) {
				return
			}
		}
	}
}

// listAborts also returns the lowest first offset among them, and the longest distance to a marker.
func listAborts(batches []batch.Batch) (list AbortList, from, longest int64) {
	for _, b := range batches {
		a, aborts := b.Aborts()
		if !aborts {
			continue
		}
		if len(list) == 0 || a.FirstOffset < from {
			from = a.FirstOffset
		}
		list, longest = list.Append(a), max(longest, a.LastOffset-a.FirstOffset)
	}
	return list, from, longest
}
