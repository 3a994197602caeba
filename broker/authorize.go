package broker

import (
	"context"
	"fmt"
	"iter"

	"github.com/picokafka/picokafka/broker/access"
)

// errHidden names nothing, since the topic may have been asked for by id or by an alias.
var errHidden = fmt.Errorf("%w: the token has no right on this topic", access.ErrStreamDenied)

// Sees reports whether the caller may know of t. The groups' topic holds every
// group's offsets, so it is only for those who may see all streams and all groups.
func Sees(ctx context.Context, t *Topic) bool {
	p := access.From(ctx)
	return p.SeesStream(t.Path) && (!t.IsInternal() || p.HasAllGroups())
}

// Authorize needs any one of ops on t. The broker's calls make this check
// themselves. A front end makes it too where it would otherwise answer without one.
func Authorize(ctx context.Context, ops access.Ops, t *Topic) error {
	switch p := access.From(ctx); {
	case p == nil || t == nil: // A nil topic is the coordinator's own handle on the groups' topic.
		return nil
	case !Sees(ctx, t):
		return errHidden
	default:
		return p.CheckStream(ops, t.Path)
	}
}

// ifSeen passes on the result of a lookup, unless the caller may not learn it.
func ifSeen(ctx context.Context, t *Topic) (*Topic, error) {
	if !Sees(ctx, t) {
		return nil, errHidden
	}
	return t, nil
}

// VisibleTopics yields, in path order, the topics under prefix that come after after.
// It does not look at those that the caller may not see.
func (b *Broker) VisibleTopics(ctx context.Context, prefix, after string) iter.Seq[*Topic] {
	view, ranges := b.meta.view(), access.From(ctx).VisibleUnder(prefix)
	return func(yield func(*Topic) bool) {
		for _, m := range ranges {
			for t := range view.TopicsByPath(m.Text, after) {
				if !m.Match(t.Path) {
					break
				}
				if !yield(t) {
					return
				}
			}
		}
	}
}

// authorize is for a request to create the stream.
func (spec StreamSpec) authorize(ctx context.Context) error {
	p := access.From(ctx)
	if err := p.CheckStream(access.Create, spec.Path); err != nil {
		return err
	}
	if len(spec.Records) > 0 {
		if err := p.CheckStream(access.Append, spec.Path); err != nil {
			return err
		}
	}
	if spec.Fork != nil {
		if err := Authorize(ctx, access.Read, spec.Fork.Parent); err != nil {
			return err
		}
	}
	return p.CheckAlias(spec.KafkaName)
}

func (w Write) authorize(ctx context.Context, t *Topic) error {
	if w.Close {
		if err := Authorize(ctx, access.Close, t); err != nil || len(w.Records) == 0 && w.Fault == nil {
			return err
		}
	}
	return Authorize(ctx, access.Append, t)
}
