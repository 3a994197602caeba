package kprotocol

import (
	"context"
	"fmt"
	"net"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/access"
)

const (
	firstMetadataWithCreateFlag = 4
	firstMetadataWithIDLookup   = 12
)

// metadataAnswer is a response before it is encoded. Its size does not depend
// on how many partitions the topics have.
type metadataAnswer struct {
	topics []*broker.Topic
	failed []failedTopic
	bytes  int // The most that both take on the wire.
	caller *access.Principal
}

// failedTopic is a topic that was asked for and is not described.
type failedTopic struct {
	topicRef
	errorCode  int16
	operations int32
	before     int // Its place among the topics, in request order.
}

// serveMetadata (key 3) knows the size of its response before it builds it, and
// so can queue for the memory.
func serveMetadata(ctx context.Context, c *conn, req *request) error {
	body, h := req.body.(*kmsg.MetadataRequest), &c.handler
	answer, reserved, err := c.prepareMetadata(ctx, body)
	if err != nil {
		return fmt.Errorf("waiting for memory to build a Metadata response: %w", err)
	}
	defer reserved.release()
	answer.caller = access.From(ctx)
	frame := encodeMetadata(req.correlationID, body, newRoster(h.broker), answer)
	return c.socket.writeHolding(&net.Buffers{frame}, reserved)
}

func (c *conn) prepareMetadata(ctx context.Context, req *kmsg.MetadataRequest) (answer metadataAnswer, reserved reservation, err error) {
	if listsAllTopics(req) {
		c.handler.refresh(ctx)
		turn, err := c.server.memory.builders.reserve(ctx, 1)
		if err != nil {
			return answer, reserved, err
		}
		defer turn.release()
		answer.topics, answer.bytes = c.handler.allTopics(ctx)
	} else {
		answer = c.handler.askedTopics(ctx, req)
	}
	if answer.bytes > allowanceBytes {
		// Looking the topics up may have used all of ctx, and its errors must still be told.
		ctx, cancel := context.WithTimeout(c.alive, handlerTimeout)
		defer cancel()
		reserved, err = c.server.memory.metadata.reserve(ctx, answer.bytes)
	}
	return answer, reserved, err
}

// refresh lets a request see what the client has just changed on another node.
// If the database is slow or down, the answer is given from what is known.
func (h *handler) refresh(ctx context.Context) { h.broker.CatchUpOnOwners(ctx) }

// allTopics is all that the caller sees, as far as a Metadata response can hold it.
func (h *handler) allTopics(ctx context.Context) (topics []*broker.Topic, bytes int) {
	topics = slices.DeleteFunc(h.broker.ReadableTopics(), func(t *broker.Topic) bool { return !broker.Sees(ctx, t) })
	for i, topic := range topics {
		size := describedBytes(topic)
		if bytes+size > h.maxMetadataBytes {
			h.log.Warn("the listing of all topics is cut short, and the rest stay reachable by name", "listed", i, "topics", len(topics))
			return topics[:i], bytes
		}
		bytes += size
	}
	return topics, bytes
}

func listsAllTopics(req *kmsg.MetadataRequest) bool {
	return req.Topics == nil || req.Version == 0 && len(req.Topics) == 0
}

// metadataRef lets an id win, since Java sends an empty name along with it.
func metadataRef(asked kmsg.MetadataRequestTopic) topicRef {
	if byID := (topicRef{id: asked.TopicID}); byID.hasID() {
		return byID
	}
	return newTopicRef(asked.Topic, asked.TopicID)
}

func (h *handler) askedTopics(ctx context.Context, req *kmsg.MetadataRequest) (answer metadataAnswer) {
	byID := req.Version >= firstMetadataWithIDLookup && slices.ContainsFunc(req.Topics, func(t kmsg.MetadataRequestTopic) bool { return metadataRef(t).hasID() })
	for _, asked := range distinct(req.Topics, metadataRef) {
		if byID && !asked.key.hasID() {
			continue // Kafka looks topics up in one way or the other.
		}
		topic, err := h.findAskedTopic(ctx, req, asked.key)
		if err == nil && answer.bytes+describedBytes(topic) > h.maxMetadataBytes {
			h.log.Warn("a Metadata request names more partitions than a response can hold")
			err = kerr.InvalidRequest
		}
		if err != nil {
			answer.failed = append(answer.failed, failedTopic{asked.key, h.metadataCode(err), foundOperations(ctx, asked.key.name, topic, err), len(answer.topics)})
			answer.bytes += topicFramingBytes + len(asked.key.name)
			continue
		}
		answer.topics = append(answer.topics, topic)
		answer.bytes += describedBytes(topic)
	}
	return answer
}

// metadataCode has one code for all passing faults, since producers give up on any other.
func (h *handler) metadataCode(err error) int16 {
	code := h.usualCode(err)
	if code == kerr.KafkaStorageError.Code || code == kerr.RequestTimedOut.Code {
		code = kerr.LeaderNotAvailable.Code
	}
	return h.observer.told(code)
}

func (h *handler) findAskedTopic(ctx context.Context, req *kmsg.MetadataRequest, ref topicRef) (*broker.Topic, error) {
	switch {
	case ref.hasID() && req.Version >= firstMetadataWithIDLookup:
		return h.topicByID(ctx, ref.id)
	case !ref.named:
		return nil, kerr.InvalidRequest
	}
	topic, err := h.broker.ReadableTopic(ctx, ref.name)
	if isGone(err) && (req.AllowAutoTopicCreation || req.Version < firstMetadataWithCreateFlag) {
		return h.broker.TopicOrCreate(ctx, ref.name)
	}
	return topic, blameName(ref.name, err)
}
