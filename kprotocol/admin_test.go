package kprotocol

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker"
)

func metadataRequest(version int16, names ...string) *kmsg.MetadataRequest {
	req := &kmsg.MetadataRequest{Version: version}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return req
}

func TestMetadataDescribesTheClusterAndItsTopics(t *testing.T) {
	s := startServer(t)
	topic := s.createTopic(t, "t", 2)
	req := metadataRequest(10, "t", "t")
	req.IncludeTopicAuthorizedOperations, req.IncludeClusterAuthorizedOperations = true, true
	resp := call[*kmsg.MetadataResponse](s.dial(t), req)
	node := resp.Brokers[0]
	wantSame(t, "address", fmt.Sprintf("%s:%d", node.Host, node.Port), s.addr)
	wantSame(t, "controller", resp.ControllerID, node.NodeID)
	wantSame(t, "cluster", *resp.ClusterID, s.broker.Settings().ClusterID)
	wantSame(t, "topics", len(resp.Topics), 1)
	wantSame(t, "id", resp.Topics[0].TopicID, topic.ID)
	wantSame(t, "operations, as Kafka gives them", [2]int32{resp.AuthorizedOperations, resp.Topics[0].AuthorizedOperations}, [2]int32{8096, 3576})
	p := resp.Topics[0].Partitions[1]
	wantSame(t, "partition", fmt.Sprint(p.Partition, p.Leader, p.LeaderEpoch, p.Replicas, p.ISR),
		fmt.Sprint(1, node.NodeID, leaderEpoch(t, s, topic), []int32{node.NodeID}, []int32{node.NodeID}))
}

func TestMetadataSelection(t *testing.T) {
	s := startServer(t)
	topic := s.createTopic(t, "t", 1)
	byID := func(version int16, name *string, id [16]byte) *kmsg.MetadataRequest {
		return &kmsg.MetadataRequest{Version: version, Topics: []kmsg.MetadataRequestTopic{{Topic: name, TopicID: id}}}
	}
	creating := func(name string) *kmsg.MetadataRequest {
		req := metadataRequest(12, name)
		req.AllowAutoTopicCreation = true
		return req
	}
	for _, tc := range []struct {
		name string
		req  *kmsg.MetadataRequest
		want string
	}{
		{"empty is all in v0", metadataRequest(0), "t:0,__consumer_offsets:0"},
		{"null is all", metadataRequest(1), "t:0,__consumer_offsets:0"},
		{"empty is none", &kmsg.MetadataRequest{Version: 1, Topics: []kmsg.MetadataRequestTopic{}}, ""},
		{"by id", byID(12, nil, topic.ID), "t:0"},
		{"by id with an empty name", byID(12, new(""), topic.ID), "t:0"},
		{"an id and a name", &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: new("x")}, {TopicID: topic.ID}}}, "t:0"},
		{"unknown id", byID(12, nil, [16]byte{1}), "null:100"},
		{"id before v12", byID(11, nil, topic.ID), ":42"},
		{"neither name nor id", byID(12, nil, [16]byte{}), "null:42"},
		{"in request order", metadataRequest(4, "x", "t", "y", "__consumer_offsets"), "x:3,t:0,y:3,__consumer_offsets:0"},
		{"absent", metadataRequest(4, "new"), "new:3"},
		{"illegal", metadataRequest(4, "a b"), "a b:17"},
		{"illegal, to be created", creating("a b"), "a b:17"},
		{"created on request", creating("new"), "new:0"},
		{"always created before v4", metadataRequest(3, "newer"), "newer:0"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var got []string
			for _, topic := range call[*kmsg.MetadataResponse](s.dial(t), tc.req).Topics {
				if topic.Topic == nil {
					topic.Topic = new("null")
				}
				got = append(got, fmt.Sprintf("%s:%d", *topic.Topic, topic.ErrorCode))
			}
			wantSame(t, "topics", strings.Join(got, ","), tc.want)
		})
	}
}

func TestDescribeCluster(t *testing.T) {
	s := startServer(t)
	for endpoint, want := range map[int8]*kerr.Error{1: nil, 2: kerr.MismatchedEndpointType, 9: kerr.UnsupportedEndpointType} {
		resp := call[*kmsg.DescribeClusterResponse](s.dial(t), &kmsg.DescribeClusterRequest{Version: 1, EndpointType: endpoint})
		wantCode(t, resp.ErrorCode, want)
		wantSame(t, "describes the cluster", len(resp.Brokers) == 1 && resp.ClusterID == s.broker.Settings().ClusterID, want == nil)
	}
}

