package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/picokafka/picokafka/broker/access"
)

// Settings are those of a new stream, as the node takes them. An empty one keeps the node's default.
type Settings struct {
	ContentType, TTL, ExpiresAt string
	Schema                      string
	Closed, SchemaValidate      bool
	// Only pico has these.
	KafkaTopic, Partitions, RetentionMs, RetentionBytes string
}

// Create reports false if the stream exists with the same settings.
func (s *Stream) Create(ctx context.Context, settings Settings) (created bool, err error) {
	r := s.request(http.MethodPut)
	for name, value := range map[string]string{
		"Content-Type":             settings.ContentType,
		s.headerName("TTL"):        settings.TTL,
		s.headerName("Expires-At"): settings.ExpiresAt,
		s.headerName("Schema"):     settings.Schema,
		"Pico-Kafka-Topic":         settings.KafkaTopic,
		"Pico-Partitions":          settings.Partitions,
		"Pico-Retention-Ms":        settings.RetentionMs,
		"Pico-Retention-Bytes":     settings.RetentionBytes,
	} {
		if strings.HasPrefix(name, "Pico-") && value != "" {
			err = s.NeedPico("--" + strings.ToLower(strings.TrimPrefix(name, "Pico-")))
		}
		if err != nil {
			return false, err
		}
		if value != "" {
			r.header.Set(name, value)
		}
	}
	if settings.SchemaValidate {
		r.header.Set(s.headerName("Schema-Validate"), "true")
	}
	if settings.Closed {
		r.header.Set(s.headerName("Closed"), "true")
	}
	got, err := s.send(ctx, r)
	return err == nil && got.status == http.StatusCreated, err
}

// Info is what HEAD gives. What the node left out is empty.
type Info struct {
	Settings
	Start, Next string
}

// MediaType is the content type without its parameters, in lower case.
func MediaType(contentType string) string {
	parsed, _, _ := mime.ParseMediaType(contentType)
	return parsed
}

// Head returns a refusal with status 404 if there is no such stream.
func (s *Stream) Head(ctx context.Context) (Info, error) {
	got, err := s.send(ctx, s.request(http.MethodHead))
	if err != nil {
		return Info{}, s.explainHead(ctx, err)
	}
	return s.infoOf(got), nil
}

// explainHead asks again with GET, since the answer to HEAD has no body to give a reason in.
func (s *Stream) explainHead(ctx context.Context, err error) error {
	refusal, ok := errors.AsType[*RefusalError](err)
	if !ok || refusal.Message != "" {
		return err
	}
	_, reason := s.Read(ctx, Now)
	switch sameStatus := Refused(reason, refusal.Status); {
	case s.LacksRight(err) && (!sameStatus || s.Token != nil && s.LacksRight(reason)): // GET needs another right.
		refusal.Message = fmt.Sprintf("%v: the token lacks head on %q", access.ErrDenied, s.Name)
	case sameStatus:
		return reason
	}
	return err
}

func (s *Stream) infoOf(got *reply) Info {
	get := got.header.Get
	return Info{
		Start: get("Pico-Start-Seq"), Next: s.nextOf(got),
		Settings: Settings{
			ContentType: get("Content-Type"), TTL: get(s.headerName("TTL")), ExpiresAt: get(s.headerName("Expires-At")), Closed: got.flag(s.headerName("Closed")),
			KafkaTopic: get("Pico-Kafka-Topic"), Partitions: get("Pico-Partitions"), RetentionMs: get("Pico-Retention-Ms"), RetentionBytes: get("Pico-Retention-Bytes"),
			Schema: get(s.headerName("Schema")), SchemaValidate: got.flag(s.headerName("Schema-Validate")),
		},
	}
}

func (c *Client) nextOf(got *reply) string {
	return got.header.Get(c.name("Pico-Next-Seq", "Stream-Next-Offset"))
}

// Seal closes the stream for good, and returns its end.
func (s *Stream) Seal(ctx context.Context) (next string, err error) {
	r := s.request(http.MethodPost)
	r.header.Set(s.headerName("Closed"), "true")
	got, err := s.send(ctx, r)
	if err != nil {
		return "", err
	}
	return s.nextOf(got), nil
}

