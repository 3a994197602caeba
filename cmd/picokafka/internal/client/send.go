package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/endpoint"
)

const (
	// attemptTimeout outlasts a node's own wait for storage. A body adds the time it takes at slowestBytesPerSecond.
	attemptTimeout        = 35 * time.Second
	slowestBytesPerSecond = 64 << 10
	// From askFirstBytes on, a body waits for the node's consent. One that is refused or redirected is then not sent.
	askFirstBytes  = 1 << 20
	consentTimeout = 15 * time.Second

	// maxReplyBytes holds the largest record as JSON.
	maxReplyBytes = 1 << 31
	maxRedirects  = 8
	firstBackoff  = 50 * time.Millisecond
	maxBackoff    = time.Second
)

// ErrUnknownOutcome marks a write that failed after it may have taken effect.
var ErrUnknownOutcome = errors.New("it may or may not have taken effect")

// RefusalError is an answer other than success.
type RefusalError struct {
	Status  int
	Message string
	header  http.Header
	token   *endpoint.Token // The one that was sent.
}

func (r *RefusalError) Error() string {
	return fmt.Sprintf("%s (status %d)%s", cmp.Or(r.Message, strings.ToLower(http.StatusText(r.Status))), r.Status, r.token.Advice(r.Status, r.Message))
}

// Refused reports whether err is a refusal with this status, and the request is known to have had no effect.
func Refused(err error, status int) bool {
	refusal, ok := errors.AsType[*RefusalError](err)
	return ok && refusal.Status == status && !errors.Is(err, ErrUnknownOutcome)
}

type request struct {
	method, path string // The path is escaped.
	query        url.Values
	header       http.Header
	body         []byte
	owner        *atomic.Pointer[string]
	// once is for a request that would have its effect again.
	once bool
}

func (r *request) writes() bool { return r.method != http.MethodGet && r.method != http.MethodHead }

type reply struct {
	status int
	header http.Header
	body   []byte
}

func (r *reply) flag(name string) bool { return strings.EqualFold(r.header.Get(name), "true") }

// send tries a request until it succeeds, is refused for good, or has failed for RetryFor.
func (c *Client) send(ctx context.Context, r *request) (*reply, error) {
	var giveUp time.Time
	inDoubt := false
	for attempts, backoff := 1, firstBackoff; ; attempts, backoff = attempts+1, min(2*backoff, maxBackoff) {
		got, err := c.attempt(ctx, r)
		if err == nil {
			return got, nil
		}
		passing, doubtful := classify(err)
		inDoubt = inDoubt || doubtful && r.writes()
		if attempts == 1 {
			giveUp = time.Now().Add(c.RetryFor)
		}
		again := time.Now().Before(giveUp)
		if !c.answered.Load() {
			again, backoff = attempts < len(c.Endpoints), 0
		}
		if !passing || !again || inDoubt && r.once || !c.backOff(ctx, err, backoff) {
			return nil, explain(ctx, err, inDoubt)
		}
	}
}

// classify tells whether a failure may pass, and whether the request may have had its effect.
func classify(err error) (passing, doubtful bool) {
	if endpoint.HandshakeError(err) != nil {
		return false, false
	}
	refusal, ok := errors.AsType[*RefusalError](err)
	if !ok {
		return true, endpoint.DialError(err) == nil
	}
	switch refusal.Status {
	case http.StatusServiceUnavailable, http.StatusTooManyRequests, http.StatusRequestTimeout, http.StatusLoopDetected:
		return true, false
	case http.StatusBadGateway, http.StatusGatewayTimeout:
		return true, true
	default:
		return false, refusal.Status >= http.StatusInternalServerError
	}
}

func (c *Client) backOff(ctx context.Context, cause error, wait time.Duration) bool {
	if c.OnRetry != nil && ctx.Err() == nil {
		c.OnRetry(explain(ctx, cause, false))
	}
	select {
	case <-ctx.Done():
	case <-time.After(wait):
	}
	return ctx.Err() == nil
}

