package launch

import (
	"math/rand/v2"
	"net"
	"strings"
	"sync"
)

// LinkFault is what a Relay does to the connections through it.
type LinkFault int

// The faults. What is held back is delivered once the fault ends, even if its sender has given up.
const (
	Healthy     LinkFault = iota
	Cut                   // Close every connection, and each new one.
	Silent                // Hold back every byte and every close.
	Stranded              // Silent for the connections that are open. New ones work, so a retry overtakes its original.
	LoseAnswers           // Close a connection in place of some of the server's answers.
)

// oneAnswerIn is the share that LoseAnswers loses. Most must pass, or no login would get as far as a request.
const oneAnswerIn = 4

// Relay passes TCP connections on to a server, whatever they speak, and spoils them on demand.
type Relay struct {
	Addr string

	serverAddr string
	listener   net.Listener

	mu      sync.Mutex
	changed sync.Cond
	fault   LinkFault
	links   map[*link]struct{}
}

type link struct {
	client net.Conn
	held   bool
}

// StartRelay listens on a free loopback port, in front of the server at a host and port.
// The server may stop and start meanwhile.
func StartRelay(serverAddr string) (*Relay, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &Relay{Addr: listener.Addr().String(), serverAddr: serverAddr, listener: listener, links: map[*link]struct{}{}}
	r.changed.L = &r.mu
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go r.serve(client)
		}
	}()
	return r, nil
}

// Reroute returns a URL of the server by way of the relay.
func (r *Relay) Reroute(url string) string { return strings.Replace(url, r.serverAddr, r.Addr, 1) }

// Close cuts every connection, and takes no more.
func (r *Relay) Close() {
	r.listener.Close()
	r.Set(Cut)
}

// Set replaces the relay's fault.
func (r *Relay) Set(fault LinkFault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fault = fault
	for l := range r.links {
		if l.held = fault == Silent || fault == Stranded; fault == Cut {
			l.client.Close()
		}
	}
	r.changed.Broadcast()
}

func (r *Relay) serve(client net.Conn) {
	defer client.Close()
	l := &link{client: client}
	if !r.add(l) {
		return
	}
	defer r.remove(l)
	server, err := net.Dial("tcp", r.serverAddr)
	if err != nil {
		return
	}
	var requests sync.WaitGroup
	requests.Go(func() { r.forward(l, server, client) })
	r.forward(l, client, server)
	requests.Wait()
}

func (r *Relay) add(l *link) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.fault == Cut {
		return false
	}
	l.held, r.links[l] = r.fault == Silent, struct{}{}
	return true
}

func (r *Relay) remove(l *link) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.links, l)
}

func (r *Relay) forward(l *link, to, from net.Conn) {
	defer to.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		fault := r.awaitRelease(l)
		if err != nil || fault == LoseAnswers && to == l.client && rand.IntN(oneAnswerIn) == 0 {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// awaitRelease returns the relay's fault, once l is not held.
func (r *Relay) awaitRelease(l *link) LinkFault {
	r.mu.Lock()
	defer r.mu.Unlock()
	for l.held {
		r.changed.Wait()
	}
	return r.fault
}
