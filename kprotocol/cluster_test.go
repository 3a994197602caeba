package kprotocol

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/brokertest"
	"github.com/picokafka/picokafka/storage/metalog/metalogtest"
)

// twoNodes serves Kafka on both nodes of a cluster. Its topic "t" has one
// partition, which has moved at least once and is on node 1.
type twoNodes struct {
	*brokertest.Cluster
	t       *testing.T
	servers map[int32]*testServer
	topic   *broker.Topic
	epoch   int32
}

func onTwoNodes(t *testing.T, test func(*twoNodes)) {
	synctest.Test(t, func(t *testing.T) {
		s := &twoNodes{Cluster: brokertest.NewCluster(t, 2), t: t, servers: map[int32]*testServer{}}
		for _, id := range []int32{1, 2} {
			s.servers[id] = startServer(t, overPipes, func(chosen *setup) { chosen.node = s.Node(id) })
		}
		s.topic = s.servers[1].createTopic(t, "t", 1)
		s.Move(s.topic, 0, 2)
		s.Move(s.topic, 0, 1)
		s.epoch = leaderEpoch(t, s.servers[1], s.topic)
		test(s)
	})
}

func (s *twoNodes) dial(node int32) *client { return s.servers[node].dial(s.t) }

// lose makes a node's link to the database lose the requests of one method.
func (s *twoNodes) lose(node int32, lost string) {
	s.Link(node).SetPlan(func(method string) metalogtest.Fault {
		if method == lost {
			return metalogtest.LoseRequest
		}
		return metalogtest.None
	})
}

// moveUnannounced gives node 2 the partition without its knowing.
func (s *twoNodes) moveUnannounced() {
	s.lose(2, "Notify")
	partition, err := s.Node(1).Partition(s.topic, 0)
	must(s.t, err)
	must(s.t, partition.Transfer(s.t.Context(), 2))
	synctest.Wait()
	wantSame(s.t, "epoch at the source", leaderEpoch(s.t, s.servers[1], s.topic), s.epoch+1)
	wantSame(s.t, "epoch at the target", leaderEpoch(s.t, s.servers[2], s.topic), s.epoch)
}

// routes tells a Metadata response's brokers and its first partition.
func (c *client) routes() string {
	resp := call[*kmsg.MetadataResponse](c, metadataRequest(13, "t"))
	var ports []int32
	for _, node := range resp.Brokers {
		ports = append(ports, node.Port)
	}
	p := resp.Topics[0].Partitions[0]
	return fmt.Sprintf("%v controller %d: error %d leader %d epoch %d %v %v %v", ports, resp.ControllerID, p.ErrorCode, p.Leader, p.LeaderEpoch, p.Replicas, p.ISR, p.OfflineReplicas)
}

func TestMetadataFollowsMovesAndFailover(t *testing.T) {
	onTwoNodes(t, func(s *twoNodes) {
		t, c := s.t, s.dial(1)
		wantSame(t, "at first", s.dial(2).routes(), fmt.Sprintf("[9092 9093] controller 2: error 0 leader 1 epoch %d [1] [1] []", s.epoch))
		s.Move(s.topic, 0, 2)
		wantSame(t, "moved", c.routes(), fmt.Sprintf("[9092 9093] controller 1: error 0 leader 2 epoch %d [2] [2] []", s.epoch+1))

		// Node 1 sees the silence, but cannot yet take over.
		s.lose(1, "Append")
		s.Kill(2)
		s.Await("the silence", func() bool { return len(s.Node(1).Nodes()) == 1 })
		wantSame(t, "owner silent", c.routes(), fmt.Sprintf("[9092] controller 1: error 5 leader -1 epoch %d [2] [] [2]", s.epoch+1))
		wantSame(t, "nodes described", len(call[*kmsg.DescribeClusterResponse](c, &kmsg.DescribeClusterRequest{}).Brokers), 1)
		wantSame(t, "hint of a silent owner", c.produceHint(produceRequest("t", batchOf("a"))), "6 -1/-1 []")

		s.Link(1).SetPlan(nil)
		s.Await("the takeover", func() bool { return leaderEpoch(t, s.servers[1], s.topic) > s.epoch+1 })
		wantSame(t, "taken over", c.routes(), fmt.Sprintf("[9092] controller 1: error 0 leader 1 epoch %d [1] [1] []", s.epoch+2))
	})
}

