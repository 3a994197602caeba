// Package client calls a cluster's stream listeners, in the pico protocol or in Durable Streams.
//
// Invariants:
//   - A request that may have taken effect is sent again only if that cannot repeat the effect.
//   - A write that fails after it may have taken effect fails with ErrUnknownOutcome.
//   - Until some node has answered, each endpoint is tried once, so that a wrong address fails at once.
//   - The token follows redirects, but nothing leads it from https to http.
//   - A refused token or certificate is not tried again.
package client

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/endpoint"
)

// Protocol is how a client speaks.
type Protocol string

// The protocols of a stream listener.
const (
	Pico Protocol = "pico"
	DS   Protocol = "ds"
)

// DefaultEndpoint is the stream listener of a node with no flags.
const DefaultEndpoint = "http://127.0.0.1:4437"

// Config is what a Client is made from.
type Config struct {
	Endpoints []string
	Protocol  Protocol
	HTTP2     bool
	// Token and Roots may be nil.
	Token *endpoint.Token
	Roots *x509.CertPool
	// RetryFor is how long a request is tried again after its first failure.
	RetryFor time.Duration
	// OnRetry, if it is set, is told of each failure that another attempt will follow.
	OnRetry func(error)
}

// Client is safe for concurrent use.
type Client struct {
	Config
	http     *http.Client
	current  atomic.Uint32 // Which endpoint, modulo their number.
	answered atomic.Bool
}

const maxIdleConnections = 1 << 16

// New connects to nothing yet.
func New(config Config) (*Client, error) {
	c := &Client{Config: config}
	c.Endpoints = nil
	for _, given := range config.Endpoints {
		base, err := endpoint.Parse("--endpoint", given, DefaultEndpoint)
		if err != nil {
			return nil, err
		}
		c.Endpoints = append(c.Endpoints, base)
		if c.Token != nil && endpoint.IsTLS(base) != endpoint.IsTLS(c.Endpoints[0]) {
			return nil, errors.New("--endpoint mixes https and http, so a failure could send the token in the clear")
		}
	}
	transport := endpoint.NewTransport(c.Roots)
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = maxIdleConnections, maxIdleConnections
	transport.ExpectContinueTimeout = consentTimeout
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetHTTP1(!c.HTTP2)
	transport.Protocols.SetHTTP2(c.HTTP2)
	transport.Protocols.SetUnencryptedHTTP2(c.HTTP2)
	c.http = &http.Client{Transport: transport, CheckRedirect: endpoint.KeepRedirects}
	return c, nil
}

// Close drops the connections that are idle.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Stream is one stream, or one of its partitions. It is safe for concurrent use.
type Stream struct {
	*Client
	// Name starts with a slash.
	Name      string
	partition *int32
	// provedSole is nil unless the stream is from Sole.
	provedSole *atomic.Bool
	// owner is the node that the last redirect led to, while it answers.
	owner atomic.Pointer[string]
}

// Stream takes a name with or without its first slash. partition may be nil.
func (c *Client) Stream(name string, partition *int32) (*Stream, error) {
	if strings.Contains(name, "://") {
		return nil, errors.New("a stream is named by its path, such as /orders/eu: give the node's URL with --endpoint")
	}
	name = "/" + strings.TrimPrefix(name, "/")
	for segment := range strings.SplitSeq(name[1:], "/") {
		if segment == "" || segment == "." || segment == ".." { // A proxy would make another stream's name of it.
			return nil, fmt.Errorf("%q is not a stream's name: the parts between its slashes cannot be ., .. or empty", name)
		}
	}
	if partition != nil && *partition < 0 {
		return nil, errors.New("--partition must not be negative")
	}
	return &Stream{Client: c, Name: name, partition: partition}, nil
}

// Partition returns one of the stream's.
func (s *Stream) Partition(index int32) *Stream {
	one := &Stream{Client: s.Client, Name: s.Name, partition: &index}
	one.owner.Store(s.owner.Load())
	return one
}

// request is for the protocol's own prefix, which a node serves whatever its --protocol.
func (s *Stream) request(method string) *request {
	r := s.requestUnder("/_"+string(s.Protocol), method)
	if s.partition != nil {
		r.query.Set("partition", strconv.Itoa(int(*s.partition)))
	} else if s.provedSole != nil && s.provedSole.Load() {
		r.query.Set("partition", "0")
	}
	return r
}

func (s *Stream) send(ctx context.Context, r *request) (*reply, error) {
	got, err := s.Client.send(ctx, r)
	if err == nil && s.provedSole != nil {
		s.provedSole.Store(true)
	}
	return got, err
}

func (s *Stream) requestUnder(prefix, method string) *request {
	path := (&url.URL{Path: prefix + s.Name}).EscapedPath()
	return &request{method: method, path: path, query: url.Values{}, header: http.Header{}, owner: &s.owner}
}

// name picks what the client's protocol calls a header or a parameter.
func (c *Client) name(inPico, inDS string) string {
	if c.Protocol == DS {
		return inDS
	}
	return inPico
}

// headerName is for a header whose names differ only in their first word.
func (c *Client) headerName(suffix string) string { return c.name("Pico-", "Stream-") + suffix }

// NeedPico refuses what only the pico protocol has.
func (c *Client) NeedPico(what string) error {
	if c.Protocol == Pico {
		return nil
	}
	return fmt.Errorf("%s is not part of Durable Streams: give --protocol pico, which reaches the same streams", what)
}
