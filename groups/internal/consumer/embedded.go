package consumer

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
)

// The subscriptions and assignments that classic consumers embed in their
// requests. They are read here and not by kmsg, which sizes its lists by counts
// that a client can inflate.
//
//	subscription: version i16 | topics | user data | v1: owned shares | v2: generation i32 | v3: rack
//	assignment:   version i16 | shares | user data
//	shares:       count i32 | (topic | count i32 | partition i32...)...

// embeddedVersion is the newest known. Later ones only add fields at the end.
const embeddedVersion = 3

var errMalformed = errors.New("it is not in the format of Kafka's consumers")

type subscription struct {
	version int16
	topics  []string
	owned   []TopicShare
	rack    string
}

func readSubscription(data []byte) (subscription, error) {
	r := reader{rest: data}
	s := subscription{version: r.version()}
	for n := r.count(); n > 0 && r.err == nil; n-- {
		s.topics = append(s.topics, r.text())
	}
	r.take(r.count())
	if s.version >= 1 {
		s.owned = r.shares()
	}
	if s.version >= 3 {
		r.int32()
		s.rack = r.text()
	}
	return s, r.err
}

// ReadAssignment returns the shares, without topic ids, in a classic consumer's
// assignment, and the bytes that its assignor added.
func ReadAssignment(data []byte) (shares []TopicShare, userData []byte, err error) {
	if len(data) == 0 {
		return nil, nil, nil
	}
	r := reader{rest: data}
	r.version()
	shares = r.shares()
	userData = r.take(r.count())
	return shares, userData, r.err
}

func writeAssignment(version int16, shares []TopicShare) []byte {
	wire := binary.BigEndian
	data := wire.AppendUint32(wire.AppendUint16(nil, uint16(version)), uint32(len(shares)))
	for _, share := range shares {
		data = append(wire.AppendUint16(data, uint16(len(share.Topic))), share.Topic...)
		data = wire.AppendUint32(data, uint32(len(share.Partitions)))
		for _, index := range share.Partitions {
			data = wire.AppendUint32(data, uint32(index))
		}
	}
	return wire.AppendUint32(data, math.MaxUint32) // No user data.
}

// FilterSubscription returns a subscription with nothing but the topics to keep, and
// reports whether those are all that data names. What cannot be read becomes nil.
func FilterSubscription(data []byte, keep func(topic string) bool) (filtered []byte, all bool) {
	s, err := readSubscription(data)
	if err != nil {
		return nil, len(data) == 0
	}
	named := len(s.topics)
	topics := slices.DeleteFunc(s.topics, func(topic string) bool { return !keep(topic) })
	wire := binary.BigEndian
	filtered = wire.AppendUint32(wire.AppendUint16(nil, 0), uint32(len(topics)))
	for _, topic := range topics {
		filtered = append(wire.AppendUint16(filtered, uint16(len(topic))), topic...)
	}
	all = len(topics) == named && !slices.ContainsFunc(s.owned, func(share TopicShare) bool { return !keep(share.Topic) })
	return wire.AppendUint32(filtered, math.MaxUint32), all // No user data.
}

// FilterAssignment is FilterSubscription for an assignment.
func FilterAssignment(data []byte, keep func(topic string) bool) (filtered []byte, all bool) {
	shares, _, err := ReadAssignment(data)
	if err != nil || len(data) == 0 {
		return nil, len(data) == 0
	}
	named := len(shares)
	shares = slices.DeleteFunc(shares, func(share TopicShare) bool { return !keep(share.Topic) })
	return writeAssignment(0, shares), len(shares) == named
}

// reader returns zeros after its first fault. It reads null as empty.
type reader struct {
	rest []byte
	err  error
}

func (r *reader) take(n int) []byte {
	if r.err != nil || n > len(r.rest) {
		r.err = errMalformed
		return nil
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *reader) int16() int16 {
	if b := r.take(2); b != nil {
		return int16(binary.BigEndian.Uint16(b))
	}
	return 0
}

func (r *reader) int32() int32 {
	if b := r.take(4); b != nil {
		return int32(binary.BigEndian.Uint32(b))
	}
	return 0
}

func (r *reader) version() int16 {
	version := r.int16()
	if version < 0 {
		r.err = errMalformed
	}
	return min(version, embeddedVersion)
}

func (r *reader) count() int   { return max(0, int(r.int32())) }
func (r *reader) text() string { return string(r.take(max(0, int(r.int16())))) }

func (r *reader) shares() (shares []TopicShare) {
	for n := r.count(); n > 0 && r.err == nil; n-- {
		share := TopicShare{Topic: r.text()}
		for n := r.count(); n > 0 && r.err == nil; n-- {
			share.Partitions = append(share.Partitions, r.int32())
		}
		shares = append(shares, share)
	}
	return shares
}

// identify returns those partitions of named shares that exist.
func identify(topics Topics, shares []TopicShare) (partitions []Partition) {
	for _, share := range shares {
		topic, _ := topics.ByName(share.Topic)
		for _, index := range share.Partitions {
			if index >= 0 && index < topic.Partitions {
				partitions = append(partitions, Partition{TopicID: topic.ID, Index: index})
			}
		}
	}
	return partitions
}
