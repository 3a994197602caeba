// Package endpoint holds what the clients of a node's listeners share: addresses, tokens and TLS.
//
// Invariants:
//   - No error holds a token, or a password from a URL.
//   - A node's certificate is always verified.
package endpoint

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
)

// Parse returns the value of a flag as a URL that a path can be added to.
// The error does not repeat the value, which may hold a password.
func Parse(flag, value, example string) (string, error) {
	u, err := url.Parse(value)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || strings.ContainsAny(value, "?#") {
		return "", fmt.Errorf("%s must be a URL such as %s, with no password or query", flag, example)
	}
	return u.Scheme + strings.TrimSuffix(value[len(u.Scheme):], "/"), nil // The scheme in lower case.
}

// IsTLS is for a URL from Parse.
func IsTLS(base string) bool { return strings.HasPrefix(base, "https:") }

// DialError returns why no connection was made. If it is not nil, nothing of the request was sent.
func DialError(err error) error {
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
		return failed.Err
	}
	return nil
}

// KeepRedirects is a CheckRedirect that hands each redirect to the caller. Following one could turn a write into a GET.
func KeepRedirects(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
