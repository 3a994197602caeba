package certs

import (
	"container/list"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxHandshakes are under way on one listener, or finished and not yet accepted.
	maxHandshakes = 1024
	// shedAfter is how long a handshake is safe from being cut to make room for another.
	shedAfter = time.Second
	// warnInterval spaces out warnings of failed handshakes, which anyone can cause.
	warnInterval = time.Minute
)

// listener hands out connections whose handshake is done.
type listener struct {
	net.Listener
	keeper  *Keeper
	config  *tls.Config
	timeout time.Duration

	ctx      context.Context // Ends with Close.
	cancel   context.CancelFunc
	workers  sync.WaitGroup
	slots    chan struct{}
	accepted chan accepted
	warned   atomic.Pointer[time.Time]

	mu      sync.Mutex
	pending list.List // Of *handshake, oldest first.
}

type accepted struct {
	conn net.Conn
	err  error
}

type handshake struct {
	raw   net.Conn
	began time.Time
}

// Listen takes over inner. Accept returns a *tls.Conn that has agreed on one of protocols, or on none.
func (k *Keeper) Listen(inner net.Listener, timeout time.Duration, protocols ...string) net.Listener {
	return k.listen(inner, timeout, maxHandshakes, protocols)
}

func (k *Keeper) listen(inner net.Listener, timeout time.Duration, slots int, protocols []string) net.Listener {
	l := &listener{
		Listener: inner, keeper: k, config: k.serverConfig(protocols), timeout: timeout,
		slots: make(chan struct{}, slots), accepted: make(chan accepted),
	}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	l.workers.Go(l.run)
	return l
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case next := <-l.accepted:
		return next.conn, next.err
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	}
}

// Close also ends the connections that Accept has not returned.
func (l *listener) Close() error {
	l.cancel()
	defer l.workers.Wait()
	return l.Listener.Close()
}

func (l *listener) deliver(next accepted) bool {
	select {
	case l.accepted <- next:
		return true
	case <-l.ctx.Done():
		return false
	}
}

func (l *listener) run() {
	for l.ctx.Err() == nil {
		raw, err := l.Listener.Accept()
		switch {
		case err != nil:
			l.deliver(accepted{err: err}) // The server decides whether to go on, and at what pace.
		case !l.awaitSlot():
			_ = raw.Close()
		default:
			forget := l.track(raw)
			l.workers.Go(func() {
				defer func() { <-l.slots }()
				conn, err := l.shake(raw)
				if forget(); err != nil || !l.deliver(accepted{conn: conn}) {
					_ = raw.Close()
				}
			})
		}
	}
}

// awaitSlot cuts the slowest handshakes, or silent connections could keep everyone out for a whole timeout.
func (l *listener) awaitSlot() bool {
	for wait := time.Duration(0); ; wait = l.shedOldest() {
		select {
		case l.slots <- struct{}{}:
			return true
		case <-l.ctx.Done():
			return false
		case <-time.After(max(wait, time.Millisecond)):
		}
	}
}

// shedOldest returns how long to wait for a slot before calling it again.
func (l *listener) shedOldest() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pending.Len() == 0 {
		return shedAfter
	}
	oldest, _ := l.pending.Front().Value.(*handshake)
	if left := shedAfter - time.Since(oldest.began); left > 0 {
		return left
	}
	_ = oldest.raw.Close()
	return shedAfter
}

func (l *listener) track(raw net.Conn) (forget func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	place := l.pending.PushBack(&handshake{raw, time.Now()})
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.pending.Remove(place)
	}
}

func (l *listener) shake(raw net.Conn) (*tls.Conn, error) {
	defer context.AfterFunc(l.ctx, func() { _ = raw.Close() })()
	if err := raw.SetDeadline(time.Now().Add(l.timeout)); err != nil {
		return nil, err
	}
	conn := tls.Server(raw, l.config)
	err := conn.Handshake()
	if err == nil {
		return conn, raw.SetDeadline(time.Time{})
	}
	// A load balancer's check connects and hangs up.
	if l.ctx.Err() == nil && !errors.Is(err, io.EOF) {
		l.report(raw, err)
	}
	if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil && isHTTP(plain.RecordHeader) {
		refusePlainHTTP(raw)
	}
	return nil, err
}

func (l *listener) report(raw net.Conn, err error) {
	l.keeper.handshakeErrors.Add(1)
	level := slog.LevelDebug
	if last := l.warned.Load(); (last == nil || time.Since(*last) > warnInterval) && l.warned.CompareAndSwap(last, new(time.Now())) {
		level = slog.LevelWarn
	}
	l.keeper.logger.Log(l.ctx, level, "a TLS handshake failed", "listener", l.Addr().String(), "client", raw.RemoteAddr().String(), "err", err)
}
