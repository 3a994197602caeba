package kprotocol

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// txnClient speaks for a transactional id on the wire. Its requests have the newest versions of the older protocol.
type txnClient struct {
	*client
	name  string
	id    int64
	epoch int16
}

// withTxnTopic runs test under a fake clock, with a topic "t" of two partitions.
func withTxnTopic(t *testing.T, test func(*testing.T, *testServer)) {
	synctest.Test(t, func(t *testing.T) {
		s := startServer(t, overPipes)
		s.createTopic(t, "t", 2)
		test(t, s)
	})
}

func (s *testServer) txnClient(t *testing.T, name string) *txnClient {
	c := &txnClient{client: s.dial(t), name: name, id: -1, epoch: -1}
	resp := c.init(5)
	wantCode(t, resp.ErrorCode, nil)
	c.id, c.epoch = resp.ProducerID, resp.ProducerEpoch
	return c
}

func (c *txnClient) init(version int16) *kmsg.InitProducerIDResponse {
	return call[*kmsg.InitProducerIDResponse](c.client, &kmsg.InitProducerIDRequest{
		Version: version, TransactionalID: &c.name, TransactionTimeoutMillis: 60_000, ProducerID: c.id, ProducerEpoch: c.epoch,
	})
}

func (c *txnClient) add(version int16, partitions ...int32) []kmsg.AddPartitionsToTxnResponseTopicPartition {
	return call[*kmsg.AddPartitionsToTxnResponse](c.client, &kmsg.AddPartitionsToTxnRequest{
		Version: version, TransactionalID: c.name, ProducerID: c.id, ProducerEpoch: c.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: "t", Partitions: partitions}},
	}).Topics[0].Partitions
}

func (c *txnClient) addGroup(version int16) int16 {
	return call[*kmsg.AddOffsetsToTxnResponse](c.client, &kmsg.AddOffsetsToTxnRequest{
		Version: version, TransactionalID: c.name, ProducerID: c.id, ProducerEpoch: c.epoch, Group: "g",
	}).ErrorCode
}

func (c *txnClient) end(version int16, commit bool) *kmsg.EndTxnResponse {
	defer time.Sleep(time.Second) // For the markers.
	return call[*kmsg.EndTxnResponse](c.client, &kmsg.EndTxnRequest{
		Version: version, TransactionalID: c.name, ProducerID: c.id, ProducerEpoch: c.epoch, Commit: commit,
	})
}

func (c *txnClient) wantDescribed(want string) {
	c.t.Helper()
	got := call[*kmsg.DescribeTransactionsResponse](c.client, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{c.name}}).TransactionStates[0]
	wantCode(c.t, got.ErrorCode, nil)
	described := fmt.Sprint(got.State, " at ", got.ProducerEpoch)
	for _, topic := range got.Topics {
		described += fmt.Sprint(" ", topic.Topic, topic.Partitions)
	}
	wantSame(c.t, "the transaction", described, want)
}

func TestInitProducerIDRefusesBadInput(t *testing.T) {
	withTxnTopic(t, func(t *testing.T, s *testServer) {
		c := s.dial(t)
		for _, tc := range []struct {
			name      string
			timeoutMs int32
			id        int64
			want      *kerr.Error
		}{
			{"", 1000, -1, kerr.InvalidRequest},
			{strings.Repeat("x", 1025), 1000, -1, kerr.InvalidRequest},
			{"an id with no epoch", 1000, 7, kerr.InvalidRequest},
			{"negative", -1, -1, kerr.InvalidTransactionTimeout},
			{"too long", 900_001, -1, kerr.InvalidTransactionTimeout},
		} {
			resp := call[*kmsg.InitProducerIDResponse](c, &kmsg.InitProducerIDRequest{
				Version: 5, TransactionalID: &tc.name, TransactionTimeoutMillis: tc.timeoutMs, ProducerID: tc.id, ProducerEpoch: -1,
			})
			wantCode(t, resp.ErrorCode, tc.want)
			wantSame(t, "the producer id", resp.ProducerID, -1)
		}
	})
}

func TestFencedProducerGetsACodeThatItsVersionKnows(t *testing.T) {
	withTxnTopic(t, func(t *testing.T, s *testServer) {
		old := s.txnClient(t, "p")
		s.txnClient(t, "p")
		for newer, want := range []*kerr.Error{kerr.InvalidProducerEpoch, kerr.ProducerFenced} {
			version := 1 + int16(newer)
			wantCode(t, old.init(version+2).ErrorCode, want)
			wantCode(t, old.add(version, 0)[0].ErrorCode, want)
			wantCode(t, old.addGroup(version), want)
			wantCode(t, old.end(version, false).ErrorCode, want)
		}
		old.id++
		wantCode(t, old.end(4, false).ErrorCode, kerr.InvalidProducerIDMapping)
	})
}

