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
)

// implicitWriter is a transactional producer whose Produce requests add their partitions.
type implicitWriter struct {
	*client
	broker   *broker.Broker
	producer broker.TxnProducer
}

func (s *testServer) newImplicitWriter(t *testing.T, id string) *implicitWriter {
	held, err := s.broker.InitTxn(t.Context(), broker.TxnProducer{TransactionalID: id, ID: -1, Epoch: -1}, time.Minute)
	must(t, err)
	return &implicitWriter{s.dial(t), s.broker, broker.TxnProducer{TransactionalID: id, ID: held.ID, Epoch: held.Epoch, AddsImplicitly: true}}
}

// request has a batch, the first of its transaction, for each of the first partitions of "t".
func (w *implicitWriter) request(timeMs int64, partitions int) *kmsg.ProduceRequest {
	raw := edited(batchAt(timeMs, "a"), func(b *kmsg.RecordBatch) {
		b.Attributes, b.ProducerID, b.ProducerEpoch, b.FirstSequence = 0x10, w.producer.ID, w.producer.Epoch, 0
	})
	req := produceRequest("t", slices.Repeat([][]byte{raw}, partitions)...)
	req.Version, req.TransactionID = firstProduceThatAdds, &w.producer.TransactionalID
	return req
}

func (w *implicitWriter) wantCodes(req *kmsg.ProduceRequest, want *kerr.Error) {
	w.t.Helper()
	for _, result := range call[*kmsg.ProduceResponse](w.client, req).Topics[0].Partitions {
		wantCode(w.t, result.ErrorCode, want)
	}
}

// end returns once the markers are written.
func (w *implicitWriter) end(commit bool) {
	next, err := w.broker.EndTxn(w.t.Context(), w.producer, commit)
	must(w.t, err)
	w.producer.ID, w.producer.Epoch = next.ID, next.Epoch
	time.Sleep(time.Second)
}

func committed(req *kmsg.FetchRequest) *kmsg.FetchRequest {
	req.IsolationLevel = readCommitted
	return req
}

func TestIsolationLevels(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startServer(t, overPipes)
		topic, w := s.createTopic(t, "t", 2), s.newImplicitWriter(t, "w")
		w.produce("t", batchAt(1000, "plain"))
		w.wantCodes(w.request(2000, 2), nil)
		w.end(false)
		w.wantCodes(w.request(1<<39, 1), nil)
		// Partition 0 has a plain record, an aborted one, its marker and an open one.
		id := w.producer.ID
		for isolation, want := range [][2]string{
			{"4 batches, stable 3 of 4, aborted []", "2 batches, stable 2 of 2, aborted []"},
			{fmt.Sprintf("3 batches, stable 3 of 4, aborted [%d@1]", id), fmt.Sprintf("2 batches, stable 2 of 2, aborted [%d@0]", id)},
		} {
			req := fetchRequest(topic, 0, 0)
			req.IsolationLevel = int8(isolation)
			for i, p := range w.fetch(req) {
				var aborted []string
				for _, txn := range p.AbortedTransactions {
					aborted = append(aborted, fmt.Sprint(txn.ProducerID, "@", txn.FirstOffset))
				}
				got := fmt.Sprintf("%d batches, stable %d of %d, aborted %v", countBatches(t, p.RecordBatches), p.LastStableOffset, p.HighWatermark, aborted)
				wantSame(t, "fetched", got, want[i])
			}
		}
		for offset, want := range map[int64]*kerr.Error{3: nil, 4: nil, 5: kerr.OffsetOutOfRange} {
			got := w.fetch(committed(fetchRequest(topic, offset)))[0]
			wantCode(t, got.ErrorCode, want)
			wantSame(t, "bytes from the stable offset on", len(got.RecordBatches), 0)
		}
		w.produce("t", batchAt(time.Now().UnixMilli()+5000, "later"))
		for timestamp, want := range map[int64][2]int64{
			latestOffset: {5, 3}, 2000: {1, 1}, time.Now().UnixMilli() + 1: {4, -1}, maxTimeOffset: {4, -1},
		} {
			for isolation := range want {
				req := listOffsetsRequest(11, "t", timestamp)
				req.IsolationLevel = int8(isolation)
				got := call[*kmsg.ListOffsetsResponse](w.client, req).Topics[0].Partitions[0].Offset
				wantSame(t, fmt.Sprint("offset for ", timestamp, " at level ", isolation), got, want[isolation])
			}
		}
	})
}

func TestCommittedFetchWaitsForTheMarker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startServer(t, overPipes)
		topic, w, whole := s.createTopic(t, "t", 1), s.newImplicitWriter(t, "w"), s.dial(t)
		session, _ := s.openSession(t, topic, 1)
		w.wantCodes(w.request(1000, 1), nil)
		session.want(committed(session.next(nil)), "0:0-1+0")
		session.want(session.next(nil), "0:0-1+1") // At the other level, though nothing has changed.

		waiting := committed(session.next(nil))
		waiting.MaxWaitMillis = 40_000
		session.send(waiting)
		whole.send(committed(waitingFetch(topic, 0)))
		session.wantSilence()
		whole.wantSilence()
		start := time.Now()
		w.end(true)
		session.wantReceived("0:0-2+2")
		wantSame(t, "batches", countBatches(t, whole.fetched()[0].RecordBatches), 2)
		wantSame(t, "sat out the long wait", time.Since(start) > 10*time.Second, false)
	})
}

func TestPartitionsOfARequestJoinATransactionInOneWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startServer(t, overPipes)
		s.createTopic(t, "t", 50)
		w := s.newImplicitWriter(t, "w")
		for _, want := range []uint64{1, 0} { // The second is a retry.
			before := s.broker.AppliedIndex()
			w.wantCodes(w.request(1000, 50), nil)
			wantSame(t, "metadata writes", s.broker.AppliedIndex()-before, want)
		}
	})
}

func TestTransactionalProduceRefusals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startServer(t, overPipes)
		s.createTopic(t, "t", 2)
		fenced, w := s.newImplicitWriter(t, "w"), s.newImplicitWriter(t, "w")
		for partitions := 1; partitions <= 2; partitions++ {
			fenced.wantCodes(fenced.request(1000, partitions), kerr.InvalidProducerEpoch)
		}
		for version, want := range map[int16]*kerr.Error{10: kerr.InvalidTxnState, 11: kerr.TransactionAbortable} {
			notAdded := w.request(1000, 2)
			notAdded.Version = version
			w.wantCodes(notAdded, want)
		}
		w.wantEnd("t", 0)
	})
}

func TestFeaturesSwitchClientsToTheNewProtocols(t *testing.T) {
	c := startServer(t).dial(t)
	for version, supported := range map[int16]bool{3: false, 4: true} {
		resp := call[*kmsg.ApiVersionsResponse](c, apiVersionsRequest(version))
		var levels []string
		for _, f := range resp.FinalizedFeatures {
			levels = append(levels, fmt.Sprint(f.Name, "=", f.MaxVersionLevel))
		}
		wantSame(t, "finalized", fmt.Sprint(levels), "[group.version=1 transaction.version=2]")
		wantSame(t, "has an epoch, without which Java ignores them", resp.FinalizedFeaturesEpoch >= 0, true)
		wantSame(t, "names levels from 0", len(resp.SupportedFeatures) > 0, supported)
	}
}
