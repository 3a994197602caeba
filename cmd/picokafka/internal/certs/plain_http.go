package certs

import (
	"fmt"
	"io"
	"net"
	"slices"
)

const (
	plainAdvice = "This port speaks TLS. Use https:// in place of http://.\n"
	// maxDrainBytes of a plain request are read, since closing over unread bytes would reset the answer away.
	maxDrainBytes = 1 << 20
)

var requestStarts = []string{"GET /", "HEAD ", "POST ", "PUT /", "PATCH", "DELET", "OPTIO"}

func isHTTP(first [5]byte) bool { return slices.Contains(requestStarts, string(first[:])) }

// refusePlainHTTP stays within the deadline that raw has.
func refusePlainHTTP(raw net.Conn) {
	const head = "HTTP/1.1 400 Bad Request\r\nContent-Type: text/plain; charset=utf-8\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s"
	_, _ = fmt.Fprintf(raw, head, len(plainAdvice), plainAdvice)
	if halves, ok := raw.(interface{ CloseWrite() error }); ok && halves.CloseWrite() == nil {
		_, _ = io.CopyN(io.Discard, raw, maxDrainBytes)
	}
}
