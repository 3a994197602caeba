package kprotocol

import (
	"bytes"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/groups"
)

const (
	ourTopic = "app.topic"
	ourGroup = "app.group"
	ourTxn   = "app.txn"
)

// estate is a topic with a record, a group with an offset, and a transaction that holds both.
type estate struct {
	*testServer
	topic    *broker.Topic
	producer state.Producer
}

func newEstate(t *testing.T) estate {
	s := startServer(t, overPipes, requiringLogin)
	e := estate{testServer: s, topic: s.createTopic(t, ourTopic, 1)}
	s.dialAs(t, access.Root()).produce(ourTopic, batchOf("a"))
	offset := groups.OffsetCommit{TopicPartition: groups.TopicPartition{Topic: ourTopic}}
	must(t, s.groups.Commit(t.Context(), ourGroup, groups.CommitRequest{Caller: groups.Caller{Generation: -1}, Offsets: []groups.OffsetCommit{offset}})[0])
	var err error
	e.producer, err = s.broker.InitTxn(t.Context(), broker.TxnProducer{TransactionalID: ourTxn, ID: -1, Epoch: -1}, patience)
	must(t, err)
	partition, err := s.broker.Partition(e.topic, 0)
	must(t, err)
	from := broker.TxnProducer{TransactionalID: ourTxn, ID: e.producer.ID, Epoch: e.producer.Epoch}
	must(t, s.broker.AddToTxn(t.Context(), from, partition, s.broker.GroupPartition(groups.PartitionOf(ourGroup))))
	return e
}

// needs is the least scope for a request.
type needs struct {
	topic      access.Ops // On the topic. Head stands for any.
	cluster    access.Ops // On nothing in particular.
	group, txn bool
	change     bool // Deleting from the group.
}

func prefixIf(wanted bool, prefix string) access.Matchers {
	if !wanted {
		return nil
	}
	return access.Matchers{{Text: prefix, Prefix: true}}
}

func (n needs) least() access.Scope {
	scope := access.Scope{
		Ops: n.topic | n.cluster | access.ListTokens, Audiences: access.Kafka, // A scope must have some operation.
		Streams: prefixIf(n.topic != 0, "/app."), ConsumerGroups: prefixIf(n.group, "app."), TransactionalIDs: prefixIf(n.txn, "app."),
	}
	if n.change {
		scope.Ops |= access.Delete
	}
	return scope
}

type narrowScope struct {
	lacks string
	scope access.Scope
	want  *kerr.Error
}

// narrower returns the root scope without each one thing that is needed.
func (n needs) narrower() (scopes []narrowScope) {
	add := func(needed bool, lacks string, want *kerr.Error, narrow func(*access.Scope)) {
		scope := access.Root()
		scope.Groups, scope.Ops = 0, scope.Groups
		if narrow(&scope); needed {
			scopes = append(scopes, narrowScope{lacks, scope, want})
		}
	}
	add(n.topic != 0, "the stream", kerr.TopicAuthorizationFailed, func(s *access.Scope) { s.Streams = prefixIf(true, "/other") })
	add(n.topic == access.Head, "any stream right", kerr.TopicAuthorizationFailed, func(s *access.Scope) { s.Ops &^= access.StreamReads | access.StreamWrites })
	add(n.topic&^access.Head != 0, n.topic.String(), kerr.TopicAuthorizationFailed, func(s *access.Scope) { s.Ops &^= n.topic })
	add(n.cluster != 0, n.cluster.String(), kerr.ClusterAuthorizationFailed, func(s *access.Scope) { s.Ops &^= n.cluster })
	add(n.group, "the group", kerr.GroupAuthorizationFailed, func(s *access.Scope) { s.ConsumerGroups = prefixIf(true, "other") })
	add(n.change, "delete", kerr.GroupAuthorizationFailed, func(s *access.Scope) { s.Ops &^= access.Delete })
	add(n.txn, "the transactional id", kerr.TransactionalIDAuthorizationFailed, func(s *access.Scope) { s.TransactionalIDs = prefixIf(true, "other") })
	return scopes
}

// rightsRow is one request. It gives topics by name and by id, so as to serve every version.
type rightsRow struct {
	needs
	req kmsg.Request
	// allowed is the answer to a token that has the rights.
	allowed *kerr.Error
	// lists, if set, is in that answer, and is left out of a narrow token's with no error.
	lists string
	// since is the first version that can carry the request and its refusal.
	since int16
}

