package httpview

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/labstack/echo/v4"

	"github.com/picokafka/picokafka/broker"
)

const (
	defaultListLimit = 1000
	maxListLimit     = 10_000
	// listEntryBytes is the memory of one stream in a listing. Its strings are
	// the broker's own.
	listEntryBytes = 256
)

var listOptions = options{params: []string{"prefix", "limit", "start_after", "cursor"}}

// listEntry is a stream in a listing. Its seqs are summed over its partitions,
// and are null if an owner could not be asked.
type listEntry struct {
	Name        string `json:"name"`
	ContentType string `json:"content_type"`
	StartSeq    *int64 `json:"start_seq"`
	NextSeq     *int64 `json:"next_seq"`
	Closed      bool   `json:"closed"`
	Partitions  int32  `json:"partitions"`
	TTL         *int64 `json:"ttl,omitempty"`
	ExpiresAt   string `json:"expires_at,omitempty"`
	Unavailable string `json:"unavailable,omitempty"`
}

// list is GET /.
func (h *streams) list(c call) error {
	asked, err := number("limit", c.query.Get("limit"), 0)
	if err != nil {
		return err
	}
	limit := int(min(cmp.Or(asked, defaultListLimit), maxListLimit))
	ctx, cancel := c.withTimeout()
	defer cancel()
	if err := h.broker.CatchUp(ctx); err != nil {
		return err
	}
	memory, err := h.readMemory.reserve(ctx, 0, limit*listEntryBytes+surveyBytes+writeBufferBytes)
	if err != nil {
		return err
	}
	defer memory.release()
	// A client that pages by cursor may repeat the start_after it began with.
	after := max(c.listedAfter("start_after"), c.listedAfter("cursor"))
	topics, next := h.listTopics(ctx, c.listedPrefix(), after, limit)
	entries := make([]listEntry, 0, len(topics))
	for i, sum := range h.router.newSurvey().sums(ctx, topics) {
		if t := topics[i]; !sum.Deleted {
			ttl, expiresAt := describeExpiry(t.Expiry())
			entries = append(entries, listEntry{
				Name: c.principal().Relative(t.Path), ContentType: t.ContentType, Partitions: t.Partitions(), Closed: sum.Closed, TTL: ttl, ExpiresAt: expiresAt,
				StartSeq: sum.ifKnown(sum.Start), NextSeq: sum.ifKnown(sum.End), Unavailable: sum.Unavailable,
			})
		}
	}
	return send(c, memory, echo.MIMEApplicationJSON, func(w *bufio.Writer) { writeListing(w, entries, next) })
}

func (c call) listedPrefix() string { return c.principal().Resolve(cmp.Or(c.query.Get("prefix"), "/")) }

func (c call) listedAfter(param string) string {
	if name := c.query.Get(param); name != "" {
		return c.principal().Resolve(name)
	}
	return ""
}

// listTopics also returns the cursor of the next page, if there is one.
func (h *streams) listTopics(ctx context.Context, prefix, after string, limit int) (topics []*broker.Topic, next *string) {
	for t := range h.broker.VisibleTopics(ctx, prefix, after) {
		if isReserved(t.Path) {
			continue
		}
		if len(topics) == limit {
			return topics, &topics[limit-1].Path
		}
		topics = append(topics, t)
	}
	return topics, nil
}

// writeListing gives both of the protocol's shapes, an entry at a time. Strings
// and numbers always marshal, and w keeps its own error for Flush.
func writeListing(w *bufio.Writer, entries []listEntry, next *string) {
	writeEntries := func(opening string) {
		_, _ = w.WriteString(opening)
		for i := range entries {
			if i > 0 {
				_ = w.WriteByte(',')
			}
			encoded, _ := json.Marshal(&entries[i])
			_, _ = w.Write(encoded)
		}
	}
	cursor, _ := json.Marshal(next)
	writeEntries(`{"streams":[`)
	writeEntries(`],"items":[`)
	fmt.Fprintf(w, `],"has_more":%t,"next":%s}`, next != nil, cursor)
}
