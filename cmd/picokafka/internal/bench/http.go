package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/client"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/profile"
)

const (
	contentType   = "application/octet-stream"
	parallelCalls = 32
)

// httpTarget speaks pico or Durable Streams.
type httpTarget struct {
	*Command
	// connections has every stream once for each client. The last is the readers', whose polls would hold up appends.
	connections [][]*client.Stream
	madeAny     atomic.Bool
}

func newHTTPTarget(c *Command, cluster profile.Connection, names []string) (*httpTarget, error) {
	if c.TLS != nil {
		return nil, errors.New("--tls is for --protocol kafka: over HTTP, an --endpoint with https:// asks for it")
	}
	t := &httpTarget{Command: c}
	for range c.Connections + 1 {
		connection, err := cluster.Client(nil)
		if err != nil {
			return nil, err
		}
		if c.Connections > 1 && !connection.HTTP2 {
			return nil, errors.New("--connections needs --http2: HTTP/1.1 has one for each append in flight")
		}
		streams := make([]*client.Stream, len(names))
		for i, name := range names {
			if streams[i], err = connection.Stream(name, nil); err != nil {
				return nil, err
			}
		}
		t.connections = append(t.connections, streams)
	}
	return t, t.connections[0][0].Writer(contentType).CheckBatch(c.Batch)
}

func (t *httpTarget) forEach(ctx context.Context, parallel int, work func(context.Context, *client.Stream) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for _, stream := range t.connections[t.Connections] {
		group.Go(func() error { return work(ctx, stream) })
	}
	return group.Wait()
}

func (t *httpTarget) create(ctx context.Context) error {
	return t.forEach(ctx, parallelCalls, func(ctx context.Context, stream *client.Stream) error {
		_, err := stream.Create(ctx, client.Settings{ContentType: contentType})
		if err == nil {
			t.madeAny.Store(true)
		}
		return err
	})
}

func (t *httpTarget) remove(ctx context.Context) error {
	if !t.madeAny.Load() {
		return nil
	}
	return t.forEach(ctx, parallelCalls, func(ctx context.Context, stream *client.Stream) error {
		_, err := stream.Delete(ctx)
		return err
	})
}

func (t *httpTarget) writer(number int) func(context.Context, int, [][]byte) error {
	streams, writers := t.connections[number%t.Connections], map[int]*client.Writer{}
	return func(ctx context.Context, stream int, values [][]byte) error {
		switch {
		case writers[stream] != nil:
		case t.Producer:
			writers[stream] = streams[stream].Producer(contentType)
		default:
			writers[stream] = streams[stream].Writer(contentType)
		}
		_, err := writers[stream].Append(ctx, values)
		return err
	}
}

func (t *httpTarget) read(ctx context.Context, got func([]byte)) error {
	return t.forEach(ctx, t.Streams, func(ctx context.Context, stream *client.Stream) error {
		reader := stream.Reader(client.Oldest)
		for page, err := reader.Read(ctx); ; page, err = reader.Poll(ctx) {
			if err != nil {
				return fmt.Errorf("read: %w", err)
			}
			for _, record := range page.Records {
				for value := range slices.Chunk(record.Value, t.RecordSize) { // Durable Streams joins them.
					got(value)
				}
			}
		}
	})
}

func (t *httpTarget) close() {
	for _, streams := range t.connections {
		streams[0].Close()
	}
}
