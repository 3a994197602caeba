package client

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// script is a node that gives these statuses in turn. 0 drops the connection.
type script struct {
	*httptest.Server
	mu       sync.Mutex
	statuses []int
	location string
	seen     []http.Header
}

func play(t *testing.T, statuses ...int) *script {
	s := &script{statuses: statuses}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		status := s.statuses[min(len(s.seen), len(s.statuses)-1)]
		s.seen = append(s.seen, r.Header)
		if status == 0 {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Pico-Next-Seq", "1")
		w.Header().Set("Location", s.location+r.URL.RequestURI())
		w.WriteHeader(status)
	}))
	t.Cleanup(s.Close)
	return s
}

// producers returns each request's producer, as a letter, and seq.
func (s *script) producers() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var ids, sent []string
	for _, header := range s.seen {
		id := header.Get("Pico-Producer-Id")
		if !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
		sent = append(sent, fmt.Sprintf("%c%s", 'a'+slices.Index(ids, id), header.Get("Pico-Producer-Seq")))
	}
	return strings.Join(sent, " ")
}

func streamAt(t *testing.T, retryFor time.Duration, endpoints ...string) *Stream {
	c, err := New(Config{Endpoints: endpoints, Protocol: Pico, RetryFor: retryFor})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	s, err := c.Stream("s", nil)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

var oneValue = [][]byte{[]byte("v")}

func TestWhatFollowsAFailedAppend(t *testing.T) {
	for _, tc := range []struct {
		name          string
		producer      bool
		statuses      []int
		sent          string
		fails, doubts bool
	}{
		{"a retry keeps its seq", true, []int{200, 0, 504, 503, 200}, "a0 a1 a1 a1 a1", false, false},
		{"a forgotten producer starts anew", true, []int{200, 400, 200}, "a0 a1 b0", false, false},
		{"but not with a write in doubt", true, []int{200, 0, 400}, "a0 a1 a1", true, true},
		{"a refusal does not settle a doubt", true, []int{200, 504, 413}, "a0 a1 a1", true, true},
		{"a refusal is final", true, []int{200, 409}, "a0 a1", true, false},
		{"a plain writer retries what was not stored", false, []int{200, 503, 200}, "a a a", false, false},
		{"and nothing else", false, []int{200, 0, 200}, "a a", true, true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			node := play(t, tc.statuses...)
			s := streamAt(t, time.Minute, node.URL)
			w := s.Writer("")
			if tc.producer {
				w = s.Producer("")
			}
			if _, err := w.Append(t.Context(), oneValue); err != nil {
				t.Fatal(err)
			}
			_, err := w.Append(t.Context(), oneValue)
			if got := node.producers(); got != tc.sent || (err != nil) != tc.fails || errors.Is(err, ErrUnknownOutcome) != tc.doubts {
				t.Fatalf("sent %s, and got %v", got, err)
			}
		})
	}
}

func TestTheOwnerIsKeptUntilItFails(t *testing.T) {
	seed, owner := play(t, 307, 200), play(t, 200, 200, 0)
	seed.location = owner.URL
	w := streamAt(t, time.Minute, seed.URL).Producer("")
	for range 3 {
		if _, err := w.Append(t.Context(), oneValue); err != nil {
			t.Fatal(err)
		}
	}
	if atSeed, atOwner := seed.producers(), owner.producers(); atSeed != "a0 a2" || atOwner != "a0 a1 a2" {
		t.Fatalf("the seed saw %s, and the owner %s", atSeed, atOwner)
	}
}

func TestEachEndpointIsTriedOnceUntilOneAnswers(t *testing.T) {
	first, second := play(t, 0), play(t, 0, 201)
	s := streamAt(t, time.Hour, first.URL, second.URL)
	if _, err := s.Create(t.Context(), Settings{}); err == nil || !strings.Contains(err.Error(), "no answer from "+second.URL) {
		t.Fatalf("got %v", err)
	}
	if created, err := s.Create(t.Context(), Settings{}); err != nil || !created {
		t.Fatalf("got %t, %v", created, err)
	}
}

func TestRedirectsThatLeadNowhere(t *testing.T) {
	node := play(t, 307)
	for location, want := range map[string]string{node.URL: "in a circle", "file://": "does not lead to a node"} {
		node.mu.Lock()
		node.location = location
		node.mu.Unlock()
		if _, err := streamAt(t, 0, node.URL).Seal(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("to %s: got %v", location, err)
		}
	}
}

func TestAPageThatIsCutAnywhereIsRefused(t *testing.T) {
	const page = "\x01\x00\x00\x00\x01" + "\x00\x00\x00\x00\x00\x00\x00\x07" + "\x00\x00\x00\x00\x00\x00\x00\x09" +
		"\xff\xff\xff\xff" + "\x00\x00\x00\x01" + "\x00\x00\x00\x01h\x00\x00\x00\x01v" + "\x00\x00\x00\x02hi"
	if got, err := decodeBatch([]byte(page)); err != nil || len(got) != 1 || got[0].Position != "7" || string(got[0].Value) != "hi" {
		t.Fatalf("got %q, %v", got, err)
	}
	for cut := 1; cut < len(page); cut++ {
		if got, err := decodeBatch([]byte(page[:cut])); err == nil {
			t.Errorf("%d bytes gave %q", cut, got)
		}
	}
}
