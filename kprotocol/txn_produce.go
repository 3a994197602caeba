package kprotocol

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/storage/batch"
)

const (
	firstProduceWithAbortable      = 11
	firstProduceThatAdds           = 12
	firstOffsetCommitWithAbortable = 4
)

// txnProducerOf returns who wrote the request's first transactional batch, if
// it has one and a transactional id.
func txnProducerOf(req *kmsg.ProduceRequest) (broker.TxnProducer, bool) {
	if req.TransactionID == nil {
		return broker.TxnProducer{}, false
	}
	for i := range req.Topics {
		for j := range req.Topics[i].Partitions {
			if b, _, err := batch.Next(req.Topics[i].Partitions[j].Records); err == nil && b.IsTransactional() {
				return broker.TxnProducer{
					TransactionalID: *req.TransactionID, ID: b.ProducerID(), Epoch: b.ProducerEpoch(),
					AddsImplicitly: req.Version >= firstProduceThatAdds,
				}, true
			}
		}
	}
	return broker.TxnProducer{}, false
}

// produceTxnError gives a fault of a transaction the code of a version of Produce.
func produceTxnError(err error, version int16) error {
	if errors.Is(err, broker.ErrNotInTxn) && version >= firstProduceWithAbortable {
		return refuse(kerr.TransactionAbortable, "%v", err)
	}
	return err
}

// offsetCommitTxnError is produceTxnError for TxnOffsetCommit.
func offsetCommitTxnError(err error, version int16) error {
	switch {
	case errors.Is(err, broker.ErrNotInTxn) && version >= firstOffsetCommitWithAbortable:
		return refuse(kerr.TransactionAbortable, "%v", err)
	case errors.Is(err, broker.ErrTxnBusy):
		// Not every client retries CONCURRENT_TRANSACTIONS here.
		return refuse(kerr.CoordinatorLoadInProgress, "%v", err)
	default:
		return err
	}
}