func TestOneUnknownPartitionAddsNone(t *testing.T) {
	withTxnTopic(t, func(t *testing.T, s *testServer) {
		c := s.txnClient(t, "p")
		results := c.add(3, 0, 2)
		wantCode(t, results[0].ErrorCode, kerr.OperationNotAttempted)
		wantCode(t, results[1].ErrorCode, kerr.UnknownTopicOrPartition)
		c.wantDescribed("Empty at 0")
	})
}

func TestEndTxnMayBeRepeatedButNotReversed(t *testing.T) {
	withTxnTopic(t, func(t *testing.T, s *testServer) {
		for epochAfter, version := range []int16{4, 5} {
			c := s.txnClient(t, fmt.Sprint("v", version))
			wantCode(t, c.end(version, true).ErrorCode, kerr.InvalidTxnState)
			wantCode(t, c.add(3, 1, 0, 1)[0].ErrorCode, nil)
			c.wantDescribed("Ongoing at 0 t[0 1]")
			for range 2 {
				resp := c.end(version, true)
				wantCode(t, resp.ErrorCode, nil)
				wantSame(t, "the next epoch is in the answer", resp.ProducerEpoch == 1, version == 5)
			}
			wantCode(t, c.end(version, false).ErrorCode, kerr.InvalidTxnState)
			c.wantDescribed(fmt.Sprint("CompleteCommit at ", epochAfter))
		}
		s.dial(t).wantEnd("t", 2) // A marker each.
	})
}

func TestListTransactionsFilters(t *testing.T) {
	withTxnTopic(t, func(t *testing.T, s *testServer) {
		old, young := s.txnClient(t, "old"), s.txnClient(t, "young")
		s.txnClient(t, "older")
		old.add(3, 0)
		time.Sleep(10 * time.Second)
		wantCode(t, young.addGroup(3), nil)
		type request = kmsg.ListTransactionsRequest
		for want, edit := range map[string]func(*request){
			"0 [old older young] []": func(*request) {},
			"0 [older] [Odd]":        func(r *request) { r.StateFilters = []string{"Empty", "Dead", "Odd"} },
			"0 [young] []":           func(r *request) { r.ProducerIDFilters = []int64{young.id} },
			"0 [old] []":             func(r *request) { r.StateFilters, r.DurationFilterMillis = []string{"Ongoing"}, 5000 },
			"0 [old young] []":       func(r *request) { r.TransactionalIDPattern = new("ol|old|y.*") },
			fmt.Sprint(kerr.InvalidRegularExpression.Code, " [] []"): func(r *request) { r.TransactionalIDPattern = new("(") },
		} {
			req := &request{Version: 2, DurationFilterMillis: -1}
			edit(req)
			resp := call[*kmsg.ListTransactionsResponse](old.client, req)
			var names []string
			for _, listed := range resp.TransactionStates {
				names = append(names, listed.TransactionalID)
			}
			wantSame(t, "listed", fmt.Sprint(resp.ErrorCode, slices.Sorted(slices.Values(names)), resp.UnknownStateFilters), want)
		}
		unknown := call[*kmsg.DescribeTransactionsResponse](old.client, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{"nobody"}})
		wantCode(t, unknown.TransactionStates[0].ErrorCode, kerr.TransactionalIDNotFound)
	})
}

func TestOperatorFindsAndAbortsATransactionButCannotCommitIt(t *testing.T) {
	withTxnTopic(t, func(t *testing.T, s *testServer) {
		c := s.txnClient(t, "p")
		c.add(3, 0, 1)
		write := produceRequest("t", edited(batchOf("a"), func(b *kmsg.RecordBatch) {
			b.Attributes, b.ProducerID, b.ProducerEpoch, b.FirstSequence = 0x10, c.id, c.epoch, 0
		}))
		write.TransactionID = &c.name
		c.send(write)
		c.wantProducedAt(0)
		openedAt := func() int64 {
			return call[*kmsg.DescribeProducersResponse](c.client, &kmsg.DescribeProducersRequest{
				Topics: []kmsg.DescribeProducersRequestTopic{{Topic: "t", Partitions: []int32{0}}},
			}).Topics[0].Partitions[0].ActiveProducers[0].CurrentTxnStartOffset
		}
		mark := func(epoch int16, commit bool) int16 {
			defer time.Sleep(time.Second)
			return call[*kmsg.WriteTxnMarkersResponse](c.client, &kmsg.WriteTxnMarkersRequest{Version: 1, Markers: []kmsg.WriteTxnMarkersRequestMarker{{
				ProducerID: c.id, ProducerEpoch: epoch, Committed: commit, Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: "t", Partitions: []int32{0}}},
			}}}).Markers[0].Topics[0].Partitions[0].ErrorCode
		}
		wantCode(t, mark(c.epoch, true), kerr.InvalidRequest)
		wantCode(t, mark(c.epoch+1, false), kerr.InvalidProducerEpoch)
		wantSame(t, "the open transaction's first offset", openedAt(), 0)
		wantCode(t, mark(c.epoch, false), nil)
		wantSame(t, "the same after the abort", openedAt(), -1)
		c.wantDescribed("CompleteAbort at 1")
	})
}
