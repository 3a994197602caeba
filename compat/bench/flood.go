package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

const (
	floodConnections = 256
	httpRecordBytes  = 256
	streamsPath      = "/s/"
)

// flood sends Durable Streams requests over HTTP/1.1, one at a time on each of many
// connections. It writes them by hand, since net/http's client costs more than a server.
type flood struct{ addr, prefix string }

func newFlood(url string) flood {
	addr, path, found := strings.Cut(strings.TrimPrefix(url, "http://"), "/")
	if found {
		path = "/" + path
	}
	return flood{addr, path + streamsPath}
}

type floodConn struct {
	flood
	net.Conn
	in      *bufio.Reader
	request []byte
}

// each calls work with first, first+1 and so on while more allows, and returns the number of calls.
func (f flood) each(ctx context.Context, first int, more func(n int) bool, work func(c *floodConn, n int) error) (int, error) {
	var next, done atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range floodConnections {
		group.Go(func() error {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", f.addr)
			if err != nil {
				return err
			}
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { conn.Close() })()
			c := &floodConn{flood: f, Conn: conn, in: bufio.NewReader(conn)}
			for more(first+int(next.Load())) && err == nil {
				if n := first + int(next.Add(1)) - 1; more(n) {
					err = work(c, n)
					done.Add(1)
				}
			}
			return err
		})
	}
	err := group.Wait()
	return int(done.Load()), err
}

// send returns the response's body.
func (c *floodConn) send(method string, stream int, body []byte) ([]byte, error) {
	r := append(append(append(c.request[:0], method...), ' '), c.prefix...)
	r = append(strconv.AppendInt(r, int64(stream), 10), " HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/octet-stream\r\nContent-Length: "...)
	c.request = append(append(strconv.AppendInt(r, int64(len(body)), 10), "\r\n\r\n"...), body...)
	if _, err := c.Write(c.request); err != nil {
		return nil, err
	}
	resp, err := http.ReadResponse(c.in, nil)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	var answer []byte
	if resp.ContentLength != 0 {
		answer, err = io.ReadAll(resp.Body)
	}
	if resp.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s of stream %d: %s %.200s", method, stream, resp.Status, answer)
	}
	return answer, err
}

func (c *floodConn) append(stream int) error {
	_, err := c.send(http.MethodPost, stream, nthValue(stream, httpRecordBytes))
	return err
}

// fill creates the streams from first up to end, with a record in each.
func (f flood) fill(ctx context.Context, first, end int) error {
	_, err := f.each(ctx, first, func(n int) bool { return n < end }, func(c *floodConn, n int) error {
		if _, err := c.send(http.MethodPut, n, nil); err != nil {
			return err
		}
		return c.append(n)
	})
	return err
}
