package broker

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/broker/state"
)

// maxOwnerCatchUp bounds the wait for newer metadata before another node is named as an
// owner. That answer is safe to retry, so it need not wait out a database that is down.
const maxOwnerCatchUp = 250 * time.Millisecond

// Topic is an immutable description of a topic.
type Topic = state.Topic

// ForRequest returns a context for a request that has just arrived. Under it,
// all missing topics and offsets out of range share one catch-up, which shows
// whatever the client can have known of.
func ForRequest(ctx context.Context) context.Context {
	return context.WithValue(ctx, sharedCatchUpKey{}, new(sharedCatchUp))
}

type sharedCatchUpKey struct{}

type sharedCatchUp struct {
	forOwners sync.Once
	once      sync.Once
	err       error
}

func (b *Broker) catchUpForRequest(ctx context.Context) error {
	shared, ok := ctx.Value(sharedCatchUpKey{}).(*sharedCatchUp)
	if !ok {
		return b.CatchUp(ctx)
	}
	shared.once.Do(func() { shared.err = b.CatchUp(ctx) })
	return shared.err
}

// CatchUpOnOwners is for a node about to say that it does not own a partition,
// which may just have been given to it. It waits only briefly.
func (b *Broker) CatchUpOnOwners(ctx context.Context) {
	catchUp := func() {
		ctx, cancel := context.WithTimeout(ctx, maxOwnerCatchUp)
		defer cancel()
		_ = b.CatchUp(ctx)
	}
	if shared, ok := ctx.Value(sharedCatchUpKey{}).(*sharedCatchUp); ok {
		shared.forOwners.Do(catchUp)
	} else {
		catchUp()
	}
}

// Locate is Partition for a client's request: it catches up before it finds no
// such partition, or another node as its owner.
func (b *Broker) Locate(ctx context.Context, t *Topic, index int32) (Partition, error) {
	if index >= t.Partitions() {
		err := b.catchUpForRequest(ctx)
		if err == nil {
			t, err = b.TopicByID(ctx, t.ID)
		}
		if err != nil {
			return Partition{}, err
		}
	}
	p, err := b.Partition(t, index)
	if err != nil {
		return p, err
	}
	if owner, _ := p.Leader(); owner != b.NodeID() {
		b.CatchUpOnOwners(ctx)
	}
	return p, nil
}

// Topic finds a topic by its Kafka name.
func (b *Broker) Topic(ctx context.Context, name string) (*Topic, error) {
	t, err := b.find(ctx, func(v *state.View) *Topic { return v.TopicByName(name) })
	if errors.Is(err, ErrNoTopic) && !access.From(ctx).SeesName(name) {
		return nil, errHidden
	}
	return t, err
}

// TopicByID finds a topic by its id.
func (b *Broker) TopicByID(ctx context.Context, id [16]byte) (*Topic, error) {
	return b.find(ctx, func(v *state.View) *Topic { return v.TopicByID(id) })
}

// TopicByPath finds a topic by its decoded URL path.
func (b *Broker) TopicByPath(ctx context.Context, path string) (*Topic, error) {
	if !access.From(ctx).SeesStream(path) {
		return nil, errHidden
	}
	t, err := b.find(ctx, func(v *state.View) *Topic { return v.TopicByPath(path) })
	if errors.Is(err, ErrNoTopic) && b.meta.view().IsGone(path) {
		return nil, ErrGone
	}
	return t, err
}

func (b *Broker) find(ctx context.Context, lookup func(*state.View) *Topic) (*Topic, error) {
	var err error
	switch t := lookup(b.meta.view()); {
	case t == nil:
		err = b.catchUpForRequest(ctx)
	case b.isDue(t):
		err = b.expire(ctx, t)
	default:
		return ifSeen(ctx, t)
	}
	if err != nil {
		return nil, err
	}
	if t := lookup(b.meta.view()); t != nil {
		return ifSeen(ctx, t)
	}
	return nil, ErrNoTopic
}

// TopicOrCreate is Topic, but creates a missing topic if the settings allow.
func (b *Broker) TopicOrCreate(ctx context.Context, name string) (*Topic, error) {
	if err := CheckTopicName(name); err != nil {
		return nil, err
	}
	t, err := b.Topic(ctx, name)
	if !errors.Is(err, ErrNoTopic) || !b.settings.AutoCreateTopics {
		return t, err
	}
	if t, err = b.CreateTopic(ctx, TopicSpec{Name: name, Partitions: -1}); errors.Is(err, ErrTopicExists) {
		return b.Topic(ctx, name)
	}
	return t, err
}

// KafkaTopics is the answer to a client that asks for all topics, before Sees has filtered it.
func (b *Broker) KafkaTopics() []*Topic {
	topics, omitted := b.meta.view().KafkaTopics(b.settings.ListLimit)
	if omitted > 0 {
		b.warnOfListLimit.Do(func() {
			b.logger.Warn("Kafka's listing of all topics leaves out streams made over HTTP, which stay reachable by name", "limit", b.settings.ListLimit)
		})
	}
	return topics
}
