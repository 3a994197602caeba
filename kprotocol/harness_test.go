package kprotocol

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/brokertest"
	"github.com/picokafka/picokafka/groups"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience ends a test that would otherwise hang.
const patience = time.Minute

type testServer struct {
	*Server
	addr  string
	pipes *pipeListener
	logs  lockedBuffer
	tls   *tls.Config // For clients, if the server has TLS.
}

type setup struct {
	broker []brokertest.Option
	node   *broker.Broker // In place of a new one.
	groups groups.Config
	config Config
	pipes  bool
	tls    bool
	adjust []func(*Server)
}

type option func(*setup)

func withGroups(config groups.Config) option { return func(s *setup) { s.groups = config } }
func withConfig(config Config) option        { return func(s *setup) { s.config = config } }

func withBroker(options ...brokertest.Option) option {
	return func(s *setup) { s.broker = append(s.broker, options...) }
}

// withServer changes the server before it serves, say to shrink a budget.
func withServer(adjust func(*Server)) option {
	return func(s *setup) { s.adjust = append(s.adjust, adjust) }
}

// overPipes connects clients in memory, without buffers, as synctest needs.
func overPipes(s *setup) { s.pipes = true }

// startServer also checks, when the test ends, that all memory came back.
func startServer(t testing.TB, options ...option) *testServer {
	t.Helper()
	var chosen setup
	for _, choose := range options {
		choose(&chosen)
	}
	s := &testServer{}
	var listener net.Listener
	if chosen.pipes {
		s.pipes = &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
		listener = s.pipes
	} else {
		var err error
		listener, err = net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		s.addr = listener.Addr().String()
		chosen.broker = append(chosen.broker, brokertest.WithConfig(func(c *broker.Config) { c.Node.KafkaAddress = s.addr }))
	}
	if chosen.tls {
		listener, s.tls = secured(t, listener)
	}
	b := chosen.node
	if b == nil {
		b = brokertest.New(t, chosen.broker...)
	}
	chosen.config.Logger = slog.New(slog.NewTextHandler(&s.logs, nil))
	chosen.groups.Logger = chosen.config.Logger
	coordinator := groups.New(b, chosen.groups)
	t.Cleanup(coordinator.Close)
	s.Server = NewServer(b, coordinator, chosen.config)
	for _, adjust := range chosen.adjust {
		adjust(s.Server)
	}
	served := make(chan error, 1)
	go func() { served <- s.Serve(listener) }()
	t.Cleanup(func() {
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		_ = s.Shutdown(ended)
		must(t, <-served)
		s.wantMemoryFree(t)
	})
	return s
}

func (s *testServer) wantMemoryFree(t testing.TB) {
	t.Helper()
	m := s.memory
	if n := m.pool.InUse(); n != 0 {
		t.Errorf("%d bytes of pooled buffers are in use", n)
	}
	for i, b := range []*budget{m.produceFrames, m.otherFrames, m.largeFrames, m.decoded, m.waiting, m.records, m.builders, m.metadata, m.responses} {
		if !isFree(b) {
			t.Errorf("budget %d is in use", i)
		}
	}
}

func isFree(b *budget) bool {
	all, ok := b.tryReserve(b.size)
	all.release()
	return ok
}

func (s *testServer) createTopic(t testing.TB, name string, partitions int32, configs ...string) *broker.Topic {
	t.Helper()
	spec := broker.TopicSpec{Name: name, Partitions: partitions, Configs: map[string]string{}}
	for i := 0; i < len(configs); i += 2 {
		spec.Configs[configs[i]] = configs[i+1]
	}
	topic, err := s.broker.CreateTopic(t.Context(), spec)
	must(t, err)
	return topic
}

// client speaks the protocol with no retries and no choice of versions.
type client struct {
	t        testing.TB
	conn     net.Conn
	sent     int32
	awaiting []awaited
}

type awaited struct {
	correlationID int32
	resp          kmsg.Response
}

