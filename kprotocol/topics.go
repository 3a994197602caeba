package kprotocol

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker"
)

// useDefault stands for a partition count or a replication factor.
const useDefault = -1

// checkChange refuses a topic that is named twice, or among too many.
func checkChange(repeated bool, topics int) error {
	switch {
	case topics > maxTopicsPerChange:
		return refuse(kerr.PolicyViolation, "the request names %d topics, and the limit is %d", topics, maxTopicsPerChange)
	case repeated:
		return refuse(kerr.InvalidRequest, "the request names this topic more than once")
	default:
		return nil
	}
}

// checkNewPartitions refuses a request that adds too many partitions in all.
// A count that no topic can have is left to fail alone.
func checkNewPartitions[T any](topics []mention[string, T], count func(T) int) error {
	if err := checkChange(false, len(topics)); err != nil {
		return err
	}
	total := 0
	for _, asked := range topics {
		if n := count(asked.item); n > 0 && n <= broker.MaxPartitions {
			total += n
		}
	}
	if total > maxNewPartitions {
		return refuse(kerr.PolicyViolation, "the request adds %d partitions, and the limit is %d", total, maxNewPartitions)
	}
	return nil
}

// outcome is the code and message of an admin request's item.
func (h *handler) outcome(err error) (code int16, message *string) {
	return h.codeOr(kerr.RequestTimedOut, err), errorMessage(err)
}

// createTopics (key 19). Each topic succeeds or fails alone.
func (h *handler) createTopics(ctx context.Context, req *kmsg.CreateTopicsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.CreateTopicsResponse)
	topics := distinct(req.Topics, func(t kmsg.CreateTopicsRequestTopic) string { return t.Topic })
	excess := checkNewPartitions(topics, func(t kmsg.CreateTopicsRequestTopic) int {
		partitions, _ := h.askedPartitions(t) // The topic reports its own error.
		return int(partitions)
	})
	resp.Topics = mapConcurrently(topics, func(asked mention[string, kmsg.CreateTopicsRequestTopic]) kmsg.CreateTopicsResponseTopic {
		result := kmsg.NewCreateTopicsResponseTopic()
		result.Topic, result.Configs = asked.key, []kmsg.CreateTopicsResponseTopicConfig{}
		err := cmp.Or(excess, checkChange(asked.repeated, len(topics)))
		if err == nil {
			err = h.createTopic(ctx, req, asked.item, &result)
		}
		result.ErrorCode, result.ErrorMessage = h.outcome(err)
		return result
	})
	return resp
}

func (h *handler) createTopic(ctx context.Context, req *kmsg.CreateTopicsRequest, asked kmsg.CreateTopicsRequestTopic, result *kmsg.CreateTopicsResponseTopic) error {
	partitions, err := h.askedPartitions(asked)
	if err != nil {
		return err
	}
	configs := make(map[string]string, len(asked.Configs))
	for _, config := range asked.Configs {
		if config.Value == nil {
			return refuse(kerr.InvalidConfig, "topic config %q is null", config.Name)
		}
		configs[config.Name] = *config.Value
	}
	topic, err := h.broker.CreateTopic(ctx, broker.TopicSpec{Name: asked.Topic, Partitions: partitions, Configs: configs, ValidateOnly: req.ValidateOnly})
	if err != nil {
		return err
	}
	result.TopicID, result.NumPartitions, result.ReplicationFactor = topic.ID, partitions, 1
	for _, config := range topicConfigs(topic.Config) {
		if sent, set := configs[config.Name]; set {
			config.Value = &sent // As Kafka does, though DescribeConfigs gives the plain spelling.
		}
		result.Configs = append(result.Configs, kmsg.CreateTopicsResponseTopicConfig{Name: config.Name, Value: config.Value, Source: int8(config.Source)})
	}
	return nil
}

// askedPartitions checks the replicas that a topic asks for, and then ignores
// them: durability comes from the storage, and the broker places partitions.
func (h *handler) askedPartitions(asked kmsg.CreateTopicsRequestTopic) (int32, error) {
	switch {
	case len(asked.ReplicaAssignment) > 0:
		if asked.NumPartitions != useDefault || asked.ReplicationFactor != useDefault {
			return 0, refuse(kerr.InvalidRequest, "with a replica assignment, the partition count and the replication factor must be -1")
		}
	case asked.ReplicationFactor < 1 && asked.ReplicationFactor != useDefault:
		return 0, refuse(kerr.InvalidReplicationFactor, "the replication factor must be positive or -1, not %d", asked.ReplicationFactor)
	case asked.NumPartitions == useDefault:
		return h.broker.Settings().DefaultPartitions, nil
	default:
		return asked.NumPartitions, nil
	}
	assigned := make([]bool, len(asked.ReplicaAssignment))
	for _, assignment := range asked.ReplicaAssignment {
		index := int(assignment.Partition)
		if index < 0 || index >= len(assigned) || assigned[index] {
			return 0, refuse(kerr.InvalidReplicaAssignment, "the assignment must name each partition from 0 to %d once", len(assigned)-1)
		}
		assigned[index] = true
		if err := h.checkReplicas(assignment.Replicas); err != nil {
			return 0, err
		}
	}
	return int32(len(assigned)), nil
}

