// Package record is the stored form of groups: the keys and values in the
// hidden topic's partitions.
//
// Invariants:
//   - The newest record of a key is all there is to know about it, and a null
//     value removes it, so key compaction never changes what a replay gives.
//   - A key's first byte names its kind and layout. An unknown kind, like an
//     unknown value version, wraps codec.ErrVersion.
//   - What Decode returns shares no memory with its input.
//
// Numbers are varints, times are Unix milliseconds, and text has a length in
// front. A value is sealed as: version u8 | fields | crc32c u32.
//
//	offset key:        1 | group | topic id [16] | partition
//	offset value:      offset | leader epoch | metadata | committed at | expires at
//	membership key:    2 | group
//	membership value:  0 | generation | protocol type | protocol | leader | empty since |
//	                   rebalancing | classic members
//	                   1 | epoch | target epoch | topics hash | empty since
//	classic member:    id | instance id | client id | client host | session timeout |
//	                   rebalance timeout | protocols (name | metadata) | assignment
//	member key:        3 | group | member id
//	member value:      instance id | rack | client id | client host | regular expression |
//	                   assignor | rebalance timeout | session timeout | epoch | previous epoch |
//	                   topics | protocols | assigned (partition | since) | revoking (the same) |
//	                   target (partition) | sight, in version 2 alone
//	partition:         0 | index, in the topic of the one before;  1 | topic id [16] | index
//
// A classic group has its members in its one membership record. A consumer group
// has a record for each, so that one member's step writes little.
package record

import (
	"fmt"
	"slices"

	"github.com/picokafka/picokafka/groups/internal/classic"
	"github.com/picokafka/picokafka/groups/internal/consumer"
	"github.com/picokafka/picokafka/storage/codec"
)

// Kind says what a record is about.
type Kind byte

// The kinds of record. The numbers are stored.
const (
	KindOffset     Kind = 1
	KindMembership Kind = 2
	KindMember     Kind = 3
)

// The first field of a membership.
const (
	classicType  = 0
	consumerType = 1
)

const (
	valueVersion = 1
	// sightVersion is only for a member whose token does not see every topic. A release
	// that knows no tokens stops at it, and can read a log that has none.
	sightVersion = 2
)

// Partition names a topic's partition by topic id, so that a new topic never
// inherits the offsets of a deleted namesake.
type Partition = consumer.Partition

// Offset is a committed position.
type Offset struct {
	Offset      int64
	LeaderEpoch int32
	Metadata    string
	CommittedMs int64
	ExpiresMs   int64 // 0 unless the client chose its own retention
}

// Record is one change to one group.
type Record struct {
	Kind      Kind
	Group     string
	Tombstone bool

	Partition Partition // for KindOffset
	Offset    Offset    // for KindOffset, unless a tombstone

	// KindMembership has one of these, unless it is a tombstone.
	Membership *classic.Snapshot
	Consumers  *ConsumerGroup

	MemberID string           // for KindMember
	Member   *consumer.Member // for KindMember, unless a tombstone
}

// Encode returns the record's key and value. A tombstone's value is nil.
func (r *Record) Encode() (key, value []byte) {
	e := codec.Encoder{B: make([]byte, 0, len(r.Group)+len(r.Offset.Metadata)+64)}
	e.Byte(byte(r.Kind))
	e.Text(r.Group)
	if r.Kind == KindOffset {
		e.Raw(r.Partition.TopicID[:])
		e.Int(int64(r.Partition.Index))
	}
	if r.Kind == KindMember {
		e.Text(r.MemberID)
	}
	key = slices.Clip(e.B)
	switch {
	case r.Tombstone:
		return key, nil
	case r.Kind == KindOffset:
		encodeOffset(&e, r.Offset)
	case r.Kind == KindMember:
		if encodeConsumer(&e, r.Member); r.Member.Sight != consumer.FullSight {
			e.Text(string(r.Member.Sight))
			return key, codec.Seal(sightVersion, e.B[len(key):])
		}
	case r.Consumers != nil:
		e.Byte(consumerType)
		encodeConsumerGroup(&e, r.Consumers)
	default:
		e.Byte(classicType)
		encodeMembership(&e, r.Membership)
	}
	return key, codec.Seal(valueVersion, e.B[len(key):])
}

// Decode reads what Encode wrote.
func Decode(key, value []byte) (Record, error) {
	r, err := decodeKey(key)
	if err != nil {
		return Record{}, fmt.Errorf("group record's key: %w", err)
	}
	if r.Tombstone = value == nil; r.Tombstone {
		return r, nil
	}
	if err := r.decodeValue(value); err != nil {
		return Record{}, fmt.Errorf("record of group %q: %w", r.Group, err)
	}
	return r, nil
}

func decodeKey(key []byte) (Record, error) {
	d := codec.NewDecoder(key)
	r := Record{Kind: Kind(d.Byte())}
	if r.Kind < KindOffset || r.Kind > KindMember {
		d.Fail(fmt.Errorf("kind %d: %w", r.Kind, codec.ErrVersion))
	}
	r.Group = d.Text()
	if r.Kind == KindOffset {
		copy(r.Partition.TopicID[:], d.Raw(len(r.Partition.TopicID)))
		r.Partition.Index = int32(d.Int())
	}
	if r.Kind == KindMember {
		r.MemberID = d.Text()
	}
	return r, d.Finish()
}

func (r *Record) decodeValue(value []byte) error {
	version := byte(valueVersion)
	if r.Kind == KindMember && len(value) > 0 && value[0] == sightVersion {
		version = sightVersion
	}
	fields, err := codec.Unseal(version, value)
	if err != nil {
		return err
	}
	d := codec.NewDecoder(fields)
	switch r.Kind {
	case KindOffset:
		r.Offset = decodeOffset(d)
	case KindMember:
		if r.Member = decodeConsumer(d, r.MemberID); version == sightVersion {
			r.Member.Sight = consumer.Sight(d.Text())
		}
	case KindMembership:
		r.decodeGroup(d)
	}
	return d.Finish()
}

func (r *Record) decodeGroup(d *codec.Decoder) {
	switch groupType := d.Byte(); groupType {
	case classicType:
		r.Membership = decodeMembership(d)
	case consumerType:
		r.Consumers = decodeConsumerGroup(d)
	default:
		d.Fail(fmt.Errorf("group type %d: %w", groupType, codec.ErrVersion))
	}
}

func encodeOffset(e *codec.Encoder, o Offset) {
	e.Int(o.Offset)
	e.Int(int64(o.LeaderEpoch))
	e.Text(o.Metadata)
	e.Int(o.CommittedMs)
	e.Int(o.ExpiresMs)
}

func decodeOffset(d *codec.Decoder) Offset {
	return Offset{Offset: d.Int(), LeaderEpoch: int32(d.Int()), Metadata: d.Text(), CommittedMs: d.Int(), ExpiresMs: d.Int()}
}
