package differential

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Positions in an encoded record batch, and bits of its attributes.
const (
	batchLengthAt     = 8
	batchEpochAt      = 12
	batchCRCAt        = 17
	batchAttributesAt = 21

	logAppendTimeBit = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20
)

// batch is a record batch that is being made.
type batch struct{ kmsg.RecordBatch }

// newBatch returns an uncompressed batch from no producer, dated at the origin plus at.
// A record is "value" or "key=value", and each is 1 ms younger than the last.
func newBatch(at int64, texts ...string) batch {
	records := make([]kmsg.Record, len(texts))
	for i, text := range texts {
		records[i] = kmsg.Record{OffsetDelta: int32(i), TimestampDelta64: int64(i), Value: []byte(text)}
		if key, value, ok := strings.Cut(text, "="); ok {
			records[i].Key, records[i].Value = []byte(key), []byte(value)
		}
	}
	return batchOf(at, records...)
}

func batchOf(at int64, records ...kmsg.Record) batch {
	b := batch{kmsg.RecordBatch{
		Magic: 2, PartitionLeaderEpoch: -1, FirstTimestamp: origin + at, MaxTimestamp: origin + at,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		NumRecords: int32(len(records)), LastOffsetDelta: int32(len(records) - 1),
	}}
	for _, record := range records {
		b.MaxTimestamp = max(b.MaxTimestamp, b.FirstTimestamp+record.TimestampDelta64)
		body := record.AppendTo(nil)[1:] // Without its length, which is still 0.
		b.Records = append(binary.AppendVarint(b.Records, int64(len(body))), body...)
	}
	return b
}

func (b batch) from(producerID int64, epoch int16, sequence int32) batch {
	b.ProducerID, b.ProducerEpoch, b.FirstSequence = producerID, epoch, sequence
	return b
}

func (b batch) with(change func(*batch)) batch {
	change(&b)
	return b
}

// seal encodes the batch with its true length and checksum.
func (b batch) seal() []byte {
	raw := b.AppendTo(nil)
	binary.BigEndian.PutUint32(raw[batchLengthAt:], uint32(len(raw)-batchEpochAt))
	binary.BigEndian.PutUint32(raw[batchCRCAt:], checksum(raw))
	return raw
}

func checksum(raw []byte) uint32 {
	return crc32.Checksum(raw[batchAttributesAt:], crc32.MakeTable(crc32.Castagnoli))
}

// batches splits record bytes into the header fields and the payload of each batch, and what is left over.
// A checksum covers ids and times, so it is checked and not compared.
func (n *names) batches(path string, raw []byte) field {
	list := field{name: path[strings.LastIndexByte(path, '.')+1:], ordered: true}
	for len(raw) > 0 {
		var header kmsg.RecordBatch
		if header.ReadFrom(raw) != nil {
			list.parts = append(list.parts, field{name: "[fragment]", value: fmt.Sprintf("%d bytes", len(raw))})
			break
		}
		size := batchEpochAt + int(header.Length)
		item := field{name: fmt.Sprintf("[%d]", len(list.parts))}
		if header.Attributes&controlBit != 0 {
			item.parts = append(item.parts, takeMarkerHeaders(&header))
		}
		for i := range reflect.TypeOf(header).NumField() {
			name := reflect.TypeOf(header).Field(i).Name
			part := field{name: name, value: n.scalar(name, reflect.ValueOf(header).Field(i))}
			switch name {
			case "CRC":
				part.value = "valid=" + strconv.FormatBool(uint32(header.CRC) == checksum(raw[:size]))
			case "Length", "Magic":
				part.atRest = true
			}
			item.parts = append(item.parts, part)
		}
		list.parts, raw = append(list.parts, item), raw[size:]
	}
	return list
}

// takeMarkerHeaders moves the names of a marker's headers into a field of their own.
func takeMarkerHeaders(b *kmsg.RecordBatch) field {
	var record kmsg.Record
	if err := record.ReadFrom(b.Records); err != nil {
		return field{name: "MarkerHeaders", value: err.Error()}
	}
	var keys []string
	for _, header := range record.Headers {
		keys = append(keys, header.Key)
	}
	if len(keys) > 0 {
		record.Headers, record.Length = nil, 0
		bare := batchOf(0, record).Records
		b.Length, b.Records = b.Length-int32(len(b.Records)-len(bare)), bare
	}
	return field{name: "MarkerHeaders", value: fmt.Sprint(keys), atRest: len(keys) == 0}
}

// fetchedPartition lists apart the aborted transactions that begin after a reply's whole
// batches, and so mean nothing to a client.
func (n *names) fetchedPartition(path string, p kmsg.FetchResponseTopicPartition) []field {
	end := int64(0)
	for raw, b := p.RecordBatches, new(kmsg.RecordBatch); b.ReadFrom(raw) == nil; raw = raw[batchEpochAt+int(b.Length):] {
		end = b.FirstOffset + int64(b.LastOffsetDelta) + 1
	}
	type aborted = kmsg.FetchResponseTopicPartitionAbortedTransaction
	past := []aborted{}
	p.AbortedTransactions = slices.DeleteFunc(slices.Clone(p.AbortedTransactions), func(a aborted) bool {
		if a.FirstOffset >= end {
			past = append(past, a)
		}
		return a.FirstOffset >= end
	})
	apart := n.fieldOf(path+".AbortedPastRecords", reflect.ValueOf(past))
	apart.atRest = len(past) == 0
	return append(n.fieldsOf(path, reflect.ValueOf(&p).Elem()), apart)
}
