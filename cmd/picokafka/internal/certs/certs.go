// Package certs keeps a node's certificate and roots current, and puts TLS on its listeners.
//
// Invariants:
//   - The files take effect together, and only if all are good. Otherwise the last good ones stay.
//   - A reload concerns new connections only.
//   - Nothing older than TLS 1.2 is spoken.
//   - Handshakes are bounded in number and in time, and a slow one delays no other.
//   - No error or log holds a key.
package certs

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"time"
)

// lookInterval is how often the files are read. Their times would miss a swapped link or a quick second write.
const lookInterval = 2 * time.Second

// Keeper holds the last good version of the files. It is safe for concurrent use.
type Keeper struct {
	files   Files
	logger  *slog.Logger
	current atomic.Pointer[material]

	refused                                atomic.Pointer[refusal] // Nil while the files are those in use.
	reloads, reloadErrors, handshakeErrors atomic.Uint64
}

// refusal is a bad version of the files, which is reported once.
type refusal struct {
	digest digest
	reason string
}

// Load reads the files for the first time. Its error names the flag of the bad one.
func Load(files Files, logger *slog.Logger) (*Keeper, error) {
	text, err := files.read()
	if err != nil {
		return nil, err
	}
	first, err := files.parse(text)
	if err != nil {
		return nil, err
	}
	k := &Keeper{files: files, logger: logger}
	k.current.Store(first)
	return k, nil
}

// Watch reloads the files when they change and at each signal, until ctx ends.
func (k *Keeper) Watch(ctx context.Context, signals <-chan os.Signal) {
	for tick := time.Tick(lookInterval); ; {
		select {
		case <-tick:
			k.reload(false)
		case <-signals:
			k.reload(true)
		case <-ctx.Done():
			return
		}
	}
}

// reload logs the outcome if it is news, or if someone has asked.
func (k *Keeper) reload(asked bool) {
	text, err := k.files.read()
	if err == nil && !asked && text.digest() == k.current.Load().digest {
		k.refused.Store(nil)
		return
	}
	if err == nil {
		err = k.adopt(text)
	}
	if err == nil {
		return
	}
	bad := refusal{text.digest(), err.Error()}
	if last := k.refused.Swap(&bad); asked || last == nil || *last != bad {
		k.reloadErrors.Add(1)
		k.logger.Error("could not reload the TLS files, so the earlier ones stay in use", "err", err)
	}
}

func (k *Keeper) adopt(text contents) error {
	next, err := k.files.parse(text)
	if err != nil {
		return err
	}
	logger := k.logger
	if next.pair != nil {
		if from := next.pair.Leaf.NotBefore; time.Now().Before(from) {
			return fmt.Errorf("%s: the certificate is not valid until %s", certificateFlag, from.UTC().Format(time.RFC3339))
		}
		logger = logger.With("expires", next.expiry)
	}
	k.current.Store(next)
	k.refused.Store(nil)
	k.reloads.Add(1)
	logger.Info("reloaded the TLS files")
	return nil
}

// Covers reports whether the certificate, which there must be, is valid for a name or an IP address.
func (k *Keeper) Covers(host string) bool {
	return k.current.Load().pair.Leaf.VerifyHostname(host) == nil
}

// PeerConfig returns the settings for one connection to another node.
func (k *Keeper) PeerConfig() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: k.current.Load().roots}
}

func (k *Keeper) serverConfig(protocols []string) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS12, NextProtos: protocols,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return k.current.Load().pair, nil },
	}
}

// Figures describe a Keeper and its listeners.
type Figures struct {
	Expiry time.Time // Zero if there is only a CA.
	// Refused says that the files on disk are bad, and earlier ones are in use.
	Refused                                bool
	Reloads, ReloadErrors, HandshakeErrors uint64
}

// Figures does no I/O.
func (k *Keeper) Figures() Figures {
	return Figures{
		Expiry: k.current.Load().expiry, Refused: k.refused.Load() != nil,
		Reloads: k.reloads.Load(), ReloadErrors: k.reloadErrors.Load(), HandshakeErrors: k.handshakeErrors.Load(),
	}
}
