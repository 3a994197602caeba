package kprotocol

import (
	"context"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/groups"
)

// ConsumerGroupHeartbeat (key 68). v1 adds regular expressions, and has the
// client choose its member id.
func (h *handler) consumerGroupHeartbeat(ctx context.Context, req *kmsg.ConsumerGroupHeartbeatRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.ConsumerGroupHeartbeatResponse)
	var result groups.ConsumerResult
	err := checkHeartbeatIDs(req)
	if err == nil {
		result, err = h.groups.ConsumerHeartbeat(ctx, req.Group, h.consumerRequest(req))
	}
	if err != nil {
		resp.ErrorCode, resp.ErrorMessage = h.groupCode(err), errorMessage(err)
		return resp
	}
	resp.MemberID, resp.MemberEpoch = &result.MemberID, result.Epoch
	if req.MemberEpoch >= 0 {
		resp.HeartbeatIntervalMillis = int32(h.groups.Settings().ConsumerHeartbeatInterval.Milliseconds())
	}
	if result.Assigned != nil {
		resp.Assignment = heartbeatAssignment(result.Assigned)
	}
	return resp
}

// checkHeartbeatIDs refuses ids that are present but blank.
func checkHeartbeatIDs(req *kmsg.ConsumerGroupHeartbeatRequest) error {
	blank := func(id *string) bool { return id != nil && strings.TrimSpace(*id) == "" }
	switch {
	case req.Version >= 1 && blank(&req.MemberID):
		return refuse(kerr.InvalidRequest, "the member id is empty")
	case blank(&req.Group):
		return refuse(kerr.InvalidRequest, "the group id is empty")
	case blank(req.InstanceID):
		return refuse(kerr.InvalidRequest, "the instance id is empty")
	case blank(req.RackID):
		return refuse(kerr.InvalidRequest, "the rack id is empty")
	}
	return nil
}

func (h *handler) consumerRequest(req *kmsg.ConsumerGroupHeartbeatRequest) groups.ConsumerRequest {
	heartbeat := groups.ConsumerRequest{
		MemberID:         req.MemberID,
		Epoch:            req.MemberEpoch,
		InstanceID:       emptyIfNull(req.InstanceID),
		RackID:           emptyIfNull(req.RackID),
		ClientID:         h.clientID,
		ClientHost:       h.clientHost,
		RebalanceTimeout: milliseconds(req.RebalanceTimeoutMillis),
		Topics:           req.SubscribedTopicNames,
		Pattern:          req.SubscribedTopicRegex,
		Assignor:         req.ServerAssignor,
	}
	heartbeat.Owned.Known = req.Topics != nil
	for _, t := range req.Topics {
		for _, index := range t.Partitions {
			heartbeat.Owned.Partitions = append(heartbeat.Owned.Partitions, groups.Partition{TopicID: t.TopicID, Index: index})
		}
	}
	return heartbeat
}

func heartbeatAssignment(sorted []groups.Partition) *kmsg.ConsumerGroupHeartbeatResponseAssignment {
	assignment := kmsg.NewConsumerGroupHeartbeatResponseAssignment()
	for i, p := range sorted {
		if i == 0 || p.TopicID != sorted[i-1].TopicID {
			assignment.Topics = append(assignment.Topics, kmsg.NewConsumerGroupHeartbeatResponseAssignmentTopic())
		}
		topic := &assignment.Topics[len(assignment.Topics)-1]
		topic.TopicID, topic.Partitions = p.TopicID, append(topic.Partitions, p.Index)
	}
	return &assignment
}

// The values of a described member's type.
const (
	classicMember  = 0
	consumerMember = 1
)

// ConsumerGroupDescribe (key 69). v1 adds the member's type.
func (h *handler) consumerGroupDescribe(ctx context.Context, req *kmsg.ConsumerGroupDescribeRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.ConsumerGroupDescribeResponse)
	ids := asked[string]{}
	for _, id := range req.Groups {
		if ids.again(id) {
			continue
		}
		group := h.describeConsumers(ctx, id)
		if req.IncludeAuthorizedOperations && group.ErrorCode == 0 {
			group.AuthorizedOperations = groupOperations(access.From(ctx), id)
		}
		resp.Groups = append(resp.Groups, group)
	}
	return resp
}

func (h *handler) describeConsumers(ctx context.Context, id string) kmsg.ConsumerGroupDescribeResponseGroup {
	group := kmsg.NewConsumerGroupDescribeResponseGroup()
	d, err := h.groups.DescribeConsumers(ctx, id)
	if group.Group, group.ErrorCode, group.ErrorMessage = id, h.groupCode(err), errorMessage(err); err != nil {
		return group
	}
	group.State, group.Epoch, group.AssignmentEpoch, group.AssignorName = string(d.State), d.Epoch, d.TargetEpoch, d.Assignor
	for _, m := range d.Members {
		member := kmsg.NewConsumerGroupDescribeResponseGroupMember()
		member.MemberID, member.InstanceID, member.RackID = m.ID, nullIfEmpty(m.InstanceID), nullIfEmpty(m.RackID)
		member.MemberEpoch, member.ClientID, member.ClientHost = m.Epoch, m.ClientID, m.ClientHost
		member.SubscribedTopics, member.SubscribedTopicRegex = m.Topics, &m.Pattern
		member.Assignment, member.TargetAssignment = describedAssignment(m.Owned), describedAssignment(m.Target)
		if member.MemberType = consumerMember; m.Classic {
			member.MemberType = classicMember
		}
		group.Members = append(group.Members, member)
	}
	return group
}

func describedAssignment(shares []groups.TopicShare) kmsg.Assignment {
	assignment := kmsg.NewAssignment()
	for _, share := range shares {
		topic := kmsg.NewAssignmentTopicPartition()
		topic.TopicID, topic.Topic, topic.Partitions = share.TopicID, share.Topic, share.Partitions
		assignment.TopicPartitions = append(assignment.TopicPartitions, topic)
	}
	return assignment
}
