package kprotocol

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/picokafka/picokafka/storage/stall"
)

var (
	errIdle     = errors.New("connection is idle")
	errStopping = errors.New("server is stopping")
	errSlowRead = errors.New("client sends its request too slowly")
	errSlowSend = errors.New("client reads its response too slowly")
	errStalled  = errors.New("client has stalled, and others wait for the memory that it holds")
)

// socket moves bytes within the time limits. One goroutine may read while
// another writes.
type socket struct {
	net.Conn
	secure    *tls.Conn // Conn again, or nil without TLS.
	broken    bool      // A write over TLS has failed, and nothing can follow it.
	in        *bufio.Reader
	reading   context.Context // Reads fail once this ends and interruptRead is called.
	lastWrite time.Time
}

func newSocket(reading context.Context, raw net.Conn) socket {
	secure, _ := raw.(*tls.Conn)
	return socket{Conn: raw, secure: secure, in: bufio.NewReaderSize(raw, readBufferBytes), reading: reading}
}

// beneathTLS returns what can be closed at once: a tls.Conn first writes, and may wait to.
func beneathTLS(c net.Conn) net.Conn {
	if secure, ok := c.(*tls.Conn); ok {
		return secure.NetConn()
	}
	return c
}

// awaitRequest waits for the first byte of a frame.
func (s *socket) awaitRequest() error {
	if s.in.Buffered() > 0 && s.reading.Err() == nil {
		return nil
	}
	if err := s.readWithin(idleTimeout); err != nil {
		return err
	}
	_, err := s.in.Peek(1)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return errIdle
	}
	return err
}

// peek returns the next n bytes, at most readBufferBytes, without consuming
// them. They are valid until the next read.
func (s *socket) peek(n int) ([]byte, error) {
	if s.in.Buffered() < n {
		if err := s.readWithin(stallTimeout); err != nil {
			return nil, err
		}
	}
	data, err := s.in.Peek(n)
	return data, s.readFailure(err)
}

// skip consumes bytes that peek returned.
func (s *socket) skip(n int) { _, _ = s.in.Discard(n) }

// readHolding fills dst, for which held pays. All but its edges come straight from
// the kernel, as bufio steps aside for reads as large as its buffer.
func (s *socket) readHolding(dst []byte, held reservation, queued time.Duration) error {
	watch := held.budget.free.Watch(queued, func(bool) { s.interruptRead() })
	defer watch.Stop()
	for start, size := time.Now(), len(dst); ; {
		if err := s.readWithin(stallTimeout); err != nil {
			return err
		}
		n, err := io.ReadFull(watchedReader{s.in, watch}, dst)
		dst = dst[n:]
		if err != nil && watch.HasCut() {
			return errStalled
		}
		if !deservesMoreTime(start, n, err) || !keepsPace(start, size-len(dst), size) {
			return s.readFailure(err)
		}
	}
}

type watchedReader struct {
	in    *bufio.Reader
	watch *stall.Watch
}

func (r watchedReader) Read(into []byte) (int, error) {
	n, err := r.in.Read(into)
	r.watch.Moved(n)
	return n, err
}

// write sends and consumes the buffers, in one system call where it can.
func (s *socket) write(buffers *net.Buffers) error { return s.writeHolding(buffers, reservation{}) }

// writeHolding is write for bytes that held pays for.
func (s *socket) writeHolding(buffers *net.Buffers, held reservation) (err error) {
	var watch *stall.Watch
	if held.bytes > 0 {
		watch = held.budget.free.Watch(0, func(bool) { _ = beneathTLS(s.Conn).Close() })
		defer watch.Stop()
	}
	if s.secure != nil {
		err = s.writeRecords(buffers, watch)
		s.broken = err != nil
	} else {
		err = s.writePlain(buffers, watch)
	}
	if err != nil && watch.HasCut() {
		return errStalled
	}
	return err
}

func (s *socket) writePlain(buffers *net.Buffers, watch *stall.Watch) error {
	// Progress shows only when the write returns.
	step := stallTimeout
	if watch != nil {
		step = stall.Period / 3
	}
	start := time.Now()
	for now, progressed := start, start; ; {
		if err := s.SetWriteDeadline(now.Add(step)); err != nil {
			return err
		}
		n, err := buffers.WriteTo(s.Conn)
		if now = time.Now(); n > 0 {
			progressed = now
			watch.Moved(int(n))
		}
		switch {
		case !errors.Is(err, os.ErrDeadlineExceeded):
			s.lastWrite = now
			return err
		case now.Sub(progressed) >= stallTimeout || now.Sub(start) >= transferTimeout:
			return errSlowSend
		}
	}
}

func deservesMoreTime(start time.Time, moved int, err error) bool {
	return errors.Is(err, os.ErrDeadlineExceeded) && moved > 0 && time.Since(start) < transferTimeout
}

// keepsPace reports whether a frame arrives fast enough to be whole in time.
// One that does not would only hold its memory until transferTimeout.
func keepsPace(start time.Time, received, size int) bool {
	return float64(received)/float64(size) >= (time.Since(start)-paceGrace).Seconds()/transferTimeout.Seconds()
}

// readWithin checks reading after it sets the deadline, so that it cannot undo
// an interruption unnoticed.
func (s *socket) readWithin(timeout time.Duration) error {
	err := s.SetReadDeadline(time.Now().Add(timeout))
	if s.reading.Err() != nil {
		return errStopping
	}
	return err
}

func (s *socket) interruptRead() { _ = s.SetReadDeadline(time.Unix(1, 0)) }

func (s *socket) readFailure(err error) error {
	switch {
	case err == nil:
		return nil
	case s.reading.Err() != nil:
		return errStopping
	case errors.Is(err, os.ErrDeadlineExceeded):
		return errSlowRead
	default:
		return fmt.Errorf("reading a request: %w", err)
	}
}

// onHangUp calls notify if the client closes the connection before stop is
// called. It reads ahead to find out, so it misses a client that has sent more
// than readBufferBytes since. Nothing else may read until stop returns.
func (s *socket) onHangUp(notify func()) (stop func()) {
	done := make(chan struct{})
	_ = s.SetReadDeadline(time.Time{})
	go func() {
		defer close(done)
		for s.in.Buffered() < readBufferBytes {
			if _, err := s.in.Peek(s.in.Buffered() + 1); err != nil {
				notify()
				return
			}
		}
	}()
	return func() {
		s.interruptRead()
		<-done
	}
}

// linger lets recent responses reach the client. Closing a socket with unread
// requests resets it, and a lost acknowledgement can become a duplicate.
func (s *socket) linger() {
	wire := beneathTLS(s.Conn)
	told := s.secure != nil && !s.broken && s.secure.CloseWrite() == nil
	if halves, ok := wire.(interface{ CloseWrite() error }); ok {
		told = halves.CloseWrite() == nil
	}
	if told && s.SetReadDeadline(s.lastWrite.Add(lingerTimeout)) == nil {
		_, _ = io.Copy(io.Discard, wire)
	}
}
