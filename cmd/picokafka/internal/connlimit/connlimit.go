// Package connlimit bounds the connections that several listeners hold together.
//
// Invariants:
//   - A connection past the limit is refused at once, and never left waiting.
//   - Clients cannot take the file descriptors that storage needs.
package connlimit

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// A quarter of the open files, up to maxKeptFiles, is kept from clients. A quarter
	// of that is the admin listener's, and the rest is for storage.
	maxKeptFiles = 16384
	// maxRefusals are told why at a time, each within refusalTimeout. More are only closed.
	maxRefusals    = 32
	refusalTimeout = time.Second
)

// Shares divides the files that the process may open. Clients get what is wanted, if that fits.
func Shares(wanted int) (clients, admin int, err error) {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return 0, 0, fmt.Errorf("reading the limit on open files: %w", err)
	}
	files := int(min(limit.Cur, math.MaxInt32))
	kept := min(files/4, maxKeptFiles)
	return min(wanted, files-kept), kept / 4, nil
}

// Limit is safe for concurrent use.
type Limit struct {
	full     error
	free     *semaphore.Weighted
	refusals *semaphore.Weighted
	logger   *slog.Logger
	warnedAt atomic.Int64
}

// New returns a limit of most connections. setBy names what an operator can change.
func New(most int, setBy string, logger *slog.Logger) *Limit {
	return &Limit{
		full: fmt.Errorf("the node has its limit of %d connections (%s)", most, setBy),
		free: semaphore.NewWeighted(int64(most)), refusals: semaphore.NewWeighted(maxRefusals), logger: logger,
	}
}

// Listen takes over a TCP listener. Past the limit it sends what refusal returns, unless that is nil, and closes.
func (l *Limit) Listen(inner net.Listener, refusal func(reason error) []byte) net.Listener {
	limited := &listener{Listener: inner, limit: l}
	if refusal != nil {
		limited.refusal = refusal(l.full)
	}
	return limited
}

// Dial makes a TCP connection that counts towards the limit.
func (l *Limit) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	if !l.admit() {
		return nil, l.full
	}
	raw, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		l.free.Release(1)
		return nil, err
	}
	return &conn{TCPConn: raw.(*net.TCPConn), limit: l}, nil
}

func (l *Limit) admit() bool {
	if l.free.TryAcquire(1) {
		return true
	}
	if now := time.Now().Unix(); l.warnedAt.Swap(now) != now {
		l.logger.Warn("refusing connections", "reason", l.full)
	}
	return false
}

type listener struct {
	net.Listener
	limit   *Limit
	refusal []byte
}

func (l *listener) Accept() (net.Conn, error) {
	for {
		raw, err := l.Listener.Accept()
		switch {
		case err != nil:
			return nil, err
		case l.limit.admit():
			return &conn{TCPConn: raw.(*net.TCPConn), limit: l.limit}, nil
		case l.refusal != nil && l.limit.refusals.TryAcquire(1):
			go l.refuse(raw.(*net.TCPConn))
		default:
			_ = raw.Close()
		}
	}
}

// refuse answers only once it is asked, as clients expect, and reads on, since closing
// over unread bytes would reset the answer away. If any of that fails, it just closes.
func (l *listener) refuse(raw *net.TCPConn) {
	defer l.limit.refusals.Release(1)
	defer raw.Close()
	_ = raw.SetDeadline(time.Now().Add(refusalTimeout))
	_, _ = raw.Read(make([]byte, 1))
	_, _ = raw.Write(l.refusal)
	_ = raw.CloseWrite()
	_, _ = io.Copy(io.Discard, raw)
}

// conn embeds the concrete type, which keeps vectored writes and half-closing.
type conn struct {
	*net.TCPConn
	limit  *Limit
	closed sync.Once
}

func (c *conn) Close() error {
	defer c.closed.Do(func() { c.limit.free.Release(1) })
	return c.TCPConn.Close()
}
