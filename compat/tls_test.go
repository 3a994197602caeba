package compat

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/compat/launch"
)

func makeCertificate(t *testing.T) *launch.Certificate {
	t.Helper()
	certificate, err := launch.NewCertificate(t.TempDir())
	check(t, err)
	return certificate
}

func startNodeWithTLS(t *testing.T, flags ...string) *node {
	t.Helper()
	n := newNode(t, flags...)
	n.UseTLS(makeCertificate(t))
	n.start(t)
	return n
}

// presents reports whether each of the node's listeners shows a new client the certificate.
func (n *node) presents(t *testing.T, der []byte) bool {
	t.Helper()
	for _, addr := range []string{n.KafkaAddr, n.HTTPAddr, n.AdminAddr} {
		conn, err := tls.Dial("tcp", addr, n.Certificate.Client)
		check(t, err)
		shown := conn.ConnectionState().PeerCertificates[0].Raw
		if conn.Close(); !bytes.Equal(shown, der) {
			return false
		}
	}
	return true
}

func TestEveryListenerSpeaksTLSAndNothingElse(t *testing.T) {
	t.Parallel()
	n := startNodeWithTLS(t, "--tls-handshake-timeout-sec=2")
	silent := dial(t, n.KafkaAddr)
	v := visit(t, n.Pico)
	v.do(t, http.MethodPut, n.URL("/s"), "").expect(t, http.StatusCreated)
	expectContains(t, "the node", v.get(t, n.AdminURL("/admin/nodes/1")).body, `"`+n.URL("")+`"`, `"`+n.AdminURL("")+`"`, "https://")

	large := strings.Repeat("x", 500_000)
	for _, offered := range [][]string{{"h2", "http/1.1"}, {"http/1.1"}, nil} {
		transport := &http.Transport{TLSClientConfig: n.Certificate.Client.Clone(), ForceAttemptHTTP2: len(offered) == 2}
		transport.TLSClientConfig.NextProtos = offered
		v := visitor{client: &http.Client{Transport: transport}}
		v.do(t, http.MethodPost, n.URL("/s"), large).expect(t, http.StatusOK)
		for _, url := range []string{n.URL("/s"), n.AdminURL("/health")} {
			resp, err := v.client.Get(url)
			check(t, err)
			resp.Body.Close()
			expectEqual(t, fmt.Sprint("the answer to ", offered), fmt.Sprint(resp.StatusCode, resp.ProtoMajor), fmt.Sprint(200, max(len(offered), 1)))
		}
		transport.CloseIdleConnections()
	}
	produce(t, n.KafkaAddr, sampleRecords("s", "a", 1), rootDialing(n.Pico)...)
	got := poll(t, newClient(t, n.KafkaAddr, rootDialing(n.Pico, kgo.ConsumeTopics("s"))...), 4)
	expectEqual(t, "an HTTP record over Kafka", string(got[2].Value) == large, true)

	old := n.Certificate.Client.Clone()
	old.MinVersion, old.MaxVersion = tls.VersionTLS10, tls.VersionTLS11
	for _, addr := range []string{n.KafkaAddr, n.HTTPAddr, n.AdminAddr} {
		expectContains(t, "the answer to plain HTTP", call(t, http.MethodPost, "http://"+addr+"/s", large).expect(t, http.StatusBadRequest).body, "https://")
		_, err := tls.Dial("tcp", addr, old)
		expectContains(t, "the answer to TLS 1.1", fmt.Sprint(err), "protocol version")
	}
	_, err := silent.Read(make([]byte, 1))
	expectError(t, "a client that never shakes hands", err, io.EOF)
	v.awaitFigure(t, n.Pico, "pico_tls_handshake_errors_total", 7)
	n.awaitLog(t, "a TLS handshake failed", 3) // One for each listener.
}

func TestACertificateIsRenewedUnderOpenConnections(t *testing.T) {
	t.Parallel()
	n := startNodeWithTLS(t)
	c, v := n.Certificate, visit(t, n.Pico)
	conn, err := tls.Dial("tcp", n.KafkaAddr, c.Client)
	check(t, err)
	defer conn.Close()
	const expiry = "pico_tls_certificate_expiry_timestamp_seconds"
	expectEqual(t, "expiry", v.scrape(t, n.Pico)[expiry], float64(c.Leaf.NotAfter.Unix()))

	check(t, c.Renew(time.Now().Add(-time.Hour), time.Now().Add(time.Hour)))
	eventually(t, "the new certificate is shown", func() bool { return n.presents(t, c.Leaf.Raw) })
	figures := v.awaitFigure(t, n.Pico, "pico_tls_reloads_total", 1)
	expectEqual(t, "expiry", figures[expiry], float64(c.Leaf.NotAfter.Unix()))

	// The same files are reloaded only when a signal asks.
	check(t, syscall.Kill(n.PID(), syscall.SIGHUP))
	v.awaitFigure(t, n.Pico, "pico_tls_reloads_total", 2)

	good, err := os.ReadFile(c.CertFile)
	check(t, err)
	check(t, os.WriteFile(c.CertFile, good[:len(good)/2], 0o600))
	check(t, syscall.Kill(n.PID(), syscall.SIGHUP))
	v.awaitFigure(t, n.Pico, "pico_tls_files_refused", 1)
	v.awaitFigure(t, n.Pico, "pico_tls_reload_errors_total", 1)
	eventually(t, "the log says why", func() bool { return strings.Contains(n.Stderr(), "--tls-certificate: a PEM block is cut short") })
	expectEqual(t, "the last good certificate is shown", n.presents(t, c.Leaf.Raw), true)

	_, err = conn.Write(encodeRequest(kmsg.NewPtrApiVersionsRequest(), 1))
	check(t, err)
	_, err = io.ReadFull(conn, make([]byte, 8))
	expectError(t, "an answer on the connection from before", err, nil)
}

func TestBadTLSFlagsStopANodeBeforeItMakesAnything(t *testing.T) {
	t.Parallel()
	c, other := makeCertificate(t), makeCertificate(t)
	for _, tc := range []struct{ flag, want string }{
		{"--tls-key=", "must be given together"},
		{"--tls-certificate=", "must be given together"},
		{"--tls-certificate=missing", "--tls-certificate: cannot read"},
		{"--tls-key=" + other.KeyFile, "--tls-key: it is not the PEM key"},
		{"--tls-ca-certificate=" + c.KeyFile, "--tls-ca-certificate: the file holds no PEM certificate"},
		{"--tls-handshake-timeout-sec=0", "--tls-handshake-timeout-sec"},
	} {
		n := newNode(t, tc.flag)
		n.UseTLS(c)
		n.expectRefusal(t, tc.want)
		expectEqual(t, "files made", len(n.files(t, "*")), 0)
	}
}

func TestAnAdvertisedHostThatTheCertificateLacksIsWarnedOf(t *testing.T) {
	t.Parallel()
	n := startNodeWithTLS(t, "--kafka-advertise=broker.test:9092")
	n.stop(t)
	expectContains(t, "the log", n.Stderr(), "host=broker.test")
	expectEqual(t, "warnings", strings.Count(n.Stderr(), "WARN"), 1)
}