func (s *testServer) dial(t testing.TB) *client {
	t.Helper()
	c := &client{t: t}
	if s.pipes != nil {
		c.conn = s.pipes.dial()
	} else {
		var err error
		c.conn, err = net.Dial("tcp", s.addr)
		must(t, err)
	}
	if s.tls != nil {
		secure := tls.Client(c.conn, s.tls)
		must(t, secure.Handshake())
		c.conn = secure
	}
	t.Cleanup(c.close)
	return c
}

func (c *client) close() { _ = beneathTLS(c.conn).Close() }

func encodeRequest(req kmsg.Request, correlationID int32) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("test")).AppendRequest(nil, req, correlationID)
}

// encode returns the frames of requests that the caller will write.
func (c *client) encode(reqs ...kmsg.Request) (frames []byte) {
	for _, req := range reqs {
		c.sent++
		frames = append(frames, encodeRequest(req, c.sent)...)
		if produce, ok := req.(*kmsg.ProduceRequest); !ok || produce.Acks != 0 {
			c.awaiting = append(c.awaiting, awaited{c.sent, req.ResponseKind()})
		}
	}
	return frames
}

// send writes the requests in one piece.
func (c *client) send(reqs ...kmsg.Request) {
	c.t.Helper()
	c.write(c.encode(reqs...))
}

func (c *client) write(data []byte) {
	c.t.Helper()
	_ = c.conn.SetWriteDeadline(time.Now().Add(patience))
	_, err := c.conn.Write(data)
	must(c.t, err)
}

// writeAside writes data that the server may never read in full.
func (c *client) writeAside(data []byte) {
	go func() { _, _ = c.conn.Write(data) }()
}

func (c *client) readFrame() []byte {
	c.t.Helper()
	_ = c.conn.SetReadDeadline(time.Now().Add(patience))
	var size uint32
	must(c.t, binary.Read(c.conn, binary.BigEndian, &size))
	data := make([]byte, size)
	_, err := io.ReadFull(c.conn, data)
	must(c.t, err)
	return data
}

// receive reads the response to the oldest request that has had none.
func receive[R kmsg.Response](c *client) R {
	c.t.Helper()
	next, data := c.awaiting[0], c.readFrame()
	c.awaiting = c.awaiting[1:]
	if got := int32(binary.BigEndian.Uint32(data)); got != next.correlationID {
		c.t.Fatalf("got the response to request %d, want %d", got, next.correlationID)
	}
	data = data[4:]
	if next.resp.IsFlexible() && next.resp.Key() != kmsg.ApiVersions.Int16() {
		data = data[1:]
	}
	must(c.t, next.resp.ReadFrom(data))
	return next.resp.(R)
}

func call[R kmsg.Response](c *client, req kmsg.Request) R {
	c.t.Helper()
	c.send(req)
	return receive[R](c)
}

func (c *client) wantAlive() {
	c.t.Helper()
	wantCode(c.t, call[*kmsg.ApiVersionsResponse](c, kmsg.NewPtrApiVersionsRequest()).ErrorCode, nil)
}

// wantClosed fails if the server sends anything more before it closes.
func (c *client) wantClosed() {
	c.t.Helper()
	_ = c.conn.SetReadDeadline(time.Now().Add(patience))
	if n, err := c.conn.Read(make([]byte, 1)); n > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("the connection is open: read %d bytes, %v", n, err)
	}
}

// wantSilence, under synctest, checks that the server neither answers nor closes.
func (c *client) wantSilence() {
	c.t.Helper()
	synctest.Wait()
	_ = c.conn.SetReadDeadline(time.Now().Add(time.Nanosecond))
	if n, err := c.conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("want silence: read %d bytes, %v", n, err)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantCode(t testing.TB, got int16, want *kerr.Error) {
	t.Helper()
	if kerr.TypedErrorForCode(got) != want {
		t.Fatalf("got code %d (%v), want %v", got, kerr.ErrorForCode(got), want)
	}
}

func wantSame[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *pipeListener) dial() net.Conn {
	near, far := net.Pipe()
	l.conns <- far
	return near
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

type lockedBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}
