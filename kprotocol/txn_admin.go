package kprotocol

import (
	"context"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/storage"
)

const (
	// maxTxnPatternBytes limits the pattern of a ListTransactions request.
	maxTxnPatternBytes = 1024
	// maxDescribedProducers limits a DescribeProducers response, but for its last partition.
	maxDescribedProducers = 1_000_000

	firstListWithDuration = 1
)

// txnPhaseNames are Kafka's. It has two more, which no transactional id shows here.
var (
	txnPhaseNames = [...]string{
		state.TxnEmpty: "Empty", state.TxnOngoing: "Ongoing",
		state.TxnCommitting: "PrepareCommit", state.TxnAborting: "PrepareAbort",
		state.TxnCommitted: "CompleteCommit", state.TxnAborted: "CompleteAbort",
	}
	unusedTxnPhaseNames = []string{"Dead", "PrepareEpochFence"}
)

// DescribeTransactions (key 65).
func (h *handler) describeTransactions(ctx context.Context, req *kmsg.DescribeTransactionsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.DescribeTransactionsResponse)
	for _, id := range distinct(req.TransactionalIDs, func(id string) string { return id }) {
		to := kmsg.NewDescribeTransactionsResponseTransactionState()
		t, topics, err := h.broker.DescribeTxn(ctx, id.key)
		if to.TransactionalID, to.ErrorCode = id.key, h.txnCode(err, true); err == nil {
			to.State, to.TimeoutMillis, to.StartTimestamp = txnPhaseNames[t.Phase], t.TimeoutMs, t.Started
			to.ProducerID, to.ProducerEpoch = t.Producer.ID, t.Producer.Epoch
		}
		for _, topic := range topics {
			listed := kmsg.NewDescribeTransactionsResponseTransactionStateTopic()
			listed.Topic, listed.Partitions = topic.Name, topic.Partitions
			to.Topics = append(to.Topics, listed)
		}
		resp.TransactionStates = append(resp.TransactionStates, to)
	}
	return resp
}

// ListTransactions (key 66) lists the transactional ids that this node is named for.
func (h *handler) listTransactions(ctx context.Context, req *kmsg.ListTransactionsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.ListTransactionsResponse)
	wanted, err := txnFilter(req, h.broker.Now().UnixMilli())
	if err != nil {
		resp.ErrorCode = h.code(err)
		return resp
	}
	txns, err := h.broker.CoordinatedTxns(ctx)
	if resp.ErrorCode = h.txnCode(err, true); err != nil {
		return resp
	}
	for _, name := range distinct(req.StateFilters, func(name string) string { return name }) {
		if !slices.Contains(txnPhaseNames[:], name.key) && !slices.Contains(unusedTxnPhaseNames, name.key) {
			resp.UnknownStateFilters = append(resp.UnknownStateFilters, name.key)
		}
	}
	for t := range txns {
		if ctx.Err() != nil {
			resp.ErrorCode, resp.TransactionStates = h.txnCode(ctx.Err(), true), nil
			break
		}
		if wanted(t) {
			listed := kmsg.NewListTransactionsResponseTransactionState()
			listed.TransactionalID, listed.ProducerID, listed.TransactionState = t.ID, t.Producer.ID, txnPhaseNames[t.Phase]
			resp.TransactionStates = append(resp.TransactionStates, listed)
		}
	}
	return resp
}

func txnFilter(req *kmsg.ListTransactionsRequest, now int64) (func(*state.Txn) bool, error) {
	matches, err := txnPattern(req.TransactionalIDPattern)
	var phases [len(txnPhaseNames)]bool
	for phase, name := range txnPhaseNames {
		phases[phase] = len(req.StateFilters) == 0 || slices.Contains(req.StateFilters, name)
	}
	producers := slices.Sorted(slices.Values(req.ProducerIDFilters))
	anyAge := req.Version < firstListWithDuration || req.DurationFilterMillis < 0
	return func(t *state.Txn) bool {
		_, named := slices.BinarySearch(producers, t.Producer.ID)
		return phases[t.Phase] && (named || len(producers) == 0) && (anyAge || now-t.Started > req.DurationFilterMillis) && matches(t.ID)
	}, err
}

