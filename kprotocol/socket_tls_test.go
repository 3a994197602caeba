package kprotocol

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

func overTLS(s *setup) { s.tls = true }

// tlsListener returns connections whose handshake is over, as Serve expects.
type tlsListener struct {
	net.Listener
	config *tls.Config
}

func (l tlsListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	secure := tls.Server(conn, l.config)
	return secure, secure.Handshake()
}

// secured returns the settings of a client too.
func secured(t testing.TB, plain net.Listener) (net.Listener, *tls.Config) {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{DNSNames: []string{"node"}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	certificate, err := x509.ParseCertificate(der)
	must(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(certificate)
	// A ticket would be written to a pipe that nobody reads yet.
	server := &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}, SessionTicketsDisabled: true}
	return tlsListener{plain, server}, &tls.Config{RootCAs: roots, ServerName: "node"}
}

func TestRecordsAreFullAndHoldEveryByte(t *testing.T) {
	const room = 8
	rapid.Check(t, func(t *rapid.T) {
		parts := rapid.SliceOfN(rapid.SliceOfN(rapid.Byte(), 1, 3*room), 1, 10).Draw(t, "parts")
		want := slices.Collect(slices.Chunk(bytes.Join(parts, nil), room))
		var got [][]byte
		for buffers := net.Buffers(parts); len(buffers) > 0; {
			got = append(got, bytes.Clone(nextRecord(&buffers, make([]byte, room))))
		}
		if !slices.EqualFunc(got, want, bytes.Equal) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

// Each waiting fetch ends by interrupting a read, which must not break the connection.
func TestTLSConnectionOutlivesInterruptedReads(t *testing.T) {
	s := startServer(t, overTLS)
	topic, c := s.createTopic(t, "t", 50), s.dial(t)
	batches := append(slices.Repeat([][]byte{batchOfSize(300)}, 49), batchOfSize(500_000))
	for round := range int64(3) {
		req := fetchRequest(topic, slices.Repeat([]int64{round}, len(batches))...)
		req.MaxWaitMillis = 1
		c.send(req, produceRequest("t", batches...), req)
		wantSame(t, "bytes before", len(c.fetched()[0].RecordBatches), 0)
		c.wantProducedAt(round)
		for i, p := range c.fetched() {
			wantSame(t, fmt.Sprint("records of partition ", i), bytes.Equal(p.RecordBatches[16:], batches[i][16:]), true)
		}
	}
}

func TestSlowReaderOverTLS(t *testing.T) {
	for _, tc := range []struct {
		name   string
		bytes  int
		pause  time.Duration
		served bool
	}{
		{"that keeps reading", 100_000, stallTimeout - time.Second, true},
		{"that stalls", 100_000, stallTimeout + time.Second, false},
		{"that takes too long in all", 400_000, stallTimeout - time.Second, false},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := startServer(t, overPipes, overTLS)
				topic, c := s.createTopic(t, "t", 1), s.dial(t)
				c.produce("t", batchOfSize(tc.bytes))
				c.send(fetchRequest(topic, 0))
				must(t, c.conn.SetReadDeadline(time.Time{}))
				var err error
				for read := 0; read < tc.bytes && err == nil; read += 20_000 {
					time.Sleep(tc.pause)
					_, err = io.CopyN(io.Discard, c.conn, 20_000)
				}
				wantSame(t, "served", err == nil, tc.served)
			})
		})
	}
}

func TestLastResponseOverTLSIsFollowedByACleanEnd(t *testing.T) {
	c := startServer(t, overTLS).dial(t)
	c.write(slices.Concat(c.encode(kmsg.NewPtrApiVersionsRequest()), rawFrame(999, 0), make([]byte, 20_000)))
	wantCode(t, receive[*kmsg.ApiVersionsResponse](c).ErrorCode, nil)
	_, err := c.conn.Read(make([]byte, 1))
	wantSame(t, "end", err, io.EOF)
}