// Trim drops the records before seq, and returns the stream's start.
func (s *Stream) Trim(ctx context.Context, seq uint64) (start string, err error) {
	if err := s.NeedPico("trim"); err != nil {
		return "", err
	}
	r := s.request(http.MethodPost)
	r.header.Set("Pico-Trim-Seq", strconv.FormatUint(seq, 10))
	got, err := s.send(ctx, r)
	if err != nil {
		return "", err
	}
	return got.header.Get("Pico-Start-Seq"), nil
}

// Delete reports false if there was no such stream.
func (s *Stream) Delete(ctx context.Context) (deleted bool, err error) {
	r := s.request(http.MethodDelete)
	r.once = true // The name may be another stream's by then.
	if _, err = s.send(ctx, r); !Refused(err, http.StatusNotFound) && !Refused(err, http.StatusGone) {
		return err == nil, err
	}
	// Any other server has a 404 too, but one in JSON or HTML.
	if refusal, _ := errors.AsType[*RefusalError](err); !slices.Contains([]string{"", "text/plain"}, MediaType(refusal.header.Get("Content-Type"))) {
		return false, errNotANode
	}
	return false, nil
}

// Alter changes the settings that are named, and returns all of them as JSON. With none it only asks.
func (s *Stream) Alter(ctx context.Context, changes map[string]json.RawMessage) (_ json.RawMessage, err error) {
	r := s.requestUnder("/_streams", http.MethodGet)
	if len(changes) > 0 {
		r.method = http.MethodPatch
		r.header.Set("Content-Type", "application/json")
		if r.body, err = json.Marshal(changes); err != nil {
			return nil, err
		}
	}
	got, err := s.send(ctx, r)
	if err != nil {
		return nil, err
	}
	if !json.Valid(got.body) {
		return nil, errNotANode
	}
	return json.RawMessage(strings.TrimSpace(string(got.body))), nil
}

var errNotANode = errors.New("the answer is not that of a stream listener: check --endpoint")

// Entry is a stream in a listing. Its seqs are nil if their owner could not be asked.
type Entry struct {
	Name        string `json:"name"`
	Start       *int64 `json:"start_seq"`
	Next        *int64 `json:"next_seq"`
	Closed      bool   `json:"closed"`
	Unavailable string `json:"unavailable"`
}

// List yields the streams whose names start with prefix, in order. A limit of 0 is all of them.
func (c *Client) List(ctx context.Context, prefix string, limit int) iter.Seq2[Entry, error] {
	const pageLimit = 1000
	return func(yield func(Entry, error) bool) {
		if err := c.NeedPico("ls"); err != nil {
			yield(Entry{}, err)
			return
		}
		for after, listed, more := "", 0, true; more && (limit == 0 || listed < limit); {
			size := pageLimit
			if limit > 0 {
				size = min(size, limit-listed)
			}
			page, err := c.listPage(ctx, url.Values{"prefix": {prefix}, "start_after": {after}, "limit": {fmt.Sprint(size)}})
			if err != nil {
				yield(Entry{}, err)
				return
			}
			for _, entry := range page.Streams {
				if !yield(entry, nil) {
					return
				}
				after, listed = entry.Name, listed+1
			}
			after, more = cmp.Or(page.Next, after), *page.HasMore
		}
	}
}

type listing struct {
	Streams []Entry `json:"streams"`
	HasMore *bool   `json:"has_more"`
	// Next is a whole path, where a name may lack the token's prefix.
	Next string `json:"next"`
}

func (c *Client) listPage(ctx context.Context, query url.Values) (page listing, err error) {
	got, err := c.send(ctx, &request{method: http.MethodGet, path: "/_" + string(c.Protocol) + "/", query: query, header: http.Header{}, owner: new(atomic.Pointer[string])})
	if Refused(err, http.StatusNotFound) || err == nil && (json.Unmarshal(got.body, &page) != nil || page.HasMore == nil) {
		err = errNotANode
	}
	return page, err
}
