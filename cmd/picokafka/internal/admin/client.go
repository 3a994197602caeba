package admin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"time"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/endpoint"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/profile"
)

const (
	// callTimeout outlasts a node's own waits, so that its account of a failure arrives.
	callTimeout   = 3 * time.Minute
	maxReplyBytes = 64 << 20
	pageLimit     = "1000"
)

// client calls one node's admin API.
type client struct {
	endpoint string
	token    *endpoint.Token
	http     *http.Client
}

func newClient(address string, connection profile.Connection) (*client, error) {
	base, err := endpoint.Parse("--admin-endpoint", address, "http://127.0.0.1:9090")
	if err != nil {
		return nil, err
	}
	return &client{
		endpoint: base, token: connection.Token,
		http: &http.Client{Transport: endpoint.NewTransport(connection.Roots), Timeout: callTimeout, CheckRedirect: endpoint.KeepRedirects},
	}, nil
}

// call returns the reply's JSON, or nothing if there is none. path is escaped already.
func (c *client) call(ctx context.Context, method, path string, query url.Values, body []byte) (json.RawMessage, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.endpoint+"/admin"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.URL.RawQuery = query.Encode()
	c.token.Sign(req.Header)
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, c.explainSilence(method, err)
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(resp.Body, maxReplyBytes))
	switch {
	case err != nil:
		return nil, c.explainSilence(method, err)
	case resp.StatusCode == http.StatusNoContent:
		return nil, nil
	case resp.StatusCode >= http.StatusMultipleChoices || !json.Valid(reply):
		return nil, c.explainRefusal(resp.StatusCode, reply)
	}
	return bytes.TrimSpace(reply), nil
}

func (c *client) explainSilence(method string, err error) error {
	if cause := endpoint.HandshakeError(err); cause != nil {
		return fmt.Errorf("no connection to %s (--admin-endpoint): %w", c.endpoint, cause)
	}
	if cause := endpoint.DialError(err); cause != nil {
		return fmt.Errorf("no node answers at %s (--admin-endpoint): %w", c.endpoint, cause)
	}
	if method != http.MethodGet {
		return fmt.Errorf("the change may or may not have been made: %w", err)
	}
	return err
}

func (c *client) explainRefusal(status int, reply []byte) error {
	if status == http.StatusBadRequest && !endpoint.IsTLS(c.endpoint) && !json.Valid(reply) && bytes.Contains(bytes.ToLower(reply), []byte("https")) {
		return fmt.Errorf("%s speaks TLS: give --admin-endpoint with https://", c.endpoint)
	}
	var refusal struct{ Error, Message string }
	// Only the stream listener's errors have a message.
	if json.Unmarshal(reply, &refusal) != nil || refusal.Error == "" || refusal.Message != "" {
		return fmt.Errorf("%s answers %d, and not as an admin listener would: check --admin-endpoint", c.endpoint, status)
	}
	return fmt.Errorf("%s (status %d)%s", refusal.Error, status, c.token.Advice(status, refusal.Error))
}

func (c *client) get(ctx context.Context, path string, query url.Values) (json.RawMessage, error) {
	return c.call(ctx, http.MethodGet, path, query, nil)
}

func post[Body any](ctx context.Context, c *client, path string, body Body) (json.RawMessage, error) {
	encoded, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	return c.call(ctx, http.MethodPost, path, nil, encoded)
}

// page is one reply of a list.
type page struct {
	Items []json.RawMessage
	Next  *string
	// CaughtUp is false if the node could not read the newest metadata.
	CaughtUp *bool
	// Unavailable is the nodes whose items are missing.
	Unavailable []struct {
		NodeID int32
		Error  string
	}
}

// list yields the items of all pages. If inspect is not nil, it sees each page first.
func (c *client) list(ctx context.Context, path, prefix string, inspect func(page)) iter.Seq2[json.RawMessage, error] {
	return func(yield func(json.RawMessage, error) bool) {
		for cursor := new(""); cursor != nil; {
			var p page
			reply, err := c.get(ctx, path, url.Values{"limit": {pageLimit}, "cursor": {*cursor}, "prefix": {prefix}})
			if err := cmp.Or(err, json.Unmarshal(reply, &p)); err != nil {
				yield(nil, err)
				return
			}
			if inspect != nil {
				inspect(p)
			}
			for _, item := range p.Items {
				if !yield(item, nil) {
					return
				}
			}
			cursor = p.Next
		}
	}
}
