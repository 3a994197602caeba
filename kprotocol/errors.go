package kprotocol

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/broker/topicconfig"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/batch"
	"github.com/picokafka/picokafka/storage/codec"
)

// errorCode gives the code of every error that wraps err.
type errorCode struct {
	err  error
	code *kerr.Error
}

// errorCodes is searched in order. An unknown outcome comes first: whatever
// else it wraps, a write that may land must not be reported as failed.
var errorCodes = slices.Concat(
	[]errorCode{{storage.ErrUnknownOutcome, kerr.RequestTimedOut}},
	accessErrorCodes,
	txnErrorCodes,
	partitionErrorCodes,
)

var accessErrorCodes = []errorCode{
	{access.ErrUnauthenticated, kerr.SaslAuthenticationFailed},
	{access.ErrStreamDenied, kerr.TopicAuthorizationFailed},
	{access.ErrGroupDenied, kerr.GroupAuthorizationFailed},
	{access.ErrTxnDenied, kerr.TransactionalIDAuthorizationFailed},
	{access.ErrDenied, kerr.ClusterAuthorizationFailed},
}

var partitionErrorCodes = []errorCode{
	{storage.ErrUnavailable, kerr.KafkaStorageError},
	{codec.ErrCorrupt, kerr.KafkaStorageError},
	{codec.ErrVersion, kerr.KafkaStorageError},
	{storage.ErrNotOwner, kerr.NotLeaderForPartition},
	{storage.ErrNoStream, kerr.UnknownTopicOrPartition},
	{storage.ErrOutOfRange, kerr.OffsetOutOfRange},
	{storage.ErrClosed, kerr.PolicyViolation},
	{storage.ErrOutOfOrder, kerr.OutOfOrderSequenceNumber},
	{storage.ErrProducerFenced, kerr.InvalidProducerEpoch},

	{broker.ErrNoTopic, kerr.UnknownTopicOrPartition},
	{broker.ErrNoPartition, kerr.UnknownTopicOrPartition},
	{broker.ErrPastEpoch, kerr.FencedLeaderEpoch},
	{broker.ErrFutureEpoch, kerr.UnknownLeaderEpoch},
	{broker.ErrTopicExists, kerr.TopicAlreadyExists},
	{broker.ErrInvalidName, kerr.InvalidTopicException},
	{broker.ErrInvalidPartitions, kerr.InvalidPartitions},
	{broker.ErrKeepsRecords, kerr.PolicyViolation},
	{topicconfig.ErrInvalid, kerr.InvalidConfig},

	{batch.ErrCorrupt, kerr.CorruptMessage},
	{batch.ErrInvalid, kerr.InvalidRecord},
	{batch.ErrTimestamp, kerr.InvalidTimestamp},
	{batch.ErrTooLarge, kerr.MessageTooLarge},
	{batch.ErrCodec, kerr.UnsupportedCompressionType},

	{context.DeadlineExceeded, kerr.RequestTimedOut},
	{context.Canceled, kerr.RequestTimedOut},
}

// code maps an error to Kafka's code, as the APIs on partitions use it.
func (h *handler) code(err error) int16 { return h.observer.told(h.usualCode(err)) }

// usualCode is code for a caller that may yet choose another.
func (h *handler) usualCode(err error) int16 {
	if err == nil {
		return 0
	}
	if isDamage(err) {
		h.log.Error("stored data cannot be read", "err", err)
	}
	if wire, ok := errors.AsType[*kerr.Error](err); ok {
		return wire.Code
	}
	for _, row := range errorCodes {
		if errors.Is(err, row.err) {
			return row.code.Code
		}
	}
	h.log.Error("unmapped error", "err", err)
	return kerr.UnknownServerError.Code
}

// codeOr is code for an API or version in which clients do not expect
// KAFKA_STORAGE_ERROR, and would not retry it.
func (h *handler) codeOr(unavailable *kerr.Error, err error) int16 {
	code := h.usualCode(err)
	if code == kerr.KafkaStorageError.Code {
		code = unavailable.Code
	}
	return h.observer.told(code)
}

// storageErrorSince is what stands for trouble with storage at a version of an
// API that gained KAFKA_STORAGE_ERROR in version first.
func storageErrorSince(first, version int16) *kerr.Error {
	if version < first {
		return kerr.NotLeaderForPartition
	}
	return kerr.KafkaStorageError
}

func isDamage(err error) bool {
	return errors.Is(err, codec.ErrCorrupt) || errors.Is(err, codec.ErrVersion)
}

// isGone reports a topic that does not exist, or was deleted meanwhile.
func isGone(err error) bool {
	return errors.Is(err, broker.ErrNoTopic) || errors.Is(err, storage.ErrNoStream)
}

// errorMessage is err's text for a client, or nil for no error.
func errorMessage(err error) *string {
	if err == nil {
		return nil
	}
	text := err.Error()
	if len(text) > maxErrorMessageBytes {
		text = strings.Clone(text[:maxErrorMessageBytes])
	}
	return new(strings.ToValidUTF8(text, "?"))
}

// refusal is a fault that only the Kafka protocol knows, with its code.
type refusal struct {
	code   *kerr.Error
	reason string
}

func refuse(code *kerr.Error, format string, args ...any) error {
	return &refusal{code, fmt.Sprintf(format, args...)}
}

func (r *refusal) Error() string { return r.reason }
func (r *refusal) Unwrap() error { return r.code }
