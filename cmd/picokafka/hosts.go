package main

import (
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
)

var hostName = regexp.MustCompile(`^[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*$`)

// allowedHosts is the value of --allowed-hosts.
type allowedHosts struct {
	all   bool
	names []string
}

// UnmarshalText takes names with commas between them, or "*" for all.
func (h *allowedHosts) UnmarshalText(text []byte) error {
	list := strings.TrimSpace(string(text))
	if *h = (allowedHosts{all: list == "*"}); h.all || list == "" {
		return nil
	}
	for given := range strings.SplitSeq(list, ",") {
		name := plainHost(strings.TrimSpace(given))
		if _, notAddress := netip.ParseAddr(name); notAddress != nil && !hostName.MatchString(name) {
			// It is not quoted: it may be a URL with a password.
			return fmt.Errorf("entry %d is not a host name: give names with no scheme, port or wildcard, or * alone", len(h.names)+1)
		}
		h.names = append(h.names, name)
	}
	return nil
}

func plainHost(name string) string { return strings.TrimSuffix(strings.ToLower(name), ".") }

// hostOf takes a HOST:PORT or a URL.
func hostOf(address string) string {
	if u, err := url.Parse(address); err == nil && u.Host != "" {
		return plainHost(u.Hostname())
	}
	host, _, _ := net.SplitHostPort(address)
	return plainHost(host)
}
