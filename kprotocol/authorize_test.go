package kprotocol

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/broker/brokertest"
	"github.com/picokafka/picokafka/broker/state"
)

// appScope has ops on all that starts with "app.".
func appScope(ops access.Ops) access.Scope {
	return access.Scope{
		Ops: ops, Audiences: access.Kafka,
		Streams: prefixIf(true, "/app."), ConsumerGroups: prefixIf(true, "app."), TransactionalIDs: prefixIf(true, "app."),
	}
}

func (c *client) wantAnswer(req kmsg.Request, want *kerr.Error) kmsg.Response {
	c.t.Helper()
	resp := call[kmsg.Response](c, req)
	wantCode(c.t, firstCode(reflect.ValueOf(resp)), want)
	return resp
}

func TestTopicIsJudgedByItsPathUnderAnyNameOrID(t *testing.T) {
	s := startServer(t, requiringLogin)
	for path, name := range map[string]string{"/secret/x": "app.alias", "/app.x": "elsewhere"} {
		_, _, err := s.broker.CreateStream(t.Context(), broker.StreamSpec{Path: path, KafkaName: name, ContentType: "text/plain"})
		must(t, err)
	}
	c := s.dialAs(t, appScope(access.StreamReads|access.StreamWrites))
	c.produce("elsewhere", batchOf("a"))

	hidden, err := s.broker.Topic(t.Context(), "app.alias")
	must(t, err)
	for _, req := range []kmsg.Request{
		produceRequest("app.alias", batchOf("a")), fetchRequest(hidden, 0), metadataRequest(12, "app.alias"),
		describeConfigsRequest(kmsg.ConfigResourceTypeTopic, "app.alias"),
	} {
		wantSame(t, "the path is told", mentions(c.wantAnswer(req, kerr.TopicAuthorizationFailed), "secret"), false)
	}
	for _, req := range []kmsg.Request{
		&kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{TopicID: hidden.ID}}},
		&kmsg.DeleteTopicsRequest{Version: 6, Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: hidden.ID}}},
	} {
		wantSame(t, "the name is told", mentions(c.wantAnswer(req, kerr.TopicAuthorizationFailed), "alias"), false)
	}
}

func TestRefusalDoesNotTellWhetherATopicExists(t *testing.T) {
	s := startServer(t, requiringLogin)
	c := s.dialAs(t, appScope(access.StreamReads|access.StreamWrites))
	answers := func() (all string) {
		for _, req := range []kmsg.Request{
			produceRequest("theirs", batchOf("a")), metadataRequest(12, "theirs"), listOffsetsRequest(9, "theirs", latestOffset),
			describeConfigsRequest(kmsg.ConfigResourceTypeTopic, "theirs"), deleteRecordsRequest("theirs", 0, 0),
			&kmsg.CreateTopicsRequest{Version: 7, Topics: []kmsg.CreateTopicsRequestTopic{newTopic("theirs")}},
			&kmsg.DeleteTopicsRequest{Version: 6, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: new("theirs")}}},
		} {
			all += fmt.Sprintf("%q\n", c.wantAnswer(req, kerr.TopicAuthorizationFailed).AppendTo(nil))
		}
		return all
	}
	absent := answers()
	s.createTopic(t, "theirs", 1)
	wantSame(t, "answers", answers(), absent)
}

func TestGroupsTopicNeedsAllStreamsAndAllGroups(t *testing.T) {
	s := startServer(t, requiringLogin)
	internal := &broker.Topic{Name: state.GroupTopicName, ID: state.GroupTopicID}
	oneGroup, oneStream := access.Root(), access.Root()
	oneGroup.ConsumerGroups, oneStream.Streams = prefixIf(true, "app."), prefixIf(true, "/__consumer_offsets")
	for _, tc := range []struct {
		scope access.Scope
		want  *kerr.Error
	}{{access.Root(), nil}, {oneGroup, kerr.TopicAuthorizationFailed}, {oneStream, kerr.TopicAuthorizationFailed}} {
		c, byName := s.dialAs(t, tc.scope), fetchRequest(internal, 0)
		byName.Version = 12
		c.wantAnswer(byName, tc.want)
		c.wantAnswer(fetchRequest(internal, 0), tc.want)
		c.wantAnswer(listOffsetsRequest(9, internal.Name, latestOffset), tc.want)
		wantSame(t, "listed", mentions(call[kmsg.Response](c, &kmsg.MetadataRequest{Version: 12}), internal.Name), tc.want == nil)
	}
}

