package kprotocol

import (
	"encoding/binary"
	"net"

	"github.com/twmb/franz-go/pkg/kerr"
)

const (
	// minSplicedBytes is the size below which copying a slice costs less than
	// an entry of its own in a vectored write.
	minSplicedBytes = 256
	// maxPooledEncoderBytes limits the framing that an idle encoder keeps.
	maxPooledEncoderBytes = 256 << 10

	endpointsTag     = 0
	currentLeaderTag = 1
)

// fetchEncoder writes a Fetch response as framing with the cached slices
// spliced in. kmsg would copy them. A test holds the two to the same bytes.
type fetchEncoder struct {
	encoder
	splices []splice
	parts   [][]byte
	buffers net.Buffers // A view of parts, which writing consumes.
}

// splice puts data in front of framing[at:].
type splice struct {
	at   int
	data []byte
}

// encode returns the frame, which is valid while f's records are.
func (e *fetchEncoder) encode(correlationID int32, f *fetch) *net.Buffers {
	e.begin(correlationID, f.req)
	e.int32(0) // Throttle time.
	if e.version >= firstFetchWithSessions {
		e.int16(f.errorCode)
		e.int32(f.sessionID)
	}
	topics := 0
	for rest := f.partitions; len(rest) > 0; rest = rest[sameTopic(rest):] {
		topics++
	}
	e.length(topics)
	for rest := f.partitions; len(rest) > 0; {
		n := sameTopic(rest)
		e.topic(f, rest[:n])
		rest = rest[n:]
	}
	if len(f.hints.endpoints) == 0 {
		e.tags()
	} else {
		e.tagged(endpointsTag, func() { e.nodes(f.hints.endpoints, true) })
	}
	return e.assemble()
}

// sameTopic counts the partitions, from the first, that are of one topic.
func sameTopic(partitions []fetchPartition) int {
	n := 1
	for n < len(partitions) && partitions[n].topic == partitions[0].topic {
		n++
	}
	return n
}

func (e *fetchEncoder) topic(f *fetch, partitions []fetchPartition) {
	if topic := &partitions[0].topic; e.version >= firstFetchWithTopicIDs {
		e.uuid(topic.id)
	} else {
		e.string(topic.name)
	}
	e.length(len(partitions))
	for i := range partitions {
		e.partition(f, &partitions[i])
	}
	e.tags()
}

func (e *fetchEncoder) partition(f *fetch, p *fetchPartition) {
	start, end, stable := p.bounds.Start, p.bounds.End, p.bounds.Stable
	if p.errorCode != 0 {
		start, end, stable = -1, -1, -1
	}
	e.int32(p.index)
	e.int16(p.errorCode)
	e.int64(end) // High watermark.
	e.int64(stable)
	if e.version >= 5 {
		e.int64(start)
	}
	e.aborted(f, p)
	if e.version >= 11 {
		e.int32(-1) // No preferred replica.
	}
	e.length(p.bytes) // Never null, which librdkafka rejects.
	for _, data := range f.records.Slices[p.firstSlice:p.endSlice] {
		if len(data) < minSplicedBytes {
			e.framing = append(e.framing, data...)
		} else {
			e.splices = append(e.splices, splice{len(e.framing), data})
		}
	}
	if p.hint == noLeader {
		e.tags()
		return
	}
	e.tagged(currentLeaderTag, func() {
		e.int32(p.hint.node)
		e.int32(p.hint.epoch)
		e.tags()
	})
}

// aborted writes the list of aborted transactions, which is null where Kafka's is.
func (e *fetchEncoder) aborted(f *fetch, p *fetchPartition) {
	switch {
	case p.errorCode == kerr.UnknownTopicOrPartition.Code, p.errorCode == kerr.UnknownTopicID.Code,
		p.errorCode == kerr.TopicAuthorizationFailed.Code:
		e.length(0)
	case p.errorCode != 0, f.req.IsolationLevel != readCommitted:
		e.length(null)
	default:
		e.length(p.endAborted - p.firstAborted)
		for _, txn := range f.records.Aborted[p.firstAborted:p.endAborted] {
			e.int64(txn.ProducerID)
			e.int64(txn.FirstOffset)
			e.tags()
		}
	}
}

func (e *fetchEncoder) assemble() *net.Buffers {
	size, from := len(e.framing)-sizeBytes, 0
	for _, s := range e.splices {
		if s.at > from {
			e.parts = append(e.parts, e.framing[from:s.at])
		}
		e.parts = append(e.parts, s.data)
		size, from = size+len(s.data), s.at
	}
	if from < len(e.framing) {
		e.parts = append(e.parts, e.framing[from:])
	}
	binary.BigEndian.PutUint32(e.framing, uint32(size))
	e.buffers = e.parts
	return &e.buffers
}

// reset forgets the slices, whose memory is about to be reused.
func (e *fetchEncoder) reset() {
	clear(e.splices)
	clear(e.parts)
	e.splices, e.parts, e.buffers = e.splices[:0], e.parts[:0], nil
	if cap(e.framing) > maxPooledEncoderBytes {
		e.framing = nil
	}
}
