package kprotocol

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker"
)

// The kinds of key that FindCoordinator takes.
const (
	groupKey       = 0
	transactionKey = 1
)

// FindCoordinator (key 10). v1 adds the key's type, v4 takes a list of keys.
func (h *handler) findCoordinator(ctx context.Context, req *kmsg.FindCoordinatorRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.FindCoordinatorResponse)
	if req.Version < 4 {
		c := h.coordinator(ctx, req.CoordinatorType, req.CoordinatorKey)
		resp.NodeID, resp.Host, resp.Port = c.NodeID, c.Host, c.Port
		resp.ErrorCode, resp.ErrorMessage = c.ErrorCode, c.ErrorMessage
		return resp
	}
	for _, key := range req.CoordinatorKeys {
		resp.Coordinators = append(resp.Coordinators, h.coordinator(ctx, req.CoordinatorType, key))
	}
	return resp
}

func (h *handler) coordinator(ctx context.Context, keyType int8, key string) kmsg.FindCoordinatorResponseCoordinator {
	var node broker.Node
	var err error
	switch keyType {
	case groupKey:
		node, err = h.groups.Find(ctx, key)
	case transactionKey:
		node, err = h.broker.TransactionCoordinator(ctx, key)
	default:
		err = refuse(kerr.InvalidRequest, "key type %d is not supported", keyType)
	}
	if err != nil {
		node = broker.Node{ID: -1, Port: -1}
	}
	c := kmsg.NewFindCoordinatorResponseCoordinator()
	c.Key, c.NodeID, c.Host, c.Port = key, node.ID, node.Host, node.Port
	c.ErrorCode, c.ErrorMessage = h.groupCode(err), errorMessage(err)
	return c
}