func TestListOffsets(t *testing.T) {
	s := startServer(t)
	s.createTopic(t, "t", 1)
	c := s.dial(t)
	for _, timeMs := range []int64{1000, 3000, 2000} {
		c.produce("t", batchAt(timeMs, "a", "b"))
	}
	for _, tc := range []struct {
		version            int16
		asked, offset, its int64
		want               *kerr.Error
	}{
		{1, latestOffset, 6, -1, nil},
		{1, earliestOffset, 0, -1, nil},
		{1, 0, 0, 1000, nil},
		{9, 1001, 2, 3000, nil},
		{9, 3001, -1, -1, nil},
		{7, maxTimeOffset, 2, 3000, nil},
		{6, maxTimeOffset, -1, -1, kerr.UnsupportedVersion},
		{8, earliestLocalOffset, 0, -1, nil},
		{7, earliestLocalOffset, -1, -1, kerr.UnsupportedVersion},
		{9, latestTieredOffset, -1, -1, nil},
		{10, pendingUploadOffset, -1, -1, kerr.UnsupportedVersion},
		{11, pendingUploadOffset, -1, -1, nil},
		{11, -7, -1, -1, kerr.UnsupportedVersion},
	} {
		t.Run(fmt.Sprintf("%d at v%d", tc.asked, tc.version), func(t *testing.T) {
			got := call[*kmsg.ListOffsetsResponse](s.dial(t), listOffsetsRequest(tc.version, "t", tc.asked)).Topics[0].Partitions[0]
			wantCode(t, got.ErrorCode, tc.want)
			wantSame(t, "offset and time", [2]int64{got.Offset, got.Timestamp}, [2]int64{tc.offset, tc.its})
		})
	}
	first := func(req *kmsg.ListOffsetsRequest) kmsg.ListOffsetsResponseTopicPartition {
		return call[*kmsg.ListOffsetsResponse](c, req).Topics[0].Partitions[0]
	}
	wantSame(t, "v0", fmt.Sprint(first(listOffsetsRequest(0, "t", latestOffset)).OldStyleOffsets), "[6]")
	repeated := call[*kmsg.ListOffsetsResponse](c, listOffsetsRequest(9, "t", latestOffset, earliestOffset)).Topics[0].Partitions
	wantSame(t, "answers to a repeated partition", len(repeated), 1)
	wantCode(t, repeated[0].ErrorCode, kerr.InvalidRequest)
	negative := listOffsetsRequest(9, "t", latestOffset)
	negative.Topics[0].Partitions[0].CurrentLeaderEpoch = -2
	wantCode(t, first(negative).ErrorCode, kerr.FencedLeaderEpoch)
	wantCode(t, first(listOffsetsRequest(9, "absent", latestOffset)).ErrorCode, kerr.UnknownTopicOrPartition)
}

func TestOffsetForLeaderEpoch(t *testing.T) {
	s, topic := restartedWithTopic(t)
	epoch := leaderEpoch(t, s, topic)
	s.dial(t).produce("t", batchOf("a", "b"))
	for _, tc := range []struct {
		name                    string
		current, asked, replied int32
		end                     int64
		want                    *kerr.Error
	}{
		{"current", epoch, epoch, epoch, 2, nil},
		{"past", epoch, epoch - 1, epoch - 1, 2, nil},
		{"future", noEpoch, epoch + 1, -1, -1, nil},
		{"none", noEpoch, -1, -1, -1, nil},
		{"client is ahead", epoch + 1, epoch, -1, -1, kerr.UnknownLeaderEpoch},
		{"client is behind", epoch - 1, epoch, -1, -1, kerr.FencedLeaderEpoch},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got := call[*kmsg.OffsetForLeaderEpochResponse](s.dial(t), &kmsg.OffsetForLeaderEpochRequest{Version: 4, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
				Topic: "t", Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: tc.current, LeaderEpoch: tc.asked}},
			}}}).Topics[0].Partitions[0]
			wantCode(t, got.ErrorCode, tc.want)
			wantSame(t, "epoch", got.LeaderEpoch, tc.replied)
			wantSame(t, "end", got.EndOffset, tc.end)
		})
	}
}

func newTopic(name string) kmsg.CreateTopicsRequestTopic {
	return kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: useDefault, ReplicationFactor: useDefault}
}

