package broker_test

import (
	"errors"
	"testing"
	"time"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/broker/brokertest"
	"github.com/picokafka/picokafka/storage/batch"
)

// Kafka's handlers make these checks early, so their tests do not reach the ones here.
func TestTransactionCallsJudgeTheCallerThemselves(t *testing.T) {
	b := brokertest.New(t)
	topic, err := b.CreateTopic(t.Context(), broker.TopicSpec{Name: "t", Partitions: 1})
	must(t, err)
	partition, err := b.Partition(topic, 0)
	must(t, err)
	given, err := b.InitTxn(t.Context(), broker.TxnProducer{TransactionalID: "x", ID: -1, Epoch: -1}, time.Minute)
	must(t, err)
	from := broker.TxnProducer{TransactionalID: "x", ID: given.ID, Epoch: given.Epoch}
	must(t, b.AddToTxn(t.Context(), from, partition))

	streams := access.Matchers{{Text: "/t"}}
	reader := access.With(t.Context(), &access.Principal{Token: &access.Token{Scope: access.Scope{Ops: access.Read, Streams: streams, TransactionalIDs: access.Matchers{{Text: "x"}}}}})
	writer := access.With(t.Context(), &access.Principal{Token: &access.Token{Scope: access.Scope{Ops: access.Append, Streams: streams}}})
	_, appendErr := partition.AppendTxnRecords(writer, from, []batch.Record{{Value: []byte("a")}})
	_, producersErr := partition.Producers(writer)
	for name, tc := range map[string]struct{ got, want error }{
		"adding without append":             {b.AddToTxn(reader, from, partition), access.ErrStreamDenied},
		"adding without the id":             {b.AddToTxn(writer, from, partition), access.ErrTxnDenied},
		"appending without the id":          {appendErr, access.ErrTxnDenied},
		"listing producers without read":    {producersErr, access.ErrStreamDenied},
		"aborting with no operator's right": {partition.AbortTxn(reader, given), access.ErrDenied},
	} {
		if !errors.Is(tc.got, tc.want) {
			t.Errorf("%s: got %v", name, tc.got)
		}
	}
}
