package kprotocol

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/broker/brokertest"
	"github.com/picokafka/picokafka/groups"
	"github.com/picokafka/picokafka/storage/metalog/metalogtest"
)

func requiringLogin(s *setup) { s.config.RequireLogin = true }

func (s *testServer) issue(t testing.TB, id string, scope access.Scope) access.Credential {
	t.Helper()
	_, credential, err := s.broker.IssueToken(t.Context(), id, scope)
	must(t, err)
	return credential
}

// dialAs logs in with a new token.
func (s *testServer) dialAs(t testing.TB, scope access.Scope) *client {
	t.Helper()
	return s.dialWith(t, s.issue(t, rand.Text(), scope))
}

func (s *testServer) dialWith(t testing.TB, token access.Credential) *client {
	t.Helper()
	c := s.dial(t)
	must(t, c.logIn(1, mechanism(mechanismPlain, token.ID, token.Wire())))
	return c
}

func mechanism(name, user, password string) sasl.Mechanism {
	switch auth := (scram.Auth{User: user, Pass: password}); name {
	case mechanismSCRAM256:
		return auth.AsSha256Mechanism()
	case mechanismSCRAM512:
		return auth.AsSha512Mechanism()
	default:
		return plain.Auth{User: user, Pass: password}.AsMechanism()
	}
}

var errHungUp = errors.New("the server closed the connection")

// logIn uses a version of SaslHandshake, and returns the server's code or errHungUp.
func (c *client) logIn(version int16, m sasl.Mechanism) error {
	c.t.Helper()
	wantCode(c.t, call[*kmsg.SASLHandshakeResponse](c, &kmsg.SASLHandshakeRequest{Version: version, Mechanism: m.Name()}).ErrorCode, nil)
	session, message, err := m.Authenticate(c.t.Context(), "node")
	for done := false; err == nil && !done; {
		if message, err = c.exchangeSASL(version, message); err == nil {
			done, message, err = session.Challenge(message)
		}
	}
	return err
}

func (c *client) exchangeSASL(version int16, message []byte) ([]byte, error) {
	frame := append(binary.BigEndian.AppendUint32(nil, uint32(len(message))), message...)
	if version > 0 {
		frame = encodeRequest(&kmsg.SASLAuthenticateRequest{Version: 1, SASLAuthBytes: message}, 1)
	}
	c.write(frame)
	var size uint32
	if binary.Read(c.conn, binary.BigEndian, &size) != nil {
		return nil, errHungUp
	}
	reply := make([]byte, size)
	if _, err := io.ReadFull(c.conn, reply); err != nil || version == 0 {
		return reply, err
	}
	resp := kmsg.SASLAuthenticateResponse{Version: 1}
	must(c.t, resp.ReadFrom(reply[4:]))
	wantSame(c.t, "session lifetime", resp.SessionLifetimeMillis, 0)
	if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
		return nil, fmt.Errorf("%w: %s", err, *resp.ErrorMessage)
	}
	return resp.SASLAuthBytes, nil
}

func (c *client) wantLoggedIn() {
	c.t.Helper()
	wantSame(c.t, "brokers", len(call[*kmsg.DescribeClusterResponse](c, kmsg.NewPtrDescribeClusterRequest()).Brokers) > 0, true)
}

