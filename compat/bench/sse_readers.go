package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// mark stands on both sides of a record's number. Nothing else in the events has one.
	mark               = "@"
	parallelConnects   = 64
	deliveryTimeout    = 2 * time.Minute
	readerBufferBytes  = 2 << 10
	controlEventPrefix = "event: control"
)

// audience is the readers of one JSON stream, each on its own HTTP/1.1 connection.
type audience struct {
	streamURL string
	size      int
	sent      int
	// arrivals has a place for each reader, so that none waits to report.
	arrivals chan arrival
	hangUp   context.CancelFunc
	reading  sync.WaitGroup
}

type arrival struct {
	record int
	at     time.Time
	err    error
}

// gather makes the stream, and returns once every reader has been told that it is at the end.
func gather(ctx context.Context, streamURL, query string, size int) (*audience, error) {
	if err := sendJSON(ctx, http.MethodPut, streamURL, ""); err != nil {
		return nil, err
	}
	a := &audience{streamURL: streamURL, size: size, arrivals: make(chan arrival, size)}
	ctx, a.hangUp = context.WithCancel(ctx)
	defer time.AfterFunc(startTimeout, a.hangUp).Stop()
	connecting, failed := errgroup.WithContext(ctx)
	connecting.SetLimit(parallelConnects)
	for i := 0; i < size && failed.Err() == nil; i++ {
		connecting.Go(func() error {
			events, err := subscribe(ctx, streamURL+query)
			if err == nil {
				a.reading.Go(func() { a.listen(ctx, events) })
			}
			return err
		})
	}
	if err := connecting.Wait(); err != nil {
		a.close()
		return nil, fmt.Errorf("connect %d readers, which needs as many open files: %w", size, err)
	}
	return a, nil
}

func (a *audience) close() {
	a.hangUp()
	a.reading.Wait()
}

// subscribe does without http.Client, whose goroutines would take CPU from the server that is measured.
func subscribe(ctx context.Context, url string) (*bufio.Reader, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return nil, err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", req.Host)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	if err := req.Write(conn); err != nil {
		return nil, err
	}
	resp, err := http.ReadResponse(bufio.NewReaderSize(conn, readerBufferBytes), req) //nolint:bodyclose // It ends with the connection.
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("GET %s: %s", url, resp.Status)
	}
	events := bufio.NewReaderSize(resp.Body, readerBufferBytes)
	for {
		if line, err := events.ReadSlice('\n'); err != nil || bytes.HasPrefix(line, []byte(controlEventPrefix)) {
			return events, err
		}
	}
}

// listen fails unless the records come once each, in order.
func (a *audience) listen(ctx context.Context, events *bufio.Reader) {
	for got := (arrival{}); got.err == nil; got.record++ {
		var number string
		number, got.err = nextMarked(events)
		if got.at = time.Now(); got.err == nil && number != strconv.Itoa(got.record) {
			got.err = fmt.Errorf("got record %s, want %d", number, got.record)
		}
		select {
		case a.arrivals <- got:
		case <-ctx.Done():
			return
		}
	}
}

func nextMarked(events *bufio.Reader) (string, error) {
	for {
		line, err := events.ReadSlice('\n')
		if err != nil {
			return "", err
		}
		if _, rest, found := bytes.Cut(line, []byte(mark)); found {
			number, _, _ := bytes.Cut(rest, []byte(mark))
			return string(number), nil
		}
	}
}

// deliver appends a record, and returns how long after the append began each reader had it.
func (a *audience) deliver(ctx context.Context) (latencies, error) {
	ctx, cancel := context.WithTimeout(ctx, deliveryTimeout)
	defer cancel()
	record := fmt.Sprintf(`{"n":"%s%d%[1]s","text":""}`, mark, a.sent)
	record = strings.Replace(record, `""`, `"`+strings.Repeat("x", smallRecordBytes-len(record))+`"`, 1)
	took, began := make(latencies, 0, a.size), time.Now()
	if err := sendJSON(ctx, http.MethodPost, a.streamURL, record); err != nil {
		return nil, err
	}
	for len(took) < a.size {
		select {
		case got := <-a.arrivals:
			if got.err != nil {
				return nil, fmt.Errorf("a reader that waited for record %d: %w", got.record, got.err)
			}
			took = append(took, got.at.Sub(began))
		case <-ctx.Done():
			return nil, fmt.Errorf("%d of %d readers got record %d: %w", len(took), a.size, a.sent, ctx.Err())
		}
	}
	a.sent++
	return took, nil
}

func sendJSON(ctx context.Context, method, url, body string) error {
	_, err := exchange(ctx, method, url, http.Header{"Content-Type": {"application/json"}}, body)
	return err
}
