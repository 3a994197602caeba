package kprotocol

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker"
)

// txnAPIs are the table rows of the producer and transaction APIs.
var txnAPIs = []api{
	route(0, 5, (*handler).initProducerID),
}

// txnErrorCodes are the rows of errorCodes for faults of transactions.
var txnErrorCodes = []errorCode{
	{broker.ErrTransactional, kerr.InvalidTxnState},
}

// errNoTransactions has the one code on which Java, librdkafka and franz-go
// all give up at once.
var errNoTransactions = refuse(kerr.TransactionalIDAuthorizationFailed, "transactions are not supported")

// initProducerID (key 22) serves idempotent producers. As in Kafka, one that
// asks again gets a new id, whatever id and epoch it names.
func (h *handler) initProducerID(_ context.Context, req *kmsg.InitProducerIDRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.InitProducerIDResponse)
	id, err := h.newProducerID(req)
	if err != nil {
		resp.ErrorCode, resp.ProducerID, resp.ProducerEpoch = h.codeOr(kerr.CoordinatorNotAvailable, err), -1, -1
		return resp
	}
	resp.ProducerID, resp.ProducerEpoch = id, 0
	return resp
}

func (h *handler) newProducerID(req *kmsg.InitProducerIDRequest) (int64, error) {
	switch {
	case req.Version >= 3 && (req.ProducerID == -1) != (req.ProducerEpoch == -1):
		return 0, kerr.InvalidRequest
	case req.TransactionalID == nil:
		return h.broker.NewProducerID()
	case *req.TransactionalID == "":
		return 0, kerr.InvalidRequest
	default:
		// The response has no room for the reason.
		h.log.Warn("refused a transactional producer", "reason", errNoTransactions)
		return 0, errNoTransactions
	}
}