func wantError(t testing.TB, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestLoginWithEachMechanismAndFraming(t *testing.T) {
	s := startServer(t, requiringLogin)
	forHTTP, relative := access.Root(), access.Root()
	forHTTP.Audiences, relative.AutoPrefix = access.Pico|access.Admin, true
	good, other := s.issue(t, "team/a=b,c ü", access.Root()), s.issue(t, "other", access.Root())
	web, prefixed, revoked := s.issue(t, "web", forHTTP), s.issue(t, "prefixed", relative), s.issue(t, "revoked", access.Root())
	must(t, s.broker.RevokeToken(t.Context(), revoked.ID))
	forged, _ := access.NewCredential(good.ID)
	unknown, _ := access.NewCredential("unknown")
	var told strings.Builder
	for _, name := range mechanisms {
		for version, refusal := range []error{errHungUp, kerr.SaslAuthenticationFailed} {
			t.Run(fmt.Sprint(name, " v", version), func(t *testing.T) {
				c := s.dial(t)
				c.wantAlive()
				must(t, c.logIn(int16(version), mechanism(name, good.ID, good.Wire())))
				c.wantLoggedIn()
				for _, bad := range [][2]string{
					{good.ID, forged.Wire()}, {good.ID, other.Wire()}, {good.ID, "password"}, {good.Wire(), good.Wire()}, {good.Wire(), good.ID},
					{unknown.ID, unknown.Wire()}, {web.ID, web.Wire()}, {prefixed.ID, prefixed.Wire()}, {revoked.ID, revoked.Wire()},
				} {
					c := s.dial(t)
					err := c.logIn(int16(version), mechanism(name, bad[0], bad[1]))
					wantError(t, err, refusal)
					c.wantClosed()
					told.WriteString(err.Error())
				}
			})
		}
	}
	for _, token := range []access.Credential{good, other, web, prefixed, revoked, forged, unknown} {
		_, secret, _ := strings.Cut(token.Wire(), ".")
		wantSame(t, "a secret is repeated", strings.Contains(s.logs.String()+told.String(), secret), false)
	}
}

func TestMalformedSASLMessageIsRefusedAndNotRepeated(t *testing.T) {
	s := startServer(t, requiringLogin)
	wire := s.issue(t, "a", access.Root()).Wire()
	for _, name := range mechanisms {
		for _, message := range []string{"", wire, "a\x00" + wire, "b\x00a\x00" + wire, "\x00a\x00" + wire + "\x00", wire + ",,n=a,r=x", "n,,n=a," + wire, ",,,"} {
			c := s.dial(t)
			call[kmsg.Response](c, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: name})
			_, err := c.exchangeSASL(1, []byte(message))
			wantError(t, err, kerr.SaslAuthenticationFailed)
			c.wantClosed()
			wantSame(t, "the token is repeated", strings.Contains(s.logs.String()+err.Error(), wire), false)
		}
	}
}

func TestEachVersionOfSaslAuthenticateLogsIn(t *testing.T) {
	s := startServer(t, requiringLogin)
	message := []byte("a\x00a\x00" + s.issue(t, "a", access.Root()).Wire())
	for version := range s.apis[kmsg.SASLAuthenticate].maxVersion + 1 {
		c := s.dial(t)
		c.send(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: mechanismPlain}, &kmsg.SASLAuthenticateRequest{Version: version, SASLAuthBytes: message})
		receive[kmsg.Response](c)
		wantCode(t, receive[*kmsg.SASLAuthenticateResponse](c).ErrorCode, nil)
		c.wantLoggedIn()
	}
}

func TestUnknownMechanismIsToldTheKnownOnes(t *testing.T) {
	c := startServer(t, requiringLogin).dial(t)
	resp := call[*kmsg.SASLHandshakeResponse](c, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "GSSAPI"})
	wantCode(t, resp.ErrorCode, kerr.UnsupportedSaslMechanism)
	wantSame(t, "mechanisms", fmt.Sprint(resp.SupportedMechanisms), "[PLAIN SCRAM-SHA-256 SCRAM-SHA-512]")
	c.wantClosed()
}

func TestLoginWhereNoneIsRequired(t *testing.T) {
	c := startServer(t).dial(t)
	wantCode(t, call[*kmsg.SASLHandshakeResponse](c, &kmsg.SASLHandshakeRequest{Mechanism: mechanismPlain}).ErrorCode, kerr.IllegalSaslState)
	wantCode(t, call[*kmsg.SASLAuthenticateResponse](c, &kmsg.SASLAuthenticateRequest{}).ErrorCode, kerr.IllegalSaslState)
	c.wantAlive()
}