func (e estate) topicRights() []rightsRow {
	anyRight, name := needs{topic: access.Head}, new(ourTopic)
	produce := produceRequest(ourTopic, batchOf("b"))
	produce.Topics[0].TopicID = e.topic.ID
	return []rightsRow{
		{needs: needs{topic: access.Append}, req: produce},
		{needs: needs{topic: access.Read}, req: waitingFetch(e.topic, 0)},
		{needs: anyRight, req: listOffsetsRequest(0, ourTopic, latestOffset)},
		{needs: anyRight, req: metadataRequest(0, ourTopic)},
		{needs: anyRight, req: &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: e.topic.ID}}}, since: 12},
		{needs: anyRight, req: &kmsg.MetadataRequest{}, lists: ourTopic},
		{needs: needs{topic: access.Create}, req: &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: new("app.new")}}, AllowAutoTopicCreation: true}},
		{needs: anyRight, req: &kmsg.DescribeTopicPartitionsRequest{Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: ourTopic}}}},
		{needs: anyRight, req: &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 1000}, lists: ourTopic},
		{needs: anyRight, req: &kmsg.OffsetForLeaderEpochRequest{Topics: []kmsg.OffsetForLeaderEpochRequestTopic{
			{Topic: ourTopic, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: noEpoch}}},
		}}},
		{needs: anyRight, req: describeConfigsRequest(kmsg.ConfigResourceTypeTopic, ourTopic)},
		{needs: needs{topic: access.Create}, req: &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{newTopic("app.new")}}},
		{needs: needs{topic: access.Create}, req: &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: ourTopic, Count: 2}}}},
		{needs: needs{topic: access.Create}, req: &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: ourTopic}}}},
		{needs: needs{topic: access.Create}, req: &kmsg.IncrementalAlterConfigsRequest{Resources: []resourceToAlter{onTopic(ourTopic, set("flush.ms", "1"))}}},
		{needs: needs{topic: access.Trim}, req: deleteRecordsRequest(ourTopic, -1)},
		{needs: needs{topic: access.Delete}, req: &kmsg.DeleteTopicsRequest{TopicNames: []string{ourTopic}, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: name}}}},
		{needs: needs{topic: access.Delete}, req: &kmsg.DeleteTopicsRequest{Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: e.topic.ID}}}, since: 6},
	}
}

func (e estate) clusterRights() []rightsRow {
	reads := needs{cluster: access.ClusterRead}
	return []rightsRow{
		{req: apiVersionsRequest(0)},
		{req: kmsg.NewPtrDescribeClusterRequest()},
		{req: &kmsg.SASLHandshakeRequest{Mechanism: mechanismPlain}, allowed: kerr.IllegalSaslState},
		{req: &kmsg.SASLAuthenticateRequest{}, allowed: kerr.IllegalSaslState},
		{needs: reads, req: describeConfigsRequest(kmsg.ConfigResourceTypeBroker, "1")},
		{needs: reads, req: &kmsg.DescribeLogDirsRequest{}, since: 3},
		{needs: reads, req: &kmsg.ListConfigResourcesRequest{}},
		{needs: reads, req: &kmsg.ListPartitionReassignmentsRequest{}},
		{needs: reads, req: &kmsg.DescribeClientQuotasRequest{}},
		{needs: reads, req: &kmsg.DescribeUserSCRAMCredentialsRequest{}},
		{needs: reads, req: &kmsg.DescribeACLsRequest{}, allowed: kerr.SecurityDisabled},
		{needs: reads, req: &kmsg.CreateACLsRequest{Creations: make([]kmsg.CreateACLsRequestCreation, 1)}, allowed: kerr.SecurityDisabled},
		{needs: reads, req: &kmsg.DeleteACLsRequest{Filters: make([]kmsg.DeleteACLsRequestFilter, 1)}, allowed: kerr.SecurityDisabled},
	}
}

