package broker

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/picokafka/picokafka/broker/access"
)

// lapseInterval is how often the tokens of open connections and live reads are looked at.
const lapseInterval = 500 * time.Millisecond

var (
	errBadToken = fmt.Errorf("%w: the token is unknown, wrong, expired or revoked", access.ErrUnauthenticated)
	errNoToken  = fmt.Errorf("%w: a token is required", access.ErrUnauthenticated)
	errLapsed   = fmt.Errorf("%w: the token has been revoked, or has expired", access.ErrUnauthenticated)
)

// Authenticate admits the holder of a token that has one of the audiences. It
// returns access.ErrUnauthenticated, or a retriable error if it cannot tell.
func (b *Broker) Authenticate(ctx context.Context, c access.Credential, audiences access.Audiences) (*access.Principal, error) {
	t, err := b.findToken(ctx, c.ID, func(t *access.Token) bool { return t.Accepts(c) })
	if err != nil {
		return nil, err
	}
	if t == nil {
		return nil, errBadToken
	}
	return admit(t, audiences)
}

// AuthenticateAnonymous admits a client with no token, if the anonymous token has one of the audiences.
func (b *Broker) AuthenticateAnonymous(ctx context.Context, audiences access.Audiences) (*access.Principal, error) {
	if audiences == access.Admin {
		return nil, errNoToken // It cannot have that one, so the database need not be asked.
	}
	t, err := b.findToken(ctx, access.AnonymousID, func(t *access.Token) bool { return t.Scope.Audiences&audiences != 0 })
	if err != nil {
		return nil, err
	}
	if t == nil {
		return nil, errNoToken
	}
	return &access.Principal{Token: t, Via: t.Scope.Audiences & audiences, Anonymous: true}, nil
}

// findToken catches up before it returns nil, since the token may just have been issued on another node.
func (b *Broker) findToken(ctx context.Context, id string, fits func(*access.Token) bool) (*access.Token, error) {
	if t := b.token(id); t != nil && fits(t) {
		return t, nil
	}
	if err := b.CatchUp(ctx); err != nil {
		return nil, err
	}
	if t := b.token(id); t != nil && fits(t) {
		return t, nil
	}
	return nil, nil
}

// admit is for a client that has shown that it holds t.
func admit(t *access.Token, audiences access.Audiences) (*access.Principal, error) {
	switch via := t.Scope.Audiences & audiences; {
	case via == 0:
		return nil, fmt.Errorf("%w: the token's audiences do not include %s", access.ErrUnauthenticated, audiences)
	case audiences == access.Kafka && t.Scope.AutoPrefix:
		return nil, fmt.Errorf("%w: a token with autoPrefixStreams cannot be used over Kafka", access.ErrUnauthenticated)
	default:
		return &access.Principal{Token: t, Via: via}, nil
	}
}

// CheckValid returns access.ErrUnauthenticated once p's token has been revoked or has expired. It does no I/O.
func (b *Broker) CheckValid(p *access.Principal) error {
	if p == nil {
		return nil
	}
	if t := b.token(p.Token.ID); t == nil || t.Verifier != p.Token.Verifier {
		return errLapsed
	}
	return nil
}

// lapses is those who wait to hear that a token has ended.
type lapses struct {
	mu      sync.Mutex
	waiting map[*lapseWatch]struct{}
}

type lapseWatch struct {
	principal *access.Principal
	notify    func(error)
}

// OnLapse calls notify once, soon after CheckValid would fail, unless stop is called first. notify must not block.
func (b *Broker) OnLapse(p *access.Principal, notify func(cause error)) (stop func()) {
	if p == nil {
		return func() {}
	}
	l, w := &b.lapses, &lapseWatch{p, notify}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting == nil {
		l.waiting = map[*lapseWatch]struct{}{}
	}
	l.waiting[w] = struct{}{}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.waiting, w)
	}
}

// runLapses never waits for the database, so tokens expire while that is down.
func (b *Broker) runLapses(ctx context.Context) {
	for range ticks(ctx, lapseInterval) {
		for _, w := range b.takeLapsed() {
			w.notify(errLapsed)
		}
	}
}

func (b *Broker) takeLapsed() (lapsed []*lapseWatch) {
	l := &b.lapses
	l.mu.Lock()
	defer l.mu.Unlock()
	for w := range l.waiting {
		if b.CheckValid(w.principal) != nil {
			delete(l.waiting, w)
			lapsed = append(lapsed, w)
		}
	}
	return lapsed
}
