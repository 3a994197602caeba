package s3store

import (
	"errors"
	"net/http"
	"slices"
	"testing"

	"github.com/picokafka/picokafka/storage/objstore"
)

func TestEachAttemptIsObserved(t *testing.T) {
	server := startServer(t, testBucket)
	var seen []Request
	config := server.config()
	config.Observe = func(r Request) {
		if r.Took = 0; r.Operation != "GetObject" || r.Received < 1000 {
			r.Received = 0 // The wording of the server's XML.
		}
		seen = append(seen, r)
	}
	store, ctx, size := openStore(t, config), t.Context(), int64(len(object))
	seen = nil

	server.failFirst(1, refuse(http.StatusServiceUnavailable, "SlowDown"))
	must(t, store.Put(ctx, "key", object))
	taken := store.PutIfAbsent(ctx, "key", []byte("x"))
	_, missing := store.Get(ctx, "other", 1)
	if !errors.Is(taken, objstore.ErrExists) || !errors.Is(missing, objstore.ErrNotFound) {
		t.Fatal(taken, missing)
	}
	server.failFirst(1, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Content-Length", "5000")
		_, _ = w.Write(object[:2000])
	})
	must(t, store.ReadAt(ctx, "key", 0, make([]byte, 5000)))

	want := []Request{
		{Operation: "PutObject", Sent: size, Failed: true}, {Operation: "PutObject", Sent: size}, {Operation: "PutObject", Sent: 1},
		{Operation: "GetObject"}, {Operation: "GetObject", Received: 2000, Failed: true}, {Operation: "GetObject", Received: 5000},
	}
	if !slices.Equal(seen, want) {
		t.Fatalf("got %+v", seen)
	}
}