func (e estate) groupRights() []rightsRow {
	uses, first := needs{group: true}, []int32{0}
	heartbeat := &kmsg.ConsumerGroupHeartbeatRequest{Group: ourGroup, MemberID: "m", SubscribedTopicNames: []string{ourTopic}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{}}
	return []rightsRow{
		{needs: uses, req: &kmsg.FindCoordinatorRequest{CoordinatorKey: ourGroup, CoordinatorKeys: []string{ourGroup}}},
		{needs: uses, req: classicJoin(ourGroup), allowed: kerr.MemberIDRequired},
		{needs: uses, req: &kmsg.SyncGroupRequest{Group: ourGroup, ProtocolType: new("t"), Protocol: new("p")}, allowed: kerr.UnknownMemberID},
		{needs: uses, req: &kmsg.HeartbeatRequest{Group: ourGroup}, allowed: kerr.UnknownMemberID},
		{needs: uses, req: &kmsg.LeaveGroupRequest{Group: ourGroup, Members: []kmsg.LeaveGroupRequestMember{{MemberID: "m"}}}, allowed: kerr.UnknownMemberID},
		{needs: needs{group: true, topic: access.Head}, req: heartbeat},
		{needs: uses, req: &kmsg.DescribeGroupsRequest{Groups: []string{ourGroup}}},
		{needs: uses, req: &kmsg.ConsumerGroupDescribeRequest{Groups: []string{ourGroup}}, allowed: kerr.GroupIDNotFound},
		{needs: uses, req: &kmsg.ListGroupsRequest{}, lists: ourGroup},
		{needs: needs{group: true, topic: access.Read}, req: &kmsg.OffsetCommitRequest{Group: ourGroup, Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
			{Topic: ourTopic, TopicID: e.topic.ID, Partitions: make([]kmsg.OffsetCommitRequestTopicPartition, 1)},
		}}},
		{needs: needs{group: true, topic: access.Head}, req: &kmsg.OffsetFetchRequest{
			Group: ourGroup, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: ourTopic, Partitions: first}},
			Groups: []kmsg.OffsetFetchRequestGroup{{Group: ourGroup, Topics: []kmsg.OffsetFetchRequestGroupTopic{{Topic: ourTopic, TopicID: e.topic.ID, Partitions: first}}}},
		}},
		{needs: needs{group: true, change: true}, req: &kmsg.DeleteGroupsRequest{Groups: []string{ourGroup}}},
		{needs: needs{group: true, change: true, topic: access.Read}, req: &kmsg.OffsetDeleteRequest{Group: ourGroup, Topics: []kmsg.OffsetDeleteRequestTopic{
			{Topic: ourTopic, Partitions: make([]kmsg.OffsetDeleteRequestTopicPartition, 1)},
		}}},
	}
}

func (e estate) txnRights() []rightsRow {
	uses, first, id, epoch := needs{txn: true}, []int32{0}, e.producer.ID, e.producer.Epoch
	produce := produceRequest(ourTopic, edited(batchOf("b"), func(b *kmsg.RecordBatch) {
		b.Attributes, b.ProducerID, b.ProducerEpoch, b.FirstSequence = b.Attributes|0x10, id, epoch, 0
	}))
	produce.TransactionID, produce.Topics[0].TopicID = new(ourTxn), e.topic.ID
	return []rightsRow{
		{needs: uses, req: &kmsg.FindCoordinatorRequest{CoordinatorType: transactionKey, CoordinatorKey: ourTxn, CoordinatorKeys: []string{ourTxn}}, since: 1},
		{needs: needs{cluster: access.Append}, req: kmsg.NewPtrInitProducerIDRequest()},
		{needs: uses, req: &kmsg.InitProducerIDRequest{TransactionalID: new("app.new"), TransactionTimeoutMillis: 1000, ProducerID: -1, ProducerEpoch: -1}},
		{needs: needs{txn: true, topic: access.Append}, req: produce, since: 3},
		{needs: needs{txn: true, topic: access.Append}, req: &kmsg.AddPartitionsToTxnRequest{
			TransactionalID: ourTxn, ProducerID: id, ProducerEpoch: epoch, Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: ourTopic, Partitions: first}},
		}},
		{needs: needs{txn: true, group: true}, req: &kmsg.AddOffsetsToTxnRequest{TransactionalID: ourTxn, ProducerID: id, ProducerEpoch: epoch, Group: ourGroup}},
		{needs: needs{txn: true, group: true, topic: access.Read}, req: &kmsg.TxnOffsetCommitRequest{
			TransactionalID: ourTxn, ProducerID: id, ProducerEpoch: epoch, Group: ourGroup, Generation: -1,
			Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: ourTopic, TopicID: e.topic.ID, Partitions: make([]kmsg.TxnOffsetCommitRequestTopicPartition, 1)}},
		}},
		{needs: uses, req: &kmsg.EndTxnRequest{TransactionalID: ourTxn, ProducerID: id, ProducerEpoch: epoch, Commit: true}},
		{needs: needs{cluster: access.UpdateNodeSlots, topic: access.Head}, req: &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{
			{ProducerID: id, ProducerEpoch: epoch, Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: ourTopic, Partitions: first}}},
		}}},
		{needs: needs{topic: access.Read}, req: &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: ourTopic, Partitions: first}}}},
		{needs: uses, req: &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{ourTxn}}},
		{needs: uses, req: kmsg.NewPtrListTransactionsRequest(), lists: ourTxn},
	}
}

