package httpview

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/access"
)

// paramToken is for EventSource, which sends no headers.
const paramToken = "token"

var errUnfitForURL = fmt.Errorf("%w: only a token that expires, and can do nothing but read streams, may be given in a URL", access.ErrUnauthenticated)

// entrance is how a family of routes takes tokens.
type entrance struct {
	audiences access.Audiences
	inURL     bool // For reads.
	asBasic   bool
	// plainText is the form in which Durable Streams refuses a token.
	plainText bool
}

var (
	picoEntrance     = entrance{audiences: access.Pico, inURL: true}
	dsEntrance       = entrance{audiences: access.DurableStreams, inURL: true, plainText: true}
	adminEntrance    = entrance{audiences: access.Admin}
	registryEntrance = entrance{audiences: access.Admin | access.Kafka, asBasic: true}
	// openEntrance is for what any valid token may ask.
	openEntrance = entrance{audiences: access.AnyAudience}
)

// doorkeeper finds out who makes a request.
type doorkeeper struct {
	broker   *broker.Broker
	required bool
}

// wireTokenKey holds the client's token, with which this node asks others on its behalf.
type wireTokenKey struct{}

// admit runs handle with the client's principal in the request's context.
func (d doorkeeper) admit(e echo.Context, in entrance, handle func() error) error {
	if !d.required {
		return handle()
	}
	varyBy(e, echo.HeaderAuthorization) // With a prefix of its own, each token means another stream by one URL.
	r := e.Request()
	wire, inURL := in.token(r)
	p, err := d.authenticate(r.Context(), wire, in.audiences)
	if err == nil && inURL && !p.Token.Scope.FitsURL() {
		err = errUnfitForURL
	}
	if err == nil {
		e.SetRequest(r.WithContext(context.WithValue(access.With(r.Context(), p), wireTokenKey{}, wire)))
		err = handle()
	}
	return in.explain(e, p, err)
}

// token returns "" only if the request has none. A malformed one must not pass as anonymous.
func (in entrance) token(r *http.Request) (wire string, inURL bool) {
	header := r.Header.Get(echo.HeaderAuthorization)
	if header == "" && in.inURL && isRead(r.Method) {
		wire = r.URL.Query().Get(paramToken)
		return wire, wire != ""
	}
	switch scheme, rest, _ := strings.Cut(header, " "); {
	case strings.EqualFold(scheme, "Bearer"):
		wire = strings.TrimSpace(rest)
	case strings.EqualFold(scheme, "Basic") && in.asBasic:
		// The password names its own id, which may have a colon.
		pair, _ := base64.StdEncoding.DecodeString(strings.TrimSpace(rest))
		wire = string(pair[strings.LastIndexByte(string(pair), ':')+1:])
	}
	return cmp.Or(wire, header), false
}

func (d doorkeeper) authenticate(ctx context.Context, wire string, audiences access.Audiences) (*access.Principal, error) {
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	if wire == "" {
		return d.broker.AuthenticateAnonymous(ctx, audiences)
	}
	credential, err := access.ParseCredential(wire)
	if err != nil {
		return nil, err
	}
	return d.broker.Authenticate(ctx, credential, audiences)
}

// explain makes a refusal of err, if it concerns the token. One who gave none is asked for one.
func (in entrance) explain(e echo.Context, p *access.Principal, err error) error {
	var refusal *problem
	switch denied := errors.Is(err, access.ErrDenied); {
	case errors.Is(err, access.ErrUnauthenticated), denied && p.Anonymous:
		e.Response().Header().Set(echo.HeaderWWWAuthenticate, "Bearer")
		e.Response().Header().Set(echo.HeaderConnection, "close") // A stranger does not get to keep its place.
		refusal = refuse(http.StatusUnauthorized, "unauthenticated", "%v", err)
	case denied:
		refusal = refuse(http.StatusForbidden, "permission_denied", "%v", err)
	default:
		return err
	}
	refusal.plainText = in.plainText
	return refusal
}

func (c call) principal() *access.Principal { return access.From(c.Request().Context()) }

// rule refuses a request before its body is read or it is sent to another node.
// The broker judges the call that follows by the same rules.
type rule func(call) error

// anyToken is for a route whose answer is cut down to what the token may see.
func anyToken(call) error { return nil }

// needs is any one of ops.
func needs(ops access.Ops) rule {
	return func(c call) error { return c.principal().Check(ops) }
}

// onStream is any one of ops, on the stream that the path names.
func onStream(ops access.Ops) rule {
	return func(c call) error {
		name, err := c.streamName()
		if err != nil {
			return err
		}
		return c.principal().CheckStream(ops, name)
	}
}

// onPost tells a trim from a close from an append.
func onPost(c call) error {
	if c.words == picoWords && c.header(headerTrimSeq) != "" {
		return onStream(access.Trim)(c)
	}
	if !c.flag(c.words.closed) {
		return onStream(access.Append)(c)
	}
	if err := onStream(access.Close)(c); err != nil || c.Request().ContentLength <= 0 {
		return err // If a body of unstated length has records, the broker asks for append.
	}
	return onStream(access.Append)(c)
}

func onListedPrefix(c call) error { return c.principal().CheckStream(access.List, c.listedPrefix()) }

// onSchemaFile is op on the subject that the path names.
func onSchemaFile(op access.Ops) rule {
	return func(c call) error { return c.principal().CheckSubject(op, c.schemaName()) }
}

func seesSchemaFile(c call) error {
	return cmp.Or(c.principal().Check(access.StreamInspect|access.Head), c.principal().CheckSeesSubject(c.schemaName()))
}

// onTopic is op on the topic in an admin path.
func (a *admin) onTopic(op access.Ops) rule {
	return func(c call) error {
		if err := c.principal().Check(op); err != nil {
			return err
		}
		t, err := a.topic(c)
		if err != nil {
			return err
		}
		return broker.Authorize(c.Request().Context(), op, t)
	}
}

func onGroup(c call) error { return c.principal().CheckGroup(c.param("group")) }

func onGroupChange(c call) error { return c.principal().CheckGroupChange(c.param("group")) }
