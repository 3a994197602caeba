package kprotocol

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/access"
)

// Kafka reports what a client may do as a set of its own operations. A nil
// principal gets them all, as on a Kafka without an authorizer.

func operationsIf(allowed bool, operations ...kmsg.ACLOperation) (set int32) {
	for _, operation := range operations {
		if allowed {
			set |= 1 << operation
		}
	}
	return set
}

// topicOperations is for a topic that p sees.
func topicOperations(p *access.Principal, path string) int32 {
	may := func(op access.Ops) bool { return p.CheckStream(op, path) == nil }
	return operationsIf(true, kmsg.ACLOperationDescribe, kmsg.ACLOperationDescribeConfigs) |
		operationsIf(may(access.Read), kmsg.ACLOperationRead) |
		operationsIf(may(access.Append), kmsg.ACLOperationWrite) |
		operationsIf(may(access.Delete), kmsg.ACLOperationDelete) |
		operationsIf(may(access.Create), kmsg.ACLOperationCreate, kmsg.ACLOperationAlter, kmsg.ACLOperationAlterConfigs)
}

// foundOperations is for the result of looking name up.
func foundOperations(ctx context.Context, name string, topic *broker.Topic, err error) int32 {
	switch {
	case err == nil:
		return topicOperations(access.From(ctx), topic.Path)
	case errors.Is(err, access.ErrDenied):
		return operationsNotAsked
	default:
		return topicOperations(access.From(ctx), "/"+name)
	}
}

// groupOperations is for a group that p may use.
func groupOperations(p *access.Principal, id string) int32 {
	return operationsIf(true, kmsg.ACLOperationRead, kmsg.ACLOperationDescribe) |
		operationsIf(p.CheckGroupChange(id) == nil, kmsg.ACLOperationDelete) |
		operationsIf(p == nil, kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs)
}

func clusterOperations(p *access.Principal) int32 {
	may := func(op access.Ops) bool { return p.Check(op) == nil }
	everywhere := slices.Equal(p.VisibleUnder("/"), access.Matchers{{Text: "/", Prefix: true}})
	return operationsIf(may(access.ClusterRead), kmsg.ACLOperationDescribe, kmsg.ACLOperationDescribeConfigs) |
		operationsIf(may(access.Create) && everywhere, kmsg.ACLOperationCreate) |
		operationsIf(may(access.Append), kmsg.ACLOperationIdempotentWrite) |
		operationsIf(may(access.UpdateNodeSlots), kmsg.ACLOperationAlter) |
		operationsIf(p == nil, kmsg.ACLOperationClusterAction, kmsg.ACLOperationAlterConfigs)
}