func (e estate) rights() []rightsRow {
	return slices.Concat(e.topicRights(), e.clusterRights(), e.groupRights(), e.txnRights())
}

// firstCode returns the first error code in a response, at any depth.
func firstCode(v reflect.Value) (code int16) {
	switch v = reflect.Indirect(v); v.Kind() {
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.Name == "ErrorCode" && value.Int() != 0 {
				return int16(value.Int())
			} else if code = firstCode(value); code != 0 {
				return code
			}
		}
	case reflect.Slice:
		for i := 0; i < v.Len() && code == 0; i++ {
			code = firstCode(v.Index(i))
		}
	}
	return code
}

func mentions(resp kmsg.Response, text string) bool {
	return bytes.Contains(resp.AppendTo(nil), []byte(text))
}

func TestEveryAPIAgainstEveryKindOfToken(t *testing.T) {
	untested := newAPITable()
	for i, row := range newEstate(t).rights() {
		key := kmsg.Key(row.req.Key())
		delete(untested, key)
		t.Run(key.Name(), func(t *testing.T) {
			e := newEstate(t)
			row, api := e.rights()[i], e.apis[key]
			row.req.SetVersion(api.maxVersion)
			before := e.broker.AppliedIndex()
			e.wantShutOut(t, row)
			tokens := uint64(2)
			for _, narrow := range row.narrower() {
				tokens++
				t.Run("without "+narrow.lacks, func(t *testing.T) { row.wantRefused(t, e.dialAs(t, narrow.scope), api, narrow.want) })
			}
			wantSame(t, "changes of metadata, which are the tokens alone", e.broker.AppliedIndex()-before, tokens)

			resp := call[kmsg.Response](e.dialAs(t, row.least()), row.req)
			wantCode(t, firstCode(reflect.ValueOf(resp)), row.allowed)
			wantSame(t, "listed", mentions(resp, row.lists), true)
		})
	}
	for _, key := range slices.Sorted(maps.Keys(untested)) {
		t.Errorf("%s has no row", key.Name())
	}
}

// wantShutOut sends the request with no login, and right behind one that must fail.
func (e estate) wantShutOut(t *testing.T, row rightsRow) {
	forHTTP := access.Root()
	forHTTP.Audiences &^= access.Kafka
	forged, _ := access.NewCredential(e.issue(t, "real", access.Root()).ID)
	for _, token := range []access.Credential{forged, e.issue(t, "web", forHTTP)} {
		c := e.dial(t)
		message := fmt.Appendf(nil, "\x00%s\x00%s", token.ID, token.Wire())
		c.send(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: mechanismPlain}, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: message}, row.req)
		receive[kmsg.Response](c)
		wantCode(t, receive[*kmsg.SASLAuthenticateResponse](c).ErrorCode, kerr.SaslAuthenticationFailed)
		c.wantClosed()
	}
	c := e.dial(t)
	c.send(row.req)
	if key := kmsg.Key(row.req.Key()); key == kmsg.ApiVersions || key == kmsg.SASLHandshake {
		wantCode(t, firstCode(reflect.ValueOf(receive[kmsg.Response](c))), nil)
		c.send(kmsg.NewPtrDescribeClusterRequest())
	}
	c.wantClosed()
}

// wantRefused tries every version, and leaves the request at the newest.
func (row rightsRow) wantRefused(t *testing.T, c *client, api *api, want *kerr.Error) {
	for version := max(api.minVersion, row.since); version <= api.maxVersion; version++ {
		row.req.SetVersion(version)
		resp := call[kmsg.Response](c, row.req)
		if row.lists != "" {
			want = nil
			wantSame(t, fmt.Sprint("listed at v", version), mentions(resp, row.lists), false)
		}
		if got := kerr.TypedErrorForCode(firstCode(reflect.ValueOf(resp))); got != want {
			t.Errorf("v%d: got %v, want %v", version, got, want)
		}
	}
}
