package main

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// endpoint is a listener that the flags ask for.
type endpoint struct {
	flag, address string
	authFlag      string // What sets needsTokens.
	needsTokens   bool
}

const (
	httpFlag  = "--listen"
	kafkaFlag = "--kafka-listen"
	adminFlag = "--admin-listen"
)

func (f *serveFlags) endpoints() []endpoint {
	endpoints := []endpoint{{httpFlag, f.Listen, "--auth", f.Auth == required}}
	if !f.NoKafka {
		endpoints = append(endpoints, endpoint{kafkaFlag, f.KafkaListen, "--kafka-auth", f.KafkaAuth == required})
	}
	if !f.NoAdmin {
		endpoints = append(endpoints, endpoint{adminFlag, f.AdminListen, "--auth", f.Auth == required})
	}
	return endpoints
}

func (f *serveFlags) checkAddresses() error {
	for _, e := range f.endpoints() {
		if _, err := e.resolve(f.InsecureAllowRemote); err != nil {
			return err
		}
	}
	if f.KafkaAdvertise != "" {
		host, port, err := net.SplitHostPort(f.KafkaAdvertise)
		if number, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || number == 0 || isWildcard(host) {
			return fmt.Errorf("--kafka-advertise must be a HOST:PORT that clients can reach, not %q", f.KafkaAdvertise)
		}
	}
	return cmp.Or(checkURL("--http-address", f.HTTPAddress), checkURL("--admin-address", f.AdminAddress))
}

// checkURL allows nothing, or a URL that a request's path and query can be added to.
func checkURL(flag, address string) error {
	if address == "" {
		return nil
	}
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.User != nil || isWildcard(u.Hostname()) || u.Port() == "0" || strings.ContainsAny(address, "?#") {
		return fmt.Errorf("%s must be an http:// or https:// URL that others can reach, with no password or query", flag)
	}
	return nil
}

func isWildcard(host string) bool { return host == "" || net.ParseIP(host).IsUnspecified() }

func (e endpoint) resolve(allowRemote bool) (*net.TCPAddr, error) {
	address, err := net.ResolveTCPAddr("tcp", e.address)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", e.flag, err)
	}
	if !address.IP.IsLoopback() && !e.needsTokens && !allowRemote {
		return nil, fmt.Errorf("%s %q is not a loopback address, and nothing authenticates clients: pass %s required, or --insecure-allow-remote if the network is trusted",
			e.flag, e.address, e.authFlag)
	}
	return address, nil
}

func (e endpoint) listen(f *serveFlags) (*net.TCPListener, error) {
	address, err := e.resolve(f.InsecureAllowRemote)
	if err != nil {
		return nil, err
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", e.flag, err)
	}
	if err := setBacklog(listener, f.Backlog); err != nil {
		_ = listener.Close()
		return nil, fmt.Errorf("--backlog: %w", err)
	}
	return listener, nil
}

// setBacklog listens a second time, since Go offers no way to set it the first.
func setBacklog(listener *net.TCPListener, backlog int) error {
	conn, err := listener.SyscallConn()
	if err != nil {
		return err
	}
	var listenErr error
	err = conn.Control(func(fd uintptr) { listenErr = syscall.Listen(int(fd), backlog) })
	return cmp.Or(err, listenErr)
}

// reachableAt is the address to give clients for a listener: its host as the
// flag spelled it, or the machine's name for a wildcard, and the port it got.
func reachableAt(flagValue string, listener net.Listener) string {
	host, _, _ := net.SplitHostPort(flagValue)
	if isWildcard(host) {
		host, _ = os.Hostname()
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	return net.JoinHostPort(cmp.Or(host, "localhost"), port)
}
