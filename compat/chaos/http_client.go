package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/picokafka/picokafka/compat/chaos/internal/history"
)

// httpClient follows redirects. It never sends a POST again that may have arrived.
var httpClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}, Timeout: requestTimeout}

type reply struct {
	status int
	header http.Header
	body   string
}

func (r reply) String() string { return fmt.Sprintf("status %d: %.300s", r.status, r.body) }

// isTransient reports whether a fault can explain the status.
func (r reply) isTransient() bool {
	return r.status == http.StatusServiceUnavailable || r.status == http.StatusGatewayTimeout
}

// offset returns NoOffset if the reply lacks the header.
func (r reply) offset(header string) int64 {
	offset, err := strconv.ParseInt(r.header.Get(header), 10, 64)
	if err != nil {
		return history.NoOffset
	}
	return offset
}

func call(ctx context.Context, method, url string, headers map[string]string, body string) (reply, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	for name, value := range headers {
		req.Header.Set(name, value)
	}
	resp, err := httpClient.Do(req)
	if err != nil {
		return reply{}, err
	}
	defer resp.Body.Close()
	content, err := io.ReadAll(resp.Body)
	return reply{resp.StatusCode, resp.Header, string(content)}, err
}

// urlOf is a partition's at a random node, which may have to redirect or forward.
func (s *site) urlOf(p history.Partition) string {
	return fmt.Sprintf("%s/%s?partition=%d", s.anyNode().url, p.Topic, p.Index)
}