func (c *client) produceHint(req *kmsg.ProduceRequest) string {
	resp := call[*kmsg.ProduceResponse](c, req)
	var ports []int32
	for _, node := range resp.Brokers {
		ports = append(ports, node.Port)
	}
	p := resp.Topics[0].Partitions[0]
	return fmt.Sprintf("%d %d/%d %v", p.ErrorCode, p.CurrentLeader.LeaderID, p.CurrentLeader.LeaderEpoch, ports)
}

func (c *client) fetchedHint() string {
	resp := receive[*kmsg.FetchResponse](c)
	var ports []int32
	for _, node := range resp.Brokers {
		ports = append(ports, node.Port)
	}
	p := resp.Topics[0].Partitions[0]
	return fmt.Sprintf("%d %d/%d %v", p.ErrorCode, p.CurrentLeader.LeaderID, p.CurrentLeader.LeaderEpoch, ports)
}

func TestErrorsCarryTheLeader(t *testing.T) {
	onTwoNodes(t, func(s *twoNodes) {
		t, hint := s.t, fmt.Sprintf("1/%d [9092]", s.epoch)
		for version, want := range map[int16]string{9: "6 -1/-1 []", 10: "6 " + hint, 13: "6 " + hint} {
			req := produceRequest("t", batchOf("a"))
			req.Version, req.Topics[0].TopicID = version, s.topic.ID
			req.Topics = append(req.Topics, req.Topics[0])
			wantSame(t, fmt.Sprint("Produce v", version), s.dial(2).produceHint(req), want)
		}
		for _, tc := range []struct {
			node, epoch int32
			version     int16
			want        string
		}{
			{2, s.epoch, 15, "6 -1/-1 []"},
			{2, s.epoch, 16, "6 " + hint},
			{2, s.epoch - 1, 18, "6 " + hint},
			{1, s.epoch - 1, 18, "74 " + hint},
			{1, s.epoch + 1, 18, "75 -1/-1 []"},
		} {
			req, c := waitingFetch(s.topic, 0), s.dial(tc.node)
			req.Version, req.Topics[0].Partitions[0].CurrentLeaderEpoch = tc.version, tc.epoch
			c.send(req)
			wantSame(t, fmt.Sprintf("%+v", tc), c.fetchedHint(), tc.want)
		}
	})
}

func epochRequest(current, asked int32) *kmsg.OffsetForLeaderEpochRequest {
	return &kmsg.OffsetForLeaderEpochRequest{Version: 4, ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
		Topic: "t", Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: current, LeaderEpoch: asked}},
	}}}
}

// partitionCalls ask about one partition, at a leader epoch where the API has one.
var partitionCalls = map[string]func(c *client, topic *broker.Topic, index, epoch int32) int16{
	"Produce": func(c *client, _ *broker.Topic, index, _ int32) int16 {
		req := produceRequest("t", batchOf("a"))
		req.Topics[0].Partitions[0].Partition = index
		c.send(req)
		return c.produced().ErrorCode
	},
	"Fetch": func(c *client, topic *broker.Topic, index, epoch int32) int16 {
		req := fetchRequest(topic, 0)
		req.Topics[0].Partitions[0].Partition, req.Topics[0].Partitions[0].CurrentLeaderEpoch = index, epoch
		return c.fetch(req)[0].ErrorCode
	},
	"ListOffsets": func(c *client, _ *broker.Topic, index, epoch int32) int16 {
		req := listOffsetsRequest(11, "t", latestOffset)
		req.Topics[0].Partitions[0].Partition, req.Topics[0].Partitions[0].CurrentLeaderEpoch = index, epoch
		return call[*kmsg.ListOffsetsResponse](c, req).Topics[0].Partitions[0].ErrorCode
	},
	"OffsetForLeaderEpoch": func(c *client, _ *broker.Topic, index, epoch int32) int16 {
		req := epochRequest(epoch, 0)
		req.Topics[0].Partitions[0].Partition = index
		return call[*kmsg.OffsetForLeaderEpochResponse](c, req).Topics[0].Partitions[0].ErrorCode
	},
	"DeleteRecords": func(c *client, _ *broker.Topic, index, _ int32) int16 {
		req := deleteRecordsRequest("t", 0)
		req.Topics[0].Partitions[0].Partition = index
		return call[*kmsg.DeleteRecordsResponse](c, req).Topics[0].Partitions[0].ErrorCode
	},
}

