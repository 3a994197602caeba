package broker

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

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

func TestSlowMarkersAreAppendedSideBySide(t *testing.T) {
	for each, want := range map[time.Duration]time.Duration{0: 0, time.Second: 2*time.Second + slowMarkers} {
		synctest.Test(t, func(t *testing.T) {
			began, calls := time.Now(), make([]int, 2*maxMarkerAppends)
			inTurnUnlessSlow(len(calls), func(i int) {
				time.Sleep(each)
				calls[i]++
			})
			if took := time.Since(began); took != want || slices.Min(calls) != 1 || slices.Max(calls) != 1 {
				t.Errorf("at %v each, it took %v and made the calls %v", each, took, calls)
			}
		})
	}
}
