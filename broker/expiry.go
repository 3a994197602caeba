package broker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/picokafka/picokafka/broker/state"
)

// Expiry is when a whole topic is deleted.
type Expiry = state.Expiry

// The kinds of Expiry. Its zero value never expires.
const (
	ExpiresIdle = state.ExpiresIdle
	ExpiresAt   = state.ExpiresAt
)

const (
	// MaxTTL is the longest idle time that a stream can be given.
	MaxTTL = 100 * 365 * 24 * time.Hour

	expiryInterval = time.Second
	// nearDeadline is how close to a topic's deadline a use waits for its renewal.
	// Before that there is time to renew in the background, even across a failover.
	nearDeadline = time.Minute
	// maxRenewals is how many wait for the background. Further uses renew for themselves.
	maxRenewals = 20_000
)

// ErrInvalidExpiry refuses an idle time outside 0 to MaxTTL.
var ErrInvalidExpiry = errors.New("invalid expiry")

func checkExpiry(x Expiry) error {
	if x.Kind == ExpiresIdle && (x.Ms < 0 || x.Ms > MaxTTL.Milliseconds()) {
		return fmt.Errorf("%w: a TTL is at most %d seconds", ErrInvalidExpiry, int64(MaxTTL.Seconds()))
	}
	return nil
}

// renewals is the topics that were used, and whose deadlines are yet to be moved.
type renewals struct {
	mu  sync.Mutex
	ids map[[16]byte]bool
}

func (r *renewals) add(id [16]byte) (added bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ids == nil {
		r.ids = map[[16]byte]bool{}
	}
	if len(r.ids) < maxRenewals {
		r.ids[id] = true
	}
	return r.ids[id]
}

func (r *renewals) list() [][16]byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.ids))
}

func (r *renewals) remove(ids [][16]byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range ids {
		delete(r.ids, id)
	}
}

// Renew counts as a use of a topic that expires when idle. Appends and reads call it themselves.
func (b *Broker) Renew(ctx context.Context, t *Topic) error {
	if t == nil || t.Expiry().Kind != ExpiresIdle {
		return nil
	}
	now := b.Now().UnixMilli()
	if t = b.meta.view().TopicByID(t.ID); t == nil || !t.NeedsRenewal(now) {
		return nil
	}
	if deadline, _ := t.Deadline(); deadline-now > nearDeadline.Milliseconds() && b.renewals.add(t.ID) {
		return nil
	}
	return b.meta.propose(ctx, state.Renew{IDs: [][16]byte{t.ID}})
}

func (b *Broker) commitRenewals(ctx context.Context) error {
	ids := b.renewals.list()
	if len(ids) == 0 {
		return nil
	}
	err := b.meta.propose(ctx, state.Renew{IDs: ids})
	if err == nil {
		b.renewals.remove(ids)
	}
	return err
}

func (b *Broker) isDue(t *Topic) bool {
	deadline, mortal := t.Deadline()
	return mortal && deadline <= b.Now().UnixMilli()
}

// expire deletes a topic that is due, unless it turns out to have been used.
func (b *Broker) expire(ctx context.Context, t *Topic) error {
	view := b.meta.Catalog()
	for _, id := range t.Streams() {
		// A silent owner may have acknowledged a record that only its recovery will show.
		stream, _ := view.Stream(id)
		if _, running := b.Peer(stream.Owner); !running && !view.IsStopped(stream.Owner) {
			return nil
		}
	}
	return unlessStale(b.meta.propose(ctx, state.Expire{ID: t.ID}))
}

// runExpiry commits this node's renewals and, while it runs maintenance, deletes the topics and tokens that are due.
func (b *Broker) runExpiry(ctx context.Context) {
	for range ticks(ctx, expiryInterval) {
		err := b.commitRenewals(ctx)
		if err == nil && b.Maintains() {
			err = errors.Join(b.expireTopics(ctx), b.sweepTokens(ctx))
		}
		if err != nil && ctx.Err() == nil {
			b.logger.Warn("expiring streams or tokens failed and will run again", "err", err)
		}
	}
}

func (b *Broker) expireTopics(ctx context.Context) error {
	proposals, ctx := errgroup.WithContext(ctx)
	proposals.SetLimit(maxExpiring)
	began := time.Now()
	for t := range b.meta.view().Mortal() {
		// Renewals must not wait for a million deletions.
		if !b.isDue(t) || ctx.Err() != nil || time.Since(began) > nearDeadline/4 {
			break
		}
		proposals.Go(func() error { return b.expire(ctx, t) })
	}
	return proposals.Wait()
}
