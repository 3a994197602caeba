package kprotocol

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type resourceToAlter = kmsg.IncrementalAlterConfigsRequestResource

func set(name, value string) askedConfig { return askedConfig{Name: name, Value: &value} }

func onTopic(name string, configs ...askedConfig) resourceToAlter {
	return resourceToAlter{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name, Configs: configs}
}

// alterAPI is one version of either API.
type alterAPI struct {
	incremental bool
	version     int16
}

func onEveryAlterAPI(t *testing.T, test func(*testing.T, alterAPI)) {
	for _, api := range []alterAPI{{false, 0}, {false, 1}, {false, 2}, {true, 0}, {true, 1}} {
		t.Run(fmt.Sprintf("%+v", api), func(t *testing.T) { test(t, api) })
	}
}

func (a alterAPI) call(c *client, validateOnly bool, resources ...resourceToAlter) (results []altered) {
	c.t.Helper()
	if a.incremental {
		req := &kmsg.IncrementalAlterConfigsRequest{Version: a.version, Resources: resources, ValidateOnly: validateOnly}
		return call[*kmsg.IncrementalAlterConfigsResponse](c, req).Resources
	}
	req := &kmsg.AlterConfigsRequest{Version: a.version, ValidateOnly: validateOnly}
	for _, from := range resources {
		to := kmsg.AlterConfigsRequestResource{ResourceType: from.ResourceType, ResourceName: from.ResourceName}
		for _, config := range from.Configs {
			to.Configs = append(to.Configs, kmsg.AlterConfigsRequestResourceConfig{Name: config.Name, Value: config.Value})
		}
		req.Resources = append(req.Resources, to)
	}
	for _, result := range call[*kmsg.AlterConfigsResponse](c, req).Resources {
		results = append(results, altered(result))
	}
	return results
}

func (c *client) wantOverrides(topic, want string) {
	c.t.Helper()
	var overrides []string
	for _, entry := range call[*kmsg.DescribeConfigsResponse](c, describeConfigsRequest(kmsg.ConfigResourceTypeTopic, topic)).Resources[0].Configs {
		if entry.Source == kmsg.ConfigSourceDynamicTopicConfig {
			overrides = append(overrides, entry.Name+"="+*entry.Value)
		}
	}
	wantSame(c.t, "overrides", strings.Join(overrides, " "), want)
}

func TestAlteredConfigsTakeEffectAtOnce(t *testing.T) {
	onEveryAlterAPI(t, func(t *testing.T, api alterAPI) {
		s := startServer(t)
		s.createTopic(t, "t", 1, "retention.ms", "-1")
		c, change := s.dial(t), onTopic("t", set("max.message.bytes", " 0100"))
		wantCode(t, api.call(c, true, change)[0].ErrorCode, nil)
		c.wantOverrides("t", "retention.ms=-1")
		c.produce("t", batchOfSize(200))

		results := api.call(c, false, onTopic("missing"), change)
		wantCode(t, results[0].ErrorCode, kerr.UnknownTopicOrPartition)
		wantCode(t, results[1].ErrorCode, nil)
		c.wantOverrides("t", map[bool]string{false: "max.message.bytes=100", true: "max.message.bytes=100 retention.ms=-1"}[api.incremental])
		c.send(produceRequest("t", batchOfSize(200)))
		wantCode(t, c.produced().ErrorCode, kerr.MessageTooLarge)
	})
}

