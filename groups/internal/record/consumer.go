package record

import (
	"time"

	"github.com/picokafka/picokafka/groups/internal/consumer"
	"github.com/picokafka/picokafka/storage/codec"
)

// ConsumerGroup is a consumer group without its members.
type ConsumerGroup struct {
	consumer.Header
	EmptySince time.Time // meaningful only if there are no members
}

func encodeConsumerGroup(e *codec.Encoder, g *ConsumerGroup) {
	e.Int(int64(g.Epoch))
	e.Int(int64(g.TargetEpoch))
	e.Uint(g.TopicsHash)
	encodeTime(e, g.EmptySince)
}

func decodeConsumerGroup(d *codec.Decoder) *ConsumerGroup {
	header := consumer.Header{Epoch: int32(d.Int()), TargetEpoch: int32(d.Int()), TopicsHash: d.Uint()}
	return &ConsumerGroup{Header: header, EmptySince: decodeTime(d)}
}

func encodeConsumer(e *codec.Encoder, m *consumer.Member) {
	for _, text := range []string{m.InstanceID, m.RackID, m.ClientID, m.ClientHost, m.Pattern, m.Assignor} {
		e.Text(text)
	}
	e.Int(m.RebalanceTimeout.Milliseconds())
	e.Int(m.SessionTimeout.Milliseconds())
	e.Int(int64(m.Epoch))
	e.Int(int64(m.PreviousEpoch))
	e.Count(len(m.Topics))
	for _, name := range m.Topics {
		e.Text(name)
	}
	encodeProtocols(e, m.Protocols)
	encodeHeld(e, m.Assigned)
	encodeHeld(e, m.Revoking)
	e.Count(len(m.Target))
	var last Partition
	for _, p := range m.Target {
		encodePartition(e, p, &last)
	}
}

func decodeConsumer(d *codec.Decoder, id string) *consumer.Member {
	m := &consumer.Member{
		ID: id, InstanceID: d.Text(), RackID: d.Text(), ClientID: d.Text(), ClientHost: d.Text(), Pattern: d.Text(), Assignor: d.Text(),
		RebalanceTimeout: decodeDuration(d), SessionTimeout: decodeDuration(d), Epoch: int32(d.Int()), PreviousEpoch: int32(d.Int()),
	}
	for range d.Count() {
		m.Topics = append(m.Topics, d.Text())
	}
	m.Protocols, m.Assigned, m.Revoking = decodeProtocols(d), decodeHeld(d), decodeHeld(d)
	var last Partition
	for range d.Count() {
		m.Target = append(m.Target, decodePartition(d, &last))
	}
	return m
}

func encodeHeld(e *codec.Encoder, list []consumer.Held) {
	e.Count(len(list))
	var last Partition
	for _, h := range list {
		encodePartition(e, h.Partition, &last)
		e.Int(int64(h.Since))
	}
}

func decodeHeld(d *codec.Decoder) (list []consumer.Held) {
	var last Partition
	for range d.Count() {
		list = append(list, consumer.Held{Partition: decodePartition(d, &last), Since: int32(d.Int())})
	}
	return list
}

// encodePartition leaves out the topic id if it is that of the last partition.
func encodePartition(e *codec.Encoder, p Partition, last *Partition) {
	if e.Bool(p.TopicID != last.TopicID); p.TopicID != last.TopicID {
		e.Raw(p.TopicID[:])
	}
	e.Int(int64(p.Index))
	*last = p
}

func decodePartition(d *codec.Decoder, last *Partition) Partition {
	if d.Bool() {
		copy(last.TopicID[:], d.Raw(len(last.TopicID)))
	}
	last.Index = int32(d.Int())
	return *last
}
