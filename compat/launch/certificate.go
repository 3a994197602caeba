package launch

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"
)

const certificateLife = 30 * 24 * time.Hour

// Certificate is a test CA, and a certificate from it for 127.0.0.1, ::1 and localhost.
type Certificate struct {
	CertFile, KeyFile, CAFile string // In PEM. The key is PKCS #8.
	// Flags make a node serve the certificate, and trust the CA in its peers.
	Flags []string
	// Client trusts the CA and nothing else. Clone it before a change.
	Client *tls.Config
	// Leaf is the certificate that was written last.
	Leaf *x509.Certificate

	ca    *x509.Certificate
	caKey *ecdsa.PrivateKey
}

// NewCertificate writes the three files into dir, in place of any that it wrote there before.
func NewCertificate(dir string) (_ *Certificate, err error) {
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	c := &Certificate{CertFile: filepath.Join(dir, "node.crt"), KeyFile: filepath.Join(dir, "node.key"), CAFile: filepath.Join(dir, "ca.crt")}
	c.Flags = []string{"--tls-certificate=" + c.CertFile, "--tls-key=" + c.KeyFile, "--tls-ca-certificate=" + c.CAFile}
	c.ca, c.caKey, err = c.issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "picokafka test CA"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(12 * certificateLife),
	})
	if err != nil {
		return nil, err
	}
	c.Client = &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
	c.Client.RootCAs.AddCert(c.ca)
	return c, cmp.Or(writePEM(c.CAFile, "CERTIFICATE", c.ca.Raw), c.Renew(time.Now().Add(-time.Hour), time.Now().Add(certificateLife)))
}

// Renew replaces the certificate and its key by new ones from the same CA.
func (c *Certificate) Renew(notBefore, notAfter time.Time) error {
	leaf, key, err := c.issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "localhost"}, DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}, NotBefore: notBefore, NotAfter: notAfter,
	})
	if err != nil {
		return err
	}
	encodedKey, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	c.Leaf = leaf
	return cmp.Or(writePEM(c.KeyFile, "PRIVATE KEY", encodedKey), writePEM(c.CertFile, "CERTIFICATE", leaf.Raw))
}

// HTTPClient returns a client that trusts the CA, and prefers HTTP/2.
func (c *Certificate) HTTPClient() *http.Client {
	return &http.Client{Transport: &http.Transport{TLSClientConfig: c.Client.Clone(), ForceAttemptHTTP2: true}}
}

// issue signs with the CA, or with the new key itself while there is none.
func (c *Certificate) issue(template *x509.Certificate) (*x509.Certificate, *ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	encoded, err := x509.CreateCertificate(rand.Reader, template, cmp.Or(c.ca, template), key.Public(), cmp.Or(c.caKey, key))
	if err != nil {
		return nil, nil, err
	}
	issued, err := x509.ParseCertificate(encoded)
	return issued, key, err
}

func writePEM(path, kind string, data []byte) error {
	return os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data}), 0o600)
}