func TestLaggingNodeCatchesUpBeforeItRefuses(t *testing.T) {
	for name, ask := range partitionCalls {
		t.Run(name, func(t *testing.T) {
			onTwoNodes(t, func(s *twoNodes) {
				t, c := s.t, s.dial(2)
				wantCode(t, ask(c, s.topic, 0, s.epoch), kerr.NotLeaderForPartition)
				s.moveUnannounced()
				wantCode(t, ask(c, s.topic, 0, s.epoch+1), nil)

				must(t, s.Node(1).GrowTopic(t.Context(), s.topic, 2, false))
				if code := ask(c, s.topic, 1, noEpoch); code != 0 {
					wantCode(t, code, kerr.NotLeaderForPartition)
				}
				wantCode(t, ask(c, s.topic, 2, noEpoch), kerr.UnknownTopicOrPartition)
			})
		})
	}
}

func TestUnknownEpochIsSaidOnlyAfterCatchingUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, database := newDistantDB()
		s := startServer(t, overPipes, database)
		req := fetchRequest(s.createTopic(t, "t", 2), 0, 0)
		for i := range req.Topics[0].Partitions {
			req.Topics[0].Partitions[i].CurrentLeaderEpoch = 9
		}
		synctest.Wait()
		before := db.catchUps.Load()
		wantCode(t, s.dial(t).fetch(req)[1].ErrorCode, kerr.UnknownLeaderEpoch)
		wantSame(t, "catch-ups", db.catchUps.Load()-before, 1)
	})
}

func TestAdminRequestsSeeWhatAnotherNodeChanged(t *testing.T) {
	for name, sees := range map[string]func(*client) bool{
		"Metadata of all topics": func(c *client) bool {
			return len(call[*kmsg.MetadataResponse](c, metadataRequest(13)).Topics[0].Partitions) == 2
		},
		"DescribeTopicPartitions": func(c *client) bool {
			req := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 9, Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: "t"}}}
			return len(call[*kmsg.DescribeTopicPartitionsResponse](c, req).Topics[0].Partitions) == 2
		},
		"DescribeConfigs": func(c *client) bool {
			req := describeConfigsRequest(kmsg.ConfigResourceTypeTopic, "t")
			req.Resources[0].ConfigNames = []string{"retention.ms"}
			return *call[*kmsg.DescribeConfigsResponse](c, req).Resources[0].Configs[0].Value == "5"
		},
	} {
		t.Run(name, func(t *testing.T) {
			onTwoNodes(t, func(s *twoNodes) {
				s.lose(2, "Notify")
				must(s.t, s.Node(1).GrowTopic(s.t.Context(), s.topic, 2, false))
				call[kmsg.Response](s.dial(1), &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{{
					ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "t",
					Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: "retention.ms", Value: new("5")}},
				}}})
				wantSame(s.t, "sees the change", sees(s.dial(2)), true)
			})
		})
	}
}

func TestChangesByNameReachATopicThatAnotherNodeRecreated(t *testing.T) {
	for name, change := range map[string]func(*client) int16{
		"DeleteTopics": func(c *client) int16 {
			return call[*kmsg.DeleteTopicsResponse](c, &kmsg.DeleteTopicsRequest{TopicNames: []string{"t"}}).Topics[0].ErrorCode
		},
		"CreatePartitions": func(c *client) int16 {
			req := &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: "t", Count: 2}}}
			return call[*kmsg.CreatePartitionsResponse](c, req).Topics[0].ErrorCode
		},
		"AlterConfigs": func(c *client) int16 {
			req := &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "t"}}}
			return call[*kmsg.AlterConfigsResponse](c, req).Resources[0].ErrorCode
		},
	} {
		t.Run(name, func(t *testing.T) {
			onTwoNodes(t, func(s *twoNodes) {
				s.lose(2, "Notify")
				must(s.t, s.Node(1).DeleteTopic(s.t.Context(), s.topic))
				s.servers[1].createTopic(s.t, "t", 1)
				wantCode(s.t, change(s.dial(2)), nil)
			})
		})
	}
}