func TestRefusedFetchNeitherWaitsNorTellsOffsets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startServer(t, overPipes, requiringLogin)
		topic, c, start := s.createTopic(t, ourTopic, 1), s.dialAs(t, appScope(access.Append)), time.Now()
		c.produce(ourTopic, batchOf("a"))
		for _, epoch := range []int32{closeSession, openSession} {
			for offset := range int64(3) { // Behind, at the end, and out of range.
				req := waitingFetch(topic, offset)
				req.SessionEpoch = epoch
				p := c.fetch(req)[0]
				wantCode(t, p.ErrorCode, kerr.TopicAuthorizationFailed)
				wantSame(t, "bounds and bytes", fmt.Sprint(p.LogStartOffset, p.LastStableOffset, p.HighWatermark, len(p.RecordBatches)), "-1 -1 -1 0")
			}
		}
		wantSame(t, "wait", time.Since(start), 0)
	})
}

// A retriable code would keep a client trying for ever.
func TestRefusalComesBeforeRouting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := brokertest.NewCluster(t, 2)
		s := startServer(t, overPipes, requiringLogin, func(s *setup) { s.node = cluster.Node(1) })
		topic := s.createTopic(t, ourTopic, 1)
		cluster.Move(topic, 0, 2)
		c := s.dialAs(t, appScope(access.Head))
		c.wantAnswer(produceRequest(ourTopic, batchOf("a")), kerr.TopicAuthorizationFailed)
		c.wantAnswer(fetchRequest(topic, 0), kerr.TopicAuthorizationFailed)
		c.wantAnswer(deleteRecordsRequest(ourTopic, 0), kerr.TopicAuthorizationFailed)
		c.wantAnswer(listOffsetsRequest(9, ourTopic, latestOffset), kerr.NotLeaderForPartition)
	})
}

func TestFetchSessionBelongsToItsToken(t *testing.T) {
	s := startServer(t, requiringLogin)
	topic, token := s.createTopic(t, ourTopic, 1), s.issue(t, "a", appScope(access.Read))
	open := fetchRequest(topic, 0)
	open.SessionEpoch = openSession
	id := call[*kmsg.FetchResponse](s.dialWith(t, token), open).SessionID

	stranger := &sessionClient{client: s.dialAs(t, access.Root()), topic: topic, id: id, epoch: 1}
	stranger.want(stranger.next(nil), "FETCH_SESSION_ID_NOT_FOUND")
	stranger.epoch = closeSession
	stranger.want(stranger.next(nil), "")

	stranger.produce(ourTopic, batchOf("a"))
	owner := &sessionClient{client: s.dialWith(t, token), topic: topic, id: id, epoch: 1}
	owner.want(owner.next(nil), "0:0-1+1")
}

func TestOneRefusedTopicOfSeveral(t *testing.T) {
	e := newEstate(t)
	e.createTopic(t, "theirs", 1)
	c := e.dialAs(t, appScope(access.Append))
	produce := produceRequest("theirs", batchOf("a"))
	produce.Topics = append(produce.Topics, produceRequest(ourTopic, batchOf("a")).Topics...)
	produced := call[*kmsg.ProduceResponse](c, produce)
	wantCode(t, produced.Topics[0].Partitions[0].ErrorCode, kerr.TopicAuthorizationFailed)
	wantSame(t, "offset", produced.Topics[1].Partitions[0].BaseOffset, 1)
	e.dialAs(t, access.Root()).wantEnd("theirs", 0)

	added := call[*kmsg.AddPartitionsToTxnResponse](c, &kmsg.AddPartitionsToTxnRequest{
		TransactionalID: ourTxn, ProducerID: e.producer.ID, ProducerEpoch: e.producer.Epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: "theirs", Partitions: []int32{0}}, {Topic: ourTopic, Partitions: []int32{0}}},
	})
	wantCode(t, added.Topics[0].Partitions[0].ErrorCode, kerr.TopicAuthorizationFailed)
	wantCode(t, added.Topics[1].Partitions[0].ErrorCode, kerr.OperationNotAttempted)
}

func TestAnswersThatListTopicsLeaveHiddenOnesOut(t *testing.T) {
	e := newEstate(t)
	elsewhere := appScope(access.Head | access.ClusterRead)
	elsewhere.Streams = prefixIf(true, "/other")
	seeing, blind := e.dialAs(t, appScope(access.Head|access.ClusterRead)), e.dialAs(t, elsewhere)
	for _, req := range []kmsg.Request{
		&kmsg.DescribeLogDirsRequest{},
		&kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{{Topic: ourTopic, Partitions: []int32{0}}}},
		&kmsg.ListConfigResourcesRequest{Version: 1},
		&kmsg.OffsetFetchRequest{Version: 7, Group: ourGroup},
		&kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{ourTxn}},
	} {
		name, resp := kmsg.NameForKey(req.Key()), seeing.wantAnswer(req, nil)
		wantSame(t, name+" shows the topic", mentions(resp, ourTopic), true)
		wantSame(t, name+" shows the groups' topic", mentions(resp, state.GroupTopicName), false)
		wantSame(t, name+" shows a hidden topic", mentions(blind.wantAnswer(req, nil), ourTopic), false)
	}
}

