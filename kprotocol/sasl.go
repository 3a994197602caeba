package kprotocol

import (
	"context"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/access"
)

const (
	mechanismPlain    = "PLAIN"
	mechanismSCRAM256 = "SCRAM-SHA-256"
	mechanismSCRAM512 = "SCRAM-SHA-512"
)

var mechanisms = []string{mechanismPlain, mechanismSCRAM256, mechanismSCRAM512}

// None of these repeats what the client sent, since a token may be in any field.
var (
	errMechanism      = refuse(kerr.UnsupportedSaslMechanism, "the SASL mechanism is none of %s", strings.Join(mechanisms, ", "))
	errMalformedPlain = fmt.Errorf("%w: the PLAIN message is malformed, or its authorization id is not the username", access.ErrUnauthenticated)
	errUsername       = fmt.Errorf("%w: the username must be the token's id", access.ErrUnauthenticated)
)

// saslStep answers a client's message. It returns the principal with its last answer.
type saslStep func(ctx context.Context, message []byte) ([]byte, *access.Principal, error)

func (h *handler) beginSASL(mechanism string) (saslStep, error) {
	switch mechanism {
	case mechanismPlain:
		return h.checkPlain, nil
	case mechanismSCRAM256:
		return h.broker.NewSCRAM(broker.SCRAMSHA256).Step, nil
	case mechanismSCRAM512:
		return h.broker.NewSCRAM(broker.SCRAMSHA512).Step, nil
	default:
		return nil, errMechanism
	}
}

// checkPlain reads: authorization id | 0 | username | 0 | password (RFC 4616).
func (h *handler) checkPlain(ctx context.Context, message []byte) ([]byte, *access.Principal, error) {
	fields := strings.Split(string(message), "\x00")
	if len(fields) != 3 || fields[0] != "" && fields[0] != fields[1] {
		return nil, nil, errMalformedPlain
	}
	credential, err := access.ParseCredential(fields[2])
	if err != nil {
		return nil, nil, err
	}
	if credential.ID != fields[1] {
		return nil, nil, errUsername
	}
	p, err := h.broker.Authenticate(ctx, credential, access.Kafka)
	return nil, p, err
}

var errNoLoginDue = refuse(kerr.IllegalSaslState, "this connection has logged in already, or the listener asks for no login")

// saslHandshake (key 17) is reached only when no login is due. There is no
// re-authentication, since a token's life cannot be extended.
func (h *handler) saslHandshake(_ context.Context, req *kmsg.SASLHandshakeRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.SASLHandshakeResponse)
	resp.ErrorCode = h.code(errNoLoginDue)
	return resp
}

// saslAuthenticate (key 36) is like saslHandshake.
func (h *handler) saslAuthenticate(_ context.Context, req *kmsg.SASLAuthenticateRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.SASLAuthenticateResponse)
	resp.ErrorCode, resp.ErrorMessage = h.outcome(errNoLoginDue)
	return resp
}
