package client

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/endpoint"
)

const wire = "b3BzL3Jvb3Q.AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8"

// withToken would retry for an hour, so a test that ends shows that it did not.
func withToken(t *testing.T, roots *x509.CertPool, endpoints ...string) (*Stream, error) {
	token, err := endpoint.ParseToken(wire, "--token")
	if err != nil {
		t.Fatal(err)
	}
	c, err := New(Config{Endpoints: endpoints, Protocol: Pico, RetryFor: time.Hour, Token: token, Roots: roots})
	if err != nil {
		return nil, err
	}
	t.Cleanup(c.Close)
	return c.Stream("s", nil)
}

func seal(t *testing.T, roots *x509.CertPool, endpoints ...string) error {
	s, err := withToken(t, roots, endpoints...)
	if err == nil {
		_, err = s.Seal(t.Context())
	}
	return err
}

// redirectOverTLS returns a node that sends every request to another, and the roots that trust it.
func redirectOverTLS(t *testing.T, to string) (string, *x509.CertPool) {
	node := httptest.NewUnstartedServer(http.RedirectHandler(to+"/_pico/s", http.StatusTemporaryRedirect))
	node.Config.ErrorLog = log.New(io.Discard, "", 0)
	node.StartTLS()
	t.Cleanup(node.Close)
	roots := x509.NewCertPool()
	roots.AddCert(node.Certificate())
	return node.URL, roots
}

func TestTheTokenFollowsARedirect(t *testing.T) {
	var shown atomic.Pointer[string]
	owner := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { shown.Store(new(r.Header.Get("Authorization"))) }))
	defer owner.Close()
	seed, roots := redirectOverTLS(t, owner.URL)
	if err := seal(t, roots, seed); err != nil || *shown.Load() != "Bearer "+wire {
		t.Fatalf("got %v, or the owner was not shown the token", err)
	}
}

func TestTheTokenNeverLeavesTLS(t *testing.T) {
	plain := play(t, 200)
	seed, roots := redirectOverTLS(t, plain.URL)
	for endpoints, want := range map[string]string{
		seed: "would leave TLS", strings.ToUpper(seed): "would leave TLS", seed + " " + plain.URL: "mixes https and http",
	} {
		if err := seal(t, roots, strings.Fields(endpoints)...); err == nil || !strings.Contains(err.Error(), want) || plain.producers() != "" {
			t.Errorf("%s: got %v, and the plain node saw %q", endpoints, err, plain.producers())
		}
	}
}

func TestAFailedHandshakeIsFinalAndLeavesNoDoubt(t *testing.T) {
	plain := play(t, 200)
	untrusted, roots := redirectOverTLS(t, plain.URL)
	seed := play(t, 307) // Once a node has answered, other failures are retried.
	for _, tc := range []struct {
		owner string
		roots *x509.CertPool
		want  string
	}{
		{untrusted, nil, "give that of its authority with --ca-certificate"},
		{strings.Replace(untrusted, "127.0.0.1", "localhost", 1), roots, "the node's certificate and --ca-certificate"},
		{strings.Replace(plain.URL, "http", "https", 1), roots, "does not speak TLS"},
	} {
		seed.mu.Lock()
		seed.location = tc.owner
		seed.mu.Unlock()
		if err := seal(t, tc.roots, seed.URL); err == nil || !strings.Contains(err.Error(), tc.want) || errors.Is(err, ErrUnknownOutcome) {
			t.Errorf("%s: got %v", tc.owner, err)
		}
	}
}

func TestARefusedTokenIsSentOnceAndNamedWithoutItsSecret(t *testing.T) {
	for status, want := range map[int]string{401: "give another with --token", 403: "give one that has this right"} {
		node := play(t, status, 200)
		got := fmt.Sprint(seal(t, nil, node.URL, node.URL))
		if !strings.Contains(got, want) || !strings.Contains(got, `"ops/root" from --token`) || strings.Contains(got, wire[12:]) || node.producers() != "a" {
			t.Errorf("%d: got %s after the requests %q", status, got, node.producers())
		}
	}
}

func TestOnlyARefusalOfRightsShowsThatATokenIsGood(t *testing.T) {
	for _, tc := range []struct {
		status int
		body   string
		good   bool
	}{
		{200, `{"streams":[],"has_more":false}`, true},
		{403, `{"error":"permission_denied","message":"permission denied: the token lacks list"}`, true},
		{403, `{"error":"permission_denied","message":"the Host is not this node's"}`, false},
		{401, `{"error":"unauthenticated"}`, false},
		{200, `<html>`, false},
	} {
		node := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(tc.status)
			fmt.Fprint(w, tc.body)
		}))
		t.Cleanup(node.Close)
		s, err := withToken(t, nil, node.URL)
		if err == nil {
			err = s.CheckToken(t.Context())
		}
		if (err == nil) != tc.good {
			t.Errorf("%d %s: got %v", tc.status, tc.body, err)
		}
	}
}

func TestASoleStreamNamesItsPartitionOnceTheNodeHasTakenARequest(t *testing.T) {
	asked := make(chan string, 2)
	node := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked <- r.URL.RawQuery
		w.Header().Set("Pico-Next-Seq", "1")
	}))
	defer node.Close()
	w := streamAt(t, 0, node.URL).Sole().Producer("")
	for _, want := range []string{"", "partition=0"} {
		if _, err := w.Append(t.Context(), oneValue); err != nil {
			t.Fatal(err)
		}
		if got := <-asked; got != want {
			t.Fatalf("got the query %q, want %q", got, want)
		}
	}
}
