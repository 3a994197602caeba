package txnrules

import (
	"errors"
	"testing"

	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/storage"
)

var errFenced = storage.ErrProducerFenced

func at(epoch int16) state.Producer { return state.Producer{ID: 7, Epoch: epoch} }

func newID() (int64, error) { return 8, nil }

// outcome is a Step in short.
type outcome struct {
	changes, again bool
	producer       state.Producer
	err            error
}

func (want outcome) check(t *testing.T, name string, step Step, err error) {
	t.Helper()
	got := outcome{step.Command != nil, step.Again, step.Producer, want.err}
	if !errors.Is(err, want.err) || got != want {
		t.Errorf("%s: got %+v, %v; want %+v", name, step, err, want)
	}
}

func txnIn(phase state.TxnPhase) *state.Txn {
	return &state.Txn{ID: "t", Producer: at(5), Previous: at(4), Phase: phase}
}

func TestInit(t *testing.T) {
	for _, tc := range []struct {
		name string
		txn  *state.Txn
		held state.Producer
		want outcome
	}{
		{"a new id", nil, state.NoProducer, outcome{changes: true, producer: state.Producer{ID: 8}}},
		{"an expired id", nil, at(5), outcome{changes: true, producer: state.Producer{ID: 8}}},
		{"a new producer", txnIn(state.TxnCommitted), state.NoProducer, outcome{changes: true, producer: at(6)}},
		{"the holder", txnIn(state.TxnEmpty), at(5), outcome{changes: true, producer: at(6)}},
		{"its retry", txnIn(state.TxnEmpty), at(4), outcome{changes: true, producer: at(5)}},
		{"an older epoch", txnIn(state.TxnEmpty), at(3), outcome{err: errFenced}},
		{"a future epoch", txnIn(state.TxnEmpty), at(6), outcome{err: errFenced}},
		{"another producer", txnIn(state.TxnEmpty), state.Producer{ID: 9, Epoch: 5}, outcome{err: errFenced}},
		{"over an open transaction", txnIn(state.TxnOngoing), state.NoProducer, outcome{changes: true, again: true}},
		{"a late retry leaves the next transaction open", txnIn(state.TxnOngoing), at(4), outcome{err: errFenced}},
		{"while markers are due", txnIn(state.TxnAborting), state.NoProducer, outcome{err: ErrBusy}},
		{"out of epochs", &state.Txn{Producer: at(lastEpoch)}, state.NoProducer, outcome{changes: true, producer: state.Producer{ID: 8}}},
	} {
		step, err := Init(tc.txn, "t", tc.held, 1000, newID)
		tc.want.check(t, tc.name, step, err)
	}
}

func TestEnd(t *testing.T) {
	same, kept, raised := outcome{producer: at(5)}, outcome{changes: true, producer: at(5)}, outcome{changes: true, producer: at(6)}
	fenced, invalid, busy := outcome{err: errFenced}, outcome{err: ErrState}, outcome{err: ErrBusy}
	// Each is for a commit, then an abort.
	for phase, want := range map[state.TxnPhase]struct{ end, endEpoch, endEpochAgain [2]outcome }{
		state.TxnEmpty:      {[2]outcome{invalid, invalid}, [2]outcome{invalid, raised}, [2]outcome{fenced, fenced}},
		state.TxnOngoing:    {[2]outcome{kept, kept}, [2]outcome{raised, raised}, [2]outcome{fenced, fenced}},
		state.TxnCommitting: {[2]outcome{same, invalid}, [2]outcome{invalid, busy}, [2]outcome{same, invalid}},
		state.TxnAborting:   {[2]outcome{invalid, same}, [2]outcome{invalid, busy}, [2]outcome{invalid, same}},
		state.TxnCommitted:  {[2]outcome{same, invalid}, [2]outcome{invalid, raised}, [2]outcome{same, invalid}},
		state.TxnAborted:    {[2]outcome{invalid, same}, [2]outcome{invalid, raised}, [2]outcome{invalid, same}},
	} {
		for i, commit := range []bool{true, false} {
			step, err := End(txnIn(phase), at(5), commit)
			want.end[i].check(t, "End", step, err)
			step, err = End(txnIn(phase), at(4), commit)
			fenced.check(t, "End at an older epoch", step, err)
			step, err = EndEpoch(txnIn(phase), at(5), commit, newID)
			want.endEpoch[i].check(t, "EndEpoch", step, err)
			step, err = EndEpoch(txnIn(phase), at(4), commit, newID)
			want.endEpochAgain[i].check(t, "EndEpoch again", step, err)
		}
		if t.Failed() {
			t.Fatalf("in phase %d", phase)
		}
	}
}

func TestLastEpochEndsWithANewProducerID(t *testing.T) {
	step, err := EndEpoch(&state.Txn{Producer: at(lastEpoch), Phase: state.TxnOngoing}, at(lastEpoch), true, newID)
	cmd, _ := step.Command.(state.EndTxn)
	if err != nil || cmd.Marker != at(lastEpoch+1) || cmd.To != (state.Producer{ID: 8}) || step.Producer != cmd.To {
		t.Fatalf("got %+v, %v", step, err)
	}
	after := &state.Txn{Producer: cmd.To, Previous: cmd.Previous, Phase: state.TxnCommitted}
	step, err = EndEpoch(after, at(lastEpoch), true, newID)
	outcome{producer: cmd.To}.check(t, "the retry", step, err)
	if err := Admit(after, at(lastEpoch), 1); !errors.Is(err, errFenced) {
		t.Errorf("a late batch got %v", err)
	}
}