// txnPattern returns a test of whether the whole of a transactional id matches.
func txnPattern(pattern *string) (func(string) bool, error) {
	if pattern == nil || *pattern == "" {
		return func(string) bool { return true }, nil
	}
	if len(*pattern) > maxTxnPatternBytes {
		return nil, kerr.InvalidRegularExpression
	}
	compiled, err := regexp.Compile(*pattern)
	if err != nil {
		return nil, kerr.InvalidRegularExpression
	}
	compiled.Longest()
	return func(id string) bool { return slices.Equal(compiled.FindStringIndex(id), []int{0, len(id)}) }, nil
}

// DescribeProducers (key 61).
func (h *handler) describeProducers(ctx context.Context, req *kmsg.DescribeProducersRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.DescribeProducersResponse)
	described := 0
	for _, from := range req.Topics {
		topic, to := h.topicByName(ctx, from.Topic).needing(ctx, access.Read), kmsg.NewDescribeProducersResponseTopic()
		to.Topic, topic.err = from.Topic, blameName(from.Topic, topic.err)
		for _, index := range from.Partitions {
			var producers []storage.Producer
			partition, err := h.ownPartition(ctx, topic, index, noEpoch)
			if err == nil && described >= maxDescribedProducers {
				err = refuse(kerr.PolicyViolation, "one response describes at most %d producers", maxDescribedProducers)
			} else if err == nil {
				producers, err = partition.Producers(ctx)
			}
			result := kmsg.NewDescribeProducersResponseTopicPartition()
			result.Partition, result.ErrorCode, result.ErrorMessage = index, h.code(err), errorMessage(err)
			result.ActiveProducers, described = activeProducers(producers), described+len(producers)
			to.Partitions = append(to.Partitions, result)
		}
		resp.Topics = append(resp.Topics, to)
	}
	return resp
}

func activeProducers(producers []storage.Producer) []kmsg.DescribeProducersResponseTopicPartitionActiveProducer {
	active := make([]kmsg.DescribeProducersResponseTopicPartitionActiveProducer, len(producers))
	for i, p := range producers {
		to := &active[i]
		to.Default()
		to.ProducerID, to.ProducerEpoch, to.LastSequence, to.LastTimestamp = p.ID, int32(p.Epoch), p.LastSequence, p.LastTime
		if to.CoordinatorEpoch, to.CurrentTxnStartOffset = -1, p.OpenedAt; p.Marked {
			to.CoordinatorEpoch = 0 // That of every marker.
		}
	}
	return active
}

var errCommitMarker = refuse(kerr.InvalidRequest, "only its producer can commit a transaction")

// WriteTxnMarkers (key 27) serves `kafka-transactions abort`. Nodes never send it.
func (h *handler) writeTxnMarkers(ctx context.Context, req *kmsg.WriteTxnMarkersRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.WriteTxnMarkersResponse)
	for i := range req.Markers {
		to := kmsg.NewWriteTxnMarkersResponseMarker()
		to.ProducerID = req.Markers[i].ProducerID
		for _, topic := range req.Markers[i].Topics {
			to.Topics = append(to.Topics, h.abortInTopic(ctx, &req.Markers[i], topic))
		}
		resp.Markers = append(resp.Markers, to)
	}
	return resp
}

func (h *handler) abortInTopic(ctx context.Context, marker *kmsg.WriteTxnMarkersRequestMarker, from kmsg.WriteTxnMarkersRequestMarkerTopic) kmsg.WriteTxnMarkersResponseMarkerTopic {
	topic, to := namedTopic{err: broker.AuthorizeAbort(ctx)}, kmsg.NewWriteTxnMarkersResponseMarkerTopic()
	if topic.err == nil {
		topic = h.topicByName(ctx, from.Topic)
	}
	to.Topic = from.Topic
	for _, index := range from.Partitions {
		partition, err := h.ownPartition(ctx, topic, index, noEpoch)
		if err == nil && marker.Committed {
			err = errCommitMarker
		} else if err == nil {
			err = partition.AbortTxn(ctx, state.Producer{ID: marker.ProducerID, Epoch: marker.ProducerEpoch})
		}
		result := kmsg.NewWriteTxnMarkersResponseMarkerTopicPartition()
		result.Partition, result.ErrorCode = index, h.code(err)
		to.Partitions = append(to.Partitions, result)
	}
	return to
}