func operationNames(set int32) string {
	var names []string
	for operation := range kmsg.ACLOperation(31) {
		if set&(1<<operation) != 0 {
			names = append(names, operation.String())
		}
	}
	return strings.Join(names, " ")
}

func TestAuthorizedOperationsAreThoseOfTheToken(t *testing.T) {
	e := newEstate(t)
	for _, tc := range []struct {
		scope                 access.Scope
		topic, group, cluster string
	}{
		{appScope(access.Read), "READ DESCRIBE DESCRIBE_CONFIGS", "READ DESCRIBE", ""},
		{appScope(access.Append | access.Delete), "WRITE DELETE DESCRIBE DESCRIBE_CONFIGS", "READ DELETE DESCRIBE", "IDEMPOTENT_WRITE"},
		{appScope(access.Create | access.ClusterRead), "CREATE ALTER DESCRIBE DESCRIBE_CONFIGS ALTER_CONFIGS", "READ DESCRIBE", "DESCRIBE DESCRIBE_CONFIGS"},
		{
			access.Root(), "READ WRITE CREATE DELETE ALTER DESCRIBE DESCRIBE_CONFIGS ALTER_CONFIGS", "READ DELETE DESCRIBE",
			"CREATE ALTER DESCRIBE DESCRIBE_CONFIGS IDEMPOTENT_WRITE",
		},
	} {
		c, req := e.dialAs(t, tc.scope), metadataRequest(10, ourTopic)
		req.IncludeTopicAuthorizedOperations, req.IncludeClusterAuthorizedOperations = true, true
		metadata := call[*kmsg.MetadataResponse](c, req)
		page := call[*kmsg.DescribeTopicPartitionsResponse](c, &kmsg.DescribeTopicPartitionsRequest{Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: ourTopic}}})
		cluster := call[*kmsg.DescribeClusterResponse](c, &kmsg.DescribeClusterRequest{IncludeClusterAuthorizedOperations: true})
		group := call[*kmsg.DescribeGroupsResponse](c, &kmsg.DescribeGroupsRequest{Version: 5, Groups: []string{ourGroup}, IncludeAuthorizedOperations: true})
		wantSame(t, "on the topic", operationNames(metadata.Topics[0].AuthorizedOperations), tc.topic)
		wantSame(t, "on the topic, in a page", operationNames(page.Topics[0].AuthorizedOperations), tc.topic)
		wantSame(t, "on the group", operationNames(group.Groups[0].AuthorizedOperations), tc.group)
		wantSame(t, "on the cluster", operationNames(cluster.ClusterAuthorizedOperations), tc.cluster)
		wantSame(t, "on the cluster, in Metadata", operationNames(metadata.AuthorizedOperations), tc.cluster)
	}
	req := metadataRequest(10, "theirs")
	req.IncludeTopicAuthorizedOperations = true
	wantSame(t, "on a hidden topic", call[*kmsg.MetadataResponse](e.dialAs(t, appScope(access.Read)), req).Topics[0].AuthorizedOperations, operationsNotAsked)
}

func TestSCRAMUsersAreTheKafkaTokensThatTheClientMayList(t *testing.T) {
	s := startServer(t, requiringLogin)
	lister, forHTTP := appScope(access.ClusterRead|access.ListTokens), access.Root()
	lister.Tokens, forHTTP.Audiences = prefixIf(true, "app/"), access.Pico
	s.issue(t, "app/web", forHTTP)
	s.issue(t, "root", access.Root())
	users := func(c *client, names ...string) (found string) {
		req := &kmsg.DescribeUserSCRAMCredentialsRequest{}
		for _, name := range names {
			req.Users = append(req.Users, kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: name})
		}
		for _, user := range call[*kmsg.DescribeUserSCRAMCredentialsResponse](c, req).Results {
			found += fmt.Sprintf("%s:%d ", user.User, len(user.CredentialInfos))
		}
		return found
	}
	c := s.dialWith(t, s.issue(t, "app/lister", lister))
	wantSame(t, "all", users(c), "app/lister:2 ")
	wantSame(t, "by name", users(c, "app/lister", "app/", "app/web", "root"), "app/lister:2 app/:0 app/web:0 root:0 ")

	open := startServer(t, func(open *setup) { open.node = s.broker }).dial(t)
	wantSame(t, "with no login", users(open)+users(open, "root"), "root:0 ")
}
