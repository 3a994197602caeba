package main

import (
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/picokafka/picokafka/broker/brokertest"
)

// boundTo stands for a listener, so that no test binds beyond loopback.
type boundTo struct {
	net.Listener
	ip net.IP
}

func (b boundTo) Addr() net.Addr { return &net.TCPAddr{IP: b.ip} }

func TestWhatFollowsFromListeningBeyondLoopback(t *testing.T) {
	b := brokertest.New(t)
	for _, tc := range []struct {
		flags                   string
		anyHost, bare, halfOpen bool
	}{
		{flags: "--insecure-allow-remote", anyHost: true},
		{flags: "--insecure-allow-remote --allowed-hosts=a.test"},
		{flags: "--insecure-allow-remote --kafka-auth=required", anyHost: true, halfOpen: true},
		{flags: "--auth=required", anyHost: true, bare: true, halfOpen: true},
		{flags: "--auth=required --no-kafka", anyHost: true, bare: true},
		{flags: "--auth=required --kafka-auth=required --tls-certificate=c --tls-key=k", anyHost: true},
	} {
		flags, err := parse(strings.Fields("serve --listen=0.0.0.0:0 " + tc.flags))
		if err != nil {
			t.Fatal(err)
		}
		var log strings.Builder
		local := boundTo{ip: net.IPv6loopback}
		n := &node{
			flags: flags, broker: b, logger: slog.New(slog.NewTextHandler(&log, nil)),
			listeners: map[string]net.Listener{httpFlag: boundTo{ip: net.IPv4zero}, kafkaFlag: local, adminFlag: local},
		}
		n.warnOfExposure(t.Context())
		got := tc
		got.anyHost = n.edge(flags.endpoints()[0]).AnyHost
		got.bare, got.halfOpen = strings.Contains(log.String(), "unencrypted"), strings.Contains(log.String(), "only one of")
		if got != tc {
			t.Errorf("got %+v, want %+v", got, tc)
		}
	}
}
