package httpview

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/picokafka/picokafka/broker/brokertest"
)

// benchmarkCalls sends requests straight to the handler, 64 at a time on each core, so that they share writes.
func benchmarkCalls(b *testing.B, prepare, streams int, method, body string, want int) {
	server := NewStreamServer(brokertest.New(b), Config{})
	defer func() { _ = server.Shutdown(b.Context()) }()
	send := func(method string, stream int, body string, want int) {
		r, w := httptest.NewRequest(method, fmt.Sprint("http://localhost/_ds/s/", stream), strings.NewReader(body)), httptest.NewRecorder()
		r.Header.Set("Content-Type", "text/plain")
		if server.handle(w, r); w.Code != want {
			b.Errorf("%s of stream %d: %d %s", method, stream, w.Code, w.Body)
		}
	}
	for stream := range prepare {
		send(http.MethodPut, stream, "", http.StatusCreated)
	}
	var next atomic.Int64
	b.ReportAllocs()
	b.SetParallelism(64)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			send(method, int(next.Add(1))%streams, body, want)
		}
	})
}

func BenchmarkAppend(b *testing.B) {
	benchmarkCalls(b, 1000, 1000, http.MethodPost, strings.Repeat("x", 256), http.StatusNoContent)
}

func BenchmarkCreate(b *testing.B) {
	benchmarkCalls(b, 0, b.N+1, http.MethodPut, "", http.StatusCreated)
}
