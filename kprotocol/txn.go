package kprotocol

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/groups"
	"github.com/picokafka/picokafka/storage"
)

// txnAPIs are the table rows of the producer and transaction APIs. Later
// versions of AddPartitionsToTxn pass only between Kafka's brokers.
var txnAPIs = []api{
	route(0, 5, (*handler).initProducerID),
	route(0, 3, (*handler).addPartitionsToTxn),
	route(0, 4, (*handler).addOffsetsToTxn),
	route(0, 5, (*handler).endTxn),
	route(1, 2, (*handler).writeTxnMarkers),
	route(0, 0, (*handler).describeProducers),
	route(0, 0, (*handler).describeTransactions),
	route(0, 2, (*handler).listTransactions),
}

// txnErrorCodes are the rows of errorCodes for faults of transactions.
var txnErrorCodes = []errorCode{
	{broker.ErrInvalidTxnID, kerr.InvalidRequest},
	{broker.ErrInvalidTxnTimeout, kerr.InvalidTransactionTimeout},
	{broker.ErrNoTxnID, kerr.TransactionalIDNotFound},
	{broker.ErrWrongProducer, kerr.InvalidProducerIDMapping},
	{broker.ErrTxnState, kerr.InvalidTxnState},
	{broker.ErrNotInTxn, kerr.InvalidTxnState},
	{broker.ErrTxnBusy, kerr.ConcurrentTransactions},
	{broker.ErrTxnLimit, kerr.PolicyViolation},
	{broker.ErrTransactional, kerr.TransactionalIDAuthorizationFailed},
	{storage.ErrInTransaction, kerr.InvalidTxnState},
	{storage.ErrTooManyOpen, kerr.PolicyViolation},
}

const (
	firstInitWithHeldID  = 3
	firstInitWithFenced  = 4
	firstTxnWithFenced   = 2 // Of AddPartitionsToTxn, AddOffsetsToTxn and EndTxn.
	firstEndTxnWithEpoch = 5
)

// txnCode is code for the coordinator's APIs. Each of them may be repeated, so
// an unknown outcome gets the code on which every client does that.
func (h *handler) txnCode(err error, knowsFenced bool) int16 {
	code := h.usualCode(err)
	switch {
	case code == kerr.KafkaStorageError.Code || code == kerr.RequestTimedOut.Code:
		code = kerr.CoordinatorNotAvailable.Code
	case code == kerr.InvalidProducerEpoch.Code && knowsFenced:
		code = kerr.ProducerFenced.Code
	case errors.Is(err, broker.ErrTxnLimit), errors.Is(err, broker.ErrInvalidTxnID):
		h.log.Warn("refused a transactional producer", "reason", err) // The response has no room for it.
	}
	return h.observer.told(code)
}

// InitProducerId (key 22). As in Kafka, a producer with no transactional id
// that asks again gets a new id, whatever id and epoch it names.
func (h *handler) initProducerID(ctx context.Context, req *kmsg.InitProducerIDRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.InitProducerIDResponse)
	producer, err := h.initProducer(ctx, req)
	if err != nil {
		producer = state.NoProducer
	}
	resp.ErrorCode, resp.ProducerID, resp.ProducerEpoch = h.txnCode(err, req.Version >= firstInitWithFenced), producer.ID, producer.Epoch
	return resp
}

func (h *handler) initProducer(ctx context.Context, req *kmsg.InitProducerIDRequest) (state.Producer, error) {
	held := state.NoProducer
	if req.Version >= firstInitWithHeldID {
		held = state.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}
	}
	if (held.ID == -1) != (held.Epoch == -1) {
		return held, kerr.InvalidRequest
	}
	if req.TransactionalID == nil {
		id, err := h.broker.InitIdempotent(ctx)
		return state.Producer{ID: id}, err
	}
	from := broker.TxnProducer{TransactionalID: *req.TransactionalID, ID: held.ID, Epoch: held.Epoch}
	return h.broker.InitTxn(ctx, from, milliseconds(req.TransactionTimeoutMillis))
}

// AddPartitionsToTxn (key 24). If any partition is unknown or refused, none is added.
func (h *handler) addPartitionsToTxn(ctx context.Context, req *kmsg.AddPartitionsToTxnRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.AddPartitionsToTxnResponse)
	knowsFenced := req.Version >= firstTxnWithFenced
	producer := broker.TxnProducer{TransactionalID: req.TransactionalID, ID: req.ProducerID, Epoch: req.ProducerEpoch}
	denied := producer.Authorize(ctx)
	var partitions []broker.Partition
	var failure error
	for _, from := range req.Topics {
		topic, to := namedTopic{err: denied}, kmsg.NewAddPartitionsToTxnResponseTopic()
		if denied == nil {
			topic = h.topicByName(ctx, from.Topic).needing(ctx, access.Append)
		}
		to.Topic = from.Topic
		for _, index := range from.Partitions {
			partition, err := h.anyPartition(ctx, topic, index)
			if partitions = append(partitions, partition); err != nil {
				failure = kerr.OperationNotAttempted
			}
			result := kmsg.NewAddPartitionsToTxnResponseTopicPartition()
			result.Partition, result.ErrorCode = index, h.txnCode(err, knowsFenced)
			to.Partitions = append(to.Partitions, result)
		}
		resp.Topics = append(resp.Topics, to)
	}
	if failure == nil {
		failure = h.broker.AddToTxn(ctx, producer, partitions...)
	}
	code := h.txnCode(failure, knowsFenced)
	for _, topic := range resp.Topics {
		for i := range topic.Partitions {
			if result := &topic.Partitions[i]; result.ErrorCode == 0 {
				result.ErrorCode = code
			}
		}
	}
	return resp
}

// anyPartition finds a partition, and is content with one that another node owns.
func (h *handler) anyPartition(ctx context.Context, t namedTopic, index int32) (broker.Partition, error) {
	if t.err != nil {
		return broker.Partition{}, t.err
	}
	if partition, err := h.broker.Partition(t.topic, index); err == nil {
		return partition, nil
	}
	return h.broker.Locate(ctx, t.topic, index)
}

// AddOffsetsToTxn (key 25) adds the partition that holds the group's offsets.
func (h *handler) addOffsetsToTxn(ctx context.Context, req *kmsg.AddOffsetsToTxnRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.AddOffsetsToTxnResponse)
	producer := broker.TxnProducer{TransactionalID: req.TransactionalID, ID: req.ProducerID, Epoch: req.ProducerEpoch}
	err := h.broker.AddGroupToTxn(ctx, producer, req.Group, groups.PartitionOf(req.Group))
	resp.ErrorCode = h.txnCode(err, req.Version >= firstTxnWithFenced)
	return resp
}

// EndTxn (key 26) answers once the decision is durable.
func (h *handler) endTxn(ctx context.Context, req *kmsg.EndTxnRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.EndTxnResponse)
	producer := broker.TxnProducer{
		TransactionalID: req.TransactionalID, ID: req.ProducerID, Epoch: req.ProducerEpoch, AddsImplicitly: req.Version >= firstEndTxnWithEpoch,
	}
	next, err := h.broker.EndTxn(ctx, producer, req.Commit)
	resp.ErrorCode, resp.ProducerID, resp.ProducerEpoch = h.txnCode(err, req.Version >= firstTxnWithFenced), next.ID, next.Epoch
	return resp
}
