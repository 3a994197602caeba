package kprotocol

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/brokertest"
)

const internalTopic = "__consumer_offsets"

func TestMetadataEncodingMatchesKmsgAndItsEstimate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startServer(t, overPipes)
		topic := s.createTopic(t, strings.Repeat("t", 200), 130)
		answer := metadataAnswer{
			topics: []*broker.Topic{topic},
			failed: []failedTopic{{topicRef{name: "a", named: true}, 3, topicOperations(nil, ""), 0}, {topicRef{id: [16]byte{1}}, 100, topicOperations(nil, ""), 1}},
			bytes:  describedBytes(topic) + 2*topicFramingBytes + 1,
		}
		synctest.Wait() // Allocations are counted over the whole process.
		for version := int16(0); s.apis[kmsg.Metadata].supports(version); version++ {
			for _, roster := range []roster{newRoster(s.broker), {broker: s.broker}} {
				req := &kmsg.MetadataRequest{Version: version, IncludeTopicAuthorizedOperations: version%2 == 0}
				frame, resp := encodeMetadata(7, req, roster, answer), req.ResponseKind().(*kmsg.MetadataResponse)
				must(t, resp.ReadFrom(frame[len(appendResponseHeader(nil, 7, req.IsFlexible())):]))
				if want := appendResponse(nil, 7, resp); !bytes.Equal(frame, want) {
					t.Fatalf("v%d:\n got %x\nwant %x", version, frame, want)
				}
				wantSame(t, "partitions", len(resp.Topics[1].Partitions), 130)
				wantSame(t, "allocations", testing.AllocsPerRun(20, func() { encodeMetadata(7, req, roster, answer) }), 1)
			}
		}
	})
}

func TestWideMetadataQueuesForMemory(t *testing.T) {
	for name, req := range map[string]kmsg.Request{"by name": metadataRequest(12, "wide"), "all": metadataRequest(12)} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := startServer(t, overPipes, withServer(func(s *Server) { s.memory.metadata = newBudget(2 * allowanceBytes) }))
				s.createTopic(t, "wide", 3000)
				s.createTopic(t, "narrow", 3)
				first, second := s.dial(t), s.dial(t)
				first.send(req)
				synctest.Wait()
				second.send(req)
				second.wantSilence()
				call[kmsg.Response](s.dial(t), metadataRequest(12, "narrow"))
				for _, c := range []*client{first, second} {
					wantSame(t, "partitions", len(receive[*kmsg.MetadataResponse](c).Topics[0].Partitions), 3000)
				}
			})
		})
	}
}

func topicOutcomes(resp *kmsg.MetadataResponse) (outcomes string) {
	for _, topic := range resp.Topics {
		outcomes += fmt.Sprintf("%s:%d ", *topic.Topic, topic.ErrorCode)
	}
	return strings.TrimSpace(outcomes)
}

func TestMetadataResponseIsBounded(t *testing.T) {
	s := startServer(t, withServer(func(s *Server) { s.maxMetadataBytes = 150 * partitionBytes }))
	s.createTopic(t, "a", 100)
	s.createTopic(t, "b", 100)
	s.createTopic(t, "c", 1)
	c := s.dial(t)
	wantSame(t, "by name", topicOutcomes(call[*kmsg.MetadataResponse](c, metadataRequest(12, "b", "a", "c"))), "b:0 a:42 c:0")
	wantSame(t, "all", topicOutcomes(call[*kmsg.MetadataResponse](c, metadataRequest(12))), "a:0")
	wantSame(t, "warned", strings.Contains(s.logs.String(), "cut short"), true)
}

func TestListLimitCountsPartitions(t *testing.T) {
	s := startServer(t, withBroker(brokertest.WithConfig(func(c *broker.Config) { c.Settings.ListLimit = 10 })))
	s.createTopic(t, "t", 4)
	for _, path := range []string{"/a", "/b"} {
		_, _, err := s.broker.CreateStream(t.Context(), broker.StreamSpec{Path: path, Partitions: 6})
		must(t, err)
	}
	wantSame(t, "all", topicOutcomes(call[*kmsg.MetadataResponse](s.dial(t), metadataRequest(12))), "t:0 a:0 __consumer_offsets:0")
}

