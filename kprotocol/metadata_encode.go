package kprotocol

import (
	"encoding/binary"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/access"
)

// The most that each takes on the wire at any version, but for its strings.
const (
	clusterFramingBytes = 40
	nodeFramingBytes    = 16
	topicFramingBytes   = 32
	partitionBytes      = 34
)

// operationsNotAsked stands for the operations that a client may do, if it did not ask.
const operationsNotAsked = math.MinInt32

func describedBytes(topic *broker.Topic) int {
	return topicFramingBytes + len(topic.Name) + partitionBytes*int(topic.Partitions())
}

type metadataEncoder struct {
	encoder
	req    *kmsg.MetadataRequest
	roster roster
	caller *access.Principal
}

// encodeMetadata returns a whole frame, for which it allocates once.
func encodeMetadata(correlationID int32, req *kmsg.MetadataRequest, roster roster, answer metadataAnswer) []byte {
	clusterID := roster.broker.Settings().ClusterID
	size := clusterFramingBytes + len(clusterID) + answer.bytes
	for _, node := range roster.nodes {
		size += nodeFramingBytes + len(node.Host)
	}
	e := metadataEncoder{encoder{framing: make([]byte, 0, size)}, req, roster, answer.caller}
	e.begin(correlationID, req)
	if e.version >= 3 {
		e.int32(0) // Throttle time.
	}
	e.nodes(roster.nodes, e.version >= 1)
	if e.version >= 2 {
		e.string(clusterID)
	}
	if e.version >= 1 {
		e.int32(roster.controller())
	}
	e.topics(answer)
	if 8 <= e.version && e.version <= 10 {
		e.operations(req.IncludeClusterAuthorizedOperations, func() int32 { return clusterOperations(e.caller) })
	}
	if e.version >= 13 {
		e.int16(0) // Error code.
	}
	e.tags()
	binary.BigEndian.PutUint32(e.framing, uint32(len(e.framing)-sizeBytes))
	return e.framing
}

func (e *metadataEncoder) topics(answer metadataAnswer) {
	e.length(len(answer.topics) + len(answer.failed))
	next := 0
	for _, failed := range answer.failed {
		for ; next < failed.before; next++ {
			e.topic(answer.topics[next])
		}
		e.beginTopic(failed.errorCode, failed.topicRef, false)
		e.length(0)
		e.endTopic(func() int32 { return failed.operations })
	}
	for _, topic := range answer.topics[next:] {
		e.topic(topic)
	}
}

func (e *metadataEncoder) topic(topic *broker.Topic) {
	e.beginTopic(0, newTopicRef(&topic.Name, topic.ID), topic.IsInternal())
	e.length(int(topic.Partitions()))
	for index := range topic.Partitions() {
		e.partition(index, e.roster.place(topic, index))
	}
	e.endTopic(func() int32 { return topicOperations(e.caller, topic.Path) })
}

func (e *metadataEncoder) beginTopic(errorCode int16, ref topicRef, internal bool) {
	e.int16(errorCode)
	if ref.named || e.version < firstMetadataWithIDLookup {
		e.string(ref.name)
	} else {
		e.nullString()
	}
	if e.version >= 10 {
		e.uuid(ref.id)
	}
	if e.version >= 1 {
		e.bool(internal)
	}
}

func (e *metadataEncoder) endTopic(allowed func() int32) {
	if e.version >= 8 {
		e.operations(e.req.IncludeTopicAuthorizedOperations, allowed)
	}
	e.tags()
}

func (e *metadataEncoder) partition(index int32, p placement) {
	replicas, inSync, offline := p.replicas()
	e.int16(p.errorCode())
	e.int32(index)
	e.int32(p.leader.node)
	if e.version >= 7 {
		e.int32(p.leader.epoch)
	}
	e.int32s(replicas)
	e.int32s(inSync)
	if e.version >= 5 {
		e.int32s(offline)
	}
	e.tags()
}

func (e *metadataEncoder) operations(asked bool, allowed func() int32) {
	if asked {
		e.int32(allowed())
	} else {
		e.int32(operationsNotAsked)
	}
}