func TestBadFrameBeforeLogin(t *testing.T) {
	versions := encodeRequest(kmsg.NewPtrApiVersionsRequest(), 1)
	handshake := func(version int16) []byte {
		return encodeRequest(&kmsg.SASLHandshakeRequest{Version: version, Mechanism: mechanismSCRAM256}, 1)
	}
	tagged := apiVersionsRequest(3)
	tagged.UnknownTags.Set(9, make([]byte, 1000))
	for _, tc := range []struct {
		name   string
		frames []byte
		reason string
	}{
		{"too large", claiming(maxLoginFrameBytes+1, rawFrame(kmsg.ApiVersions, 0)), "may have 4096 bytes"},
		{"negative size", []byte{0xff, 0xff, 0xff, 0xff}, "may have 4096 bytes"},
		{"too large and bare", append(handshake(0), 0, 0, 0x10, 1), "may have 4096 bytes"},
		{"small, and costly to decode", encodeRequest(tagged, 1), "once decoded"},
		{"no header", []byte{0, 0, 0, 0}, "request size 0"},
		{"unknown key", rawFrame(999, 0), "before a SASL login"},
		{"a password with no handshake", rawFrame(kmsg.SASLAuthenticate, 0, 0, 0, 0, 0), "before a SASL login"},
		{"two handshakes", append(handshake(1), handshake(1)...), "before a SASL login"},
		{"versions after the handshake", append(handshake(1), versions...), "before a SASL login"},
		{"a handshake from the future", rawFrame(kmsg.SASLHandshake, 2), "not supported"},
		{"a cut handshake", rawFrame(kmsg.SASLHandshake, 1, 0, 9), "malformed SASLHandshake"},
		{"endless questions", slices.Repeat(versions, maxLoginRequests+1), "no login within 8 requests"},
		{"silence", nil, "no login within 10s"},
		{"half a frame", versions[:9], "no login within 10s"},
		{"half a login", handshake(1), "no login within 10s"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := startServer(t, overPipes, requiringLogin)
				c, start := s.dial(t), time.Now()
				c.writeAside(tc.frames)
				_, _ = io.Copy(io.Discard, c.conn)
				wantSame(t, "closed in time", time.Since(start) <= loginTimeout, true)
				if logged := s.logs.String(); !strings.Contains(logged, tc.reason) {
					t.Fatalf("the log lacks %q: %s", tc.reason, logged)
				}
			})
		})
	}
}

func TestLoginNeedsNoSharedMemoryAndItsLimitsEndWithIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startServer(t, overPipes, requiringLogin)
		s.createTopic(t, "t", 1)
		m := s.memory
		var held []reservation
		for _, b := range []*budget{m.produceFrames, m.otherFrames, m.largeFrames, m.decoded, m.waiting, m.builders, m.responses} {
			all, _ := b.tryReserve(b.size)
			held = append(held, all)
		}
		c := s.dialAs(t, access.Root())
		for i := range held {
			held[i].release()
		}
		time.Sleep(2 * loginTimeout)
		c.produce("t", batchOfSize(100_000))
	})
}

func TestSilentConnectionsCannotKeepAClientOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startServer(t, overPipes, requiringLogin, withServer(func(s *Server) { s.lobby.size = 2 }))
		settled, first := s.dialAs(t, access.Root()), s.dial(t)
		first.wantSilence()
		second := s.dial(t)
		second.wantSilence()
		start := time.Now()
		s.dial(t).wantClosed()
		wantSame(t, "wait for the refusal", time.Since(start), 0)

		time.Sleep(loginGrace)
		s.dialAs(t, access.Root()).wantLoggedIn()
		first.wantClosed()
		wantSame(t, "wait for the eviction", time.Since(start), loginGrace)
		second.wantAlive()
		settled.wantLoggedIn()
	})
}

func TestLapsedTokenEndsItsConnections(t *testing.T) {
	const life = 20 * time.Second
	for name, lapse := range map[string]func(*testing.T, *brokertest.Cluster){
		"revoked":                 func(t *testing.T, c *brokertest.Cluster) { must(t, c.Node(1).RevokeToken(t.Context(), "a")) },
		"revoked on another node": func(t *testing.T, c *brokertest.Cluster) { must(t, c.Node(2).RevokeToken(t.Context(), "a")) },
		"expired":                 func(*testing.T, *brokertest.Cluster) { time.Sleep(life) },
		"issued anew": func(t *testing.T, c *brokertest.Cluster) {
			must(t, c.Node(2).RevokeToken(t.Context(), "a"))
			_, _, err := c.Node(2).IssueToken(t.Context(), "a", access.Root())
			must(t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cluster := brokertest.NewCluster(t, 2)
				s := startServer(t, overPipes, requiringLogin, withGroups(groups.Config{InitialRebalanceDelay: time.Minute}), func(s *setup) { s.node = cluster.Node(1) })
				topic := s.createTopic(t, "t", 1)
				cluster.Move(topic, 0, 1)
				cluster.MovePartition(s.broker.GroupPartition(groups.PartitionOf("g")), 1)
				scope := access.Root()
				scope.ExpiresAtMs = new(s.broker.Now().Add(life).UnixMilli())
				token := s.issue(t, "a", scope)
				idle, fetching, joining, bystander := s.dialWith(t, token), s.dialWith(t, token), s.dialWith(t, token), s.dialAs(t, access.Root())
				fetching.send(waitingFetch(topic, 0))
				joining.send(classicJoin("g"))
				fetching.wantSilence()
				joining.wantSilence()

				lapse(t, cluster)
				start := time.Now()
				for _, c := range []*client{idle, fetching, joining} {
					c.wantClosed()
				}
				wantSame(t, "closed within a second", time.Since(start) <= time.Second, true)
				bystander.wantLoggedIn()
				wantError(t, s.dial(t).logIn(1, mechanism(mechanismPlain, token.ID, token.Wire())), kerr.SaslAuthenticationFailed)
			})
		})
	}
}