// partitionsOf is 0 for a topic that does not exist.
func (s *testServer) partitionsOf(t *testing.T, name string) int32 {
	topic, err := s.broker.Topic(t.Context(), name)
	if isGone(err) {
		return 0
	}
	must(t, err)
	return topic.Partitions()
}

func TestCreateTopics(t *testing.T) {
	s := startServer(t)
	s.createTopic(t, "taken", 1)
	type topic = kmsg.CreateTopicsRequestTopic
	node := s.broker.NodeID()
	assign := func(first int32, replicas ...[]int32) func(*topic) {
		return func(t *topic) {
			for i := range replicas {
				t.ReplicaAssignment = append(t.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: first + int32(i), Replicas: replicas[i]})
			}
		}
	}
	config := func(name string, value *string) func(*topic) {
		return func(t *topic) { t.Configs = []kmsg.CreateTopicsRequestTopicConfig{{Name: name, Value: value}} }
	}
	for i, tc := range []struct {
		name       string
		edit       func(*topic)
		partitions int32
		want       *kerr.Error
	}{
		{"defaults", func(*topic) {}, 1, nil},
		{"more replicas than nodes", func(t *topic) { t.NumPartitions, t.ReplicationFactor = 4, 3 }, 4, nil},
		{"assigned", assign(0, []int32{node}, []int32{node}), 2, nil},
		{"taken", func(t *topic) { t.Topic = "taken" }, 0, kerr.TopicAlreadyExists},
		{"illegal name", func(t *topic) { t.Topic = strings.Repeat("é", 10_000) }, 0, kerr.InvalidTopicException},
		{"no partitions", func(t *topic) { t.NumPartitions = 0 }, 0, kerr.InvalidPartitions},
		{"too many partitions", func(t *topic) { t.NumPartitions = broker.MaxPartitions + 1 }, 0, kerr.InvalidPartitions},
		{"no replicas", func(t *topic) { t.ReplicationFactor = 0 }, 0, kerr.InvalidReplicationFactor},
		{"unknown config", config("nope", new("1")), 0, kerr.InvalidConfig},
		{"null config", config("retention.ms", nil), 0, kerr.InvalidConfig},
		{"assigned and counted", func(t *topic) { assign(0, []int32{node})(t); t.NumPartitions = 1 }, 0, kerr.InvalidRequest},
		{"assigned with a gap", assign(1, []int32{node}), 0, kerr.InvalidReplicaAssignment},
		{"assigned to nobody", assign(0, nil), 0, kerr.InvalidReplicaAssignment},
		{"assigned to a stranger", assign(0, []int32{node + 1}), 0, kerr.InvalidReplicaAssignment},
		{"assigned twice", assign(0, []int32{node, node}), 0, kerr.InvalidReplicaAssignment},
	} {
		t.Run(tc.name, func(t *testing.T) {
			name := fmt.Sprint("t", i)
			req := &kmsg.CreateTopicsRequest{Version: 7, Topics: []topic{newTopic(name)}}
			tc.edit(&req.Topics[0])
			for _, req.ValidateOnly = range []bool{true, false} {
				wantSame(t, "partitions before", s.partitionsOf(t, name), 0)
				got := call[*kmsg.CreateTopicsResponse](s.dial(t), req).Topics[0]
				wantCode(t, got.ErrorCode, tc.want)
				wantSame(t, "has a message", got.ErrorMessage != nil && len(*got.ErrorMessage) <= maxErrorMessageBytes, tc.want != nil)
				wantSame(t, "has configs", len(got.Configs) > 0, tc.want == nil)
				wantSame(t, "partitions reported", max(got.NumPartitions, 0), tc.partitions)
			}
			wantSame(t, "partitions", s.partitionsOf(t, name), tc.partitions)
		})
	}
}

func TestCreateManyTopics(t *testing.T) {
	s := startServer(t)
	c := s.dial(t)
	req := &kmsg.CreateTopicsRequest{Version: 4}
	for i := range maxTopicsPerChange + 1 {
		req.Topics = append(req.Topics, newTopic(fmt.Sprint("t", i)))
	}
	wantCode(t, call[*kmsg.CreateTopicsResponse](c, req).Topics[0].ErrorCode, kerr.PolicyViolation)

	req.Topics = append(req.Topics[:200], newTopic("t0"))
	results := call[*kmsg.CreateTopicsResponse](c, req).Topics
	wantSame(t, "results", len(results), 200)
	wantCode(t, results[0].ErrorCode, kerr.InvalidRequest)
	wantSame(t, "topics", len(s.broker.KafkaTopics()), 199)
}

