package kprotocol

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker/access"
)

const (
	brokerEndpoint     = 1
	controllerEndpoint = 2
)

// checkClusterRead guards the answers that this package gives by itself, and that no ordinary client needs.
func checkClusterRead(ctx context.Context) error { return access.From(ctx).Check(access.ClusterRead) }

// describeCluster (key 60) tells no more than Metadata, and so needs no right.
func (h *handler) describeCluster(ctx context.Context, req *kmsg.DescribeClusterRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.DescribeClusterResponse)
	if req.Version >= 1 && req.EndpointType != brokerEndpoint {
		err := refuse(kerr.UnsupportedEndpointType, "unknown endpoint type %d", req.EndpointType)
		if req.EndpointType == controllerEndpoint {
			err = refuse(kerr.MismatchedEndpointType, "this is a broker endpoint, and there are no controller endpoints")
		}
		resp.ErrorCode, resp.ErrorMessage = h.code(err), errorMessage(err)
		return resp
	}
	roster := newRoster(h.broker)
	resp.ClusterID, resp.ControllerID = h.broker.Settings().ClusterID, roster.controller()
	for _, node := range roster.nodes {
		resp.Brokers = append(resp.Brokers, kmsg.DescribeClusterResponseBroker{NodeID: node.ID, Host: node.Host, Port: node.Port})
	}
	if req.IncludeClusterAuthorizedOperations {
		resp.ClusterAuthorizedOperations = clusterOperations(access.From(ctx))
	}
	return resp
}

// listPartitionReassignments (key 46) has none to list, as replicas never move.
func (h *handler) listPartitionReassignments(ctx context.Context, req *kmsg.ListPartitionReassignmentsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.ListPartitionReassignmentsResponse)
	resp.ErrorCode, resp.ErrorMessage = h.outcome(checkClusterRead(ctx))
	return resp
}
