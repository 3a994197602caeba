package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// pgMeter stands between clients and Postgres, without TLS, and counts what passes.
type pgMeter struct {
	addr                       string
	statements, sent, received atomic.Int64 // The bytes as clients see them.

	stop    context.CancelFunc
	running sync.WaitGroup
}

func startPGMeter(serverAddr string) (*pgMeter, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	context.AfterFunc(ctx, func() { listener.Close() })
	m := &pgMeter{addr: listener.Addr().String(), stop: stop}
	m.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			m.running.Go(func() { m.link(ctx, client, serverAddr) })
		}
	})
	return m, nil
}

func (m *pgMeter) close() {
	m.stop()
	m.running.Wait()
}

func (m *pgMeter) link(ctx context.Context, client net.Conn, serverAddr string) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", serverAddr)
	if err != nil {
		return
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { client.Close() })()
	m.running.Go(func() {
		defer client.Close()
		_, _ = io.Copy(counted{client, &m.received}, server)
	})
	countStatements(io.TeeReader(client, counted{server, &m.sent}), &m.statements)
}

type counted struct {
	to    io.Writer
	bytes *atomic.Int64
}

func (c counted) Write(p []byte) (int, error) {
	c.bytes.Add(int64(len(p)))
	return c.to.Write(p)
}

// countStatements reads a client's side of a connection to its end. Each
// message has a type and a length, except the first, which has no type.
func countStatements(from io.Reader, statements *atomic.Int64) {
	const simpleQuery, execute, lengthBytes = 'Q', 'E', 4
	messages := bufio.NewReaderSize(from, 64<<10)
	for {
		var length uint32
		if binary.Read(messages, binary.BigEndian, &length) != nil {
			return
		}
		if _, err := messages.Discard(int(length) - lengthBytes); err != nil {
			return
		}
		kind, err := messages.ReadByte()
		if err != nil {
			return
		}
		if kind == simpleQuery || kind == execute {
			statements.Add(1)
		}
	}
}
