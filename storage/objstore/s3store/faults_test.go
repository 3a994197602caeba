package s3store

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/picokafka/picokafka/storage/codec"
	"github.com/picokafka/picokafka/storage/objstore"
	"github.com/picokafka/picokafka/storage/objstore/storetest"
)

const always = math.MaxInt32

var object = storetest.Bytes(1, 100_000)

var errWrongAnswer = errors.New("wrong answer")

// calls has each method of a store in which dir/key holds object.
var calls = map[string]func(context.Context, *Store) error{
	"Put":         func(ctx context.Context, s *Store) error { return s.Put(ctx, "new", object) },
	"PutIfAbsent": func(ctx context.Context, s *Store) error { return s.PutIfAbsent(ctx, "new", object) },
	"Delete":      func(ctx context.Context, s *Store) error { return s.Delete(ctx, "dir/key") },
	"Get": func(ctx context.Context, s *Store) error {
		got, err := s.Get(ctx, "dir/key", math.MaxInt64)
		return check(err, bytes.Equal(got, object))
	},
	"ReadAt": func(ctx context.Context, s *Store) error {
		got := make([]byte, len(object)-5)
		err := s.ReadAt(ctx, "dir/key", 5, got)
		return check(err, bytes.Equal(got, object[5:]))
	},
	"ReadAndSum": func(ctx context.Context, s *Store) error {
		sums, err := s.ReadAndSum(ctx, "dir/key", 5, make([]byte, 10), make([]byte, len(object)-15))
		return check(err, slices.Equal(sums, []uint32{codec.Checksum(0, object[5:15]), codec.Checksum(0, object[15:])}))
	},
	"List": func(ctx context.Context, s *Store) error {
		got, err := s.List(ctx, "dir/")
		return check(err, slices.Equal(got, []string{"dir/key"}))
	},
}

func check(err error, right bool) error {
	if err == nil && !right {
		return errWrongAnswer
	}
	return err
}

func startWithObject(t *testing.T) (*server, *Store) {
	server := startServer(t, testBucket)
	store := server.open(t)
	must(t, store.Put(t.Context(), "dir/key", object))
	return server, store
}

func eachCall(t *testing.T, test func(t *testing.T, server *server, store *Store, call func() error)) {
	for name, call := range calls {
		t.Run(name, func(t *testing.T) {
			server, store := startWithObject(t)
			test(t, server, store, func() error { return call(t.Context(), store) })
		})
	}
}

// wantFailure checks that err could not be taken for an answer about the object.
func wantFailure(t *testing.T, err error, phrases ...string) {
	t.Helper()
	wantMessage(t, err, append(phrases, "s3://"+testBucket+"/")...)
	for _, answer := range []error{objstore.ErrNotFound, objstore.ErrExists, io.ErrUnexpectedEOF} {
		if errors.Is(err, answer) {
			t.Errorf("%q passes for %q", err, answer)
		}
	}
}

// sendHalf answers with half of the body, and then runs after.
func sendHalf(after interceptor) interceptor {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		whole := httptest.NewRecorder()
		next.ServeHTTP(whole, r)
		maps.Copy(w.Header(), whole.Header())
		w.WriteHeader(whole.Code)
		_, _ = w.Write(whole.Body.Bytes()[:whole.Body.Len()/2])
		_ = http.NewResponseController(w).Flush()
		after(w, r, next)
	}
}

func TestTransientFaultsAreRetried(t *testing.T) {
	for name, fault := range map[string]interceptor{
		"conflict": refuse(409, "ConditionalRequestConflict"), "throttled": refuse(503, "SlowDown"),
		"internal": refuse(500, "InternalError"), "bad digest": refuse(400, "BadDigest"), "hang-up": hangUp,
	} {
		t.Run(name, func(t *testing.T) {
			eachCall(t, func(t *testing.T, server *server, _ *Store, call func() error) {
				server.failFirst(maxAttempts-1, fault)
				must(t, call())
			})
		})
	}
}

func TestAttemptsAreBounded(t *testing.T) {
	for _, tc := range []struct {
		code     string
		status   int
		attempts int32
	}{
		{"SlowDown", 503, maxAttempts},
		{"ConditionalRequestConflict", 409, maxAttempts},
		{"AccessDenied", 403, 1},
		{"NoSuchBucket", 404, 1},
		{"NotFound", 404, 1},
	} {
		t.Run(tc.code, func(t *testing.T) {
			eachCall(t, func(t *testing.T, server *server, _ *Store, call func() error) {
				requests := server.failFirst(always, refuse(tc.status, tc.code))
				wantFailure(t, call(), tc.code)
				if got := requests.Load(); got != tc.attempts {
					t.Errorf("made %d requests, want %d", got, tc.attempts)
				}
			})
		})
	}
}

