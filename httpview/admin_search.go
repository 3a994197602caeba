package httpview

import (
	"iter"
	"net/http"
	"strings"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/access"
)

// maxSearchScan is how many topics a page looks at, since no index knows what is inside a name.
const maxSearchScan = 100_000

// searchText finds itself anywhere in a name, whatever the case. It is in lower case.
type searchText string

func (c call) searchText() (searchText, error) {
	text := c.query.Get("search")
	if len(text) > broker.MaxPathBytes {
		return "", badRequest("search has at most %d bytes, not %d", broker.MaxPathBytes, len(text))
	}
	return searchText(strings.ToLower(text)), nil
}

func (s searchText) isIn(name string) bool { return strings.Contains(strings.ToLower(name), string(s)) }

// among stops at limit matches or after maxScan topics. next is nil only if no topic is left.
func (s searchText) among(topics iter.Seq[*broker.Topic], limit, maxScan int) (found []*broker.Topic, scanned int, next *string) {
	var last string
	for t := range topics {
		matches := s.isIn(t.Path) || s.isIn(t.Name)
		if scanned == maxScan || matches && len(found) == limit {
			return found, scanned, &last
		}
		if scanned, last = scanned+1, t.Path; matches {
			found = append(found, t)
		}
	}
	return found, scanned, nil
}

type searchPage struct {
	listing[topicView]
	Scanned int `json:"scanned"`
	// Exact has the text as its whole name or path. The first page has it, however late the scan would.
	Exact *topicView `json:"exact"`
}

func (a *admin) searchTopics(c call) error {
	limit, err := c.pageLimit(defaultPageLimit)
	if err != nil {
		return err
	}
	text, err := c.searchText()
	if err != nil {
		return err
	}
	cursor := c.query.Get("cursor")
	found, scanned, next := text.among(a.broker.VisibleTopics(c.Request().Context(), "/", cursor), limit, maxSearchScan)
	page := searchPage{listing: listing[topicView]{make([]topicView, len(found)), next}, Scanned: scanned}
	for i, t := range found {
		page.Items[i] = a.viewTopic(t)
	}
	if text != "" && cursor == "" {
		if t, err := a.findTopic(c, c.query.Get("search")); err == nil {
			page.Exact = new(a.viewTopic(t))
		} else if !isAny(err, broker.ErrNoTopic, broker.ErrGone, access.ErrDenied) {
			return err
		}
	}
	return c.JSON(http.StatusOK, page)
}
