package kprotocol

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestACLsAreDisabled(t *testing.T) {
	c := startServer(t).dial(t)
	described := call[*kmsg.DescribeACLsResponse](c, &kmsg.DescribeACLsRequest{Version: 3})
	created := call[*kmsg.CreateACLsResponse](c, &kmsg.CreateACLsRequest{Version: 3, Creations: make([]kmsg.CreateACLsRequestCreation, 2)})
	deleted := call[*kmsg.DeleteACLsResponse](c, &kmsg.DeleteACLsRequest{Version: 3, Filters: make([]kmsg.DeleteACLsRequestFilter, 2)})
	for _, code := range []int16{described.ErrorCode, created.Results[1].ErrorCode, deleted.Results[1].ErrorCode} {
		wantCode(t, code, kerr.SecurityDisabled)
	}
}

func TestQuotaFilters(t *testing.T) {
	c := startServer(t).dial(t)
	type filter = []kmsg.DescribeClientQuotasRequestComponent
	const exact, fallback, all = kmsg.QuotasMatchTypeExact, kmsg.QuotasMatchTypeDefault, kmsg.QuotasMatchTypeAny
	for _, tc := range []struct {
		filter filter
		want   *kerr.Error
	}{
		{nil, nil},
		{filter{{EntityType: "user", MatchType: exact, Match: new("a")}, {EntityType: "client-id", MatchType: fallback}}, nil},
		{filter{{EntityType: "ip", MatchType: all}}, nil},
		{filter{{EntityType: "x", MatchType: all}}, kerr.UnsupportedVersion},
		{filter{{MatchType: all}}, kerr.InvalidRequest},
		{filter{{EntityType: "user", MatchType: exact}}, kerr.InvalidRequest},
		{filter{{EntityType: "user", MatchType: all, Match: new("a")}}, kerr.InvalidRequest},
		{filter{{EntityType: "user", MatchType: 7}}, kerr.InvalidRequest},
		{filter{{EntityType: "user", MatchType: all}, {EntityType: "user", MatchType: all}}, kerr.InvalidRequest},
		{filter{{EntityType: "user", MatchType: all}, {EntityType: "ip", MatchType: all}}, kerr.InvalidRequest},
	} {
		resp := call[*kmsg.DescribeClientQuotasResponse](c, &kmsg.DescribeClientQuotasRequest{Version: 1, Components: tc.filter})
		wantCode(t, resp.ErrorCode, tc.want)
		wantSame(t, "an empty list, which is null on an error", resp.Entries != nil && len(resp.Entries) == 0, tc.want == nil)
	}
}

func TestNoUserHasACredential(t *testing.T) {
	c := startServer(t).dial(t)
	req := &kmsg.DescribeUserSCRAMCredentialsRequest{}
	wantSame(t, "users", len(call[*kmsg.DescribeUserSCRAMCredentialsResponse](c, req).Results), 0)
	req.Users = []kmsg.DescribeUserSCRAMCredentialsRequestUser{{Name: "a"}, {Name: "b"}, {Name: "b"}}
	results := call[*kmsg.DescribeUserSCRAMCredentialsResponse](c, req).Results
	wantSame(t, "results", len(results), 2)
	wantCode(t, results[0].ErrorCode, kerr.ResourceNotFound)
	wantCode(t, results[1].ErrorCode, kerr.DuplicateResource)
}

func (c *client) sizes(topics ...kmsg.DescribeLogDirsRequestTopic) string {
	var sizes []string
	for _, topic := range call[*kmsg.DescribeLogDirsResponse](c, &kmsg.DescribeLogDirsRequest{Version: 5, Topics: topics}).Dirs[0].Topics {
		for _, p := range topic.Partitions {
			if topic.Topic != internalTopic {
				sizes = append(sizes, fmt.Sprintf("%s/%d:%d", topic.Topic, p.Partition, p.Size))
			}
		}
	}
	return strings.Join(sizes, " ")
}

func TestLogDirsCountFlushedAndUnflushedBatches(t *testing.T) {
	raw := batchOfSize(1000)
	s, _ := restartedOnBadBucket(t, raw, nil)
	c := s.dial(t)
	wantSame(t, "all", c.sizes(), fmt.Sprintf("t/0:%d t/1:0", len(raw)))
	c.produce("t", raw, raw)
	type named = kmsg.DescribeLogDirsRequestTopic
	got := c.sizes(named{Topic: "absent", Partitions: []int32{0}}, named{Topic: "t", Partitions: []int32{1, 0, 1, 5}})
	wantSame(t, "named", got, fmt.Sprintf("t/1:%d t/0:%d", len(raw), 2*len(raw)))
}

func TestListConfigResources(t *testing.T) {
	s := startServer(t)
	s.createTopic(t, "t", 1)
	for _, tc := range []struct {
		version int16
		types   []int8
		want    string
	}{
		{0, nil, "0"},
		{1, nil, "0 4:1 2:t 2:__consumer_offsets"},
		{1, []int8{4, 4, 32}, "0 4:1"},
		{1, []int8{2, 3}, "35"},
	} {
		resp := call[*kmsg.ListConfigResourcesResponse](s.dial(t), &kmsg.ListConfigResourcesRequest{Version: tc.version, ResourceTypes: tc.types})
		got := fmt.Sprint(resp.ErrorCode)
		for _, resource := range resp.ConfigResources {
			got += fmt.Sprintf(" %d:%s", resource.Type, resource.Name)
		}
		wantSame(t, "code and resources", got, tc.want)
	}
}
