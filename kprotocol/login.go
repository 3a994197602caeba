package kprotocol

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker/access"
)

var (
	errLoginSize     = fmt.Errorf("a request before login may have %d bytes, and take %d once decoded", maxLoginFrameBytes, allowanceBytes)
	errLoginRequests = fmt.Errorf("no login within %d requests", maxLoginRequests)
)

// login is a connection's state until it has a principal. It reads and answers
// requests by itself, so no handler can be reached through it.
type login struct {
	*conn
	step      saslStep // Nil before the handshake.
	bare      bool     // After SaslHandshake v0, messages have a size and no header.
	principal *access.Principal
}

// logIn returns nil once the connection's contexts have a principal. The
// connection is cut when its token lapses.
func (c *conn) logIn() error {
	leave, err := c.server.lobby.enter(func() { c.end(errCrowdedOut) })
	if err != nil {
		return err
	}
	defer leave()
	defer time.AfterFunc(loginTimeout, func() { c.end(errSlowLogin) }).Stop()

	l := login{conn: c}
	for requests := 0; l.principal == nil; requests++ {
		if requests == maxLoginRequests {
			return errLoginRequests
		}
		if err := l.serveNext(); err != nil {
			return err
		}
	}
	c.principal = l.principal
	c.alive, c.reading = access.With(c.alive, c.principal), access.With(c.reading, c.principal)
	context.AfterFunc(c.alive, c.server.broker.OnLapse(c.principal, func(cause error) { go c.end(c.lapsed(cause)) }))
	return nil
}

var errSlowLogin = fmt.Errorf("no login within %v", loginTimeout)

// awaitsLogin reports a connection that must be kept from handlers and from shared memory.
func (c *conn) awaitsLogin() bool { return c.server.requireLogin && c.principal == nil }

// checkLogin fails from the moment that this node knows the token to have ended.
func (c *conn) checkLogin() error {
	if c.awaitsLogin() {
		return access.ErrUnauthenticated
	}
	if err := c.server.broker.CheckValid(c.principal); err != nil {
		return c.lapsed(err)
	}
	return nil
}

func (c *conn) lapsed(cause error) error {
	return fmt.Errorf("token %q: %w", c.principal.Token.ID, cause)
}

func (l *login) serveNext() error {
	if err := l.socket.awaitRequest(); err != nil {
		return err
	}
	data, err := l.socket.peek(sizeBytes)
	if err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(data)
	if size > maxLoginFrameBytes {
		return errLoginSize
	}
	if l.bare {
		return l.serveBare(int(size))
	}
	h, err := l.readHeader()
	if err != nil {
		return err
	}
	began := l.server.observer.begin()
	if err := l.serveFramed(h); err != nil {
		return err
	}
	l.server.observer.answered(h.key, began)
	return nil
}

func (l *login) expects(key kmsg.Key) bool {
	if l.step != nil {
		return key == kmsg.SASLAuthenticate
	}
	return key == kmsg.ApiVersions || key == kmsg.SASLHandshake
}

func (l *login) serveFramed(h header) error {
	if !l.expects(h.key) {
		return fmt.Errorf("%v came before a SASL login, which this listener requires", h)
	}
	api := l.server.apis[h.key]
	if !api.supports(h.version) {
		return l.serveUnsupported(h)
	}
	f, err := l.readFrame(h)
	if err != nil {
		return err
	}
	defer f.release()
	req, err := l.decode(h, api, f.data)
	if err != nil {
		return err
	}
	defer req.reserved.release()
	switch body := req.body.(type) {
	case *kmsg.SASLHandshakeRequest:
		return l.handshake(h.correlationID, body)
	case *kmsg.SASLAuthenticateRequest:
		return l.authenticate(h.correlationID, body)
	default:
		return l.respond(h.correlationID, l.handler.apiVersions(l.reading, body.(*kmsg.ApiVersionsRequest)))
	}
}

func (l *login) handshake(correlationID int32, req *kmsg.SASLHandshakeRequest) (err error) {
	l.step, err = l.handler.beginSASL(req.Mechanism)
	l.bare = req.Version == 0
	resp := req.ResponseKind().(*kmsg.SASLHandshakeResponse)
	resp.ErrorCode, resp.SupportedMechanisms = l.handler.code(err), mechanisms
	return cmp.Or(err, l.respond(correlationID, resp))
}

// authenticate gives no answer if the node cannot tell. Clients connect again
// then, whereas they take any error code as final.
func (l *login) authenticate(correlationID int32, req *kmsg.SASLAuthenticateRequest) (err error) {
	resp := req.ResponseKind().(*kmsg.SASLAuthenticateResponse)
	resp.SASLAuthBytes, l.principal, err = l.step(l.reading, req.SASLAuthBytes)
	if err != nil && !errors.Is(err, access.ErrUnauthenticated) {
		return fmt.Errorf("checking a login: %w", err)
	}
	resp.ErrorCode, resp.ErrorMessage = l.handler.outcome(err)
	return cmp.Or(err, l.respond(correlationID, resp))
}

// serveBare has no way to refuse but to close the connection.
func (l *login) serveBare(size int) error {
	data, err := l.socket.peek(sizeBytes + size)
	if err != nil {
		return err
	}
	l.socket.skip(len(data))
	var reply []byte
	if reply, l.principal, err = l.step(l.reading, data[sizeBytes:]); err != nil {
		if errors.Is(err, access.ErrUnauthenticated) {
			l.handler.code(err) // To be counted.
		}
		return err
	}
	return l.socket.write(&net.Buffers{append(binary.BigEndian.AppendUint32(nil, uint32(len(reply))), reply...)})
}
