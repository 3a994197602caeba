package groups

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/groups/internal/classic"
	"github.com/picokafka/picokafka/groups/internal/consumer"
)

var errHiddenTopic = fmt.Errorf("%w: the token has no right on this topic", access.ErrStreamDenied)

// checkGroup is for every call that names a group.
func checkGroup(ctx context.Context, id string) error {
	return cmp.Or(access.From(ctx).CheckGroup(id), checkGroupID(id))
}

// judged has as much of a topic as the broker judges it by.
func judged(t consumer.Topic) *broker.Topic {
	return &broker.Topic{ID: t.ID, Name: t.Name, Path: t.Path}
}

func sees(ctx context.Context, t consumer.Topic) bool {
	return access.From(ctx) == nil || broker.Sees(ctx, judged(t))
}

// seesName reports whether the caller may know whether a topic has this name.
func seesName(ctx context.Context, topics consumer.Topics, name string) bool {
	if t, ok := topics.ByName(name); ok {
		return sees(ctx, t)
	}
	return access.From(ctx).SeesName(name)
}

// checkSubscription refuses a name that the caller may not see, as Kafka does.
func (c *Coordinator) checkSubscription(ctx context.Context, names []string) error {
	if access.From(ctx) == nil {
		return nil
	}
	topics := c.newResolver()
	hidden := func(name string) bool { return !seesName(ctx, topics.topics, name) }
	if !slices.ContainsFunc(names, hidden) {
		return nil
	}
	// The name may have just been given to a stream that the caller sees.
	if err := topics.catchUp(ctx); err != nil {
		return err
	}
	if i := slices.IndexFunc(names, hidden); i >= 0 {
		return fmt.Errorf("%w: the token has no right on the topic %.300q", access.ErrStreamDenied, names[i])
	}
	return nil
}

// sightOf is what a group stores of a member's token.
func sightOf(ctx context.Context) consumer.Sight {
	p := access.From(ctx)
	if p == nil {
		return consumer.FullSight
	}
	paths := p.VisibleUnder("")
	if p.HasAllGroups() && slices.Equal(paths, access.Matchers{{Prefix: true}}) {
		return consumer.FullSight
	}
	return consumer.NewSight(paths)
}

// seenTopics finds by id only what the caller sees, and so names no other.
type seenTopics struct {
	consumer.Topics
	ctx context.Context
}

func (s seenTopics) ByID(id [16]byte) (consumer.Topic, bool) {
	if t, ok := s.Topics.ByID(id); ok && sees(s.ctx, t) {
		return t, true
	}
	return consumer.Topic{}, false
}

// censor takes the topics that the caller may not see out of a classic group of
// consumers. If there are any, all user data goes too, since it may name them.
func (c *Coordinator) censor(ctx context.Context, d Description) Description {
	if d.ProtocolType != classic.ConsumerType || sightOf(ctx) == consumer.FullSight {
		return d
	}
	topics, members, whole := c.host.topics(), slices.Clone(d.Members), true
	seen := func(name string) bool { return seesName(ctx, topics, name) }
	for i := range members {
		m := &members[i]
		var sameTopics, sameShares bool
		m.Metadata, sameTopics = consumer.FilterSubscription(m.Metadata, seen)
		m.Assignment, sameShares = consumer.FilterAssignment(m.Assignment, seen)
		whole = whole && sameTopics && sameShares
	}
	if !whole {
		d.Members = members
	}
	return d
}

// censorConsumers takes the names that the caller may not see out of subscriptions.
func (c *Coordinator) censorConsumers(ctx context.Context, d ConsumerDescription) ConsumerDescription {
	if access.From(ctx) == nil {
		return d
	}
	topics := c.host.topics()
	for i := range d.Members {
		m := &d.Members[i]
		m.Topics = slices.DeleteFunc(slices.Clone(m.Topics), func(name string) bool { return !seesName(ctx, topics, name) })
	}
	return d
}
