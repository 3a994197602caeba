package httpview

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"
)

const (
	allowedMethods = "GET, HEAD, PUT, POST, PATCH, DELETE, OPTIONS"
	anyOrigin      = "*"
)

var (
	knownMethods   = strings.Split(allowedMethods, ", ")
	allowedHeaders = strings.Join(slices.Compact(slices.Sorted(slices.Values(slices.Concat(
		[]string{echo.HeaderAuthorization, echo.HeaderContentType, headerIfNoneMatch, headerLastEventID},
		picoCreateOptions.headers, picoAppendOptions.headers, dsCreateOptions.headers, dsAppendOptions.headers,
	)))), ", ")
	exposedHeaders = strings.Join(slices.Concat(
		[]string{headerETag, echo.HeaderLocation, echo.HeaderRetryAfter, echo.HeaderWWWAuthenticate, headerError}, picoReplyHeaders, dsReplyHeaders,
	), ", ")
)

// Origins is the sites whose pages may use a listener. Its zero value is those on loopback.
type Origins struct {
	listed   []string
	hasPages bool // The listener serves the console, which may use it wherever it is.
}

// UnmarshalText takes origins with commas between them, or "*" for all.
func (o *Origins) UnmarshalText(text []byte) error {
	o.listed = nil
	if trimmed := strings.TrimSpace(string(text)); trimmed == anyOrigin || trimmed == "" {
		o.listed = strings.Fields(trimmed)
		return nil
	}
	for origin := range strings.SplitSeq(string(text), ",") {
		u := parseOrigin(strings.TrimSuffix(strings.ToLower(strings.TrimSpace(origin)), "/"))
		if u == nil || strings.Contains(u.Host, anyOrigin) {
			return fmt.Errorf("%q is not an origin: give scheme://host or scheme://host:port, or * alone", origin)
		}
		// Browsers leave out a port that is the scheme's own.
		ownPort := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
		o.listed = append(o.listed, strings.TrimSuffix(u.String(), ownPort))
	}
	return nil
}

// forAdmin keeps * from opening the admin API to every page, unless that asks for tokens.
func (o Origins) forAdmin(edge Edge) Origins {
	if o.hasPages = true; o.allowsAll() && !edge.RequireToken {
		o.listed = nil
	}
	return o
}

func (o Origins) allowsAll() bool { return slices.Contains(o.listed, anyOrigin) }

// allowing is the value of Access-Control-Allow-Origin for a page, or "" if it is kept out.
func (o Origins) allowing(origin string) string {
	switch {
	case origin == "":
		return ""
	case o.allowsAll():
		return anyOrigin
	case slices.Contains(o.listed, origin), len(o.listed) == 0 && isLoopbackOrigin(origin):
		return origin
	}
	return ""
}

// lostOnRedirect reports whether a request is from a page that another node would
// keep out. A redirected page calls itself "null", as any site can, and loses its Authorization.
func (o Origins) lostOnRedirect(c call) bool {
	return (!o.allowsAll() || c.header(echo.HeaderAuthorization) != "") && o.allowing(c.header(echo.HeaderOrigin)) != ""
}

// guard keeps pages from other sites away from a node that trusts its network,
// and keeps what a stream holds from running as the node's own page.
func (o Origins) guard(edge Edge) echo.MiddlewareFunc {
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			r := c.Request()
			origin := r.Header.Get(echo.HeaderOrigin)
			allowed := o.allowing(origin)
			setBrowserHeaders(c.Response().Header(), allowed)
			switch {
			case r.Method == http.MethodOptions:
				return preflight(c)
			case origin != "" && allowed == "" && !isRead(r.Method) && (!o.hasPages || !edge.isOwnPage(r)):
				// A form posts without a preflight, so withholding CORS headers is not enough.
				return o.refuse(origin)
			}
			return next(c)
		}
	}
}

// browserHeaders are on every answer, which all share these slices. Header.Set and Add replace a full slice.
var browserHeaders = []struct {
	name  string
	value []string
}{
	{echo.HeaderCacheControl, []string{"no-store"}},
	{echo.HeaderXContentTypeOptions, []string{"nosniff"}},
	{echo.HeaderContentSecurityPolicy, []string{"sandbox"}},
	{"Cross-Origin-Resource-Policy", []string{"same-origin"}},
	{echo.HeaderReferrerPolicy, []string{"no-referrer"}}, // A URL may hold a token.
	{echo.HeaderVary, []string{echo.HeaderOrigin}},
}

func setBrowserHeaders(header http.Header, allowedOrigin string) {
	for _, h := range browserHeaders {
		header[h.name] = h.value
	}
	if allowedOrigin != "" {
		header.Set(echo.HeaderAccessControlAllowOrigin, allowedOrigin)
		header.Set(echo.HeaderAccessControlExposeHeaders, exposedHeaders)
	}
}

// acknowledge answers a POST with 204. Nothing shows or caches that, so it goes without the headers
// that would be most of its bytes. Durable Streams asks for nosniff on every answer.
func acknowledge(c echo.Context) error {
	for _, h := range browserHeaders {
		if h.name != echo.HeaderXContentTypeOptions {
			delete(c.Response().Header(), h.name)
		}
	}
	return c.NoContent(http.StatusNoContent)
}

func (o Origins) refuse(origin string) error {
	which := "a loopback origin"
	if len(o.listed) > 0 {
		which = "an origin in --cors-origins"
	}
	return refuse(http.StatusForbidden, "permission_denied", "only pages on %s may write, and the Origin is %.100q", which, origin)
}

func preflight(c echo.Context) error {
	allowed := allowedHeaders
	// A header that will be refused is let through, so that the page sees why.
	if asked := c.Request().Header.Get(echo.HeaderAccessControlRequestHeaders); asked != "" {
		allowed += ", " + asked
	}
	header := c.Response().Header()
	header.Set(echo.HeaderAccessControlAllowMethods, allowedMethods)
	header.Set(echo.HeaderAccessControlAllowHeaders, allowed)
	header.Set(echo.HeaderAccessControlExposeHeaders, exposedHeaders)
	header.Set(echo.HeaderAccessControlMaxAge, "600")
	return c.NoContent(http.StatusNoContent)
}

func varyBy(c echo.Context, name string) {
	header := c.Response().Header()
	if present := header.Get(echo.HeaderVary); !strings.Contains(present, name) { // A request may be handled again.
		header.Set(echo.HeaderVary, present+", "+name)
	}
}

func isRead(method string) bool { return method == http.MethodGet || method == http.MethodHead }

// parseOrigin returns nil unless origin is a scheme and a host, and nothing more.
func parseOrigin(origin string) *url.URL {
	u, err := url.Parse(origin)
	if err != nil || u.Host == "" || origin != u.Scheme+"://"+u.Host {
		return nil
	}
	return u
}

func isLoopbackOrigin(origin string) bool {
	u := parseOrigin(origin)
	if u == nil || (u.Scheme != "http" && u.Scheme != "https") {
		return false
	}
	host := strings.ToLower(u.Hostname())
	if address, err := netip.ParseAddr(host); err == nil {
		return address.IsLoopback()
	}
	return isLocalName(host)
}
