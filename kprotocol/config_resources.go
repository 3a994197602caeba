package kprotocol

import (
	"context"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// listableResources are the types that Kafka knows. Only topics and brokers
// have configs of their own here.
var listableResources = []kmsg.ConfigResourceType{
	kmsg.ConfigResourceTypeTopic, kmsg.ConfigResourceTypeBroker, kmsg.ConfigResourceTypeBrokerLogger,
	kmsg.ConfigResourceTypeClientMetrics, kmsg.ConfigResourceTypeGroupConfig,
}

// listConfigResources (key 74). Its v0 asks for subscriptions to client metrics,
// of which there are none.
func (h *handler) listConfigResources(ctx context.Context, req *kmsg.ListConfigResourcesRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.ListConfigResourcesResponse)
	if resp.ErrorCode = h.code(checkClusterRead(ctx)); resp.ErrorCode != 0 {
		return resp
	}
	for _, kind := range req.ResourceTypes {
		if !slices.Contains(listableResources, kmsg.ConfigResourceType(kind)) {
			resp.ErrorCode = kerr.UnsupportedVersion.Code
			return resp
		}
	}
	wants := func(kind kmsg.ConfigResourceType) bool {
		return req.Version >= 1 && (len(req.ResourceTypes) == 0 || slices.Contains(req.ResourceTypes, int8(kind)))
	}
	add := func(kind kmsg.ConfigResourceType, name string) {
		resp.ConfigResources = append(resp.ConfigResources, kmsg.ListConfigResourcesResponseConfigResource{Name: name, Type: int8(kind)})
	}
	if wants(kmsg.ConfigResourceTypeBroker) {
		for _, node := range h.broker.Nodes() {
			add(kmsg.ConfigResourceTypeBroker, strconv.Itoa(int(node.ID)))
		}
	}
	if wants(kmsg.ConfigResourceTypeTopic) {
		h.refresh(ctx)
		topics, _ := h.allTopics(ctx)
		for _, topic := range topics {
			add(kmsg.ConfigResourceTypeTopic, topic.Name)
		}
	}
	return resp
}