func TestAlterConfigsRefusals(t *testing.T) {
	type resources = []resourceToAlter
	good := set("flush.ms", "1")
	refusals := []struct {
		asked resources
		want  *kerr.Error
		cause string
	}{
		{resources{onTopic("t", good, set("retention.ms", "x"))}, kerr.InvalidConfig, "retention.ms must be"},
		{resources{onTopic("t", good, set("nope", "1"))}, kerr.InvalidConfig, "nope"},
		{resources{onTopic("t", good, askedConfig{Name: "retention.ms"})}, kerr.InvalidRequest, "is null"},
		{resources{onTopic("t", good, good)}, kerr.InvalidRequest, `"flush.ms" more than once`},
		{resources{onTopic("t", good), onTopic("t")}, kerr.InvalidRequest, "topic more than once"},
		{resources{onTopic("missing", good)}, kerr.UnknownTopicOrPartition, "topic"},
		{resources{onTopic("missing", set("retention.ms", "x"))}, kerr.InvalidConfig, "retention.ms must be"},
		{resources{onTopic("a b", good)}, kerr.InvalidTopicException, "name"},
		{resources{onTopic("", good)}, kerr.InvalidRequest, "name a topic"},
		{resources{{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1"}}, kerr.InvalidRequest, "read-only"},
		{resources{{ResourceType: kmsg.ConfigResourceTypeBroker}}, kerr.InvalidRequest, "read-only"},
		{resources{{ResourceType: kmsg.ConfigResourceTypeBrokerLogger, ResourceName: "1"}}, kerr.InvalidRequest, "read-only"},
		{resources{{ResourceType: 99, ResourceName: "t"}}, kerr.InvalidRequest, "resource type 99"},
	}
	onEveryAlterAPI(t, func(t *testing.T, api alterAPI) {
		s := startServer(t)
		s.createTopic(t, "t", 1, "retention.ms", "-1")
		c := s.dial(t)
		for _, tc := range refusals {
			for _, validateOnly := range []bool{true, false} {
				got := api.call(c, validateOnly, tc.asked...)[0]
				wantCode(t, got.ErrorCode, tc.want)
				if got.ResourceName != tc.asked[0].ResourceName || got.ResourceType != tc.asked[0].ResourceType || !strings.Contains(*got.ErrorMessage, tc.cause) {
					t.Fatalf("%s %q: %s; want a message with %q", got.ResourceType, got.ResourceName, *got.ErrorMessage, tc.cause)
				}
			}
		}
		c.wantOverrides("t", "retention.ms=-1")
	})
}

func TestIncrementalOperations(t *testing.T) {
	s := startServer(t)
	s.createTopic(t, "t", 1)
	c := s.dial(t)
	for _, step := range []struct {
		op    kmsg.IncrementalAlterConfigOp
		value *string
		want  *kerr.Error
		after string
	}{
		{kmsg.IncrementalAlterConfigOpAppend, new("compact"), nil, "cleanup.policy=delete,compact"},
		{kmsg.IncrementalAlterConfigOpSubtract, new("delete"), nil, "cleanup.policy=compact"},
		{kmsg.IncrementalAlterConfigOpSubtract, nil, kerr.InvalidRequest, "cleanup.policy=compact"},
		{9, new("delete"), kerr.InvalidConfig, "cleanup.policy=compact"},
		{kmsg.IncrementalAlterConfigOpDelete, nil, nil, ""},
	} {
		change := onTopic("t", askedConfig{Name: "cleanup.policy", Op: step.op, Value: step.value})
		wantCode(t, alterAPI{true, 1}.call(c, false, change)[0].ErrorCode, step.want)
		c.wantOverrides("t", step.after)
	}
}

func TestConcurrentAppendsToAListAllCount(t *testing.T) {
	s := startServer(t)
	s.createTopic(t, "t", 1)
	clients := make([]*client, 16)
	for i := range clients {
		clients[i] = s.dial(t)
	}
	for i, c := range clients {
		item := askedConfig{Name: "leader.replication.throttled.replicas", Op: kmsg.IncrementalAlterConfigOpAppend, Value: new(fmt.Sprint("0:", i))}
		c.send(&kmsg.IncrementalAlterConfigsRequest{Resources: []resourceToAlter{onTopic("t", item)}})
	}
	for _, c := range clients {
		wantCode(t, receive[*kmsg.IncrementalAlterConfigsResponse](c).Resources[0].ErrorCode, nil)
	}
	topic, err := s.broker.Topic(t.Context(), "t")
	must(t, err)
	wantSame(t, "items", strings.Count(topic.Config.Overrides()["leader.replication.throttled.replicas"], ":"), len(clients))
}
