package client

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"sync/atomic"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/endpoint"
)

// LacksRight reports whether the node refused only this request, and may allow the caller others.
// With no token that is a 401, since the anonymous token may apply.
func (c *Client) LacksRight(err error) bool {
	refusal, ok := errors.AsType[*RefusalError](err)
	return ok && (endpoint.LacksRight(refusal.Status, refusal.Message) || c.Token == nil && refusal.Status == http.StatusUnauthorized)
}

// CheckToken returns nil if a node accepts the token, whatever its rights.
func (c *Client) CheckToken(ctx context.Context) error {
	_, err := c.listPage(ctx, url.Values{"limit": {"1"}})
	if c.Token != nil && c.LacksRight(err) {
		return nil
	}
	return err
}

// HeadIfAllowed is Head for a verb that can do without. It returns nil if the token lacks head.
func (s *Stream) HeadIfAllowed(ctx context.Context) (*Info, error) {
	got, err := s.send(ctx, s.request(http.MethodHead))
	switch {
	case s.LacksRight(err):
		return nil, nil
	case err != nil:
		return nil, s.explainHead(ctx, err)
	}
	return new(s.infoOf(got)), nil
}

// Sole is for a stream whose partitions cannot be counted. The node refuses a read or a producer that names
// none of several, so once it has taken one, later requests name partition 0, which stays right if more are added.
func (s *Stream) Sole() *Stream {
	return &Stream{Client: s.Client, Name: s.Name, provedSole: new(atomic.Bool)}
}

// Describe returns a stream's settings as JSON. Their own route needs the audience admin, so it falls back on HEAD.
func (s *Stream) Describe(ctx context.Context) (json.RawMessage, error) {
	settings, err := s.Alter(ctx, nil)
	if !Refused(err, http.StatusUnauthorized) || s.Protocol != Pico {
		return settings, err
	}
	info, err := s.Head(ctx)
	if err != nil {
		return nil, err
	}
	text := func(header string) *string {
		if header == "" {
			return nil
		}
		return &header
	}
	number := func(header string) *int64 {
		if n, err := strconv.ParseInt(header, 10, 64); err == nil {
			return &n
		}
		return nil
	}
	return json.Marshal(struct {
		Schema         *string `json:"schema"`
		SchemaValidate bool    `json:"schemaValidate"`
		KafkaTopic     *string `json:"kafkaTopic"`
		Partitions     *int64  `json:"partitions"`
		RetentionMs    *int64  `json:"retentionMs"`
		RetentionBytes *int64  `json:"retentionBytes"`
	}{text(info.Schema), info.SchemaValidate, text(info.KafkaTopic), number(info.Partitions), number(info.RetentionMs), number(info.RetentionBytes)})
}
