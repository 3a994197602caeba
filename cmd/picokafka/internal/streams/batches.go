package streams

import (
	"context"
	"errors"
	"io"
	"iter"
	"time"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/lines"
)

const (
	// A batch ends once it has fullBatchBytes, which leaves room under a Kafka topic's default limit.
	fullBatchBytes = 512 << 10
	// linger is how long a batch waits to fill, so that lines from a slow program are not held back.
	linger = 50 * time.Millisecond
)

type lineOrError struct {
	lines.Line
	err error
}

// batches yields up to size lines at a time, and then any error but io.EOF. It
// ends with ctx, even while the input is silent.
func batches(ctx context.Context, reader *lines.Reader, size int) iter.Seq2[[]lines.Line, error] {
	return func(yield func([]lines.Line, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		input := make(chan lineOrError)
		go feed(ctx, reader, input)
		for {
			batch, err := gather(ctx, input, size)
			if len(batch) > 0 && !yield(batch, nil) || errors.Is(err, io.EOF) {
				return
			}
			if err != nil {
				yield(nil, err)
				return
			}
		}
	}
}

func feed(ctx context.Context, reader *lines.Reader, to chan<- lineOrError) {
	for next := (lineOrError{}); next.err == nil; {
		next.Line, next.err = reader.Next()
		select {
		case to <- next:
		case <-ctx.Done():
			return
		}
	}
}

func gather(ctx context.Context, input <-chan lineOrError, size int) (batch []lines.Line, err error) {
	var due <-chan time.Time
	for bytes := 0; len(batch) < size && bytes < fullBatchBytes; {
		select {
		case next := <-input:
			if next.err != nil {
				return batch, next.err
			}
			batch, bytes = append(batch, next.Line), bytes+len(next.Text)
			if due == nil {
				due = time.After(linger)
			}
		case <-due:
			return batch, nil
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	return batch, nil
}
