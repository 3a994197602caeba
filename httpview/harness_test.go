package httpview

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/brokertest"
	"github.com/picokafka/picokafka/httpview/internal/pico"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	asJSON   = "Content-Type: " + pico.JSONType
	asBinary = "Content-Type: " + pico.BinaryType
)

// node is a server on a broker of its own, with a client for it.
type node struct {
	t      *testing.T
	broker *broker.Broker
	server *Server
	dial   func() (net.Conn, error)
	client *http.Client
}

type setup struct {
	config Config
	broker []brokertest.Option
	http2  bool
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// start serves streams on a loopback port.
func start(t *testing.T, s setup) *node {
	t.Helper()
	b := brokertest.New(t, s.broker...)
	return serveTCP(t, b, NewStreamServer(b, s.config), s.http2)
}

func serveTCP(t *testing.T, b *broker.Broker, server *Server, http2 bool) *node {
	t.Helper()
	return serveOn(t, b, server, must(net.Listen("tcp", "127.0.0.1:0")), http2)
}

func serveOn(t *testing.T, b *broker.Broker, server *Server, listener net.Listener, http2 bool) *node {
	n := &node{t: t, broker: b, server: server, dial: func() (net.Conn, error) { return net.Dial("tcp", listener.Addr().String()) }}
	return n.serve(listener, http2)
}

// onBothProtocols runs test over HTTP/1.1 and over h2c.
func onBothProtocols(t *testing.T, test func(t *testing.T, http2 bool)) {
	t.Helper()
	t.Run("HTTP1", func(t *testing.T) { test(t, false) })
	t.Run("HTTP2", func(t *testing.T) { test(t, true) })
}

// inFakeTime serves streams over pipes, which have no buffers, on a fake clock.
func inFakeTime(t *testing.T, s setup, test func(*testing.T, *node)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		b := brokertest.New(t, s.broker...)
		t.Cleanup(func() { time.Sleep(time.Second) }) // net/http lingers over a connection with unread input.
		listener := &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
		n := &node{t: t, broker: b, server: NewStreamServer(b, s.config), dial: listener.dial}
		test(t, n.serve(listener, s.http2))
	})
}

func (n *node) serve(listener net.Listener, http2 bool) *node {
	var protocols http.Protocols
	protocols.SetHTTP1(!http2)
	protocols.SetUnencryptedHTTP2(http2)
	n.client = &http.Client{Transport: &http.Transport{
		Protocols:   &protocols,
		HTTP2:       &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10},
		DialContext: func(context.Context, string, string) (net.Conn, error) { return n.dial() },
	}}
	n.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	served := make(chan error)
	go func() { served <- n.server.Serve(listener) }()
	n.t.Cleanup(func() {
		n.client.CloseIdleConnections()
		_ = n.server.Shutdown(n.t.Context()) // That context has ended, so nothing is waited for.
		if err := <-served; err != nil {
			n.t.Errorf("Serve returned %v", err)
		}
		if held := n.server.buffers.InUse(); held != 0 {
			n.t.Errorf("%d bytes of request memory were never released", held)
		}
	})
	return n
}

type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
	close  sync.Once
}

func (l *pipeListener) dial() (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.conns <- server:
		return client, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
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
	l.close.Do(func() { close(l.closed) })
	return nil
}

func (*pipeListener) Addr() net.Addr { return &net.UnixAddr{Name: "pipe"} }

// request is built from a line such as "GET /a" and headers such as "A: b".
func request(line string, body io.Reader, headers ...string) *http.Request {
	method, target, _ := strings.Cut(line, " ")
	req := must(http.NewRequest(method, "http://localhost"+target, body))
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ":")
		req.Header.Add(name, strings.TrimSpace(value))
	}
	return req
}

// reply is a response, read to its end. A status of 0 means that it was cut off.
type reply struct {
	t      *testing.T
	line   string
	status int
	header http.Header
	body   string
}

func (n *node) do(line, body string, headers ...string) reply {
	return n.send(request(line, strings.NewReader(body), headers...))
}

func (n *node) send(req *http.Request) reply {
	r := reply{t: n.t, line: req.Method + " " + req.URL.RequestURI()}
	resp, err := n.client.Do(req)
	if err != nil {
		r.body = err.Error()
		return r
	}
	defer resp.Body.Close()
	if body, err := io.ReadAll(resp.Body); err == nil {
		r.status, r.header, r.body = resp.StatusCode, resp.Header, string(body)
	}
	return r
}

// begin sends a request in the background.
func (n *node) begin(req *http.Request) <-chan reply {
	done := make(chan reply, 1)
	go func() { done <- n.send(req) }()
	return done
}

// want checks the status and headers. "Name:" means that it must be absent.
func (r reply) want(status int, headers ...string) reply {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("%.100s: got %d %.300s; want %d", r.line, r.status, r.body, status)
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ":")
		if got := r.header.Get(name); got != strings.TrimSpace(value) {
			r.t.Fatalf("%.100s: got %s: %s; want %s", r.line, name, got, header)
		}
	}
	return r
}

func (r reply) wantBody(body string) {
	r.t.Helper()
	if got := strings.TrimSuffix(r.body, "\n"); got != body {
		r.t.Fatalf("%.100s: got %.500q; want %.500q", r.line, got, body)
	}
}

// wantError checks an error's status and code, and that its message names cause.
func (r reply) wantError(status int, code, cause string) {
	r.t.Helper()
	var got struct{ Error, Message string }
	err := json.Unmarshal([]byte(r.want(status, "Content-Type: application/json", "Cache-Control: no-store").body), &got)
	if err != nil || got.Error != code || !strings.Contains(got.Message, cause) {
		r.t.Fatalf("%.100s: got %s; want %s that names %q", r.line, r.body, code, cause)
	}
}

func (r reply) wantBadRequest(cause string) {
	r.t.Helper()
	r.wantError(http.StatusBadRequest, "bad_request", cause)
}

// fill creates a stream and appends each body in a request of its own.
func (n *node) fill(path string, bodies ...string) {
	n.t.Helper()
	n.do("PUT "+path, "").want(201)
	for _, body := range bodies {
		n.do("POST "+path, body).want(200)
	}
}