func TestInternalTopicCanOnlyBeRead(t *testing.T) {
	s := startServer(t)
	c := s.dial(t)
	described := call[*kmsg.MetadataResponse](c, metadataRequest(12, internalTopic)).Topics[0]
	wantSame(t, "internal, and partitions", fmt.Sprint(described.IsInternal, len(described.Partitions)), fmt.Sprint(true, broker.GroupPartitions))
	wantCode(t, c.fetch(fetchRequest(&broker.Topic{ID: described.TopicID}, 0))[0].ErrorCode, nil)

	byID := produceRequest("", batchOf("a"))
	byID.Version, byID.Topics[0].TopicID = 13, described.TopicID
	for name, code := range map[string]int16{
		"produce":       call[*kmsg.ProduceResponse](c, produceRequest(internalTopic, batchOf("a"))).Topics[0].Partitions[0].ErrorCode,
		"produce by id": call[*kmsg.ProduceResponse](c, byID).Topics[0].Partitions[0].ErrorCode,
		"trim":          call[*kmsg.DeleteRecordsResponse](c, deleteRecordsRequest(internalTopic, 0)).Topics[0].Partitions[0].ErrorCode,
		"create":        call[*kmsg.CreateTopicsResponse](c, &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{newTopic(internalTopic)}}).Topics[0].ErrorCode,
		"delete":        call[*kmsg.DeleteTopicsResponse](c, &kmsg.DeleteTopicsRequest{TopicNames: []string{internalTopic}}).Topics[0].ErrorCode,
		"grow": call[*kmsg.CreatePartitionsResponse](c, &kmsg.CreatePartitionsRequest{
			Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: internalTopic, Count: 100}},
		}).Topics[0].ErrorCode,
		"alter": call[*kmsg.AlterConfigsResponse](c, &kmsg.AlterConfigsRequest{
			Resources: []kmsg.AlterConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: internalTopic}},
		}).Resources[0].ErrorCode,
	} {
		wantSame(t, name, code, kerr.InvalidTopicException.Code)
	}
	c.wantEnd(internalTopic, 0)
}

func TestDescribeTopicPartitionsPages(t *testing.T) {
	s := startServer(t)
	s.createTopic(t, "c", 2)
	s.createTopic(t, "a", 2)
	s.createTopic(t, "wide", maxPagePartitions+1)
	type cursor = kmsg.DescribeTopicPartitionsRequestCursor
	for _, tc := range []struct {
		names  string
		limit  int32
		cursor *cursor
		want   string
	}{
		{"c a a b !", 4, nil, "!:17 a:0-1 b:3 c:0-1"},
		{"c a b", 3, nil, "a:0-1 b:3 c:0-0 then c/1"},
		{"c a b", 2, nil, "a:0-1 then b/0"},
		{"c a b", -1, nil, "a:0-0 then a/1"},
		{"c a", 9, &cursor{Topic: "a", Partition: 1}, "a:1-1 c:0-1"},
		{"c a", 9, &cursor{Topic: "a", Partition: 9}, "a:0 c:0-1"},
		{"c a", 9, &cursor{Topic: "b"}, "c:42 a:42"},
		{"a", 9, &cursor{Topic: "a", Partition: -1}, "a:42"},
		{"", 3, &cursor{Topic: "b", Partition: 1}, "c:0-1 wide:0-0 then wide/1"},
		{"", 1, nil, "__consumer_offsets:0-0 then __consumer_offsets/1"},
		{"wide", 1 << 30, nil, "wide:0-1999 then wide/2000"},
	} {
		req := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: tc.limit, Cursor: tc.cursor}
		for name := range strings.FieldsSeq(tc.names) {
			req.Topics = append(req.Topics, kmsg.DescribeTopicPartitionsRequestTopic{Topic: name})
		}
		resp := call[*kmsg.DescribeTopicPartitionsResponse](s.dial(t), req)
		var got []string
		for _, topic := range resp.Topics {
			if p := topic.Partitions; len(p) > 0 {
				got = append(got, fmt.Sprintf("%s:%d-%d", *topic.Topic, p[0].Partition, p[len(p)-1].Partition))
			} else {
				got = append(got, fmt.Sprintf("%s:%d", *topic.Topic, topic.ErrorCode))
			}
		}
		if next := resp.NextCursor; next != nil {
			got = append(got, fmt.Sprintf("then %s/%d", next.Topic, next.Partition))
		}
		wantSame(t, "page", strings.Join(got, " "), tc.want)
	}
}
