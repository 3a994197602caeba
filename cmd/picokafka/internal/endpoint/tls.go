package endpoint

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/textfile"
)

const maxRootsBytes = 4 << 20

// LoadRoots returns the system's roots and those in a PEM file. With no file it returns nil, which stands for the system's.
func LoadRoots(path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	text, err := textfile.Read(path, maxRootsBytes)
	if err != nil {
		return nil, fmt.Errorf("--ca-certificate: %s: %w", path, err)
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if !roots.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("--ca-certificate: %s holds no certificate in PEM form", path)
	}
	return roots, nil
}

// NewTransport returns a transport that trusts roots.
func NewTransport(roots *x509.CertPool) *http.Transport {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = &tls.Config{RootCAs: roots} // The clone's would offer HTTP/2 even where that is off.
	return transport
}

// HandshakeError explains a failure of TLS that no retry can mend. If it is not nil, nothing of the request was sent.
func HandshakeError(err error) error {
	if failed, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
			return fmt.Errorf("its certificate is not trusted: %w; give that of its authority with --ca-certificate", failed.Err)
		}
		return fmt.Errorf("its certificate is not valid: %w; check the address, the node's certificate and --ca-certificate", failed.Err)
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok || errors.Is(err, http.ErrSchemeMismatch) {
		return errors.New("it does not speak TLS")
	}
	return nil
}
