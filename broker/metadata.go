package broker

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/picokafka/picokafka/broker/internal/liveness"
	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/metalog"
)

// metadata is a session's way to read and change the state. It is also the
// engine's storage.Metadata.
type metadata struct {
	log     *metalog.Log
	machine *state.Machine
	session catalog.SessionID
	pulse   *liveness.Pulse

	producers atomic.Int64 // Ids given out.
}

func (m *metadata) view() *state.View { return m.machine.View() }

func (m *metadata) propose(ctx context.Context, cmd state.Command) error {
	return classify(m.log.Propose(ctx, state.Encode(catalog.Origin{Session: m.session, Time: m.Now().UnixMilli()}, cmd)))
}

func (m *metadata) Catalog() *catalog.Catalog { return m.view().Catalog }

func (m *metadata) Changed() <-chan struct{} { return m.machine.Changed() }

func (m *metadata) Now() time.Time { return m.pulse.Now() }

func (m *metadata) Maintains() bool { return m.rank(m.session) == 0 }

func (m *metadata) Propose(ctx context.Context, cmd catalog.Command) error {
	return m.propose(ctx, state.Storage{Command: cmd})
}

func (m *metadata) CatchUp(ctx context.Context) error { return classify(m.log.CatchUp(ctx)) }

// newProducerID returns an id that no producer has had.
func (m *metadata) newProducerID() (int64, error) {
	session, _ := m.Catalog().Session(m.session)
	serial := m.producers.Add(1)
	if serial>>producerIDBits != 0 || session.Number>>(63-producerIDBits) != 0 {
		return -1, errors.New("this session has run out of producer ids")
	}
	return int64(session.Number)<<producerIDBits | serial, nil
}

// classify puts the log's failures into the two classes that front ends know.
func classify(err error) error {
	switch {
	case errors.Is(err, metalog.ErrUnknownOutcome):
		return fmt.Errorf("%w: %w", storage.ErrUnknownOutcome, err)
	case errors.Is(err, metalog.ErrUnavailable), errors.Is(err, catalog.ErrFenced):
		return fmt.Errorf("%w: %w", storage.ErrUnavailable, err)
	default:
		return err
	}
}