func TestCreatePartitions(t *testing.T) {
	s := startServer(t)
	s.createTopic(t, "t", 2)
	type (
		topic      = kmsg.CreatePartitionsRequestTopic
		assignment = kmsg.CreatePartitionsRequestTopicAssignment
	)
	here, elsewhere := assignment{Replicas: []int32{s.broker.NodeID()}}, assignment{Replicas: []int32{99}}
	for _, tc := range []struct {
		name     string
		topics   []topic
		validate bool
		after    int32
		want     *kerr.Error
	}{
		{"same", []topic{{Topic: "t", Count: 2}}, false, 2, kerr.InvalidPartitions},
		{"fewer", []topic{{Topic: "t", Count: 1}}, false, 2, kerr.InvalidPartitions},
		{"absent", []topic{{Topic: "u", Count: 3}}, false, 2, kerr.UnknownTopicOrPartition},
		{"twice", []topic{{Topic: "t", Count: 3}, {Topic: "t", Count: 4}}, false, 2, kerr.InvalidRequest},
		{"too few assignments", []topic{{Topic: "t", Count: 4, Assignment: []assignment{here}}}, false, 2, kerr.InvalidReplicaAssignment},
		{"unknown broker", []topic{{Topic: "t", Count: 3, Assignment: []assignment{elsewhere}}}, false, 2, kerr.InvalidReplicaAssignment},
		{"validate only", []topic{{Topic: "t", Count: 3}}, true, 2, nil},
		{"more", []topic{{Topic: "t", Count: 3}}, false, 3, nil},
		{"assigned", []topic{{Topic: "t", Count: 4, Assignment: []assignment{here}}}, false, 4, nil},
	} {
		t.Run(tc.name, func(t *testing.T) {
			resp := call[*kmsg.CreatePartitionsResponse](s.dial(t), &kmsg.CreatePartitionsRequest{Version: 3, Topics: tc.topics, ValidateOnly: tc.validate})
			wantCode(t, resp.Topics[0].ErrorCode, tc.want)
			wantSame(t, "partitions", s.partitionsOf(t, "t"), tc.after)
		})
	}
}

func TestDeleteTopics(t *testing.T) {
	type topic = kmsg.DeleteTopicsRequestTopic
	s := startServer(t)
	a, b := s.createTopic(t, "a", 1), s.createTopic(t, "b", 1)
	s.createTopic(t, "c", 1)
	v6 := func(topics ...topic) kmsg.DeleteTopicsRequest {
		return kmsg.DeleteTopicsRequest{Version: 6, Topics: topics}
	}
	for _, tc := range []struct {
		name string
		req  kmsg.DeleteTopicsRequest
		left int
		want *kerr.Error
	}{
		{"neither name nor id", v6(topic{}), 3, kerr.InvalidRequest},
		{"both", v6(topic{Topic: &a.Name, TopicID: a.ID}), 3, kerr.InvalidRequest},
		{"twice", v6(topic{TopicID: a.ID}, topic{TopicID: a.ID}), 3, kerr.InvalidRequest},
		{"by name and by id", v6(topic{Topic: &a.Name}, topic{TopicID: a.ID}), 3, kerr.InvalidRequest},
		{"by id", v6(topic{TopicID: a.ID}), 2, nil},
		{"stale id", v6(topic{TopicID: a.ID}), 2, kerr.UnknownTopicID},
		{"by name", v6(topic{Topic: &b.Name}), 1, nil},
		{"stale name", v6(topic{Topic: &b.Name}), 1, kerr.UnknownTopicOrPartition},
		{"v0", kmsg.DeleteTopicsRequest{TopicNames: []string{"c"}}, 0, nil},
	} {
		t.Run(tc.name, func(t *testing.T) {
			results := call[*kmsg.DeleteTopicsResponse](s.dial(t), &tc.req).Topics
			wantSame(t, "results", len(results), 1)
			wantCode(t, results[0].ErrorCode, tc.want)
			wantSame(t, "topics left", len(s.broker.KafkaTopics()), tc.left)
		})
	}
	s.createTopic(t, "a", 1)
	wantCode(t, s.dial(t).fetch(fetchRequest(a, 0))[0].ErrorCode, kerr.UnknownTopicID)
}

