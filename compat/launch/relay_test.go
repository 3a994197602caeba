package launch

import (
	"io"
	"net"
	"testing"
	"time"
)

// relayToEcho returns a relay to a server that echoes bytes, and the bytes in the order that it got them.
func relayToEcho(t *testing.T) (*Relay, <-chan byte) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	arrived := make(chan byte, 1000)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				for b := make([]byte, 1); ; {
					if _, err := conn.Read(b); err != nil {
						return
					}
					arrived <- b[0]
					_, _ = conn.Write(b)
				}
			}()
		}
	}()
	relay, err := StartRelay(listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(relay.Close)
	return relay, arrived
}

func dialRelay(t *testing.T, relay *Relay) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", relay.Addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

func echoes(conn net.Conn, b byte, within time.Duration) bool {
	_ = conn.SetDeadline(time.Now().Add(within))
	_, _ = conn.Write([]byte{b}) // A failure shows in the read.
	_, err := io.ReadFull(conn, make([]byte, 1))
	return err == nil
}

func TestRelayFaults(t *testing.T) {
	const surely, briefly = time.Minute, 50 * time.Millisecond
	for name, tc := range map[string]struct {
		fault    LinkFault
		newWorks bool
		arrivals string
	}{
		"cut":      {Cut, false, "ad"},
		"silent":   {Silent, false, "abd"},
		"stranded": {Stranded, true, "acbd"},
	} {
		t.Run(name, func(t *testing.T) {
			relay, arrived := relayToEcho(t)
			old := dialRelay(t, relay)
			if !echoes(old, 'a', surely) {
				t.Fatal("a healthy relay does not work")
			}
			relay.Set(tc.fault)
			if echoes(old, 'b', briefly) {
				t.Fatal("an open connection still works")
			}
			old.Close()
			if tc.newWorks && !echoes(dialRelay(t, relay), 'c', surely) {
				t.Fatal("a new connection does not work")
			}
			relay.Set(Healthy)
			for i, want := range []byte(tc.arrivals) {
				if i == len(tc.arrivals)-1 && !echoes(dialRelay(t, relay), 'd', surely) {
					t.Fatal("a healed relay does not work")
				}
				if got := <-arrived; got != want {
					t.Fatalf("got %c, want %c of %s", got, want, tc.arrivals)
				}
			}
		})
	}
}

func TestRelayLosesAnAnswerButNotItsRequest(t *testing.T) {
	relay, arrived := relayToEcho(t)
	relay.Set(LoseAnswers)
	conn, sent := dialRelay(t, relay), 1
	for ; echoes(conn, 'a', time.Minute); sent++ {
		if sent == cap(arrived) {
			t.Fatal("no answer was lost")
		}
	}
	if len(arrived) != sent {
		t.Fatalf("%d of %d requests arrived", len(arrived), sent)
	}
}