func classicJoin(group string) *kmsg.JoinGroupRequest {
	return &kmsg.JoinGroupRequest{
		Version: 3, Group: group, SessionTimeoutMillis: 60_000, RebalanceTimeoutMillis: 120_000,
		ProtocolType: "test", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "p"}},
	}
}

// No time passes here, so the connections have not been cut yet.
func TestRevocationHoldsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startServer(t, overPipes, requiringLogin)
		topic, token, root := s.createTopic(t, "t", 1), s.issue(t, "a", access.Root()), s.dialAs(t, access.Root())
		producer, consumer := s.dialWith(t, token), s.dialWith(t, token)
		consumer.send(waitingFetch(topic, 0))
		synctest.Wait()
		start := time.Now()
		must(t, s.broker.RevokeToken(t.Context(), "a"))

		producer.send(produceRequest("t", batchOf("late")))
		producer.wantClosed()
		root.send(produceRequest("t", batchOf("secret")))
		root.wantProducedAt(0)
		consumer.wantClosed()
		wantSame(t, "time", time.Since(start), 0)
	})
}

// Clients take an error code as final, so a node that cannot tell gives none.
func TestLoginOnANodeThatLags(t *testing.T) {
	for _, name := range mechanisms {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cluster := &twoNodes{Cluster: brokertest.NewCluster(t, 2)}
				s := startServer(t, overPipes, requiringLogin, func(s *setup) { s.node = cluster.Node(2) })
				cluster.lose(2, "Notify")
				_, fresh, err := cluster.Node(1).IssueToken(t.Context(), "fresh", access.Root())
				must(t, err)
				must(t, s.dial(t).logIn(1, mechanism(name, fresh.ID, fresh.Wire())))

				cluster.Link(2).SetPlan(func(string) metalogtest.Fault { return metalogtest.LoseRequest })
				must(t, s.dial(t).logIn(1, mechanism(name, fresh.ID, fresh.Wire())))
				unknown, _ := access.NewCredential("unknown")
				wantError(t, s.dial(t).logIn(1, mechanism(name, unknown.ID, unknown.Wire())), errHungUp)
			})
		})
	}
}

// FuzzLogin sends any bytes to a server with no tokens, where they must reach no handler.
func FuzzLogin(f *testing.F) {
	s := startServer(f, overPipes, requiringLogin, withServer(func(s *Server) {
		for _, row := range s.apis {
			row.serve = nil
		}
	}))
	metadata := encodeRequest(metadataRequest(12, "t"), 1)
	for _, name := range mechanisms {
		for _, message := range []string{"\x00a\x00b", "n,,n=a,r=b"} {
			framed := encodeRequest(&kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: []byte(message)}, 1)
			f.Add(slices.Concat(encodeRequest(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: name}, 1), framed, framed, metadata))
			f.Add(slices.Concat(encodeRequest(&kmsg.SASLHandshakeRequest{Mechanism: name}, 1), []byte{0, 0, 0, byte(len(message))}, []byte(message), metadata))
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		near, far := net.Pipe()
		go func() { _, _ = io.Copy(io.Discard, near) }()
		go func() {
			_, _ = near.Write(data)
			_ = near.Close()
		}()
		newConn(s.Server, far).serve()
		if logged := s.logs.String(); strings.Contains(logged, "panic while") || strings.Contains(logged, "unmapped error") {
			t.Fatal(logged)
		}
		s.wantMemoryFree(t)
	})
}