func explain(ctx context.Context, err error, inDoubt bool) error {
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	} else if failed, ok := errors.AsType[*url.Error](err); ok {
		node := "the node"
		if u, err := url.Parse(failed.URL); err == nil {
			node = u.Scheme + "://" + u.Host
		}
		if cause := endpoint.HandshakeError(err); cause != nil {
			err = fmt.Errorf("no connection to %s: %w", node, cause)
		} else {
			err = fmt.Errorf("no answer from %s: %w", node, cmp.Or(endpoint.DialError(err), failed.Err))
		}
	}
	if inDoubt {
		return fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
	}
	return err
}

// attempt follows redirects. If the node fails, the next attempt starts from another endpoint.
func (c *Client) attempt(ctx context.Context, r *request) (*reply, error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout+time.Duration(len(r.body)/slowestBytesPerSecond)*time.Second)
	defer cancel()
	current := c.current.Load()
	base := c.Endpoints[int(current)%len(c.Endpoints)]
	owner := r.owner.Load()
	if owner != nil {
		base = *owner
	}
	got, err := c.follow(ctx, base, r)
	if err == nil {
		return got, nil
	}
	if passing, _ := classify(err); passing {
		r.owner.Store(nil)
		if owner == nil {
			c.current.CompareAndSwap(current, current+1)
		}
	}
	return nil, err
}

func (c *Client) follow(ctx context.Context, base string, r *request) (*reply, error) {
	for range maxRedirects {
		got, err := c.exchange(ctx, base, r)
		if err != nil {
			return nil, err
		}
		c.answered.Store(true)
		if got.status < http.StatusMultipleChoices {
			return got, nil
		}
		if got.status != http.StatusTemporaryRedirect && got.status != http.StatusPermanentRedirect {
			return nil, c.refusalOf(got)
		}
		if base, err = nodeOf(got, base); err != nil {
			return nil, err
		}
		r.owner.Store(new(base))
	}
	return nil, &RefusalError{Status: http.StatusLoopDetected, Message: "the nodes redirect in a circle: check their --http-address"}
}

// nodeOf returns the address of the node that a redirect names. The path and the query stay the request's.
func nodeOf(redirect *reply, from string) (string, error) {
	to, err := url.Parse(redirect.header.Get("Location"))
	if err != nil || to.Host == "" || to.Scheme != "https" && (to.Scheme != "http" || endpoint.IsTLS(from)) {
		return "", &RefusalError{Status: redirect.status, Message: "a redirect does not lead to a node, or would leave TLS"}
	}
	prefix, _, _ := strings.Cut(to.EscapedPath(), "/_") // Where the client's own part begins.
	return to.Scheme + "://" + to.Host + prefix, nil
}

func (c *Client) exchange(ctx context.Context, base string, r *request) (*reply, error) {
	req, err := http.NewRequestWithContext(ctx, r.method, base+r.path, bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	req.URL.RawQuery, req.Header = r.query.Encode(), r.header.Clone()
	c.Token.Sign(req.Header)
	if len(r.body) >= askFirstBytes {
		req.Header.Set("Expect", "100-continue")
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	var body bytes.Buffer
	if _, err := body.ReadFrom(io.LimitReader(resp.Body, maxReplyBytes)); err != nil {
		return nil, fmt.Errorf("the answer of %s broke off: %w", base, err)
	}
	return &reply{resp.StatusCode, resp.Header, body.Bytes()}, nil
}

// refusalOf finds the reason in the JSON of pico or the text of Durable Streams.
func (c *Client) refusalOf(got *reply) *RefusalError {
	const maxMessageBytes = 1 << 10
	var problem struct{ Error, Message string }
	if json.Unmarshal(got.body, &problem) != nil && strings.HasPrefix(got.header.Get("Content-Type"), "text/plain") {
		problem.Message = strings.TrimSpace(string(got.body))
	}
	message := cmp.Or(problem.Message, problem.Error, got.header.Get("X-Error"))
	message = strings.Replace(message, "with ?partition=", "with --partition ", 1) // The node advises in the words of HTTP.
	return &RefusalError{Status: got.status, Message: message[:min(len(message), maxMessageBytes)], header: got.header, token: c.Token}
}
