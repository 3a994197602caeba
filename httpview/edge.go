package httpview

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/labstack/echo/v4"
)

// Edge is what both listeners need to face a network. Its zero value suits an open node on loopback.
type Edge struct {
	// RequireToken refuses requests that no token allows. Otherwise tokens are ignored.
	RequireToken bool
	// Hosts are the names that a request's Host may have, besides localhost and IP
	// addresses. Any other could be a page's own, pointed at this node by DNS rebinding.
	Hosts []string
	// AnyHost accepts all names.
	AnyHost bool
	// TLS says that the listener's connections are encrypted.
	TLS bool
	// PeerTLS, if set, gives the settings for each new connection to an https peer.
	PeerTLS func() *tls.Config
	// DialPeer, if set, makes the TCP connections to peers.
	DialPeer func(ctx context.Context, network, address string) (net.Conn, error)
	// MaxHTTP2Requests may be in progress, on all connections together; 65,536 by default.
	MaxHTTP2Requests int
	// Observe, if set, is told of each request once it has been answered.
	Observe func(Served)
}

// Served describes a request by fields that each have few values.
type Served struct {
	Method string // Or "other".
	Route  string // Its pattern, or "" if there is none.
	Live   bool   // It was a read that waits for records.
	Status int
	Took   time.Duration
}

func isLocalName(host string) bool {
	return host == "localhost" || strings.HasSuffix(host, ".localhost")
}

// knows reports whether hostPort cannot be the name of a stranger's page.
func (e Edge) knows(hostPort string) bool {
	host := strings.TrimSuffix(strings.ToLower((&url.URL{Host: hostPort}).Hostname()), ".")
	if host == "" || isLocalName(host) || slices.ContainsFunc(e.Hosts, func(known string) bool { return strings.EqualFold(known, host) }) {
		return true
	}
	_, notAddress := netip.ParseAddr(host)
	return notAddress == nil
}

func (e Edge) checkHost(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		if host := c.Request().Host; !e.AnyHost && !e.knows(host) {
			return refuse(http.StatusForbidden, "permission_denied", "the Host %.100q is not this node's: name it in --allowed-hosts", host)
		}
		return next(c)
	}
}

// isOwnPage reports a request from a page that this listener served, as the console is.
func (e Edge) isOwnPage(r *http.Request) bool {
	origin := parseOrigin(r.Header.Get(echo.HeaderOrigin))
	return origin != nil && strings.EqualFold(origin.Host, r.Host) && (e.RequireToken || e.knows(r.Host))
}

func (e Edge) observe(next echo.HandlerFunc) echo.HandlerFunc {
	if e.Observe == nil {
		return next
	}
	return func(c echo.Context) error {
		r := c.Request()
		served, began := Served{Method: "other", Route: c.Path()}, time.Now()
		if slices.Contains(knownMethods, r.Method) {
			served.Method = r.Method
		}
		served.Live = r.Method == http.MethodGet && strings.Contains(r.URL.RawQuery, "live=")
		defer func() {
			served.Status, served.Took = c.Response().Status, time.Since(began)
			e.Observe(served)
		}()
		if err := next(c); err != nil {
			c.Error(err)
		}
		return nil
	}
}
