package httpview

import (
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/labstack/echo/v4"
)

const (
	headerError       = "X-Error"
	headerETag        = "ETag"
	headerIfNoneMatch = "If-None-Match"
	headerLastEventID = "Last-Event-ID"
)

var (
	// protocolPrefixes start the headers of pico and of Durable Streams.
	protocolPrefixes = []string{"Pico-", "Stream-", "Producer-"}
	// flagHeaders ask for nothing unless they are "true".
	flagHeaders = []string{picoWords.closed, dsWords.closed, picoWords.schemaValidate, dsWords.schemaValidate}
	// unsupportedReadParams would change what a read returns.
	unsupportedReadParams = []string{"decode", "live", "offset", "seq"}
)

// options is what a route understands, beyond plain HTTP.
type options struct{ headers, params []string }

// checkHeaders refuses protocol headers that ask for anything else. An empty
// value asks for nothing.
func (o options) checkHeaders(r *http.Request) error {
	for name, values := range r.Header {
		if !slices.ContainsFunc(protocolPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			continue
		}
		if len(values) > 1 {
			return badRequest("header %.100s is given more than once", asDocumented(name))
		}
		off := values[0] == "" || (slices.Contains(flagHeaders, name) && !strings.EqualFold(values[0], "true"))
		if name := asDocumented(name); !off && !slices.Contains(o.headers, name) {
			return badRequest("header %.100s is not supported on this %s", name, r.Method)
		}
	}
	return nil
}

// parseQuery does the same for parameters, except that a read may carry
// unknown ones, as a cache buster does.
func (o options) parseQuery(r *http.Request) (url.Values, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, badRequest("the query is malformed: %v", err)
	}
	for name, values := range query {
		known := slices.Contains(o.params, name)
		if !known && isRead(r.Method) && !slices.Contains(unsupportedReadParams, name) {
			continue
		}
		if len(values) > 1 {
			return nil, badRequest("parameter %.100q is given more than once", name)
		}
		if !known && values[0] != "" {
			return nil, badRequest("parameter %.100q is not supported on this %s", name, r.Method)
		}
	}
	return query, nil
}

// asDocumented undoes what net/http's canonical form does to Pico-TTL.
func asDocumented(header string) string { return strings.Replace(header, "-Ttl", "-TTL", 1) }

// number parses digits with no sign or leading zero. Empty text is fallback.
func number(name, text string, fallback int64) (int64, error) {
	if text == "" {
		return fallback, nil
	}
	n, err := strconv.ParseUint(text, 10, 63)
	if err != nil || (text[0] == '0' && len(text) > 1) {
		return 0, badRequest("%s must be a number below 2^63, in digits with no leading zero, and is %.40q", name, text)
	}
	return int64(n), nil
}

// optionalNumber is the number in a header, or nil.
func (c call) optionalNumber(header string) (*int64, error) {
	n, err := number(header, c.header(header), -1)
	if n < 0 || err != nil {
		return nil, err
	}
	return &n, nil
}

// positive is the number in a header, from 1 to most, or 0 if it is absent.
func (c call) positive(header string, most int64) (int64, error) {
	n, err := number(header, c.header(header), 0)
	if err == nil && c.header(header) != "" && (n < 1 || n > most) {
		err = badRequest("%s must be from 1 to %d, and is %d", header, most, n)
	}
	return n, err
}

func (c call) flag(header string) bool { return strings.EqualFold(c.header(header), "true") }

func (c call) setFlag(header string, on bool) {
	if on {
		c.setHeader(header, "true")
	}
}

func setNumber(c echo.Context, header string, n int64) {
	c.Response().Header().Set(header, strconv.FormatInt(n, 10))
}

// mediaType puts a content type in lower case and drops its parameters.
func mediaType(contentType string) string {
	text, _, _ := strings.Cut(contentType, ";")
	return strings.ToLower(strings.TrimSpace(text))
}

func isJSON(contentType string) bool { return mediaType(contentType) == echo.MIMEApplicationJSON }

// checkContentType allows type/subtype, or nothing, which takes the default.
func checkContentType(contentType string) error {
	if contentType == "" {
		return nil
	}
	if text, _, err := mime.ParseMediaType(mediaType(contentType)); err != nil || !strings.Contains(text, "/") {
		return badRequest("Content-Type must be type/subtype, and is %.100q", contentType)
	}
	return nil
}
