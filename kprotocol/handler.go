package kprotocol

import (
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/groups"
)

// handler translates the requests of one connection, one at a time.
type handler struct {
	broker           *broker.Broker
	groups           *groups.Coordinator
	log              *slog.Logger
	observer         observer
	apis             apiTable
	maxRequestBytes  int
	maxMetadataBytes int

	refusedStarts refusedStarts

	clientID   string // Of the request being handled.
	clientHost string // As Kafka prints it: "/127.0.0.1".
}

// Every client may do everything, as on a Kafka without an authorizer.
var (
	topicOperations = operations(
		kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationCreate, kmsg.ACLOperationDelete,
		kmsg.ACLOperationAlter, kmsg.ACLOperationDescribe, kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs)
	clusterOperations = operations(
		kmsg.ACLOperationCreate, kmsg.ACLOperationAlter, kmsg.ACLOperationDescribe, kmsg.ACLOperationClusterAction,
		kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs, kmsg.ACLOperationIdempotentWrite)
)

// operations is the bit set in which Kafka reports what a client may do.
func operations(allowed ...kmsg.ACLOperation) int32 {
	var set int32
	for _, operation := range allowed {
		set |= 1 << operation
	}
	return set
}

func milliseconds(n int32) time.Duration { return time.Duration(n) * time.Millisecond }