func describeConfigsRequest(kind kmsg.ConfigResourceType, name string, configs ...string) *kmsg.DescribeConfigsRequest {
	return &kmsg.DescribeConfigsRequest{Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name, ConfigNames: configs}}}
}

func TestDescribeConfigsGivesSourcesAndSynonyms(t *testing.T) {
	s := startServer(t, withConfig(Config{MaxRequestBytes: 5000}))
	s.createTopic(t, "t", 1, "cleanup.policy", "compact")
	const topic, node = kmsg.ConfigResourceTypeTopic, kmsg.ConfigResourceTypeBroker
	id := strconv.Itoa(int(s.broker.NodeID()))
	for _, tc := range []struct {
		kind                   kmsg.ConfigResourceType
		resource, config, want string
	}{
		{topic, "t", "cleanup.policy", "compact 1 LIST, cleanup.policy=compact 1, log.cleanup.policy=delete 5"},
		{topic, "t", "retention.ms", "604800000 5 LONG"},
		{topic, "t", "max.message.bytes", "1048588 5 INT, message.max.bytes=1048588 5"},
		{node, id, "message.max.bytes", "1048588 5 INT, message.max.bytes=1048588 5"},
		{node, id, "delete.topic.enable", "true 5 BOOLEAN, delete.topic.enable=true 5"},
		{node, id, "socket.request.max.bytes", "5000 4 INT, socket.request.max.bytes=5000 4, socket.request.max.bytes=104857600 5"},
	} {
		t.Run(tc.config, func(t *testing.T) {
			req := describeConfigsRequest(tc.kind, tc.resource, tc.config, "nope")
			req.IncludeSynonyms, req.IncludeDocumentation = true, true
			entries := call[*kmsg.DescribeConfigsResponse](s.dial(t), req).Resources[0].Configs
			wantSame(t, "entries", len(entries), 1)
			got := fmt.Sprintf("%s %d %v", *entries[0].Value, entries[0].Source, entries[0].ConfigType)
			for _, synonym := range entries[0].ConfigSynonyms {
				got += fmt.Sprintf(", %s=%s %d", synonym.Name, *synonym.Value, synonym.Source)
			}
			wantSame(t, "entry", got, tc.want)
			wantSame(t, "is documented", *entries[0].Documentation != "", true)
		})
	}
}

func TestDescribeConfigsResources(t *testing.T) {
	s := startServer(t)
	s.createTopic(t, "t", 1)
	for _, tc := range []struct {
		kind    kmsg.ConfigResourceType
		name    string
		entries int
		want    *kerr.Error
	}{
		{kmsg.ConfigResourceTypeTopic, "t", 37, nil},
		{kmsg.ConfigResourceTypeTopic, "absent", 0, kerr.UnknownTopicOrPartition},
		{kmsg.ConfigResourceTypeTopic, "a b", 0, kerr.InvalidTopicException},
		{kmsg.ConfigResourceTypeBroker, "", 0, nil},
		{kmsg.ConfigResourceTypeBroker, "99", 0, kerr.InvalidRequest},
		{kmsg.ConfigResourceTypeBrokerLogger, "1", 0, kerr.InvalidRequest},
	} {
		t.Run(tc.kind.String()+" "+tc.name, func(t *testing.T) {
			got := call[*kmsg.DescribeConfigsResponse](s.dial(t), describeConfigsRequest(tc.kind, tc.name)).Resources[0]
			wantCode(t, got.ErrorCode, tc.want)
			wantSame(t, "entries", len(got.Configs), tc.entries)
			wantSame(t, "has what was not asked for", slices.ContainsFunc(got.Configs, func(e configEntry) bool {
				return e.Documentation != nil || len(e.ConfigSynonyms) > 0
			}), false)
		})
	}
}

func TestDescribeConfigsResponseIsBounded(t *testing.T) {
	s := startServer(t)
	s.createTopic(t, "t", 1)
	req := describeConfigsRequest(kmsg.ConfigResourceTypeTopic, "t")
	req.IncludeDocumentation, req.Resources = true, slices.Repeat(req.Resources, 50_000)
	h := &handler{broker: s.broker, log: s.log}
	results := h.describeConfigs(t.Context(), req).(*kmsg.DescribeConfigsResponse).Resources
	wantCode(t, results[10_000].ErrorCode, nil)
	wantCode(t, results[len(results)-1].ErrorCode, kerr.InvalidRequest)
}
