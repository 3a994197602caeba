package certs

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/textfile"
)

const (
	maxFileBytes = 1 << 20

	certificateFlag = "--tls-certificate"
	keyFlag         = "--tls-key"
	caFlag          = "--tls-ca-certificate"
)

// Files are the paths of PEM files. Certificate and Key come together or not at all.
type Files struct{ Certificate, Key, CA string }

// contents is the text of the files.
type contents struct{ certificate, key, ca []byte }

// digest tells one version of the files from another.
type digest [3][sha256.Size]byte

func (c contents) digest() digest {
	return digest{sha256.Sum256(c.certificate), sha256.Sum256(c.key), sha256.Sum256(c.ca)}
}

// material is one good version of the files. It never changes.
type material struct {
	digest digest
	pair   *tls.Certificate // Nil if there is only a CA.
	expiry time.Time        // The earliest in the pair's chain.
	roots  *x509.CertPool   // Nil for the system's alone.
}

func (f Files) read() (c contents, err error) {
	for _, file := range []struct {
		flag, path string
		text       *[]byte
	}{{certificateFlag, f.Certificate, &c.certificate}, {keyFlag, f.Key, &c.key}, {caFlag, f.CA, &c.ca}} {
		if file.path == "" {
			continue
		}
		if *file.text, err = textfile.ReadRegular(file.path, maxFileBytes); err != nil {
			return c, fmt.Errorf("%s: %w", file.flag, err)
		}
	}
	return c, nil
}

func (f Files) parse(c contents) (*material, error) {
	m := &material{digest: c.digest()}
	if f.Certificate != "" {
		if err := m.parsePair(c); err != nil {
			return nil, err
		}
	}
	if f.CA == "" {
		return m, nil
	}
	authorities, err := parseCertificates(c.ca)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", caFlag, err)
	}
	if m.roots, err = x509.SystemCertPool(); err != nil {
		m.roots = x509.NewCertPool() // A bare container has none.
	}
	for _, authority := range authorities {
		m.roots.AddCert(authority)
	}
	return m, nil
}

func (m *material) parsePair(c contents) error {
	chain, err := parseCertificates(c.certificate)
	if err != nil {
		return fmt.Errorf("%s: %w", certificateFlag, err)
	}
	if m.expiry = chain[0].NotAfter; time.Now().After(m.expiry) {
		return fmt.Errorf("%s: the certificate expired at %s", certificateFlag, m.expiry.UTC().Format(time.RFC3339))
	}
	for _, issuer := range chain[1:] {
		// A chain may keep an expired cross-signature, which clients go round.
		if issuer.NotAfter.Before(m.expiry) && issuer.NotAfter.After(time.Now()) {
			m.expiry = issuer.NotAfter
		}
	}
	if bytes.Contains(c.key, []byte("BEGIN ENCRYPTED")) || bytes.Contains(c.key, []byte("4,ENCRYPTED")) {
		return fmt.Errorf("%s: the key has a passphrase: remove it, as `openssl pkey` does", keyFlag)
	}
	pair, err := tls.X509KeyPair(c.certificate, c.key)
	if err != nil {
		return fmt.Errorf("%s: it is not the PEM key of the first certificate in %s: %s", keyFlag, certificateFlag, strings.TrimPrefix(err.Error(), "tls: "))
	}
	pair.Leaf = chain[0]
	m.pair = &pair
	return nil
}

// parseCertificates is stricter than crypto/tls, which would take a chain that is half written.
func parseCertificates(text []byte) (found []*x509.Certificate, err error) {
	begun := bytes.Count(text, []byte("-----BEGIN"))
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if begun--; block.Type != "CERTIFICATE" {
			continue // One file may hold the key as well.
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("certificate %d: %w", len(found)+1, err)
		}
		found = append(found, certificate)
	}
	switch {
	case begun > 0:
		return nil, errors.New("a PEM block is cut short or damaged")
	case len(found) == 0:
		return nil, errors.New("the file holds no PEM certificate")
	}
	return found, nil
}
