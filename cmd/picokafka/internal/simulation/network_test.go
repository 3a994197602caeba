package simulation

import (
	"context"
	"net"
	"sync"
	"time"
)

// listener is a port of one process.
type listener struct {
	conns  chan net.Conn
	closed chan struct{}
	close  func()
}

func newListener() *listener {
	closed := make(chan struct{})
	return &listener{conns: make(chan net.Conn), closed: closed, close: sync.OnceFunc(func() { close(closed) })}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.close()
	return nil
}

func (l *listener) Addr() net.Addr { return &net.UnixAddr{Net: "simulated"} }

// dial connects to l through the node's link. It returns nil if nobody listens.
func (p *process) dial(l *listener) net.Conn {
	client, nearEnd := net.Pipe()
	farEnd, server := net.Pipe()
	select {
	case l.conns <- server:
	case <-l.closed:
		return nil
	}
	cut := context.AfterFunc(p.life, func() { _, _ = nearEnd.Close(), farEnd.Close() })
	p.world.background.Go(func() {
		defer cut()
		p.relay(nearEnd, farEnd)
	})
	p.world.background.Go(func() { p.relay(farEnd, nearEnd) })
	return client
}

// relay carries bytes one way, in order. What it has read may arrive after its sender has given up.
func (p *process) relay(from, to net.Conn) {
	defer from.Close()
	defer to.Close()
	for buffer := make([]byte, 4<<10); ; {
		n, err := from.Read(buffer)
		if err != nil || p.proceed(p.life) != nil {
			return
		}
		t := p.node.toClients.nextTrip()
		if t.breaks {
			_ = from.Close()
		}
		if !sleep(p.life, t.delay) || t.lost || p.proceed(p.life) != nil {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
		if t.breaks {
			sleep(p.life, 100*time.Millisecond) // The receiver gets to work before it sees the break.
		} else if n == len(buffer) {
			buffer = make([]byte, min(4*n, 1<<20))
		}
	}
}
