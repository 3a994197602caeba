package httpview

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/labstack/echo/v4"
)

const allowedMethods = "GET, HEAD, PUT, POST, PATCH, DELETE, OPTIONS"

var (
	allowedHeaders = strings.Join([]string{
		"Authorization", "Content-Type", "If-None-Match", headerLastEventID, headerKey, headerKafkaTopic, headerPartitions,
	}, ", ")
	exposedHeaders = strings.Join([]string{
		"ETag", "Location", "Retry-After", headerError, headerStartSeq, headerNextSeq, headerTimestamp, headerUpToDate, headerCursor,
		headerKafkaTopic, headerPartition, headerPartitions,
	}, ", ")
)

// guardBrowsers keeps pages from other sites away from a node that trusts its
// network, and keeps what a stream holds from running as the node's own page.
func guardBrowsers(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		header := c.Response().Header()
		header.Set(echo.HeaderCacheControl, "no-store")
		header.Set(echo.HeaderXContentTypeOptions, "nosniff")
		header.Set(echo.HeaderContentSecurityPolicy, "sandbox")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set(echo.HeaderVary, echo.HeaderOrigin)

		origin := c.Request().Header.Get(echo.HeaderOrigin)
		trusted := origin != "" && isLoopbackOrigin(origin)
		if trusted {
			header.Set(echo.HeaderAccessControlAllowOrigin, origin)
			header.Set(echo.HeaderAccessControlExposeHeaders, exposedHeaders)
		}
		switch method := c.Request().Method; {
		case method == http.MethodOptions:
			return preflight(c)
		case origin != "" && !trusted && !isRead(method):
			// A form posts without a preflight, so withholding CORS headers is not enough.
			return refuse(http.StatusForbidden, "permission_denied", "only pages on a loopback origin may write, and the Origin is %.100q", origin)
		}
		return next(c)
	}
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

func isRead(method string) bool { return method == http.MethodGet || method == http.MethodHead }

func isLoopbackOrigin(origin string) bool {
	u, err := url.Parse(origin)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || origin != u.Scheme+"://"+u.Host {
		return false
	}
	host := strings.ToLower(u.Hostname())
	if address, err := netip.ParseAddr(host); err == nil {
		return address.IsLoopback()
	}
	return host == "localhost" || strings.HasSuffix(host, ".localhost")
}
