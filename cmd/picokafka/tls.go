package main

import (
	"context"
	"errors"
	"net"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/certs"
)

func (f *serveFlags) servesTLS() bool { return f.TLSCertificate != "" }

func (f *serveFlags) scheme() string {
	if f.servesTLS() {
		return "https://"
	}
	return "http://"
}

func (f *serveFlags) checkTLS() error {
	if f.servesTLS() != (f.TLSKey != "") {
		return errors.New("--tls-certificate and --tls-key must be given together")
	}
	return nil
}

// loadCerts keeps the TLS files current until release, if the flags name any.
func (n *node) loadCerts(ctx context.Context) (err error) {
	files := certs.Files{Certificate: n.flags.TLSCertificate, Key: n.flags.TLSKey, CA: n.flags.TLSCACertificate}
	if files == (certs.Files{}) {
		return nil
	}
	if n.certs, err = certs.Load(files, n.logger); err != nil {
		return err
	}
	// Never undone: a renewal's SIGHUP must not kill a node that is stopping.
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var watching sync.WaitGroup
	watching.Go(func() { n.certs.Watch(ctx, hangUps) })
	n.stopReloads = func() {
		cancel()
		watching.Wait()
	}
	return nil
}

// secured is an endpoint's listener, behind TLS if the flags ask for it.
func (n *node) secured(e endpoint) net.Listener {
	switch listener, timeout := n.limited(e), n.flags.TLSHandshakeTimeoutSec.duration(); {
	case !n.flags.servesTLS():
		return listener
	case e.flag == kafkaFlag:
		return n.certs.Listen(listener, timeout)
	default:
		return n.certs.Listen(listener, timeout, "h2", "http/1.1")
	}
}
