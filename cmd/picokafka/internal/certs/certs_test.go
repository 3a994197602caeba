package certs

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/text/encoding/unicode"

	"github.com/picokafka/picokafka/compat/launch"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var quiet = slog.New(slog.DiscardHandler)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newFiles(t *testing.T) (*launch.Certificate, Files) {
	c := must(launch.NewCertificate(t.TempDir()))
	return c, Files{c.CertFile, c.KeyFile, c.CAFile}
}

func text(path string) string { return string(must(os.ReadFile(path))) }

func write(path, text string) error { return os.WriteFile(path, []byte(text), 0o600) }

func TestFilesMayBeSavedInAnyCommonForm(t *testing.T) {
	for name, save := range map[string]func(string) string{
		"BOM and CRLF": func(s string) string { return "\uFEFF" + strings.ReplaceAll(s, "\n", "\r\n") },
		"UTF-16": func(s string) string {
			return must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s))
		},
		"with notes and no last line end": func(s string) string { return "Bag Attributes\n" + strings.TrimSpace(s) },
	} {
		_, files := newFiles(t)
		for _, path := range []string{files.Certificate, files.Key, files.CA} {
			must(0, write(path, save(text(path))))
		}
		if _, err := Load(files, quiet); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	c, files := newFiles(t)
	must(0, write(files.Certificate, "\uFEFF"+text(c.KeyFile)+"\uFEFF"+text(c.CertFile)+"\uFEFF"+text(c.CAFile)))
	k, err := Load(Files{Certificate: files.Certificate, Key: files.Certificate}, quiet)
	if err != nil || len(k.current.Load().pair.Certificate) != 2 || !k.Figures().Expiry.Equal(c.Leaf.NotAfter) {
		t.Errorf("three files joined: %v", err)
	}
}

func TestBadFilesAreNamedAndLeaveTheGoodOnesInUse(t *testing.T) {
	now := time.Now()
	for want, spoil := range map[string]func(*launch.Certificate) error{
		"--tls-certificate: a PEM block is cut short": func(c *launch.Certificate) error {
			return write(c.CertFile, text(c.CertFile)+text(c.CAFile)[:200])
		},
		"--tls-certificate: the file holds no PEM":   func(c *launch.Certificate) error { return write(c.CertFile, string(c.Leaf.Raw)) },
		"--tls-certificate: the certificate expired": func(c *launch.Certificate) error { return c.Renew(now.Add(-time.Hour), now.Add(-time.Minute)) },
		"--tls-certificate: the file has more than":  func(c *launch.Certificate) error { return os.Truncate(c.CertFile, maxFileBytes+1) },
		"--tls-key: it is not the PEM key": func(c *launch.Certificate) error {
			old := text(c.KeyFile)
			return errors.Join(c.Renew(now.Add(-time.Hour), now.Add(time.Hour)), write(c.KeyFile, old))
		},
		"--tls-key: the key has a passphrase": func(c *launch.Certificate) error {
			return write(c.KeyFile, strings.ReplaceAll(text(c.KeyFile), "PRIVATE", "ENCRYPTED PRIVATE"))
		},
		"--tls-key: cannot read the file":                func(c *launch.Certificate) error { return os.Remove(c.KeyFile) },
		"--tls-ca-certificate: the file holds no PEM":    func(c *launch.Certificate) error { return write(c.CAFile, "") },
		"--tls-ca-certificate: it is not a regular file": func(c *launch.Certificate) error { return errors.Join(os.Remove(c.CAFile), os.Mkdir(c.CAFile, 0o700)) },
	} {
		c, files := newFiles(t)
		var log bytes.Buffer
		k := must(Load(files, slog.New(slog.NewTextHandler(&log, nil))))
		good := k.current.Load()
		must(0, spoil(c))
		k.reload(false)
		k.reload(false)
		if f := k.Figures(); k.current.Load() != good || !f.Refused || f.ReloadErrors != 1 || strings.Count(log.String(), want) != 1 {
			t.Errorf("%s: after two looks: %+v\n%s", want, f, &log)
		}
		if _, err := Load(files, quiet); err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), filepath.Dir(c.KeyFile)) {
			t.Errorf("%s: at a start: %v", want, err)
		}
	}
}

func TestACertificateThatIsNotValidYetWaits(t *testing.T) {
	c, files := newFiles(t)
	k := must(Load(files, quiet))
	first := k.Figures().Expiry
	must(0, c.Renew(time.Now().Add(time.Hour), time.Now().Add(2*time.Hour)))
	if k.reload(false); k.Figures() != (Figures{Expiry: first, Refused: true, ReloadErrors: 1}) {
		t.Fatalf("got %+v", k.Figures())
	}
	must(0, c.Renew(time.Now().Add(-time.Hour), time.Now().Add(2*time.Hour)))
	if k.reload(false); k.Figures() != (Figures{Expiry: c.Leaf.NotAfter, Reloads: 1, ReloadErrors: 1}) {
		t.Fatalf("got %+v", k.Figures())
	}
}

func listen(t *testing.T, k *Keeper, slots int) net.Listener {
	l := k.listen(must(net.Listen("tcp", "127.0.0.1:0")), time.Hour, slots, nil)
	t.Cleanup(func() { l.Close() })
	return l
}

func TestPeersAreTrustedByTheCAOfTheMoment(t *testing.T) {
	theirs, files := newFiles(t)
	peer := listen(t, must(Load(files, quiet)), 4)
	ours, _ := newFiles(t)
	k := must(Load(Files{CA: ours.CAFile}, quiet))
	if _, err := tls.Dial("tcp", peer.Addr().String(), k.PeerConfig()); err == nil || !strings.Contains(err.Error(), "unknown authority") {
		t.Fatalf("a peer from another CA: %v", err)
	}
	must(0, write(ours.CAFile, text(ours.CAFile)+text(theirs.CAFile)))
	k.reload(false)
	must(tls.Dial("tcp", peer.Addr().String(), k.PeerConfig())).Close()
}

func TestSilentClientsKeepNobodyOut(t *testing.T) {
	c, files := newFiles(t)
	l := listen(t, must(Load(files, quiet)), 2)
	dial := func() net.Conn {
		conn := must(net.Dial("tcp", l.Addr().String()))
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	enter := func() {
		defer must(tls.Dial("tcp", l.Addr().String(), c.Client)).Close()
		conn := must(l.Accept())
		if conn.Close(); !conn.(*tls.Conn).ConnectionState().HandshakeComplete {
			t.Fatal("Accept came before the handshake")
		}
	}
	expectClosed := func(conn net.Conn) {
		t.Helper()
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Fatalf("got %v", err)
		}
	}
	oldest := dial()
	enter()
	younger := dial()
	enter() // Both slots are taken now, and the timeout is an hour.
	expectClosed(oldest)

	l.Close()
	expectClosed(younger)
	if _, err := l.Accept(); !errors.Is(err, net.ErrClosed) {
		t.Fatalf("after Close: %v", err)
	}
}
