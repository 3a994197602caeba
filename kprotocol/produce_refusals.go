package kprotocol

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/batch"
)

// tellsLogStart reports the refusals beside which Kafka tells where the partition
// starts: those of the partition itself, and not those of a transaction's coordinator.
func tellsLogStart(b batch.Batch, code int16, err error) bool {
	switch code {
	case kerr.OutOfOrderSequenceNumber.Code, kerr.InvalidRecord.Code, kerr.InvalidTimestamp.Code:
		return true
	case kerr.InvalidProducerEpoch.Code:
		return !b.IsTransactional()
	default:
		return errors.Is(err, storage.ErrInTransaction)
	}
}

// refuse answers for records that were not enqueued. b is nil if they are not one batch.
func (p *pendingProduce) refuse(h *handler, ref partitionRef, b batch.Batch, pending *pendingAppend, err error) {
	p.fail(h, pending, err)
	switch code := pending.result.ErrorCode; {
	case errors.Is(err, storage.ErrUnavailable), errors.Is(err, storage.ErrUnknownOutcome), isDamage(err):
		p.turnedAway = err
	case b == nil:
	case isRetried(code) && !h.refusedStarts.add(ref, b):
		p.turnedAway = err
	case tellsLogStart(b, code, err) && pending.partition != (broker.Partition{}):
		if bounds, err := pending.partition.Bounds(); err == nil {
			pending.result.LogStartOffset = bounds.Start
		}
	}
}

// isRetried reports a code after which a producer sends the same records again,
// in parts if they were too large.
func isRetried(code int16) bool {
	return code == kerr.ConcurrentTransactions.Code || code == kerr.MessageTooLarge.Code || kerr.IsRetriable(kerr.ErrorForCode(code))
}

func (p *pendingProduce) fail(h *handler, pending *pendingAppend, err error) {
	result := pending.result
	err = produceTxnError(err, p.resp.Version)
	if p.failure == nil {
		p.failure = err
	}
	result.BaseOffset = -1
	result.ErrorCode = h.codeOr(storageErrorSince(firstProduceWithStorageError, p.resp.Version), err)
	result.ErrorMessage = errorMessage(err)
	if p.resp.Version >= firstProduceWithLeaderHints {
		hint := p.hints.add(h.broker, pending.partition, result.ErrorCode)
		result.CurrentLeader.LeaderID, result.CurrentLeader.LeaderEpoch = hint.node, hint.epoch
	}
	if fault, ok := errors.AsType[*batch.RecordError](err); ok {
		record := kmsg.NewProduceResponseTopicPartitionErrorRecord()
		record.RelativeOffset, record.ErrorMessage = int32(fault.Index), result.ErrorMessage
		result.ErrorRecords = append(result.ErrorRecords, record)
	}
}
