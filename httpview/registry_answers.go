package httpview

import (
	"bufio"
	"context"
	"encoding/json"

	"github.com/labstack/echo/v4"
	"golang.org/x/sync/semaphore"

	"github.com/picokafka/picokafka/broker/state"
)

const (
	// maxAnswerBuilders limits the registry's answers that exist before a budget covers them.
	maxAnswerBuilders = 4
	// smallAnswerBytes need no budget.
	smallAnswerBytes = 4 << 10
)

// turn is one request's place among those builders. It may be taken and ended more than once.
type turn struct {
	builders *semaphore.Weighted
	taken    bool
}

func (t *turn) take(ctx context.Context) error {
	if t.taken {
		return nil
	}
	if t.builders.Acquire(ctx, 1) != nil {
		return unavailable("the registry is busy with other answers; try again")
	}
	t.taken = true
	return nil
}

func (t *turn) end() {
	if t.taken {
		t.builders.Release(1)
		t.taken = false
	}
}

// scanning is looking, for a handler whose memory grows with the registry.
func scanning[T any](find func(registryCall, *state.Registry) (T, error)) registryHandler[T] {
	return looking(func(c registryCall, view *state.Registry) (none T, err error) {
		if err := c.turn.take(c.Request().Context()); err != nil {
			return none, err
		}
		return find(c, view)
	})
}

func answer[T any](handle registryHandler[T]) func(context.Context, registryCall) error {
	return func(ctx context.Context, c registryCall) error {
		value, err := handle(ctx, c)
		if err != nil {
			return err
		}
		if err := c.turn.take(ctx); err != nil {
			return err
		}
		encoded, err := json.Marshal(value)
		if err != nil {
			return err
		}
		return c.sendText(string(encoded) + "\n")
	}
}

func answerText(handle registryHandler[registered]) func(context.Context, registryCall) error {
	return func(ctx context.Context, c registryCall) error {
		found, err := handle(ctx, c)
		if err != nil {
			return err
		}
		if err := c.turn.take(ctx); err != nil {
			return err
		}
		return c.sendText(found.Schema)
	}
}

// sendText ends the turn before it writes, so that a slow reader holds only its share of memory.
func (c registryCall) sendText(text string) error {
	return sendText(c.call, c.memory, registryType, text, c.turn.end)
}

// sendText calls covered once a budget covers the text, or none has to.
func sendText(c call, memory *budget, contentType, text string, covered func()) error {
	var held reservation
	if len(text) > smallAnswerBytes {
		var err error
		if held, err = memory.reserve(c.Request().Context(), 0, len(text)+writeBufferBytes); err != nil {
			return err
		}
		defer held.release()
	}
	covered()
	setNumber(c, echo.HeaderContentLength, int64(len(text)))
	return send(c, held, contentType, func(w *bufio.Writer) { _, _ = w.WriteString(text) }) // w keeps its error for Flush.
}