func TestCutResponseIsRetriedAndIsNoShortObject(t *testing.T) {
	for _, name := range []string{"Get", "ReadAt", "ReadAndSum", "List"} {
		t.Run(name, func(t *testing.T) {
			server, store := startWithObject(t)
			server.failFirst(maxAttempts-1, sendHalf(hangUp))
			must(t, calls[name](t.Context(), store))
			server.failFirst(always, sendHalf(hangUp))
			wantFailure(t, calls[name](t.Context(), store))
		})
	}
}

func TestStalledServerIsGivenUp(t *testing.T) {
	eachCall(t, func(t *testing.T, server *server, store *Store, call func() error) {
		store.limits.stall = 10 * time.Millisecond
		server.intercept(server.stall)
		wantFailure(t, call(), "no progress")
	})
}

func TestStalledResponseIsGivenUp(t *testing.T) {
	server, store := startWithObject(t)
	store.limits.stall = 30 * time.Millisecond
	server.intercept(sendHalf(server.stall))
	wantFailure(t, calls["ReadAt"](t.Context(), store), "no progress")
}

func TestCancelledCallSaysSo(t *testing.T) {
	for name, call := range calls {
		server, store := startWithObject(t)
		ctx, cancel := context.WithCancelCause(t.Context())
		server.intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			cancel(objstore.ErrNotFound)
			server.stall(w, r, next)
		})
		err := call(ctx, store)
		if wantFailure(t, err); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: got %v, want %v", name, err, context.Canceled)
		}
	}
}

func TestPutIfAbsentWhoseReplyIsLostFindsItsOwnObject(t *testing.T) {
	server, store := startWithObject(t)
	server.failFirst(1, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(httptest.NewRecorder(), r)
		hangUp(w, r, next)
	})
	if err := store.PutIfAbsent(t.Context(), "new", object); !errors.Is(err, objstore.ErrExists) {
		t.Fatalf("got %v, want %v", err, objstore.ErrExists)
	}
}

func TestRefusalOfALargeBodyIsHeardFromAServerThatHangsUp(t *testing.T) {
	server, store := startWithObject(t)
	server.intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Header.Get("Expect") == "" {
			hangUp(w, r, next)
		}
		refuseUnread(412, "PreconditionFailed")(w, r, next)
	})
	if err := store.PutIfAbsent(t.Context(), "dir/key", make([]byte, 8<<20)); !errors.Is(err, objstore.ErrExists) {
		t.Fatalf("got %v, want %v", err, objstore.ErrExists)
	}
}

func TestIgnoredRangeIsRefused(t *testing.T) {
	server, store := startWithObject(t)
	server.intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		r.Header.Del("Range")
		next.ServeHTTP(w, r)
	})
	wantFailure(t, calls["ReadAt"](t.Context(), store), "range from byte 5")
}

func TestGetIsBoundedWhenNoLengthIsStated(t *testing.T) {
	server, store := startWithObject(t)
	server.intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { _, _ = w.Write(object) })
	must(t, calls["Get"](t.Context(), store))
	_, err := store.Get(t.Context(), "dir/key", int64(len(object)-1))
	wantFailure(t, err, "more than")
}

func TestListingThatNeverAdvancesEnds(t *testing.T) {
	server, store := startWithObject(t)
	server.intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		_, _ = io.WriteString(w, "<ListBucketResult><IsTruncated>true</IsTruncated><NextContinuationToken>a</NextContinuationToken></ListBucketResult>")
	})
	wantFailure(t, calls["List"](t.Context(), store), "cut the listing short")
}

func TestWideBurstsReuseTheirConnections(t *testing.T) {
	const width, bursts = 200, 3
	server, store := startWithObject(t)
	for range bursts {
		var arrived, readers sync.WaitGroup
		arrived.Add(width)
		server.failFirst(width, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			arrived.Done()
			arrived.Wait()
			next.ServeHTTP(w, r)
		})
		for range width {
			readers.Go(func() {
				if err := store.ReadAt(t.Context(), "dir/key", 0, make([]byte, 10)); err != nil {
					t.Error(err)
				}
			})
		}
		readers.Wait()
	}
	if got := server.connections.Load(); got > width*3/2 {
		t.Errorf("%d bursts of %d requests made %d connections", bursts, width, got)
	}
}
