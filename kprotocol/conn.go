package kprotocol

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"runtime/debug"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/access"
)

// conn serves one client. Its goroutine reads requests and runs their
// handlers. It also writes the responses, except those of Produce, which it
// leaves to the pipeline; the two never write at the same time.
type conn struct {
	server    *Server
	socket    socket
	handler   handler
	allowance *budget
	frame     frame // Of the request being served, until its bytes are copied.
	pipeline  pipeline
	principal *access.Principal // Nil before the login, and where none is required.

	alive   context.Context // Ends when the connection is cut.
	cut     context.CancelFunc
	reading context.Context // Ends with alive, or when Shutdown begins.
	// stopReading closes the connection once what is in flight is answered.
	stopReading context.CancelFunc
}

func newConn(s *Server, raw net.Conn) *conn {
	c := &conn{server: s, allowance: newBudget(allowanceBytes)}
	c.alive, c.cut = context.WithCancel(s.alive)
	c.reading, c.stopReading = context.WithCancel(s.accepting)
	c.socket = newSocket(c.reading, raw)
	c.pipeline.conn = c
	address := raw.RemoteAddr().String()
	host, _, _ := net.SplitHostPort(address)
	c.handler = handler{
		broker:           s.broker,
		groups:           s.groups,
		log:              s.log.With("client", address),
		observer:         s.observer,
		apis:             s.apis,
		maxRequestBytes:  s.maxRequestBytes,
		maxMetadataBytes: s.maxMetadataBytes,
		maxConnections:   s.maxConnections,
		refusedStarts:    refusedStarts{},
		clientHost:       "/" + host,
	}
	return c
}

func (c *conn) serve() {
	context.AfterFunc(c.alive, c.close)
	stopInterrupting := context.AfterFunc(c.reading, c.socket.interruptRead)

	var err error
	if c.server.requireLogin {
		err = c.guard(c.logIn)
	}
	for err == nil {
		err = c.guard(c.serveRequest)
	}
	c.report(err)
	stopInterrupting()
	c.pipeline.close()
	c.socket.linger()
	c.close()
}

func (c *conn) close() {
	c.cut()
	c.stopReading()
	_ = beneathTLS(c.socket.Conn).Close()
}

// end cuts the connection, from any goroutine.
func (c *conn) end(reason error) {
	c.handler.log.Warn("cutting a Kafka connection", "reason", reason)
	c.cut()
}

var errPanic = errors.New("handler panicked")

// guard turns a panic into an error, which ends only this connection.
func (c *conn) guard(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			c.handler.log.Error("panic while serving a Kafka request", "cause", cause, "stack", string(debug.Stack()))
			err = errPanic
		}
	}()
	return work()
}

// report logs why the connection ends, quietly if that is routine.
func (c *conn) report(err error) {
	level := slog.LevelWarn
	_, network := errors.AsType[*net.OpError](err)
	if network || c.reading.Err() != nil || errors.Is(err, io.EOF) || errors.Is(err, errIdle) {
		level = slog.LevelDebug
	}
	c.handler.log.Log(context.Background(), level, "closing a Kafka connection", "reason", err)
}

func (c *conn) serveRequest() error {
	if err := c.socket.awaitRequest(); err != nil {
		return err
	}
	h, err := c.readHeader()
	if err != nil {
		return err
	}
	began := c.server.observer.begin()
	if h.key == kmsg.Produce {
		return c.dispatch(h, began) // The pipeline answers it.
	}
	c.pipeline.drain()
	if err = c.dispatch(h, began); err == nil {
		c.server.observer.answered(h.key, began)
	}
	return err
}

func (c *conn) dispatch(h header, began time.Time) (err error) {
	api := c.server.apis[h.key]
	if api == nil || !api.supports(h.version) {
		return c.serveUnsupported(h)
	}

	if c.frame, err = c.readFrame(h); err != nil {
		return err
	}
	defer c.frame.release()
	req, err := c.decode(h, api, c.frame.data)
	if err != nil {
		return err
	}
	defer req.reserved.release()
	if err := c.checkLogin(); err != nil {
		return err
	}
	if req.began = began; h.key == kmsg.Produce {
		return api.serve(broker.ForRequest(c.alive), c, req)
	}
	c.frame.release()
	ctx, done := c.handlerContext(api, req)
	defer done()
	return api.serve(ctx, c, req)
}

// serveUnsupported closes the connection, as Kafka does, unless the client is
// asking which versions it may use.
func (c *conn) serveUnsupported(h header) error {
	if h.key != kmsg.ApiVersions {
		return fmt.Errorf("%v is not supported", h)
	}
	f, err := c.readFrame(h)
	if err != nil {
		return err
	}
	f.release()
	return c.respond(h.correlationID, c.handler.unsupportedAPIVersions())
}

func (c *conn) handlerContext(api *api, req *request) (ctx context.Context, done func()) {
	switch {
	case !api.waits:
		return c.requestContext()
	case req.crowded:
		return context.WithTimeout(c.reading, crowdedWait)
	}
	ctx, cancel := context.WithCancel(c.reading)
	stop := c.socket.onHangUp(cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// requestContext is for work that is not meant to wait.
func (c *conn) requestContext() (context.Context, context.CancelFunc) {
	return context.WithTimeout(broker.ForRequest(c.alive), handlerTimeout)
}

// respond writes a response that is built already.
func (c *conn) respond(correlationID int32, resp kmsg.Response) error {
	return c.send(correlationID, resp, &reservation{})
}

// respondInTurn limits how many responses exist that no budget covers yet.
func (c *conn) respondInTurn(ctx context.Context, correlationID int32, build func() kmsg.Response) error {
	turn, err := c.server.memory.builders.reserve(ctx, 1)
	if err != nil {
		return fmt.Errorf("waiting for a turn to build a response: %w", err)
	}
	defer turn.release()
	return c.send(correlationID, build(), &turn)
}

// send gives up turn before it writes. It does not queue for memory, since the
// bytes exist already and waiting with them would leave them unbounded.
func (c *conn) send(correlationID int32, resp kmsg.Response, turn *reservation) error {
	data := appendResponse(nil, correlationID, resp)
	if len(data) > allowanceBytes {
		responses := c.server.memory.responses
		// One larger than the budget goes out alone, or it never could.
		reserved, ok := responses.tryReserve(min(len(data), responses.size))
		if !ok {
			return fmt.Errorf("no memory to send a %s response of %d bytes", kmsg.NameForKey(resp.Key()), len(data))
		}
		defer reserved.release()
	}
	turn.release()
	return c.socket.write(&net.Buffers{data})
}