func TestWaitingFetchReturnsWhenItsPartitionLeaves(t *testing.T) {
	onTwoNodes(t, func(s *twoNodes) {
		t, start, whole := s.t, time.Now(), s.dial(1)
		session, _ := s.servers[1].openSession(t, s.topic, 1)
		whole.send(waitingFetch(s.topic, 0))
		session.sendWaiting(nil)
		whole.wantSilence()
		s.Move(s.topic, 0, 2)
		for _, c := range []*client{whole, session.client} {
			wantSame(t, "answer", c.fetchedHint(), fmt.Sprintf("6 2/%d [9093]", s.epoch+1))
		}
		wantSame(t, "waited", time.Since(start) > time.Second, false)

		s.Move(s.topic, 0, 1)
		session.produceTo("t", 0)
		session.want(session.next(nil), "0:0-1+1")
	})
}

func TestPastEpochEndsAtTheDurableEndAfterAMove(t *testing.T) {
	onTwoNodes(t, func(s *twoNodes) {
		s.dial(1).produce("t", batchOf("a"))
		s.Move(s.topic, 0, 2)
		c := s.dial(2)
		c.produce("t", batchOf("b"))
		for asked, want := range map[int32][2]int64{0: {0, 2}, s.epoch: {int64(s.epoch), 2}, s.epoch + 2: {-1, -1}} {
			got := call[*kmsg.OffsetForLeaderEpochResponse](c, epochRequest(s.epoch+1, asked)).Topics[0].Partitions[0]
			wantSame(s.t, "epoch and end", [2]int64{int64(got.LeaderEpoch), got.EndOffset}, want)
		}
		wantSame(s.t, "sizes at the old owner", s.dial(1).sizes(), "")
	})
}

func TestRefusedFirstBatchIsNotOvertakenWhenThePartitionArrives(t *testing.T) {
	sequenced := func(n int32) *kmsg.ProduceRequest {
		return produceRequest("t", edited(batchOf("a"), func(b *kmsg.RecordBatch) { b.ProducerID, b.ProducerEpoch, b.FirstSequence = 1, 0, n }))
	}
	onTwoNodes(t, func(s *twoNodes) {
		hasty, patient := s.dial(2), s.dial(2)
		for _, c := range []*client{hasty, patient} {
			c.send(sequenced(0))
			wantCode(s.t, c.produced().ErrorCode, kerr.NotLeaderForPartition)
		}
		s.Move(s.topic, 0, 2)
		hasty.send(sequenced(1))
		wantCode(s.t, hasty.produced().ErrorCode, kerr.KafkaStorageError)
		hasty.wantClosed()
		for n := range int32(2) {
			patient.send(sequenced(n))
			patient.wantProducedAt(int64(n))
		}
	})
}

// The Java producer splits a batch that is too large, and sends the parts under the same sequence numbers.
func TestFirstBatchThatIsTooLargeIsNotOvertaken(t *testing.T) {
	sequenced := func(n int32, values ...string) *kmsg.ProduceRequest {
		return produceRequest("t", edited(batchOf(values...), func(b *kmsg.RecordBatch) { b.ProducerID, b.ProducerEpoch, b.FirstSequence = 1, 0, n }))
	}
	s := startServer(t)
	s.createTopic(t, "t", 1, "max.message.bytes", fmt.Sprint(len(batchOf("a"))))
	c := s.dial(t)
	c.send(sequenced(0, "a", "b"), sequenced(2, "c"))
	wantCode(t, c.produced().ErrorCode, kerr.MessageTooLarge)
	wantCode(t, c.produced().ErrorCode, kerr.KafkaStorageError)
	c = s.dial(t)
	for n, value := range []string{"a", "b", "c"} {
		c.send(sequenced(int32(n), value))
		c.wantProducedAt(int64(n))
	}
}

func TestTooManyRefusedFirstBatchesCloseTheConnection(t *testing.T) {
	c := startServer(t).dial(t)
	first := edited(batchOf("a"), func(b *kmsg.RecordBatch) { b.ProducerID, b.ProducerEpoch, b.FirstSequence = 1, 0, 0 })
	call[kmsg.Response](c, produceRequest("absent", slices.Repeat([][]byte{first}, maxRefusedStarts)...))
	c.wantAlive()
	call[kmsg.Response](c, produceRequest("other", first))
	c.wantClosed()
}
