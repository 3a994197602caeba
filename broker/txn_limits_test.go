package broker

import (
	"errors"
	"testing"

	"github.com/picokafka/picokafka/broker/state"
)

// MaxMarking is for the tests outside the package.
const MaxMarking = maxMarking

func TestRoomForTransactions(t *testing.T) {
	for _, tc := range []struct {
		name string
		err  func(over int) error
	}{
		{"ids", func(over int) error { return checkRoomForID(state.TxnUsage{IDs: maxTxnIDs - 1 + over}, "t") }},
		{"bytes of ids", func(over int) error { return checkRoomForID(state.TxnUsage{IDBytes: maxAllTxnIDBytes - 1 + over}, "t") }},
		{"partitions of one", func(over int) error { return checkRoomInTxn(state.TxnUsage{}, maxTxnPartitions-2, 2+over) }},
		{"partitions of all", func(over int) error {
			return checkRoomInTxn(state.TxnUsage{Partitions: maxAllTxnPartitions - 2}, 0, 2+over)
		}},
	} {
		if at, past := tc.err(0), tc.err(1); at != nil || !errors.Is(past, ErrTxnLimit) {
			t.Errorf("%s: at the limit %v, and past it %v", tc.name, at, past)
		}
	}
}
