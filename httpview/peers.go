package httpview

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/state"
)

const (
	// headerPeer marks a request from another node, and holds that node's id.
	// It gives no rights: it only keeps the request from being passed on.
	headerPeer = "Picokafka-Peer"

	dialTimeout = 3 * time.Second
	// peerIdleTimeout is well below idleTimeout, or a write could meet a
	// connection that the peer is closing, and its outcome be unknown.
	peerIdleTimeout = 30 * time.Second
	maxIdlePerPeer  = 256
	maxAnswerBytes  = 8 << 20
)

func (c call) isFromPeer() bool { return c.header(headerPeer) != "" }

// peers is a listener's way to the same listener on other nodes.
type peers struct {
	broker    *broker.Broker
	address   func(state.Node) string
	transport *http.Transport
	ctx       context.Context // Ends with the server.

	mu       sync.Mutex
	lives    map[peerKey]context.Context
	watching sync.WaitGroup
}

type peerKey struct {
	id      int32
	address string
}

func newPeers(ctx context.Context, b *broker.Broker, address func(state.Node) string, edge Edge) *peers {
	p := &peers{
		broker: b, address: address, ctx: ctx, lives: map[peerKey]context.Context{},
		transport: &http.Transport{
			DialContext:            edge.dial,
			TLSHandshakeTimeout:    dialTimeout,
			DisableCompression:     true,
			IdleConnTimeout:        peerIdleTimeout,
			MaxIdleConnsPerHost:    maxIdlePerPeer,
			MaxResponseHeaderBytes: maxHeaderBytes,
		},
	}
	if edge.PeerTLS != nil {
		p.transport.DialTLSContext = edge.dialTLS
	}
	return p
}

func (e Edge) dial(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if e.DialPeer != nil {
		return e.DialPeer(ctx, network, address)
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

func (e Edge) dialTLS(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	raw, err := e.dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	config := e.PeerTLS().Clone()
	host, _, _ := net.SplitHostPort(address) // It has just been dialled.
	config.ServerName = cmp.Or(config.ServerName, host)
	conn := tls.Client(raw, config)
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = raw.Close()
		return nil, err
	}
	return conn, nil
}

// close must follow the end of ctx and of all requests.
func (p *peers) close() {
	p.watching.Wait()
	p.transport.CloseIdleConnections()
}

// find returns a node that can be reached, or a 503 that says why not.
func (p *peers) find(id int32) (state.Node, error) {
	peer, running := p.broker.Peer(id)
	switch {
	case !running:
		return peer, unavailable("the owner, node %d, is not running", id)
	case p.address(peer) == "":
		return peer, unavailable("the owner, node %d, cannot be asked: it runs with --no-admin", id)
	}
	return peer, nil
}

// life returns a context that ends when the cluster gives up on peer. A paused
// process keeps its connections open, so nothing else would end a wait for it.
func (p *peers) life(peer state.Node) context.Context {
	key := peerKey{peer.ID, p.address(peer)}
	p.mu.Lock()
	defer p.mu.Unlock()
	if ctx := p.lives[key]; ctx != nil {
		return ctx
	}
	ctx, cancel := context.WithCancel(p.ctx)
	p.lives[key] = ctx
	p.watching.Go(func() {
		p.awaitEnd(key)
		p.mu.Lock()
		delete(p.lives, key)
		p.mu.Unlock()
		cancel()
	})
	return ctx
}

func (p *peers) awaitEnd(key peerKey) {
	for {
		changed := p.broker.Changed()
		if peer, running := p.broker.Peer(key.id); !running || p.address(peer) != key.address {
			return
		}
		select {
		case <-changed:
		case <-p.ctx.Done():
			return
		}
	}
}

// whileRunning returns a context that also ends with peer.
func (p *peers) whileRunning(ctx context.Context, peer state.Node) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(p.life(peer), func() { cancel(fmt.Errorf("node %d has stopped running", peer.ID)) })
	return ctx, func(cause error) {
		stop()
		cancel(cause)
	}
}

func (p *peers) newRequest(ctx context.Context, peer state.Node, method, path string, body io.Reader) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(p.address(peer), "/")+path, body)
	if err == nil {
		req.Header.Set(headerPeer, strconv.Itoa(int(p.broker.NodeID())))
	}
	return req, err
}

// ask posts a question that changes nothing to a node, with the client's token, and returns its answer.
func ask[Answer, Question any](ctx context.Context, p *peers, id int32, path string, question Question) (answer Answer, err error) {
	peer, err := p.find(id)
	if err != nil {
		return answer, err
	}
	ctx, cancel := p.whileRunning(ctx, peer)
	defer cancel(nil)
	encoded, err := json.Marshal(question)
	if err != nil {
		return answer, err
	}
	if encoded, err = p.post(ctx, peer, path, encoded); err == nil {
		err = json.Unmarshal(encoded, &answer)
	}
	if err != nil {
		return answer, unavailable("the owner, node %d, cannot be asked: %v", id, err)
	}
	return answer, nil
}

func (p *peers) post(ctx context.Context, peer state.Node, path string, body []byte) ([]byte, error) {
	req, err := p.newRequest(ctx, peer, http.MethodPost, path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if wire, _ := ctx.Value(wireTokenKey{}).(string); wire != "" {
		req.Header.Set("Authorization", "Bearer "+wire)
	}
	req.Header["Idempotency-Key"] = nil // Lets the transport try again if an idle connection is dead.
	resp, err := p.transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswerBytes))
	if err == nil && resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answers %d %.300q", resp.StatusCode, bytes.TrimSpace(answer))
	}
	return answer, err
}
