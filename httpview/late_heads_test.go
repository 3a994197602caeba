package httpview

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func TestAHeadThatIsLateIsNotCalledMalformed(t *testing.T) {
	for _, tc := range []struct {
		sent    string
		timeout time.Duration
		want    string
	}{
		{"POST /events?p", 500 * time.Millisecond, ""},
		{"POST /events HTTP/1.1\r\nHo", 500 * time.Millisecond, ""},
		{"POST /events?p\r\n\r\n", time.Minute, "HTTP/1.1 400 Bad Request"},
	} {
		server := httptest.NewUnstartedServer(http.NotFoundHandler())
		server.Listener, server.Config.ReadHeaderTimeout = meteredListener{server.Listener, newHeads(1).memory}, tc.timeout
		server.Start()
		defer server.Close()
		conn, err := net.Dial("tcp", server.Listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, tc.sent)
		answer, _ := io.ReadAll(conn) // A reset is a close too.
		if status, _, _ := strings.Cut(string(answer), "\r\n"); status != tc.want {
			t.Errorf("%q: got %q, want %q", tc.sent, status, tc.want)
		}
	}
}