func (h *handler) checkReplicas(replicas []int32) error {
	if len(replicas) == 0 {
		return refuse(kerr.InvalidReplicaAssignment, "a partition is assigned no replica")
	}
	nodes := h.broker.Nodes()
	for i, id := range replicas {
		if !slices.ContainsFunc(nodes, func(node broker.Node) bool { return node.ID == id }) {
			return refuse(kerr.InvalidReplicaAssignment, "a partition is assigned to broker %d, which does not exist", id)
		}
		if slices.Contains(replicas[:i], id) {
			return refuse(kerr.InvalidReplicaAssignment, "a partition is assigned to broker %d twice", id)
		}
	}
	return nil
}

// createPartitions (key 37).
func (h *handler) createPartitions(ctx context.Context, req *kmsg.CreatePartitionsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.CreatePartitionsResponse)
	h.refresh(ctx)
	topics := distinct(req.Topics, func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic })
	excess := checkNewPartitions(topics, func(t kmsg.CreatePartitionsRequestTopic) int {
		topic, err := h.broker.Topic(ctx, t.Topic)
		if err != nil {
			return 0
		}
		return int(t.Count) - int(topic.Partitions())
	})
	resp.Topics = mapConcurrently(topics, func(asked mention[string, kmsg.CreatePartitionsRequestTopic]) kmsg.CreatePartitionsResponseTopic {
		result := kmsg.NewCreatePartitionsResponseTopic()
		result.Topic = asked.key
		err := cmp.Or(excess, checkChange(asked.repeated, len(topics)))
		if err == nil {
			err = h.growTopic(ctx, asked.item, req.ValidateOnly)
		}
		result.ErrorCode, result.ErrorMessage = h.outcome(err)
		return result
	})
	return resp
}

func (h *handler) growTopic(ctx context.Context, asked kmsg.CreatePartitionsRequestTopic, validateOnly bool) error {
	topic, err := h.broker.ReadableTopic(ctx, asked.Topic)
	if err != nil {
		return err
	}
	added := int(asked.Count) - int(topic.Partitions())
	if asked.Assignment != nil && added > 0 && added != len(asked.Assignment) {
		return refuse(kerr.InvalidReplicaAssignment, "%d new partitions have %d assignments", added, len(asked.Assignment))
	}
	for _, assignment := range asked.Assignment {
		if err := h.checkReplicas(assignment.Replicas); err != nil {
			return err
		}
	}
	return h.broker.GrowTopic(ctx, topic, asked.Count, validateOnly)
}

// deleteTopics (key 20) goes by name, or from v6 by name or id.
func (h *handler) deleteTopics(ctx context.Context, req *kmsg.DeleteTopicsRequest) kmsg.Response {
	for _, name := range req.TopicNames {
		req.Topics = append(req.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	resp := req.ResponseKind().(*kmsg.DeleteTopicsResponse)
	h.refresh(ctx)
	topics := distinct(req.Topics, func(t kmsg.DeleteTopicsRequestTopic) topicRef { return newTopicRef(t.Topic, t.TopicID) })
	found := make([]deletion, len(topics))
	for i, asked := range topics {
		found[i].topicRef = asked.key
		if found[i].err = checkChange(asked.repeated, len(topics)); found[i].err == nil {
			found[i].namedTopic = h.topicToDelete(ctx, asked.key)
		}
		if topic := found[i].topic; topic != nil {
			found[i].topicRef = newTopicRef(&topic.Name, topic.ID)
		}
	}
	// Only now does it show that a name and an id are of the same topic.
	deletions := distinct(found, func(d deletion) topicRef { return d.topicRef })
	resp.Topics = mapConcurrently(deletions, func(asked mention[topicRef, deletion]) kmsg.DeleteTopicsResponseTopic {
		result := kmsg.DeleteTopicsResponseTopic{TopicID: asked.key.id}
		if asked.key.named {
			result.Topic = &asked.key.name
		}
		err := cmp.Or(checkChange(asked.repeated, len(deletions)), asked.item.err)
		if err == nil {
			err = h.broker.DeleteTopic(ctx, asked.item.topic)
		}
		result.ErrorCode, result.ErrorMessage = h.outcome(err)
		return result
	})
	return resp
}

// deletion is an item of DeleteTopics, under both its name and its id once it is found.
type deletion struct {
	topicRef
	namedTopic
}

func (h *handler) topicToDelete(ctx context.Context, ref topicRef) namedTopic {
	if ref.named == ref.hasID() {
		return namedTopic{err: refuse(kerr.InvalidRequest, "give either the topic's name or its id")}
	}
	return h.topicByRef(ctx, ref)
}
